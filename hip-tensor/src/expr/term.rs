//! An expression without its Rust type, and how one is built from others.

use smallvec::SmallVec;

use crate::error::{error, require};
use crate::program::*;
use crate::tensor::Operand;
use crate::{DType, Error, MAX_RANK, Result};

/// A leaf needs no allocation, so a chain of operations on views makes just one list.
#[derive(Clone)]
pub(crate) enum Term<'a> {
    Literal(Literal),
    View(Operand<'a>),
    Built(Box<Built<'a>>),
    /// A mistake waits here for the call that runs the expression.
    Failed(Error),
}

/// Distinct nodes, each after those that it uses. Being a list, it cannot overflow the stack, however it was built.
#[derive(Clone)]
pub(crate) struct Built<'a> {
    pub nodes: SmallVec<[Node; 16]>,
    pub inputs: Vec<Operand<'a>>,
    /// The dims of its reductions, as they were given.
    pub reductions: SmallVec<[(Function, Dims); 2]>,
    pub root: Value,
}

/// One value of a [`Built`], and what is known of it before the outputs are.
#[derive(Clone, Copy)]
pub(crate) struct Value {
    pub argument: Argument<Literal>,
    /// The element type of a new tensor that holds it.
    pub dtype: DType,
    pub shape: Shape,
    /// Whether it uses an index or an output, and so may have more dims than `shape`.
    pub is_open: bool,
}

/// Lengths that count from the last dim, as broadcasting does. Those past `rank` are 1.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    from_end: [usize; MAX_RANK],
    rank: usize,
}

/// A bit for each dim: counted from the end, or where the rank is not yet known, from the start.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Dims {
    /// The function that they were given to, which may be composed of several reductions.
    pub name: &'static str,
    pub from_end: u8,
    pub from_start: u8,
}

impl Shape {
    pub const SCALAR: Self = Self { from_end: [1; MAX_RANK], rank: 0 };

    #[inline]
    pub fn of(lens: &[usize]) -> Self {
        let mut shape = Self { rank: lens.len(), ..Self::SCALAR };
        shape.from_end.iter_mut().zip(lens.iter().rev()).for_each(|(place, &len)| *place = len);
        shape
    }

    /// The shape that both broadcast to.
    #[inline]
    pub fn with(mut self, other: &Self) -> Option<Self> {
        for (own, &theirs) in self.from_end.iter_mut().zip(&other.from_end[..other.rank]) {
            *own = if *own == 1 { theirs } else { (theirs == 1 || theirs == *own).then_some(*own)? };
        }
        Some(Self { rank: self.rank.max(other.rank), ..self })
    }

    /// The shape that the operands of the function `name` broadcast to.
    #[inline]
    pub fn of_operands(name: &'static str, values: &[Value]) -> Result<Self> {
        values.iter().enumerate().skip(1).try_fold(values[0].shape, |shape, (number, value)| {
            shape.with(&value.shape).ok_or_else(|| {
                let (own, others) = (value.shape.lens(), shape.lens());
                error!(
                    ShapeMismatch,
                    name, "operand {number} has shape {own:?}, which does not broadcast with {others:?}"
                )
            })
        })
    }

    #[inline]
    pub fn lens(&self) -> SmallVec<[usize; MAX_RANK]> {
        self.from_end[..self.rank].iter().rev().copied().collect()
    }
}

impl Dims {
    fn new(name: &'static str, dims: &[isize], of: &Value) -> Result<Self> {
        let (mut resolved, rank) = (Self { name, from_end: 0, from_start: 0 }, of.shape.rank);
        for &dim in dims {
            let (mask, place) = match usize::try_from(dim) {
                Err(_) => (&mut resolved.from_end, dim.unsigned_abs() - 1),
                Ok(d) if of.is_open => (&mut resolved.from_start, d),
                Ok(d) => (&mut resolved.from_end, rank.wrapping_sub(d + 1)),
            };
            require!(place < MAX_RANK, InvalidDim, name, "dim {dim} is out of range for {rank} dims");
            require!(*mask >> place & 1 == 0, InvalidDim, name, "{dims:?} names dim {dim} twice");
            *mask |= 1 << place;
        }
        Ok(resolved)
    }
}

