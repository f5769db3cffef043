//! Scheduling: what any policy leaves intact, and what an observer hears.

mod abilities;
mod bad_input;
mod policies;

use crate::rig::*;
use rt_core::copy::{Ends, Residence, Transfer};
use rt_core::graph::{Backend, Graph, Operation};
use rt_core::schedule::*;
use rt_core::{Condition, GpuAddress, Priority, Shape, Stream, StreamOptions};
use sim_device::{Config, Record, SimHost};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// Those that ship, with little patience, since a spinning kernel costs time to simulate.
const POLICIES: [&str; 6] = [
    "priority:patience=1ms",
    "priority:patience=1ms,window=1,suspend=1",
    "fair:patience=1ms",
    "edf:patience=1ms",
    "partition:patience=1ms",
    "random:patience=1ms",
];

/// All that has been heard of a program's work.
#[derive(Default)]
struct Log(Mutex<Heard>);

#[derive(Default)]
struct Heard {
    submitted: Vec<Work>,
    released: Vec<Work>,
    completed: Vec<(Work, Ran)>,
    packets: Vec<(QueueId, u64, Vec<u32>)>,
    most_in_flight: usize,
}

impl Log {
    fn note(&self, work: &Work, note: impl FnOnce(&mut Heard, Work)) {
        if !work.is_internal {
            note(&mut self.0.lock().unwrap(), work.clone());
        }
    }

    /// The numbers of the streams whose work has been released, in order.
    fn order(&self) -> Vec<u32> {
        self.0.lock().unwrap().released.iter().map(|work| work.stream.number).collect()
    }
}

impl Observer for Log {
    fn submitted(&self, work: &Work) {
        self.note(work, |heard, work| heard.submitted.push(work));
    }

    fn released(&self, work: &Work, _: Duration) {
        self.note(work, |heard, work| {
            heard.released.push(work);
            let in_flight = heard.released.len() - heard.completed.len();
            heard.most_in_flight = heard.most_in_flight.max(in_flight);
        });
    }

    fn completed(&self, work: &Work, ran: Ran) {
        self.note(work, |heard, work| heard.completed.push((work, ran)));
    }

    fn packets(&self, queue: QueueId, index: u64, words: &[u32]) {
        self.0.lock().unwrap().packets.push((queue, index, words.into()));
    }
}

fn under(scheduler: Scheduler, config: Config) -> (Rig, Arc<Log>) {
    let (host, log) = (SimHost::new(Config { trace: true, ..config }), Arc::<Log>::default());
    let runtime = runtime_on(&host).unwrap();
    runtime.schedule(scheduler).unwrap();
    runtime.observe(log.clone()).unwrap();
    (Rig::with(runtime, host), log)
}

fn under_named(policy: &str) -> (Rig, Arc<Log>) {
    println!("under {policy}");
    under(Scheduler::named(policy).unwrap(), config("gfx1100", None))
}

/// A policy that only decides.
struct Deciding<F>(F);

impl<F: FnMut(&mut dyn Gpu) + Send> Policy for Deciding<F> {
    fn decide(&mut self, gpu: &mut dyn Gpu) {
        self.0(gpu)
    }
}

fn deciding(
    keys: &str,
    decide: impl FnMut(&mut dyn Gpu) + Clone + Send + Sync + 'static,
) -> Scheduler {
    Scheduler::new("mine", keys, move |_| Ok(Deciding(decide.clone()))).unwrap()
}

fn stream_of(rig: &Rig, priority: Priority) -> Stream {
    rig.device.stream_with(StreamOptions { priority, ..Default::default() })
}

/// Copies a word in one of the ways that there are.
unsafe fn relay(way: u8, stream: &Stream, module: &rt_core::Module, [to, from]: [GpuAddress; 2]) {
    let (kernel, one) = (module.kernel("relay").unwrap(), Shape::new(1, 1));
    let by_graph = |backend| unsafe {
        let mut graph = Graph::new();
        graph.add(Operation::kernel(&kernel, one, (to, from))?, &[])?;
        graph.compile_for(backend)?.launch(stream)
    };
    unsafe {
        match way {
            0 => stream.launch(&kernel, one, (to, from)),
            1 => stream.transfer(&Transfer::copy(to, from, 4)),
            2 => stream.transfer(&Transfer::copy(to, from, 4).preferring_engine()),
            3 => by_graph(Backend::Aql),
            4 => by_graph(Backend::Pm4),
            _ => stream.launch_cooperative(&kernel, one, (to, from)),
        }
        .unwrap()
    }
}

/// Each step copies what the step before it wrote, so any that runs early breaks the chain.
#[test]
fn no_policy_breaks_the_order_of_streams_and_events() {
    const STEPS: u64 = 60;
    let policies =
        POLICIES.iter().chain(&["direct", "random:share=1,seed=1", "random:share=1,seed=2"]);
    let machines = ["gfx1100+gfx1100", "gfx942", "gfx90a", "gfx1201"].iter().cycle();
    for (nth, (policy, gpus)) in (0..).zip(policies.zip(machines)) {
        for seed in seeds().map(|seed| seed * 100 + nth) {
            println!("under {policy} on {gpus}, harsh {seed}");
            let (rig, log) = under(Scheduler::named(policy).unwrap(), config(gpus, Some(seed)));
            let mut streams = Vec::new();
            for device in rig.runtime.devices() {
                let module = unsafe { device.load(KERNELS) }.unwrap();
                for priority in [Priority::Low, Priority::Normal, Priority::High] {
                    let options = StreamOptions { priority, ..Default::default() };
                    streams.push((device.stream_with(options), module.clone()));
                }
            }
            let mut words = rig.device.alloc_pinned::<u32>(64 * (STEPS as usize + 1)).unwrap();
            words.fill(0);
            words[0] = 0xbe11;
            let (mut dice, mut last) = (fastrand::Rng::with_seed(seed), &streams[0].0);
            for step in 0..STEPS {
                let (stream, module) = dice.choice(&streams).unwrap();
                if stream.id() != last.id() {
                    stream.wait(&last.record().unwrap()).unwrap();
                }
                let from = words.address() + 256 * step;
                let ways = if stream.device().can_cooperate() { 6 } else { 5 };
                unsafe { relay(dice.u8(..ways), stream, module, [from + 256, from]) };
                last = stream;
            }
            last.synchronize().unwrap();
            assert_eq!(words.last_chunk::<64>().unwrap()[0], 0xbe11);
            rig.runtime.flush_scheduling();
            assert_eq!(log.0.lock().unwrap().completed.len() as u64, STEPS);
        }
    }
}

