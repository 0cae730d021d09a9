//! Packs several pieces into one launch: each distinct recipe once, and then the addresses of each member.

use bytemuck::{Pod, Zeroable, bytes_of, cast_slice_mut, from_bytes};
use hip_sys::hipStream_t;
use kernels_hip::*;
use smallvec::SmallVec;

use super::Member;
use crate::plan::{Method, Tuning, divisor};
use crate::{Device, MAX_RANK, Result};

const WORD: usize = size_of::<u64>();
const MEMBER_WORDS: usize = size_of::<HtMember>() / WORD;
const FORMULA_WORDS: usize = size_of::<HtFormula>() / WORD;
/// Keeps the grid times the block below 2^32, with room for each round's idle blocks.
const MAX_BLOCKS: u32 = 1 << 23;
/// A round has at least this many blocks for each member, of which at most one is idle.
const BLOCKS_PER_SHARE: u32 = 32;
/// A member with more blocks takes longer than its launch.
const FEW_BLOCKS: u32 = 512;
/// Arithmetic is slower among other members, which costs more than a launch from this many blocks on.
const LONE_BLOCKS: u32 = 4096;
/// The most blocks of the direct kernel that one block does.
const MOST_TURNS: usize = 4;
/// Blocks take turns only as far as leaves enough of them to fill the device this often.
const LEAST_FILLINGS: usize = 8;

/// # Safety
/// As for [`Member::launch`].
pub(super) unsafe fn launch(members: &mut [Member], device: Device, stream: hipStream_t) -> Result<()> {
    let group = |member: &Member| (member.piece.compute, plan_bytes(member).is_some());
    if !members.is_sorted_by_key(group) {
        members.sort_by_key(group);
    }
    for mut waiting in members.chunk_by(|a, b| group(a) == group(b)) {
        while let [first, ..] = waiting {
            let mut packer =
                Packer::new(if are_few(waiting) { HT_FEW_WORDS } else { HT_MANY_WORDS } as usize);
            let count = waiting.iter().take_while(|member| packer.add(member)).count();
            // SAFETY: passed on to the caller; the packer only rearranges the members' arguments.
            unsafe {
                match count {
                    0 | 1 => first.launch(device, stream)?,
                    _ => packer.launch(first.piece.compute, device, stream)?,
                }
            }
            waiting = &waiting[count.max(1)..];
        }
    }
    Ok(())
}

/// Whether they are small direct moves that fit in an [`HtFew`], even if each has a recipe of its own.
fn are_few(members: &[Member]) -> bool {
    let with = |words: usize, member: &Member| match (member.piece.compute, plan_bytes(member)?) {
        (Compute::Move(_), [plan, []]) if member.piece.blocks <= FEW_BLOCKS => {
            Some(words + MEMBER_WORDS + FORMULA_WORDS + plan.len() / WORD)
        }
        _ => None,
    };
    members
        .iter()
        .try_fold(0, |words, member| with(words, member).filter(|&words| words <= HT_FEW_WORDS as usize))
        .is_some()
}

/// A plan and, for the tile kernel, its input.
type PlanBytes<'a> = [&'a [u8]; 2];

/// The member's plan without the axes that it does not use; `None` if it needs a launch of its own.
#[inline]
fn plan_bytes<'a>(member: &Member<'a>) -> Option<PlanBytes<'a>> {
    /// The axes come last.
    fn trimmed<Axis>(plan: &impl Pod, rank: usize) -> &[u8] {
        &bytes_of(plan)[..size_of_val(plan) - (MAX_RANK - rank) * size_of::<Axis>()]
    }
    match (&member.piece.method, member.piece.compute) {
        (Method::Direct(plan), Compute::Cast(..)) if plan.inputs > 1 => None,
        (_, Compute::Blend(_) | Compute::Cast(..)) if member.piece.blocks >= LONE_BLOCKS => None,
        (Method::Direct(plan), _) => Some([trimmed::<HtDirectAxis>(&**plan, plan.rank as usize), &[]]),
        (Method::Tile(tile), Compute::Move(_)) if member.op.formula.operation == HT_COPY => {
            let rank = tile.plan.axis.iter().take_while(|axis| axis.length > 0).count();
            Some([trimmed::<HtTileAxis>(&tile.plan, rank), trimmed::<HtInputAxis>(&tile.input[0], rank)])
        }
        _ => None,
    }
}

