//! Events, and the faults and traps that they report.

use crate::rig::*;
use amdgpu_pm4::aql::{Barrier, Fences, KernelDispatch};
use kfd::{Errno, uapi::*};
use sim_device::{Config, Rule, Verdict};
use std::collections::BTreeSet;

// gfx11 machine code, from llvm-mc.
const S_TRAP_2: u32 = 0xbf90_0002;
const S_SETHALT_1: u32 = 0xbf82_0001;
const TRAP_HANDLER: &[u8] = include_bytes!("../../../../rt-core/kernels/trap-gfx11.bin");

#[test]
fn k9_the_event_page_is_given_once_and_kept() {
    let rig = Rig::acquired(config("gfx1100"));
    let give = |size, flags| {
        rig.event_with_page(KFD_IOC_EVENT_MEMORY, rig.buffer_on(0, size, flags).handle)
    };
    rig.assert_refused(give(4096, HOST), Rule::K9, Errno::EINVAL);
    give(32 << 10, GTT).unwrap();
    rig.assert_imprudent(Rule::K9);
    rig.assert_refused(give(32 << 10, HOST), Rule::K9, Errno::EINVAL);

    let rig = Rig::new("gfx1100");
    let free = FreeMemoryOfGpuArgs { handle: rig.event_page_handle };
    rig.assert_refused(rig.ioctl(free), Rule::K9, Errno::EPERM);
    rig.unmap(rig.event_page_handle).unwrap();
    rig.queue(AQL).push(Barrier::marker(Fences::SYSTEM, rig.signal().address));
    rig.assert_stopped(Rule::K9);
}

#[test]
fn k10_there_are_4095_signal_events() {
    let rig = Rig::new("gfx1100");
    let create = || rig.event_with_page(KFD_IOC_EVENT_SIGNAL, 0);
    assert!(std::iter::from_fn(|| create().ok()).eq(1..4096));
    assert_eq!(create(), Err(Errno::ENOSPC));
    let destroy = DestroyEventArgs { event_id: 77, pad: 0 };
    rig.ioctl(destroy).unwrap();
    rig.assert_refused(rig.ioctl(destroy), Rule::K10, Errno::EINVAL);
    assert_eq!(create(), Ok(77));
}

#[test]
fn k10_an_interrupt_wakes_only_an_event_whose_slot_was_written() {
    let rig = Rig::new("gfx1100");
    let (queue, event) = (rig.queue(SDMA), rig.event(KFD_IOC_EVENT_SIGNAL));
    let trap = amdgpu_pm4::sdma::Trap { event_id: event }.encode().unwrap();
    queue.submit(&trap);
    assert_eq!(rig.wait(event, 0, 10), None);
    let slot = rig.event_page + 8 * u64::from(event);
    poke(slot, &1u64);
    queue.submit(&trap);
    assert!(rig.wait(event, 0, 10).is_some());
    assert_eq!(peek::<u64>(slot), u64::MAX);
}

#[test]
fn k11_ages_tell_each_waiter_what_it_missed() {
    for (driver_minor, second_waiter_wakes) in [(14, true), (13, false)] {
        let rig = Rig::with(Config { driver_minor, ..config("gfx1100") });
        let event_id = rig.event(KFD_IOC_EVENT_SIGNAL);
        assert_eq!(rig.wait(event_id, 1, 0), None);
        rig.ioctl(SetEventArgs { event_id, pad: 0 }).unwrap();
        let age = rig.wait(event_id, 1, 5).unwrap().last_event_age();
        assert_eq!(age, if second_waiter_wakes { 2 } else { 1 });
        assert_eq!(rig.wait(event_id, 1, 5).is_some(), second_waiter_wakes);
        assert_eq!(rig.wait(event_id, 2, 5), None);
    }
}

#[test]
fn k12_a_page_fault_stops_every_queue_and_names_the_page() {
    let rig = Rig::new("gfx1100");
    let ((queue, kernels), other, signal) = (rig.ready(TEST_KERNELS), rig.queue(AQL), rig.signal());
    let wild = rig.dispatch(&kernels, "store", &[0x1234_5678, 1]);
    queue.push(KernelDispatch { completion_signal: signal.address, ..wild });
    let fault = rig.wait(rig.fault_event, 0, 10).unwrap().memory_exception_data();
    assert_eq!((fault.va, fault.gpu_id, fault.failure.not_present), (0x1234_5000, rig.ids[0], 1));
    let [finding] = &*rig.host.take_findings() else { panic!() };
    assert!(!finding.fails() && finding.message.contains("packet 1, kernel store"), "{finding}");
    other.push(Barrier::marker(Fences::SYSTEM, signal.address));
    rig.assert_clean();
    assert_eq!(signal.value(), 1);
}

