//! The one field of `hipDeviceProp_t` that no attribute offers: the architecture's name.

use std::ffi::{CStr, c_void};

use crate::{Api, Status, bindings::*};

/// The length of `gcnArchName` in both layouts.
const NAME_BYTES: usize = 256;

/// A layout of `hipDeviceProp_t`. HIP 6 changed the struct, and kept the old one under the old symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PropertiesLayout {
    /// The layout of HIP 5.
    R0000,
    /// The layout of HIP 6 and later.
    R0600,
}

impl PropertiesLayout {
    /// The function that fills this layout.
    pub const fn symbol(self) -> &'static CStr {
        match self {
            Self::R0000 => c"hipGetDeviceProperties",
            Self::R0600 => c"hipGetDevicePropertiesR0600",
        }
    }

    /// `offsetof(hipDeviceProp_t, gcnArchName)`.
    const fn name_offset(self) -> usize {
        match self {
            Self::R0000 => 396,
            Self::R0600 => 1160,
        }
    }

    pub(crate) fn newest_in(mut resolve: impl FnMut(&CStr) -> *const c_void) -> Self {
        if resolve(Self::R0600.symbol()).is_null() { Self::R0000 } else { Self::R0600 }
    }

    /// Serves `hipGetDeviceProperties` where the table is ours: writes the architecture, and no other field.
    ///
    /// # Safety
    /// `properties` must point to a writable struct of this layout.
    pub(crate) unsafe fn write_architecture(
        self,
        properties: *mut hipDeviceProp_t,
        name: &str,
    ) -> hipError_t {
        // SAFETY: the field lies inside the struct.
        unsafe { write_c_string(name, properties.cast::<u8>().add(self.name_offset()), NAME_BYTES) }
    }
}

/// Copies as much of `text` as fits in `capacity` bytes with a terminator.
///
/// # Safety
/// `out` must be null, or writable for `capacity` bytes.
pub(crate) unsafe fn write_c_string(text: &str, out: *mut u8, capacity: usize) -> hipError_t {
    if out.is_null() || capacity == 0 {
        return hipErrorInvalidValue;
    }
    let length = text.len().min(capacity - 1);
    // SAFETY: `length + 1` bytes fit.
    unsafe {
        out.copy_from_nonoverlapping(text.as_ptr(), length);
        out.add(length).write(0);
    }
    hipSuccess
}

impl Api {
    /// The name that code is compiled for, without feature flags: `gfx942`, `sm_90` or `cpu`.
    ///
    /// # Errors
    /// The runtime's, or `hipErrorNotSupported` if it leaves no name where its layout should have one.
    ///
    /// # Safety
    /// Any function of the table that has been replaced must keep its HIP call's contract.
    pub unsafe fn architecture(&self, ordinal: i32) -> Result<String, Status> {
        /// Room for either layout, and for a later one to grow.
        #[repr(align(8))]
        struct Properties([u8; 4096]);

        let mut properties = Properties([0; 4096]);
        // SAFETY: the buffer is aligned for the struct, and larger.
        unsafe { self.check((self.hipGetDeviceProperties)(properties.0.as_mut_ptr().cast(), ordinal)) }?;

        let field = &properties.0[self.properties_layout.name_offset()..][..NAME_BYTES];
        let bare = field.split(|&byte| byte == b':' || byte == 0).next().unwrap_or_default();
        match str::from_utf8(bare) {
            Ok(name) if ["gfx", "sm_", "cpu"].iter().any(|family| name.starts_with(family)) => {
                Ok(name.into())
            }
            _ => Err(Status(hipErrorNotSupported)),
        }
    }
}
