//! The machine as front ends see it, and the thread that runs its GPUs.

use crate::driver::{Call, Outcome, ProcessId, System, WaitId};
use crate::engine::Progress;
use crate::{Client, Config, ConfigError, FileId, FileKind, Finding, OpenFile, Record, Usage};
use kfd::{Errno, uapi::Request};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// A doorbell is a plain store, so an idle GPU must poll. It does so eagerly for this long, and
/// then sleeps for a fraction of the time that it has been idle.
const EAGER: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_millis(2);

/// A simulated machine: a driver and its GPUs. Clones are handles to the same one.
#[derive(Clone)]
pub struct Machine {
    state: Arc<State>,
    thread: Option<Arc<GpuThread>>,
}

struct State {
    system: Mutex<System>,
    /// Threads that want the lock, to which the GPU thread gives way.
    callers: Arc<AtomicUsize>,
    /// Whether there is a finding that fails the run.
    failing: AtomicBool,
    stopping: AtomicBool,
}

impl State {
    fn locked<T>(&self, work: impl FnOnce(&mut System) -> T) -> T {
        let mut system = self.system.lock().unwrap_or_else(PoisonError::into_inner);
        let result = work(&mut system);
        self.failing.store(system.common.journal.findings.iter().any(Finding::fails), Relaxed);
        for process in system.processes.values_mut() {
            if std::mem::take(&mut process.events.woken) {
                process.client.wake();
            }
        }
        result
    }

    fn run_gpus(&self) {
        let mut last_work = Instant::now();
        while !self.stopping.load(Acquire) {
            match self.locked(System::step) {
                None => thread::park(),
                Some(Progress::Worked) => last_work = Instant::now(),
                Some(_) if last_work.elapsed() < EAGER => thread::yield_now(),
                Some(_) => thread::park_timeout((last_work.elapsed() / 8).min(LONGEST_NAP)),
            }
            while self.callers.load(Relaxed) > 0 {
                thread::yield_now();
            }
        }
    }
}

struct GpuThread {
    state: Arc<State>,
    handle: Option<JoinHandle<()>>,
}

impl Drop for GpuThread {
    fn drop(&mut self) {
        self.state.stopping.store(true, Release);
        if let Some(handle) = self.handle.take() {
            handle.thread().unpark();
            _ = handle.join();
        }
    }
}

impl Machine {
    /// Starts a machine.
    pub fn new(config: Config) -> Result<Self, ConfigError> {
        config.validate()?;
        let (threaded, callers) = (!config.has_virtual_clock(), Arc::<AtomicUsize>::default());
        let state = Arc::new(State {
            system: Mutex::new(System::new(config, callers.clone())),
            callers,
            failing: AtomicBool::new(false),
            stopping: AtomicBool::new(false),
        });
        let thread = threaded.then(|| {
            let shared = state.clone();
            let handle = Some(thread::spawn(move || shared.run_gpus()));
            Arc::new(GpuThread { state: state.clone(), handle })
        });
        Ok(Self { state, thread })
    }

    /// Adds an address space. A forked child, or a program after `exec`, is a new one.
    pub fn attach(&self, client: Arc<dyn Client>) -> Process {
        self.attach_with(client, false)
    }

    pub(crate) fn attach_with(&self, client: Arc<dyn Client>, checks_mmap: bool) -> Process {
        let id = self.locked(|system| system.attach(client, checks_mmap));
        Process(Arc::new(Attachment { machine: self.clone(), id }))
    }

    /// What a file is, if it is one of the machine's.
    pub fn file_kind(&self, file: FileId) -> Option<FileKind> {
        self.locked(|system| system.common.file_kind(file))
    }

    /// Takes the findings so far. Only the first few breaches of each rule are kept.
    pub fn take_findings(&self) -> Vec<Finding> {
        self.locked(|system| std::mem::take(&mut system.common.journal.findings))
    }

    /// Takes the records so far. There are none unless [`Config::trace`] is set.
    pub fn take_trace(&self) -> Vec<Record> {
        self.locked(|system| std::mem::take(&mut system.common.journal.records))
    }

