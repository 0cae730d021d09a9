//! Random shapes and reduced dims, of each kind that the planner treats in its own way.

use fastrand::Rng;

use super::table::{Extent, Table};
use crate::views::{self, Array};

/// The shape of a whole expression, and which of its dims are reduced.
#[derive(Debug)]
pub struct Domain {
    pub shape: Vec<usize>,
    /// It is empty for an expression with no reduction.
    pub reduced: Vec<usize>,
}

/// A length from `least` to `most`. Each order of magnitude is as likely as another, and half of the lengths are
/// at or beside the round ones, where kernels change their ways.
fn length(rng: &mut Rng, least: usize, most: usize) -> usize {
    let most = most.max(least);
    let near = (least as f64 * ((most + 1) as f64 / least as f64).powf(rng.f64())) as usize;
    let len = match rng.u8(..6) {
        0 => 1 << near.ilog2(),
        1 => (1 << near.ilog2()) + rng.usize(..3) - 1,
        2 => near.next_multiple_of(8),
        _ => near,
    };
    len.clamp(least, most)
}

impl Domain {
    pub fn elementwise(rng: &mut Rng, limit: usize) -> Self {
        let shape = match rng.u8(..4) {
            0 => vec![length(rng, 1, limit)],
            1 => Self::matrix(rng, 1, limit, limit).to_vec(),
            _ => views::shape(rng, 8, limit),
        };
        Self { shape, reduced: Vec::new() }
    }

    /// It has about `limit` elements at most, unless its rows are long enough to need several blocks.
    pub fn reducing(rng: &mut Rng, limit: usize) -> Self {
        let (shape, reduced) = match rng.u8(..34) {
            // Short rows, of which several share a wave.
            0..5 => (Self::matrix(rng, 1, 40, limit).to_vec(), vec![1]),
            // Rows for a wave or a block.
            5..11 => (Self::matrix(rng, 41, 9000, 2 * limit).to_vec(), vec![1]),
            // Rows that are split over blocks.
            11 => (Self::matrix(rng, 8000, 140_000, limit.max(70_000)).to_vec(), vec![1]),
            // Columns.
            12..18 => {
                let [columns, len] = Self::matrix(rng, 1, 3000, 2 * limit);
                (vec![len, columns], vec![0])
            }
            // A middle dim.
            18..21 => {
                let [others, len] = Self::matrix(rng, 1, 600, limit);
                let inner = length(rng, 1, others);
                (vec![others / inner, len, inner], vec![1])
            }
            // Dims apart, as in a batch norm.
            21..24 => {
                let [channels, len] = Self::matrix(rng, 4, 40_000, limit);
                let inner = length(rng, 1, len);
                (vec![len / inner, channels, inner], vec![0, 2])
            }
            // Nothing in each row, or no rows.
            24 => {
                let mut shape = vec![0, rng.usize(..40), rng.usize(1..4)];
                rng.shuffle(&mut shape);
                (shape, vec![rng.usize(..3)])
            }
            // A few columns that are split over many blocks.
            25 | 26 => {
                let [columns, len] = Self::matrix(rng, 200, 5000, limit.max(30_000));
                (vec![len, columns], vec![0])
            }
            _ => {
                let mut shape = views::shape(rng, 8, limit);
                shape.extend(shape.is_empty().then_some(1));
                let count = rng.usize(1..=shape.len());
                let reduced = rng.choose_multiple(0..shape.len(), count);
                (shape, reduced)
            }
        };
        Self { shape, reduced }
    }

    /// A count of rows, and their length, which is from `least` to `most`.
    fn matrix(rng: &mut Rng, least: usize, most: usize, limit: usize) -> [usize; 2] {
        let len = length(rng, least, most.min(limit));
        let most_rows = (limit / len).max(2);
        [length(rng, 1, most_rows).max(length(rng, 1, most_rows)), len]
    }

    pub fn row_len(&self) -> usize {
        self.reduced.iter().map(|&dim| self.shape[dim]).product()
    }

    pub fn table(&self) -> Table {
        let levels = self.reduced.iter().map(|&dim| self.shape[dim].next_power_of_two().ilog2()).sum();
        Table { rows: self.shape_of(Extent::Rows).iter().product(), row_len: self.row_len(), levels }
    }

    /// The shape that has an element for each item of a node.
    pub fn shape_of(&self, extent: Extent) -> Vec<usize> {
        let is_whole = |dim| extent == Extent::Elements || !self.reduced.contains(&dim);
        self.shape.iter().enumerate().map(|(dim, &len)| if is_whole(dim) { len } else { 1 }).collect()
    }

    /// Whether an operand of this shape can differ along a row.
    pub fn extent_of(&self, shape: &[usize]) -> Extent {
        let len = |dim: usize| (dim + shape.len()).checked_sub(self.shape.len()).map_or(1, |own| shape[own]);
        if self.reduced.iter().all(|&dim| len(dim) == 1) { Extent::Rows } else { Extent::Elements }
    }

    /// The items of `array`, broadcast, in the order of a [`Table`].
    pub fn by_rows(&self, array: &Array, extent: Extent) -> Vec<usize> {
        let array = array.broadcast(&self.shape_of(extent));
        let mut order: Vec<usize> = (0..self.shape.len()).collect();
        order.sort_by_key(|dim| self.reduced.contains(dim));
        let places: Vec<_> =
            (0..order.len()).map(|dim| order.iter().position(|&d| d == dim).unwrap()).collect();
        let shape: Vec<_> = order.iter().map(|&dim| array.shape[dim]).collect();
        Array::from_fn(&shape, |index| array.at(|dim| index[places[dim]])).items
    }
}
