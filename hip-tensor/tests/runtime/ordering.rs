//! Uses of one tensor on several streams happen in the order of the calls.

use std::panic::{AssertUnwindSafe, catch_unwind};

use hip_stand_in::Config;
use hip_tensor::{Device, ErrorKind, Loan, Result, Stream, sys};
use serial_test::serial;

use crate::{with_device, with_devices};

#[test]
#[serial]
fn a_reader_waits_for_the_writer() {
    with_device(|device| {
        let (writer, reader) = (device.stream()?, device.stream()?);
        let x = writer.full::<i32>([4], 7)?;
        assert_eq!(reader.download(&x)?, [7; 4]);
        Ok(())
    });
}

#[test]
#[serial]
fn a_writer_waits_for_two_readers_on_two_streams() {
    with_device(|device| {
        let [first, second, writer] = [device.stream()?, device.stream()?, device.stream()?];
        let mut x = writer.upload(&[1, 2], [2])?;
        let (a, b) = (first.contiguous(&x)?, second.contiguous(&x)?);
        writer.set(9, &mut x)?;
        writer.synchronize()?;
        assert_eq!(
            [first.download(&a)?, second.download(&b)?, writer.download(&x)?],
            [[1, 2], [1, 2], [9, 9]]
        );
        Ok(())
    });
}

#[test]
#[serial]
fn a_writer_waits_for_more_readers_than_a_buffer_usually_remembers() {
    with_device(|device| {
        let writer = device.stream()?;
        let mut x = writer.upload(&[1], [1])?;
        let copies: Vec<_> = (0..20).map(|_| device.stream()?.contiguous(&x)).collect::<Result<_>>()?;
        writer.set(9, &mut x)?;
        copies.iter().try_for_each(|copy| writer.download(copy).map(|copy| assert_eq!(copy, [1])))
    });
}

#[test]
#[serial]
fn a_writer_waits_for_the_writer_before_it() {
    with_device(|device| {
        let (first, second) = (device.stream()?, device.stream()?);
        let mut x = first.full::<i32>([2], 1)?;
        second.set(2, &mut x)?;
        second.synchronize()?;
        first.synchronize()?;
        assert_eq!(first.download(&x)?, [2, 2]);
        Ok(())
    });
}

#[test]
#[serial]
fn reusing_a_block_waits_for_its_last_reader() {
    with_device(|device| {
        let (reader, other) = (device.stream()?, device.stream()?);
        let x = reader.upload(&[1, 2], [2])?;
        let copy = reader.contiguous(&x)?;
        drop(x);
        let reused = other.full::<i32>([2], 9)?;
        assert_eq!((other.download(&reused)?, device.memory_stats().reuses), (vec![9, 9], 1));
        assert_eq!(reader.download(&copy)?, [1, 2]);
        Ok(())
    });
}

#[test]
#[serial]
fn work_outlives_its_stream() {
    with_device(|device| {
        let x = device.stream()?.full::<i32>([2], 3)?;
        assert_eq!(device.stream()?.download(&x)?, [3, 3]);
        Ok(())
    });
}

#[test]
#[serial]
fn work_on_a_borrowed_stream_is_ordered_after_that_stream_is_destroyed() {
    with_device(|device| {
        let (api, mut raw) = (device.api(), std::ptr::null_mut());
        // SAFETY: the stream outlives its handle, and is destroyed once.
        let x = unsafe {
            assert_eq!((api.hipStreamCreateWithFlags)(&mut raw, sys::hipStreamNonBlocking), sys::hipSuccess);
            let x = Stream::from_raw(device, raw)?.full::<i32>([2], 5)?;
            assert_eq!((api.hipStreamDestroy)(raw), sys::hipSuccess);
            x
        };
        assert_eq!(device.stream()?.download(&x)?, [5, 5]);
        Ok(())
    });
}

#[test]
#[serial]
fn the_legacy_stream_is_the_null_stream_and_the_per_thread_stream_is_refused() {
    with_device(|device| {
        // SAFETY: both handles name streams that every device has.
        let borrow = |handle| unsafe { Stream::from_raw(device, std::ptr::without_provenance_mut(handle)) };
        let x = borrow(1)?.full::<i32>([2], 5)?;
        assert_eq!(device.stream()?.download(&x)?, [5, 5]);
        assert_eq!(borrow(2).unwrap_err().kind(), ErrorKind::InvalidArgument);
        Ok(())
    });
}

#[test]
#[serial]
fn work_on_a_lent_pointer_is_ordered() {
    with_device(|device| {
        let (owner, borrower) = (device.stream()?, device.stream()?);
        let mut x = owner.full::<u8>([4], 1)?;
        // SAFETY: `x` has four bytes, and the closure only enqueues work.
        unsafe {
            borrower.lend([Loan::write(&mut x)], |raw, [x]| (device.api().hipMemsetAsync)(x, 7, 2, raw))
        }?;
        assert_eq!(owner.download(&x)?, [7, 7, 1, 1]);
        Ok(())
    });
}

#[test]
#[serial]
fn work_on_a_lent_pointer_is_ordered_even_if_the_closure_panics() {
    with_device(|device| {
        let (owner, borrower) = (device.stream()?, device.stream()?);
        let mut x = owner.upload(&[1u8], [1])?;
        // SAFETY: `x` has one byte, and the closure only enqueues work.
        let panicked = catch_unwind(AssertUnwindSafe(|| unsafe {
            borrower.lend([Loan::write(&mut x)], |raw, [x]| {
                (device.api().hipMemsetAsync)(x, 7, 1, raw);
                panic!("after enqueuing")
            })
        }));
        assert_eq!((panicked.is_err(), owner.download(&x)?), (true, vec![7]));
        Ok(())
    });
}

#[test]
#[serial]
fn an_event_orders_what_no_tensor_does() {
    with_device(|device| {
        let (first, second) = (device.stream()?, device.stream()?);
        let start = first.record_event()?;
        let _x = first.zeros::<u8>([4])?;
        let end = first.record_event()?;
        assert!(!end.is_done()?);
        second.wait_event(&end)?;
        second.synchronize()?;
        assert!(end.is_done()? && hip_stand_in::queued() == 0);
        end.elapsed_since(&start).map(drop)
    });
}

#[test]
#[serial]
fn copies_between_devices_are_ordered_and_leave_the_current_device_alone() {
    with_devices(Config::default(), |[first, second]| {
        let cpu = "cpu".parse::<Device>().unwrap().stream().unwrap();
        let (here, there) = (first.stream().unwrap(), second.stream().unwrap());
        let mut x = here.to::<i32>(&here.upload(&[1u8, 2, 3, 4], [2, 2]).unwrap()).unwrap();
        let [packed, transposed] =
            [x.view(), x.transpose(0, 1).unwrap()].map(|view| there.fetch(&view).unwrap());
        here.set(0, &mut x).unwrap();
        here.synchronize().unwrap();
        assert_eq!(there.download(&packed).unwrap(), [1, 2, 3, 4]);
        assert_eq!(cpu.download(&cpu.fetch(&transposed).unwrap()).unwrap(), [1, 3, 2, 4]);
        assert_eq!(here.copy(&packed, &mut x).unwrap_err().kind(), ErrorKind::DeviceMismatch);

        drop((packed, transposed, there));
        second.trim().unwrap();
        let mut current = -1;
        // SAFETY: `current` is a place for the result.
        unsafe { (first.api().hipGetDevice)(&mut current) };
        assert_eq!(current, 0);
    });
}
