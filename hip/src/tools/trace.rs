//! The trace that `BELLPULL_TRACE` asks for. The core's timeline has the GPUs' side, and the calls
//! are added here.

use super::{arguments, trace_file::TraceFile};
use crate::{
    Result,
    dispatch::{Call, Index, Kind},
    handles::lock,
    report,
    types::*,
    variables,
};
use core::{
    cell::Cell,
    ffi::CStr,
    fmt::Write,
    ptr,
    sync::atomic::{AtomicBool, AtomicPtr, Ordering::*},
    time::Duration,
};
use rt_core::{
    Host, Linux, Runtime,
    trace::{Event, Sink, Timeline, Track},
};
use std::{
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock},
};

/// Set if the trace is on. It is absolute, since the program may change its folder.
static PATH: OnceLock<PathBuf> = OnceLock::new();
static IS_PAUSED: AtomicBool = AtomicBool::new(false);
static TIMELINE: OnceLock<Arc<Timeline>> = OnceLock::new();
/// Null until the first event, and again in a forked child, which needs a window of its own.
static WRITER: AtomicPtr<Writer> = AtomicPtr::new(ptr::null_mut());

thread_local! {
    /// The thread's number, once its track has a title.
    static THREAD: Cell<u32> = const { Cell::new(0) };
    static IS_IN_CALL: Cell<bool> = const { Cell::new(false) };
}

struct Writer {
    process: u32,
    state: Mutex<State>,
}

struct State {
    /// None after a failure, which is reported once.
    file: Option<TraceFile>,
    text: String,
}

pub fn start() {
    extern "C" fn in_child() {
        WRITER.store(ptr::null_mut(), Relaxed);
        THREAD.set(0);
    }
    extern "C" fn at_exit() {
        if let Some(timeline) = TIMELINE.get().filter(|_| !crate::process::is_forked()) {
            timeline.finish();
        }
    }

    let Some(path) = variables::path("BELLPULL_TRACE") else { return };
    IS_PAUSED.store(variables::is_on("BELLPULL_TRACE_PAUSED"), Relaxed);
    _ = PATH.set(std::path::absolute(&path).unwrap_or(path.into()));
    // SAFETY: the library is never unloaded.
    unsafe {
        libc::pthread_atfork(None, None, Some(in_child));
        libc::atexit(at_exit);
    }
}

fn is_on() -> bool {
    PATH.get().is_some()
}

/// The compiler's calls would triple a launch's slices, and say nothing.
pub fn wants(index: Index) -> bool {
    is_on() && !index.is_compilers()
}

/// Adds the GPUs' side, as the runtime starts.
pub fn observe(runtime: &Runtime) -> rt_core::Result<()> {
    if is_on() {
        _ = TIMELINE.set(Timeline::attach(runtime, ToFile)?);
    }
    Ok(())
}

impl Writer {
    fn get() -> &'static Self {
        // SAFETY: a writer is never freed once it is stored.
        unsafe { WRITER.load(Acquire).as_ref() }.unwrap_or_else(Self::start)
    }

    #[cold]
    fn start() -> &'static Self {
        let state =
            State { file: PATH.get().map(|path| TraceFile::new(path)), text: String::new() };
        let new = Box::leak(Box::new(Self { process: std::process::id(), state: state.into() }));
        if WRITER.compare_exchange(ptr::null_mut(), new, Release, Relaxed).is_err() {
            return Self::get();
        }
        let program = std::env::args_os().next().unwrap_or_default();
        new.title("process_name", new.process, &program.to_string_lossy());
        new
    }

    fn write(&self, make: impl FnOnce(&mut String)) {
        let State { file, text } = &mut *lock(&self.state);
        make(text);
        write_to(file, text);
    }

    fn title(&self, what: &str, thread: u32, title: &str) {
        self.write(|text| {
            _ = Event::title(text, what, Track { process: self.process, thread }, title)
        });
    }

    /// The calling thread's track.
    fn track(&self) -> Track {
        if THREAD.get() == 0 {
            let mut name = [0u8; 16];
            // SAFETY: the kernel's names for threads fit, with their NUL.
            unsafe {
                THREAD.set(libc::gettid() as u32);
                libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr());
            }
            let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
            self.title("thread_name", THREAD.get(), &name.to_string_lossy());
        }
        Track { process: self.process, thread: THREAD.get() }
    }
}

fn write_to(file: &mut Option<TraceFile>, event: &str) {
    if let Some(Err(error)) = file.as_mut().map(|file| file.write(event)) {
        *file = None;
        let path = PATH.get().map(PathBuf::as_path).unwrap_or("".as_ref());
        report(format_args!("the trace stops here: cannot write {path:?}: {error}"));
    }
}

struct ToFile;

impl Sink for ToFile {
    fn write(&self, event: &str) {
        write_to(&mut lock(&Writer::get().state).file, event);
    }

    fn process(&self) -> u32 {
        Writer::get().process
    }

    fn caller(&self) -> Option<Track> {
        IS_IN_CALL.get().then(|| Writer::get().track())
    }

    fn is_paused(&self) -> bool {
        IS_PAUSED.load(Relaxed)
    }
}

#[inline(always)]
pub fn around(call: &Call, proceed: impl FnOnce() -> u64) -> u64 {
    let is_traced = wants(call.function.index) && !IS_PAUSED.load(Relaxed);
    let traced = is_traced.then(|| (IS_IN_CALL.replace(true), Linux.now()));
    let result = proceed();
    if let Some((was_in_call, start)) = traced {
        IS_IN_CALL.set(was_in_call);
        record(call, result, start);
    }
    result
}

#[inline(never)]
fn record(call: &Call, result: u64, start: Duration) {
    let (taken, writer, function) =
        (Linux.now().saturating_sub(start), Writer::get(), call.function);
    let has_failed = function.result == Kind::Error && hipError_t(result as u32) != hipSuccess;
    // A launch is kept cheap: its kernel's slice has the rest.
    let kernel = arguments::kernel(call).filter(|_| !has_failed).map(CStr::to_string_lossy);
    let (mut text, mut split) = (String::new(), 0);
    if kernel.is_none() {
        text.reserve(256);
        _ = write!(text, "{}", arguments::Arguments(call));
        split = text.len();
        _ = write!(text, "{}", arguments::Results(call, result));
    }

    let track = writer.track();
    writer.write(|line| {
        let mut event = Event::slice(line, "hip", function.name, track, start, taken);
        match &kernel {
            Some(kernel) => event.text("kernel", kernel),
            None => event.text("arguments", &text[..split]).text("result", &text[split..]),
        }
        .finish();
    });
    // A program may end at once when a call fails, or has waited.
    if let Some(timeline) =
        TIMELINE.get().filter(|_| kernel.is_none() && !crate::process::is_forked())
    {
        timeline.catch_up();
    }
}

fn pause(is_paused: bool) -> Result {
    if !is_on() {
        return Err(
            hipErrorNotSupported.because("no trace is being written: see `bellpull run --trace`")
        );
    }
    IS_PAUSED.store(is_paused, Relaxed);
    Ok(())
}

export!(
    /// Resumes the trace.
    fn hipProfilerStart() -> Result {
        pause(false)
    }

    /// Leaves later calls, and their work, out of the trace.
    fn hipProfilerStop() -> Result {
        pause(true)
    }
);
