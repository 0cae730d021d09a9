//! Cases, as plain data. `docs/cases.md` defines the format.

mod line;
mod operand;
mod pattern;
mod program;
mod random;
mod reader;
mod traffic;

use hip_tensor::{BinaryOp, Cast, Factors, Format, Indexing, Padding, Scalar};
pub use operand::Operand;
pub use program::Program;
pub use random::random_lines;
pub use reader::{QUICK_SUITES, read_cases, read_lines, suite_names};

/// One operation, or a batch of them, with the result that it should have.
pub struct Case {
    pub id: String,
    pub tasks: Vec<Task>,
    pub is_batch: bool,
    pub expect: Option<Expect>,
}

#[derive(PartialEq)]
pub enum Expect {
    Digest(String),
    Refusal,
}

/// One operation. It has as many operands as its action takes.
pub struct Task {
    pub action: Action,
    pub inputs: Vec<Operand>,
    pub outputs: Vec<Operand>,
}

/// An operation's arguments other than its tensors, as the library takes them.
pub enum Action {
    Copy,
    Meshgrid(Indexing),
    Cat(isize),
    Stack(isize),
    Pad(Vec<(usize, usize)>, Padding),
    Repeat(Vec<usize>),
    IndexSelect { dim: isize, skips_negative: bool },
    IndexCopy { dim: isize, skips_negative: bool, cast: Option<Cast> },
    Set(Scalar),
    Scale(Scalar),
    Transform { alpha: Scalar, beta: Scalar, reads_output: bool },
    Binary { op: BinaryOp, factors: Factors, reads_output: bool },
    BinaryInPlace(BinaryOp, Factors),
    Cast(Cast),
    Affine(Cast),
    Eval(Program),
    Quantize(Format),
    Dequantize(Format),
}

impl Action {
    /// Whether the library has it as an `Op`, which can be prepared or put in a batch.
    pub fn is_op(&self) -> bool {
        !matches!(self, Self::Quantize(_) | Self::Dequantize(_))
    }
}

impl Task {
    /// The inputs, then the outputs: the order that numbers their patterns.
    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.inputs.iter().chain(&self.outputs)
    }
}
