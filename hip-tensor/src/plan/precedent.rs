//! Planning a new length of a known kind of layout, with no search.
//!
//! A decoder meets a new length at every token, and the search for a tile takes ten times as long as a launch. So
//! layouts that differ only a little in their lengths count as one *kind*. The first plan of a kind is its
//! *precedent*, and later ones take over its choices: the kernel, the tile and the size of a block.

use std::hash::{Hash, Hasher};

use super::lower::lower;
use super::problem::Problem;
use super::row_concat::Matrices;
use super::runs::LINE;
use super::{
    Launch, Method, OperandInfo, Plan, Request, Signature, Tuning, concat, direct, launches, replicate, tile,
};

/// The leading bits that the lengths of one kind share. They then differ by less than a quarter.
const LEADING_BITS: u32 = 3;

impl OperandInfo<'_> {
    /// Hashes what the choice of a plan depends on: roughly how long each dim is, and exactly how it is aligned.
    pub(super) fn hash_kind(&self, state: &mut impl Hasher) {
        let rough = |n: usize| {
            let dropped = (usize::BITS - n.leading_zeros()).saturating_sub(LEADING_BITS);
            n >> dropped << dropped
        };
        (self.width, self.alignment, self.layout.rank(), rough(self.layout.len())).hash(state);
        for dim in self.layout.dims() {
            let step = dim.stride.unsigned_abs().wrapping_mul(self.width as usize);
            let alignments = [1, dim.len, dim.shift].map(|n| (n.wrapping_mul(step) | LINE).trailing_zeros());
            (dim.stride < 0, rough(step), rough(dim.len), rough(dim.shift), alignments).hash(state);
        }
    }
}

impl Plan {
    /// A plan for other operands of its kind, which cuts the operation into problems in the same way.
    pub(super) fn adapted(&self, request: &Request, infos: &[OperandInfo], tuning: &Tuning) -> Option<Self> {
        let (signature, mut precedents) = (Signature::new(request, infos, tuning), self.launches.iter());
        let mut launches = |problems| launches(request, problems, &mut precedents, tuning);
        let last = self.launches.last()?;
        let launches = match last.method {
            Method::Concat(_) | Method::RowConcat(_) => launches(concat::lower(request, signature, infos)?),
            _ if last.replicates => replicate::plan(&lower(request, signature, infos)?, tuning, launches),
            _ => launches(lower(request, signature, infos)?),
        };
        launches.map(Self::of)
    }
}

impl Launch {
    /// The same choices for `problem`, at the same cost for each element. `None` if they do not fit it, or if its
    /// kernel is chosen with no search anyway.
    pub(super) fn adapted(&self, problem: &Problem, tuning: &Tuning) -> Option<Self> {
        if self.formula != problem.signature.formula {
            return None;
        }
        let cost = self.cost * problem.elements() as f32 / self.elements as f32;
        match (&self.method, problem.is_concat()) {
            (Method::Direct(plan, _), false)
                if plan.rank as usize == problem.rank() && plan.period.value == 0 =>
            {
                Some(direct::Rows::new(problem, tuning).launch(cost))
            }
            (Method::Tile(plan, inputs), false) => tile::adapted(self, plan, inputs, problem, tuning, cost),
            (Method::Concat(concat), true) => {
                tile::adapted(self, &concat.plan, &concat.input, problem, tuning, cost)
            }
            (Method::RowConcat(plan), true) => Matrices::new(problem)?.adapted(plan, tuning),
            _ => None,
        }
    }
}
