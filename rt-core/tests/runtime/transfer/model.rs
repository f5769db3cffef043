//! Seeded random copies and fills, beside a model that moves one byte at a time.

use crate::rig::*;
use fastrand::Rng;
use rt_core::{
    Buffer, Device, GpuAddress, PinnedBuffer, Stream,
    copy::{Extent, Pitched, Transfer},
};

/// With PCIe between them, with xGMI, with no link, and with a link one way only.
pub const PAIRS: [&str; 5] = [
    "gfx1100+gfx1201",
    "gfx942+gfx942",
    "gfx1030,small-bar+gfx90a,small-bar",
    "gfx1100,small-bar+gfx950",
    "gfx1201+gfx1100,small-bar",
];

enum Memory {
    Device(Buffer<u8>),
    Pinned(PinnedBuffer<u8>),
    Pageable(Vec<u8>),
}

/// Some memory, and what it should hold.
struct Arena {
    memory: Memory,
    address: GpuAddress,
    model: Vec<u8>,
}

impl Arena {
    /// One on each device, and one of each kind on the host.
    fn of_each_kind(rig: &Rig, bytes: usize) -> Vec<Self> {
        let on_device = |device: Device| Memory::Device(device.alloc(bytes).unwrap());
        let on_host = [
            Memory::Pinned(rig.device.alloc_pinned(bytes).unwrap()),
            Memory::Pageable(vec![0; bytes]),
        ];
        let all = rig.runtime.devices().map(on_device).chain(on_host);
        all.zip(0..).map(|(memory, seed)| Self::new(memory, noise(seed, bytes))).collect()
    }

    fn new(mut memory: Memory, model: Vec<u8>) -> Self {
        let address = match &mut memory {
            Memory::Device(buffer) => {
                buffer.device().stream().write(buffer, &model).unwrap();
                buffer.address()
            }
            Memory::Pinned(buffer) => {
                buffer.copy_from_slice(&model);
                buffer.address()
            }
            Memory::Pageable(bytes) => {
                bytes.copy_from_slice(&model);
                GpuAddress::new(bytes.as_mut_ptr().expose_provenance() as u64)
            }
        };
        Self { memory, address, model }
    }

    fn agrees(&self) -> bool {
        match &self.memory {
            Memory::Device(buffer) => {
                buffer.device().stream().download(buffer).unwrap() == self.model
            }
            Memory::Pinned(buffer) => **buffer == self.model,
            Memory::Pageable(bytes) => *bytes == self.model,
        }
    }
}

/// Where a box lies in an arena.
#[derive(Clone, Copy, Debug)]
struct Window {
    arena: usize,
    start: usize,
    row_pitch: usize,
    slice_pitch: usize,
}

impl Window {
    /// Somewhere in one half of an arena, with sizes that are multiples of `unit`.
    fn random(
        rng: &mut Rng,
        arena: usize,
        half: (usize, usize),
        extent: Extent,
        unit: usize,
    ) -> Self {
        let mut padded = |size: usize| size + if rng.bool() { 0 } else { unit * rng.usize(..3) };
        let row_pitch = padded(extent.width);
        let slice_pitch = padded(row_pitch * extent.height);
        let slack = half.1 - slice_pitch * extent.depth;
        Self {
            arena,
            start: half.0 + rng.usize(..=slack.min(300)) / unit * unit,
            row_pitch,
            slice_pitch,
        }
    }

    fn pitched(self, arenas: &[Arena]) -> Pitched {
        let Self { arena, start, row_pitch, slice_pitch } = self;
        Pitched { address: arenas[arena].address + start as u64, row_pitch, slice_pitch }
    }

    fn rows(self, extent: Extent) -> impl Iterator<Item = core::ops::Range<usize>> {
        let starts =
            move |z| (0..extent.height).map(move |y| y * self.row_pitch + z * self.slice_pitch);
        let starts = (0..extent.depth).flat_map(starts).map(move |offset| self.start + offset);
        starts.map(move |start| start..start + extent.width)
    }
}

