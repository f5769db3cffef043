//! The seccomp filter, which the program installs between its fork and its exec.
//!
//! No thread of ours may have it: one that released a lock would wait for the thread that answers
//! calls, which might be waiting for that lock.

use crate::{Error, seccomp::Listener, syscall, turns};
use kfd::uapi::Request;
use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use libc::{seccomp_data, sock_filter};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::{MaybeUninit, offset_of};
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::{net::UnixStream, process::CommandExt};
use std::process::Command;

/// linux: include/uapi/linux/audit.h
const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;

/// Where the program sends an errno, and its listener if that is 0.
pub struct Handover(UnixStream);

pub fn put_on(command: &mut Command, virtual_time: bool) -> io::Result<Handover> {
    let ((ours, theirs), filter) = (UnixStream::pair()?, filter(virtual_time));
    // SAFETY: the closure makes only system calls, which are safe after a fork.
    unsafe {
        command.pre_exec(move || {
            let listener = install(&filter);
            let errno = listener.as_ref().err().and_then(io::Error::raw_os_error).unwrap_or(0);
            let file = listener.as_ref().ok().map(AsFd::as_fd);
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
            sendmsg(
                &theirs,
                &[IoSlice::new(&errno.to_ne_bytes())],
                &mut control,
                SendFlags::empty(),
            )?;
            listener.map(drop)
        });
    }
    Ok(Handover(ours))
}

impl Handover {
    /// `None` if the command was dropped without getting as far as the filter.
    pub fn receive(self) -> Result<Option<Listener>, Error> {
        let mut errno = [0; size_of::<i32>()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        rustix::io::retry_on_intr(|| {
            recvmsg(
                &self.0,
                &mut [IoSliceMut::new(&mut errno)],
                &mut control,
                RecvFlags::CMSG_CLOEXEC,
            )
        })
        .map_err(io::Error::from)?;
        let file = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut files) => files.next(),
            _ => None,
        });
        match i32::from_ne_bytes(errno) {
            0 => Ok(file.map(Listener::new).transpose()?),
            libc::EBUSY => Err(Error::Nested),
            errno => Err(Error::NoSeccomp(io::Error::from_raw_os_error(errno))),
        }
    }
}

/// Filters the calling thread, and whatever it starts from now on.
fn install(filter: &[sock_filter]) -> io::Result<OwnedFd> {
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
    // Without WAIT_KILLABLE_RECV, a signal would restart an ioctl that has already had effect.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
        | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
        | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    rustix::thread::set_no_new_privs(true)?;
    // SAFETY: `program` describes `filter`, which the kernel only reads.
    match unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
    } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the kernel has just made this descriptor for us.
        fd => Ok(unsafe { OwnedFd::from_raw_fd(fd as i32) }),
    }
}

/// Picks out the calls that can name a simulated file, `munmap`, and the ioctls of amdkfd and DRM.
/// In virtual time, also those by which threads take turns.
fn filter(virtual_time: bool) -> Vec<sock_filter> {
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
    if virtual_time {
        filter.extend(turns::CALLS.iter().flat_map(|&number| notify_if(number as u32)));
    }
    filter.extend(allow_unless(libc::SYS_ioctl as u32));
    filter.push(load(offset_of!(seccomp_data, args) + size_of::<u64>()));
    filter.push(op(BPF_ALU | BPF_AND | BPF_K, 0xff00, 0, 0));
    filter.extend(
        [Request::KFD, Request::DRM].into_iter().flat_map(|k| notify_if(u32::from(k) << 8)),
    );
    filter.push(allow);
    filter
}
