//! The copy engines.
//!
//! An SDMA ring runs in order, so a copy that waits holds up all behind it. A ring therefore serves
//! one compute queue at a time, and a copy that finds none free is done by a kernel instead.

use super::WordQueue;
use crate::{
    Device, Error, Result,
    copy::{Extent, Pitched, Transfer},
    schedule::QueueId,
    signal::Signal,
};
use alloc::{sync::Arc, vec::Vec};
use amdgpu_pm4::{Compare, Family, GpuAddress, sdma};
use kfd::{Errno, uapi::KFD_MAX_QUEUE_PRIORITY};

/// All processes share a dozen or so (Q7), so take few.
const MAX_RINGS: usize = 3;
/// Another process may give up a ring, so one is asked for again after this many copies.
const RESPITE: u32 = 256;
const RING_DWORDS: usize = 16 << 10;
/// Two gigabytes' worth of linear packets fill less than a quarter of a ring.
pub(crate) const MAX_COPY_BYTES: usize = 2 << 30;
/// A box that takes more packets than this is left to a kernel.
const MAX_TILES: usize = RING_DWORDS / 4 / sdma::CopyRect::DWORDS;

/// One copy and its place in a stream.
pub(crate) struct Job<'a> {
    /// Of at most [`MAX_COPY_BYTES`].
    pub copy: &'a Transfer,
    /// The value of the signal that it waits for.
    pub after: Option<GpuAddress>,
    /// The compute queue whose work it is part of.
    pub queue: usize,
}

struct SdmaRing {
    queue: WordQueue,
    /// The compute queue of the last copy, and that copy's signal.
    last: Option<(usize, Arc<Signal>)>,
}

impl SdmaRing {
    fn new(device: &Device) -> Result<Option<Self>> {
        match WordQueue::sdma(device, RING_DWORDS, KFD_MAX_QUEUE_PRIORITY) {
            Err(Error::Driver(error)) if matches!(error.errno, Errno::ENOMEM | Errno::ENOSPC) => {
                Ok(None)
            }
            queue => Ok(Some(Self { queue: queue?, last: None })),
        }
    }
}

/// One GPU's SDMA rings.
#[derive(Default)]
pub(crate) struct CopyEngines {
    rings: Vec<SdmaRing>,
    /// How many more copies do without a new ring, since the driver has refused one.
    respite: u32,
    words: Vec<u32>,
}

impl CopyEngines {
    /// Starts a copy and returns its signal, or none if no ring or no packet can take it.
    ///
    /// # Safety
    ///
    /// Both ranges, and the signal that the copy waits for, stay valid until it completes.
    pub unsafe fn submit(&mut self, device: &Device, job: &Job) -> Result<Option<Arc<Signal>>> {
        let done = Arc::new(Signal::new(device, None)?);
        if !self.encode(device, job, &done)? {
            return Ok(None);
        }
        let Some(index) = self.borrow(device, job.queue)? else { return Ok(None) };
        let ring = &mut self.rings[index];
        if !ring.queue.has_room(self.words.len()) {
            return Ok(None);
        }
        // SAFETY: the ring has room and keeps the copy's signal. The caller promises the rest.
        unsafe { ring.queue.publish(&self.words) };
        ring.last = Some((job.queue, done.clone()));
        Ok(Some(done))
    }

    /// The ring that was last given the copy with this signal.
    pub fn ring_of(&self, done: &Arc<Signal>) -> Option<QueueId> {
        let has_it =
            |ring: &&SdmaRing| ring.last.as_ref().is_some_and(|last| Arc::ptr_eq(&last.1, done));
        Some(self.rings.iter().find(has_it)?.queue.port.as_ref()?.queue)
    }

    fn borrow(&mut self, device: &Device, queue: usize) -> Result<Option<usize>> {
        let free = |ring: &SdmaRing| {
            ring.last.as_ref().is_none_or(|(user, done)| *user == queue || done.is_done())
        };
        if let Some(index) = self.rings.iter().position(free) {
            return Ok(Some(index));
        }
        self.respite = self.respite.saturating_sub(1);
        if self.respite > 0 || self.rings.len() == MAX_RINGS || device.node().num_sdma_engines == 0
        {
            return Ok(None);
        }
        let Some(ring) = SdmaRing::new(device)? else {
            self.respite = RESPITE;
            return Ok(None);
        };
        self.rings.push(ring);
        Ok(Some(self.rings.len() - 1))
    }

    /// The sequence of ROCr's `BlitSdma::SubmitCommand` (Q18). No thread sleeps on the signal, so
    /// it needs no interrupt; and it has one writer, so a fence serves with or without atomics.
    fn encode(&mut self, device: &Device, job: &Job, done: &Signal) -> Result<bool> {
        let family = device.generation().family;
        let words = &mut self.words;
        words.clear();
        if let Some(after) = job.after {
            words.extend(sdma::Poll::new(after, Compare::Equal, 0).encode()?);
        }
        encode_acquire(device, words)?;
        if !encode_copy(family, job.copy, words)? {
            return Ok(false);
        }
        encode_release(family, done.value_address(), words)?;
        Ok(true)
    }
}

/// Lets later packets see what the host and kernels have written.
pub(crate) fn encode_acquire(device: &Device, words: &mut Vec<u32>) -> Result<()> {
    if !device.host_link()?.xgmi {
        words.extend(sdma::HDP_FLUSH);
    }
    if goes_through_l2(device.generation().family) {
        words.extend(sdma::Gcr::INVALIDATE.encode()?);
    }
    Ok(())
}

/// Clears the word at `done` once the writes of earlier packets are visible to all.
pub(crate) fn encode_release(family: Family, done: GpuAddress, words: &mut Vec<u32>) -> Result<()> {
    if goes_through_l2(family) {
        words.extend(sdma::Gcr::WRITE_BACK.encode()?);
    }
    words.extend(sdma::Fence::new(family, done, 0).encode()?);
    Ok(())
}

fn goes_through_l2(family: Family) -> bool {
    family != Family::Gfx9
}

/// Returns false if the engine cannot address the copy.
fn encode_copy(family: Family, copy: &Transfer, words: &mut Vec<u32>) -> Result<bool> {
    let (dst, Some(src)) = (copy.dst, copy.src()) else { return Ok(false) };
    if copy.is_range() {
        for packet in sdma::CopyLinear::split(dst.address, src.address, copy.bytes() as u64) {
            words.extend(packet.encode()?);
        }
        return Ok(true);
    }
    let surface = |side: Pitched| sdma::Surface {
        base: side.address,
        origin: [0; 3],
        pitch: side.row_pitch as u64,
        slice_pitch: side.slice_pitch as u64,
    };
    let Extent { width, height, depth } = copy.extent;
    let extent = [width, height, depth].map(|size| size as u32);
    let tiles = sdma::CopyRect::split(family, surface(dst), surface(src), extent);
    let Some(mut tiles) = tiles else { return Ok(false) };
    for packet in tiles.by_ref().take(MAX_TILES) {
        words.extend(packet.encode(family)?);
    }
    Ok(tiles.next().is_none())
}
