//! A blend of short rows with one value for each, such as a bias on 7 x 7 maps, as long rows in which that
//! value steps.

use kernels_hip::*;

use super::Rows;
use crate::layout::Dim;
use crate::plan::problem::Problem;
use crate::plan::{Method, Piece, Tuning, divisor};

/// `None` unless the long rows would stream.
pub fn plan(problem: &Problem, tuning: &Tuning) -> Option<Piece> {
    let period = problem.len(0);
    if problem.rank() < 2 || period < problem.compute.lanes() as usize {
        return None;
    }
    let mut long = problem.clone();
    let mut period_stride = [0; HT_INPUTS as usize];
    for (number, side) in long.sides.iter_mut().enumerate() {
        let (row, rows) = (side.dims.pop()?, side.dims.pop()?);
        let steps = row.stride == 0 && rows.stride.unsigned_abs() == problem.width(number);
        if row.shift != 0 || rows.shift != 0 || !steps && rows.stride != row.stride * period as isize {
            return None;
        }
        if steps {
            period_stride[number.checked_sub(1)?] = rows.stride as i32;
        }
        side.dims.push(Dim::new(rows.len * period, row.stride));
    }
    let rows = Rows::new(&long, tuning);
    let mut piece = rows.is_ideal().then(|| rows.piece(rows.cost()))?;
    let Method::Direct(plan) = &mut piece.method else { return None };
    (plan.period, plan.period_stride) = (divisor(period), period_stride);
    for (access, _) in plan.access[1..].iter_mut().zip(period_stride).filter(|&(_, stride)| stride != 0) {
        *access = HT_STEPPED;
    }
    Some(piece)
}
