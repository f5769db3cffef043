//! Seeded random graphs leave the memory that running their nodes one by one leaves.

use super::*;
use fastrand::Rng;
use rt_core::{Arguments, PinnedBuffer, RawArguments, Stream, copy::Transfer};

const CELLS: usize = 10;
/// The first cells are pinned, so that host functions can reach them.
const PINNED_CELLS: usize = 3;
const WORDS: usize = 64;
const BYTES: usize = 4 * WORDS;
const REPLAYS: usize = 5;

/// Writes one cell, and may read it and another.
#[derive(Clone, Copy)]
struct Step {
    to: usize,
    from: usize,
    kind: Kind,
    number: u32,
    is_enabled: bool,
}

#[derive(Clone, Copy)]
enum Kind {
    Empty,
    Saxpy,
    Cooperative,
    Reverse,
    Scratch,
    Store,
    Copy,
    Fill,
    Host,
}

impl Step {
    /// Changes all but the cells, so that the edges still serve.
    fn vary(self, rng: &mut Rng) -> Self {
        use Kind::*;
        let kind = match rng.u8(..24) {
            0 => Empty,
            1 => Cooperative,
            2 => Scratch,
            3 => Fill,
            4..6 => Store,
            6..9 => Copy,
            9..12 => Reverse,
            12..18 if self.to.max(self.from) < PINNED_CELLS => Host,
            _ => Saxpy,
        };
        Self { kind, number: rng.u32(1..16), ..self }
    }
}

struct Cells {
    pinned: PinnedBuffer<f32>,
    device: Buffer<f32>,
}

impl Cells {
    fn new(rig: &Rig, stream: &Stream) -> Self {
        let values = Vec::from_iter((1..=CELLS * WORDS).map(|index| index as f32));
        let mut pinned = rig.device.alloc_pinned(PINNED_CELLS * WORDS).unwrap();
        pinned.copy_from_slice(&values[..PINNED_CELLS * WORDS]);
        Self { pinned, device: stream.upload(&values[PINNED_CELLS * WORDS..]).unwrap() }
    }

    fn address(&self, cell: usize) -> GpuAddress {
        match cell.checked_sub(PINNED_CELLS) {
            Some(cell) => self.device.address() + (cell * BYTES) as u64,
            None => self.pinned.address() + (cell * BYTES) as u64,
        }
    }

    fn bits(&self, stream: &Stream) -> Vec<u32> {
        let device = stream.download(&self.device).unwrap();
        self.pinned.iter().chain(&device).map(|value| value.to_bits()).collect()
    }
}

/// Makes a step's operation, and also does the step at once if it has a stream.
struct Maker<'a> {
    rig: &'a Rig,
    saxpy: &'a Kernel,
    cells: &'a Cells,
    stream: Option<&'a Stream>,
}

impl Maker<'_> {
    fn make(&self, Step { to, from, kind, number, .. }: Step) -> Operation {
        let (to, from) = (self.cells.address(to), self.cells.address(from));
        let (all, saxpy) =
            (Shape::new(2, WORDS as u32 / 2), (WORDS as u32, number as f32 / 8.0 - 1.05, from, to));
        match kind {
            Kind::Empty => Operation::empty(),
            Kind::Saxpy => self.kernel(self.saxpy, all, saxpy),
            Kind::Reverse => self.kernel(
                &self.rig.kernel("reverse"),
                all.with_shared_memory(600 * number),
                (to,),
            ),
            Kind::Scratch => {
                self.kernel(&self.rig.kernel("private_array"), Shape::new(1, number), (to, 3u32))
            }
            Kind::Store => self.kernel(
                &self.rig.kernel("store"),
                Shape::new(1, 1),
                (to + 4 * u64::from(number), number as f32),
            ),
            Kind::Cooperative => saxpy.with_bytes(|values| unsafe {
                self.now(|stream| stream.launch_cooperative(self.saxpy, all, saxpy));
                Operation::cooperative_raw(self.saxpy, &all, RawArguments::Values(values)).unwrap()
            }),
            Kind::Copy => self.transfer(Transfer::copy(to, from, 8 * number as usize), number == 1),
            Kind::Fill => {
                self.transfer(Transfer::fill(to, number as f32, number as usize), number == 1)
            }
            Kind::Host => {
                let word = move |cell| unsafe { pointer(cell).cast::<f32>().add(number as usize) };
                let add = move || unsafe { *word(to) += *word(from) + 1.0 };
                self.now(|stream| stream.call(move |_| add()));
                Operation::call(add)
            }
        }
    }

    fn kernel(&self, kernel: &Kernel, shape: Shape, arguments: impl Arguments + Copy) -> Operation {
        self.now(|stream| unsafe { stream.launch(kernel, shape, arguments) });
        unsafe { Operation::kernel(kernel, shape, arguments) }.unwrap()
    }

    fn transfer(&self, transfer: Transfer, at_launch: bool) -> Operation {
        self.now(|stream| unsafe { stream.transfer(&transfer) });
        match at_launch {
            true => unsafe { Operation::transfer_at_launch(&self.rig.device, transfer) },
            false => unsafe { Operation::transfer(&self.rig.device, transfer) }.unwrap(),
        }
    }

    fn now(&self, work: impl FnOnce(&Stream) -> rt_core::Result<()>) {
        self.stream.map_or(Ok(()), work).unwrap();
    }
}

