//! The conversation between an importer and an exporter: one handle, and one reply with a
//! descriptor.

use super::{failed, handle::Handle};
use crate::{Result, types::*};
use core::{mem::MaybeUninit, time::Duration};
use rt_core::ipc::Extent;
use rustix::io::Errno;
use rustix::net::{self, sockopt, *};
use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// How long an exporter may take, as it does for ever while it is stopped.
const PATIENCE: Duration = Duration::from_secs(10);
/// No one sleep counts for more, so being stopped along with the exporter uses up little patience.
const SLICE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Reply {
    /// Zero, or why there is no descriptor: a [`Refusal`]'s number.
    error: u64,
    /// Where an allocation starts in the dma-buf.
    offset: usize,
    bytes: usize,
}

impl Reply {
    pub fn of_memory(extent: Extent) -> Self {
        Self { error: 0, offset: extent.offset, bytes: extent.bytes }
    }

    pub fn extent(&self) -> Extent {
        Extent { offset: self.offset, bytes: self.bytes }
    }
}

/// Why an exporter gives no descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal(pub Errno);

impl Refusal {
    pub const DAMAGED: Self = Self(Errno::BADMSG);
    pub const GONE: Self = Self(Errno::IDRM);
}

/// An abstract name leaves no file behind, and is gone with its process.
fn address(exporter: u64) -> rustix::io::Result<SocketAddrUnix> {
    SocketAddrUnix::new_abstract_name(format!("bellpull-ipc-{exporter:016x}").as_bytes())
}

fn socket(flags: SocketFlags) -> rustix::io::Result<OwnedFd> {
    socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC | flags, None)
}

pub fn is_own_user(peer: impl AsFd) -> bool {
    sockopt::socket_peercred(peer).is_ok_and(|peer| peer.uid == rustix::process::geteuid())
}

pub fn listen(exporter: u64) -> rustix::io::Result<OwnedFd> {
    let listener = socket(SocketFlags::NONBLOCK)?;
    bind(&listener, &address(exporter)?)?;
    net::listen(&listener, libc::SOMAXCONN)?;
    Ok(listener)
}

/// Answers an importer whose request has come. It never waits.
pub fn answer(
    importer: BorrowedFd,
    provide: impl FnOnce(Handle) -> Result<(Reply, OwnedFd), Refusal>,
) -> rustix::io::Result<()> {
    let mut handle = Handle::default();
    let (_, len) = recv(importer, handle.as_mut_bytes(), RecvFlags::DONTWAIT | RecvFlags::TRUNC)?;
    let provided = if len == size_of::<Handle>() { provide(handle) } else { Err(Refusal::DAMAGED) };
    let (reply, file) = match provided {
        Ok((reply, file)) => (reply, Some(file)),
        Err(why) => (Reply { error: why.0.raw_os_error() as u64, ..Reply::default() }, None),
    };
    let file = file.as_ref().map(AsFd::as_fd);
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
    sendmsg(importer, &[IoSlice::new(reply.as_bytes())], &mut control, flags).map(drop)
}

/// Gets a handle's descriptor from its exporter.
pub fn ask(handle: Handle) -> Result<(Reply, OwnedFd)> {
    let cause = match converse(handle) {
        Ok((Reply { error: 0, .. }, None)) => {
            return Err(failed("receiving a descriptor")(Errno::MFILE));
        }
        Ok((reply, Some(file))) => return Ok((reply, file)),
        Ok((reply, None)) => {
            match Refusal(Errno::from_raw_os_error(reply.error.min(4095) as i32)) {
                Refusal::DAMAGED => "the handle is damaged",
                Refusal::GONE => "the exporter has freed or destroyed what the handle stands for",
                Refusal(errno) => return Err(failed("the exporter's part")(errno)),
            }
        }
        Err(Errno::CONNREFUSED | Errno::CONNRESET | Errno::PIPE) => {
            "the exporter has ended, or is in another network namespace, or the handle is damaged"
        }
        Err(Errno::ACCESS) => "the exporter belongs to another user",
        Err(Errno::TIMEDOUT) => {
            let cause =
                format_args!("the exporter has not answered in {PATIENCE:?}: is it stopped?");
            return Err(hipErrorOperatingSystem.because(cause));
        }
        Err(errno) => return Err(failed("reaching the exporter")(errno)),
    };
    Err(hipErrorInvalidValue.because(cause))
}

fn converse(handle: Handle) -> rustix::io::Result<(Reply, Option<OwnedFd>)> {
    let (exporter, address) = (socket(SocketFlags::empty())?, address(handle.exporter)?);
    for timeout in [sockopt::Timeout::Send, sockopt::Timeout::Recv] {
        sockopt::set_socket_timeout(&exporter, timeout, Some(SLICE))?;
    }
    patiently(|| connect(&exporter, &address))?;
    // Anyone can take the name of an exporter that has ended.
    if !is_own_user(&exporter) {
        return Err(Errno::ACCESS);
    }
    patiently(|| send(&exporter, handle.as_bytes(), SendFlags::NOSIGNAL))?;
    let mut reply = Reply::default();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received = patiently(|| {
        let into = &mut [IoSliceMut::new(reply.as_mut_bytes())];
        recvmsg(&exporter, into, &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    if received.bytes != size_of::<Reply>() {
        return Err(Errno::CONNRESET);
    }
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    Ok((reply, file))
}

/// Repeats a call that a signal or the socket's timeout ends, for a while.
fn patiently<T>(mut call: impl FnMut() -> rustix::io::Result<T>) -> rustix::io::Result<T> {
    let mut waited = Duration::ZERO;
    while waited < PATIENCE {
        let start = Instant::now();
        match call() {
            Err(Errno::INTR | Errno::AGAIN) => waited += start.elapsed().min(SLICE),
            result => return result,
        }
    }
    Err(Errno::TIMEDOUT)
}
