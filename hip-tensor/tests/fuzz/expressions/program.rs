//! Expressions as plain lists, and random ones.

use fastrand::Rng;
use hip_tensor::{DType, Dyn, Expr, IntoExpr, SharedView};

use super::domain::Domain;
use super::table::{Extent, Table, Values, read_as};
use crate::maths::FUNCTIONS;
use crate::reference::Value;

/// A node names earlier ones by their places in the list.
#[derive(Clone, Debug)]
pub enum Node {
    Leaf(Leaf),
    Literal(Value),
    To(usize, DType),
    Call(&'static str, Vec<usize>),
}

#[derive(Clone, Copy, Debug)]
pub enum Leaf {
    Input(usize),
    /// What an output holds beforehand.
    Output(usize),
    Index(usize),
}

/// The type and shape of an input or output.
pub type Signature = (DType, Vec<usize>);

#[derive(Debug)]
pub struct Program {
    pub inputs: Vec<Signature>,
    pub outputs: Vec<Signature>,
    pub nodes: Vec<Node>,
    /// The node that each output gets.
    pub roots: Vec<usize>,
}

const UNARY: &[&str] = &[
    "neg", "abs", "sign", "floor", "ceil", "trunc", "round", "not", "is_nan", "is_inf", "sqrt", "recip",
    "relu",
];
const ARITHMETIC: &[&str] = &["add", "add", "sub", "sub", "mul", "mul", "div", "minimum", "maximum"];
const BINARY: &[&str] = &["rem", "eq", "ne", "lt", "le", "gt", "ge", "and", "or", "xor", "shl", "shr"];
const REDUCTIONS: &[&str] = &["sum", "sum", "sum", "prod", "any", "all", "max", "min", "argmax", "argmin"];
const COMPOSED: &[&str] = &["mean", "var", "logsumexp", "softmax", "log_softmax", "rms_norm", "layer_norm"];
/// A composed function is written out as at most this many nodes.
const COMPOSED_NODES: usize = 16;

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// How many bits the values of a program may have. One value of 64 bits gives the whole of it other kernels.
#[derive(Clone, Copy, PartialEq)]
pub enum Width {
    Narrow,
    Any,
}

impl Width {
    fn allows(self, value: DType) -> bool {
        self == Self::Any || value.size() <= 4
    }

    fn dtype(self, rng: &mut Rng) -> DType {
        let suits = |dtype: &DType| dtype.is_computable() && self.allows(read_as(*dtype));
        pick(rng, &DType::ALL.iter().copied().filter(suits).collect::<Vec<_>>())
    }
}

pub fn arity(name: &str) -> usize {
    match name {
        "layer_norm" => 4,
        "where" | "clamp" | "rms_norm" => 3,
        _ => 1 + usize::from(name == "pow" || ARITHMETIC.contains(&name) || BINARY.contains(&name)),
    }
}

impl Node {
    fn operands(&self) -> &[usize] {
        match self {
            Self::To(operand, _) => std::slice::from_ref(operand),
            Self::Call(_, operands) => operands,
            _ => &[],
        }
    }

    pub fn is_reduction(&self) -> bool {
        matches!(self, Self::Call(name, _) if REDUCTIONS.contains(name) || COMPOSED.contains(name))
    }

