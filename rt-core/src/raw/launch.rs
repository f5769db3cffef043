//! Kernel launches for raw queues.

use super::{Aql, Packet, Pm4};
use crate::{
    Arguments, Device, Error, Kernel, Module, RawArguments, Result, Shape,
    graph::{
        commands::{Encoder, Words},
        dispatch::Dispatch,
    },
    shared_memory::SharedMemory,
};
use alloc::vec::Vec;
use amdgpu_pm4::aql::{Fences, Header, KernelDispatch, PacketType};
use kfd::{Buffer, Placement};

/// A kernel, its shape and its arguments, laid out in memory that the GPU reads. It can be sent
/// any number of times, and keeps its module loaded.
///
/// As an AQL packet it starts after the packets before it, and sees what they wrote. PM4 orders
/// nothing: between two launches that depend on each other, put
/// [`CS_PARTIAL_FLUSH`](super::pm4::Event::CS_PARTIAL_FLUSH) and [`Acquire`](super::Acquire).
pub struct Launch {
    dispatch: Dispatch,
    /// The arguments, and then the AQL packet, which a kernel may read under PM4 too (C4).
    memory: Buffer,
    module: Module,
}

impl Launch {
    /// Checks the shape and the arguments. A kernel that needs scratch, or calls the host, needs a
    /// stream to serve it and is refused.
    pub fn new(kernel: &Kernel, shape: Shape, arguments: impl Arguments) -> Result<Self> {
        let device = kernel.module().device();
        // SAFETY: each value is a slice.
        let dispatch = arguments.with_bytes(|values| unsafe {
            Dispatch::new(device, &kernel.plan, &shape, RawArguments::Values(values))
        })?;
        if dispatch.wave_bytes > 0 || dispatch.is_bound() || kernel.plan.buffers_printf {
            return Err(Error::Unsupported(
                "the kernel needs scratch or may call the host, and only a stream serves those",
            ));
        }
        let bytes = dispatch.arguments.len() + size_of::<KernelDispatch>();
        let mut memory = Buffer::new(device.gpu()?, Placement::UncachedHost.data(), bytes)?;
        memory.initialize_bytes(&dispatch.arguments);
        let mut launch = Self { dispatch, memory, module: kernel.module().clone() };
        let packet = launch.packet(Fences::AGENT);
        launch.memory.initialize(launch.dispatch.arguments.len(), packet);
        Ok(launch)
    }

    /// Its AQL packet, for fences or a completion signal of the caller's own.
    pub fn packet(&self, fences: Fences) -> KernelDispatch {
        KernelDispatch {
            header: Header::new(PacketType::KernelDispatch, fences),
            kernarg_address: self.memory.address(),
            ..self.dispatch.packet
        }
    }

    fn check_device(&self, device: &Device) -> Result<()> {
        let elsewhere = Error::Invalid("the kernel was loaded on another device than the queue's");
        (self.module.device() == device).then_some(()).ok_or(elsewhere)
    }
}

impl Packet<Aql> for &Launch {
    fn encode_to(self, device: &Device, words: &mut Vec<u32>) -> Result<()> {
        self.check_device(device)?;
        self.packet(Fences::AGENT).encode_to(device, words)
    }
}

impl Packet<Pm4> for &Launch {
    fn encode_to(self, device: &Device, words: &mut Vec<u32>) -> Result<()> {
        self.check_device(device)?;
        let encoder = Encoder::new(device).ok_or(Error::Unsupported(
            "this GPU has several XCCs, and only AQL spreads a kernel over them",
        ))?;
        if !Encoder::can_run(&self.dispatch) {
            return Err(Error::Unsupported(
                "the kernel needs what only AQL gives it: its queue, a dispatch id, preloaded \
                 arguments or a partial block",
            ));
        }
        let (mut commands, arguments) = (Words::new(), self.memory.address());
        let packet = arguments + self.dispatch.arguments.len() as u64;
        encoder.dispatch(&mut commands, &self.dispatch, arguments, packet);
        words.extend(commands);
        Ok(())
    }
}
