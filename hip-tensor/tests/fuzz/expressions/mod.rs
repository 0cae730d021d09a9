//! Random expressions and reductions.
//!
//! Each case runs under a random tuning. Its results must be what the reference allows, and must have the very bits
//! that the CPU device gives under its own tuning, but for which NaN.

mod common;
mod domain;
mod known;
mod operands;
mod program;
mod table;

use domain::Domain;
use fastrand::Rng;
use hip_tensor::{Compiling, DType, Device, Op, Platform, Stream};
use known::Known;
use operands::Style;
use program::{Leaf, Program, Width, index_shape, pick};
use table::{Extent, Values, read_as};

use crate::reference::{Value, bits_of, decode, same};
use crate::views::{self, Array, Operand};
use crate::{for_each_seed, largest, tunings};

struct Case {
    domain: Domain,
    program: Program,
}

/// A case's inputs and outputs, on one device.
struct Operands<'a> {
    stream: &'a Stream,
    inputs: Vec<Operand>,
    outputs: Vec<Operand>,
}

impl Operands<'_> {
    fn twin<'a>(&self, stream: &'a Stream) -> Operands<'a> {
        let twins = |operands: &[Operand]| operands.iter().map(|operand| operand.twin(stream)).collect();
        Operands { stream, inputs: twins(&self.inputs), outputs: twins(&self.outputs) }
    }
}

impl Case {
    /// Runs it. Gives the outputs' whole buffers, and what a failure should print.
    fn run(&self, Operands { stream, inputs, outputs }: &Operands) -> (Vec<Vec<u8>>, String) {
        let views =
            |operands: &[Operand]| operands.iter().map(|operand| operand.view.clone()).collect::<Vec<_>>();
        let (input_views, mut output_views) = (views(inputs), views(outputs));
        let what = format!("{:?}\n{:?}", self.domain, self.program);
        let op =
            Op::eval(self.program.exprs(&self.domain, &input_views), &mut output_views[..]).expect(&what);
        let what = format!("{what}\n{op:?}\n{}", stream.prepare(&op).expect(&what));
        stream.run(&op).expect(&what);
        assert!(
            inputs.iter().all(|input| input.download(stream) == input.bytes),
            "an input has changed: {what}"
        );
        (outputs.iter().map(|output| output.download(stream)).collect(), what)
    }

    /// What the reference makes of each node.
    fn reference(&self, Operands { inputs, outputs, .. }: &Operands) -> Vec<Values> {
        let read = |dtype, array: &Array, value: &dyn Fn(usize) -> Value| {
            let extent = self.domain.extent_of(&array.shape);
            let items =
                self.domain.by_rows(array, extent).into_iter().map(|item| Known::Exactly(value(item)));
            Values { dtype: read_as(dtype), extent, items: items.collect() }
        };
        let elements = |operand: &Operand| {
            let dtype = operand.view.dtype();
            read(dtype, &operand.positions, &|position| decode(dtype, bits_of(operand.element(position))))
        };
        let leaf = |leaf| match leaf {
            Leaf::Input(input) => elements(&inputs[input]),
            Leaf::Output(output) => elements(&outputs[output]),
            Leaf::Index(dim) => read(DType::I64, &views::packed(&index_shape(&self.domain, dim)).1, &|i| {
                Value::Whole(i as i128)
            }),
        };
        let mut values = Vec::new();
        for node in &self.program.nodes {
            values.push(node.values(self.domain.table(), &values, leaf).expect("the draft was checked"));
        }
        values
    }

    /// Checks the buffer `got`, inside the output's view and outside it. Gives the share of its elements of which
    /// the reference could say nothing.
    fn judge(&self, output: &Operand, wanted: &Values, got: &[u8], what: &str) -> f64 {
        let (dtype, extent) = (output.view.dtype(), self.domain.extent_of(output.view.shape()));
        let (table, wanted) = (self.domain.table(), wanted.cast(dtype));
        let places = if extent == Extent::Elements { table.row_len } else { 1 };
        let (mut expected, mut unknown) = (output.bytes.clone(), 0);
        for (i, position) in self.domain.by_rows(&output.positions, extent).into_iter().enumerate() {
            let (row, place, bytes) =
                (i / places, i % places, position * dtype.size()..(position + 1) * dtype.size());
            let (wanted, value) =
                (table.at(&wanted, row, place), decode(dtype, bits_of(&got[bytes.clone()])));
            assert!(wanted.allows(value), "row {row}, place {place} is {value:?}, not {wanted:?}, in {what}");
            unknown += usize::from(matches!(wanted, Known::Unknown));
            expected[bytes.clone()].copy_from_slice(&got[bytes]);
        }
        assert!(got == expected, "an element outside the view has changed, in {what}");
        unknown as f64 / output.view.len().max(1) as f64
    }
}

