//! Stands in for a program: passes signals on to it, and waits for it and all that it starts.

use crate::{Error, caller::Caller};
use rustix::process::{self, Pid, Signal, WaitOptions};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{io, mem, ptr};

const PASSED_ON: [Signal; 7] = [
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::USR1,
    Signal::USR2,
    Signal::ALARM,
];

/// How long the processes that a program leaves behind can delay our end unexplained.
const SILENT_WAIT: Duration = Duration::from_secs(2);

/// Runs programs in such a way that this process can clean up after them.
///
/// It takes over the process's signals and children, so make it before any thread starts.
pub struct Supervisor {
    taken: libc::sigset_t,
    blocked_before: libc::sigset_t,
}

impl Supervisor {
    /// Blocks the signals that will be passed on. Handlers would instead undo `nohup`, since only
    /// an ignored signal stays ignored in the program.
    pub fn take_signals() -> Self {
        // SAFETY: a zeroed set is empty, and the calls only touch the sets given to them.
        unsafe {
            let mut this: Self = mem::zeroed();
            for signal in PASSED_ON.into_iter().chain([Signal::CHILD]) {
                libc::sigaddset(&mut this.taken, signal.as_raw());
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &this.taken, &mut this.blocked_before);
            // If SIGCHLD came to us ignored, the kernel would discard the exit status.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            this
        }
    }

    /// Runs a program until it and all its descendants have ended, and returns its status.
    pub fn run(&self, mut command: Command) -> Result<ExitStatus, Error> {
        // Orphans stay our descendants, whose memory Yama lets us read.
        process::set_child_subreaper(Some(process::getpid())).map_err(io::Error::from)?;
        let mask = self.blocked_before;
        // SAFETY: both calls are plain system calls, which are safe after a fork.
        unsafe {
            command.pre_exec(move || {
                libc::pthread_sigmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
                Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?)
            });
        }
        let child = command
            .spawn()
            .map_err(|source| Error::Start { program: command.get_program().into(), source })?;
        let program = Pid::from_child(&child);

        let status = loop {
            match process::wait(WaitOptions::NOHANG).map_err(io::Error::from)? {
                // The program stops for us while it starts an agent.
                Some((pid, status)) if pid == program && !status.stopped() => break status,
                Some(_) => {}
                None => {
                    if let Some((signal, Sender::Other)) = self.next_signal(None) {
                        send([program], signal);
                    }
                }
            }
        };
        self.outlast_orphans();
        Ok(ExitStatus::from_raw(status.as_raw()))
    }

    /// Without us they would lose their GPUs, their library and even `open`.
    fn outlast_orphans(&self) {
        let mut explain_at = Some(Instant::now() + SILENT_WAIT);
        while let Ok(ended) = process::wait(WaitOptions::NOHANG) {
            if ended.is_some() {
                continue;
            }
            if explain_at.take_if(|time| Instant::now() >= *time).is_some() {
                let ids: Vec<_> = children().iter().map(Pid::to_string).collect();
                eprintln!("bellpull: waiting for what the program left running: {}", ids.join(" "));
            }
            if let Some((signal, _)) = self.next_signal(explain_at) {
                send(children(), signal);
            }
        }
    }

    /// Sleeps until a signal comes, and returns it if it is one to pass on.
    fn next_signal(&self, deadline: Option<Instant>) -> Option<(Signal, Sender)> {
        let timeout =
            deadline.map(|time| time.saturating_duration_since(Instant::now())).map(|time| {
                libc::timespec {
                    tv_sec: time.as_secs() as i64,
                    tv_nsec: time.subsec_nanos().into(),
                }
            });
        // SAFETY: `siginfo_t` is plain data, which the call fills in. Linux takes a null timeout.
        let (number, info) = unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
            (libc::sigtimedwait(&self.taken, &mut info, timeout), info)
        };
        let signal = PASSED_ON.into_iter().find(|signal| signal.as_raw() == number)?;
        let typed =
            info.si_code == libc::SI_KERNEL && [Signal::INT, Signal::QUIT].contains(&signal);
        Some((signal, if typed { Sender::Terminal } else { Sender::Other }))
    }
}

enum Sender {
    /// It signals the whole foreground group, so the program has had this one already.
    Terminal,
    Other,
}

fn send(processes: impl IntoIterator<Item = Pid>, signal: Signal) {
    for pid in processes {
        _ = process::kill_process(pid, signal);
    }
}

/// The processes that a program left running.
fn children() -> Vec<Pid> {
    let children = Caller(std::process::id()).children();
    children.into_iter().filter_map(|child| Pid::from_raw(child.0 as i32)).collect()
}

/// Ends this process as a program ended: with its exit code, or killed by its signal.
pub fn exit_like(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // The program has left its own core dump, which ours would overwrite.
        _ = process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable);
        // SAFETY: the calls take plain values and an empty set.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::pthread_sigmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut());
            libc::raise(signal);
        }
    }
    // The first process of a container survives its own signal, and reports it as a shell does.
    std::process::exit(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
}
