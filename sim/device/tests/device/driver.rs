//! Setting up a process, and its memory.

use crate::rig::*;
use kfd::{Errno, Host, uapi::*};
use sim_device::{Config, Rule};

#[test]
fn k1_nothing_comes_before_acquire_vm() {
    let rig = Rig::opened(config("gfx1100"));
    let gpu_id = rig.ids[0];
    rig.assert_refused(rig.ioctl(rig.allocation(4096, HOST)), Rule::K1, Errno::ENODEV);
    let policy = SetMemoryPolicyArgs { gpu_id, ..Default::default() };
    rig.assert_refused(rig.ioctl(policy), Rule::K1, Errno::ESRCH);
    let trap = SetTrapHandlerArgs { gpu_id, ..Default::default() };
    rig.assert_refused(rig.ioctl(trap), Rule::K1, Errno::ESRCH);
    let wrong_file = AcquireVmArgs { drm_fd: rig.kfd.0 as u32, gpu_id };
    rig.assert_refused(rig.ioctl(wrong_file), Rule::K1, Errno::EINVAL);
}

#[test]
fn k2_one_render_file_is_bound_for_life() {
    let mut rig = Rig::acquired(config("gfx1100"));
    // SAFETY: The descriptor is replaced.
    unsafe { rig.host.close(rig.kfd) };
    rig.kfd = rig.host.open("/dev/kfd").unwrap();
    let acquire =
        |fd: kfd::Fd| rig.ioctl(AcquireVmArgs { drm_fd: fd.0 as u32, gpu_id: rig.ids[0] });
    acquire(rig.renders[0]).unwrap();
    let another = rig.host.open("/dev/dri/renderD128").unwrap();
    rig.assert_refused(acquire(another), Rule::K2, Errno::EBUSY);
}

#[test]
fn k4_the_cpu_is_no_gpu() {
    let rig = Rig::acquired(config("gfx1100"));
    let args = AllocMemoryOfGpuArgs { gpu_id: 0, ..rig.allocation(4096, HOST) };
    rig.assert_refused(rig.ioctl(args), Rule::K4, Errno::EINVAL);
}

#[test]
fn k5_an_old_driver_lacks_new_calls_and_ignores_new_flags() {
    let rig = Rig::acquired(Config { driver_minor: 11, ..config("gfx1100") });
    assert_eq!(rig.ioctl(GetVersionArgs::default()).unwrap().minor_version, 11);
    assert_eq!(rig.ioctl(RuntimeEnableArgs::default()), Err(Errno::ENOTTY));
    assert_eq!(rig.ioctl(ExportDmabufArgs::default()), Err(Errno::ENOTTY));
    rig.ioctl(GetAvailableMemoryArgs { gpu_id: rig.ids[0], ..Default::default() }).unwrap();
    rig.assert_clean();
    rig.buffer(4096, VRAM | KFD_IOC_ALLOC_MEM_FLAGS_CONTIGUOUS);
    rig.assert_imprudent(Rule::K5);
}

#[test]
fn a_short_struct_is_not_overrun() {
    let rig = Rig::opened(config("gfx1100"));
    let mut words = [7u32; 2];
    let request = GetVersionArgs::REQUEST & !(0x3fff << 16) | 4 << 16;
    // SAFETY: The request says four bytes.
    unsafe { rig.host.ioctl(rig.kfd, request, words.as_mut_ptr().cast()) }.unwrap();
    assert_eq!(words, [1, 7]);
}

#[test]
fn k7_apertures_are_counted_and_policies_checked() {
    let rig = Rig::acquired(config("gfx1100+gfx942"));
    let mut args = rig.ioctl(GetProcessAperturesNewArgs::default()).unwrap();
    assert_eq!(args.num_of_nodes, 2);
    args.kfd_process_device_apertures_ptr = rig.buffer(4096, HOST);
    let [_, second]: [ProcessDeviceApertures; 2] =
        peek(rig.ioctl(args).unwrap().kfd_process_device_apertures_ptr);
    assert_eq!(
        (second.gpu_id, second.lds_base, second.scratch_base),
        (rig.ids[1], 1 << 48, 2 << 48)
    );
    let too_many = GetProcessAperturesNewArgs { num_of_nodes: 64, ..args };
    rig.assert_refused(rig.ioctl(too_many), Rule::K7, Errno::EINVAL);
    rig.ioctl(SetMemoryPolicyArgs { gpu_id: rig.ids[0], ..Default::default() }).unwrap();
    rig.assert_imprudent(Rule::K7);
}

