//! One kernel's workgroups on several host threads.

use crate::rig::*;
use amdgpu_pm4::GpuAddress;
use amdgpu_pm4::aql::{Barrier, Fences, KernelDispatch};
use sim_device::{Config, Record, Verdict};
use std::num::NonZero;

fn rig() -> Rig {
    Rig::with(Config { deterministic: false, threads: NonZero::new(4), ..config("gfx1100") })
}

#[test]
fn atomics_lose_nothing_and_every_instruction_is_counted_once() {
    let rig = rig();
    let ((queue, kernels), words) = (rig.ready(TEST_KERNELS), rig.buffer(4096, HOST));
    let (workgroups, rounds) = (500, 200);
    let packet = rig.dispatch(&kernels, "contend", &[words, rounds]);
    queue.push(KernelDispatch { grid_size: [workgroups, 1, 1], ..packet });
    rig.assert_clean();
    assert_eq!(peek::<[u64; 3]>(words), [u64::from(workgroups) * rounds; 3]);

    let out = rig.buffer(8 << 20, VRAM);
    for workgroups in [1, 50_000] {
        let packet = rig.dispatch(&kernels, "store", &[out, 1]);
        queue.push(KernelDispatch { grid_size: [workgroups, 1, 1], ..packet });
    }
    rig.assert_clean();
    let counts = rig.host.take_trace().into_iter().filter_map(|record| match record {
        Record::DispatchDone { kernel, instructions, .. } if kernel == "store" => {
            Some(instructions)
        }
        _ => None,
    });
    let counts: Vec<_> = counts.collect();
    assert_eq!(counts, [counts[0], 50_000 * counts[0]]);
}

#[test]
fn a_fault_late_in_a_long_kernel_is_reported_once() {
    let rig = rig();
    let (queue, kernels) = rig.ready(TEST_KERNELS);
    // Each work-item writes 80 bytes. The hidden arguments say that it is alone in its workgroup.
    let mut arguments = [0; 40];
    (arguments[0], arguments[2]) = (rig.buffer(1 << 20, VRAM), 1 << 32 | 1 << 48);
    let packet = rig.dispatch(&kernels, "geometry", &arguments);
    queue.push(KernelDispatch { grid_size: [1 << 20, 1, 1], ..packet });
    rig.host.settle();
    let verdicts: Vec<_> = rig.host.take_findings().iter().map(|finding| finding.verdict).collect();
    assert_eq!(verdicts, [Verdict::KernelFault]);
}

#[test]
fn busy_queues_get_equal_shares_however_often_the_driver_is_called() {
    let rig = rig();
    let (kernels, start) = (rig.ready(TEST_KERNELS).1, rig.signal());
    let grids = [2100, 2050, 2000];
    let queues = grids.map(|workgroups| {
        let (queue, done) = (rig.queue(AQL), rig.signal());
        queue.push(Barrier::and(Fences::SYSTEM, [start.address; 5], GpuAddress::NULL));
        let packet = rig.dispatch(&kernels, "contend", &[rig.buffer(4096, VRAM), 20]);
        let completion_signal = done.address;
        queue.push(KernelDispatch { grid_size: [workgroups, 1, 1], completion_signal, ..packet });
        (queue, done)
    });
    rig.host.take_trace();
    start.set(0);
    while queues.iter().any(|(_, done)| done.value() != 0) {
        rig.wait(start.event, 0, 0);
    }
    rig.assert_clean();
    let lengths = rig.host.take_trace().into_iter().filter_map(|record| match record {
        Record::DispatchDone { instructions, .. } => Some(instructions),
        _ => None,
    });
    let lengths: Vec<_> = lengths.collect();
    assert!(lengths.len() == grids.len() && lengths.is_sorted(), "{lengths:?}");
}
