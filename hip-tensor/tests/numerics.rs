//! What digests cannot hold: every narrow value, every rounding midpoint, NaN and infinity.

mod reference;

use hip_tensor::{BinaryOp, Cast, DType, Device, Dyn, F8E4M3, F8E5M2Fnuz, Factors, Stream, Tensor};
use reference::{Format, Value, bits_of, cast_product, combine, decode, encode, same};

fn stream() -> Stream {
    Device::best().unwrap().stream().unwrap()
}

fn types(keep: impl Fn(DType) -> bool) -> impl Iterator<Item = DType> {
    DType::ALL.iter().copied().filter(move |&dtype| dtype.is_computable() && keep(dtype))
}

fn upload(stream: &Stream, dtype: DType, values: &[u64]) -> Tensor<Dyn> {
    let bytes: Vec<u8> =
        values.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(dtype.size())).collect();
    stream.upload_bytes(&bytes, dtype, [values.len()]).unwrap()
}

fn download(stream: &Stream, tensor: &Tensor<Dyn>) -> Vec<u64> {
    stream.download_bytes(tensor).unwrap().chunks(tensor.dtype().size()).map(bits_of).collect()
}

/// Casts `values` under each option, and with each of `alphas`.
fn check_cast(stream: &Stream, from: DType, to: DType, values: &[u64], alphas: &[f64]) {
    let x = upload(stream, from, values);
    for &alpha in alphas {
        for (saturate, nearest) in [(false, false), (true, true)] {
            let y = stream
                .to_dtype(
                    (if alpha == 1.0 { Cast::default() } else { Cast::scaled(alpha) })
                        .saturate(saturate)
                        .nearest(nearest),
                    &x,
                    to,
                )
                .unwrap();
            for (&bits, got) in values.iter().zip(download(stream, &y)) {
                let wanted = encode(to, cast_product(alpha, decode(from, bits), from, to), saturate, nearest);
                assert!(
                    same(to, got, wanted),
                    "{from} {bits:#x} * {alpha} to {to}, saturate {saturate}: {got:#x}, not {wanted:#x}"
                );
            }
        }
    }
}

#[test]
fn every_narrow_value_through_every_cast() {
    let stream = stream();
    for from in types(|dtype| dtype.size() <= 2) {
        let values: Vec<u64> = (0..1 << (8 * from.size())).collect();
        types(|_| true).for_each(|to| check_cast(&stream, from, to, &values, &[1.0, -0.37]));
    }
}

/// The midpoints between neighbouring values of `to`: all of them for a narrow type, else some in each
/// binade.
fn midpoints(to: DType) -> Vec<f64> {
    let Some(format) = Format::of(to) else {
        let powers = (0..=64).flat_map(|bit| [-1.5, -0.5, 0.5].map(|near| 2f64.powi(bit) + near));
        return powers.chain((0..300).map(|whole| f64::from(whole) + 0.5)).collect();
    };
    let step = if to.size() <= 2 { 1 } else { (format.largest / 20_000) | 1 };
    let codes = (0..format.largest).step_by(step as usize);
    let (largest, below) = (format.decode(format.largest), format.decode(format.largest - 1));
    let inside = codes.map(|code| format.decode(code) / 2.0 + format.decode(code + 1) / 2.0);
    inside.chain([largest + (largest - below) / 2.0]).collect()
}

#[test]
fn each_rounding_midpoint_and_its_neighbours() {
    let stream = stream();
    for to in types(|_| true) {
        let points: Vec<f64> = midpoints(to).into_iter().flat_map(|x| [x, -x]).collect();
        for from in types(|dtype| dtype.size() >= 4) {
            let nearest = points.iter().map(|&x| encode(from, Value::Real(x), false, false));
            let mask = u64::MAX >> (64 - 8 * from.size());
            let values: Vec<u64> = nearest
                .flat_map(|bits| [-1, 0, 1].map(|step| bits.wrapping_add_signed(step) & mask))
                .collect();
            check_cast(&stream, from, to, &values, &[1.0]);
        }
    }
}

fn special_values(dtype: DType) -> Vec<u64> {
    let reals = [f64::NAN, f64::INFINITY, f64::MAX, 3e38, 65504.0, 448.0, 1.5, 1.0, 1e-7, 1e-40, 5e-324, 0.0];
    let encoded =
        reals.into_iter().flat_map(|x| [x, -x]).map(|x| encode(dtype, Value::Real(x), false, false));
    // The second is a signalling NaN where the type has one.
    encoded.chain([1, Format::of(dtype).map_or(2, |format| format.largest + 2)]).collect()
}

