//! The in-process front end.

mod local;

use crate::{
    Client, Config, Faults, Finding, Injected, Machine, Process, Record, Reply, Usage, Wait,
};
use crate::{driver::Purpose, engine::Progress, harsh::LONGEST_DELAY, timing};
use kfd::{Errno, Fd, Host, PAGE_SIZE};
use local::Local;
use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::thread::futex;
use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::*};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

/// How often a sleeping thread looks for a broken rule.
const WATCH_PERIOD: Duration = Duration::from_millis(50);
/// How far virtual time moves while a blocked GPU polls.
const POLL_PERIOD: Duration = Duration::from_micros(50);

/// A [`Host`] that is a simulated machine. Clones are handles to the same one.
///
/// A [`Finding`] that fails the run panics, in the next call to the host or when the last handle
/// is dropped, so that it fails the test that caused it. Reservations end with the last handle.
///
/// ```
/// use sim_device::{Config, SimHost};
///
/// let usual = SimHost::default();
/// let two_gpus = SimHost::of("gfx942 + gfx1100,small-bar");
/// let harsh = Config { harsh: Some(7), ..Config::default() };
/// let replayable = SimHost::new(Config { deterministic: true, ..harsh });
/// ```
#[derive(Clone)]
pub struct SimHost(Arc<Shared>);

struct Shared {
    machine: Machine,
    process: Process,
    local: Arc<Local>,
    sysfs: BTreeMap<String, String>,
    deterministic: bool,
    virtual_time: bool,
    tolerant: AtomicBool,
    script: Mutex<Script>,
}

/// What has been called, and what is to fail.
#[derive(Default)]
struct Script {
    calls: Calls,
    failing_paths: BTreeMap<String, Errno>,
    failing_ioctls: BTreeMap<u64, Errno>,
}

/// How often each [`Host`] method that is a system call on Linux has been called.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Calls {
    pub open: u64,
    pub close: u64,
    pub read_file: u64,
    pub ioctl: u64,
    pub reserve: u64,
    pub map: u64,
    pub unmap: u64,
    pub release: u64,
    pub wait: u64,
    pub wake: u64,
}

impl Calls {
    /// All of them together.
    pub fn total(&self) -> u64 {
        let Self { open, close, read_file, ioctl, reserve, map, unmap, release, wait, wake } =
            *self;
        open + close + read_file + ioctl + reserve + map + unmap + release + wait + wake
    }
}

impl Default for SimHost {
    /// The machine of [`Config::from_env`]: one gfx1100, unless the environment says otherwise.
    fn default() -> Self {
        Self::new(Config::from_env().unwrap_or_else(|error| panic!("{error}")))
    }
}

impl SimHost {
    /// Starts a machine.
    ///
    /// # Panics
    ///
    /// If it cannot be simulated.
    pub fn new(config: Config) -> Self {
        let (sysfs, deterministic) = (config.sysfs(), config.has_virtual_clock());
        let virtual_time = config.virtual_time;
        let machine = Machine::new(config).unwrap_or_else(|error| panic!("{error}"));
        let local = Arc::new(Local::default());
        let process = machine.attach_with(local.clone(), true);
        let (tolerant, script) = Default::default();
        Self(Arc::new(Shared {
            machine,
            process,
            local,
            sysfs,
            deterministic,
            virtual_time,
            tolerant,
            script,
        }))
    }

    /// The [default](Self::default) machine with other GPUs, written as for [`Config`].
    ///
    /// # Panics
    ///
    /// If the text does not parse.
    pub fn of(gpus: &str) -> Self {
        let config = || Ok(Config { gpus: gpus.parse::<Config>()?.gpus, ..Config::from_env()? });
        Self::new(config().unwrap_or_else(|error: crate::ConfigError| panic!("{error}")))
    }

    /// Leaves findings for [`take_findings`](Self::take_findings), and never panics over them.
    #[must_use]
    pub fn tolerant(self) -> Self {
        self.0.tolerant.store(true, Relaxed);
        self
    }

    /// Makes every open or read of a path fail.
    pub fn fail_open(&self, path: &str, errno: Errno) {
        self.script().failing_paths.insert(path.into(), errno);
    }

