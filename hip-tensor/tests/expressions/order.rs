//! The order of a sum: a row has the same bits alone and in any batch, at any alignment and under any tuning.

use fastrand::Rng;
use hip_tensor::{Compiling, DType, Dyn, Expr, Platform, Result, SharedView, Stream, Tensor};

use crate::{tunings, values};

type Formula = for<'a> fn(&'a SharedView<Dyn>, &'a SharedView<Dyn>, &[isize]) -> Expr<'a, Dyn>;

/// Each takes the data, weights that all rows share, and the dims of a row.
const FORMULAS: [(&str, Formula); 10] = [
    ("sum", |x, _, dims| x.sum(dims)),
    ("mean", |x, _, dims| x.mean(dims)),
    ("var", |x, _, dims| x.var(dims)),
    ("prod", |x, _, dims| (1 + x / 64).prod(dims)),
    ("dot product", |x, w, dims| (x * w).sum(dims)),
    ("logsumexp", |x, _, dims| x.logsumexp(dims)),
    ("softmax", |x, _, dims| x.softmax(dims)),
    ("log_softmax", |x, _, dims| x.log_softmax(dims)),
    ("rms_norm", |x, w, dims| x.rms_norm(dims, w, 1e-6)),
    ("layer_norm", |x, w, dims| x.layer_norm(dims, w, w, 1e-6)),
];

/// From 1 to `most`, with each order of magnitude as likely as another.
fn length(rng: &mut Rng, most: usize) -> usize {
    let len = ((most + 1) as f64).powf(rng.f64()) as usize;
    (if rng.u8(..3) == 0 { len.next_power_of_two() } else { len }).clamp(1, most.max(1))
}

/// Of many sizes and both signs, so that nearly every addition rounds.
fn terms(rng: &mut Rng, count: usize) -> Vec<f32> {
    (0..count).map(|_| (rng.f32() - 0.5) * (1 << rng.u32(..5)) as f32).collect()
}

fn uploaded(stream: &Stream, terms: &[f32], dtype: DType, shape: &[usize]) -> Result<SharedView<Dyn>> {
    let mut tensor = stream.zeros_dyn(dtype, shape)?;
    stream.cast(&stream.upload(terms, shape)?, &mut tensor)?;
    Ok(tensor.into_shared())
}

/// A tensor of `shape` that starts at any element of its buffer, and whose last dim may be padded.
fn anywhere(
    rng: &mut Rng,
    stream: &Stream,
    dtype: DType,
    shape: &[usize],
    may_pad: bool,
) -> Result<SharedView<Dyn>> {
    let (mut padded, last) = (shape.to_vec(), shape.len() - 1);
    padded[last] += if may_pad && rng.bool() { rng.usize(..9) } else { 0 };
    let (start, len) = (if rng.bool() { 0 } else { rng.usize(..17) }, padded.iter().product::<usize>());
    let buffer = stream.full_dyn(dtype, [start + len], 0.375)?.into_shared();
    buffer.slice(0, start..)?.reshape(padded)?.slice(last, ..shape[last])
}

/// A row of one to three dims, and the place of the batch's dim among them.
struct Row {
    lens: Vec<usize>,
    batch_dim: usize,
    dtype: DType,
    /// A narrower result hides most changes of order, but may have a kernel of its own.
    result: DType,
    data: Vec<f32>,
    weights: Vec<f32>,
}

impl Row {
    fn random(rng: &mut Rng) -> Self {
        let mut left = if rng.u8(..6) == 0 { 150_000 } else { 6000 };
        let mut lens = vec![0; rng.choice([1, 1, 1, 2, 2, 3]).unwrap()];
        for len in &mut lens {
            *len = length(rng, left).max(length(rng, left));
            left /= *len;
        }
        rng.shuffle(&mut lens);
        let dtype = rng.choice([DType::F32, DType::F32, DType::BF16, DType::F16, DType::F64]).unwrap();
        let result = if dtype.size() == 2 && rng.bool() { DType::F32 } else { dtype };
        let [data, weights] = [(); 2].map(|()| terms(rng, lens.iter().product()));
        Self { batch_dim: rng.usize(..=lens.len()), lens, dtype, result, data, weights }
    }

