//! The examples, run as modules: Cargo does not tell a test where their programs are.

#[expect(dead_code, reason = "its `main` only reads the command line")]
#[path = "../hip-tensor/examples/convert_checkpoint.rs"]
mod convert_checkpoint;
#[path = "../hip-tensor/examples/tour.rs"]
mod tour;

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};

use hip_tensor::{Device, bf16, f16};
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
fn matrices_with_ragged_blocks_are_quantised_and_the_rest_is_kept() -> hip_tensor::Result<()> {
    let (stream, folder) = (Device::best()?.stream()?, TempDir::new().unwrap());
    // Each block has `largest / 8`, and so gets a scale of 1/8, at which its format holds every value exactly.
    for (format, largest, codes, scales, scale_shape) in [
        ("f8e4m3-128x128", 448.0, Dtype::F8_E4M3, Dtype::F32, [2, 5]),
        ("f8e4m3-row", 448.0, Dtype::F8_E4M3, Dtype::F32, [130, 1]),
        ("mxfp8", 448.0, Dtype::F8_E4M3, Dtype::F8_E8M0, [130, 18]),
        ("mxfp4", 4.0, Dtype::F4, Dtype::F8_E8M0, [130, 18]),
    ] {
        let values: Vec<f32> = (0..130 * 576).map(|i| [largest, -1.5, 0.5, 3.0, 0.0][i % 5] / 8.0).collect();
        let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        let header = header(&[("w", "F32", &[130, 576], bytes.len()), ("gain", "F32", &[1], 4)]);
        let input = [&header, &bytes, &bytes[..4]].concat();
        convert(folder.path(), &input, &["--quantize", format, "--dtype", "f16"]).unwrap();

        let output = fs::read(folder.path().join("out")).unwrap();
        let (_, header) = SafeTensors::read_metadata(&output).unwrap();
        assert_eq!(header.metadata().as_ref().unwrap()["quantization"], format);
        let facts = ["w", "w_scale", "gain"].map(|name| header.info(name).unwrap());
        let wanted: [(_, &[usize]); 3] = [(codes, &[130, 576]), (scales, &scale_shape), (Dtype::F16, &[1])];
        assert_eq!(facts.map(|info| (info.dtype, &info.shape[..])), wanted);
        let tensors = stream.load_safetensors(folder.path().join("out"))?;
        let restored = stream.dequantize::<f32>(&tensors["w"], &tensors["w_scale"], format.parse()?)?;
        assert!(stream.download(&restored)? == values, "{format}");
        let error = convert(folder.path(), &output, &[]).unwrap_err();
        assert!(error.ends_with(&format!("is quantised already, as {format}")), "{error}");
    }
    Ok(())
}

