//! The plans of cases, as text.

use std::process::ExitCode;

use anyhow::{Context, Result};
use hip_tensor::Stream;
use serde_json::json;

use crate::buffers::{self, Buffers};
use crate::call::Call;
use crate::case::{Case, Expect, Operand, Task};
use crate::common::CommonOptions;
use crate::print;

/// `--dry-run`: prints each case's plan, and runs nothing.
pub fn run(common: &CommonOptions, cases: &[Case]) -> Result<ExitCode> {
    let stream = common.open(hip_tensor::Compiling::Large)?.stream()?;
    for case in cases.iter().filter(|case| has_plans(case)) {
        let plan = || describe(&stream, &mut Call::of(case.tasks.iter(), &mut reserve(&stream, case)?)?);
        let (id, plan) = (&case.id, plan().with_context(|| case.id.clone())?);
        print(if common.json {
            json!({"id": id, "plan": plan}).to_string()
        } else {
            format!("{id}: {plan}")
        })?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Whether it is made of `Op`s, and is not meant to be refused.
pub fn has_plans(case: &Case) -> bool {
    case.expect != Some(Expect::Refusal) && case.tasks.iter().all(|task| task.action.is_op())
}

/// A case's buffers, to plan with. They are never touched, so on the CPU device they take no memory.
pub fn reserve(stream: &Stream, case: &Case) -> Result<Vec<Buffers>> {
    buffers::release_cache(stream.device())?;
    // SAFETY: nothing is run, so nothing is read.
    let reserve = |operand: &Operand| unsafe { stream.uninitialized(operand.dtype, &operand.shape) };
    let buffers = |task: &Task| {
        let [inputs, outputs] = [&task.inputs, &task.outputs]
            .map(|operands| operands.iter().map(reserve).collect::<Result<_, _>>());
        Ok(Buffers { inputs: inputs?, outputs: outputs? })
    };
    case.tasks.iter().map(buffers).collect()
}

/// The distinct launches of all the calls, on one line.
pub fn describe(stream: &Stream, calls: &mut [Call]) -> Result<String> {
    let mut launches = Vec::new();
    for call in calls {
        for launch in stream.prepare(&call.op()?)?.to_string().lines().map(String::from) {
            if !launches.contains(&launch) {
                launches.push(launch);
            }
        }
    }
    Ok(launches.join("; "))
}
