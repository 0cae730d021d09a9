//! Nothing is freed, or handed back to the host, while the device may still use it.

use hip_stand_in::Config;
use hip_tensor::{Argument, ErrorKind, LaunchConfig, Pinned};
use serial_test::serial;

use crate::{with_device, with_devices};

#[test]
#[serial]
fn trimming_waits_for_work_on_the_cached_blocks() {
    with_device(|device| {
        let stream = device.stream()?;
        let copy = stream.contiguous(&stream.full::<i32>([2], 4)?)?;
        assert_eq!(device.memory_stats().cached_bytes, 512);
        device.trim()?;
        assert_eq!((device.memory_stats().cached_bytes, device.memory_stats().used_bytes), (0, 512));
        assert_eq!(stream.download(&copy)?, [4, 4]);
        Ok(())
    });
}

#[test]
#[serial]
fn a_pinned_buffer_is_not_freed_during_its_copy() {
    with_device(|device| {
        let stream = device.stream()?;
        let mut x = stream.zeros::<i32>([2])?;
        drop(stream.upload_async(Pinned::from_slice(device, &[1, 2])?, &mut x)?);
        std::mem::forget(
            stream.upload_async(Pinned::from_slice(device, &[3])?, &mut x.view_mut().slice(0, 1..)?)?,
        );
        assert_eq!(stream.download(&x)?, [1, 3]);
        Ok(())
    });
}

#[test]
#[serial]
fn a_pinned_buffer_is_not_read_during_its_copy() {
    with_device(|device| {
        let stream = device.stream()?;
        let bytes = stream.upload(&[0u8, 2, 255], [3])?;
        let transfer =
            stream.download_async(&bytes.flip([0])?.reinterpret::<bool>()?, Pinned::zeroed(device, 3)?)?;
        drop((bytes, stream));
        assert!(hip_stand_in::queued() > 0 && !transfer.is_done()?);
        assert_eq!(transfer.wait()?.iter().map(|&flag| u8::from(flag)).collect::<Vec<_>>(), [1, 1, 0]);
        Ok(())
    });
}

#[test]
#[serial]
fn a_copy_is_done_with_a_borrowed_slice_when_it_returns() {
    with_device(|device| {
        // The runtime copies pinned memory later, and a slice does not say whether it is pinned.
        let (stream, mut host) = (device.stream()?, Pinned::from_slice(device, &[1, 2])?);
        let x = stream.upload(&host, [2])?;
        host.fill(0);
        stream.download_into(&x.flip([0])?, &mut host)?;
        assert_eq!(*host, [2, 1]);
        Ok(())
    });
}

#[test]
#[serial]
fn a_bool_reaches_the_host_as_0_or_1() {
    with_device(|device| {
        let stream = device.stream()?;
        let (bytes, mut host) = (stream.upload(&[0u8, 2, 255], [3])?, [false; 3]);
        stream.download_into(&bytes.reinterpret()?, &mut host)?;
        assert_eq!(bytemuck::cast_slice::<bool, u8>(&host), [0, 1, 1]);
        assert_eq!(bytemuck::cast_slice::<bool, u8>(&stream.download(&bytes.reinterpret()?)?), [0, 1, 1]);
        Ok(())
    });
}

#[test]
#[serial]
fn a_dropped_stream_leaves_no_index_error_to_the_next() {
    with_device(|device| {
        let (owner, dropped) = (device.stream()?, device.stream()?);
        let (x, good, bad) = (owner.upload(&[7], [1])?, owner.upload(&[0], [1])?, owner.upload(&[1], [1])?);
        let _zero = dropped.index_select(&x, 0, &bad)?;
        drop(dropped);
        hip_stand_in::finish();
        assert_eq!(owner.download(&owner.index_select(&x, 0, &good)?)?, [7]);
        Ok(())
    });
}

