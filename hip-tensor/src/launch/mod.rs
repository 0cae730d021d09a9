//! From checked operations to launches: find the plans, check for conflicts, pack the arguments, enqueue.

mod batched;
mod conflicts;
mod expression;
mod op;
mod prepared;

use std::hash::Hasher;
use std::iter;
use std::sync::Arc;

use bytemuck::Zeroable;
use hip_sys::hipStream_t;
use kernels_hip::*;
pub use op::Op;
pub(crate) use op::Operands;
pub use prepared::{Input, Output, Prepared};
use rustc_hash::FxHasher;
use smallvec::SmallVec;

use crate::plan::{Cache, Launch, MAX_ALIGNMENT, Method, OpKind, OperandInfo, Plan, with_cache};
use crate::runtime::{Access, Touch};
use crate::tensor::Operand;
use crate::{Device, Result, Stream};

/// How many members of a batch are remembered, each by a hash, in case a later one can share its plan.
const RECENT_MEMBERS: usize = 64;

impl Stream {
    /// Runs one operation.
    pub fn run(&self, op: &Op) -> Result<()> {
        with_cache(|cache| {
            let index = self.find_plan(cache, op)?;
            self.run_planned(std::slice::from_ref(op), |_| cache.plan(index))
        })
    }

    /// Runs independent operations, with many small ones in each launch.
    ///
    /// The batch is checked whole before any of it runs. No member may write what another reads or writes.
    ///
    /// ```
    /// # use hip_tensor::{Cast, Op, bf16};
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let weights = [stream.full::<f32>([768], 1.0)?, stream.full::<f32>([3, 5], 2.0)?];
    /// let mut halves = [stream.zeros::<bf16>([768])?, stream.zeros::<bf16>([3, 5])?];
    /// let casts = weights.iter().zip(&mut halves).map(|(x, y)| Op::cast(Cast::default(), x, y));
    /// stream.run_batch(&casts.collect::<Result<Vec<_>, _>>()?)?;
    /// assert_eq!(stream.download(&halves[1])?, [bf16::from_f32(2.0); 15]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn run_batch(&self, ops: &[Op]) -> Result<()> {
        with_cache(|cache| {
            // A batch mostly has few layouts, and comparing with a member is far quicker than making a key.
            let mut recent = [None::<(&Op, usize)>; RECENT_MEMBERS];
            let mut indices = vec![0; ops.len()];
            for (op, index) in ops.iter().zip(&mut indices) {
                let place = &mut recent[op.rough_hash() % RECENT_MEMBERS];
                *index = match *place {
                    Some((earlier, known)) if earlier.is_planned_like(op) => known,
                    _ => place.insert((op, self.find_plan(cache, op)?)).1,
                };
            }
            self.run_planned(ops, |member| cache.plan(indices[member]))
        })
    }

    fn plan(&self, op: &Op) -> Result<Arc<Plan>> {
        with_cache(|cache| self.find_plan(cache, op).map(|index| cache.plan(index).clone()))
    }

    #[inline]
    fn find_plan(&self, cache: &mut Cache, op: &Op) -> Result<usize> {
        let expression = self.expression(op)?;
        cache.find(&op.request, expression, op.operands.iter().map(Operand::info), self.device().tuning())
    }

    /// `plan_of` gives the plan of each operation, by its index.
    fn run_planned<'a>(&self, ops: &'a [Op], plan_of: impl Fn(usize) -> &'a Arc<Plan>) -> Result<()> {
        let name = if let [op] = ops { op.request.name } else { "batch" };
        let mut expressions = SmallVec::<[_; 1]>::new();
        let mut touched = SmallVec::<[Touch; 8]>::with_capacity(ops.iter().map(|op| op.operands.len()).sum());
        let mut members = SmallVec::<[Member; 2]>::with_capacity(ops.len());
        let (mut flags, mut has_expressions) = (Vec::new(), false);
        for (index, op) in ops.iter().enumerate() {
            let operands = &*op.operands;
            let has_memory = operands[0].buffer.bytes > 0 || operands[0].layout.is_empty();
            crate::error::require!(
                has_memory,
                InvalidArgument,
                name,
                "only `run_new` can write a placeholder"
            );
            has_expressions |= op.evaluation.is_some();
            for (slot, operand) in operands.iter().enumerate() {
                touched.push((operand.buffer, op.access(slot)));
            }
            let flag = if op.is_indexed() { self.index_flag(&mut flags)? } else { 0 };
            for launch in &plan_of(index).launches {
                members.push(Member { launch, op, flag });
            }
        }
        self.require_device(name, &touched)?;
        for (index, op) in ops.iter().enumerate().take_while(|_| has_expressions) {
            if let (Some(evaluation), Some(plan)) = (&op.evaluation, &plan_of(index).expression) {
                expressions.push(self.ready(op, evaluation, plan)?);
            }
        }
        if members.is_empty() && expressions.is_empty() {
            return Ok(());
        }
        touched.extend(
            expressions.iter().flat_map(|ready| &ready.workspace).map(|buffer| (buffer, Access::Write)),
        );
        let check = |sorted: &[Touch]| conflicts::check(ops, sorted);
        // SAFETY: the device is current within `submit`. Each plan was made for its operands' layouts, which
        // lie within their buffers, and stays inside those layouts.
        let enqueue = |stream| unsafe {
            expressions.iter().try_for_each(|ready| ready.enqueue(self.device(), stream))?;
            match &mut members[..] {
                [] => Ok(()),
                [member] => member.enqueue(self.device(), stream),
                members => batched::enqueue(members, self.device(), stream),
            }
        };
        self.submit_operations(&mut touched, flags, check, enqueue, |tracer, _| {
            ops.iter().for_each(|op| tracer.operation(op.touches(), op.is_indexed()));
            // A graph keeps only the buffers that are traced.
            for workspace in expressions.iter().flat_map(|ready| &ready.workspace) {
                tracer.operation([(workspace, Access::Overwrite)].into_iter(), false);
            }
        })
    }
}