#[test]
fn k8_the_runtime_is_enabled_once_and_early() {
    let rig = Rig::new("gfx1100");
    let enable = |mode_mask| rig.ioctl(RuntimeEnableArgs { mode_mask, ..Default::default() });
    rig.assert_refused(enable(1), Rule::K8, Errno::EBUSY);
    enable(0).unwrap();
    rig.queue(SDMA);
    rig.assert_imprudent(Rule::K8);
    rig.assert_refused(enable(1), Rule::K8, Errno::EEXIST);
}

#[test]
fn libdrm_learns_of_the_graphics_block() {
    let rig = Rig::new("gfx942");
    let return_pointer = rig.buffer(4096, HOST);
    let ask = |query| AmdgpuInfo { return_pointer, return_size: 4096, query, ..Default::default() };
    rig.ioctl_on(rig.renders[0], ask(AMDGPU_INFO_HW_IP_COUNT)).unwrap();
    assert_eq!(peek::<u32>(return_pointer), 8);
    rig.ioctl_on(rig.renders[0], ask(AMDGPU_INFO_HW_IP_INFO)).unwrap();
    let block: AmdgpuInfoHwIp = peek(return_pointer);
    assert_eq!((block.ip_discovery_version, block.available_rings), (0x09_04_03, 0));
}

#[test]
fn k15_the_gpu_counts_at_the_rate_that_drm_gives() {
    let rig = Rig::new("gfx90a");
    let return_pointer = rig.buffer(4096, HOST);
    let query = AmdgpuInfo {
        return_pointer,
        return_size: 4096,
        query: AMDGPU_INFO_DEV_INFO,
        ..Default::default()
    };
    rig.ioctl_on(rig.renders[0], query).unwrap();
    let khz = peek::<AmdgpuInfoDevice>(return_pointer).gpu_counter_freq;
    let sample =
        || rig.ioctl(GetClockCountersArgs { gpu_id: rig.ids[0], ..Default::default() }).unwrap();
    let before = sample();
    assert_eq!(rig.wait(rig.fault_event, 0, 1000), None);
    let after = sample();
    assert_eq!((after.system_clock_counter - before.system_clock_counter) / 1_000_000, 1000);
    assert_eq!((after.gpu_clock_counter - before.gpu_clock_counter) / u64::from(khz), 1000);
}

#[test]
fn m1_addresses_are_checked_when_they_are_mapped() {
    let rig = Rig::new("gfx1100");
    rig.assert_refused(rig.ioctl(rig.allocation(0, HOST)), Rule::M1, Errno::EINVAL);
    let map_at = |va_addr| {
        let buffer =
            rig.ioctl(AllocMemoryOfGpuArgs { va_addr, ..rig.allocation(4096, HOST) }).unwrap();
        rig.map(buffer.handle, &rig.ids)
    };
    for address in [0, rig.reserve(8192) + 8, 1 << 47, u64::MAX << 12, rig.event_page + 4096] {
        rig.assert_refused(map_at(address), Rule::M1, Errno::EINVAL);
    }
    map_at(1 << 20).unwrap();
    rig.assert_imprudent(Rule::M1);
}

#[test]
fn m2_an_offset_belongs_to_the_acquired_file() {
    let rig = Rig::new("gfx1100");
    let buffer = rig.ioctl(rig.allocation(4096, HOST)).unwrap();
    let another = rig.host.open("/dev/dri/renderD128").unwrap();
    rig.assert_refused(
        rig.mmap(buffer.va_addr, 4096, another, buffer.mmap_offset),
        Rule::M2,
        Errno::EINVAL,
    );
}

#[test]
fn m3_n_success_says_where_to_start() {
    let rig = Rig::new("gfx1100");
    let handle = rig.ioctl(rig.allocation(4096, HOST)).unwrap().handle;
    let device_ids_array_ptr = rig.ids.as_ptr() as u64;
    rig.ioctl(MapMemoryToGpuArgs { handle, device_ids_array_ptr, n_devices: 1, n_success: 1 })
        .unwrap();
    rig.assert_imprudent(Rule::M3);
    rig.assert_refused(rig.map(handle + 1, &rig.ids), Rule::M3, Errno::ENOMEM);
}

#[test]
fn m4_memory_is_released_in_order() {
    let rig = Rig::new("gfx1100");
    let buffer = rig.buffer_on(0, 8192, VRAM);
    let free = || rig.ioctl(FreeMemoryOfGpuArgs { handle: buffer.handle });
    rig.assert_refused(free(), Rule::M4, Errno::EBUSY);
    rig.unmap(buffer.handle).unwrap();
    free().unwrap();
    rig.assert_refused(free(), Rule::M4, Errno::EINVAL);
    assert_eq!(rig.host.usage().vram_bytes, 8192, "the CPU mapping keeps it");
    // SAFETY: Nothing uses either range.
    unsafe {
        rig.host.release(pointer(buffer.va_addr), 8192);
        assert_eq!(rig.host.usage().vram_bytes, 0);
        rig.assert_clean();
        rig.host.release(pointer(rig.buffer(4096, HOST)), 4096);
    }
    rig.assert_imprudent(Rule::M4);
}

