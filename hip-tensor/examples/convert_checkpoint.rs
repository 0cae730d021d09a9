//! Converts a safetensors model on the device: `convert_checkpoint [--dtype f16|bf16] IN OUT`.
//!
//! Every 4-d tensor becomes channels-last, every 2-d one is transposed, and the rest keep their layout. With
//! `--dtype` the floating-point tensors are cast as well, in the same pass; a value too large for that type is an
//! error. The device holds one tensor at a time, and the host only a piece of it. OUT may be IN.
//!
//! The header is read here, since the `safetensors` crate needs the whole file in memory, and rejects a file that
//! has any type which it does not know.

use std::cmp::Reverse;
use std::error::Error;
use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;
use std::process::ExitCode;

use hip_tensor::{Cast, DType, Device, Dyn, Stream, Tensor, View};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use signal_hook::consts::{SIGINT, SIGTERM};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const USAGE: &str = "usage: convert_checkpoint [--dtype f16|bf16] IN OUT";
/// Tensors pass through the host in pieces of this size.
const PIECE_BYTES: usize = 4 << 20;
/// The format's own limit.
const MOST_HEADER_BYTES: u64 = 100_000_000;
/// The one key of the header that is not a tensor.
const METADATA: &str = "__metadata__";

/// The format's names for the types. E8M0 holds block scales, which are only moved.
#[rustfmt::skip]
const TYPES: [(&str, DType); 19] = [
    ("BOOL", DType::Bool), ("U8", DType::U8), ("I8", DType::I8), ("U16", DType::U16), ("I16", DType::I16),
    ("U32", DType::U32), ("I32", DType::I32), ("U64", DType::U64), ("I64", DType::I64),
    ("F8_E4M3", DType::F8E4M3), ("F8_E5M2", DType::F8E5M2), ("F8_E8M0", DType::U8),
    ("F8_E4M3FNUZ", DType::F8E4M3Fnuz), ("F8_E5M2FNUZ", DType::F8E5M2Fnuz),
    ("F16", DType::F16), ("BF16", DType::BF16), ("F32", DType::F32), ("F64", DType::F64), ("C64", DType::C64),
];

/// A tensor, as the header describes it.
#[derive(Clone, Deserialize, Serialize)]
struct Entry {
    dtype: String,
    shape: Vec<usize>,
    /// Where its bytes begin and end, counted from the end of the header.
    data_offsets: [u64; 2],
}

impl Entry {
    fn element_type(&self) -> Option<DType> {
        TYPES.into_iter().find(|(name, _)| *name == self.dtype).map(|(_, dtype)| dtype)
    }

    fn bytes(&self) -> u64 {
        self.data_offsets[1] - self.data_offsets[0]
    }

    /// The order of the result's dims, if it differs.
    fn order(&self) -> Option<&'static [isize]> {
        match self.shape.len() {
            4 => Some(&[0, 2, 3, 1]),
            2 => Some(&[1, 0]),
            _ => None,
        }
    }

    /// What it becomes, placed at offset 0.
    fn converted(&self, float_type: Option<&str>) -> Result<Self> {
        let mut result = Self { data_offsets: [0, self.bytes()], ..self.clone() };
        if let Some(order) = self.order() {
            self.element_type().ok_or(format!("hip-tensor has no element type for {}", self.dtype))?;
            result.shape = order.iter().map(|&dim| self.shape[dim as usize]).collect();
        }
        if let (Some(from), Some(to)) = (self.element_type().filter(|from| from.is_float()), float_type) {
            result.dtype = to.into();
            result.data_offsets[1] = self.bytes() / from.size() as u64 * DType::F16.size() as u64;
        }
        Ok(result)
    }
}