impl<'a> Term<'a> {
    /// An index, or what an output holds.
    pub fn open_leaf(operation: Operation, dtype: DType) -> Self {
        let mut built = Built::new();
        built.nodes.push(Node::leaf(operation));
        built.root = Value { argument: Argument::Node(0), dtype, shape: Shape::SCALAR, is_open: true };
        Self::Built(built)
    }

    #[inline]
    pub fn call<const N: usize>(function: Function, terms: [Self; N]) -> Self {
        Self::build(terms, |built, values| built.call(function, values))
    }

    pub fn cast(self, dtype: DType) -> Self {
        Self::build([self], |built, [value]| {
            require_real("to", dtype)?;
            Ok(Value { argument: built.add(Operation::Cast(dtype), &[value])?, dtype, ..value })
        })
    }

    /// Runs `compose`, which makes nodes of the terms' values, and has those reduce over `dims`.
    #[inline]
    pub fn reduce<const N: usize>(
        name: &'static str,
        dims: &[isize],
        terms: [Self; N],
        compose: impl FnOnce(&mut Built<'a>, [Value; N], Dims) -> Result<Value>,
    ) -> Self {
        Self::build(terms, |built, values| {
            let dims = Dims::new(name, dims, &values[0])?;
            // Checked here, a mistake names the user's function and operand, and not one of its parts.
            Shape::of_operands(name, &values)?;
            compose(built, values, dims)
        })
    }

    /// Joins the terms' nodes in one list, and has `make` add to it.
    #[inline]
    pub fn build<const N: usize>(
        terms: [Self; N],
        make: impl FnOnce(&mut Built<'a>, [Value; N]) -> Result<Value>,
    ) -> Self {
        let built = Built::joining(terms).and_then(|(mut built, values)| {
            built.root = make(&mut built, std::array::from_fn(|k| values[k]))?;
            Ok(built)
        });
        built.map_or_else(Self::Failed, Self::Built)
    }
}

impl<'a> Built<'a> {
    #[inline]
    fn new() -> Box<Self> {
        let root =
            Value { argument: Argument::Absent, dtype: DType::Bool, shape: Shape::SCALAR, is_open: false };
        Box::new(Self { nodes: SmallVec::new(), inputs: Vec::new(), reductions: SmallVec::new(), root })
    }

    /// One list with the nodes of all the terms, and the value of each. Nodes and inputs are numbered in the order
    /// in which they first appear, from left to right.
    #[inline]
    pub fn joining(
        terms: impl IntoIterator<Item = Term<'a>>,
    ) -> Result<(Box<Self>, SmallVec<[Value; MAX_OUTPUTS]>)> {
        let (mut joined, mut values) = (None::<Box<Self>>, SmallVec::new());
        for term in terms {
            values.push(match term {
                Term::Failed(error) => return Err(error),
                Term::Literal(literal) => Value::literal(literal),
                Term::Built(built) if joined.is_none() => joined.insert(built).root,
                Term::Built(built) => joined.get_or_insert_with(Self::new).append(&built)?,
                Term::View(view) => joined.get_or_insert_with(Self::new).view(view)?,
            });
        }
        Ok((joined.unwrap_or_else(Self::new), values))
    }

    pub fn call<const N: usize>(&mut self, function: Function, values: [Value; N]) -> Result<Value> {
        let shape = Shape::of_operands(function.name(), &values)?;
        let met = match values[usize::from(function.rule() == Rule::Choice)..] {
            [a, b] => a.beside(&b),
            _ => values[0].dtype,
        };
        let dtype = match function.rule() {
            Rule::Comparison | Rule::Test | Rule::Quantifier => DType::Bool,
            Rule::Real => real_type(met),
            Rule::Total => total_type(met),
            Rule::Rank => DType::I64,
            Rule::Arithmetic | Rule::Bits | Rule::Rounding | Rule::Choice | Rule::Extreme => met,
        };
        let argument = self.add(Operation::Call(function), &values)?;
        Ok(Value { argument, dtype, shape, is_open: values.iter().any(|value| value.is_open) })
    }

    pub fn reduce(&mut self, function: Function, value: Value, dims: Dims) -> Result<Value> {
        if !self.reductions.contains(&(function, dims)) {
            self.reductions.push((function, dims));
        }
        let mut reduced = self.call(function, [value])?;
        for (place, len) in reduced.shape.from_end.iter_mut().enumerate() {
            // Dims that count from the start are not known yet. A length of 1 at least refuses nothing.
            *len = if dims.from_start != 0 || dims.from_end >> place & 1 != 0 { 1 } else { *len };
        }
        Ok(reduced)
    }

    /// The node that applies `operation` to the values.
    #[inline(always)]
    pub fn add(&mut self, operation: Operation, values: &[Value]) -> Result<Argument<Literal>> {
        let arguments =
            std::array::from_fn(|k| values.get(k).map_or(Argument::Absent, |value| value.argument));
        self.push(Node { operation, arguments })
    }

    #[inline(always)]
    fn push(&mut self, node: Node) -> Result<Argument<Literal>> {
        let place = self.nodes.iter().position(|known| *known == node).unwrap_or(self.nodes.len());
        if place == self.nodes.len() {
            require!(
                place < MAX_NODES,
                Overflow,
                "eval",
                "the expression has more than {MAX_NODES} distinct nodes; compute it in parts"
            );
            self.nodes.push(node);
        }
        Ok(Argument::Node(place as u8))
    }

    #[inline]
    fn view(&mut self, view: Operand<'a>) -> Result<Value> {
        require_real("eval", view.dtype)?;
        view.layout.require_no_flat_roll("eval")?;
        let is_same = |known: &Operand| {
            std::sync::Arc::ptr_eq(known.buffer, view.buffer)
                && known.dtype == view.dtype
                && known.layout == view.layout
        };
        let input = self.inputs.iter().position(is_same).unwrap_or(self.inputs.len());
        if input == self.inputs.len() {
            require!(
                input < MAX_INPUTS,
                Overflow,
                "eval",
                "the expression has more than {MAX_INPUTS} inputs; compute it in parts"
            );
            self.inputs.push(view);
        }
        let argument = self.push(Node::leaf(Operation::Input(input as u8, view.dtype)))?;
        Ok(Value { argument, dtype: view.dtype, shape: Shape::of(view.layout.shape()), is_open: false })
    }

    fn append(&mut self, other: &Self) -> Result<Value> {
        let mut moved = SmallVec::<[Argument<Literal>; 16]>::new();
        let renumbered = |moved: &[Argument<Literal>], argument| match argument {
            Argument::Node(node) => moved[usize::from(node)],
            _ => argument,
        };
        for &Node { operation, arguments } in &other.nodes {
            moved.push(match operation {
                Operation::Input(input, _) => self.view(other.inputs[usize::from(input)])?.argument,
                _ => self.push(Node {
                    operation,
                    arguments: arguments.map(|argument| renumbered(&moved, argument)),
                })?,
            });
        }
        for reduction in &other.reductions {
            if !self.reductions.contains(reduction) {
                self.reductions.push(*reduction);
            }
        }
        Ok(Value { argument: renumbered(&moved, other.root.argument), ..other.root })
    }
}

impl Value {
    #[inline]
    pub fn literal(literal: Literal) -> Self {
        Self {
            argument: Argument::Literal(literal),
            dtype: literal.kind().dtype(),
            shape: Shape::SCALAR,
            is_open: false,
        }
    }

    /// The type of a new tensor for a function of the two. [`Promote`](crate::Promote) says the same of Rust types.
    #[inline]
    fn beside(&self, other: &Self) -> DType {
        match (self.argument, other.argument) {
            (Argument::Literal(literal), Argument::Node(_)) => literal.kind().beside(other.dtype),
            (Argument::Node(_), Argument::Literal(literal)) => literal.kind().beside(self.dtype),
            _ if self.dtype == other.dtype => self.dtype,
            _ => later_type(self.dtype, other.dtype),
        }
    }
}

#[inline]
pub(crate) fn require_real(name: &'static str, dtype: DType) -> Result<()> {
    require!(
        !dtype.is_complex(),
        DTypeMismatch,
        name,
        "there is no arithmetic on {dtype}; reinterpret it as its parts"
    );
    Ok(())
}
