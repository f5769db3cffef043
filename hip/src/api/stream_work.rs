//! What a stream can do besides kernels and copies: call the host, and wait for or write a word.

use super::{
    graph::{self, capture},
    memory::address_of,
    stream::{as_destroyed, resolve},
};
use crate::{Error, Result, process::process, types::*};
use core::{
    ffi::{c_uint, c_void},
    mem::MaybeUninit,
    ptr::with_exposed_provenance_mut,
};
use rt_core::{Condition, GpuAddress, Stream};

type Callback = Option<unsafe extern "C" fn(hipStream_t, hipError_t, *mut c_void)>;

/// `hipStreamBatchMemOpParams`, whose waits and writes have one layout.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct BatchOperation {
    kind: hipStreamBatchMemOpType,
    address: *mut c_void,
    /// A 32-bit operation has only the low half.
    value: [MaybeUninit<u32>; 2],
    flags: c_uint,
    rest: [MaybeUninit<u64>; 2],
}

fn add_callback(
    handle: hipStream_t,
    callback: Callback,
    data: *mut c_void,
    flags: c_uint,
) -> Result {
    let (stream, data) = (resolve(handle)?, data.expose_provenance());
    let callback = callback.ok_or_else(|| hipErrorInvalidValue.because("the callback is null"))?;
    require!(flags == 0, "the flags must be zero");
    capture::forbid_on(&stream)?;
    Ok(stream.call(move |status| {
        let status = status.map_or_else(|error| Error::from(error).code, |()| hipSuccess);
        // SAFETY: the program asked for this call.
        unsafe { callback(handle, status, with_exposed_provenance_mut(data)) }
    })?)
}

fn condition(flags: c_uint) -> Result<Condition> {
    Ok(match flags {
        hipStreamWaitValueGte => Condition::AtLeast,
        hipStreamWaitValueEq => Condition::Equal,
        hipStreamWaitValueAnd => Condition::AnySet,
        hipStreamWaitValueNor => Condition::AnyClear,
        _ => {
            return Err(hipErrorInvalidValue
                .because(format_args!("{flags:#x} is not a condition to wait for")));
        }
    })
}

/// An operation that has been checked. A value of 32 bits is not wide.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    Wait { word: GpuAddress, is_wide: bool, condition: Condition, value: u64, mask: u64 },
    Write { word: GpuAddress, is_wide: bool, value: u64 },
    Fence,
}

impl Step {
    pub fn waits(&self) -> bool {
        matches!(self, Self::Wait { .. })
    }

    pub fn run(self, stream: &Stream) -> rt_core::Result<()> {
        // SAFETY: the program asked for each word to be written.
        unsafe {
            match self {
                Self::Wait { word, is_wide: true, condition, value, mask } => {
                    stream.wait_value(word, condition, value, mask)
                }
                Self::Wait { word, condition, value, mask, .. } => {
                    stream.wait_value(word, condition, value as u32, mask as u32)
                }
                Self::Write { word, is_wide: true, value } => stream.write_value(word, value),
                Self::Write { word, value, .. } => stream.write_value(word, value as u32),
                // A record fences the whole system.
                Self::Fence => stream.record().map(drop),
            }
        }
    }
}

impl BatchOperation {
    fn new(kind: hipStreamBatchMemOpType, address: *mut c_void, value: u64, flags: c_uint) -> Self {
        let value = [value as u32, (value >> 32) as u32].map(MaybeUninit::new);
        Self { kind, address, value, flags, rest: [MaybeUninit::zeroed(); 2] }
    }

    /// # Safety
    ///
    /// `first` is null, or starts an array of `count` that lasts for `'a`.
    pub(crate) unsafe fn list<'a>(
        first: *const Self,
        count: c_uint,
        flags: c_uint,
    ) -> Result<&'a [Self]> {
        require!(!first.is_null() && (1..=256).contains(&count), "a batch has 1 to 256 operations");
        require!(flags == 0, "the flags must be zero");
        // SAFETY: passed on to the caller.
        Ok(unsafe { core::slice::from_raw_parts(first, count as usize) })
    }

    /// A wait looks at the bits of `mask`.
    pub(crate) fn check(&self, mask: u64) -> Result<Step> {
        let is_wide = [hipStreamMemOpWaitValue64, hipStreamMemOpWriteValue64].contains(&self.kind);
        let word = || -> Result<_> {
            let (word, bytes) = (address_of(self.address), if is_wide { 8 } else { 4 });
            require!(word.is_aligned(bytes), "the word is not aligned to its size");
            let is_known = process()?.runtime.find(word).is_some() || graph::has_address(word);
            require!(
                is_known,
                "the word at {:#x} is not in memory that a GPU can reach",
                word.get()
            );
            // SAFETY: a wait or a write has the halves that its kind uses.
            let half = |index: usize| u64::from(unsafe { self.value[index].assume_init() });
            Ok((word, if is_wide { half(0) | half(1) << 32 } else { half(0) }))
        };
        match self.kind {
            hipStreamMemOpWaitValue32 | hipStreamMemOpWaitValue64 => {
                let (condition, (word, value)) = (condition(self.flags)?, word()?);
                Ok(Step::Wait { word, is_wide, condition, value, mask })
            }
            hipStreamMemOpWriteValue32 | hipStreamMemOpWriteValue64 => {
                word().map(|(word, value)| Step::Write { word, is_wide, value })
            }
            hipStreamMemOpBarrier | hipStreamMemOpFlushRemoteWrites => Ok(Step::Fence),
            kind => {
                Err(hipErrorInvalidValue
                    .because(format_args!("{} is not a memory operation", kind.0)))
            }
        }
    }
}

