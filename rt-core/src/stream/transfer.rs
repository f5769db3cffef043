//! Copies and fills.
//!
//! Kernels do the small ones and those within a GPU. SDMA does large ones to and from the host,
//! which leaves the compute units free. The GPU cannot reach ordinary host memory, so that is staged.

use super::{Turn, builtin::Source};
use crate::{
    Error, Event, MemoryKind, Plain, Result, Stream,
    memory::{Access, Location, Place},
    queue::{Need, sdma},
};
use amdgpu_pm4::GpuAddress;
use core::ptr;

/// Up to here a kernel has finished before SDMA has started (clr: `GPU_FORCE_BLIT_COPY_SIZE`).
const SMALL_COPY_BYTES: usize = 16 << 10;
/// Staging has two pieces of this size: the CPU copies one while the GPU copies the other.
const STAGING_BYTES: usize = 512 << 10;

/// One end of a copy: where it lies, and its address for the GPU and for the CPU.
struct End(Place, GpuAddress, *mut u8);

fn gpu_address(pointer: *const u8) -> GpuAddress {
    GpuAddress::new(pointer.expose_provenance() as u64)
}

impl Stream {
    /// Copies `bytes` between any two kinds of memory, in stream order.
    ///
    /// Ordinary host memory has been read or written by the time this returns, which may mean
    /// waiting for the stream. So does another GPU's memory. Other copies happen later.
    ///
    /// # Safety
    ///
    /// Host memory is valid for the copy, and nothing else uses it until the copy is over.
    pub unsafe fn copy_raw(&self, dst: *mut u8, src: *const u8, bytes: usize) -> Result<()> {
        use Place::*;
        if bytes == 0 {
            return self.device.runtime().check();
        }
        let End(target, to, dst) = self.locate(gpu_address(dst), bytes, Access::Write)?;
        let End(source, from, src) = self.locate(gpu_address(src), bytes, Access::Read)?;
        // SAFETY: the runtime's own ranges have been checked, and the caller vouches for the rest.
        unsafe {
            match (target, source) {
                (Local, Local) => self.copy_by_kernel(to, from, bytes, Source::Device),
                (Pinned, Pinned) => self.copy_by_kernel(to, from, bytes, Source::Host),
                (Local, Pinned) => self.copy_across(to, from, bytes, Source::Host),
                (Pinned, Local) => self.copy_across(to, from, bytes, Source::Device),
                (Local, Pageable) => {
                    self.upload_pageable(to, core::slice::from_raw_parts(src, bytes))
                }
                (Pageable, Local) => self.download_pageable(dst, from, bytes),
                (Pinned | Pageable, Pinned | Pageable) => {
                    self.synchronize().map(|()| ptr::copy(src, dst, bytes))
                }
                (Peer { owner, .. }, Pinned | Pageable)
                | (Pinned | Pageable, Peer { owner, .. }) => {
                    self.on_peer(owner, |stream| stream.copy_raw(dst, src, bytes))
                }
                (Peer { owner, .. }, Peer { owner: other, .. }) if owner == other => {
                    self.on_peer(owner, |stream| stream.copy_raw(dst, src, bytes))
                }
                (Local | Peer { .. }, Local | Peer { .. }) => {
                    self.copy_through_host(dst, src, bytes)
                }
            }
        }
    }

    /// [`copy_raw`](Self::copy_raw), and then a wait for the stream.
    ///
    /// # Safety
    ///
    /// Host memory is valid for the copy, and nothing else uses it meanwhile.
    pub unsafe fn copy_and_wait(&self, dst: *mut u8, src: *const u8, bytes: usize) -> Result<()> {
        // SAFETY: passed on to the caller.
        let copied = unsafe { self.copy_raw(dst, src, bytes) };
        // Even a copy that failed may have begun.
        copied.and(self.synchronize())
    }

