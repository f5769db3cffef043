use crate::rig::*;
use rt_core::{Backing, Error, MemoryKind};
use sim_device::Config;

#[test]
fn allocations_are_aligned_apart_findable_and_all_given_back() {
    let rig = Rig::of("gfx1100");
    rig.runtime.trim();
    let (before, mut rng) = (rig.host.usage(), fastrand::Rng::with_seed(1));
    let mut live = Vec::new();
    for _ in 0..2000 {
        if rng.u32(..5) < 2 && !live.is_empty() {
            let (address, _) = live.swap_remove(rng.usize(..live.len()));
            unsafe { rig.runtime.free(address) }.unwrap();
            assert_eq!(rig.runtime.find(address), None);
        } else {
            let kind = [MemoryKind::Device, MemoryKind::Pinned][rng.usize(..2)];
            let most = 1 << rng.u32(1..23);
            let bytes = rng.usize(1..most);
            let address = rig.device.allocate(kind, 0, bytes).unwrap();
            let found = rig.runtime.find(address + (bytes as u64 - 1)).unwrap();
            assert_eq!((found.address, found.bytes, found.class.kind), (address, bytes, kind));
            assert!(address.is_aligned(256));
            live.push((address, bytes as u64));
        }
    }
    live.sort();
    assert!(live.windows(2).all(|pair| pair[0].0 + pair[0].1 <= pair[1].0));
    live.into_iter().for_each(|(address, _)| unsafe { rig.runtime.free(address) }.unwrap());
    rig.runtime.trim();
    assert_eq!(rig.host.usage(), before);
}

#[test]
fn small_allocations_do_not_go_to_the_driver() {
    let rig = Rig::of("gfx1100");
    drop(rig.device.alloc::<u8>(4096));
    let before = rig.host.calls();
    (0..100).for_each(|_| drop(rig.device.alloc::<u8>(4096).unwrap()));
    assert_eq!(rig.host.calls(), before);
}

#[test]
fn bad_frees_change_nothing() {
    let rig = Rig::of("gfx1100");
    let variable = rig.module.variable("counter").unwrap().address;
    for bytes in [100, 100_000, 10 << 20] {
        let address = rig.device.allocate(MemoryKind::Device, 0, bytes).unwrap();
        for bad in [address + 1, variable, rig.runtime.find(variable).unwrap().address] {
            assert_eq!(unsafe { rig.runtime.free(bad) }, Err(Error::NotAllocated(bad)));
        }
        assert_eq!(unsafe { rig.runtime.free(address) }, Ok(()));
        assert_eq!(unsafe { rig.runtime.free(address) }, Err(Error::NotAllocated(address)));
    }
}

#[test]
fn freeing_waits_for_work_that_uses_the_memory() {
    on(&["gfx1100"], |rig| {
        for len in [1, 1 << 14, 1 << 20] {
            let (stream, buffer) = (rig.device.stream(), rig.device.alloc::<u32>(len).unwrap());
            let done = rig.device.alloc_pinned::<u32>(1).unwrap();
            rig.store(&stream, buffer.address(), 1);
            rig.store(&stream, done.address(), 1);
            drop(buffer);
            assert_eq!(done[0], 1);
        }
    });
}

#[test]
fn free_memory_is_true_on_new_and_old_drivers() {
    for driver_minor in [8, Config::default().driver_minor] {
        let rig = Rig::new(Config { driver_minor, ..config("gfx1100,vram=256M", None) });
        let before = rig.device.memory_info().unwrap();
        assert!(before.free <= before.total && before.total == 256 << 20);
        let buffer = rig.device.alloc::<u8>(64 << 20).unwrap();
        assert_eq!(rig.device.memory_info().unwrap().free, before.free - (64 << 20));
        for bytes in [200 << 20, 1 << 50, usize::MAX] {
            assert_eq!(rig.device.alloc::<u8>(bytes).err(), Some(Error::OutOfMemory { bytes }));
        }
        drop(buffer);
        assert_eq!(rig.device.memory_info(), Ok(before));
    }
}

#[test]
fn pinned_memory_reaches_a_gpu_that_is_activated_later() {
    on(&["gfx1100+gfx90a"], |rig| {
        let pinned = rig.device.alloc_pinned::<u32>(4).unwrap();
        let stream = rig.runtime.device(1).unwrap().stream();
        unsafe { stream.fill_raw(pinned.address(), 9u32, 4) }.unwrap();
        stream.synchronize().unwrap();
        assert_eq!(*pinned, [9; 4]);
    });
}

