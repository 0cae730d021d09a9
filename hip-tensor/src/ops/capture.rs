//! Recording operations as a graph, to run them again with one call.

use crate::{Graph, Result, Stream};

impl Stream {
    /// Records the work that `record` gives to a private stream, without running it.
    ///
    /// Operations, batches and users' kernels can be recorded; transfers, events and waits cannot. A tensor
    /// made while recording holds zeros until the first replay, and its memory is reused once it is dropped.
    /// It is an error for `record` to use this stream in place of the one that it is given.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let mut x = stream.upload(&[1, 2, 3], [3])?;
    /// let double = stream.capture(|recorder| recorder.scale(2, &mut x))?;
    /// stream.replay(&double)?;
    /// stream.replay(&double)?;
    /// assert_eq!(stream.download(&x)?, [4, 8, 12]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn capture(&self, record: impl FnOnce(&Stream) -> Result<()>) -> Result<Graph> {
        self.record_graph(record).map(|(graph, ())| graph)
    }

    /// [`Stream::capture`], for a closure that returns something, such as the tensor that each replay fills.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let x = stream.upload(&[1, 2, 3], [3])?;
    /// let (reverse, y) = stream.capture_returning(|recorder| recorder.contiguous(&x.flip([0])?))?;
    /// stream.replay(&reverse)?;
    /// assert_eq!(stream.download(&y)?, [3, 2, 1]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn capture_returning<R>(&self, record: impl FnOnce(&Stream) -> Result<R>) -> Result<(Graph, R)> {
        self.record_graph(record)
    }

    /// Runs a graph. It is ordered against other uses of its tensors like any operation.
    ///
    /// It also counts as one operation for index errors: an index out of range spoils all that this replay writes.
    pub fn replay(&self, graph: &Graph) -> Result<()> {
        self.launch_graph(graph)
    }
}
