//! Finding a block: each way is tried only if the cheaper ones before it fail.

use super::{Pool, freed::Fit, store::Block};
use crate::{
    Error, Result, Stream,
    stream::{Look, Point},
};
use amdgpu_pm4::GpuAddress;

impl Pool {
    /// Allocates at least one byte, aligned to 256, for work that follows this point of `stream`.
    /// The contents are unspecified. [`Stream::free`] or [`Runtime::free`](crate::Runtime::free)
    /// frees it.
    ///
    /// It waits only if memory has run out, and then for work that may free some.
    pub fn allocate(&self, stream: &Stream, bytes: usize) -> Result<GpuAddress> {
        let (ledger, bytes) = (&self.0.ledger, bytes.max(1));
        self.device().same_runtime(stream.device())?;
        self.runtime().check()?;
        stream.check_capture()?;
        if ledger.options.imported {
            return Err(Error::Invalid("an imported pool cannot allocate"));
        }
        let mut state = ledger.state.lock();
        let Some(fit) = state.store.capacity_for(bytes).map(Fit) else {
            return Err(Error::OutOfMemory { bytes });
        };
        if let Some(freed) = state.freed.take_own(stream.id(), bytes, fit) {
            return Ok(state.hand_out(freed.block, bytes, true));
        }
        drop(state);
        let block = self.find_elsewhere(stream, fit).map_err(|error| match error {
            Error::OutOfMemory { .. } => Error::OutOfMemory { bytes },
            error => error,
        })?;
        Ok(ledger.update(self.runtime(), |state| state.hand_out(block, bytes, false)))
    }

    #[inline(never)]
    fn find_elsewhere(&self, stream: &Stream, fit: Fit) -> Result<Block> {
        let (ledger, runtime, policy) = (&self.0.ledger, self.runtime(), self.policy());
        if policy.follow_events {
            let fronts = ledger.state.lock().freed.fronts();
            let mut followed = fronts.into_iter().filter_map(|front| stream.followed(front));
            if let Some(freed) = followed.find_map(|it| ledger.state.lock().freed.take_by(it, fit))
            {
                return Ok(freed.block);
            }
        }
        if policy.opportunistic {
            ledger.reclaim(runtime, Look::AndMark);
        }
        let is_driver_short = match self.take_from_store(fit) {
            Ok(Some(block)) => return Ok(block),
            Ok(None) => false,
            Err(Error::OutOfMemory { .. }) => true,
            Err(error) => return Err(error),
        };
        if policy.internal_dependencies
            && let Some(block) = self.take_and_follow(stream, fit)?
        {
            return Ok(block);
        }

        let backs = ledger.state.lock().freed.backs();
        for point in backs {
            self.follow(point, |event| runtime.wait_for(&event.marker().signal))?;
        }
        ledger.reclaim(runtime, Look::AtMarkers);
        if is_driver_short {
            // As for any allocation (B35): work in flight holds scratch, and other pools' blocks.
            self.device().synchronize()?;
        }
        self.take_from_store(fit)?.ok_or(Error::OutOfMemory { bytes: fit.0 as usize })
    }

    /// Gives none if the pool is at its own limit.
    fn take_from_store(&self, fit: Fit) -> Result<Option<Block>> {
        let (gpu, kind) = (self.device().gpu()?, self.device().local_placement()?.data());
        let take = || self.0.ledger.state.lock().store.take(gpu, kind, fit);
        self.runtime().under_pressure(fit.0 as usize, take)
    }

    /// Takes any stream's freed block, and makes `stream` wait for that free.
    fn take_and_follow(&self, stream: &Stream, fit: Fit) -> Result<Option<Block>> {
        let ledger = &self.0.ledger;
        let Some(freed) = ledger.state.lock().freed.take_any(fit) else { return Ok(None) };
        let put_back = |_: &Error| ledger.update(self.runtime(), |state| state.freed.insert(freed));
        self.follow(freed.point, |event| stream.wait(event)).inspect_err(put_back)?;
        Ok(Some(freed.block))
    }

    fn follow(&self, point: Point, wait: impl FnOnce(&crate::Event) -> Result<()>) -> Result<()> {
        point.event(self.runtime())?.as_ref().map_or(Ok(()), wait)
    }
}
