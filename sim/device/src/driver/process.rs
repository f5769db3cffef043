//! A process's state, and the ioctls that set it up (linux: kfd_chardev.c, kfd_process.c).

use super::{Answer, Call, Events, ProcessId, memory::Allocation, queue::Queue, refuse};
use crate::engine::Shaders;
use crate::memory::{Buffer, Caches, SparseFile, Svm, Vm};
use crate::topology::gpu_id;
use crate::{Client, FileId, Rule};
use kfd::{Errno, uapi::*};
use sim_isa::TrapHandler;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

// linux: kfd_init_apertures_v9.
pub(crate) const LDS_APERTURE: u64 = 1 << 48;
pub(crate) const SCRATCH_APERTURE: u64 = 2 << 48;
pub(super) const GPUVM_APERTURE: Range<u64> = 1 << 16..1 << 47;

pub(crate) struct Process {
    pub(super) id: ProcessId,
    pub client: Arc<dyn Client>,
    pub(super) checks_mmap: bool,
    pub(super) kfd: Option<Arc<SparseFile>>,
    /// One for each GPU, once `/dev/kfd` is open.
    pub(super) contexts: Vec<Context>,
    pub(super) allocations: BTreeMap<u64, Allocation>,
    pub(super) last_handle: u32,
    pub(super) queues: BTreeMap<u32, Queue>,
    pub events: Events,
    pub(super) svm: Svm,
    pub(super) runtime_enabled: bool,
    pub(super) injector: super::faults::Injector,
}

/// A process's state on one GPU.
pub(super) struct Context {
    /// The file whose address space was acquired.
    pub render: Option<FileId>,
    pub has_policy: bool,
    pub vm: Vm,
    pub caches: Option<Caches>,
    pub shaders: Shaders,
    pub doorbells: Arc<Buffer>,
    pub mmio: Arc<Buffer>,
    /// After a page fault or a reset, no queue runs again.
    pub evicted: bool,
}

impl Context {
    pub fn new(doorbells: Arc<Buffer>, mmio: Arc<Buffer>, has_caches: bool) -> Self {
        Self {
            render: None,
            has_policy: false,
            vm: Vm::default(),
            caches: has_caches.then(Caches::default),
            shaders: Shaders::default(),
            doorbells,
            mmio,
            evicted: false,
        }
    }
}

impl Process {
    pub(super) fn new(id: ProcessId, client: Arc<dyn Client>, checks_mmap: bool) -> Self {
        Self {
            id,
            client,
            checks_mmap,
            kfd: None,
            contexts: Vec::new(),
            allocations: BTreeMap::new(),
            last_handle: 0,
            queues: BTreeMap::new(),
            events: Events::default(),
            svm: Svm::default(),
            runtime_enabled: false,
            injector: Default::default(),
        }
    }
}

