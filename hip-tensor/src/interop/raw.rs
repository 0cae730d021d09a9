//! Foreign pointers in, and ours out.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use hip_sys::hipStream_t;

use crate::error::{error, require};
use crate::runtime::{Access, Buffer, Touch};
use crate::tensor::Operand;
use crate::types::byte_count;
use crate::{DType, Device, Dyn, Kind, Layout, Result, SharedView, Storage, StorageMut, Stream, TensorBase};

impl SharedView<Dyn> {
    /// Borrows another library's memory. `pointer` is position 0 of `layout`, and must be a multiple of the
    /// element size. Nothing outside the layout's span is ever touched.
    ///
    /// # Safety
    /// - The memory from `pointer` to the layout's last position is initialised, and `device` can use it.
    /// - It stays so until all work on the result, and on views made from it, has finished; that includes the
    ///   replays of any graph that uses it.
    /// - You order its other uses, through other calls of this function too, against that work. Using one stream
    ///   for all of them is enough.
    pub unsafe fn from_raw_parts(
        device: Device,
        pointer: *mut c_void,
        dtype: DType,
        layout: Layout,
    ) -> Result<Self> {
        foreign(device, pointer.expose_provenance() as u64, dtype, layout, None)
    }
}

/// A view of foreign memory, which `keeper` holds until all work on it has finished.
pub(super) fn foreign(
    device: Device,
    address: u64,
    dtype: DType,
    layout: Layout,
    keeper: Option<Box<dyn Send>>,
) -> Result<SharedView<Dyn>> {
    const NAME: &str = "from_raw_parts";
    let bytes = byte_count(NAME, layout.span().end, dtype)?;
    require!(address != 0 || bytes == 0, InvalidArgument, NAME, "the pointer is null");
    address
        .checked_add(bytes as u64)
        .ok_or_else(|| error!(Overflow, NAME, "{bytes} bytes from {address:#x} leave the address space"))?;
    let view = SharedView::over(Buffer::foreign(device, address, bytes, keeper), dtype, layout);
    view.operand().check(NAME).map(|()| view)
}

/// A view that [`Stream::lend`] hands to another library.
#[derive(Debug)]
pub struct Loan<'a> {
    view: Operand<'a>,
    access: Access,
}

impl<'a> Loan<'a> {
    /// The library only reads it.
    pub fn read(view: &'a TensorBase<impl Storage, impl Kind>) -> Self {
        Self { view: view.operand(), access: Access::Read }
    }

    /// The library writes it, and may read it.
    pub fn write(view: &'a mut TensorBase<impl StorageMut, impl Kind>) -> Self {
        Self { view: view.operand(), access: Access::Write }
    }
}

impl Stream {
    /// Hands this stream and some views to another library, such as rocBLAS, MIOpen or RCCL.
    ///
    /// `enqueue` gets the raw stream and the address of each view's offset, with the device current. What it
    /// enqueues on that stream is ordered against other uses of the views, and keeps their memory from being
    /// reused, as an operation of this crate would. A rolled view, which no pointer can describe, is refused.
    ///
    /// ```
    /// # use hip_tensor::Loan;
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let mut x = stream.zeros::<u8>([4])?;
    /// let memset = stream.device().api().hipMemsetAsync;
    /// // SAFETY: `x` has four bytes, and the closure only enqueues work on the stream.
    /// let status = unsafe { stream.lend([Loan::write(&mut x)], |raw, [x]| memset(x, 7, 4, raw)) }?;
    /// assert_eq!((status, stream.download(&x)?), (0, vec![7; 4]));
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    ///
    /// # Safety
    /// - The pointers are used only by work that `enqueue` puts on the stream, and only as each loan says.
    /// - `enqueue` does not use the views' buffers through this crate: they are locked while it runs. Nor does it
    ///   use other tensors, whose locks another thread may hold while it waits for these.
    pub unsafe fn lend<const N: usize, R>(
        &self,
        loans: [Loan; N],
        enqueue: impl FnOnce(hipStream_t, [*mut c_void; N]) -> R,
    ) -> Result<R> {
        loans.iter().try_for_each(|loan| loan.view.require_no_roll("lend"))?;
        let mut touched: [Touch; N] = loans.each_ref().map(|loan| (loan.view.buffer, loan.access));
        self.require_device("lend", &touched)?;
        self.admit_foreign_work("lend")?;
        let pointers = loans.each_ref().map(|loan| loan.view.pointer());
        // If `enqueue` panics, later uses of the views must still wait for what it had enqueued.
        let outcome = self.submit(&mut touched, |stream| {
            Ok(catch_unwind(AssertUnwindSafe(|| enqueue(stream, pointers))))
        })?;
        Ok(outcome.unwrap_or_else(|panic| resume_unwind(panic)))
    }
}
