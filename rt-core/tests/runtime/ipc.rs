//! Exports, imports and shared events. One runtime plays both processes.

use crate::rig::*;
use kfd::Errno;
use rt_core::ipc::{EventPage, Extent, Fd, SharedEvent, SharedPages};
use rt_core::{Cause, Error, GpuAddress, Origin, Shape, Stream};
use rustix::mm::{self, MapFlags, MremapFlags, ProtFlags};
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

fn word_at(stream: &Stream, address: GpuAddress) -> u32 {
    let mut word = 0u32;
    unsafe { stream.copy_and_wait((&raw mut word).cast(), pointer(address), 4) }.unwrap();
    word
}

#[test]
fn an_import_is_the_same_memory_and_outlasts_the_allocation() {
    on_every_generation(|rig| {
        let stream = rig.device.stream();
        let _neighbour = stream.upload(&[1u32; 100]).unwrap();
        let buffer = stream.upload(&[2u32; 100]).unwrap();
        let export = rig.runtime.export(buffer.address() + 8).unwrap();
        let import = rig.device.import(export.dmabuf.as_raw(), export.extent).unwrap();
        let found = rig.runtime.find(import.address() + 399).unwrap();
        assert_eq!((found.address, found.bytes), (import.address(), 400));
        assert_eq!(found.origin, Origin::Imported);
        assert_eq!(rig.runtime.find(import.address() + 400), None);
        rig.store(&stream, import.address() + 4, 9);
        stream.synchronize().unwrap();
        assert_eq!(stream.download(&buffer).unwrap()[..3], [2, 9, 2]);
        drop((buffer, export));
        assert_eq!(word_at(&stream, import.address() + 4), 9);
    });
}

#[test]
fn a_peer_can_import_if_it_has_a_link() {
    on(&["gfx942+gfx942", "gfx1100+gfx1100", "gfx1100,small-bar+gfx1100"], |rig| {
        let (peer, buffer) = (rig.runtime.device(1).unwrap(), rig.device.stream().upload(&[5u32]));
        let export = rig.runtime.export(buffer.as_ref().unwrap().address()).unwrap();
        let import = peer.import(export.dmabuf.as_raw(), export.extent);
        if peer.link_to(&rig.device).is_none() {
            return assert_eq!(import.err(), Some(Error::NoPeerAccess { device: 1, peer: 0 }));
        }
        let (import, stream) = (import.unwrap(), peer.stream());
        assert_eq!(rig.runtime.find(import.address()).unwrap().class.device, 0);
        let relay = unsafe { peer.load(KERNELS) }.unwrap().kernel("relay").unwrap();
        let seen = peer.alloc::<u32>(1).unwrap();
        unsafe { stream.launch(&relay, Shape::new(1, 1), (seen.address(), import.address())) }
            .unwrap();
        assert_eq!(stream.download(&seen).unwrap(), [5]);
    });
}

#[test]
fn bad_exports_and_imports_are_refused() {
    let rig = Rig::of("gfx1100");
    let (pinned, buffer) =
        (rig.device.alloc_pinned::<u8>(1).unwrap(), rig.device.alloc::<u8>(4 << 20).unwrap());
    assert!(matches!(rig.runtime.export(pinned.address()), Err(Error::Invalid(_))));
    assert!(matches!(rig.runtime.export(GpuAddress::NULL), Err(Error::NotAllocated(_))));
    let export = rig.runtime.export(buffer.address()).unwrap();
    let (fd, before) = (export.dmabuf.as_raw(), rig.host.usage());
    for (fd, offset, bytes) in [(Fd(-1), 0, 1), (fd, 0, 0), (fd, 1, 4 << 20), (fd, usize::MAX, 2)] {
        assert!(matches!(rig.device.import(fd, Extent { offset, bytes }), Err(Error::Invalid(_))));
    }
    assert_eq!(rig.host.usage(), before);

    let old = Rig::new(sim_device::Config { driver_minor: 11, ..config("gfx1100", None) });
    let buffer = old.device.alloc::<u8>(1).unwrap();
    assert!(old.runtime.export(buffer.address()).err().unwrap().to_string().contains("Linux 6.4"));
}

