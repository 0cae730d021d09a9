//! Packs several pieces into one launch: each distinct recipe once, and then the addresses of each member.

use std::mem::offset_of;

use bytemuck::{Zeroable, bytes_of, cast_slice_mut};
use hip_sys::hipStream_t;
use kernels_hip::*;
use smallvec::SmallVec;

use super::Member;
use crate::plan::{Method, divisor};
use crate::{Device, Result};

const WORD: usize = size_of::<u64>();
const MEMBER_WORDS: usize = size_of::<HtMember>() / WORD;
const FORMULA_WORDS: usize = size_of::<HtFormula>() / WORD;
/// Keeps the grid times the block below 2^32, with room for each round's idle blocks.
const MAX_BLOCKS: u32 = 1 << 23;
/// A round has at least this many blocks for each member, of which at most one is idle.
const BLOCKS_PER_SHARE: u32 = 32;

/// # Safety
/// As for [`Member::launch`].
pub(super) unsafe fn launch(members: &mut [Member], device: Device, stream: hipStream_t) -> Result<()> {
    let group = |member: &Member| (member.piece.compute, plan_bytes(member).is_some());
    if !members.is_sorted_by_key(group) {
        members.sort_by_key(group);
    }
    for mut waiting in members.chunk_by(|a, b| group(a) == group(b)) {
        while let [first, ..] = waiting {
            let mut packer = Packer::new();
            let count = waiting.iter().take_while(|member| packer.add(member)).count();
            // SAFETY: passed on to the caller; the packer only rearranges the members' arguments.
            unsafe {
                if count > 1 {
                    let grid = packer.finish(device.tuning().direct_threads);
                    device.kernels().launch(Kernel::Many(first.piece.compute), grid, &packer.many, stream)?;
                } else {
                    first.launch(device, stream)?;
                }
            }
            waiting = &waiting[count.max(1)..];
        }
    }
    Ok(())
}

/// The member's plan without the axes that it does not use; `None` if it needs a launch of its own.
#[inline]
fn plan_bytes<'a>(member: &Member<'a>) -> Option<&'a [u8]> {
    match (&member.piece.method, member.piece.compute) {
        (Method::Direct(plan), Compute::Cast(..)) if plan.inputs > 1 => None,
        (Method::Direct(plan), _) => Some(
            &bytes_of(plan)
                [..offset_of!(HtDirectPlan, axis) + plan.rank as usize * size_of::<HtDirectAxis>()],
        ),
        (Method::Tile(plan), Compute::Move(_)) => {
            let rank = plan.axis.iter().take_while(|axis| axis.length > 0).count();
            Some(&bytes_of(plan)[..offset_of!(HtTilePlan, axis) + rank * size_of::<HtTileAxis>()])
        }
        _ => None,
    }
}

/// Members fill the words from the front, and recipes from the back.
struct Packer<'a> {
    many: HtMany,
    /// The formula, the plan and the first word of each.
    recipes: SmallVec<[(&'a HtFormula, &'a [u8], usize); 16]>,
    blocks: u32,
    shared_bytes: u32,
}

impl<'a> Packer<'a> {
    fn new() -> Self {
        Self { many: HtMany::zeroed(), recipes: SmallVec::new(), blocks: 0, shared_bytes: 0 }
    }

    /// Returns whether the member fits.
    #[inline]
    fn add(&mut self, member: &Member<'a>) -> bool {
        let Some(plan) = plan_bytes(member) else { return false };
        let (piece, formula) = (member.piece, &member.op.formula);
        let members_end = (self.many.members as usize + 1) * MEMBER_WORDS;
        let recipes_start = self.recipes.last().map_or(self.many.words.len(), |recipe| recipe.2);

        let with_formula = || self.recipes.iter().filter(|recipe| recipe.0 == formula);
        let known = with_formula()
            .find(|recipe| std::ptr::eq(recipe.1, plan))
            .or_else(|| with_formula().find(|recipe| recipe.1 == plan));
        let known = known.map(|recipe| recipe.2);
        let new_words = if known.is_some() { 0 } else { FORMULA_WORDS + plan.len() / WORD };
        if members_end + new_words > recipes_start || self.blocks + piece.blocks > MAX_BLOCKS {
            return false;
        }
        let recipe = known.unwrap_or_else(|| {
            let start = recipes_start - new_words;
            let (formula_words, plan_words) =
                self.many.words[start..recipes_start].split_at_mut(FORMULA_WORDS);
            cast_slice_mut(formula_words).copy_from_slice(bytes_of(formula));
            cast_slice_mut(plan_words).copy_from_slice(plan);
            self.recipes.push((formula, plan, start));
            start
        });
        cast_slice_mut(&mut self.many.words[members_end - MEMBER_WORDS..members_end])[0] = HtMember {
            operands: member.operands(),
            first_slot: 0,
            blocks: piece.blocks,
            recipe: recipe as u32,
            tiled: matches!(piece.method, Method::Tile(_)).into(),
        };
        self.many.members += 1;
        self.blocks += piece.blocks;
        self.shared_bytes = self.shared_bytes.max(piece.shared_bytes);
        true
    }

    /// Deals the blocks into rounds, and returns the grid.
    fn finish(&mut self, threads: u32) -> [u32; 3] {
        let many = &mut self.many;
        many.threads = threads;
        many.round_shift = (self.blocks / (many.members * BLOCKS_PER_SHARE)).max(1).ilog2();
        let mut slots = 0;
        for member in cast_slice_mut::<_, HtMember>(&mut many.words[..many.members as usize * MEMBER_WORDS]) {
            member.first_slot = slots;
            slots += member.blocks.div_ceil(1 << many.round_shift);
        }
        many.slots = divisor(slots as usize);
        [slots << many.round_shift, threads, self.shared_bytes]
    }
}
