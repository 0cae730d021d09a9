//! The header of a file: its own length in 8 bytes, then JSON that says where each tensor lies in the rest.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::error::{error, require};
use crate::{DType, Result};

/// Free text that a file carries beside its tensors, such as `format: pt`.
pub type Metadata = BTreeMap<String, String>;

/// The one key of the header that is not a tensor.
const METADATA: &str = "__metadata__";
/// The format's own limit on the JSON.
pub(super) const MOST_HEADER_BYTES: u64 = 100_000_000;
/// More than any file holds, and little enough that sums of offsets cannot overflow.
const MOST_DATA_BYTES: u64 = isize::MAX as u64 / 2;

/// The format's names for the types.
#[rustfmt::skip]
const TYPES: &[(&str, DType)] = &[
    ("BOOL", DType::Bool), ("U8", DType::U8), ("I8", DType::I8), ("U16", DType::U16), ("I16", DType::I16),
    ("U32", DType::U32), ("I32", DType::I32), ("U64", DType::U64), ("I64", DType::I64),
    ("F8_E4M3", DType::F8E4M3), ("F8_E5M2", DType::F8E5M2), ("F8_E8M0", DType::F8E8M0), ("F4", DType::F4E2M1x2),
    ("F8_E4M3FNUZ", DType::F8E4M3Fnuz), ("F8_E5M2FNUZ", DType::F8E5M2Fnuz),
    ("F16", DType::F16), ("BF16", DType::BF16), ("F32", DType::F32), ("F64", DType::F64), ("C64", DType::C64),
];

/// What the header says of one tensor.
#[derive(Clone, Debug)]
pub struct Entry {
    name: String,
    stored: Stored,
}

/// It is private, so that nobody can deserialise an [`Entry`] whose offsets have not been checked.
#[derive(Clone, Debug, Deserialize, Serialize)]
struct Stored {
    dtype: String,
    /// It counts values, of which an element of ours may hold two.
    shape: Vec<usize>,
    /// Where its bytes begin and end, counted from the end of the header.
    data_offsets: [u64; 2],
}

impl Entry {
    /// Describes a tensor for a [`Writer`](super::Writer). The format has no `c32` or `c128`.
    pub fn new(name: &str, dtype: DType, shape: &[usize]) -> Result<Self> {
        const NAME: &str = super::writer::NAME;
        let &(type_name, _) = TYPES.iter().find(|(_, known)| *known == dtype).ok_or_else(|| {
            error!(DTypeMismatch, NAME, "tensor `{name}`: the format has no type for {dtype}")
        })?;
        let mut stored = shape.to_vec();
        match stored.last_mut() {
            Some(len) => *len = len.saturating_mul(dtype.lanes()),
            None if dtype.lanes() > 1 => stored.push(dtype.lanes()),
            None => {}
        }
        let stored = Stored { dtype: type_name.into(), shape: stored, data_offsets: [0, 0] };
        let mut entry = Self { name: name.into(), stored };
        entry.stored.data_offsets[1] = entry
            .bytes_as(dtype)
            .ok_or_else(|| error!(Overflow, NAME, "tensor `{name}`: shape {shape:?} has too many bytes"))?;
        Ok(entry)
    }

    /// The tensor's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its element type. It is an error if this library has none for the file's, or if rows of `F4` are not whole bytes.
    pub fn dtype(&self) -> Result<DType> {
        const NAME: &str = super::reader::NAME;
        let Self { name, stored: Stored { dtype, shape, .. } } = self;
        let &(_, known) = TYPES.iter().find(|(known, _)| known == dtype).ok_or_else(|| {
            error!(DTypeMismatch, NAME, "tensor `{name}`: hip-tensor has no element type for {dtype}")
        })?;
        let is_whole = shape.last().unwrap_or(&1) % known.lanes() == 0;
        require!(
            is_whole,
            ShapeMismatch,
            NAME,
            "tensor `{name}`: rows of shape {shape:?} are not whole pairs of {dtype}"
        );
        Ok(known)
    }

