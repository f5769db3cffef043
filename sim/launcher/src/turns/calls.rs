//! The system calls that virtual time serves: clocks, sleeps and futexes.

use super::thread::Sleep;
use crate::{caller::Caller, seccomp::Notification};
use kfd::Errno;
use libc::*;
use std::time::Duration;
use zerocopy::IntoBytes;

/// The calls that end a turn, besides those that always come to us.
pub const CALLS: &[i64] = &[
    SYS_clock_gettime,
    SYS_gettimeofday,
    SYS_time,
    SYS_nanosleep,
    SYS_clock_nanosleep,
    SYS_sched_yield,
    SYS_futex,
    SYS_futex_waitv,
    // The first that glibc makes in a new thread or process, which so waits for its turn.
    SYS_set_robust_list,
    SYS_clone,
    SYS_clone3,
    SYS_fork,
    SYS_vfork,
    SYS_execve,
    SYS_execveat,
    SYS_exit,
    SYS_exit_group,
    SYS_kill,
    SYS_tkill,
    SYS_tgkill,
];

/// The date when the machine boots: the start of 2026.
const BOOT_DATE: Duration = Duration::from_secs(1_767_225_600);
/// Longer than the kernel's clock can count (linux: KTIME_MAX).
const FOREVER: Duration = Duration::from_nanos(i64::MAX as u64);

#[derive(Clone, Copy)]
pub struct Futex {
    pub address: u64,
    pub bitset: u32,
    /// Whether other processes may be using it, at other addresses.
    pub shared: bool,
}

pub enum Request {
    /// It has been served, and returns this.
    Done(i64),
    Sleep {
        sleep: Sleep,
        deadline: Option<Duration>,
    },
    Wake {
        futex: Futex,
        count: usize,
    },
    /// The kernel serves it, and all who sleep here on its futexes wake, which is always allowed.
    OtherFutex([Futex; 2]),
    /// It may start, end or signal a thread.
    Stirs,
    NotTime,
}

impl Request {
    #[expect(non_upper_case_globals, reason = "libc's names")]
    pub fn decode(call: &Notification, now: Duration) -> Result<Self, Errno> {
        let (caller, [a, b, c, d, ..]) = (Caller(call.thread), call.arguments);
        let put = |address: u64, words: &[u64]| match address {
            0 => Ok(()),
            _ => caller.write(address, words.as_bytes()),
        };
        let date = BOOT_DATE + now;
        Ok(match call.number {
            SYS_clock_gettime if let Some(origin) = origin_of(a as clockid_t) => {
                put_time(caller, b, origin + now).map(|()| Self::Done(0))?
            }
            SYS_gettimeofday => {
                put(a, &[date.as_secs(), date.subsec_micros().into()])?;
                put(b, &[0]).map(|()| Self::Done(0))?
            }
            SYS_time => put(a, &[date.as_secs()]).map(|()| Self::Done(date.as_secs() as i64))?,
            SYS_nanosleep => sleep(now + get_time(caller, a)?, b),
            SYS_clock_nanosleep if let Some(origin) = origin_of(a as clockid_t) => {
                match b as c_int & TIMER_ABSTIME {
                    0 => sleep(now + get_time(caller, c)?, d),
                    _ => sleep(get_time(caller, c)?.saturating_sub(origin), 0),
                }
            }
            SYS_sched_yield => Self::Done(0),
            SYS_futex => futex(call, now)?,
            // Its callers fall back on `futex`, as they must before Linux 5.16.
            SYS_futex_waitv => return Err(Errno(ENOSYS)),
            SYS_clone | SYS_clone3 | SYS_fork | SYS_vfork | SYS_execve | SYS_execveat
            | SYS_exit | SYS_exit_group | SYS_kill | SYS_tkill | SYS_tgkill => Self::Stirs,
            _ => Self::NotTime,
        })
    }
}

/// What a clock reads at boot. Those that count CPU time stay real.
fn origin_of(clock: clockid_t) -> Option<Duration> {
    match clock {
        CLOCK_REALTIME | CLOCK_REALTIME_COARSE | CLOCK_TAI => Some(BOOT_DATE),
        CLOCK_MONOTONIC | CLOCK_MONOTONIC_RAW | CLOCK_MONOTONIC_COARSE | CLOCK_BOOTTIME => {
            Some(Duration::ZERO)
        }
        _ => None,
    }
}

fn sleep(end: Duration, remainder: u64) -> Request {
    Request::Sleep { sleep: Sleep::Time { end, remainder }, deadline: unless_never(end) }
}

fn unless_never(time: Duration) -> Option<Duration> {
    // An absolute time has had the date taken off.
    Some(time).filter(|&time| time < FOREVER - BOOT_DATE)
}

fn futex(call: &Notification, now: Duration) -> Result<Request, Errno> {
    let (caller, [address, flags, value, timeout, other, bitset]) =
        (Caller(call.thread), call.arguments);
    let (flags, value) = (flags as c_int, value as u32);
    let operation = flags & FUTEX_CMD_MASK;
    let has_bitset = matches!(operation, FUTEX_WAIT_BITSET | FUTEX_WAKE_BITSET);
    let bitset = if has_bitset { bitset as u32 } else { u32::MAX };
    let futex = Futex { address, bitset, shared: flags & FUTEX_PRIVATE_FLAG == 0 };
    if bitset == 0 || !address.is_multiple_of(4) {
        return Err(Errno::EINVAL);
    }
    match operation {
        FUTEX_WAIT | FUTEX_WAIT_BITSET => {
            let time = (timeout != 0).then(|| get_time(caller, timeout)).transpose()?;
            let end = time.map(|time| match (operation, flags & FUTEX_CLOCK_REALTIME) {
                (FUTEX_WAIT, _) => now + time,
                (_, 0) => time,
                _ => time.saturating_sub(BOOT_DATE),
            });
            if futex.value(caller)? != value {
                return Err(Errno(EAGAIN));
            }
            let sleep = Sleep::Futex { futex, expected: value };
            Ok(Request::Sleep { sleep, deadline: end.and_then(unless_never) })
        }
        FUTEX_WAKE | FUTEX_WAKE_BITSET => {
            Ok(Request::Wake { futex, count: (value as i32).max(1) as usize })
        }
        _ => Ok(Request::OtherFutex([futex, Futex { address: other, ..futex }])),
    }
}

impl Futex {
    pub fn value(self, caller: Caller) -> Result<u32, Errno> {
        let mut value = 0u32;
        caller.read(self.address, value.as_mut_bytes()).map(|()| value)
    }
}

fn get_time(caller: Caller, address: u64) -> Result<Duration, Errno> {
    let mut time = [0i64; 2];
    caller.read(address, time.as_mut_bytes())?;
    match time {
        [seconds @ 0..=i64::MAX, nanoseconds @ 0..1_000_000_000] => {
            Ok(Duration::new(seconds as u64, nanoseconds as u32).min(FOREVER))
        }
        _ => Err(Errno::EINVAL),
    }
}

pub fn put_time(caller: Caller, address: u64, time: Duration) -> Result<(), Errno> {
    caller.write(address, [time.as_secs(), time.subsec_nanos().into()].as_bytes())
}
