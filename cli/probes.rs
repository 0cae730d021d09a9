//! Trials of what some AMD runtimes and machines are reported to get silently wrong: graphs, and copies between
//! devices.

use anyhow::{Result, ensure};
use hip_tensor::{Device, ErrorKind, Platform, Stream};

/// Stale reads are reported from about 200 kernels in a graph.
const GRAPH_KERNELS: u32 = 300;
const REPLAYS: u32 = 20;
/// Enough for the runtime to copy with a DMA engine.
const COPIED_WORDS: u32 = 1 << 20;

/// The name of each trial, with a remark if it passed.
pub fn run(stream: &Stream) -> Vec<(String, Result<String>)> {
    let mut outcomes = vec![
        ("a replayed graph".into(), replay(stream, false)),
        ("a replayed graph with another library's work".into(), replay(stream, true)),
    ];
    let here = stream.device().info();
    let peers = here.platform.runtime().devices.iter().flatten().filter(|&peer| peer != here);
    for (platform, ordinal) in peers.map(|peer| (peer.platform, peer.ordinal)).chain([(Platform::Cpu, 0)]) {
        let outcome = match Device::open(platform, ordinal) {
            Ok(peer) => round_trip(stream, peer),
            Err(error) => Ok(format!("not tried: {error}")),
        };
        outcomes.push((format!("a copy to {platform}:{ordinal} and back"), outcome));
    }
    outcomes
}

/// Each replay must see the upload just before it. With a loan in it, a graph is always the runtime's own.
fn replay(stream: &Stream, has_loan: bool) -> Result<String> {
    let (mut step, mut sum) = (stream.zeros::<u32>([1])?, stream.zeros::<u32>([1024])?);
    let graph = stream.capture(|recorder| {
        if has_loan {
            // SAFETY: nothing is lent, and nothing enqueued.
            unsafe { recorder.lend([], |_, []| ()) }?;
        }
        (0..GRAPH_KERNELS).try_for_each(|_| recorder.transform(1, &step, 1, &mut sum))
    });
    let graph = match graph {
        Err(error) if has_loan && error.kind() == ErrorKind::Capture => {
            return Ok(format!("not tried: {error}"));
        }
        graph => graph?,
    };
    for replay in 1..=REPLAYS {
        stream.upload_into(&[replay], &mut step)?;
        stream.replay(&graph)?;
    }
    let expected = GRAPH_KERNELS * (1..=REPLAYS).sum::<u32>();
    ensure!(stream.download(&sum)?.iter().all(|&sum| sum == expected), "a replay read stale or wrong data");
    Ok("right".into())
}

fn round_trip(stream: &Stream, peer: Device) -> Result<String> {
    let (here, words) = (stream.device(), (0..COPIED_WORDS).collect::<Vec<_>>());
    let there = peer.stream()?.fetch(&stream.upload(&words, [words.len()])?)?;
    ensure!(stream.download(&stream.fetch(&there)?)? == words, "the data came back changed");
    let is_direct = here.copies_directly_from(peer)? && peer.copies_directly_from(here)?;
    let is_avoided = !is_direct && here.info().platform == peer.info().platform;
    Ok(if is_avoided {
        "right, through the host: direct copies CORRUPT data on this machine"
    } else {
        "right"
    }
    .into())
}
