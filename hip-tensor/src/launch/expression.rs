//! Launches the stages of an expression's plan.

use std::sync::Arc;

use bytemuck::{Pod, cast_slice_mut};
use hip_sys::hipStream_t;
use kernels_hip::*;

use super::Op;
use crate::expr::Evaluation;
use crate::plan::{Allowed, Expression, ExpressionPlan, Form};
use crate::runtime::{Buffer, Entry, Storable};
use crate::{Device, LaunchConfig, Result, Stream};

/// An expression with its plan, and with all that may fail done beforehand.
pub(super) struct Ready<'a> {
    op: &'a Op<'a>,
    evaluation: &'a Evaluation,
    plan: &'a ExpressionPlan,
    entry: Entry,
    pub workspace: Option<Arc<Buffer>>,
}

impl Stream {
    /// An operation's expression, if it has one, with the kernels and memory that it may use here and now.
    #[inline]
    pub(super) fn expression<'a>(&self, op: &'a Op) -> Result<Option<Expression<'a>>> {
        let Some(Evaluation { program, domain, .. }) = op.evaluation.as_deref() else { return Ok(None) };
        let kernels = self.device().kernels();
        let allowed = Allowed {
            folded: kernels.has_folded(),
            compiling: kernels.compiles(domain.shape().iter().product()),
            // The graph of a caller's own capture would go on using a workspace after it was given back.
            workspace: program.passes == 0 || !self.is_captured_by_its_owner()?,
            cluster_blocks: kernels.cluster_blocks(),
        };
        Ok(Some(Expression { program, domain, allowed }))
    }

    #[inline]
    pub(super) fn ready<'a>(
        &self,
        op: &'a Op,
        evaluation: &'a Evaluation,
        plan: &'a ExpressionPlan,
    ) -> Result<Ready<'a>> {
        let entry = entry(self.device(), evaluation, plan)?;
        let workspace =
            (plan.workspace_bytes > 0).then(|| self.allocate(plan.workspace_bytes)).transpose()?;
        Ok(Ready { op, evaluation, plan, entry, workspace })
    }
}

/// The plan's kernel, which is compiled now if it has to be.
#[inline]
pub(super) fn entry(device: Device, evaluation: &Evaluation, plan: &ExpressionPlan) -> Result<Entry> {
    let (kernels, program) = (device.kernels(), &evaluation.program);
    Ok(match plan.form {
        Form::Compiled(folded) => kernels.compiled(device, folded, || program.as_type())?,
        Form::Folded(folded) => kernels.entry(Kernel::Folded(folded)),
        Form::Interpreted => kernels.entry(Kernel::Expression),
        Form::Wide => kernels.entry(Kernel::WideExpression),
    })
}

impl Ready<'_> {
    /// # Safety
    /// `device` must be current and own `stream`, and the plan must have been made for the operation.
    #[inline]
    pub unsafe fn enqueue(&self, device: Device, stream: hipStream_t) -> Result<()> {
        // SAFETY: passed on to the caller; each form gets the arguments that its kernel takes.
        unsafe {
            match self.plan.form {
                Form::Wide => self.enqueue_as::<HtLongExpression>(device, stream),
                Form::Folded(_) => self.enqueue_as::<HtShortExpression>(device, stream),
                Form::Compiled(_) | Form::Interpreted => self.enqueue_as::<HtExpression>(device, stream),
            }
        }
    }

    /// # Safety
    /// As for [`Ready::enqueue`], and `A` is the kernel's argument.
    unsafe fn enqueue_as<A: Pod + Storable>(&self, device: Device, stream: hipStream_t) -> Result<()> {
        const HEADER_WORDS: usize = std::mem::offset_of!(HtExpression, words) / size_of::<u64>();
        const OPERAND_WORDS: usize = size_of::<HtExpressionOperand>() / size_of::<u64>();
        let (plan, mut arguments) = (self.plan, [A::zeroed()]);
        let words = &mut cast_slice_mut::<A, u64>(&mut arguments)[HEADER_WORDS..][..plan.words.len()];
        words.copy_from_slice(&plan.words);
        let (operands, constants) = words.split_at_mut(plan.header.operands as usize * OPERAND_WORDS);
        for (record, operand) in
            cast_slice_mut::<_, HtExpressionOperand>(operands).iter_mut().zip(&*self.op.operands)
        {
            record.address = record.address.wrapping_add(operand.address());
        }
        constants[..self.evaluation.constants.len()].copy_from_slice(&self.evaluation.constants);

        for stage in &plan.stages {
            let (front, words) = cast_slice_mut::<A, u64>(&mut arguments).split_at_mut(HEADER_WORDS);
            words[plan.words.len()..][..stage.sections.len()].copy_from_slice(&stage.sections);
            let (threads, header) = front.split_at_mut(1);
            threads[0] = plan.threads.into();
            cast_slice_mut(header)[0] = HtExpressionHeader {
                active_sections: stage.active_sections,
                partial_section: stage.partial_section,
                workspace: self.workspace.as_ref().map_or(0, |workspace| workspace.address),
                layout: HtThreadLayout { inner_blocks: stage.inner_blocks, ..plan.header.layout },
                ..plan.header
            };
            let config = LaunchConfig {
                blocks: [stage.blocks[0], stage.blocks[1], 1],
                threads: [plan.threads, 1, 1],
                shared_bytes: plan.shared_bytes,
            };
            // SAFETY: passed on to the caller.
            unsafe { device.kernels().launch_entry(self.entry, config, &arguments[0], stream) }?;
        }
        Ok(())
    }
}