#[test]
fn the_host_reaches_fine_grained_memory_through_a_large_bar() {
    on(&["gfx90a", "gfx1100"], |rig| {
        let (stream, word) =
            (rig.device.stream(), rig.device.allocate_in(Backing::FineGrained, 0, 4).unwrap());
        rig.store(&stream, word, 7);
        stream.synchronize().unwrap();
        assert_eq!(unsafe { (word.get() as *const u32).read_volatile() }, 7);
        assert_eq!(unsafe { rig.runtime.free(word) }, Ok(()));
    });
}

#[test]
fn a_small_bar_has_fine_grained_memory_too() {
    on(&["gfx1100,small-bar", "gfx942,small-bar"], |rig| {
        for backing in [Backing::FineGrained, Backing::Uncached] {
            let (stream, address) =
                (rig.device.stream(), rig.device.allocate_in(backing, 0, 8).unwrap());
            crate::vmm::write(&stream, address, &[1; 8]).unwrap();
            rig.store(&stream, address, 7);
            assert_eq!(crate::vmm::read(&stream, address, 8).unwrap(), [7, 0, 0, 0, 1, 1, 1, 1]);
        }
    });
}

#[test]
fn uncached_pinned_memory_is_asked_of_the_driver() {
    let rig = Rig::new(sim_device::Config { trace: true, ..config("gfx950", None) });
    let start = rig.device.allocate_in(Backing::PinnedUncached, 0, 2 << 20).unwrap();
    let flags = rig.host.take_trace().into_iter().find_map(|record| match record {
        sim_device::Record::Allocate { address, flags, .. } if address == start.get() => {
            Some(flags)
        }
        _ => None,
    });
    assert_ne!(flags.unwrap() & kfd::uapi::KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED, 0);
    assert_eq!(rig.runtime.find(start).unwrap().class.kind, MemoryKind::Pinned);
}

#[test]
fn pinned_memory_outgrows_the_drivers_half_of_the_ram() {
    let (rig, half) = (Rig::of("gfx1100"), 32 << 30);
    rig.device.allocate(MemoryKind::Pinned, 0, half - (64 << 20)).unwrap();
    assert_eq!(rig.host.usage().userptr_bytes, 0);
    let (stream, more) =
        (rig.device.stream(), rig.device.allocate(MemoryKind::Pinned, 0, 128 << 20).unwrap());
    assert_eq!(rig.host.usage().userptr_bytes, 128 << 20);
    rig.store(&stream, more, 7);
    stream.synchronize().unwrap();
    assert_eq!(unsafe { pointer(more).read() }, 7);
}

#[test]
fn a_read_that_has_failed_writes_nothing_later() {
    let rig = Rig::of("gfx1100+gfx1100");
    let (stream, other) = (rig.device.stream(), rig.runtime.device(1).unwrap());
    let buffer = stream.upload(&[7u8; 100]).unwrap();
    let mut pinned = stream.read_pinned(&buffer, rig.device.alloc_pinned(100).unwrap()).unwrap();
    assert_eq!(*pinned, [7; 100]);
    pinned.fill(0);

    // The other GPU's fault ends the wait, while this one has yet to reach the copy.
    let (gate, store) =
        (rig.gate(&stream), unsafe { other.load(KERNELS) }.unwrap().kernel("store").unwrap());
    unsafe { other.stream().launch(&store, rt_core::Shape::new(1, 1), (0x1234_5000u64, 1u32)) }
        .unwrap();
    assert!(matches!(stream.read(&buffer, &mut pinned), Err(Error::Failed(_))));
    gate.open();
    rig.host.settle();
    assert_eq!(*pinned, [0; 100]);
}

#[test]
fn a_small_allocation_fits_where_no_slab_would() {
    let rig = Rig::of("gfx1100,vram=64M");
    let mut taken = Vec::new();
    for bytes in [2 << 20, 100 << 10, 4096] {
        taken.extend(std::iter::from_fn(|| rig.device.alloc::<u8>(bytes).ok()));
    }
    assert_eq!(rig.host.usage().vram_bytes, 64 << 20);
}

#[test]
fn a_failed_allocation_leaves_nothing_behind() {
    let rig = Rig::of("gfx942+gfx942");
    assert_eq!(rig.runtime.device(1).unwrap().enable_peer_access(&rig.device), Ok(true));
    for backing in [Backing::Device, Backing::Uncached, Backing::Pinned] {
        // Allocating, mapping here and mapping on the peer.
        for (bytes, nth) in
            [100, 3 << 20].into_iter().flat_map(|bytes| [0, 1, 2].map(|nth| (bytes, nth)))
        {
            rig.runtime.trim();
            let before = rig.host.usage();
            rig.host.fail_ioctl(nth, kfd::Errno::EIO);
            assert!(matches!(rig.device.allocate_in(backing, 7, bytes), Err(Error::Driver(_))));
            assert_eq!(rig.host.usage(), before);
        }
    }
}
