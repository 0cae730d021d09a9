//! The runtime's own copies from device memory to device memory, within one device or between two.

use hip_sys::hipMemcpyDeviceToDevice;

use super::copy::require_copyable;
use crate::error::require;
use crate::runtime::{Access, hip, pointer, tape};
use crate::tensor::Operand;
use crate::types::byte_count;
use crate::{Device, Kind, Result, Storage, StorageMut, Stream, Tensor, TensorBase};

/// The sizes of the trial copies between two devices. HIP makes small copies with a kernel, and large ones with
/// a DMA engine.
const TRIAL_WORDS: [u32; 2] = [64, 1 << 18];

impl Stream {
    /// A packed copy, on this stream's device, of a view on any device.
    ///
    /// Between platforms the bytes pass through the host, and the call waits for them. So they do between two
    /// devices of one platform if a trial copy arrives corrupted: see [`Device::copies_directly_from`].
    ///
    /// ```
    /// # use hip_tensor::Device;
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let cpu = "cpu".parse::<Device>()?.stream()?;
    /// let x = cpu.upload(&[1, 2, 3], [3])?;
    /// assert_eq!(stream.download(&stream.fetch(&x.flip([0])?)?)?, [3, 2, 1]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn fetch<T: Kind>(&self, source: &TensorBase<impl Storage, T>) -> Result<Tensor<T>> {
        if source.device() != self.device() {
            self.require_no_capture("fetch")?;
        }
        let mut tensor = self.unwritten("fetch", source.dtype(), source.shape())?;
        self.fetch_into(source, &mut tensor).map(|()| tensor)
    }

    /// [`Stream::fetch`], into any view of the same shape on this stream's device.
    pub fn fetch_into<T: Kind>(
        &self,
        source: &TensorBase<impl Storage, T>,
        destination: &mut TensorBase<impl StorageMut, T>,
    ) -> Result<()> {
        let (here, there) = (self.device(), source.device());
        if here == there {
            return self.copy(source, destination);
        }
        require_copyable("fetch", source.operand(), destination.operand())?;
        let bytes = byte_count("fetch", source.len(), source.dtype())?;
        self.check_destination("fetch", bytes, destination)?;
        if !here.copies_directly_from(there)? {
            let (bytes, taint) = there.with_helper(|helper| helper.download_as(source))?;
            self.upload_bytes_into(&bytes, destination)?;
            return self.inherit(destination.operand().buffer, taint);
        }
        let pack = || there.with_helper(|helper| helper.contiguous(source));
        let packed = (!source.layout().is_contiguous()).then(pack).transpose()?;
        let from = packed.as_ref().map_or(source.operand(), Tensor::operand);
        self.write_packed(destination, |to| self.copy_from_peer(from, to))
    }

    /// Both must be contiguous and of one size, and `to` on this device.
    fn copy_from_peer(&self, from: Operand, to: Operand) -> Result<()> {
        let [here, there] = [to, from].map(|operand| operand.buffer.device.info().ordinal as i32);
        // SAFETY: both have that many bytes.
        self.submit(&mut [(from.buffer, Access::Read), to.filled()], |stream| unsafe {
            hip!(
                self.device().api(),
                hipMemcpyPeerAsync(to.pointer(), here, from.pointer(), there, to.bytes(), stream)
            )
        })
    }

    /// Copies between two contiguous views with the runtime's own `hipMemcpyAsync`: the yardstick of speed.
    pub fn memcpy<T: Kind>(
        &self,
        source: &TensorBase<impl Storage, T>,
        destination: &mut TensorBase<impl StorageMut, T>,
    ) -> Result<()> {
        require_copyable("memcpy", source.operand(), destination.operand())?;
        let (from, to) = (source.operand(), destination.operand());
        require!(
            from.layout.is_contiguous() && to.layout.is_contiguous(),
            NeedsContiguous,
            "memcpy",
            "both views must be contiguous; `copy` takes any"
        );
        require!(
            !from.footprint().may_overlap(&to.footprint()),
            Aliased,
            "memcpy",
            "the source and the destination overlap"
        );
        let mut touched = [(from.buffer, Access::Read), to.filled()];
        self.require_device("memcpy", &touched)?;
        if to.layout.is_empty() {
            return Ok(());
        }
        let (api, copy) = (self.device().api(), (to.address(), from.address(), to.bytes()));
        self.submit(&mut touched, |stream| {
            // SAFETY: both sides are packed, disjoint and of one size.
            tape::issue(stream, &copy, move |&(to, from, bytes), stream| unsafe {
                hip!(api, hipMemcpyAsync(pointer(to), pointer(from), bytes, hipMemcpyDeviceToDevice, stream))
            })
        })
    }
}

impl Device {
    /// Whether [`Stream::fetch`] can copy from `peer` without passing through the host.
    ///
    /// The first call for two devices of one platform tries some copies, and waits for them.
    pub fn copies_directly_from(self, peer: Self) -> Result<bool> {
        Ok(self == peer
            || self.shares_runtime_with(peer) && self.trusts(peer, || copies_arrive_intact(peer, self))?)
    }
}

/// On some machines with several Radeons, direct copies corrupt data and report success (ggml-org/llama.cpp#6208).
fn copies_arrive_intact(from: Device, to: Device) -> Result<bool> {
    let is_intact = |words: u32| {
        // An odd multiplier gives each word another value, and uses all its bits.
        let pattern: Vec<u32> = (1..=words).map(|index| index.wrapping_mul(0x9e37_79b9)).collect();
        let sent = from.with_helper(|helper| helper.upload(&pattern, [pattern.len()]))?;
        to.with_helper(|helper| {
            let received = helper.zeros::<u32>([pattern.len()])?;
            helper.copy_from_peer(sent.operand(), received.operand())?;
            Ok(helper.download(&received)? == pattern)
        })
    };
    TRIAL_WORDS.into_iter().try_fold(true, |so_far, words| Ok(so_far && is_intact(words)?))
}
