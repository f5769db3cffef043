//! A stream's attributes. The one that can be set is how the host waits for it.

use super::{
    graph::capture,
    stream::{priority_of, resolve},
};
use crate::{Out, Result, boundary::given, handles::lock, types::*};
use core::{
    ffi::{c_int, c_uint},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};
use rt_core::{Device, Stream};
use std::{collections::BTreeMap, sync::Mutex};

type Policy = c_uint;

/// By the stream's device and its id. Few programs set any.
static POLICIES: Mutex<BTreeMap<(usize, u64), Policy>> = Mutex::new(BTreeMap::new());
/// Spares the others the lock.
static ANY_WAS_SET: AtomicBool = AtomicBool::new(false);

fn key(stream: &Stream) -> (usize, u64) {
    (stream.device().index(), stream.id())
}

fn policy(stream: &Stream) -> Policy {
    let set = ANY_WAS_SET.load(Relaxed).then(|| lock(&POLICIES).get(&key(stream)).copied());
    set.flatten().unwrap_or(hipSyncPolicyAuto)
}

fn set_policy(stream: &Stream, policy: Policy) {
    ANY_WAS_SET.store(true, Relaxed);
    lock(&POLICIES).insert(key(stream), policy);
}

pub(super) fn forget(stream: &Stream) {
    if ANY_WAS_SET.load(Relaxed) {
        lock(&POLICIES).remove(&key(stream));
    }
}

pub(super) fn reset(device: &Device) {
    lock(&POLICIES).retain(|&(index, _), _| index != device.index());
}

/// Waits for the work so far. The core's own wait soon sleeps, as the other two policies ask.
#[inline]
pub(super) fn synchronize(stream: &Stream) -> Result {
    match policy(stream) {
        hipSyncPolicySpin => poll(stream, core::hint::spin_loop),
        hipSyncPolicyYield => poll(stream, std::thread::yield_now),
        _ => Ok(stream.synchronize()?),
    }
}

fn poll(stream: &Stream, pause: fn()) -> Result {
    // Waiting for an idle stream would also wait for what other threads add.
    let end = stream.record()?;
    while !end.is_complete()? {
        pause();
    }
    Ok(end.synchronize()?)
}

fn lacks(attribute: hipLaunchAttributeID, use_: &str) -> Result {
    Err(hipErrorInvalidValue.because(format_args!("a stream's {attribute:?} cannot be {use_}")))
}

// Both attributes are numbers at the start of `hipStreamAttrValue`.
export!(
    /// Sets how `hipStreamSynchronize` waits.
    fn hipStreamSetAttribute(
        stream: hipStream_t,
        attribute: hipLaunchAttributeID,
        value: Option<&Policy>,
    ) -> Result {
        let (value, stream) = (*given(value, "the value")?, resolve(stream)?);
        capture::forbid_on(&stream)?;
        if attribute != hipLaunchAttributeSynchronizationPolicy {
            return lacks(attribute, "set");
        }
        require!(
            (hipSyncPolicyAuto..=hipSyncPolicyBlockingSync).contains(&value),
            "{value} is not a way to wait"
        );
        set_policy(&stream, value);
        Ok(())
    }

    /// How a stream is waited for, or its priority.
    fn hipStreamGetAttribute(
        stream: hipStream_t,
        attribute: hipLaunchAttributeID,
        value: Out<c_int>,
    ) -> Result {
        let stream = resolve(stream)?;
        match attribute {
            hipLaunchAttributeSynchronizationPolicy => value.set(policy(&stream) as c_int),
            hipLaunchAttributePriority => value.set(priority_of(&stream)),
            _ => lacks(attribute, "read"),
        }
    }

    /// Copies the attribute that can be set.
    fn hipStreamCopyAttributes(to: hipStream_t, from: hipStream_t) -> Result {
        set_policy(&*resolve(to)?, policy(&*resolve(from)?));
        Ok(())
    }
);
