//! Loading and saving, checked against the format's own crate. The example's tests have the damaged files.

use std::fs;

use hip_tensor::safetensors::{Entry, Metadata, Reader, Writer};
use hip_tensor::{DType, Device, ErrorKind, Result, Stream};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use tempfile::TempDir;

fn stream() -> Stream {
    Device::best().unwrap().stream().unwrap()
}

#[test]
fn every_type_that_the_format_has_goes_there_and_back() -> Result<()> {
    let (stream, folder) = (stream(), TempDir::new().unwrap());
    let [first, second] = ["first", "second"].map(|name| folder.path().join(name));
    let bytes = |dtype: DType| (0..6 * dtype.size() as u8).map(|byte| byte % 2).collect::<Vec<_>>();
    let dtypes = DType::ALL.iter().copied().filter(|dtype| !matches!(dtype, DType::C32 | DType::C128));
    let tensors = dtypes.map(|dtype| Ok((dtype.name(), stream.upload_bytes(&bytes(dtype), dtype, [2, 3])?)));
    let tensors = tensors.collect::<Result<Vec<_>>>()?;
    stream.save_safetensors(&first, tensors.iter().map(|(name, tensor)| (name, tensor)))?;

    let (file, loaded) = (fs::read(&first).unwrap(), stream.load_safetensors(&first)?);
    let theirs = SafeTensors::deserialize(&file).unwrap();
    assert_eq!((theirs.len(), loaded.len()), (tensors.len(), tensors.len()));
    for (name, tensor) in &tensors {
        let (dtype, back) = (tensor.dtype(), &loaded[*name]);
        assert_eq!(theirs.tensor(name).unwrap().data(), bytes(dtype), "{name}");
        assert_eq!(
            (back.dtype(), back.shape(), stream.download_bytes(back)?),
            (dtype, &[2, 3][..], bytes(dtype))
        );
    }
    stream.save_safetensors(&second, &loaded)?;
    assert_eq!(fs::metadata(&second).unwrap().len(), file.len() as u64);
    Ok(())
}

#[test]
fn scalars_empty_tensors_and_long_ones_load_in_any_order() -> Result<()> {
    let (stream, folder) = (stream(), TempDir::new().unwrap());
    let long: Vec<u8> = (0..1_100_000u32).flat_map(u32::to_le_bytes).collect();
    let stored: [(_, &[usize], &[u8]); 3] =
        [("scalar", &[], &[7, 0, 0, 0]), ("long", &[1000, 1100], &long), ("empty", &[3, 0], &[])];
    let views =
        stored.map(|(name, shape, bytes)| (name, TensorView::new(Dtype::U32, shape.into(), bytes).unwrap()));
    let path = folder.path().join("file");
    fs::write(&path, safetensors::serialize(views, None).unwrap()).unwrap();

    let mut reader = Reader::open(&path)?;
    for (name, shape, bytes) in stored.into_iter().cycle().take(4) {
        let tensor = reader.load(&stream, name)?;
        assert!(tensor.shape() == shape && stream.download_bytes(&tensor)? == bytes, "{name}");
    }
    assert!(reader.load(&stream, "other").unwrap_err().to_string().ends_with("has no tensor `other`"));
    Ok(())
}

#[test]
fn a_refused_save_leaves_the_old_file() -> Result<()> {
    let (stream, folder) = (stream(), TempDir::new().unwrap());
    let path = folder.path().join("file");
    fs::write(&path, "old").unwrap();
    let (x, complex) = (stream.zeros::<f32>([2])?, stream.zeros_dyn(DType::C128, [1])?);
    let spoiled = stream.index_select(&x, 0, &stream.upload(&[5], [1])?)?;
    let writer = || Writer::create(&path, vec![Entry::new("x", DType::F32, &[3])?], &Metadata::new());
    let elsewhere = TempDir::new().unwrap();
    let source = |dtype, len: usize| {
        let path = elsewhere.path().join("source");
        stream.save_safetensors(&path, [("x", stream.zeros_dyn(dtype, [len])?)])?;
        Reader::open(path)
    };
    let refusals = [
        (writer()?.copy(&mut source(DType::I32, 3)?, "x"), "tensor `x` holds F32, the source's I32"),
        (writer()?.copy(&mut source(DType::F32, 2)?, "x"), "tensor `x` has shape [3], the source's [2]"),
        (stream.save_safetensors(&path, [("x", &x), ("x", &x)]), "two tensors are named `x`"),
        (stream.save_safetensors(&path, [("__metadata__", &x)]), "reserves the name"),
        (stream.save_safetensors(&path, [("z", &complex)]), "tensor `z`: the format has no type for c128"),
        (stream.save_safetensors(&path, [("x", &x), ("y", &spoiled)]), "out of range"),
        (writer()?.save(&stream, "x", &x), "tensor `x` has shape [3], the view [2]"),
        (writer()?.save(&stream, "x", &complex), "tensor `x` holds f32, the view c128"),
        (writer()?.save(&stream, "y", &x), "tensor `y` was not declared"),
        (writer()?.finish(), "tensor `x` has not been written"),
    ];
    for (result, cause) in refusals {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!((fs::read(&path).unwrap(), fs::read_dir(&folder).unwrap().count()), (b"old".into(), 1));
    assert_eq!(stream.load_safetensors(&path).unwrap_err().kind(), ErrorKind::InvalidFile);
    assert_eq!(stream.load_safetensors(folder.path().join("absent")).unwrap_err().kind(), ErrorKind::Io);
    Ok(())
}
