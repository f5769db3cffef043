//! The kernel's side of interception: a seccomp filter, and the listener that answers for it.

use crate::{Error, syscall};
use kfd::{Errno, uapi::Request};
use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use libc::{seccomp_data, sock_filter};
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use std::io;
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::Instant;

/// linux: include/uapi/linux/audit.h
const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;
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
    /// Filters the calling thread alone, and whatever it starts from now on.
    pub fn install() -> Result<Self, Error> {
        let mut filter = filter();
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        // Without WAIT_KILLABLE_RECV, a signal would restart an ioctl that has already had effect.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
            | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
            | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        rustix::thread::set_no_new_privs(true).map_err(|e| Error::NoSeccomp(e.into()))?;
        // SAFETY: `program` describes `filter`, and both outlive the call.
        let fd = unsafe {
            libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
        };
        if fd < 0 {
            let error = io::Error::last_os_error();
            return Err(match error.raw_os_error() {
                Some(libc::EBUSY) => Error::Nested,
                _ => Error::NoSeccomp(error),
            });
        }
        // SAFETY: the kernel has just made this descriptor for us.
        let calls = unsafe { OwnedFd::from_raw_fd(fd as i32) };
        // Hands over on one core, which is several times faster. Linux before 6.6 refuses it.
        // SAFETY: this request takes its flags by value.
        unsafe {
            let request = libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS;
            libc::ioctl(fd as i32, request, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
        }
        Ok(Self { calls, wakes: eventfd(0, EventfdFlags::CLOEXEC).map_err(io::Error::from)? })
    }

    /// Waits for a call, a [`wake`](Self::wake) or the deadline.
    pub fn receive(&self, deadline: Option<Instant>) -> Received {
        let timeout = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if timeout.is_some_and(|time| time.is_zero()) {
            return Received::Nothing;
        }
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

/// Picks out the calls that can name a simulated file, `munmap`, and the ioctls of amdkfd and DRM.
fn filter() -> Vec<sock_filter> {
    let op = |code: u32, k: u32, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| op(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    let allow = op(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0, 0);
    let notify = op(BPF_RET | BPF_K, libc::SECCOMP_RET_USER_NOTIF, 0, 0);
    let allow_unless = |value| [op(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0), allow];
    let notify_if = |value| [op(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), notify];

    let mut filter = vec![load(offset_of!(seccomp_data, arch))];
    filter.extend(allow_unless(AUDIT_ARCH_X86_64));
    filter.push(load(offset_of!(seccomp_data, nr)));
    filter.extend(syscall::ON_FILES.iter().flat_map(|&number| notify_if(number as u32)));
    filter.extend(notify_if(libc::SYS_munmap as u32));
    filter.extend(allow_unless(libc::SYS_ioctl as u32));
    filter.push(load(offset_of!(seccomp_data, args) + size_of::<u64>()));
    filter.push(op(BPF_ALU | BPF_AND | BPF_K, 0xff00, 0, 0));
    filter.extend(
        [Request::KFD, Request::DRM].into_iter().flat_map(|k| notify_if(u32::from(k) << 8)),
    );
    filter.push(allow);
    filter
}