    /// Makes one ioctl fail without reaching the driver. The next one is number 0.
    pub fn fail_ioctl(&self, nth: u64, errno: Errno) {
        let mut script = self.script();
        let number = script.calls.ioctl + nth;
        script.failing_ioctls.insert(number, errno);
    }

    /// Replaces the faults of its opens, reads, ioctls and mappings, and says what the old ones did.
    pub fn set_faults(&self, faults: Option<Faults>) -> Injected {
        self.0.process.call(|call| call.set_faults(faults))
    }

    /// Resets a GPU, as the driver does when any program hangs it.
    pub fn reset(&self, gpu: usize) {
        self.0.process.call(|call| call.reset(gpu));
    }

    /// How many threads are asleep in the driver.
    pub fn sleepers(&self) -> usize {
        self.0.machine.locked(|system| system.processes.values().map(|p| p.events.sleepers()).sum())
    }

    /// The calls so far.
    pub fn calls(&self) -> Calls {
        self.script().calls
    }

    /// What is alive in the driver.
    pub fn usage(&self) -> Usage {
        self.0.machine.usage()
    }

    /// How many descriptors are open.
    pub fn open_files(&self) -> usize {
        self.0.local.tables().files.len()
    }

    /// How many address ranges are reserved.
    pub fn reservations(&self) -> usize {
        self.0.local.tables().reservations.len()
    }

    /// How many CPU mappings of device files there are.
    pub fn cpu_mappings(&self) -> usize {
        self.0.local.tables().mappings.len()
    }

    /// See [`Machine::take_findings`].
    pub fn take_findings(&self) -> Vec<Finding> {
        self.0.machine.take_findings()
    }

    /// See [`Machine::take_trace`].
    pub fn take_trace(&self) -> Vec<Record> {
        self.0.machine.take_trace()
    }

    /// Runs the GPUs until every queue is empty or waits for the client.
    pub fn settle(&self) {
        if self.0.virtual_time {
            while !self.0.machine.advance(Duration::MAX) {}
            return self.0.enforce();
        }
        let mut last_work = self.now();
        loop {
            match self.step() {
                Progress::Worked | Progress::Dawdling => last_work = self.now(),
                Progress::Blocked if self.now() - last_work <= 2 * LONGEST_DELAY => {
                    self.skip(POLL_PERIOD)
                }
                Progress::Blocked | Progress::Idle => break,
            }
        }
        self.0.enforce();
    }

    fn script(&self) -> MutexGuard<'_, Script> {
        self.0.script.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn count(&self, counter: fn(&mut Calls) -> &mut u64) {
        *counter(&mut self.script().calls) += 1;
    }

    fn inject(&self, purpose: Purpose) -> Result<(), Errno> {
        self.0.process.call(|call| call.inject(purpose))
    }

    fn check_path(&self, path: &str) -> Result<(), Errno> {
        self.inject(Purpose::File)?;
        self.script().failing_paths.get(path).map_or(Ok(()), |&errno| Err(errno))
    }

    fn step(&self) -> Progress {
        self.0.machine.locked(|system| system.step()).unwrap_or(Progress::Idle)
    }

    /// Runs the GPUs for a stretch of virtual time, or until they wake a sleeper.
    fn let_pass(&self, time: Duration) {
        let until = self.0.machine.now().saturating_add(time);
        if self.0.machine.advance(until) {
            self.0.machine.skip_to(until);
        }
    }

    /// Moves the clock on, if it is virtual.
    fn skip(&self, time: Duration) {
        self.0.machine.locked(|system| system.common.clock.advance(time));
    }

    /// Spends some of a sleep that ends when `word` changes, or after `remaining`.
    fn doze(&self, word: &AtomicU32, expected: u32, remaining: Option<Duration>) {
        let sleep = |time: Duration| {
            _ = futex::wait(word, futex::Flags::PRIVATE, expected, time.try_into().ok().as_ref());
        };
        if !self.0.deterministic {
            self.0.machine.nudge();
            sleep(remaining.map_or(WATCH_PERIOD, |time| time.min(WATCH_PERIOD)));
        } else if self.0.virtual_time {
            self.let_pass(remaining.unwrap_or(POLL_PERIOD));
        } else {
            match (self.step(), remaining) {
                _ if word.load(SeqCst) != expected => {}
                (Progress::Worked, _) => {}
                (Progress::Idle, Some(remaining)) => self.skip(remaining),
                // Only another thread can end this sleep.
                (Progress::Idle, None) => sleep(POLL_PERIOD),
                _ => self.skip(POLL_PERIOD),
            }
        }
        self.0.enforce();
    }

