//! A case as it is written, and the checks that make it a [`Case`].

use std::mem;

use anyhow::{Context, Result, bail, ensure};
use hip_tensor::{BinaryOp, Cast, Factors, Indexing, Padding, Scalar};
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use super::{Action, Case, Expect, Operand, Program, Task};

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "a case")]
pub struct Line {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub op: OpName,
    #[serde(default)]
    pub inputs: Vec<Operand>,
    #[serde(default)]
    pub outputs: Vec<Operand>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub alpha: Vec<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub beta: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dim: Option<isize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub indexing: Option<IndexingName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub widths: Option<Vec<(usize, usize)>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<PadMode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counts: Option<Vec<usize>>,
    #[serde(default, skip_serializing_if = "is_false")]
    pub saturate: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    pub nearest: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    pub in_place: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    pub skip_negative: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    pub cast: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reduce: Option<Vec<isize>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
    /// How large the terms of an `eval` are. Only `tests/cases/programs.py` uses it, for its tolerance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cases: Option<Vec<Line>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum OpName {
    #[default]
    Copy,
    Meshgrid,
    Cat,
    Stack,
    Pad,
    Repeat,
    IndexSelect,
    IndexCopy,
    Set,
    Scale,
    Transform,
    Add,
    Mul,
    Min,
    Max,
    Cast,
    Affine,
    Eval,
    Quantize,
    Dequantize,
    Batch,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum IndexingName {
    Ij,
    Xy,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PadMode {
    Constant,
    Edge,
    Reflect,
    Wrap,
}

fn is_false(flag: &bool) -> bool {
    !flag
}

impl TryFrom<Line> for Case {
    type Error = anyhow::Error;

    fn try_from(mut line: Line) -> Result<Self> {
        let id = required(&mut line.id, "id")?;
        let expect = line.expect.take().map(expectation).transpose()?;
        let is_batch = line.op == OpName::Batch;
        let tasks = if is_batch { line.into_batch()? } else { vec![line.into_task()?] };
        Ok(Self { id, tasks, is_batch, expect })
    }
}

/// Each field is taken out as it is used, so one that the operation would ignore is left over, and refused.
impl Line {
    fn into_batch(mut self) -> Result<Vec<Task>> {
        let members = required(&mut self.cases, "cases")?.into_iter().enumerate();
        self.require_nothing_left()?;
        let task = |member: Self| {
            let (name, task) = (member.op.name(), member.into_task()?);
            ensure!(task.action.is_op(), "a batch cannot hold `{name}`");
            Ok(task)
        };
        members.map(|(number, member)| task(member).with_context(|| format!("cases[{number}]"))).collect()
    }

    fn into_task(mut self) -> Result<Task> {
        let action = self.take_action()?;
        let (inputs, outputs) = (mem::take(&mut self.inputs), mem::take(&mut self.outputs));
        self.require_nothing_left()?;
        let task = Task { action, inputs, outputs };
        self.require_operand_counts(&task)?;
        task.operands().try_for_each(Operand::validate)?;
        Ok(task)
    }

    fn take_action(&mut self) -> Result<Action> {
        Ok(match self.op {
            OpName::Copy => Action::Copy,
            OpName::Meshgrid => Action::Meshgrid(match required(&mut self.indexing, "indexing")? {
                IndexingName::Ij => Indexing::Ij,
                IndexingName::Xy => Indexing::Xy,
            }),
            OpName::Cat => Action::Cat(required(&mut self.dim, "dim")?),
            OpName::Stack => Action::Stack(required(&mut self.dim, "dim")?),
            OpName::Pad => Action::Pad(required(&mut self.widths, "widths")?, self.take_padding()),
            OpName::Repeat => Action::Repeat(required(&mut self.counts, "counts")?),
            OpName::IndexSelect => Action::IndexSelect {
                dim: required(&mut self.dim, "dim")?,
                skips_negative: mem::take(&mut self.skip_negative),
            },
            OpName::IndexCopy => Action::IndexCopy {
                dim: required(&mut self.dim, "dim")?,
                skips_negative: mem::take(&mut self.skip_negative),
                cast: mem::take(&mut self.cast).then(|| self.take_cast()),
            },
            OpName::Set => Action::Set(self.take_alpha()),
            OpName::Scale => Action::Scale(self.take_alpha()),
            OpName::Transform => {
                let (beta, reads_output) = self.take_beta();
                Action::Transform { alpha: self.take_alpha(), beta, reads_output }
            }
            OpName::Add => self.take_binary(BinaryOp::Add),
            OpName::Mul => self.take_binary(BinaryOp::Mul),
            OpName::Min => self.take_binary(BinaryOp::Min),
            OpName::Max => self.take_binary(BinaryOp::Max),
            OpName::Cast => Action::Cast(self.take_cast()),
            OpName::Affine => Action::Affine(self.take_cast()),
            OpName::Eval => {
                self.scale = None;
                let roots = required(&mut self.program, "program")?;
                Action::Eval(Program::new(&roots, self.reduce.take(), self.inputs.len())?)
            }
            OpName::Quantize => Action::Quantize(required(&mut self.format, "format")?.parse()?),
            OpName::Dequantize => Action::Dequantize(required(&mut self.format, "format")?.parse()?),
            OpName::Batch => bail!("a batch cannot hold a batch"),
        })
    }

    fn take_padding(&mut self) -> Padding {
        match self.mode.take().unwrap_or(PadMode::Constant) {
            PadMode::Constant => self.take_alpha().into(),
            PadMode::Edge => Padding::Edge,
            PadMode::Reflect => Padding::Reflect,
            PadMode::Wrap => Padding::Wrap,
        }
    }

    fn take_binary(&mut self, op: BinaryOp) -> Action {
        let (beta, reads_output) = self.take_beta();
        let factors = Factors::new(self.take_alpha(), self.take_alpha(), beta);
        match mem::take(&mut self.in_place) {
            true => Action::BinaryInPlace(op, factors),
            false => Action::Binary { op, factors, reads_output },
        }
    }

    fn take_cast(&mut self) -> Cast {
        // In a case file, a factor of 1 is the same as none: a plain cast, which wraps.
        let is_plain = self.alpha.first().is_none_or(|alpha| alpha.as_f64() == Some(1.0));
        let alpha = self.take_alpha();
        (if is_plain { Cast::default() } else { Cast::scaled(alpha) })
            .saturate(mem::take(&mut self.saturate))
            .nearest(mem::take(&mut self.nearest))
    }

    fn take_alpha(&mut self) -> Scalar {
        if self.alpha.is_empty() { 1.into() } else { scalar(&self.alpha.remove(0)) }
    }

    /// The factor, and whether it is other than 0.
    fn take_beta(&mut self) -> (Scalar, bool) {
        self.beta.take().map_or((0.into(), false), |beta| (scalar(&beta), beta.as_f64() != Some(0.0)))
    }

    /// A factor that has its default value does no harm.
    fn require_nothing_left(&self) -> Result<()> {
        let fields = [
            ("id", self.id.is_some()),
            ("inputs", !self.inputs.is_empty()),
            ("outputs", !self.outputs.is_empty()),
            ("alpha", self.alpha.iter().any(|alpha| alpha.as_f64() != Some(1.0))),
            ("beta", self.beta.iter().any(|beta| beta.as_f64() != Some(0.0))),
            ("dim", self.dim.is_some()),
            ("indexing", self.indexing.is_some()),
            ("widths", self.widths.is_some()),
            ("mode", self.mode.is_some()),
            ("counts", self.counts.is_some()),
            ("saturate", self.saturate),
            ("nearest", self.nearest),
            ("in_place", self.in_place),
            ("skip_negative", self.skip_negative),
            ("cast", self.cast),
            ("program", self.program.is_some()),
            ("reduce", self.reduce.is_some()),
            ("format", self.format.is_some()),
            ("scale", self.scale.is_some()),
            ("cases", self.cases.is_some()),
            ("expect", self.expect.is_some()),
        ];
        match fields.iter().find(|(_, is_left)| *is_left) {
            Some((field, _)) => bail!("this `{}` has no use for what `{field}` holds", self.op.name()),
            None => Ok(()),
        }
    }

    /// Where the library takes a list, it is the judge of the length.
    fn require_operand_counts(&self, task: &Task) -> Result<()> {
        let (name, inputs, outputs) = (self.op.name(), task.inputs.len(), task.outputs.len());
        let (takes, is_right) = match task.action {
            Action::Meshgrid(_) | Action::Eval(_) => return Ok(()),
            Action::Cat(_) | Action::Stack(_) => ("any inputs", true),
            Action::Set(_) | Action::Scale(_) => ("no input", inputs == 0),
            Action::Binary { .. }
            | Action::IndexSelect { .. }
            | Action::IndexCopy { .. }
            | Action::Dequantize(_) => ("2 inputs", inputs == 2),
            Action::Affine(_) => ("2 or 3 inputs", inputs == 2 || inputs == 3),
            _ => ("1 input", inputs == 1),
        };
        let (gives, count) = if self.op == OpName::Quantize { ("2 outputs", 2) } else { ("1 output", 1) };
        ensure!(
            is_right && outputs == count,
            "`{name}` takes {takes} and {gives}, not {inputs} and {outputs}"
        );
        Ok(())
    }
}

impl OpName {
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().into()
    }
}

fn required<T>(field: &mut Option<T>, name: &str) -> Result<T> {
    field.take().with_context(|| format!("missing field `{name}`"))
}

fn expectation(text: String) -> Result<Expect> {
    if text == "error" {
        return Ok(Expect::Refusal);
    }
    let is_digest = text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    ensure!(is_digest, "`expect` is `{text}`, which is neither a SHA-256 in hex nor \"error\"");
    Ok(Expect::Digest(text.to_ascii_lowercase()))
}

/// An integer stays exact.
pub fn scalar(number: &Number) -> Scalar {
    let integer = number.as_i64().map(Scalar::from).or(number.as_u64().map(Scalar::from));
    integer.unwrap_or_else(|| number.as_f64().unwrap_or(f64::NAN).into())
}
