use std::sync::Arc;
use std::{fmt, iter};

use kernels_hip::HtFormula;
use smallvec::SmallVec;

use crate::error::require;
use crate::expr::Evaluation;
use crate::launch::Operands;
use crate::plan::{Plan, Request};
use crate::tensor::{Bounds, Operand};
use crate::{DType, Device, Kind, Layout, Op, Result, Storage, StorageMut, Stream, TensorBase};

/// An operation that is planned once, to be run many times on any buffers. It holds no memory.
///
/// It prints as its plan: the kernels, their grids and their tiles.
///
/// ```
/// # use hip_tensor::{Input, Op, Output};
/// # let stream = hip_tensor::Device::best()?.stream()?;
/// let key = stream.upload(&[7, 8], [2])?;
/// let mut cache = stream.zeros::<i32>([2, 3])?;
/// let append = stream.prepare(&Op::copy(&key, &mut cache.view_mut().select(1, 0)?)?)?;
/// for position in 1..3 {
///     stream.run_prepared(&append, &[Input::new(&key)], &[Output::at(&mut cache, position)])?;
/// }
/// assert_eq!(stream.download(&cache)?, [0, 7, 7, 0, 8, 8]);
/// # Ok::<(), hip_tensor::Error>(())
/// ```
#[derive(Clone)]
pub struct Prepared {
    device: Device,
    request: Request,
    formula: HtFormula,
    evaluation: Option<Box<Evaluation>>,
    operands: Vec<Planned>,
    plan: Arc<Plan>,
}

#[derive(Clone)]
struct Planned {
    layout: Layout,
    dtype: DType,
    alignment: u32,
}

impl Prepared {
    /// What the planner expects it to take, as the bytes of memcpy traffic that would take as long.
    pub fn cost(&self) -> f32 {
        self.plan.cost()
    }
}

#[derive(Clone, Copy, Debug)]
struct Binding<'a> {
    view: Operand<'a>,
    offset: Option<usize>,
    bounds: Bounds<'a>,
}

/// What a [`Prepared`] operation reads. Inputs go in the order of the [`Op`]'s arguments.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a>(Binding<'a>);

/// What a [`Prepared`] operation writes.
#[derive(Debug)]
pub struct Output<'a>(Binding<'a>);

impl<'a> Input<'a> {
    /// A view with the type, shape and strides that were prepared for, at any offset.
    pub fn new(view: &'a TensorBase<impl Storage, impl Kind>) -> Self {
        Self(Binding { view: view.operand(), offset: None, bounds: None })
    }

    /// The prepared layout, `offset` elements from the start of the buffer of `tensor`. Given a
    /// [`ViewMut`](crate::ViewMut), it must stay among that view's elements.
    pub fn at(tensor: &'a TensorBase<impl Storage, impl Kind>, offset: usize) -> Self {
        Self(Binding { view: tensor.operand(), offset: Some(offset), bounds: tensor.bounds() })
    }
}

impl<'a> Output<'a> {
    /// As [`Input::new`].
    pub fn new(view: &'a mut TensorBase<impl StorageMut, impl Kind>) -> Self {
        Self(Input::new(view).0)
    }

    /// As [`Input::at`].
    pub fn at(tensor: &'a mut TensorBase<impl StorageMut, impl Kind>, offset: usize) -> Self {
        Self(Input::at(tensor, offset).0)
    }
}

impl Stream {
    /// Plans an operation for this stream's device, without running it.
    pub fn prepare(&self, op: &Op) -> Result<Prepared> {
        let planned = |operand: &Operand| Planned {
            layout: *operand.layout,
            dtype: operand.dtype,
            alignment: operand.info().alignment,
        };
        let operands = op.operands.iter().map(planned).collect();
        let plan = self.plan(op)?;
        if let (Some(evaluation), Some(plan)) = (&op.evaluation, &plan.expression) {
            super::expression::entry(self.device(), evaluation, plan)?;
        }
        Ok(Prepared {
            device: self.device(),
            request: op.request,
            formula: op.formula,
            evaluation: op.evaluation.clone(),
            operands,
            plan,
        })
    }

    /// Every plan that the planner has for an operation, the one that it chooses first. All give the same
    /// result, so running another forces that plan. `hip-tensor bench --candidates` times them.
    pub fn candidates(&self, op: &Op) -> Result<Vec<Prepared>> {
        let chosen = self.prepare(op)?;
        let infos: Vec<_> = op.operands.iter().map(Operand::info).collect();
        let others = Plan::candidates(&op.request, self.expression(op)?, &infos, self.device().tuning())
            .into_iter()
            .map(Arc::new);
        Ok(iter::once(chosen.plan.clone())
            .chain(others)
            .map(|plan| Prepared { plan, ..chosen.clone() })
            .collect())
    }

    /// Runs a prepared operation. Bounds, overlap and alignment are checked again; operands that are less
    /// well aligned than those it was prepared for get a plan of their own.
    pub fn run_prepared(&self, prepared: &Prepared, inputs: &[Input], outputs: &[Output]) -> Result<()> {
        let Prepared { device, request, formula, evaluation, operands: planned, plan } = prepared;
        let (name, given, wanted) =
            (request.name, (inputs.len(), outputs.len()), (planned.len() - request.outputs, request.outputs));
        require!(
            *device == self.device(),
            DeviceMismatch,
            name,
            "it was prepared for {device:?}, and the stream is on {:?}",
            self.device()
        );
        require!(
            given == wanted,
            InvalidArgument,
            name,
            "it was prepared for {wanted:?} inputs and outputs, not {given:?}"
        );

        let bindings = || {
            iter::zip(
                outputs.iter().map(|output| output.0).chain(inputs.iter().map(|input| input.0)),
                planned,
            )
        };
        let mut moved = SmallVec::<[Layout; 2]>::new();
        for (Binding { view, offset, .. }, Planned { layout, dtype, .. }) in bindings() {
            require!(
                view.dtype == *dtype,
                DTypeMismatch,
                name,
                "it was prepared for {dtype}, not {}",
                view.dtype
            );
            match offset {
                Some(offset) => moved.push(layout.with_offset(offset).map_err(|error| error.within(name))?),
                None => require!(
                    view.layout.is_like(layout),
                    ShapeMismatch,
                    name,
                    "it was prepared for {layout:?}, not {:?}",
                    view.layout
                ),
            }
        }

        let mut moved = moved.iter();
        let mut views =
            bindings().map(|(Binding { view, offset, bounds }, _)| match offset.and_then(|_| moved.next()) {
                Some(layout) => view.with_layout(name, layout, bounds),
                None => Ok(view),
            });
        let mut operands = Operands::new(views.next().expect("every operation has an output")?);
        views.try_for_each(|view| view.map(|view| operands.push(view)))?;

        let is_aligned =
            iter::zip(&*operands, planned).all(|(view, planned)| view.info().alignment >= planned.alignment);
        let op = Op { request: *request, formula: *formula, operands, evaluation: evaluation.clone() };
        let needs_workspace = plan.expression.as_ref().is_some_and(|plan| plan.workspace_bytes > 0);
        if is_aligned && !(needs_workspace && self.is_captured_by_its_owner()?) {
            self.run_planned(std::slice::from_ref(&op), |_| plan)
        } else {
            self.run(&op)
        }
    }
}

impl fmt::Display for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan.fmt(f)
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Prepared {} on {:?}", self.request.name, self.device)
    }
}
