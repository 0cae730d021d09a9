//! The block-scaled formats, as values.

use std::fmt;
use std::str::FromStr;

use super::DType;
use crate::error::{error, require};
use crate::{Error, Result};

/// How floats are stored as narrow *codes*, with one *scale* for each *block* of them. A value is its code times
/// its block's scale. The manual's page `docs/formats.md` has the rules.
///
/// It prints as a name, and parses from one.
///
/// ```
/// # use hip_tensor::{Block, DType, Format, ScaleRule};
/// assert_eq!("f8e4m3-1x128".parse::<Format>()?, Format::Fp8(DType::F8E4M3, Block::Tile(1, 128)));
/// assert_eq!("mxfp4".parse::<Format>()?, Format::MXFP4);
/// assert_eq!(Format::Mx(DType::F8E5M2, ScaleRule::Even).to_string(), "mxfp8-e5m2-even");
/// # Ok::<(), hip_tensor::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// Codes of one of the four 8-bit floats, with an `f32` scale for each block.
    Fp8(DType, Block),
    /// OCP's microscaling formats: codes of `F8E4M3`, `F8E5M2` or `F4E2M1x2`, with an [`F8E8M0`](crate::F8E8M0) scale
    /// for every 32 values along the last dim.
    Mx(DType, ScaleRule),
}

/// The values that share a scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Block {
    /// All of the tensor.
    Tensor,
    /// All of the last dim.
    Row,
    /// So many rows and columns of the last two dims. A tile at the end of a dim has what is left.
    Tile(usize, usize),
}

/// How an MX block's scale is chosen from `amax`, the greatest magnitude in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ScaleRule {
    /// The one that gives `amax` the exponent of the largest code, as OCP specifies. It can clip.
    #[default]
    Floor,
    /// The least at which `amax` is no more than the largest code. It never clips.
    Ceil,
    /// As `Floor`, after rounding `amax` to the codes' precision, with a tie going up.
    Even,
}

/// The values in an MX block.
const MX_BLOCK: usize = 32;
const MX_NAMES: [(DType, &str); 3] =
    [(DType::F8E4M3, "mxfp8"), (DType::F8E5M2, "mxfp8-e5m2"), (DType::F4E2M1x2, "mxfp4")];
const RULE_SUFFIXES: [(ScaleRule, &str); 3] =
    [(ScaleRule::Floor, ""), (ScaleRule::Ceil, "-ceil"), (ScaleRule::Even, "-even")];

impl Format {
    /// MX with `F8E4M3` codes, and OCP's rule.
    pub const MXFP8: Self = Self::Mx(DType::F8E4M3, ScaleRule::Floor);
    /// MX with 4-bit codes, and OCP's rule.
    pub const MXFP4: Self = Self::Mx(DType::F4E2M1x2, ScaleRule::Floor);

    /// The element type of its codes.
    pub fn code_dtype(self) -> DType {
        let (Self::Fp8(dtype, _) | Self::Mx(dtype, _)) = self;
        dtype
    }

    /// The element type of its scales.
    pub fn scale_dtype(self) -> DType {
        if matches!(self, Self::Mx(..)) { DType::F8E8M0 } else { DType::F32 }
    }

    /// The shapes of the codes and of the scales, for values of `shape`. Both have its rank.
    ///
    /// ```
    /// # use hip_tensor::Format;
    /// assert_eq!(Format::MXFP4.shapes([3, 80])?, [[3, 40], [3, 3]]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn shapes(self, shape: impl AsRef<[usize]>) -> Result<[Vec<usize>; 2]> {
        let shape = shape.as_ref();
        let (mut codes, mut scales) = (shape.to_vec(), shape.to_vec());
        let least_rank = match self.checked()?.block() {
            Block::Tensor => 0,
            Block::Row | Block::Tile(1, _) => 1,
            Block::Tile(..) => 2,
        };
        require!(
            shape.len() >= least_rank,
            ShapeMismatch,
            "format",
            "shape {shape:?} has too few dims for the blocks of {self}"
        );
        match self.block() {
            Block::Tensor => scales.fill(1),
            Block::Row => scales[shape.len() - 1] = 1,
            Block::Tile(rows, columns) => {
                scales.iter_mut().rev().zip([columns, rows]).for_each(|(len, side)| *len = len.div_ceil(side))
            }
        }
        if let Some(len) = codes.last_mut() {
            require!(
                *len % self.values_per_code() == 0,
                ShapeMismatch,
                "format",
                "{self} packs values in pairs, and the last dim of shape {shape:?} is odd"
            );
            *len /= self.values_per_code();
        }
        Ok([codes, scales])
    }

    pub(crate) fn block(self) -> Block {
        match self {
            Self::Fp8(_, block) => block,
            Self::Mx(..) => Block::Tile(1, MX_BLOCK),
        }
    }

    /// The values in one element of the codes.
    pub(crate) fn values_per_code(self) -> usize {
        self.code_dtype().lanes()
    }

    fn checked(self) -> Result<Self> {
        let dtype = self.code_dtype();
        let (is_right, wanted) = match self {
            Self::Fp8(..) => (dtype.is_float() && dtype.size() == 1, "an 8-bit float"),
            Self::Mx(..) => (name_in(&MX_NAMES, dtype).is_some(), "f8e4m3, f8e5m2 or f4e2m1x2"),
        };
        require!(is_right, DTypeMismatch, "format", "the codes of {self:?} must be {wanted}");
        let is_empty = matches!(self.block(), Block::Tile(0, _) | Block::Tile(_, 0));
        require!(!is_empty, InvalidArgument, "format", "the blocks of {self} have no elements");
        Ok(self)
    }
}

fn name_in<K: PartialEq>(names: &[(K, &'static str)], key: K) -> Option<&'static str> {
    names.iter().find(|(known, _)| *known == key).map(|&(_, name)| name)
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Fp8(dtype, Block::Tensor) => write!(f, "{dtype}-tensor"),
            Self::Fp8(dtype, Block::Row) => write!(f, "{dtype}-row"),
            Self::Fp8(dtype, Block::Tile(rows, columns)) => write!(f, "{dtype}-{rows}x{columns}"),
            Self::Mx(dtype, rule) => match (name_in(&MX_NAMES, dtype), name_in(&RULE_SUFFIXES, rule)) {
                (Some(name), Some(suffix)) => write!(f, "{name}{suffix}"),
                _ => write!(f, "{self:?}"),
            },
        }
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let fp8 = || {
            let (dtype, block) = name.split_once('-')?;
            let block = match (block, block.split_once('x')) {
                ("tensor", _) => Block::Tensor,
                ("row", _) => Block::Row,
                (_, sides) => Block::Tile(sides?.0.parse().ok()?, sides?.1.parse().ok()?),
            };
            Some(Self::Fp8(dtype.parse().ok()?, block))
        };
        let mut mx =
            MX_NAMES.iter().flat_map(|&(dtype, _)| RULE_SUFFIXES.map(|(rule, _)| Self::Mx(dtype, rule)));
        let format = mx.find(|format| format.to_string() == name).or_else(fp8).ok_or_else(|| {
            error!(
                InvalidArgument,
                "format",
                "`{name}` is not mxfp8, mxfp8-e5m2 or mxfp4, alone or with -ceil or -even; nor an 8-bit float with its \
                 blocks, such as f8e4m3-tensor, f8e5m2-row, f8e4m3-1x128 or f8e4m3fnuz-128x128"
            )
        });
        format?.checked()
    }
}
