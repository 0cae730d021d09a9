//! A model's `config.json`: what is read from it, and what is refused.

use std::f64::consts::TAU;
use std::fs;
use std::num::NonZeroU32;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// The latest tokens that a Mistral model attends to, unless its config says otherwise.
const MISTRAL_WINDOW: usize = 4096;

/// The shapes and constants of a model.
#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) layers: usize,
    /// The tokens in the vocabulary.
    pub(crate) words: usize,
    /// The length of the vector that passes from layer to layer.
    pub(crate) width: usize,
    /// The length of the vector inside a layer's feed-forward part.
    pub(crate) hidden: usize,
    /// The heads of the queries. They form `groups`, each of which shares one head of keys and one of values.
    pub(crate) heads: usize,
    pub(crate) groups: usize,
    pub(crate) head_dim: usize,
    pub(crate) epsilon: f64,
    pub(crate) is_tied: bool,
    rope_theta: f64,
    rope_scaling: RopeScaling,
    /// Each setting that limits the length of a sequence, with its value.
    limits: Vec<(&'static str, usize)>,
    end_tokens: Vec<u32>,
}

/// How the rotary embedding was slowed, to let a model read longer texts than it was first trained on.
#[derive(Clone, Copy, Debug)]
enum RopeScaling {
    Linear {
        factor: f64,
    },
    /// A pair is slowed by `factor` if it turns fewer than `low` times in `original` positions, and not at all if it
    /// turns more than `high` times.
    Llama3 {
        factor: f64,
        low: f64,
        high: f64,
        original: f64,
    },
}

impl Config {
    /// Reads `config.json`, and the end tokens of `generation_config.json` if the folder has that.
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join("config.json");
        let mut config = Self::from_json(&read_json(&path)?).with_context(|| path.display().to_string())?;
        let path = folder.join("generation_config.json");
        if path.exists() {
            config
                .end_tokens
                .extend(end_tokens(&read_json(&path)?).with_context(|| path.display().to_string())?);
        }
        Ok(config)
    }

    /// A setting that would change the equations is an error. One that is absent has the default of `transformers`.
    pub fn from_json(json: &Value) -> Result<Self> {
        let model_type: String = required(json, "model_type")?;
        ensure!(
            matches!(&*model_type, "llama" | "mistral"),
            "`model_type` is \"{model_type}\", but only \"llama\" and \"mistral\" are supported"
        );
        // Newer files gather the rotary embedding's settings under one key.
        let rope_key = if json["rope_scaling"].is_null() { "rope_parameters" } else { "rope_scaling" };
        let rope = &json[rope_key];
        for (settings, key, supported) in [
            (json, "hidden_act", json!("silu")),
            (json, "attention_bias", json!(false)),
            (json, "mlp_bias", json!(false)),
            (json, "rope_interleaved", json!(false)),
            (json, "partial_rotary_factor", json!(1.0)),
            (rope, "partial_rotary_factor", json!(1.0)),
            (json, "quantization_config", Value::Null),
        ] {
            let value = &settings[key];
            let is_same = *value == supported || value.as_f64().is_some_and(|number| supported == number);
            ensure!(value.is_null() || is_same, "`{key}` is {value}, but only {supported} is supported");
        }

        let count =
            |key| optional::<NonZeroU32>(json, key).map(|count| count.map(|count| count.get() as usize));
        let size = |key| count(key)?.with_context(|| format!("`{key}` is missing"));
        let (width, heads) = (size("hidden_size")?, size("num_attention_heads")?);
        let groups = count("num_key_value_heads")?.unwrap_or(heads);
        let head_dim = count("head_dim")?.unwrap_or(width / heads);
        ensure!(
            heads % groups == 0,
            "`num_key_value_heads` is {groups}, which does not divide the {heads} heads"
        );
        ensure!(
            head_dim > 0 && head_dim % 2 == 0,
            "`head_dim` is {head_dim}, but a head must be made of pairs"
        );
        let mut limits = Vec::new();
        for key in ["max_position_embeddings", "sliding_window"] {
            limits.extend(count(key)?.map(|most| (key, most)));
        }
        if model_type == "mistral" && json.get("sliding_window").is_none() {
            limits.push(("sliding_window", MISTRAL_WINDOW));
        }
        Ok(Self {
            layers: size("num_hidden_layers")?,
            words: size("vocab_size")?,
            width,
            hidden: size("intermediate_size")?,
            heads,
            groups,
            head_dim,
            epsilon: positive(json, "rms_norm_eps")?.unwrap_or(1e-6),
            is_tied: optional(json, "tie_word_embeddings")?.unwrap_or(false),
            rope_theta: positive(rope, "rope_theta")?.or(positive(json, "rope_theta")?).unwrap_or(1e4),
            rope_scaling: RopeScaling::from_json(rope).with_context(|| format!("`{rope_key}`"))?,
            limits,
            end_tokens: end_tokens(json)?,
        })
    }

    /// Refuses a sequence that is longer than the model can read.
    pub fn check_length(&self, tokens: usize) -> Result<()> {
        for &(key, most) in &self.limits {
            ensure!(tokens <= most, "the model would read {tokens} tokens, but its `{key}` is {most}");
        }
        Ok(())
    }

    /// Refuses a token that the model does not have.
    pub fn check_tokens(&self, tokens: &[u32]) -> Result<()> {
        match tokens.iter().find(|&&token| token as usize >= self.words) {
            Some(token) => bail!("there is no token {token}: `vocab_size` is {}", self.words),
            None => Ok(()),
        }
    }

    /// Whether the model ends its text with this token.
    pub fn is_end(&self, token: u32) -> bool {
        self.end_tokens.contains(&token)
    }

    /// The radians by which each pair of a head turns from one position to the next.
    pub(crate) fn frequencies(&self) -> Vec<f32> {
        let plain = |pair| self.rope_theta.powf(-2.0 * pair as f64 / self.head_dim as f64);
        (0..self.head_dim / 2).map(|pair| self.rope_scaling.slow(plain(pair)) as f32).collect()
    }
}