impl Call<'_> {
    pub(super) fn get_version(&mut self, args: &mut GetVersionArgs) -> Answer {
        args.major_version = KFD_IOCTL_MAJOR_VERSION;
        args.minor_version = self.common.config.driver_minor;
        Ok(())
    }

    pub(super) fn get_apertures(&mut self, args: &mut GetProcessAperturesNewArgs) -> Answer {
        let (room, gpus) = (args.num_of_nodes as usize, self.process.contexts.len());
        if room > gpus + 1 {
            let why = format!("room for {room} nodes is more than the topology has");
            return refuse(Rule::K7, Errno::EINVAL, why);
        }
        let apertures = |gpu| ProcessDeviceApertures {
            lds_base: LDS_APERTURE,
            lds_limit: LDS_APERTURE | 0xffff_ffff,
            scratch_base: SCRATCH_APERTURE,
            scratch_limit: SCRATCH_APERTURE | 0xffff_ffff,
            gpuvm_base: GPUVM_APERTURE.start,
            gpuvm_limit: GPUVM_APERTURE.end - 1,
            gpu_id: gpu_id(gpu),
            pad: 0,
        };
        let list: Vec<_> = (0..gpus.min(room)).map(apertures).collect();
        args.num_of_nodes = if room == 0 { gpus } else { list.len() } as u32;
        Ok(self.client().put(args.kfd_process_device_apertures_ptr, &*list)?)
    }

    pub(super) fn acquire_vm(&mut self, args: &mut AcquireVmArgs) -> Answer {
        let gpu = self.gpu(args.gpu_id)?;
        let file = self.client().file(args.drm_fd as i32);
        let context = &mut self.process.contexts[gpu];
        match context.render {
            Some(_) if context.render == file => return Ok(()),
            Some(_) => return refuse(Rule::K2, Errno::EBUSY, "another render file was acquired"),
            None => {}
        }
        match file.and_then(|file| self.common.render(file).ok()) {
            Some(render) if render.gpu == gpu && render.acquired => {
                refuse(Rule::K3, Errno::EINVAL, "another process acquired this render file")
            }
            Some(render) if render.gpu == gpu => {
                render.acquired = true;
                context.render = file;
                Ok(())
            }
            _ => {
                let why = format!("descriptor {} is not GPU {gpu}'s render node", args.drm_fd);
                refuse(Rule::K1, Errno::EINVAL, why)
            }
        }
    }

    pub(super) fn set_memory_policy(&mut self, args: &mut SetMemoryPolicyArgs) -> Answer {
        let policies = [args.default_policy, args.alternate_policy];
        if policies.iter().any(|&policy| policy > KFD_IOC_CACHE_POLICY_NONCOHERENT) {
            return refuse(Rule::K7, Errno::EINVAL, format!("unknown policy in {policies:?}"));
        }
        let gpu = self.bound_gpu(args.gpu_id, Errno::ESRCH)?;
        self.process.contexts[gpu].has_policy = true;
        if policies != [KFD_IOC_CACHE_POLICY_NONCOHERENT, KFD_IOC_CACHE_POLICY_COHERENT] {
            self.imprudent(
                Rule::K7,
                "the policies are not default NONCOHERENT, alternate COHERENT",
            );
        }
        Ok(())
    }

    pub(super) fn runtime_enable(&mut self, args: &mut RuntimeEnableArgs) -> Answer {
        let enable = args.mode_mask & KFD_RUNTIME_ENABLE_MODE_ENABLE_MASK != 0;
        if enable && self.process.runtime_enabled {
            return refuse(Rule::K8, Errno::EBUSY, "the runtime is enabled already");
        }
        if enable && !self.process.queues.is_empty() {
            return refuse(Rule::K8, Errno::EEXIST, "a queue exists already");
        }
        self.process.runtime_enabled = enable;
        Ok(())
    }

    pub(super) fn set_xnack_mode(&mut self, args: &mut SetXnackModeArgs) -> Answer {
        if args.xnack_enabled < 0 {
            args.xnack_enabled = self.process.svm.xnack.into();
            return Ok(());
        }
        if !self.process.queues.is_empty() {
            return refuse(Rule::M14, Errno::EBUSY, "a queue exists already");
        }
        let enable = args.xnack_enabled != 0;
        if enable && !self.common.config.gpus.iter().all(|gpu| gpu.chip().is_cdna()) {
            return Err(Errno::EPERM.into());
        }
        self.process.svm.xnack = enable;
        Ok(())
    }

    /// linux: svm_range_unmap_from_cpu.
    pub fn forget_svm(&mut self, range: Range<u64>) {
        self.process.svm.ranges.remove(range);
    }

    pub(super) fn set_trap_handler(&mut self, args: &mut SetTrapHandlerArgs) -> Answer {
        let gpu = self.bound_gpu(args.gpu_id, Errno::ESRCH)?;
        let handler = TrapHandler { code: args.tba_addr, memory: args.tma_addr };
        self.process.contexts[gpu].shaders.trap_handler = (handler.code != 0).then_some(handler);
        Ok(())
    }

    /// From gfx9 on, hardware takes the address from each queue instead (S1).
    pub(super) fn set_scratch_backing_va(&mut self, args: &mut SetScratchBackingVaArgs) -> Answer {
        self.bound_gpu(args.gpu_id, Errno::ENODEV).map(drop)
    }

    /// From gfx9 on there are no tile tables.
    pub(super) fn get_tile_config(&mut self, args: &mut GetTileConfigArgs) -> Answer {
        let gpu = self.gpu(args.gpu_id)?;
        args.gb_addr_config = super::drm::address_config(self.common.config.gpus[gpu].chip());
        (args.num_tile_configs, args.num_macro_tile_configs) = (0, 0);
        (args.num_banks, args.num_ranks) = (0, 0);
        Ok(())
    }

    pub(super) fn get_clock_counters(&mut self, args: &mut GetClockCountersArgs) -> Answer {
        let clock = &self.common.clock;
        let chip = self.find_gpu(args.gpu_id).map(|gpu| self.common.config.gpus[gpu].chip());
        args.gpu_clock_counter = chip.map_or(0, |chip| clock.ticks(chip.counter_khz));
        args.system_clock_counter = clock.now().as_nanos() as u64;
        args.cpu_clock_counter = args.system_clock_counter;
        args.system_clock_freq = 1_000_000_000;
        Ok(())
    }
}
