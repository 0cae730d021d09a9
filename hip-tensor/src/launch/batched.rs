//! Packs several launches into one, each as a member of an [`HtBatched`].
//!
//! A member brings its addresses. Its recipe, which is its formula and its plan, is stored once for all the members
//! that have it. So 4 KB of arguments hold over a hundred members that are alike.

use std::hash::BuildHasher;
use std::ops::Range;
use std::ptr;

use bytemuck::{Zeroable, bytes_of, cast, cast_slice_mut};
use hip_sys::hipStream_t;
use kernels_hip::*;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::Member;
use crate::plan::{SharedPlan, Tuning, divisor};
use crate::{Device, Result};

const MEMBER_WORDS: usize = size_of::<HtMember>() / size_of::<u64>();
const RECIPE_WORDS: usize = size_of::<HtRecipe>() / size_of::<u64>();
/// Keeps the grid times the block below 2^32, with room for each round's idle blocks.
const MAX_BLOCKS: u32 = 1 << 23;
/// A round has at least this many blocks for each member in the mean, as one of them may be idle.
const BLOCKS_PER_SHARE: u32 = 32;
/// A block that has found its member does the work of up to this many of the direct kernel's blocks.
const MOST_TURNS: u32 = 4;
/// Merge blocks like that only while the grid still fills the device at least this many times.
const LEAST_FILLINGS: u32 = 8;
const RECENT_PLANS: usize = 16;

/// # Safety
/// As for [`Member::enqueue`].
pub(super) unsafe fn enqueue(members: &mut [Member], device: Device, stream: hipStream_t) -> Result<()> {
    // This order also puts each replicating copy after what it copies.
    let group = |Member { launch, .. }: &Member| (launch.replicates, launch.formula, launch.shared.is_some());
    let first = group(&members[0]);
    let is_one_group = members.iter().all(|member| group(member) == first);
    if !is_one_group {
        members.sort_by_key(group);
    }
    for mut waiting in members.chunk_by(|a, b| is_one_group || group(a) == group(b)) {
        let operands =
            waiting.iter().flat_map(|member| &member.launch.shared).map(|plan| plan.operands).max();
        let member_words = MEMBER_WORDS - HT_OPERANDS as usize + operands.unwrap_or(0);
        while let [first, ..] = waiting {
            let mut batch = HtBatched::zeroed();
            let mut packer = Packer::new(&mut batch, member_words);
            let count = waiting.iter().take_while(|member| packer.add(member)).count();
            // SAFETY: passed on to the caller; the packer only rearranges the members' arguments.
            unsafe {
                if count > 1 {
                    let grid = packer.deal(device.tuning());
                    device.kernels().launch(Kernel::Batched(first.launch.formula), grid, &batch, stream)?;
                } else {
                    first.enqueue(device, stream)?;
                }
            }
            waiting = &waiting[count.max(1)..];
        }
    }
    Ok(())
}

struct Recipe<'a> {
    formula: &'a HtFormula,
    plan: &'a SharedPlan,
    /// The word at which it stands.
    start: usize,
}

/// Fills a batch's words with members from the front, and with their recipes from the back.
struct Packer<'a> {
    batch: &'a mut HtBatched,
    member_words: usize,
    /// The words between the two.
    free: Range<usize>,
    recipes: SmallVec<[Recipe<'a>; 16]>,
    /// The recipes that earlier members took, by the addresses of their plans.
    recent: [Option<(&'a SharedPlan, &'a HtFormula, usize)>; RECENT_PLANS],
    blocks: u32,
    shared_bytes: u32,
}

impl<'a> Packer<'a> {
    fn new(batch: &'a mut HtBatched, member_words: usize) -> Self {
        let (free, recipes) = (0..batch.words.len(), SmallVec::new());
        Self { batch, member_words, free, recipes, recent: [None; RECENT_PLANS], blocks: 0, shared_bytes: 0 }
    }

    /// Returns whether the member fits. Until it is dealt, its place holds only the number of its recipe.
    #[inline]
    fn add(&mut self, member: &Member<'a>) -> bool {
        let (launch, formula) = (member.launch, member.formula());
        let Some(plan) = launch.shared.as_deref() else { return false };
        // Members mostly share a cached plan, and comparing addresses is far quicker than comparing words.
        let recent = &mut self.recent[FxBuildHasher.hash_one(ptr::from_ref(plan)) as usize % RECENT_PLANS];
        let known = match *recent {
            Some((known, own, recipe)) if ptr::eq(known, plan) && bytes_of(own) == bytes_of(formula) => {
                Some(recipe)
            }
            _ => self.recipes.iter().position(|recipe| recipe.plan == plan && recipe.formula == formula),
        };
        let new_words = if known.is_some() { 0 } else { RECIPE_WORDS + plan.words.len() };
        if self.member_words + new_words > self.free.len() || self.blocks + launch.blocks > MAX_BLOCKS {
            return false;
        }
        let recipe = known.unwrap_or_else(|| {
            self.free.end -= new_words;
            self.recipes.push(Recipe { formula, plan, start: self.free.end });
            self.recipes.len() - 1
        });
        *recent = Some((plan, formula, recipe));
        // A recipe is longer than a member, so writing a whole one stays within the words. What follows it is free, or
        // is a recipe that has yet to be written.
        let whole = HtMember { place: recipe as u32, size: launch.size(), operands: member.operands() };
        cast_slice_mut(&mut self.batch.words[self.free.start..][..MEMBER_WORDS])[0] = whole;
        self.free.start += self.member_words;
        self.blocks += launch.blocks;
        self.shared_bytes = self.shared_bytes.max(launch.shared_bytes);
        true
    }

    /// Deals the blocks of the members into rounds, and returns the grid.
    fn deal(self, tuning: &Tuning) -> [u32; 3] {
        let Self { batch, member_words, free, recipes, blocks, shared_bytes, .. } = self;
        let (threads, members) = (tuning.direct_threads, free.start / member_words);
        let resident = (tuning.units.count * tuning.units.threads) as u32 / threads;
        let turns: u32 = 1 << (blocks / (LEAST_FILLINGS * resident)).clamp(1, MOST_TURNS).ilog2();
        let round_shift = (blocks / (members as u32 * BLOCKS_PER_SHARE * turns)).max(1).ilog2();

        let block_shift =
            |plan: &SharedPlan| if plan.tile_input == 0 { (threads * turns).ilog2() } else { 0 };
        for &Recipe { formula, plan, start } in &recipes {
            let (recipe, rest) = batch.words[start..].split_at_mut(RECIPE_WORDS);
            cast_slice_mut(recipe)[0] =
                HtRecipe { formula: *formula, block_shift: block_shift(plan), tile_input: plan.tile_input };
            rest[..plan.words.len()].copy_from_slice(&plan.words);
        }
        let (mut slots, recipes) = (0, &recipes[..]);
        for word in batch.words[..free.start].iter_mut().step_by(member_words) {
            let [recipe, size]: [u32; 2] = cast(*word);
            let Recipe { plan, start, .. } = recipes[recipe as usize];
            *word = cast([slots << HT_RECIPE_BITS | start as u32, size]);
            slots += ((size - 1) >> block_shift(plan) >> round_shift) + 1;
        }
        (batch.members, batch.member_words) = (members as u16, member_words as u16);
        (batch.round_shift, batch.slots) = (round_shift, divisor(slots as usize));
        (batch.threads, batch.turns) = (threads, turns);
        batch.element_bytes = recipes[0].plan.element_bytes;
        [slots << round_shift, threads, shared_bytes]
    }
}