/// Checks all of the operations, and then gives them to the stream or to its capture.
fn submit(stream: hipStream_t, operations: &[BatchOperation], mask: u64) -> Result {
    let stream = resolve(stream).map_err(as_destroyed)?;
    if stream.is_capturing() {
        return capture::batch(&stream, operations, mask);
    }
    let steps = operations.iter().map(|operation| operation.check(mask));
    Ok(steps.collect::<Result<Vec<_>>>()?.into_iter().try_for_each(|step| step.run(&stream))?)
}

export!(
    /// Calls a function after a stream's work so far, with the stream's status (B32).
    fn hipStreamAddCallback(
        stream: hipStream_t,
        callback: Callback,
        data: *mut c_void,
        flags: c_uint,
    ) -> Result {
        add_callback(stream, callback, data, flags)
    }

    /// [`hipStreamAddCallback`], with the thread's own stream as the default.
    fn hipStreamAddCallback_spt(
        stream: hipStream_t,
        callback: Callback,
        data: *mut c_void,
        flags: c_uint,
    ) -> Result {
        add_callback(stream.or_per_thread(), callback, data, flags)
    }

    /// Holds a stream until a masked word meets a condition.
    fn hipStreamWaitValue32(
        stream: hipStream_t,
        word: *mut c_void,
        value: u32,
        flags: c_uint,
        mask: u32,
    ) -> Result {
        submit(
            stream,
            &[BatchOperation::new(hipStreamMemOpWaitValue32, word, value.into(), flags)],
            mask.into(),
        )
    }

    /// Holds a stream until a masked word meets a condition.
    fn hipStreamWaitValue64(
        stream: hipStream_t,
        word: *mut c_void,
        value: u64,
        flags: c_uint,
        mask: u64,
    ) -> Result {
        submit(stream, &[BatchOperation::new(hipStreamMemOpWaitValue64, word, value, flags)], mask)
    }

    /// Writes a word after a stream's work so far. The flags that follow are reserved.
    fn hipStreamWriteValue32(stream: hipStream_t, word: *mut c_void, value: u32) -> Result {
        submit(stream, &[BatchOperation::new(hipStreamMemOpWriteValue32, word, value.into(), 0)], 0)
    }

    /// Writes a word after a stream's work so far. The flags that follow are reserved.
    fn hipStreamWriteValue64(stream: hipStream_t, word: *mut c_void, value: u64) -> Result {
        submit(stream, &[BatchOperation::new(hipStreamMemOpWriteValue64, word, value, 0)], 0)
    }

    /// Waits for and writes several words, in order.
    fn hipStreamBatchMemOp(
        stream: hipStream_t,
        count: c_uint,
        operations: *const BatchOperation,
        flags: c_uint,
    ) -> Result {
        resolve(stream)?;
        // SAFETY: the caller gave an array of that length.
        submit(stream, unsafe { BatchOperation::list(operations, count, flags) }?, u64::MAX)
    }
);

export_with_stream!(
    /// Calls a function after a stream's work so far, unless a GPU has failed by then.
    fn hipLaunchHostFunc / hipLaunchHostFunc_spt(stream: hipStream_t, function: hipHostFn_t, data: *mut c_void) uses stream {
        if stream.is_capturing() {
            return capture::call(stream, hipHostNodeParams { r#fn: function, userData: data });
        }
        let function = function.ok_or_else(|| hipErrorInvalidValue.because("the function is null"))?;
        let data = data.expose_provenance();
        // SAFETY: the program asked for this call.
        Ok(stream.call(move |status| _ = status.map(|()| unsafe { function(with_exposed_provenance_mut(data)) }))?)
    }
);
