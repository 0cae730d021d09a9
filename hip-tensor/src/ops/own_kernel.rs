//! Launching a user's own kernel on tensors.

use smallvec::SmallVec;

use crate::error::require;
use crate::runtime::{Access, Touch, Value};
use crate::tensor::Operand;
use crate::{Function, Kind, LaunchConfig, Result, Storage, StorageMut, Stream, TensorBase};

/// The limit of both vendors' runtimes, which HIP does not check.
const MOST_ARGUMENT_BYTES: usize = 4096;

/// One argument of a kernel of your own. Passing a tensor orders the launch against its other uses.
#[derive(Debug)]
pub struct Argument<'a> {
    value: Value,
    bytes: usize,
    view: Option<(Operand<'a>, Access)>,
    /// Whether the kernel gets only the view's address, which cannot describe a roll.
    is_pointer: bool,
}

impl<'a> Argument<'a> {
    /// A number, or a `#[repr(C)]` struct, by value.
    pub fn value<V: bytemuck::NoUninit>(value: V) -> Self {
        let bytes = bytemuck::bytes_of(&value);
        let mut value = SmallVec::from_elem(0, bytes.len().div_ceil(size_of::<u128>()));
        bytemuck::cast_slice_mut(&mut value)[..bytes.len()].copy_from_slice(bytes);
        Self { value, bytes: bytes.len(), view: None, is_pointer: false }
    }

    /// An `HtDescriptor` of a view that the kernel reads.
    pub fn view(view: &'a TensorBase<impl Storage, impl Kind>) -> Self {
        Self::of(view.operand(), Access::Read, false)
    }

    /// An `HtDescriptor` of a view that the kernel writes.
    pub fn view_mut(view: &'a mut TensorBase<impl StorageMut, impl Kind>) -> Self {
        Self::of(view.operand(), Access::Write, false)
    }

    /// A `const T*` to the offset of a view that the kernel reads. The launch refuses a rolled view.
    pub fn pointer(view: &'a TensorBase<impl Storage, impl Kind>) -> Self {
        Self::of(view.operand(), Access::Read, true)
    }

    /// A `T*` to the offset of a view that the kernel writes. The launch refuses a rolled view.
    pub fn pointer_mut(view: &'a mut TensorBase<impl StorageMut, impl Kind>) -> Self {
        Self::of(view.operand(), Access::Write, true)
    }

    fn of(view: Operand<'a>, access: Access, is_pointer: bool) -> Self {
        let descriptor = view.layout.descriptor(view.buffer.address, view.dtype.size());
        let value = if is_pointer { Self::value(view.address()) } else { Self::value(descriptor) };
        Self { view: Some((view, access)), is_pointer, ..value }
    }
}

impl Stream {
    /// Launches a kernel of your own. An empty grid does nothing. The arguments may have up to 4 KB.
    ///
    /// # Safety
    /// - `arguments` match the kernel's parameters in number, order and type.
    /// - The kernel touches only the elements of the views passed, and writes only those passed as writable.
    pub unsafe fn launch(
        &self,
        function: &Function,
        config: LaunchConfig,
        arguments: &[Argument],
    ) -> Result<()> {
        let LaunchConfig { blocks: [x, y, z], threads: [tx, ty, tz], .. } = config;
        let threads =
            [x, y, z, tx, ty, tz].into_iter().fold(1, |total: u64, count| total.saturating_mul(count.into()));
        // Some HIP releases would silently run a part of the grid.
        require!(
            threads <= u32::MAX.into(),
            Overflow,
            "launch",
            "{config:?} has 2^32 threads or more; loop inside the kernel"
        );
        require!(
            y.max(z) <= u16::MAX.into(),
            Overflow,
            "launch",
            "{config:?} has over 65,535 blocks along y or z"
        );
        let bytes: usize = arguments.iter().map(|argument| argument.bytes).sum();
        require!(
            bytes <= MOST_ARGUMENT_BYTES,
            Overflow,
            "launch",
            "the arguments have {bytes} bytes; the limit is {MOST_ARGUMENT_BYTES}"
        );
        let mut touched = SmallVec::<[Touch; 8]>::new();
        for argument in arguments {
            let Some((view, access)) = argument.view else { continue };
            if argument.is_pointer {
                view.require_no_roll("launch")?;
            }
            touched.push((view.buffer, access));
        }
        touched.push((function.guard(), Access::Read));
        self.require_device("launch", &touched)?;
        if threads == 0 {
            return Ok(());
        }
        let values: SmallVec<[_; 8]> = arguments.iter().map(|argument| argument.value.clone()).collect();
        // SAFETY: passed on to the caller.
        self.submit(&mut touched, |stream| unsafe { function.launch(config, &values, stream) })
    }
}
