//! Random chains of views, each beside a plain list of the elements that it should hold.

use fastrand::Rng;
use hip_tensor::{DType, Dyn, Layout, MAX_RANK, Platform, SharedView, Stream};

/// A shape, and a number for each element in row-major order.
#[derive(Clone)]
pub struct Array {
    pub shape: Vec<usize>,
    pub items: Vec<usize>,
}

impl Array {
    pub fn from_fn(shape: &[usize], mut item: impl FnMut(&[usize]) -> usize) -> Self {
        let mut index = vec![0; shape.len()];
        let next = |_| {
            let value = item(&index);
            for (i, &len) in index.iter_mut().zip(shape).rev() {
                *i = if *i + 1 == len { 0 } else { *i + 1 };
                if *i > 0 {
                    break;
                }
            }
            value
        };
        Self { shape: shape.to_vec(), items: (0..shape.iter().product()).map(next).collect() }
    }

    /// The item whose index along each dim is `index(dim)`.
    pub fn at(&self, index: impl Fn(usize) -> usize) -> usize {
        self.items[self.shape.iter().enumerate().fold(0, |flat, (dim, len)| flat * len + index(dim))]
    }

    pub fn broadcast(&self, shape: &[usize]) -> Self {
        if shape == self.shape {
            return self.clone();
        }
        let added = shape.len() - self.shape.len();
        Self::from_fn(shape, |index| self.at(|dim| index[added + dim] % self.shape[dim]))
    }

    /// Takes index `source(i)` of `dim` for each `i` below `len`.
    pub fn along(&self, dim: usize, len: usize, source: impl Fn(usize) -> usize) -> Self {
        let mut shape = self.shape.clone();
        shape[dim] = len;
        Self::from_fn(&shape, |index| self.at(|d| if d == dim { source(index[d]) } else { index[d] }))
    }
}

/// Lengths of every kind, with at most about `limit` elements.
pub fn shape(rng: &mut Rng, max_rank: usize, limit: usize) -> Vec<usize> {
    let rank = rng.usize(0..=max_rank).min(rng.usize(1..=MAX_RANK));
    let mut left = limit;
    let mut shape: Vec<usize> = (0..rank)
        .map(|_| {
            let len = match rng.u8(0..100) {
                0 => 0,
                1..30 => rng.usize(1..=4),
                30..55 => 1 << rng.u32(1..=7),
                55..85 => rng.usize(2..=40),
                _ => rng.usize(1..=left),
            };
            let len = len.min(left);
            left /= len.max(1);
            len
        })
        .collect();
    rng.shuffle(&mut shape);
    shape
}

/// The view that a new tensor has.
pub fn packed(shape: &[usize]) -> (Layout, Array) {
    let layout = Layout::packed(shape).unwrap();
    (layout, Array { shape: shape.to_vec(), items: (0..layout.len()).collect() })
}

/// A view of `shape`, as the library's layout and as the positions that it should have.
pub fn chain(rng: &mut Rng, shape: &[usize], is_input: bool) -> (Layout, Array) {
    let rank = shape.len();
    let mut order: Vec<usize> = (0..rank).collect();
    if rng.bool() {
        rng.shuffle(&mut order);
    }
    // For each dim of the packed buffer: its length in the view, and the start, step and slack of its slice.
    let mut cuts = vec![[0; 4]; rank];
    let (odds_of_slice, odds_of_broadcast) = (rng.usize(2..20), rng.usize(3..30));
    for (&len, &dim) in shape.iter().zip(&order) {
        let len = if is_input && rng.usize(..odds_of_broadcast) == 0 { 1 } else { len };
        let is_sliced = rng.usize(..odds_of_slice.max(rank)) == 0;
        cuts[dim] = if is_sliced {
            [len, rng.usize(..4), rng.usize(..3).max(rng.usize(1..3)), rng.usize(..4)]
        } else {
            [len, 0, 1, 0]
        };
    }
    let base: Vec<usize> = cuts.iter().map(|[len, start, step, slack]| start + len * step + slack).collect();
    let (mut layout, mut array) = packed(&base);

    for (dim, &[len, start, step, _]) in cuts.iter().enumerate() {
        layout = layout.slice_step(dim as isize, start..start + len * step, step).unwrap();
        if len != array.shape[dim] {
            array = array.along(dim, len, |i| start + i * step);
        }
        for _ in 0..2 {
            if is_input && rng.u8(..12) == 0 {
                let shift = if rng.bool() { rng.i64(..) } else { rng.i64(-3..=3) * 16 };
                layout = layout.roll([shift], [dim as isize - rank as isize]).unwrap();
                array = array
                    .along(dim, len, |i| (i as i128 - i128::from(shift)).rem_euclid(len as i128) as usize);
            }
            if rng.u8(..10) == 0 {
                layout = layout.flip([dim as isize]).unwrap();
                array = array.along(dim, len, |i| len - 1 - i);
            }
        }
    }
    layout = layout.permute(order.iter().map(|&dim| dim as isize).collect::<Vec<_>>()).unwrap();
    let permuted = Array::from_fn(layout.shape(), |index| {
        array.at(|dim| index[order.iter().position(|&d| d == dim).unwrap()])
    });
    (layout.broadcast(shape).unwrap(), permuted.broadcast(shape))
}

