//! Streams.

use super::{graph::capture, stream_attributes};
use crate::{
    Out, Result,
    abi::Abi,
    handles::{Kind, Table},
    process::{self, current_device, process},
    thread,
    types::*,
};
use core::{
    cell::RefCell,
    ffi::{c_int, c_uint},
    ops::Deref,
};
use rt_core::{CuMask, Device, Priority, Stream, StreamOptions};
use std::{collections::BTreeMap, sync::Arc};

pub(crate) static STREAMS: Table<Stream> = Table::new(Kind::Stream);

/// HIP's priorities: the lower the number, the sooner a stream runs.
const PRIORITIES: [(c_int, Priority); 3] =
    [(-1, Priority::High), (0, Priority::Normal), (1, Priority::Low)];

impl hipStream_t {
    pub(crate) const NULL: Self = Self(0);

    /// What the default stream means to code that was compiled for per-thread streams.
    pub(crate) fn or_per_thread(self) -> Self {
        if self == Self::NULL || self == hipStreamLegacy { hipStreamPerThread } else { self }
    }
}

/// The stream that a handle names, for the length of a call.
pub(crate) enum Resolved {
    Null(&'static Stream),
    Created(Arc<Stream>),
}

impl Deref for Resolved {
    type Target = Stream;

    fn deref(&self) -> &Stream {
        match self {
            Self::Null(stream) => stream,
            Self::Created(stream) => stream,
        }
    }
}

pub(crate) fn resolve(handle: hipStream_t) -> Result<Resolved> {
    let null = process()?.null_stream();
    match specific(handle, null)? {
        None => Ok(Resolved::Null(null)),
        Some(handle) => STREAMS.get(handle).map(Resolved::Created).map_err(bad_stream),
    }
}

fn bad_stream(error: crate::Error) -> crate::Error {
    error.with_code(Abi::current().bad_stream)
}

/// The code for a bad stream in the few calls where AMD's HIP 7 checks for one.
pub(crate) fn as_destroyed(error: crate::Error) -> crate::Error {
    if error.code == hipErrorInvalidHandle {
        error.with_code(hipErrorContextIsDestroyed)
    } else {
        error
    }
}

/// The handle in the table, or none for the null stream.
fn specific(handle: hipStream_t, null: &Stream) -> Result<Option<usize>> {
    match handle {
        hipStream_t::NULL | hipStreamLegacy => Ok(None),
        hipStreamPerThread => per_thread(null.device()),
        _ => Ok(Some(handle.0)),
    }
}

/// The handles of a thread's own streams, by device.
struct OwnStreams(RefCell<BTreeMap<usize, usize>>);

impl Drop for OwnStreams {
    fn drop(&mut self) {
        if !process::is_forked() {
            self.0.take().into_values().for_each(|handle| _ = destroy(handle));
        }
    }
}

fn destroy(handle: usize) -> Result {
    let stream = STREAMS.remove(handle)?;
    capture::forget(&stream);
    stream_attributes::forget(&stream);
    Ok(())
}

#[inline(never)]
fn per_thread(device: &Device) -> Result<Option<usize>> {
    thread_local!(static OWN: OwnStreams = const { OwnStreams(RefCell::new(BTreeMap::new())) });
    let own = OWN.try_with(|own| {
        let mut own = own.0.borrow_mut();
        let handle = own.entry(device.index()).or_default();
        // A reset destroys it like any other.
        if STREAMS.find(*handle).is_none() {
            *handle = STREAMS.insert(
                device.stream_with(StreamOptions { blocking: true, ..Default::default() }),
            )?;
        }
        thread::remember_own_stream(*handle);
        Ok(*handle)
    });
    // If the thread is ending its stream has gone, but the null stream follows that one's work.
    own.ok().transpose()
}

/// A bit of HIP's masks is a multiprocessor, as in AMD's runtime: from gfx10 on, a pair of units.
fn units_per_bit(device: &Device) -> Result<u32> {
    device.properties().map(|gpu| gpu.compute_units / gpu.multiprocessors).map_err(Into::into)
}

pub(super) fn priority_of(stream: &Stream) -> c_int {
    let known = PRIORITIES.iter().find(|(_, priority)| *priority == stream.options().priority);
    known.map_or(0, |&(number, _)| number)
}

fn create(out: Out<hipStream_t>, flags: c_uint, priority: c_int) -> Result {
    let (device, out) = (current_device()?, out.required()?);
    require!(flags & !hipStreamNonBlocking == 0, "{flags:#x} is not a set of stream flags");
    let (_, priority) = PRIORITIES[(priority.clamp(-1, 1) + 1) as usize];
    let stream = device.stream_with(StreamOptions {
        blocking: flags == hipStreamDefault,
        priority,
        cu_mask: None,
    });
    out.write(hipStream_t(STREAMS.insert(stream)?));
    Ok(())
}

export!(
    /// Creates a stream that is ordered against the null stream.
    fn hipStreamCreate(stream: Out<hipStream_t>) -> Result {
        create(stream, hipStreamDefault, 0)
    }

    /// Creates a stream.
    fn hipStreamCreateWithFlags(stream: Out<hipStream_t>, flags: c_uint) -> Result {
        create(stream, flags, 0)
    }

    /// Creates a stream with the nearest priority that there is.
    fn hipStreamCreateWithPriority(
        stream: Out<hipStream_t>,
        flags: c_uint,
        priority: c_int,
    ) -> Result {
        create(stream, flags, priority)
    }

    /// Creates a stream whose kernels run only on the multiprocessors whose bits are set.
    fn hipExtStreamCreateWithCUMask(
        stream: Out<hipStream_t>,
        words: u32,
        mask: *const u32,
    ) -> Result {
        let (device, out) = (current_device()?, stream.required()?);
        require!(words != 0 && !mask.is_null(), "the mask is null or has no words");
        // SAFETY: the caller gave an array of that length.
        let (mask, units) =
            (unsafe { core::slice::from_raw_parts(mask, words as usize) }, units_per_bit(device)?);
        let is_set = |bit: u32| {
            mask.get((bit / u32::BITS) as usize)
                .is_some_and(|word| word >> (bit % u32::BITS) & 1 != 0)
        };
        // As in AMD's runtime, no bits at all stand for the default.
        let is_given = mask.iter().any(|&word| word != 0);
        let cu_mask =
            is_given.then(|| CuMask::new(device, |unit| is_set(unit / units))).transpose()?;
        let stream =
            device.stream_with(StreamOptions { blocking: true, cu_mask, ..Default::default() });
        out.write(hipStream_t(STREAMS.insert(stream)?));
        Ok(())
    }

    /// The multiprocessors that a stream's kernels may run on.
    fn hipExtStreamGetCUMask(stream: hipStream_t, words: u32, mask: *mut u32) -> Result {
        let stream = resolve(stream)?;
        let (bits, units) =
            (stream.device().properties()?.multiprocessors, units_per_bit(stream.device())?);
        let needed = bits.div_ceil(u32::BITS);
        require!(!mask.is_null() && words >= needed, "the mask needs {needed} words");
        let is_set = |bit: &u32| {
            stream.options().cu_mask.as_ref().is_none_or(|mask| mask.contains(bit * units))
        };
        for index in 0..needed {
            let in_word = index * u32::BITS..bits.min((index + 1) * u32::BITS);
            // SAFETY: the caller gave an array of at least that length.
            unsafe {
                mask.add(index as usize)
                    .write(in_word.filter(is_set).map(|bit| 1 << (bit % u32::BITS)).sum())
            };
        }
        Ok(())
    }

    /// A number that no other stream has.
    fn hipStreamGetId(stream: hipStream_t, id: Out<u64>) -> Result {
        id.set(resolve(stream)?.id())
    }

    /// The numbers of the lowest and the highest priority.
    fn hipDeviceGetStreamPriorityRange(least: Out<c_int>, greatest: Out<c_int>) -> Result {
        process()?;
        let [(highest, _), .., (lowest, _)] = PRIORITIES;
        least.set_if_wanted(lowest);
        greatest.set_if_wanted(highest);
        Ok(())
    }

    /// Destroys a stream. Its work goes on.
    fn hipStreamDestroy(stream: hipStream_t) -> Result {
        process()?;
        let is_special = stream.0 <= hipStreamPerThread.0;
        destroy(stream.0).map_err(|error| if is_special { error } else { bad_stream(error) })
    }

    /// The device of a stream.
    fn hipStreamGetDevice(stream: hipStream_t, device: Out<c_int>) -> Result {
        device.set(resolve(stream).map_err(as_destroyed)?.device().index() as c_int)
    }

    /// The device of a stream, or -1 for a bad handle.
    fn hipGetStreamDeviceId(stream: hipStream_t) -> c_int {
        resolve(stream).map_or(-1, |stream| stream.device().index() as c_int)
    }
);

export_with_stream!(
    /// The flags that a stream was created with.
    fn hipStreamGetFlags / hipStreamGetFlags_spt(stream: hipStream_t, flags: Out<c_uint>) uses stream {
        flags.set(if stream.options().blocking { hipStreamDefault } else { hipStreamNonBlocking })
    }

    /// The priority of a stream.
    fn hipStreamGetPriority / hipStreamGetPriority_spt(stream: hipStream_t, priority: Out<c_int>) uses stream {
        priority.set(priority_of(stream))
    }

    /// Waits for a stream's work so far.
    fn hipStreamSynchronize / hipStreamSynchronize_spt(stream: hipStream_t) uses stream {
        capture::forbid_stream_wait(stream)?;
        stream_attributes::synchronize(stream)
    }

    /// Gives `hipErrorNotReady` while a stream has work.
    fn hipStreamQuery / hipStreamQuery_spt(stream: hipStream_t) uses stream {
        capture::forbid_stream_wait(stream)?;
        if stream.is_idle()? { Ok(()) } else { Err(hipErrorNotReady.into()) }
    }
);
