//! What the runtime takes from its host, and that it gives it all back.

use crate::{heap::ALLOCATIONS, rig::*};
use kfd::Errno;
use rt_core::{Error, Runtime, Shape};
use sim_device::{Config, Record, SimHost};

#[test]
fn a_steady_launch_makes_no_system_call_and_no_allocation() {
    let rig = Rig::new(Config { execute: false, ..config("gfx1100", None) });
    let out = rig.device.alloc::<u32>(1).unwrap();
    for (stream, name) in [(rig.device.stream(), "store"), (rig.device.null_stream(), "recurse")] {
        let kernel = rig.kernel(name);
        rig.device.set_stack_limit(128).unwrap();
        // The GPU keeps up between batches, and the rings wrap several times.
        let batch = || {
            let before = (rig.host.calls(), ALLOCATIONS.get());
            (0..2500).for_each(|_| {
                unsafe { stream.launch(&kernel, Shape::new(1, 1), (&out, 1u32)) }.unwrap()
            });
            let is_free = (rig.host.calls(), ALLOCATIONS.get()) == before;
            stream.synchronize().unwrap();
            is_free
        };
        let batches = [(); 8].map(|()| batch());
        assert_eq!(batches[2..], [true; 6], "{name}");
    }
}

#[test]
fn gpus_cost_nothing_until_they_are_used() {
    let host = SimHost::new(config(&["gfx1100"; 8].join("+"), None));
    let runtime = runtime_on(&host).unwrap();
    assert_eq!((runtime.devices().len(), host.calls().ioctl, host.open_files()), (8, 1, 2));
    runtime.devices().for_each(|device| _ = (device.stream(), device.properties().unwrap()));
    runtime.synchronize().unwrap();
    assert_eq!(host.usage(), Default::default());

    let _buffer = runtime.device(0).unwrap().alloc::<u8>(1).unwrap();
    let usage = host.usage();
    assert_eq!((usage.queues, usage.gpu_mappings), (0, usage.buffers));
}

#[test]
fn a_gpu_that_is_lost_before_its_first_use_is_named() {
    let host = SimHost::new(config("gfx1100+gfx1100", None));
    let device = runtime_on(&host).unwrap().device(1).unwrap();
    host.fail_open("/dev/dri/renderD129", Errno::EACCES);
    let error = device.alloc::<u8>(1).err().unwrap().to_string();
    assert!(error.contains("renderD129: permission denied"), "{error}");
}

#[test]
fn with_a_large_bar_no_kernel_or_engine_loads_a_module() {
    for gpu in GENERATIONS {
        for (bar, is_copied) in [("", false), (",small-bar", true)] {
            let rig = Rig::new(Config { trace: true, ..config(&format!("{gpu}{bar}"), Some(1)) });
            let copies =
                |record: &Record| matches!(record, Record::Dispatch { .. } | Record::Sdma { .. });
            assert_eq!(rig.host.take_trace().iter().any(copies), is_copied, "{gpu}{bar}");
            let (stream, out) = (rig.device.stream(), rig.device.alloc::<u32>(1).unwrap());
            rig.store(&stream, out.address(), 7);
            assert_eq!(stream.download(&out).unwrap(), [7]);
        }
    }
}

/// Uses two GPUs, a module, scratch, both kinds of copy, and an event.
fn scenario(runtime: &Runtime) -> rt_core::Result<()> {
    let (device, other) = (runtime.device(0)?, runtime.device(1)?);
    let (stream, data) = (device.stream(), vec![5u32; 10_000]);
    let kernel = unsafe { device.load(KERNELS) }?.kernel("recurse")?;
    let (mut buffer, mut copy) = (stream.upload(&data)?, other.alloc(data.len())?);
    unsafe { stream.launch(&kernel, Shape::new(1, 1), (&mut buffer, 3u32)) }?;
    let elsewhere = other.stream();
    elsewhere.wait(&stream.record()?)?;
    elsewhere.copy(&mut copy, &buffer)?;
    assert_eq!(elsewhere.download(&copy)?[..2], [6, 5]);
    Ok(())
}

/// The driver keeps the event page and each GPU's trap handler for the life of the process.
const KEPT_BUFFERS: usize = 3;

#[test]
fn dropping_the_runtime_gives_everything_back() {
    let host = SimHost::new(config("gfx1100+gfx942", None));
    scenario(&runtime_on(&host).unwrap()).unwrap();
    let usage = host.usage();
    assert_eq!(
        (usage.buffers, usage.events, usage.queues, usage.vram_bytes),
        (KEPT_BUFFERS, 0, 0, 0)
    );
    assert_eq!((host.open_files(), host.cpu_mappings()), (0, 0));

    let again = runtime_on(&host.tolerant()).unwrap().device(0).unwrap().alloc::<u8>(1).err();
    assert!(matches!(again, Some(Error::SecondRuntime(_))), "{again:?}");
}

#[test]
fn making_room_for_more_signals_can_free_some() {
    let rig = Rig::of("gfx1100");
    let (finished, busy) = (rig.device.stream(), rig.device.stream());
    // Its queue keeps the callback's signals until something next looks at that queue.
    finished.call(|_| ()).unwrap();
    let end = finished.record().unwrap();
    let mut events = vec![busy.record().unwrap()];
    while !end.is_complete().unwrap() {
        rig.runtime.poll().unwrap();
    }

    let before = rig.host.calls().ioctl;
    rig.host.fail_ioctl(0, Errno::ENOMEM);
    while rig.host.calls().ioctl == before {
        events.push(busy.record().unwrap());
    }
    busy.synchronize().unwrap();
}
