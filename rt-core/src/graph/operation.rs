//! What a node does.

use super::dispatch::Dispatch;
use crate::{Arguments, Device, Grid, Kernel, Module, RawArguments, Result, Shape, Stream};
use alloc::{boxed::Box, sync::Arc};

type Function = dyn Fn(&Stream) -> Result<()> + Send + Sync;

/// The work of one node. All of it is checked when it is made. A clone is cheap.
#[derive(Clone)]
pub struct Operation(Arc<Prepared>);

struct Prepared {
    work: Work,
    device: Option<Device>,
    /// Holds the kernel's code.
    module: Option<Module>,
}

#[expect(clippy::large_enum_variant, reason = "nearly every operation is a dispatch")]
pub(super) enum Work {
    Nothing,
    /// One packet, which is built in advance.
    Dispatch(Dispatch),
    /// Anything else, which each replay gives to a stream.
    Enqueue {
        function: Box<Function>,
        /// Whether it may wait for something that another node brings about.
        waits: bool,
        arguments: Box<[u8]>,
    },
}

impl Operation {
    pub(super) fn new(work: Work, device: Option<&Device>, module: Option<&Module>) -> Self {
        Self(Arc::new(Prepared { work, device: device.cloned(), module: module.cloned() }))
    }

    /// Does nothing, and costs a replay nothing. It joins edges.
    pub fn empty() -> Self {
        Self::new(Work::Nothing, None, None)
    }

    /// Launches a kernel, on the device that it is loaded on. The arguments are copied, and the
    /// device's [stack limit](Device::stack_limit) is read, now.
    ///
    /// # Safety
    ///
    /// As for [`Stream::launch`], at every replay. The operation keeps the kernel's module, but not
    /// the memory that the arguments point to.
    pub unsafe fn kernel(kernel: &Kernel, shape: Shape, arguments: impl Arguments) -> Result<Self> {
        // SAFETY: passed on to the caller.
        arguments.with_bytes(|values| unsafe {
            Self::kernel_raw(kernel, &shape, RawArguments::Values(values))
        })
    }

    /// [`kernel`](Self::kernel), with arguments in any of the forms that C has.
    ///
    /// # Safety
    ///
    /// As for [`kernel`](Self::kernel), and the arguments are as their form describes.
    pub unsafe fn kernel_raw(
        kernel: &Kernel,
        shape: &Shape,
        arguments: RawArguments,
    ) -> Result<Self> {
        let module = kernel.module();
        // SAFETY: passed on to the caller.
        unsafe {
            // Its text is printed by the launch, which waits for it (H5).
            if kernel.plan.buffers_printf {
                return Self::launched(kernel, shape, arguments, |grid| {
                    grid.stream.launch_raw(grid.kernel, &grid.shape, grid.arguments)
                });
            }
            let dispatch = Dispatch::new(module.device(), &kernel.plan, shape, arguments)?;
            Ok(Self::new(Work::Dispatch(dispatch), Some(module.device()), Some(module)))
        }
    }

    /// Launches a kernel as [`Stream::launch_cooperative`] does.
    ///
    /// # Safety
    ///
    /// As for [`kernel_raw`](Self::kernel_raw).
    pub unsafe fn cooperative_raw(
        kernel: &Kernel,
        shape: &Shape,
        arguments: RawArguments,
    ) -> Result<Self> {
        let stream = &kernel.module().device().null_stream();
        // SAFETY: passed on to the caller.
        unsafe {
            Grid { stream, kernel, shape: *shape, arguments }.check_cooperative(1)?;
            Self::launched(kernel, shape, arguments, |grid| Grid::launch_together(&[grid]))
        }
    }

    /// A kernel that is more than one packet.
    unsafe fn launched(
        kernel: &Kernel,
        &shape: &Shape,
        arguments: RawArguments,
        launch: fn(Grid) -> Result<()>,
    ) -> Result<Self> {
        let module = kernel.module();
        // SAFETY: passed on to the caller.
        let checked = unsafe { Dispatch::new(module.device(), &kernel.plan, &shape, arguments) }?;
        let arguments = Box::<[u8]>::from(checked.explicit_arguments());
        let (kernel, packed) = (module.kernel(kernel.metadata().name())?, arguments.clone());
        let function = Box::new(move |stream: &Stream| {
            launch(Grid {
                stream,
                kernel: &kernel,
                shape,
                arguments: RawArguments::Packed(&packed),
            })
        });
        let work = Work::Enqueue { function, waits: false, arguments };
        Ok(Self::new(work, Some(module.device()), None))
    }

    /// Calls a host function as [`Stream::call`] does, unless a GPU has failed.
    pub fn call(function: impl Fn() + Send + Sync + 'static) -> Self {
        let function = Arc::new(function);
        Self::on_stream(None, move |stream| {
            let function = function.clone();
            stream.call(move |status| status.map_or((), |()| function()))
        })
    }

    /// Any other work. Each [launch](super::Executable::launch) calls `function` to put it in a
    /// stream that has the earlier nodes' work. That is the launch's own stream, unless `device` is
    /// another than the stream's.
    pub fn on_stream(
        device: Option<&Device>,
        function: impl Fn(&Stream) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::enqueued(device, Box::new(function), false)
    }

    /// [`on_stream`](Self::on_stream), for work such as [`Stream::wait_value`] that holds the stream
    /// until something happens. All that need not follow it goes first, and so can be that thing.
    pub fn waiting_on_stream(
        device: Option<&Device>,
        function: impl Fn(&Stream) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::enqueued(device, Box::new(function), true)
    }

    fn enqueued(device: Option<&Device>, function: Box<Function>, waits: bool) -> Self {
        Self::new(Work::Enqueue { function, waits, arguments: Box::default() }, device, None)
    }

    /// The device that it must run on, if any.
    pub fn device(&self) -> Option<&Device> {
        self.0.device.as_ref()
    }

    /// A kernel's arguments, as [`RawArguments::Packed`] takes them.
    pub fn arguments(&self) -> &[u8] {
        match self.work() {
            Work::Nothing => &[],
            Work::Dispatch(dispatch) => dispatch.explicit_arguments(),
            Work::Enqueue { arguments, .. } => arguments,
        }
    }

    pub(super) fn work(&self) -> &Work {
        &self.0.work
    }

    pub(super) fn dispatch(&self) -> Option<&Dispatch> {
        if let Work::Dispatch(dispatch) = self.work() { Some(dispatch) } else { None }
    }

    /// Whether a schedule that was made for `other` serves for this.
    pub(super) fn is_scheduled_like(&self, other: &Self) -> bool {
        use Work::*;
        self.device() == other.device()
            && match (self.work(), other.work()) {
                (Nothing, Nothing) | (Dispatch(_), Dispatch(_)) => true,
                (Enqueue { waits, .. }, Enqueue { waits: other, .. }) => waits == other,
                _ => false,
            }
    }

    /// Drops it, unless that might wait for a GPU: a function may own anything, and unloading a
    /// module waits.
    pub(super) fn unless_quick_to_drop(self) -> Option<Self> {
        let last = Arc::into_inner(self.0)?;
        let may_wait = matches!(last.work, Work::Enqueue { .. })
            || last.module.as_ref().is_some_and(Module::is_last);
        may_wait.then(|| Self(Arc::new(last)))
    }
}
