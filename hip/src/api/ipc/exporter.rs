//! The thread that gives importers their descriptors. It starts with the first export.
//!
//! It keeps no list of handles: a token shows that a handle is this process's own, and what it
//! stands for is looked up when it is asked for.

use super::handle::{Handle, Subject};
use super::socket::{self, Refusal, Reply};
use super::{event, failed, memory};
use crate::{Result, handles::lock, process::spawn_thread, types::*};
use core::sync::atomic::{AtomicI32, Ordering::Relaxed};
use core::time::Duration;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::{io::Errno, net::SocketFlags};
use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::{LazyLock, Mutex};

/// How long to wait for descriptors or memory to come free.
const BACK_OFF: Duration = Duration::from_millis(20);

/// SipHash, with a key from the kernel.
static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
/// The listener, for a forked child to close.
static LISTENER: AtomicI32 = AtomicI32::new(-1);

/// The name that this process has in its handles.
pub fn own_name() -> u64 {
    KEY.hash_one("name")
}

fn token(handle: Handle) -> u64 {
    KEY.hash_one(handle.with_token(0))
}

/// Makes a handle one that this process answers for.
pub fn sign(mut handle: Handle) -> Result<[u8; 64]> {
    start()?;
    handle.exporter = own_name();
    Ok(handle.with_token(token(handle)).bytes())
}

/// Refuses a handle that this process made (B41).
pub fn require_foreign(handle: Handle) -> Result {
    match handle.exporter == own_name() {
        true => Err(hipErrorInvalidContext.because("the handle was made by this very process")),
        false => Ok(()),
    }
}

fn start() -> Result {
    static STARTED: Mutex<bool> = Mutex::new(false);
    /// A child that outlived the process would otherwise leave importers waiting for an answer.
    extern "C" fn in_child() {
        // SAFETY: the thread that owns the descriptor is not in the child, and -1 is refused.
        unsafe { libc::close(LISTENER.swap(-1, Relaxed)) };
    }

    let mut started = lock(&STARTED);
    if !*started {
        let listener = socket::listen(own_name()).map_err(failed("making a socket"))?;
        let fd = listener.as_raw_fd();
        spawn_thread("hip-ipc".into(), move || serve(&listener))
            .map_err(failed("starting a thread"))?;
        LISTENER.store(fd, Relaxed);
        // SAFETY: the handler only closes a descriptor, and the library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        *started = true;
    }
    Ok(())
}

/// Waits for all importers at once, so that one which is stopped delays no other.
fn serve(listener: &OwnedFd) -> ! {
    let mut importers: Vec<OwnedFd> = Vec::new();
    loop {
        let sockets = importers.iter().chain([listener]);
        let mut polled: Vec<_> = sockets.map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        _ = poll(&mut polled, None);
        let ready: Vec<_> = polled.iter().map(|fd| !fd.revents().is_empty()).collect();
        let mut ready = ready.into_iter();
        for importer in importers.extract_if(.., |_| ready.next() == Some(true)) {
            // It fails only if the importer has gone.
            _ = socket::answer(importer.as_fd(), provide);
        }
        match rustix::net::accept_with(listener, SocketFlags::CLOEXEC) {
            Ok(importer) => importers.extend(Some(importer).filter(|fd| socket::is_own_user(fd))),
            Err(Errno::AGAIN) => {}
            Err(_) => std::thread::sleep(BACK_OFF),
        }
    }
}

fn provide(handle: Handle) -> Result<(Reply, OwnedFd), Refusal> {
    if handle.token != token(handle) {
        Err(Refusal::DAMAGED)
    } else if handle.is(Subject::Event) {
        Ok((Reply::default(), event::provide(handle)?))
    } else {
        memory::provide(handle)
    }
}
