//! Writing a file one tensor at a time.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::{Entry, Metadata, PIECE_BYTES, Reader, header};
use crate::error::{error, require};
use crate::{Error, Kind, Result, Storage, Stream, TensorBase};

pub(super) const NAME: &str = "save_safetensors";

/// A safetensors file in the making. Its tensors are declared first, and then written in any order.
///
/// They go into a draft, which takes the file's place only in [`Writer::finish`], and is removed if the writer is
/// dropped. So the file may be one that is still being read. A link is followed, and an old file's permissions are kept.
#[derive(Debug)]
pub struct Writer {
    path: PathBuf,
    draft: NamedTempFile,
    data_start: u64,
    unwritten: BTreeMap<String, Entry>,
}

impl Writer {
    /// Begins a file with these tensors. An entry may be a [`Reader`]'s, even of a type that this library lacks.
    pub fn create(path: impl AsRef<Path>, mut entries: Vec<Entry>, metadata: &Metadata) -> Result<Self> {
        let (path, header) = (path.as_ref(), header::lay_out(&mut entries, metadata)?);
        let (path, mut draft) = draft_for(path).map_err(|cause| unwritable(path, cause))?;
        draft.write_all(&header).map_err(|cause| unwritable(&path, cause))?;
        let unwritten = entries.into_iter().map(|entry| (entry.name().to_owned(), entry)).collect();
        Ok(Self { path, draft, data_start: header.len() as u64, unwritten })
    }

    /// Where the draft is, so that a program can remove it when it is interrupted.
    pub fn draft_path(&self) -> &Path {
        self.draft.path()
    }

    /// Writes one tensor from any view of its type and number of elements, in row-major order.
    ///
    /// A view that is not contiguous passes through a packed tensor on its device.
    pub fn save(
        &mut self,
        stream: &Stream,
        name: &str,
        view: &TensorBase<impl Storage, impl Kind>,
    ) -> Result<()> {
        let entry = self.seek(name)?;
        let (dtype, shape) = (entry.dtype().map_err(|error| error.within(NAME))?, entry.shape());
        let (given_dtype, given_shape) = (view.dtype(), view.shape());
        require!(
            given_dtype == dtype,
            DTypeMismatch,
            NAME,
            "tensor `{name}` holds {dtype}, the view {given_dtype}"
        );
        require!(
            view.len() as u64 == entry.bytes() / dtype.size() as u64,
            ShapeMismatch,
            NAME,
            "tensor `{name}` has shape {shape:?}, the view {given_shape:?}"
        );
        let packed = if view.layout().is_contiguous() { None } else { Some(stream.contiguous(view)?) };
        let flat = packed.as_ref().map_or(view.view(), TensorBase::view).reshape([view.len()])?;
        for piece in flat.split(0, PIECE_BYTES / dtype.size())? {
            self.append(&stream.download_bytes(&piece)?)?;
        }
        self.unwritten.remove(name);
        Ok(())
    }

    /// Copies the tensor of this name from another file, with no device work. It must have the type and the number
    /// of elements that were declared.
    pub fn copy(&mut self, source: &mut Reader, name: &str) -> Result<()> {
        let (entry, given) = (self.seek(name)?, source.entry(name)?);
        let ((dtype, shape), (given_dtype, given_shape)) = (entry.stored_as(), given.stored_as());
        require!(
            given_dtype == dtype,
            DTypeMismatch,
            NAME,
            "tensor `{name}` holds {dtype}, the source's {given_dtype}"
        );
        require!(
            given.bytes() == entry.bytes(),
            ShapeMismatch,
            NAME,
            "tensor `{name}` has shape {shape:?}, the source's {given_shape:?}"
        );
        source.read_pieces(name, |piece| self.append(piece))?;
        self.unwritten.remove(name);
        Ok(())
    }

    /// Puts the file in its place. It is an error if a tensor has not been written.
    pub fn finish(self) -> Result<()> {
        if let Some(name) = self.unwritten.keys().next() {
            return Err(error!(InvalidArgument, NAME, "tensor `{name}` has not been written"));
        }
        self.draft.as_file().sync_all().map_err(|cause| unwritable(&self.path, cause))?;
        self.draft.persist(&self.path).map(drop).map_err(|failure| unwritable(&self.path, failure.error))
    }

    fn seek(&mut self, name: &str) -> Result<&Entry> {
        let entry = self.unwritten.get(name).ok_or_else(|| {
            error!(InvalidArgument, NAME, "tensor `{name}` was not declared, or has been written already")
        })?;
        let start = SeekFrom::Start(self.data_start + entry.start());
        self.draft.seek(start).map_err(|cause| unwritable(&self.path, cause))?;
        Ok(entry)
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.draft.write_all(bytes).map_err(|cause| unwritable(&self.path, cause))
    }
}

/// The file that `path` leads to, and an empty draft beside it.
fn draft_for(path: &Path) -> io::Result<(PathBuf, NamedTempFile)> {
    let old = match fs::metadata(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
        old => Some(old?),
    };
    let folder = path.parent().filter(|_| old.as_ref().is_none_or(fs::Metadata::is_file));
    let folder = folder.ok_or_else(|| io::Error::other("it is not a regular file"))?;
    if let Ok(target) = fs::read_link(path) {
        return draft_for(&folder.join(target));
    }
    // The crate's own way to make a file would leave it readable by its owner alone.
    let draft = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    if let Some(old) = old {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only root may give a file away, and others only to a group of their own.
            _ = fchown(&draft, Some(old.uid()), Some(old.gid()))
                .or_else(|_| fchown(&draft, None, Some(old.gid())));
        }
        draft.as_file().set_permissions(old.permissions())?;
    }
    Ok((path.into(), draft))
}

fn unwritable(path: &Path, cause: io::Error) -> Error {
    error!(Io, NAME, "cannot write {}: {cause}", path.display())
}
