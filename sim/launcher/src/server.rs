//! Serving the calls that concern a GPU.

use crate::caller::{Caller, memfd_at};
use crate::client::AddressSpace;
use crate::seccomp::{Answer, Listener, Notification};
use crate::syscall::{FileCall, Operation, lends_memory};
use crate::tree::{SimulatedPath, Tree};
use kfd::Errno;
use sim_device::{FileKind, Machine, Process, Reply, Wait};
use std::collections::{HashMap, hash_map::Entry};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// How often to look for what nothing announces: a signal for a sleeping thread, an exec, an exit.
pub const PATROL: Duration = Duration::from_millis(20);

pub struct Server<'a> {
    pub machine: &'a Machine,
    tree: &'a Tree,
    pub listener: Arc<Listener>,
    virtual_time: bool,
    /// The processes that have used the driver, by id.
    users: HashMap<u32, User>,
}

struct User {
    space: Arc<AddressSpace>,
    process: Process,
}

/// What becomes of a call.
pub enum Served {
    Answer(Answer),
    /// It sleeps in the driver.
    Sleeps(Wait),
    /// The caller has been borrowed, and will ask anew.
    ComesAgain,
}

impl<'a> Server<'a> {
    pub fn new(
        machine: &'a Machine,
        tree: &'a Tree,
        listener: Listener,
        virtual_time: bool,
    ) -> Self {
        Self { machine, tree, listener: Arc::new(listener), virtual_time, users: HashMap::new() }
    }

    pub fn has_users(&self) -> bool {
        !self.users.is_empty()
    }

    pub fn forget_the_dead(&mut self) {
        self.users.retain(|_, user| !user.space.is_gone());
    }

    pub fn serve(&mut self, call: Notification) -> Served {
        let served = match call.number {
            libc::SYS_ioctl => self.ioctl(call),
            libc::SYS_munmap => {
                self.note_munmap(&call);
                Ok(Served::Answer(Answer::NotOurs))
            }
            _ => FileCall::decode(&call)
                .map_or(Ok(Answer::NotOurs), |file| self.on_file(call, file))
                .map(Served::Answer),
        };
        served.unwrap_or_else(|errno| Served::Answer(Answer::Return(Err(errno))))
    }

    fn ioctl(&mut self, call: Notification) -> Result<Served, Errno> {
        let [fd, request, argument, ..] = call.arguments;
        let file = Caller(call.thread).file(fd as i32);
        let Some(file) = file.filter(|&file| self.machine.file_kind(file).is_some()) else {
            return Ok(Served::Answer(Answer::NotOurs));
        };
        let user = self.user(call)?;
        if lends_memory(&call) && !user.space.prepare_atomics() {
            return Ok(Served::ComesAgain);
        }
        Ok(match user.process.ioctl(file, request as u32, argument) {
            Reply::Done(result) => Served::Answer(result.into()),
            Reply::Parked(wait) => Served::Sleeps(wait),
        })
    }

    fn note_munmap(&self, call: &Notification) {
        let ([start, len, ..], page) = (call.arguments, kfd::PAGE_SIZE as u64);
        let end = len.checked_next_multiple_of(page).and_then(|len| start.checked_add(len));
        if let Some(end) = end.filter(|&end| end > start && start.is_multiple_of(page))
            && self.users.values().any(|user| user.space.has_lent_memory())
            && let Some(user) =
                Caller(call.thread).process().ok().and_then(|id| self.users.get(&id))
        {
            user.process.unmapping(start..end);
        }
    }

    fn on_file(&mut self, call: Notification, file: FileCall) -> Result<Answer, Errno> {
        let caller = Caller(call.thread);
        let path = match file.path.as_os_str().is_empty() {
            true => self.node_behind(caller, file.at),
            false => self.tree.resolve(caller, file.at, &file.path),
        };
        match (&path, file.operation) {
            (Some(path), Operation::Open { flags }) if let Some(node) = path.as_device_node() => {
                let file = self.user(call)?.process.open(node)?.memfd;
                Ok(Answer::File { file, close_on_exec: flags & libc::O_CLOEXEC != 0 })
            }
            (Some(path), operation) => self.tree.answer(caller, path, operation),
            // The memfd would reopen, and a real dma-buf does not.
            (None, Operation::Open { .. }) if self.links_to_dma_buf(caller, &file.path) => {
                Err(Errno(libc::ENXIO))
            }
            (None, _) => Ok(Answer::NotOurs),
        }
    }

    /// The device node that a descriptor was opened from.
    fn node_behind(&self, caller: Caller, fd: i32) -> Option<SimulatedPath> {
        match self.machine.file_kind(caller.file(fd)?)? {
            FileKind::Kfd => Some(SimulatedPath::kfd()),
            FileKind::Render { minor } => Some(SimulatedPath::render_node(minor)),
            FileKind::DmaBuf => None,
        }
    }

    fn links_to_dma_buf(&self, caller: Caller, path: &Path) -> bool {
        let own = ["/proc/self/fd", "/proc/thread-self/fd", "/dev/fd"];
        let file = match own.iter().find_map(|folder| path.strip_prefix(folder).ok()) {
            Some(fd) => memfd_at(&caller.proc("fd").join(fd)),
            None if path.starts_with("/proc") => memfd_at(path),
            None => None,
        };
        file.and_then(|file| self.machine.file_kind(file)) == Some(FileKind::DmaBuf)
    }

    /// The driver's state for the caller's address space.
    fn user(&mut self, call: Notification) -> Result<&User, Errno> {
        // An exec keeps the process id, and memory that the dead held must be free by now.
        self.forget_the_dead();
        let user = match self.users.entry(Caller(call.thread).process()?) {
            Entry::Occupied(user) => user.into_mut(),
            Entry::Vacant(place) => {
                let space =
                    Arc::new(AddressSpace::of(call, self.listener.clone(), self.virtual_time)?);
                if !self.listener.is_waiting(&call) {
                    return Err(Errno::ESRCH);
                }
                place.insert(User { process: self.machine.attach(space.clone()), space })
            }
        };
        user.space.begin(call);
        Ok(user)
    }
}
