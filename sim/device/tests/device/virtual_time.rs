//! The model of time, against figures worked out from what docs/simulator.md says of it.

use crate::rig::*;
use crate::sdma::{copy, wrapped};
use amdgpu_pm4::aql::KernelDispatch;
use amdgpu_pm4::queue::AmdSignal;
use kfd::Host;
use sim_device::{Config, Record};
use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// gfx1100 has 48 pairs of compute units. Each pair has four SIMDs and 128 KiB of LDS.
const PAIRS: u32 = 48;
const PACKET_US: u64 = 2;
const CHANGE_US: u64 = 50;

/// A gfx1100 on which a wave's instruction takes a microsecond.
struct Bench {
    rig: Rig,
    kernels: Kernels,
    queues: [Queue; 2],
    /// What one workgroup takes alone, in microseconds.
    alone: u64,
}

impl Bench {
    fn new() -> Self {
        let rig = Rig::with(Config { virtual_time: true, ..config("gfx1100,mhz=1") });
        let ((first, kernels), second) = (rig.ready(TEST_KERNELS), rig.queue(AQL));
        let mut bench = Self { rig, kernels, queues: [first, second], alone: 0 };
        let one = bench.launch(0, 1, 0);
        bench.rig.assert_clean();
        let ran = bench.rig.host.take_trace().into_iter().find_map(|record| match record {
            Record::DispatchDone { instructions, .. } => Some(instructions),
            _ => None,
        });
        bench.alone = ran.unwrap();
        assert_eq!(bench.took(one), PACKET_US + bench.alone);
        bench
    }

    /// Workgroups of one wave each.
    fn launch(&self, queue: usize, workgroups: u32, lds_kib: u32) -> Signal {
        let (words, done) = (self.rig.buffer(4096, HOST), self.rig.signal());
        let packet = self.rig.dispatch(&self.kernels, "answer", &[words]);
        self.queues[queue].push(KernelDispatch {
            grid_size: [workgroups, 1, 1],
            group_segment_size: lds_kib << 10,
            completion_signal: done.address,
            ..packet
        });
        done
    }

    /// Microseconds between the signal's two timestamps.
    fn took(&self, signal: Signal) -> u64 {
        self.rig.assert_clean();
        assert_eq!(signal.value(), 0);
        let AmdSignal { start_ts, end_ts, .. } = peek(signal.address.get());
        (end_ts - start_ts) / 100
    }

    fn pass(&self, microseconds: u64) {
        self.rig.host.wait(&AtomicU32::new(0), 0, Some(Duration::from_micros(microseconds)));
    }
}

#[test]
fn waves_share_simds_and_workgroups_wait_for_room() {
    let bench = Bench::new();
    // By SIMDs, four waves run at full speed in a pair. By LDS, it holds two workgroups of 64 KiB.
    for (per_pair, lds_kib, times_alone) in
        [(4, 0, 1), (12, 0, 3), (2, 64, 1), (3, 64, 2), (6, 64, 3)]
    {
        let took = bench.took(bench.launch(0, per_pair * PAIRS, lds_kib));
        assert_eq!(took, PACKET_US + times_alone * bench.alone, "{per_pair} of {lds_kib} KiB");
    }
}

#[test]
fn equal_queues_take_turns_and_a_higher_one_goes_first() {
    for (priority, rounds) in [(7, [20, 20]), (15, [20, 10]), (0, [10, 20])] {
        let bench = Bench::new();
        bench.rig.update(&bench.queues[1], 100, priority);
        bench.pass(CHANGE_US);
        let both = [0, 1].map(|queue| bench.launch(queue, 10 * 2 * PAIRS, 64));
        assert_eq!(both.map(|done| bench.took(done)), rounds.map(|n| PACKET_US + n * bench.alone));
    }
}

#[test]
fn a_higher_queues_waves_get_the_simds_first() {
    for (priority, times_alone) in [(7, 4), (15, 1)] {
        let bench = Bench::new();
        bench.rig.update(&bench.queues[1], 100, priority);
        bench.pass(CHANGE_US);
        bench.launch(0, 15 * PAIRS, 0);
        assert_eq!(bench.took(bench.launch(1, PAIRS, 0)), PACKET_US + times_alone * bench.alone);
    }
}

#[test]
fn priority_does_not_preempt() {
    let bench = Bench::new();
    bench.rig.update(&bench.queues[1], 100, 15);
    bench.pass(CHANGE_US);
    bench.launch(0, 10 * 2 * PAIRS, 64);
    bench.pass(1);
    assert_eq!(bench.took(bench.launch(1, 1, 64)), PACKET_US + 2 * bench.alone - 1);
}

#[test]
fn masks_keep_queues_apart() {
    for (second_mask, rounds) in [(0b1100, 5), (0b0011, 10)] {
        let bench = Bench::new();
        bench.rig.set_mask(&bench.queues[0], 0b0011).unwrap();
        bench.rig.set_mask(&bench.queues[1], second_mask).unwrap();
        bench.pass(CHANGE_US);
        let both = [0, 1].map(|queue| bench.launch(queue, 10, 64));
        assert_eq!(both.map(|done| bench.took(done)), [PACKET_US + rounds * bench.alone; 2]);
    }
}

#[test]
fn a_running_kernel_moves_to_its_new_mask() {
    let bench = Bench::new();
    let done = bench.launch(0, 2 * PAIRS, 64);
    bench.pass(PACKET_US + 1);
    bench.rig.set_mask(&bench.queues[0], 0b11).unwrap();
    assert_eq!(bench.took(done), PACKET_US + 1 + CHANGE_US + u64::from(PAIRS) * (bench.alone - 1));
}

#[test]
fn a_suspended_kernel_leaves_its_room_and_keeps_its_progress() {
    let bench = Bench::new();
    let suspended = bench.launch(0, 2 * PAIRS, 64);
    bench.pass(PACKET_US + 1);
    bench.rig.update(&bench.queues[0], 0, 7);
    let other = bench.launch(1, 2 * PAIRS, 64);
    bench.pass(1000);
    assert_eq!((other.value(), suspended.value()), (0, 1));
    bench.rig.update(&bench.queues[0], 100, 7);
    assert_eq!(bench.took(other), PACKET_US + bench.alone);
    assert_eq!(bench.took(suspended), PACKET_US + 1000 + CHANGE_US + bench.alone);
}

#[test]
fn a_kernel_can_wait_for_one_on_another_queue() {
    let Bench { rig, kernels, queues, .. } = Bench::new();
    let words = rig.buffer(4096, HOST);
    let spin = rig.dispatch(&kernels, "spin", &[words, words + 4]);
    queues[0].push(KernelDispatch { grid_size: [4 * PAIRS, 1, 1], ..spin });
    rig.host.wait(&AtomicU32::new(0), 0, Some(Duration::from_millis(20)));
    queues[1].push(rig.dispatch(&kernels, "store", &[words, 9]));
    rig.assert_clean();
    assert_eq!(peek::<[u32; 2]>(words), [9, 9]);
}

#[test]
fn a_copy_takes_its_size_over_the_bandwidth() {
    let bench = Bench::new();
    let (rig, done) = (&bench.rig, bench.rig.signal());
    let (queue, bytes) = (rig.queue(SDMA), 2_500_000);
    let [to, from] = [VRAM, HOST].map(|flags| rig.buffer(4 << 20, flags));
    queue.submit(&wrapped(rig, &copy(to, from, bytes), done).concat());
    bench.pass(100);
    assert_eq!(done.value(), 1);
    bench.pass(1);
    assert_eq!(done.value(), 0);
}
