//! Binding a GPU at its first use, and what it has from then on.

use super::Device;
use crate::{
    Result,
    module::Builtins,
    queue::{ComputeQueue, Queues, sdma::CopyEngines},
    runtime::name_conflict,
    shared_memory::SharedMemory,
    system::System,
};
use alloc::{boxed::Box, string::String, sync::Arc, vec::Vec};
use kfd::{Buffer, Gpu, Lazy, Mutex, Placement};

/// What a GPU has once it is in use. The queues are dropped before the memory that they use.
pub(crate) struct Active {
    pub copy_engines: Mutex<CopyEngines>,
    pub queues: Queues,
    pub builtins: Lazy<Builtins>,
    /// The state of the device library's `malloc` (H6).
    pub heap: Lazy<Buffer>,
    gpu: Arc<Gpu>,
}

impl Device {
    #[inline(always)]
    pub(crate) fn active(&self) -> Option<&Active> {
        self.state.active.get().map(|active| &**active)
    }

    /// Binds the GPU, if this is its first use.
    #[inline]
    pub(crate) fn activate(&self) -> Result<&Active> {
        self.state.active.get_or_make(|| self.bind()).map(|active| &**active)
    }

    #[cold]
    fn bind(&self) -> Result<Box<Active>> {
        let host = self.runtime.host();
        let gpu = Gpu::acquire(&self.runtime.0.driver, self.node(), self.render_node()?)
            .map_err(name_conflict)?;
        self.runtime.start_system(&gpu)?.admit(&gpu)?;
        // This step cannot be undone, so it comes last. A handler halts the wave, which would be a hang
        // if its report went nowhere.
        if self.runtime.hears_of_traps() {
            let code = self.generation().trap_handler;
            let mut handler = Buffer::new(&gpu, Placement::Host.executable(), code.len())?;
            handler.initialize_bytes(code);
            // SAFETY: the buffer holds this generation's handler.
            unsafe { gpu.set_trap_handler(handler) }?;
        }
        Ok(Box::new(Active {
            copy_engines: Mutex::new(host, CopyEngines::default()),
            queues: Queues::new(host),
            builtins: Lazy::new(host),
            heap: Lazy::new(host),
            gpu,
        }))
    }

    pub(crate) fn gpu(&self) -> Result<&Arc<Gpu>> {
        Ok(&self.activate()?.gpu)
    }

    pub(crate) fn system(&self) -> Result<&System> {
        self.runtime.start_system(self.gpu()?)
    }

    pub(crate) fn queues(&self) -> impl Iterator<Item = &ComputeQueue> {
        self.active().into_iter().flat_map(|active| active.queues.iter())
    }

    /// The names of the kernels that its queues are running or are about to run.
    pub(crate) fn kernels_in_flight(&self) -> Vec<String> {
        let descriptors: Vec<_> = self.queues().flat_map(ComputeQueue::kernels_in_flight).collect();
        let (registry, mut names) = (self.runtime.0.memory.lock(), Vec::<String>::new());
        for (object, offset) in
            descriptors.iter().filter_map(|address| registry.code_at(address.get()))
        {
            let kernel = object.kernels().iter().find(|kernel| kernel.descriptor_offset == offset);
            names.extend(
                kernel.map(|kernel| kernel.name().into()).filter(|name| !names.contains(name)),
            );
        }
        names
    }
}
