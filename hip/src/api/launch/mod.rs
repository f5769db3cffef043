//! Launching kernels.

mod extra;
mod timed;

pub(crate) use extra::either;
pub use timed::*;

use super::{
    graph::{Launch, capture},
    module::{FUNCTIONS, Function},
    stream::resolve,
};
use crate::{Error, Result, abi::Abi, boundary::guard, handles::Kind, registry, steady, types::*};
use core::{
    ffi::{c_int, c_uint, c_void},
    sync::atomic::Ordering::Acquire,
};
use rt_core::{Device, Dim3, Grid, LaunchError, RawArguments, Shape, Stream};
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
            // The two calls keep `extra` out of the steady path's registers, and the copies keep the
            // shape in them.
            if !extra.is_null() {
                return module_launch(function, &{ *shape }, stream, arguments, extra);
            }
            match try_launch(Named::Function(function), shape, arguments, stream) {
                true => hipSuccess,
                false => module_launch(function, &{ *shape }, stream, arguments, core::ptr::null()),
            }
        }
    }
);
