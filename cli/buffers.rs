//! A case's buffers on a device.

use anyhow::{Result, ensure};
use hip_tensor::{Device, Dyn, Layout, Stream, Tensor};

use crate::case::{Operand, Task};

/// Buffers pass through the host in pieces of this size, as they may be larger than its memory.
const PIECE_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Contents {
    /// What the format defines.
    Exact,
    /// The pattern's first piece, repeated: as good for timing, and far quicker. Indices are still exact.
    Repeated,
}

/// The buffers of one task.
pub struct Buffers {
    pub inputs: Vec<Tensor<Dyn>>,
    pub outputs: Vec<Tensor<Dyn>>,
}

impl Buffers {
    /// The buffers of each task. What the device cannot hold is refused before anything is generated.
    pub fn of<'a>(
        stream: &Stream,
        tasks: impl Iterator<Item = &'a Task> + Clone,
        contents: Contents,
    ) -> Result<Vec<Self>> {
        require_room(stream.device(), tasks.clone().flat_map(Task::operands))?;
        let buffers = |task: &Task| {
            let operands = task.operands().enumerate();
            let tensors = operands.map(|(number, operand)| filled(stream, operand, number, contents));
            let mut inputs = tensors.collect::<Result<Vec<_>>>()?;
            let outputs = inputs.split_off(task.inputs.len());
            Ok(Self { inputs, outputs })
        };
        tasks.map(buffers).collect()
    }
}

fn require_room<'a>(device: Device, operands: impl Iterator<Item = &'a Operand>) -> Result<()> {
    let mut needed = 0u128;
    for operand in operands {
        needed += Layout::packed(&operand.shape)?.len() as u128 * operand.dtype.size() as u128;
    }
    let capacity = device.info().memory_bytes;
    ensure!(
        needed <= capacity as u128,
        "out of memory: the case needs {needed} bytes, {device:?} has {capacity}"
    );
    Ok(())
}

fn filled(stream: &Stream, operand: &Operand, number: usize, contents: Contents) -> Result<Tensor<Dyn>> {
    // SAFETY: the uploads and the copies below write every element.
    let mut tensor = unsafe { stream.uninitialized(operand.dtype, &operand.shape) }?;
    let (len, size) = (tensor.len(), tensor.dtype().size());
    let repeats = contents == Contents::Repeated && operand.bytes.is_none() && operand.below.is_none();
    let mut written = if repeats { len.min(PIECE_BYTES / size) } else { len };

    let mut host = Vec::new();
    for piece in pieces(written, size) {
        let piece = piece?;
        host.resize(piece.len() * size, 0);
        operand.write_contents(number, piece.offset() * size, &mut host);
        stream.upload_bytes_into(&host, &mut tensor.view_mut().with_layout(piece)?)?;
    }
    while written < len {
        let count = written.min(len - written);
        let (done, rest) = tensor.view_mut().reshape([len])?.split_at(0, written)?;
        stream.memcpy(&done.slice(0, ..count)?, &mut rest.slice(0, ..count)?)?;
        written += count;
    }
    Ok(tensor)
}

/// Gives `read` all the output buffers, piece by piece.
pub fn read_outputs(stream: &Stream, buffers: &[Buffers], mut read: impl FnMut(Vec<u8>)) -> Result<()> {
    for tensor in buffers.iter().flat_map(|buffers| &buffers.outputs) {
        for piece in pieces(tensor.len(), tensor.dtype().size()) {
            read(stream.download_bytes(&tensor.with_layout(piece?)?)?);
        }
    }
    Ok(())
}

/// Layouts that together cover the first `len` elements of a buffer.
fn pieces(len: usize, element_bytes: usize) -> impl Iterator<Item = hip_tensor::Result<Layout>> {
    let most = PIECE_BYTES / element_bytes;
    (0..len).step_by(most).map(move |start| Layout::strided([most.min(len - start)], [1], start))
}

/// Gives back what a large case left in the allocator's cache; the next one is unlikely to fit those blocks.
pub fn release_cache(device: Device) -> Result<()> {
    if device.memory_stats().cached_bytes > 256 << 20 {
        device.trim()?;
    }
    Ok(())
}
