//! Checks an expression against its outputs, and finds its program.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::term::{Argument, Built, Term, require_computable};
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
    /// What each output gets, and the element type of a new tensor for that.
    roots: SmallVec<[(Argument, DType); MAX_OUTPUTS]>,
    /// Whether it uses an index, or an output's old contents.
    is_open: bool,
}

impl Domain {
    /// With no reduced dim.
    #[inline]
    fn of(lens: impl ExactSizeIterator<Item = usize>) -> Self {
        let mut domain = Self { rank: lens.len() as u8, ..Self::default() };
        domain.lens.iter_mut().zip(lens).for_each(|(place, len)| *place = len);
        domain
    }
}

impl<'a> Joined<'a> {
    #[inline]
    pub fn new(terms: impl IntoIterator<Item = Term<'a>>) -> Result<Self> {
        let (mut joined, mut roots, mut is_open) = (None, SmallVec::new(), false);
        for term in terms.into_iter().take(MAX_OUTPUTS + 1) {
            let root = term.join(&mut joined, (NAME, "expression", roots.len()))?;
            roots.push((root.argument, root.dtype));
            is_open |= root.is_open;
        }
        require!(
            (1..=MAX_OUTPUTS).contains(&roots.len()),
            InvalidArgument,
            NAME,
            "there must be 1 to {MAX_OUTPUTS} outputs"
        );
        Ok(Self { built: joined.unwrap_or_else(Built::new), roots, is_open })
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
        let result = |&(root, dtype): &(Argument, DType)| {
            let lens =
                if self.varies_along_rows(root, &domain, &[]) { domain.lens } else { domain.reduced_lens() };
            Ok((dtype, Layout::packed(&lens[..domain.shape().len()]).map_err(|error| error.within(NAME))?))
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
        for number in 0..given {
            source.outputs.push(self.output(number, &domain, outputs)?);
        }

        let (count, longest_index) = (domain.row_len(), self.longest_index(&domain)?);
        source.nodes = SmallVec::from_slice(&self.built.nodes);
        source.has_small_indices = longest_index <= 1 << SMALL_BITS;
        source.has_long_rows = domain.row_len() > BLOCK_ITEMS;
        source.has_32_bit_rows = u32::try_from(longest_index).is_ok();
        let (program, mut constants) = (program_of(&source)?, SmallVec::new());
        for constant in &program.constants {
            constants.push(constant.bits(&self.built.nodes, &self.built.literals, count)?);
        }
        Ok(Evaluation { program, domain, constants })
    }

    /// The greatest length among the dims that it takes indices along.
    #[inline]
    fn longest_index(&self, domain: &Domain) -> Result<usize> {
        let ranks = self.built.reductions.iter().any(|(function, _)| function.rule() == Rule::Rank);
        let (mut longest, shape) = (if ranks { domain.row_len() } else { 0 }, domain.shape());
        for operation in self.open_leaves() {
            if let Operation::Index(dim) = operation {
                longest = longest.max(shape[resolve_dim("index", dim, shape.len())?]);
            }
        }
        Ok(longest)
    }

    /// Checks one output against its result.
    #[inline]
    fn output(&mut self, number: usize, domain: &Domain, outputs: &[Operand]) -> Result<Output> {
        let (Operand { layout, dtype, .. }, (root, _)) = (outputs[number], self.roots[number]);
        require_computable(NAME, dtype)?;
        let (own, shape) = (layout.shape(), domain.shape());
        let reduced_lens = || (0..shape.len()).map(|d| if domain.is_reduced(d) { 1 } else { shape[d] });
        let varies = || self.varies_along_rows(root, domain, outputs);
        let is_reduced = self.reduces() && own.iter().copied().eq(reduced_lens()) && !varies();
        require!(
            is_reduced || own.iter().eq(shape),
            ShapeMismatch,
            NAME,
            "result {number} has shape {:?}, its output {own:?}{}",
            if varies() { shape.to_vec() } else { reduced_lens().collect() },
            if self.reduces() && own.len() < shape.len() {
                "; a reduced dim stays, so `unsqueeze` the output"
            } else {
                ""
            }
        );
        let root = match root {
            Argument::Node(node) => node,
            literal => self.built.add(Operation::Cast(dtype), [literal])?,
        };
        Ok(Output { root, dtype, is_reduced })
    }

    #[inline]
    fn reduces(&self) -> bool {
        !self.built.reductions.is_empty()
    }

    /// Some operations, among which are all its indices and old outputs. Most expressions have none.
    #[inline]
    fn open_leaves(&self) -> impl Iterator<Item = Operation> {
        if self.is_open { &self.built.nodes[..] } else { &[] }.iter().map(|node| node.operation)
    }

    #[inline]
    fn old_outputs(&self) -> impl Iterator<Item = usize> {
        self.open_leaves().filter_map(|operation| match operation {
            Operation::Output(output) => Some(output.into()),
            _ => None,
        })
    }

    /// With no reduction the outputs give the shape. With one, a longer output would silently change a sum, so the
    /// inputs give it.
    #[inline]
    fn domain(&self, outputs: &[Operand]) -> Result<Domain> {
        let (reduces, mut shape) = (self.reduces(), self.built.shape);
        for number in self.old_outputs().filter(|_| reduces) {
            let own = outputs[number].layout.shape();
            if !shape.include(own.iter().rev()) {
                return Err(shape.mismatch((NAME, "output", number), own, ""));
            }
        }
        let mut domain = Domain::of(shape.lens());
        if let Some(output) =
            outputs.first().filter(|_| !reduces || self.inputs().is_empty() && domain.rank == 0)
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
            domain = Domain::of(wanted.iter().copied());
        }
        let lens = domain.shape();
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
                !function.needs_elements() || domain.row_len() > 0,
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
    fn varies_along_rows(&self, value: Argument, domain: &Domain, outputs: &[Operand]) -> bool {
        let (true, Argument::Node(root)) = (self.reduces(), value) else { return !self.reduces() };
        let rank = domain.shape().len();
        let is_long = |d: usize, len: usize| domain.is_reduced(d) && len != 1;
        let has_long = |shape: &[usize]| (rank - shape.len()..).zip(shape).any(|(d, &len)| is_long(d, len));
        let mut varies = [false; MAX_NODES];
        for (number, node) in self.built.nodes[..=root.into()].iter().enumerate() {
            varies[number] = match node.operation {
                Operation::Input(input, _) => has_long(self.inputs()[usize::from(input)].layout.shape()),
                Operation::Output(output) => has_long(outputs[usize::from(output)].layout.shape()),
                Operation::Index(dim) => {
                    resolve_dim(NAME, dim, rank).is_ok_and(|d| is_long(d, domain.lens[d]))
                }
                Operation::Call(function) if function.is_reduction() => false,
                _ => node.children().any(|child| varies[child]),
            };
        }
        varies[usize::from(root)]
    }
}

/// Each thread keeps its own programs, so that finding one takes no lock.
#[inline]
fn program_of(source: &Source) -> Result<Arc<Program>> {
    /// A few megabytes at most. A full cache starts again.
    const CAPACITY: usize = 512;
    thread_local!(static PROGRAMS: RefCell<FxHashMap<Source, Arc<Program>>> = RefCell::default());

    // The cache is gone if another thread-local's destructor is calling.
    if let Ok(Some(known)) = PROGRAMS.try_with(|programs| programs.borrow().get(source).cloned()) {
        return Ok(known);
    }
    let program = Arc::new(Program::new(source)?);
    let _ = PROGRAMS.try_with(|programs| {
        let mut programs = programs.borrow_mut();
        if programs.len() >= CAPACITY {
            programs.clear();
        }
        programs.insert(source.clone(), program.clone());
    });
    Ok(program)
}
