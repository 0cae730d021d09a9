//! Checks an expression against its outputs, and finds its program.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::term::{Built, Shape, Term, Value, require_real};
use crate::error::{error, require};
use crate::layout::resolve_dim;
use crate::plan::Domain;
use crate::program::*;
use crate::tensor::Operand;
use crate::{DType, Layout, Result};

const NAME: &str = "eval";

/// An expression, ready to be planned for operands of the shapes that it was checked with.
#[derive(Clone)]
pub(crate) struct Evaluation {
    pub program: Arc<Program>,
    pub domain: Domain,
    pub constants: SmallVec<[u64; 8]>,
}

/// The expressions of all the outputs, as one list of nodes.
pub(crate) struct Joined<'a> {
    built: Box<Built<'a>>,
    roots: SmallVec<[Value; MAX_OUTPUTS]>,
}

impl<'a> Joined<'a> {
    #[inline]
    pub fn new(terms: impl IntoIterator<Item = Term<'a>>) -> Result<Self> {
        let (built, roots) = Built::joining(terms.into_iter().take(MAX_OUTPUTS + 1))?;
        require!(
            (1..=MAX_OUTPUTS).contains(&roots.len()),
            InvalidArgument,
            NAME,
            "there must be 1 to {MAX_OUTPUTS} outputs"
        );
        Ok(Self { built, roots })
    }

    #[inline]
    pub fn inputs(&self) -> &[Operand<'a>] {
        &self.built.inputs
    }

    /// The type and layout of a new tensor for each output.
    pub fn results(&self) -> Result<SmallVec<[(DType, Layout); 2]>> {
        require!(
            self.old_outputs().next().is_none(),
            InvalidArgument,
            NAME,
            "a new tensor has no old contents; use `eval_into` or `update`"
        );
        let domain = self.domain(&[])?;
        let varies = self.varies_along_rows(&domain, &[]);
        let result = |root: &Value| {
            let lens = if varies(root) { domain.lens } else { domain.reduced_lens() };
            Ok((
                root.dtype,
                Layout::packed(&lens[..domain.shape().len()]).map_err(|error| error.within(NAME))?,
            ))
        };
        self.roots.iter().map(result).collect()
    }

    #[inline]
    pub fn evaluation(&mut self, outputs: &[Operand]) -> Result<Evaluation> {
        let (wanted, given) = (self.roots.len(), outputs.len());
        require!(wanted == given, InvalidArgument, NAME, "{wanted} expressions have {given} outputs");
        if let Some(absent) = self.old_outputs().find(|&output| output >= given) {
            return Err(error!(
                InvalidArgument,
                NAME, "the expression reads output {absent}, and there are {given}"
            ));
        }
        let domain = self.domain(outputs)?;
        let mut source = Source { inputs: self.inputs().len(), ..Source::default() };
        let (shape, reduced_lens) = (domain.shape(), domain.reduced_lens());
        let (reduced_shape, varies) =
            (&reduced_lens[..shape.len()], self.varies_along_rows(&domain, outputs));
        for (number, (root, output)) in self.roots.iter().zip(outputs).enumerate() {
            require_real(NAME, output.dtype)?;
            let own = output.layout.shape();
            let is_reduced = !self.built.reductions.is_empty() && !varies(root) && own == reduced_shape;
            let wanted = if varies(root) { shape } else { reduced_shape };
            require!(
                is_reduced || own == shape,
                ShapeMismatch,
                NAME,
                "result {number} has shape {wanted:?}, its output {own:?}"
            );
            source.outputs.push(Output { root: 0, dtype: output.dtype, is_reduced });
        }
        drop(varies);
        for (root, output) in self.roots.iter().zip(&mut source.outputs) {
            let argument = match root.argument {
                Argument::Literal(_) => self.built.add(Operation::Cast(output.dtype), &[*root])?,
                node => node,
            };
            if let Argument::Node(node) = argument {
                output.root = node;
            }
        }

        let count = domain.row_len();
        let mut longest_index = 0;
        for node in &self.built.nodes {
            source.nodes.push(node.without_values());
            match node.operation {
                Operation::Index(dim) => {
                    longest_index = longest_index.max(shape[resolve_dim("index", dim, shape.len())?])
                }
                Operation::Call(function) if function.rule() == Rule::Rank => {
                    longest_index = longest_index.max(count)
                }
                _ => {}
            }
        }
        source.has_small_indices = longest_index <= 1 << SMALL_BITS;
        source.has_32_bit_rows = u32::try_from(longest_index).is_ok();
        let program = program_of(source)?;
        let constants = program.constants.iter().map(|constant| constant.bits(&self.built.nodes, count));
        Ok(Evaluation { constants: constants.collect::<Result<_>>()?, program, domain })
    }

    fn old_outputs(&self) -> impl Iterator<Item = usize> {
        self.built.nodes.iter().filter_map(|node| match node.operation {
            Operation::Output(output) => Some(output.into()),
            _ => None,
        })
    }

