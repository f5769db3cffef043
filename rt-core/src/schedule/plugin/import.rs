//! The runtime's side: a plug-in as a [`Policy`].

use super::abi::*;
use crate::{
    Result,
    schedule::{Gpu, Keys, Place, Policy, QueueId, Ran, Scheduler, Work, keys::refusal},
};
use alloc::{ffi::CString, format, string::String, vec::Vec};
use core::{ffi::CStr, ptr, time::Duration};

/// The path and the keys in text such as `./mine.so:window=2`, unless it names no file.
pub fn split_path(text: &str) -> Option<(&str, &str)> {
    let is_path = |text: &str| text.contains('/') || text.ends_with(".so");
    // Both a path and a value may hold a colon.
    let are_keys = |keys: &str| keys.bytes().find(|byte| b"=/:".contains(byte)) == Some(b'=');
    let mut splits = text.match_indices(':').map(|(at, _)| (&text[..at], &text[at + 1..]));
    let split = splits.find(|(_, keys)| are_keys(keys)).unwrap_or((text, ""));
    is_path(split.0).then_some(split)
}

impl Scheduler {
    /// Takes text as `bellpull run --scheduler` does: `NAME` or `FILE`, and then perhaps
    /// `:key=value,…`. For a file, `load` is given the path, and finds [`SYMBOL`] there.
    ///
    /// # Safety
    ///
    /// What `load` returns is never unloaded, starts with a 32-bit version, and if that is
    /// [`VERSION`] does as the header says.
    pub unsafe fn parse(
        text: &str,
        load: impl FnOnce(&str) -> core::result::Result<*const Descriptor, String>,
    ) -> Result<Self> {
        let text = crate::unquoted(text);
        let Some((path, keys)) = split_path(text) else { return Self::named(text) };
        let refuse = |problem: &str| refusal(format!("the scheduler plug-in {path:?} {problem}"));
        let found = load(path).map_err(|error| refuse(&format!("cannot be loaded: {error}")))?;
        // SAFETY: the caller vouches for the version, and that vouches for the rest.
        let descriptor = match unsafe { found.cast::<u32>().as_ref() } {
            None => return Err(refuse("has a null descriptor")),
            // SAFETY: as above.
            Some(&VERSION) => unsafe { *found },
            Some(version) => {
                return Err(refuse(&format!(
                    "was built for version {version} of the interface, and this is version {VERSION}"
                )));
            }
        };
        if descriptor.name.is_null() || descriptor.decide.is_none() {
            return Err(refuse("must have a `name` and a `decide` function"));
        }
        // SAFETY: as above.
        let name = unsafe { CStr::from_ptr(descriptor.name) }.to_string_lossy();
        Self::new(&name, keys, move |keys| Imported::new(descriptor, keys))
    }
}

/// One instance of a plug-in whose descriptor has been vouched for.
struct Imported {
    descriptor: Descriptor,
    state: State,
}

// SAFETY: the header lets any thread call, one at a time.
unsafe impl Send for Imported {}

impl Imported {
    fn new(descriptor: Descriptor, keys: &mut Keys) -> Result<Self> {
        let mut state = ptr::null_mut();
        if let Some(create) = descriptor.create {
            let keys =
                CString::new(keys.rest()).map_err(|_| refusal("a key holds a NUL".into()))?;
            // SAFETY: both pointers are valid, and the answer is null or a string.
            unsafe {
                let problem = create(&mut state, keys.as_ptr());
                if !problem.is_null() {
                    return Err(refusal(CStr::from_ptr(problem).to_string_lossy().into()));
                }
            }
        }
        Ok(Self { descriptor, state })
    }
}

impl Drop for Imported {
    fn drop(&mut self) {
        // SAFETY: the state is the plug-in's own, and is not used again.
        self.descriptor.destroy.inspect(|destroy| unsafe { destroy(self.state) });
    }
}

impl Policy for Imported {
    fn place(&mut self, work: &Work, gpu: &mut dyn Gpu) -> Place {
        let Some(place) = self.descriptor.place else { return Place::Stay };
        // SAFETY: all three are valid for the call.
        match lend(gpu, |gpu| unsafe { place(self.state, &RawWork::new(work), gpu) }) {
            IDLE => Place::Idle,
            index => index
                .try_into()
                .map_or(Place::Stay, |index| Place::On(QueueId::aql(work.device, index))),
        }
    }

