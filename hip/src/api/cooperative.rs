//! Cooperative launches, and launches on several devices at once (B24 to B28).

use super::{
    graph::{Launch, capture},
    launch::{Pointers, function_of, stub_launch_error, submit, with_shared},
    stream::{Resolved, resolve},
};
use crate::{Error, Result, process::process, types::*};
use core::ffi::{c_int, c_uint, c_void};
use rt_core::{Grid, RawArguments, Shape, Stream};

/// One device's part, with its handles looked up.
pub(crate) struct Part<'a> {
    stream: Resolved,
    launch: Launch,
    arguments: RawArguments<'a>,
}

impl<'a> Part<'a> {
    pub fn of_stub(
        stub: *const c_void,
        shape: Shape,
        arguments: Pointers,
        stream: hipStream_t,
    ) -> Result<Self> {
        let stream = resolve(stream)?;
        Ok(Self {
            launch: Launch::new(stub, function_of(stub, stream.device())?, shape),
            stream,
            arguments: RawArguments::Pointers(arguments),
        })
    }

    pub fn of_function(
        function: hipFunction_t,
        shape: Shape,
        arguments: RawArguments<'a>,
        stream: hipStream_t,
    ) -> Result<Self> {
        Ok(Self {
            stream: resolve(stream)?,
            launch: Launch::of_function(function, shape)?,
            arguments,
        })
    }

    fn grid(&self) -> Grid<'_> {
        Grid {
            stream: &self.stream,
            kernel: &self.launch.function.kernel,
            shape: self.launch.shape,
            arguments: self.arguments,
        }
    }

    /// # Safety
    ///
    /// As for [`Stream::launch_raw`].
    pub unsafe fn launch_cooperatively(mut self, explain: fn(rt_core::Error) -> Error) -> Result {
        self.launch.attributes.cooperative = 1;
        // SAFETY: passed on to the caller.
        unsafe { submit(&self.stream, self.launch, self.arguments, explain) }
    }
}

/// An entry of a launch list.
trait Listed {
    fn stream(&self) -> hipStream_t;
    fn part(&self) -> Result<Part<'_>>;
    fn explain(error: rt_core::Error) -> Error;
}

impl Listed for hipLaunchParams {
    fn stream(&self) -> hipStream_t {
        self.stream
    }

    fn part(&self) -> Result<Part<'_>> {
        let shape = with_shared(Shape::new(self.gridDim, self.blockDim), self.sharedMem);
        Part::of_stub(self.func, shape, self.args, self.stream)
    }

    fn explain(error: rt_core::Error) -> Error {
        stub_launch_error(error)
    }
}

impl Listed for hipFunctionLaunchParams {
    fn stream(&self) -> hipStream_t {
        self.hStream
    }

    fn part(&self) -> Result<Part<'_>> {
        let shape = Shape::new(
            [self.gridDimX, self.gridDimY, self.gridDimZ],
            [self.blockDimX, self.blockDimY, self.blockDimZ],
        );
        let arguments = RawArguments::Pointers(self.kernelParams);
        Part::of_function(
            self.function,
            shape.with_shared_memory(self.sharedMemBytes),
            arguments,
            self.hStream,
        )
    }

    fn explain(error: rt_core::Error) -> Error {
        error.into()
    }
}

