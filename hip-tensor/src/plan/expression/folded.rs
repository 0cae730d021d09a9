//! Which folded kernel runs a plan: one that is built in, or one to compile.

use std::sync::LazyLock;

use kernels_hip::*;
use smallvec::SmallVec;

use super::sharing::Sharing;
use super::space::Space;
use super::tiling::Tiling;
use crate::program::Program;

/// The narrowest kernel that could run a plan.
pub(super) struct Wanted<'a> {
    program: &'a Program,
    thread_rows: u32,
    scope: HtScope,
    /// With `HT_SCOPE_KNOWN`, the operands of the steps on items, and their ways.
    ways: SmallVec<[(usize, u32); 4]>,
}

impl<'a> Wanted<'a> {
    pub fn new(program: &'a Program, space: &Space, tiling: &Tiling, sharing: &Sharing) -> Self {
        let ways: SmallVec<_> = space.of_items().filter_map(|k| Some((k, tiling.way(space, k)?))).collect();
        let is_known = ways.iter().all(|&(operand, way)| {
            let is_possible = way != HT_REACH_TOGETHER || sharing.has_whole_runs(tiling, space);
            is_possible && (shift_of(operand) < u64::BITS || is_plain(way))
        });
        let mut scope = tiling.scope(space);
        if !is_known {
            scope &= !HT_SCOPE_KNOWN;
        }
        // With no branch to hold it back, nvcc puts off the sums of a later pass, and runs out of registers.
        if program.passes > 1 {
            scope &= !HT_SCOPE_WAVES;
        }
        if program.passes > 0 && sharing.is_resident() {
            scope |= HT_SCOPE_RESIDENT;
        }
        Self { program, thread_rows: tiling.thread_rows(space) as u32, scope, ways }
    }

    /// Shapes that change from call to call must not keep the compiler busy, so kernels differ only where it pays.
    pub fn compiled(&self) -> Folded {
        let Self { program, thread_rows, scope, .. } = *self;
        let any = Folded { id: program.id, thread_rows, scope: HT_SCOPE_ANY, ways: 0 };
        if program.passes == 0 {
            // The first starts all its loads at once, for which a program of several slots has no registers left.
            let mut kernels = Folded::of_map(program.id).into_iter().skip((program.listing.slots > 1).into());
            return kernels.find(|kernel| self.is_run_by(kernel)).unwrap_or(any);
        }
        let scope = if scope & HT_SCOPE_RESIDENT == 0 { scope | HT_SCOPE_RESTORING } else { scope };
        if scope & HT_SCOPE_KNOWN == 0 {
            return Folded {
                scope: scope & (HT_SCOPE_RESIDENT | HT_SCOPE_RESTORING | HT_SCOPE_SHORT | HT_SCOPE_LONG),
                ..any
            };
        }
        let bits = |&(operand, way): &(usize, u32)| u64::from(way).checked_shl(shift_of(operand));
        Folded { scope, ways: self.ways.iter().filter_map(bits).sum(), ..any }
    }

    pub fn built_in(&self) -> Option<Folded> {
        static EMBEDDED: LazyLock<Vec<Folded>> = LazyLock::new(|| Folded::embedded().collect());
        let suitable =
            EMBEDDED.iter().filter(|kernel| kernel.id == self.program.family && self.is_run_by(kernel));
        suitable.max_by_key(|kernel| (kernel.scope & self.scope).count_ones()).copied()
    }

    fn is_run_by(&self, kernel: &Folded) -> bool {
        let has_way = |&(operand, way): &(usize, u32)| {
            let told = kernel.ways.checked_shr(shift_of(operand)).unwrap_or(0) as u32 % (1 << HT_WAY_BITS);
            // A kernel may load repeated vectors as if they differed, and aligned ones as if they were not.
            match told {
                HT_WAY_PLAIN => is_plain(way),
                HT_REACH_SHIFTED => matches!(way % HT_WAY_REPEATED, HT_REACH_SHIFTED | HT_REACH_VECTORS),
                _ => told == way || told == way % HT_WAY_REPEATED,
            }
        };
        kernel.thread_rows == self.thread_rows
            && kernel.scope & !(self.scope | HT_SCOPE_RESTORING) == 0
            && kernel.scope & (HT_SCOPE_SHORT | HT_SCOPE_LONG)
                == self.scope & (HT_SCOPE_SHORT | HT_SCOPE_LONG)
            && (kernel.scope & HT_SCOPE_KNOWN == 0 || self.ways.iter().all(has_way))
    }
}

/// Where an operand's way lies in [`Folded::ways`], which has no room for the last few.
fn shift_of(operand: usize) -> u32 {
    HT_WAY_BITS * operand as u32
}

fn is_plain(way: u32) -> bool {
    matches!(way % HT_WAY_REPEATED, HT_REACH_VECTORS | HT_REACH_SPLATS)
}
