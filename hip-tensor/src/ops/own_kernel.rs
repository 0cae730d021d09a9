//! Launching a user's own kernel on tensors.

use smallvec::SmallVec;

use crate::error::require;
use crate::runtime::{Access, Touch, Value};
use crate::tensor::Operand;
use crate::{Function, Kind, LaunchConfig, Result, Storage, StorageMut, Stream, TensorBase, flatten};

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

    /// Gives the descriptors among `arguments` the fewest dims that keep each element's number, so that `ht_at`
    /// has less to divide. A packed tensor of any rank is left with one dim, and needs no division at all.
    ///
    /// Views of equal shape are [flattened](crate::flatten) together, so their dims still agree. Leave this out for
    /// a kernel that reads a descriptor's `lens` or `strides` to find the dims that its caller knows.
    pub fn flatten<A: AsMut<[Self]>>(mut arguments: A) -> A {
        let mut waiting: Vec<_> = (arguments.as_mut().iter_mut())
            .filter_map(|argument| {
                Some((argument.view.filter(|_| !argument.is_pointer)?.0, &mut argument.value))
            })
            .collect();
        while let Some(&(first, _)) = waiting.first() {
            let alike: Vec<_> =
                waiting.extract_if(.., |(view, _)| view.layout.shape() == first.layout.shape()).collect();
            let layouts: Vec<_> = alike.iter().map(|(view, _)| *view.layout).collect();
            let flat = flatten(&layouts).expect("their shapes are equal");
            for ((view, value), layout) in alike.into_iter().zip(flat) {
                *value = Self::value(layout.descriptor(view.buffer.address, view.dtype.size())).value;
            }
        }
        arguments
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Descriptor, Device};

    #[test]
    fn descriptors_of_one_shape_are_flattened_together() -> Result<()> {
        let stream = Device::best()?.stream()?;
        let (wide, packed) = (stream.zeros::<f32>([2, 3, 8])?, stream.zeros::<u8>([2, 3, 4])?);
        let (window, other) = (wide.slice(2, 4..)?, wide.roll_flat(5)?);
        let views = [Argument::view(&window), Argument::view(&other), Argument::view(&packed)];
        let arguments =
            Argument::flatten(views.into_iter().chain([Argument::pointer(&wide)]).collect::<Vec<_>>());

        let descriptor = |k: usize| bytemuck::cast_slice::<_, Descriptor>(&arguments[k].value[..])[0].0;
        let dims =
            [0, 1, 2].map(descriptor).map(|view| (view.rank, view.lens[0], view.strides[0], view.shifts[0]));
        assert_eq!(dims, [(2, 6, 8, 0), (1, 48, 1, 43), (2, 6, 4, 0)]);
        assert_eq!(descriptor(0).address, window.operand().address());
        assert_eq!(arguments[3].value, Argument::pointer(&wide).value);
        Ok(())
    }
}
