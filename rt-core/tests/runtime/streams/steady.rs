//! The steady paths do what the general ones do, and nothing at all when they decline.

use crate::rig::*;
use rt_core::{
    Event, GpuAddress, Shape, Stream, StreamOptions,
    copy::Transfer,
    graph::{Backend, Graph, Operation},
};

/// Records until that is steady, which takes a queue and a marker to spare.
fn record_steadily(stream: &Stream, event: &mut Option<Event>) {
    if !stream.try_record(event) {
        (0..3).for_each(|_| drop(stream.record().unwrap()));
        stream.synchronize().unwrap();
        assert!((0..8).any(|_| stream.try_record(event)));
    }
}

/// A stream that has a queue, markers to spare and the runtime's kernels.
fn warm(rig: &Rig, options: StreamOptions) -> Stream {
    let stream = rig.device.stream_with(options);
    stream.fill(&mut rig.device.alloc::<u32>(1).unwrap(), 0).unwrap();
    (0..8).for_each(|_| drop(stream.record().unwrap()));
    stream.synchronize().unwrap();
    stream
}

fn try_transfer(stream: &Stream, transfer: Transfer) -> bool {
    unsafe { stream.try_transfer(&transfer) }
}

#[test]
fn a_new_record_leaves_other_holders_of_the_old_one_complete() {
    on(&["gfx1100"], |rig| {
        let (stream, mut event) = (warm(rig, StreamOptions::default()), None);
        record_steadily(&stream, &mut event);
        stream.synchronize().unwrap();
        let (earlier, gate) = (event.clone().unwrap(), rig.gate(&stream));
        for _ in 0..4 {
            assert!((0..8).any(|_| stream.try_record(&mut event)));
        }
        let later = event.unwrap();
        rig.host.settle();
        assert_eq!([&earlier, &later].map(|event| event.is_complete().unwrap()), [true, false]);
        gate.open();
        later.synchronize().unwrap();
        assert!(later.seconds_since(&earlier).unwrap() > 0.0);
    });
}

/// The ring keeps fewer spare markers than this, so the first event alone has its own.
#[test]
fn an_event_among_thousands_uses_its_own_marker_again() {
    let rig = Rig::of("gfx1100");
    let stream = rig.device.stream();
    let mut events = Vec::from_iter((0..5000).map(|_| stream.record().ok()));
    stream.synchronize().unwrap();
    let gate = rig.gate(&stream);
    assert!(stream.try_record(&mut events[0]));
    assert!(!stream.try_record(&mut events[4999]));
    rig.host.settle();
    let is_complete = |index: usize| events[index].as_ref().unwrap().is_complete().unwrap();
    assert_eq!([0, 4999].map(is_complete), [false, true]);
    gate.open();
    stream.synchronize().unwrap();
    assert!(is_complete(0));
}

#[test]
fn a_steady_wait_holds_its_stream_and_counts_in_its_synchronisation() {
    on(&["gfx1100", "gfx942"], |rig| {
        let first = warm(rig, StreamOptions::default());
        let words = rig.device.alloc_pinned::<u32>(64).unwrap();
        let (gate, second, mut event) = (rig.gate(&first), rig.device.stream(), None);
        rig.store(&second, words.address(), 1);
        assert!((0..8).any(|_| first.try_record(&mut event)));
        assert!(second.try_wait(event.as_ref().unwrap()));
        rig.host.settle();
        assert!(!second.is_idle().unwrap());
        rig.host.settle();
        assert!(!second.is_idle().unwrap());
        gate.open();
        second.synchronize().unwrap();
        assert!(event.unwrap().is_complete().unwrap());
    });
}

#[test]
fn steady_copies_and_fills_move_their_bytes_and_no_others() {
    on_every_generation(|rig| {
        let stream = warm(rig, StreamOptions::default());
        let mut pinned = rig.device.alloc_pinned::<u8>(2048).unwrap();
        let device = rig.device.alloc::<u8>(2048).unwrap();
        pinned.copy_from_slice(&noise(1, 2048));
        let (host, own, mut expected) = (pinned.address(), device.address(), pinned.to_vec());
        for transfer in [
            Transfer::copy(own + 3, host + 1, 700),
            Transfer::fill(own + 100, 7u8, 33),
            Transfer::copy(own + 1024, own + 3, 700),
            Transfer::copy(host + 1030, own + 1024, 700),
        ] {
            assert!(try_transfer(&stream, transfer));
        }
        stream.synchronize().unwrap();
        expected.copy_within(1..701, 1030);
        expected[1030 + 97..][..33].fill(7);
        assert_eq!(*pinned, *expected);
    });
}

/// `cargo xtask mutants` runs modules of this name.
mod coherence {
    use super::*;

