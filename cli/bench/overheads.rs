//! `bench --overheads`: the costs that belong to no case.

use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use hip_tensor::sys::{hipMemcpyDeviceToHost, hipMemcpyHostToDevice};
use hip_tensor::{Device, LaunchConfig, Loan, Pinned, Platform, Stream, Tensor};
use serde::Serialize;

use super::table::{Column, render};
use super::timing::{calls_per_round, elapsed_microseconds, microseconds, microseconds_in_graph, rounded};
use crate::common::CommonOptions;
use crate::print;
use crate::report::Report;

const TRANSFER_BYTES: usize = 64 << 20;
const TRANSFERS_PER_ROUND: usize = 10;

#[derive(Default, Serialize)]
struct Row {
    id: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    us: Option<f64>,
    /// What the runtime's own call takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    memcpy: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl Row {
    fn new(id: &'static str, us: Result<f64>) -> Self {
        match us {
            Ok(us) => Self { id, us: Some(rounded(us)), ..Self::default() },
            Err(error) => Self { id, error: Some(error.to_string()), ..Self::default() },
        }
    }
}

pub fn run(options: &CommonOptions) -> Result<ExitCode> {
    let report = Report::open(options)?;
    let start = Instant::now();
    let device = options.open(hip_tensor::Compiling::Large)?;
    let mut rows = vec![Row::new("open", Ok(elapsed_microseconds(start)))];
    rows.push(Row::new("open-to-first-result", first_result(device)));

    let stream = device.stream()?;
    for (id, in_graph) in [("empty-launch", false), ("empty-launch-in-graph", true)] {
        rows.push(match device.info().platform {
            Platform::Cpu => {
                Row { id, skipped: Some("the CPU device compiles no kernels"), ..Row::default() }
            }
            _ => Row::new(id, empty_launch(&stream, in_graph)),
        });
    }
    rows.extend([transfer(&stream, "pinned-upload", true)?, transfer(&stream, "pinned-download", false)?]);

    let table = table(&rows);
    report.append(device, &table)?;
    match options.json {
        true => rows.iter().try_for_each(|row| print(serde_json::json!(row)))?,
        false => print(table)?,
    }
    Ok(ExitCode::from(u8::from(rows.iter().any(|row| row.error.is_some()))))
}

/// A stream, an upload, a transposition and a download, on a device that has done nothing yet.
fn first_result(device: Device) -> Result<f64> {
    let start = Instant::now();
    let stream = device.stream()?;
    let matrix = stream.upload(&[1, 2, 3, 4, 5, 6], [2, 3])?;
    let result = stream.download(&stream.contiguous(&matrix.transpose(0, 1)?)?)?;
    let us = elapsed_microseconds(start);
    ensure!(result == [1, 4, 2, 5, 3, 6], "the first result is wrong: {result:?}");
    Ok(us)
}

fn empty_launch(stream: &Stream, in_graph: bool) -> Result<f64> {
    let kernel = stream.device().compile(r#"extern "C" __global__ void empty() {}"#)?.function("empty")?;
    // SAFETY: the kernel has no parameters, and touches nothing.
    let launch = |stream: &Stream| unsafe { stream.launch(&kernel, LaunchConfig::for_elements(1), &[]) };
    let calls = calls_per_round(0, false);
    if in_graph {
        microseconds_in_graph(stream, calls, launch)
    } else {
        microseconds(stream, calls, || launch(stream))
    }
}

/// Both ways of copying wait for each copy, as the library's has to before its buffer can be used again.
fn transfer(stream: &Stream, id: &'static str, is_upload: bool) -> Result<Row> {
    let mut tensor = stream.full::<u8>([TRANSFER_BYTES], 1)?;
    let mut host = Pinned::zeroed(stream.device(), TRANSFER_BYTES)?;
    let memcpy = microseconds(stream, TRANSFERS_PER_ROUND, || {
        runtime_copy(stream, &mut host, &mut tensor, is_upload)
    })?;
    let mut idle = Some(host);
    let us = microseconds(stream, TRANSFERS_PER_ROUND, || {
        let host = idle.take().expect("each transfer gives the buffer back");
        let transfer = if is_upload {
            stream.upload_async(host, &mut tensor)
        } else {
            stream.download_async(&tensor, host)
        };
        transfer?.wait().map(|host| idle = Some(host))
    });
    Ok(Row { bytes: Some(TRANSFER_BYTES), memcpy: Some(rounded(memcpy)), ..Row::new(id, us) })
}

fn runtime_copy(stream: &Stream, host: &mut [u8], tensor: &mut Tensor<u8>, is_upload: bool) -> Result<()> {
    let (api, bytes, host) = (stream.device().api(), host.len().min(tensor.len()), host.as_mut_ptr().cast());
    // SAFETY: both sides have `bytes`, and the copy is waited for while they are still borrowed.
    let status = unsafe {
        stream.lend([Loan::write(tensor)], |raw, [device]| match is_upload {
            true => (api.hipMemcpyAsync)(device, host, bytes, hipMemcpyHostToDevice, raw),
            false => (api.hipMemcpyAsync)(host, device, bytes, hipMemcpyDeviceToHost, raw),
        })
    }?;
    stream.synchronize()?;
    // SAFETY: the table is the device's own.
    Ok(unsafe { api.check(status) }?)
}

fn table(rows: &[Row]) -> String {
    let rate = |row: &Row, us: Option<f64>| Some(row.bytes? as f64 / us? / 1e3);
    let remark = |row: &Row| row.error.clone().or(row.skipped.map(String::from)).unwrap_or_default();
    render(&[
        Column::text("overhead", rows.iter().map(|row| row.id.into())),
        Column::numbers("us", 2, rows.iter().map(|row| row.us)),
        Column::numbers("GB/s", 2, rows.iter().map(|row| rate(row, row.us))),
        Column::numbers("hipMemcpyAsync GB/s", 2, rows.iter().map(|row| rate(row, row.memcpy))),
        Column::numbers("speed", 3, rows.iter().map(|row| Some(row.memcpy? / row.us?))),
        Column::text("not timed", rows.iter().map(remark)),
    ])
}
