//! Converts a safetensors model on the device: `convert_checkpoint [--dtype f16|bf16] [--quantize FORMAT] IN OUT`.
//!
//! Every 4-d tensor becomes channels-last, every 2-d one is transposed, and the rest keep their layout. With
//! `--dtype` the floating-point tensors are cast as well, in the same pass; a value too large for that type is an
//! error. The device holds one tensor and its result at a time, and the host only a piece of either. OUT may be IN.
//!
//! With `--quantize` no layout changes, so that blocks lie along a matrix's rows, where its products sum. Each matrix
//! of floats becomes its codes, under its own name, and its scales, under that name and `_scale`. An infinity or
//! a NaN is an error there, since it would wipe out the rest of its block.

use std::error::Error;
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use hip_tensor::safetensors::{Entry, Reader, Writer};
use hip_tensor::{Cast, DType, Device, Format, Stream};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const USAGE: &str = "usage: convert_checkpoint [--dtype f16|bf16] [--quantize FORMAT] IN OUT";
/// The key of the metadata that names a quantised file's format.
const QUANTIZATION: &str = "quantization";

#[derive(Default)]
struct Options {
    float_type: Option<DType>,
    format: Option<Format>,
}

/// What happens to one tensor.
enum Change {
    /// Its bytes are copied, so its type may be one that the library lacks.
    None,
    /// Its dims are put in this order, if there is one, and it is stored as `to`.
    Rearrange {
        order: Option<&'static [isize]>,
        to: DType,
    },
    Quantize(Format),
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
    let (mut options, mut files, mut arguments) = (Options::default(), Vec::new(), arguments.iter());
    while let Some(argument) = arguments.next() {
        let mut value = || arguments.next().map(|value| value.to_string_lossy()).ok_or(USAGE);
        match argument.to_str() {
            Some("--dtype") => match &*value()? {
                name @ ("f16" | "bf16") => options.float_type = Some(name.parse()?),
                name => return Err(format!("--dtype is f16 or bf16, not {name}").into()),
            },
            Some("--quantize") => options.format = Some(value()?.parse()?),
            Some(flag) if flag.starts_with("--") => return Err(USAGE.into()),
            _ => files.push(Path::new(argument)),
        }
    }
    let [input, output] = files[..] else { return Err(USAGE.into()) };
    convert_file(input, output, &options)
}

fn convert_file(input: &Path, output: &Path, options: &Options) -> Result<()> {
    let mut source = Reader::open(input)?;
    // Transposing or casting its codes and scales would leave them in no format at all.
    if let Some(format) = source.metadata().get(QUANTIZATION) {
        return Err(format!("{} is quantised already, as {format}", input.display()).into());
    }
    let entries = source.entries().to_vec();
    let blame = |entry: &Entry, cause| format!("{}: tensor `{}`: {cause}", input.display(), entry.name());
    let (mut changes, mut results) = (Vec::new(), Vec::new());
    for entry in &entries {
        let change = Change::of(entry, options)?;
        results.extend(change.results(entry).map_err(|cause| blame(entry, cause))?);
        changes.push(change);
    }
    let mut metadata = source.metadata().clone();
    metadata.extend(options.format.map(|format| (QUANTIZATION.into(), format.to_string())));

    let stream = Device::best()?.stream()?;
    let mut writer = Writer::create(output, results, &metadata)?;
    #[cfg(unix)]
    guard_draft(writer.draft_path().into(), input, output)?;
    for (entry, change) in entries.iter().zip(changes) {
        change.apply(&stream, entry, &mut source, &mut writer).map_err(|cause| blame(entry, cause))?;
    }
    writer.finish()?;
    println!("Converted {} tensors on {}", entries.len(), stream.device());
    Ok(())
}

