//! The block-scaled formats: their names, their element types, and their refusals. The suite `formats` compares
//! their results with NumPy's.

use hip_tensor::ErrorKind::*;
use hip_tensor::{Block, DType, F4E2M1x2, F8E8M0, Format, Result, ScaleRule, bf16};

use crate::refusals::refused;
use crate::stream;

const TILES: Format = Format::Fp8(DType::F8E4M3, Block::Tile(128, 128));

#[test]
fn names_parse_and_print() -> Result<()> {
    for (name, format) in [
        ("f8e5m2-tensor", Format::Fp8(DType::F8E5M2, Block::Tensor)),
        ("f8e4m3fnuz-row", Format::Fp8(DType::F8E4M3Fnuz, Block::Row)),
        ("f8e4m3-128x128", TILES),
        ("mxfp8", Format::MXFP8),
        ("mxfp8-e5m2-ceil", Format::Mx(DType::F8E5M2, ScaleRule::Ceil)),
        ("mxfp4-even", Format::Mx(DType::F4E2M1x2, ScaleRule::Even)),
    ] {
        assert_eq!((name.parse::<Format>()?, format.to_string()), (format, name.into()));
    }
    for name in ["", "fp8", "mxfp4-", "mxfp6", "f8e4m3", "f8e4m3-1x", "f8e4m3-1x2x3"] {
        refused(name.parse::<Format>(), InvalidArgument, &format!("format: `{name}` is not mxfp8"));
    }
    refused("f8e4m3-0x4".parse::<Format>(), InvalidArgument, "format: the blocks of f8e4m3-0x4 have no");
    refused("f16-row".parse::<Format>(), DTypeMismatch, "format: the codes of Fp8(F16, Row) must be");
    Ok(())
}

#[test]
fn the_host_rounds_pairs_as_the_device_does() -> Result<()> {
    let s = stream();
    // With 6 beside it, each has a scale of 1.
    let pairs: Vec<_> = (-127..128).map(|k| [k as f32 / 16.0, 6.0]).chain([[-0.0, 6.0]]).collect();
    let (codes, _) = s.quantize(&s.upload(pairs.as_flattened(), [pairs.len(), 2])?, Format::MXFP4)?;
    let on_host: Vec<_> = pairs.iter().map(|&pair| F4E2M1x2::from_f32(pair).to_bits()).collect();
    assert_eq!(s.download_bytes(&codes)?, on_host);
    let ties = [[0.25, 0.75], [1.25, 1.75], [2.5, 3.5], [5.0, -100.0]];
    let rounded = ties.map(|pair| F4E2M1x2::from_f32(pair).to_f32());
    assert_eq!(rounded, [[0.0, 1.0], [1.0, 2.0], [2.0, 4.0], [4.0, -6.0]]);
    Ok(())
}

#[test]
fn the_host_reads_scales_as_the_device_does() -> Result<()> {
    let s = stream();
    let scales: Vec<_> = (0..=u8::MAX).map(F8E8M0::from_bits).collect();
    let ones = s.full_dyn(DType::F8E4M3, [256, 1], 1)?;
    let values = s.download(&s.dequantize::<f32>(&ones, &s.upload(&scales, [256, 1])?, Format::MXFP8)?)?;
    assert!(values[255].is_nan() && scales[255].to_f32().is_nan());
    for (&value, scale) in values.iter().zip(&scales[..255]) {
        assert_eq!((scale.to_f32(), F8E8M0::from_f32(1.9 * value)), (value, *scale));
    }
    Ok(())
}

#[test]
fn scales_and_pairs_are_set_moved_and_printed_but_have_no_arithmetic() -> Result<()> {
    let s = stream();
    let (scales, mut pairs) = (s.full::<F8E8M0>([2], 0.25)?, s.full::<F4E2M1x2>([1], -1.5)?);
    assert_eq!(
        format!("{scales} {}", s.cat(&[&pairs, &s.zeros([1])?], 0)?),
        "[0.25, 0.25] [(-1.5, -1.5), (0, 0)]"
    );
    refused(s.eval(&scales * 2), DTypeMismatch, "eval: there is no arithmetic on f8e8m0; use `dequantize`");
    refused(s.eval_into(1, &mut pairs), DTypeMismatch, "eval: there is no arithmetic on f4e2m1x2");
    refused(s.to::<f32>(&scales), DTypeMismatch, "cast: f8e8m0 to f32: the types of block-scaled formats");
    refused(s.scale(2, &mut pairs), DTypeMismatch, "scale: ");
    Ok(())
}

