//! Random sequences of allocations, copies, maps and frees across streams, beside a plain model in
//! which each allocation is a vector and everything happens at once.

use crate::rig::*;
use fastrand::Rng;
use rt_core::copy::{Extent, Pitched, Transfer};
use rt_core::vmm::{Access, AddressRange, GRANULARITY, PhysicalMemory};
use rt_core::{Backing, Device, Event, GpuAddress, Runtime, Stream};
use sim_device::SimHost;
use std::ptr::NonNull;

const STEPS: usize = 150;
const MOST_LIVE: usize = 10;

enum Kind {
    Allocated,
    Pooled,
    Registered(Vec<u8>),
    Pageable(#[expect(dead_code, reason = "it owns the memory")] Vec<u8>),
    /// Pieces of one size, side by side.
    Mapped(AddressRange, Vec<PhysicalMemory>),
}

struct Block {
    address: GpuAddress,
    kind: Kind,
    expected: Vec<u8>,
    /// The end of the last work on it.
    used: Event,
}

struct Sequence<'a> {
    runtime: &'a Runtime,
    streams: &'a [Stream],
    blocks: Vec<Block>,
    rng: Rng,
}

impl Sequence<'_> {
    fn run(mut self) {
        for _ in 0..STEPS {
            let stream = &self.streams[self.rng.usize(..self.streams.len())];
            if self.blocks.len() < self.rng.usize(2..MOST_LIVE) {
                self.allocate(stream);
                continue;
            }
            // The last block is the one that is written, and the first is the one that is read.
            self.rng.shuffle(&mut self.blocks);
            let last = self.blocks.len() - 1;
            stream.wait(&self.blocks[last].used).unwrap();
            match self.rng.u32(..12) {
                0..5 => self.copy(stream),
                5 | 6 => self.fill(stream),
                7 => self.move_pieces(),
                8 => self.check(stream),
                9 => stream.synchronize().unwrap(),
                _ => self.free(stream),
            }
        }
        while let Some(block) = self.blocks.last() {
            let stream = &self.streams[self.rng.usize(..self.streams.len())];
            stream.wait(&block.used).unwrap();
            self.check(stream);
            self.free(stream);
        }
    }

    /// Mostly small, and now and then past a slab's tiers or a piece of staging.
    fn size(&mut self) -> usize {
        let most = if self.rng.u32(..25) == 0 { 1_200_000 } else { 2 << self.rng.u32(..16) };
        self.rng.usize(most / 2..most)
    }

    fn allocate(&mut self, stream: &Stream) {
        let (device, mut bytes) = (stream.device(), self.size());
        let allocated = |backing| (device.allocate_in(backing, 0, bytes).unwrap(), Kind::Allocated);
        let mut ordinary = vec![0; bytes];
        let start = NonNull::new(ordinary.as_mut_ptr()).unwrap();
        let on_host = GpuAddress::new(start.as_ptr() as u64);
        let (address, kind) = match self.rng.u32(..10) {
            0 | 1 => allocated(Backing::Device),
            2 => allocated(Backing::Pinned),
            3 => (device.allocate_managed(0, bytes).unwrap(), Kind::Allocated),
            4 => (on_host, Kind::Pageable(ordinary)),
            5 => {
                unsafe { device.pin(start, bytes, 0) }.unwrap();
                (on_host, Kind::Registered(ordinary))
            }
            6 => {
                let (count, piece) = (self.rng.usize(1..4), bytes.next_multiple_of(GRANULARITY));
                let pieces: Vec<_> =
                    (0..count).map(|_| device.create_physical(piece, 0).unwrap()).collect();
                let range = self.map(&pieces);
                bytes = count * piece;
                (range.address(), Kind::Mapped(range, pieces))
            }
            _ => (device.pool().unwrap().allocate(stream, bytes).unwrap(), Kind::Pooled),
        };
        let expected = noise(self.rng.u64(..), bytes);
        unsafe { stream.copy_raw(pointer(address), expected.as_ptr(), bytes) }.unwrap();
        self.blocks.push(Block { address, kind, expected, used: stream.record().unwrap() });
    }

    fn map(&self, pieces: &[PhysicalMemory]) -> AddressRange {
        let (piece, owner) =
            (pieces[0].bytes(), self.runtime.device(pieces[0].class().device).unwrap());
        let range = self.runtime.reserve(pieces.len() * piece, 0).unwrap();
        pieces
            .iter()
            .enumerate()
            .for_each(|(index, memory)| range.map(index * piece, memory).unwrap());
        self.runtime
            .set_access(range.address(), range.bytes(), &[(&owner, Access::ReadWrite)])
            .unwrap();
        range
    }

    /// Maps the same memory elsewhere, in another order.
    fn move_pieces(&mut self) {
        let mut block = self.blocks.pop().unwrap();
        if let Kind::Mapped(old, pieces) = &mut block.kind {
            block.used.synchronize().unwrap();
            pieces.rotate_left(1);
            block.expected.rotate_left(pieces[0].bytes());
            *old = self.map(pieces);
            block.address = old.address();
        }
        self.blocks.push(block);
    }

    /// A box of one or more rows that fits in `bytes` with no gaps.
    fn extent(&mut self, bytes: usize) -> Extent {
        let height = if self.rng.bool() { 1 } else { self.rng.usize(1..=bytes.min(9)) };
        Extent { width: self.rng.usize(1..=bytes / height), height, depth: 1 }
    }

    /// A place for a box in a block, and the offset of each row.
    fn place(&mut self, block: usize, extent: Extent) -> (Pitched, Vec<usize>) {
        let Block { address, expected, .. } = &self.blocks[block];
        let row_pitch = self.rng.usize(extent.width..=expected.len() / extent.height);
        let slice_pitch = row_pitch * extent.height;
        let offset = self.rng.usize(..=expected.len() - slice_pitch);
        let rows = (0..extent.height).map(|row| offset + row * row_pitch).collect();
        (Pitched { address: *address + offset as u64, row_pitch, slice_pitch }, rows)
    }

    fn copy(&mut self, stream: &Stream) {
        let last = self.blocks.len() - 1;
        let extent =
            self.extent(self.blocks[0].expected.len().min(self.blocks[last].expected.len()));
        let ((to, to_rows), (from, from_rows)) = (self.place(last, extent), self.place(0, extent));
        let [source, .., target] = &mut self.blocks[..] else { unreachable!() };
        stream.wait(&source.used).unwrap();
        unsafe { stream.transfer(&Transfer::copy_box(to, from, extent).unwrap()) }.unwrap();
        for (to, from) in to_rows.into_iter().zip(from_rows) {
            target.expected[to..][..extent.width]
                .copy_from_slice(&source.expected[from..][..extent.width]);
        }
        target.used = stream.record().unwrap();
        source.used = target.used.clone();
    }

    fn fill(&mut self, stream: &Stream) {
        let last = self.blocks.len() - 1;
        let (extent, value) = (self.extent(self.blocks[last].expected.len()), self.rng.u8(..));
        let (to, rows) = self.place(last, extent);
        let block = &mut self.blocks[last];
        let filled = unsafe { stream.transfer(&Transfer::fill_box(to, value, extent).unwrap()) };
        assert_eq!(filled.is_err(), matches!(block.kind, Kind::Pageable(_)), "{filled:?}");
        if filled.is_ok() {
            rows.into_iter().for_each(|row| block.expected[row..][..extent.width].fill(value));
            block.used = stream.record().unwrap();
        }
    }

    fn check(&self, stream: &Stream) {
        let Block { address, expected, .. } = self.blocks.last().unwrap();
        let mut seen = vec![0; expected.len()];
        unsafe { stream.copy_and_wait(seen.as_mut_ptr(), pointer(*address), seen.len()) }.unwrap();
        let wrong = seen.iter().zip(expected).position(|(seen, expected)| seen != expected);
        assert_eq!(wrong, None, "in {:?}", self.runtime.find(*address));
    }

    fn free(&mut self, stream: &Stream) {
        let Block { address, kind, .. } = self.blocks.pop().unwrap();
        match kind {
            Kind::Pooled if self.rng.u32(..4) != 0 => unsafe { stream.free(address) }.unwrap(),
            Kind::Pooled | Kind::Allocated => unsafe { self.runtime.free(address) }.unwrap(),
            Kind::Registered(mut memory) => {
                self.runtime.unpin(NonNull::new(memory.as_mut_ptr()).unwrap()).unwrap()
            }
            Kind::Pageable(_) | Kind::Mapped(..) => stream.synchronize().unwrap(),
        }
    }
}