    /// What the reference makes of it, given the nodes before it; `None` if the rules refuse it.
    pub fn values(&self, table: Table, earlier: &[Values], leaf: impl Fn(Leaf) -> Values) -> Option<Values> {
        match self {
            Self::Leaf(own) => Some(leaf(*own)),
            Self::Literal(value) => Some(Values::literal(*value)),
            Self::To(operand, dtype) => Some(earlier[*operand].cast(*dtype)),
            Self::Call(name, operands) => {
                table.call(name, &operands.iter().map(|&operand| &earlier[operand]).collect::<Vec<_>>())
            }
        }
    }
}

impl Program {
    /// The library's expression for each output.
    pub fn exprs<'a>(&self, domain: &Domain, inputs: &'a [SharedView<Dyn>]) -> Vec<Expr<'a, Dyn>> {
        // A dim that counts from the start does so in its operand, which may have fewer dims than the expression.
        let rank = domain.shape.len();
        let from_end =
            if self.inputs.iter().all(|(_, shape)| shape.len() == rank) { 0 } else { rank as isize };
        let dims: Vec<isize> = domain.reduced.iter().map(|&dim| dim as isize - from_end).collect();
        let mut exprs: Vec<Expr<Dyn>> = Vec::new();
        for node in &self.nodes {
            exprs.push(match *node {
                Node::Leaf(Leaf::Input(input)) => inputs[input].into_expr(),
                Node::Leaf(Leaf::Output(output)) => Expr::output(output),
                Node::Leaf(Leaf::Index(dim)) => Expr::index(dim as isize - from_end).into_dyn(),
                Node::Literal(Value::Whole(x)) => (x as i64).into_expr().into_dyn(),
                Node::Literal(Value::Real(x)) => x.into_expr().into_dyn(),
                Node::To(operand, dtype) => exprs[operand].clone().to_dtype(dtype),
                Node::Call(name, ref operands) => {
                    Expr::call(name, operands.iter().map(|&k| exprs[k].clone()), &dims)
                }
            });
        }
        self.roots.iter().map(|&root| exprs[root].clone()).collect()
    }

    pub fn random(rng: &mut Rng, domain: &Domain, width: Width) -> Self {
        // A few are as large as the manual promises to take.
        let (most_inputs, most_nodes) =
            pick(rng, &[(1, 2), (2, 3), (3, 2), (2, 6), (3, 6), (3, 10), (4, 20), (8, 40)]);
        let usual =
            pick(rng, &[None, None, Some(DType::F32), Some(DType::BF16), Some(DType::F16), Some(DType::I32)]);
        let dtype = |rng: &mut Rng| match (usual, rng.u8(..10)) {
            (_, 0) => DType::Bool,
            (Some(usual), 2..) => usual,
            _ => width.dtype(rng),
        };
        let mut inputs = vec![(dtype(rng), domain.shape.clone())];
        let count = rng.usize(1..=most_inputs).max(rng.usize(1..=most_inputs));
        inputs.extend((1..count).map(|_| (dtype(rng), domain.broadcasting(rng))));
        let mut outputs = Vec::new();
        for _ in 0..pick(rng, &[1, 1, 1, 2, 2, 3, 4]) {
            outputs.push((dtype(rng), domain.shape_of(pick(rng, &[Extent::Rows, Extent::Elements]))));
        }
        loop {
            let (inputs, outputs) = (inputs.clone(), outputs.clone());
            let program = Self { inputs, outputs, nodes: Vec::new(), roots: Vec::new() };
            let draft = Draft { rng, domain, width, program, kinds: Vec::new() };
            if let Some(program) = draft.finish(most_nodes) {
                return program;
            }
        }
    }

    /// The type and extent of a node that follows those of `kinds`; `None` if the rules refuse it. The reference
    /// finds them on a table with no rows.
    pub fn kind_of(&self, node: &Node, domain: &Domain, kinds: &[Values]) -> Option<Values> {
        let leaf = |leaf| {
            let (dtype, shape) = match leaf {
                Leaf::Input(input) => self.inputs[input].clone(),
                Leaf::Output(output) => self.outputs[output].clone(),
                Leaf::Index(dim) => (DType::I64, index_shape(domain, dim)),
            };
            Values { dtype: read_as(dtype), extent: domain.extent_of(&shape), items: Vec::new() }
        };
        node.values(Table::default(), kinds, leaf).filter(|_| is_allowed(node, domain))
    }

    /// Drops the nodes and inputs that no output needs.
    pub fn pruned(self) -> Self {
        let mut is_needed: Vec<bool> = (0..self.nodes.len()).map(|node| self.roots.contains(&node)).collect();
        for (number, node) in self.nodes.iter().enumerate().rev() {
            for &operand in node.operands() {
                is_needed[operand] |= is_needed[number];
            }
        }
        let moved = |node: &usize| is_needed[..*node].iter().filter(|&&is| is).count();
        let mut inputs = Vec::new();
        let needed = self.nodes.iter().zip(&is_needed).filter(|(_, is)| **is);
        let nodes = needed.map(|(node, _)| match node {
            Node::Leaf(Leaf::Input(input)) => {
                inputs.push(self.inputs[*input].clone());
                Node::Leaf(Leaf::Input(inputs.len() - 1))
            }
            Node::To(operand, dtype) => Node::To(moved(operand), *dtype),
            Node::Call(name, operands) => Node::Call(name, operands.iter().map(moved).collect()),
            other => other.clone(),
        });
        Self {
            nodes: nodes.collect(),
            roots: self.roots.iter().map(moved).collect(),
            inputs,
            outputs: self.outputs,
        }
    }
}

pub fn is_allowed(node: &Node, domain: &Domain) -> bool {
    match node {
        Node::Call("argmax" | "argmin", _) => domain.reduced.len() == 1 && domain.row_len() > 0,
        Node::Call("max" | "min", _) => domain.row_len() > 0,
        _ => true,
    }
}

/// A random program, as it grows.
struct Draft<'a> {
    rng: &'a mut Rng,
    domain: &'a Domain,
    width: Width,
    program: Program,
    /// The type and extent of each node.
    kinds: Vec<Values>,
}