/// The edges that the steps' reads and writes need, and a few that they do not.
fn edges(steps: &[Step], rng: &mut Rng) -> Vec<(usize, usize)> {
    let (mut writer, mut readers) = ([None; CELLS], [const { Vec::new() }; CELLS]);
    let mut edges = Vec::new();
    for (index, &Step { to, from, .. }) in steps.iter().enumerate() {
        let needless = (index > 0 && rng.u8(..8) == 0).then(|| rng.usize(..index));
        let before =
            readers[to].drain(..).chain([writer[to], writer[from], needless].into_iter().flatten());
        edges.extend(before.map(|before| (before, index)));
        readers[from].push(index);
        writer[to] = Some(index);
    }
    rng.shuffle(&mut edges);
    edges
}

fn finish(rig: &Rig, stream: &Stream) {
    while !stream.is_idle().unwrap() {
        rig.runtime.poll().unwrap();
    }
}

fn check(rig: &Rig, saxpy: &Kernel, backend: Backend, seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let mut steps = Vec::from_iter((0..rng.usize(1..40)).map(|_| {
        let (to, apart) = (rng.usize(..CELLS), rng.usize(1..CELLS));
        let from =
            (to + apart) % if to < PINNED_CELLS && apart % 3 == 1 { PINNED_CELLS } else { CELLS };
        Step { to, from, kind: Kind::Empty, number: 0, is_enabled: true }.vary(&mut rng)
    }));
    let streams = [(); 3].map(|()| rig.device.stream());
    let [expected, actual] = [0, 1].map(|index| Cells::new(rig, &streams[index]));
    let one_by_one = Maker { rig, saxpy, cells: &expected, stream: Some(&streams[0]) };
    let maker = Maker { rig, saxpy, cells: &actual, stream: None };

    // Nodes are added in an order that the edges do not follow.
    let (mut graph, mut order) = (Graph::new(), Vec::from_iter(0..steps.len()));
    rng.shuffle(&mut order);
    let mut nodes = vec![Node::new(0); steps.len()];
    order
        .into_iter()
        .for_each(|index| nodes[index] = graph.add(maker.make(steps[index]), &[]).unwrap());
    for (from, to) in edges(&steps, &mut rng) {
        graph.add_edge(nodes[from], nodes[to]).unwrap();
    }
    let mut executable = graph.compile_for(backend).unwrap();

    // The GPU moves only during a wait, so most changes are made with replays in flight.
    let mut stream = &streams[1];
    for _ in 0..REPLAYS {
        executable.launch(stream).unwrap();
        steps.iter().filter(|step| step.is_enabled).for_each(|&step| _ = one_by_one.make(step));
        if rng.u8(..4) == 0 {
            finish(rig, stream);
            stream = &streams[rng.usize(1..3)];
        }
        for _ in 0..rng.u8(..4) {
            let index = rng.usize(..steps.len());
            let step = &mut steps[index];
            match rng.u8(..6) {
                0 => *step = step.vary(&mut rng),
                1 | 2 => step.is_enabled ^= true,
                _ => step.number = rng.u32(1..16),
            }
            executable.update(nodes[index], maker.make(*step)).unwrap();
            executable.set_enabled(nodes[index], step.is_enabled).unwrap();
        }
    }
    drop(executable);
    streams.iter().for_each(|stream| finish(rig, stream));
    assert!(actual.bits(stream) == expected.bits(&streams[0]), "graph {seed} differs");
}

fn check_graphs(machines: &[&str], backend: Backend, count: u64) {
    let next = std::cell::Cell::new(0);
    on(machines, |rig| {
        let saxpy = unsafe { rig.device.load(SAXPY) }.unwrap().kernel("saxpy").unwrap();
        let first = next.replace(next.get() + count);
        (first..first + count).for_each(|seed| check(rig, &saxpy, backend, seed));
    });
}

#[test]
fn aql_on_gfx1100() {
    check_graphs(&["gfx1100"], Backend::Aql, 40);
}

#[test]
fn pm4_on_gfx1100() {
    check_graphs(&["gfx1100"], Backend::Pm4, 40);
}

#[test]
fn aql_on_gfx942() {
    check_graphs(&["gfx942"], Backend::Aql, 40);
}

#[test]
fn a_few_on_every_generation() {
    BACKENDS.into_iter().for_each(|backend| check_graphs(&GENERATIONS, backend, 3));
}
