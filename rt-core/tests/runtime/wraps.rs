//! Counters as they pass 32 bits, which real queues reach only after hours, and tags as they wrap.

use crate::{faults::scenarios, ipc::views, rig::*};
use kfd::{Driver, Events, Gpu, Host, RenderNode};
use rt_core::graph::{Backend, Graph, Operation};
use rt_core::ipc::SharedPages;
use rt_core::raw::{self, Aql, Kind, Packet, Pm4, Queue, Release, Sdma};
use rt_core::schedule::{Observer, QueueId, QueueKind};
use rt_core::{Options, code::Hidden};
use sim_device::{Config, Record, SimHost};
use std::sync::{Arc, Mutex, atomic::AtomicU32};
use std::{collections::BTreeSet, time::Duration};

const WRAP: u64 = 1 << 32;

fn aged(gpus: &str, harsh: Option<u64>, short_by: u64) -> SimHost {
    SimHost::new(Config { first_count: WRAP - short_by, ..config(gpus, harsh) })
}

fn pass(host: &SimHost, time: Duration) {
    host.wait(&AtomicU32::new(0), 0, Some(time));
}

/// Each kind of queue that has had packets, and whether those were past the wrap.
#[derive(Default)]
struct Sides(Mutex<BTreeSet<(QueueKind, bool)>>);

impl Observer for Sides {
    fn packets(&self, queue: QueueId, index: u64, _: &[u32]) {
        self.0.lock().unwrap().insert((queue.kind, index >= WRAP));
    }
}

/// Two streams hand a counter to and fro, by kernels, replays, copy engines and events.
fn count_in_turns(rig: &Rig) {
    const ROUNDS: u32 = 80;
    let (streams, count) = ([(); 2].map(|()| rig.device.stream()), rig.kernel("count"));
    let (out, seen) =
        (rig.device.alloc::<u32>(5000).unwrap(), rig.device.alloc_pinned::<u32>(5000).unwrap());
    let mut replays = [Backend::Aql, Backend::Pm4].map(|backend| {
        let mut graph = Graph::new();
        graph.add(unsafe { Operation::kernel(&count, single(), (&out,)) }.unwrap(), &[]).unwrap();
        graph.compile_for(backend).unwrap()
    });
    for round in 0..ROUNDS as usize {
        let (stream, other) = (&streams[round % 2], &streams[1 - round % 2]);
        unsafe { stream.launch(&count, single(), (&out,)) }.unwrap();
        replays.iter_mut().for_each(|replay| replay.launch(stream).unwrap());
        unsafe { stream.copy_raw(pointer(seen.address()), pointer(out.address()), 20_000) }
            .unwrap();
        other.wait(&stream.record().unwrap()).unwrap();
    }
    streams[0].synchronize().unwrap();
    assert_eq!(seen[0], 42 + 3 * ROUNDS - 1);
}

#[test]
fn the_queues_of_streams() {
    for (gpus, harsh) in [("gfx1100", None), ("gfx1100", Some(1)), ("gfx942", Some(2))] {
        let host = aged(gpus, harsh, 256);
        count_in_turns(&Rig::with(runtime_on(&host).unwrap(), host));
    }
}

#[test]
fn the_queues_of_streams_under_a_policy() {
    let (host, sides) = (aged("gfx1100", Some(3), 256), Arc::new(Sides::default()));
    let runtime = runtime_on(&host).unwrap();
    runtime.schedule(scenarios::meddler()).unwrap();
    runtime.observe(sides.clone()).unwrap();
    count_in_turns(&Rig::with(runtime, host));
    let sides = sides.0.lock().unwrap();
    assert_eq!(sides.len(), 3 * 2, "{sides:?}");
}

/// A ring that is full while its write pointer is past the wrap, and its read pointer is not.
#[test]
fn a_full_ring() {
    let host = aged("gfx1100", None, 2048);
    let rig = Rig::with(runtime_on(&host).unwrap(), host);
    let (stream, count, out) =
        (rig.device.stream(), rig.kernel("count"), rig.device.alloc::<u32>(1).unwrap());
    (0..5000).for_each(|_| unsafe { stream.launch(&count, single(), (&out,)) }.unwrap());
    assert_eq!(stream.download(&out).unwrap(), [42 + 4999]);
}

/// More than a lap of packets, with no wait but for room. Each completes a signal.
fn overfill<K: Kind>(device: &rt_core::Device, packets: usize)
where
    for<'a> Release<'a>: Packet<K>,
{
    let signals: Vec<_> = (0..packets).map(|_| raw::Signal::new(device).unwrap()).collect();
    let mut queue = Queue::<K>::new(device).unwrap();
    for batch in signals.chunks(500) {
        batch.iter().for_each(|signal| _ = queue.push(Release(signal)).unwrap());
        unsafe { queue.publish() }.unwrap();
    }
    queue.wait(&signals[packets - 1]).unwrap();
    assert!(signals.iter().all(raw::Signal::is_done));
}

