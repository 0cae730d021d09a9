//! Many threads on several streams, sharing tensors. `HIP_TENSOR_STRESS_SECONDS` makes it go on for longer.

use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{env, thread};

use hip_tensor::{BinaryOp, Device, ErrorKind, Factors, Result, Stream};
use serial_test::serial;

const THREADS: usize = 16;
const STREAMS: usize = 8;
const SIDE: usize = 192;

#[test]
fn handles_cross_threads() {
    use hip_tensor::*;
    fn shared<T: Send + Sync>() {}
    shared::<(Device, Stream, Event, Graph, Prepared, Module, Function, Error)>();
    shared::<(Tensor<f32>, View<Dyn>, ViewMut<u8>, SharedView<Dyn>, Pinned<u8>, Transfer<u8>)>();
}

#[test]
#[serial]
fn shared_tensors_stay_right_and_memory_returns() -> Result<()> {
    let device = Device::best()?;
    let seconds = env::var("HIP_TENSOR_STRESS_SECONDS").map_or(0, |text| text.parse().unwrap());
    let deadline = Instant::now() + Duration::from_secs(seconds);
    {
        let streams: Vec<Stream> = (0..STREAMS).map(|_| device.stream()).collect::<Result<_>>()?;
        let numbers: Vec<u32> = (0..(SIDE * SIDE) as u32).collect();
        let table = streams[0].upload(&numbers, [SIDE, SIDE])?;
        let total = streams[1].zeros::<u32>([SIDE, SIDE])?.into_shared();
        let start = Barrier::new(THREADS);

        let work = |seed: u64| -> Result<u32> {
            let (mut rng, mut total, mut rounds) = (fastrand::Rng::with_seed(seed), total.clone(), 0);
            start.wait();
            while rounds < 20 || Instant::now() < deadline {
                let rows = rng.usize(1..=SIDE);
                let mut any = || &streams[rng.usize(..STREAMS)];
                let turned = any().contiguous(&table.transpose(0, 1)?)?;
                // Read, add and write: an update is lost if two of these overlap.
                any().op_tensor_in_place(
                    BinaryOp::Add,
                    Factors::default(),
                    &turned.transpose(0, 1)?,
                    &mut total,
                )?;
                let part = any().contiguous(&turned.slice(1, ..rows)?.transpose(0, 1)?)?;
                drop(turned);
                if rounds % 8 == 0 {
                    assert!(any().download(&part)? == numbers[..rows * SIDE]);
                }
                if rounds % 64 == seed as u32 {
                    device.trim()?;
                }
                rounds += 1;
            }
            Ok(rounds)
        };
        let rounds: u32 = thread::scope(|scope| {
            let workers: Vec<_> = (0..THREADS as u64).map(|seed| scope.spawn(move || work(seed))).collect();
            workers.into_iter().map(|worker| worker.join().unwrap()).sum::<Result<u32>>()
        })?;
        println!("{rounds} rounds on {device}");
        assert!(
            streams[2]
                .download(&total)?
                .into_iter()
                .eq(numbers.iter().map(|number| number.wrapping_mul(rounds)))
        );
    }
    device.trim()?;
    assert_eq!((device.memory_stats().used_bytes, device.memory_stats().cached_bytes), (0, 0));
    Ok(())
}

#[test]
#[serial]
#[ignore = "takes all of a GPU's memory"]
fn work_goes_on_after_the_card_was_full() -> Result<()> {
    let device = Device::best()?;
    assert_ne!(device.info().platform, hip_tensor::Platform::Cpu, "this needs a GPU");
    let stream = device.stream()?;
    stream.download(&stream.zeros::<u8>([1])?)?;
    device.trim()?;
    let (free, mut held) = (device.free_memory()?, Vec::new());
    let error = loop {
        match stream.full::<u8>([1 << 30], held.len() % 256) {
            Ok(tensor) => held.push(tensor),
            Err(error) => break error,
        }
    };
    assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
    held.truncate(2);
    // Only emptying the cache makes room for this.
    let joined = stream.cat(&[held[0].view(), held[1].view()], 0)?;
    assert_eq!(stream.download(&joined.slice_step(0, .., 1 << 30)?)?, [0, 1]);
    drop((held, joined));
    device.trim()?;
    assert_eq!(device.free_memory()?, free);
    Ok(())
}

#[test]
#[serial]
fn a_process_may_exit_with_work_in_flight() -> Result<()> {
    const IS_CHILD: &str = "HIP_TENSOR_TEST_CHILD";
    if env::var_os(IS_CHILD).is_some() {
        let stream = Device::best()?.stream()?;
        let mut x = stream.zeros::<f32>([1 << 22])?;
        (0..50).try_for_each(|_| stream.scale(2, &mut x))?;
        std::process::exit(42);
    }
    let mut child = std::process::Command::new(env::current_exe().unwrap());
    let output = child.arg("a_process_may_exit").env(IS_CHILD, "1").output().unwrap();
    assert_eq!(output.status.code(), Some(42), "{output:?}");
    Ok(())
}