/// A view on the device, and what its buffer should hold.
pub struct Operand {
    pub view: SharedView<Dyn>,
    pub positions: Array,
    pub bytes: Vec<u8>,
    whole: SharedView<Dyn>,
    /// On the CPU the buffer is this allocation, whose end a sanitizer guards.
    _memory: Vec<u8>,
}

impl Operand {
    /// The buffer ends where the view does, and starts at any multiple of the element size.
    pub fn new(rng: &mut Rng, stream: &Stream, dtype: DType, shape: &[usize], is_input: bool) -> Self {
        let view = chain(rng, shape, is_input);
        let margin = if rng.bool() { 0 } else { rng.usize(..32) };
        Self::filled(stream, dtype, view, margin, |bytes| rng.fill(bytes))
    }

    /// The buffer has `margin` elements before the view's first, and `fill` writes all of it.
    pub fn filled(
        stream: &Stream,
        dtype: DType,
        (layout, mut positions): (Layout, Array),
        margin: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Self {
        let span = layout.span();
        let layout = layout.with_offset(layout.offset() - span.start + margin).unwrap();
        positions.items.iter_mut().for_each(|position| *position = *position - span.start + margin);

        let mut bytes = vec![0; (span.len() + margin) * dtype.size()];
        fill(&mut bytes);
        Self::holding(stream, dtype, layout, positions, bytes)
    }

    /// The same view of the same contents, on the device of `stream`.
    pub fn twin(&self, stream: &Stream) -> Self {
        let Self { view, positions, bytes, .. } = self;
        Self::holding(stream, view.dtype(), *view.layout(), positions.clone(), bytes.clone())
    }

    fn holding(stream: &Stream, dtype: DType, layout: Layout, positions: Array, bytes: Vec<u8>) -> Self {
        let (count, mut memory) = (bytes.len() / dtype.size(), bytes.clone());
        let whole = if stream.device().info().platform == Platform::Cpu
            && memory.as_ptr().addr().is_multiple_of(16)
        {
            // SAFETY: the memory lives as long as the view, and only this stream uses it.
            unsafe {
                SharedView::from_raw_parts(
                    stream.device(),
                    memory.as_mut_ptr().cast(),
                    dtype,
                    Layout::packed([count]).unwrap(),
                )
            }
        } else {
            stream.upload_bytes(&bytes, dtype, [count]).map(|tensor| tensor.into_shared())
        };
        let whole = whole.unwrap();
        Self { view: whole.with_layout(layout).unwrap(), positions, bytes, whole, _memory: memory }
    }

    pub fn element(&self, position: usize) -> &[u8] {
        let size = self.view.dtype().size();
        &self.bytes[position * size..][..size]
    }

    /// Notes what element `i` of the view should now be.
    pub fn expect(&mut self, i: usize, element: &[u8]) {
        self.bytes[self.positions.items[i] * element.len()..][..element.len()].copy_from_slice(element);
    }

    /// What the whole buffer holds on the device.
    pub fn download(&self, stream: &Stream) -> Vec<u8> {
        stream.download_bytes(&self.whole).unwrap()
    }

    /// Whether the whole buffer, in the view and outside it, is as expected.
    pub fn agrees(&self, stream: &Stream, same: impl Fn(&[u8], &[u8]) -> bool) -> bool {
        let (got, size) = (self.download(stream), self.view.dtype().size());
        got == self.bytes
            || got.chunks(size).zip(self.bytes.chunks(size)).all(|(got, wanted)| same(got, wanted))
    }
}
