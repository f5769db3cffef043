//! Moving a stream to the queue that a scheduling policy chooses.

use super::Turn;
use crate::{
    Result, Stream,
    queue::{Held, Lease, Need, Purpose},
    schedule::QueueId,
};

impl Stream {
    /// Whether any ordinary queue would serve it.
    pub(crate) fn can_relocate(&self) -> bool {
        matches!(self.inner.purpose, Purpose::Stream(_))
    }

    /// Has its later work go to a queue, or with none given to an idle one, after its earlier work.
    /// It stays if that queue cannot be had.
    pub(crate) fn relocate(&self, to: Option<QueueId>) -> Result<()> {
        let (device, inner) = (&self.device, &*self.inner);
        let is_chosen = |held: &Held| held.1.ring.port().is_some_and(|port| Some(port.queue) == to);
        let mut stream = inner.state.lock();
        self.check_capture()?;
        let earlier = match stream.lease.lock(device) {
            Some(held) if is_chosen(&held) => return Ok(()),
            Some((_, mut queue)) => queue.ring.covering(device, stream.end)?,
            None => None,
        };
        let found = match to {
            None => device.activate()?.queues.lend_unshared(device, &inner.purpose)?,
            Some(_) => device.queues().map(|queue| (queue, queue.state.lock())).find(is_chosen),
        };
        let Some(mut held) = found else { return Ok(()) };
        if held.1.is_blocked() || !matches!(held.1.purpose, Purpose::Stream(_)) {
            return Ok(());
        }
        (stream.lease, stream.end) = (Lease::of(&held), 0);
        stream.waits.extend(earlier);
        // So that the stream's end is never seen to go back. A full ring leaves it to the next turn.
        Turn::new(inner, stream, held).prepare(device, Need::packets(0)).map(drop)
    }
}
