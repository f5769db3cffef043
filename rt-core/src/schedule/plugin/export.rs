//! A Rust plug-in's side: a [`Policy`] behind the C interface.

use super::abi::*;
use crate::{
    Priority, Result,
    schedule::{Gpu, Keys, Place, Policy, QueueId, Ran, Work},
};
use alloc::{boxed::Box, ffi::CString, string::ToString, vec::Vec};
use core::{
    ffi::{CStr, c_char},
    time::Duration,
};

/// Makes a `cdylib` a plug-in for `bellpull run --scheduler FILE`, given a policy's name and a
/// function that makes it from its [`Keys`](crate::schedule::Keys). A panic aborts the program.
///
/// ```
/// use rt_core::schedule::{Gpu, Policy};
///
/// struct Eager;
///
/// impl Policy for Eager {
///     fn decide(&mut self, gpu: &mut dyn Gpu) {
///         gpu.ready().iter().for_each(|work| _ = gpu.release(work.id));
///     }
/// }
///
/// rt_core::export_policy!(c"eager", |_keys| Ok(Eager));
/// ```
#[macro_export]
macro_rules! export_policy {
    ($name:expr, $make:expr) => {
        /// What the runtime looks for in a plug-in.
        #[unsafe(export_name = "bellpull_scheduler")]
        pub static BELLPULL_SCHEDULER: $crate::schedule::plugin::Descriptor = {
            use $crate::schedule::{Keys, Policy, plugin};
            struct Maker;
            impl plugin::Exported for Maker {
                fn make(keys: &mut Keys) -> $crate::Result<impl Policy + 'static> {
                    let make: fn(&mut Keys) -> $crate::Result<_> = $make;
                    make(keys)
                }
            }
            plugin::Descriptor::of::<Maker>($name)
        };
    };
}

/// What [`export_policy!`](crate::export_policy) implements.
pub trait Exported {
    /// Makes the instance for one GPU.
    fn make(keys: &mut Keys) -> Result<impl Policy + 'static>;
}

type Instance = Box<dyn Policy>;

impl Descriptor {
    /// That of a Rust policy.
    pub const fn of<E: Exported>(name: &'static CStr) -> Self {
        Self {
            version: VERSION,
            name: name.as_ptr(),
            create: Some(create::<E>),
            destroy: Some(destroy),
            place: Some(place),
            submitted: Some(submitted),
            completed: Some(completed),
            decide: Some(decide),
        }
    }
}

unsafe extern "C" fn create<E: Exported>(state: *mut State, keys: *const c_char) -> *const c_char {
    // SAFETY: the runtime passes a string.
    let text = unsafe { CStr::from_ptr(keys) }.to_string_lossy();
    let made = Keys::new(&text).and_then(|mut keys| {
        let policy: Instance = Box::new(E::make(&mut keys)?);
        keys.finish().map(|()| policy)
    });
    match made {
        Ok(policy) => {
            // SAFETY: the runtime passes a place for the state.
            unsafe { state.write(Box::into_raw(Box::new(policy)).cast()) };
            core::ptr::null()
        }
        // It is leaked, since the runtime frees no text of a plug-in's.
        Err(error) => CString::new(error.to_string()).unwrap_or_default().into_raw(),
    }
}

unsafe extern "C" fn destroy(state: State) {
    // SAFETY: `create` made it, and the runtime does not use it again.
    drop(unsafe { Box::from_raw(state.cast::<Instance>()) });
}

/// # Safety
///
/// The arguments are those of one call from the runtime, which outlasts the result.
unsafe fn enter<'a>(
    state: State,
    work: *const RawWork,
    gpu: *mut RawGpu,
) -> (&'a mut Instance, Work, Lent) {
    // SAFETY: passed on to the caller.
    unsafe { (&mut *state.cast(), (*work).to_work((*gpu).device), Lent(gpu)) }
}

unsafe extern "C" fn place(state: State, work: *const RawWork, gpu: *mut RawGpu) -> i64 {
    // SAFETY: the runtime calls.
    let (policy, work, mut gpu) = unsafe { enter(state, work, gpu) };
    match policy.place(&work, &mut gpu) {
        Place::Stay => STAY,
        Place::Idle => IDLE,
        Place::On(queue) => queue.index.into(),
    }
}

unsafe extern "C" fn submitted(state: State, work: *const RawWork, gpu: *mut RawGpu) {
    // SAFETY: the runtime calls.
    let (policy, work, mut gpu) = unsafe { enter(state, work, gpu) };
    policy.submitted(&work, &mut gpu);
}

unsafe extern "C" fn completed(
    state: State,
    work: *const RawWork,
    start: u64,
    end: u64,
    gpu: *mut RawGpu,
) {
    /// The times are in nanoseconds.
    const KHZ: u32 = 1_000_000;
    // SAFETY: the runtime calls.
    let (policy, work, mut gpu) = unsafe { enter(state, work, gpu) };
    policy.completed(&work, Ran { start, end, khz: KHZ }, &mut gpu);
}

unsafe extern "C" fn decide(state: State, gpu: *mut RawGpu) {
    // SAFETY: the runtime calls, with the state that `create` made.
    unsafe { &mut *state.cast::<Instance>() }.decide(&mut Lent(gpu));
}

/// The GPU of the call that is in progress.
struct Lent(*mut RawGpu);

/// Reads one of its fields, or calls one of its functions.
macro_rules! lent {
    ($this:ident.$field:ident $(($($argument:expr),*))?) => {
        // SAFETY: it is valid throughout the call, and the arguments are as the header says.
        unsafe { ((*$this.0).$field)$(($this.0 $(, $argument)*))? }
    };
}

impl Lent {
    /// C names only this GPU's AQL queues.
    fn has(&self, queue: QueueId) -> bool {
        queue == QueueId::aql(self.device(), queue.index)
    }

    fn list(&self, list: impl FnOnce(*mut usize) -> *const RawWork) -> Vec<Work> {
        let (mut count, device) = (0, lent!(self.device));
        let first = list(&mut count);
        // SAFETY: the array has that many, and it and their names last throughout the call.
        (0..count).map(|nth| unsafe { (*first.add(nth)).to_work(device) }).collect()
    }
}

impl Gpu for Lent {
    fn device(&self) -> usize {
        lent!(self.device) as usize
    }

    fn compute_units(&self) -> u32 {
        lent!(self.compute_units)
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(lent!(self.now_ns))
    }

    fn ready(&self) -> Vec<Work> {
        self.list(|count| lent!(self.ready(count)))
    }

    fn running(&self) -> Vec<Work> {
        self.list(|count| lent!(self.running(count)))
    }

    fn in_flight(&self) -> usize {
        lent!(self.in_flight())
    }

    fn release(&mut self, id: u64) -> bool {
        lent!(self.release(id))
    }

    fn wake_at(&mut self, time: Duration) {
        lent!(self.wake_at(nanoseconds(time)))
    }

    fn set_suspended(&mut self, queue: QueueId, suspended: bool) -> bool {
        self.has(queue) && lent!(self.set_suspended(queue.index, suspended))
    }

    fn set_priority(&mut self, queue: QueueId, priority: Priority) -> bool {
        self.has(queue) && lent!(self.set_priority(queue.index, priority as u32))
    }

    fn set_cu_mask(&mut self, queue: QueueId, mask: &[u32]) -> bool {
        self.has(queue) && lent!(self.set_cu_mask(queue.index, mask.as_ptr(), mask.len()))
    }
}