    fn shape(&self, batch: usize) -> Vec<usize> {
        [&self.lens[..self.batch_dim], &[batch], &self.lens[self.batch_dim..]].concat()
    }

    /// The bytes of its result, as some member of a batch.
    fn result(&self, rng: &mut Rng, stream: &Stream, formula: Formula, batch: usize) -> Result<Vec<u8>> {
        let (shape, member) = (self.shape(batch), rng.usize(..batch));
        let dims: Vec<_> =
            (0..shape.len()).filter(|&dim| dim != self.batch_dim).map(|dim| dim as isize).collect();
        let [row, weights] =
            [&self.data, &self.weights].map(|terms| uploaded(stream, terms, self.dtype, &self.shape(1)));
        // Padding would change the strides of a row of several dims, on which the order may depend.
        let x = anywhere(rng, stream, self.dtype, &shape, self.lens.len() == 1)?;
        stream.copy(&row?, &mut x.slice(self.batch_dim, member..=member)?)?;
        let weights = weights?;
        let y: Tensor<Dyn> = stream.eval(formula(&x, &weights, &dims).to_dtype(self.result))?;
        stream.download_bytes(&y.select(self.batch_dim, member)?)
    }
}

fn check_batches(compiling: Compiling, rows: u64) -> Result<()> {
    let streams = tunings::streams();
    streams[1..].iter().for_each(|(_, stream)| stream.device().set_compiling(compiling));
    let most_elements =
        if streams[0].1.device().info().platform == Platform::Cpu { 1 << 17 } else { 1 << 23 };
    for seed in 0..rows {
        let rng = &mut Rng::with_seed(seed);
        let (row, (name, formula)) = (Row::random(rng), FORMULAS[seed as usize % FORMULAS.len()]);
        let alone = row.result(rng, &streams[0].1, formula, 1)?;
        for _ in 0..4 {
            let (tuning, stream) = &streams[rng.usize(..streams.len())];
            let batch = length(rng, (most_elements / row.data.len()).max(3));
            assert!(
                row.result(rng, stream, formula, batch)? == alone,
                "seed {seed}: {name} of {} differs in shape {:?} with the batch at dim {}, under the tuning `{tuning}`",
                row.dtype,
                row.shape(batch),
                row.batch_dim
            );
        }
    }
    Ok(())
}

#[test]
fn a_row_has_the_same_bits_in_any_batch() -> Result<()> {
    check_batches(Compiling::Never, 500)
}

#[test]
fn a_row_has_the_same_bits_when_compiled() -> Result<()> {
    check_batches(Compiling::Always, 20)
}

/// The tree that the manual describes: neighbours first, then neighbouring pairs, and so on.
fn tree(terms: &[f32]) -> f32 {
    match terms {
        [term] => *term,
        _ => tree(
            &terms
                .chunks(2)
                .map(|pair| pair.iter().copied().reduce(|a, b| a + b).unwrap())
                .collect::<Vec<_>>(),
        ),
    }
}

#[test]
fn a_sum_over_one_dim_is_the_manuals_tree_whatever_its_stride() -> Result<()> {
    let streams = tunings::streams();
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let (len, (tuning, stream)) = (length(rng, 300_000), &streams[rng.usize(..streams.len())]);
        let rows = length(rng, (100_000 / len).max(2));
        let data = terms(rng, rows * len);
        let wanted: Vec<f32> = data.chunks(len).map(tree).collect();
        let x = stream.upload(&data, [rows, len])?;
        let (columns, backwards) =
            (stream.contiguous(&x.transpose(0, 1)?)?, stream.contiguous(&x.flip([1])?)?);
        let what = format!("seed {seed}: {rows} rows of {len}, under the tuning `{tuning}`");
        assert!(values(stream, x.sum([1])) == wanted, "{what}");
        assert!(values(stream, columns.sum([0])) == wanted, "{what}, as columns");
        assert!(values(stream, backwards.flip([1])?.sum([1])) == wanted, "{what}, flipped");
    }
    Ok(())
}
