//! The runtime's concurrent protocols, run by loom in the orders that their threads' steps can take,
//! with the stale reads that their memory orderings allow.
//!
//! **The runtime's own files** are compiled here against loom, unchanged: the futex [`lock`], the
//! activity counter of [`order`], and [`hazards`]. They find loom's atomics because this crate
//! stands in for `core`.
//!
//! **Models** stand for code whose words are in mapped memory, or whose other party is firmware or
//! the kernel: [`ring`], [`signal`], [`wake`] and one slot of [`handles`]. Each step names the
//! function that it mirrors, and must be changed with it. The GPU is taken to be a thread with
//! coherent memory; its caches are the simulator's business.
//!
//! The lock, the counter and the wake-up have too many orders to try, so theirs are limited to two
//! or three preemptions; `LOOM_MAX_PREEMPTIONS` sets another limit. Each `should_panic` test weakens
//! one ordering or step, to show that loom would notice.

extern crate alloc;
extern crate self as core;

/// A thread's locals are never dropped, since loom does that after its own state has gone.
macro_rules! thread_local {
    (static $name:ident: $type:ty = const $value:block) => {
        static $name: crate::sync::Leaked<$type> = crate::sync::Leaked(|| $value);
    };
}

#[allow(dead_code, reason = "only the protocol is used")]
#[path = "../../hip/src/hazards.rs"]
mod hazards;
#[allow(dead_code, reason = "only the protocol is used")]
#[path = "../../kfd/src/lock.rs"]
mod lock;
#[allow(dead_code, reason = "only the protocol is used")]
#[path = "../../rt-core/src/stream/order.rs"]
mod order;

mod futex;
mod handles;
mod queue;
mod ring;
mod signal;
mod sync;
mod wake;

// What those files import from `core` and from their own crates.
use futex::Host;
use queue::{Device, Result};
use std::{cell, marker, ops};
use sync::hint;

use std::sync::Arc;

/// Runs `step` on a thread of its own.
fn spawn<T: 'static>(
    shared: &Arc<T>,
    step: impl FnOnce(&T) + 'static,
) -> loom::thread::JoinHandle<()> {
    let shared = shared.clone();
    loom::thread::spawn(move || step(&shared))
}

/// Like `loom::model`, but leaves out the orders that interrupt threads more often than this.
fn model_with_preemptions(most: usize, test: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(most);
    builder.check(test);
}
