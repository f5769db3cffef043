//! Whether interrupts arrive (K9, K10, Q15).
//!
//! The runtime's sleeps are bounded, so without interrupts it would only be slow. The check
//! therefore listens in on the driver's answers.

use super::Figure;
use crate::{pass_on::pass_on, selftest::rig::Trial};
use anyhow::{Result, bail};
use kfd::uapi::{Ioctl, KFD_IOC_WAIT_RESULT_COMPLETE, WaitEventsArgs};
use kfd::{Errno, Fd, Host, Linux, PAGE_SIZE};
use rt_core::Shape;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

static WAS_WOKEN: AtomicBool = AtomicBool::new(false);

pub fn wake(trial: &Trial) -> Result<Figure> {
    // A wait may find its work done between two sleeps, and the driver may drop an interrupt.
    const TRIES: usize = 20;
    let rig = trial.rig_on(trial.device_on(Listener(Linux))?)?;
    let (gate, ticks) = (rig.gate()?, rig.ticks(Duration::from_millis(20)));
    WAS_WOKEN.store(false, Relaxed);
    for _ in 0..TRIES {
        // SAFETY: the kernel touches only the gate, and gives up on it.
        unsafe { rig.launch("hold", Shape::new(1, 1), (gate.address(), ticks)) }?;
        rig.stream.synchronize()?;
        if WAS_WOKEN.load(Relaxed) {
            return Ok(None);
        }
    }
    bail!("in {TRIES} waits, every sleep ran to its time-out")
}

/// [`Linux`], which also notes a sleep that an event ended.
struct Listener(Linux);

// SAFETY: each method does what `Linux`'s does.
unsafe impl Host for Listener {
    unsafe fn ioctl(&self, fd: Fd, request: u32, argument: *mut u8) -> Result<(), Errno> {
        // SAFETY: the caller's promise is the same, and says what type the argument has.
        unsafe {
            self.0.ioctl(fd, request, argument)?;
            if request == WaitEventsArgs::REQUEST {
                let result = argument.cast::<WaitEventsArgs>().read().wait_result;
                WAS_WOKEN.fetch_or(result == KFD_IOC_WAIT_RESULT_COMPLETE, Relaxed);
            }
        }
        Ok(())
    }

    fn read_file(&self, path: &str, contents: &mut [u8; PAGE_SIZE]) -> Result<usize, Errno> {
        self.0.read_file(path, contents)
    }

    pass_on!();
}
