//! Packs several launches into one, each as a member of an [`HtBatched`].
//!
//! A member brings its addresses. Its recipe, which is its formula and its plan, is stored once for all the members
//! that have it. So 4 KB of arguments hold over a hundred members that are alike.

use std::ptr;

use bytemuck::{Zeroable, cast, cast_slice_mut};
use hip_sys::hipStream_t;
use kernels_hip::*;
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

/// # Safety
/// As for [`Member::enqueue`].
pub(super) unsafe fn enqueue(members: &mut [Member], device: Device, stream: hipStream_t) -> Result<()> {
    // This order also puts each replicating copy after what it copies.
    let group = |Member { launch, .. }: &Member| (launch.replicates, launch.formula, launch.shared.is_some());
    if !members.is_sorted_by_key(group) {
        members.sort_by_key(group);
    }
    for mut waiting in members.chunk_by(|a, b| group(a) == group(b)) {
        let operands =
            waiting.iter().flat_map(|member| &member.launch.shared).map(|plan| plan.operands).max();
        let member_words = MEMBER_WORDS - HT_OPERANDS as usize + operands.unwrap_or(0);
        while let [first, ..] = waiting {
            let mut packer = Packer::new(member_words);
            let count = waiting.iter().take_while(|member| packer.add(member)).count();
            // SAFETY: passed on to the caller; the packer only rearranges the members' arguments.
            unsafe {
                match count {
                    0 | 1 => first.enqueue(device, stream)?,
                    _ => packer.enqueue(&waiting[..count], device, stream)?,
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
    /// The words of the recipes before it.
    start: usize,
}

/// Finds how many members fit in a launch, and which recipes they have.
struct Packer<'a> {
    member_words: usize,
    recipes: SmallVec<[Recipe<'a>; 16]>,
    recipe_words: usize,
    /// Each member's index in `recipes`.
    choices: SmallVec<[u8; 256]>,
    blocks: u32,
    shared_bytes: u32,
}

impl<'a> Packer<'a> {
    fn new(member_words: usize) -> Self {
        let (recipes, choices) = Default::default();
        Self { member_words, recipes, recipe_words: 0, choices, blocks: 0, shared_bytes: 0 }
    }

    fn words(&self) -> usize {
        self.choices.len() * self.member_words + self.recipe_words
    }

    /// Returns whether the member fits.
    #[inline]
    fn add(&mut self, member: &Member<'a>) -> bool {
        let Some(plan) = member.launch.shared.as_deref() else { return false };
        let formula = member.formula();
        // Members mostly share a cached plan, and comparing addresses is far quicker than comparing words.
        let is_same = |recipe: &Recipe| ptr::eq(recipe.plan, plan) && recipe.formula == formula;
        let is_equal = |recipe: &Recipe| recipe.plan == plan && recipe.formula == formula;
        let known = self.recipes.iter().position(is_same).or_else(|| self.recipes.iter().position(is_equal));
        let new_words = if known.is_some() { 0 } else { RECIPE_WORDS + plan.words.len() };
        if self.words() + self.member_words + new_words > HT_BATCHED_WORDS as usize
            || self.blocks + plan.blocks > MAX_BLOCKS
        {
            return false;
        }
        self.choices.push(known.unwrap_or(self.recipes.len()) as u8);
        if known.is_none() {
            self.recipes.push(Recipe { formula, plan, start: self.recipe_words });
        }
        self.recipe_words += new_words;
        self.blocks += plan.blocks;
        self.shared_bytes = self.shared_bytes.max(member.launch.shared_bytes);
        true
    }

    /// Deals the blocks of the members that were added into rounds.
    fn pack(&self, members: &[Member], tuning: &Tuning, batch: &mut HtBatched) {
        let (threads, words) = (tuning.direct_threads, &mut batch.words);
        let resident = (tuning.units.count * tuning.units.threads) as u32 / threads;
        let turns = (self.blocks / (LEAST_FILLINGS * resident)).clamp(1, MOST_TURNS);
        let round_shift = (self.blocks / (members.len() as u32 * BLOCKS_PER_SHARE * turns)).max(1).ilog2();

        let recipes_start = members.len() * self.member_words;
        let mut shares = SmallVec::<[u32; 16]>::new();
        for &Recipe { formula, plan, start } in &self.recipes {
            let blocks = plan.blocks.div_ceil(if plan.tile_input == 0 { turns } else { 1 });
            let (recipe, rest) = words[recipes_start + start..].split_at_mut(RECIPE_WORDS);
            cast_slice_mut(recipe)[0] = HtRecipe { formula: *formula, blocks, tile_input: plan.tile_input };
            rest[..plan.words.len()].copy_from_slice(&plan.words);
            shares.push(blocks.div_ceil(1 << round_shift));
        }
        let mut slots = 0;
        for ((member, &choice), words) in
            members.iter().zip(&self.choices).zip(words.chunks_mut(self.member_words))
        {
            let recipe = (recipes_start + self.recipes[usize::from(choice)].start) as u32;
            let whole: [u64; MEMBER_WORDS] =
                cast(HtMember { first_slot: slots, recipe, operands: member.operands() });
            words.iter_mut().zip(whole).for_each(|(word, value)| *word = value);
            slots += shares[usize::from(choice)];
        }
        (batch.members, batch.member_words) = (members.len() as u16, self.member_words as u16);
        (batch.round_shift, batch.slots) = (round_shift, divisor(slots as usize));
        (batch.threads, batch.turns) = (threads, turns);
        batch.element_bytes = self.recipes[0].plan.element_bytes;
    }

    /// # Safety
    /// As for [`Member::enqueue`], of each of the members that were added.
    unsafe fn enqueue(&self, members: &[Member], device: Device, stream: hipStream_t) -> Result<()> {
        let mut batch = HtBatched::zeroed();
        self.pack(members, device.tuning(), &mut batch);
        let grid = [batch.slots.value << batch.round_shift, batch.threads, self.shared_bytes];
        // SAFETY: passed on to the caller.
        unsafe { device.kernels().launch(Kernel::Batched(members[0].launch.formula), grid, &batch, stream) }
    }
}
