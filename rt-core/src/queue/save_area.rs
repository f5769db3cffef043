//! Where a queue's waves are saved when it is preempted. The driver checks its size to the byte
//! (Q5; linux: kfd_queue.c).

use crate::{Result, generation::Generation, shared_memory::SharedMemory};
use alloc::sync::Arc;
use amdgpu_pm4::{Family, GpuAddress};
use kfd::{
    Buffer, Gpu, PAGE_SIZE, Placement, SaveArea, topology::Node, uapi::ContextSaveAreaHeader,
};

const SGPR_AND_HWREG_BYTES_PER_CU: u32 = 0x5000;
const DEBUG_BYTES_PER_WAVE: u32 = 32;
const DEBUG_ALIGNMENT: u32 = 64;
const GFX9_WAVES_PER_CU: u32 = 40;
const GFX9_WAVES_PER_ENGINE: u32 = 512;
const RDNA_WAVES_PER_CU: u32 = 32;
const GFX10_MAX_CONTROL_STACK: u32 = 0x7000;

/// The sizes for one XCC.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    control_stack: u32,
    size: u32,
    debug: u32,
    xccs: u32,
}

/// The layouts that the driver may expect, likeliest first.
pub(super) fn layouts(node: &Node, generation: &Generation) -> impl Iterator<Item = Layout> {
    let page = |bytes: u32| bytes.next_multiple_of(PAGE_SIZE as u32);
    let xccs = node.num_xcc;
    let (cus, engines) = (node.compute_units() / xccs, node.shader_engines() / xccs);
    let (waves, stack_bytes_per_wave) = match generation.family {
        Family::Gfx9 => ((GFX9_WAVES_PER_CU * cus).min(GFX9_WAVES_PER_ENGINE * engines), 8),
        _ => (RDNA_WAVES_PER_CU * cus, 12),
    };
    let mut control_stack =
        page(size_of::<ContextSaveAreaHeader>() as u32 + 8 + waves * stack_bytes_per_wave);
    if generation.family == Family::Gfx10 {
        control_stack = control_stack.min(GFX10_MAX_CONTROL_STACK);
    }
    let debug = (waves * DEBUG_BYTES_PER_WAVE).next_multiple_of(DEBUG_ALIGNMENT);
    let other_bytes_per_cu = SGPR_AND_HWREG_BYTES_PER_CU + node.lds_size_in_kb * 1024;

    let published =
        Layout { control_stack: node.ctl_stack_size, size: node.cwsr_size, debug, xccs };
    let published = (node.cwsr_size != 0).then_some(published);
    let computed = generation.vgpr_bytes_per_cu.iter().filter(move |_| published.is_none());
    published.into_iter().chain(computed.map(move |vgprs| {
        let size = control_stack + page(cus * (vgprs + other_bytes_per_cu));
        Layout { control_stack, size, debug, xccs }
    }))
}

impl Layout {
    /// The headers say where the driver reports the queue's errors (Q6).
    pub fn allocate(
        self,
        gpu: &Arc<Gpu>,
        error_word: GpuAddress,
        event: &kfd::Event,
    ) -> Result<SaveArea> {
        let Self { control_stack, size, debug, xccs } = self;
        let len = (size + debug) as usize * xccs as usize;
        let mut buffer = Buffer::new(gpu, Placement::Host.executable(), len)?;
        for xcc in 0..xccs {
            let header = ContextSaveAreaHeader {
                debug_offset: (xccs - xcc) * size,
                debug_size: debug * xccs,
                err_payload_addr: error_word.get(),
                err_event_id: event.id(),
                ..Default::default()
            };
            buffer.initialize(xcc as usize * size as usize, header);
        }
        Ok(SaveArea { buffer, size, control_stack_size: control_stack })
    }
}
