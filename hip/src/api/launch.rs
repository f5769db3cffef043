//! Launching kernels.

use super::{
    event,
    graph::{Launch, capture},
    module::{FUNCTIONS, Function},
    stream::resolve,
};
use crate::{Error, Result, abi::Abi, boundary::guard, handles::Kind, registry, steady, types::*};
use core::{
    ffi::{c_int, c_uint, c_void},
    sync::atomic::Ordering::Acquire,
};
use rt_core::{Device, Dim3, Grid, Kernel, LaunchError, RawArguments, Shape, Stream};
use std::sync::Arc;

/// An array of pointers: to a kernel's arguments, or the entries of an `extra` list.
pub type Pointers = *const *const c_void;

/// The most blocks along each axis, as a device reports them (clr: hip_device.cpp). Only
/// `hipModuleLaunchKernel` holds a program to them, as on AMD's runtime.
pub(super) const MAX_GRID: [c_int; 3] = [c_int::MAX, 1 << 16, 1 << 16];

impl From<dim3> for Dim3 {
    #[inline]
    fn from(dim3 { x, y, z }: dim3) -> Self {
        Self([x, y, z])
    }
}

/// Any size that does not fit is too large for every GPU.
#[inline]
pub(crate) fn with_shared(shape: Shape, bytes: usize) -> Shape {
    shape.with_shared_memory(bytes.try_into().unwrap_or(u32::MAX))
}

/// The kernel for a host stub, or for a `hipFunction_t` in its place (B17).
pub(crate) fn function_of(stub: *const c_void, device: &Device) -> Result<Arc<Function>> {
    match stub.addr() {
        handle if Kind::Function.matches(handle) => FUNCTIONS.get(handle),
        stub => registry::function(stub, device),
    }
}

/// The [steady](crate::steady) launch. If it returns false, it has done nothing.
///
/// # Safety
///
/// As for [`rt_core::Stream::try_launch_blocks`].
#[inline(always)]
unsafe fn try_launch(
    kernel: Named,
    shape: &Shape,
    arguments: Pointers,
    stream: hipStream_t,
) -> bool {
    steady::attempt(
        stream,
        #[inline(always)]
        |stream, borrower| {
            let function = match kernel {
                Named::Function(function) => borrower.borrow(&FUNCTIONS, function.0)?,
                Named::Stub(stub) => {
                    let guess = registry::recent(stub.addr(), stream.device()).load(Acquire);
                    borrower.borrow(&FUNCTIONS, guess).filter(|found| found.stub == stub.addr())?
                }
            };

            // SAFETY: passed on to the caller.
            Some(unsafe { stream.try_launch_blocks(&function.kernel, shape, arguments) })
        },
    )
}

/// How a launch names its kernel.
#[derive(Clone, Copy)]
enum Named {
    Stub(*const c_void),
    Function(hipFunction_t),
}

/// The calls that take a stub have their own codes for a bad shape (B16).
#[cold]
pub(crate) fn stub_launch_error(error: rt_core::Error) -> Error {
    match error {
        rt_core::Error::Launch {
            problem: LaunchError::EmptyGrid | LaunchError::EmptyBlock,
            ..
        } => hipErrorInvalidConfiguration.because(error),
        rt_core::Error::Launch { problem: LaunchError::Block { .. }, .. } => {
            Abi::current().oversized_block.because(error)
        }
        _ => error.into(),
    }
}

/// # Safety
///
/// As for [`rt_core::Stream::launch_raw`].
#[inline(never)]
pub(crate) unsafe fn launch_stub(
    stub: *const c_void,
    shape: &Shape,
    arguments: Pointers,
    stream: hipStream_t,
) -> Result {
    let stream = resolve(stream)?;
    let launch = Launch::new(stub, function_of(stub, stream.device())?, *shape);
    // SAFETY: passed on to the caller.
    unsafe { submit(&stream, launch, RawArguments::Pointers(arguments), stub_launch_error) }
}

/// Launches a kernel, or records it if the stream is being captured.
///
/// # Safety
///
/// As for [`rt_core::Stream::launch_raw`].
pub(crate) unsafe fn submit(
    stream: &Stream,
    launch: Launch,
    arguments: RawArguments,
    explain: fn(rt_core::Error) -> Error,
) -> Result {
    let Launch { function, shape, attributes, .. } = &launch;
    let grid = Grid { stream, kernel: &function.kernel, shape: *shape, arguments };
    // SAFETY: passed on to the caller.
    unsafe {
        if stream.is_capturing() {
            capture::kernel(stream, launch, arguments, explain)
        } else if attributes.cooperative != 0 {
            Grid::launch_together(&[grid]).map_err(explain)
        } else {
            stream.launch_raw(grid.kernel, shape, arguments).map_err(explain)
        }
    }
}

/// # Safety
///
/// As for [`rt_core::Stream::launch_raw`], and `extra` is null or a list as B15 describes.
#[inline(never)]
pub(crate) unsafe fn launch_function(
    function: hipFunction_t,
    shape: &Shape,
    stream: hipStream_t,
    arguments: Pointers,
    extra: Pointers,
) -> Result {
    let stream = resolve(stream)?;
    let launch = Launch::of_function(function, *shape)?;
    // SAFETY: passed on to the caller.
    unsafe {
        let arguments = either(arguments, extra, &launch.function.kernel)?;
        submit(&stream, launch, arguments, Error::from)
    }
}

