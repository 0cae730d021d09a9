//! A tiny model with seeded weights: its bits on this machine's best device, and the command on a folder of it.

use std::collections::BTreeMap;
use std::fs;
use std::ops::ControlFlow;
use std::process::Command;

use anyhow::Result;
use hip_tensor::{Compiling, DType, Device, Dyn, Stream, Tensor};
use hip_tensor_generate::{Config, Decoder, Model, seeded_weight};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

type Weights = BTreeMap<String, Tensor<Dyn>>;

/// The tokenizer has these characters, and nothing else.
const LETTERS: &str = "abcdefghijklmnopqrstuvwxyz";
/// The SHA-256 of ten steps' logits. It changes with the equations, or with how their sums are grouped.
const DIGEST: &str = "1bcb493322cfd7a53333b51c3bed45a3120d30d5a511abeb580fcbc4a1ed3828";

fn config() -> Value {
    json!({
        "model_type": "llama", "num_hidden_layers": 2, "vocab_size": LETTERS.len(), "hidden_size": 48,
        "intermediate_size": 100, "num_attention_heads": 6, "num_key_value_heads": 2, "max_position_embeddings": 64,
    })
}

fn model(stream: &Stream) -> Result<(Model, Weights)> {
    let mut weights = Weights::new();
    let model = Model::new(stream, Config::from_json(&config())?, |name, shape| {
        weights.insert(name.into(), seeded_weight(stream, name, shape)?);
        Ok(stream.contiguous(&weights[name])?)
    })?;
    Ok((model, weights))
}

fn assert_logits_have_their_bits(device: Device, compiling: Compiling) -> Result<()> {
    let stream = device.stream()?;
    let (model, _) = model(&stream)?;
    device.set_compiling(compiling);
    let decoder = Decoder::new(&stream, &model, 16);
    device.set_compiling(Compiling::Never);
    let (mut decoder, mut digest) = (decoder?, Sha256::new());
    for token in [3, 1, 4, 1, 5, 9, 2, 6, 25, 0] {
        decoder.feed(&[token])?;
        let logits = decoder.logits()?;
        assert!(logits.iter().all(|logit| logit.is_normal()), "{logits:?}");
        logits.iter().for_each(|logit| digest.update(logit.to_le_bytes()));
    }
    assert_eq!(format!("{:x}", digest.finalize()), DIGEST, "on {device}");
    println!("the logits have their bits on {device}, compiling {compiling:?}");
    Ok(())
}

#[test]
fn the_logits_have_the_same_bits_on_every_device() -> Result<()> {
    assert_logits_have_their_bits(Device::best()?, Compiling::Never)
}

#[test]
#[ignore = "needs a GPU and its compiler"]
fn compiling_changes_no_bit_of_the_logits() -> Result<()> {
    let device = Device::best()?;
    assert!(device.can_compile(), "{device} has no compiler");
    assert_logits_have_their_bits(device, Compiling::Always)
}

#[test]
fn a_decoder_refuses_what_it_has_no_room_for() -> Result<()> {
    let stream = Device::best()?.stream()?;
    let (model, _) = model(&stream)?;
    let mut decoder = Decoder::new(&stream, &model, 2)?;
    assert_eq!(decoder.feed(&[1, 26]).unwrap_err().to_string(), "there is no token 26: `vocab_size` is 26");
    assert_eq!(decoder.feed(&[1; 3]).unwrap_err().to_string(), "the cache has room for 2 more tokens, not 3");
    decoder.feed(&[1; 2])?;
    assert!(decoder.generate(2, |_| Ok(ControlFlow::Continue(()))).is_err());
    Ok(())
}

/// The tiny model's folder, which a test may change before it runs the command.
struct Folder {
    path: TempDir,
    stream: Stream,
    weights: Weights,
}

impl Folder {
    fn new() -> Result<Self> {
        let stream = Device::best()?.stream()?;
        let folder = Self { path: TempDir::new()?, weights: model(&stream)?.1, stream };
        let vocab: BTreeMap<_, _> = LETTERS.chars().zip(0..).collect();
        let model = json!({"type": "BPE", "vocab": vocab, "merges": []});
        let tokenizer =
            json!({"version": "1.0", "added_tokens": [], "model": model, "decoder": {"type": "Fuse"}});
        folder.write("tokenizer.json", &tokenizer)?;
        folder.write("config.json", &config())?;
        folder.save()?;
        Ok(folder)
    }

    fn write(&self, name: &str, json: &Value) -> Result<()> {
        Ok(fs::write(self.path.path().join(name), json.to_string())?)
    }

    fn save(&self) -> Result<()> {
        Ok(self.stream.save_safetensors(self.path.path().join("model.safetensors"), &self.weights)?)
    }

    /// What it prints, or its error.
    fn run(&self, arguments: &[&str]) -> Result<String, String> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hip-tensor-generate"));
        let output = command.arg(self.path.path()).arg("--no-compile").args(arguments).output().unwrap();
        let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        if output.status.success() { Ok(out) } else { Err(errors) }
    }

    #[track_caller]
    fn assert_refuses(&self, arguments: &[&str], cause: &str) {
        let error = self.run(arguments).unwrap_err();
        assert!(error.contains(cause) && !error.contains("panicked"), "{error}");
    }
}

