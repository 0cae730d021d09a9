//! A blend of short rows with one value for each row, such as a bias on 7 x 7 maps.
//!
//! Rows of 49 elements cannot be moved in aligned vectors. So the rows are joined into long ones, along which the
//! bias steps to its next value every 49 elements. A thread's items then need at most two values of it.

use kernels_hip::{Formula, HT_STEPPED};

use super::Rows;
use crate::layout::Dim;
use crate::plan::problem::Problem;
use crate::plan::{Launch, Method, Tuning, divisor};

/// `None` unless the direct kernel would run at full speed on the long rows.
pub fn plan(problem: &Problem, tuning: &Tuning) -> Option<Launch> {
    let period = problem.len(0);
    if !matches!(problem.signature.formula, Formula::Blend(_))
        || problem.rank() < 2
        || period < problem.signature.items
    {
        return None;
    }
    let mut long = problem.clone();
    let mut stepped = Vec::new();
    for (number, operand) in long.operands.iter_mut().enumerate() {
        let (row, rows) = (operand.dims.pop()?, operand.dims.pop()?);
        let steps = row.stride == 0 && rows.stride.unsigned_abs() == problem.width(number);
        if row.shift != 0 || rows.shift != 0 || !steps && rows.stride != row.stride * period as isize {
            return None;
        }
        if steps {
            stepped.push((number, rows.stride));
        }
        operand.dims.push(Dim::new(rows.len * period, row.stride));
    }
    let rows = Rows::new(&long, tuning);
    let mut launch = rows.is_ideal().then(|| rows.launch(rows.cost()))?;
    let Method::Direct(plan, _) = &mut launch.method else { return None };
    plan.period = divisor(period);
    for (operand, stride) in stepped {
        (plan.operand[operand].access, plan.axis[0].stride[operand]) = (HT_STEPPED, stride as i32);
    }
    Some(launch)
}
