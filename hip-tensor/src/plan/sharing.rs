//! Which launches can be batched, and what of their plans goes into the batch.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable, bytes_of, pod_read_unaligned};
use kernels_hip::*;

use super::problem::Problem;
use super::{Launch, Method};
use crate::MAX_RANK;

/// Arithmetic is a little slower in the batched kernel. From this many blocks on, that costs more than a launch.
const LONE_BLOCKS: u32 = 4096;

/// A launch's plan in the form that a batch holds: the words that follow an [`HtRecipe`].
#[derive(PartialEq, Eq)]
pub(crate) struct SharedPlan {
    pub words: Vec<u64>,
    /// As in [`HtRecipe`].
    pub blocks: u32,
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
            Method::Direct(plan) => (trimmed::<HtDirectAxis>(&**plan, rank), Vec::new()),
            Method::Tile(plan, inputs) if is_move && !problem.is_indexed() => {
                let input = inputs.first().copied().unwrap_or(Zeroable::zeroed());
                (trimmed::<HtTileAxis>(&**plan, rank), trimmed::<HtInputAxis>(&input, rank))
            }
            _ => return None,
        };
        Some(Arc::new(Self {
            blocks: launch.blocks,
            tile_input: if input.is_empty() { 0 } else { plan.len() as u32 },
            element_bytes: problem.width(problem.inputs().next().unwrap_or(0)) as u32,
            operands: if problem.is_indexed() { HT_OPERANDS as usize } else { problem.operands.len() },
            words: [plan, input].concat(),
        }))
    }
}

/// The words of `plan`, less the axes past `rank`. Every plan ends with its axes, so that this can be done.
fn trimmed<Axis>(plan: &impl Pod, rank: usize) -> Vec<u64> {
    let bytes = &bytes_of(plan)[..size_of_val(plan) - (MAX_RANK - rank) * size_of::<Axis>()];
    bytes.chunks(size_of::<u64>()).map(pod_read_unaligned).collect()
}
