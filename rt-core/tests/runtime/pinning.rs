use crate::rig::*;
use rt_core::{Advice, Error, GpuAddress, MemoryKind};
use sim_device::Config;
use std::ptr::NonNull;

fn address_of(pointer: NonNull<u8>) -> GpuAddress {
    GpuAddress::new(pointer.as_ptr() as u64)
}

/// Runs a test through SVM, and on a driver that is too old for that and so makes aliases.
fn both_ways(gpus: &str, test: impl Fn(&Rig)) {
    on(&[gpus], &test);
    test(&Rig::new(Config { driver_minor: 4, ..config(gpus, Some(1)) }));
}

#[test]
fn kernels_reach_pinned_memory_at_its_own_address_whatever_its_advice() {
    on_every_generation(|rig| {
        let mut word = Box::new(0u32);
        let host = NonNull::from(&mut *word).cast();
        rig.runtime.advise(address_of(host), 4, Advice::CoarseGrained(true)).unwrap();
        assert_eq!(unsafe { rig.device.pin(host, 4, 0) }, Ok(address_of(host)));
        assert_eq!(rig.runtime.advice(address_of(host), 4).unwrap().coarse_grained, Some(false));
        rig.store(&rig.device.stream(), address_of(host), 5);
        assert!(rig.runtime.unregister(address_of(host)).is_err());
        rig.runtime.unpin(host).unwrap();
        assert_eq!(*word, 5);
    });
}

#[test]
fn the_driver_makes_no_alias_of_pages_that_svm_knows() {
    let host: std::sync::Arc<dyn kfd::Host> = std::sync::Arc::new(sim_device::SimHost::default());
    let (driver, node) =
        (kfd::Driver::open(&host).unwrap(), kfd::topology::gpus(&*host).remove(0).unwrap());
    let gpu =
        kfd::Gpu::acquire(&driver, &node, &kfd::RenderNode::open(&driver, &node).unwrap()).unwrap();
    let pages = kfd::svm::Pages::new(&driver, 1).unwrap();
    let alias = || unsafe { kfd::Buffer::alias(&gpu, pages.as_ptr(), kfd::PAGE_SIZE) }.map(drop);
    assert_eq!(alias(), Ok(()));
    let start = address_of(pages.as_ptr()).get();
    let access =
        kfd::svm::Attribute { kind: kfd::uapi::KFD_IOCTL_SVM_ATTR_ACCESS, value: gpu.id() };
    driver.set_svm(start..start + 1, &[access]).unwrap();
    assert_eq!(alias().map_err(|error| error.errno), Err(kfd::Errno::EADDRINUSE));
}

#[test]
fn a_reset_unpins() {
    both_ways("gfx1100", |rig| {
        let mut word = 0u32;
        let host = NonNull::from(&mut word).cast();
        unsafe { rig.device.pin(host, 4, 0).and_then(|_| rig.device.free_all()) }.unwrap();
        assert_eq!(rig.runtime.find(address_of(host)), None);
    });
}

#[test]
fn ranges_that_share_a_page_are_pinned_and_unpinned_apart() {
    both_ways("gfx1100+gfx942", |rig| {
        let mut words = Box::new([0u32; 2]);
        let [first, second] = words.each_mut().map(|word| NonNull::from(word).cast());
        let pinned = [first, second].map(|word| unsafe { rig.device.pin(word, 4, 0) }.unwrap());
        rig.store(&rig.device.stream(), pinned[0], 5);
        rig.runtime.unpin(first).unwrap();
        assert_eq!(rig.runtime.find(address_of(first)), None);

        let other = rig.runtime.device(1).unwrap().stream();
        unsafe { other.write_value(address_of(second), 6u32) }.unwrap();
        rig.runtime.unpin(second).unwrap();
        assert_eq!(*words, [5, 6]);
    });
}

#[test]
fn copies_and_fills_take_either_address() {
    both_ways("gfx1100", |rig| {
        const BYTES: usize = 40_000;
        let (stream, mut memory) = (rig.device.stream(), vec![1u8; BYTES + 6]);
        let host = NonNull::from(&mut memory[3..]).cast::<u8>();
        let gpu = unsafe { rig.device.pin(host, BYTES, 0) }.unwrap();
        let local = rig.device.allocate(MemoryKind::Device, 0, BYTES).unwrap().get() as *mut u8;
        let names = [address_of(host), gpu];
        for (value, (one, other)) in (2u8..).zip(names.into_iter().zip([gpu, address_of(host)])) {
            let (other, mut pageable) = (other.get() as *mut u8, vec![0; BYTES]);
            unsafe {
                stream.fill_raw(one, value, BYTES).unwrap();
                stream.copy_raw(local, other, BYTES).unwrap();
                stream.fill_raw(one, 0u8, BYTES).unwrap();
                stream.copy_raw(other, local, BYTES).unwrap();
                stream.copy_raw(pageable.as_mut_ptr(), other, BYTES).unwrap();
                assert!(matches!(stream.fill_raw(one, 0u8, BYTES + 1), Err(Error::Overrun { .. })));
            }
            assert_eq!(pageable, [value; BYTES]);
        }
        rig.runtime.unpin(host).unwrap();
        assert_eq!(memory, [&[1; 3][..], &[3; BYTES], &[1; 3]].concat());
    });
}

#[test]
fn refusals_leave_nothing_behind() {
    both_ways("gfx1100", |rig| {
        let mut memory = [0u8; 100];
        let start = NonNull::from(&mut memory).cast::<u8>();
        let at = |offset| unsafe { start.add(offset) };
        let pin = |start, bytes| unsafe { rig.device.pin(start, bytes, 0) };
        let before = rig.host.usage();
        let gpu = pin(at(40), 20).unwrap();
        for (offset, bytes) in [(40, 20), (59, 5), (0, 41), (0, 100)] {
            assert_eq!(pin(at(offset), bytes), Err(Error::AlreadyPinned(address_of(at(offset)))));
        }
        let unmapped = NonNull::new(0x1000 as *mut u8).unwrap();
        for (start, bytes) in [(at(0), 0), (at(60), usize::MAX), (unmapped, 8)] {
            assert!(matches!(pin(start, bytes), Err(Error::Invalid(_))));
        }
        assert_eq!(unsafe { rig.runtime.free(gpu) }, Err(Error::NotAllocated(gpu)));
        assert_eq!(rig.runtime.unpin(at(41)), Err(Error::NotAllocated(address_of(at(41)))));
        rig.runtime.unpin(at(40)).unwrap();
        assert_eq!(rig.host.usage(), before);
    });
}
