//! Reserved addresses, and memory that is mapped into them.

use crate::rig::*;
use kfd::Errno;
use rt_core::{
    Backing, Device, Error, GpuAddress, MemoryKind, Origin, Result, Stream,
    vmm::{Access, Accessor, AddressRange, GRANULARITY as PAGE},
};
use sim_device::{Config, SimHost};

pub fn write(stream: &Stream, address: GpuAddress, bytes: &[u8]) -> Result<()> {
    unsafe { stream.copy_and_wait(pointer(address), bytes.as_ptr(), bytes.len()) }
}

pub fn read(stream: &Stream, address: GpuAddress, len: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    unsafe { stream.copy_and_wait(bytes.as_mut_ptr(), pointer(address), len) }.map(|()| bytes)
}

/// What the process holds of the driver and the host.
pub fn holdings(host: &SimHost) -> impl PartialEq + std::fmt::Debug + use<> {
    (host.usage(), host.reservations(), host.cpu_mappings(), host.open_files())
}

/// Maps new memory that its device can use.
fn back(range: &AddressRange, offset: usize, device: &Device, bytes: usize) -> Result<()> {
    range.map(offset, &device.create_physical(bytes, 0)?)?;
    let address = range.address() + offset as u64;
    device.runtime().set_access(address, bytes, &[(device, Access::ReadWrite)])
}

#[test]
fn a_buffer_grows_in_place_and_copies_span_its_mappings() {
    on_every_generation(|rig| {
        let (stream, range) = (rig.device.stream(), rig.runtime.reserve(1 << 40, 0).unwrap());
        let (start, data) = (range.address(), noise(1, 10 * PAGE));
        back(&range, 0, &rig.device, PAGE).unwrap();
        rig.store(&stream, start, 7);
        back(&range, PAGE, &rig.device, 10 * PAGE).unwrap();
        write(&stream, start + 4, &data).unwrap();
        let expected = [&7u32.to_le_bytes(), &data[..]].concat();
        assert_eq!(read(&stream, start, expected.len()).unwrap(), expected);

        let overrun = Error::Overrun { address: start, bytes: 11 * PAGE + 1, available: 11 * PAGE };
        assert_eq!(read(&stream, start, 11 * PAGE + 1), Err(overrun));
        let found = rig.runtime.find(start + 2 * PAGE as u64).unwrap();
        let expected = (start + PAGE as u64, 10 * PAGE, Origin::Mapped);
        assert_eq!((found.address, found.bytes, found.origin), expected);
    });
}

#[test]
fn one_memory_appears_at_several_addresses_and_outlives_each() {
    on(&["gfx1100", "gfx942"], |rig| {
        let (stream, range) = (rig.device.stream(), rig.runtime.reserve(3 * PAGE, 0).unwrap());
        let memory = rig.device.create_physical(2 * PAGE, 0).unwrap();
        // The import is another handle of amdkfd's, but the same one of the render node's.
        let imported = rig.runtime.import_physical(memory.export().unwrap().as_raw(), 0).unwrap();
        assert_eq!((imported.bytes(), imported.class()), (2 * PAGE, memory.class()));
        range.map(0, &memory).unwrap();
        range.map_part(2 * PAGE, &imported, PAGE..2 * PAGE).unwrap();
        drop((memory, imported));
        let start = range.address();
        rig.runtime.set_access(start, 3 * PAGE, &[(&rig.device, Access::ReadWrite)]).unwrap();

        rig.store(&stream, start + PAGE as u64, 0x0403_0201);
        unsafe { rig.runtime.unmap(start, 2 * PAGE) }.unwrap();
        assert_eq!(read(&stream, start + 2 * PAGE as u64, 4).unwrap(), [1, 2, 3, 4]);
    });
}

#[test]
fn a_mapping_is_its_backing_devices_memory_with_or_without_a_link() {
    on(&["gfx942+gfx942", "gfx1100+gfx1100,small-bar"], |rig| {
        let (other, data) = (rig.runtime.device(1).unwrap(), noise(2, 2 * PAGE));
        let (stream, range) = (rig.device.stream(), rig.runtime.reserve(2 * PAGE, 0).unwrap());
        let start = range.address();
        back(&range, 0, &other, 2 * PAGE).unwrap();
        assert_eq!(rig.runtime.find(start).unwrap().class.device, 1);
        write(&stream, start, &data).unwrap();
        assert_eq!(read(&other.stream(), start, 2 * PAGE).unwrap(), data);

        let granted = rig.runtime.set_access(start, 2 * PAGE, &[(&rig.device, Access::ReadWrite)]);
        if rig.device.link_to(&other).is_none() {
            assert_eq!(granted, Err(Error::NoPeerAccess { device: 0, peer: 1 }));
            assert_eq!(rig.runtime.access(start, &rig.device), Ok(Access::None));
            return;
        }
        rig.store(&stream, start, 0);
        stream.synchronize().unwrap();
        assert_eq!(read(&other.stream(), start, 5).unwrap(), [0, 0, 0, 0, data[4]]);
    });
}

