//! Checking a transfer, and sending it along its route.

use super::{
    Ends, Residence, Transfer, cpu,
    route::{Located, Route},
    transfer::Manner,
};
use crate::{Plain, Result, Stream, memory::Place};
use amdgpu_pm4::GpuAddress;

/// A transfer that has been checked for a stream, from [`Stream::prepare`].
pub struct Prepared<'a> {
    stream: &'a Stream,
    /// None if it is empty.
    work: Option<(Located, Route)>,
}

impl Prepared<'_> {
    /// Where its ends lie. An empty transfer has none.
    pub fn ends(&self) -> Option<Ends> {
        self.work.as_ref().map(|(located, _)| located.ends(self.stream.device()))
    }

    /// Puts it on the stream. Ordinary host memory has been read or written by the time this
    /// returns, which may mean waiting for the stream. All else happens later.
    ///
    /// # Safety
    ///
    /// No memory of it has been freed since it was prepared. Host memory is valid for it, and
    /// nothing else uses that until it is over.
    pub unsafe fn start(&self) -> Result<()> {
        let stream = self.stream;
        let Some((located, route)) = &self.work else { return stream.device().runtime().check() };
        // SAFETY: the runtime's own ranges have been checked, and the caller vouches for the rest.
        unsafe {
            match *route {
                Route::Cpu => self.run_on_cpu(located),
                Route::Direct(mover) => stream.move_mapped(&located.for_gpu(), mover),
                Route::Upload => stream.upload_staged(&located.for_gpu()),
                Route::Download => stream.download_staged(&located.for_gpu()),
                Route::Deputy(owner) => {
                    stream.with_deputy(owner, |deputy| deputy.transfer(&located.transfer))
                }
                Route::Relay { reader, writer } => stream.relay(&located.transfer, reader, writer),
            }
        }
    }

    /// [`start`](Self::start), and then a wait for the stream. Ordinary host memory is read only
    /// after the earlier work, in which a callback may write it.
    ///
    /// # Safety
    ///
    /// As for [`start`](Self::start).
    pub unsafe fn finish(&self) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe {
            match &self.work {
                Some((located, _)) if located.suits_cpu(self.stream.device()) => {
                    self.run_on_cpu(located)
                }
                _ => {
                    if self.ends().is_some_and(|ends| ends.src == Some(Residence::Pageable)) {
                        self.stream.synchronize()?;
                    }
                    // Even a transfer that failed may have begun.
                    self.start().and(self.stream.synchronize())
                }
            }
        }
    }

    /// The marker that ends the wait has written the GPU's caches back, and has the next kernel
    /// acquire from the system (M8).
    unsafe fn run_on_cpu(&self, located: &Located) -> Result<()> {
        self.stream.synchronize()?;
        let transfer = located.for_cpu();
        // SAFETY: the CPU can reach both ends, and the caller vouches for them.
        unsafe {
            cpu::run(&transfer);
            if located.dst.place == Place::Local {
                cpu::drain_stores(&transfer);
            }
        }
        Ok(())
    }
}

impl Stream {
    /// Checks a transfer, and changes nothing. It refuses null and freed addresses, a box that
    /// overruns its allocation, and a fill of ordinary host memory.
    pub fn prepare(&self, transfer: &Transfer) -> Result<Prepared<'_>> {
        let route = |located: Located| located.route(self.device()).map(|route| (located, route));
        let work = Located::new(self.device(), transfer)?.map(route).transpose()?;
        Ok(Prepared { stream: self, work })
    }

    /// Copies between any two kinds of memory, or fills, in stream order: [`prepare`](Self::prepare)
    /// and [`Prepared::start`].
    ///
    /// # Safety
    ///
    /// Host memory is valid for the transfer, and nothing else uses it until that is over.
    pub unsafe fn transfer(&self, transfer: &Transfer) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.prepare(transfer)?.start() }
    }

    /// A [`transfer`](Self::transfer) that copies a range.
    ///
    /// # Safety
    ///
    /// Host memory is valid for the copy, and nothing else uses it until the copy is over.
    pub unsafe fn copy_raw(&self, dst: *mut u8, src: *const u8, bytes: usize) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.transfer(&Transfer::copy(cpu::address(dst), cpu::address(src), bytes)) }
    }

    /// [`copy_raw`](Self::copy_raw), and then a wait for the stream.
    ///
    /// # Safety
    ///
    /// Host memory is valid for the copy, and nothing else uses it meanwhile.
    pub unsafe fn copy_and_wait(&self, dst: *mut u8, src: *const u8, bytes: usize) -> Result<()> {
        let copy = Transfer::copy(cpu::address(dst), cpu::address(src), bytes);
        // SAFETY: passed on to the caller.
        unsafe { self.prepare(&copy)?.finish() }
    }

    /// Copies a GPU's memory over borrowed host memory, and waits for the stream.
    ///
    /// # Safety
    ///
    /// The destination is valid for the copy until this returns.
    pub(crate) unsafe fn read_to_borrowed(&self, copy: Transfer) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.prepare(&Transfer { manner: Manner::CpuWrites, ..copy })?.finish() }
    }

    /// Sets `count` elements of device or pinned memory. An element is 1, 2 or 4 bytes.
    ///
    /// # Safety
    ///
    /// If the memory is pinned, the host does not use it until the fill is over.
    pub unsafe fn fill_raw<T: Plain>(&self, dst: GpuAddress, value: T, count: usize) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.transfer(&Transfer::fill(dst, value, count)) }
    }
}
