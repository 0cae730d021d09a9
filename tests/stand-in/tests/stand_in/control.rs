//! Configuring, failing and inspecting the stand-in, in process and as a library.

use hip_stand_in::{Failure, Live, calls, cancel_failure, fail, live};
use serial_test::serial;

use crate::*;

const TWO_CARDS: &str = "device=gfx942:sramecc+:xnack- device=gfx1036,integrated";
const LAYOUTS: [(&str, PropertiesLayout); 2] =
    [("5.7", PropertiesLayout::R0000), ("7.2", PropertiesLayout::R0600)];

#[test]
#[serial]
fn each_version_describes_its_cards_in_its_own_layout() {
    for (version, layout) in LAYOUTS {
        start(&format!("version={version} {TWO_CARDS}"));
        let api = hip_stand_in::api();
        assert_eq!(api.properties_layout, layout);
        assert_eq!([0, 1].map(|card| unsafe { api.architecture(card) }.unwrap()), ["gfx942", "gfx1036"]);
        assert_eq!(
            [0, 1].map(|card| get!(hipDeviceGetAttribute(hipDeviceAttributeWarpSize, card))),
            [64, 32]
        );
        assert_eq!(
            [0, 1].map(|card| get!(hipDeviceGetAttribute(hipDeviceAttributeIntegrated, card))),
            // HIP fills this in only from 6.2.
            [0, (version >= "6.2").into()]
        );
    }
    start("version=5.2 no-devices");
    assert_eq!(
        [hip!(hipInit(0)), hip!(hipGetDeviceCount(&mut 1))],
        [hipErrorInvalidDevice, hipErrorNoDevice]
    );
}

#[test]
#[serial]
fn memory_runs_out_and_only_hip_7_remembers() {
    for (version, remembered) in [("6.3", hipSuccess), ("7.0", hipErrorOutOfMemory)] {
        start(&format!("version={version} memory=100"));
        let block = get!(hipMalloc(60));
        assert_eq!(hip!(hipMalloc(&mut null_mut(), 60)), hipErrorOutOfMemory);
        hip!(hipFree(block));
        get!(hipMalloc(100));
        assert_eq!(hip!(hipGetLastError()), remembered);
    }
}

#[test]
#[serial]
fn the_chosen_call_fails_once() {
    start("");
    fail(Failure::of("hipMalloc", 2, hipErrorUnknown));
    let stream = new_stream();
    assert_eq!(
        [(); 3].map(|()| hip!(hipMalloc(&mut null_mut(), 1))),
        [hipSuccess, hipErrorUnknown, hipSuccess]
    );
    assert_eq!((calls("hipMalloc"), cancel_failure()), (3, None));
    assert_eq!(live(), Live { allocations: 2, streams: 1, ..Live::default() });

    fail(Failure::any(1, hipErrorUnknown));
    assert_eq!(hip!(hipStreamDestroy(stream)), hipErrorUnknown);
    assert_eq!(live().streams, 0);
}

#[test]
#[serial]
#[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]
fn the_real_loader_takes_the_library_for_hip() {
    use hip_stand_in::shared;

    for (version, layout) in LAYOUTS {
        shared::reset(&format!("version={version} {TWO_CARDS}"));
        unsafe { shared::set_kernels(&KERNELS) };
        let api = unsafe { amd::open(&shared::path()) }.unwrap().api;
        assert_eq!(
            (api.properties_layout, unsafe { api.architecture(1) }.unwrap().as_str()),
            (layout, "gfx1036")
        );

        let mut block = null_mut();
        unsafe { (api.hipMalloc)(&mut block, 1) };
        assert_eq!(shared::live().allocations, 1);
        assert_eq!([(); 2].map(|()| unsafe { (api.hipFree)(block) }), [hipSuccess, hipErrorInvalidValue]);
        assert_eq!(shared::violations(), [format!("hipFree: {block:p} is freed twice")]);
        assert_eq!(shared::calls("hipFree"), 2);
    }
}
