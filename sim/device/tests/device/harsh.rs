//! Harsh mode passes a correct client on every seed, and fails one that lacks any one precaution.

use crate::rig::*;
use crate::{pm4, sdma};
use amdgpu_pm4::GpuAddress;
use amdgpu_pm4::aql::{Barrier, Fences, Header, KernelDispatch, PacketType, Scope};
use kfd::{Errno, uapi::*};
use sim_device::{Record, Rule};

const SEEDS: std::ops::Range<u64> = 0..6;
const WORDS: usize = 128;

/// Copies `WORDS` words with a kernel.
fn copy(rig: &Rig, kernels: &Kernels, to: u64, from: u64, fences: Fences) -> KernelDispatch {
    let packet = rig.dispatch(kernels, "copy", &[to, from, 4 * WORDS as u64, 256]);
    let header = Header::new(PacketType::KernelDispatch, fences);
    KernelDispatch { header, grid_size: [256, 1, 1], workgroup_size: [256, 1, 1], ..packet }
}

/// Twice sends the host's data through two kernels and back. Says whether it arrived.
fn relay(target: &str, seed: u64, [first, second, marker]: [Fences; 3]) -> bool {
    let rig = Rig::with(harsh(target, seed));
    let (queue, kernels) = rig.ready(BUILTIN_KERNELS);
    let [input, middle, output] = [(); 3].map(|()| rig.buffer(4096, VRAM));
    let arrived = [[1u32; WORDS], [2; WORDS]].iter().all(|data| {
        let done = rig.signal();
        poke(input, data);
        queue.push(copy(&rig, &kernels, middle, input, first));
        queue.push(copy(&rig, &kernels, output, middle, second));
        queue.push(Barrier::marker(marker, done.address));
        while done.value() != 0 {
            rig.wait(done.event, 0, 1);
        }
        peek::<[u32; WORDS]>(output) == *data
    });
    rig.assert_clean();
    arrived
}

#[test]
fn m8_and_q14_each_fence_and_barrier_bit_is_needed() {
    let none = Scope::None;
    let first = Fences { barrier: false, acquire: Scope::System, release: Scope::Agent };
    let second = Fences { release: none, ..Fences::AGENT };
    let marker = Fences { acquire: none, ..Fences::SYSTEM };
    for target in TARGETS {
        assert!(
            SEEDS.into_iter().all(|seed| relay(target, seed, [first, second, marker])),
            "{target}"
        );
    }
    for weakened in [
        [Fences { acquire: Scope::Agent, ..first }, second, marker],
        [Fences { release: none, ..first }, second, marker],
        [first, Fences { acquire: none, ..second }, marker],
        [first, Fences { barrier: false, ..second }, marker],
        [first, second, Fences { release: Scope::Agent, ..marker }],
        [first, second, Fences { barrier: false, ..marker }],
    ] {
        assert!(!SEEDS.into_iter().any(|seed| relay("gfx1100", seed, weakened)), "{weakened:?}");
    }
}

#[test]
fn m9_coherent_host_memory_is_cached_on_gfx12_and_gfx950() {
    for (target, seen) in [("gfx1100", 2), ("gfx942", 2), ("gfx950", 1), ("gfx1201", 1)] {
        let rig = Rig::with(harsh(target, 0));
        let (queue, kernels) = rig.ready(BUILTIN_KERNELS);
        let (from, to) =
            (rig.buffer(4096, GTT | KFD_IOC_ALLOC_MEM_FLAGS_COHERENT), rig.buffer(4096, HOST));
        for value in [1u32, 2] {
            poke(from, &value);
            queue.push(copy(&rig, &kernels, to, from, Fences::AGENT));
            rig.assert_clean();
        }
        assert_eq!(peek::<u32>(to), seen, "{target}");
        let stale =
            rig.host.take_trace().iter().any(|record| matches!(record, Record::StaleRead { .. }));
        assert_eq!(stale, seen == 1);
    }
}