    /// The word shares a line with one that the last copy has cached.
    #[test]
    fn steady_copies_see_what_the_host_wrote_without_a_wait() {
        on_every_generation(|rig| {
            let stream = warm(rig, StreamOptions::default());
            let mut words = rig.device.alloc_pinned::<u32>(2).unwrap();
            let out = rig.device.alloc::<u32>(2).unwrap();
            for index in 0..2 {
                words[index] = 5 + index as u32;
                let [to, from] =
                    [out.address(), words.address()].map(|base| base + 4 * index as u64);
                assert!(try_transfer(&stream, Transfer::copy(to, from, 4)));
                rig.host.settle();
            }
            assert_eq!(stream.download(&out).unwrap(), [5, 6]);
        });
    }
}

#[test]
fn what_is_wrong_or_unusual_is_declined_and_sends_nothing() {
    let rig = Rig::of("gfx1100+gfx1100");
    let stream = warm(&rig, StreamOptions::default());
    let peer = rig.runtime.device(1).unwrap();
    let (theirs, mut their_event) = (peer.alloc::<u8>(64).unwrap(), peer.stream().record().ok());
    let (own, pinned) = (rig.device.alloc::<u8>(1 << 16), rig.device.alloc_pinned::<u8>(1 << 16));
    let (own, pinned, pageable) = (own.unwrap(), pinned.unwrap(), [0u8; 4]);
    let rung = rig.device.doorbells_rung();

    let from = |src, bytes| Transfer::copy(own.address(), src, bytes);
    for transfer in [
        from(pinned.address(), 0),
        from(pinned.address(), 1 << 16),
        from(pinned.address(), 4).preferring_engine(),
        from(pinned.address() + 65535, 2),
        from(theirs.address(), 4),
        from(GpuAddress::new(pageable.as_ptr() as u64), 4),
        from(GpuAddress::NULL, 4),
    ] {
        assert!(!try_transfer(&stream, transfer), "{transfer:?}");
    }
    assert!(!stream.try_record(&mut their_event));

    let (store, address) = (rig.kernel("store"), own.address());
    let launch = |shape, pointers: [*const GpuAddress; 2]| unsafe {
        stream.try_launch_blocks(&store, &shape, pointers.as_ptr().cast())
    };
    for shape in [([1, 0, 1], 1), ([1 << 31, 1, 1], 2), ([1, 1, 1], 0), ([1, 1, 1], 1025)] {
        assert!(!launch(Shape::new(shape.0, shape.1), [&address; 2]), "{shape:?}");
    }
    for vast in [[1 << 31, 1, 1], [1, 1 << 16, 1], [1, 1, 1 << 16]] {
        assert!(!launch(Shape::new(vast, 1), [&address; 2]), "{vast:?}");
    }
    assert!(!launch(Shape::new(1, 1), [std::ptr::null(), &address]));
    assert!(!launch(Shape::new(1, 1), [&address, std::ptr::null()]));
    assert_eq!(rig.device.doorbells_rung(), rung);
    assert!(launch(Shape::new(1, 1), [&address; 2]));
}

#[test]
fn a_stream_that_is_captured_or_behind_the_null_stream_declines_everything() {
    let rig = Rig::of("gfx1100");
    let stream = warm(&rig, StreamOptions { blocking: true, ..Default::default() });
    let (word, event) = (rig.device.alloc::<u32>(1).unwrap(), stream.record().unwrap());
    let attempts = || {
        let fill = Transfer::fill(word.address(), 1u32, 1);
        [stream.try_record(&mut None), stream.try_wait(&event), try_transfer(&stream, fill)]
    };
    assert_eq!(attempts(), [true; 3]);
    stream.set_capturing(true);
    assert_eq!(attempts(), [false; 3]);
    stream.set_capturing(false);
    rig.store(&rig.device.null_stream(), word.address(), 2);
    assert_eq!(attempts(), [false; 3]);
}

/// Enough replays to wrap the PM4 ring.
#[test]
fn a_replay_is_steady_until_the_graph_or_the_stream_changes() {
    for (backend, replays) in [(Backend::Aql, 10), (Backend::Pm4, 4500)] {
        let rig = Rig::of("gfx1100");
        let (stream, word) = (rig.device.stream(), rig.device.alloc::<u32>(1).unwrap());
        let store = |value: u32| unsafe {
            Operation::kernel(&rig.kernel("store"), Shape::new(1, 1), (word.address(), value))
        };
        let mut graph = Graph::new();
        let node = graph.add(store(1).unwrap(), &[]).unwrap();
        let mut executable = graph.compile_for(backend).unwrap();
        assert!(!executable.try_launch(&stream));
        let mut steady = 0;
        for _ in 0..replays {
            rig.store(&stream, word.address(), 0);
            match executable.try_launch(&stream) {
                true => steady += 1,
                false => executable.launch(&stream).unwrap(),
            }
        }
        assert!(steady >= replays * 9 / 10, "{steady} of {replays}");
        assert_eq!(stream.download(&word).unwrap(), [1]);

        assert!(!executable.try_launch(&warm(&rig, StreamOptions::default())));
        executable.update(node, store(2).unwrap()).unwrap();
        assert!(!executable.try_launch(&stream));
        executable.launch(&stream).unwrap();
        assert_eq!(stream.download(&word).unwrap(), [2]);
    }
}
