//! Host functions in a stream.
//!
//! A marker tells the host that the stream has got there, and a barrier packet holds the queue until
//! the function has returned.

use crate::{Chore, Device, Result, Runtime, Stream, queue::Need, signal::Signal};
use alloc::{boxed::Box, sync::Arc};

pub(crate) struct Callback {
    reached: Arc<Signal>,
    resume: Arc<Signal>,
    function: Box<dyn FnOnce(Result<()>, Hold) + Send>,
}

/// Keeps back a stream's later work until it is dropped. See [`Stream::hold`].
pub struct Hold {
    resume: Arc<Signal>,
    runtime: Runtime,
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.resume.complete();
        self.runtime.flush_scheduling();
    }
}

impl Stream {
    /// Calls `function` once the work so far has finished, and holds later work until it returns.
    /// If a GPU fails first, the function is given the error.
    ///
    /// It runs in [`Runtime::work`] or [`Runtime::poll`], never inside another call's wait; so with
    /// no [`spawn`](crate::Options::spawn), poll rather than wait. It must not wait for a GPU itself.
    pub fn call(&self, function: impl FnOnce(Result<()>) + Send + 'static) -> Result<()> {
        self.hold(move |status, _hold| function(status))
    }

    /// [`call`](Self::call), for a function that may leave the stream held and return, so that a
    /// long wait keeps no other stream's functions back.
    pub fn hold(&self, function: impl FnOnce(Result<()>, Hold) + Send + 'static) -> Result<()> {
        let device = self.device();
        device.runtime().require(Chore::Callbacks)?;
        let reached = Arc::new(Signal::new(device, device.system()?.callback_wake()?)?);
        let resume = Arc::new(Signal::new(device, None)?);
        let callback = Callback {
            reached: reached.clone(),
            resume: resume.clone(),
            function: Box::new(function),
        };
        self.submit(Need::packets(3).after_marker(), |turn| {
            // With this behind it, a wait that comes after the function need not ask the GPU.
            let end = turn.state.ring.prepare_marker(device)?;
            turn.state.block(device, 2)?;
            // SAFETY: the ring has room.
            unsafe {
                turn.state.ring.push_pause(reached, resume);
                turn.state.ring.push_marker(&end, None);
            }

            turn.state.callbacks.push_back(callback);
            Ok(())
        })
    }
}

impl Runtime {
    pub(crate) fn callback_is_due(&self) -> bool {
        let is_due = |device: Device| {
            device.queues().any(|queue| {
                queue.state.lock().callbacks.front().is_some_and(|next| next.reached.is_done())
            })
        };
        self.active_devices().any(is_due)
    }

    /// Runs the callbacks that are due, or after a failure all that are left.
    pub(crate) fn run_callbacks(&self) {
        for device in self.active_devices() {
            for queue in device.queues() {
                loop {
                    let status = self.check();
                    let due = queue
                        .state
                        .lock()
                        .callbacks
                        .pop_front_if(|next| status.is_err() || next.reached.is_done());
                    let Some(Callback { resume, function, .. }) = due else { break };
                    function(status, Hold { resume, runtime: self.clone() });
                }
            }
        }
    }
}
