//! The launches of an expression.

use kernels_hip::*;

use super::interpreted::Interpreted;
use super::sharing::Sharing;
use crate::plan::divisor;
use crate::program::{Program, SECTIONS_PER_PASS};

/// One launch, and the fields of the header that it sets.
pub(crate) struct Stage {
    /// The blocks that differ only in their second index are a cluster.
    pub blocks: [u32; 2],
    pub inner_blocks: HtDivisor,
    pub active_sections: u64,
    pub partial_section: u32,
    /// An interpreter's sections, which follow the plan's words.
    pub sections: Vec<u64>,
}

/// A row that has one block or cluster takes one launch. Otherwise each pass is a launch that leaves partial results,
/// and each later launch begins by combining those.
pub(super) fn stages(
    program: &Program,
    interpreted: &Interpreted,
    sharing: &Sharing,
    kept_blocks: usize,
    is_along_rows: bool,
) -> Vec<Stage> {
    let of_kind = |kind: HtSectionKind| {
        let sections = program.listing.sections.iter().enumerate();
        sections.fold(0u64, |bits, (number, section)| bits | u64::from(section.kind == kind) << number)
    };
    let [items, rows, row_outputs] = [HT_ON_ITEMS, HT_ON_ROWS, HT_ON_ROW_OUTPUTS].map(of_kind);
    let stage = |active_sections, chunks: usize, partial_section: Option<usize>| Stage {
        blocks: [(kept_blocks * chunks) as u32, 1],
        inner_blocks: divisor(if is_along_rows { chunks } else { kept_blocks }),
        active_sections,
        sections: interpreted.words(active_sections),
        partial_section: partial_section.map_or(u32::MAX, |number| number as u32),
    };
    let chunks = sharing.chunks;
    if !sharing.needs_workspace() {
        return vec![Stage {
            blocks: [kept_blocks as u32, chunks as u32],
            ..stage(items | rows | row_outputs, 1, None)
        }];
    }
    let before = |pass: usize| (1u64 << (SECTIONS_PER_PASS * pass)) - 1;
    let mut stages = Vec::new();
    for pass in 0..program.passes {
        let active = (rows | items & !before(pass)) & before(pass + 1);
        stages.push(stage(active, chunks, Some(SECTIONS_PER_PASS * (pass + 1) - 1)));
    }
    let last_items = items & !before(program.passes);
    // A block must not update a row's output while another may still read it.
    let joined = if last_items == 0 || program.updates_rows { 0 } else { row_outputs };
    if last_items != 0 {
        stages.push(stage(rows | last_items | joined, chunks, None));
    }
    if row_outputs != joined {
        stages.push(stage(rows | row_outputs, 1, None));
    }
    stages
}
