//! Layouts: where each element of a view lies in its buffer. Nothing here knows of devices.

mod conflict;
mod descriptor;
mod flatten;
mod overlap;
mod reshape;
mod views;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;

pub(crate) use conflict::{Touched, find_conflict};
pub use descriptor::Descriptor;
pub use flatten::flatten;
pub(crate) use flatten::flatten_dims;
pub(crate) use overlap::Footprint;
pub(crate) use reshape::common_dims;

use crate::Result;
use crate::error::{error, require};

/// The most dims that a layout can have.
pub const MAX_RANK: usize = kernels_hip::HT_MAX_RANK as usize;

/// One dim of a layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dim {
    pub len: usize,
    pub stride: isize,
    /// Index `i` is stored at index `(i + shift) % len`.
    pub shift: usize,
}

impl Dim {
    pub const UNIT: Self = Self::new(1, 1);

    pub const fn new(len: usize, stride: isize) -> Self {
        Self { len, stride, shift: 0 }
    }

    /// The distance from the first stored element to the last.
    pub fn reach(self) -> isize {
        self.len.saturating_sub(1) as isize * self.stride
    }

    /// The distance from the first stored element to element `index`.
    pub fn offset_of(self, index: usize) -> isize {
        ((index + self.shift) % self.len) as isize * self.stride
    }

    /// The dim reversed. The caller must move the layout's offset by [`Dim::reach`], to the other end.
    pub fn flipped(self) -> Self {
        if self.len < 2 {
            return self;
        }
        Self { len: self.len, stride: -self.stride, shift: (self.len - self.shift) % self.len }
    }

    /// The index that is stored first, where a roll wraps round to the start. With no roll it is `len`.
    pub fn seam(self) -> usize {
        self.len - self.shift
    }
}

/// Up to 8 lengths, a signed stride for each, and an offset, all in elements. It may also be rolled.
///
/// Every element of a layout has a position from 0 to `isize::MAX`. An empty layout has no elements, so its
/// strides and offset are 0.
///
/// ```
/// # use hip_tensor::Layout;
/// let layout = Layout::packed([2, 3])?.transpose(0, 1)?;
/// assert_eq!((layout.shape(), layout.strides()), (&[3, 2][..], &[1, 3][..]));
/// assert_eq!(layout.positions().collect::<Vec<_>>(), [0, 3, 1, 4, 2, 5]);
/// # Ok::<(), hip_tensor::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Layout {
    rank: usize,
    offset: usize,
    /// Element `i` of the row-major sequence is stored as element `(i + flat_shift) % len`.
    flat_shift: usize,
    /// Whether any shift is other than 0, kept so that each call need not look through them.
    is_rolled: bool,
    lens: [usize; MAX_RANK],
    strides: [isize; MAX_RANK],
    shifts: [usize; MAX_RANK],
}

impl Layout {
    /// Shape `[0]`.
    pub(crate) const EMPTY: Self = Self {
        rank: 1,
        offset: 0,
        flat_shift: 0,
        is_rolled: false,
        lens: [0; MAX_RANK],
        strides: [0; MAX_RANK],
        shifts: [0; MAX_RANK],
    };

    /// The row-major layout of `shape`, with no gaps.
    pub fn packed(shape: impl AsRef<[usize]>) -> Result<Self> {
        let shape = shape.as_ref();
        require_rank("layout", shape.len())?;
        let dims = shape.iter().enumerate().map(|(dim, &len)| {
            // If this stride overflows, so does the number of elements, which `checked` refuses.
            Dim::new(len, wrapping_product(&shape[dim + 1..]) as isize)
        });
        Self::checked("layout", dims, 0)
    }

    /// A layout with the caller's own strides and offset, as in a MIOpen descriptor.
    pub fn strided(shape: impl AsRef<[usize]>, strides: impl AsRef<[isize]>, offset: usize) -> Result<Self> {
        let (shape, strides) = (shape.as_ref(), strides.as_ref());
        require!(
            shape.len() == strides.len(),
            InvalidArgument,
            "strided",
            "shape {shape:?} has strides {strides:?}"
        );
        let dims = shape.iter().zip(strides).map(|(&len, &stride)| Dim::new(len, stride));
        Self::checked("strided", dims, offset)
    }