/// `cases` is how many to run by default, on the CPU and on a GPU.
fn fuzz(compiling: Compiling, cases: [u64; 2], draw: fn(&mut Rng, usize) -> (Case, Style)) {
    let (streams, cpu) =
        (tunings::streams(), Device::open(Platform::Cpu, 0).and_then(Device::stream).unwrap());
    streams.iter().for_each(|(_, stream)| stream.device().set_compiling(compiling));
    let is_cpu = streams[0].1.device().info().platform == Platform::Cpu;
    let (elements, count) = if is_cpu { (1 << 13, cases[0]) } else { (1 << 18, cases[1]) };
    let mut unknown = Vec::new();
    for_each_seed(count, |mut rng| {
        let limit = largest(elements) >> rng.u32(0..6);
        let (tuning, stream) = &streams[if rng.u8(..4) == 0 { 0 } else { rng.usize(..streams.len()) }];
        let (case, style) = draw(&mut rng, limit);
        let Program { inputs, outputs, roots, .. } = &case.program;
        let [inputs, outputs] = [(inputs, true), (outputs, false)].map(|(signatures, is_input)| {
            signatures.iter().map(|signature| style.operand(&mut rng, stream, signature, is_input)).collect()
        });
        let operands = Operands { stream, inputs, outputs };

        let ((got, what), values) = (case.run(&operands), case.reference(&operands));
        for (number, (output, &root)) in operands.outputs.iter().zip(roots).enumerate() {
            let what = format!("output {number}, under the tuning `{tuning}`, of {what}");
            unknown.push(case.judge(output, &values[root], &got[number], &what));
        }
        let (on_cpu, its_plan) = case.run(&operands.twin(&cpu));
        for (number, (output, on_cpu)) in operands.outputs.iter().zip(&on_cpu).enumerate() {
            let dtype = output.view.dtype();
            let [got, on_cpu] = [&got[number], on_cpu].map(|bytes| bytes.chunks(dtype.size()).map(bits_of));
            for (position, (got, on_cpu)) in got.zip(on_cpu).enumerate() {
                assert!(
                    same(dtype, got, on_cpu),
                    "position {position} of output {number} is {got:#x} under the tuning `{tuning}`, in {what}\n\
                     On the CPU it is {on_cpu:#x}, in {its_plan}"
                );
            }
        }
    });
    // A reference that allowed anything would pass every case.
    let share = unknown.iter().sum::<f64>() / unknown.len().max(100) as f64;
    println!("the reference had no opinion on {:.1}% of the elements of an average output", 100.0 * share);
    assert!(share < 0.15);
}

/// Any program, on any views.
fn wild(rng: &mut Rng, domain: Domain) -> (Case, Style) {
    let width = if rng.u8(..3) == 0 { Width::Narrow } else { Width::Any };
    (Case { program: Program::random(rng, &domain, width), domain }, Style::random(rng))
}

fn elementwise(rng: &mut Rng, limit: usize) -> (Case, Style) {
    let domain = Domain::elementwise(rng, limit);
    wild(rng, domain)
}

fn reducing(rng: &mut Rng, limit: usize) -> (Case, Style) {
    let domain = Domain::reducing(rng, limit);
    wild(rng, domain)
}

/// A program of 32-bit values, on the shapes and views of a model. These have the most special kernels.
fn narrow(rng: &mut Rng, limit: usize) -> (Case, Style) {
    let reduces = rng.bool();
    let domain = Domain::of_models(rng, limit, reduces);
    (Case { program: Program::random(rng, &domain, Width::Narrow), domain }, Style::aligned(rng))
}

fn common(rng: &mut Rng, limit: usize) -> (Case, Style) {
    let domain = match (rng.u8(..4) > 0, rng.u8(..8) > 0) {
        (true, reduces) => Domain::of_models(rng, limit, reduces),
        (false, true) => Domain::reducing(rng, limit),
        (false, false) => Domain::elementwise(rng, limit),
    };
    let style = if rng.u8(..4) > 0 { Style::aligned(rng) } else { Style::random(rng) };
    (Case { program: common::program(rng, &domain), domain }, style)
}

#[test]
fn elementwise_expressions_agree_with_the_reference() {
    fuzz(Compiling::Never, [1500, 600], elementwise);
}

#[test]
fn reductions_agree_with_the_reference() {
    fuzz(Compiling::Never, [1200, 1000], reducing);
}

#[test]
fn narrow_expressions_agree_with_the_reference() {
    fuzz(Compiling::Never, [1000, 600], narrow);
}

#[test]
fn common_expressions_agree_with_the_reference() {
    fuzz(Compiling::Never, [800, 600], common);
}

/// A GPU takes up to a few seconds to compile each. The CPU device takes the setting, and compiles nothing.
#[test]
fn compiled_expressions_agree_with_the_reference() {
    fuzz(Compiling::Always, [60, 60], |rng, limit| {
        pick(rng, &[elementwise, reducing, narrow, narrow])(rng, limit)
    });
}

/// These share their kernels, so a long run compiles seldom.
#[test]
fn compiled_expressions_of_models_agree_with_the_reference() {
    fuzz(Compiling::Always, [30, 30], common);
}