#[test]
fn a_bad_checkpoint_is_named_and_leaves_nothing() {
    let model = model();
    let sixes = TensorView::new(Dtype::F6_E2M3, vec![2, 2], &[0; 3]).unwrap();
    let sixes = safetensors::serialize([("sixes", sixes)], None).unwrap();
    let one = |dtype, shape: &[usize], bytes: &[u8]| {
        [header(&[("big", dtype, shape, bytes.len())]), bytes.into()].concat()
    };
    let runs: [(&[u8], &[&str], &str); 17] = [
        (
            &one("F32", &[1], &7e4f32.to_le_bytes()),
            &["--dtype", "f16"],
            "`big`: it has a value too large for f16",
        ),
        (&one("F64", &[1, 1], &(-1e39f64).to_le_bytes()), &["--dtype", "bf16"], "too large for bf16"),
        (&one("F9", &[1, 1], &[0]), &[], "tensor `big`: hip-tensor has no element type for F9"),
        (&one("F32", &[2], &[0; 4]), &[], "tensor `big` has the wrong offsets"),
        (&[], &[], "it ends within its header"),
        (&model[..model.len() - 1], &[], "bytes, and its header describes"),
        (
            b"version https://git-lfs.github.com/spec/v1",
            &[],
            "in is not a sound safetensors file: it is a Git LFS",
        ),
        (&sixes, &[], "tensor `sixes`: hip-tensor has no element type for F6_E2M3"),
        (&one("F4", &[2, 2], &[0; 2]), &[], "tensor `big`: its pairs cannot be rearranged"),
        (&one("F4", &[2, 1], &[0]), &[], "tensor `big`: rows of shape [2, 1] are not whole pairs"),
        (&one("F8_E4M3", &[1, 1], &[0]), &["--quantize", "mxfp8"], "tensor `big`: it is quantised already"),
        (
            &one("F32", &[1, 1], &[0; 4]),
            &["--quantize", "mxfp4"],
            "tensor `big`: format: mxfp4 packs values in pairs",
        ),
        (
            &one("F16", &[1, 2], &[0, 0x3c, 0, 0xfc]),
            &["--quantize", "mxfp8"],
            "`big`: it has an infinity or a NaN",
        ),
        (
            &one("F64", &[1, 1], &1e39f64.to_le_bytes()),
            &["--quantize", "f8e4m3-row"],
            "it has an infinity or a NaN",
        ),
        (&model, &["--quantize", "int3"], "int3"),
        (&model, &["--quantise", "mxfp4"], "usage"),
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
    assert!(convert(folder.path(), &model(), &[]).unwrap_err().contains("cannot write"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

/// The start of a file whose tensors have these names, types, shapes and byte counts.
fn header(tensors: &[(&str, &str, &[usize], usize)]) -> Vec<u8> {
    let (mut entries, mut end) = (serde_json::Map::new(), 0);
    for &(name, dtype, shape, bytes) in tensors {
        let entry = serde_json::json!({"dtype": dtype, "shape": shape, "data_offsets": [end, end + bytes]});
        entries.insert(name.into(), entry);
        end += bytes;
    }
    let text = serde_json::to_vec(&entries).unwrap();
    [&(text.len() as u64).to_le_bytes(), &text[..]].concat()
}

#[test]
fn infinities_and_unknown_types_pass_through_and_tensors_stay_aligned() {
    let tensors: [(_, _, &[usize], _); 4] =
        [("a", "F32", &[1], 4), ("b", "F9", &[1], 1), ("c", "I32", &[1], 4), ("d", "C64", &[1, 1], 8)];
    let input = [&header(&tensors)[..], &f32::NEG_INFINITY.to_le_bytes(), &[9], &[3; 4], &[4; 8]].concat();
    let folder = TempDir::new().unwrap();
    convert(folder.path(), &input, &["--dtype", "f16"]).unwrap();
    let data = [&[4; 8][..], &[3; 4], &f16::NEG_INFINITY.to_le_bytes(), &[9]].concat();
    assert!(fs::read(folder.path().join("out")).unwrap().ends_with(&data));
}

#[test]
fn a_checkpoint_keeps_its_link_and_its_permissions() {
    let folder = TempDir::new().unwrap();
    let [input, link, target] = ["in", "out", "target"].map(|name| folder.path().join(name));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    symlink("target", &link).unwrap();
    fs::File::create(&input).unwrap().set_permissions(PermissionsExt::from_mode(0o600)).unwrap();
    convert(folder.path(), &model(), &[]).unwrap();
    assert_eq!(mode(&target), 0o600, "a new file is as private as its source");

    fs::set_permissions(&target, PermissionsExt::from_mode(0o660)).unwrap();
    convert_checkpoint::run(&[link.clone().into(), link.clone().into(), "--dtype".into(), "f16".into()])
        .unwrap();
    assert_eq!((link.is_symlink(), mode(&target)), (true, 0o660));
    let output = fs::read(&target).unwrap();
    assert_eq!(SafeTensors::deserialize(&output).unwrap().tensor("bias").unwrap().dtype(), Dtype::F16);
}

/// The test runs itself again as the converter, which reads a pipe, so that it can be caught halfway.
#[test]
fn a_conversion_holds_one_tensor_and_leaves_no_draft_when_interrupted() {
    const OUTPUT: &str = "CONVERT_CHECKPOINT_TEST_OUTPUT";
    const BYTES: usize = 16 << 20;
    if let Some(output) = std::env::var_os(OUTPUT) {
        return convert_checkpoint::run(&["/dev/stdin".into(), output]).unwrap();
    }
    let folder = TempDir::new().unwrap();
    let mut converter = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env(OUTPUT, folder.path().join("out"))
        .env("HIP_TENSOR_DEVICE", "cpu")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let names = ["a", "b", "c", "d", "e", "f", "g", "h", "i"];
    let mut pipe = converter.stdin.take().unwrap();
    pipe.write_all(&header(&names.map(|name| (name, "U64", &[2048, 1024][..], BYTES)))).unwrap();
    (1..names.len()).for_each(|_| pipe.write_all(&vec![1; BYTES]).unwrap());

    let status = fs::read_to_string(format!("/proc/{}/status", converter.id())).unwrap();
    let peak = status.split_whitespace().skip_while(|&word| word != "VmHWM:").nth(1).unwrap();
    let drafts = fs::read_dir(&folder).unwrap().count();
    Command::new("sh").args(["-c", "kill -INT $0", &converter.id().to_string()]).status().unwrap();
    assert_eq!(converter.wait().unwrap().signal(), Some(signal_hook::consts::SIGINT));
    assert_eq!((drafts, fs::read_dir(&folder).unwrap().count()), (1, 0));
    assert!(peak.parse::<usize>().unwrap() << 10 < 4 * BYTES, "{peak} kB for 8 tensors of {BYTES} bytes");
}

#[test]
fn a_tensor_of_several_pieces_is_transposed() {
    let (rows, columns) = (1500, 1001);
    let values: Vec<u8> = (0..rows * columns).flat_map(|i| (i as u32).to_le_bytes()).collect();
    let folder = TempDir::new().unwrap();
    convert(folder.path(), &[header(&[("w", "U32", &[rows, columns], values.len())]), values].concat(), &[])
        .unwrap();
    let wanted: Vec<u8> =
        (0..rows * columns).flat_map(|i| ((i % rows * columns + i / rows) as u32).to_le_bytes()).collect();
    assert!(fs::read(folder.path().join("out")).unwrap().ends_with(&wanted));
}