impl Change {
    fn of(entry: &Entry, options: &Options) -> Result<Self> {
        let (from, rank) = (entry.dtype(), entry.shape().len());
        let order: Option<&[isize]> = match (rank, options.format) {
            (2, Some(format))
                if from.as_ref().is_ok_and(|&from| from.is_float() || from == DType::F4E2M1x2) =>
            {
                return Ok(Self::Quantize(format));
            }
            (2, None) => Some(&[1, 0]),
            (4, None) => Some(&[0, 2, 3, 1]),
            _ => None,
        };
        let cast =
            options.float_type.filter(|&to| from.as_ref().is_ok_and(|&from| from.is_float() && from != to));
        Ok(match (order, cast) {
            (None, None) => Self::None,
            _ => Self::Rearrange { order, to: cast.unwrap_or(from?) },
        })
    }

    /// The tensors that it writes.
    fn results(&self, entry: &Entry) -> Result<Vec<Entry>> {
        let (name, shape) = (entry.name(), entry.shape());
        Ok(match *self {
            Self::None => vec![entry.clone()],
            Self::Rearrange { to: DType::F4E2M1x2, .. } => {
                return Err("its pairs cannot be rearranged".into());
            }
            Self::Quantize(_) if entry.dtype()?.size() == 1 => return Err("it is quantised already".into()),
            Self::Quantize(format) => {
                let [codes, scales] = format.shapes(shape)?;
                let scales = Entry::new(&scales_name(name), format.scale_dtype(), &scales)?;
                vec![Entry::new(name, format.code_dtype(), &codes)?, scales]
            }
            Self::Rearrange { order, to } => {
                let reordered = order.map(|order| order.iter().map(|&dim| shape[dim as usize]).collect());
                vec![Entry::new(name, to, &reordered.unwrap_or(shape))?]
            }
        })
    }

    fn apply(self, stream: &Stream, entry: &Entry, source: &mut Reader, writer: &mut Writer) -> Result<()> {
        let name = entry.name();
        match self {
            Self::None => writer.copy(source, name)?,
            Self::Quantize(format) => {
                let matrix = source.load(stream, name)?;
                let are_finite = matrix.to::<f32>().abs().lt(f64::INFINITY).all([0, 1]);
                if !stream.download(&stream.eval(are_finite)?)?[0] {
                    return Err("it has an infinity or a NaN, which cannot be quantised".into());
                }
                let (codes, scales) = stream.quantize(&matrix, format)?;
                writer.save(stream, name, &codes)?;
                writer.save(stream, &scales_name(name), &scales)?;
            }
            Self::Rearrange { order, to } => {
                // What keeps its layout stays flat, so that its rank does not matter.
                let flat = source.load_flat(stream, name)?;
                let view =
                    order.map_or(Ok(flat.view()), |order| flat.reshape(entry.shape())?.permute(order))?;
                if to == flat.dtype() {
                    return Ok(writer.save(stream, name, &view)?);
                }
                let overflows = (flat.to_dtype(to).is_inf() & !flat.is_inf()).any([0]);
                if stream.download(&stream.eval(overflows)?)?[0] {
                    return Err(format!("it has a value too large for {to}").into());
                }
                writer.save(stream, name, &stream.to_dtype(Cast::default(), &view, to)?)?;
            }
        }
        Ok(())
    }
}

fn scales_name(name: &str) -> String {
    format!("{name}_scale")
}

/// Makes a new file as private as its source, as `cp` does, and has an interruption remove the draft.
#[cfg(unix)]
fn guard_draft(draft: std::path::PathBuf, input: &Path, output: &Path) -> Result<()> {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    use signal_hook::consts::{SIGINT, SIGTERM};

    if !output.exists() {
        let mode = fs::metadata(&draft)?.mode() & fs::metadata(input)?.mode();
        fs::set_permissions(&draft, Permissions::from_mode(mode))?;
    }
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    std::thread::spawn(move || {
        for signal in &mut signals {
            // Once the draft has been renamed or dropped, there is nothing to remove.
            _ = fs::remove_file(&draft);
            _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
    Ok(())
}
