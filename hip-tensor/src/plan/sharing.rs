//! Which launches can be batched, and what of their plans goes into the batch.

use std::hash::BuildHasher;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable, bytes_of, pod_read_unaligned};
use kernels_hip::*;
use rustc_hash::FxBuildHasher;

use super::normalise::MAX_ELEMENTS;
use super::problem::Problem;
use super::{Launch, Method, divisor};
use crate::MAX_RANK;

/// Arithmetic is a little slower in the batched kernel. From this many blocks on, that costs more than a launch.
const LONE_BLOCKS: u32 = 4096;

/// A launch's plan in the form that a batch holds: the words that follow an [`HtRecipe`].
#[derive(PartialEq, Eq)]
pub(crate) struct SharedPlan {
    /// Of the words. It comes first, so that unequal plans are told apart at once.
    hash: u64,
    pub words: Vec<u64>,
    /// As in [`HtRecipe`].
    pub tile_input: u32,
    /// As in [`HtBatched`].
    pub element_bytes: u32,
    /// How many of its [`HtOperands`] the kernel uses.
    pub operands: usize,
}

impl SharedPlan {
    /// `None` if the launch cannot be batched.
    pub(super) fn new(launch: &Launch, problem: &Problem) -> Option<Arc<Self>> {
        let (is_move, rank) = (problem.signature.is_move(), problem.rank());
        let (plan, input) = match &launch.method {
            _ if !problem.signature.is_batchable => return None,
            _ if !is_move && launch.blocks >= LONE_BLOCKS => return None,
            Method::Direct(plan, _) => (trimmed::<HtDirectAxis>(&endless(**plan, problem), rank), Vec::new()),
            Method::Tile(plan, inputs) if is_move && !problem.is_indexed() => {
                let input = inputs.first().copied().unwrap_or(Zeroable::zeroed());
                (trimmed::<HtTileAxis>(&**plan, rank), trimmed::<HtInputAxis>(&input, rank))
            }
            _ => return None,
        };
        let (tile_input, words) =
            (if input.is_empty() { 0 } else { plan.len() as u32 }, [plan, input].concat());
        Some(Arc::new(Self {
            hash: FxBuildHasher.hash_one(&words),
            tile_input,
            element_bytes: problem.width(problem.inputs().next().unwrap_or(0)) as u32,
            operands: if problem.is_indexed() { HT_OPERANDS as usize } else { problem.operands.len() },
            words,
        }))
    }
}

/// `plan` with its outermost axis as long as any can be, where only the count of vectors depends on that length. Members
/// that differ in nothing else, as the parts of a cat do, then share a recipe.
fn endless(mut plan: HtDirectPlan, problem: &Problem) -> HtDirectPlan {
    let (last, items) = (plan.rank as usize - 1, problem.signature.items);
    let is_bounded = |operand: &HtDirectOperand| operand.access == HT_SHIFTED;
    if plan.operand[0].access != HT_VECTOR
        || plan.operand.iter().any(is_bounded)
        || plan.axis[last].shift != [0; HT_INPUTS as usize]
        || last == 0 && !problem.len(0).is_multiple_of(items)
    {
        return plan;
    }
    plan.operand.iter_mut().for_each(|operand| (operand.span_begin, operand.span_end) = (0, 0));
    plan.axis[last].count = divisor(MAX_ELEMENTS);
    if last == 0 {
        plan.row_length = MAX_ELEMENTS as u32;
    }
    plan
}

/// The words of `plan`, less the axes past `rank`. Every plan ends with its axes, so that this can be done.
fn trimmed<Axis>(plan: &impl Pod, rank: usize) -> Vec<u64> {
    let bytes = &bytes_of(plan)[..size_of_val(plan) - (MAX_RANK - rank) * size_of::<Axis>()];
    bytes.chunks(size_of::<u64>()).map(pod_read_unaligned).collect()
}
