//! A blend of short rows with one value for each, such as a bias on 7 x 7 maps, as long rows in which that
//! value steps.

use kernels_hip::{Compute, HT_STEPPED};

use super::Rows;
use crate::layout::Dim;
use crate::plan::problem::Problem;
use crate::plan::{Method, Piece, Tuning, divisor};

/// `None` unless the long rows would stream.
pub fn plan(problem: &Problem, tuning: &Tuning) -> Option<Piece> {
    let period = problem.len(0);
    if !matches!(problem.compute, Compute::Blend(_))
        || problem.rank() < 2
        || period < problem.compute.lanes() as usize
    {
        return None;
    }
    let mut long = problem.clone();
    let mut stepped = Vec::new();
    for (number, side) in long.sides.iter_mut().enumerate() {
        let (row, rows) = (side.dims.pop()?, side.dims.pop()?);
        let steps = row.stride == 0 && rows.stride.unsigned_abs() == problem.width(number);
        if row.shift != 0 || rows.shift != 0 || !steps && rows.stride != row.stride * period as isize {
            return None;
        }
        if steps {
            stepped.push((number, rows.stride));
        }
        side.dims.push(Dim::new(rows.len * period, row.stride));
    }
    let rows = Rows::new(&long, tuning);
    let mut piece = rows.is_ideal().then(|| rows.piece(rows.cost()))?;
    let Method::Direct(plan) = &mut piece.method else { return None };
    plan.period = divisor(period);
    for (side, stride) in stepped {
        (plan.access[side], plan.axis[0].stride[side]) = (HT_STEPPED, stride as i64);
    }
    Some(piece)
}
