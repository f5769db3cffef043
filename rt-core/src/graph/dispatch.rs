//! A kernel launch with everything worked out but where it will lie.

use crate::{
    Device, RawArguments, Result, Shape, Stream,
    code::{CodeObject, Hidden as Kind},
    copy::Transfer,
    module::{Hidden, Plan},
    queue::scratch::Demand,
    schedule::Job,
};
use alloc::{boxed::Box, sync::Arc, vec};
use amdgpu_pm4::{
    GpuAddress,
    aql::{Fences, KernelDispatch},
    descriptor::KernelDescriptor,
};
use core::ptr::NonNull;

/// The hidden arguments that belong to the queue that a kernel runs on.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Binding {
    pub queue: GpuAddress,
    pub hostcalls: GpuAddress,
}

#[derive(PartialEq, Eq)]
pub(crate) struct Dispatch {
    /// Lacks its fences and the address of its arguments.
    pub packet: KernelDispatch,
    pub descriptor: KernelDescriptor,
    /// The whole segment, but for the [`Binding`].
    pub arguments: Box<[u8]>,
    explicit_bytes: usize,
    pub alignment: usize,
    queue_offset: Option<u32>,
    hostcalls_offset: Option<u32>,
    pub reads_host: bool,
    /// Its scratch, for each wave.
    pub wave_bytes: u64,
    pub shape: Shape,
    code: Code,
    /// What it does, if it is a copy or a fill.
    pub transfer: Option<Box<Transfer>>,
}

/// A kernel's code object, and its place there.
struct Code(Arc<CodeObject>, usize);

impl PartialEq for Code {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) && self.1 == other.1
    }
}

impl Eq for Code {}

impl Dispatch {
    /// # Safety
    ///
    /// The arguments are as their form describes.
    pub unsafe fn new(
        device: &Device,
        plan: &Plan,
        shape: &Shape,
        given: RawArguments,
    ) -> Result<Self> {
        let (grid, services) = (plan.check(shape)?, plan.services(device)?);
        let mut hidden = Hidden::new(device.gpu()?, GpuAddress::NULL);
        hidden.heap = services.heap;
        let mut arguments = vec![0; plan.need.argument_bytes()].into_boxed_slice();
        let to = NonNull::from(&mut *arguments).cast();
        // SAFETY: the box has room for the kernel's arguments, and the caller vouches for those.
        unsafe {
            hidden.write(shape, &plan.hidden, to);
            given.write(plan, to).map_err(|problem| plan.refuse(problem))?;
        }

        let kernel = plan.metadata();
        let offset = |kind| {
            let mut all = kernel.hidden_arguments.iter();
            all.find(|argument| argument.kind == kind).map(|argument| argument.offset)
        };
        Ok(Self {
            packet: KernelDispatch {
                private_segment_size: services.private_bytes,
                ..plan.packet(shape, grid, GpuAddress::NULL, Fences::NONE)
            },
            descriptor: kernel.descriptor,
            arguments,
            explicit_bytes: plan.argument_bytes(),
            alignment: plan.need.alignment(),
            queue_offset: offset(Kind::QueuePointer),
            hostcalls_offset: offset(Kind::HostcallBuffer),
            reads_host: plan.reads_host,
            wave_bytes: plan.wave_bytes(services.private_bytes),
            shape: *shape,
            code: Code(plan.object.clone(), plan.index),
            transfer: None,
        })
    }

    pub fn job<'a>(&'a self, stream: &'a Stream) -> Job<'a> {
        let kernel = Some((&self.code.0, self.code.1, &self.shape));
        Job { kernel, transfer: self.transfer.as_deref(), in_graph: true, ..Job::on(stream) }
    }

    pub fn explicit_arguments(&self) -> &[u8] {
        &self.arguments[..self.explicit_bytes]
    }

    pub fn calls_host(&self) -> bool {
        self.hostcalls_offset.is_some()
    }

    /// Whether its arguments depend on the [`Binding`].
    pub fn is_bound(&self) -> bool {
        self.calls_host() || self.queue_offset.is_some()
    }

    /// Fills in the start of `to` with the whole segment.
    pub fn write_arguments(&self, to: &mut [u8], binding: Binding) {
        to[..self.arguments.len()].copy_from_slice(&self.arguments);
        let bound =
            [(self.queue_offset, binding.queue), (self.hostcalls_offset, binding.hostcalls)];
        for (offset, address) in bound {
            if let Some(offset) = offset {
                to[offset as usize..][..8].copy_from_slice(&address.get().to_le_bytes());
            }
        }
    }

    /// The scratch that it needs as the packet at `position`.
    pub fn demand(&self, position: u64) -> Demand {
        Demand {
            position,
            wave_bytes: self.wave_bytes,
            waves_per_group: (self.shape.block_threads() as u32)
                .div_ceil(self.descriptor.wave_size()),
            groups: self.shape.block_count(),
            resident: false,
        }
    }
}
