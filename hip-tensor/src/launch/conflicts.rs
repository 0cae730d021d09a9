//! No output may share an element with another operand, of its own operation or of another in the batch.

use crate::error::error;
use crate::layout::Footprint;
use crate::runtime::Touch;
use crate::{Access, Op, Result};

/// `touched` holds the buffers of `ops`, sorted by address.
#[inline]
pub(super) fn check(ops: &[Op], touched: &[Touch]) -> Result<()> {
    // Nearly always each output has a buffer to itself.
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

struct Use<'a> {
    footprint: Footprint<'a>,
    member: usize,
    slot: usize,
}

fn check_views(ops: &[Op]) -> Result<()> {
    let mut uses = smallvec::SmallVec::<[Use; 4]>::new();
    for (member, op) in ops.iter().enumerate() {
        uses.extend(op.operands.iter().enumerate().map(|(slot, operand)| Use {
            footprint: operand.footprint(),
            member,
            slot,
        }));
    }
    uses.sort_unstable_by_key(|used| used.footprint.addresses.start);

    let is_written = |used: &Use| ops[used.member].access(used.slot) == Access::Write;
    for (number, first) in uses.iter().enumerate() {
        let mut near = uses[number + 1..]
            .iter()
            .take_while(|later| later.footprint.addresses.start < first.footprint.addresses.end);
        if let Some(second) = near.find(|later| {
            (is_written(first) || is_written(later)) && first.footprint.may_overlap(&later.footprint)
        }) {
            let name = if let [op] = ops { op.request.name } else { "batch" };
            return Err(error!(
                Aliased,
                name,
                "{} may share an element with {}",
                describe(ops, first),
                describe(ops, second)
            ));
        }
    }
    Ok(())
}

fn describe(ops: &[Op], used: &Use) -> String {
    let op = &ops[used.member];
    let operand = match used.slot.checked_sub(op.request.outputs) {
        None => format!("output {}", used.slot),
        Some(input) => format!("input {input}"),
    };
    let member = if ops.len() > 1 { format!(" of member {}", used.member) } else { String::new() };
    format!("{operand}{member} ({:?})", op.operands[used.slot].layout)
}