#[test]
fn work_that_waits_for_later_work_fills_no_window() {
    for policy in POLICIES {
        let (rig, _) = under_named(policy);
        let mut words = rig.device.alloc_pinned::<u32>(64).unwrap();
        words.fill(0);
        let waiting: Vec<_> = (0..6).map(|_| stream_of(&rig, Priority::High)).collect();
        let gates: Vec<_> = waiting[..2].iter().map(|stream| rig.gate(stream)).collect();
        for stream in &waiting[2..4] {
            stream.wait_value(words.address(), Condition::Equal, 7u32, !0).unwrap();
        }
        waiting[4].call(|_| ()).unwrap();
        waiting[5].wait(&waiting[0].record().unwrap()).unwrap();
        waiting.iter().for_each(|stream| rig.store(stream, words.address() + 128, 1));

        let free = stream_of(&rig, Priority::Low);
        unsafe { free.write_value(words.address(), 7u32) }.unwrap();
        free.synchronize().unwrap();
        assert_eq!(words[0], 7);
        gates.iter().for_each(Gate::open);
        while !waiting.iter().all(|stream| stream.is_idle().unwrap()) {
            rig.runtime.poll().unwrap();
        }
    }
}

#[test]
fn a_ring_that_is_full_of_held_work_drains() {
    const LAUNCHES: u32 = 4500;
    let (rig, log) = under_named("priority:window=64");
    let (stream, out) = (rig.device.stream(), rig.device.alloc::<u32>(1).unwrap());
    (1..=LAUNCHES).for_each(|value| rig.store(&stream, out.address(), value));
    assert_eq!(stream.download(&out).unwrap(), [LAUNCHES]);
    assert_eq!(log.0.lock().unwrap().most_in_flight, 64);
}

#[test]
fn an_observer_hears_what_ran_and_every_packet() {
    let (rig, log) = under_named("direct");
    let stream = stream_of(&rig, Priority::High);
    let (mut device, pinned) =
        (rig.device.alloc::<u32>(8192).unwrap(), rig.device.alloc_pinned::<u32>(8192).unwrap());
    stream.fill(&mut device, 1).unwrap();
    let shape = Shape::new(3, 64).with_shared_memory(256);
    unsafe {
        stream.launch(&rig.kernel("reverse"), shape, (&mut device,)).unwrap();
        stream.transfer(&Transfer::copy(pinned.address(), device.address(), 32768)).unwrap();
        for way in [3, 4] {
            relay(way, &stream, &rig.module, [device.address(), pinned.address()]);
        }
    }
    stream.synchronize().unwrap();
    rig.runtime.flush_scheduling();

    let heard = log.0.lock().unwrap();
    let seen = heard.completed.iter().map(|(w, _)| (w.name(), w.bytes, w.engine.kind, w.in_graph));
    let expected = [
        ("fill", 32768, QueueKind::Aql, false),
        ("reverse", 0, QueueKind::Aql, false),
        ("copy", 32768, QueueKind::Sdma, false),
        ("relay", 0, QueueKind::Aql, true),
        ("graph", 0, QueueKind::Pm4, true),
    ];
    assert_eq!(seen.collect::<Vec<_>>(), expected);
    let StreamInfo { id, number, priority, .. } = heard.submitted[1].stream;
    assert_eq!((id, number, priority), (stream.id(), 1, Priority::High));
    let kernel = heard.submitted[1].kernel.as_ref().unwrap();
    assert_eq!((kernel.shape, kernel.shared_bytes, kernel.private_bytes), (shape, 256, 0));
    let download = Ends { dst: Residence::Pinned, src: Some(Residence::Device(0)) };
    assert_eq!(heard.submitted[2].ends, Some(download));
    let ticks: Vec<_> = heard.completed.iter().flat_map(|(_, ran)| [ran.start, ran.end]).collect();
    assert!(ticks[0] > 0 && ticks.is_sorted(), "{ticks:?}");

    let trace = rig.host.take_trace();
    let of_kind = |kind| heard.packets.iter().filter(move |(queue, ..)| queue.kind == kind);
    let mut logged: Vec<_> =
        of_kind(QueueKind::Aql).map(|(_, index, words)| (*index, words[0] as u16)).collect();
    let mut fetched: Vec<_> = (trace.iter())
        .filter_map(|record| match record {
            Record::Aql { index, header, .. } => Some((*index, *header)),
            _ => None,
        })
        .collect();
    logged.sort();
    fetched.sort();
    assert_eq!(logged, fetched);
    let fetched = trace.iter().flat_map(|record| match record {
        Record::Sdma { words, .. } => &words[..],
        _ => &[],
    });
    assert!(of_kind(QueueKind::Sdma).flat_map(|(.., words)| words).eq(fetched));
    assert_eq!(of_kind(QueueKind::Pm4).count(), 1);
}
