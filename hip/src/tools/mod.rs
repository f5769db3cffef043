//! What may watch a program's calls: the API log, a trace, and profilers (B56 to B58).
//!
//! With none of them, nothing here runs after the first call.

mod activity;
mod arguments;
mod log;
mod packets;
mod rocprofiler;
pub mod roctracer;
mod trace;
mod trace_file;

use crate::{
    dispatch::{self, Call, Index},
    handles::lock,
};
use rt_core::Runtime;
use std::sync::Mutex;

/// Starts the tools that the environment asks for. It runs once, inside the first call.
pub fn attach() {
    log::start();
    trace::start();
    rocprofiler::register();
    update_hooks();
}

/// Gives the tools the GPUs' side, as the runtime starts.
pub fn observe_work(runtime: &Runtime) -> rt_core::Result<()> {
    trace::observe(runtime)?;
    packets::observe(runtime)?;
    activity::observe(runtime)
}

fn update_hooks() {
    static UPDATING: Mutex<()> = Mutex::new(());
    let _alone = lock(&UPDATING);
    dispatch::set_hooks(want);
}

/// Whether calls of a function must go to [`observe`].
pub fn want(index: Index) -> bool {
    log::is_on() || roctracer::is_on() || trace::wants(index)
}

/// Makes a call under the eyes of each tool, and gives the register that holds its result.
///
/// # Safety
///
/// It is done once for each call.
pub unsafe fn observe(call: &Call) -> u64 {
    // SAFETY: each tool calls what it is given once.
    let proceed = || unsafe { call.proceed() };
    log::around(call, || roctracer::around(call, || trace::around(call, proceed)))
}
