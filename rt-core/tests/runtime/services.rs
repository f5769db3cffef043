//! What the host does for running work: callbacks, value waits, printing and cooperative grids.

use crate::rig::*;
use rt_core::{
    Cause, Condition, CuMask, Device, Error, LaunchError, Options, Shape, StreamOptions,
};
use sim_device::{Config, Record, SimHost};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

#[test]
fn a_host_without_threads_prints_from_inside_its_waits() {
    for gpu in GENERATIONS {
        let (host, printed) =
            (SimHost::new(config(gpu, Some(1))), Arc::new(Mutex::new(Vec::new())));
        let sink = printed.clone();
        let print = Box::new(move |_, text: &[u8]| sink.lock().unwrap().extend(text));
        let device = runtime_with(&host, Options { print: Some(print), ..Options::default() })
            .unwrap()
            .device(0)
            .unwrap();
        let module =
            unsafe { device.load(include_bytes!("../../../examples/kernels/fibonacci.hipfb")) }
                .unwrap();
        let (stream, out) = (device.stream(), device.alloc::<u32>(2).unwrap());
        unsafe {
            stream.launch(&module.kernel("fibonacci").unwrap(), Shape::new(1, 2), (&out, 6u32))
        }
        .unwrap();
        assert_eq!(stream.download(&out).unwrap(), [8, 13]);
        assert_eq!(
            str::from_utf8(&printed.lock().unwrap()),
            Ok("the GPU says: F(6) is 8\nthe GPU says: F(7) is 13\n")
        );
    }
}

#[test]
fn callbacks_run_in_poll_between_the_work_around_them() {
    on_every_generation(|rig| {
        let (stream, words) = (rig.device.stream(), rig.device.alloc_pinned::<u32>(64).unwrap());
        let (address, seen) = (words.address(), Arc::new(Mutex::new(Vec::new())));
        for value in 1..4 {
            rig.store(&stream, address, value);
            let seen = seen.clone();
            stream
                .call(move |status| {
                    seen.lock().unwrap().push(status.map(|()| unsafe { *pointer(address) }))
                })
                .unwrap();
        }
        assert!((0..500).all(|_| !stream.is_idle().unwrap()) && seen.lock().unwrap().is_empty());
        while !stream.is_idle().unwrap() {
            rig.runtime.poll().unwrap();
        }
        assert_eq!(*seen.lock().unwrap(), [Ok(1), Ok(2), Ok(3)]);
    });
}

#[test]
fn a_stream_that_ends_in_a_callback_is_idle_with_no_further_packet() {
    on_every_generation(|rig| {
        let stream = rig.device.stream();
        stream.call(|_| ()).unwrap();
        rig.host.settle();
        rig.runtime.poll().unwrap();
        rig.host.settle();
        assert!(stream.is_idle().unwrap());
    });
}

/// With one queue for both, the second stream must leave it, or wait for its own write for ever.
#[test]
fn a_stream_leaves_a_queue_that_another_has_blocked() {
    let host = SimHost::new(config("gfx1100", Some(3)));
    let variables = &|name: &str| (name == "GPU_MAX_HW_QUEUES").then(|| "2".into());
    let rig =
        Rig::with(runtime_with(&host, Options { variables, ..Options::default() }).unwrap(), host);
    let (streams, word) =
        ([(); 4].map(|()| rig.device.stream()), rig.device.alloc_pinned::<u64>(1).unwrap());
    for (value, (waiter, writer)) in (1u64..)
        .zip((0..4).flat_map(|waiter| (1..4).map(move |step| (waiter, (waiter + step) % 4))))
    {
        let gates = streams.each_ref().map(|stream| rig.gate(stream));
        streams[waiter].wait_value(word.address(), Condition::Equal, value, u64::MAX).unwrap();
        unsafe { streams[writer].write_value(word.address(), value) }.unwrap();
        gates.iter().for_each(Gate::open);
        streams[waiter].synchronize().unwrap();
    }
    assert_eq!(*word, [12]);
}