impl RopeScaling {
    fn from_json(json: &Value) -> Result<Self> {
        ensure!(json.is_null() || json.is_object(), "it is {json}, which is not an object");
        let number = |key| positive(json, key)?.with_context(|| format!("`{key}` is missing"));
        let is_plain = |key: &String| matches!(&**key, "rope_theta" | "partial_rotary_factor");
        let has_scaling = json.as_object().is_some_and(|settings| !settings.keys().all(is_plain));
        match optional::<String>(json, "rope_type")?.or(optional(json, "type")?).as_deref() {
            None if has_scaling => bail!("`rope_type` is missing"),
            None | Some("default") => Ok(Self::Linear { factor: 1.0 }),
            Some("linear") => Ok(Self::Linear { factor: number("factor")? }),
            Some("llama3") => {
                let (low, high) = (number("low_freq_factor")?, number("high_freq_factor")?);
                ensure!(low < high, "`low_freq_factor` is {low}, which is not below `high_freq_factor`");
                let original = number("original_max_position_embeddings")?;
                Ok(Self::Llama3 { factor: number("factor")?, low, high, original })
            }
            Some(other) => {
                bail!("`rope_type` is \"{other}\", but only \"linear\" and \"llama3\" are supported")
            }
        }
    }

    fn slow(self, frequency: f64) -> f64 {
        match self {
            Self::Linear { factor } => frequency / factor,
            Self::Llama3 { factor, low, high, original } => {
                let kept = ((original * frequency / TAU - low) / (high - low)).clamp(0.0, 1.0);
                frequency * (kept + (1.0 - kept) / factor)
            }
        }
    }
}

/// A file of a model's folder, without the byte-order mark that some editors put first.
pub fn read_text(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

pub(crate) fn read_json(path: &Path) -> Result<Value> {
    serde_json::from_str(&read_text(path)?).with_context(|| format!("{} is not JSON", path.display()))
}

/// `None` if the key is absent or null.
fn optional<T: DeserializeOwned>(json: &Value, key: &str) -> Result<Option<T>> {
    serde_json::from_value(json[key].clone()).with_context(|| format!("`{key}`"))
}

pub(crate) fn required<T: DeserializeOwned>(json: &Value, key: &str) -> Result<T> {
    optional(json, key)?.with_context(|| format!("`{key}` is missing"))
}

fn positive(json: &Value, key: &str) -> Result<Option<f64>> {
    let number = optional(json, key)?;
    ensure!(number.is_none_or(|number| number > 0.0), "`{key}` is {}, which is not positive", json[key]);
    Ok(number)
}

/// The setting is one token, or a list of them.
fn end_tokens(json: &Value) -> Result<Vec<u32>> {
    const KEY: &str = "eos_token_id";
    if json[KEY].is_array() { required(json, KEY) } else { optional(json, KEY).map(Vec::from_iter) }
}
