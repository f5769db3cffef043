//! Counting a process's system calls with strace.

use crate::bench::count::{Machine, fresh_folder};
use anyhow::Result;
use std::fs;
use std::process::Command;
use toolchain::wrapped;

/// `AMDKFD_IOC_WAIT_EVENTS`.
const WAIT_EVENTS: &str = ", 0xc0184b0c,";

/// Those of all threads, from `exec` on.
#[derive(Debug, PartialEq)]
pub struct SystemCalls {
    pub all: u64,
    pub ioctls: u64,
    /// All but the sleeps, whose number is one of time.
    pub steady_ioctls: u64,
    /// Those that open a node in /dev, and a file of the driver's topology.
    pub device_opens: u64,
    pub topology_reads: u64,
}

impl SystemCalls {
    pub fn of(machine: Machine, program: &Command) -> Result<Self> {
        let log = fresh_folder("startup-calls")?.join("strace.txt");
        let mut strace = toolchain::strace()?;
        strace.args(["-f", "-qq", "-e", "raw=ioctl", "-e", "signal=none", "-o"]).arg(&log);
        machine.run(&wrapped(strace, program))?;
        Ok(Self::read(&fs::read_to_string(log)?))
    }

    fn read(log: &str) -> Self {
        // A line is a thread's id and a call, or else the rest of a call that another interrupted.
        let calls = log.lines().filter_map(|line| Some(line.split_once(' ')?.1.trim_start()));
        let calls = Vec::from_iter(calls.filter(|call| !call.starts_with('<')));
        let count = |name: &str, part: &str| {
            calls.iter().filter(|call| call.starts_with(name) && call.contains(part)).count() as u64
        };
        Self {
            all: calls.len() as u64,
            ioctls: count("ioctl(", ""),
            steady_ioctls: count("ioctl(", "") - count("ioctl(", WAIT_EVENTS),
            device_opens: count("open", "\"/dev/"),
            topology_reads: count("open", "/kfd/topology/"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interrupted_call_counts_once() {
        let log = r#"7  open("/dev/kfd", O_RDWR) = 3
7  access("/dev/dri/renderD128", R_OK|W_OK) = 0
8  ioctl(0x3, 0xc0184b0c, 0x7ffd <unfinished ...>
7  ioctl(0x3, 0x80084b01, 0x7ffe) = 0
8  <... ioctl resumed>) = 0
7  openat(AT_FDCWD, "/sys/devices/virtual/kfd/kfd/topology/nodes/0/gpu_id", O_RDONLY) = 4
"#;
        assert_eq!(
            SystemCalls::read(log),
            SystemCalls { all: 5, ioctls: 2, steady_ioctls: 1, device_opens: 1, topology_reads: 1 }
        );
    }
}
