//! A plan as text, a line for each launch. `{:#}` says enough to tell one candidate from another.

use std::fmt;

use kernels_hip::{HtTileInput, HtTilePlan};

use super::{Method, Plan};

const NON_TEMPORAL: &str = "non-temporal";

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.expression.iter().try_for_each(|plan| plan.fmt(f))?;
        for (number, launch) in self.launches.iter().enumerate() {
            f.write_str(if number > 0 { "\n" } else { "" })?;
            write!(f, "{}: {} blocks of {} threads", launch.kernel().name(), launch.blocks, launch.threads)?;
            match &launch.method {
                Method::Direct(plan, _) => {
                    write!(f, ", rank {}, rows of {}", plan.rank, plan.row_length)?;
                    describe_habits(f, &[(plan.is_non_temporal != 0, NON_TEMPORAL)])?
                }
                Method::Tile(plan, inputs) => describe_tiles(f, plan, inputs, launch.reserved_bytes)?,
                Method::Concat(concat) => {
                    describe_tiles(f, &concat.plan, &concat.input, launch.reserved_bytes)?
                }
                Method::RowConcat(plan) => {
                    let (rows, columns, lanes) = (plan.tile_rows, plan.columns.value, 1 << plan.lane_shift);
                    write!(
                        f,
                        ", {} parts in tiles of [{rows}, {columns}], {lanes} threads to a column",
                        plan.parts
                    )?
                }
                Method::RowGather(plan) => {
                    write!(f, ", {} rows and {} places at a time", plan.group_rows, plan.chunk_places)?
                }
                Method::General(_) => {}
            }
            f.write_str(if launch.replicates { ", from the output's first slice" } else { "" })?;
        }
        Ok(())
    }
}

fn describe_tiles(
    f: &mut fmt::Formatter,
    plan: &HtTilePlan,
    inputs: &[HtTileInput],
    bytes: u32,
) -> fmt::Result {
    let axes = || plan.axis.iter().rev().filter(|axis| axis.length > 0);
    let lens: Vec<_> = axes().map(|axis| axis.length).collect();
    let steps: Vec<_> = axes().map(|axis| axis.step).collect();
    write!(f, ", tiles of {steps:?} in {lens:?}{}", if plan.halo != 0 { " with a halo" } else { "" })?;
    if f.alternate() {
        write!(f, ", written in runs of {}", plan.inner * plan.axis[plan.top_axis as usize].step)?;
    }
    for input in inputs.iter().filter(|input| input.spread.value > 0) {
        write!(f, ", operand {} by elements", input.operand)?;
    }
    write!(f, ", {bytes} bytes shared")?;
    let (is_dealt, is_diagonal) = (plan.dealt_blocks > 0, plan.diagonal_axis < plan.rank);
    describe_habits(
        f,
        &[(plan.is_non_temporal != 0, NON_TEMPORAL), (is_dealt, "by dies"), (is_diagonal, "diagonally")],
    )
}

fn describe_habits(f: &mut fmt::Formatter, habits: &[(bool, &str)]) -> fmt::Result {
    let is_shown = f.alternate();
    habits.iter().filter(|(is_on, _)| is_shown && *is_on).try_for_each(|(_, name)| write!(f, ", {name}"))
}