#[test]
fn cooperative_grids_keep_their_place_in_the_stream_and_must_fit() {
    on_every_generation(|rig| {
        let (stream, count, out) =
            (rig.device.stream(), rig.kernel("count"), rig.device.alloc::<u32>(3).unwrap());
        let one = Shape::new(1, 1);
        unsafe {
            stream.launch(&count, one, (out.address(),)).unwrap();
            stream.launch_cooperative(&count, one, (out.address() + 4,)).unwrap();
            let too_many = stream.launch_cooperative(
                &count,
                Shape::new(count.resident_blocks(64, 0) + 1, 64),
                (&out,),
            );
            assert!(matches!(
                too_many,
                Err(Error::Launch { problem: LaunchError::NotResident { .. }, .. })
            ));
            stream.launch(&count, one, (out.address() + 8,)).unwrap();
        }
        assert_eq!(stream.download(&out).unwrap(), [42, 43, 44]);
    });
}

#[test]
fn masks_that_would_hang_are_refused_and_others_reuse_one_queue() {
    let rig = Rig::of("gfx1100");
    let refusal =
        |enabled: fn(u32) -> bool| CuMask::new(&rig.device, enabled).unwrap_err().to_string();
    assert!(refusal(|unit| unit >= 96).contains("none of the GPU's compute units"));
    assert!(refusal(|unit| unit < 3).contains("half of a pair"));

    let (out, before) = (rig.device.alloc::<u32>(1).unwrap(), rig.host.usage().queues);
    for pair in 0..10 {
        let cu_mask = Some(CuMask::new(&rig.device, |unit| unit / 2 == pair).unwrap());
        let stream = rig.device.stream_with(StreamOptions { cu_mask, ..StreamOptions::default() });
        rig.store(&stream, out.address(), pair);
        assert_eq!(stream.download(&out).unwrap(), [pair]);
    }
    assert_eq!(rig.host.usage().queues, before + 1);
}

#[test]
fn a_mask_that_leaves_an_xcc_nothing_gains_a_unit_there() {
    let rig = Rig::new(Config { trace: true, ..config("gfx942", None) });
    let mask = CuMask::new(&rig.device, |unit| [9, 34].contains(&unit)).unwrap();
    assert!(mask.contains(9) && !mask.contains(0));
    let options = StreamOptions { cu_mask: Some(mask), ..StreamOptions::default() };
    let (stream, out) = (rig.device.stream_with(options), rig.device.alloc::<u32>(1).unwrap());
    rig.store(&stream, out.address(), 7);
    assert_eq!(stream.download(&out).unwrap(), [7]);
    let applied = rig.host.take_trace().into_iter().find_map(|record| match record {
        Record::CuMask { mask, .. } => Some(mask),
        _ => None,
    });
    // Of eight XCCs, the second has unit 9 and the third has 34.
    assert_eq!(applied.unwrap()[..3], [1 << 9 | 0b1111_1001, 1 << 2, 0]);
}

#[test]
fn the_reset_of_an_unused_gpu_ends_waits_since_it_stops_every_queue() {
    on(&["gfx1100+gfx1100"], |rig| {
        let stream = rig.device.stream();
        stream.synchronize().unwrap();
        rig.host.reset(1);
        let end = stream.record().unwrap();
        let Err(Error::Failed(failure)) = end.synchronize() else { panic!("the wait succeeded") };
        assert_eq!((failure.device, failure.cause), (0, Cause::ResetElsewhere));
    });
}

/// With the gate shut, a launch that waited for room with the lock would keep the other for ever.
#[test]
fn a_cooperative_launch_that_waits_for_room_keeps_no_other_gpus_back() {
    let rig = Rig::new(Config { deterministic: false, ..config("gfx1100+gfx1100", None) });
    let (here, other) = (&rig.device, &rig.runtime.device(1).unwrap());
    let launcher = |device: &Device| {
        let store = unsafe { device.load(KERNELS) }.unwrap().kernel("store").unwrap();
        let (stream, out) = (device.stream(), device.alloc::<u32>(1).unwrap());
        move |value: u32| {
            unsafe { stream.launch_cooperative(&store, Shape::new(1, 1), (&out, value)) }.unwrap();
            stream.clone()
        }
    };
    let (launch_here, launch_there) = (launcher(here), launcher(other));
    let (gate, launched) = (rig.gate(&launch_here(0)), AtomicU32::new(0));
    // Each takes at least three of the ring's 4,096 packets.
    const TOO_MANY: u32 = 1400;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while launched.fetch_add(1, Relaxed) < TOO_MANY {
                launch_here(1);
            }
        });
        let mut seen = 0;
        while seen == 0 || seen != launched.load(Relaxed) {
            seen = launched.load(Relaxed);
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        launch_there(2).synchronize().unwrap();
        assert!(launched.swap(TOO_MANY, Relaxed) < TOO_MANY);
        gate.open();
    });
}
