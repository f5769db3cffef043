//! rocPRIM's tests of scans, reductions and sorts, by a warp, a block and the whole device.

use super::gtest::{Folder, Test};
use super::simulator::Simulator;
use super::suite::Suite;
use super::{sample, sid};
use anyhow::Result;
use std::time::Duration;
use toolchain::debian::Suite::Sid;

const SAMPLE: usize = 400;
const DEVICE_SAMPLE: usize = 15;
const WARP_AND_BLOCK: [&str; 6] = [
    "test_warp_scan",
    "test_warp_reduce",
    "test_warp_sort",
    "test_block_scan",
    "test_block_reduce",
    "test_block_radix_sort",
];
/// Debian does not ship test_device_scan, but the scans with head flags are built on that scan.
const DEVICE: [&str; 4] = [
    "test_device_reduce",
    "test_device_segmented_scan",
    "test_device_radix_sort",
    "test_device_merge_sort",
];
/// Parts of the names of tests that take billions of items.
const HUGE: [&str; 2] = ["Large", "Over4G"];

pub fn suite(simulator: &Simulator) -> Result<Suite> {
    let folder = Folder(Sid.unpack(&["librocprim-tests"])?);
    let small = sample::across(folder.list(simulator, &WARP_AND_BLOCK)?, Test::operation, SAMPLE);
    let mut device = folder.list(simulator, &DEVICE)?;
    device.retain(|test| !HUGE.iter().any(|part| test.name.contains(part)));
    let device = sample::across(device, Test::operation, DEVICE_SAMPLE);
    let programs = vec![
        folder.program("warps and blocks", small, Duration::from_secs(15)),
        folder.program("the device", device, Duration::from_secs(60)),
    ];
    Ok(Suite { versions: sid::versions(&folder.0, "librocprim-tests")?, programs })
}
