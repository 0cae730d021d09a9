//! Choosing the swizzle under which gathers meet the fewest bank conflicts.

use std::ops::RangeInclusive;

use kernels_hip::{HT_CHUNK_BYTES, HT_SWIZZLE_MASK};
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
        if self.inputs[input].is_packed {
            return (*SHIFTS.end(), 1.0);
        }
        let width = self.problem.width(1 + input);
        let samples: [[usize; LANES]; SAMPLES] =
            std::array::from_fn(|sample| self.gathered_places(input, origin, sample));
        // A wide read is served a part of the lanes at a time.
        let unit = width.max(4);
        let banks = self.tuning.banks * 4 / unit;
        let passes = |shift: u32, places: &[usize]| {
            let swizzled =
                places.iter().map(|place| (place ^ (place >> shift & HT_SWIZZLE_MASK as usize)) / unit);
            let mut units: SmallVec<[usize; LANES]> = swizzled.collect();
            units.sort_unstable();
            units.dedup();
            let mut readers = [0u32; MAX_BANKS];
            units.iter().for_each(|unit| readers[unit % banks] += 1);
            readers.into_iter().max().unwrap_or(0)
        };
        let total = |&shift: &u32| {
            samples
                .iter()
                .flat_map(|places| places.chunks(banks))
                .map(|group| passes(shift, group))
                .sum::<u32>()
        };
        let (passes, shift) = SHIFTS.map(|shift| (total(&shift), shift)).min().unwrap_or_default();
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
