//! A model of `rt_core::queue`'s `AqlQueue` and `Ring`, with two slots and room for one kernel's
//! arguments, against firmware that takes every liberty that Q3, Q12 and Q13 give it.

use crate::{signal::Signal, spawn};
use loom::{
    cell::Cell,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::*, fence},
};
use std::sync::Arc;

const PACKETS: usize = 2;

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    RelaxedHeader,
    RelaxedWritePointer,
    UnfencedDoorbell,
    RelaxedReadPointer,
    IgnoresReadPointer,
    IgnoresMarker,
}

#[derive(Default)]
struct Slot {
    is_valid: AtomicBool,
    /// A body and its arguments both hold the packet's position, counted from one.
    body: Cell<usize>,
}

struct Queue {
    slots: [Slot; PACKETS],
    arguments: Cell<usize>,
    write_pointer: AtomicUsize,
    read_pointer: AtomicUsize,
    doorbell: AtomicUsize,
    marker: Signal,
    flaw: Flaw,
}

// SAFETY: loom checks each access to the cells.
unsafe impl Sync for Queue {}

impl Queue {
    fn new(flaw: Flaw) -> Arc<Self> {
        Arc::new(Self {
            slots: Default::default(),
            arguments: Cell::new(0),
            write_pointer: AtomicUsize::new(0),
            read_pointer: AtomicUsize::new(0),
            doorbell: AtomicUsize::new(0),
            marker: Signal::armed(),
            flaw,
        })
    }

    /// Mirrors `AqlQueue::publish` and `kfd::Queue::ring_doorbell`.
    fn publish(&self, index: usize) {
        let release_unless = |flaw| if self.flaw == flaw { Relaxed } else { Release };
        let slot = &self.slots[index % PACKETS];
        slot.body.set(index + 1);
        slot.is_valid.store(true, release_unless(Flaw::RelaxedHeader));
        self.write_pointer.store(index + 1, release_unless(Flaw::RelaxedWritePointer));
        if self.flaw != Flaw::UnfencedDoorbell {
            fence(Release);
        }
        self.doorbell.store(index + 1, Relaxed);
    }

    /// Mirrors `Ring::push_steady`, and the writing of them.
    fn launch(&self, index: usize) {
        self.arguments.set(index + 1);
        self.publish(index);
    }

    /// Mirrors `Ring::make_room`, for a kernel that follows another and its marker.
    fn has_room(&self) -> bool {
        let is_complete = self.flaw == Flaw::IgnoresMarker || self.marker.is_done();
        let ordering = if self.flaw == Flaw::RelaxedReadPointer { Relaxed } else { Acquire };
        is_complete
            && (self.flaw == Flaw::IgnoresReadPointer || self.read_pointer.load(ordering) > 0)
    }
}

/// Firmware.
impl Queue {
    fn fetch(&self, index: usize) -> bool {
        let slot = &self.slots[index % PACKETS];
        let is_valid = slot.is_valid.load(Acquire);
        if is_valid {
            assert_eq!(slot.body.get(), index + 1);
        }
        is_valid
    }

    fn run_kernel(&self, index: usize) {
        assert_eq!(self.arguments.get(), index + 1, "the arguments were overwritten");
    }

    /// Gives a slot back. Until then, firmware may read it again.
    fn consume(&self, index: usize) {
        assert!(self.fetch(index));
        self.slots[index % PACKETS].is_valid.store(false, Relaxed);
        self.read_pointer.store(index + 1, Release);
    }
}

/// Firmware finds a packet by fetching ahead, by the write pointer, or by the doorbell.
fn publish(flaw: Flaw) {
    let prompts: [fn(&Queue) -> bool; 3] = [
        |_| false,
        |queue| queue.write_pointer.load(Acquire) > 0,
        |queue| {
            queue.doorbell.load(Acquire) > 0 && {
                assert_eq!(queue.write_pointer.load(Relaxed), 1, "told of work that is not there");
                true
            }
        },
    ];
    for is_told in prompts {
        loom::model(move || {
            let queue = Queue::new(flaw);
            let host = spawn(&queue, |queue| queue.launch(0));
            let is_told = is_told(&queue);
            if queue.fetch(0) {
                queue.run_kernel(0);
            } else {
                assert!(!is_told, "told of work that is not there");
            }
            host.join().unwrap();
        });
    }
}

#[test]
fn firmware_sees_a_whole_packet_or_none() {
    publish(Flaw::None);
}

#[test]
#[should_panic = "Causality violation"]
fn the_header_needs_release() {
    publish(Flaw::RelaxedHeader);
}

#[test]
#[should_panic = "told of work that is not there"]
fn the_write_pointer_needs_release() {
    publish(Flaw::RelaxedWritePointer);
}

#[test]
#[should_panic = "told of work that is not there"]
fn the_doorbell_needs_its_fence() {
    publish(Flaw::UnfencedDoorbell);
}

/// The host laps a kernel and its marker. The read pointer may run ahead of the work, or lag.
fn lap(flaw: Flaw) {
    for reads_ahead in [true, false] {
        loom::model(move || {
            let queue = Queue::new(flaw);
            queue.launch(0);
            queue.publish(1);
            let host = spawn(&queue, |queue| {
                if queue.has_room() {
                    queue.launch(PACKETS);
                }
            });
            let consume = || (0..PACKETS).for_each(|index| queue.consume(index));
            reads_ahead.then(consume);
            queue.run_kernel(0);
            queue.marker.complete();
            (!reads_ahead).then(consume);
            host.join().unwrap();
            assert_eq!(queue.fetch(PACKETS), queue.write_pointer.load(Acquire) > PACKETS);
        });
    }
}

#[test]
fn slots_and_arguments_are_reused_only_when_firmware_has_done_with_them() {
    lap(Flaw::None);
}

#[test]
#[should_panic = "Causality violation"]
fn arguments_must_wait_for_the_marker() {
    lap(Flaw::IgnoresMarker);
}

#[test]
#[should_panic = "Causality violation"]
fn a_slot_must_wait_for_the_read_pointer() {
    lap(Flaw::IgnoresReadPointer);
}

#[test]
#[should_panic = "Causality violation"]
fn the_read_pointer_needs_acquire() {
    lap(Flaw::RelaxedReadPointer);
}
