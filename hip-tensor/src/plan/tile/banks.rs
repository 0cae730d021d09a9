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
/// Where each thread gathers 16 neighbouring bytes, threads 8 apart are 128 bytes apart, and so on one bank. Those
/// with this bit in their number may then gather their second half first.
const SWAP_BIT: usize = 8;

/// Primes, so that stepping by one visits every run unless it divides their number.
const RUN_STEPS: [usize; 3] = [3, 5, 7];

/// The offsets that the threads of a wave touch at one moment, rolls and edges aside.
type Sample = [usize; ACCESS_GROUP];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Swizzle {
    /// The passes over the banks that all the samples take. It comes first, so that the least is the best.
    passes: u32,
    pub swap_bit: usize,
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
        let steps = RUN_STEPS.into_iter().filter(|&step| !self.runs().is_multiple_of(step));
        let best = match self.precedent {
            Some((known, _)) => steps.into_iter().find(|&step| step == known.run_step as usize),
            None => [1].into_iter().chain(steps).min_by_key(|&step| self.swizzle(input, 0, step).passes),
        };
        best.unwrap_or(1)
    }

    /// The best swizzle for `input`, whose first element lies at `origin`.
    pub(super) fn swizzle(&self, input: &Staging, origin: usize, run_step: usize) -> Swizzle {
        let best = |swap_bit, sample: &dyn Fn(usize) -> Sample| {
            let (passes, shift) = self.best_shift(input, origin, array::from_fn(sample));
            Swizzle { passes, swap_bit, shift }
        };
        let gathering = |swap_bit| best(swap_bit, &|sample| self.gathered(input, sample, swap_bit, run_step));
        match &input.method {
            Fetch::Stripes(stripes) => best(0, &|sample| staged(input, stripes, sample)),
            Fetch::Vectors(_) if input.access != HT_EACH => {
                Swizzle { passes: 0, swap_bit: 0, shift: *SHIFTS.end() }
            }
            Fetch::Vectors(_) if self.items() == 16 => gathering(0).min(gathering(SWAP_BIT)),
            Fetch::Vectors(_) => gathering(0),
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
        SHIFTS.map(|shift| (total(shift), shift)).min().unwrap_or_default()
    }

    /// What a wave reads as it gathers the output's vectors. It follows `for_vectors` and `gather` in the kernel.
    fn gathered(&self, input: &Staging, sample: usize, swap_bit: usize, run_step: usize) -> Sample {
        let (row_axes, vectors_per_run) = (self.row_axes(), self.vectors_per_run());
        let is_wide = self.problem.width(input.operand) == HT_VECTOR_BYTES as usize;
        let digit = |axis: usize| (self.extents[axis], input.pitches[axis]);
        array::from_fn(|lane| {
            let lane = if is_wide { self.tuning.wide_read_order[lane / 4] * 4 + lane % 4 } else { lane };
            let vector = sample * ACCESS_GROUP + lane;
            let (run, column) = (vector / vectors_per_run * run_step % self.runs(), vector % vectors_per_run);
            let within = sample % self.items() + if vector & swap_bit != 0 { self.items() / 2 } else { 0 };
            let element = if self.is_spread() {
                column + within * vectors_per_run
            } else {
                // Vectors count from a sector boundary.
                let in_output = |&axis: &usize| (self.extents[axis], self.problem.axis(0, axis).stride);
                let address = offset(run, row_axes.iter().map(in_output));
                address.wrapping_neg() % SECTOR / self.problem.width(0) + column * self.items() + within
            };
            let start = offset(run, row_axes.iter().copied().map(digit));
            start.wrapping_add(offset(element, (0..=self.top).map(digit)))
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
