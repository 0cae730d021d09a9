//! Memory and work stay in proportion in a program that runs for long.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use hip_stand_in::{Config, Failure};
use hip_tensor::{Device, ErrorKind, Pinned, Result, Tensor, sys};
use serial_test::serial;

use crate::{everywhere, fresh_best_device, with_device, with_devices};

const MIB: usize = 1 << 20;

static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: each call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: passed on to the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HEAP_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: passed on to the caller.
        unsafe { System.dealloc(block, layout) }
    }
}

#[test]
#[serial]
fn a_million_index_operations_with_no_wait_take_bounded_memory() -> Result<()> {
    let stream = fresh_best_device()?.stream()?;
    for (slot, count) in [(1, 1_000_000), (99, 100_000)] {
        let (mut cache, slots) = (stream.zeros::<i32>([2])?, stream.upload(&[slot], [1])?);
        let (before, mut most) = (HEAP_BYTES.load(Relaxed), 0);
        for _ in 0..count / 2 {
            // Each depends on all before it.
            stream.index_copy(&stream.index_select(&cache, 0, &slots)?, 0, &slots, &mut cache)?;
            most = most.max(HEAP_BYTES.load(Relaxed).saturating_sub(before));
        }
        println!("{count} operations on index {slot} took up to {most} bytes");
        assert!(most < 2 * MIB);
        assert_eq!(stream.download(&cache).is_ok(), slot == 1);
    }
    Ok(())
}

#[test]
#[serial]
fn a_growing_tensor_leaves_a_bounded_cache() -> Result<()> {
    let device = fresh_best_device()?;
    let stream = device.stream()?;
    let (token, mut most) = (stream.zeros::<u8>([MIB / 2])?, 0);
    let mut kv = stream.contiguous(&token)?;
    while kv.len() < 64 * MIB {
        kv = stream.cat(&[kv.view(), token.view()], 0)?;
        most = most.max(device.memory_stats().cached_bytes);
        assert!(most <= 4 * 2 * kv.len(), "{most} bytes are cached at {}", kv.len());
    }
    println!("at most {} MiB cached; {:?}", most / MIB, device.memory_stats());
    drop(kv);
    device.trim()
}

#[test]
#[serial]
fn a_steady_loop_over_many_sizes_settles_on_its_blocks() {
    let rising: Vec<usize> = (1..300).map(|step| step * 3000).collect();
    let falling: Vec<usize> = rising.iter().rev().copied().collect();
    let mut shuffled = rising.clone();
    fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
    for (sizes, alive) in
        [&rising, &falling, &shuffled].into_iter().flat_map(|sizes| [1, 2, 5].map(|alive| (sizes, alive)))
    {
        with_device(|device| {
            let stream = device.stream()?;
            let pass = || {
                for window in sizes.windows(alive) {
                    // SAFETY: nothing reads them.
                    let allocate = |&size| unsafe { stream.uninitialized(hip_tensor::DType::U8, [size]) };
                    window.iter().map(allocate).collect::<Result<Vec<_>>>()?;
                }
                Result::<_>::Ok(device.memory_stats())
            };
            let stats = [pass()?, pass()?, pass()?, pass()?];
            assert_eq!(
                stats[3].allocations, stats[1].allocations,
                "{alive} alive, from {}: {stats:?}",
                sizes[0]
            );
            assert!(stats[3].cached_bytes <= 4 * stats[3].peak_used_bytes);
            Ok(())
        });
    }
}

#[test]
#[serial]
fn a_capture_reuses_its_temporaries() {
    everywhere(|device| {
        // The stand-in runs the kernels on the host, several times over.
        let side = if device.info().architecture.starts_with("gfx") { 128 } else { 1024 };
        let (stream, numbers) = (device.stream()?, (0..side * side).map(|n| n as u32).collect::<Vec<_>>());
        let (x, mut y) = (stream.upload(&numbers, [side, side])?, None);
        let graph = stream.capture(|recorder| {
            let turn = |h: &Tensor<u32>| recorder.contiguous(&h.transpose(0, 1)?);
            (1..200).try_fold(turn(&x)?, |h, _| turn(&h)).map(|h| y = Some(h))
        })?;
        assert_eq!(device.memory_stats().peak_used_bytes, 3 * size_of_val(&numbers[..]));
        // Were its temporaries back in the cache, the replay would overwrite this.
        let bystander = stream.full::<u32>([side, side], 7)?;
        stream.replay(&graph)?;
        assert!(
            stream.download(&y.unwrap())? == numbers && stream.download(&bystander)? == vec![7; side * side]
        );
        Ok(())
    });
}

#[test]
#[serial]
fn a_growing_temporary_in_a_capture_takes_memory_in_proportion() {
    with_device(|device| {
        let stream = device.stream()?;
        let (token, mut kv) = (stream.full::<u8>([1000], 1)?, None);
        let graph = stream.capture(|recorder| {
            let append = |kv: Tensor<u8>, _| recorder.cat(&[kv.view(), token.view()], 0);
            (1..500).try_fold(recorder.contiguous(&token)?, append).map(|whole| kv = Some(whole))
        })?;
        assert!(device.memory_stats().used_bytes <= 4 * 2 * 500_000, "{:?}", device.memory_stats());
        stream.replay(&graph)?;
        assert!(stream.download(&kv.unwrap())? == [1; 500_000]);
        Ok(())
    });
}

