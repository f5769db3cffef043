mod steady;

use crate::rig::*;
use rt_core::{Error, Options, Priority, Shape, Stream, StreamOptions};
use sim_device::{Config, SimHost};

fn blocking(rig: &Rig) -> Stream {
    rig.device.stream_with(StreamOptions { blocking: true, ..StreamOptions::default() })
}

/// Whether work on `second` waits for earlier work on `first`.
fn is_ordered(rig: &Rig, first: &Stream, second: &Stream) -> bool {
    let out = rig.device.alloc::<u32>(1).unwrap();
    let gate = rig.gate(first);
    rig.store(first, out.address(), 1);
    rig.store(second, out.address(), 2);
    let second_done = second.record().unwrap();
    let overtook = (0..2000).any(|_| second_done.is_complete().unwrap());
    gate.open();
    rig.device.synchronize().unwrap();
    assert_eq!(second.download(&out).unwrap(), [if overtook { 1 } else { 2 }]);
    !overtook
}

#[test]
fn the_null_stream_and_blocking_streams_wait_for_each_other() {
    on(&["gfx1100", "gfx942"], |rig| {
        let (null, independent) = (rig.device.null_stream(), rig.device.stream());
        assert!(is_ordered(rig, &null, &blocking(rig)));
        assert!(is_ordered(rig, &blocking(rig), &null));
        assert!(!is_ordered(rig, &blocking(rig), &blocking(rig)));
        assert!(!is_ordered(rig, &null, &independent));
        assert!(!is_ordered(rig, &independent, &null));
    });
}

#[test]
fn the_null_stream_is_busy_while_a_dropped_blocking_stream_is() {
    on(&["gfx1100"], |rig| {
        let gate = rig.gate(&blocking(rig));
        assert!(!rig.device.null_stream().is_idle().unwrap());
        gate.open();
        rig.device.null_stream().synchronize().unwrap();
        assert!(rig.device.null_stream().is_idle().unwrap());
    });
}

/// More events than one barrier packet takes, each dropped while it is still awaited.
#[test]
fn a_stream_waits_for_many_others() {
    on(&["gfx1100", "gfx90a"], |rig| {
        let out = rig.device.alloc::<u32>(7).unwrap();
        let (streams, mut copy) = ([(); 7].map(|()| blocking(rig)), rig.device.alloc(7).unwrap());
        let gates = streams.each_ref().map(|stream| rig.gate(stream));
        (0..).zip(&streams).for_each(|(index, stream)| {
            rig.store(stream, out.address() + 4 * u64::from(index), index)
        });
        rig.device.null_stream().copy(&mut copy, &out).unwrap();
        gates.iter().for_each(Gate::open);
        assert_eq!(rig.device.null_stream().download(&copy).unwrap(), [0, 1, 2, 3, 4, 5, 6]);
    });
}

#[test]
fn events_cover_earlier_work_only_and_tell_the_time() {
    on(&["gfx1100", "gfx942"], |rig| {
        let stream = rig.device.stream();
        let start = stream.record().unwrap();
        let gate = rig.gate(&stream);
        let end = stream.record().unwrap();
        start.synchronize().unwrap();
        assert_eq!(
            (end.is_complete(), end.seconds_since(&start)),
            (Ok(false), Err(Error::NotReady))
        );
        gate.open();
        end.synchronize().unwrap();
        // Later markers must not reuse the signals that these events hold.
        let elapsed = end.seconds_since(&start).unwrap();
        (0..50).for_each(|_| stream.record().unwrap().synchronize().unwrap());
        assert!(elapsed > 0.0);
        assert_eq!(start.seconds_since(&end), Ok(-elapsed));
    });
}

#[test]
fn idle_streams_hold_no_queue_and_busy_ones_get_their_own() {
    on(&["gfx1100"], |rig| {
        let out = rig.device.alloc::<u32>(1).unwrap();
        let besides_the_first = rig.host.usage().queues - 1;
        let streams: Vec<_> = (0..100).map(|_| rig.device.stream()).collect();
        for stream in &streams {
            rig.store(stream, out.address(), 1);
            stream.synchronize().unwrap();
        }
        assert_eq!(rig.host.usage().queues - besides_the_first, 1);

        let gates: Vec<_> = streams[..20].iter().map(|stream| rig.gate(stream)).collect();
        assert_eq!(rig.host.usage().queues - besides_the_first, 16);
        let urgent = rig
            .device
            .stream_with(StreamOptions { priority: Priority::High, ..StreamOptions::default() });
        assert_eq!(urgent.download(&out).unwrap(), [1]);
        gates.iter().for_each(Gate::open);
    });
}

#[test]
fn threads_share_streams_and_queues_without_losing_work() {
    const THREADS: u32 = 6;
    const ROUNDS: u32 = 60;
    for (harsh, driver_minor) in [(None, 11), (Some(1), Config::default().driver_minor)] {
        let host =
            SimHost::new(Config { deterministic: false, driver_minor, ..config("gfx1100", harsh) });
        let variables = &|name: &str| (name == "GPU_MAX_HW_QUEUES").then(|| "2".into());
        let rig = Rig::with(
            runtime_with(&host, Options { variables, ..Options::default() }).unwrap(),
            host,
        );
        let (common, count) = (rig.device.stream(), rig.kernel("count"));
        let tickets = rig.device.alloc::<u32>((THREADS * ROUNDS) as usize).unwrap();
        let work = |thread: u32| {
            let word = rig.device.alloc::<u32>(1).unwrap();
            for round in 0..ROUNDS {
                let ticket = tickets.address() + 4 * u64::from(thread * ROUNDS + round);
                unsafe { common.launch(&count, Shape::new(1, 1), (ticket,)) }.unwrap();
                let (writer, reader) = (rig.device.stream(), rig.device.stream());
                rig.store(&writer, word.address(), round);
                reader.wait(&writer.record().unwrap()).unwrap();
                assert_eq!(reader.download(&word).unwrap(), [round]);
            }
        };
        std::thread::scope(|scope| {
            (0..THREADS).for_each(|thread| _ = scope.spawn(move || work(thread)))
        });

        let mut tickets = common.download(&tickets).unwrap();
        assert!(tickets.chunks(ROUNDS as usize).all(<[u32]>::is_sorted));
        tickets.sort();
        assert_eq!(tickets, (42..42 + THREADS * ROUNDS).collect::<Vec<_>>());
    }
}

#[test]
fn a_stream_is_busy_until_an_event_of_the_queue_that_it_shares() {
    let host = SimHost::new(config("gfx1100", None));
    let variables = &|name: &str| (name == "GPU_MAX_HW_QUEUES").then(|| "1".into());
    let runtime = runtime_with(&host, Options { variables, ..Options::default() });
    let rig = Rig::with(runtime.unwrap(), host);
    let (first, second) = (rig.device.stream(), rig.device.stream());
    let word = rig.device.alloc::<u32>(1).unwrap();
    rig.store(&second, word.address(), 1);
    let earlier = second.record().unwrap();
    let gate = rig.gate(&first);
    second.wait(&first.record().unwrap()).unwrap();
    earlier.synchronize().unwrap();
    assert_eq!(second.is_idle(), Ok(false));
    gate.open();
    assert_eq!(second.synchronize(), Ok(()));
}
