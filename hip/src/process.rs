//! The process's runtime, which starts with the first call that needs it (B1).

use crate::{Result, handles::lock, registry, scheduler, thread, tools, types::*};
use core::{
    ffi::c_int,
    mem::MaybeUninit,
    ptr,
    sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize, Ordering::*},
};
use rt_core::{Chore, Device, Linux, Options, Output, Runtime, Stream};
use std::sync::{Mutex, OnceLock};

/// It is never dropped, so exit handlers and other threads can use it to the very end.
pub struct Process {
    pub runtime: Runtime,
    /// The null stream of each device.
    pub null_streams: Vec<Stream>,
    preferences: Vec<Preferences>,
}

/// What a program has said about a device that changes nothing here, and that it can read back.
pub struct Preferences {
    /// Every wait spins briefly and then sleeps.
    pub flags: AtomicU32,
    /// The heap of kernels' `malloc` grows as needed, so it always has at least this much.
    pub heap_bytes: AtomicUsize,
}

impl Default for Preferences {
    fn default() -> Self {
        // The heap is that of AMD's runtime (clr: `HIP_INITIAL_DM_SIZE`).
        Self { flags: AtomicU32::new(hipDeviceScheduleSpin), heap_bytes: AtomicUsize::new(8 << 20) }
    }
}

impl Preferences {
    pub fn reset(&self) {
        let Self { flags, heap_bytes } = Self::default();
        self.flags.store(flags.into_inner(), Relaxed);
        self.heap_bytes.store(heap_bytes.into_inner(), Relaxed);
    }
}

/// Null before the start, and in a forked child.
static RUNNING: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());
static FORKED: AtomicBool = AtomicBool::new(false);

/// The runtime, if it has started.
#[inline(always)]
pub fn running() -> Option<&'static Process> {
    // SAFETY: the pointer is null, or points into a static that never changes again.
    unsafe { RUNNING.load(Acquire).as_ref() }
}

#[inline(always)]
pub fn process() -> Result<&'static Process> {
    running().map_or_else(start, Ok)
}

/// Whether this is the child of a process that had started. The driver's objects are then the
/// parent's, and their memory is not even mapped (K3).
pub fn is_forked() -> bool {
    FORKED.load(Relaxed)
}

#[cold]
fn start() -> Result<&'static Process> {
    static STARTED: OnceLock<rt_core::Result<Process>> = OnceLock::new();
    extern "C" fn in_child() {
        FORKED.store(true, Relaxed);
        RUNNING.store(ptr::null_mut(), Relaxed);
    }

    if is_forked() {
        return Err(hipErrorNotInitialized.because(
            "HIP cannot be used in the forked child of a process that has used it; fork before the first HIP call, or exec",
        ));
    }
    static HAS_TRIED: Mutex<bool> = Mutex::new(false);
    let mut has_tried = lock(&HAS_TRIED);
    if !core::mem::replace(&mut *has_tried, true) {
        // SAFETY: the handler only stores to atomics.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
    let variables = &|name: &str| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
    let options = Options { variables, spawn: Some(Box::new(spawn)), print: Some(Box::new(print)) };
    let runtime = match STARTED.get().is_none().then(|| Runtime::with_options(Linux, options)) {
        // Nothing has been bound yet, so a later call can try again.
        Some(Err(rt_core::Error::Driver(error))) => return Err(rt_core::Error::from(error).into()),
        runtime => runtime,
    };
    let started = STARTED.get_or_init(|| {
        let runtime = runtime.expect("it has not started")?;
        scheduler::attach(&runtime)?;
        tools::observe_work(&runtime)?;
        registry::prepare_all(&runtime);
        Ok(Process {
            preferences: runtime.devices().map(|_| Preferences::default()).collect(),
            null_streams: runtime.devices().map(|device| device.null_stream()).collect(),
            runtime,
        })
    });
    let process = started.as_ref().map_err(rt_core::Error::clone)?;
    RUNNING.store(ptr::from_ref(process).cast_mut(), Release);
    Ok(process)
}

/// Goes through C's own streams, so that it stays in order with what the program prints.
fn print(output: Output, text: &[u8]) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
        static stderr: *mut libc::FILE;
    }
    // SAFETY: libc keeps both streams valid, and locks them itself.
    unsafe {
        let stream = if output == Output::Stderr { stderr } else { stdout };
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stream);
        libc::fflush(stream);
    }
}

fn spawn(runtime: Runtime, chore: Chore) -> bool {
    spawn_thread(format!("hip-{chore:?}").to_lowercase(), move || _ = runtime.work(chore)).is_ok()
}

/// Starts a thread of the library's own.
pub fn spawn_thread(name: String, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // The thread inherits the mask, so it never takes a signal that is meant for the program.
    // SAFETY: each set is filled in before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let spawned = std::thread::Builder::new().name(name).spawn(work);
    // SAFETY: the call above filled the set in.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    spawned.map(drop)
}

impl Process {
    pub fn device_count(&self) -> usize {
        self.null_streams.len()
    }

    /// The device with an ordinal that C gave.
    pub fn device(&self, ordinal: c_int) -> Result<&Device> {
        let stream = usize::try_from(ordinal).ok().and_then(|index| self.null_streams.get(index));
        stream.map(Stream::device).ok_or_else(|| {
            hipErrorInvalidDevice.because(format_args!(
                "there is no device {ordinal}: there are {}",
                self.device_count()
            ))
        })
    }

    pub fn preferences(&self, device: &Device) -> &Preferences {
        &self.preferences[device.index()]
    }

    /// The null stream of the calling thread's device.
    #[inline(always)]
    pub fn null_stream(&self) -> &Stream {
        &self.null_streams[thread::device()]
    }
}

/// The device with an ordinal that C gave.
pub fn device(ordinal: c_int) -> Result<&'static Device> {
    process()?.device(ordinal)
}

/// The calling thread's device.
pub fn current_device() -> Result<&'static Device> {
    Ok(process()?.null_stream().device())
}
