//! One of the program's threads: what it waits for, or what it does out of our sight.

use super::calls::{Futex, put_time};
use crate::caller::Caller;
use crate::seccomp::{Answer, Notification};
use kfd::Errno;
use sim_device::{Wait, timing};
use std::fs;
use std::time::Duration;

/// The CPU time after which a turn is taken for a spin on something that cannot change meanwhile.
pub const LONGEST_TURN: Duration = Duration::from_secs(2);
/// The unit of times in /proc (linux: USER_HZ).
const TICK: Duration = Duration::from_millis(10);

pub struct Thread {
    pub id: Caller,
    pub process: u32,
    pub state: State,
    /// When it made its last call. A futex wakes those first that have slept longest.
    pub last_call: Duration,
    /// Whether it has ever outstayed its turn, and so is not waited for again.
    pub spins: bool,
}

pub enum State {
    /// It has the turn. `since` is its CPU time when we first looked.
    Running {
        since: Option<Duration>,
    },
    /// It has been killed, and is waited for like one that runs.
    Dying,
    /// It has outstayed its turn, and runs beside the others.
    Spinning,
    /// It sleeps in the kernel. `on_kin` says that only a child or a signal ends that.
    Away {
        on_kin: bool,
    },
    Asking {
        call: Notification,
        due: Duration,
    },
    Sleeping {
        call: Notification,
        sleep: Sleep,
        deadline: Option<Duration>,
    },
    Answered {
        call: Notification,
        answer: Answer,
        due: Duration,
    },
}

pub enum Sleep {
    /// `remainder` is where to say how much was left, or 0.
    Time {
        end: Duration,
        remainder: u64,
    },
    Futex {
        futex: Futex,
        expected: u32,
    },
    Driver(Wait),
}

impl State {
    pub const RUNNING: Self = Self::Running { since: None };

    pub fn woken(call: Notification, result: Result<(), Errno>, now: Duration) -> Self {
        Self::Answered { call, answer: result.into(), due: now + timing::WAKE_UP }
    }
}

impl Sleep {
    pub fn time_out(self) -> Result<(), Errno> {
        match self {
            Self::Time { .. } => Ok(()),
            Self::Futex { .. } => Err(Errno(libc::ETIMEDOUT)),
            Self::Driver(wait) => wait.poll().unwrap_or_else(|| wait.interrupt()),
        }
    }

    fn interrupt(self, caller: Caller, now: Duration) -> Result<(), Errno> {
        match self {
            Self::Time { end, remainder: remainder @ 1.. } => {
                put_time(caller, remainder, end.saturating_sub(now)).and(Err(Errno::EINTR))
            }
            Self::Time { .. } | Self::Futex { .. } => Err(Errno::EINTR),
            Self::Driver(wait) => wait.interrupt(),
        }
    }
}

impl Thread {
    /// `None` if it has ended.
    pub fn find(id: Caller) -> Option<Self> {
        let (process, state) = (id.process().ok()?, State::RUNNING);
        Stat::of(id).map(|_| Self { id, process, state, last_call: Duration::ZERO, spins: false })
    }

    /// The call in which it waits for us.
    pub fn call(&self) -> Option<&Notification> {
        match &self.state {
            State::Asking { call, .. }
            | State::Sleeping { call, .. }
            | State::Answered { call, .. } => Some(call),
            _ => None,
        }
    }

