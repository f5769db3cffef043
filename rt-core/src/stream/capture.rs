//! The mark on a stream whose work a caller records instead of running.
//!
//! A marked stream hides its lease, so a steady launch finds no queue and needs no check of its own.

use super::{Class, Inner};
use crate::{Error, Result, Stream, queue::Lease};
use alloc::sync::Arc;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::*};

/// The part that is read without the stream's lock.
#[derive(Default)]
pub(super) struct Mark {
    is_set: AtomicBool,
    /// The marked streams that this one follows, and itself if it is marked.
    holds: AtomicU32,
    refusals: AtomicU64,
}

/// Keeps a stream from all work.
struct Hold {
    stream: Arc<Inner>,
    refusals_before: u64,
}

/// What a marked stream must undo.
pub(super) struct Marked {
    refusals_before: u64,
    null_stream: Option<Hold>,
}

impl Inner {
    fn hold(&self) -> u64 {
        let state = &mut *self.state.lock();
        if self.mark.holds.fetch_add(1, Relaxed) == 0 {
            state.hidden_lease = core::mem::replace(&mut state.lease, Lease::NONE);
        }
        self.mark.refusals.load(Relaxed)
    }

    fn let_go(&self) {
        let state = &mut *self.state.lock();
        if self.mark.holds.fetch_sub(1, Relaxed) == 1 {
            state.lease = core::mem::replace(&mut state.hidden_lease, Lease::NONE);
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.stream.let_go();
    }
}

impl Stream {
    /// Marks the stream as one whose work the caller records, for a [`Graph`](crate::graph::Graph)
    /// say, or takes the mark off.
    ///
    /// Meanwhile [`try_launch`](Self::try_launch) returns false, and any other work, wait or query
    /// fails with [`Error::Capturing`]. If the stream is blocking, the same on its device's null stream
    /// fails with [`Error::CapturingImplicitly`]. Earlier work goes on.
    pub fn set_capturing(&self, is_capturing: bool) {
        let inner = &*self.inner;
        let marked = &mut *inner.marked.lock();
        if is_capturing && marked.is_none() {
            inner.mark.is_set.store(true, Release);
            let null_stream = (inner.class == Class::Blocking).then(|| {
                let stream = self.device.null_stream().inner;
                Hold { refusals_before: stream.hold(), stream }
            });
            *marked = Some(Marked { refusals_before: inner.hold(), null_stream });
        } else if !is_capturing && marked.take().is_some() {
            inner.let_go();
            inner.mark.is_set.store(false, Release);
        }
    }

    /// Whether it has the [mark](Self::set_capturing).
    #[inline]
    pub fn is_capturing(&self) -> bool {
        self.inner.mark.is_set.load(Acquire)
    }

    /// Whether this is a null stream, and a blocking stream of its device has the mark.
    pub fn follows_capture(&self) -> bool {
        self.inner.class == Class::Null
            && self.inner.mark.holds.load(Relaxed) > u32::from(self.is_capturing())
    }

    /// Whether its mark has refused anything, here or on the null stream, since it was set.
    pub fn capture_was_disturbed(&self) -> bool {
        let has_refused = |stream: &Inner, before| stream.mark.refusals.load(Relaxed) != before;
        self.inner.marked.lock().as_ref().is_some_and(|Marked { refusals_before, null_stream }| {
            has_refused(&self.inner, *refusals_before)
                || null_stream.iter().any(|hold| has_refused(&hold.stream, hold.refusals_before))
        })
    }

    /// Refuses work if a mark forbids it. The answer holds for as long as the stream is locked.
    pub(crate) fn check_capture(&self) -> Result<()> {
        if self.inner.mark.holds.load(Relaxed) == 0 {
            return Ok(());
        }
        self.inner.mark.refusals.fetch_add(1, Relaxed);
        Err(if self.is_capturing() { Error::Capturing } else { Error::CapturingImplicitly })
    }
}