#[test]
#[serial]
fn a_module_outlives_its_launches() {
    with_device(|device| {
        let stream = device.stream()?;
        // SAFETY: the stand-in takes any image, and gives it kernels that do nothing.
        unsafe {
            let kernel = device.load_module(&[1; 64])?.function("kernel")?;
            stream.launch(&kernel, LaunchConfig::for_elements(0), &[])?;
            let too_many = stream.launch(&kernel, LaunchConfig::for_elements(1 << 32), &[]);
            assert_eq!((too_many.unwrap_err().kind(), hip_stand_in::queued()), (ErrorKind::Overflow, 0));
            let x = stream.uninitialized(hip_tensor::DType::U8, [2])?;
            let rolled =
                stream.launch(&kernel, LaunchConfig::for_elements(1), &[Argument::pointer(&x.roll_flat(1)?)]);
            assert_eq!(rolled.unwrap_err().kind(), ErrorKind::NeedsContiguous);
            stream.launch(&kernel, LaunchConfig::for_elements(1), &[Argument::value(1u32)])?;
        }
        assert_eq!((hip_stand_in::queued(), hip_stand_in::calls("hipModuleUnload")), (0, 1));
        Ok(())
    });
}

#[test]
#[serial]
fn a_size_that_overflows_allocates_nothing() {
    with_device(|device| {
        let stream = device.stream()?;
        let one = stream.zeros::<u8>([1])?;
        hip_stand_in::take_calls();
        // Wrapped, each of these would be a few bytes.
        assert_eq!(stream.zeros::<f64>([(1 << 61) + 1]).unwrap_err().kind(), ErrorKind::Overflow);
        assert_eq!(stream.zeros::<u8>([(1 << 63) + 1, 2]).unwrap_err().kind(), ErrorKind::Overflow);
        assert_eq!(one.broadcast([(1 << 62) + 1, 4]).unwrap_err().kind(), ErrorKind::Overflow);
        assert_eq!(Pinned::<f64>::zeroed(device, (1 << 61) + 1).unwrap_err().kind(), ErrorKind::Overflow);
        assert_eq!(hip_stand_in::take_calls(), [].into());
        Ok(())
    });
}

#[test]
#[serial]
fn a_full_device_empties_the_cache_before_it_gives_up() {
    with_devices(Config { memory_bytes: 1 << 20, ..Config::default() }, |[device]| {
        let stream = device.stream().unwrap();
        drop(stream.zeros::<u8>([600 << 10]).unwrap());
        let held = stream.full::<u8>([800 << 10], 1).unwrap();
        assert_eq!(stream.zeros::<u8>([400 << 10]).unwrap_err().kind(), ErrorKind::OutOfMemory);
        assert_eq!(stream.download(&held.slice(0, ..2).unwrap()).unwrap(), [1, 1]);
    });
}

#[test]
#[serial]
#[cfg(feature = "dlpack")]
fn an_export_that_is_deleted_during_a_capture_is_released_after_it() {
    use hip_tensor::dlpack::{export, import};
    with_device(|device| {
        let stream = device.stream()?;
        // SAFETY: it is ours to give, and nothing uses its memory.
        let imported = unsafe { import(export(&stream, stream.zeros::<u8>([4])?.into_shared())?) }?;
        stream.capture(|_| {
            drop(imported);
            assert_eq!(device.memory_stats().used_bytes, 512);
            Ok(())
        })?;
        assert_eq!(device.memory_stats().used_bytes, 0);
        Ok(())
    });
}

#[test]
#[serial]
fn an_event_outlives_its_stream_and_then_takes_it_along() {
    with_device(|device| {
        let (waiter, before) = (device.stream()?, hip_stand_in::live());
        let event = device.stream()?.record_event()?;
        waiter.wait_event(&event)?;
        event.synchronize()?;
        assert!(event.is_done()?);
        drop(event);
        assert_eq!(hip_stand_in::live(), before);
        Ok(())
    });
}
