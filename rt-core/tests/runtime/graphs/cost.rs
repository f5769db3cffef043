//! What a replay takes from the host and the GPU.

use super::*;
use crate::heap::ALLOCATIONS;

fn signals(rig: &Rig) -> usize {
    let has_signal = |record: &&Record| matches!(record, Record::Aql { signal: 1.., .. });
    rig.host.take_trace().iter().filter(has_signal).count()
}

/// U11.
#[test]
fn a_thousand_increments_replay_with_no_allocation_or_system_call() {
    for backend in BACKENDS {
        let rig = traced("gfx1100");
        let (stream, sum) = (rig.device.stream(), Sum::new(&rig));
        let mut executable = chain(vec![sum.add(1.0); 1000], backend);
        for replay in 1..=6 {
            let counts =
                || [ALLOCATIONS.get(), rig.host.calls().total(), rig.device.doorbells_rung()];
            let before = counts();
            executable.launch(&stream).unwrap();
            let [allocations, calls, doorbells] = counts();
            rig.host.settle();
            let signals = signals(&rig);
            // The first replays get the queues and their markers.
            if replay > 3 {
                assert_eq!([allocations, calls], before[..2], "{backend:?}");
                // The second is for the marker that lets the ring be reused.
                assert!(doorbells - before[2] <= 2 && signals <= 1, "{backend:?}");
            }
        }
        assert_eq!(sum.read(&stream), 6000.0);
    }
}

#[test]
fn a_graph_takes_one_doorbell_unless_it_outgrows_the_ring() {
    for (harsh, nodes, doorbells) in [(None, 4000, 1..2), (Some(1), 9000, 3..20)] {
        let rig = Rig::new(config("gfx1100", harsh));
        let (stream, sum) = (rig.device.stream(), Sum::new(&rig));
        let mut executable = chain(vec![sum.add(1.0); nodes], Backend::Aql);
        // Harsh mode tells the read pointer late.
        rig.host.settle();
        let before = rig.device.doorbells_rung();
        executable.launch(&stream).unwrap();
        assert!(doorbells.contains(&(rig.device.doorbells_rung() - before)));
        assert_eq!(sum.read(&stream), nodes as f32);
    }
}

#[test]
fn pm4_goes_round_its_ring_and_beyond_one_indirect_buffer() {
    let rig = Rig::of("gfx1100");
    let (stream, sum) = (rig.device.stream(), Sum::new(&rig));
    let mut small = chain([sum.add(1.0)], Backend::Pm4);
    (0..5000).for_each(|_| small.launch(&stream).unwrap());
    assert_eq!(sum.read(&stream), 5000.0);

    let mut large = chain(vec![sum.add(1.0); 25_000], Backend::Pm4);
    let before = rig.device.doorbells_rung();
    large.launch(&stream).unwrap();
    assert_eq!(rig.device.doorbells_rung() - before, 2);
    assert_eq!(sum.read(&stream), 30_000.0);
}

#[test]
fn updates_between_finished_replays_need_no_more_memory() {
    on_both_backends(&["gfx1100"], |rig, backend| {
        let (stream, sum) = (rig.device.stream(), Sum::new(rig));
        let mut executable = chain(vec![sum.add(0.0); 10], backend);
        let mut buffers = (0..10).map(|node| {
            executable.update(Node::new(node), sum.add(1.0)).unwrap();
            executable.launch(&stream).unwrap();
            stream.synchronize().unwrap();
            rig.host.usage().buffers
        });
        let first = buffers.next();
        assert!(buffers.all(|buffers| Some(buffers) == first));
        assert_eq!(sum.read(&stream), 55.0);
    });
}

#[test]
fn updates_in_flight_take_bounded_memory() {
    on_both_backends(&["gfx1100"], |rig, backend| {
        let (stream, sum) = (rig.device.stream(), Sum::new(rig));
        let mut executable = chain([sum.add(0.0)], backend);
        executable.launch(&stream).unwrap();
        let before = rig.host.usage().buffers;
        for amount in 1..=600 {
            executable.update(Node::new(0), sum.add(amount as f32)).unwrap();
            executable.launch(&stream).unwrap();
        }
        assert_eq!(rig.host.usage().buffers, before + 255);
        assert_eq!(sum.read(&stream), 180_300.0);
    });
}

#[test]
fn a_hundred_thousand_nodes_compile_on_a_small_stack() {
    let rig = Rig::of("gfx1100");
    let sum = Sum::new(&rig);
    let (mut graph, operation) = (Graph::new(), sum.add(1.0));
    let nodes = Vec::from_iter((0..100_000).map(|_| graph.add(operation.clone(), &[]).unwrap()));
    nodes.windows(2).for_each(|pair| graph.add_edge(pair[1], pair[0]).unwrap());
    let mut cyclic = graph.clone();
    cyclic.add_edge(nodes[0], nodes[99_999]).unwrap();
    let compile = move || [graph, cyclic].map(|graph| graph.compile().err());
    let thread = std::thread::Builder::new().stack_size(256 << 10).spawn(compile).unwrap();
    assert_eq!(thread.join().unwrap(), [None, Some(Error::Cycle)]);
}