    fn finish(&self, wait: &Wait) -> Result<(), Errno> {
        loop {
            let wakes = self.0.local.wakes.load(SeqCst);
            if let Some(result) = wait.poll() {
                return result;
            }
            self.doze(&self.0.local.wakes, wakes, wait.remaining());
        }
    }

    fn reserve_with(&self, at: *mut u8, len: usize, flags: MapFlags) -> Result<NonNull<u8>, Errno> {
        self.count(|calls| &mut calls.reserve);
        self.inject(Purpose::Take)?;
        // SAFETY: The kernel takes only an unused range.
        let at = unsafe { map_inaccessible(at, len, flags) }?;
        let start = at.addr().get() as u64;
        let range = start..start + len.next_multiple_of(PAGE_SIZE) as u64;
        self.0.local.tables().reservations.insert(range, ());
        Ok(at)
    }

    /// The addresses of a range that the caller has promised is reserved.
    fn reserved(&self, at: NonNull<u8>, len: usize) -> Range<u64> {
        let (start, len) = (at.addr().get() as u64, len.next_multiple_of(PAGE_SIZE) as u64);
        assert_eq!(self.0.local.has_reserved(start, len), Some(true), "{at:?} is not reserved");
        start..start + len
    }
}

impl Shared {
    fn enforce(&self) {
        if self.machine.is_failing() && !self.tolerant.load(Relaxed) && !thread::panicking() {
            // Destructors may wait for work that the test will now never release.
            self.process.call(|call| call.reset_all());
            let findings = self.machine.take_findings();
            let lines: Vec<_> = findings.iter().map(Finding::to_string).collect();
            panic!("the simulated GPU objects:\n{}", lines.join("\n"));
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.enforce();
    }
}

fn errno(error: rustix::io::Errno) -> Errno {
    Errno(error.raw_os_error())
}

/// # Safety
///
/// With `MapFlags::FIXED`, nothing uses the range.
unsafe fn map_inaccessible(at: *mut u8, len: usize, flags: MapFlags) -> Result<NonNull<u8>, Errno> {
    let flags = flags | MapFlags::PRIVATE | MapFlags::NORESERVE;
    // SAFETY: The caller's promise.
    let mapped = unsafe { mm::mmap_anonymous(at.cast(), len, ProtFlags::empty(), flags) };
    NonNull::new(mapped.map_err(errno)?.cast()).ok_or(Errno::ENOMEM)
}

// SAFETY: Reservations and mappings are real ones, and the driver's answers are Linux's.
unsafe impl Host for SimHost {
    fn open(&self, path: &str) -> Result<Fd, Errno> {
        self.count(|calls| &mut calls.open);
        self.check_path(path)?;
        self.0.local.install(self.0.process.open(path)?).map(Fd)
    }

    unsafe fn close(&self, fd: Fd) {
        self.count(|calls| &mut calls.close);
        let file = self.0.local.tables().files.remove(&fd.0);
        let id = file.unwrap_or_else(|| panic!("{fd:?} is not open")).id;
        self.0.process.call(|call| call.close(id));
    }

    fn read_file(&self, path: &str, contents: &mut [u8; PAGE_SIZE]) -> Result<usize, Errno> {
        self.count(|calls| &mut calls.read_file);
        self.check_path(path)?;
        // /sys/class/kfd/kfd is a link to the device's folder.
        let path = path.replacen("/sys/class/kfd/", "/sys/devices/virtual/kfd/", 1);
        let text = self.0.sysfs.get(&path).ok_or(Errno::ENOENT)?;
        contents[..text.len()].copy_from_slice(text.as_bytes());
        Ok(text.len())
    }

