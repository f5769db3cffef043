//! The listener that receives and answers the calls that the filter picks out.

use kfd::Errno;
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

/// linux: include/uapi/linux/seccomp.h
const SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP: u64 = 1;

/// A system call that waits for its answer.
#[derive(Clone, Copy)]
pub struct Notification {
    id: u64,
    pub thread: u32,
    pub number: i64,
    pub arguments: [u64; 6],
}

/// How a system call ends.
pub enum Answer {
    /// The kernel runs it as if nothing had happened.
    NotOurs,
    /// It returns this.
    Return(Result<i64, Errno>),
    /// It returns a new descriptor for this file.
    File { file: OwnedFd, close_on_exec: bool },
}

impl From<Result<(), Errno>> for Answer {
    fn from(result: Result<(), Errno>) -> Self {
        Self::Return(result.map(|()| 0))
    }
}

pub enum Received {
    Call(Notification),
    Nothing,
    /// No filtered thread is left.
    End,
}

pub struct Listener {
    calls: OwnedFd,
    wakes: OwnedFd,
}

impl Listener {
    pub fn new(calls: OwnedFd) -> io::Result<Self> {
        // Hands over on one core, which is several times faster. Linux before 6.6 refuses it.
        // SAFETY: this request takes its flags by value.
        unsafe {
            let request = libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS;
            libc::ioctl(calls.as_raw_fd(), request, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
        }
        Ok(Self { calls, wakes: eventfd(0, EventfdFlags::CLOEXEC)? })
    }

    /// Waits for a call, a [`wake`](Self::wake) or the timeout.
    pub fn receive(&self, timeout: Option<Duration>) -> Received {
        let mut fds = [&self.calls, &self.wakes].map(|fd| PollFd::new(fd, PollFlags::IN));
        _ = poll(&mut fds, timeout.and_then(|time| time.try_into().ok()).as_ref());
        let [calls, wakes] = fds.map(|fd| fd.revents());
        if wakes.contains(PollFlags::IN) {
            _ = rustix::io::read(&self.wakes, &mut [0; size_of::<u64>()]);
            return Received::Nothing;
        }
        if !calls.contains(PollFlags::IN) {
            return if calls.contains(PollFlags::HUP) { Received::End } else { Received::Nothing };
        }
        // SAFETY: the struct holds only integers, and the kernel wants them zero.
        let mut raw: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the request takes this type.
        match unsafe { self.ioctl(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut raw) } {
            Ok(_) => {
                let (number, arguments) = (raw.data.nr.into(), raw.data.args);
                Received::Call(Notification { id: raw.id, thread: raw.pid, number, arguments })
            }
            // A signal has taken the caller away meanwhile.
            Err(_) => Received::Nothing,
        }
    }

    /// Ends the current or the next [`receive`](Self::receive).
    pub fn wake(&self) {
        _ = rustix::io::write(&self.wakes, &1u64.to_ne_bytes());
    }

    /// Whether the caller still waits, so that its thread id has not passed to someone else.
    pub fn is_waiting(&self, call: &Notification) -> bool {
        // SAFETY: the request takes a notification's id.
        unsafe { self.ioctl(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { call.id }) }.is_ok()
    }

    /// Ends a call. Nothing happens if the caller has been killed.
    pub fn answer(&self, call: &Notification, answer: Answer) {
        let mut response = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags: 0 };
        match answer {
            Answer::NotOurs => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Answer::Return(Ok(value)) => response.val = value,
            Answer::Return(Err(errno)) => response.error = -errno.0,
            Answer::File { file, close_on_exec } => {
                let fd = self.add_file(call, file.as_fd(), close_on_exec);
                return self.answer(call, Answer::Return(fd.map(i64::from)));
            }
        }
        // SAFETY: the request takes this type.
        _ = unsafe { self.ioctl(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }

    /// Gives the caller a descriptor for `file`, and returns its number.
    pub fn add_file(
        &self,
        call: &Notification,
        file: BorrowedFd,
        close_on_exec: bool,
    ) -> Result<i32, Errno> {
        let mut request = libc::seccomp_notif_addfd {
            id: call.id,
            flags: 0,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: the request takes this type.
        unsafe { self.ioctl(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request) }
    }

    /// # Safety
    ///
    /// `request` takes a pointer to a `T`.
    unsafe fn ioctl<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<i32, Errno> {
        // SAFETY: the caller vouches for the type.
        match unsafe { libc::ioctl(self.calls.as_raw_fd(), request, std::ptr::from_mut(argument)) }
        {
            -1 => Err(crate::errno(io::Error::last_os_error())),
            value => Ok(value),
        }
    }
}
