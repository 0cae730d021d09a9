//! The index space of an expression: its axes, and where each operand's elements lie along them.

use std::cmp::Reverse;
use std::ops::Range;

use smallvec::SmallVec;

use super::{Domain, OperandInfo};
use crate::layout::{Dim, flatten_dims};
use crate::program::{IndexDim, Program};

/// The kernels' divisors take numbers below this.
pub(super) const MOST_COUNTED: usize = 1 << 31;

#[derive(Clone)]
pub(super) struct Axis {
    pub len: usize,
    pub is_reduced: bool,
    /// For each operand, with a stride in bytes.
    pub dims: SmallVec<[Dim; 4]>,
}

impl Axis {
    pub fn stride(&self, operand: usize) -> isize {
        self.dims[operand].stride
    }

    pub fn is_rolled(&self, operand: usize) -> bool {
        self.dims[operand].shift != 0
    }

    /// Whether `count` strides of each operand fit the 32 bits in which the kernels multiply.
    pub fn has_short_strides(&self, count: usize) -> bool {
        self.dims.iter().all(|dim| dim.stride.unsigned_abs().saturating_mul(count) < MOST_COUNTED)
    }
}

pub(super) struct Operand {
    /// The bytes in an element; 0 for an index, which has no memory.
    pub width: usize,
    /// Bytes from the operand's address to the place that the axes count from.
    pub offset: isize,
    /// A power of two that divides the address of that place.
    pub alignment: usize,
    pub is_output: bool,
}

pub(super) struct Space {
    /// The kept axes and then the reduced ones, each innermost first. There is a kept one, and a reduced one if
    /// the program reduces.
    pub axes: Vec<Axis>,
    pub operands: Vec<Operand>,
    /// As in [`Program`].
    of_items: u32,
}

impl Space {
    pub fn new(program: &Program, domain: &Domain, infos: &[OperandInfo]) -> Self {
        let shape = domain.shape();
        let mut operands = Vec::new();
        let mut dims: Vec<Vec<Dim>> = Vec::new();
        for (number, info) in infos.iter().enumerate() {
            let (width, alignment) = (info.width as usize, info.alignment as usize);
            operands.push(Operand { width, offset: 0, alignment, is_output: number < program.outputs });
            // The stride of a dim of length 1 is arbitrary, and may overflow.
            let in_bytes =
                |dim: Dim| Dim { stride: if dim.len > 1 { dim.stride * width as isize } else { 0 }, ..dim };
            dims.push(info.layout.broadcast_dims(shape).map(in_bytes).collect());
        }
        for &index in &program.indices {
            let along = match index {
                IndexDim::Numbered(dim) => dim.rem_euclid(shape.len() as isize) as usize,
                IndexDim::Reduced => domain.reduced.trailing_zeros() as usize,
            };
            operands.push(Operand { width: 0, offset: 0, alignment: 1, is_output: false });
            dims.push(shape.iter().enumerate().map(|(d, &len)| Dim::new(len, (d == along).into())).collect());
        }

        let mut space = Self { axes: Vec::new(), operands, of_items: program.of_items };
        let (reduced, kept): (Vec<usize>, Vec<usize>) = (0..shape.len()).partition(|&d| domain.is_reduced(d));
        space.add_kept(kept, &mut dims, program.passes > 0);
        if program.passes > 0 {
            space.add_reduced(reduced, &dims, program.outputs..infos.len());
        }
        space
    }

    /// Kept dims may go in any order and direction, so they follow the operand with the most bytes.
    fn add_kept(&mut self, mut kept: Vec<usize>, dims: &mut [Vec<Dim>], reduces: bool) {
        let bytes = |&operand: &usize| {
            distinct(dims[operand].iter().copied()).saturating_mul(self.operands[operand].width)
        };
        let leader = if reduces { (0..dims.len()).rev().max_by_key(bytes).unwrap_or(0) } else { 0 };
        for &d in &kept {
            if dims[leader][d].stride < 0 {
                for (operand, dims) in self.operands.iter_mut().zip(&mut *dims) {
                    operand.offset += dims[d].reach();
                    dims[d] = dims[d].flipped();
                }
            }
        }
        for operand in &mut self.operands {
            operand.alignment = 1 << (operand.alignment as isize | operand.offset).trailing_zeros();
        }
        kept.sort_by_key(|&d| Reverse(dims[leader][d].stride.wrapping_sub(1) as usize));
        self.add_merged(&kept, dims, false);
    }