/// A box of any rank that takes at most `room` with any padding, and mostly much less or nearly all.
fn random_extent(rng: &mut Rng, room: usize, unit: usize) -> Extent {
    let mut size = |limit: usize| match rng.u8(..3) {
        0 => rng.usize(1..=limit.min(5)),
        1 => rng.usize(1..=limit.isqrt()),
        _ => rng.usize(limit.div_ceil(2)..=limit),
    };
    let rank = size(3);
    let depth = if rank > 2 { size(40) } else { 1 };
    let slice = room / depth - 2 * unit;
    let height = if rank > 1 { size((slice / (3 * unit)).min(300)) } else { 1 };
    Extent::new(size(slice / height / unit - 2) * unit, height, depth)
}

/// Runs one random transfer, on the stream and in the model.
fn step(rng: &mut Rng, stream: &Stream, arenas: &mut [Arena]) {
    let (half, unit) = (arenas[0].model.len() / 2, [1, 1, 2, 4, 16][rng.usize(..5)]);
    let (extent, dst_half) = (random_extent(rng, half, unit), rng.usize(..2));
    let [dst, src] = [dst_half, 1 - dst_half].map(|which| {
        let arena = rng.usize(..arenas.len());
        Window::random(rng, arena, (which * half, half), extent, unit)
    });
    let (to, word) = (dst.pitched(arenas), rng.u32(..));
    let is_fill = rng.u8(..4) == 0 && !matches!(arenas[dst.arena].memory, Memory::Pageable(_));
    let transfer = match (is_fill, unit) {
        (true, 1) => Transfer::fill_box(to, word as u8, extent),
        (true, 2) => Transfer::fill_box(to, word as u16, extent),
        (true, _) => Transfer::fill_box(to, word, extent),
        (false, _) => Transfer::copy_box(to, src.pitched(arenas), extent),
    };
    let transfer = transfer.unwrap();
    let transfer = if rng.u8(..5) == 0 { transfer.preferring_engine() } else { transfer };
    println!("{transfer:?}");
    let prepared = stream.prepare(&transfer).unwrap();
    unsafe { if rng.u8(..5) == 0 { prepared.finish() } else { prepared.start() } }.unwrap();

    for (to, from) in dst.rows(extent).zip(src.rows(extent)) {
        let row = match is_fill {
            true => word.to_le_bytes()[..unit.min(4)].repeat(extent.width / unit.min(4)),
            false => arenas[src.arena].model[from].to_vec(),
        };
        arenas[dst.arena].model[to].copy_from_slice(&row);
    }
}

/// A stream of each device takes its turn, and the next follows it by an event.
fn run(rig: &Rig, seed: u64, arena_bytes: usize, steps: usize) {
    let (mut rng, mut arenas) = (Rng::with_seed(seed), Arena::of_each_kind(rig, arena_bytes));
    let streams: Vec<_> = rig.runtime.devices().map(|device| device.stream()).collect();
    let mut last = &streams[0];
    for _ in 0..steps {
        if rng.u8(..6) == 0 {
            let next = &streams[rng.usize(..streams.len())];
            next.wait(&last.record().unwrap()).unwrap();
            last = next;
        }
        step(&mut rng, last, &mut arenas);
    }
    last.synchronize().unwrap();
    for (index, arena) in arenas.iter().enumerate() {
        assert!(arena.agrees(), "arena {index}, seed {seed}");
    }
}

/// Gives each machine and mode a seed of its own.
fn run_on(machines: &[&str], arena_bytes: usize, steps: usize) {
    let seed = std::cell::Cell::new(arena_bytes as u64);
    on(machines, |rig| run(rig, seed.replace(seed.get() + 1), arena_bytes, steps));
}

#[test]
fn random_transfers_agree_with_the_model_on_one_gpu() {
    run_on(&[&GENERATIONS[..], &["gfx1100,small-bar,no-atomics"]].concat(), 80 << 10, 60);
}

#[test]
fn random_transfers_agree_with_the_model_on_two_gpus() {
    run_on(&PAIRS, 80 << 10, 80);
}

#[test]
fn random_transfers_agree_with_the_model_in_many_pieces() {
    run_on(&["gfx1100,small-bar+gfx1201,small-bar"], 6 << 20, 10);
}
