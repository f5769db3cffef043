//! Graphs, on both back ends.

mod capture;
mod coherence;
mod cost;
mod lifetime;
mod packets;
mod random;
mod services;

use crate::rig::*;
use rt_core::graph::{Backend, Executable, Graph, Node, Operation};
use rt_core::{Buffer, Error, GpuAddress, Kernel, LaunchError, Options, Shape};
use sim_device::{Config, Record, SimHost};

const BACKENDS: [Backend; 2] = [Backend::Aql, Backend::Pm4];

fn on_both_backends(machines: &[&str], test: impl Fn(&Rig, Backend)) {
    for backend in BACKENDS {
        println!("for {backend:?}");
        on(machines, |rig| test(rig, backend));
    }
}

fn traced(gpus: &str) -> Rig {
    Rig::new(Config { trace: true, ..config(gpus, None) })
}

/// How many kernels PM4 has started since the trace was last taken.
fn pm4_dispatches(rig: &Rig) -> usize {
    let is_dispatch =
        |record: &&Record| matches!(record, Record::Pm4 { name: "DISPATCH_DIRECT", .. });
    rig.host.take_trace().iter().filter(is_dispatch).count()
}

fn chain(operations: impl IntoIterator<Item = Operation>, backend: Backend) -> Executable {
    let (mut graph, mut last) = (Graph::new(), None);
    for operation in operations {
        last = Some(graph.add(operation, last.as_slice()).unwrap());
    }
    graph.compile_for(backend).unwrap()
}

fn store(rig: &Rig, address: GpuAddress, value: u32) -> Operation {
    unsafe { Operation::kernel(&rig.kernel("store"), Shape::new(1, 1), (address, value)) }.unwrap()
}

fn relay(rig: &Rig, to: GpuAddress, from: GpuAddress) -> Operation {
    unsafe { Operation::kernel(&rig.kernel("relay"), Shape::new(1, 1), (to, from)) }.unwrap()
}

/// A number on the GPU that kernels add to.
struct Sum {
    saxpy: Kernel,
    /// One, and the sum.
    words: Buffer<f32>,
}

impl Sum {
    fn new(rig: &Rig) -> Self {
        let saxpy = unsafe { rig.device.load(SAXPY) }.unwrap().kernel("saxpy").unwrap();
        let stream = rig.device.stream();
        let words = stream.upload(&[1.0, 0.0]).unwrap();
        stream.synchronize().unwrap();
        Self { saxpy, words }
    }

    fn add(&self, amount: f32) -> Operation {
        let arguments = (1u32, amount, self.words.address(), self.words.address() + 4);
        unsafe { Operation::kernel(&self.saxpy, Shape::new(1, 1), arguments) }.unwrap()
    }

    fn read(&self, stream: &rt_core::Stream) -> f32 {
        stream.download(&self.words).unwrap()[1]
    }
}

#[test]
fn bad_graphs_and_operations_are_refused() {
    let (rig, foreign) = (Rig::of("gfx1100"), Rig::of("gfx1100"));
    let out = rig.device.alloc::<u32>(1).unwrap();
    let no_node = Error::Invalid("the graph has no such node");

    let mut graph = Graph::new();
    let first = graph.add(store(&rig, out.address(), 1), &[]).unwrap();
    assert_eq!(graph.add(Operation::empty(), &[first, Node::new(1)]), Err(no_node.clone()));
    let second = graph.add(Operation::empty(), &[first]).unwrap();
    assert_eq!(graph.add_edge(second, Node::new(2)), Err(no_node.clone()));
    for (from, to) in [(second, first), (second, second)] {
        let mut cyclic = graph.clone();
        cyclic.add_edge(from, to).unwrap();
        assert_eq!(cyclic.compile().err(), Some(Error::Cycle));
    }

    let (stray, apart) =
        (store(&foreign, out.address(), 2), "the objects belong to different runtimes");
    let mut mixed = graph.clone();
    mixed.add(stray.clone(), &[]).unwrap();
    assert_eq!(mixed.compile().err(), Some(Error::Invalid(apart)));
    let mut executable = graph.compile().unwrap();
    assert_eq!(executable.update(first, stray), Err(Error::Invalid(apart)));
    assert_eq!(executable.launch(&foreign.device.stream()), Err(Error::Invalid(apart)));
    assert_eq!(executable.set_enabled(Node::new(2), false), Err(no_node));

    let problem = |operation: rt_core::Result<Operation>| match operation {
        Err(Error::Launch { problem, .. }) => problem,
        other => panic!("{:?}", other.err()),
    };
    let kernel = rig.kernel("store");
    assert_eq!(
        problem(unsafe { Operation::kernel(&kernel, Shape::new(0, 1), (&out, 1u32)) }),
        LaunchError::EmptyGrid
    );
    assert_eq!(
        problem(unsafe { Operation::kernel(&kernel, Shape::new(1, 1), (&out,)) }),
        LaunchError::ArgumentCount { expected: 2, given: 1 }
    );

    let stream = rig.device.stream();
    executable.launch(&stream).unwrap();
    assert_eq!(stream.download(&out).unwrap(), [1]);
}

