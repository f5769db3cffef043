//! A stream's turn at a hardware queue: how every piece of work is published.

use super::{Inner, State};
use crate::{
    Device, Result, Stream,
    queue::{ComputeQueue, Full, Held, Lease, Need, QueueState},
};
use kfd::MutexGuard;

/// A stream and its queue, both locked. What is published meanwhile becomes the stream's work.
pub(crate) struct Turn<'a> {
    pub queue: &'a ComputeQueue,
    pub state: MutexGuard<'a, QueueState>,
    stream: MutexGuard<'a, State>,
    inner: &'a Inner,
    /// The queue's position at first, or none if the stream's end moves in any case.
    start: Option<u64>,
}

impl<'a> Turn<'a> {
    pub(super) fn new(
        inner: &'a Inner,
        stream: MutexGuard<'a, State>,
        (queue, state): Held<'a>,
    ) -> Self {
        // A wait for a marker of the same queue needs no packet, but the stream ends after it.
        let follows = stream.waits.iter().any(|marker| !marker.signal.is_done());
        Self { queue, start: (!follows).then(|| state.ring.position()), state, stream, inner }
    }

    /// Publishes the stream's waits, and makes room for `need`.
    pub(super) fn prepare(&mut self, device: &Device, need: Need) -> Result<Option<Full>> {
        self.state.ring.prepare(device, &mut self.stream.waits, need)
    }

    /// Tells the queue from the device's others.
    pub fn queue_id(&self) -> usize {
        core::ptr::from_ref(self.queue).addr()
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if Some(self.state.ring.position()) != self.start {
            self.inner.note_work(&mut self.stream, &mut self.state);
        }
    }
}

/// A queue whose rings are full.
pub(super) struct NoRoom<'a> {
    device: &'a Device,
    queue: &'a ComputeQueue,
    full: Full,
}

impl NoRoom<'_> {
    /// Waits until they may have room.
    pub fn wait(self) -> Result<()> {
        self.queue.wait_for_room(self.device, self.full)
    }
}

impl Inner {
    #[inline(always)]
    pub(super) fn note_work(&self, stream: &mut State, queue: &mut QueueState) {
        let class = self.class;
        stream.end = queue.ring.position();
        queue.class_end[class as usize] = stream.end;
        self.activity.note(class);
    }
}

impl Stream {
    /// Calls `write` once the stream has a queue, the waits that come first are published, and the
    /// rings have room for `need`.
    pub(crate) fn submit<R>(
        &self,
        need: Need,
        write: impl FnOnce(&mut Turn) -> Result<R>,
    ) -> Result<R> {
        write(&mut self.turn(need)?)
    }

    /// No lock is held while the rings are full.
    pub(crate) fn turn(&self, need: Need) -> Result<Turn<'_>> {
        loop {
            match self.try_turn(need)? {
                Ok(turn) => return Ok(turn),
                Err(no_room) => no_room.wait()?,
            }
        }
    }

    /// The same, for a caller that has a lock to let go of before it waits.
    #[inline(always)]
    pub(super) fn try_turn(
        &self,
        need: Need,
    ) -> Result<core::result::Result<Turn<'_>, NoRoom<'_>>> {
        let (device, inner) = (&self.device, &*self.inner);
        device.runtime().check()?;
        let mut stream = self.inner.state.lock();
        self.check_capture()?;
        let State { seen_activity, waits, .. } = &mut *stream;
        inner.activity.gather(device, inner.class, seen_activity, waits)?;
        let held = match stream.lease.lock(device) {
            Some(held) if held.1.blocked_until <= stream.end => held,
            held => self.change_queue(&mut stream, held)?,
        };
        let (queue, mut turn) = (held.0, Turn::new(inner, stream, held));
        Ok(turn.prepare(device, need)?.map_or(Ok(turn), |full| Err(NoRoom { device, queue, full })))
    }

    /// Gets a queue for a stream that has none, or that shares one which another stream has blocked:
    /// that stream may be waiting for this one's next work.
    #[cold]
    fn change_queue<'a>(&'a self, state: &mut State, held: Option<Held<'a>>) -> Result<Held<'a>> {
        if let Some((queue, mut locked)) = held {
            if !locked.is_blocked() {
                return Ok((queue, locked));
            }
            state.waits.extend(locked.ring.covering(&self.device, state.end)?);
        }
        let held = self.device.activate()?.queues.lend(&self.device, &self.inner.purpose)?;
        (state.lease, state.end) = (Lease::of(&held), 0);
        Ok(held)
    }
}