    /// Checks the rank, the number of elements, and that every position is from 0 to `isize::MAX`. All lengths
    /// and strides that come from a user pass through here.
    fn checked(
        operation: &'static str,
        dims: impl Iterator<Item = Dim> + Clone,
        offset: usize,
    ) -> Result<Self> {
        let shape = || dims.clone().map(|dim| dim.len).collect::<Vec<_>>();
        require_rank(operation, dims.clone().count())?;

        let is_empty = dims.clone().any(|dim| dim.len == 0);
        let count = dims
            .clone()
            .try_fold(isize::from(!is_empty), |count, dim| count.checked_mul(dim.len.try_into().ok()?));
        require!(count.is_some(), Overflow, operation, "shape {:?} has too many elements", shape());

        let layout = Self::from_dims(dims, offset);
        let (mut first, mut last) = (layout.offset as i128, layout.offset as i128);
        for dim in layout.dims() {
            let reach = dim.len.saturating_sub(1) as i128 * dim.stride as i128;
            *(if reach < 0 { &mut first } else { &mut last }) += reach;
        }
        require!(
            last - first.min(0) < isize::MAX as i128,
            Overflow,
            operation,
            "the span of {layout:?} is too large"
        );
        require!(
            first >= 0,
            OutOfBounds,
            operation,
            "{layout:?} reaches position {first}, before its buffer"
        );
        Ok(layout)
    }

    /// Checks nothing, so the dims must name only elements of a layout that has been checked.
    fn from_dims(dims: impl IntoIterator<Item = Dim>, offset: usize) -> Self {
        let mut layout = Self { rank: 0, offset, ..Self::EMPTY };
        for (d, dim) in dims.into_iter().enumerate() {
            (layout.lens[d], layout.strides[d], layout.shifts[d]) = (dim.len, dim.stride, dim.shift);
            layout.is_rolled |= dim.shift != 0;
            layout.rank = d + 1;
        }
        if layout.is_empty() {
            return Self { rank: layout.rank, lens: layout.lens, ..Self::EMPTY };
        }
        layout
    }

    /// The same lengths and strides, from another offset.
    pub fn with_offset(&self, offset: usize) -> Result<Self> {
        Ok(Self { offset: Self::checked("offset", self.dims(), offset)?.offset, ..*self })
    }

