use crate::*;
use amdgpu_pm4::{Family::*, descriptor::*, queue::*, scratch::*};
use std::mem::offset_of;

macro_rules! assert_offsets {
    ($type:ty: $($($field:ident).+ = $offset:literal,)*) => {
        $(assert_eq!(offset_of!($type, $($field).+), $offset, stringify!($($field).+));)*
    };
}

#[test]
fn queue_and_signal_layouts() {
    assert_offsets! { AmdQueue:
        hsa_queue.base_address = 8, hsa_queue.doorbell_signal = 16, hsa_queue.size = 24,
        hsa_queue.id = 32, caps = 40, write_dispatch_id = 56, group_segment_aperture_base_hi = 64,
        private_segment_aperture_base_hi = 68, max_cu_id = 72, max_wave_id = 76,
        read_dispatch_id = 128, read_dispatch_id_field_base_byte_offset = 136,
        compute_tmpring_size = 140, scratch_resource_descriptor = 144,
        scratch_backing_memory_location = 160, scratch_backing_memory_byte_size = 168,
        scratch_wave64_lane_byte_size = 176, queue_properties = 180, queue_inactive_signal = 192,
    }
    assert_offsets! { AmdSignal:
        value = 8, event_mailbox_ptr = 16, event_id = 24, start_ts = 32, end_ts = 40, queue_ptr = 48,
    }
}

/// Clang's descriptor for a gfx1100 kernel, and what llvm-objdump makes of it.
#[test]
fn a_kernel_descriptor() {
    let words: [u32; 16] =
        [400, 0, 304, 0, 0x1180, 0, 0, 0, 0, 0, 0, 0x30, 0xe0af_0000, 0x9e, 0x408, 0];
    let kd: KernelDescriptor = zerocopy::transmute!(words);
    let (rsrc1, rsrc2) = (kd.compute_pgm_rsrc1, kd.compute_pgm_rsrc2);
    assert_eq!((kd.group_segment_fixed_size, kd.kernarg_size), (400, 304));
    assert_eq!((kd.entry(A), kd.wave_size(), rsrc1.vgprs(Gfx11, 32)), (A + 0x1180, 32, 8));
    assert_eq!((rsrc1.float_denorm_mode_32(), rsrc1.float_round_mode_32()), (3, 0));
    assert!(rsrc1.enable_dx10_clamp() && rsrc1.enable_ieee_mode() && !rsrc1.privileged());
    assert!(rsrc1.wgp_mode() && rsrc1.mem_ordered() && rsrc1.fwd_progress());
    assert!(rsrc2.enable_sgpr_workgroup_id_x() && !rsrc2.enable_sgpr_workgroup_id_y());
    assert_eq!((rsrc2.user_sgpr_count(), kd.compute_pgm_rsrc3.inst_pref_size_gfx11()), (15, 3));
    assert!(kd.kernel_code_properties.enable_sgpr_kernarg_segment_ptr());
    assert!(!kd.kernel_code_properties.uses_dynamic_stack());
}

#[test]
fn scratch() {
    let size = TmpringSize { waves: 512, wave_bytes: 2048 };
    let resource = ScratchResource { base: A, bytes_per_xcc: 1 << 20 };
    for (family, tmpring, most, word1, word3) in [
        (Gfx9, 0x2200, 8191 << 10, 0x8000_7f12, 0x00ea_4fac),
        (Gfx10, 0x2200, 8191 << 10, 0x8000_7f12, 0x2181_4fac),
        (Gfx11, 0x8200, 32_767 << 8, 0x4000_7f12, 0x2081_4fac),
        (Gfx12, 0x8200, 262_143 << 8, 0x4000_7f12, 0x2081_4fac),
    ] {
        assert_eq!(size.encode(family), Ok(tmpring));
        assert_eq!(TmpringSize::decode(tmpring, family), size);
        assert_eq!(TmpringSize::max_wave_bytes(family), most);
        assert!(too_wide(TmpringSize { wave_bytes: most + 1024, ..size }.encode(family)));
        assert!(too_wide(TmpringSize { waves: 4096, ..size }.encode(family)));
        assert!(misaligned(TmpringSize { wave_bytes: 100, ..size }.encode(family)));

        let words = [A0, word1, 1 << 20, word3];
        assert_eq!(resource.encode(family), Ok(words));
        assert_eq!(ScratchResource::decode(words), resource);
        assert!(too_wide(ScratchResource { bytes_per_xcc: 1 << 32, ..resource }.encode(family)));
    }
}
