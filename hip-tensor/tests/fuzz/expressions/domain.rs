//! Random shapes and reduced dims, of each kind that the planner treats in its own way.

use fastrand::Rng;

use super::table::{Extent, Table};
use crate::views::{self, Array};

/// The items in a kernel's vector.
pub const VECTOR: usize = 8;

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

    /// A shape such as models have: few dims, and mostly whole vectors in the last. It has up to a few times `limit`
    /// elements, unless its rows are long.
    pub fn of_models(rng: &mut Rng, limit: usize, reduces: bool) -> Self {
        let limit = 2 * limit;
        let in_vectors = |rng: &mut Rng, least: usize, most: usize| match rng.u8(..6) {
            0 => length(rng, least, most),
            _ => VECTOR * length(rng, least.div_ceil(VECTOR), most / VECTOR),
        };
        // Half of the counts fill threads that take several rows, and the others may leave one short.
        let count = |rng: &mut Rng, others: usize| {
            let most = (limit / others).max(5);
            length(rng, most / 8 + 1, most).next_multiple_of(if rng.bool() { VECTOR } else { 1 })
        };
        let few = |rng: &mut Rng| rng.usize(1..=5);
        let (shape, reduced) = match rng.u8(..20) {
            // Many short rows, with or without whole vectors.
            0..3 => {
                let len =
                    [2, 3, 4, 4, 8, 16, 32, 49, 64, rng.usize(2..64), rng.usize(64..260)][rng.usize(..11)];
                (vec![count(rng, len), len], vec![1])
            }
            // Rows for a wave or a block.
            3..7 => {
                let len = in_vectors(rng, 64, limit.min(16_384));
                (vec![count(rng, len), len], vec![1])
            }
            // Long rows.
            7 | 8 => (vec![few(rng), in_vectors(rng, 4096, limit.max(40_000))], vec![1]),
            // Rows that two dims count, as heads and positions do.
            9..11 => {
                let (heads, len) = (few(rng) + 1, in_vectors(rng, 8, 256));
                let mut counts = [heads, count(rng, heads * len)];
                rng.shuffle(&mut counts);
                (vec![counts[0], counts[1], len], vec![2])
            }
            // Columns, or a middle dim.
            11..14 => {
                let (batch, columns) = (few(rng).min(few(rng)), in_vectors(rng, 8, limit / 8));
                (vec![batch, count(rng, batch * columns), columns], vec![1])
            }
            // Interleaved channels, as the pixels of images have.
            14..17 => {
                let (batch, channels) = (few(rng), rng.usize(2..=4));
                (
                    vec![batch, count(rng, batch * channels), channels],
                    vec![rng.usize(1..=2).min(rng.usize(1..=2))],
                )
            }
            // The statistics of a batch norm or a group norm.
            17 | 18 => {
                let (batch, channels) = (few(rng), rng.usize(1..=9));
                let plane = in_vectors(rng, 8, limit / (batch * channels));
                (vec![batch, channels, plane], if rng.bool() { vec![0, 2] } else { vec![1, 2] })
            }
            // Windows or tiles of a matrix.
            _ => {
                let (side, across) = ([2, 2, 3, 8, 16][rng.usize(..5)], length(rng, 1, 32));
                (vec![count(rng, side * side * across), side, across, side], vec![1, 3])
            }
        };
        Self { shape, reduced: if reduces { reduced } else { Vec::new() } }
    }

    /// A count of rows, and their length, which is from `least` to `most`.
    fn matrix(rng: &mut Rng, least: usize, most: usize, limit: usize) -> [usize; 2] {
        let len = length(rng, least, most.min(limit));
        let most_rows = (limit / len).max(2);
        [length(rng, 1, most_rows).max(length(rng, 1, most_rows)), len]
    }

    /// The shape of an operand: that of the whole, of a row, of a value for each row, of a scalar, or any other
    /// that broadcasts to the whole. With no reduction, a row is the last dim.
    pub fn broadcasting(&self, rng: &mut Rng) -> Vec<usize> {
        let is_in_row = |dim| match self.reduced.is_empty() {
            true => dim + 1 == self.shape.len(),
            false => self.reduced.contains(&dim),
        };
        let kind = rng.u8(..10);
        let mut has = |dim| match kind {
            0 | 1 => is_in_row(dim),
            2 | 3 => !is_in_row(dim),
            4 => false,
            5..7 => rng.bool(),
            _ => true,
        };
        let shape: Vec<_> =
            self.shape.iter().enumerate().map(|(dim, &len)| if has(dim) { len } else { 1 }).collect();
        let drops_leading_ones = rng.bool();
        shape.into_iter().skip_while(|&len| drops_leading_ones && len == 1).collect()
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
