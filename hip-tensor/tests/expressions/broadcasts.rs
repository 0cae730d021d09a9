//! The interpreter keeps a broadcast operand once, as a word or a vector. Each use of one must give what a copy gives.

use hip_tensor::{DType, Dyn, Expr, IntoExpr, Result};

use crate::stream;

const SHAPE: [usize; 2] = [24, 256];

/// `operand` in each role that a step has for it.
fn uses<'a>(x: &Expr<'a, Dyn>, operand: &Expr<'a, Dyn>) -> Vec<Expr<'a, Dyn>> {
    let condition = || operand.clone().to::<bool>();
    vec![
        operand + x,
        x / operand,
        operand - x.clone().exp(),
        operand * operand + x,
        x.clone().maximum(operand),
        x.clone().pow(operand),
        operand.clone().where_cond(x, 7.0),
        condition().where_cond(operand, x),
        x.clone().gt(0.5).where_cond(x, operand),
    ]
}

#[test]
fn a_broadcast_operand_gives_what_its_copy_does() -> Result<()> {
    let stream = stream();
    let varied = |shape: [usize; 2], dtype| {
        let values: Vec<f32> = (0..shape[0] * shape[1]).map(|k| ((k + 1) * 7 % 5) as f32 * 0.75).collect();
        stream.eval(stream.upload(&values, shape)?.to_dtype(dtype))
    };
    let x = varied(SHAPE, DType::F32)?;
    for dtype in
        [DType::Bool, DType::U8, DType::F8E4M3, DType::I16, DType::F16, DType::BF16, DType::F32, DType::F64]
    {
        for shape in [[1, 1], [SHAPE[0], 1], [1, SHAPE[1]]] {
            let small = varied(shape, dtype)?;
            let copy = stream.contiguous(&small.broadcast(SHAPE)?)?;
            let [got, wanted] = [&small, &copy].map(|operand| uses(&x.into_expr(), &operand.into_expr()));
            for (role, pair) in got.into_iter().zip(wanted).map(<[_; 2]>::from).enumerate() {
                for dims in [None, Some([0]), Some([1])] {
                    let [got, wanted] = pair.clone().map(|expr| {
                        let expr = dims.map_or(expr.clone(), |dims| expr.sum(dims));
                        stream.download_bytes(&stream.eval(expr)?)
                    });
                    assert!(
                        got? == wanted?,
                        "use {role} of {dtype} with shape {shape:?}, summed over {dims:?}"
                    );
                }
            }
        }
    }
    Ok(())
}
