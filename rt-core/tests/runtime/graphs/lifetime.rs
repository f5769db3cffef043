//! Changing and dropping a graph while it is in flight.

use super::*;
use rt_core::{Chore, Runtime};
use std::sync::{Arc, mpsc};

#[test]
fn a_replay_in_flight_keeps_its_arguments() {
    on_both_backends(&["gfx1100", "gfx942"], |rig, backend| {
        let (stream, out) = (rig.device.stream(), rig.device.stream().upload(&[0u32; 8]).unwrap());
        rig.device.synchronize().unwrap();
        let (mut executable, node) = (chain([Operation::empty()], backend), Node::new(0));
        let gate = rig.gate(&stream);
        for value in 0..8 {
            executable
                .update(node, store(rig, out.address() + 4 * u64::from(value), 10 + value))
                .unwrap();
            executable.set_enabled(node, value != 3).unwrap();
            executable.launch(&stream).unwrap();
        }
        gate.open();
        assert_eq!(stream.download(&out).unwrap(), [10, 11, 12, 0, 14, 15, 16, 17]);
    });
}

/// With the gate shut, a drop that waited would never return.
#[test]
fn a_graph_that_is_dropped_in_flight_runs_and_then_lets_go() {
    on_both_backends(&["gfx1100", "gfx942"], |rig, backend| {
        let (stream, out) = (rig.device.stream(), rig.device.alloc::<u32>(1).unwrap());
        let gate = rig.gate(&stream);
        gate.open();
        chain([store(rig, out.address(), 1)], backend).launch(&stream).unwrap();
        stream.synchronize().unwrap();
        assert_eq!(stream.download(&out).unwrap(), [1]);
        let before = rig.host.usage();

        let answer = unsafe { rig.device.load(KERNELS) }.unwrap().kernel("answer").unwrap();
        let mut executable = chain(
            [unsafe { Operation::kernel(&answer, Shape::new(1, 1), (&out,)) }.unwrap()],
            backend,
        );
        let (early, late) = (Arc::new(()), Arc::new(()));
        executable.keep(early.clone());
        drop(answer);
        let gate = rig.gate(&stream);
        executable.launch(&stream).unwrap();
        executable.release_kept();
        executable.keep(late.clone());
        drop(executable);
        (0..100).for_each(|_| rig.runtime.poll().unwrap());
        assert_eq!([&early, &late].map(Arc::strong_count), [2, 2]);

        gate.open();
        assert_eq!(stream.download(&out).unwrap(), [0x5eed_c0de]);
        rig.runtime.poll().unwrap();
        assert_eq!([&early, &late].map(Arc::strong_count), [1, 1]);
        assert_eq!(rig.host.usage().buffers, before.buffers);
    });
}

#[test]
fn an_idle_graph_lets_go_at_once() {
    on_both_backends(&["gfx1100"], |rig, backend| {
        let (stream, out, kept) =
            (rig.device.stream(), rig.device.alloc::<u32>(1).unwrap(), Arc::new(()));
        let mut executable = chain([store(rig, out.address(), 1)], backend);
        executable.keep(kept.clone());
        executable.launch(&stream).unwrap();
        stream.synchronize().unwrap();
        let before = rig.host.usage().buffers;
        drop(executable);
        assert_eq!((Arc::strong_count(&kept), rig.host.usage().buffers), (1, before - 1));
    });
}

#[test]
fn a_thread_releases_where_the_host_has_threads() {
    struct Farewell(mpsc::Sender<Option<String>>);
    impl Drop for Farewell {
        fn drop(&mut self) {
            self.0.send(std::thread::current().name().map(String::from)).unwrap();
        }
    }
    let spawn = Box::new(|runtime: Runtime, chore: Chore| {
        std::thread::Builder::new()
            .name(format!("{chore:?}"))
            .spawn(move || runtime.work(chore))
            .is_ok()
    });
    let host = SimHost::of("gfx1100");
    let options = Options { spawn: Some(spawn), ..Options::default() };
    let rig = Rig::with(runtime_with(&host, options).unwrap(), host);
    let (stream, out, (sender, farewells)) =
        (rig.device.stream(), rig.device.alloc::<u32>(1).unwrap(), mpsc::channel());
    for value in 1..3 {
        let mut executable = chain([store(&rig, out.address(), value)], Backend::Aql);
        executable.keep(Arc::new(Farewell(sender.clone())));
        let gate = rig.gate(&stream);
        executable.launch(&stream).unwrap();
        drop(executable);
        assert!(farewells.try_recv().is_err());
        gate.open();
        assert_eq!(farewells.recv().unwrap().as_deref(), Some("Release"));
        assert_eq!(stream.download(&out).unwrap(), [value]);
    }
}

#[test]
fn after_any_one_ioctl_fails_the_next_launch_works() {
    for backend in BACKENDS {
        for nth in 0.. {
            let rig = Rig::of("gfx1100");
            let (stream, out) = (rig.device.stream(), rig.device.alloc::<u32>(1).unwrap());
            let mut executable = chain([Operation::empty()], backend);
            let recurse = unsafe {
                Operation::kernel(&rig.kernel("recurse"), Shape::new(1, 1), (&out, 3u32))
            };
            executable.update(Node::new(0), recurse.unwrap()).unwrap();
            let before = rig.host.calls().ioctl;
            rig.host.fail_ioctl(nth, kfd::Errno::EIO);
            let launched = executable.launch(&stream);
            if rig.host.calls().ioctl - before <= nth {
                assert!(launched.is_ok() && nth >= 4);
                break;
            }
            assert!(launched.unwrap_err().to_string().contains("EIO"));
            executable.launch(&stream).unwrap();
            assert_eq!(stream.download(&out).unwrap(), [6]);
        }
    }
}

#[test]
fn a_launch_that_a_panic_ends_keeps_what_its_earlier_nodes_use() {
    let rig = Rig::of("gfx1100");
    let (stream, out) = (rig.device.stream(), rig.device.alloc::<u32>(1).unwrap());
    let panics = Operation::on_stream(None, |_| panic!("the node is wrong"));
    let (mut executable, kept) =
        (chain([store(&rig, out.address(), 1), panics], Backend::Aql), Arc::new(()));
    executable.keep(kept.clone());
    let gate = rig.gate(&stream);
    let launch = std::panic::AssertUnwindSafe(move || executable.launch(&stream));
    assert!(std::panic::catch_unwind(launch).is_err());
    assert_eq!(Arc::strong_count(&kept), 2);

    gate.open();
    rig.device.synchronize().unwrap();
    rig.runtime.poll().unwrap();
    assert_eq!(Arc::strong_count(&kept), 1);
}
