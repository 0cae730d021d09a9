//! No output may share an element with another operand, of its own operation or of another in the batch.

use crate::error::error;
use crate::layout::{Touched, find_conflict};
use crate::runtime::{Access, Touch};
use crate::{Op, Result};

/// `touched` holds the buffers of `ops`, sorted by address.
#[inline]
pub(super) fn check(ops: &[Op], touched: &[Touch]) -> Result<()> {
    // Nearly always, no written buffer meets any other, and the views need not be looked at. These are where the
    // buffers so far end, and where the written ones do.
    let (mut used_end, mut written_end) = (0, 0);
    for (buffer, access) in touched {
        if buffer.address < if *access == Access::Write { used_end } else { written_end } {
            return check_views(ops);
        }
        used_end = used_end.max(buffer.end());
        if *access == Access::Write {
            written_end = used_end;
        }
    }
    Ok(())
}

fn check_views(ops: &[Op]) -> Result<()> {
    let slots = || {
        ops.iter().enumerate().flat_map(|(member, op)| (0..op.operands.len()).map(move |slot| (member, slot)))
    };
    let touched = |(member, slot): (usize, usize)| Touched {
        footprint: ops[member].operands[slot].footprint(),
        is_written: ops[member].access(slot) == Access::Write,
    };
    let views: smallvec::SmallVec<[Touched; 4]> = slots().map(touched).collect();
    let Some(pair) = find_conflict(&views) else { return Ok(()) };
    let [first, second] = pair.map(|view| describe(ops, slots().nth(view).expect("each view is an operand")));
    let name = if let [op] = ops { op.request.name } else { "batch" };
    Err(error!(Aliased, name, "{first} may share an element with {second}"))
}

fn describe(ops: &[Op], (member, slot): (usize, usize)) -> String {
    let op = &ops[member];
    let operand = match slot.checked_sub(op.request.outputs) {
        None => format!("output {slot}"),
        Some(input) => format!("input {input}"),
    };
    let member = if ops.len() > 1 { format!(" of member {member}") } else { String::new() };
    format!("{operand}{member} ({:?})", op.operands[slot].layout)
}
