//! The caps on one input's time and memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const CPU_SECONDS: libc::time_t = 2;
/// Past this, allocations fail. That must be an error, not an abort.
const MAX_BYTES: usize = 64 << 20;
/// What any input may take, however short.
const FIXED_BYTES: usize = 1 << 20;

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does the work. The program has one thread.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let live = LIVE.load(Relaxed) + layout.size();
        if live > MAX_BYTES {
            return std::ptr::null_mut();
        }
        LIVE.store(live, Relaxed);
        PEAK.store(PEAK.load(Relaxed).max(live), Relaxed);
        // SAFETY: passed on to the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE.store(LIVE.load(Relaxed) - layout.size(), Relaxed);
        // SAFETY: passed on to the caller.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Panics if `run` leaks, or takes more than `bytes` beyond the fixed allowance. If it is too slow,
/// the process aborts.
pub fn within(bytes: usize, run: impl FnOnce() -> bool) -> bool {
    let before = LIVE.load(Relaxed);
    PEAK.store(before, Relaxed);
    extern "C" fn on_time_out(_: libc::c_int) {
        eprintln!("the input took over {CPU_SECONDS} s");
        std::process::abort();
    }
    static HANDLER: Once = Once::new();
    HANDLER.call_once(|| {
        // SAFETY: the handler never returns to the code that it interrupts.
        _ = unsafe { libc::signal(libc::SIGPROF, on_time_out as *const () as usize) }
    });
    let seconds = |tv_sec| libc::timeval { tv_sec, tv_usec: 0 };
    let end_after = |limit| {
        let timer = libc::itimerval { it_interval: seconds(0), it_value: seconds(limit) };
        // SAFETY: the call only reads the timer.
        unsafe { libc::setitimer(libc::ITIMER_PROF, &timer, std::ptr::null_mut()) };
    };

    end_after(CPU_SECONDS);
    let result = run();
    // That stops the timer.
    end_after(0);
    let taken = PEAK.load(Relaxed) - before;
    assert!(taken <= bytes.saturating_add(FIXED_BYTES), "the input took {taken} bytes");
    assert_eq!(LIVE.load(Relaxed), before, "the input leaked");
    result
}
