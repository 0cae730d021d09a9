//! Finds two views that conflict among many, without comparing every pair.
//!
//! Views whose ranges of addresses do not meet cannot share a byte, so sorting splits them into clusters. The
//! columns of a matrix all fall in one cluster, but views that share a byte also share one modulo any period.
//! Folded by the row pitch, each column is a short range again, and the cluster splits in the same way.

use smallvec::SmallVec;

use super::overlap::{Footprint, Term, gcd};

/// In a cluster of up to this many views, comparing every pair is quicker than folding.
const FEW_VIEWS: usize = 4;

/// A view that some work reads or writes.
pub(crate) struct Touched<'a> {
    pub footprint: Footprint<'a>,
    pub is_written: bool,
}

/// A range that holds the addresses of one view, after folding.
#[derive(Clone, Copy)]
struct Interval {
    start: i128,
    end: i128,
    view: usize,
}

/// The numbers of two views that may share a byte, of which at least one is written.
pub(crate) fn find_conflict(views: &[Touched]) -> Option<[usize; 2]> {
    let ranges = views.iter().map(|view| &view.footprint.addresses).enumerate();
    let mut intervals: SmallVec<[Interval; FEW_VIEWS]> = ranges
        .filter(|(_, range)| !range.is_empty())
        .map(|(view, range)| Interval { start: range.start.into(), end: range.end.into(), view })
        .collect();
    search_clusters(views, &mut intervals, u128::MAX)
}

/// Earlier folds have removed the steps of `folded` bytes or more.
fn search_clusters(views: &[Touched], mut intervals: &mut [Interval], folded: u128) -> Option<[usize; 2]> {
    intervals.sort_unstable_by_key(|interval| interval.start);
    while let [first, ..] = *intervals {
        let (mut end, mut len) = (first.end, 1);
        while let Some(next) = intervals.get(len).filter(|next| next.start < end) {
            (end, len) = (end.max(next.end), len + 1);
        }
        let cluster;
        (cluster, intervals) = intervals.split_at_mut(len);
        if let Some(pair) = search_cluster(views, cluster, folded) {
            return Some(pair);
        }
    }
    None
}

fn search_cluster(views: &[Touched], cluster: &[Interval], folded: u128) -> Option<[usize; 2]> {
    let mut written = cluster.iter().filter(|interval| views[interval.view].is_written).peekable();
    written.peek()?;
    let terms = |interval: &Interval| {
        views[interval.view]
            .footprint
            .terms()
            .filter(move |term| term.bound > 0 && (1..folded).contains(&term.step))
    };
    // What is left of a view once it is folded: its largest step, and the bytes that it then spans.
    let remainder = |interval: &Interval, period: u128| {
        let kept = terms(interval).filter(|term| term.step % period != 0);
        kept.fold((0, 1), |(largest, bytes), Term { step, bound }| (step.max(largest), bytes + step * bound))
    };
    let largest_step = || cluster.iter().flat_map(terms).map(|term| term.step).max();
    let Some(mut period) = (cluster.len() > FEW_VIEWS).then(largest_step).flatten() else {
        let pairs = written.flat_map(|first| cluster.iter().map(|second| [first.view, second.view]));
        return { pairs }.find(|&[a, b]| a != b && views[a].footprint.may_overlap(&views[b].footprint));
    };
    // Every view has to fit in one period.
    while let Some((step, _)) =
        cluster.iter().map(|interval| remainder(interval, period)).find(|&(_, bytes)| bytes > period)
    {
        period = gcd(period, step);
    }

    let mut intervals = Vec::with_capacity(cluster.len());
    for interval in cluster {
        let (bytes, period) = (remainder(interval, period).1 as i128, period as i128);
        let start = (interval.start - cluster[0].start) % period;
        intervals.push(Interval { start, end: start + bytes, ..*interval });
        // A range that passes the end of the period comes back in at its start.
        if start + bytes > period {
            intervals.push(Interval { start: start - period, end: start + bytes - period, ..*interval });
        }
    }
    search_clusters(views, &mut intervals, period)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Layout, Result};

    /// A search that compared every pair would not finish.
    #[test]
    fn a_hundred_thousand_parts_are_told_apart_along_any_dim() -> Result<()> {
        const PARTS: usize = 100_000;
        for dim in 0..3 {
            let mut shape = [5, 7, 9];
            shape[dim] = 4 * PARTS;
            let whole = Layout::packed(shape)?.slice_step(1, .., 2)?.slice_step(2, 1.., 2)?.flip([0])?;
            let part = |number: usize| whole.slice(dim as isize, 2 * number..2 * number + 2);
            let mut parts = (0..PARTS).map(part).collect::<Result<Vec<_>>>()?;
            let search = |parts: &[Layout]| {
                let written = |part| Touched { footprint: Footprint::new(256, part, 4), is_written: true };
                find_conflict(&parts.iter().map(written).collect::<Vec<_>>())
                    .map(|[a, b]| [a.min(b), a.max(b)])
            };
            assert_eq!(search(&parts), None);
            parts.push(whole.select(dim as isize, 1001)?);
            assert_eq!(search(&parts), Some([500, PARTS]));
        }
        Ok(())
    }

    #[test]
    fn it_agrees_with_a_comparison_of_every_pair() -> Result<()> {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let pitches = [0, 1, 2, rng.isize(3..40), rng.isize(20..200)];
            let mut layout = |_| {
                let strides = [(); 2].map(|()| pitches[rng.usize(..5)] * rng.isize(-1..=2));
                Layout::strided([rng.usize(1..4), rng.usize(1..4)], strides, rng.usize(800..1000))
            };
            let layouts = (0..8).map(&mut layout).collect::<Result<Vec<_>>>()?;
            let touched =
                |layout| Touched { footprint: Footprint::new(0, layout, 2), is_written: rng.bool() };
            let views: Vec<_> = layouts.iter().map(touched).collect();
            let share =
                |a: usize, b: usize| layouts[a].positions().any(|p| layouts[b].positions().any(|q| p == q));
            let conflict = |[a, b]: [usize; 2]| a != b && views[a].is_written && share(a, b);
            let found = find_conflict(&views).map(conflict);
            assert_eq!(found, (0..64).any(|n| conflict([n / 8, n % 8])).then_some(true), "{layouts:?}");
        }
        Ok(())
    }
}
