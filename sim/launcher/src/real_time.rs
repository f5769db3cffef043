//! The loop that answers calls as they come, while the program and the GPUs run freely.

use crate::caller::Caller;
use crate::seccomp::{Notification, Received};
use crate::server::{PATROL, Served, Server};
use sim_device::{Machine, Wait};
use std::time::Instant;

/// A thread that sleeps in the driver.
struct Sleeper {
    call: Notification,
    wait: Wait,
    deadline: Option<Instant>,
}

/// Answers calls until no filtered thread is left.
pub fn serve(mut server: Server, observe: &mut impl FnMut(&Machine)) {
    let (listener, mut sleepers) = (server.listener.clone(), Vec::<Sleeper>::new());
    let mut last_patrol = Instant::now();
    loop {
        let patrol = (server.has_users() || !sleepers.is_empty()).then(|| last_patrol + PATROL);
        let deadline = sleepers.iter().filter_map(|sleeper| sleeper.deadline).chain(patrol).min();
        let received = match deadline.map(|time| time.saturating_duration_since(Instant::now())) {
            Some(timeout) if timeout.is_zero() => Received::Nothing,
            timeout => listener.receive(timeout),
        };
        // A dead sleeper would keep its process's memory, which this call may be asking for.
        sleepers.retain(|sleeper| listener.is_waiting(&sleeper.call));
        match received {
            Received::Call(call) => match server.serve(call) {
                Served::Answer(answer) => listener.answer(&call, answer),
                Served::Sleeps(wait) => {
                    let deadline = wait.remaining().map(|time| Instant::now() + time);
                    sleepers.push(Sleeper { call, wait, deadline });
                }
                Served::ComesAgain => {}
            },
            Received::Nothing => sleepers.retain(|Sleeper { call, wait, .. }| {
                wait.poll().map(|result| listener.answer(call, result.into())).is_none()
            }),
            Received::End => return,
        }
        if last_patrol.elapsed() >= PATROL {
            last_patrol = Instant::now();
            server.forget_the_dead();
            let is_signalled = |sleeper: &mut Sleeper| Caller(sleeper.call.thread).is_signalled();
            for Sleeper { call, wait, .. } in sleepers.extract_if(.., is_signalled) {
                listener.answer(&call, wait.interrupt().into());
            }
            observe(server.machine);
        }
    }
}
