//! The expressions of an `eval` case.

use anyhow::{Context, Result, bail, ensure};
use hip_tensor::{DType, Dyn, Expr, IntoExpr, Kind, Scalar, View};
use serde_json::Value;

use super::line::scalar;

/// The functions that work over the dims of `reduce`.
const REDUCING: [&str; 15] = [
    "sum",
    "prod",
    "mean",
    "var",
    "max",
    "min",
    "any",
    "all",
    "logsumexp",
    "argmax",
    "argmin",
    "softmax",
    "log_softmax",
    "rms_norm",
    "layer_norm",
];

/// An expression for each output.
pub struct Program {
    roots: Vec<Node>,
    reduce: Vec<isize>,
}

enum Node {
    Number(Scalar),
    Input(usize),
    Output(usize),
    Index(isize),
    To(Box<Node>, DType),
    Call(String, Vec<Node>),
}

impl Program {
    pub fn new(roots: &[Value], reduce: Option<Vec<isize>>, inputs: usize) -> Result<Self> {
        let root = |value: &Value| match Node::new(value, inputs) {
            // Such as `["neg", "x0"]`, which lacks the brackets of the list.
            Err(error) if roots.len() > 1 && roots[0] == *value && value.is_string() => {
                bail!("{error}; `program` has an expression for each output, as in [[{value}, …]]")
            }
            node => node,
        };
        let roots = roots.iter().map(root).collect::<Result<Vec<_>>>()?;
        let is_reducing =
            |node: &Node| matches!(node, Node::Call(name, _) if REDUCING.contains(&name.as_str()));
        let reduces = roots.iter().any(|root| root.has(&is_reducing));
        ensure!(reduce.is_some() || !reduces, "missing field `reduce`, which has the dims of the reductions");
        let reduce = reduce.unwrap_or_default();
        ensure!(reduces || reduce.is_empty(), "`reduce` is given, but `program` has no reduction");
        Ok(Self { roots, reduce })
    }

    pub fn reads_output(&self, output: usize) -> bool {
        self.roots.iter().any(|root| root.has(&|node| matches!(*node, Node::Output(k) if k == output)))
    }

    /// The inputs in the order in which they first appear, which is that of a prepared expression.
    pub fn input_order(&self) -> Vec<usize> {
        let mut order = Vec::new();
        self.roots.iter().for_each(|root| root.list_inputs(&mut order));
        order
    }

    /// The dims of `reduce` count in the shape of all the inputs together, or with none, in `rank` dims.
    pub fn exprs<'a>(&self, inputs: &'a [View<impl Kind>], rank: usize) -> Vec<Expr<'a, Dyn>> {
        let rank = inputs.iter().map(View::rank).max().unwrap_or(rank) as isize;
        // One that is out of range stays so, for the library to refuse.
        let from_end = |&dim: &isize| if (0..rank).contains(&dim) { dim - rank } else { dim };
        let dims: Vec<isize> = self.reduce.iter().map(from_end).collect();
        self.roots.iter().map(|root| root.expr(inputs, &dims)).collect()
    }
}

impl Node {
    fn new(value: &Value, inputs: usize) -> Result<Self> {
        let numbered = |name: &str, letter: char| name.strip_prefix(letter)?.parse::<usize>().ok();
        Ok(match value {
            Value::Number(number) => Self::Number(scalar(number)),
            Value::String(name) => match (name.as_str(), numbered(name, 'x'), numbered(name, 'y')) {
                ("inf", ..) => Self::Number(f64::INFINITY.into()),
                ("nan", ..) => Self::Number(f64::NAN.into()),
                ("-inf", ..) => Self::Number(f64::NEG_INFINITY.into()),
                (_, Some(input), _) if input < inputs => Self::Input(input),
                (.., Some(output)) => Self::Output(output),
                _ => bail!(
                    "{value} in `program` is not inf, -inf, nan, an output, or one of the {inputs} inputs"
                ),
            },
            Value::Array(parts) => {
                match (parts.first().and_then(Value::as_str), parts.get(1..).unwrap_or_default()) {
                    (Some("index"), [dim]) => Self::Index(
                        dim.as_i64().with_context(|| format!("`index` takes a dim, not {dim}"))? as isize,
                    ),
                    (Some("to"), [operand, Value::String(dtype)]) => {
                        Self::To(Box::new(Self::new(operand, inputs)?), dtype.parse()?)
                    }
                    (Some("index"), _) => bail!("`index` takes one dim, unlike {value}"),
                    (Some("to"), _) => bail!("`to` takes an operand and the name of a type, unlike {value}"),
                    (Some(name), operands) => Self::Call(
                        name.into(),
                        operands.iter().map(|operand| Self::new(operand, inputs)).collect::<Result<_>>()?,
                    ),
                    _ => bail!("{value} in `program` does not begin with the name of a function"),
                }
            }
            _ => bail!("{value} in `program` is not a number, a name or a list"),
        })
    }

    fn operands(&self) -> &[Self] {
        match self {
            Self::To(operand, _) => std::slice::from_ref(operand),
            Self::Call(_, operands) => operands,
            _ => &[],
        }
    }

    fn has(&self, is_wanted: &impl Fn(&Self) -> bool) -> bool {
        is_wanted(self) || self.operands().iter().any(|operand| operand.has(is_wanted))
    }

    fn list_inputs(&self, order: &mut Vec<usize>) {
        match *self {
            Self::Input(input) if !order.contains(&input) => order.push(input),
            _ => self.operands().iter().for_each(|operand| operand.list_inputs(order)),
        }
    }

    fn expr<'a>(&self, inputs: &'a [View<impl Kind>], dims: &[isize]) -> Expr<'a, Dyn> {
        match self {
            Self::Number(number) => number.into_expr(),
            Self::Input(input) => inputs[*input].into_expr().into_dyn(),
            Self::Output(output) => Expr::output(*output),
            Self::Index(dim) => Expr::index(*dim).into_dyn(),
            Self::To(operand, dtype) => operand.expr(inputs, dims).to_dtype(*dtype),
            Self::Call(name, operands) => {
                Expr::call(name, operands.iter().map(|operand| operand.expr(inputs, dims)), dims)
            }
        }
    }
}
