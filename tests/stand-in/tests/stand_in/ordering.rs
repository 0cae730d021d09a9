//! Work runs as late as it may.

use hip_stand_in::{FREED, FRESH, queued};
use serial_test::serial;

use crate::*;

#[test]
#[serial]
fn a_wait_runs_only_what_it_needs() {
    start("");
    let (writer, reader, function) = (new_stream(), new_stream(), new_function());
    let (source, target, event) = (get!(hipMalloc(1)), get!(hipMalloc(1)), get!(hipEventCreateWithFlags(0)));
    let copy = || {
        hip!(hipMemcpyAsync(target, source, 1, hipMemcpyDeviceToDevice, reader));
        hip!(hipStreamSynchronize(reader));
        peek(target)
    };
    hip!(hipMemsetAsync(source, 7, 1, writer));
    hip!(hipEventRecord(event, writer));
    launch(function, writer, source);

    assert_eq!(copy(), FRESH);
    hip!(hipStreamWaitEvent(reader, event, 0));
    assert_eq!((copy(), queued()), (7, 1));
    hip!(hipDeviceSynchronize());
    assert_eq!(peek(source), 8);
    assert_violations(&[]);
}

#[test]
#[serial]
fn the_null_stream_waits_for_blocking_streams_alone() {
    start("");
    let bytes = [hipStreamDefault, hipStreamNonBlocking].map(|flags| {
        let (byte, stream) = (get!(hipMalloc(1)), get!(hipStreamCreateWithFlags(flags)));
        hip!(hipMemsetAsync(byte, 1, 1, stream));
        byte
    });
    hip!(hipStreamSynchronize(null_mut()));
    assert_eq!(bytes.map(peek), [1, FRESH]);
}

#[test]
#[serial]
fn a_pageable_source_is_staged_and_a_pageable_destination_waits() {
    start("");
    let (stream, byte, mut host) = (new_stream(), get!(hipMalloc(1)), 5_u8);
    hip!(hipMemcpyAsync(byte, (&raw const host).cast(), 1, hipMemcpyHostToDevice, stream));
    assert_eq!(peek(byte), FRESH);
    host = 0;
    hip!(hipMemcpyAsync((&raw mut host).cast(), byte, 1, hipMemcpyDeviceToHost, stream));
    assert_eq!(host, 5);
}

#[test]
#[serial]
fn polling_ends() {
    start("");
    let (stream, byte) = (new_stream(), get!(hipMalloc(1)));
    hip!(hipMemsetAsync(byte, 1, 1, stream));
    assert_eq!(hip!(hipStreamQuery(stream)), hipErrorNotReady);
    while hip!(hipStreamQuery(stream)) == hipErrorNotReady {}
    assert_eq!(peek(byte), 1);
}

#[test]
#[serial]
fn queued_work_on_freed_memory_is_caught() {
    for (config, expected) in
        [("", &["a copy ran on freed", "increment ran on freed"][..]), ("free-waits", &[])]
    {
        start(config);
        let (stream, block, pinned) = (new_stream(), get!(hipMalloc(16)), get!(hipHostMalloc(16, 0)));
        hip!(hipMemcpyAsync(block, pinned, 16, hipMemcpyHostToDevice, stream));
        hip!(hipHostFree(pinned));
        launch(new_function(), stream, block.wrapping_byte_add(3));
        hip!(hipFree(block));
        hip!(hipStreamSynchronize(stream));
        assert_eq!(peek(block), FREED);
        assert_violations(expected);
    }
}

#[test]
#[serial]
fn a_graph_replays_until_its_memory_is_freed() {
    start("");
    let (stream, function, byte) = (new_stream(), new_function(), get!(hipMalloc(1)));
    hip!(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    launch(function, stream, byte);
    let graph = end_capture(stream);
    hip!(hipGraphLaunch(graph, stream));
    hip!(hipGraphLaunch(graph, stream));
    assert_eq!(peek(byte), FRESH);
    hip!(hipStreamSynchronize(stream));
    assert_eq!(peek(byte), FRESH + 2);

    hip!(hipFree(byte));
    hip!(hipGraphLaunch(graph, stream));
    hip_stand_in::finish();
    assert_violations(&["increment ran on freed"]);
}
