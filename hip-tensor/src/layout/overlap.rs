//! Whether views share memory.
//!
//! Both questions here come down to this: can `sum(step * x)` hit a target, with each `x` from 0 to a bound?
//! That is hard in general but easy for what slicing makes, so the search gives up after a while and says
//! yes.

use std::cmp::Reverse;
use std::ops::Range;

use super::{Dim, Layout};

/// About a millisecond.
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
        // Counting up from our first byte meets counting down from their last.
        may_reach(self.terms().chain(other.terms()), (theirs.end - 1 - own.start).into())
    }

    fn terms(&self) -> impl Iterator<Item = Term> {
        let bytes = self.element_bytes as u128;
        let dims = self.layout.dims().map(Term::of).map(move |term| Term { step: term.step * bytes, ..term });
        dims.chain([Term { step: 1, bound: bytes - 1 }])
    }
}

impl Layout {
    /// Whether two indices may name one position.
    pub(crate) fn may_repeat_positions(&self) -> bool {
        let mut terms: Vec<Term> = self.dims().filter(|dim| dim.len > 1).map(Term::of).collect();
        terms.sort_by_key(|term| term.step);
        // Take the dim of largest stride in which the two differ. There they differ by at least 1, and in
        // each smaller dim by any amount in either direction.
        !self.is_empty()
            && terms.iter().enumerate().any(|(smaller, largest)| {
                let smaller = &terms[..smaller];
                let reach: u128 = smaller.iter().map(|term| term.step * term.bound).sum();
                let either_way = smaller.iter().map(|term| Term { bound: 2 * term.bound, ..*term });
                let beyond_one = Term { bound: largest.bound - 1, ..*largest };
                reach
                    .checked_sub(largest.step)
                    .is_some_and(|target| may_reach(either_way.chain([beyond_one]), target))
            })
    }
}

#[derive(Clone, Copy)]
struct Term {
    step: u128,
    bound: u128,
}

impl Term {
    fn of(dim: Dim) -> Self {
        Self { step: dim.stride.unsigned_abs() as u128, bound: dim.len.saturating_sub(1) as u128 }
    }
}

fn may_reach(terms: impl Iterator<Item = Term>, target: u128) -> bool {
    let mut terms: Vec<Term> = terms.filter(|term| term.step > 0 && term.bound > 0).collect();
    terms.sort_by_key(|term| Reverse(term.step));
    terms.dedup_by(|next, kept| {
        let is_same = next.step == kept.step;
        kept.bound += if is_same { next.bound } else { 0 };
        is_same
    });
    search(&terms, target, &mut { SEARCH_STEPS })
}

fn search(terms: &[Term], target: u128, steps_left: &mut u32) -> bool {
    let Some((largest, rest)) = terms.split_first() else { return target == 0 };
    let reach = |terms: &[Term]| terms.iter().map(|term| term.step * term.bound).sum::<u128>();

    // The larger terms add only multiples of their common divisor; the smaller must supply the remainder.
    let (mut divisor, mut smaller_reach) = (0, reach(terms));
    for term in terms {
        divisor = gcd(divisor, term.step);
        smaller_reach -= term.step * term.bound;
        if target % divisor > smaller_reach {
            return false;
        }
    }
    let fewest = target.saturating_sub(reach(rest)).div_ceil(largest.step);
    (fewest..=largest.bound.min(target / largest.step)).any(|count| {
        *steps_left = steps_left.saturating_sub(1);
        *steps_left == 0 || search(rest, target - count * largest.step, steps_left)
    })
}

fn gcd(a: u128, b: u128) -> u128 {
    if b == 0 { a } else { gcd(b, a % b) }
}