    /// Counts what is alive in the driver.
    pub fn usage(&self) -> Usage {
        self.locked(System::usage)
    }

    /// Whether a finding that [fails](Finding::fails) the run is waiting to be taken.
    pub fn is_failing(&self) -> bool {
        self.state.failing.load(Relaxed)
    }

    /// The time since the machine booted.
    pub fn now(&self) -> Duration {
        self.locked(|system| system.common.clock.now())
    }

    /// In [virtual time](Config::virtual_time), runs the GPUs and moves the clock to each thing
    /// that they do up to `until`. Returns whether that was all: they pause when they wake a
    /// [`Wait`], and now and then in long work.
    pub fn advance(&self, until: Duration) -> bool {
        self.locked(|system| system.advance(until))
    }

    /// Moves a virtual clock on to a time before which the GPUs have nothing to do.
    pub fn skip_to(&self, time: Duration) {
        self.locked(|system| system.common.clock.advance_to(time));
    }

    /// Has the GPUs look at their doorbells now.
    pub fn nudge(&self) {
        if let Some(handle) = self.thread.as_ref().and_then(|thread| thread.handle.as_ref()) {
            handle.thread().unpark();
        }
    }

    pub(crate) fn locked<T>(&self, work: impl FnOnce(&mut System) -> T) -> T {
        self.state.callers.fetch_add(1, Relaxed);
        self.state.locked(|system| {
            self.state.callers.fetch_sub(1, Relaxed);
            work(system)
        })
    }
}

/// A client's state in the driver. Dropping it and its [`Wait`]s is the client's exit.
pub struct Process(Arc<Attachment>);

struct Attachment {
    machine: Machine,
    id: ProcessId,
}

impl Attachment {
    fn call<T>(&self, work: impl FnOnce(&mut Call) -> T) -> T {
        self.machine.locked(|system| work(&mut system.call(self.id)))
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.machine.locked(|system| system.exit(self.id));
    }
}

/// How an ioctl went.
#[must_use]
pub enum Reply {
    /// It is over.
    Done(Result<(), Errno>),
    /// It is a `WAIT_EVENTS` that sleeps.
    Parked(Wait),
}

impl Process {
    /// Opens one of [`Config::device_nodes`].
    pub fn open(&self, path: &str) -> Result<OpenFile, Errno> {
        self.call(|call| call.open(path))
    }

    /// Serves an ioctl whose argument is at `argument` in the client's memory. It never sleeps.
    pub fn ioctl(&self, file: FileId, request: u32, argument: u64) -> Reply {
        let outcome = self.call(|call| call.ioctl(file, Request(request), argument));
        self.0.machine.nudge();
        match outcome {
            Outcome::Done(result) => Reply::Done(result),
            Outcome::Parked(id) => Reply::Parked(Wait { process: self.0.clone(), id }),
        }
    }

    /// Says that the client is unmapping these addresses, which ends their SVM ranges.
    pub fn unmapping(&self, range: std::ops::Range<u64>) {
        self.call(|call| call.forget_svm(range));
    }

    pub(crate) fn call<T>(&self, work: impl FnOnce(&mut Call) -> T) -> T {
        self.0.call(work)
    }
}

/// A sleeping `WAIT_EVENTS`. Poll it after [`Client::wake`], and when its time is up.
pub struct Wait {
    process: Arc<Attachment>,
    id: WaitId,
}

impl Wait {
    /// The ioctl's result, once. By then its argument has been written back.
    pub fn poll(&self) -> Option<Result<(), Errno>> {
        self.process.call(|call| call.poll_wait(self.id))
    }

    /// The time until it times out, if it ever does.
    pub fn remaining(&self) -> Option<Duration> {
        self.process.call(|call| call.wait_remaining(self.id))
    }

    /// Ends it as a signal does, and gives the ioctl's result: `EINTR`.
    pub fn interrupt(self) -> Result<(), Errno> {
        self.process.call(|call| call.interrupt_wait(self.id))
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        self.process.call(|call| call.cancel_wait(self.id));
    }
}