#[test]
fn k12_a_queue_needs_events_for_faults_and_resets() {
    let rig = Rig::new("gfx1100");
    rig.ioctl(DestroyEventArgs { event_id: rig.reset_event, pad: 0 }).unwrap();
    rig.queue(SDMA);
    rig.assert_imprudent(Rule::K12);
}

#[test]
fn m2_a_page_needs_the_right_to_be_written() {
    let rig = Rig::new("gfx1100");
    let ((queue, kernels), read_only) =
        (rig.ready(TEST_KERNELS), rig.buffer(4096, HOST & !WRITABLE));
    queue.push(rig.dispatch(&kernels, "store", &[read_only, 1]));
    assert_eq!(rig.verdicts(), [Verdict::KernelFault]);
    let failure = rig.wait(rig.fault_event, 0, 0).unwrap().memory_exception_data().failure;
    assert_eq!((failure.not_present, failure.read_only), (0, 1));
}

/// Runs a kernel that aborts, with a handler or without.
fn abort(handler: Option<&[u8]>) -> (Rig, Queue) {
    let rig = Rig::new("gfx1100");
    let (tba_addr, gpu_id) = (handler.map_or(0, |code| rig.holding(code)), rig.ids[0]);
    rig.ioctl(SetTrapHandlerArgs { tba_addr, gpu_id, ..Default::default() }).unwrap();
    let (queue, kernels) = rig.ready(TEST_KERNELS);
    poke(kernels.entry("store"), &S_TRAP_2);
    queue.push(rig.dispatch(&kernels, "store", &[0, 0]));
    (rig, queue)
}

#[test]
fn k13_a_trap_needs_a_handler() {
    let (rig, _) = abort(None);
    rig.assert_stopped(Rule::K13);
    assert_eq!(rig.wait(rig.reset_event, 0, 0).unwrap().hw_exception_data().memory_lost, 1);
}

#[test]
fn k14_a_handler_reports_through_the_queue() {
    let (rig, queue) = abort(Some(TRAP_HANDLER));
    assert!(rig.wait(queue.plan.error.event, 0, 10).is_some());
    assert_eq!(queue.plan.error.value(), 1 << (EC_QUEUE_WAVE_ABORT - 1));
    assert_eq!(rig.verdicts(), [Verdict::KernelFault]);
    abort(Some(&S_SETHALT_1.to_le_bytes())).0.assert_stopped(Rule::K14);
}

#[test]
fn k14_a_page_fault_may_be_a_queue_error_as_well() {
    let errors = (0..8).map(|seed| {
        let rig = Rig::with(harsh("gfx1100", seed));
        let queue = store_with_handler(&rig, 0x5000);
        assert!(rig.wait(rig.fault_event, 0, 0).is_some());
        queue.plan.error.value()
    });
    let memory_violation = 1 << (EC_QUEUE_WAVE_MEMORY_VIOLATION - 1);
    assert_eq!(errors.collect::<BTreeSet<_>>(), [0, memory_violation].into());
}

fn store_with_handler(rig: &Rig, address: u64) -> Queue {
    let (tba_addr, gpu_id) = (rig.holding(TRAP_HANDLER), rig.ids[0]);
    rig.ioctl(SetTrapHandlerArgs { tba_addr, gpu_id, ..Default::default() }).unwrap();
    let (queue, kernels) = rig.ready(TEST_KERNELS);
    queue.push(rig.dispatch(&kernels, "store", &[address, 0]));
    assert_eq!(rig.verdicts(), [Verdict::KernelFault]);
    queue
}

#[test]
fn k14_an_address_outside_every_aperture_is_a_queue_error() {
    let rig = Rig::new("gfx1100");
    let queue = store_with_handler(&rig, 0xdead_beef_0000_0000);
    assert_eq!(queue.plan.error.value(), 1 << (EC_QUEUE_WAVE_APERTURE_VIOLATION - 1));
    assert_eq!(rig.wait(rig.fault_event, 0, 0), None);
}