    /// Sets `count` elements of device or pinned memory. An element is 1, 2 or 4 bytes.
    ///
    /// # Safety
    ///
    /// If the memory is pinned, the host does not use it until the fill is over.
    pub unsafe fn fill_raw<T: Plain>(&self, dst: GpuAddress, value: T, count: usize) -> Result<()> {
        const { assert!(matches!(size_of::<T>(), 1 | 2 | 4), "an element is 1, 2 or 4 bytes") };
        let pattern = core::array::from_fn(|index| value.as_bytes()[index % size_of::<T>()]);
        // SAFETY: passed on to the caller.
        unsafe {
            self.fill_bytes(dst, u32::from_le_bytes(pattern), count.saturating_mul(size_of::<T>()))
        }
    }

    unsafe fn fill_bytes(&self, dst: GpuAddress, pattern: u32, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return self.device.runtime().check();
        }
        let End(place, dst, _) = self.locate(dst, bytes, Access::Write)?;
        // SAFETY: the range has been checked.
        unsafe {
            match place {
                Place::Local | Place::Pinned => self.fill_by_kernel(dst, pattern, bytes),
                Place::Peer { owner, .. } => {
                    self.on_peer(owner, |stream| stream.fill_by_kernel(dst, pattern, bytes))
                }
                Place::Pageable => Err(Error::NotAllocated(dst)),
            }
        }
    }

    fn locate(&self, address: GpuAddress, bytes: usize, access: Access) -> Result<End> {
        let Location { place, gpu, host, .. } = self.device.locate(address, bytes, access)?;
        Ok(End(place, gpu, host))
    }

    /// The GPU's address for a range, if that lies in one allocation that it maps.
    pub(super) fn mapped(&self, address: GpuAddress, bytes: usize) -> Result<GpuAddress> {
        let End(place, address, _) = self.locate(address, bytes, Access::Write)?;
        match place {
            Place::Local | Place::Pinned => Ok(address),
            Place::Peer { .. } => Err(Error::Invalid("the memory is another GPU's")),
            Place::Pageable => Err(Error::NotAllocated(address)),
        }
    }

    /// Has another GPU do the work, between this stream's earlier and later work.
    fn on_peer(&self, owner: usize, work: impl FnOnce(&Stream) -> Result<()>) -> Result<()> {
        let stream = self.device.runtime().device(owner)?.own_stream();
        self.synchronize()?;
        work(&stream).and(stream.synchronize())
    }

    /// Copies between two GPUs, neither of which maps the other's memory.
    unsafe fn copy_through_host(&self, dst: *mut u8, src: *const u8, bytes: usize) -> Result<()> {
        let piece = bytes.min(2 * STAGING_BYTES);
        self.with_staging(piece, |staging| {
            (0..bytes).step_by(piece).try_for_each(|offset| {
                let len = piece.min(bytes - offset);
                // SAFETY: both ranges have been checked, and the staging is this call's own.
                unsafe {
                    self.copy_raw(staging, src.wrapping_add(offset), len)?;
                    self.copy_raw(dst.wrapping_add(offset), staging, len)
                }
            })
        })
    }

    /// Copies between the GPU's memory and pinned memory.
    unsafe fn copy_across(
        &self,
        dst: GpuAddress,
        src: GpuAddress,
        bytes: usize,
        source: Source,
    ) -> Result<()> {
        for offset in (0..bytes as u64).step_by(sdma::MAX_COPY_BYTES as usize) {
            let (dst, src, bytes) =
                (dst + offset, src + offset, sdma::MAX_COPY_BYTES.min(bytes as u64 - offset));
            let by_engine = |turn: &mut Turn| {
                // SAFETY: passed on to the caller.
                unsafe { self.copy_by_engine(turn, dst, src, bytes, source) }
            };
            if bytes <= SMALL_COPY_BYTES as u64 || !self.submit(Need::packets(2), by_engine)? {
                // SAFETY: passed on to the caller.
                unsafe { self.copy_by_kernel(dst, src, bytes as usize, source) }?;
            }
        }
        Ok(())
    }

    /// The copy runs between two markers of the compute queue, so the stream's order stays in one
    /// place, and the second invalidates whatever the GPU has cached of the destination (M8).
    /// Returns false if no engine can take it.
    unsafe fn copy_by_engine(
        &self,
        turn: &mut Turn,
        dst: GpuAddress,
        src: GpuAddress,
        bytes: u64,
        source: Source,
    ) -> Result<bool> {
        let (device, queue, ring) = (&self.device, turn.queue_id(), &mut turn.state.ring);
        if device.generation().sdma_only_uploads && (source != Source::Host || !ring.is_idle()) {
            return Ok(false);
        }
        let before = ring.covering(device, ring.position())?;
        let after = ring.prepare_marker(device)?;
        let awaited = before.as_ref().map(|marker| &marker.signal);
        let transfer = sdma::Transfer { dst, src, bytes, after: awaited, queue };
        // SAFETY: the caller vouches for the ranges, and the ring keeps the first marker.
        let Some(copied) =
            (unsafe { device.activate()?.copy_engines.lock().submit(device, &transfer) })?
        else {
            return Ok(false);
        };
        // SAFETY: the ring has room for both markers.
        unsafe { ring.push_marker(&after, Some(copied)) };
        if let Some(before) = before {
            ring.retain(before);
        }
        Ok(true)
    }

    /// Copies ordinary host memory to memory that this GPU maps.
    pub(crate) unsafe fn upload_pageable(&self, dst: GpuAddress, src: &[u8]) -> Result<()> {
        if src.len() <= SMALL_COPY_BYTES {
            // SAFETY: passed on to the caller.
            return unsafe { self.upload_by_kernel(dst, src) };
        }
        let mut in_flight: [Option<Event>; 2] = [None, None];
        self.with_staging(src.len().min(2 * STAGING_BYTES), |staging| {
            src.chunks(STAGING_BYTES).enumerate().try_for_each(|(index, piece)| {
                in_flight[index % 2].take().map_or(Ok(()), |event| event.synchronize())?;
                let stage = staging.wrapping_add(index % 2 * STAGING_BYTES);
                // SAFETY: this half of the staging is idle, and the caller vouches for `dst`.
                unsafe {
                    ptr::copy_nonoverlapping(piece.as_ptr(), stage, piece.len());
                    self.copy_across(
                        dst + (index * STAGING_BYTES) as u64,
                        gpu_address(stage),
                        piece.len(),
                        Source::Host,
                    )?;
                }
                in_flight[index % 2] = self.tail()?;
                Ok(())
            })
        })
    }

    /// Copies memory that this GPU maps to ordinary host memory.
    unsafe fn download_pageable(&self, dst: *mut u8, src: GpuAddress, bytes: usize) -> Result<()> {
        self.with_staging(bytes.min(2 * STAGING_BYTES), |staging| {
            let stage = |offset: usize| staging.wrapping_add(offset % (2 * STAGING_BYTES));
            let len = |offset: usize| STAGING_BYTES.min(bytes - offset);
            let fetch = |offset: usize| {
                if offset >= bytes {
                    return Ok(None);
                }
                // SAFETY: this half of the staging is idle, and the caller vouches for `src`.
                unsafe {
                    self.copy_across(
                        gpu_address(stage(offset)),
                        src + offset as u64,
                        len(offset),
                        Source::Device,
                    )
                }?;
                self.tail()
            };
            let mut next = fetch(0)?;
            for offset in (0..bytes).step_by(STAGING_BYTES) {
                let arriving = core::mem::replace(&mut next, fetch(offset + STAGING_BYTES)?);
                arriving.map_or(Ok(()), |event| event.synchronize())?;
                // SAFETY: the piece has arrived, and the caller vouches for `dst`.
                unsafe { ptr::copy_nonoverlapping(stage(offset), dst.add(offset), len(offset)) };
            }
            Ok(())
        })
    }

    /// Lends pinned memory to work on this stream, and takes it back when that is over. If that
    /// cannot be known, the memory is never used again.
    pub(super) fn with_staging(
        &self,
        bytes: usize,
        work: impl FnOnce(*mut u8) -> Result<()>,
    ) -> Result<()> {
        let staging = self.device.allocate(MemoryKind::Pinned, 0, bytes)?;
        let result = work(ptr::with_exposed_provenance_mut(staging.get() as usize));
        self.synchronize()?;
        // SAFETY: only this stream was given the memory.
        unsafe { self.device.runtime().free_idle(staging) }.and(result)
    }
}
