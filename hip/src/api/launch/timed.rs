//! AMD's launches between two events.

use super::{Pointers, launch_function, launch_stub, with_shared};
use crate::{
    Result,
    api::{event, stream::resolve},
    types::*,
};
use core::ffi::{c_int, c_uint, c_void};
use rt_core::Shape;

/// Records `start` and `stop`, where they are given, around a launch.
fn timed(
    stream: hipStream_t,
    [start, stop]: [hipEvent_t; 2],
    launch: impl FnOnce() -> Result,
) -> Result {
    let stream = resolve(stream)?;
    let [start, stop] = [start, stop].map(|handle| Some(handle).filter(|handle| handle.0 != 0));
    stop.map(|handle| event::of_stream(handle, &stream)).transpose()?;
    // A capture gets nodes for them, so that each launch of its graph is timed.
    let record = |handle| event::record(handle, &stream, hipEventRecordExternal);
    start.map_or(Ok(()), record)?;
    launch()?;
    stop.map_or(Ok(()), record)
}

/// Running in order is one of the orders that `hipExtAnyOrderLaunch` allows.
fn check_launch_flags(flags: c_uint) -> Result {
    require!(flags & !hipExtAnyOrderLaunch == 0, "{flags:#x} is not a set of launch flags");
    Ok(())
}

export!(
    /// [`hipLaunchKernel`](super::hipLaunchKernel) between two events.
    fn hipExtLaunchKernel(
        stub: *const c_void,
        grid: dim3,
        block: dim3,
        arguments: Pointers,
        shared_bytes: usize,
        stream: hipStream_t,
        start: hipEvent_t,
        stop: hipEvent_t,
        flags: c_int,
    ) -> Result {
        check_launch_flags(flags as c_uint)?;
        let shape = with_shared(Shape::new(grid, block), shared_bytes);
        // SAFETY: the caller vouches for the kernel and its arguments.
        timed(stream, [start, stop], || unsafe { launch_stub(stub, &shape, arguments, stream) })
    }
);

/// The launches whose grid counts threads. C++ programs call them by their mangled names.
macro_rules! launches_by_threads {
    ($($name:ident($($flags:ident)?);)*) => {$(
        export!(
            /// Launches a module's kernel on exactly this many threads, between two events.
            fn $name(function: hipFunction_t, threads_x: u32, threads_y: u32, threads_z: u32, block_x: u32, block_y: u32, block_z: u32, shared_bytes: usize, stream: hipStream_t, arguments: Pointers, extra: Pointers, start: hipEvent_t, stop: hipEvent_t $(, $flags: u32)?) -> Result {
                $(check_launch_flags($flags)?;)?
                let shape = Shape::exactly([threads_x, threads_y, threads_z], [block_x, block_y, block_z]);
                timed(stream, [start, stop], || {
                    // SAFETY: the caller vouches for the kernel and its arguments.
                    unsafe { launch_function(function, &with_shared(shape, shared_bytes), stream, arguments, extra) }
                })
            }
        );
    )*};
}

launches_by_threads! {
    hipExtModuleLaunchKernel(flags);
    hipHccModuleLaunchKernel();
    _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j(flags);
    _Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_();
}
