//! Copies by an engine, under the gate.
//!
//! The engine is given the copy at once, behind a poll of a signal. The packet that completes that
//! signal is what a policy holds, and the packet that waits for the copy gives its end.

use super::{Job, supervisor::Supervisor};
use crate::{Result, Stream, copy::Transfer, queue::sdma, stream::Turn};

impl Supervisor {
    /// # Safety
    ///
    /// As for [`Gate::copy`](super::Gate::copy).
    pub(super) unsafe fn hand_to_engine(
        &self,
        stream: &Stream,
        turn: &mut Turn,
        copy: &Transfer,
    ) -> Result<bool> {
        let device = stream.device();
        // Such an engine cannot be trusted to poll, so only a kernel's copy can be held there.
        let can_poll = !device.generation().sdma_only_uploads;
        let port = turn.state.ring.port().filter(|_| can_poll || !self.has_policy());
        let Some(port) = port else { return Ok(false) };
        let (reached, word) = {
            let state = &mut *self.begin();
            state.finish();
            let (station, lane) = state.locate(port.queue);
            let signal = state.stations[station].lanes[lane].arm(0);
            (signal.handle(), signal.value_address())
        };

        let job = sdma::Job { copy, after: can_poll.then_some(word), queue: turn.queue_id() };
        let mut engines = device.activate()?.copy_engines.lock();
        // SAFETY: the caller vouches for the ranges, and the signal lasts as long as the ring.
        let Some(copied) = (unsafe { engines.submit(device, &job) })? else { return Ok(false) };
        let job = Job { transfer: Some(copy), engine: engines.ring_of(&copied), ..Job::on(stream) };
        drop(engines);
        // SAFETY: the ring has room, and keeps the copy's signal.
        unsafe { turn.state.ring.push_handover(reached, copied.handle(), job) };
        turn.state.ring.retain(copied);
        Ok(true)
    }
}
