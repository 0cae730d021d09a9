//! Choosing the swizzle under which gathers meet the fewest bank conflicts.

use std::ops::RangeInclusive;

use kernels_hip::*;
use smallvec::SmallVec;

use super::Tiling;

/// The bits that choose the swizzle lie above those that it changes, and within a 16-bit place.
const SHIFTS: RangeInclusive<u32> = 3..=9;
/// The lanes that are simulated together.
const LANES: usize = 32;
const SAMPLES: usize = 4;
const MAX_BANKS: usize = 64;

impl Tiling<'_> {
    /// The best shift, and the passes over the banks that a read by all the lanes then takes.
    pub(super) fn swizzle(&self, input: usize, origin: usize) -> (u32, f32) {
        if matches!(self.inputs[input].access, HT_SHIFTED | HT_SPLAT) {
            return (*SHIFTS.end(), 1.0);
        }
        let width = self.problem.width(1 + input);
        let samples: [[usize; LANES]; SAMPLES] =
            std::array::from_fn(|sample| self.gathered_places(input, origin, sample));
        // A wide read is served a part of the lanes at a time.
        let unit = width.max(4);
        let banks = self.tuning.banks * 4 / unit;
        let passes = |shift: u32, places: &[usize]| {
            let mut readers = [0u8; MAX_BANKS];
            for &place in places {
                let swizzled = place ^ (place >> shift & HT_SWIZZLE_MASK as usize);
                readers[(swizzled >> unit.ilog2()) & (banks - 1)] += 1;
            }
            u32::from(readers.into_iter().max().unwrap_or(0))
        };
        // Lanes that read one unit share a pass, whatever the swizzle.
        let distinct = |group: &[usize]| {
            let mut units: SmallVec<[usize; LANES]> = group.iter().map(|place| place & !(unit - 1)).collect();
            units.sort_unstable();
            units.dedup();
            units
        };
        let groups: SmallVec<[_; SAMPLES]> =
            samples.iter().flat_map(|places| places.chunks(banks)).map(distinct).collect();
        let total = |shift: u32| groups.iter().map(|group| passes(shift, group)).sum::<u32>();
        let (passes, shift) = SHIFTS.map(|shift| (total(shift), shift)).min().unwrap_or_default();
        (shift, passes as f32 / SAMPLES as f32)
    }

    /// The place that each of some neighbouring threads reads at one moment, rolls and edges aside.
    fn gathered_places(&self, input: usize, origin: usize, sample: usize) -> [usize; LANES] {
        let pitches = &self.inputs[input].pitches;
        let (row_axes, chunks_per_run) = (self.row_axes(), self.chunks_per_run());
        let is_wide = self.problem.width(1 + input) == HT_CHUNK_BYTES as usize;
        let offset = |axes: &mut dyn Iterator<Item = usize>, mut number: usize| {
            axes.fold(0, |offset, axis| {
                let index = number % self.extents[axis];
                number /= self.extents[axis];
                offset + index as isize * pitches[axis]
            })
        };
        std::array::from_fn(|lane| {
            let lane = if is_wide { self.tuning.wide_read_order[lane / 4] * 4 + lane % 4 } else { lane };
            let chunk = sample * LANES + lane;
            let (run, column) = (chunk / chunks_per_run, chunk % chunks_per_run);
            let element = if self.is_spread() { column } else { column * self.lanes + sample % self.lanes };
            origin.wrapping_add_signed(
                offset(&mut row_axes.iter().copied(), run) + offset(&mut (0..=self.top), element),
            )
        })
    }
}
