//! A dispatch as PM4 commands: the registers that AQL's firmware would set (Q21), and the waits and
//! cache operations that it would do (Q22). The sequence is tinygrad's.

use super::{dispatch::Dispatch, layout::Order};
use crate::{Device, queue::pm4::acquire};
use amdgpu_pm4::{
    Family, GpuAddress,
    aql::Scope,
    pm4::{DispatchDirect, Event, Nop, SetRegisters, reg, reg::DispatchInitiator},
};

/// Room for the longest sequence.
pub(crate) type Words = heapless::Vec<u32, 64>;

/// Fields of `COMPUTE_PGM_RSRC1` and `COMPUTE_PGM_RSRC2` that compilers leave to firmware (LLVM:
/// AMDGPUUsage).
const PRIV: u32 = 1 << 20;
const TRAP_PRESENT: u32 = 1 << 6;
const LDS_SIZE_SHIFT: u32 = 15;

/// What a GPU's dispatches have in common.
#[derive(Clone, Copy)]
pub(crate) struct Encoder {
    family: Family,
    rsrc1: u32,
    rsrc2: u32,
    lds_unit: u32,
}

impl Encoder {
    /// None for a GPU with several XCCs, since a PM4 queue has only one of them (Q2).
    pub fn new(device: &Device) -> Option<Self> {
        let (node, family) = (device.node(), device.generation().family);
        let version = node.gfx_target_version;
        (node.num_xcc == 1).then_some(Self {
            family,
            // gfx11.0 can save only privileged waves (linux: `kfd_dbg_has_cwsr_workaround`).
            rsrc1: if version / 100 == 1100 { PRIV } else { 0 },
            // As kfdtest's dispatches do, so that faults reach the trap handler. gfx12 lacks the bit.
            rsrc2: if family == Family::Gfx12 { 0 } else { TRAP_PRESENT },
            lds_unit: if version / 100 == 905 { 1280 } else { 512 },
        })
    }

    /// Whether a kernel can do without all that only AQL's firmware gives it.
    pub fn can_run(dispatch: &Dispatch) -> bool {
        let wants = dispatch.descriptor.kernel_code_properties;
        let scratch_in_sgprs =
            wants.enable_sgpr_private_segment_buffer() || wants.enable_sgpr_flat_scratch_init();
        !(dispatch.is_bound()
            || wants.enable_sgpr_queue_ptr()
            || wants.enable_sgpr_dispatch_id()
            || (scratch_in_sgprs && dispatch.wave_bytes > 0)
            // Its first 256 bytes may be a trap (C7).
            || dispatch.descriptor.kernarg_preload.length() > 0
            || dispatch.shape.remainder != [0; 3])
    }

    /// What comes before a dispatch. The queue does it for the first of a batch.
    pub(super) fn barrier(&self, order: Order, scope: Scope) -> Words {
        let mut words = Words::new();
        if order == Order::Leads {
            words.extend(Event::CS_PARTIAL_FLUSH.encode().expect("it is a constant"));
        }
        if order != Order::First && scope != Scope::None {
            words.extend(acquire(self.family, scope).iter().copied());
        }
        words
    }

    /// Appends a dispatch whose arguments, and a copy of whose AQL packet, lie at these addresses.
    pub fn dispatch(
        &self,
        words: &mut Words,
        dispatch: &Dispatch,
        arguments: GpuAddress,
        packet: GpuAddress,
    ) {
        let Dispatch { descriptor, shape, .. } = dispatch;
        let wants = descriptor.kernel_code_properties;
        let pair = |address: GpuAddress| [address.low(), address.high()];
        // In the order of C4. A kernel that is given its scratch this way has none.
        let sgprs: [(bool, &[u32]); 5] = [
            (wants.enable_sgpr_private_segment_buffer(), &[0; 4]),
            (wants.enable_sgpr_dispatch_ptr(), &pair(packet)),
            (wants.enable_sgpr_kernarg_segment_ptr(), &pair(arguments)),
            (wants.enable_sgpr_flat_scratch_init(), &[0; 2]),
            (
                wants.enable_sgpr_private_segment_size(),
                &[dispatch.packet.private_segment_size.next_multiple_of(4)],
            ),
        ];
        let mut user_data = heapless::Vec::<u32, 16>::new();
        for (_, values) in sgprs.into_iter().filter(|&(is_wanted, _)| is_wanted) {
            user_data.extend(values.iter().copied());
        }

        // For gfx11, compilers count registers that the kernel never reads.
        let counted = descriptor.compute_pgm_rsrc2.user_sgpr_count() as usize;
        user_data.extend((user_data.len()..counted.min(user_data.capacity())).map(|_| 0));

        let entry = descriptor.entry(dispatch.packet.kernel_object);
        let lds = dispatch.packet.group_segment_size.div_ceil(self.lds_unit);
        let rsrc1 = descriptor.compute_pgm_rsrc1.0 | self.rsrc1;
        let rsrc2 = descriptor.compute_pgm_rsrc2.0 | self.rsrc2 | lds << LDS_SIZE_SHIFT;
        let [x, y, z] = shape.block;
        let registers: [(u32, &[u32]); 7] = [
            (reg::COMPUTE_PGM_LO, &pair(GpuAddress::new(entry.get() >> 8))),
            (reg::COMPUTE_PGM_RSRC1, &[rsrc1, rsrc2]),
            (reg::compute_pgm_rsrc3(self.family), &[descriptor.compute_pgm_rsrc3.0]),
            (reg::COMPUTE_RESTART_X, &[0; 3]),
            (reg::COMPUTE_USER_DATA_0, &user_data),
            (reg::COMPUTE_RESOURCE_LIMITS, &[0]),
            // The start, the workgroup's size, and two switches for counters.
            (reg::COMPUTE_START_X, &[0, 0, 0, x, y, z, 0, 0]),
        ];
        for (first, values) in registers.into_iter().filter(|(_, values)| !values.is_empty()) {
            words.extend(SetRegisters { first, values }.encode().expect("they are SH registers"));
        }

        let mut initiator =
            DispatchInitiator::COMPUTE_SHADER_EN | DispatchInitiator::FORCE_START_AT_000;
        initiator.set(DispatchInitiator::CS_W32_EN, descriptor.wave_size() == 32);
        words.extend(DispatchDirect { dimensions: shape.blocks, initiator }.encode());
    }
}

/// Lengthens a sequence with a packet that does nothing.
pub(super) fn pad(words: &mut Words, dwords: usize) {
    if dwords > words.len() {
        words.extend(Nop { dwords: dwords - words.len() }.encode().expect("it is short"));
    }
}