#[test]
fn nothing_is_left_whichever_ioctl_fails() {
    let rig = Rig::of("gfx942+gfx942");
    let peer = rig.runtime.device(1).unwrap();
    peer.stream().synchronize().unwrap();
    drop(peer.alloc::<u8>(4 << 20).unwrap());
    let look = || (rig.host.usage(), rig.host.open_files());
    let before = look();
    // An export, the two queries of an import, the import and its two mappings.
    for failing in 0..=6 {
        let buffer = rig.device.alloc::<u8>(4 << 20).unwrap();
        if failing < 6 {
            rig.host.fail_ioctl(failing, Errno::EIO);
        }
        let export = rig.runtime.export(buffer.address());
        let import = export.and_then(|export| peer.import(export.dmabuf.as_raw(), export.extent));
        assert_eq!(import.is_ok(), failing == 6);
        drop((import, buffer));
        assert_eq!(look(), before);
    }
}

/// One view of shared memory. `members` has a bit for each view that exists.
pub struct View {
    start: usize,
    member: u64,
    members: Arc<AtomicU64>,
}

unsafe impl SharedPages for View {
    fn start(&self) -> NonNull<u8> {
        NonNull::new(self.start as _).unwrap()
    }

    fn member(&self) -> u64 {
        self.member
    }

    fn has_member(&self, member: u64) -> bool {
        self.members.load(Relaxed) >> member & 1 != 0
    }
}

impl Drop for View {
    fn drop(&mut self) {
        self.members.fetch_and(!(1 << self.member), Relaxed);
        unsafe { mm::munmap(self.start as _, EventPage::BYTES) }.unwrap();
    }
}

/// The same page, as two processes have it.
pub fn views() -> ([View; 2], Arc<AtomicU64>) {
    let (access, members) = (ProtFlags::READ | ProtFlags::WRITE, Arc::new(AtomicU64::new(0b11)));
    let starts = unsafe {
        let first =
            mm::mmap_anonymous(null_mut(), EventPage::BYTES, access, MapFlags::SHARED).unwrap();
        [(0, first), (1, mm::mremap(first, 0, EventPage::BYTES, MremapFlags::MAYMOVE).unwrap())]
    };
    let view = |(member, start)| View { start: start as usize, member, members: members.clone() };
    (starts.map(|start: (u64, *mut _)| view(start)), members)
}

fn two_pages(rig: &Rig) -> ([EventPage; 2], Arc<AtomicU64>) {
    let (views, members) = views();
    (views.map(|view| rig.device.event_page(view).unwrap()), members)
}

fn two_events(rig: &Rig) -> [SharedEvent; 2] {
    two_pages(rig).0.map(|page| page.event(EventPage::EVENTS - 1).unwrap())
}

#[test]
fn a_shared_event_orders_streams() {
    on_every_generation(|rig| {
        let ([ours, theirs], [producer, consumer]) =
            (two_events(rig), [(); 2].map(|()| rig.device.stream()));
        let (word, seen) = (producer.upload(&[1u32]).unwrap(), rig.device.alloc::<u32>(1).unwrap());
        let relay = || unsafe {
            consumer
                .launch(&rig.kernel("relay"), Shape::new(1, 1), (seen.address(), word.address()))
                .unwrap()
        };
        assert!(theirs.latest().is_none());
        let gate = rig.gate(&producer);
        rig.store(&producer, word.address(), 2);
        ours.record(&producer).unwrap();
        relay();
        let record = theirs.latest().unwrap();
        record.hold(&consumer).unwrap();
        relay();
        assert!(!record.is_complete().unwrap() && !consumer.is_idle().unwrap());
        gate.open();
        record.synchronize().unwrap();
        assert_eq!(consumer.download(&seen).unwrap(), [2]);
    });
}

