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
    pub literals: Literals,
    pub inputs: Vec<Operand<'a>>,
    /// The shape that its inputs broadcast to.
    pub shape: Shape,
    /// The dims of its reductions, as they were given.
    pub reductions: SmallVec<[(Function, Dims); 2]>,
    pub root: Value,
}

/// What a node can be applied to.
#[derive(Clone, Copy)]
pub(crate) enum Argument {
    Node(u8),
    Literal(Literal),
}

/// One value of a [`Built`], and what is known of it before the outputs are.
#[derive(Clone, Copy)]
pub(crate) struct Value {
    pub argument: Argument,
    /// The element type of a new tensor that holds it.
    pub dtype: DType,
    /// The most dims among the inputs that it uses.
    pub rank: u8,
    /// Whether it uses an index or an output, and so may have more dims than those.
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

/// What an error says of an operand: the function, its word for an operand, and the operand's number.
pub(crate) type Place = (&'static str, &'static str, usize);

impl Shape {
    pub const SCALAR: Self = Self { from_end: [1; MAX_RANK], rank: 0 };

    /// Becomes the shape that it and another broadcast to, if there is one. The other's lengths come from the end.
    #[inline]
    pub fn include<'l>(&mut self, from_end: impl ExactSizeIterator<Item = &'l usize> + Clone) -> bool {
        if self.from_end.iter().zip(from_end.clone()).any(|(&own, &len)| own != len && own != 1 && len != 1) {
            return false;
        }
        self.rank = self.rank.max(from_end.len());
        self.from_end
            .iter_mut()
            .zip(from_end)
            .filter(|(own, _)| **own == 1)
            .for_each(|(own, &len)| *own = len);
        true
    }

    /// The error for an operand, with the lengths `lens`, that it cannot include.
    #[cold]
    pub fn mismatch(&self, (name, role, number): Place, lens: &[usize], remark: &str) -> Error {
        let own: Vec<_> = self.lens().collect();
        error!(
            ShapeMismatch,
            name, "{role} {number} has shape {lens:?}, which does not broadcast with {own:?}{remark}"
        )
    }

    #[inline]
    pub fn lens(&self) -> impl ExactSizeIterator<Item = usize> {
        self.from_end[..self.rank].iter().rev().copied()
    }
}

impl Dims {
    fn new(name: &'static str, dims: &[isize], of: &Value) -> Result<Self> {
        let (mut resolved, rank) = (Self { name, from_end: 0, from_start: 0 }, usize::from(of.rank));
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
        built.root = Value { argument: Argument::Node(0), dtype, rank: 0, is_open: true };
        Self::Built(built)
    }

    #[inline]
    pub fn call<const N: usize>(function: Function, terms: [Self; N]) -> Self {
        Self::build_as(function.name(), terms, |built, values| built.call(function, values))
    }

