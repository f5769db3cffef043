//! Our trap handler, and the driver's reports of kernels that go wrong (K8, K12 to K14, Q6).

use super::Figure;
use crate::selftest::rig::{Rig, Trial, applies_if, compare, hash};
use anyhow::{Context, Result, bail};
use kfd::{Host, Linux, PAGE_SIZE, Version, uapi::HSA_CAP_TRAP_DEBUG_FIRMWARE_SUPPORTED};
use rt_core::{Cause, Device, Error, GpuAddress, Shape};

/// Without reports the runtime installs no handler, and a kernel would run on past its trap.
fn rig_with_handler(trial: &Trial) -> Result<Rig> {
    let rig = trial.rig()?;
    let runtime = rig.device.runtime();
    let is_capable =
        |gpu: Device| gpu.node().capability & HSA_CAP_TRAP_DEBUG_FIRMWARE_SUPPORTED != 0;
    let reports =
        runtime.driver_version() >= Version::RUNTIME_ENABLE && runtime.devices().all(is_capable);
    applies_if(reports, "the driver or the firmware is too old to report traps")?;
    Ok(rig)
}

pub fn debug_trap(trial: &Trial) -> Result<Figure> {
    let rig = rig_with_handler(trial)?;
    let out = rig.pinned(&[0; 256])?;
    // SAFETY: there is a word for each work-item.
    unsafe { rig.launch("debug_trap", Shape::new(2, 128), (&out,)) }?;
    rig.stream.synchronize()?;
    let expected = Vec::from_iter((0..256).map(|item| hash(item).wrapping_add(item % 2)));
    compare("the lanes' values", &out, &expected).map(|()| None)
}

pub fn abort(trial: &Trial) -> Result<Figure> {
    let rig = rig_with_handler(trial)?;
    // SAFETY: the kernel touches nothing.
    unsafe { rig.launch("give_up", Shape::new(1, 1), ()) }?;
    fails_with(&rig, |cause| matches!(cause, Cause::Abort | Cause::Trap))
}

pub fn page_fault(trial: &Trial) -> Result<Figure> {
    let rig = trial.rig()?;
    let wild = GpuAddress::new(Linux.reserve(PAGE_SIZE)?.addr().get() as u64);
    // SAFETY: the address is reserved, so nothing has memory there.
    unsafe { rig.launch("store", Shape::new(1, 1), (wild, 1u32)) }?;
    fails_with(&rig, |cause| matches!(cause, Cause::PageFault { address, .. } if address == wild))
}

fn fails_with(rig: &Rig, is_expected: impl Fn(Cause) -> bool) -> Result<Figure> {
    match rig.stream.synchronize() {
        Err(Error::Failed(failure)) if is_expected(failure.cause) => Ok(None),
        Err(error) => Err(error).context("it was reported otherwise"),
        Ok(()) => bail!("the kernel seemed to finish well"),
    }
}