/// # Safety
///
/// `extra` is null or a list as B15 describes.
pub(crate) unsafe fn either<'a>(
    arguments: Pointers,
    extra: Pointers,
    kernel: &Kernel,
) -> Result<RawArguments<'a>> {
    if extra.is_null() {
        return Ok(RawArguments::Pointers(arguments));
    }
    require!(arguments.is_null(), "the arguments are given both in kernelParams and in extra");
    // SAFETY: passed on to the caller.
    let packed = unsafe { packed_arguments(extra) }?;
    // C++ gives an empty struct the size 1.
    let is_ignored =
        kernel.metadata().arguments.is_empty() && !Abi::current().refuses_needless_arguments;
    Ok(RawArguments::Packed(if is_ignored { &[] } else { packed }))
}

/// # Safety
///
/// The list is readable up to its first entry that is not as expected.
unsafe fn packed_arguments<'a>(extra: Pointers) -> Result<&'a [u8]> {
    // SAFETY: each entry is read only after the marker before it has been seen.
    let entry = |index: usize| unsafe { extra.add(index).read() };
    require!(
        entry(0).addr() == HIP_LAUNCH_PARAM_BUFFER_POINTER
            && entry(2).addr() == HIP_LAUNCH_PARAM_BUFFER_SIZE
            && entry(4).addr() == HIP_LAUNCH_PARAM_END,
        "extra must be HIP_LAUNCH_PARAM_BUFFER_POINTER, the buffer, HIP_LAUNCH_PARAM_BUFFER_SIZE, a pointer to its size, HIP_LAUNCH_PARAM_END"
    );
    require!(!entry(3).is_null(), "the pointer to the size in extra is null");
    // SAFETY: the caller gave a size and a buffer of that size.
    unsafe {
        let (buffer, size) = (entry(1).cast::<u8>(), entry(3).cast::<usize>().read_unaligned());
        require!(size == 0 || !buffer.is_null(), "the buffer in extra is null");
        require!(isize::try_from(size).is_ok(), "the size in extra is {size}");
        Ok(if size == 0 { &[] } else { core::slice::from_raw_parts(buffer, size) })
    }
}

/// # Safety
///
/// As for [`rt_core::Stream::try_launch_blocks`].
#[inline(always)]
unsafe fn launch_kernel(
    stub: *const c_void,
    shape: &Shape,
    arguments: Pointers,
    stream: hipStream_t,
) -> hipError_t {
    // SAFETY: passed on to the caller.
    unsafe {
        match try_launch(Named::Stub(stub), shape, arguments, stream) {
            true => hipSuccess,
            false => guard("hipLaunchKernel", || launch_stub(stub, shape, arguments, stream)),
        }
    }
}

/// The general path of [`hipModuleLaunchKernel`], which every grid past [`MAX_GRID`] takes.
///
/// # Safety
///
/// As for [`launch_function`].
#[cold]
#[inline(never)]
unsafe fn module_launch(
    function: hipFunction_t,
    shape: &Shape,
    stream: hipStream_t,
    arguments: Pointers,
    extra: Pointers,
) -> hipError_t {
    guard("hipModuleLaunchKernel", || {
        let (Dim3(grid), ..) = shape.dimensions();
        for (blocks, most) in grid.into_iter().zip(MAX_GRID.map(c_int::cast_unsigned)) {
            require!(
                blocks <= most,
                "the grid has {blocks} blocks along an axis that allows {most}"
            );
        }
        // SAFETY: passed on to the caller.
        unsafe { launch_function(function, shape, stream, arguments, extra) }
    })
}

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
    /// Launches the kernel that a host stub stands for.
    fn hipLaunchKernel(
        stub: *const c_void,
        grid: dim3,
        block: dim3,
        arguments: Pointers,
        shared_bytes: usize,
        stream: hipStream_t,
    ) -> hipError_t {
        // SAFETY: the caller vouches for the kernel and its arguments.
        unsafe {
            launch_kernel(
                stub,
                &with_shared(Shape::new(grid, block), shared_bytes),
                arguments,
                stream,
            )
        }
    }

    /// [`hipLaunchKernel`], with the thread's own stream as the default.
    fn hipLaunchKernel_spt(
        stub: *const c_void,
        grid: dim3,
        block: dim3,
        arguments: Pointers,
        shared_bytes: usize,
        stream: hipStream_t,
    ) -> hipError_t {
        let shape = &with_shared(Shape::new(grid, block), shared_bytes);
        // SAFETY: the caller vouches for the kernel and its arguments.
        unsafe { launch_kernel(stub, shape, arguments, stream.or_per_thread()) }
    }

    /// [`hipLaunchKernel`] between two events.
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

    /// Launches a module's kernel.
    fn hipModuleLaunchKernel(
        function: hipFunction_t,
        grid_x: c_uint,
        grid_y: c_uint,
        grid_z: c_uint,
        block_x: c_uint,
        block_y: c_uint,
        block_z: c_uint,
        shared_bytes: c_uint,
        stream: hipStream_t,
        arguments: Pointers,
        extra: Pointers,
    ) -> hipError_t {
        let shape = &Shape::new([grid_x, grid_y, grid_z], [block_x, block_y, block_z])
            .with_shared_memory(shared_bytes);
        // SAFETY: the caller vouches for the kernel and its arguments.
        unsafe {
            // The two calls keep `extra` out of the steady path's registers.
            if !extra.is_null() {
                return module_launch(function, shape, stream, arguments, extra);
            }
            match try_launch(Named::Function(function), shape, arguments, stream) {
                true => hipSuccess,
                false => module_launch(function, shape, stream, arguments, core::ptr::null()),
            }
        }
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
