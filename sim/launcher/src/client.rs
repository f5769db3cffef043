//! Another process's address space, as the simulated driver reaches it.

use crate::agent::Agent;
use crate::caller::Caller;
use crate::seccomp::{Listener, Notification};
use kfd::Errno;
use sim_device::{AtomicWidth, Client, FileId, OpenFile};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::{fd::AsFd, unix::fs::FileExt};
use std::sync::{Arc, Mutex, Once, OnceLock};

pub struct AddressSpace {
    /// `/proc/PID/mem`. Unlike a process id, it never comes to mean another program: after an exit
    /// or an exec it is empty.
    memory: File,
    process: Caller,
    /// Set when the program first lends its own memory to a GPU.
    agent: OnceLock<Result<Agent, Errno>>,
    lack_of_agent: Once,
    /// Held for each atomic, since several threads run workgroups.
    atomics: Mutex<()>,
    /// Whether time is virtual, so that the program stands still while the GPUs run.
    stands_still: bool,
    listener: Arc<Listener>,
    /// The ioctl that the driver is serving.
    call: Mutex<Notification>,
}

impl AddressSpace {
    pub fn of(
        call: Notification,
        listener: Arc<Listener>,
        stands_still: bool,
    ) -> Result<Self, Errno> {
        let caller = Caller(call.thread);
        let memory = File::options().read(true).write(true).open(caller.proc("mem"));
        Ok(Self {
            memory: memory.map_err(crate::errno)?,
            process: Caller(caller.process()?),
            agent: OnceLock::new(),
            lack_of_agent: Once::new(),
            atomics: Mutex::new(()),
            stands_still,
            listener,
            call: Mutex::new(call),
        })
    }

    pub fn is_gone(&self) -> bool {
        let Some(Ok(agent)) = self.agent.get() else {
            return self.read(0, &mut [0]) == Err(Errno::ESRCH);
        };
        // The first thread may end before the others.
        !agent.lives_with(self.process) && !self.process.threads().any(|t| agent.lives_with(t))
    }

    pub fn has_lent_memory(&self) -> bool {
        self.agent.get().is_some()
    }

    /// Starts the agent, unless that has been tried or is needless. Returns whether the call still
    /// waits for its answer; if not, it comes again.
    pub fn prepare_atomics(&self) -> bool {
        let call = self.call();
        self.agent.get_or_init(|| match self.stands_still {
            true => Err(Errno::EINVAL),
            false => Agent::start(&self.listener, &call, &self.memory),
        });
        self.listener.is_waiting(&call)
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

    fn update(
        &self,
        address: u64,
        width: AtomicWidth,
        update: &dyn Fn(u64) -> u64,
    ) -> Result<u64, Errno> {
        let _alone = self.atomics.lock().unwrap();
        let (len, mut old) = (width.bytes(), [0; 8]);
        self.read(address, &mut old[..len])?;
        let old = u64::from_le_bytes(old);
        if let Some(Ok(agent)) = self.agent.get() {
            return agent.update(address, width, old, update);
        }
        if !self.stands_still {
            self.lack_of_agent.call_once(|| {
                crate::warn(format!(
                    "process {} is being traced, or ptrace is forbidden, so a GPU's atomic on \
                     registered or managed memory can undo a CPU's write to that word",
                    self.process.0
                ));
            });
        }
        if update(old) != old {
            self.write(address, &update(old).to_le_bytes()[..len])?;
        }
        Ok(old)
    }

    fn file(&self, fd: i32) -> Option<FileId> {
        Caller(self.call().thread).file(fd)
    }

    fn install(&self, file: OpenFile) -> Result<i32, Errno> {
        self.listener.add_file(&self.call(), file.memfd.as_fd(), true)
    }

    fn wake(&self) {
        if !self.stands_still {
            self.listener.wake();
        }
    }
}

fn access_error(error: io::Error) -> Errno {
    match error.kind() {
        ErrorKind::UnexpectedEof | ErrorKind::WriteZero => Errno::ESRCH,
        _ => Errno::EFAULT,
    }
}
