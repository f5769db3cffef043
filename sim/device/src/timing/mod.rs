//! How long things take in [virtual time](crate::Config::virtual_time).
//!
//! The figures are round numbers of a plausible size. None was measured on a GPU.

mod unit;
mod units;

pub(crate) use units::{Demand, QueueKey, Terms, Ticket, Units};

use kfd::uapi::{CreateQueueArgs, DestroyQueueArgs, Ioctl, SetCuMaskArgs, UpdateQueueArgs};
use std::time::Duration;

/// A system call, or a look at a clock. A thread's own instructions take no time.
pub const SYSTEM_CALL: Duration = Duration::from_micros(1);
/// From the end of a thread's sleep until it runs.
pub const WAKE_UP: Duration = Duration::from_micros(10);
/// Creating, destroying or changing a queue.
pub const QUEUE_CHANGE: Duration = Duration::from_micros(50);
/// Beginning an AQL packet.
pub const AQL_PACKET: Duration = Duration::from_micros(2);
/// A PM4 or SDMA packet.
pub const PACKET: Duration = Duration::from_nanos(100);
/// What each SDMA queue moves in a nanosecond: about what PCIe 4.0 x16 carries.
pub const SDMA_BYTES_PER_NANOSECOND: u64 = 25;
/// What an `s_sleep` costs, whatever its operand.
pub const SLEEP_CYCLES: u64 = 4096;

/// How long an ioctl keeps its caller, beyond a [`SYSTEM_CALL`].
pub fn of_ioctl(request: u32) -> Duration {
    let changes = [
        CreateQueueArgs::REQUEST,
        DestroyQueueArgs::REQUEST,
        UpdateQueueArgs::REQUEST,
        SetCuMaskArgs::REQUEST,
    ];
    // The size of an argument differs between versions, so only the kind and the number count.
    match changes.iter().any(|&change| change as u16 == request as u16) {
        true => QUEUE_CHANGE,
        false => Duration::ZERO,
    }
}

pub(crate) fn of_transfer(bytes: u64) -> Duration {
    Duration::from_nanos(bytes.div_ceil(SDMA_BYTES_PER_NANOSECOND))
}