#[test]
fn the_host_maps_physical_memory_only_from_its_start() {
    let rig = Rig::of("gfx1100");
    let (range, memory) = (
        rig.runtime.reserve(2 * PAGE, 0).unwrap(),
        rig.device.create_physical(2 * PAGE, 0).unwrap(),
    );
    let grant = |offset: usize| {
        range.map_part(offset, &memory, offset..offset + PAGE).unwrap();
        rig.runtime.set_access(
            range.address() + offset as u64,
            PAGE,
            &[(Accessor::Host, Access::ReadWrite)],
        )
    };
    assert_eq!(grant(0), Ok(()));
    assert!(matches!(grant(PAGE), Err(Error::Unsupported(_))));
}

#[test]
fn physical_host_memory_does_not_collide_with_a_low_heap() {
    use rt_core::Host;
    // Where a program that is not position-independent has its heap.
    let (rig, heap) = (Rig::of("gfx1100"), std::ptr::NonNull::new(0x80_0000 as *mut u8).unwrap());
    rig.host.reserve_at(heap, PAGE).unwrap();
    unsafe { rig.host.map_pages(heap, PAGE, None) }.unwrap();
    unsafe { rig.device.pin(heap, PAGE, 0) }.unwrap();
    assert_eq!(
        rig.device.create_physical_in(Backing::Pinned, 16 << 20, 0).map(|it| it.bytes()),
        Ok(16 << 20)
    );
    rig.runtime.unpin(heap).unwrap();
    unsafe { rig.host.release(heap, PAGE) };
}

#[test]
fn the_host_can_be_given_access() {
    on(&["gfx1100", "gfx1151"], |rig| {
        for (backing, kind) in
            [(Backing::Pinned, MemoryKind::Pinned), (Backing::Device, MemoryKind::Device)]
        {
            let (stream, range) = (rig.device.stream(), rig.runtime.reserve(PAGE, 0).unwrap());
            range.map(0, &rig.device.create_physical_in(backing, PAGE, 0).unwrap()).unwrap();
            let both = [Accessor::Host, (&rig.device).into()].map(|it| (it, Access::ReadWrite));
            rig.runtime.set_access(range.address(), PAGE, &both).unwrap();
            assert_eq!(rig.runtime.find(range.address()).unwrap().class.kind, kind);
            rig.store(&stream, range.address(), 9);
            stream.synchronize().unwrap();
            assert_eq!(unsafe { pointer(range.address()).read() }, 9);
        }
    });
}

#[test]
fn a_kernel_that_writes_to_a_read_only_mapping_faults() {
    let host = SimHost::new(config("gfx1100", None)).tolerant();
    let rig = Rig::with(runtime_on(&host).unwrap(), host);
    let (stream, range) = (rig.device.stream(), rig.runtime.reserve(PAGE, 0).unwrap());
    back(&range, 0, &rig.device, PAGE).unwrap();
    // The change waits for this store.
    rig.store(&stream, range.address(), 5);
    rig.runtime.set_access(range.address(), PAGE, &[(&rig.device, Access::Read)]).unwrap();
    assert_eq!(read(&stream, range.address(), 1).unwrap(), [5]);
    assert!(matches!(write(&stream, range.address(), &[6]), Err(Error::Invalid(_))));
    rig.store(&stream, range.address(), 6);
    assert!(matches!(stream.synchronize(), Err(Error::Failed(_))));
}

#[test]
fn an_old_driver_is_refused_by_name() {
    let rig = Rig::new(Config { driver_minor: 14, ..config("gfx1100", None) });
    let refusal = rig.device.create_physical(PAGE, 0).err().unwrap();
    assert!(matches!(refusal, Error::Unsupported(cause) if cause.contains("1.15")));
}

