//! Publishing a transfer whose ends a GPU maps: as a kernel, or to a copy engine.
//! [`copy`](crate::copy) chooses which, and whose stream it goes on.

use super::Turn;
use crate::{
    Error, MemoryKind,
    RawArguments::Packed,
    Result, Stream,
    copy::{Mover, SMALL_BYTES, Transfer},
    memory::{Access, Place},
    queue::{Need, Purpose, sdma},
    schedule::Job,
};
use amdgpu_pm4::GpuAddress;
use core::ptr::{self, NonNull};

impl Stream {
    /// # Safety
    ///
    /// The addresses are this GPU's, and it maps them until the transfer is over.
    pub(crate) unsafe fn move_mapped(&self, transfer: &Transfer, mover: Mover) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe {
            match mover {
                Mover::Kernel { reads_outside } => self.move_by_kernel(transfer, reads_outside),
                Mover::Engine { reads_outside, is_upload } => {
                    transfer.pieces(sdma::MAX_COPY_BYTES).try_for_each(|piece| {
                        Job { transfer: Some(&piece), ..Job::on(self) }.place()?;
                        let by_engine =
                            |turn: &mut Turn| self.move_by_engine(turn, &piece, is_upload);
                        match self.submit(Need::packets(2), by_engine)? {
                            true => Ok(()),
                            false => self.move_by_kernel(&piece, reads_outside),
                        }
                    })
                }
            }
        }
    }

    unsafe fn move_by_kernel(&self, transfer: &Transfer, reads_outside: bool) -> Result<()> {
        let launch = self.device.launch_for(transfer, reads_outside)?;
        let plan = launch.plan;
        // SAFETY: the need covers the arguments, and the kernel touches only the transfer's bytes.
        unsafe {
            let write = &mut |to, _| Packed(launch.arguments()).write(plan, to);
            self.dispatch(plan, &launch.shape, plan.need, Some(transfer), write)
        }
    }

    /// Sets a range to a repeated word, with no look at the registry.
    ///
    /// # Safety
    ///
    /// This GPU maps the range until the fill is over. Its length is a multiple of 4.
    pub(crate) unsafe fn fill_by_kernel(
        &self,
        dst: GpuAddress,
        pattern: u32,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.move_by_kernel(&Transfer::fill(dst, pattern, bytes / 4), false) }
    }

    /// Copies a few bytes to the GPU by way of the argument ring, so the caller need not wait.
    /// `copy` has a packed source, which `supply` writes at the place that it is given.
    ///
    /// # Safety
    ///
    /// This GPU maps the destination until the copy is over.
    pub(crate) unsafe fn upload_by_kernel(
        &self,
        copy: &Transfer,
        supply: impl Fn(*mut u8),
    ) -> Result<()> {
        const { assert!(2 * SMALL_BYTES <= crate::queue::MAX_ARGUMENT_BYTES as usize) };
        // No GPU caches the ring.
        let launch = self.device.launch_for(copy, false)?;
        let too_long = Error::Invalid("the upload does not fit in the argument ring");
        let (need, start) = launch.plan.need.extended(copy.bytes()).ok_or(too_long)?;
        let write = &mut |to: NonNull<u8>, address: GpuAddress| {
            // SAFETY: the need covers the arguments and the data after them.
            unsafe {
                supply(to.add(start as usize).as_ptr());
                Packed(launch.reading(address + start.into()).arguments()).write(launch.plan, to)
            }
        };
        // SAFETY: the kernel touches only its arguments and the destination.
        unsafe { self.dispatch(launch.plan, &launch.shape, need, Some(copy), write) }
    }

    /// The copy runs between two markers of the compute queue, so the stream's order stays in one
    /// place, and the second invalidates whatever the GPU has cached of the destination (M8).
    /// Returns false if no engine can take it.
    unsafe fn move_by_engine(
        &self,
        turn: &mut Turn,
        copy: &Transfer,
        is_upload: bool,
    ) -> Result<bool> {
        let (device, queue, ring) = (&self.device, turn.queue_id(), &mut turn.state.ring);
        if device.generation().sdma_only_uploads && !(is_upload && ring.is_idle()) {
            return Ok(false);
        }
        if let Some(gate) = device.runtime().gate() {
            // SAFETY: the ring has room, and the caller vouches for the ranges.
            return unsafe { gate.copy(self, turn, copy) };
        }
        let before = ring.covering(device, ring.position())?;
        let after = ring.prepare_marker(device)?;
        let awaited = before.as_ref().map(|marker| marker.signal.value_address());
        let job = sdma::Job { copy, after: awaited, queue };
        // SAFETY: the caller vouches for the ranges, and the ring keeps the first marker.
        let Some(copied) =
            (unsafe { device.activate()?.copy_engines.lock().submit(device, &job) })?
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

    /// Gives `work` a stream of device `index`, whose new work comes between this stream's earlier
    /// and later work. The markers between them have system scope, and nobody waits (M8).
    pub(crate) fn with_deputy(
        &self,
        index: usize,
        work: impl FnOnce(&Stream) -> Result<()>,
    ) -> Result<()> {
        if index == self.device.index() {
            return work(self);
        }
        let deputy = self.deputy(index)?;
        deputy.wait(&self.record()?)?;
        // Even work that failed may have begun.
        work(&deputy).and(deputy.tail()?.map_or(Ok(()), |done| self.wait(&done)))
    }

    /// It is kept, so that a run of copies takes one queue of the other GPU.
    fn deputy(&self, index: usize) -> Result<Stream> {
        let device = self.device.runtime().device(index)?;
        let deputies = &mut self.inner.state.lock().deputies;
        if let Some((_, inner)) = deputies.iter().find(|(other, _)| *other == index) {
            return Ok(Stream::from_parts(device, inner.clone()));
        }
        let deputy = self.stand_in(&device, Purpose::Stream(self.options().priority));
        deputies.push((index, deputy.inner.clone()));
        Ok(deputy)
    }

    /// The GPU's address for a range, if that lies in one allocation that it maps.
    pub(super) fn mapped(&self, address: GpuAddress, bytes: usize) -> Result<GpuAddress> {
        let location = self.device.locate(address, bytes, Access::Write)?;
        match location.place {
            Place::Local | Place::Pinned => Ok(location.gpu),
            Place::Peer { .. } => Err(Error::Invalid("the memory is another GPU's")),
            Place::Pageable => Err(Error::NotAllocated(address)),
        }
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
