//! What `SimHost` offers a test.

use crate::rig::*;
use amdgpu_pm4::aql::{Barrier, Fences};
use kfd::{Errno, Host, uapi::*};
use sim_device::{Config, Rule, SimHost};

fn break_k4(host: &SimHost) {
    let mut args = AcquireVmArgs::default();
    // SAFETY: The argument has the request's type.
    let result = unsafe {
        host.ioctl(host.open("/dev/kfd").unwrap(), AcquireVmArgs::REQUEST, (&raw mut args).cast())
    };
    assert_eq!(result, Err(Errno::EINVAL));
}

#[test]
#[should_panic = "rule K4 broken: AMDKFD_IOC_ACQUIRE_VM: no GPU has the id 0"]
fn a_broken_rule_fails_the_test() {
    break_k4(&SimHost::of("gfx1100"));
}

#[test]
fn a_waived_rule_is_still_refused_and_listed() {
    let host = SimHost::new(Config { waivers: vec!["k4".parse().unwrap()], ..Config::default() });
    break_k4(&host);
    let [finding] = &*host.take_findings() else { panic!() };
    assert!(finding.waived && !finding.fails() && finding.rule() == Some(Rule::K4));
}

#[test]
fn failures_are_injected_and_calls_counted() {
    let rig = Rig::opened(config("gfx1100"));
    rig.host.fail_open("/dev/dri/renderD128", Errno::EPERM);
    assert_eq!(rig.host.open("/dev/dri/renderD128"), Err(Errno::EPERM));
    assert_eq!(rig.host.open("/dev/dri/renderD129"), Err(Errno::ENOENT));
    rig.host.fail_ioctl(1, Errno::ENOMEM);
    let results = [(); 3].map(|()| rig.ioctl(GetVersionArgs::default()).err());
    assert_eq!(results, [None, Some(Errno::ENOMEM), None]);
    let calls = rig.host.calls();
    assert_eq!((calls.open, calls.ioctl, calls.total(), rig.host.open_files()), (4, 3, 7, 2));
}

#[test]
fn a_bad_pointer_is_efault() {
    let rig = Rig::opened(config("gfx1100"));
    // SAFETY: The simulator checks addresses, as the kernel does.
    let result =
        unsafe { rig.host.ioctl(rig.kfd, GetVersionArgs::REQUEST, std::ptr::dangling_mut()) };
    assert_eq!(result, Err(Errno::EFAULT));
}

#[test]
fn a_threaded_gpu_runs_without_being_called() {
    let rig = Rig::with(Config::default());
    let (queue, done) = (rig.queue(AQL), rig.signal());
    queue.push(Barrier::marker(Fences::SYSTEM, done.address));
    let finished = (0..60_000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(1));
        done.value() == 0
    });
    assert!(finished);
    rig.assert_clean();
}