    /// Its shape, in elements. The file counts each value of `F4`, so there the last dim is twice as long.
    pub fn shape(&self) -> Vec<usize> {
        let mut shape = self.stored.shape.clone();
        if let (Some(len), Ok(dtype)) = (shape.last_mut(), self.dtype()) {
            *len /= dtype.lanes();
        }
        shape
    }

    /// The bytes that it takes in the file.
    pub fn bytes(&self) -> u64 {
        self.stored.data_offsets[1] - self.stored.data_offsets[0]
    }

    /// Its type and shape, as the file has them.
    pub(super) fn stored_as(&self) -> (&str, &[usize]) {
        (&self.stored.dtype, &self.stored.shape)
    }

    pub(super) fn start(&self) -> u64 {
        self.stored.data_offsets[0]
    }

    fn bytes_as(&self, dtype: DType) -> Option<u64> {
        let bytes = self.shape().iter().try_fold(dtype.size(), |bytes, &len| bytes.checked_mul(len))?;
        Some(bytes as u64).filter(|&bytes| bytes <= MOST_DATA_BYTES)
    }
}

/// The metadata, and the tensors in the order of their bytes; or what is wrong with the JSON.
pub(super) fn parse(text: &[u8]) -> Result<(Metadata, Vec<Entry>), String> {
    let mut header: Map<String, Value> = serde_json::from_slice(text).map_err(|cause| cause.to_string())?;
    let metadata = Option::deserialize(header.remove(METADATA).unwrap_or_default());
    let metadata = metadata.map_err(|cause| format!("`{METADATA}`: {cause}"))?.unwrap_or_default();
    let entries = header.into_iter().map(|(name, entry)| match Stored::deserialize(entry) {
        Ok(stored) => Ok(Entry { name, stored }),
        Err(cause) => Err(format!("tensor `{name}`: {cause}")),
    });
    let mut entries = entries.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(|entry| entry.stored.data_offsets);

    let mut covered = 0;
    for entry in &entries {
        let [start, end] = entry.stored.data_offsets;
        let fits = |dtype| entry.bytes_as(dtype) == Some(entry.bytes());
        if start != covered
            || !(start..=MOST_DATA_BYTES).contains(&end)
            || !entry.dtype().ok().is_none_or(fits)
        {
            return Err(format!("tensor `{}` has the wrong offsets", entry.name));
        }
        covered = end;
    }
    Ok((metadata, entries))
}

/// Gives each entry its place, and returns the whole header.
pub(super) fn lay_out(entries: &mut [Entry], metadata: &Metadata) -> Result<Vec<u8>> {
    const NAME: &str = super::writer::NAME;
    let mut header = Map::new();
    if !metadata.is_empty() {
        header.insert(METADATA.into(), json!(metadata));
    }
    // With the widest types first, and a header padded to 8 bytes, every tensor is aligned.
    entries.sort_by_cached_key(|entry| Reverse(entry.dtype().ok().map(DType::size)));
    let mut end = 0;
    for entry in entries {
        entry.stored.data_offsets = [end, end + entry.bytes()];
        end = entry.stored.data_offsets[1];
        let name = &entry.name;
        require!(end <= MOST_DATA_BYTES, Overflow, NAME, "the tensors have too many bytes");
        require!(name != METADATA, InvalidArgument, NAME, "the format reserves the name `{name}`");
        let is_new = header.insert(name.clone(), json!(entry.stored)).is_none();
        require!(is_new, InvalidArgument, NAME, "two tensors are named `{name}`");
    }
    let mut text = Value::Object(header).to_string().into_bytes();
    text.resize(text.len().next_multiple_of(8), b' ');
    let bytes = text.len() as u64;
    require!(bytes <= MOST_HEADER_BYTES, Overflow, NAME, "the header has over {MOST_HEADER_BYTES} bytes");
    Ok([&bytes.to_le_bytes(), &text[..]].concat())
}
