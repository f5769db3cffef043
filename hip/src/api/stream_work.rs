//! What a stream can do besides kernels and copies: call the host, and wait for or write a word.

use super::{memory::address_of, stream::resolve};
use crate::{Error, Result, types::*};
use core::{
    ffi::{c_uint, c_void},
    mem::MaybeUninit,
    ptr::with_exposed_provenance_mut,
};
use rt_core::{Condition, Stream, Word};

type Callback = Option<unsafe extern "C" fn(hipStream_t, hipError_t, *mut c_void)>;
type HostFunction = Option<unsafe extern "C" fn(*mut c_void)>;

/// `hipStreamBatchMemOpParams`, whose waits and writes have one layout.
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

fn wait<T: Word>(stream: &Stream, word: *mut c_void, value: T, flags: c_uint, mask: T) -> Result {
    Ok(stream.wait_value(address_of(word), condition(flags)?, value, mask)?)
}

fn write<T: Word>(stream: &Stream, word: *mut c_void, value: T) -> Result {
    // SAFETY: the program asked for this word to be written.
    Ok(unsafe { stream.write_value(address_of(word), value) }?)
}

impl BatchOperation {
    fn run(&self, stream: &Stream) -> Result {
        // SAFETY: an operation has the halves that its kind uses.
        let half = |index: usize| unsafe { self.value[index].assume_init() };
        let whole = || u64::from(half(0)) | u64::from(half(1)) << 32;
        match self.kind {
            hipStreamMemOpWaitValue32 => wait(stream, self.address, half(0), self.flags, u32::MAX),
            hipStreamMemOpWaitValue64 => wait(stream, self.address, whole(), self.flags, u64::MAX),
            hipStreamMemOpWriteValue32 => write(stream, self.address, half(0)),
            hipStreamMemOpWriteValue64 => write(stream, self.address, whole()),
            // A record fences the whole system.
            hipStreamMemOpBarrier | hipStreamMemOpFlushRemoteWrites => {
                Ok(stream.record().map(drop)?)
            }
            kind => {
                Err(hipErrorInvalidValue
                    .because(format_args!("{} is not a memory operation", kind.0)))
            }
        }
    }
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
        wait(&*resolve(stream)?, word, value, flags, mask)
    }

    /// Holds a stream until a masked word meets a condition.
    fn hipStreamWaitValue64(
        stream: hipStream_t,
        word: *mut c_void,
        value: u64,
        flags: c_uint,
        mask: u64,
    ) -> Result {
        wait(&*resolve(stream)?, word, value, flags, mask)
    }

    /// Writes a word after a stream's work so far. The flags that follow are reserved.
    fn hipStreamWriteValue32(stream: hipStream_t, word: *mut c_void, value: u32) -> Result {
        write(&*resolve(stream)?, word, value)
    }

    /// Writes a word after a stream's work so far. The flags that follow are reserved.
    fn hipStreamWriteValue64(stream: hipStream_t, word: *mut c_void, value: u64) -> Result {
        write(&*resolve(stream)?, word, value)
    }

    /// Waits for and writes several words, in order.
    fn hipStreamBatchMemOp(
        stream: hipStream_t,
        count: c_uint,
        operations: *const BatchOperation,
        flags: c_uint,
    ) -> Result {
        let stream = resolve(stream)?;
        require!(
            !operations.is_null() && (1..=256).contains(&count),
            "a batch has 1 to 256 operations"
        );
        require!(flags == 0, "the flags must be zero");
        // SAFETY: the caller gave an array of that length.
        unsafe { core::slice::from_raw_parts(operations, count as usize) }
            .iter()
            .try_for_each(|operation| operation.run(&stream))
    }
);

export_with_stream!(
    /// Calls a function after a stream's work so far, unless a GPU has failed by then.
    fn hipLaunchHostFunc / hipLaunchHostFunc_spt(stream: hipStream_t, function: HostFunction, data: *mut c_void) uses stream {
        let function = function.ok_or_else(|| hipErrorInvalidValue.because("the function is null"))?;
        let data = data.expose_provenance();
        // SAFETY: the program asked for this call.
        Ok(stream.call(move |status| _ = status.map(|()| unsafe { function(with_exposed_provenance_mut(data)) }))?)
    }
);