/// Leaves the card full of cached blocks of `block_bytes`, and then captures a larger allocation.
fn capture_on_a_full_card(device: Device, block_bytes: usize) -> Result<()> {
    let stream = device.stream()?;
    let (mut x, mut last) = (stream.upload(&[1u8], [1])?, stream.zeros::<u8>([1])?);
    let fill = || drop(std::iter::from_fn(|| stream.zeros::<u8>([block_bytes]).ok()).collect::<Vec<_>>());
    fill();
    let graph = stream.capture(|recorder| {
        recorder.scale(2, &mut x)?;
        let large = recorder.contiguous(&x.broadcast([3 * block_bytes])?)?;
        assert_eq!(
            recorder.zeros::<u8>([device.info().memory_bytes]).unwrap_err().kind(),
            ErrorKind::OutOfMemory
        );
        recorder.copy(&large.slice(0, large.len() - 1..)?, &mut last)
    })?;
    assert_eq!(stream.download(&x)?, [1]);
    stream.replay(&graph)?;
    stream.replay(&graph)?;
    assert_eq!(stream.download(&last)?, [4]);
    fill();
    stream.replay(&stream.capture(|recorder| recorder.scale(2, &mut x))?)?;
    assert_eq!(stream.download(&x)?, [8]);
    device.trim()
}

#[test]
#[serial]
fn a_capture_and_its_graph_find_room_on_a_card_full_of_cached_blocks() {
    let config = Config { memory_bytes: MIB, free_waits: true, ..Config::default() };
    with_devices(config, |[device]| capture_on_a_full_card(device, 64 << 10).unwrap());
}

#[test]
#[serial]
fn captures_on_several_threads_survive_each_others_frees() {
    let config = Config { memory_bytes: MIB, free_waits: true, ..Config::default() };
    with_devices(config, |[device]| {
        let work = |thread: usize| -> Result<()> {
            let stream = device.stream()?;
            let mut count = stream.zeros::<u32>([1])?;
            let one = stream.upload(&[1u32], [1])?;
            let graph = stream.capture(|recorder| {
                for step in 0..100 {
                    recorder.transform(1, &one, 1, &mut count)?;
                    // The card soon fills with blocks of the wrong size. Another thread may take the room first.
                    drop(device.stream()?.zeros::<u8>([(100 + (step * 37 + thread) % 200) << 10]));
                }
                device.trim()
            });
            match graph {
                Ok(graph) => stream
                    .replay(&graph)
                    .and_then(|()| stream.download(&count))
                    .map(|count| assert_eq!(count, [100])),
                Err(error) if error.kind() == ErrorKind::OutOfMemory => Ok(()),
                Err(error) => Err(error),
            }
        };
        std::thread::scope(|scope| {
            (0..3).for_each(|thread| drop(scope.spawn(move || work(thread).unwrap())))
        });
        assert!(hip_stand_in::calls("hipStreamEndCapture") > 3 && hip_stand_in::calls("hipGraphLaunch") > 0);
    });
}

#[test]
#[serial]
#[ignore = "takes all of a GPU's memory"]
fn a_capture_finds_room_on_a_real_card() -> Result<()> {
    let device = fresh_best_device()?;
    assert_ne!(device.info().platform, hip_tensor::Platform::Cpu, "this needs a GPU");
    capture_on_a_full_card(device, 1 << 30)
}

#[test]
#[serial]
fn whatever_runs_out_of_memory_frees_the_cache_and_tries_again() {
    with_device(|device| {
        let stream = device.stream()?;
        let x = stream.upload(&[1, 2], [2])?;
        let needs: [(&str, &dyn Fn() -> Result<()>); 5] = [
            ("hipHostMalloc", &|| Pinned::<u8>::zeroed(device, 8).map(drop)),
            ("hipHostMalloc", &|| stream.capture(|_| Pinned::<u8>::zeroed(device, 8).map(drop)).map(drop)),
            ("hipMalloc", &|| stream.download(&x.flip([0])?).map(drop)),
            ("hipStreamCreateWithFlags", &|| device.stream().map(drop)),
            // SAFETY: the stand-in takes any image.
            ("hipModuleLoadData", &|| unsafe { device.load_module(&[1; 64]) }.map(drop)),
        ];
        for (call, need) in needs {
            drop(stream.zeros::<u8>([MIB])?);
            hip_stand_in::fail(Failure::of(call, 1, sys::hipErrorOutOfMemory));
            need()?;
            assert!(
                hip_stand_in::cancel_failure().is_none() && device.memory_stats().cached_bytes < MIB,
                "{call}"
            );
        }
        Ok(())
    });
}

#[test]
#[serial]
fn the_search_for_a_block_that_needs_no_wait_is_short() {
    with_device(|device| {
        let (other, stream) = (device.stream()?, device.stream()?);
        let own = stream.zeros::<u8>([1])?;
        let others: Vec<_> = (0..1000).map(|_| other.zeros::<u8>([1])).collect::<Result<_>>()?;
        let oldest = other.zeros::<u8>([1])?;
        drop((oldest, own, others));
        // Finding the stream's own block, far down the list, would have saved this wait.
        stream.zeros::<u8>([1])?;
        assert_eq!(hip_stand_in::calls("hipStreamWaitEvent"), 1);
        Ok(())
    });
}