#[test]
fn an_empty_tensor_takes_no_time_however_long_its_other_dims() -> Result<()> {
    let (s, mut shape) = (stream(), [1 << 40; 8]);
    shape[7] = 0;
    let (codes, scales) = s.quantize(&s.zeros::<f32>([1])?.broadcast(shape)?, Format::MXFP4)?;
    assert_eq!([codes.shape(), scales.shape()], [shape; 2]);
    Ok(())
}

#[test]
fn a_graph_can_quantize_and_dequantize() -> Result<()> {
    let s = stream();
    let (mut x, mut y) = (s.zeros::<bf16>([3, 40])?, s.zeros::<f32>([3, 40])?);
    let graph = s.capture(|s| {
        let (codes, scales) = s.quantize(&x, Format::MXFP4)?;
        s.dequantize_into(&codes, &scales, Format::MXFP4, &mut y)
    })?;
    s.set(-11, &mut x)?;
    s.replay(&graph)?;
    assert_eq!(s.download(&y)?, [-12.0; 120]);
    Ok(())
}

#[test]
fn bad_arguments_are_refused_and_nothing_is_written() -> Result<()> {
    let s = stream();
    let (x, odd) = (s.zeros::<f32>([130, 4])?, s.zeros::<f32>([3])?);
    refused(
        s.quantize(&s.zeros::<i32>([4])?, Format::MXFP8),
        DTypeMismatch,
        "quantize: the values have type i32",
    );
    refused(s.quantize(&odd, Format::MXFP4), ShapeMismatch, "quantize: mxfp4 packs values in pairs");
    refused(s.quantize(&odd, TILES), ShapeMismatch, "quantize: shape [3] has too few dims");
    let fnuz = Format::Mx(DType::F8E4M3Fnuz, ScaleRule::Floor);
    refused(s.quantize(&x, fnuz), DTypeMismatch, "quantize: the codes of Mx(F8E4M3Fnuz, Floor) must be");

    let (mut codes, mut scales) = (s.full_dyn(DType::F8E4M3, [130, 4], 7)?, s.full::<f32>([2, 1], 7)?);
    let words =
        "quantize: the scales have shape [1, 1], and f8e4m3-128x128 has [2, 1] for values of shape [130, 4]";
    refused(
        s.quantize_into(&x, TILES, &mut codes, &mut scales.view_mut().slice(0, ..1)?),
        ShapeMismatch,
        words,
    );
    let words = "quantize: the codes have type f8e4m3, and mxfp4 has f4e2m1x2";
    refused(s.quantize_into(&x, Format::MXFP4, &mut codes, &mut scales), DTypeMismatch, words);
    // Each of these is wrong only where two parts of the ragged tensor meet.
    let mut rolled = scales.view_mut().roll([1], [0])?;
    refused(s.quantize_into(&x, TILES, &mut codes, &mut rolled), NeedsContiguous, "quantize: a rolled view");
    let mut repeated = scales.view_mut().slice(0, ..1)?.broadcast([2, 1])?;
    refused(s.quantize_into(&x, TILES, &mut codes, &mut repeated), OutputOverlaps, "quantize: the output");

    refused(
        s.dequantize::<i32>(&codes, &scales, TILES),
        DTypeMismatch,
        "dequantize: the values have type i32",
    );
    refused(
        s.dequantize::<f32>(&codes, &scales, Format::MXFP8),
        DTypeMismatch,
        "dequantize: the scales have type",
    );
    let y = s.full::<f32>([130, 4], 49)?.into_shared();
    refused(
        s.dequantize_into(&codes, &y.strided([2, 1], [1, 1], 0)?, TILES, &mut y.clone()),
        Aliased,
        "dequantize: ",
    );
    assert_eq!(s.download(&y)?, [49.0; 520]);
    assert_eq!(s.download(&s.dequantize::<f32>(&codes, &scales, TILES)?)?, [49.0; 520]);
    Ok(())
}
