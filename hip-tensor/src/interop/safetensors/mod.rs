//! Loading and saving safetensors files, the format in which most models are published.
//!
//! [`Stream::load_safetensors`] and [`Stream::save_safetensors`] do a whole file in one call. A [`Reader`] and a
//! [`Writer`] go one tensor at a time, for a file that is larger than the device. Either way the data passes
//! through the host in small pieces.

// The `safetensors` crate is not used here, since it needs the whole file in memory, and rejects a file that has any
// type which it does not know. The tests check both directions against it.
mod header;
mod reader;
mod writer;

use std::collections::BTreeMap;
use std::path::Path;

pub use header::{Entry, Metadata};
pub use reader::Reader;
pub use writer::Writer;

use crate::{AsView, Dyn, Kind, Result, Stream, Tensor};

/// Tensors pass through the host in pieces of this size.
const PIECE_BYTES: usize = 4 << 20;

impl Stream {
    /// Every tensor of a safetensors file, by name, in the type in which it is stored.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("model.safetensors");
    /// let weight = stream.upload(&[1, 2, 3, 4, 5, 6], [2, 3])?;
    /// stream.save_safetensors(&path, [("weight", weight.transpose(0, 1)?)])?;
    ///
    /// let tensors = stream.load_safetensors(&path)?;
    /// let loaded = tensors["weight"].view().into_typed::<i32>()?;
    /// assert_eq!(stream.download(&loaded)?, [1, 4, 2, 5, 3, 6]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn load_safetensors(&self, path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor<Dyn>>> {
        let mut reader = Reader::open(path)?;
        let entries = reader.entries().to_vec();
        entries.iter().map(|entry| Ok((entry.name().to_owned(), reader.load(self, entry.name())?))).collect()
    }

    /// Writes named tensors or views as a safetensors file. If it fails, a file that was at `path` is unchanged.
    ///
    /// For tensors of several element types, give `view().into_dyn()` of each. What [`Stream::load_safetensors`]
    /// returns can be given as it is.
    pub fn save_safetensors<T: Kind>(
        &self,
        path: impl AsRef<Path>,
        tensors: impl IntoIterator<Item = (impl AsRef<str>, impl AsView<T>)>,
    ) -> Result<()> {
        let tensors: Vec<_> = tensors.into_iter().collect();
        let views = tensors.iter().map(|(name, tensor)| (name.as_ref(), tensor.as_view()));
        let entries = views.clone().map(|(name, view)| Entry::new(name, view.dtype(), view.shape()));
        let mut writer = Writer::create(path, entries.collect::<Result<_>>()?, &Metadata::new())?;
        for (name, view) in views {
            writer.save(self, name, view)?;
        }
        writer.finish()
    }
}