impl Draft<'_> {
    /// `None` if it has turned out not to suit the domain and the outputs.
    fn finish(mut self, most_nodes: usize) -> Option<Program> {
        let (domain, reduces) = (self.domain, !self.domain.reduced.is_empty());
        let mut leaves: Vec<_> = (0..self.program.inputs.len()).map(Leaf::Input).collect();
        leaves.extend((0..self.program.outputs.len()).filter(|_| self.rng.u8(..5) == 0).map(Leaf::Output));
        leaves.extend((0..domain.shape.len()).filter(|_| self.rng.u8(..8) == 0).take(2).map(Leaf::Index));
        for leaf in leaves {
            self.add(Node::Leaf(leaf))?;
        }
        let mut left = self.rng.usize(..=most_nodes).max(self.rng.usize(..=2));
        while left > 0 {
            let node = self.node(reduces);
            let is_composed = matches!(&node, Node::Call(name, _) if COMPOSED.contains(name));
            if self.add(node).is_some() {
                left = left.saturating_sub(if is_composed { COMPOSED_NODES / 2 } else { 1 });
            }
        }
        for (_, shape) in self.program.outputs.clone() {
            let root = match self.rng.u8(..40) {
                0 => self.literal(),
                _ => self.operand(domain.extent_of(&shape))?,
            };
            self.program.roots.push(root);
        }
        let program = self.program.pruned();
        // With a reduction, the shape is that of the inputs that are read.
        let has_shape = program.inputs.iter().any(|(_, shape)| *shape == domain.shape);
        (!reduces || has_shape && program.nodes.iter().any(Node::is_reduction)).then_some(program)
    }

    fn node(&mut self, reduces: bool) -> Node {
        let x = self.operand(Extent::Elements).expect("there is an input");
        let name = match self.rng.u8(..if reduces { 30 } else { 22 }) {
            0..2 => return Node::To(x, self.width.dtype(self.rng)),
            2..5 => pick(self.rng, UNARY),
            5..12 => pick(self.rng, ARITHMETIC),
            12..16 => pick(self.rng, BINARY),
            16..18 => FUNCTIONS[self.rng.usize(..FUNCTIONS.len())].name,
            18..22 => pick(self.rng, &["where", "where", "where", "clamp"]),
            22..28 => pick(self.rng, REDUCTIONS),
            _ => pick(self.rng, COMPOSED),
        };
        let others = arity(name) - 1 - usize::from(name.ends_with("norm"));
        let mut operands = vec![x];
        for _ in 0..others {
            let other = self.operand(Extent::Elements).filter(|_| self.rng.u8(..4) > 0);
            operands.push(other.unwrap_or_else(|| self.literal()));
        }
        if name.ends_with("norm") {
            operands.extend(self.add(Node::Literal(Value::Real(1e-3))));
        } else {
            self.rng.shuffle(&mut operands);
        }
        Node::Call(name, operands)
    }

    /// Mostly a node that nothing uses yet, so that little of the program is dropped in the end.
    fn operand(&mut self, most: Extent) -> Option<usize> {
        let suits = |node: &usize| (Extent::Rows..=most).contains(&self.kinds[*node].extent);
        let all: Vec<_> = (0..self.kinds.len()).filter(suits).collect();
        let Program { nodes, roots, .. } = &self.program;
        let is_unused =
            |k: &usize| !roots.contains(k) && !nodes.iter().any(|node| node.operands().contains(k));
        let unused: Vec<_> = all.iter().copied().filter(is_unused).collect();
        match self.rng.u8(..4) {
            0 => self.rng.choice(all),
            1 => self.rng.choice(unused).or(all.last().copied()),
            _ => unused.last().or(all.last()).copied(),
        }
    }

    fn literal(&mut self) -> usize {
        let rng = &mut self.rng;
        let value = match rng.u8(..10) {
            0..4 => Value::Whole(rng.i128(-3..=9)),
            4 => Value::Whole(pick(rng, &[31, 32, 64, (1 << 24) - 1, 1 << 24, -(1 << 31), 1 << 40])),
            5 => {
                Value::Real(pick(rng, &[0.0, -0.0, 1e-40, 1e30, f64::INFINITY, f64::NEG_INFINITY, f64::NAN]))
            }
            _ => Value::Real(8.0 * rng.f64() - 3.0),
        };
        self.add(Node::Literal(value)).expect("no literal is refused")
    }

    /// Its place, unless the rules or the width refuse it.
    fn add(&mut self, node: Node) -> Option<usize> {
        let kind = self.program.kind_of(&node, self.domain, &self.kinds)?;
        // An index is an `i64`, but the library compares small ones in 32 bits.
        if matches!(node, Node::Call(..)) && !self.width.allows(kind.dtype) {
            return None;
        }
        self.kinds.push(kind);
        self.program.nodes.push(node);
        Some(self.kinds.len() - 1)
    }
}

/// The shape of the indices along `dim`.
pub fn index_shape(domain: &Domain, dim: usize) -> Vec<usize> {
    [vec![domain.shape[dim]], vec![1; domain.shape.len() - dim - 1]].concat()
}
