//! Turning an AQL dispatch packet and its kernel descriptor into registers (C4, C5, Q16).

use super::{Port, Step, blame, launch::Launch, reject, scratch::ScratchFields};
use crate::driver::{LDS_APERTURE, SCRATCH_APERTURE};
use crate::{DispatchRecord, Record, Rule};
use amdgpu_pm4::{aql::KernelDispatch, descriptor::KernelDescriptor};
use kfd::uapi::*;
use sim_isa::{AccessKind, Apertures, Dispatch, Scratch, WaveSize};

/// Bounds what a trace copies of a kernel's arguments.
const MOST_KERNARG_BYTES: u32 = 64 << 10;

/// A dispatch packet that firmware has accepted.
pub(super) struct Kernel {
    packet: KernelDispatch,
    pub descriptor: KernelDescriptor,
}

/// Where firmware found a packet.
pub(super) struct Origin {
    pub queue: u64,
    pub packet: u64,
    pub index: u64,
}

impl Kernel {
    pub fn accept(port: &mut Port, packet: KernelDispatch) -> Step<Self> {
        let object = packet.kernel_object;
        if packet.dimensions() == 0 {
            let why = "the dispatch has no dimensions";
            return reject(Rule::Q16, EC_QUEUE_PACKET_DISPATCH_DIM_INVALID, why);
        }
        if object.is_null() || !object.is_aligned(KernelDescriptor::ALIGNMENT) {
            let why = format!("the kernel object {object} is null or not 64-aligned");
            return reject(Rule::C4, EC_QUEUE_PACKET_DISPATCH_CODE_INVALID, why);
        }
        let descriptor: KernelDescriptor =
            port.bus.get(object.get()).map_err(blame(Rule::M2, "the kernel descriptor"))?;
        let entry = descriptor.entry(object);
        if !entry.is_aligned(KernelDescriptor::ENTRY_ALIGNMENT) {
            let why = format!("the entry {entry} is not 256-aligned");
            return reject(Rule::C4, EC_QUEUE_PACKET_DISPATCH_CODE_INVALID, why);
        }
        let kernel = Self { packet, descriptor };
        kernel.check_registers(port)?;
        kernel.check_segments(port);
        Ok(kernel)
    }

    /// A workgroup's registers must fit one CU or, in WGP mode, two.
    fn check_registers(&self, port: &Port) -> Step {
        let (chip, rsrc1) = (port.chip, self.descriptor.compute_pgm_rsrc1);
        let lanes = self.descriptor.wave_size();
        let items: u64 = self.packet.workgroup_size.iter().map(|&size| u64::from(size)).product();
        let vgprs = rsrc1.vgprs(chip.packets(), lanes);
        let cus = if !chip.is_cdna() && rsrc1.wgp_mode() { 2 } else { 1 };
        let bytes = items.next_multiple_of(lanes.into()) * u64::from(vgprs) * 4;
        if items <= 1024 && bytes > u64::from(cus * chip.vgpr_kib_per_cu) << 10 {
            let why = format!("{items} work-items with {vgprs} VGPRs do not fit a compute unit");
            return reject(Rule::Q16, EC_QUEUE_PACKET_DISPATCH_REGISTER_INVALID, why);
        }
        Ok(())
    }

    fn check_segments(&self, port: &mut Port) {
        let Self { packet, descriptor } = self;
        let dynamic_stack = descriptor.kernel_code_properties.uses_dynamic_stack();
        let stack = descriptor.private_segment_fixed_size.max(dynamic_stack.into());
        for (segment, given, needed) in [
            ("LDS", packet.group_segment_size, descriptor.group_segment_fixed_size),
            ("private memory", packet.private_segment_size, stack),
        ] {
            if given < needed {
                let why = format!("the packet gives {given} bytes of {segment}, not {needed}");
                port.imprudent(Rule::C5, why);
            }
        }
        let kernarg = packet.kernarg_address;
        if descriptor.kernarg_size == 0 {
            return;
        }
        let last = kernarg.get().wrapping_add(u64::from(descriptor.kernarg_size) - 1);
        if !kernarg.is_aligned(16) || port.bus.get::<u8>(last).is_err() {
            let why = format!("the kernargs at {kernarg} are not 16-aligned, or not all mapped");
            port.imprudent(Rule::C5, why);
        }
        match port.bus.buffer(kernarg.get()) {
            Some(buffer) if !buffer.is_vram() && !buffer.has(KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED) => {
                port.imprudent(Rule::M9, format!("the kernargs at {kernarg} are not UNCACHED"));
            }
            // Instinct parts need only a read back, which no device sees.
            Some(buffer)
                if buffer.is_vram()
                    && buffer.has(KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC)
                    && !(port.shaders.hdp_flushed
                        || port.chip.is_cdna()
                        || port.bus.config.apu) =>
            {
                let why =
                    format!("the kernargs at {kernarg} are in VRAM, but HDP is never flushed");
                port.imprudent(Rule::M10, why);
            }
            _ => {}
        }
    }

    /// The scratch that each wave needs.
    pub fn wave_bytes(&self) -> u64 {
        u64::from(self.packet.private_segment_size) * u64::from(self.descriptor.wave_size())
    }