#[test]
fn later_records_do_not_disturb_a_wait() {
    on(&["gfx1100", "gfx942"], |rig| {
        let ([ours, theirs], [slow, quick]) =
            (two_events(rig), [(); 2].map(|()| rig.device.stream()));
        let gate = rig.gate(&slow);
        (0..2 * SharedEvent::MAX_STREAMS).for_each(|_| ours.record(&slow).unwrap());
        let early = theirs.latest().unwrap();
        for _ in 0..2 * SharedEvent::MAX_STREAMS {
            theirs.record(&quick).unwrap();
            ours.latest().unwrap().synchronize().unwrap();
        }
        assert!(!early.is_complete().unwrap());
        gate.open();
        early.synchronize().unwrap();
    });
}

#[test]
fn too_many_streams_are_refused() {
    let rig = Rig::of("gfx1100");
    let ([event, _], first) = (two_events(&rig), rig.device.stream());
    let gate = rig.gate(&first);
    let held = first.record().unwrap();
    let record = || {
        let stream = rig.device.stream();
        stream.wait(&held).and_then(|()| event.record(&stream))
    };
    (0..SharedEvent::MAX_STREAMS).for_each(|_| record().unwrap());
    assert!(matches!(record(), Err(Error::TooLarge { limit: SharedEvent::MAX_STREAMS, .. })));
    gate.open();
    rig.device.synchronize().unwrap();
    record().unwrap();
}

#[test]
fn a_page_stays_while_work_touches_it_and_a_lost_recorder_is_an_error() {
    let rig = Rig::of("gfx1100");
    let (([ours, theirs], members), stream) = (two_pages(&rig), rig.device.stream());
    assert!(ours.event(EventPage::EVENTS).is_err());
    let gate = rig.gate(&stream);
    ours.event(0).unwrap().record(&stream).unwrap();
    assert!(!ours.is_idle() && theirs.is_idle());
    let record = theirs.event(0).unwrap().latest().unwrap();
    members.store(0b10, Relaxed);
    assert_eq!(record.synchronize(), Err(Error::Abandoned));
    assert_eq!(record.hold(&stream), Err(Error::Abandoned));
    gate.open();
    drop(ours);
    assert_eq!(record.is_complete(), Ok(true));
    drop((record, theirs));
    assert_eq!((rig.host.usage().userptr_bytes, members.load(Relaxed)), (0, 0));
}

#[test]
fn a_stream_that_waits_for_a_lost_recorder_fails_and_goes_no_further() {
    let rig = Rig::of("gfx1100");
    let (([ours, theirs], members), [recorder, waiter]) =
        (two_pages(&rig), [(); 2].map(|()| rig.device.stream()));
    let (_gate, word) = (rig.gate(&recorder), rig.device.alloc_pinned::<u32>(1).unwrap());
    ours.event(0).unwrap().record(&recorder).unwrap();
    theirs.event(0).unwrap().latest().unwrap().hold(&waiter).unwrap();
    rig.store(&waiter, word.address(), 1);
    assert!((0..2000).all(|_| !waiter.is_idle().unwrap()));

    members.store(0b10, Relaxed);
    let Err(Error::Failed(failure)) = waiter.synchronize() else { panic!() };
    assert_eq!((failure.cause, word[0]), (Cause::Abandoned, 0));
}

#[test]
fn a_recorder_whose_gpu_fails_abandons_its_records() {
    let ([recorder, waiter], [ours, theirs]) = ([(); 2].map(|()| Rig::of("gfx1100")), views().0);
    let (ours, stream) = (recorder.device.event_page(ours).unwrap(), recorder.device.stream());
    ours.event(0).unwrap().record(&stream).unwrap();
    recorder.store(&stream, GpuAddress::new(0x1234_5000), 1);
    ours.event(0).unwrap().record(&stream).unwrap();
    let record = waiter.device.event_page(theirs).unwrap().event(0).unwrap().latest().unwrap();
    assert_eq!(record.is_complete(), Ok(false));
    assert!(stream.synchronize().is_err());
    assert_eq!(record.synchronize(), Err(Error::Abandoned));
}
