//! An operand: a packed buffer, and the view steps that it is seen through.

use anyhow::{Context, Result, ensure};
use hip_tensor::{DType, Layout};
use serde::{Deserialize, Serialize};

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "an operand")]
pub struct Operand {
    #[serde(with = "dtype_name")]
    pub dtype: DType,
    pub shape: Vec<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub view: Vec<Step>,
    /// The buffer's contents, in place of the pattern.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<Hex>,
    /// The buffer holds scattered indices under this, in place of the pattern.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub below: Option<u64>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Hex(#[serde(with = "hex")] pub Vec<u8>);

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Step {
    Permute(Vec<isize>),
    Transpose(isize, isize),
    Flip(Vec<isize>),
    Roll { shifts: Vec<i64>, dims: Vec<isize> },
    Slice { dim: isize, start: usize, end: usize, step: usize },
    Broadcast(Vec<usize>),
    Reshape(Vec<usize>),
    Strided { lens: Vec<usize>, strides: Vec<isize>, offset: usize },
}

impl Operand {
    /// A whole buffer of the pattern.
    pub fn packed(dtype: DType, shape: &[usize]) -> Self {
        Self { dtype, shape: shape.to_vec(), view: Vec::new(), bytes: None, below: None }
    }

    /// The size of the buffer, saturating.
    pub fn buffer_bytes(&self) -> usize {
        self.shape.iter().fold(self.dtype.size(), |bytes, &len| bytes.saturating_mul(len))
    }

    /// The layout of the view. It is not checked against the buffer.
    pub fn layout(&self) -> hip_tensor::Result<Layout> {
        self.view.iter().try_fold(Layout::packed(&self.shape)?, |layout, step| step.apply(&layout))
    }

    /// Checks what the format asks of the contents. Shapes and views are left for the library to refuse.
    pub(super) fn validate(&self) -> Result<()> {
        let Self { dtype, shape, .. } = self;
        if let Some(Hex(bytes)) = &self.bytes {
            let (given, wanted) = (bytes.len(), self.buffer_bytes());
            ensure!(given == wanted, "`bytes` holds {given} bytes; shape {shape:?} of {dtype} has {wanted}");
            ensure!(self.below.is_none(), "an operand has both `bytes` and `below`");
        }
        if let Some(below) = self.below {
            ensure!(dtype.is_integer(), "`below` is for integers, not {dtype}");
            let largest = below.checked_sub(1).context("no index is below 0")?;
            let value_bits = 8 * dtype.size() - usize::from(dtype.name().starts_with('i'));
            ensure!(u128::from(largest) >> value_bits == 0, "{dtype} cannot hold every index below {below}");
        }
        Ok(())
    }
}

impl Step {
    pub fn apply(&self, layout: &Layout) -> hip_tensor::Result<Layout> {
        match self {
            Self::Permute(order) => layout.permute(order),
            Self::Transpose(a, b) => layout.transpose(*a, *b),
            Self::Flip(dims) => layout.flip(dims),
            Self::Roll { shifts, dims } => match (&shifts[..], &dims[..]) {
                (&[shift], []) => layout.roll_flat(shift),
                _ => layout.roll(shifts, dims),
            },
            Self::Slice { dim, start, end, step } => layout.slice_step(*dim, *start..*end, *step),
            Self::Broadcast(shape) => layout.broadcast(shape),
            Self::Reshape(shape) => layout.reshape(shape),
            Self::Strided { lens, strides, offset } => Layout::strided(lens, strides, *offset),
        }
    }
}

mod dtype_name {
    use hip_tensor::DType;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(dtype: &DType, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(dtype.name())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<DType, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}