    fn submitted(&mut self, work: &Work, gpu: &mut dyn Gpu) {
        if let Some(submitted) = self.descriptor.submitted {
            // SAFETY: as above.
            lend(gpu, |gpu| unsafe { submitted(self.state, &RawWork::new(work), gpu) });
        }
    }

    fn completed(&mut self, work: &Work, ran: Ran, gpu: &mut dyn Gpu) {
        if let Some(completed) = self.descriptor.completed {
            let [start, end] = [ran.start, ran.end].map(|ticks| nanoseconds(ran.time(ticks)));
            // SAFETY: as above.
            lend(gpu, |gpu| unsafe { completed(self.state, &RawWork::new(work), start, end, gpu) });
        }
    }

    fn decide(&mut self, gpu: &mut dyn Gpu) {
        if let Some(decide) = self.descriptor.decide {
            // SAFETY: as above.
            lend(gpu, |gpu| unsafe { decide(self.state, gpu) });
        }
    }
}

/// A GPU for the length of one call into a plug-in, which sees only the first field.
#[repr(C)]
struct Loan<'a> {
    raw: RawGpu,
    gpu: &'a mut dyn Gpu,
    /// The arrays that have been handed out, and what keeps their names.
    lists: Vec<(Vec<RawWork>, Vec<Work>)>,
}

impl Loan<'_> {
    fn list(&mut self, works: Vec<Work>, count: Option<&mut usize>) -> *const RawWork {
        let raw: Vec<_> = works.iter().map(RawWork::new).collect();
        if let Some(count) = count {
            *count = raw.len();
        }
        let first = if raw.is_empty() { ptr::null() } else { raw.as_ptr() };
        self.lists.push((raw, works));
        first
    }

    fn queue(&self, index: u32) -> QueueId {
        QueueId::aql(self.gpu.device(), index)
    }
}

/// A C function whose first argument is a [`Loan`].
macro_rules! method {
    (|$loan:ident $(, $name:ident: $type:ty)*| -> $result:ty $body:block) => {{
        unsafe extern "C" fn method(raw: *mut RawGpu $(, $name: $type)*) -> $result {
            // SAFETY: the plug-in passes back what it was lent, within the same call.
            let $loan = unsafe { &mut *raw.cast::<Loan>() };
            $body
        }
        method
    }};
}

fn lend<R>(gpu: &mut dyn Gpu, call: impl FnOnce(*mut RawGpu) -> R) -> R {
    let raw = RawGpu {
        device: gpu.device() as u32,
        compute_units: gpu.compute_units(),
        now_ns: nanoseconds(gpu.now()),
        ready: method!(|loan, count: *mut usize| -> *const RawWork {
            // SAFETY: the plug-in passes null or a place for the count.
            loan.list(loan.gpu.ready(), unsafe { count.as_mut() })
        }),
        running: method!(|loan, count: *mut usize| -> *const RawWork {
            // SAFETY: as above.
            loan.list(loan.gpu.running(), unsafe { count.as_mut() })
        }),
        in_flight: method!(|loan| -> usize { loan.gpu.in_flight() }),
        release: method!(|loan, id: u64| -> bool { loan.gpu.release(id) }),
        wake_at: method!(|loan, time: u64| -> () { loan.gpu.wake_at(Duration::from_nanos(time)) }),
        set_suspended: method!(|loan, queue: u32, suspended: bool| -> bool {
            loan.gpu.set_suspended(loan.queue(queue), suspended)
        }),
        set_priority: method!(|loan, queue: u32, priority: u32| -> bool {
            let priority = PRIORITIES.get(priority as usize);
            priority.is_some_and(|&priority| loan.gpu.set_priority(loan.queue(queue), priority))
        }),
        set_cu_mask: method!(|loan, queue: u32, mask: *const u32, words: usize| -> bool {
            // SAFETY: the plug-in passes null or that many words.
            let mask = unsafe { ptr::slice_from_raw_parts(mask, words).as_ref() };
            mask.is_some_and(|mask| loan.gpu.set_cu_mask(loan.queue(queue), mask))
        }),
    };
    call(ptr::from_mut(&mut Loan { raw, gpu, lists: Vec::new() }).cast())
}
