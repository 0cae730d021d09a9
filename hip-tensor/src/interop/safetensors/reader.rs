//! Reading a file one tensor at a time.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::header::{self, MOST_HEADER_BYTES};
use super::{Entry, Metadata, PIECE_BYTES};
use crate::error::error;
use crate::{Dyn, Error, Layout, Result, Stream, Tensor};

pub(super) const NAME: &str = "load_safetensors";

/// A safetensors file whose header has been read and checked. It may be a pipe, if its tensors are taken in order.
#[derive(Debug)]
pub struct Reader {
    path: PathBuf,
    file: File,
    metadata: Metadata,
    entries: Vec<Entry>,
    numbers: HashMap<String, usize>,
    data_start: u64,
    /// Where the file stands, counted from `data_start`. After a failed read that is not known.
    position: Option<u64>,
}

impl Reader {
    /// Reads the header. A type that this library lacks is an error only once its tensor is loaded.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = File::open(path).map_err(|cause| unreadable(path, cause))?;
        let next = |count| {
            let mut bytes = Vec::new();
            (&file).take(count).read_to_end(&mut bytes).map_err(|cause| unreadable(path, cause))?;
            if bytes.len() as u64 == count {
                Ok(bytes)
            } else {
                Err(unsound(path, "it ends within its header"))
            }
        };
        let first: [u8; 8] = bytemuck::pod_read_unaligned(&next(8)?);
        let header_bytes = u64::from_le_bytes(first);
        if header_bytes > MOST_HEADER_BYTES {
            return Err(unsound(path, mistaken_file(&first)));
        }
        let (metadata, entries) =
            header::parse(&next(header_bytes)?).map_err(|cause| unsound(path, cause))?;

        // A pipe has no length; if it ends early, reading will say so.
        let (facts, data_start) =
            (file.metadata().map_err(|cause| unreadable(path, cause))?, 8 + header_bytes);
        let (bytes, promised) = (facts.len(), data_start + entries.iter().map(Entry::bytes).sum::<u64>());
        if facts.is_file() && bytes != promised {
            return Err(unsound(path, format!("it has {bytes} bytes, and its header describes {promised}")));
        }
        let numbers = entries.iter().map(|entry| entry.name().to_owned()).zip(0..).collect();
        Ok(Self { path: path.into(), file, metadata, entries, numbers, data_start, position: Some(0) })
    }

    /// The file's free text.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The tensors, in the order in which they lie in the file.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The tensor of this name. It is an error if there is none.
    pub fn entry(&self, name: &str) -> Result<&Entry> {
        let entry = self.numbers.get(name).map(|&number| &self.entries[number]);
        entry.ok_or_else(|| error!(InvalidArgument, NAME, "{} has no tensor `{name}`", self.path.display()))
    }

    /// Uploads one tensor.
    pub fn load(&mut self, stream: &Stream, name: &str) -> Result<Tensor<Dyn>> {
        let layout = Layout::packed(self.entry(name)?.shape());
        let layout =
            layout.map_err(|cause| Error::new(cause.kind(), NAME, format!("tensor `{name}`: {cause}")))?;
        self.load_flat(stream, name)?.into_shape(layout.shape())
    }

    /// The same with a single dim, which also suits a tensor of more than [`MAX_RANK`](crate::MAX_RANK) dims.
    pub fn load_flat(&mut self, stream: &Stream, name: &str) -> Result<Tensor<Dyn>> {
        stream.require_no_capture(NAME)?;
        let entry = self.entry(name)?;
        let dtype = entry.dtype()?;
        let mut tensor = stream.unwritten(NAME, dtype, &[entry.bytes() as usize / dtype.size()])?;
        let mut done = 0;
        self.read_pieces(name, |piece| {
            let start = done;
            done += piece.len() / dtype.size();
            stream.upload_bytes_into(piece, &mut tensor.view_mut().slice(0, start..done)?)
        })?;
        Ok(tensor)
    }

    /// Gives `take` the bytes of one tensor, a piece at a time.
    pub(super) fn read_pieces(
        &mut self,
        name: &str,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let (start, bytes) = self.entry(name).map(|entry| (entry.start(), entry.bytes()))?;
        let failed = |cause: io::Error| match cause.kind() {
            io::ErrorKind::UnexpectedEof => unsound(&self.path, "it is cut short"),
            _ => unreadable(&self.path, cause),
        };
        if self.position.take() != Some(start) {
            self.file.seek(SeekFrom::Start(self.data_start + start)).map_err(failed)?;
        }
        let mut piece = Vec::new();
        for done in (0..bytes).step_by(PIECE_BYTES) {
            piece.resize((bytes - done).min(PIECE_BYTES as u64) as usize, 0);
            self.file.read_exact(&mut piece).map_err(failed)?;
            take(&piece)?;
        }
        self.position = Some(start + bytes);
        Ok(())
    }
}

/// What a file is, given first bytes that are no header's length.
fn mistaken_file(first: &[u8; 8]) -> &'static str {
    match first {
        b"version " => "it is a Git LFS pointer; `git lfs pull` fetches the file itself",
        [b'P', b'K', 3, 4, ..] => "it is a zip archive, such as `torch.save` writes",
        [b'G', b'G', b'U', b'F', ..] => "it is a GGUF file",
        _ => "it does not begin with the length of a header",
    }
}

fn unreadable(path: &Path, cause: io::Error) -> Error {
    error!(Io, NAME, "cannot read {}: {cause}", path.display())
}

fn unsound(path: &Path, cause: impl Display) -> Error {
    error!(InvalidFile, NAME, "{} is not a sound safetensors file: {cause}", path.display())
}