/// Checks the whole list, and then launches it.
///
/// # Safety
///
/// `list` is null or has `count` entries, each as for [`Stream::launch_raw`].
unsafe fn launch_list<T: Listed>(
    list: *const T,
    count: i64,
    flags: c_uint,
    cooperative: bool,
) -> Result {
    const KNOWN: c_uint =
        hipCooperativeLaunchMultiDeviceNoPreSync | hipCooperativeLaunchMultiDeviceNoPostSync;
    let devices = process()?.device_count();
    require!(!list.is_null(), "the list is null");
    require!(
        (1..=devices as i64).contains(&count),
        "the list has {count} launches, and there are {devices} devices"
    );
    require!(flags & !KNOWN == 0, "{flags:#x} is not a set of multi-device flags");

    let mut parts = Vec::<Part>::new();
    // SAFETY: passed on to the caller.
    for entry in unsafe { core::slice::from_raw_parts(list, count as usize) } {
        if entry.stream() == hipStream_t::NULL {
            return Err(hipErrorInvalidHandle
                .because("each launch needs a stream of its own, and one is null"));
        }
        let stream = resolve(entry.stream())?;
        capture::forbid_on(&stream)?;
        if parts.iter().any(|earlier| earlier.stream.device() == stream.device()) {
            return Err(hipErrorInvalidDevice
                .because(format_args!("two launches are for device {}", stream.device().index())));
        }
        parts.push(entry.part()?);
    }
    let grids: Vec<_> = parts.iter().map(Part::grid).collect();
    let is_uniform = grids.iter().all(|grid| grid.shape == grids[0].shape);
    require!(
        is_uniform || crate::abi::Abi::current().unequal_launch_lists,
        "the launches differ in grid, block or shared memory"
    );

    let drain_unless = |flag| {
        grids
            .iter()
            .filter(|_| flags & flag == 0)
            .map(|grid| grid.stream)
            .try_for_each(Stream::synchronize)
    };
    // SAFETY: passed on to the caller.
    let launch = || unsafe {
        if cooperative {
            return Grid::launch_together(&grids);
        }
        grids.iter().try_for_each(|grid| grid.check().map(drop))?;
        grids
            .iter()
            .try_for_each(|grid| grid.stream.launch_raw(grid.kernel, &grid.shape, grid.arguments))
    };
    drain_unless(hipCooperativeLaunchMultiDeviceNoPreSync)?;
    launch().map_err(T::explain)?;
    Ok(drain_unless(hipCooperativeLaunchMultiDeviceNoPostSync)?)
}

/// Here HIP 6 too counts too large a block as a bad configuration.
fn cooperative_stub_error(error: rt_core::Error) -> crate::Error {
    match error {
        rt_core::Error::Launch { problem: rt_core::LaunchError::Block { .. }, .. } => {
            hipErrorInvalidConfiguration.because(error)
        }
        _ => stub_launch_error(error),
    }
}

export!(
    /// Launches a kernel that may call `grid.sync()`.
    fn hipLaunchCooperativeKernel(
        stub: *const c_void,
        grid: dim3,
        block: dim3,
        arguments: Pointers,
        shared_bytes: c_uint,
        stream: hipStream_t,
    ) -> Result {
        let part = Part::of_stub(
            stub,
            Shape::new(grid, block).with_shared_memory(shared_bytes),
            arguments,
            stream,
        )?;
        // SAFETY: the caller vouches for the kernel and its arguments.
        unsafe { part.launch_cooperatively(cooperative_stub_error) }
    }

    /// [`hipLaunchCooperativeKernel`], with the thread's own stream as the default.
    fn hipLaunchCooperativeKernel_spt(
        stub: *const c_void,
        grid: dim3,
        block: dim3,
        arguments: Pointers,
        shared_bytes: c_uint,
        stream: hipStream_t,
    ) -> Result {
        let shape = Shape::new(grid, block).with_shared_memory(shared_bytes);
        // SAFETY: the caller vouches for the kernel and its arguments.
        unsafe {
            Part::of_stub(stub, shape, arguments, stream.or_per_thread())?
                .launch_cooperatively(cooperative_stub_error)
        }
    }

    /// Launches a module's kernel that may call `grid.sync()`.
    fn hipModuleLaunchCooperativeKernel(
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
    ) -> Result {
        let shape = Shape::new([grid_x, grid_y, grid_z], [block_x, block_y, block_z])
            .with_shared_memory(shared_bytes);
        let part = Part::of_function(function, shape, RawArguments::Pointers(arguments), stream)?;
        // SAFETY: the caller vouches for the kernel and its arguments.
        unsafe { part.launch_cooperatively(Error::from) }
    }

    /// Launches kernels on several devices that may call `multi_grid.sync()`.
    fn hipLaunchCooperativeKernelMultiDevice(
        list: *const hipLaunchParams,
        count: c_int,
        flags: c_uint,
    ) -> Result {
        // SAFETY: the caller vouches for the list.
        unsafe { launch_list(list, count.into(), flags, true) }
    }

    /// The same, for modules' kernels.
    fn hipModuleLaunchCooperativeKernelMultiDevice(
        list: *const hipFunctionLaunchParams,
        count: c_uint,
        flags: c_uint,
    ) -> Result {
        // SAFETY: the caller vouches for the list.
        unsafe { launch_list(list, count.into(), flags, true) }
    }

    /// Launches ordinary kernels on several devices.
    fn hipExtLaunchMultiKernelMultiDevice(
        list: *const hipLaunchParams,
        count: c_int,
        flags: c_uint,
    ) -> Result {
        // SAFETY: the caller vouches for the list.
        unsafe { launch_list(list, count.into(), flags, false) }
    }
);
