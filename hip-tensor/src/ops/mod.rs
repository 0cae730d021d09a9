//! The operations. In each file, [`Op`]'s constructors check the arguments, and [`Stream`](crate::Stream)'s
//! methods run them.

mod arithmetic;
mod capture;
mod cast;
#[cfg(test)]
mod common_expressions;
mod compose;
mod copy;
mod create;
mod display;
mod eval;
mod fetch;
mod index;
mod own_kernel;
mod quantize;
mod transfer;

use std::fmt;

pub use arithmetic::{BinaryOp, Factors};
use bytemuck::Zeroable;
pub use cast::Bias;
pub use compose::{Indexing, Padding};
use kernels_hip::HtFormula;
pub use own_kernel::Argument;
use smallvec::SmallVec;
pub use transfer::Transfer;

use crate::error::require;
use crate::launch::{Op, Operands};
use crate::plan::{OpKind, Request};
use crate::tensor::Operand;
use crate::{DType, Kind, Result, StorageMut, TensorBase};

/// Makes each row a method of `Stream` that gives its arguments to an [`Op`] constructor, and runs the result.
macro_rules! running {
    ($($(#[$doc:meta])* fn $name:ident$(<$($life:lifetime,)? $kind:ident: Kind>)?($($argument:ident: $type:ty),*) = $op:path;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name$(<$($life,)? $kind: Kind>)?(&self, $($argument: $type),*) -> Result<()> {
            self.run(&$op($($argument),*)?)
        }
    )*};
}
use running;

// An `Op` is large. Inlined, these build it in place, in half the time.
impl<'a> Op<'a> {
    /// The shape of its result.
    pub fn shape(&self) -> &[usize] {
        self.operands[0].layout.shape()
    }

    /// The element type of its result.
    pub fn dtype(&self) -> DType {
        self.operands[0].dtype
    }

    /// A copy of bits from `inputs`, which must all have the output's type.
    #[inline(always)]
    fn moving(
        name: &'static str,
        kind: OpKind,
        output: Operand<'a>,
        inputs: impl IntoIterator<Item = Operand<'a>>,
    ) -> Result<Self> {
        let mut operands = Operands::new(output);
        for input in inputs {
            require_same_dtype(name, "source", input, output)?;
            if kind != OpKind::Sequence {
                input.layout.require_no_flat_roll(name)?;
            }
            operands.push(input);
        }
        let formula = HtFormula::zeroed();
        Ok(Self { request: Request::new(name, kind, &formula), formula, operands, evaluation: None })
    }

    /// `formula`, of named inputs that broadcast to the output.
    #[inline(always)]
    fn elementwise(
        name: &'static str,
        formula: HtFormula,
        output: Operand<'a>,
        inputs: &[(&str, Operand<'a>)],
    ) -> Result<Self> {
        let mut operands = Operands::new(output);
        for &(role, input) in inputs {
            let (shape, wanted) = (input.layout.shape(), output.layout.shape());
            require!(
                input.layout.broadcasts_to(wanted),
                ShapeMismatch,
                name,
                "{role} has shape {shape:?}, which does not broadcast to the output's {wanted:?}"
            );
            input.layout.require_no_flat_roll(name)?;
            operands.push(input);
        }
        Ok(Self {
            request: Request::new(name, OpKind::Elementwise, &formula),
            formula,
            operands,
            evaluation: None,
        })
    }
}

#[inline]
fn require_same_dtype(name: &'static str, role: &str, input: Operand, output: Operand) -> Result<()> {
    require!(
        input.dtype == output.dtype,
        DTypeMismatch,
        name,
        "{role} has type {}, destination {}; `cast` converts",
        input.dtype,
        output.dtype
    );
    Ok(())
}

/// The output of an operation whose inputs give the type and shape of its result.
#[inline]
fn result<'a>(
    name: &'static str,
    output: &'a TensorBase<impl StorageMut, impl Kind>,
    dtype: DType,
    wanted: &[usize],
) -> Result<Operand<'a>> {
    let output = output.as_output(dtype, || wanted).map_err(|error| error.within(name))?;
    let shape = output.layout.shape();
    require!(shape == wanted, ShapeMismatch, name, "the result has shape {wanted:?}, destination {shape:?}");
    Ok(output)
}

/// The shape that the inputs broadcast to. Where they disagree, [`Op::elementwise`] will say which.
fn broadcast_shape(inputs: &[(&str, Operand)]) -> Lens {
    let shapes = || inputs.iter().map(|(_, input)| input.layout.shape());
    let len = |from_end| shapes().filter_map(|shape| shape.iter().nth_back(from_end)).find(|&&len| len != 1);
    (0..shapes().map(<[_]>::len).max().unwrap_or(0)).rev().map(|d| *len(d).unwrap_or(&1)).collect()
}

/// A shape, worked out from others.
type Lens = SmallVec<[usize; crate::MAX_RANK]>;

impl fmt::Debug for Op<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.request.name, &self.operands[..])
    }
}