    unsafe fn ioctl(&self, fd: Fd, request: u32, argument: *mut u8) -> Result<(), Errno> {
        let injected = {
            let script = &mut *self.script();
            script.calls.ioctl += 1;
            script.failing_ioctls.remove(&(script.calls.ioctl - 1))
        };
        injected.map_or(Ok(()), Err)?;
        let file = self.0.local.file(fd.0).ok_or(Errno::EBADF)?;
        let result = match self.0.process.ioctl(file, request, argument.expose_provenance() as u64)
        {
            Reply::Done(result) => result,
            Reply::Parked(wait) => self.finish(&wait),
        };
        self.0.enforce();
        result
    }

    fn reserve(&self, len: usize) -> Result<NonNull<u8>, Errno> {
        self.reserve_with(ptr::null_mut(), len, MapFlags::empty())
    }

    fn reserve_at(&self, at: NonNull<u8>, len: usize) -> Result<(), Errno> {
        self.reserve_with(at.as_ptr(), len, MapFlags::FIXED_NOREPLACE).map(drop)
    }

    unsafe fn map(&self, at: NonNull<u8>, len: usize, fd: Fd, offset: u64) -> Result<(), Errno> {
        self.count(|calls| &mut calls.map);
        self.inject(Purpose::Take)?;
        let range = self.reserved(at, len);
        let file = self.0.local.file(fd.0).ok_or(Errno::EBADF)?;
        let found = self.0.process.call(|call| call.mmap(file, offset, range.end - range.start));
        self.0.enforce();
        let buffer = found?;
        let (memfd, base) = buffer.file.as_ref().ok_or(Errno::EPERM)?;
        let (access, flags) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED);
        // SAFETY: The range is reserved and unused.
        unsafe { mm::mmap(at.as_ptr().cast(), len, access, flags, &memfd.fd, *base) }
            .map_err(errno)?;
        self.0.local.tables().mappings.insert(range, buffer);
        Ok(())
    }

    unsafe fn map_pages(&self, at: NonNull<u8>, len: usize, _: Option<u32>) -> Result<(), Errno> {
        self.count(|calls| &mut calls.map);
        self.inject(Purpose::Take)?;
        self.reserved(at, len);
        let (access, flags) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::FIXED);
        // SAFETY: The range is reserved and unused.
        unsafe { mm::mmap_anonymous(at.as_ptr().cast(), len, access, flags) }
            .map(drop)
            .map_err(errno)
    }

    unsafe fn unmap(&self, at: NonNull<u8>, len: usize) -> Result<(), Errno> {
        self.count(|calls| &mut calls.unmap);
        self.inject(Purpose::Release)?;
        let range = self.reserved(at, len);
        // SAFETY: The range is reserved and unused.
        unsafe { map_inaccessible(at.as_ptr(), len, MapFlags::FIXED) }?;
        self.0.local.tables().mappings.remove(range);
        Ok(())
    }

    unsafe fn release(&self, at: NonNull<u8>, len: usize) {
        self.count(|calls| &mut calls.release);
        let range = self.reserved(at, len);
        self.0.process.call(|call| call.release_addresses(range.clone()));
        {
            let mut tables = self.0.local.tables();
            tables.reservations.remove(range.clone());
            tables.mappings.remove(range);
        }
        // SAFETY: The range is reserved and unused.
        _ = unsafe { mm::munmap(at.as_ptr().cast(), len) };
        self.0.enforce();
    }

    fn wait(&self, word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
        self.count(|calls| &mut calls.wait);
        if word.load(SeqCst) == expected {
            self.doze(word, expected, timeout);
        }
    }

    fn wake(&self, word: &AtomicU32, count: u32) {
        self.count(|calls| &mut calls.wake);
        _ = futex::wake(word, futex::Flags::PRIVATE, count.min(i32::MAX as u32));
    }

    fn relax(&self) {
        if self.0.virtual_time {
            self.let_pass(timing::SYSTEM_CALL);
        } else if self.0.deterministic {
            self.step();
        } else {
            self.0.machine.nudge();
            thread::yield_now();
        }
        self.0.enforce();
    }

    fn now(&self) -> Duration {
        if !self.0.deterministic {
            return crate::clock::Clock::Real.now();
        } else if self.0.virtual_time {
            self.let_pass(timing::SYSTEM_CALL);
            return self.0.machine.now();
        }
        self.0.machine.locked(|system| {
            system.common.clock.advance(Duration::from_nanos(100));
            system.common.clock.now()
        })
    }
}