impl Op<'_> {
    /// Quick to make, and mostly different for operations that have different plans.
    #[inline]
    fn rough_hash(&self) -> usize {
        let Operand { layout, dtype, .. } = self.operands[0];
        let mut hasher = FxHasher::default();
        layout.shape().iter().for_each(|&len| hasher.write_usize(len));
        hasher.write_usize(dtype as usize + self.request.name.len());
        hasher.finish() as usize
    }

    /// Whether the two are sure to have one plan.
    #[inline]
    fn is_planned_like(&self, other: &Self) -> bool {
        let is_like = |(a, b): (&Operand, &Operand)| {
            a.layout.is_like(b.layout) && a.dtype == b.dtype && a.info().alignment == b.info().alignment
        };
        let (own, others) = (&*self.operands, &*other.operands);
        own.len() == others.len()
            && iter::zip(own, others).all(is_like)
            && self.request.is_like(&other.request)
            && self.evaluation.is_none()
    }

    #[inline]
    fn is_indexed(&self) -> bool {
        matches!(self.request.kind, OpKind::IndexSelect(_) | OpKind::IndexCopy(_))
    }

    /// Its buffers. Unlike [`Op::access`], this takes the time to see which it overwrites whole.
    fn touches(&self) -> impl Iterator<Item = Touch<'_>> + Clone {
        let keeps_some = self.keeps_output();
        self.operands.iter().enumerate().map(move |(slot, operand)| match self.access(slot) {
            Access::Write if !keeps_some => operand.filled(),
            access => (operand.buffer, access),
        })
    }

    /// Whether its result depends on what the output held before.
    #[inline]
    pub(crate) fn keeps_output(&self) -> bool {
        match self.request.kind {
            OpKind::IndexCopy(_) => true,
            // A skipped index leaves its place as it was, with no error, unless that is zeroed.
            OpKind::IndexSelect(_) => {
                self.formula.flags & (HT_SKIPS_NEGATIVE | HT_ZERO_STRAYS) == HT_SKIPS_NEGATIVE
            }
            _ => self.request.reads_output,
        }
    }

    #[inline]
    fn access(&self, slot: usize) -> Access {
        if slot < self.request.outputs { Access::Write } else { Access::Read }
    }
}