#[test]
fn the_command_prints_the_likeliest_tokens_up_to_an_end_token() -> Result<()> {
    let folder = Folder::new()?;
    let (model, _) = model(&folder.stream)?;
    let (mut decoder, mut text) = (Decoder::new(&folder.stream, &model, 64)?, String::new());
    decoder.feed(&[2, 0, 1])?;
    for _ in 0..8 {
        let (token, _) = (0..).zip(decoder.logits()?).max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
        text.extend(LETTERS.chars().nth(token as usize));
        decoder.feed(&[token])?;
    }
    assert_eq!(folder.run(&["cab", "--tokens", "8"]), Ok(format!("{text}\n")));

    let end = text.chars().last().unwrap();
    folder.write("generation_config.json", &json!({"eos_token_id": [LETTERS.find(end)]}))?;
    assert_eq!(folder.run(&["cab"]), Ok(format!("{}\n", text.split(end).next().unwrap())));
    assert!(folder.run(&["--seeded", "--tokens", "5"]).unwrap().starts_with("5 tokens at "));
    Ok(())
}

#[test]
fn shards_give_what_one_file_does() -> Result<()> {
    let folder = Folder::new()?;
    let whole = folder.run(&["cab"]).unwrap();
    fs::remove_file(folder.path.path().join("model.safetensors"))?;
    folder.assert_refuses(&["cab"], "model.safetensors: ");

    let mut shard_of = BTreeMap::new();
    for (first, file) in ["one", "two", "three"].into_iter().enumerate() {
        let tensors = folder.weights.iter().skip(first).step_by(3);
        shard_of.extend(tensors.clone().map(|(name, _)| (name, file)));
        folder.stream.save_safetensors(folder.path.path().join(file), tensors)?;
    }
    folder.write("model.safetensors.index.json", &json!({"weight_map": shard_of}))?;
    assert_eq!(folder.run(&["cab"]), Ok(whole));

    fs::copy(folder.path.path().join("one"), folder.path.path().join("two"))?;
    folder.assert_refuses(&["cab"], "is in two shards");
    folder.write("model.safetensors.index.json", &json!({"weight_map": {"a": "../one"}}))?;
    folder.assert_refuses(&["cab"], "lists ../one, which is not the name of a file");
    Ok(())
}

#[test]
fn a_setting_that_cannot_be_honoured_is_named() -> Result<()> {
    let folder = Folder::new()?;
    for (key, value, cause) in [
        ("model_type", json!("qwen2"), "`model_type` is \"qwen2\""),
        ("hidden_act", json!("gelu"), "`hidden_act` is \"gelu\""),
        ("attention_bias", json!(true), "`attention_bias` is true"),
        ("mlp_bias", json!(true), "`mlp_bias` is true"),
        ("rope_interleaved", json!(true), "`rope_interleaved` is true"),
        ("partial_rotary_factor", json!(0.5), "`partial_rotary_factor` is 0.5"),
        ("quantization_config", json!({"quant_method": "gptq"}), "`quantization_config` is {"),
        ("rope_scaling", json!({"type": "yarn"}), "`rope_scaling`: `rope_type` is \"yarn\""),
        ("rope_parameters", json!({"rope_type": "linear"}), "`rope_parameters`: `factor` is missing"),
        ("rope_theta", json!(0), "`rope_theta` is 0"),
        ("sliding_window", json!(33), "would read 34 tokens, but its `sliding_window` is 33"),
        ("max_position_embeddings", json!(8), "`max_position_embeddings` is 8"),
        ("num_key_value_heads", json!(4), "`num_key_value_heads` is 4"),
        ("num_attention_heads", json!(0), "`num_attention_heads`: invalid value"),
        ("head_dim", json!(7), "`head_dim` is 7"),
        ("hidden_size", Value::Null, "`hidden_size` is missing"),
        ("vocab_size", json!(2), "no token 2: `vocab_size` is 2"),
        (
            "intermediate_size",
            json!(99),
            "gate_proj.weight` has shape [100, 48], but config.json asks for [99, 48]",
        ),
        ("num_hidden_layers", json!(3), "no tensor `model.layers.2."),
        ("num_hidden_layers", json!(1), "a tensor `model.layers.1."),
    ] {
        let mut config = config();
        config[key] = value;
        folder.write("config.json", &config)?;
        folder.assert_refuses(&["cab"], cause);
    }
    let mut mistral = config();
    (mistral["model_type"], mistral["max_position_embeddings"]) = (json!("mistral"), json!(32768));
    folder.write("config.json", &mistral)?;
    folder.assert_refuses(&["cab", "--tokens", "5000"], "`sliding_window` is 4096");
    Ok(())
}

#[test]
fn a_bad_prompt_or_file_is_named() -> Result<()> {
    let mut folder = Folder::new()?;
    folder.assert_refuses(&[""], "the prompt has no tokens");
    folder.assert_refuses(&["cab", "--tokens", "0"], "--tokens");
    folder.weights.insert("model.norm.weight".into(), folder.stream.zeros_dyn(DType::I8, [48])?);
    folder.save()?;
    folder.assert_refuses(&["cab"], "tensor `model.norm.weight` holds i8");
    for file in ["model.safetensors", "tokenizer.json", "config.json"] {
        fs::write(folder.path.path().join(file), "damaged")?;
        folder.assert_refuses(&["cab"], file);
    }
    Ok(())
}
