//! Expressions as plain lists: random ones, and the common ones that have kernels of their own.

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

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn any_dtype(rng: &mut Rng) -> DType {
    rng.choice(DType::ALL.iter().copied().filter(|dtype| dtype.is_computable()).collect::<Vec<_>>()).unwrap()
}

impl Node {
    fn operands(&self) -> &[usize] {
        match self {
            Self::To(operand, _) => std::slice::from_ref(operand),
            Self::Call(_, operands) => operands,
            _ => &[],
        }
    }

    fn is_reduction(&self) -> bool {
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

    pub fn random(rng: &mut Rng, domain: &Domain) -> Self {
        // A few are as large as the manual promises to take.
        let (most_inputs, most_nodes) =
            pick(rng, &[(1, 2), (2, 3), (2, 6), (3, 6), (3, 10), (4, 20), (8, 40)]);
        let usual = pick(rng, &[None, None, Some(DType::F32), Some(DType::BF16), Some(DType::I32)]);
        let dtype = |rng: &mut Rng| usual.filter(|_| rng.u8(..5) > 0).unwrap_or_else(|| any_dtype(rng));
        let mut inputs = vec![(dtype(rng), domain.shape.clone())];
        inputs.extend((1..rng.usize(1..=most_inputs)).map(|_| (dtype(rng), broadcasting(rng, domain))));
        let mut outputs = Vec::new();
        for _ in 0..pick(rng, &[1, 1, 1, 2, 2, 3, 4]) {
            outputs.push((dtype(rng), domain.shape_of(pick(rng, &[Extent::Rows, Extent::Elements]))));
        }
        loop {
            let (inputs, outputs) = (inputs.clone(), outputs.clone());
            let program = Self { inputs, outputs, nodes: Vec::new(), roots: Vec::new() };
            let draft = Draft { rng, domain, program, kinds: Vec::new() };
            if let Some(program) = draft.finish(most_nodes) {
                return program;
            }
        }
    }

    /// What models ask for most. The library folds these when it is built, for exactly these types and outputs.
    pub fn common(rng: &mut Rng, domain: &Domain) -> Self {
        let [x, a, b, eps, previous] = [0, 1, 2, 3, 4];
        let call = |name, operands: &[usize]| Node::Call(name, operands.into());
        let (calls, extent) = loop {
            let (calls, extent) = match rng.u8(..16) {
                0 => (vec![call("silu", &[x]), call("mul", &[previous, a])], Extent::Elements),
                1 => (vec![call(pick(rng, &["gelu", "gelu_tanh"]), &[x])], Extent::Elements),
                2..8 => {
                    let name = pick(rng, &["sum", "mean", "var", "max", "min", "argmax", "logsumexp"]);
                    (vec![call(name, &[x])], Extent::Rows)
                }
                8..10 => (vec![call("mul", &[x, a]), call("sum", &[previous])], Extent::Rows),
                10..13 => (vec![call(pick(rng, &["softmax", "log_softmax"]), &[x])], Extent::Elements),
                13 => (vec![call("rms_norm", &[x, a, eps])], Extent::Elements),
                14 => (vec![call("add", &[x, b]), call("rms_norm", &[previous, a, eps])], Extent::Elements),
                _ => (vec![call("layer_norm", &[x, a, b, eps])], Extent::Elements),
            };
            let reduces = calls.iter().any(Node::is_reduction);
            if reduces != domain.reduced.is_empty() && calls.iter().all(|node| is_allowed(node, domain)) {
                break (calls, extent);
            }
        };
        let dtype = pick(rng, &[DType::F16, DType::BF16, DType::F32]);
        let result = if matches!(calls[0], Node::Call("argmax", _)) { DType::I64 } else { dtype };
        let along_rows: Vec<_> = (domain.shape.iter().enumerate())
            .map(|(dim, &len)| if domain.reduced.contains(&dim) { len } else { 1 })
            .collect();
        let other = if rng.bool() { &along_rows } else { &domain.shape };
        let leaves = [x, a, b].map(|input| Node::Leaf(Leaf::Input(input)));
        let nodes = [&leaves[..], &[Node::Literal(Value::Real(1e-5))], &calls].concat();
        let inputs = [&domain.shape, other, other].map(|shape| (dtype, shape.clone())).into();
        let outputs = vec![(result, domain.shape_of(extent))];
        Self { inputs, outputs, roots: vec![nodes.len() - 1], nodes }.pruned()
    }

    /// Drops the nodes and inputs that no output needs.
    fn pruned(self) -> Self {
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

/// The shape of the whole, of its rows, of one row, or any other that broadcasts to it.
fn broadcasting(rng: &mut Rng, domain: &Domain) -> Vec<usize> {
    let kind = rng.u8(..6);
    let mut has = |dim| match kind {
        0 => domain.reduced.contains(&dim),
        1 => !domain.reduced.contains(&dim),
        2 | 3 => rng.bool(),
        _ => true,
    };
    let shape: Vec<_> =
        domain.shape.iter().enumerate().map(|(dim, &len)| if has(dim) { len } else { 1 }).collect();
    let drops_leading_ones = rng.bool();
    shape.into_iter().skip_while(|&len| drops_leading_ones && len == 1).collect()
}

fn is_allowed(node: &Node, domain: &Domain) -> bool {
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
    program: Program,
    /// The type and extent of each node, which the reference finds on a table with no rows.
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
        let mut left = self.rng.usize(..=most_nodes);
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
        let name = match self.rng.u8(..if reduces { 28 } else { 20 }) {
            0..2 => return Node::To(x, any_dtype(self.rng)),
            2..5 => pick(self.rng, UNARY),
            5..12 => pick(self.rng, ARITHMETIC),
            12..16 => pick(self.rng, BINARY),
            16..18 => FUNCTIONS[self.rng.usize(..FUNCTIONS.len())].name,
            18..20 => pick(self.rng, &["where", "where", "clamp"]),
            20..26 => pick(self.rng, REDUCTIONS),
            _ => pick(self.rng, COMPOSED),
        };
        let others = match name {
            "where" | "clamp" | "layer_norm" => 2,
            "pow" | "rms_norm" => 1,
            _ => usize::from(ARITHMETIC.contains(&name) || BINARY.contains(&name)),
        };
        let mut operands = vec![x];
        for _ in 0..others {
            let other = self.operand(Extent::Elements).filter(|_| self.rng.u8(..4) > 0);
            operands.push(other.unwrap_or_else(|| self.literal()));
        }
        if name.ends_with("norm") {
            operands.extend(self.add(Node::Literal(Value::Real(1e-3))));
        } else if others == 1 && self.rng.bool() {
            operands.swap(0, 1);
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

    /// Its place, unless the rules refuse it.
    fn add(&mut self, node: Node) -> Option<usize> {
        let (domain, Program { inputs, outputs, .. }) = (self.domain, &self.program);
        let leaf = |leaf| {
            let (dtype, shape) = match leaf {
                Leaf::Input(input) => inputs[input].clone(),
                Leaf::Output(output) => outputs[output].clone(),
                Leaf::Index(dim) => (DType::I64, index_shape(domain, dim)),
            };
            Values { dtype: read_as(dtype), extent: domain.extent_of(&shape), items: Vec::new() }
        };
        self.kinds
            .push(node.values(Table::default(), &self.kinds, leaf).filter(|_| is_allowed(&node, domain))?);
        self.program.nodes.push(node);
        Some(self.kinds.len() - 1)
    }
}

/// The shape of the indices along `dim`.
pub fn index_shape(domain: &Domain, dim: usize) -> Vec<usize> {
    [vec![domain.shape[dim]], vec![1; domain.shape.len() - dim - 1]].concat()
}