impl<'a> Operand<'a> {
    #[inline]
    fn info(&self) -> OperandInfo<'a> {
        let alignment = 1 << (self.address() as u32 | MAX_ALIGNMENT).trailing_zeros();
        OperandInfo { layout: self.layout, width: self.dtype.size() as u32, alignment }
    }
}

/// One launch of a plan, with the operation that it is to do.
#[derive(Clone, Copy)]
struct Member<'a> {
    launch: &'a Launch,
    op: &'a Op<'a>,
    /// Where an index operation reports an error.
    flag: u64,
}

impl<'a> Member<'a> {
    #[inline]
    fn formula(&self) -> &'a HtFormula {
        static COPY: HtFormula = HtFormula { constant: [0; 3], operation: HT_COPY, flags: 0, from: 0, to: 0 };
        if self.launch.replicates { &COPY } else { &self.op.formula }
    }

    #[inline]
    fn addresses(&self) -> impl Iterator<Item = u64> {
        let operands = &*self.op.operands;
        self.launch
            .bindings
            .iter()
            .map(|&(slot, distance)| operands[slot].address().wrapping_add_signed(distance as i64))
    }

    #[inline]
    fn write_addresses(&self, places: &mut [u64]) {
        iter::zip(places, self.addresses()).for_each(|(place, address)| *place = address);
    }

    #[inline]
    fn operands(&self) -> HtOperands {
        let mut address = [self.flag; HT_OPERANDS as usize];
        self.write_addresses(&mut address);
        HtOperands { address }
    }

    /// # Safety
    /// `device` must be current and own `stream`, and the launch must have been planned for the operation.
    unsafe fn enqueue(&self, device: Device, stream: hipStream_t) -> Result<()> {
        let (launch, operands, formula) = (self.launch, self.operands(), *self.formula());
        let (kernels, kernel, threads) = (device.kernels(), launch.kernel(), launch.threads.into());
        let grid = [launch.blocks, launch.threads, launch.reserved_bytes];
        // SAFETY: passed on to the caller.
        unsafe {
            match &launch.method {
                Method::Direct(plan, vectors) => kernels.launch(
                    kernel,
                    grid,
                    &HtDirect { threads: launch.threads, vectors: *vectors, operands, formula, plan: **plan },
                    stream,
                ),
                Method::Tile(plan, inputs) => {
                    let mut tile =
                        HtTile { threads, operands, formula, plan: **plan, input: Zeroable::zeroed() };
                    tile.input[..inputs.len()].copy_from_slice(inputs);
                    kernels.launch(kernel, grid, &tile, stream)
                }
                Method::Concat(concat) => {
                    let mut concat = HtConcat { formula, ..**concat };
                    self.write_addresses(&mut concat.operands);
                    kernels.launch(kernel, grid, &concat, stream)
                }
                Method::RowConcat(concat) => {
                    let mut concat = HtRowConcat { output: operands.address[0], formula, ..**concat };
                    iter::zip(&mut concat.part, self.addresses().skip(1))
                        .for_each(|(part, address)| part.address = address);
                    kernels.launch(kernel, grid, &concat, stream)
                }
                Method::RowGather(row_gather) => {
                    kernels.launch(kernel, grid, &HtRowGather { operands, formula, ..**row_gather }, stream)
                }
                Method::General(copy) => {
                    let mut copy = **copy;
                    [copy.output.address, copy.input.address, ..] = operands.address;
                    kernels.launch(kernel, grid, &copy, stream)
                }
            }
        }
    }
}
