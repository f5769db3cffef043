//! The scratch protocol between firmware and the runtime.

use crate::rig::*;
use amdgpu_pm4::Family;
use amdgpu_pm4::aql::KernelDispatch;
use amdgpu_pm4::queue::AmdQueue;
use amdgpu_pm4::scratch::{ScratchResource, TmpringSize};
use sim_device::{Config, Rule};

/// Enough for `private_array`, whose work-items have a little over 4 KiB each.
const WAVE_BYTES: u64 = 64 * 5 * 1024;

struct Case {
    rig: Rig,
    queue: Queue,
    packet: KernelDispatch,
    out: u64,
}

impl Case {
    /// A dispatch of 256 work-items that has stalled for scratch.
    fn stalled(config: Config) -> Self {
        let rig = Rig::with(config);
        let ((queue, kernels), out) = (rig.ready(TEST_KERNELS), rig.buffer(4096, HOST));
        let mut packet = rig.dispatch(&kernels, "private_array", &[out, 10]);
        (packet.grid_size[0], packet.workgroup_size[0]) = (256, 64);
        poke(packet.kernarg_address.get() + 16, &[4u32, 1, 1, 64]);
        queue.push(packet);
        rig.assert_clean();
        Self { rig, queue, packet, out }
    }

    /// Fills in scratch for two waves on each shader engine.
    fn provide(&self, queue: &mut AmdQueue) {
        let (rig, family) = (&self.rig, self.rig.family());
        let engines = rig.property("array_count") / rig.property("simd_arrays_per_engine");
        let (xccs, bytes) = (rig.property("num_xcc"), 2 * u64::from(engines) * WAVE_BYTES);
        let waves =
            if matches!(family, Family::Gfx9 | Family::Gfx10) { 2 * engines / xccs } else { 2 };
        let resource = ScratchResource {
            base: gpu(rig.buffer(bytes, PRIVATE_VRAM)),
            bytes_per_xcc: bytes / u64::from(xccs),
        };
        queue.compute_tmpring_size =
            TmpringSize { waves, wave_bytes: WAVE_BYTES }.encode(family).unwrap();
        queue.scratch_resource_descriptor = resource.encode(family).unwrap();
        queue.scratch_backing_memory_location = resource.base;
        queue.scratch_wave64_lane_byte_size = WAVE_BYTES as u32 / 64;
    }

    fn resume(&self, spoil: impl FnOnce(&mut AmdQueue)) {
        self.queue.plan.edit(|queue| self.provide(queue));
        self.queue.plan.edit(spoil);
        self.queue.plan.inactive.set(0);
    }

    #[track_caller]
    fn assert_right_answer(&self) {
        self.rig.assert_clean();
        assert!(peek::<[u32; 256]>(self.out).into_iter().eq((0..256).map(|index| 10 * index + 45)));
    }
}

fn resumed(gpus: &str, spoil: impl FnOnce(&mut AmdQueue)) -> Case {
    let case = Case::stalled(config(gpus));
    case.resume(spoil);
    case
}

#[test]
fn firmware_stalls_until_the_runtime_provides_scratch() {
    for config in TARGETS.iter().flat_map(|target| [config(target), harsh(target, 1)]) {
        let case = Case::stalled(config);
        let inactive = case.queue.plan.inactive;
        assert!(case.rig.wait(inactive.event, 1, 0).is_some());
        assert_eq!(inactive.value(), if case.rig.family() == Family::Gfx9 { 1 } else { 0x400 });
        assert_eq!((case.queue.read_pointer(), peek::<u32>(case.out + 4)), (1, 0));
        case.resume(|_| {});
        case.assert_right_answer();
    }
}

#[test]
fn s1_running_queues_do_not_share_scratch() {
    let case = resumed("gfx1100", |_| {});
    case.assert_right_answer();
    let (plan, first) = (case.rig.plan(AQL), peek::<[u32; 45]>(case.queue.plan.control));
    poke(plan.control + 140, &first[35..]);
    let second = case.rig.create(plan).unwrap();
    poke(case.packet.kernarg_address.get() + 8, &1024u32);
    [&case.queue, &second].iter().for_each(|queue| queue.push(case.packet));
    case.rig.assert_imprudent(Rule::S1);
}

#[test]
fn s2_tmpring_covers_a_wave() {
    resumed("gfx1100", |queue| queue.scratch_wave64_lane_byte_size *= 2)
        .rig
        .assert_imprudent(Rule::S2);
}

#[test]
fn s3_the_wave_count_suits_the_backing() {
    let too_many = |queue: &mut AmdQueue| {
        queue.compute_tmpring_size += 100;
        queue.scratch_resource_descriptor[2] = u32::MAX;
    };
    resumed("gfx1100", too_many).rig.assert_imprudent(Rule::S3);
    resumed("gfx90a", |queue| queue.compute_tmpring_size -= 1).rig.assert_imprudent(Rule::S3);
    resumed("gfx1100", |queue| queue.compute_tmpring_size -= 1).rig.assert_stopped(Rule::S3);
}

#[test]
fn s4_the_descriptor_is_filled_even_where_scratch_is_architected() {
    for word in 0..4 {
        resumed("gfx1100", |queue| queue.scratch_resource_descriptor[word] = 0)
            .rig
            .assert_imprudent(Rule::S4);
    }
}

#[test]
fn s5_a_stall_needs_an_inactive_signal() {
    let case = Case::stalled(config("gfx1100"));
    let plan = case.rig.plan(AQL);
    plan.edit(|queue| queue.queue_inactive_signal = gpu(0));
    case.rig.create(plan).unwrap().push(case.packet);
    case.rig.assert_stopped(Rule::S5);
}

#[test]
fn s6_the_fields_of_a_running_queue_stay_as_they_are() {
    let case = resumed("gfx1100", |_| {});
    case.assert_right_answer();
    case.queue.plan.edit(|queue| case.provide(queue));
    case.queue.push(case.packet);
    case.rig.assert_imprudent(Rule::S6);
}

#[test]
fn s6_harsh_firmware_keeps_to_its_copy() {
    let case = Case::stalled(harsh("gfx1100", 0));
    case.resume(|_| {});
    case.assert_right_answer();
    case.queue.plan.edit(|queue| queue.scratch_backing_memory_location = gpu(0x5000));
    poke(case.out, &[0u32; 256]);
    case.queue.push(case.packet);
    case.rig.assert_imprudent(Rule::S6);
    case.assert_right_answer();
}

#[test]
fn s7_scratch_for_one_use_is_given_back() {
    let case =
        resumed("gfx942", |queue| queue.queue_properties |= AmdQueue::PROPERTY_USE_SCRATCH_ONCE);
    case.queue.push(case.packet);
    case.assert_right_answer();
    let plan = case.queue.plan;
    assert_eq!(plan.inactive.value(), 512);
    poke(plan.control + 140, &[0u32; 10]);
    plan.inactive.set(0);
    case.rig.assert_clean();
    assert_eq!(plan.inactive.value(), 0, "firmware waits for the bit too");
    plan.edit(|queue| queue.queue_properties &= !AmdQueue::PROPERTY_USE_SCRATCH_ONCE);
    case.rig.assert_clean();
    assert_eq!(plan.inactive.value(), 1);

    let plan = case.rig.plan(AQL);
    plan.edit(|queue| queue.caps = AmdQueue::CAPS_SW_ASYNC_RECLAIM);
    case.rig.create(plan).unwrap();
    case.rig.assert_imprudent(Rule::S7);
}
