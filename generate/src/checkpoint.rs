//! The safetensors files of a model's folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use hip_tensor::safetensors::Reader;
use hip_tensor::{DType, Dyn, Stream, Tensor};

use crate::config::{read_json, required};
use crate::{Config, Model};

const EMBEDDING: &str = "model.embed_tokens.weight";
const UNEMBEDDING: &str = "lm_head.weight";

/// A model's weights on disk: one file, or the shards that an index lists.
pub struct Checkpoint {
    files: Vec<Reader>,
    /// Each tensor that has yet to be loaded, with the number of its file.
    unread: BTreeMap<String, usize>,
}

impl Checkpoint {
    /// Reads the header of each file.
    pub fn open(folder: &Path) -> Result<Self> {
        let files = paths(folder)?.iter().map(Reader::open).collect::<Result<Vec<_>, _>>()?;
        let mut unread = BTreeMap::new();
        for (number, file) in files.iter().enumerate() {
            for name in file.entries().iter().map(|entry| entry.name()) {
                ensure!(unread.insert(name.to_owned(), number).is_none(), "tensor `{name}` is in two shards");
            }
        }
        Ok(Self { files, unread })
    }

    /// The size of all its tensors.
    pub fn bytes(&self) -> u64 {
        self.files.iter().flat_map(Reader::entries).map(|entry| entry.bytes()).sum()
    }

    /// Uploads the weights, and tells `progress` the bytes of each.
    pub fn load(mut self, stream: &Stream, config: Config, mut progress: impl FnMut(u64)) -> Result<Model> {
        // A file cannot hold one tensor under two names, and some writers keep the second.
        let is_renamed =
            config.is_tied && !self.unread.contains_key(EMBEDDING) && self.unread.contains_key(UNEMBEDDING);
        let model = Model::new(stream, config, |name, shape| {
            let name = if is_renamed && name == EMBEDDING { UNEMBEDDING } else { name };
            let weight = self.take(stream, name, shape)?;
            progress((weight.len() * weight.dtype().size()) as u64);
            Ok(weight)
        })?;
        // Some checkpoints store what follows from the rest. Anything else, such as a bias, would change the result.
        let is_redundant = |name: &str| name == UNEMBEDDING || name.ends_with("rotary_emb.inv_freq");
        match self.unread.keys().find(|name| !is_redundant(name)) {
            Some(name) => bail!("the checkpoint has a tensor `{name}`, for which this model has no use"),
            None => Ok(model),
        }
    }

    fn take(&mut self, stream: &Stream, name: &str, shape: &[usize]) -> Result<Tensor<Dyn>> {
        let number =
            self.unread.remove(name).with_context(|| format!("the checkpoint has no tensor `{name}`"))?;
        let file = &mut self.files[number];
        let (dtype, stored) = (file.entry(name)?.dtype()?, file.entry(name)?.shape());
        ensure!(stored == shape, "tensor `{name}` has shape {stored:?}, but config.json asks for {shape:?}");
        ensure!(
            matches!(dtype, DType::F16 | DType::BF16 | DType::F32),
            "tensor `{name}` holds {dtype}, but only f16, bf16 and f32 are supported"
        );
        Ok(file.load(stream, name)?)
    }
}

fn paths(folder: &Path) -> Result<Vec<PathBuf>> {
    let [whole, index] = ["model.safetensors", "model.safetensors.index.json"].map(|name| folder.join(name));
    if whole.exists() || !index.exists() {
        return Ok(vec![whole]);
    }
    let shard_of: BTreeMap<String, PathBuf> =
        required(&read_json(&index)?, "weight_map").with_context(|| index.display().to_string())?;
    let within_folder = |shard: PathBuf| {
        let is_name = shard.file_name() == Some(shard.as_os_str());
        ensure!(is_name, "{} lists {}, which is not the name of a file", index.display(), shard.display());
        Ok(folder.join(shard))
    };
    BTreeSet::from_iter(shard_of.into_values()).into_iter().map(within_folder).collect()
}
