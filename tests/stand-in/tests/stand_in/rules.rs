//! What real runtimes abort on, refuse or get wrong.

use serial_test::serial;

use crate::*;

#[test]
#[serial]
fn the_wrong_device_is_current() {
    start("version=6.3 device=gfx942 device=gfx942");
    let (stream, module, function) = (new_stream(), new_module(), new_function());
    hip!(hipSetDevice(1));
    hip!(hipModuleGetFunction(&mut null_mut(), module, c"increment".as_ptr()));
    launch(function, stream, get!(hipMalloc(1)));
    let event = get!(hipEventCreateWithFlags(0));
    hip!(hipEventRecord(event, stream));
    hip!(hipStreamSynchronize(stream));
    assert_violations(&[
        "module's device",
        "stream's device",
        "event was created",
        "another device's memory",
    ]);
}

#[test]
#[serial]
fn images_must_be_aligned_and_for_the_card() {
    start("");
    hip!(hipModuleLoadData(&mut null_mut(), Elf::GFX942.0[1..].as_ptr().cast()));
    let (gfx90a, xnack_on, version_6) = (Elf::new(0x53f, 5), Elf::new(0x74c, 5), Elf::new(0x54c, 6));
    assert_eq!([&gfx90a, &xnack_on, &version_6].map(Elf::load), [hipErrorNoBinaryForGpu; 3]);
    assert_violations(&["unaligned", "another target", "another target", "version 6"]);

    start("version=7.2");
    let generic = Elf::new(0x55f, 6);
    assert_eq!([&gfx90a, &generic].map(Elf::load), [hipErrorInvalidImage, hipSuccess]);

    start("refuse-first-image");
    assert_eq!([&Elf::GFX942; 2].map(Elf::load), [hipErrorNoBinaryForGpu, hipSuccess]);
    assert_violations(&[]);
}

#[test]
#[serial]
fn a_bundle_needs_an_entry_for_the_card() {
    // One unnamed entry, of 64 bytes at offset 56.
    let numbers = [1_u64, 56, 64, 0].map(u64::to_le_bytes).concat();
    let bytes = [b"__CLANG_OFFLOAD_BUNDLE__", &numbers[..], &Elf::GFX942.0].concat();
    let bundle: Vec<u64> = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect();
    for (config, expected) in [("", &[][..]), ("device=gfx1100", &["no entry for gfx1100"])] {
        start(config);
        hip!(hipModuleLoadData(&mut null_mut(), bundle.as_ptr().cast()));
        assert_violations(expected);
    }
}

#[test]
#[serial]
fn launches_must_fit() {
    start("");
    let (function, byte) = (new_function(), get!(hipMalloc(1)));
    for shape in [[0, 256, 0], [1 << 24, 256, 0], [1, 1025, 0], [1, 256, 65537]] {
        assert_ne!(launch_shaped(function, shape, null_mut(), byte), hipSuccess);
    }
    assert_eq!(launch_shaped(function, [(1 << 24) - 1, 256, 65536], null_mut(), byte), hipSuccess);
    assert_violations(&["empty launch", "2^32", "a block of", "shared memory"]);
}

#[test]
#[serial]
fn copies_stay_inside_their_blocks() {
    start("");
    let (small, large) = (get!(hipMalloc(8)), get!(hipMalloc(9)));
    hip!(hipMemcpyAsync(small, large, 9, hipMemcpyDeviceToDevice, null_mut()));
    hip!(hipMemsetAsync([0_u8; 1].as_mut_ptr().cast(), 0, 1, null_mut()));
    assert_violations(&["past the block's end", "pageable memory"]);
}

#[test]
#[serial]
fn a_free_breaks_a_capture_unless_it_is_relaxed() {
    start("");
    let (stream, blocks) = (new_stream(), [get!(hipMalloc(1)), get!(hipMalloc(1))]);
    hip!(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
    assert_eq!(hip!(hipFree(blocks[0])), hipSuccess);
    end_capture(stream);

    hip!(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    assert_eq!(hip!(hipFree(blocks[1])), hipErrorStreamCaptureUnsupported);
    assert_eq!(hip!(hipStreamEndCapture(stream, &mut null_mut())), hipErrorStreamCaptureInvalidated);
    assert_eq!(hip!(hipMemsetAsync(blocks[1], 0, 1, stream)), hipErrorStreamCaptureInvalidated);
    assert_violations(&["hipFree: called during a capture"]);
}

#[test]
#[serial]
fn a_capture_neither_waits_nor_is_waited_for() {
    start("");
    let (stream, outside) = (new_stream(), get!(hipEventCreateWithFlags(0)));
    hip!(hipEventRecord(outside, null_mut()));
    hip!(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
    hip!(hipStreamWaitEvent(stream, outside, 0));
    hip!(hipStreamSynchronize(stream));
    hip!(hipDeviceSynchronize());
    assert_violations(&[
        "work outside it",
        "hipStreamSynchronize: a capturing",
        "hipDeviceSynchronize: a capturing",
    ]);
}

#[test]
#[serial]
fn hip_5_2_runs_a_launch_that_it_should_capture() {
    start("version=5.2");
    let (stream, function, byte) = (new_stream(), new_function(), get!(hipMalloc(1)));
    hip!(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
    launch(function, stream, byte);
    hip!(hipGraphLaunch(end_capture(stream), stream));
    assert_eq!(hip_stand_in::queued(), 1);
    assert_violations(&["does not capture a launch"]);
}

#[test]
#[serial]
fn handles_are_good_until_destroyed() {
    start("");
    let (stream, event, module, byte) =
        (new_stream(), get!(hipEventCreateWithFlags(0)), new_module(), get!(hipMalloc(1)));
    launch(get!(hipModuleGetFunction(module, c"increment".as_ptr())), stream, byte);
    for _ in 0..2 {
        hip!(hipStreamDestroy(stream));
        hip!(hipEventDestroy(event));
        hip!(hipModuleUnload(module));
        hip!(hipFree(byte));
    }
    hip!(hipDeviceSynchronize());
    assert_violations(&["stale stream", "stale event", "stale module", "freed twice", "module was unloaded"]);
}
