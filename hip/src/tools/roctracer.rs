//! The callback through which roctracer hears of calls (B58). The protocol is that of clr's
//! hip_prof_api.h and prof_protocol.h.

use super::activity;
use crate::{
    dispatch::{self, Call, Function, Kind, Parameter},
    handles::lock,
    process, report,
};
use core::{
    cell::Cell,
    ffi::{CStr, c_char, c_int, c_void},
    ptr,
    sync::atomic::{AtomicPtr, Ordering::*},
};
use std::{
    collections::BTreeSet,
    sync::{Mutex, Once},
};
use zerocopy::{FromBytes, FromZeros};

const ACTIVITY_DOMAIN_HIP_API: u32 = 3;

/// It returns zero if it wants to hear of the operation.
pub type Callback = unsafe extern "C" fn(domain: u32, operation: u32, data: *mut c_void) -> c_int;
type Phase = unsafe extern "C" fn(operation: u32, data: *mut TraceData);

/// `hip_api_data_t` of hip_prof_str.h.
#[derive(FromZeros)]
#[repr(C)]
pub struct ApiData {
    correlation_id: u64,
    phase: u32,
    padding: u32,
    /// A union of a struct for each function: see [`layout`].
    pub arguments: [u8; 1496],
    phase_data: u64,
}

/// `hip_api_trace_data_t`. The tracer fills in all but the arguments.
#[derive(FromZeros)]
#[repr(C)]
struct TraceData {
    api: ApiData,
    phase_enter_timestamp: u64,
    phase_data: u64,
    phase_enter: Option<Phase>,
    phase_exit: Option<Phase>,
}

static CALLBACK: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

pub fn callback() -> Option<Callback> {
    // SAFETY: only such a function, or null, is stored.
    unsafe { core::mem::transmute(CALLBACK.load(Acquire)) }
}

thread_local!(static CORRELATION_ID: Cell<u64> = const { Cell::new(0) });

/// The tracer's number for the call that this thread is in, or zero.
pub fn correlation_id() -> u64 {
    CORRELATION_ID.get()
}

pub fn is_on() -> bool {
    callback().is_some()
}

export!(
    /// Sets the function that hears of each call, or with null removes it.
    fn hipRegisterTracerCallback(function: *mut c_void) {
        dispatch::bind();
        CALLBACK.store(function, Release);
        super::update_hooks();
        if process::running().is_some_and(|process| activity::observe(&process.runtime).is_err()) {
            static ONCE: Once = Once::new();
            ONCE.call_once(|| report("the tracer came after a GPU's first use, so it hears of calls but not of kernels; BELLPULL_TRACER=1 prepares for it"));
        }
    }

    /// The name of the function that tracers know by this number.
    fn hipApiName(number: u32) -> *const c_char {
        Function::numbered(number).map_or(c"unknown", |function| &function.c_name).as_ptr()
    }
);

/// HIP 6 has a number for `hipGetErrorString`, but no struct.
pub fn hears_of(function: &Function) -> bool {
    function.number != 0 && function.result == Kind::Error
}

/// Each parameter's offset in its function's struct. After most pointers there is room for the
/// tracer to copy what they point at.
pub fn layout(function: &Function) -> impl Iterator<Item = (&Parameter, usize)> {
    function.parameters.iter().scan(0, |end: &mut usize, parameter| {
        let alignment = match parameter.kind {
            Kind::Dim3 | Kind::Location => 4,
            // The IPC handles are arrays of bytes.
            Kind::Large(64) => 1,
            kind => kind.bytes().min(8),
        };
        let offset = end.next_multiple_of(alignment);
        *end = offset + parameter.kind.bytes() + parameter.pointee_bytes;
        Some((parameter, offset))
    })
}

#[inline(always)]
pub fn around(call: &Call, mut proceed: impl FnMut() -> u64) -> u64 {
    match callback().filter(|_| hears_of(call.function)) {
        Some(callback) => {
            let result = between_phases(callback, call, &mut proceed);
            activity::catch_up();
            result
        }
        None => proceed(),
    }
}

#[inline(never)]
fn between_phases(callback: Callback, call: &Call, proceed: &mut dyn FnMut() -> u64) -> u64 {
    let (number, mut storage) = (call.function.number, TraceData::new_zeroed());
    // The tracer keeps pointers into it.
    let data = &raw mut storage;
    // SAFETY: the data outlives both phases, and the tracer vouches for its functions.
    unsafe {
        if callback(ACTIVITY_DOMAIN_HIP_API, number, data.cast()) != 0 {
            return proceed();
        }
        if let Some(enter) = (*data).phase_enter {
            copy_arguments(call, &mut (*data).api.arguments);
            enter(number, data);
        }
        let outer = CORRELATION_ID.replace((*data).api.correlation_id);
        let result = proceed();
        CORRELATION_ID.set(outer);
        if let Some(exit) = (*data).phase_exit {
            exit(number, data);
        }
        result
    }
}

fn copy_arguments(call: &Call, to: &mut [u8]) {
    for (parameter, offset) in layout(call.function) {
        let bytes = call.argument(parameter);
        let place = &mut to[offset..][..bytes.len()];
        match usize::read_from_bytes(bytes) {
            Ok(address @ 1..) if parameter.kind == Kind::Text => {
                // SAFETY: the program vouches for the string.
                let text = unsafe { CStr::from_ptr(ptr::with_exposed_provenance(address)) };
                place.copy_from_slice(&lasting(text).as_ptr().expose_provenance().to_ne_bytes());
            }
            _ => place.copy_from_slice(bytes),
        }
    }
}

/// A copy that is never freed, since tracers print their records long after the call.
fn lasting(text: &CStr) -> &'static CStr {
    static KEPT: Mutex<BTreeSet<&CStr>> = Mutex::new(BTreeSet::new());
    let mut kept = lock(&KEPT);
    kept.get(text).copied().unwrap_or_else(|| {
        let copy = &*Box::leak(Box::<CStr>::from(text));
        kept.insert(copy);
        copy
    })
}