    pub fn due(&self) -> Option<Duration> {
        match self.state {
            State::Asking { due, .. } | State::Answered { due, .. } => Some(due),
            State::Sleeping { deadline, .. } => deadline,
            _ => None,
        }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.state, State::Running { .. } | State::Dying)
    }

    /// Whether it can act without a call or a signal that we would see first.
    pub fn is_at_large(&self) -> bool {
        matches!(self.state, State::Spinning | State::Away { on_kin: false })
    }

    pub fn poll_driver(&mut self, now: Duration) {
        if let State::Sleeping { call, sleep: Sleep::Driver(wait), .. } = &self.state
            && let Some(result) = wait.poll()
        {
            self.state = State::woken(*call, result, now);
        }
    }

    /// Whether a process's wake-up reaches it. Another process's address means nothing here, so
    /// that wakes every sleeper on a shared futex that has changed.
    pub fn is_woken_by(&self, process: u32, woken: Futex) -> bool {
        let State::Sleeping { sleep: Sleep::Futex { futex, .. }, .. } = self.state else {
            return false;
        };
        futex.bitset & woken.bitset != 0
            && match process == self.process {
                true => futex.address == woken.address,
                false => futex.shared && woken.shared && self.futex_has_changed(),
            }
    }

    pub fn futex_has_changed(&self) -> bool {
        matches!(self.state, State::Sleeping { sleep: Sleep::Futex { futex, expected }, .. }
            if futex.value(self.id) != Ok(expected))
    }

    pub fn wake(&mut self, now: Duration) {
        if let State::Sleeping { call, .. } = self.state {
            self.state = State::woken(call, Ok(()), now);
        }
    }

    pub fn interrupt_if_signalled(&mut self, now: Duration) {
        if matches!(self.state, State::Sleeping { .. })
            && self.id.is_signalled()
            && let State::Sleeping { call, sleep, .. } =
                std::mem::replace(&mut self.state, State::RUNNING)
        {
            self.state = State::woken(call, sleep.interrupt(self.id, now), now);
        }
    }

    /// Finds out what a thread does that is in no call of ours. Returns whether it still lives.
    pub fn inspect(&mut self) -> bool {
        use libc::*;
        const FORKS: [i64; 3] = [SYS_vfork, SYS_clone, SYS_clone3];
        const ON_KIN: [i64; 5] =
            [SYS_wait4, SYS_waitid, SYS_pause, SYS_rt_sigsuspend, SYS_rt_sigtimedwait];
        let Some(Stat { state, cpu_time }) = Stat::of(self.id) else { return false };
        let is_in = |calls: &[i64]| {
            let text = fs::read_to_string(self.id.proc("syscall")).unwrap_or_default();
            text.split(' ').next().and_then(|n| n.parse().ok()).is_some_and(|n| calls.contains(&n))
        };
        self.state = match (state, &self.state) {
            (_, State::Dying) => State::Dying,
            (b'S' | b'T' | b't', _) => State::Away { on_kin: is_in(&ON_KIN) },
            // Any other uninterruptible sleep, such as for a disk, ends by itself.
            (b'D', _) if is_in(&FORKS) && self.has_vforked() => State::Away { on_kin: true },
            _ if self.spins => State::Spinning,
            (_, &State::Running { since: Some(since) }) if cpu_time >= since + LONGEST_TURN => {
                self.spins = true;
                State::Spinning
            }
            (_, &State::Running { since }) => State::Running { since: since.or(Some(cpu_time)) },
            _ => State::Running { since: Some(cpu_time) },
        };
        true
    }

    /// A fork that merely waits for a lock has no child yet that shares its memory.
    fn has_vforked(&self) -> bool {
        let maps = |thread: Caller| fs::read(thread.proc("maps")).ok();
        self.id.children().into_iter().any(|child| maps(child) == maps(self.id))
    }
}

struct Stat {
    state: u8,
    cpu_time: Duration,
}

impl Stat {
    /// `None` if the thread has ended.
    fn of(thread: Caller) -> Option<Self> {
        let text = fs::read(thread.proc(&format!("task/{}/stat", thread.0))).ok()?;
        // The thread's name, in brackets, is any bytes.
        let after_name = str::from_utf8(text.rsplit(|&byte| byte == b')').next()?).ok()?;
        let fields: Vec<_> = after_name.split_whitespace().collect();
        let ticks = |index: usize| fields.get(index)?.parse::<u32>().ok();
        let state = fields.first()?.bytes().next().filter(|state| !b"ZX".contains(state))?;
        Some(Self { state, cpu_time: TICK * ticks(11)? + TICK * ticks(12)? })
    }
}
