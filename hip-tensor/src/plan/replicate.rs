//! Arithmetic whose inputs are all broadcast along one dim gives the same slice of the output over and over. It may
//! be cheaper to compute that slice once, and then to replicate it with a plain copy.

use super::lower::narrowed;
use super::problem::Problem;
use super::runs::SECTOR;
use super::{Launch, Signature, Tuning};
use crate::layout::Dim;

/// `None` unless `problems` is one such operation. `plan` makes the launches of problems.
pub(super) fn plan(
    problems: &[Problem],
    tuning: &Tuning,
    mut plan: impl FnMut(Vec<Problem>) -> Option<Vec<Launch>>,
) -> Option<Vec<Launch>> {
    let [problem] = problems else { return None };
    let (slice, copy) = split(problem, tuning)?;
    // The copy is a launch of its own, which has to wait for the first.
    let replicate =
        |launch: Launch| Launch { replicates: true, cost: launch.cost + tuning.costs.latency, ..launch };
    Some(plan(slice)?.into_iter().chain(plan(vec![copy])?.into_iter().map(replicate)).collect())
}

/// The problems that compute the slice, and the copy that must follow them.
fn split(problem: &Problem, tuning: &Tuning) -> Option<(Vec<Problem>, Problem)> {
    if problem.signature.is_move() || problem.signature.reads_output || problem.is_indexed() {
        return None;
    }
    let problem = problem.clone().normalised()?;
    let (output, inputs) = problem.operands.split_first()?;
    // Slices less than a sector apart would have both launches write every sector.
    let repeats = |&d: &usize| {
        output.dims[d].stride >= SECTOR as isize && inputs.iter().all(|input| input.dims[d].stride == 0)
    };
    let d = (0..problem.rank()).filter(repeats).max_by_key(|&d| output.dims[d].len)?;

    let rest = narrowed(output.clone(), d, 1..output.dims[d].len);
    let mut slice = output.clone();
    slice.dims[d] = Dim::new(rest.dims[d].len, 0);
    let copy = Problem::new(Signature::moving(output.width as u32, tuning), vec![rest, slice]);
    Some((problem.restricted(d, 0..1), copy))
}
