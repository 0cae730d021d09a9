//! The figures of one case.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use hip_tensor::Stream;
use serde::Serialize;

use super::peers::Peers;
use super::timing::{memcpy_microseconds, rounded};
use super::{Options, plans, rotation};
use crate::buffers::{self, Buffers, Contents};
use crate::call::Call;
use crate::case::{Case, Expect};

#[derive(Serialize)]
pub struct Row<'a> {
    pub id: &'a str,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Outcome {
    Timed(Figures),
    Skipped { skipped: &'static str },
    Failed { error: String },
}

#[derive(Serialize)]
pub struct Figures {
    pub bytes: usize,
    /// The sets of buffers that the calls took in turn, if there were several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sets: Option<usize>,
    pub us: f64,
    pub memcpy: f64,
    /// Present only where views leave gaps that cost traffic.
    #[serde(flatten)]
    pub gaps: Option<Gaps>,
    /// The speed of each other library, against the memcpy of its own run.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub peers: BTreeMap<String, f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
}

#[derive(Serialize)]
pub struct Gaps {
    pub true_bytes: usize,
    pub true_memcpy: f64,
}

/// The id and the figures of a case that was timed.
pub type Timed<'a> = (&'a str, &'a Figures);

pub fn timed<'a>(rows: &'a [Row]) -> Vec<Timed<'a>> {
    let figures = |row: &'a Row| match &row.outcome {
        Outcome::Timed(figures) => Some((row.id, figures)),
        _ => None,
    };
    rows.iter().filter_map(figures).collect()
}

pub fn peer_names<'a>(timed: &[Timed<'a>]) -> impl Iterator<Item = &'a str> + use<'a> {
    let names = timed.iter().flat_map(|(_, figures)| figures.peers.keys().map(String::as_str));
    names.collect::<BTreeSet<_>>().into_iter()
}

impl Figures {
    /// What a copy of the true traffic takes.
    pub fn yardstick(&self) -> f64 {
        self.gaps.as_ref().map_or(self.memcpy, |gaps| gaps.true_memcpy)
    }

    /// The rate in GB/s at which the true traffic moves, if it takes `us`.
    pub fn rate(&self, us: f64) -> f64 {
        self.gaps.as_ref().map_or(self.bytes, |gaps| gaps.true_bytes) as f64 / us / 1e3
    }

    pub fn speed(&self) -> f64 {
        self.yardstick() / self.us
    }

    /// Judged by the true traffic, as ours is.
    pub fn peer_speed(&self, name: &str) -> Option<f64> {
        self.peers.get(name).map(|speed| speed * self.yardstick() / self.memcpy)
    }

    pub fn best_peer_speed(&self) -> Option<f64> {
        self.peers.keys().filter_map(|name| self.peer_speed(name)).reduce(f64::max)
    }
}

pub fn measure<'a>(stream: &Stream, case: &'a Case, options: &Options, peers: &Peers) -> Row<'a> {
    let obstacle = match case.expect {
        Some(Expect::Refusal) => Some("the case is meant to be refused"),
        _ => options.door.obstacle(case),
    };
    let outcome = match obstacle {
        Some(skipped) => Outcome::Skipped { skipped },
        None => figures(stream, case, options, peers)
            .map_or_else(|error| Outcome::Failed { error: error.to_string() }, Outcome::Timed),
    };
    Row { id: &case.id, outcome }
}

fn figures(stream: &Stream, case: &Case, options: &Options, peers: &Peers) -> Result<Figures> {
    buffers::release_cache(stream.device())?;
    let copies = options.door.copies(case);
    let (bytes, true_bytes) = (case.bytes()?, case.true_bytes()?);
    let repeated = |times| (0..times).flat_map(|_| &case.tasks);
    let sets = rotation::sets_for(stream.device(), repeated(copies), bytes.saturating_mul(copies));
    let tasks = || repeated(sets * copies);
    let mut buffers = Buffers::of(stream, tasks(), Contents::Repeated)?;
    let mut calls = Call::of(tasks(), &mut buffers)?;
    let plan = (options.plans && plans::has_plans(case))
        .then(|| plans::describe(stream, &mut calls[..case.tasks.len()]))
        .transpose()?;
    let us = rounded(options.door.microseconds(stream, case, calls, sets)? / copies as f64);
    drop(buffers);

    let memcpy = |bytes| memcpy_microseconds(stream, bytes).map(rounded);
    let gaps =
        if true_bytes == bytes { None } else { Some(Gaps { true_bytes, true_memcpy: memcpy(true_bytes)? }) };
    Ok(Figures {
        bytes,
        sets: (sets > 1).then_some(sets),
        us,
        memcpy: memcpy(bytes)?,
        gaps,
        peers: peers.speeds(&case.id),
        plan,
    })
}
