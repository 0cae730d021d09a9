//! Choosing the swizzle under which single accesses to a tile meet the fewest bank conflicts.
//!
//! A swizzle XORs three higher bits of an offset into its bits 4 to 6. That moves whole vectors to other banks, so
//! staging is unharmed. Which three bits are best is found by playing a few accesses through, and counting.

use std::array;
use std::ops::RangeInclusive;

use kernels_hip::*;
use smallvec::SmallVec;

use super::Tiling;
use super::staging::{Fetch, Staging};
use super::stripes::Stripes;
use crate::plan::runs::{ACCESS_GROUP, SECTOR};

/// A shift of 3 takes bits 7 to 9, just above those that change. One of 9 takes the top bits of a 16-bit offset.
const SHIFTS: RangeInclusive<u32> = 3..=9;
/// The accesses that are played through for each choice.
const SAMPLES: usize = 4;
const MAX_BANKS: usize = 64;
/// A narrow gather can do without a swizzle, and without turning. These are the instructions of each, as the passes
/// that all the samples could take instead.
const SWIZZLING: u32 = 2;
const TURNING: u32 = 1;

/// The steps to try for a plain transpose, and where runs have inner axes. A step visits every run if it divides their
/// number, or has no factor in common with it.
const PLAIN_STEPS: [usize; 3] = [2, 3, 4];
const INNER_STEPS: [usize; 3] = [3, 5, 7];

/// The offsets that the threads of a wave touch at one moment, rolls and edges aside.
type Sample = [usize; ACCESS_GROUP];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Swizzle {
    /// The passes over the banks that all the samples take, with the price of any instructions. It comes
    /// first, so that the least is the best.
    passes: u32,
    pub turn_mask: usize,
    pub shift: u32,
}

impl Swizzle {
    /// The passes over the banks that one access by a wave takes.
    pub fn passes(self) -> f32 {
        self.passes as f32 / SAMPLES as f32
    }
}

