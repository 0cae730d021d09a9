//! Whether views share memory.
//!
//! An address in a view is its lowest address plus `sum(step * x)`, with a [`Term`] for each dim and each `x`
//! from 0 to that term's bound. So every question here comes down to whether such a sum can hit a target. That
//! is hard in general but easy for what slicing makes, so the search gives up after a while and says yes.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Dim, Layout, MAX_RANK};
use crate::Result;
use crate::error::require;

/// The counts that a search tries before it gives up: a few milliseconds of work.
const SEARCH_STEPS: u32 = 100_000;

/// The bytes that a view touches.
pub(crate) struct Footprint<'a> {
    layout: &'a Layout,
    element_bytes: usize,
    pub addresses: Range<u64>,
}

impl<'a> Footprint<'a> {
    pub fn new(buffer_address: u64, layout: &'a Layout, element_bytes: usize) -> Self {
        let address = |position: usize| buffer_address + (position * element_bytes) as u64;
        let span = layout.span();
        Self { layout, element_bytes, addresses: address(span.start)..address(span.end) }
    }

    pub fn may_overlap(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.addresses, &other.addresses);
        if own.start.max(theirs.start) >= own.end.min(theirs.end) {
            return false;
        }
        // A shared byte is some sum of our terms above our first byte, and some sum of theirs below their last.
        // So the two sums add up to the distance between those bytes.
        may_reach(self.terms().chain(other.terms()), (theirs.end - 1 - own.start).into())
    }

    /// Whether every byte of `other` is one of ours. If our own dims interleave, as only hand-written strides
    /// make them, the answer is yes only for our own layout.
    pub fn contains(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.addresses, &other.addresses);
        if theirs.is_empty() || own == theirs && self.terms().eq(other.terms()) {
            return true;
        }
        if theirs.start < own.start || own.end < theirs.end {
            return false;
        }
        // Each dim leaves a gap after every index but its last. Those gaps form a view, which `other` must miss.
        let terms = simplified(self.terms());
        terms.iter().enumerate().all(|(d, term)| {
            let (outer, inner_bytes) = (&terms[..d], reach(&terms[d + 1..]) + 1);
            let Some(gap_bytes) = term.step.checked_sub(inner_bytes) else { return false };
            let target = u128::from(theirs.end - 1 - own.start).checked_sub(inner_bytes);
            target.filter(|_| gap_bytes > 0).is_none_or(|target| {
                let gaps = [Term { bound: term.bound - 1, ..*term }, Term { step: 1, bound: gap_bytes - 1 }];
                !may_reach(outer.iter().copied().chain(gaps).chain(other.terms()), target)
            })
        })
    }

    /// In bytes. The last term runs over the bytes of one element.
    pub(super) fn terms(&self) -> impl Iterator<Item = Term> {
        let bytes = self.element_bytes as u128;
        let dims = self.layout.dims().map(Term::of).map(move |term| Term { step: term.step * bytes, ..term });
        dims.chain([Term { step: 1, bound: bytes - 1 }])
    }
}

impl Layout {
    /// Refuses a layout that cannot be an output.
    pub(crate) fn require_writable(&self, name: &'static str) -> Result<()> {
        require!(
            !self.is_rolled(),
            NeedsContiguous,
            name,
            "a rolled view cannot be written; roll the source the other way, or make the view contiguous first"
        );
        require!(
            !self.may_repeat_positions(),
            OutputOverlaps,
            name,
            "the output, of {self:?}, may write an element twice"
        );
        Ok(())
    }

    /// Whether two indices may name one position.
    pub(crate) fn may_repeat_positions(&self) -> bool {
        let mut terms: SmallVec<[Term; MAX_RANK]> =
            self.dims().filter(|dim| dim.len > 1).map(Term::of).collect();
        terms.sort_by_key(|term| term.step);
        // Take two indices with one position, and the dim of largest stride in which they differ. There they differ
        // by 1 or more, which the smaller dims must cancel, each by from `-bound` to `bound` of its steps. Adding
        // `bound` to those makes them terms from 0 to `2 * bound`, and adds their reach to the target.
        !self.is_empty()
            && terms.iter().enumerate().any(|(smaller, largest)| {
                let smaller = &terms[..smaller];
                let either_way = smaller.iter().map(|term| Term { bound: 2 * term.bound, ..*term });
                let beyond_one = Term { bound: largest.bound - 1, ..*largest };
                reach(smaller)
                    .checked_sub(largest.step)
                    .is_some_and(|target| may_reach(either_way.chain([beyond_one]), target))
            })
    }
}

/// Any multiple of `step`, up to `bound` times it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Term {
    pub step: u128,
    pub bound: u128,
}

impl Term {
    fn of(dim: Dim) -> Self {
        Self { step: dim.stride.unsigned_abs() as u128, bound: dim.len.saturating_sub(1) as u128 }
    }
}

fn may_reach(terms: impl Iterator<Item = Term>, target: u128) -> bool {
    search(&simplified(terms), target, &mut { SEARCH_STEPS })
}

/// Fewer terms with the same sums, largest step first.
fn simplified(terms: impl Iterator<Item = Term>) -> SmallVec<[Term; MAX_RANK]> {
    let mut terms: SmallVec<[Term; MAX_RANK]> =
        terms.filter(|term| term.step > 0 && term.bound > 0).collect();
    terms.sort_unstable_by_key(|term| term.step);
    // Up to three steps of 1 and up to two of 4 make the same sums as up to eleven steps of 1.
    terms.dedup_by(|larger, kept| {
        let merges = larger.step <= kept.step * (kept.bound + 1) && larger.step % kept.step == 0;
        if merges {
            kept.bound += larger.step / kept.step * larger.bound;
        }
        merges
    });
    terms.reverse();
    terms
}

/// The largest sum.
fn reach(terms: &[Term]) -> u128 {
    terms.iter().map(|term| term.step * term.bound).sum()
}

/// Tries each useful count of the largest step, and searches the smaller terms for what remains of `target`.
fn search(terms: &[Term], target: u128, steps_left: &mut u32) -> bool {
    let Some((largest, rest)) = terms.split_first() else { return target == 0 };

    // The larger terms add only multiples of their common divisor; the smaller must supply the remainder.
    let (mut divisor, mut smaller_reach) = (0, reach(terms));
    for term in terms {
        divisor = gcd(divisor, term.step);
        smaller_reach -= term.step * term.bound;
        if target % divisor > smaller_reach {
            return false;
        }
    }
    // Five steps of 3 can be traded for three of 5. So if the target can be hit, it can be hit with no trade
    // left: either each smaller term has too few steps to offer, or the largest has no room for them. That
    // leaves a few counts to try, however long the dims are.
    let (mut untraded_reach, mut most_gained) = (0, 0);
    for term in rest {
        let common = gcd(largest.step, term.step);
        let (given, gained) = (largest.step / common, term.step / common);
        untraded_reach += term.step * term.bound.min(given - 1);
        most_gained = most_gained.max(if term.bound >= given { gained } else { 0 });
    }
    let needed = |reach: u128| target.saturating_sub(reach).div_ceil(largest.step);
    let fewest =
        needed(untraded_reach).min((largest.bound + 1).saturating_sub(most_gained)).max(needed(reach(rest)));
    (fewest..=largest.bound.min(target / largest.step)).any(|count| {
        *steps_left = steps_left.saturating_sub(1);
        *steps_left == 0 || search(rest, target - count * largest.step, steps_left)
    })
}

pub(super) fn gcd(a: u128, b: u128) -> u128 {
    if b == 0 { a } else { gcd(b, a % b) }
}