#[test]
fn m5_a_small_bar_hides_vram_from_the_cpu_and_from_peers() {
    let rig = Rig::new("gfx1100,small-bar + gfx1100");
    rig.assert_refused(rig.ioctl(rig.allocation(4096, VRAM)), Rule::M5, Errno::EINVAL);
    let hidden = rig.ioctl(rig.allocation(4096, PRIVATE_VRAM)).unwrap();
    rig.assert_refused(rig.map(hidden.handle, &rig.ids), Rule::M5, Errno::EINVAL);
    rig.mmap(hidden.va_addr, 4096, rig.renders[0], hidden.mmap_offset).unwrap();
    rig.assert_imprudent(Rule::M5);
    rig.buffer_on(1, 4096, VRAM);
    rig.assert_clean();
}

#[test]
fn links_lead_only_to_memory_that_can_be_reached() {
    let links = |gpus, kind: &str| -> Vec<String> {
        let files = config(gpus).sysfs().into_iter().filter(|(path, _)| path.contains(kind));
        let value = |line: &str| line.split(' ').nth(1).unwrap().to_owned();
        // The type, and the nodes from and to.
        files
            .map(|(_, text)| [0, 3, 4].map(|line| value(text.lines().nth(line).unwrap())).join(" "))
            .collect()
    };
    assert_eq!(links("gfx1100,small-bar + gfx1100", "/io_links/"), ["2 0 2", "2 1 0", "2 2 0"]);
    assert_eq!(links("gfx1100,small-bar + gfx1100", "/p2p_links/"), ["2 1 2"]);
    assert_eq!(links("gfx942 + gfx942", "nodes/2/io_links/"), ["2 2 0", "11 2 1"]);
}

#[test]
fn m6_a_userptr_is_whole_pages_of_the_client() {
    let rig = Rig::new("gfx1100");
    let register = |mmap_offset| {
        let flags = KFD_IOC_ALLOC_MEM_FLAGS_USERPTR | WRITABLE;
        rig.ioctl(AllocMemoryOfGpuArgs { mmap_offset, ..rig.allocation(4096, flags) })
    };
    rig.assert_refused(register(rig.event_page + 8), Rule::M6, Errno::EINVAL);
    assert_eq!(register(rig.reserve(4096)), Err(Errno::EFAULT));
    let (queue, kernels) = rig.ready(TEST_KERNELS);
    let pages = vec![0u8; 8192];
    let page = (pages.as_ptr() as u64).next_multiple_of(4096);
    let buffer = register(page).unwrap();
    rig.map(buffer.handle, &rig.ids).unwrap();
    queue.push(rig.dispatch(&kernels, "store", &[buffer.va_addr + 4, 9]));
    rig.assert_clean();
    assert_eq!(peek::<u32>(page + 4), 9);
}

#[test]
fn m10_the_hdp_page_is_one_page_or_absent() {
    let flags = KFD_IOC_ALLOC_MEM_FLAGS_MMIO_REMAP | WRITABLE;
    let rig = Rig::new("gfx1100,no-hdp");
    assert_eq!(rig.ioctl(rig.allocation(4096, flags)), Err(Errno::ENOMEM));
    rig.assert_refused(rig.ioctl(rig.allocation(8192, flags)), Rule::M10, Errno::EINVAL);
}

#[test]
fn the_last_gpu_of_the_largest_machine_has_mappings_of_its_own() {
    let rig = Rig::new(&["gfx1100"; sim_device::MAX_GPUS].join("+"));
    let handle = rig.buffer_on(sim_device::MAX_GPUS - 1, 4096, VRAM).handle;
    assert_eq!(rig.host.usage().gpu_mappings, 2 * sim_device::MAX_GPUS);
    rig.unmap(handle).unwrap();
    rig.ioctl(FreeMemoryOfGpuArgs { handle }).unwrap();
    rig.assert_clean();
}

#[test]
fn running_out_of_vram_breaks_no_rule() {
    let rig = Rig::new("gfx1100,vram=8M");
    rig.buffer(6 << 20, VRAM);
    for size in [4 << 20, u64::MAX >> 1] {
        let args = AllocMemoryOfGpuArgs { size, ..rig.allocation(4096, VRAM) };
        assert_eq!(rig.ioctl(args), Err(Errno::ENOMEM));
    }
    let args = GetAvailableMemoryArgs { gpu_id: rig.ids[0], ..Default::default() };
    assert_eq!(rig.ioctl(args).unwrap().available, 2 << 20);
    rig.assert_clean();
}