fn main() -> ExitCode {
    match run(&std::env::args_os().skip(1).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Does what the command line asks.
pub fn run(arguments: &[OsString]) -> Result<()> {
    let (input, output, float_type) = match arguments {
        [flag, name, input, output] | [input, output, flag, name] if flag == "--dtype" => match name.to_str()
        {
            Some("f16") => (input, output, Some("F16")),
            Some("bf16") => (input, output, Some("BF16")),
            _ => return Err(format!("--dtype is f16 or bf16, not {}", name.display()).into()),
        },
        [input, output] if input != "--dtype" => (input, output, None),
        _ => return Err(USAGE.into()),
    };
    convert_file(Path::new(input), Path::new(output), float_type)
}

fn convert_file(input: &Path, output: &Path, float_type: Option<&str>) -> Result<()> {
    let mut source =
        File::open(input).map_err(|cause| format!("cannot read {}: {cause}", input.display()))?;
    let (mut header, entries) = read_header(&mut source).map_err(|cause| match cause.is::<io::Error>() {
        true => format!("cannot read {}: {cause}", input.display()),
        false => format!("{} is not a sound safetensors file: {cause}", input.display()),
    })?;
    let blame = |name: &str, cause| format!("{}: tensor `{name}`: {cause}", input.display());
    let results =
        entries.iter().map(|(name, entry)| entry.converted(float_type).map_err(|cause| blame(name, cause)));
    let mut results = results.collect::<std::result::Result<Vec<_>, _>>()?;

    // With the widest types first, and a header padded to 8 bytes, every tensor is aligned.
    let mut by_width: Vec<_> = results.iter_mut().zip(&entries).collect();
    by_width.sort_by_key(|(result, _)| Reverse(result.element_type().map(DType::size)));
    let mut end = 0;
    for (result, (name, _)) in by_width {
        result.data_offsets = [end, end + result.bytes()];
        end = result.data_offsets[1];
        header.insert(name.clone(), serde_json::to_value(result)?);
    }
    let mut header = serde_json::to_vec(&header)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    let header = [&(header.len() as u64).to_le_bytes(), &header[..]].concat();

    let stream = Device::best()?.stream()?;
    let largest = entries.iter().map(|(_, entry)| entry.bytes()).max().unwrap_or(0);
    let mut staging = stream.zeros::<u8>([largest as usize])?;
    let write = |draft: &mut File| {
        draft.write_all(&header)?;
        for ((name, entry), result) in entries.iter().zip(&results) {
            draft.seek(SeekFrom::Start(header.len() as u64 + result.data_offsets[0]))?;
            convert(&stream, &mut staging, entry, &source, result, draft)
                .map_err(|cause| blame(name, cause))?;
        }
        Ok(())
    };
    write_whole(output, source.metadata()?.mode(), write)
        .map_err(|cause| format!("cannot write {}: {cause}", output.display()))?;
    println!("Converted {} tensors on {}", entries.len(), stream.device());
    Ok(())
}

/// The metadata, and the tensors in the order of their bytes, which follow.
#[expect(clippy::type_complexity, reason = "it has one caller")]
fn read_header(file: &mut File) -> Result<(Map<String, Value>, Vec<(String, Entry)>)> {
    let next = |count| -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        (&*file).take(count).read_to_end(&mut bytes)?;
        if bytes.len() as u64 == count { Ok(bytes) } else { Err("header too small".into()) }
    };
    let header_bytes = u64::from_le_bytes(next(8)?[..].try_into()?);
    if header_bytes > MOST_HEADER_BYTES {
        return Err("header too large".into());
    }
    let mut header: Map<String, Value> = serde_json::from_slice(&next(header_bytes)?)?;
    let metadata = header.remove_entry(METADATA).into_iter().collect();
    let entries = header.into_iter().map(|(name, entry)| Ok((name, Entry::deserialize(entry)?)));
    let mut entries = entries.collect::<Result<Vec<_>>>()?;
    entries.sort_by_key(|(_, entry)| entry.data_offsets);

    let mut covered = 0;
    for (name, entry) in &entries {
        let [start, end] = entry.data_offsets;
        let bytes =
            |dtype: DType| entry.shape.iter().try_fold(dtype.size(), |bytes, &len| bytes.checked_mul(len));
        let fits = |dtype| bytes(dtype).is_some_and(|bytes| bytes as u64 == entry.bytes());
        if start != covered
            || end < start
            || end > isize::MAX as u64 / 2
            || !entry.element_type().is_none_or(fits)
        {
            return Err(format!("tensor `{name}` has the wrong offsets").into());
        }
        covered = end;
    }
    // A pipe has no length; if it ends early, reading will say so.
    let facts = file.metadata()?;
    if facts.is_file() && facts.len() != 8 + header_bytes + covered {
        return Err("the file is not fully covered by its tensors, or is cut short".into());
    }
    Ok((metadata, entries))
}

/// Reads `entry` from `source` into `staging`, and writes it to `draft` as `result`.
fn convert(
    stream: &Stream,
    staging: &mut Tensor<u8>,
    entry: &Entry,
    mut source: &File,
    result: &Entry,
    draft: &mut File,
) -> Result<()> {
    let changes = entry.order().is_some() || entry.dtype != result.dtype;
    let Some((from, to)) = entry.element_type().zip(result.element_type()).filter(|_| changes) else {
        let copied = io::copy(&mut source.take(entry.bytes()), draft)?;
        return if copied == entry.bytes() { Ok(()) } else { Err("the file is cut short".into()) };
    };

    let (mut bytes, mut infinities) = (Vec::new(), 0);
    for mut piece in staging.view_mut().slice(0, ..entry.bytes() as usize)?.split(0, PIECE_BYTES)? {
        bytes.resize(piece.len(), 0);
        source.read_exact(&mut bytes)?;
        infinities += count_infinities(&bytes, from);
        stream.upload_into(&bytes, &mut piece)?;
    }
    let flat = staging.slice(0, ..entry.bytes() as usize)?.reinterpret_dyn(from)?;
    // What keeps its layout stays flat, so that its rank does not matter.
    let view = entry.order().map_or(Ok(flat), |order| flat.reshape(&entry.shape)?.permute(order))?;
    if write_pieces(stream, view, to, draft)? > infinities {
        return Err(format!("it has a value too large for {to}").into());
    }
    Ok(())
}

/// Writes a view in row-major order, as `to`. Returns how many infinities it wrote.
fn write_pieces(stream: &Stream, view: View<Dyn>, to: DType, draft: &mut File) -> Result<usize> {
    if view.len() * to.size() > PIECE_BYTES {
        let view = view.squeeze_all()?;
        let half = view.shape()[0] / 2;
        return Ok(write_pieces(stream, view.slice(0, ..half)?, to, draft)?
            + write_pieces(stream, view.slice(0, half..)?, to, draft)?);
    }
    let packed = if to == view.dtype() {
        stream.contiguous(&view)
    } else {
        stream.to_dtype(Cast::default(), &view, to)
    };
    let bytes = stream.download_bytes(&packed?)?;
    draft.write_all(&bytes)?;
    Ok(count_infinities(&bytes, to))
}

fn count_infinities(bytes: &[u8], dtype: DType) -> usize {
    /// `infinity` is little-endian, so the sign is the top bit of its last byte.
    fn count<const N: usize>(bytes: &[u8], infinity: [u8; N]) -> usize {
        let mut negative = infinity;
        negative[N - 1] |= 0x80;
        bytes.as_chunks().0.iter().filter(|&&value| value == infinity || value == negative).count()
    }
    match dtype {
        // It is the top byte of an f16.
        DType::F8E5M2 => count(bytes, [hip_tensor::f16::INFINITY.to_le_bytes()[1]]),
        DType::F16 => count(bytes, hip_tensor::f16::INFINITY.to_le_bytes()),
        DType::BF16 => count(bytes, hip_tensor::bf16::INFINITY.to_le_bytes()),
        DType::F32 => count(bytes, f32::INFINITY.to_le_bytes()),
        DType::F64 => count(bytes, f64::INFINITY.to_le_bytes()),
        _ => 0,
    }
}

/// Has `write` fill a draft, which takes the place of the file at `path` only once it is whole. As with `cp`, a
/// link is followed, an old file keeps its permissions, and a new one gets `mode` less the umask.
fn write_whole(path: &Path, mode: u32, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let old = match fs::metadata(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
        old => Some(old?),
    };
    let folder = path
        .parent()
        .filter(|_| old.as_ref().is_none_or(fs::Metadata::is_file))
        .ok_or("it is not a regular file")?;
    if let Ok(target) = fs::read_link(path) {
        return write_whole(&folder.join(target), mode, write);
    }

    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    let permissions = old.as_ref().map_or(Permissions::from_mode(mode & 0o666), fs::Metadata::permissions);
    let mut draft = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
    let draft_path = draft.path().to_owned();
    std::thread::spawn(move || {
        for signal in &mut signals {
            // Once the draft has been renamed or dropped, there is nothing to remove.
            _ = fs::remove_file(&draft_path);
            _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
    if let Some(old) = old {
        // Only root may give a file away, and others only to a group of their own.
        _ = fchown(&draft, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(&draft, None, Some(old.gid())));
        draft.as_file().set_permissions(old.permissions())?;
    }
    write(draft.as_file_mut())?;
    draft.as_file().sync_all()?;
    draft.persist(path).map_err(|failure| failure.error)?;
    Ok(())
}