#[test]
fn m8_sdma_does_not_see_what_is_still_in_l2() {
    for (fences, arrives) in [(Fences::SYSTEM, true), (Fences::AGENT, false)] {
        let rig = Rig::with(harsh("gfx942", 0));
        let (queue, kernels) = rig.ready(BUILTIN_KERNELS);
        let (vram, out) = (rig.buffer(4096, VRAM), rig.buffer(4096, HOST));
        queue.push(copy(&rig, &kernels, vram, rig.holding(&7u32), fences));
        rig.assert_clean();
        rig.queue(SDMA)
            .submit(&sdma::wrapped(&rig, &sdma::copy(out, vram, 4), rig.signal()).concat());
        rig.assert_clean();
        assert_eq!(peek::<u32>(out), if arrives { 7 } else { 0xfdfd_fdfd });
    }
}

#[test]
fn m8_sdma_writes_reach_l2_only_where_vram_is_snooped() {
    for (target, seen) in [("gfx942", 8), ("gfx90a", 7)] {
        let rig = Rig::with(harsh(target, 0));
        let (queue, kernels) = rig.ready(BUILTIN_KERNELS);
        let (vram, out) = (rig.buffer(4096, VRAM), rig.buffer(4096, HOST));
        queue.push(copy(&rig, &kernels, vram, rig.holding(&7u32), Fences::SYSTEM));
        rig.assert_clean();
        let overwrite = sdma::copy(vram, rig.holding(&8u32), 4);
        rig.queue(SDMA).submit(&sdma::wrapped(&rig, &overwrite, rig.signal()).concat());
        rig.assert_clean();
        queue.push(copy(&rig, &kernels, out, vram, Fences::AGENT));
        rig.assert_clean();
        assert_eq!(peek::<u32>(out), seen, "{target}");
    }
}

#[test]
fn q22_pm4_orders_and_flushes_nothing_unasked() {
    let result = |seed, left_out: Option<usize>| {
        let rig = Rig::with(harsh("gfx1201", seed));
        let (queue, kernels, word) =
            (rig.queue(PM4), rig.upload(TEST_KERNELS), rig.buffer(4096, VRAM));
        let mut packets = vec![
            rig.invalidate_code(),
            pm4::launch(&rig, &kernels, "store", &[word, 1], 0).concat(),
            amdgpu_pm4::pm4::Event::CS_PARTIAL_FLUSH.encode().unwrap().to_vec(),
            pm4::launch(&rig, &kernels, "store", &[word, 2], 0).concat(),
            pm4::release(&rig, rig.buffer(4096, HOST), 1, 0),
        ];
        left_out.map(|index| packets.remove(index));
        queue.submit(&packets.concat());
        rig.assert_clean();
        peek::<u32>(word)
    };
    assert!(SEEDS.into_iter().all(|seed| result(seed, None) == 2));
    assert!(SEEDS.into_iter().any(|seed| result(seed, Some(2)) == 1));
    assert_eq!(result(0, Some(4)), 0xfdfd_fdfd);
}

#[test]
fn c3_old_code_runs_until_the_instruction_cache_is_invalidated() {
    const S_ENDPGM: u32 = 0xbfb0_0000;
    let rig = Rig::with(harsh("gfx1100", 0));
    let ((queue, kernels), word) = (rig.ready(TEST_KERNELS), rig.buffer(4096, HOST));
    let store = |value| queue.push(rig.dispatch(&kernels, "store", &[word, value]));
    store(1);
    rig.assert_clean();
    poke(kernels.entry("store"), &S_ENDPGM);
    store(2);
    rig.assert_imprudent(Rule::C3);
    queue.push(rig.vendor_packet(&rig.invalidate_code(), GpuAddress::NULL));
    store(3);
    rig.assert_clean();
    assert_eq!(peek::<u32>(word), 2);
}

#[test]
fn q12_firmware_may_fetch_before_the_doorbell() {
    let rig = Rig::with(harsh("gfx1100", 0));
    let queue = rig.queue(AQL);
    queue.place(Barrier::marker(Fences::SYSTEM, GpuAddress::NULL));
    rig.assert_clean();
    poke(queue.slot(0) + 56, &rig.signal().address);
    poke(queue.doorbell, &0u64);
    rig.assert_imprudent(Rule::Q12);
}