#[test]
fn any_one_ioctl_may_fail_and_changes_nothing() {
    let host = SimHost::new(config("gfx942+gfx942", None));
    let runtime = runtime_on(&host).unwrap();
    let devices: Vec<_> = runtime.devices().collect();
    let _bound: Vec<_> = devices.iter().map(|device| device.alloc::<u8>(1).unwrap()).collect();
    let grants: Vec<_> = devices.iter().map(|device| (device, Access::ReadWrite)).collect();
    let (at_first, mut refusals) = (holdings(&host), 0);
    for nth in 0.. {
        let range = runtime.reserve(2 * PAGE, 0).unwrap();
        for (index, device) in devices.iter().enumerate() {
            range.map(index * PAGE, &device.create_physical(PAGE, 0).unwrap()).unwrap();
        }
        let before = holdings(&host);
        host.fail_ioctl(nth, Errno::EIO);
        let Err(error) = runtime.set_access(range.address(), 2 * PAGE, &grants) else { break };
        assert!(error.to_string().contains("EIO"), "{error}");
        assert_eq!(holdings(&host), before, "ioctl {nth}");
        assert_eq!(runtime.access(range.address(), &devices[0]), Ok(Access::None));
        runtime.set_access(range.address(), 2 * PAGE, &grants).unwrap();
        drop(range);
        assert_eq!(holdings(&host), at_first, "ioctl {nth}");
        refusals += 1;
    }
    // Three for each mapping on each GPU, and then the first GPU's page is allocated and mapped.
    assert_eq!(refusals, 3 * 4 + 2);
}

/// Each page of a range is unmapped, or shows a page of some memory, whose first byte is known.
#[test]
fn random_maps_and_unmaps_agree_with_a_model() {
    const PAGES: usize = 12;
    on(&["gfx1100"], |rig| {
        let (runtime, stream) = (&rig.runtime, rig.device.stream());
        drop(stream.download(&stream.upload(&[0u8]).unwrap()));
        runtime.trim();
        let before = holdings(&rig.host);
        let (mut rng, range) =
            (fastrand::Rng::with_seed(3), runtime.reserve(PAGES * PAGE, 0).unwrap());
        let memories = [(); 3].map(|()| rig.device.create_physical(3 * PAGE, 0).unwrap());
        let mut contents = [[None; 3]; 3];
        // The memory, its page, and whether that is the last of its mapping.
        let mut pages = [None::<(usize, usize, bool)>; PAGES + 3];
        for step in 0..300 {
            let (first, count, memory) = (rng.usize(..PAGES), rng.usize(1..=3), rng.usize(..3));
            let (address, bytes) = (range.address() + (first * PAGE) as u64, count * PAGE);
            let covered = &mut pages[first..first + count];
            match rng.u32(..4) {
                0 => {
                    let fits = first + count <= PAGES && covered.iter().all(Option::is_none);
                    let mapped = range.map_part(first * PAGE, &memories[memory], 0..bytes);
                    assert_eq!(mapped.is_ok(), fits, "step {step}");
                    if fits {
                        runtime
                            .set_access(address, bytes, &[(&rig.device, Access::ReadWrite)])
                            .unwrap();
                        (0..count).for_each(|page| {
                            covered[page] = Some((memory, page, page + 1 == count))
                        });
                    }
                }
                1 => {
                    let is_whole = covered.iter().all(Option::is_some)
                        && matches!(
                            (covered[0], covered[count - 1]),
                            (Some((_, 0, _)), Some((.., true)))
                        );
                    assert_eq!(
                        unsafe { runtime.unmap(address, bytes) }.is_ok(),
                        is_whole,
                        "step {step}"
                    );
                    covered.iter_mut().filter(|_| is_whole).for_each(|page| *page = None);
                }
                2 => {
                    let filled = unsafe { stream.fill_raw(address, step as u8, bytes) };
                    assert_eq!(filled.is_ok(), covered.iter().all(Option::is_some), "step {step}");
                    for &(memory, page, _) in covered.iter().flatten().filter(|_| filled.is_ok()) {
                        contents[memory][page] = Some(step as u8);
                    }
                }
                _ => match (covered[0], read(&stream, address, 1)) {
                    (Some((memory, page, _)), Ok(byte)) => {
                        assert_eq!(*contents[memory][page].get_or_insert(byte[0]), byte[0]);
                    }
                    (page, result) => assert!(page.is_none() && result.is_err(), "step {step}"),
                },
            }
        }
        drop((range, memories));
        runtime.trim();
        assert_eq!(holdings(&rig.host), before);
    });
}
