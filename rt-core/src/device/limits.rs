//! The limits on what kernels take, which a program can set.

use super::Device;
use crate::{Error, Result, queue::scratch::MAX_WAVE_BYTES};
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// As in AMD's runtime (clr: device.hpp).
const DEFAULT_STACK_BYTES: u32 = 1024;
/// As in AMD's runtime (ROCr: `DEFAULT_SCRATCH_SINGLE_LIMIT`).
const DEFAULT_SCRATCH_THRESHOLD: u64 = 140 << 20;
const DEFAULT_PRINTF_BUFFER_BYTES: u32 = 1 << 20;

pub(super) struct Limits {
    stack_bytes: AtomicU32,
    scratch_threshold: AtomicU64,
    printf_buffer_bytes: AtomicU32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            stack_bytes: AtomicU32::new(DEFAULT_STACK_BYTES),
            scratch_threshold: AtomicU64::new(DEFAULT_SCRATCH_THRESHOLD),
            printf_buffer_bytes: AtomicU32::new(DEFAULT_PRINTF_BUFFER_BYTES),
        }
    }
}

impl Device {
    /// The most that [`set_stack_limit`](Self::set_stack_limit) takes.
    pub const MAX_STACK_BYTES: u32 = (MAX_WAVE_BYTES / 64) as u32;

    /// The stack of each thread, for kernels whose own need the compiler could not work out.
    #[inline]
    pub fn stack_limit(&self) -> u32 {
        self.state.limits.stack_bytes.load(Relaxed)
    }

    /// Sets [`stack_limit`](Self::stack_limit) for later launches.
    pub fn set_stack_limit(&self, bytes: u32) -> Result<()> {
        if bytes > Self::MAX_STACK_BYTES {
            return Err(Error::Invalid("a thread's stack can have at most 131056 bytes"));
        }
        self.state.limits.stack_bytes.store(bytes, Relaxed);
        Ok(())
    }

    /// The most scratch that a queue keeps between launches. A kernel that needs more gets memory
    /// of its own, for as long as it runs.
    pub fn scratch_threshold(&self) -> u64 {
        self.state.limits.scratch_threshold.load(Relaxed)
    }

    /// The most scratch that one launch can have: 4 GiB for each XCC (S2).
    pub fn max_scratch(&self) -> u64 {
        u64::from(self.node().num_xcc) << 32
    }

    /// Sets [`scratch_threshold`](Self::scratch_threshold). Lowering it waits for the work so far,
    /// and frees the scratch that is over it.
    pub fn set_scratch_threshold(&self, bytes: u64) -> Result<()> {
        if bytes > self.max_scratch() {
            return Err(Error::Invalid("the scratch threshold can be at most 4 GiB for each XCC"));
        }
        if self.state.limits.scratch_threshold.swap(bytes, Relaxed) > bytes {
            self.synchronize()?;
            self.queues().try_for_each(|queue| queue.reclaim_scratch(bytes))?;
        }
        Ok(())
    }

    /// How much one launch of a kernel that was compiled for buffered `printf` can print.
    pub fn printf_buffer_bytes(&self) -> u32 {
        self.state.limits.printf_buffer_bytes.load(Relaxed)
    }

    /// Sets [`printf_buffer_bytes`](Self::printf_buffer_bytes), to at least a page.
    pub fn set_printf_buffer_bytes(&self, bytes: u32) {
        self.state.limits.printf_buffer_bytes.store(bytes.max(kfd::PAGE_SIZE as u32), Relaxed);
    }
}