#[test]
fn a_graph_with_nothing_to_do_sends_nothing() {
    let rig = Rig::of("gfx1100");
    let (stream, before) = (rig.device.stream(), rig.device.doorbells_rung());
    Graph::new().compile().unwrap().launch(&stream).unwrap();
    chain(vec![Operation::empty(); 100_000], Backend::Aql).launch(&stream).unwrap();
    assert_eq!(rig.device.doorbells_rung(), before);
}

#[test]
fn the_variable_chooses_the_back_end() {
    let start = |value: &str| {
        let host = SimHost::new(Config { trace: true, ..config("gfx1100", None) });
        let variables = &|name: &str| (name == "BELLPULL_GRAPH").then(|| value.into());
        let runtime = runtime_with(&host, Options { variables, ..Options::default() });
        runtime.map(|runtime| Rig::with(runtime, host))
    };
    for (value, on_pm4) in [("", 0), ("aql", 0), ("pm4", 1), ("PM4", 1)] {
        let rig = start(value).unwrap();
        let (stream, out, mut graph) =
            (rig.device.stream(), rig.device.alloc::<u32>(1).unwrap(), Graph::new());
        graph.add(store(&rig, out.address(), 7), &[]).unwrap();
        graph.compile().unwrap().launch(&stream).unwrap();
        assert_eq!((stream.download(&out).unwrap()[0], pm4_dispatches(&rig)), (7, on_pm4));
    }
    let refusal = start("fast").err().unwrap().to_string();
    assert_eq!(refusal, r#"BELLPULL_GRAPH is "fast", but must be aql or pm4"#);
}

#[test]
fn replays_on_different_streams_do_not_overtake_each_other() {
    on_both_backends(&["gfx1100"], |rig, backend| {
        let (first, second, out) =
            (rig.device.stream(), rig.device.stream(), rig.device.alloc::<u32>(1).unwrap());
        let mut executable = chain([store(rig, out.address(), 1)], backend);
        let gate = rig.gate(&first);
        executable.launch(&first).unwrap();
        executable.update(Node::new(0), store(rig, out.address(), 2)).unwrap();
        executable.launch(&second).unwrap();
        assert!((0..200).all(|_| !second.is_idle().unwrap()));
        gate.open();
        assert_eq!(second.download(&out).unwrap(), [2]);
    });
}

/// A PM4 queue that both shared would hold the second graph behind the first.
#[test]
fn a_held_stream_holds_no_other_graph() {
    on_both_backends(&["gfx1100"], |rig, backend| {
        let (held, free, out) =
            (rig.device.stream(), rig.device.stream(), rig.device.alloc::<u32>(2).unwrap());
        free.fill(&mut rig.device.alloc::<u32>(1).unwrap(), 0).unwrap();
        let gate = rig.gate(&held);
        chain([store(rig, out.address(), 1)], backend).launch(&held).unwrap();
        chain([store(rig, out.address() + 4, 2)], backend).launch(&free).unwrap();
        free.synchronize().unwrap();
        gate.open();
        assert_eq!(held.download(&out).unwrap(), [1, 2]);
    });
}

#[test]
fn nodes_run_on_their_own_devices() {
    on_both_backends(&["gfx1100+gfx1030"], |rig, backend| {
        let other = rig.runtime.device(1).unwrap();
        let far = Rig {
            module: unsafe { other.load(KERNELS) }.unwrap(),
            device: other,
            runtime: rig.runtime.clone(),
            host: rig.host.clone(),
        };
        let words = rig.device.alloc_pinned::<u32>(6 * 64).unwrap();
        let word = |index: u64| words.address() + 256 * index;
        let hops = (0..4).map(|hop| relay([rig, &far][hop as usize % 2], word(hop + 1), word(hop)));
        let mut executable = chain(hops.flat_map(|hop| [hop, Operation::empty()]), backend);
        for (value, rig) in (1..).zip([rig, &far, &far, rig]) {
            let (stream, out) = (rig.device.stream(), rig.device.alloc::<u32>(1).unwrap());
            rig.store(&stream, word(0), value);
            executable.launch(&stream).unwrap();
            unsafe { stream.launch(&rig.kernel("relay"), Shape::new(1, 1), (&out, word(4))) }
                .unwrap();
            assert_eq!(stream.download(&out).unwrap(), [value]);
        }
    });
}
