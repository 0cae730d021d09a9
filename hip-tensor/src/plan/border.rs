//! A pad whose borders come from its input, as copies between views of the input and of the output.
//!
//! Each padded dim is cut into a few segments, along which the input's index steps evenly. Reflecting `abcd` by 2
//! and 1 gives `cb|abcd|c`: three segments. Taking one segment of each dim gives one copy.

use kernels_hip::HT_CONCAT_INPUTS;

use super::problem::Operand;
use crate::layout::Dim;

/// NumPy's modes of these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Border {
    Edge,
    Reflect,
    Wrap,
}

/// Each concat is a launch, and their number triples with each padded dim. Past this many dims the plain copies,
/// which are batched, are taken without a search.
const MOST_CONCAT_DIMS: usize = 4;

/// A view of the output, and the view of the input that is copied to it.
type Part = [Operand; 2];

/// The output's indices from `start` on take the input's from `source` on, which change by `step`: 1, 0 or -1.
#[derive(Clone, Copy)]
struct Segment {
    start: usize,
    len: usize,
    source: usize,
    step: isize,
    /// It occurs this many times, `period` apart, so that wide borders need no more segments than narrow ones.
    copies: usize,
    period: usize,
}

impl Border {
    /// The copies that make the whole output. `before` has the padding before each dim.
    pub(super) fn parts(self, whole: Part, before: &[usize]) -> Vec<Part> {
        self.cut(whole.clone(), 0..whole[0].dims.len(), before)
    }

    /// The same as concats along the output's innermost padded dim, which write its sectors whole: each is a view
    /// of the output, and its inputs. `None` if there would be too many of either.
    pub(super) fn concats(self, whole: Part, before: &[usize]) -> Option<Vec<(Operand, Vec<Operand>)>> {
        let [output, input] = &whole;
        let padded = || (0..output.dims.len()).filter(|&d| output.dims[d].len > input.dims[d].len);
        let d = padded().min_by_key(|&d| output.dims[d].stride.unsigned_abs())?;
        let each_copy = |segment: Segment| {
            (0..segment.copies)
                .map(move |copy| Segment { start: segment.start + copy * segment.period, ..segment })
        };
        let most = HT_CONCAT_INPUTS as usize;
        let segments = self.segments(input.dims[d], before[d], output.dims[d].len);
        let mut segments: Vec<Segment> = segments.into_iter().flat_map(each_copy).take(most + 1).collect();
        segments.sort_unstable_by_key(|segment| segment.start);
        let concat = |[output, input]: Part| {
            let part = |segment: &Segment| {
                let begins = (0..input.dims.len()).map(|other| if other == d { segment.start } else { 0 });
                Operand {
                    begins: begins.collect(),
                    ..stepped(&input, d, segment.source, segment.len, segment.step)
                }
            };
            (output, segments.iter().map(part).collect())
        };
        let others = padded().filter(|&other| other != d);
        (segments.len() <= most && padded().count() <= MOST_CONCAT_DIMS)
            .then(|| self.cut(whole.clone(), others, before).into_iter().map(concat).collect())
    }

    /// Cuts along each of `dims`. A segment's copies become a further dim, after the others.
    fn cut(self, whole: Part, dims: impl Iterator<Item = usize>, before: &[usize]) -> Vec<Part> {
        let [outer, inner] = [0, 1].map(|operand| whole[operand].dims.clone());
        dims.filter(|&d| outer[d].len > inner[d].len).fold(vec![whole], |parts, d| {
            let segments = self.segments(inner[d], before[d], outer[d].len);
            let take =
                |[output, input]: &Part, &Segment { start, len, source, step, copies, period }: &Segment| {
                    let mut part = [stepped(output, d, start, len, 1), stepped(input, d, source, len, step)];
                    if copies > 1 {
                        part[0].dims.push(Dim::new(copies, period as isize * outer[d].stride));
                        part[1].dims.push(Dim::new(copies, 0));
                    }
                    part
                };
            parts.iter().flat_map(|part| segments.iter().map(|segment| take(part, segment))).collect()
        })
    }

    /// The segments of an output dim of length `total`, whose input `dim` begins at `before`.
    fn segments(self, dim: Dim, before: usize, total: usize) -> Vec<Segment> {
        let len = dim.len;
        let once = |start, len, source, step| Segment { start, len, source, step, copies: 1, period: 0 };
        let interior = once(before, len, 0, 1);
        let segments = match self {
            Self::Wrap => interior.recurring(len, total).into(),
            // Neither end is repeated, so the way back is shorter by 2.
            Self::Reflect if len > 1 => [interior, once(before + len, len - 2, len - 2, -1)]
                .map(|segment| segment.recurring(2 * len - 2, total))
                .concat(),
            _ => vec![once(0, before, 0, 0), interior, once(before + len, total - before - len, len - 1, 0)],
        };
        let is_there = |segment: &Segment| segment.len > 0 && segment.copies > 0;
        segments.into_iter().flat_map(|segment| segment.cut_at(dim.seam())).filter(is_there).collect()
    }
}

impl Segment {
    /// Itself every `period` throughout `0..total`: the part of one at the start, the whole ones, and the part of
    /// one at the end. Any of these may be empty.
    fn recurring(self, period: usize, total: usize) -> [Self; 3] {
        let first = self.start % period;
        let copies = (total + period).saturating_sub(first + self.len) / period;
        let last = first + copies * period;
        [
            Self { start: 0, ..self.skipping(period - first) },
            Self { start: first, copies, period, ..self },
            Self { start: last, len: total.saturating_sub(last), ..self },
        ]
    }

    /// Its two sides of the place where a roll of the input wraps round, which strides cannot cross.
    fn cut_at(self, seam: usize) -> [Self; 2] {
        let near = match self.step {
            1 if self.source < seam => seam - self.source,
            -1 if self.source >= seam => self.source - seam + 1,
            _ => self.len,
        };
        [Self { len: near.min(self.len), ..self }, self.skipping(near)]
    }

    /// Without its first `count` indices.
    fn skipping(self, count: usize) -> Self {
        let count = count.min(self.len);
        let source = self.source.wrapping_add_signed(count as isize * self.step);
        Self { start: self.start + count, len: self.len - count, source, ..self }
    }
}

/// Keeps `len` indices of dim `d`, `step` apart from `first` on.
fn stepped(operand: &Operand, d: usize, first: usize, len: usize, step: isize) -> Operand {
    let (mut part, dim) = (operand.clone(), operand.dims[d]);
    part.offset += dim.offset_of(first);
    part.dims[d] = Dim::new(len, if len > 1 { step * dim.stride } else { 0 });
    part
}
