//! PM4 and SDMA queues as the driver and the firmware see them: rings of dwords.

use super::{hardware, save_area};
use crate::{Cause, Device, Result, schedule::Port, shared_memory::SharedMemory};
use alloc::sync::Arc;
use amdgpu_pm4::GpuAddress;
use core::sync::atomic::Ordering::*;
use kfd::{Buffer, PAGE_SIZE, Placement, QueueKind, QueueMemory};

// Offsets in the control page.
const READ_POINTER: usize = 0;
const WRITE_POINTER: usize = 64;
const ERROR_WORD: usize = 128;

pub(crate) struct WordQueue {
    /// Shared only with a scheduling policy, which suspends it with the queue that it serves.
    queue: Arc<kfd::Queue>,
    pub port: Option<Port>,
    kind: QueueKind,
    /// In dwords, and never wrapped (Q10).
    written: u64,
}

impl WordQueue {
    pub fn sdma(device: &Device, dwords: usize, priority: u32) -> Result<Self> {
        let (kind, memory) = (QueueKind::Sdma, allocate(device, dwords)?);
        // SAFETY: the pointers are equal, so the ring is empty.
        let queue = unsafe { kfd::Queue::new(device.gpu()?, kind, priority, memory) }?;
        Ok(Self::new(device, queue, kind))
    }

    /// The driver reports the queue's errors at `error_word`, or else in [`error`](Self::error).
    ///
    /// # Safety
    ///
    /// That word outlives the queue.
    pub unsafe fn pm4(
        device: &Device,
        dwords: usize,
        priority: u32,
        error_word: Option<GpuAddress>,
    ) -> Result<Self> {
        let (kind, gpu) = (QueueKind::Pm4, device.gpu()?);
        let allocate = |layout: save_area::Layout| {
            let memory = allocate(device, dwords)?;
            let error_word = error_word.unwrap_or(memory.control.address() + ERROR_WORD as u64);
            let attention = &device.system()?.attention.event;
            Ok(QueueMemory {
                end_of_pipe: Some(hardware::end_of_pipe_buffer(device)?),
                save_area: Some(layout.allocate(gpu, error_word, attention)?),
                ..memory
            })
        };
        // SAFETY: the pointers are equal, so the ring is empty. The caller vouches for the word.
        let queue = unsafe { hardware::create(device, kind, priority, allocate) }?;
        Ok(Self::new(device, queue, kind))
    }

    fn new(device: &Device, queue: kfd::Queue, kind: QueueKind) -> Self {
        // As in ROCr, the queue says where counting starts (`BlitSdma::Initialize`).
        let pointer = queue.memory().control.u64_at(WRITE_POINTER).load(Acquire);
        let written = if kind == QueueKind::Sdma { pointer / 4 } else { pointer };
        Self { queue: Arc::new(queue), port: Port::open(device, kind), kind, written }
    }

    pub fn driver(&self) -> &Arc<kfd::Queue> {
        &self.queue
    }

    /// The exception that the driver has reported, if any (Q6).
    pub fn error(&self) -> Option<Cause> {
        Cause::from_error_word(self.queue.memory().control.u64_at(ERROR_WORD).load(Acquire))
    }

    fn dwords(&self) -> u64 {
        self.queue.memory().ring.size() as u64 / 4
    }

    /// The dwords from the write pointer to the end of the ring, whose size is a power of two (Q1).
    fn to_end(&self) -> usize {
        (self.dwords() - (self.written & (self.dwords() - 1))) as usize
    }

    /// The NOPs before `dwords` more: only PM4's packets may cross the ring's end (Q17).
    fn padding(&self, dwords: usize) -> usize {
        let to_end = self.to_end();
        if self.kind == QueueKind::Sdma && dwords > to_end { to_end } else { 0 }
    }

    /// Whether `dwords` more fit. The ring may never be quite full (Q17).
    pub fn has_room(&self, dwords: usize) -> bool {
        let control = &self.queue.memory().control;
        let read = match self.kind {
            QueueKind::Sdma => control.u64_at(READ_POINTER).load(Acquire) / 4,
            _ => control.u32_at(READ_POINTER).load(Acquire).into(),
        };
        let unread = self.written.wrapping_sub(read) % self.dwords();
        unread + ((self.padding(dwords) + dwords) as u64) < self.dwords()
    }

    /// Hands whole packets to the GPU with one doorbell.
    ///
    /// # Safety
    ///
    /// The ring has room, and all that the packets name stays valid until they complete.
    #[inline(always)]
    pub unsafe fn publish(&mut self, words: &[u32]) {
        // SAFETY: each run lies within the free part of the ring.
        unsafe {
            match words.len() <= self.to_end() {
                true => self.append(words),
                false => self.append_across_end(words),
            }
        }
        if let Some(port) = &self.port {
            port.gate.log(port.queue, self.pointer(self.written - words.len() as u64), words);
        }
        let pointer = self.pointer(self.written);
        self.queue.memory().control.u64_at(WRITE_POINTER).store(pointer, Release);
        self.queue.ring_doorbell(pointer);
    }

    /// SDMA counts bytes (Q10).
    #[inline(always)]
    fn pointer(&self, dwords: u64) -> u64 {
        if self.kind == QueueKind::Sdma { 4 * dwords } else { dwords }
    }

    /// # Safety
    ///
    /// The words fit in free dwords before the ring's end, which the GPU does not read.
    #[inline(always)]
    unsafe fn append(&mut self, words: &[u32]) {
        let ring = self.queue.memory().ring.as_ptr().cast::<u32>().as_ptr();
        let start = self.written & (self.dwords() - 1);
        self.written += words.len() as u64;
        // SAFETY: passed on to the caller.
        unsafe { ring.add(start as usize).copy_from_nonoverlapping(words.as_ptr(), words.len()) };
    }

    #[cold]
    unsafe fn append_across_end(&mut self, words: &[u32]) {
        let nops = core::iter::repeat_n(&0, self.padding(words.len()));
        // SAFETY: one word never crosses the end, and the caller promises room.
        nops.chain(words).for_each(|&word| unsafe { self.append(&[word]) });
    }
}

fn allocate(device: &Device, dwords: usize) -> Result<QueueMemory> {
    let gpu = device.gpu()?;
    let ring = Buffer::new(gpu, Placement::UncachedHost.executable(), 4 * dwords)?;
    let mut control = Buffer::new(gpu, Placement::UncachedHost.data(), PAGE_SIZE)?;
    control.initialize(0, [0u8; PAGE_SIZE]);
    Ok(QueueMemory {
        ring,
        control,
        read_pointer: READ_POINTER,
        write_pointer: WRITE_POINTER,
        end_of_pipe: None,
        save_area: None,
    })
}
