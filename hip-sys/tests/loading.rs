//! What the loader says of libraries that cannot be used.

use std::path::Path;

use hip_sys::{Api, LoadError, PropertiesLayout, amd, rtc};

fn open_error(path: &Path) -> LoadError {
    // SAFETY: the tests name only the C library, and files that do not load.
    unsafe { amd::open(path) }.unwrap_err()
}

#[test]
fn a_missing_library_says_where_it_was_looked_for() {
    for path in ["/no/such/libamdhip64.so", "libno-such-hip.so.7"] {
        let LoadError::NotFound { searched, .. } = open_error(Path::new(path)) else {
            panic!("{path} was found")
        };
        assert_eq!(searched, [path]);
    }
    // SAFETY: nothing loads.
    let compiler = unsafe { rtc::Compiler::open_hiprtc(Path::new("/no/such/libhiprtc.so")) };
    assert!(matches!(compiler, Err(LoadError::NotFound { .. })));
}

#[test]
fn a_file_that_does_not_load_is_broken_not_missing() {
    let text = Path::new(env!("CARGO_MANIFEST_DIR")).join("wrapper.h");
    assert!(matches!(open_error(&text), LoadError::Broken { path, .. } if path == text));
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn another_library_lacks_the_symbols() {
    assert_eq!(open_error(Path::new("libc.so.6")).to_string(), "libc.so.6 has no function hipInit");
}

#[test]
fn only_the_newer_properties_call_may_be_missing() {
    extern "C" fn never_called() {}
    let load_without = |missing: &str| {
        // SAFETY: no function of the table is called.
        unsafe {
            Api::load(|name| if name.to_str() == Ok(missing) { std::ptr::null() } else { never_called as _ })
        }
    };
    assert_eq!(load_without("").unwrap().properties_layout, PropertiesLayout::R0600);
    assert_eq!(
        load_without("hipGetDevicePropertiesR0600").unwrap().properties_layout,
        PropertiesLayout::R0000
    );
    assert_eq!(
        load_without("hipFree").unwrap_err(),
        LoadError::MissingSymbol { path: None, symbol: "hipFree".into() }
    );
}
