//! The examples, run as modules: Cargo does not tell a test where their programs are.

#[expect(dead_code, reason = "its `main` only reads the command line")]
#[path = "../hip-tensor/examples/convert_checkpoint.rs"]
mod convert_checkpoint;
#[path = "../hip-tensor/examples/tour.rs"]
mod tour;

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::path::Path;

use hip_tensor::{bf16, f16};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use tempfile::TempDir;

/// Makes the bytes of a value.
type Encoding = fn(f32) -> Vec<u8>;

#[test]
fn the_tour_runs() {
    assert!(tour::main().inspect_err(|error| eprintln!("{error}")).is_ok());
}

/// Thirds, so that a cast has to round.
fn floats(order: &[u8], encode: Encoding) -> Vec<u8> {
    order.iter().flat_map(|&i| encode(f32::from(i) / 3.0)).collect()
}

fn metadata() -> Option<HashMap<String, String>> {
    Some([("format".into(), "pt".into())].into())
}

fn model() -> Vec<u8> {
    let values = floats(&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11], |x| x.to_le_bytes().into());
    let tensor = |dtype, shape: &[usize], bytes| TensorView::new(dtype, shape.into(), bytes).unwrap();
    let tensors = [
        ("conv", tensor(Dtype::F32, &[2, 2, 1, 3], &values)),
        ("linear", tensor(Dtype::F32, &[2, 3], &values[..24])),
        ("bias", tensor(Dtype::F32, &[3], &values[..12])),
        ("deep", tensor(Dtype::F32, &[2, 1, 1, 1, 1, 1, 1, 1, 2], &values[..16])),
        ("empty", tensor(Dtype::F32, &[0, 3], &[])),
        ("codes", tensor(Dtype::U8, &[2, 2], &[1, 2, 3, 4])),
        ("steps", tensor(Dtype::I64, &[], &[9, 0, 0, 0, 0, 0, 0, 0])),
    ];
    safetensors::serialize(tensors, metadata()).unwrap()
}

/// Converts `input` to the file `out` of the folder.
fn convert(folder: &Path, input: &[u8], options: &[&str]) -> Result<(), String> {
    fs::write(folder.join("in"), input).unwrap();
    let files = ["in", "out"].map(|name| folder.join(name).into_os_string());
    let arguments: Vec<_> = options.iter().map(OsString::from).chain(files).collect();
    convert_checkpoint::run(&arguments).map_err(|error| error.to_string())
}

#[test]
fn a_checkpoint_is_rearranged_and_cast() {
    let runs: [(&[&str], Dtype, Encoding); 3] = [
        (&[], Dtype::F32, |x| x.to_le_bytes().into()),
        (&["--dtype", "f16"], Dtype::F16, |x| f16::from_f32(x).to_le_bytes().into()),
        (&["--dtype", "bf16"], Dtype::BF16, |x| bf16::from_f32(x).to_le_bytes().into()),
    ];
    for (options, float, encode) in runs {
        let folder = TempDir::new().unwrap();
        convert(folder.path(), &model(), options).unwrap();
        let output = fs::read(folder.path().join("out")).unwrap();
        assert_eq!(SafeTensors::read_metadata(&output).unwrap().1.metadata(), &metadata());

        let expected: [(_, _, &[usize], _); 7] = [
            ("conv", float, &[2, 1, 3, 2], floats(&[0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11], encode)),
            ("linear", float, &[3, 2], floats(&[0, 3, 1, 4, 2, 5], encode)),
            ("bias", float, &[3], floats(&[0, 1, 2], encode)),
            ("deep", float, &[2, 1, 1, 1, 1, 1, 1, 1, 2], floats(&[0, 1, 2, 3], encode)),
            ("empty", float, &[3, 0], vec![]),
            ("codes", Dtype::U8, &[2, 2], vec![1, 3, 2, 4]),
            ("steps", Dtype::I64, &[], vec![9, 0, 0, 0, 0, 0, 0, 0]),
        ];
        let tensors = SafeTensors::deserialize(&output).unwrap();
        assert_eq!(tensors.len(), expected.len());
        for (name, dtype, shape, bytes) in expected {
            let tensor = tensors.tensor(name).unwrap();
            assert_eq!((tensor.dtype(), tensor.shape(), tensor.data()), (dtype, shape, &bytes[..]), "{name}");
        }
    }
}

#[test]
fn a_bad_checkpoint_is_named_and_leaves_nothing() {
    let model = model();
    let nibbles = TensorView::new(Dtype::F4, vec![2, 2], &[0, 0]).unwrap();
    let nibbles = safetensors::serialize([("nibbles", nibbles)], None).unwrap();
    let runs: [(&[u8], &[&str], &str); 5] = [
        (&[], &[], "header too small"),
        (&model[..model.len() - 1], &[], "not fully covered"),
        (b"version https://git-lfs.github.com/spec/v1", &[], "in is not a sound safetensors file"),
        (&nibbles, &[], "tensor `nibbles`: hip-tensor has no element type for F4"),
        (&model, &["--dtype", "f8"], "--dtype is f16 or bf16, not f8"),
    ];
    for (input, options, cause) in runs {
        let folder = TempDir::new().unwrap();
        let error = convert(folder.path(), input, options).unwrap_err();
        assert!(error.contains(cause), "{error}");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "{cause}: only the input should be there");
    }
}

#[test]
fn a_failed_write_leaves_no_draft() {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("out")).unwrap();
    assert!(convert(folder.path(), &model(), &[]).unwrap_err().starts_with("cannot write"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}
