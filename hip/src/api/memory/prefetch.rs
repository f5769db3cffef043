//! Prefetches. HIP reports one as a range's last from the moment that it is asked for, but the driver
//! hears of it only when its stream gets there.

use super::address_of;
use crate::{Result, api::stream::resolve, handles::lock, process::process, types::*};
use core::{ffi::c_void, ops::Range};
use rt_core::{Event, GpuAddress, Home};
use std::{collections::VecDeque, sync::Mutex};

const PAGE: u64 = kfd::PAGE_SIZE as u64;

struct Pending {
    pages: Range<u64>,
    to: Home,
    done: Event,
}

/// Oldest first.
static PENDING: Mutex<VecDeque<Pending>> = Mutex::new(VecDeque::new());

impl Pending {
    fn is_over(&self) -> bool {
        self.done.is_complete().unwrap_or(true)
    }
}

/// The core has checked that the range does not wrap.
fn pages(address: GpuAddress, bytes: usize) -> Range<u64> {
    address.get() / PAGE..(address.get() + bytes as u64).div_ceil(PAGE)
}

pub fn start(
    pointer: *const c_void,
    bytes: usize,
    to: Result<Home>,
    stream: hipStream_t,
) -> Result {
    require!(!pointer.is_null() && bytes != 0, "the range is null or empty");
    let (stream, address, to) = (resolve(stream)?, address_of(pointer), to?);
    stream.prefetch(address, bytes, to)?;
    let new = Pending { pages: pages(address, bytes), to, done: stream.record()? };
    let mut pending = lock(&PENDING);
    while pending.pop_front_if(|oldest| oldest.is_over()).is_some() {}
    pending.push_back(new);
    Ok(())
}

/// Where all of a range was last sent, if that is one place.
pub fn last(pointer: *const c_void, bytes: usize) -> Result<Option<Home>> {
    let (runtime, address) = (&process()?.runtime, address_of(pointer));
    runtime.advice(address, bytes)?;
    let (mut unknown, mut homes) = (vec![pages(address, bytes)], Vec::new());
    let mut pending = lock(&PENDING);
    pending.retain(|prefetch| !prefetch.is_over());
    for Pending { pages: sent, to, .. } in pending.iter().rev() {
        if unknown.iter().any(|part| part.start < sent.end && sent.start < part.end) {
            homes.push(Some(*to));
            let around = |part: &Range<u64>| {
                [part.start..part.end.min(sent.start), part.start.max(sent.end)..part.end]
            };
            unknown = unknown.iter().flat_map(around).filter(|part| !part.is_empty()).collect();
        }
    }
    drop(pending);
    for part in unknown {
        // One byte of the last page is enough, and the allocation may hold no more.
        let start = (part.start * PAGE).max(address.get());
        let bytes = ((part.end - 1) * PAGE).saturating_sub(start) as usize + 1;
        homes.push(runtime.advice(address_of(start as *const c_void), bytes)?.prefetched);
    }
    Ok(homes.into_iter().reduce(|a, b| a.filter(|_| a == b)).flatten())
}