    pub fn cast(self, dtype: DType) -> Self {
        Self::build([self], |built, [value]| {
            require_computable("to", dtype)?;
            Ok(Value {
                argument: Argument::Node(built.add(Operation::Cast(dtype), [value.argument])?),
                dtype,
                ..value
            })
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
        Self::build_as(name, terms, |built, values| {
            compose(built, values, Dims::new(name, dims, &values[0])?)
        })
    }

    /// Has `make` add to the nodes of one term.
    #[inline]
    pub fn build(term: [Self; 1], make: impl FnOnce(&mut Built<'a>, [Value; 1]) -> Result<Value>) -> Self {
        Self::build_as("eval", term, make)
    }

    /// Joins the operands of the function `name` in one list of nodes, and has `make` add to it.
    #[inline]
    pub fn build_as<const N: usize>(
        name: &'static str,
        terms: [Self; N],
        make: impl FnOnce(&mut Built<'a>, [Value; N]) -> Result<Value>,
    ) -> Self {
        let built = || {
            let (mut joined, mut values) = (None, [Value::NONE; N]);
            for (number, term) in terms.into_iter().enumerate() {
                values[number] = term.join(&mut joined, (name, "operand", number))?;
            }
            let mut built = joined.unwrap_or_else(Built::new);
            built.root = make(&mut built, values)?;
            Ok(built)
        };
        built().map_or_else(Self::Failed, Self::Built)
    }

    /// Adds its nodes to those of the terms before it, if there are any. So nodes and inputs are numbered in the
    /// order in which they first appear, from left to right.
    #[inline(always)]
    pub fn join(self, joined: &mut Option<Box<Built<'a>>>, place: Place) -> Result<Value> {
        match self {
            Self::Failed(error) => Err(error),
            Self::Literal(literal) => Ok(Value::literal(literal)),
            Self::Built(built) => match joined {
                Some(joined) if !built.begins_with(joined) => joined.append(&built, place),
                _ => Ok(joined.insert(built).root),
            },
            Self::View(view) => joined.get_or_insert_with(Built::new).view(view, place),
        }
    }
}

impl<'a> Built<'a> {
    pub fn new() -> Box<Self> {
        let (nodes, literals, reductions) = Default::default();
        let inputs = Vec::with_capacity(4);
        Box::new(Self { nodes, literals, inputs, shape: Shape::SCALAR, reductions, root: Value::NONE })
    }

    pub fn call<const N: usize>(&mut self, function: Function, values: [Value; N]) -> Result<Value> {
        let met = match &values[..] {
            [.., a, b] => a.beside(b),
            _ => values[0].dtype,
        };
        let dtype = match function.rule() {
            Rule::Comparison | Rule::Test | Rule::Quantifier => DType::Bool,
            Rule::Real => real_type(met),
            Rule::Total => total_type(met),
            Rule::Rank => DType::I64,
            Rule::ToBits => DType::I32,
            Rule::FromBits => DType::F32,
            Rule::Arithmetic | Rule::Bits | Rule::Rounding | Rule::Choice | Rule::Extreme => met,
        };
        let argument = Argument::Node(
            self.add(Operation::Call(function), values.each_ref().map(|value| value.argument))?,
        );
        let rank = values.iter().fold(0, |rank, value| value.rank.max(rank));
        Ok(Value { argument, dtype, rank, is_open: values.iter().any(|value| value.is_open) })
    }

    pub fn reduce(&mut self, function: Function, value: Value, dims: Dims) -> Result<Value> {
        self.note((function, dims));
        self.call(function, [value])
    }

    /// The node that applies `operation` to the arguments.
    #[inline(always)]
    pub fn add<const N: usize>(&mut self, operation: Operation, arguments: [Argument; N]) -> Result<u8> {
        let mut node = Node::leaf(operation);
        for (place, &argument) in arguments.iter().enumerate() {
            node.arguments[place] = match argument {
                Argument::Node(child) => Link::to_node(child),
                Argument::Literal(literal) => {
                    self.push_literal(place as u8, literal);
                    Link::to_literal(literal.kind())
                }
            };
        }
        self.find_or_push(node)
    }

    /// Gives the next node a literal.
    #[inline]
    fn push_literal(&mut self, place: u8, literal: Literal) {
        self.literals.push(((self.nodes.len() as u8, place), literal));
    }

    /// The number of a node, whose literals have been pushed. They are taken back if it is already in the list.
    #[inline(always)]
    fn find_or_push(&mut self, node: Node) -> Result<u8> {
        // An equal node would come after its children, one of which is most often the last node of all.
        for number in node.earliest_place()..self.nodes.len() {
            if self.nodes[number] == node && self.takes_back_literals(number as u8) {
                return Ok(number as u8);
            }
        }
        self.push(node)
    }

    /// Drops the next node's literals, if node `known` has the same.
    fn takes_back_literals(&mut self, known: u8) -> bool {
        let count = self.literals.partition_point(|&((node, _), _)| usize::from(node) < self.nodes.len());
        let (earlier, own) = self.literals.split_at(count);
        let are_same = own.iter().all(|&((_, place), literal)| earlier.contains(&((known, place), literal)));
        if are_same {
            self.literals.truncate(count);
        }
        are_same
    }

    #[inline]
    fn push(&mut self, node: Node) -> Result<u8> {
        let number = self.nodes.len();
        require!(
            number < MAX_NODES,
            Overflow,
            "eval",
            "the expression has more than {MAX_NODES} distinct nodes; compute it in parts"
        );
        self.nodes.push(node);
        Ok(number as u8)
    }

    fn view(&mut self, view: Operand<'a>, place: Place) -> Result<Value> {
        let Operand { layout, dtype, .. } = view;
        require_computable("eval", dtype)?;
        layout.require_no_flat_roll("eval")?;
        if !self.shape.include(layout.shape().iter().rev()) {
            return Err(self.mismatch(place, layout.shape(), false));
        }
        Ok(Value {
            argument: Argument::Node(self.input(view)?),
            dtype,
            rank: layout.rank() as u8,
            is_open: false,
        })
    }

    /// The node that reads a view.
    #[inline]
    fn input(&mut self, view: Operand<'a>) -> Result<u8> {
        let leaf = |input: usize| Node::leaf(Operation::Input(input as u8, view.dtype));
        if let Some(input) = self.inputs.iter().position(|known| is_same(known, &view)) {
            return self.find_or_push(leaf(input));
        }
        let input = self.inputs.len();
        require!(
            input < MAX_INPUTS,
            Overflow,
            "eval",
            "the expression has more than {MAX_INPUTS} inputs; compute it in parts"
        );
        self.inputs.push(view);
        self.push(leaf(input))
    }

    /// Whether it was built on from `other`, or could have been. It then has all of that, under the same numbers.
    fn begins_with(&self, other: &Self) -> bool {
        self.nodes.starts_with(&other.nodes)
            && self.inputs.iter().zip(&other.inputs).all(|(own, theirs)| is_same(own, theirs))
            && self.literals.starts_with(&other.literals)
            && self.reductions.starts_with(&other.reductions)
    }

    /// Adds the nodes of `other`, and returns what its root has become.
    fn append(&mut self, other: &Self, place: Place) -> Result<Value> {
        if !self.shape.include(other.shape.from_end[..other.shape.rank].iter()) {
            return Err(self.mismatch(
                place,
                &other.shape.lens().collect::<Vec<_>>(),
                !other.reductions.is_empty(),
            ));
        }
        // The new number of each node.
        let (mut moved, mut literals) = ([0; MAX_NODES], &other.literals[..]);
        for (number, &node) in other.nodes.iter().enumerate() {
            while let [((owner, place), literal), rest @ ..] = literals
                && usize::from(*owner) == number
            {
                self.push_literal(*place, *literal);
                literals = rest;
            }
            let relinked = |link: Link| link.node().map_or(link, |child| Link::to_node(moved[child]));
            let [a, b, c] = node.arguments;
            let arguments = [relinked(a), relinked(b), relinked(c)];
            moved[number] = match node.operation {
                Operation::Input(input, _) => self.input(other.inputs[usize::from(input)])?,
                _ => self.find_or_push(Node { arguments, ..node })?,
            };
        }
        other.reductions.iter().for_each(|&reduction| self.note(reduction));
        Ok(match other.root.argument {
            Argument::Node(node) => {
                Value { argument: Argument::Node(moved[usize::from(node)]), ..other.root }
            }
            Argument::Literal(_) => other.root,
        })
    }

    #[cold]
    fn mismatch(&self, place: Place, lens: &[usize], other_reduces: bool) -> Error {
        let reduces = other_reduces || !self.reductions.is_empty();
        self.shape.mismatch(
            place,
            lens,
            if reduces { "; shapes must agree before any reduction" } else { "" },
        )
    }

    #[inline]
    fn note(&mut self, reduction: (Function, Dims)) {
        if !self.reductions.contains(&reduction) {
            self.reductions.push(reduction);
        }
    }
}

impl Value {
    /// What stands in a place until its value is known.
    pub const NONE: Self = Self { argument: Argument::Node(0), dtype: DType::Bool, rank: 0, is_open: false };

    #[inline]
    pub fn literal(literal: Literal) -> Self {
        Self { argument: Argument::Literal(literal), dtype: literal.kind().dtype(), rank: 0, is_open: false }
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
fn is_same(a: &Operand, b: &Operand) -> bool {
    std::sync::Arc::ptr_eq(a.buffer, b.buffer)
        && a.dtype == b.dtype
        && (std::ptr::eq(a.layout, b.layout) || a.layout == b.layout)
}

#[inline]
pub(crate) fn require_computable(name: &'static str, dtype: DType) -> Result<()> {
    let remedy = || {
        if dtype.is_complex() {
            "reinterpret it as its parts"
        } else {
            "use `dequantize`, or reinterpret it as u8"
        }
    };
    require!(dtype.is_computable(), DTypeMismatch, name, "there is no arithmetic on {dtype}; {}", remedy());
    Ok(())
}
