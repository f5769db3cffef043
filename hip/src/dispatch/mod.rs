//! The dispatch tables, which every call goes through (B57).
//!
//! An exported function is one jump through its slot, and `functions.s` lists them all. A slot points
//! at the function's *body*, which `export!` defines, or at its *hook*, which hands the call to
//! [`tools`]. All start hooked, so the first call looks for tools and then takes away the hooks that
//! none wants. A profiler may put a wrapper of its own in any slot.

mod call;
mod catalogue;
#[cfg(test)]
mod headers;

pub use call::Call;
pub use catalogue::{Function, HIP_6, HIP_7, Kind, Parameter, Version};

use crate::{abi::Abi, tools};
use core::{
    cell::Cell,
    ffi::{c_char, c_void},
    sync::atomic::{AtomicUsize, Ordering::*},
};
use std::sync::Once;

const COMPILER_SLOTS: usize = 9;
const FUNCTIONS: usize = COMPILER_SLOTS + HIP_7.slots;

core::arch::global_asm!(
    include_str!("entries.s"),
    include_str!("functions.s"),
    "end {functions}",
    on_call = sym call::on_call,
    functions = const FUNCTIONS,
    options(att_syntax),
);

unsafe extern "C" {
    safe static bellpull_hip_entries: [Entry; FUNCTIONS];
    safe static bellpull_hip_tables: Tables;
    /// Each is a body's distance from the number itself, so the loader has nothing to relocate.
    safe static bellpull_hip_bodies: [i32; FUNCTIONS];
    safe static bellpull_hip_catalogue: c_char;
}

#[repr(C)]
struct Entry {
    jump: [u8; 6],
    hook: [u8; 10],
}

/// `HipCompilerDispatchTable` or `HipDispatchTable`. Later versions only add slots.
#[repr(C)]
struct Table<const SLOTS: usize> {
    bytes: AtomicUsize,
    slots: [AtomicUsize; SLOTS],
}

#[repr(C)]
struct Tables {
    compiler: Table<COMPILER_SLOTS>,
    runtime: Table<{ HIP_7.slots }>,
}

impl<const SLOTS: usize> Table<SLOTS> {
    fn sized(&self, slots: usize) -> *mut c_void {
        self.bytes.store(size_of::<u64>() + slots * size_of::<usize>(), Relaxed);
        core::ptr::from_ref(self).cast_mut().cast()
    }
}

/// The two tables, by the names that rocprofiler-register has for them.
pub fn tables() -> [(&'static core::ffi::CStr, *mut c_void); 2] {
    let Tables { compiler, runtime } = &bellpull_hip_tables;
    [
        (c"hip_compiler", compiler.sized(COMPILER_SLOTS)),
        (c"hip", runtime.sized(Abi::current().dispatch.slots)),
    ]
}

/// A function's place in `functions.s`.
#[derive(Clone, Copy)]
pub struct Index(usize);

impl Index {
    /// Whether the compiler's code calls it, rather than the program's.
    pub fn is_compilers(self) -> bool {
        self.0 < COMPILER_SLOTS
    }

    fn slot(self) -> &'static AtomicUsize {
        let Tables { compiler, runtime } = &bellpull_hip_tables;
        compiler.slots.get(self.0).unwrap_or_else(|| &runtime.slots[self.0 - COMPILER_SLOTS])
    }

    fn hook(self) -> usize {
        bellpull_hip_entries[self.0].hook.as_ptr().expose_provenance()
    }

    fn body(self) -> usize {
        let distance = &bellpull_hip_bodies[self.0];
        core::ptr::from_ref(distance).addr().wrapping_add_signed(*distance as isize)
    }
}

/// Hooks the functions that are `wanted`, and no others. A profiler's wrappers stay.
pub fn set_hooks(wanted: impl Fn(Index) -> bool) {
    for index in (0..FUNCTIONS).map(Index) {
        let (hook, body) = (index.hook(), index.body());
        let (old, new) = if wanted(index) { (body, hook) } else { (hook, body) };
        _ = index.slot().compare_exchange(old, new, Release, Relaxed);
    }
}

static BOUND: Once = Once::new();

/// Looks for tools, unless that has been done. Returns whether slots may have changed meanwhile.
#[inline]
pub fn bind() -> bool {
    #[cold]
    fn bind_once() -> bool {
        thread_local!(static IS_BINDING: Cell<bool> = const { Cell::new(false) });
        // A tool may call HIP while it starts.
        let is_outermost = !IS_BINDING.replace(true);
        if is_outermost {
            BOUND.call_once(tools::attach);
            IS_BINDING.set(false);
        }
        is_outermost
    }
    !BOUND.is_completed() && bind_once()
}