#[test]
fn q13_the_read_index_both_lags_completion_and_runs_ahead_of_it() {
    let rig = Rig::with(harsh("gfx1100", 0));
    let ((queue, kernels), done, words) =
        (rig.ready(TEST_KERNELS), rig.signal(), rig.buffer(4096, HOST));
    queue.push(Barrier::marker(Fences::SYSTEM, done.address));
    while done.value() != 0 {
        kfd::Host::relax(&rig.host);
    }
    assert_eq!(queue.read_pointer(), 1);
    queue.push(rig.dispatch(&kernels, "spin", &[words, words + 4]));
    rig.assert_clean();
    assert_eq!(queue.read_pointer(), 3);
}

#[test]
fn k6_calls_are_interrupted_and_leave_their_progress() {
    let rig = Rig::with(harsh("gfx1100+gfx1100", 0));
    let interrupted_halfway = (0..100).any(|_| {
        let handle = rig.ioctl(rig.allocation(4096, HOST)).unwrap().handle;
        let device_ids_array_ptr = rig.ids.as_ptr() as u64;
        let mut args =
            MapMemoryToGpuArgs { handle, device_ids_array_ptr, n_devices: 2, n_success: 0 };
        rig.ioctl_once(rig.kfd, &mut args) == Err(Errno::EINTR) && args.n_success == 1
    });
    assert!(interrupted_halfway);
}

#[test]
fn k6_waived_spares_a_client_that_never_retries() {
    let rig = Rig::with(sim_device::Config { waivers: vec![Rule::K6], ..harsh("gfx1100", 0) });
    for _ in 0..100 {
        rig.ioctl_once(rig.kfd, &mut rig.allocation(4096, HOST)).unwrap();
    }
    rig.assert_imprudent(Rule::K6);
}

#[test]
fn k11_a_timeout_lasts_whole_ticks_and_one_more() {
    let rig = Rig::with(sim_device::Config { waivers: vec![Rule::K6], ..harsh("gfx1100", 0) });
    let (event, start) = (rig.signal().event, kfd::Host::now(&rig.host));
    assert!(rig.wait(event, 1, 1).is_none());
    assert_eq!((kfd::Host::now(&rig.host) - start).as_millis(), 8);
}

#[test]
fn k10_interrupts_are_lost_so_sleeps_are_bounded() {
    for timeout in [10, u32::MAX] {
        let rig = Rig::with(harsh("gfx1100", 0));
        let queue = rig.queue(AQL);
        let missed = (0..60).filter(|_| {
            let done = rig.signal();
            queue.push(Barrier::marker(Fences::SYSTEM, done.address));
            let woken = rig.wait(done.event, 1, timeout).is_some();
            assert_eq!(done.value(), 0);
            !woken
        });
        assert_eq!(missed.count() > 0, timeout == 10);
        if timeout == 10 { rig.assert_clean() } else { rig.assert_imprudent(Rule::K10) }
    }
}

#[test]
fn k11_an_auto_reset_event_is_lost_on_a_waiter_that_is_timing_out() {
    let fault_is_seen = |auto_reset| {
        let rig = Rig::with(harsh("gfx1100", 0));
        let event_type = KFD_IOC_EVENT_MEMORY;
        let event = rig.ioctl(CreateEventArgs { event_type, auto_reset, ..Default::default() });
        let (event, (queue, kernels)) = (event.unwrap().event_id, rig.ready(TEST_KERNELS));
        queue.push(rig.dispatch(&kernels, "store", &[0x5000, 1]));
        (0..3000).any(|_| rig.wait(event, 0, 0).is_some())
    };
    assert_eq!([0, 1].map(fault_is_seen), [true, false]);
}

#[test]
fn a_seed_replays_exactly_and_shuffles_workgroups() {
    // Each workgroup of one work-item writes the same word, so the last to run shows.
    let run = |seed| {
        let rig = Rig::with(harsh("gfx1100", seed));
        let ((queue, kernels), out) = (rig.ready(TEST_KERNELS), rig.buffer(4096, HOST));
        queue.push(KernelDispatch {
            grid_size: [50, 1, 1],
            ..rig.dispatch(&kernels, "geometry", &[out])
        });
        rig.assert_clean();
        (peek::<u32>(out + 12), kfd::Host::now(&rig.host), rig.host.calls())
    };
    assert!(SEEDS.into_iter().all(|seed| run(seed) == run(seed)));
    assert!(SEEDS.into_iter().any(|seed| run(seed).0 != run(0).0));
}