/// Members fill the words from the front, and recipes from the back.
struct Packer<'a> {
    many: HtMany,
    /// How many of the words may be used.
    words: usize,
    /// The formula, the plan and the first word of each.
    recipes: SmallVec<[(&'a HtFormula, PlanBytes<'a>, usize); 16]>,
    blocks: u32,
    shared_bytes: u32,
}

impl<'a> Packer<'a> {
    fn new(words: usize) -> Self {
        Self { many: HtMany::zeroed(), words, recipes: SmallVec::new(), blocks: 0, shared_bytes: 0 }
    }

    /// Returns whether the member fits.
    #[inline]
    fn add(&mut self, member: &Member<'a>) -> bool {
        let Some(plan) = plan_bytes(member) else { return false };
        let (piece, formula) = (member.piece, &member.op.formula);
        let members_end = (self.many.rounds.members as usize + 1) * MEMBER_WORDS;
        let recipes_start = self.recipes.last().map_or(self.words, |recipe| recipe.2);

        let with_formula = || self.recipes.iter().filter(|recipe| recipe.0 == formula);
        let known = with_formula()
            .find(|recipe| std::ptr::eq(recipe.1[0], plan[0]))
            .or_else(|| with_formula().find(|recipe| recipe.1 == plan));
        let known = known.map(|recipe| recipe.2);
        let input_word = FORMULA_WORDS + plan[0].len() / WORD;
        let new_words = if known.is_some() { 0 } else { input_word + plan[1].len() / WORD };
        if members_end + new_words > recipes_start || self.blocks + piece.blocks > MAX_BLOCKS {
            return false;
        }
        let recipe = known.unwrap_or_else(|| {
            let start = recipes_start - new_words;
            for (word, bytes) in [(0, bytes_of(formula)), (FORMULA_WORDS, plan[0]), (input_word, plan[1])] {
                cast_slice_mut(&mut self.many.words[start + word..])[..bytes.len()].copy_from_slice(bytes);
            }
            self.recipes.push((formula, plan, start));
            start
        });
        cast_slice_mut(&mut self.many.words[members_end - MEMBER_WORDS..members_end])[0] = HtMember {
            operands: member.operands(),
            first_slot: 0,
            blocks: piece.blocks,
            recipe: recipe as u32,
            tile_input: if plan[1].is_empty() { 0 } else { input_word as u32 },
        };
        self.many.rounds.members += 1;
        self.blocks += piece.blocks;
        self.shared_bytes = self.shared_bytes.max(piece.shared_bytes);
        true
    }

    /// Deals the blocks into rounds, and returns the grid.
    fn finish(&mut self, compute: Compute, tuning: &Tuning) -> [u32; 3] {
        let (HtMany { rounds, words }, threads) = (&mut self.many, tuning.direct_threads);
        let resident = tuning.units.count * tuning.units.threads / threads as usize;
        rounds.turns = (self.blocks as usize / (LEAST_FILLINGS * resident)).clamp(1, MOST_TURNS) as u32;
        (rounds.threads, rounds.element_bytes) = (threads, compute.element_bytes(1));
        rounds.round_shift =
            (self.blocks / (rounds.members * BLOCKS_PER_SHARE * rounds.turns)).max(1).ilog2();
        let mut slots = 0;
        for member in cast_slice_mut::<_, HtMember>(&mut words[..rounds.members as usize * MEMBER_WORDS]) {
            member.blocks = member.blocks.div_ceil(if member.tile_input == 0 { rounds.turns } else { 1 });
            member.first_slot = slots;
            slots += member.blocks.div_ceil(1 << rounds.round_shift);
        }
        rounds.slots = divisor(slots as usize);
        [slots << rounds.round_shift, threads, self.shared_bytes]
    }

    /// # Safety
    /// As for [`Member::launch`], of each member.
    unsafe fn launch(&mut self, compute: Compute, device: Device, stream: hipStream_t) -> Result<()> {
        let (grid, kernels) = (self.finish(compute, device.tuning()), device.kernels());
        // SAFETY: passed on to the caller.
        unsafe {
            if self.words == HT_FEW_WORDS as usize {
                let few: &HtFew = from_bytes(&bytes_of(&self.many)[..size_of::<HtFew>()]);
                kernels.launch(Kernel::Few, grid, few, stream)
            } else {
                kernels.launch(Kernel::Many(compute), grid, &self.many, stream)
            }
        }
    }
}