    /// Whether the two differ at most in their offsets.
    #[inline]
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let is_same = |d: usize| self.lens[d] == other.lens[d] && self.strides[d] == other.strides[d];
        (self.rank, self.is_rolled) == (other.rank, other.is_rolled)
            && (0..self.rank.min(MAX_RANK)).all(is_same)
            && (!self.is_rolled || (self.shifts, self.flat_shift) == (other.shifts, other.flat_shift))
    }

    /// Hashes all that [`Layout::is_like`] compares. A new field does not compile until it is named here.
    #[inline]
    pub(crate) fn hash_without_offset(&self, state: &mut impl Hasher) {
        let Self { rank, offset: _, flat_shift, is_rolled, lens, strides, shifts } = self;
        state.write(&[*rank as u8, u8::from(*is_rolled)]);
        for (&len, &stride) in lens.iter().zip(strides).take(*rank) {
            Hash::hash_slice(&[len, stride as usize], state);
        }
        if *is_rolled {
            (flat_shift, &shifts[..*rank]).hash(state);
        }
    }

    /// The number of dims.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The length of each dim.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.lens[..self.rank]
    }

    /// The stride of each dim.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides[..self.rank]
    }

    /// The position that the strides count from.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        wrapping_product(self.shape())
    }

    /// Whether some length is 0.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.shape().contains(&0)
    }

    /// Whether it has a roll, which strides alone do not describe.
    #[inline]
    pub fn is_rolled(&self) -> bool {
        self.is_rolled
    }

    /// Whether the elements lie in row-major order with no gaps.
    pub fn is_contiguous(&self) -> bool {
        let mut dims = self.dims().rev().filter(|dim| dim.len != 1);
        let next_stride =
            |expected: isize, dim: Dim| (dim.stride == expected).then(|| expected * dim.len as isize);
        self.is_empty() || !self.is_rolled && dims.try_fold(1, next_stride).is_some()
    }

    /// The positions from its lowest element to its highest.
    pub fn span(&self) -> Range<usize> {
        let reaches = || self.dims().map(Dim::reach);
        let below: isize = reaches().filter(|&reach| reach < 0).sum();
        let above: isize = reaches().filter(|&reach| reach > 0).sum();
        self.moved(below)..self.moved(above) + usize::from(!self.is_empty())
    }

    /// The position of each element, in row-major order.
    pub fn positions(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        let layout = *self;
        (0..self.len()).map(move |element| layout.position(element))
    }

    /// The position of one element of the row-major sequence.
    pub(crate) fn position(&self, element: usize) -> usize {
        let mut rest = (element + self.flat_shift) % self.len();
        self.dims().rev().fold(self.offset, |position, dim| {
            let index = rest % dim.len;
            rest /= dim.len;
            position.wrapping_add_signed(dim.offset_of(index))
        })
    }

    #[inline]
    pub(crate) fn shifts(&self) -> &[usize] {
        &self.shifts[..self.rank]
    }

    #[inline]
    pub(crate) fn flat_shift(&self) -> usize {
        self.flat_shift
    }

    #[inline]
    pub(crate) fn dim(&self, d: usize) -> Dim {
        Dim { len: self.lens[d], stride: self.strides[d], shift: self.shifts[d] }
    }

    #[inline]
    pub(crate) fn dims(&self) -> impl DoubleEndedIterator<Item = Dim> + ExactSizeIterator + Clone {
        (0..self.rank).map(|d| self.dim(d))
    }

    /// The position `distance` from the offset.
    fn moved(&self, distance: isize) -> usize {
        self.offset.wrapping_add_signed(distance)
    }

    /// Refuses a layout with a flat roll, which can only be copied.
    #[inline]
    pub(crate) fn require_no_flat_roll(&self, operation: &'static str) -> Result<()> {
        require!(
            self.flat_shift == 0,
            NeedsContiguous,
            operation,
            "a flat roll can only be copied; make the view contiguous first"
        );
        Ok(())
    }
}

#[inline]
fn require_rank(operation: &'static str, rank: usize) -> Result<()> {
    require!(rank <= MAX_RANK, RankTooHigh, operation, "the shape has {rank} dims; the limit is {MAX_RANK}");
    Ok(())
}

/// The number of elements. A valid shape such as `[2^62, 2^62, 0]` overflows on the way, and still gives 0.
#[inline]
fn wrapping_product(lens: &[usize]) -> usize {
    lens.iter().fold(1, |product, &len| product.wrapping_mul(len))
}

/// A dim, or an index that may count from the end, as any integer type: `-1` and `x.rank() - 1` both serve.
pub trait SignedIndex: TryInto<isize> + Copy + fmt::Display {}
impl<I: TryInto<isize> + Copy + fmt::Display> SignedIndex for I {}

/// Resolves a dim that may count from the end, among `rank` dims.
#[inline]
pub(crate) fn resolve_dim(operation: &'static str, dim: impl SignedIndex, rank: usize) -> Result<usize> {
    let signed = dim.try_into().unwrap_or(isize::MAX);
    let resolved = if signed < 0 { rank.wrapping_add_signed(signed) } else { signed as usize };
    (resolved < rank)
        .then_some(resolved)
        .ok_or_else(|| error!(InvalidDim, operation, "dim {dim} is out of range for {rank} dims"))
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "shape {:?} with strides {:?} and offset {}", self.shape(), self.strides(), self.offset)?;
        if self.is_rolled {
            write!(f, ", rolled back by {:?}", self.shifts())?;
        }
        if self.flat_shift != 0 {
            write!(f, " and by {} in all", self.flat_shift)?;
        }
        Ok(())
    }
}
