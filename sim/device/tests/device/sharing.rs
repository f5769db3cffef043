//! Dma-bufs, GEM_VA and shared virtual memory.

use crate::rig::*;
use kfd::{Errno, Fd, Host, uapi::*};
use sim_device::{Rule, Verdict};

/// Has a kernel store 7, and says how that went.
fn store(rig: &Rig, address: u64) -> Vec<Verdict> {
    let (queue, kernels) = rig.ready(TEST_KERNELS);
    queue.push(rig.dispatch(&kernels, "store", &[address, 7]));
    rig.verdicts()
}

fn export(rig: &Rig, handle: u64) -> Result<u32, Errno> {
    rig.ioctl(ExportDmabufArgs { handle, ..Default::default() }).map(|args| args.dmabuf_fd)
}

#[test]
fn m12_an_import_is_the_same_memory_and_only_buffers_are_exported() {
    let rig = Rig::new("gfx1100");
    let (original, va_addr) = (rig.buffer_on(0, 4096, VRAM & !WRITABLE), rig.reserve(4096));
    let dmabuf_fd = export(&rig, original.handle).unwrap();
    let import =
        rig.ioctl(ImportDmabufArgs { va_addr, handle: 0, gpu_id: rig.ids[0], dmabuf_fd }).unwrap();
    rig.map(import.handle, &rig.ids).unwrap();
    assert_eq!((store(&rig, va_addr), peek::<u32>(original.va_addr)), (vec![], 7));

    let userptr = rig.allocation(4096, KFD_IOC_ALLOC_MEM_FLAGS_USERPTR);
    let userptr =
        rig.ioctl(AllocMemoryOfGpuArgs { mmap_offset: rig.event_page, ..userptr }).unwrap();
    rig.assert_refused(export(&rig, userptr.handle), Rule::M12, Errno::EPERM);
}

#[test]
fn a_dma_buf_keeps_its_memory_until_it_is_closed() {
    let rig = Rig::new("gfx1100");
    let handle = rig.ioctl(rig.allocation(4096, VRAM)).unwrap().handle;
    let fd = export(&rig, handle).unwrap();
    rig.ioctl(FreeMemoryOfGpuArgs { handle }).unwrap();
    assert_eq!(rig.host.usage().vram_bytes, 4096);
    // SAFETY: It is not used again.
    unsafe { rig.host.close(Fd(fd as i32)) };
    assert_eq!(rig.host.usage().vram_bytes, 0);
}

#[test]
fn m13_gem_va_maps_part_of_a_buffer_through_the_acquired_file() {
    let rig = Rig::new("gfx1100");
    let (buffer, va_address) = (rig.buffer_on(0, 8192, VRAM), rig.reserve(8192));
    let fd = export(&rig, buffer.handle).unwrap() as i32;
    let gem_va = |render, operation, map_size| {
        let handle =
            rig.ioctl_on(render, DrmPrimeFdToHandle { fd, ..Default::default() }).unwrap().handle;
        let flags = AMDGPU_VM_PAGE_READABLE | AMDGPU_VM_PAGE_WRITEABLE;
        rig.ioctl_on(
            render,
            AmdgpuGemVa {
                handle,
                _pad: 0,
                operation,
                flags,
                va_address,
                offset_in_bo: 4096,
                map_size,
            },
        )
    };
    gem_va(rig.host.open("/dev/dri/renderD128").unwrap(), AMDGPU_VA_OP_MAP, 4096).unwrap();
    rig.assert_imprudent(Rule::M13);
    rig.assert_refused(gem_va(rig.renders[0], AMDGPU_VA_OP_MAP, 8192), Rule::M13, Errno::EINVAL);
    gem_va(rig.renders[0], AMDGPU_VA_OP_MAP, 4096).unwrap();
    assert_eq!((store(&rig, va_address), peek::<u32>(buffer.va_addr + 4096)), (vec![], 7));
    gem_va(rig.renders[0], AMDGPU_VA_OP_UNMAP, 4096).unwrap();
    assert_eq!(store(&rig, va_address), [Verdict::KernelFault]);
}

/// An SVM call with one attribute, which it gives back.
fn svm(rig: &Rig, op: u32, start_addr: u64, size: u64, kind: u32) -> Result<SvmAttribute, Errno> {
    let mut args =
        (SvmArgs { start_addr, size, op, nattr: 1 }, SvmAttribute { kind, value: rig.ids[0] });
    let address = rig.holding(&args.0);
    poke(address + size_of::<SvmArgs>() as u64, &args.1);
    // SAFETY: The attribute follows the struct, and the request's size includes it.
    unsafe { rig.host.ioctl(rig.kfd, SvmArgs::REQUEST + (8 << 16), pointer(address).as_ptr()) }?;
    args.1 = peek(address + size_of::<SvmArgs>() as u64);
    Ok(args.1)
}

#[test]
fn m14_svm_gives_a_gpu_ordinary_pages() {
    let (rig, pages) = (Rig::new("gfx1100"), vec![0u8; 3 * 4096]);
    let page = (pages.as_ptr() as u64).next_multiple_of(4096);
    let grant =
        |start| svm(&rig, KFD_IOCTL_SVM_OP_SET_ATTR, start, 4096, KFD_IOCTL_SVM_ATTR_ACCESS);
    let access = |start| {
        svm(&rig, KFD_IOCTL_SVM_OP_GET_ATTR, start, 4096, KFD_IOCTL_SVM_ATTR_ACCESS).unwrap().kind
    };
    rig.assert_refused(grant(page + 8), Rule::M14, Errno::EINVAL);
    assert_eq!(grant(rig.reserve(4096)), Err(Errno::EFAULT));
    assert_eq!(grant(rig.event_page), Err(Errno::EADDRINUSE));
    grant(page).unwrap();
    assert_eq!(
        [access(page), access(page + 4096)],
        [KFD_IOCTL_SVM_ATTR_ACCESS, KFD_IOCTL_SVM_ATTR_NO_ACCESS]
    );
    assert_eq!((store(&rig, page), peek::<u32>(page)), (vec![], 7));
    assert_eq!(store(&rig, page + 4096), [Verdict::KernelFault]);
}

#[test]
fn m14_xnack_is_set_before_any_queue_where_the_gpu_has_it() {
    let enable = SetXnackModeArgs { xnack_enabled: 1 };
    assert_eq!(Rig::new("gfx942+gfx1100").ioctl(enable), Err(Errno::EPERM));
    let (rig, word) = (Rig::new("gfx942"), std::cell::Cell::new(0u32));
    rig.ioctl(enable).unwrap();
    assert_eq!((store(&rig, word.as_ptr() as u64), word.get()), (vec![], 7));
    rig.assert_refused(rig.ioctl(enable), Rule::M14, Errno::EBUSY);
}