    /// With no reduction the outputs give the shape. With one, a longer output would silently change a sum, so the
    /// inputs give it.
    #[inline]
    fn domain(&self, outputs: &[Operand]) -> Result<Domain> {
        let reduces = !self.built.reductions.is_empty();
        let inputs = self.inputs().iter().enumerate().map(|(number, input)| ("input", number, input));
        let old_outputs = self.old_outputs().map(|number| ("output", number, &outputs[number]));
        let mut shape = Shape::SCALAR;
        for (role, number, operand) in inputs.chain(old_outputs.filter(|_| reduces)) {
            let own = operand.layout.shape();
            shape = shape.with(&Shape::of(own)).ok_or_else(|| {
                error!(
                    ShapeMismatch,
                    NAME,
                    "{role} {number} has shape {own:?}, which does not broadcast with {:?}",
                    shape.lens()
                )
            })?;
        }
        let mut lens = shape.lens();
        if let Some(output) =
            outputs.first().filter(|_| !reduces || self.inputs().is_empty() && lens.is_empty())
        {
            let wanted = output.layout.shape();
            if let Some(input) = self.inputs().iter().position(|input| !input.layout.broadcasts_to(wanted)) {
                let own = self.inputs()[input].layout.shape();
                return Err(error!(
                    ShapeMismatch,
                    NAME,
                    "input {input} has shape {own:?}, which does not broadcast to the output's {wanted:?}"
                ));
            }
            lens = wanted.into();
        }
        let mut domain = Domain { rank: lens.len() as u8, ..Domain::default() };
        domain.lens[..lens.len()].copy_from_slice(&lens);
        // Shapes that broadcast together can have more elements than any one of them. A length of 0 does not excuse
        // the others, since the planner counts the rows and their elements apart.
        let count = lens.iter().fold(1, |count: usize, &len| count.saturating_mul(len.max(1)));
        require!(isize::try_from(count).is_ok(), Overflow, NAME, "shape {lens:?} has too many elements");
        if reduces {
            self.find_reduced_dims(&mut domain)?;
        }
        Ok(domain)
    }

    fn find_reduced_dims(&self, domain: &mut Domain) -> Result<()> {
        let rank = domain.shape().len();
        let list = |mask: u8| (0..rank).filter(|d| mask >> d & 1 != 0).collect::<Vec<_>>();
        for (number, &(function, dims)) in self.built.reductions.iter().enumerate() {
            let name = dims.name;
            let outermost = |mask: u8| mask.checked_ilog2().filter(|&place| place as usize >= rank);
            let from_end = outermost(dims.from_end).map(|place| -1 - place as isize);
            if let Some(dim) = from_end.or(outermost(dims.from_start).map(|place| place as isize)) {
                return Err(error!(InvalidDim, name, "dim {dim} is out of range for {rank} dims"));
            }
            let from_end = (u16::from(dims.from_end.reverse_bits()) >> (u8::BITS as usize - rank)) as u8;
            let twice = from_end & dims.from_start;
            require!(twice == 0, InvalidDim, name, "dim {} is named twice", twice.trailing_zeros());
            let reduced = from_end | dims.from_start;
            require!(
                number == 0 || reduced == domain.reduced,
                InvalidDim,
                name,
                "it is over dims {:?}, and an earlier reduction over {:?}; those of one expression must agree",
                list(reduced),
                list(domain.reduced)
            );
            domain.reduced = reduced;
            let is_over_one = function.rule() != Rule::Rank || reduced.count_ones() == 1;
            require!(is_over_one, InvalidDim, name, "it takes one dim, not {:?}", list(reduced));
            require!(
                domain.row_len() > 0 || !function.needs_elements(),
                InvalidArgument,
                name,
                "dims {:?} of shape {:?} have no elements",
                list(reduced),
                domain.shape()
            );
        }
        Ok(())
    }

    /// Whether a value can differ between the elements that a reduction combines. With none, it always can.
    #[inline]
    fn varies_along_rows(&self, domain: &Domain, outputs: &[Operand]) -> impl Fn(&Value) -> bool + use<> {
        let rank = domain.shape().len();
        let is_long = |d: usize, len: usize| domain.is_reduced(d) && len != 1;
        let has_long = |shape: &[usize]| (rank - shape.len()..).zip(shape).any(|(d, &len)| is_long(d, len));
        let (reduces, mut varying) = (!self.built.reductions.is_empty(), 0u128);
        for (number, node) in self.built.nodes.iter().enumerate().filter(|_| reduces) {
            let varies = match node.operation {
                Operation::Input(input, _) => has_long(self.inputs()[usize::from(input)].layout.shape()),
                Operation::Output(output) => has_long(outputs[usize::from(output)].layout.shape()),
                Operation::Index(dim) => {
                    resolve_dim(NAME, dim, rank).is_ok_and(|d| is_long(d, domain.lens[d]))
                }
                Operation::Call(function) if function.is_reduction() => false,
                _ => node.children().any(|child| varying >> child & 1 != 0),
            };
            varying |= u128::from(varies) << number;
        }
        move |value| !reduces || matches!(value.argument, Argument::Node(node) if varying >> node & 1 != 0)
    }
}

/// Each thread keeps its own programs, so that finding one takes no lock.
#[inline]
fn program_of(source: Source) -> Result<Arc<Program>> {
    /// A few megabytes at most. A full cache starts again.
    const CAPACITY: usize = 512;
    thread_local!(static PROGRAMS: RefCell<FxHashMap<Source, Arc<Program>>> = RefCell::default());

    // The cache is gone if another thread-local's destructor is calling.
    if let Ok(Some(known)) = PROGRAMS.try_with(|programs| programs.borrow().get(&source).cloned()) {
        return Ok(known);
    }
    let program = Arc::new(Program::new(&source)?);
    let _ = PROGRAMS.try_with(|programs| {
        let mut programs = programs.borrow_mut();
        if programs.len() >= CAPACITY {
            programs.clear();
        }
        programs.insert(source, program.clone());
    });
    Ok(program)
}