impl Tiling<'_> {
    /// How many runs apart neighbouring threads work. Short runs of narrow elements that start at different
    /// offsets in their sectors can put a whole wave on a few banks, which no swizzle mends but another order may.
    pub(super) fn run_step(&self) -> usize {
        let is_gathered = |input: &&Staging| input.access == HT_EACH && self.problem.width(input.operand) < 4;
        let may_help = self.cut_alignment() < SECTOR
            && self.vectors_per_run() < ACCESS_GROUP
            && !self.is_whole(self.top);
        let Some(input) = self.inputs.iter().find(is_gathered).filter(|_| may_help) else { return 1 };
        let steps = if self.top == 0 { PLAIN_STEPS } else { INNER_STEPS };
        let steps = steps.into_iter().filter(|&step| step % 2 == 1 || self.runs().is_multiple_of(step));
        let best = match self.precedent {
            Some((known, _)) => steps.into_iter().find(|&step| step == known.run_step as usize),
            None => [1].into_iter().chain(steps).min_by_key(|&step| self.swizzle(input, 0, step).passes),
        };
        best.unwrap_or(1)
    }

    /// As in [`HtTilePlan`].
    pub(super) fn lap_step(&self, run_step: usize) -> usize {
        self.runs().is_multiple_of(run_step).into()
    }

    /// The best swizzle for `input`, whose first element lies at `origin`.
    pub(super) fn swizzle(&self, input: &Staging, origin: usize, run_step: usize) -> Swizzle {
        let best = |turn_mask, sample: &dyn Fn(usize) -> Sample| {
            let (passes, shift) = self.best_shift(input, origin, array::from_fn(sample));
            Swizzle { passes: passes + if turn_mask > 0 { TURNING } else { 0 }, turn_mask, shift }
        };
        let gathering = |mask| best(mask, &|sample| self.gathered(input, sample, mask, run_step));
        match &input.method {
            Fetch::Stripes(stripes) => best(0, &|sample| staged(input, stripes, sample)),
            Fetch::Vectors(_) if input.access != HT_EACH => {
                Swizzle { passes: 0, turn_mask: 0, shift: HT_NO_SWIZZLE }
            }
            Fetch::Vectors(_) => match gathering(0) {
                straight if straight.passes <= SAMPLES as u32 + TURNING => straight,
                straight if !self.has_quarters(input.operand) => straight,
                straight => straight.min(gathering(3)),
            },
        }
    }

    /// The fewest passes that `samples` can take, and the shift that gives them.
    fn best_shift(&self, input: &Staging, origin: usize, samples: [Sample; SAMPLES]) -> (u32, u32) {
        // A bank is 4 bytes wide. A wider element takes several, so fewer lanes are served in one pass.
        let unit = self.problem.width(input.operand).max(4);
        let banks = self.tuning.banks * 4 / unit;
        let passes = |shift: u32, offsets: &[usize]| {
            let mut readers = [0u8; MAX_BANKS];
            for &offset in offsets {
                let swizzled = swizzle(offset as u16 as u32, shift) as usize;
                readers[(swizzled >> unit.ilog2()) & (banks - 1)] += 1;
            }
            u32::from(readers.into_iter().max().unwrap_or(0))
        };
        // Lanes that touch one unit share a pass, whatever the swizzle.
        let distinct = |group: &[usize]| {
            let mut units: SmallVec<[usize; ACCESS_GROUP]> =
                group.iter().map(|offset| offset.wrapping_add(origin) & !(unit - 1)).collect();
            units.sort_unstable();
            units.dedup();
            units
        };
        let groups: SmallVec<[_; SAMPLES]> =
            samples.iter().flat_map(|offsets| offsets.chunks(banks)).map(distinct).collect();
        let total = |shift: u32| groups.iter().map(|group| passes(shift, group)).sum::<u32>();
        let is_optional = input.access == HT_EACH && self.skips_swizzle(input.operand);
        let none = (total(HT_NO_SWIZZLE), HT_NO_SWIZZLE);
        if none.0 as usize == groups.len() {
            return none;
        }
        SHIFTS
            .map(|shift| (total(shift) + if is_optional { SWIZZLING } else { 0 }, shift))
            .fold(none, Ord::min)
    }

    /// What a wave reads as it gathers the output's vectors. It follows `for_vectors` and `gather` in the kernel.
    fn gathered(&self, input: &Staging, sample: usize, turn_mask: usize, run_step: usize) -> Sample {
        let (row_axes, vectors_per_run) = (self.row_axes(), self.vectors_per_run());
        let is_wide = self.problem.width(input.operand) == HT_VECTOR_BYTES as usize;
        let digit = |axis: usize| (self.extents[axis], input.pitches[axis]);
        array::from_fn(|lane| {
            let lane = if is_wide { self.tuning.wide_read_order[lane / 4] * 4 + lane % 4 } else { lane };
            let vector = sample * ACCESS_GROUP + lane;
            let (stepped, column) = (vector / vectors_per_run * run_step, vector % vectors_per_run);
            let run = (stepped + stepped / self.runs() * self.lap_step(run_step)) % self.runs();
            let turn = (vector / HT_TURN_THREADS as usize) & turn_mask;
            let within = (sample % self.items()) ^ (turn * self.items() / 4);
            let element = if self.is_spread() {
                column + within * vectors_per_run
            } else {
                // Vectors count from a sector boundary.
                let in_output = |&axis: &usize| (self.extents[axis], self.problem.axis(0, axis).stride);
                let address = offset(run, row_axes.iter().map(in_output));
                address.wrapping_neg() % SECTOR / self.problem.width(0) + column * self.items() + within
            };
            let start = offset(run, row_axes.iter().copied().map(digit));
            start.wrapping_add(offset(element, (0..=self.top).map(digit))).wrapping_sub(within * input.skew)
        })
    }
}

/// What a wave writes as it stages stripes.
fn staged(input: &Staging, stripes: &Stripes, sample: usize) -> Sample {
    let digits = || stripes.digits().map(|(axis, count, step)| (count, input.pitches[axis] * step as isize));
    array::from_fn(|lane| offset(sample * ACCESS_GROUP + lane, digits()))
}

/// Where `number` lies, given how many values each of its digits has, and their pitches.
fn offset(mut number: usize, digits: impl Iterator<Item = (usize, isize)>) -> usize {
    let mut offset = 0usize;
    for (count, pitch) in digits.filter(|&(count, _)| count > 1) {
        offset = offset.wrapping_add_signed((number % count) as isize * pitch);
        number /= count;
    }
    offset
}
