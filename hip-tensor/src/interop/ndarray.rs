//! Uploads from ndarray's arrays, and downloads into them.

use ndarray::{ArrayBase, ArrayD, Data, Dimension};

use crate::error::error;
use crate::tensor::with_capacity;
use crate::{Element, Layout, Result, Storage, Stream, Tensor, TensorBase};

impl Stream {
    /// A new packed tensor with the shape and elements of any array.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let host = ndarray::array![[1, 2, 3], [4, 5, 6]];
    /// let x = stream.upload_array(&host.t())?;
    /// assert_eq!(stream.download_array(&x.transpose(0, 1)?)?, host.into_dyn());
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn upload_array<T: Element>(
        &self,
        array: &ArrayBase<impl Data<Elem = T>, impl Dimension>,
    ) -> Result<Tensor<T>> {
        Layout::packed(array.shape()).map_err(|error| error.within("upload_array"))?;
        if let Some(elements) = array.as_slice() {
            return self.upload(elements, array.shape());
        }
        // An array that is packed in another order is uploaded as it lies, and reordered at the device's
        // speed.
        let Some(memory) = array.as_slice_memory_order() else {
            let mut packed = with_capacity("upload_array", array.len())?;
            array.iter().for_each(|&element| packed.push(element));
            return self.upload(&packed, array.shape());
        };
        let offset = (array.as_ptr().addr() - memory.as_ptr().addr()) / size_of::<T>();
        self.contiguous(&self.upload(memory, [memory.len()])?.strided(
            array.shape(),
            array.strides(),
            offset,
        )?)
    }

    /// The shape and elements of any view. It waits for the stream.
    pub fn download_array<T: Element>(&self, source: &TensorBase<impl Storage, T>) -> Result<ArrayD<T>> {
        let array = ArrayD::from_shape_vec(source.shape(), self.download(source)?);
        array.map_err(|cause| {
            error!(Overflow, "download_array", "ndarray refuses shape {:?}: {cause}", source.shape())
        })
    }
}
