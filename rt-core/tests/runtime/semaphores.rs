//! Semaphores of another interface, which the test plays through a render node of its own.

use crate::rig::*;
use kfd::uapi::{DrmSyncobjCreate, DrmSyncobjHandleToFd, Ioctl};
use rt_core::ipc::{Fd, Semaphore, SemaphoreKind};
use rt_core::{Error, Host};

fn ioctl<T: Ioctl>(rig: &Rig, fd: Fd, mut argument: T) -> T {
    unsafe { rig.host.ioctl(fd, T::REQUEST, (&raw mut argument).cast()) }.unwrap();
    argument
}

/// Two imports of one new semaphore, whose descriptor has been closed.
fn both_ends(rig: &Rig, kind: SemaphoreKind) -> [Semaphore; 2] {
    let render = rig.host.open(&rig.device.node().render_node()).unwrap();
    let handle = ioctl(rig, render, DrmSyncobjCreate::default()).handle;
    let fd = Fd(ioctl(rig, render, DrmSyncobjHandleToFd { handle, ..Default::default() }).fd);
    let ends = [(); 2].map(|()| rig.device.import_semaphore(fd, kind).unwrap());
    for fd in [fd, render] {
        unsafe { rig.host.close(fd) };
    }
    ends
}

#[test]
fn a_wait_takes_a_binary_semaphores_signal() {
    let rig = Rig::of("gfx1100");
    let [ours, theirs] = both_ends(&rig, SemaphoreKind::Binary);
    for value in [0, 9] {
        assert_eq!(ours.try_wait(value), Ok(false));
        theirs.signal(value).unwrap();
        assert_eq!([&ours, &theirs].map(|end| end.try_wait(1)), [Ok(true), Ok(false)]);
    }
}

#[test]
fn a_timeline_ends_every_wait_up_to_its_value() {
    let rig = Rig::of("gfx1100");
    let [ours, theirs] = both_ends(&rig, SemaphoreKind::Timeline);
    let reached = || [0, 1, 5, 6].map(|value| ours.try_wait(value).unwrap());
    assert_eq!(reached(), [true, false, false, false]);
    for value in [5, 0] {
        theirs.signal(value).unwrap();
        assert_eq!(reached(), [true, true, true, false]);
    }
}

#[test]
fn other_descriptors_are_refused() {
    let rig = Rig::of("gfx1100");
    let buffer = rig.device.alloc::<u8>(1).unwrap();
    let dmabuf = rig.runtime.export(buffer.address()).unwrap().dmabuf;
    for fd in [dmabuf.as_raw(), Fd(-1)] {
        let refused = rig.device.import_semaphore(fd, SemaphoreKind::Binary);
        assert!(matches!(refused, Err(Error::Driver(_))));
    }
}
