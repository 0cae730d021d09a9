//! Folders as other programs and people save them, and weights that are damaged.

use std::collections::BTreeMap;
use std::fs;
use std::ops::ControlFlow;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use hip_tensor::{DType, Device};
use hip_tensor_generate::{Config, Decoder, Model, seeded_weight};
use serde_json::{Value, json};
use tempfile::TempDir;

fn config() -> Value {
    json!({
        "model_type": "llama", "num_hidden_layers": 1, "vocab_size": 4, "hidden_size": 8, "intermediate_size": 8,
        "num_attention_heads": 2, "tie_word_embeddings": true,
    })
}

/// Each JSON file is written as `save` gives it, and the embedding under the name `embedding`.
fn write_model(folder: &Path, embedding: &str, save: impl Fn(Value) -> String) -> Result<()> {
    let (stream, mut weights) = (Device::best()?.stream()?, BTreeMap::new());
    Model::new(&stream, Config::from_json(&config())?, |name, shape| {
        weights.insert(name.replace("model.embed_tokens", embedding), seeded_weight(&stream, name, shape)?);
        Ok(seeded_weight(&stream, name, shape)?)
    })?;
    stream.save_safetensors(folder.join("shard"), &weights)?;
    let shard_of: BTreeMap<_, _> = weights.keys().map(|name| (name, "shard")).collect();
    let letters = json!({"type": "BPE", "vocab": {"a": 0, "b": 1, "c": 2, "d": 3}, "merges": []});
    for (name, json) in [
        ("config.json", config()),
        ("generation_config.json", json!({})),
        ("model.safetensors.index.json", json!({"weight_map": shard_of})),
        ("tokenizer.json", json!({"version": "1.0", "added_tokens": [], "model": letters})),
    ] {
        fs::write(folder.join(name), save(json))?;
    }
    Ok(())
}

fn continuation(embedding: &str, save: impl Fn(Value) -> String) -> Result<Vec<u8>> {
    let folder = TempDir::new()?;
    write_model(folder.path(), embedding, save)?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_hip-tensor-generate"));
    let output = command.arg(folder.path()).args(["cab", "--ids", "--no-compile"]).output()?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}

#[test]
fn a_byte_order_mark_and_windows_line_ends_change_nothing() -> Result<()> {
    let as_notepad = |json| format!("\u{feff}{json:#}\n").replace('\n', "\r\n");
    let plain = continuation("model.embed_tokens", |json| json.to_string())?;
    assert_eq!(continuation("model.embed_tokens", as_notepad)?, plain);
    Ok(())
}

#[test]
fn a_tied_embedding_may_have_either_of_its_names() -> Result<()> {
    let save = |json: Value| json.to_string();
    assert_eq!(continuation("lm_head", save)?, continuation("model.embed_tokens", save)?);
    Ok(())
}

#[test]
fn weights_that_are_nan_give_an_error() -> Result<()> {
    let stream = Device::best()?.stream()?;
    let model =
        Model::new(&stream, Config::from_json(&config())?, |name, shape| match name.contains("k_proj") {
            true => Ok(stream.full_dyn(DType::BF16, shape, f32::NAN)?),
            false => Ok(seeded_weight(&stream, name, shape)?),
        })?;
    let mut decoder = Decoder::new(&stream, &model, 4)?;
    decoder.feed(&[1])?;
    let error = decoder.generate(3, |_| Ok(ControlFlow::Continue(()))).unwrap_err();
    assert!(error.to_string().starts_with("the model's scores are NaN"), "{error}");
    Ok(())
}

#[test]
fn scores_that_are_nan_for_only_one_token_give_an_error() -> Result<()> {
    let stream = Device::best()?.stream()?;
    let mut config = config();
    config["tie_word_embeddings"] = json!(false);
    // Token 1 overflows only after its keys and values are cached, so the later steps are sound.
    let embedding: Vec<f32> = (0..32).map(|i| if i / 8 == 1 { 1.0 } else { 0.0 }).collect();
    let model = Model::new(&stream, Config::from_json(&config)?, |name, shape| {
        Ok(match name {
            "model.embed_tokens.weight" => stream.upload(&embedding, shape)?.into_dyn(),
            _ if name.contains("down_proj") => stream.full_dyn(DType::F32, shape, f32::MAX)?,
            _ if name.contains("v_proj") => stream.zeros_dyn(DType::F32, shape)?,
            _ => stream.full_dyn(DType::F32, shape, 1)?,
        })
    })?;
    let mut decoder = Decoder::new(&stream, &model, 4)?;
    decoder.feed(&[1, 0])?;
    assert_eq!(decoder.logits()?, [0.0; 4]);
    let error = decoder.generate(2, |_| Ok(ControlFlow::Continue(()))).unwrap_err();
    assert!(error.to_string().starts_with("the model's scores are NaN"), "{error}");
    Ok(())
}

#[test]
fn rotary_settings_with_no_type_are_refused() {
    let with = |settings| {
        let mut config = config();
        config["rope_parameters"] = settings;
        Config::from_json(&config).map(drop).map_err(|error| format!("{error:#}"))
    };
    assert_eq!(with(json!({"rope_theta": 100})), Ok(()));
    let by_layer = json!({"full_attention": {"rope_type": "default", "rope_theta": 100}});
    assert_eq!(with(by_layer), Err("`rope_parameters`: `rope_type` is missing".into()));
}
