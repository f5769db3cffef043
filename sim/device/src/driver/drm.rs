//! What a render node says about itself (linux: drm_ioctl.c, amdgpu_kms.c).

use super::{Answer, Call, process::GPUVM_APERTURE, unsupported};
use crate::{FileId, GpuConfig, chip::Chip, memory::Heap};
use kfd::{Errno, uapi::*};
use zerocopy::IntoBytes;

const SMALL_BAR_BYTES: u64 = 256 << 20;

/// A typical `GB_ADDR_CONFIG`, from which clients lay out tiled images.
pub(super) fn address_config(chip: &Chip) -> u32 {
    match chip.major() {
        9 => 0x2a11_4042,
        10 => 0x0000_0444,
        _ => 0x0000_0545,
    }
}

impl Call<'_> {
    pub(super) fn drm_version(&mut self, args: &mut DrmVersion) -> Answer {
        (args.version_major, args.version_minor, args.version_patchlevel) = (3, 61, 0);
        for (text, address, len) in [
            ("amdgpu", args.name, &mut args.name_len),
            ("20150101", args.date, &mut args.date_len),
            ("AMD GPU", args.desc, &mut args.desc_len),
        ] {
            if address != 0 {
                self.client().write(address, &text.as_bytes()[..text.len().min(*len as usize)])?;
            }
            *len = text.len() as u64;
        }
        Ok(())
    }

    /// A render node's client is never authenticated.
    pub(super) fn drm_client(&mut self, args: &mut DrmClient) -> Answer {
        if args.idx != 0 {
            return Err(Errno::EINVAL.into());
        }
        *args = DrmClient::default();
        Ok(())
    }

    pub(super) fn drm_capability(&mut self, args: &mut DrmGetCap) -> Answer {
        const DRM_CAP_PRIME: u64 = 5;
        const IMPORT_AND_EXPORT: u64 = 3;
        args.value = if args.capability == DRM_CAP_PRIME { IMPORT_AND_EXPORT } else { 0 };
        Ok(())
    }

    pub(super) fn amdgpu_info(&mut self, file: FileId, args: &mut AmdgpuInfo) -> Answer {
        let gpu = self.common.render(file)?.gpu;
        let config = &self.common.config.gpus[gpu];
        let (chip, vram, gtt) = (config.chip(), &self.common.vram[gpu], &self.common.gtt);
        let visible = if config.small_bar { SMALL_BAR_BYTES.min(vram.size) } else { vram.size };
        let heap = |heap: &Heap, size: u64| AmdgpuHeapInfo {
            total_heap_size: size,
            usable_heap_size: size,
            heap_usage: heap.used().min(size),
            max_allocation: size / 4 * 3,
        };
        let reply = |bytes: &[u8]| {
            let len = bytes.len().min(args.return_size as usize);
            Ok(self.client().write(args.return_pointer, &bytes[..len])?)
        };
        match args.query {
            AMDGPU_INFO_ACCEL_WORKING => reply(1u32.as_bytes()),
            AMDGPU_INFO_HW_IP_INFO if args.arguments[0] == AMDGPU_HW_IP_GFX => {
                reply(graphics_info(chip).as_bytes())
            }
            AMDGPU_INFO_HW_IP_COUNT => match args.arguments[0] {
                AMDGPU_HW_IP_GFX | AMDGPU_HW_IP_COMPUTE => reply(chip.xccs.as_bytes()),
                AMDGPU_HW_IP_DMA => reply((chip.sdma_engines + chip.xgmi_sdma_engines).as_bytes()),
                _ => Err(Errno::EINVAL.into()),
            },
            AMDGPU_INFO_TIMESTAMP => reply(self.common.clock.ticks(chip.counter_khz).as_bytes()),
            AMDGPU_INFO_VRAM_USAGE => reply(vram.used().as_bytes()),
            AMDGPU_INFO_GTT_USAGE => reply(gtt.used().as_bytes()),
            AMDGPU_INFO_VRAM_GTT => reply([vram.size, visible, gtt.size].as_bytes()),
            AMDGPU_INFO_MEMORY => {
                reply([heap(vram, vram.size), heap(vram, visible), heap(gtt, gtt.size)].as_bytes())
            }
            AMDGPU_INFO_DEV_INFO => reply(device_info(config).as_bytes()),
            // libdrm reads GB_ADDR_CONFIG, by its gfx6 offset on every generation.
            AMDGPU_INFO_READ_MMR_REG if args.arguments[..2] == [0x263e, 1] => {
                reply(address_config(chip).as_bytes())
            }
            query => unsupported(format!("query {query:#x} with {:#x}", args.arguments[0])),
        }
    }
}

fn graphics_info(chip: &Chip) -> AmdgpuInfoHwIp {
    let [major, minor, revision] = chip.gc;
    AmdgpuInfoHwIp {
        hw_ip_version_major: major,
        hw_ip_version_minor: minor,
        capabilities_flags: 0,
        ib_start_alignment: 32,
        ib_size_alignment: 32,
        available_rings: (!chip.is_cdna()).into(),
        ip_discovery_version: major << 16 | minor << 8 | revision,
    }
}

fn device_info(config: &GpuConfig) -> AmdgpuInfoDevice {
    let chip = config.chip();
    AmdgpuInfoDevice {
        device_id: chip.pci_device,
        external_rev: chip.external_revision,
        family: chip.family,
        num_shader_engines: chip.engines / chip.xccs,
        num_shader_arrays_per_engine: chip.arrays_per_engine,
        gpu_counter_freq: chip.counter_khz,
        max_engine_clock: u64::from(config.shader_mhz) * 1000,
        max_memory_clock: 1_250_000,
        cu_active_number: chip.cus,
        ids_flags: if config.apu { AMDGPU_IDS_FLAGS_FUSION.into() } else { 0 },
        virtual_address_offset: GPUVM_APERTURE.start,
        virtual_address_max: GPUVM_APERTURE.end,
        virtual_address_alignment: 4096,
        pte_fragment_size: 2 << 20,
        gart_page_size: 4096,
        vram_type: if chip.is_cdna() { AMDGPU_VRAM_TYPE_HBM } else { AMDGPU_VRAM_TYPE_GDDR6 },
        vram_bit_width: chip.vram_bits,
        wave_front_size: chip.wave_lanes(),
        num_cu_per_sh: chip.cus_per_array(),
        high_va_offset: 0xffff_8000_0000_0000,
        high_va_max: 0xffff_ffff_ffbf_0000,
        gl2c_cache_size: chip.l2_kib,
        ..AmdgpuInfoDevice::default()
    }
}