    pub fn launch(
        &self,
        port: &mut Port,
        origin: &Origin,
        scratch: &ScratchFields,
    ) -> Step<Launch> {
        let Self { packet, descriptor } = self;
        let mut entry = descriptor.entry(packet.kernel_object).get();
        port.check_code(entry, packet.kernel_object.get())?;
        let mut sgprs = self.user_sgprs(port, origin, scratch);
        // Older firmware ignores preloading, and the kernel's first 256 bytes then do it (C7).
        // LLVM 19 puts a trap there instead, so its kernels are for the newer firmware alone.
        const S_TRAP_2: u32 = 0xbf92_0002;
        let preload = descriptor.kernarg_preload;
        if port.chip.is_cdna()
            && preload.length() > 0
            && (!port.harsh.one_in(2) || port.bus.get(entry).ok() == Some(S_TRAP_2))
        {
            for word in preload.offset()..preload.offset() + preload.length() {
                let address = packet.kernarg_address.get().wrapping_add(4 * u64::from(word));
                sgprs.push(port.bus.get(address).map_err(blame(Rule::C7, "the kernargs"))?);
            }
            entry += KernelDescriptor::PRELOAD_ENTRY_OFFSET;
        }
        let ring = scratch.ring(port);
        let dispatch = Dispatch {
            entry,
            rsrc1: descriptor.compute_pgm_rsrc1.0,
            rsrc2: descriptor.compute_pgm_rsrc2.0,
            rsrc3: descriptor.compute_pgm_rsrc3.0,
            wave_size: if descriptor.wave_size() == 32 {
                WaveSize::Wave32
            } else {
                WaveSize::Wave64
            },
            user_sgprs: std::array::from_fn(|index| sgprs.get(index).copied().unwrap_or_default()),
            workgroup_size: packet.workgroup_size.map(u32::from),
            grid_size: packet.grid_size,
            lds_bytes: packet.group_segment_size,
            scratch: Scratch { base: scratch.base, wave_bytes: ring.wave_bytes as u32 },
            packet_index: (origin.index % (port.ring.bytes / 64)) as u32,
            ..blank_dispatch(port)
        };
        if port.journal.tracing {
            let address = packet.kernarg_address.get();
            let mut kernarg = vec![0; descriptor.kernarg_size.min(MOST_KERNARG_BYTES) as usize];
            // Missing arguments have been reported, and are traced as zeros.
            _ = port.bus.read(address, &mut kernarg, AccessKind::Read);
            let record = DispatchRecord {
                private_bytes: packet.private_segment_size,
                kernarg,
                kernarg_flags: port.bus.buffer(address).map(|buffer| buffer.flags),
                ..describe(port, &dispatch)
            };
            port.journal.record(|| Record::Dispatch(Box::new(record)));
        }
        let slots = match self.wave_bytes() {
            0 => 0,
            _ => (ring.waves * port.chip.scratch_partitions()).max(1),
        };
        Launch::new(port, dispatch, [0; 3], slots)
    }

    fn user_sgprs(&self, port: &Port, origin: &Origin, scratch: &ScratchFields) -> Vec<u32> {
        let wants = self.descriptor.kernel_code_properties;
        let pair = |value: u64| [value as u32, (value >> 32) as u32];
        let mut resource = scratch.descriptor;
        if !port.chip.is_cdna() {
            // Firmware sets INDEX_STRIDE to suit the wave (ROCr: FillBufRsrcWord3_Gfx10).
            resource[3] |= (self.descriptor.wave_size().ilog2() - 3) << 21;
        }
        let offered: [(bool, &[u32]); 7] = [
            (wants.enable_sgpr_private_segment_buffer(), &resource),
            (wants.enable_sgpr_dispatch_ptr(), &pair(origin.packet)),
            (wants.enable_sgpr_queue_ptr(), &pair(origin.queue)),
            (wants.enable_sgpr_kernarg_segment_ptr(), &pair(self.packet.kernarg_address.get())),
            (wants.enable_sgpr_dispatch_id(), &pair(origin.index)),
            (wants.enable_sgpr_flat_scratch_init(), &pair(scratch.base)),
            (wants.enable_sgpr_private_segment_size(), &[self.packet.private_segment_size]),
        ];
        offered
            .iter()
            .filter(|(wanted, _)| *wanted)
            .flat_map(|(_, words)| *words)
            .copied()
            .collect()
    }
}

/// The registers that come from the queue and the process, with the rest zero.
pub(super) fn blank_dispatch(port: &Port) -> Dispatch {
    Dispatch {
        arch: port.chip.arch,
        entry: 0,
        rsrc1: 0,
        rsrc2: 0,
        rsrc3: 0,
        wave_size: WaveSize::Wave64,
        user_sgprs: [0; 32],
        workgroup_size: [0; 3],
        grid_size: [0; 3],
        lds_bytes: 0,
        scratch: Scratch::default(),
        apertures: Apertures { shared: LDS_APERTURE, private: SCRATCH_APERTURE },
        trap_handler: port.shaders.trap_handler,
        doorbell_id: port.ring.doorbell,
        packet_index: 0,
    }
}

/// As much of a launch's record as its registers give.
pub(super) fn describe(port: &mut Port, dispatch: &Dispatch) -> DispatchRecord {
    DispatchRecord {
        gpu: port.bus.gpu,
        queue: port.ring.queue,
        kernel: port.kernel_name(port.at.kernel.unwrap_or_default()),
        grid: dispatch.grid_size,
        workgroup: dispatch.workgroup_size,
        lds_bytes: dispatch.lds_bytes,
        private_bytes: 0,
        kernarg: Vec::new(),
        kernarg_flags: None,
    }
}
