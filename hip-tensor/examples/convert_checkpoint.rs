//! Converts a safetensors model on the device: `convert_checkpoint [--dtype f16|bf16] IN OUT`.
//!
//! Every 4-d tensor becomes channels-last, every 2-d one is transposed, and the rest keep their layout. With
//! `--dtype` the floating-point tensors are cast as well, in the same pass.

use std::borrow::Cow;
use std::error::Error;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::Path;
use std::process::ExitCode;

use hip_tensor::{Cast, DType, Device, Stream};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const USAGE: &str = "usage: convert_checkpoint [--dtype f16|bf16] IN OUT";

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
            Some("f16") => (input, output, Some(Dtype::F16)),
            Some("bf16") => (input, output, Some(Dtype::BF16)),
            _ => return Err(format!("--dtype is f16 or bf16, not {}", name.display()).into()),
        },
        [input, output] if input != "--dtype" => (input, output, None),
        _ => return Err(USAGE.into()),
    };
    convert_file(Path::new(input), Path::new(output), float_type)
}

fn convert_file(input: &Path, output: &Path, float_type: Option<Dtype>) -> Result<()> {
    let bytes = fs::read(input).map_err(|cause| format!("cannot read {}: {cause}", input.display()))?;
    let malformed = |cause| format!("{} is not a sound safetensors file: {cause}", input.display());
    let (_, header) = SafeTensors::read_metadata(&bytes).map_err(malformed)?;
    let model = SafeTensors::deserialize(&bytes).map_err(malformed)?;

    let stream = Device::best()?.stream()?;
    let mut tensors = Vec::new();
    for (name, tensor) in model.iter() {
        let converted = convert(&stream, &tensor, float_type);
        tensors.push((
            name,
            converted.map_err(|cause| format!("{}: tensor `{name}`: {cause}", input.display()))?,
        ));
    }

    let write = |draft: &Path| Ok(safetensors::serialize_to_file(tensors, header.metadata().clone(), draft)?);
    write_whole(output, write).map_err(|cause| format!("cannot write {}: {cause}", output.display()))?;
    println!("Converted {} tensors on {}", model.len(), stream.device());
    Ok(())
}

fn convert<'a>(stream: &Stream, tensor: &TensorView<'a>, float_type: Option<Dtype>) -> Result<Converted<'a>> {
    let from = tensor.dtype();
    let to = float_type.filter(|_| is_float(from)).unwrap_or(from);
    let order: Option<&[isize]> = match tensor.shape().len() {
        4 => Some(&[0, 2, 3, 1]),
        2 => Some(&[1, 0]),
        _ => None,
    };
    if order.is_none() && to == from {
        return Ok(Converted { dtype: to, shape: tensor.shape().into(), bytes: tensor.data().into() });
    }

    // What keeps its layout goes up flat, so that its rank does not matter.
    let len = [tensor.shape().iter().product()];
    let shape = if order.is_some() { tensor.shape() } else { &len };
    let uploaded = stream.upload_bytes(tensor.data(), element_type(from)?, shape)?;
    let view = uploaded.permute(order.unwrap_or(&[0]))?;
    let result = match to == from {
        true => stream.contiguous(&view)?,
        false => stream.to_dtype(Cast::default(), &view, element_type(to)?)?,
    };
    let shape = if order.is_some() { result.shape() } else { tensor.shape() };
    Ok(Converted { dtype: to, shape: shape.into(), bytes: stream.download_bytes(&result)?.into() })
}

fn is_float(dtype: Dtype) -> bool {
    element_type(dtype).is_ok_and(DType::is_float)
}

fn element_type(dtype: Dtype) -> Result<DType> {
    Ok(match dtype {
        Dtype::BOOL => DType::Bool,
        // Block scales, which are only moved.
        Dtype::U8 | Dtype::F8_E8M0 => DType::U8,
        Dtype::I8 => DType::I8,
        Dtype::U16 => DType::U16,
        Dtype::I16 => DType::I16,
        Dtype::U32 => DType::U32,
        Dtype::I32 => DType::I32,
        Dtype::U64 => DType::U64,
        Dtype::I64 => DType::I64,
        Dtype::F8_E4M3 => DType::F8E4M3,
        Dtype::F8_E5M2 => DType::F8E5M2,
        Dtype::F16 => DType::F16,
        Dtype::BF16 => DType::BF16,
        Dtype::F32 => DType::F32,
        Dtype::F64 => DType::F64,
        other => return Err(format!("hip-tensor has no element type for {other}").into()),
    })
}

/// Has `write` fill a draft, which takes the place of `path` only once it is whole.
fn write_whole(path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let folder = path.parent().ok_or("it is not the name of a file")?;
    let draft = tempfile::Builder::new().make_in(folder, |draft| File::create_new(draft))?;
    write(draft.path())?;
    draft.as_file().sync_all()?;
    draft.persist(path).map_err(|failure| failure.error)?;
    Ok(())
}

struct Converted<'a> {
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Cow<'a, [u8]>,
}

impl safetensors::View for Converted<'_> {
    fn dtype(&self) -> Dtype {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(&self.bytes)
    }

    fn data_len(&self) -> usize {
        self.bytes.len()
    }
}