    /// These axes fix the order of a sum, so nothing about the kept dims may have a say in them.
    fn add_reduced(&mut self, mut reduced: Vec<usize>, dims: &[Vec<Dim>], inputs: Range<usize>) {
        let is_reduced: Vec<bool> = (0..dims[0].len()).map(|d| reduced.contains(&d)).collect();
        if reduced.iter().any(|&d| dims[0][d].len == 0) {
            let dims = dims.iter().map(|_| Dim::new(0, 0)).collect();
            return self.axes.push(Axis { len: 0, is_reduced: true, dims });
        }
        reduced.retain(|&d| dims[0][d].len > 1);
        let of_row = |operand: usize| distinct(reduced.iter().map(|&d| dims[operand][d]));
        let leader = inputs.rev().max_by_key(|&operand| of_row(operand)).unwrap_or(0);
        reduced.sort_by_key(|&d| Reverse(dims[leader][d].stride.unsigned_abs().wrapping_sub(1)));
        // Two dims with a kept one between them could merge in a batch of one, and not in a larger one.
        let are_together = |&a: &usize, &b: &usize| is_reduced[a.min(b)..a.max(b)].iter().all(|&is| is);
        for group in reduced.chunk_by(are_together).rev() {
            self.add_merged(group, dims, true);
        }
        if reduced.is_empty() {
            self.add_merged(&[], dims, true);
        }
    }

    /// Adds the dims `order`, which lists them outermost first, as few axes.
    fn add_merged(&mut self, order: &[usize], dims: &[Vec<Dim>], is_reduced: bool) {
        let mut lists: Vec<Vec<Dim>> =
            dims.iter().map(|dims| order.iter().map(|&d| dims[d]).collect()).collect();
        flatten_dims(&mut lists);
        for a in (0..lists[0].len()).rev() {
            let len = lists[0][a].len;
            let dims = lists.iter().map(|dims| if len > 1 { dims[a] } else { Dim::new(1, 0) }).collect();
            self.add(Axis { len, is_reduced, dims });
        }
    }

    /// An axis that is too long for 32-bit indices is split, if a power of two divides it. That leaves the tree of
    /// a sum as it was.
    fn add(&mut self, axis: Axis) {
        const LEAST_PART: usize = 1 << 10;
        let part = (1 << axis.len.trailing_zeros().min(usize::BITS - 1)).min(MOST_COUNTED / 2);
        if axis.len < MOST_COUNTED / 2 + 1 || part < LEAST_PART || axis.dims.iter().any(|dim| dim.shift != 0)
        {
            return self.axes.push(axis);
        }
        for (len, step) in [(part, 1), (axis.len / part, part as isize)] {
            let dims = axis.dims.iter().map(|dim| Dim::new(len, dim.stride * step)).collect();
            self.axes.push(Axis { len, dims, ..axis });
        }
    }

    /// The first reduced axis; the number of axes, if there is none.
    pub fn first_reduced(&self) -> usize {
        self.axes.iter().take_while(|axis| !axis.is_reduced).count()
    }

    /// The operands that have memory.
    pub fn stored(&self) -> impl Iterator<Item = usize> {
        (0..self.operands.len()).filter(|&operand| self.operands[operand].width > 0)
    }

    /// Those that steps on items load or store.
    pub fn of_items(&self) -> impl Iterator<Item = usize> {
        self.stored().filter(|&k| self.of_items >> k & 1 != 0)
    }

    /// The axis along which an operand's elements are nearest together.
    pub fn innermost(&self, operand: usize) -> Option<usize> {
        let stride = |&a: &usize| self.axes[a].stride(operand).unsigned_abs();
        (0..self.axes.len()).filter(|a| stride(a) > 0).min_by_key(stride)
    }

    /// The bytes of an operand that are not repeats of others.
    pub fn distinct_bytes(&self, operand: usize) -> usize {
        distinct(self.axes.iter().map(|axis| axis.dims[operand])).saturating_mul(self.operands[operand].width)
    }

    /// Whether an operand is broadcast, so that several threads may read one element.
    pub fn is_repeated(&self, operand: usize) -> bool {
        self.axes.iter().any(|axis| axis.len > 1 && axis.stride(operand) == 0)
    }

    /// The bytes that may be read of an operand, from the place that the axes count from.
    pub fn span(&self, operand: usize) -> Range<isize> {
        let reaches = self.axes.iter().map(|axis| axis.dims[operand].reach());
        let element = 0..self.operands[operand].width as isize;
        reaches.fold(element, |span, reach| span.start + reach.min(0)..span.end + reach.max(0))
    }
}

/// The elements that are not repeats of others.
fn distinct(dims: impl Iterator<Item = Dim>) -> usize {
    dims.filter(|dim| dim.stride != 0).fold(1, |count, dim| count.saturating_mul(dim.len))
}
