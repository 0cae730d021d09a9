//! Where an interpreter's thread keeps each value in its stage. Values that are never needed at once share a place.

use std::ops::Range;

use crate::plan::runs::VECTOR;

/// A place, before it is known where it lies.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Place(usize);

struct Need {
    bytes: usize,
    /// The instructions from the first that names it to the last, and how many do.
    during: Range<usize>,
    uses: usize,
}

#[derive(Default)]
pub(super) struct Places {
    needs: Vec<Need>,
}

/// Where each place lies.
pub(super) struct Offsets {
    offsets: Vec<usize>,
    pub stage_bytes: usize,
}

impl Places {
    pub fn add(&mut self, bytes: usize) -> Place {
        self.needs.push(Need { bytes, during: 0..0, uses: 0 });
        Place(self.needs.len() - 1)
    }

    /// Notes that an instruction names a place. Instructions are noted in order.
    pub fn note(&mut self, place: Place, instruction: usize) {
        let need = &mut self.needs[place.0];
        need.during = if need.uses == 0 { instruction } else { need.during.start }..instruction + 1;
        need.uses += 1;
    }

    pub fn uses(&self, place: Place) -> usize {
        self.needs[place.0].uses
    }

    /// Notes that some instructions repeat. A place that is also named outside them is then needed throughout them.
    pub fn note_loop(&mut self, body: Range<usize>) {
        for Need { during, .. } in &mut self.needs {
            if overlap(during, &body) && (during.start < body.start || during.end > body.end) {
                *during = during.start.min(body.start)..during.end.max(body.end);
            }
        }
    }

    /// Gives each the lowest offset that is free while it is needed, the largest first. One that only one instruction
    /// names is never read, and gets none.
    pub fn lay_out(&self) -> Offsets {
        let mut order: Vec<usize> = (0..self.needs.len()).filter(|&k| self.needs[k].uses > 1).collect();
        order.sort_by_key(|&k| usize::MAX - self.needs[k].bytes);
        let (mut offsets, mut stage_bytes) = (vec![0; self.needs.len()], 0);
        for (done, &k) in order.iter().enumerate() {
            let Need { bytes, during, .. } = &self.needs[k];
            let rivals = order[..done].iter().filter(|&&other| overlap(during, &self.needs[other].during));
            let mut taken: Vec<_> = rivals.map(|&other| (offsets[other], self.needs[other].bytes)).collect();
            taken.sort_unstable();
            offsets[k] = taken.into_iter().fold(0, |offset, (start, size)| match start >= offset + bytes {
                true => offset,
                false => offset.max((start + size).next_multiple_of(VECTOR.min(*bytes))),
            });
            stage_bytes = (offsets[k] + bytes).next_multiple_of(VECTOR).max(stage_bytes);
        }
        Offsets { offsets, stage_bytes }
    }
}

impl Offsets {
    pub fn of(&self, place: Place) -> usize {
        self.offsets[place.0]
    }
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}
