//! Several clients of one machine, through the interface that other front ends use.

use crate::rig::{config, peek, poke};
use kfd::{Errno, uapi::*};
use sim_device::{
    AtomicWidth, Client, FileId, Machine, OpenFile, Process, Reply, Rule, Usage, Verdict,
};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

/// A client in this address space, whose descriptors are the files' own ids.
#[derive(Default)]
struct Neighbour {
    wakes: AtomicU32,
}

impl Client for Neighbour {
    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Errno> {
        (address..).zip(bytes).for_each(|(address, byte)| *byte = peek(address));
        Ok(())
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        poke(address, bytes);
        Ok(())
    }

    fn update(&self, _: u64, _: AtomicWidth, _: &dyn Fn(u64) -> u64) -> Result<u64, Errno> {
        unreachable!("these clients lend no memory to a GPU")
    }

    fn file(&self, fd: i32) -> Option<FileId> {
        Some(FileId((fd as u32).into()))
    }

    fn install(&self, _: OpenFile) -> Result<i32, Errno> {
        Err(Errno::EMFILE)
    }

    fn wake(&self) {
        self.wakes.fetch_add(1, SeqCst);
    }
}

fn start<T: Ioctl>(process: &Process, file: FileId, args: &mut T) -> Reply {
    process.ioctl(file, T::REQUEST, std::ptr::from_mut(args) as u64)
}

fn call<T: Ioctl>(process: &Process, file: FileId, mut args: T) -> Result<T, Errno> {
    let Reply::Done(result) = start(process, file, &mut args) else { panic!("it sleeps") };
    result.map(|()| args)
}

fn verdicts(machine: &Machine) -> Vec<Verdict> {
    machine.take_findings().iter().map(|finding| finding.verdict).collect()
}

#[test]
fn k3_a_child_cannot_use_its_parents_files() {
    let machine = Machine::new(config("gfx1100")).unwrap();
    let [parent, child] = [(); 2].map(|()| machine.attach(Arc::new(Neighbour::default())));
    let [kfd, render] =
        ["/dev/kfd", "/dev/dri/renderD128"].map(|path| parent.open(path).unwrap().id);
    let gpu_id = config("gfx1100").sysfs()["/sys/devices/virtual/kfd/kfd/topology/nodes/1/gpu_id"]
        .trim()
        .parse()
        .unwrap();
    let acquire = AcquireVmArgs { drm_fd: render.0 as u32, gpu_id };
    call(&parent, kfd, acquire).unwrap();
    assert_eq!(call(&child, kfd, GetVersionArgs::default()), Err(Errno::EBADF));
    assert_eq!(call(&child, child.open("/dev/kfd").unwrap().id, acquire), Err(Errno::EINVAL));
    assert_eq!(verdicts(&machine), [Verdict::Refused(Rule::K3); 2]);

    let flags = KFD_IOC_ALLOC_MEM_FLAGS_VRAM;
    call(&parent, kfd, AllocMemoryOfGpuArgs { size: 4096, gpu_id, flags, ..Default::default() })
        .unwrap();
    assert_eq!(machine.usage().vram_bytes, 4096);
    drop(parent);
    assert_eq!((machine.usage(), machine.file_kind(kfd)), (Usage::default(), None));
}

/// The next touch of a page that had gone would kill the simulator with SIGBUS.
#[test]
fn a_client_cannot_truncate_a_device_node() {
    let process = Machine::new(config("gfx1100")).unwrap().attach(Arc::new(Neighbour::default()));
    for path in config("gfx1100").device_nodes() {
        let node = std::fs::File::from(process.open(&path).unwrap().memfd);
        assert!(node.set_len(0).is_err(), "{path}");
    }
}

#[test]
fn k11_waits_park_and_two_without_ages_are_one_too_many() {
    let (machine, client) =
        (Machine::new(config("gfx1100")).unwrap(), Arc::new(Neighbour::default()));
    let process = machine.attach(client.clone());
    let kfd = process.open("/dev/kfd").unwrap().id;
    let event_id = call(&process, kfd, CreateEventArgs { auto_reset: 1, ..Default::default() })
        .unwrap()
        .event_id;
    assert_eq!(verdicts(&machine), [Verdict::Imprudent(Rule::K9)]);

    let mut data = EventData { event_id, ..Default::default() };
    let args = WaitEventsArgs {
        events_ptr: &raw mut data as u64,
        num_events: 1,
        timeout: 50,
        ..Default::default()
    };
    let mut all_args = [args; 3];
    let [woken, interrupted, orphaned] =
        all_args.each_mut().map(|args| match start(&process, kfd, args) {
            Reply::Parked(wait) => wait,
            Reply::Done(result) => panic!("{result:?}"),
        });
    assert_eq!(verdicts(&machine), [Verdict::Imprudent(Rule::K11); 2]);
    assert_eq!((woken.poll(), interrupted.interrupt()), (None, Err(Errno::EINTR)));
    call(&process, kfd, SetEventArgs { event_id, pad: 0 }).unwrap();
    assert_eq!((client.wakes.load(SeqCst), woken.poll()), (1, Some(Ok(()))));
    call(&process, kfd, DestroyEventArgs { event_id, pad: 0 }).unwrap();
    assert_eq!(orphaned.poll(), Some(Err(Errno::EIO)));
}