#[test]
fn raw_queues() {
    let device = runtime_on(&aged("gfx1100", None, 2048)).unwrap().device(0).unwrap();
    overfill::<Aql>(&device, 5000);
    overfill::<Pm4>(&device, 7000);
    overfill::<Sdma>(&device, 8000);
}

#[test]
fn the_ages_of_events() {
    const NAP: Duration = Duration::from_millis(100);
    let host: Arc<dyn Host> = Arc::new(aged("gfx1100", None, 4));
    let (driver, node) =
        (Driver::open(&host).unwrap(), kfd::topology::gpus(&*host).remove(0).unwrap());
    let gpu = Gpu::acquire(&driver, &node, &RenderNode::open(&driver, &node).unwrap()).unwrap();
    let events = Events::new(&gpu).unwrap();
    let event = events.create().unwrap();
    let times_out = |watch| {
        let start = host.now();
        _ = events.wait([Some(watch), None], NAP).unwrap();
        host.now() - start >= NAP
    };
    for _ in 0..8 {
        let watch = event.watch();
        event.raise().unwrap();
        // The second sleeper learns of the raise only from the age.
        assert_eq!([watch, watch, event.watch()].map(times_out)[..2], [false; 2]);
        assert!(times_out(event.watch()));
    }
}

#[test]
fn the_ticks_between_two_events() {
    let rig = Rig::of("gfx1100");
    let (stream, rate) = (rig.device.stream(), rig.device.properties().unwrap().wall_clock_khz);
    let time = Duration::from_millis(3 * WRAP / u64::from(rate));
    let [start, end] = [(); 2].map(|()| {
        let event = stream.record().unwrap();
        event.synchronize().unwrap();
        rig.host.settle();
        pass(&rig.host, time);
        event
    });
    assert!((end.seconds_since(&start).unwrap() - time.as_secs_f64()).abs() < 0.1);
}

#[test]
fn the_counts_of_a_shared_event() {
    let (rig, (views, _)) = (Rig::of("gfx1100"), views());
    // The first lane's two counts follow the word that names the latest record.
    unsafe { views[0].start().cast::<u64>().add(1).cast().write([WRAP - 3; 2]) };
    let [ours, theirs] = views.map(|view| rig.device.event_page(view).unwrap().event(0).unwrap());
    let [producer, consumer] = [(); 2].map(|()| rig.device.stream());
    for _ in 0..6 {
        let gate = rig.gate(&producer);
        ours.record(&producer).unwrap();
        let record = theirs.latest().unwrap();
        record.hold(&consumer).unwrap();
        assert!((0..200).all(|_| !consumer.is_idle().unwrap()) && !record.is_complete().unwrap());
        gate.open();
        consumer.synchronize().unwrap();
        assert!(record.is_complete().unwrap());
    }
}

#[test]
fn the_tags_of_hostcall_packets() {
    let host = SimHost::new(Config { trace: true, ..config("gfx1100", None) });
    let printed = Arc::new(Mutex::new(Vec::<u8>::new()));
    let sink = printed.clone();
    let print = Box::new(move |_, text: &[u8]| sink.lock().unwrap().extend(text));
    let runtime = runtime_with(&host, Options { print: Some(print), ..Options::default() });
    let device = runtime.unwrap().device(0).unwrap();
    let kernel = unsafe { device.load(FIBONACCI) }.unwrap().kernel("fibonacci").unwrap();
    let (stream, out) = (device.stream(), device.alloc::<u32>(1).unwrap());
    let print = || {
        unsafe { stream.launch(&kernel, single(), (&out, 6u32)) }
            .and_then(|()| stream.synchronize())
            .unwrap();
        assert_eq!(std::mem::take(&mut *printed.lock().unwrap()), b"the GPU says: F(6) is 8\n");
    };
    print();

    let hidden =
        kernel.metadata().hidden_arguments.iter().find(|it| it.kind == Hidden::HostcallBuffer);
    let buffer = host.take_trace().into_iter().rev().find_map(|record| {
        let Record::Dispatch(dispatch) = record else { return None };
        dispatch.kernarg[hidden?.offset as usize..].first_chunk().copied()
    });
    // The free stack, and the mask that parts a link's index from its tag (H1).
    let words = u64::from_le_bytes(buffer.unwrap()) as *mut u64;
    let (top, mask) = unsafe { (words.add(3), words.add(5).read_volatile()) };
    // Waves raise the tags, and skip only the one that would make the first packet's link null.
    for link in [WRAP - 1 - mask, WRAP, !mask, !mask | 1, 1, mask + 1] {
        unsafe { top.write_volatile(link) };
        print();
    }
}
