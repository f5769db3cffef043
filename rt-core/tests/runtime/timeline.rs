//! A timeline and a packet log, against the simulator's own record.

use crate::rig::*;
use rt_core::trace::{PacketLog, Timeline};
use rt_core::{GpuAddress, Host};
use serde_json::Value;
use sim_device::{Config, Record, SimHost};
use std::sync::{Arc, mpsc};

struct Traced {
    rig: Rig,
    timeline: Arc<Timeline>,
    events: mpsc::Receiver<Value>,
    packets: mpsc::Receiver<String>,
}

fn traced(gpus: &str, harsh: Option<u64>) -> Traced {
    let host = SimHost::new(Config { trace: true, ..config(gpus, harsh) });
    let runtime = runtime_on(&host).unwrap();
    let ((to_events, events), (to_packets, packets)) = (mpsc::channel(), mpsc::channel());
    let parse = move |event: &str| _ = to_events.send(serde_json::from_str(event).unwrap());
    let timeline = Timeline::attach(&runtime, parse).unwrap();
    PacketLog::attach(&runtime, move |lines| _ = to_packets.send(lines.to_owned())).unwrap();
    Traced { rig: Rig::with(runtime, host), timeline, events, packets }
}

#[test]
fn every_generation_shows_its_kernels_copies_and_packets() {
    for (gpu, harsh) in GENERATIONS.into_iter().flat_map(|gpu| [(gpu, None), (gpu, Some(1))]) {
        let Traced { rig, timeline, events, packets } = traced(gpu, harsh);
        let (stream, before) = (rig.device.stream(), rig.host.now());
        let words = stream.upload(&[0u32; 1 << 16]).unwrap();
        (0..3).for_each(|value| rig.store(&stream, words.address(), value));
        stream.synchronize().unwrap();
        timeline.finish();
        let span = [before, rig.host.now()].map(|time| time.as_secs_f64() * 1e6);
        rig.host.settle();

        let events = Vec::from_iter(events.try_iter());
        let of = |category: &str| Vec::from_iter(events.iter().filter(|e| e["cat"] == category));
        assert_eq!(
            Vec::from_iter(of("kernel").iter().map(|e| &e["name"])),
            ["store"; 3],
            "on {gpu}"
        );
        let copied: u64 =
            of("copy").iter().map(|copy| copy["args"]["bytes"].as_u64().unwrap()).sum();
        assert_eq!((copied, of("unfinished").len()), (4 << 16, 0), "on {gpu}");
        for kernel in of("kernel") {
            assert!(
                (span[0]..span[1]).contains(&kernel["ts"].as_f64().unwrap()),
                "{kernel} {span:?}"
            );
        }

        let (log, sent) = (String::from_iter(packets.try_iter()), rig.host.take_trace());
        let count =
            |is_one: fn(&Record) -> bool| sent.iter().filter(|record| is_one(record)).count();
        assert_eq!(log.matches(", signal: ").count(), count(|r| matches!(r, Record::Aql { .. })));
        assert_eq!(
            log.matches(" SDMA queue ").count(),
            count(|r| matches!(r, Record::Sdma { .. }))
        );
        assert_eq!(
            log.matches("KernelDispatch").count(),
            count(|r| matches!(r, Record::Dispatch(_)))
        );
    }
}

#[test]
fn a_fault_marks_the_work_that_will_never_finish() {
    let Traced { rig, timeline, events, .. } = traced("gfx1100", None);
    let (stream, word) = (rig.device.stream(), rig.device.alloc::<u32>(1).unwrap());
    for address in [word.address(), GpuAddress::new(0x1234_5000), word.address()] {
        rig.store(&stream, address, 1);
    }
    stream.synchronize().unwrap_err();
    timeline.catch_up();
    timeline.finish();
    let stores = events.try_iter().filter(|event| event["name"] == "store");
    let categories = Vec::from_iter(stores.map(|event| event["cat"].clone()));
    assert_eq!(categories, ["kernel", "unfinished", "unfinished"]);
}

#[test]
fn they_are_refused_once_a_gpu_is_in_use() {
    let rig = Rig::of("gfx1100");
    assert!(Timeline::attach(&rig.runtime, |_: &str| {}).is_err());
    assert!(PacketLog::attach(&rig.runtime, |_| {}).is_err());
}
