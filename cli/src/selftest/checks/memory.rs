//! Memory whose pages or mappings change.

use super::Figure;
use crate::selftest::rig::{Rig, Trial, applies_if, compare, noise, relayed};
use anyhow::{Result, ensure};
use kfd::PAGE_SIZE;
use rt_core::vmm::{Access, AddressRange, PhysicalMemory};
use rt_core::{GpuAddress, Home, Linux};
use std::{fs::File, os::unix::fs::FileExt, slice};

const MANAGED_WORDS: usize = 16 << 10;
const MANAGED_BYTES: usize = 4 * MANAGED_WORDS;

fn managed_rig(trial: &Trial) -> Result<Rig> {
    let rig = trial.rig()?;
    applies_if(rig.device.runtime().can_move_memory(), "the driver cannot move memory")?;
    Ok(rig)
}

/// # Safety
///
/// It is a managed allocation of this module's size, which no GPU is using.
unsafe fn on_host<'a>(address: GpuAddress) -> &'a mut [u32] {
    // SAFETY: passed on to the caller.
    unsafe { slice::from_raw_parts_mut(address.get() as *mut u32, MANAGED_WORDS) }
}

/// M14. The results come home by a prefetch, and then by the CPU's own page faults.
pub fn managed(trial: &Trial) -> Result<Figure> {
    let rig = managed_rig(trial)?;
    let allocate = || rig.device.allocate_managed(0, MANAGED_BYTES);
    let (from, to, gpu) = (allocate()?, allocate()?, Home::Device(rig.device.index()));
    for (round, home) in (0..).zip([Home::Host, gpu]) {
        let words = noise(round, MANAGED_WORDS);
        // SAFETY: the allocations have that many words, and the host and the GPU take turns.
        unsafe {
            on_host(from).copy_from_slice(&words);
            rig.stream.prefetch(from, MANAGED_BYTES, gpu)?;
            rig.stream.prefetch(to, MANAGED_BYTES, gpu)?;
            rig.relay(to, from, MANAGED_WORDS)?;
            rig.stream.prefetch(to, MANAGED_BYTES, home)?;
            rig.stream.synchronize()?;
            compare(&format!("after a prefetch to {home:?}"), on_host(to), &relayed(&words, 1))?;
        }
    }
    Ok(None)
}

pub fn migration(trial: &Trial) -> Result<Figure> {
    let rig = managed_rig(trial)?;
    applies_if(!rig.device.properties()?.integrated, "this GPU shares the host's memory")?;
    // The CPU keeps its mapping of such a GPU's pages (linux: MEMORY_DEVICE_COHERENT).
    let link = rig.device.node().host_link(&Linux)?;
    applies_if(!link.xgmi, "the host reaches this GPU's memory in place")?;
    let (address, pages) =
        (rig.device.allocate_managed(0, MANAGED_BYTES)?, MANAGED_BYTES / PAGE_SIZE);
    // SAFETY: the allocation is new.
    unsafe { on_host(address) }.fill(1);
    let before = pages_on_host(address.get(), pages);
    applies_if(before.is_ok_and(|count| count == pages), "/proc/self/pagemap does not show pages")?;

    rig.stream.prefetch(address, MANAGED_BYTES, Home::Device(rig.device.index()))?;
    rig.stream.synchronize()?;
    let moved = pages - pages_on_host(address.get(), pages)?;
    applies_if(!trial.is_simulated, "the simulator moves no pages")?;
    ensure!(moved > 0, "all {pages} pages stayed on the host");
    Ok(Some(format!("{moved} of {pages} pages moved")))
}

/// A page that is on a GPU counts as swapped out (linux: admin-guide/mm/pagemap.rst).
fn pages_on_host(address: u64, pages: usize) -> Result<usize> {
    const PRESENT: u64 = 1 << 63;
    let mut entries = vec![[0; 8]; pages];
    let offset = address / PAGE_SIZE as u64 * 8;
    File::open("/proc/self/pagemap")?.read_exact_at(entries.as_flattened_mut(), offset)?;
    Ok(entries.into_iter().filter(|&entry| u64::from_ne_bytes(entry) & PRESENT != 0).count())
}

/// M13. One address is given new memory again and again, and a kernel uses it at once. A second
/// mapping of that memory shows what the kernel did, so a stale translation cannot hide either.
pub fn mappings(trial: &Trial) -> Result<Figure> {
    const WORDS: usize = 2048;
    const BYTES: usize = 2 << 20;
    let rig = trial.rig()?;
    let runtime = rig.device.runtime();
    applies_if(runtime.has_virtual_memory(), "the driver is too old to keep such mappings")?;
    let map = |range: &AddressRange, memory: &PhysicalMemory| {
        range.map(0, memory)?;
        runtime.set_access(range.address(), BYTES, &[(&rig.device, Access::ReadWrite)])
    };
    let second_half = |range: &AddressRange| range.address() + BYTES as u64 / 2;
    let (moving, mut kept) = (runtime.reserve(BYTES, 0)?, Vec::new());
    for round in 0..trial.scaled(16, 2) {
        let (memory, steady) = (rig.device.create_physical(BYTES, 0)?, runtime.reserve(BYTES, 0)?);
        let words = noise(round, WORDS);
        let host = rig.pinned(&words)?;
        map(&steady, &memory)?;
        // SAFETY: each range has that many words, and is mapped while kernels use it.
        unsafe {
            rig.relay(steady.address(), host.address(), WORDS)?;
            rig.stream.synchronize()?;
            map(&moving, &memory)?;
            rig.relay(second_half(&moving), moving.address(), WORDS)?;
            rig.stream.synchronize()?;
            rig.relay(host.address(), second_half(&steady), WORDS)?;
            rig.stream.synchronize()?;
            runtime.unmap(moving.address(), BYTES)?;
        }
        compare(&format!("mapping {round}"), &host, &relayed(&words, 3))?;
        // So that the next round has other pages.
        kept.push(steady);
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use kfd::Host;

    /// The simulator cannot show the other half of `migration`.
    #[test]
    fn pages_that_the_host_lacks_are_not_counted() {
        let start = Linux.reserve(4 * PAGE_SIZE).unwrap();
        // SAFETY: the pages are this test's own.
        unsafe {
            Linux.map_pages(start, 4 * PAGE_SIZE, None).unwrap();
            start.write_volatile(1);
            start.add(3 * PAGE_SIZE).write_volatile(1);
        }
        assert_eq!(pages_on_host(start.addr().get() as u64, 4).unwrap(), 2);
    }
}
