//! Error codes and their names.

use std::ffi::CStr;
use std::fmt;

use crate::{Api, bindings::*};

/// The code of a call that failed. It is an integer because each release adds codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Status(pub hipError_t);

impl Api {
    /// Turns a call's code into a `Result`.
    ///
    /// A failure is also cleared from the runtime. From HIP 7 it would stay there until read, and another
    /// library in the process would take it for its own. `hipErrorNotReady` is the exception: HIP 7 does not
    /// record it, so clearing could only erase an error of that other library's.
    ///
    /// # Safety
    /// Any function of the table that has been replaced must keep its HIP call's contract.
    #[inline]
    pub unsafe fn check(&self, code: hipError_t) -> Result<(), Status> {
        if code == hipSuccess {
            return Ok(());
        }
        const HIP_7: i32 = 70_000_000;
        let mut version = 0;
        // SAFETY: neither call has preconditions, and the pointer is a place for the result.
        unsafe {
            if code == hipErrorNotReady {
                (self.hipRuntimeGetVersion)(&mut version);
            }
            if version < HIP_7 {
                (self.hipGetLastError)();
            }
        }
        Err(Status(code))
    }

    /// The runtime's name for `status`, such as `hipErrorOutOfMemory`. Codes that only CUDA has keep its
    /// name.
    ///
    /// # Safety
    /// If `hipGetErrorName` has been replaced, it must still give null or a static C string.
    pub unsafe fn error_name(&self, status: Status) -> String {
        // SAFETY: the call takes any code, and gives null or a static C string.
        unsafe {
            let name = (self.hipGetErrorName)(status.0);
            if name.is_null() {
                status.to_string()
            } else {
                CStr::from_ptr(name).to_string_lossy().into_owned()
            }
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.write_str(&name.to_string_lossy()),
            None => write!(f, "HIP error {}", self.0),
        }
    }
}

impl std::error::Error for Status {}

macro_rules! names {
    ($($code:ident)*) => {
        impl Status {
            /// HIP's name for this code, if the bindings have one. [`Api::error_name`] also knows newer
            /// codes.
            pub fn name(self) -> Option<&'static CStr> {
                let name = match self.0 {
                    $($code => concat!(stringify!($code), "\0"),)*
                    _ => return None,
                };
                CStr::from_bytes_with_nul(name.as_bytes()).ok()
            }
        }
    };
}

names! {
    hipSuccess hipErrorInvalidValue hipErrorOutOfMemory hipErrorNotInitialized hipErrorDeinitialized
    hipErrorProfilerDisabled hipErrorProfilerNotInitialized hipErrorProfilerAlreadyStarted
    hipErrorProfilerAlreadyStopped hipErrorInvalidConfiguration hipErrorInvalidPitchValue
    hipErrorInvalidSymbol hipErrorInvalidDevicePointer hipErrorInvalidMemcpyDirection
    hipErrorInsufficientDriver hipErrorMissingConfiguration hipErrorPriorLaunchFailure
    hipErrorInvalidDeviceFunction hipErrorNoDevice hipErrorInvalidDevice hipErrorInvalidImage
    hipErrorInvalidContext hipErrorContextAlreadyCurrent hipErrorMapFailed hipErrorUnmapFailed
    hipErrorArrayIsMapped hipErrorAlreadyMapped hipErrorNoBinaryForGpu hipErrorAlreadyAcquired
    hipErrorNotMapped hipErrorNotMappedAsArray hipErrorNotMappedAsPointer hipErrorECCNotCorrectable
    hipErrorUnsupportedLimit hipErrorContextAlreadyInUse hipErrorPeerAccessUnsupported
    hipErrorInvalidKernelFile hipErrorInvalidGraphicsContext hipErrorInvalidSource hipErrorFileNotFound
    hipErrorSharedObjectSymbolNotFound hipErrorSharedObjectInitFailed hipErrorOperatingSystem
    hipErrorInvalidHandle hipErrorIllegalState hipErrorNotFound hipErrorNotReady hipErrorIllegalAddress
    hipErrorLaunchOutOfResources hipErrorLaunchTimeOut hipErrorPeerAccessAlreadyEnabled
    hipErrorPeerAccessNotEnabled hipErrorSetOnActiveProcess hipErrorContextIsDestroyed hipErrorAssert
    hipErrorHostMemoryAlreadyRegistered hipErrorHostMemoryNotRegistered hipErrorLaunchFailure
    hipErrorCooperativeLaunchTooLarge hipErrorNotSupported hipErrorStreamCaptureUnsupported
    hipErrorStreamCaptureInvalidated hipErrorStreamCaptureMerge hipErrorStreamCaptureUnmatched
    hipErrorStreamCaptureUnjoined hipErrorStreamCaptureIsolation hipErrorStreamCaptureImplicit
    hipErrorCapturedEvent hipErrorStreamCaptureWrongThread hipErrorGraphExecUpdateFailure hipErrorUnknown
    hipErrorRuntimeMemory hipErrorRuntimeOther
}
