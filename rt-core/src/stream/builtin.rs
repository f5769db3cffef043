//! The work that the runtime itself gives a compute queue.

use crate::{Arguments, Error, RawArguments::Values, Result, Stream, queue::Need};
use amdgpu_pm4::{
    GpuAddress,
    aql::{Fences, Pm4Indirect},
    pm4::AcquireMem,
};
use core::ptr::NonNull;

/// Whose memory a copy reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Device,
    Host,
}

impl Stream {
    /// # Safety
    ///
    /// This GPU maps both ranges until the copy is over.
    pub(super) unsafe fn copy_by_kernel(
        &self,
        dst: GpuAddress,
        src: GpuAddress,
        bytes: usize,
        source: Source,
    ) -> Result<()> {
        let builtins = self.device.builtins()?;
        let (shape, threads) = builtins.shape(bytes);
        let plan = if source == Source::Host { &builtins.copy_from_host } else { &builtins.copy };
        // SAFETY: the kernel touches only those ranges.
        (dst, src, bytes, threads)
            .with_bytes(|values| unsafe { self.dispatch_plain(plan, &shape, Values(values)) })
    }

    /// Copies a few bytes to the GPU by way of the argument ring, so the caller need not wait.
    ///
    /// # Safety
    ///
    /// This GPU maps the destination until the copy is over.
    pub(super) unsafe fn upload_by_kernel(&self, dst: GpuAddress, src: &[u8]) -> Result<()> {
        let builtins = self.device.builtins()?;
        let (plan, (shape, threads)) = (&builtins.copy, builtins.shape(src.len()));
        let too_long = Error::Invalid("the upload does not fit in the argument ring");
        let (need, start) = plan.need.extended(src.len()).ok_or(too_long)?;
        let write = &mut |to: NonNull<u8>, address: GpuAddress| {
            let arguments = (dst, address + start.into(), src.len(), threads);
            // SAFETY: the need covers the arguments and the data after them.
            unsafe {
                to.add(start as usize).as_ptr().copy_from_nonoverlapping(src.as_ptr(), src.len());
                arguments.with_bytes(|values| Values(values).write(plan, to))
            }
        };
        // SAFETY: the kernel touches only its arguments and the destination.
        unsafe { self.dispatch(plan, &shape, need, write) }
    }

    /// # Safety
    ///
    /// This GPU maps the range until the fill is over.
    pub(crate) unsafe fn fill_by_kernel(
        &self,
        dst: GpuAddress,
        pattern: u32,
        bytes: usize,
    ) -> Result<()> {
        let builtins = self.device.builtins()?;
        let (shape, threads) = builtins.shape(bytes);
        // SAFETY: the kernel touches only that range.
        (dst, pattern, bytes, threads).with_bytes(|values| unsafe {
            self.dispatch_plain(&builtins.fill, &shape, Values(values))
        })
    }

    /// Drops whatever the GPU has cached of code that was once at these addresses (C3).
    pub(crate) fn invalidate_code(&self, base: GpuAddress, bytes: usize) -> Result<()> {
        let words =
            AcquireMem::invalidate_code(self.device.generation().family, base, bytes as u64)
                .encode()?;
        // The invalidation writes nothing back, so a marker does that for the upload first.
        self.tail()?;
        let need = Need::with_arguments(size_of_val(&*words) as u32, 4).expect("a few words fit");
        self.submit(need, |turn| {
            let state = &mut *turn.state;
            let (to, address) = state.ring.arguments();
            let packet =
                Pm4Indirect::new(Fences::SYSTEM, address, words.len() as u32, GpuAddress::NULL)?;
            // SAFETY: the ring has room for the words, and keeps them until the packet completes.
            unsafe {
                to.cast::<u32>().as_ptr().copy_from_nonoverlapping(words.as_ptr(), words.len());
                state.ring.push_with_arguments(need, packet);
            }
            Ok(())
        })
    }
}
