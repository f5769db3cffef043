//! Another process's address space, as the simulated driver reaches it.

use crate::caller::Caller;
use crate::seccomp::{Listener, Notification};
use kfd::Errno;
use sim_device::{Client, FileId, OpenFile};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::{fd::AsFd, unix::fs::FileExt};
use std::sync::{Arc, Mutex};

pub struct AddressSpace {
    /// `/proc/PID/mem`. Unlike a process id, it never comes to mean another program: after an exit
    /// or an exec it is empty.
    memory: File,
    listener: Arc<Listener>,
    /// The ioctl that the driver is serving.
    call: Mutex<Notification>,
}

impl AddressSpace {
    pub fn of(call: Notification, listener: Arc<Listener>) -> Result<Self, Errno> {
        let memory = File::options().read(true).write(true).open(Caller(call.thread).proc("mem"));
        Ok(Self { memory: memory.map_err(crate::errno)?, listener, call: Mutex::new(call) })
    }

    pub fn is_gone(&self) -> bool {
        self.read(0, &mut [0]) == Err(Errno::ESRCH)
    }

    pub fn begin(&self, call: Notification) {
        *self.call.lock().unwrap() = call;
    }

    fn call(&self) -> Notification {
        *self.call.lock().unwrap()
    }
}

impl Client for AddressSpace {
    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Errno> {
        self.memory.read_exact_at(bytes, address).map_err(access_error)
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        self.memory.write_all_at(bytes, address).map_err(access_error)
    }

    fn file(&self, fd: i32) -> Option<FileId> {
        Caller(self.call().thread).file(fd)
    }

    fn install(&self, file: OpenFile) -> Result<i32, Errno> {
        self.listener.add_file(&self.call(), file.memfd.as_fd(), true)
    }

    fn wake(&self) {
        self.listener.wake();
    }
}

fn access_error(error: io::Error) -> Errno {
    match error.kind() {
        ErrorKind::UnexpectedEof | ErrorKind::WriteZero => Errno::ESRCH,
        _ => Errno::EFAULT,
    }
}
