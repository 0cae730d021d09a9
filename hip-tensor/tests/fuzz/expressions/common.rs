//! What models ask for most. The library has built-in kernels for many of these, with exactly these types.

use fastrand::Rng;
use hip_tensor::DType;

use super::domain::Domain;
use super::program::{Leaf, Node, Program, arity, is_allowed, pick};
use crate::reference::Value;

/// Each function follows its operands, and the values that are left at the end are the results. `x`, `a` and `b` are
/// floats, `mask` is a `bool`, and `.` is the last value that was computed. A type's name converts to that type.
const PROGRAMS: &[&str] = &[
    "x silu a mul",
    "x silu",
    "x gelu",
    "x gelu_tanh",
    "x tanh",
    "x a add gelu_tanh",
    "x a div",
    "x a mul b add",
    "x a mul b add relu",
    "mask x a where",
    "mask x -100 where",
    "x sum",
    "x sum",
    "x mean",
    "x mean",
    "x var",
    "x var",
    "x mean x var",
    "x mean x var",
    "x logsumexp",
    "x logsumexp",
    "x logsumexp",
    "x max",
    "x min",
    "x argmax",
    "x argmax",
    "x argmin",
    "x abs max",
    "x is_nan any",
    "x a mul sum",
    "x a mul sum",
    "x a mul sum",
    "x a mul sum b add silu",
    "x softmax",
    "x softmax",
    "x log_softmax",
    "mask x 0.125 mul -inf where softmax",
    "x a 1e-5 rms_norm",
    "x b add . a 1e-5 rms_norm",
    "x a b 1e-5 layer_norm",
    "x a b 1e-5 layer_norm silu",
    "x abs max 1e-10 maximum 448.0 div x . div f8e4m3",
];
const INPUTS: [&str; 4] = ["x", "a", "b", "mask"];

pub fn program(rng: &mut Rng, domain: &Domain) -> Program {
    let (nodes, roots) = loop {
        let (nodes, roots) = parse(pick(rng, PROGRAMS));
        let reduces = nodes.iter().any(Node::is_reduction);
        if reduces != domain.reduced.is_empty() && nodes.iter().all(|node| is_allowed(node, domain)) {
            break (nodes, roots);
        }
    };
    let float = pick(rng, &[DType::F16, DType::BF16, DType::F32]);
    // Images come as bytes, and sums of narrow floats are often kept in `f32`.
    let x = if rng.u8(..12) == 0 { DType::U8 } else { float };
    let result = if rng.u8(..4) == 0 { DType::F32 } else { float };
    let mut inputs = vec![(x, domain.shape.clone())];
    inputs.extend([float, float, DType::Bool].map(|dtype| (dtype, domain.broadcasting(rng))));

    let mut program = Program { inputs, outputs: Vec::new(), nodes, roots };
    let mut kinds = Vec::new();
    for node in &program.nodes {
        kinds.push(program.kind_of(node, domain, &kinds).expect("the rules allow these"));
    }
    for &root in &program.roots {
        let dtype = match program.nodes[root] {
            Node::To(_, dtype) => dtype,
            _ if kinds[root].dtype == DType::F32 => result,
            _ => kinds[root].dtype,
        };
        program.outputs.push((dtype, domain.shape_of(kinds[root].extent)));
    }
    program.pruned()
}

/// The nodes, and those of them that are results.
fn parse(text: &'static str) -> (Vec<Node>, Vec<usize>) {
    let mut nodes: Vec<_> = (0..INPUTS.len()).map(|input| Node::Leaf(Leaf::Input(input))).collect();
    let mut stack = Vec::new();
    for word in text.split(' ') {
        let node = if let Some(input) = INPUTS.iter().position(|&name| name == word) {
            stack.push(input);
            continue;
        } else if word == "." {
            stack.push(nodes.len() - 1);
            continue;
        } else if let Ok(number) = word.parse() {
            Node::Literal(Value::Real(number))
        } else if let Ok(dtype) = word.parse() {
            Node::To(stack.pop().unwrap(), dtype)
        } else {
            Node::Call(word, stack.split_off(stack.len() - arity(word)))
        };
        stack.push(nodes.len());
        nodes.push(node);
    }
    (nodes, stack)
}
