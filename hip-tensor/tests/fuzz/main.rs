//! Random operations on random views, against a reference that takes one element at a time.
//!
//! `HIP_TENSOR_FUZZ_CASES` sets the number of cases, and `HIP_TENSOR_FUZZ_SEED` the seed of the first.
//! `HIP_TENSOR_FUZZ_ELEMENTS` sets about the most elements in an operand. A seed repeats a case only with the same.

mod arithmetic;
mod expressions;
mod formats;
mod layouts;
#[path = "../reference/maths.rs"]
mod maths;
mod moves;
#[path = "../reference/mod.rs"]
mod reference;
mod rows;
#[path = "../reference/tunings.rs"]
mod tunings;
mod views;

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use hip_tensor::{DType, Device, Op, Platform, Stream};
use views::Operand;

/// One case's source of randomness, and its stream.
struct Case<'a> {
    rng: Rng,
    stream: &'a Stream,
    /// About the most elements in an operand.
    limit: usize,
}

impl Case<'_> {
    fn dtype(&mut self, allowed: impl Fn(DType) -> bool) -> DType {
        self.rng
            .choice(DType::ALL.iter().copied().filter(|&dtype| allowed(dtype)).collect::<Vec<_>>())
            .unwrap()
    }

    fn shape(&mut self, max_rank: usize) -> Vec<usize> {
        views::shape(&mut self.rng, max_rank, self.limit)
    }

    fn input(&mut self, dtype: DType, shape: &[usize]) -> Operand {
        Operand::new(&mut self.rng, self.stream, dtype, shape, true)
    }

    fn output(&mut self, dtype: DType, shape: &[usize]) -> Operand {
        Operand::new(&mut self.rng, self.stream, dtype, shape, false)
    }

    /// Runs it, and returns what a failure should print.
    fn run(&self, op: hip_tensor::Result<Op>) -> String {
        let op = op.unwrap();
        self.stream.run(&op).unwrap();
        format!("{op:?}\n{}", self.stream.prepare(&op).unwrap())
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

/// About the most elements in an operand. The smallest cases have a 128th of that.
fn largest(default: u64) -> usize {
    setting("HIP_TENSOR_FUZZ_ELEMENTS", default).max(128) as usize
}

fn for_each_seed(default_count: u64, mut check: impl FnMut(Rng)) {
    let first = setting("HIP_TENSOR_FUZZ_SEED", 0);
    for seed in first..first + setting("HIP_TENSOR_FUZZ_CASES", default_count) {
        assert!(
            catch_unwind(AssertUnwindSafe(|| check(Rng::with_seed(seed)))).is_ok(),
            "the case with seed {seed} failed"
        );
    }
}

/// `count` is how many cases to run by default on the CPU.
fn fuzz(count: u64, checks: &[fn(&mut Case)]) {
    let stream = Device::best().unwrap().stream().unwrap();
    // A GPU takes the tile kernel only for larger outputs.
    let (elements, count) = if stream.device().info().platform == Platform::Cpu {
        (1 << 14, count)
    } else {
        (1 << 20, count / 5)
    };
    for_each_seed(count, |mut rng| {
        let (check, limit) = (*rng.choice(checks).unwrap(), largest(elements) >> rng.u32(0..8));
        check(&mut Case { rng, stream: &stream, limit });
    });
}

#[test]
fn moves_agree_with_the_reference() {
    use moves::*;
    fuzz(
        3000,
        &[
            copy,
            copy,
            copy,
            reshape,
            flat_roll,
            join,
            pad,
            extend,
            repeat,
            meshgrid,
            index,
            batch,
            narrow_parts,
        ],
    );
}

#[test]
fn every_plan_of_the_row_kernels_agrees_with_the_reference() {
    let streams = tunings::streams();
    for_each_seed(3000, |mut rng| {
        // A case runs several plans on large operands, so only some seeds have one.
        if rng.u8(..8) > 0 {
            return;
        }
        let (check, (_, stream)) =
            (rng.choice([rows::indexed, rows::parts]).unwrap(), rng.choice(&streams).unwrap());
        check(&mut Case { limit: 1 << rng.u32(9..17), rng, stream });
    });
}

#[test]
fn arithmetic_agrees_with_the_reference() {
    use arithmetic::*;
    fuzz(3000, &[set, blend, blend, cast, cast, affine, scatter]);
}

#[test]
fn formats_are_the_same_on_any_views() {
    fuzz(500, &[formats::quantize, formats::dequantize]);
}