#[test]
fn nan_and_infinity_through_every_cast() {
    let stream = stream();
    for from in types(DType::is_float) {
        types(|_| true)
            .for_each(|to| check_cast(&stream, from, to, &special_values(from), &[1.0, 0.0, -1.0, 1e30]));
    }
}

#[test]
fn infinity_into_the_8_bit_floats() {
    let stream = stream();
    let infinities = upload(&stream, DType::F32, &[0x7f80_0000, 0xff80_0000]);
    let cast = |to, saturate| -> Vec<f64> {
        let y = stream.to_dtype(Cast::default().saturate(saturate), &infinities, to).unwrap();
        download(&stream, &y).into_iter().map(|bits| decode(to, bits).double()).collect()
    };
    for (to, largest) in [(DType::F8E4M3, 448.0), (DType::F8E4M3Fnuz, 240.0), (DType::F8E5M2Fnuz, 57344.0)] {
        assert!(cast(to, false).iter().all(|x| x.is_nan()), "{to}");
        assert_eq!(cast(to, true), [largest, -largest]);
    }
    assert_eq!(cast(DType::F8E5M2, false), [f64::INFINITY, f64::NEG_INFINITY]);
    assert_eq!(cast(DType::F8E5M2, true), [57344.0, -57344.0]);
}

#[test]
fn every_operator_on_every_pair_of_special_values() {
    let stream = stream();
    let operators = [(BinaryOp::Add, '+'), (BinaryOp::Mul, '*'), (BinaryOp::Min, '<'), (BinaryOp::Max, '>')];
    for dtype in types(|dtype| dtype != DType::Bool) {
        let values = if dtype.size() == 1 { (0..256).collect() } else { special_values(dtype) };
        let x = upload(&stream, dtype, &values);
        for (op, operator) in operators {
            // With beta 0, the NaN or other junk in the output must not matter.
            let mut c = stream.repeat(&x, [values.len(), 1]).unwrap();
            stream.op_tensor(op, Factors::default(), &x.unsqueeze(1).unwrap(), &x, &mut c).unwrap();
            for (place, got) in download(&stream, &c).into_iter().enumerate() {
                let (a, b) = (values[place / values.len()], values[place % values.len()]);
                let wanted =
                    encode(dtype, combine(dtype, operator, decode(dtype, a), decode(dtype, b)), false, false);
                assert!(
                    same(dtype, got, wanted),
                    "{dtype} {a:#x} {operator} {b:#x}: {got:#x}, not {wanted:#x}"
                );
            }
        }
    }
}

#[test]
fn set_converts_exactly() {
    let stream = stream();
    let set = |dtype, value: hip_tensor::Scalar| {
        stream.download_bytes(&stream.full_dyn(dtype, [1], value).unwrap()).unwrap()
    };
    assert_eq!(set(DType::U64, u64::MAX.into()), [0xff; 8]);
    assert_eq!(set(DType::I64, (i64::MIN + 1).into()), (i64::MIN + 1).to_le_bytes());
    // Through f64 this would round twice, and down.
    assert_eq!(set(DType::BF16, ((1u64 << 62) + (1 << 54) + 1).into()), 0x5e81u16.to_le_bytes());
    assert_eq!(set(DType::F16, (-0.0).into()), [0, 0x80]);
    assert_eq!(set(DType::C64, 1.5.into()), [1.5f32.to_le_bytes(), [0; 4]].concat());
    assert_eq!(set(DType::Bool, f64::NAN.into()), [1]);
}

#[test]
fn the_host_types_convert_as_the_device_does() {
    assert_eq!(F8E4M3::from_f32(1e9).to_bits(), 0x7e);
    assert_eq!(F8E4M3::from_bits(0x01).to_f32(), 2f32.powi(-9));
    assert_eq!(F8E5M2Fnuz::from_f32(-0.0).to_bits(), 0);
    assert!(F8E5M2Fnuz::from_bits(0x80).to_f32().is_nan());
}

#[test]
fn a_scaled_cast_clamps_at_every_factor_and_is_exact_at_one() -> hip_tensor::Result<()> {
    let stream = Device::best()?.stream()?;
    let x = stream.upload(&[300, -200], [2])?;
    for alpha in [0.999999, 1.0, 1.000001] {
        assert_eq!(stream.download(&stream.scaled_to::<i8>(&x, alpha)?)?, [127, -128], "{alpha}");
    }
    assert_eq!(stream.download(&stream.to::<i8>(&x)?)?, [44, 56]);
    let wide = stream.upload(&[i64::MAX - 1, -1], [2])?;
    assert_eq!(stream.download(&stream.scaled_to::<u64>(&wide, 1)?)?, [i64::MAX as u64 - 1, 0]);
    Ok(())
}
