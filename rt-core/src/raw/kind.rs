//! The three kinds of queue.

use crate::{
    Cause, Device, Priority, Result,
    queue::{AqlQueue, PACKETS, WordQueue},
    schedule::{Port, QueueKind},
};
use amdgpu_pm4::{aql::Slot, queue::AmdQueue};
use core::sync::atomic::Ordering::Relaxed;
use zerocopy::{FromBytes, IntoBytes};

const SLOT_DWORDS: usize = size_of::<Slot>() / 4;
/// Every kind's ring is as large as an AQL ring.
pub(super) const RING_DWORDS: usize = PACKETS as usize * SLOT_DWORDS;

/// What a [`Queue`](super::Queue) takes: [`Aql`], [`Pm4`] or [`Sdma`].
#[expect(private_bounds, reason = "there are no other kinds")]
pub trait Kind: Hardware {}

/// A kind of queue that runs kernels.
pub trait Compute: Kind {}

pub(super) trait Hardware: Sized {
    /// The bytes of which each packet is a multiple.
    const PACKET_UNIT: usize = 4;

    fn new(device: &Device) -> Result<Self>;
    fn driver(&self) -> &kfd::Queue;
    /// What has stopped it.
    fn error(&self) -> Option<Cause>;
    fn has_room(&self, dwords: usize) -> bool;
    /// # Safety
    ///
    /// The ring has room for the words, which are one or more whole packets that may run.
    unsafe fn publish(&mut self, words: &[u32]);
}

/// A compute queue whose firmware sets kernels up from 64-byte packets.
pub struct Aql {
    queue: AqlQueue,
    port: Option<Port>,
    written: u64,
}

/// A compute queue that takes the command processor's own packets. On a GPU with several XCCs it
/// has only the first.
pub struct Pm4(WordQueue);

/// A queue of a copy engine.
pub struct Sdma(WordQueue);

impl Kind for Aql {}
impl Kind for Pm4 {}
impl Kind for Sdma {}
impl Compute for Aql {}
impl Compute for Pm4 {}

impl Hardware for Aql {
    const PACKET_UNIT: usize = size_of::<Slot>();

    fn new(device: &Device) -> Result<Self> {
        let queue = AqlQueue::new(device, Priority::Normal.for_driver())?;
        Ok(Self { written: queue.write_index(), queue, port: Port::open(device, QueueKind::Aql) })
    }

    fn driver(&self) -> &kfd::Queue {
        self.queue.driver()
    }

    fn error(&self) -> Option<Cause> {
        self.queue.error().or(match self.queue.stall().load(Relaxed) {
            0 => None,
            stall if stall as i64 & AmdQueue::INACTIVE_SCRATCH != 0 => {
                Some(Cause::Packet("scratch, which a raw queue does not have"))
            }
            stall => Some(Cause::from_inactive_signal(stall)),
        })
    }

    /// One slot stays empty (Q13).
    fn has_room(&self, dwords: usize) -> bool {
        self.written + ((dwords / SLOT_DWORDS) as u64) < self.queue.read_index() + PACKETS
    }

    unsafe fn publish(&mut self, words: &[u32]) {
        let slots = <[Slot]>::ref_from_bytes(words.as_bytes()).expect("the packets are whole");
        if let Some(port) = &self.port {
            (self.written..)
                .zip(slots)
                .for_each(|(index, slot)| port.gate.log(port.queue, index, &slot.0));
        }
        // SAFETY: `&mut self` excludes other publishers, and the caller promises the rest.
        unsafe { self.queue.publish_all(self.written, slots[0], &slots[1..]) };
        self.written += slots.len() as u64;
    }
}

macro_rules! word_queues {
    ($($kind:ident, |$device:ident| $new:expr;)*) => {$(
        impl Hardware for $kind {
            fn new($device: &Device) -> Result<Self> {
                $new.map(Self)
            }

            fn driver(&self) -> &kfd::Queue {
                self.0.driver()
            }

            fn error(&self) -> Option<Cause> {
                self.0.error()
            }

            fn has_room(&self, dwords: usize) -> bool {
                self.0.has_room(dwords)
            }

            unsafe fn publish(&mut self, words: &[u32]) {
                // SAFETY: passed on to the caller.
                unsafe { self.0.publish(words) }
            }
        }
    )*};
}

word_queues! {
    // SAFETY: it has its own word for errors.
    Pm4, |device| unsafe { WordQueue::pm4(device, RING_DWORDS, Priority::Normal.for_driver(), None) };
    Sdma, |device| WordQueue::sdma(device, RING_DWORDS, Priority::Normal.for_driver());
}
