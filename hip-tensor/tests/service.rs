//! A program that runs for long, with ever new shapes and expressions, takes no more memory as it goes on.
//!
//! It has a process to itself, since it counts all of the heap.

use std::alloc::System;

use cap::Cap;
use fastrand::Rng;
use hip_tensor::{Cast, DType, Device, Dyn, Expr, IntoExpr, Op, Result, Stream, Tensor};
use serial_test::serial;

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

const TYPES: [DType; 6] = [DType::F32, DType::F16, DType::BF16, DType::F8E4M3, DType::I32, DType::F64];
const UNARY: [&str; 8] = ["neg", "abs", "relu", "exp", "tanh", "sqrt", "floor", "silu"];
const BINARY: [&str; 6] = ["add", "sub", "mul", "div", "minimum", "maximum"];
const REDUCTIONS: [&str; 5] = ["sum", "max", "mean", "argmax", "softmax"];
/// The calls that [`serve`] makes, at least.
const CALLS_PER_REQUEST: usize = 5;

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn expression<'a>(rng: &mut Rng, x: &'a Tensor<Dyn>, y: &'a Tensor<Dyn>) -> Expr<'a, Dyn> {
    let mut value = x.into_expr();
    for _ in 0..rng.usize(1..8) {
        let other = if rng.bool() { y.into_expr() } else { x * rng.f64() };
        value = match rng.bool() {
            true => Expr::call(pick(rng, &UNARY), [value], []),
            false => Expr::call(pick(rng, &BINARY), [value, other], []),
        };
    }
    if rng.bool() { Expr::call(pick(rng, &REDUCTIONS), [value], [rng.isize(0..3)]) } else { value }
}

/// One request, whose shapes, types and expression have seldom been seen before.
fn serve(rng: &mut Rng, streams: &[Stream]) -> Result<()> {
    let (s, other) = (rng.choice(streams).unwrap(), rng.choice(streams).unwrap());
    let shape = [rng.usize(1..6), rng.usize(1..40), rng.usize(1..100)];
    let x = s.full_dyn(pick(rng, &TYPES), shape, 1)?;
    let turned = other.to_dtype(Cast::default(), &x.flip([rng.isize(0..3)])?, pick(rng, &TYPES))?;
    let mut y = s.eval(expression(rng, &x, &turned))?;
    let joined = other.cat(&[&y, &y], rng.isize(0..3))?;
    let picked = s.contiguous(&joined.permute([2, 0, 1])?)?;
    match rng.usize(..32) {
        0 => s.replay(&s.capture(|recorder| recorder.update(&mut y, |y| y * 2))?),
        1 => s.prepare(&Op::set(0, &mut y)?).map(drop),
        2 => s.index_select(&picked, 0, &s.upload(&[0u32], [1])?).map(drop),
        3 => s.device().stream()?.download_bytes(&picked).map(drop),
        4 => {
            assert!(s.eval(x.sum([7])).is_err(), "there is no dim 7");
            Ok(())
        }
        5..9 => other.download_bytes(&picked).map(drop),
        _ => Ok(()),
    }
}

/// The most that the heap and the device hold in each fifth of a run of so many calls.
fn peaks(calls: usize) -> Result<[[usize; 2]; 5]> {
    let device = Device::best()?;
    let (mut rng, streams, mut peaks) =
        (Rng::with_seed(1), [device.stream()?, device.stream()?], [[0; 2]; 5]);
    for [heap, on_device] in &mut peaks {
        for _ in 0..calls / 5 / CALLS_PER_REQUEST {
            serve(&mut rng, &streams)?;
            let stats = device.memory_stats();
            assert_eq!(stats.used_bytes, 0, "every tensor has been dropped");
            (*heap, *on_device) = (HEAP.allocated().max(*heap), stats.cached_bytes.max(*on_device));
        }
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let resident = status.lines().find(|line| line.starts_with("VmRSS")).unwrap_or_default();
        println!("{device}: heap {} kB, device {} kB, {resident}", *heap >> 10, *on_device >> 10);
    }
    Ok(peaks)
}

/// This is just long enough to fill the caches of plans and programs, so it only holds the heap to their limit.
#[test]
#[serial]
fn a_short_service_stays_within_its_caches() -> Result<()> {
    let [.., [heap, on_device]] = peaks(20_000)?;
    assert!(heap < 48 << 20 && on_device < 8 << 20, "{heap} and {on_device} bytes");
    Ok(())
}

#[test]
#[serial]
#[ignore = "takes minutes"]
fn a_million_calls_leave_memory_flat() -> Result<()> {
    let peaks = peaks(1_000_000)?;
    let (early, late) = peaks.split_at(2);
    for kind in 0..2 {
        let most = |part: &[[usize; 2]]| part.iter().map(|peak| peak[kind]).max().unwrap();
        // A later request may be a little larger than any before it. A leak of two bytes a call would exceed this.
        assert!(most(late) <= most(early) + (1 << 20), "{peaks:?}");
    }
    Ok(())
}