fn agree_and_give_everything_back(gpus: &str, harsh: Option<u64>, seed: u64) {
    println!("on {gpus}, harsh {harsh:?}, seed {seed}");
    let host = SimHost::new(config(gpus, harsh));
    let runtime = runtime_on(&host).unwrap();
    let three_streams = |device: Device| [(); 3].map(|()| device.stream());
    let streams: Vec<_> = runtime.devices().flat_map(three_streams).collect();
    if let (Ok(second), true) = (runtime.device(1), seed % 2 == 1) {
        _ = second.enable_peer_access(&runtime.device(0).unwrap());
    }
    let run = |round: u64| {
        let rng = Rng::with_seed(seed << 8 | round);
        Sequence { runtime: &runtime, streams: &streams, blocks: Vec::new(), rng }.run();
        runtime.synchronize().unwrap();
        runtime.trim();
        (host.usage(), host.open_files(), host.cpu_mappings())
    };
    // A queue is made at its first use, and kept. A sequence that makes none must leave no trace.
    let mut before = run(0);
    let settled = (1..8).any(|round| {
        let after = run(round);
        let made_no_queue = after.0.queues == before.0.queues;
        assert!(!made_no_queue || after == before, "{before:?} became {after:?}");
        before = after;
        made_no_queue
    });
    assert!(settled, "every sequence made another queue");
}

fn on_machine(gpus: &str) {
    agree_and_give_everything_back(gpus, None, 1000);
    seeds().for_each(|seed| agree_and_give_everything_back(gpus, Some(seed), seed));
}

#[test]
fn random_sequences_on_one_gpu() {
    ["gfx1100", "gfx90a"].into_iter().for_each(on_machine);
}

#[test]
fn random_sequences_on_two_gpus() {
    ["gfx942+gfx942", "gfx1201+gfx1100,small-bar"].into_iter().for_each(on_machine);
}
