//! Copies and fills. Each form that C has becomes a [`Request`], and [`submit`] runs it.

#[macro_use]
mod forms;

mod arrays;
mod batches;
mod boxes;
mod fills;
mod ranges;
mod request;
mod side;

pub use {arrays::*, batches::*, boxes::*, fills::*, ranges::*};
pub(crate) use {
    boxes::driver_form,
    request::{Parameters, Request},
};

use crate::{Result, api::graph::capture, process::process};
use rt_core::{
    Stream,
    copy::{Ends, Residence},
};

/// How a call is ordered against its caller, and against other devices.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    /// Only the stream orders it.
    Async,
    /// The caller waits too, unless all of the memory is the stream's GPU's (B38).
    Waiting,
    /// The same, in a call that takes no stream. It follows the null stream of each device whose
    /// memory it uses, as in AMD's runtime.
    Blocking,
    /// It follows those null streams and they follow it, while the caller goes on (B39).
    Peer,
}

fn submit(stream: &Stream, mode: Mode, request: &Request) -> Result {
    // SAFETY: the caller of the C function vouches for its own memory.
    if mode == Mode::Async && unsafe { stream.try_transfer(&request.transfer) } {
        return Ok(());
    }
    // This comes before the checks, since a graph's own allocations have no memory yet.
    if stream.is_capturing() {
        return match mode {
            Mode::Async | Mode::Peer => capture::transfer(stream, *request),
            Mode::Waiting | Mode::Blocking => capture::forbid_on(stream),
        };
    }
    let prepared = stream.prepare(&request.transfer)?;
    let Some(ends) = prepared.ends() else { return Ok(()) };
    request.check_kind(ends)?;

    if matches!(mode, Mode::Blocking | Mode::Peer) {
        for peer in peer_null_streams(stream, ends)? {
            if !peer.is_idle()? {
                stream.wait(&peer.record()?)?;
            }
        }
    }
    let waits = matches!(mode, Mode::Waiting | Mode::Blocking) && is_watched(stream, request, ends);
    // SAFETY: the caller of the C function vouches for its own memory.
    unsafe { if waits { prepared.finish() } else { prepared.start() } }?;
    if mode == Mode::Peer {
        for peer in peer_null_streams(stream, ends)? {
            peer.wait(&stream.record()?)?;
        }
    }
    Ok(())
}

/// Whether anything but the stream's own GPU could tell that a transfer is not over.
fn is_watched(stream: &Stream, request: &Request, ends: Ends) -> bool {
    let (device, transfer) = (stream.device(), &request.transfer);
    let is_elsewhere = |end| end != Residence::Device(device.index());
    let must_wait = |address| device.runtime().find(address).is_some_and(|found| found.sync_memops);
    is_elsewhere(ends.dst)
        || ends.src.is_some_and(is_elsewhere)
        || must_wait(transfer.destination())
        || transfer.source().is_some_and(must_wait)
}

/// The null streams of the other devices whose memory a transfer uses.
fn peer_null_streams(stream: &Stream, ends: Ends) -> Result<impl Iterator<Item = &'static Stream>> {
    let (all, own) = (&process()?.null_streams, stream.device().index());
    let distinct = ends.src.filter(|&src| src != ends.dst).into_iter().chain([ends.dst]);
    Ok(distinct.filter_map(move |end| match end {
        Residence::Device(index) if index != own => all.get(index),
        _ => None,
    }))
}
