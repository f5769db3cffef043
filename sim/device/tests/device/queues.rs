//! Creating and destroying queues.

use crate::rig::*;
use amdgpu_pm4::aql::{Barrier, Fences};
use amdgpu_pm4::sdma::Atomic;
use kfd::{Errno, uapi::*};
use sim_device::{Record, Rule};

/// Creates an AQL queue that has one thing wrong.
fn create(rig: &Rig, spoil: impl FnOnce(&mut CreateQueueArgs)) -> Result<Queue, Errno> {
    let mut plan = rig.plan(AQL);
    spoil(&mut plan.args);
    rig.create(plan)
}

#[test]
fn every_kind_of_queue_can_be_made_on_every_gpu() {
    for target in TARGETS {
        let rig = Rig::new(target);
        for kind in [AQL, PM4, SDMA] {
            let queue_id = rig.queue(kind).plan.args.queue_id;
            rig.ioctl(DestroyQueueArgs { queue_id, pad: 0 }).unwrap();
        }
        rig.assert_clean();
        assert_eq!(rig.host.usage().queues, 0);
    }
}

#[test]
fn k1_a_policy_comes_before_a_queue() {
    let mut rig = Rig::acquired(config("gfx1100"));
    rig.ioctl(RuntimeEnableArgs { mode_mask: 1, ..Default::default() }).unwrap();
    let page = rig.buffer_on(0, 32 << 10, HOST);
    rig.event_page = page.va_addr;
    rig.event_with_page(KFD_IOC_EVENT_MEMORY, page.handle).unwrap();
    rig.event(KFD_IOC_EVENT_HW_EXCEPTION);
    rig.queue(SDMA);
    rig.assert_imprudent(Rule::K1);
}

#[test]
fn q1_the_ring_and_pointers_are_whole_mappings() {
    let rig = Rig::new("gfx1100");
    let pool = rig.buffer(8192, HOST);
    rig.assert_refused(create(&rig, |args| args.ring_size = 4000), Rule::Q1, Errno::EINVAL);
    rig.assert_refused(create(&rig, |args| args.ring_base_address = pool), Rule::Q1, Errno::EINVAL);
    rig.assert_refused(
        create(&rig, |args| args.read_pointer_address = pool),
        Rule::Q1,
        Errno::EINVAL,
    );
}

#[test]
fn q2_a_ring_is_executable_and_coherent() {
    let rig = Rig::new("gfx1100");
    rig.assert_refused(create(&rig, |args| args.queue_priority = 16), Rule::Q2, Errno::EINVAL);
    let with_ring = |flags| {
        let mut plan = rig.plan(SDMA);
        plan.args.ring_base_address = rig.buffer(4096, flags);
        rig.create(plan).unwrap().submit(&[0]);
    };
    with_ring(GTT);
    rig.assert_imprudent(Rule::Q2);
    with_ring(HOST & !EXECUTABLE);
    rig.assert_stopped(Rule::Q2);
}

#[test]
fn q3_mes_reads_the_write_pointer_from_its_own_gpu() {
    for (gpus, has_mes) in [("gfx1100+gfx1100", true), ("gfx1030+gfx1030", false)] {
        let rig = Rig::new(gpus);
        let mut plan = rig.plan(SDMA);
        plan.args.write_pointer_address = rig.buffer_on(1, 4096, HOST).va_addr;
        match rig.create(plan) {
            result if has_mes => rig.assert_refused(result, Rule::Q3, Errno::EINVAL),
            result => assert!(result.is_ok()),
        }
        poke(rig.queue(SDMA).doorbell, &4u64);
        rig.assert_imprudent(Rule::Q3);
    }
}

#[test]
fn q4_a_compute_queue_has_an_eop_buffer() {
    let rig = Rig::new("gfx1100");
    rig.assert_refused(create(&rig, |args| args.eop_buffer_size = 2048), Rule::Q4, Errno::EINVAL);
    create(&rig, |args| args.eop_buffer_address = 0).unwrap();
    rig.assert_imprudent(Rule::Q4);
    let rig = Rig::new("gfx942");
    create(&rig, |args| args.eop_buffer_address = 0).unwrap();
    rig.assert_clean();
}

#[test]
fn q5_the_save_area_has_the_size_that_the_driver_computes() {
    let rig = Rig::new("gfx1100");
    // 96 CUs of 0x75000 bytes, after 3,072 waves of 12.
    assert_eq!((rig.property("ctl_stack_size"), rig.property("cwsr_size")), (0xa000, 0x2be_a000));
    rig.assert_refused(create(&rig, |args| args.ctl_stack_size += 4096), Rule::Q5, Errno::EINVAL);
    for change in [-4096, 4096] {
        let resize = |args: &mut CreateQueueArgs| {
            args.ctx_save_restore_size = args.ctx_save_restore_size.strict_add_signed(change)
        };
        rig.assert_refused(create(&rig, resize), Rule::Q5, Errno::EINVAL);
    }
}

#[test]
fn q6_each_xcc_has_a_header() {
    let rig = Rig::new("gfx942");
    let erase_last = |args: &mut CreateQueueArgs| {
        poke(args.ctx_save_restore_address + 7 * u64::from(args.ctx_save_restore_size), &[0u8; 40]);
    };
    create(&rig, erase_last).unwrap();
    rig.assert_imprudent(Rule::Q6);
}

#[test]
fn q7_queues_run_out() {
    let rig = Rig::new("gfx1100");
    let exhaust = |args: CreateQueueArgs| {
        (std::iter::from_fn(|| rig.ioctl(args).ok()).count(), rig.ioctl(args).unwrap_err())
    };
    assert_eq!(exhaust(rig.plan(SDMA).args), (12, Errno::ENOMEM));
    assert_eq!(exhaust(rig.plan(PM4).args), (127 - 12, Errno::ENOSPC));
    rig.assert_clean();
}

#[test]
fn q8_a_queue_goes_before_its_buffers() {
    let rig = Rig::new("gfx1100");
    let (mut plan, ring) = (rig.plan(SDMA), rig.buffer_on(0, 4096, HOST));
    plan.args.ring_base_address = ring.va_addr;
    let queue_id = rig.create(plan).unwrap().plan.args.queue_id;
    rig.assert_refused(rig.unmap(ring.handle), Rule::Q8, Errno::EBUSY);
    rig.ioctl(DestroyQueueArgs { queue_id, pad: 0 }).unwrap();
    rig.unmap(ring.handle).unwrap();
}

#[test]
fn q9_doorbells_are_mapped_and_rung_whole() {
    let rig = Rig::new("gfx1100");
    let queue = rig.queue(AQL);
    let offset = queue.plan.args.doorbell_offset;
    assert_eq!(offset >> 46, 3 << 16 | u64::from(rig.ids[0]));
    let one_page = rig.mmap(rig.reserve(4096), 4096, rig.kfd, offset & !0x1fff);
    rig.assert_refused(one_page, Rule::Q9, Errno::EINVAL);
    poke(queue.doorbell, &0u32);
    rig.assert_stopped(Rule::Q9);
}

#[test]
fn q11_the_descriptor_is_filled_before_creation() {
    let rig = Rig::new("gfx1100");
    for offset in [8, 24, 64, 68, 72, 76, 136, 180] {
        create(&rig, |args| poke(args.read_pointer_address - 128 + offset, &0u32)).unwrap();
        rig.assert_imprudent(Rule::Q11);
    }
}

#[test]
fn q12_a_new_ring_holds_invalid_packets() {
    let rig = Rig::new("gfx1100");
    create(&rig, |args| poke(args.ring_base_address + 640, &0u32)).unwrap();
    rig.assert_imprudent(Rule::Q12);
}

#[test]
fn q23_one_queue_has_the_gws() {
    let give = |rig: &Rig| {
        let queue_id = rig.queue(AQL).plan.args.queue_id;
        rig.ioctl(AllocQueueGwsArgs { queue_id, num_gws: 1, ..Default::default() })
    };
    let rig = Rig::new("gfx90a");
    give(&rig).unwrap();
    rig.assert_refused(give(&rig), Rule::Q23, Errno::EBUSY);
    assert_eq!(give(&Rig::new("gfx1201")), Err(Errno::ENODEV));
}

#[test]
fn a_suspended_queue_of_any_kind_keeps_its_work_for_later() {
    for kind in [AQL, PM4, SDMA] {
        let rig = Rig::new("gfx1100");
        let (queue, signal) = (rig.queue(kind), rig.signal());
        let send = || match kind {
            AQL => queue.push(Barrier::marker(Fences::SYSTEM, signal.address)),
            PM4 => queue.submit(&crate::pm4::release(&rig, signal.address.get() + 8, 0, 0)),
            _ => queue.submit(&Atomic::decrement(signal.address + 8).encode().unwrap()),
        };
        for sent_first in [true, false] {
            signal.set(1);
            sent_first.then(send);
            rig.update(&queue, 0, 7);
            (!sent_first).then(send);
            rig.assert_clean();
            assert_eq!(signal.value(), 1);
            rig.update(&queue, 100, 15);
            rig.assert_clean();
            assert_eq!(signal.value(), 0);
        }
        let resumed = Record::UpdateQueue { queue: 0, active: true, priority: 15 };
        assert!(rig.host.take_trace().contains(&resumed));
    }
}

#[test]
fn q2_a_mask_keeps_pairs_of_compute_units_together_from_gfx10_on() {
    let rig = Rig::new("gfx1100");
    let queue = rig.queue(AQL);
    rig.assert_refused(rig.set_mask(&queue, 0b0110), Rule::Q2, Errno::EINVAL);
    rig.set_mask(&queue, 0b1100).unwrap();
    assert!(rig.host.take_trace().contains(&Record::CuMask { queue: 0, mask: vec![0b1100] }));
}

#[test]
fn q2_a_mask_leaves_each_xcc_a_compute_unit() {
    let rig = Rig::new("gfx942");
    let queue = rig.queue(AQL);
    rig.set_mask(&queue, 0x0ff0).unwrap();
    rig.assert_clean();
    rig.set_mask(&queue, 0x7f7f).unwrap();
    rig.assert_imprudent(Rule::Q2);
}

#[test]
fn q23_a_cooperative_grid_fits_the_compute_units_that_its_queue_has() {
    let rig = Rig::new("gfx90a");
    let (queue, kernels) = rig.ready(TEST_KERNELS);
    let queue_id = queue.plan.args.queue_id;
    rig.ioctl(AllocQueueGwsArgs { queue_id, num_gws: 1, ..Default::default() }).unwrap();
    let launch = |mask: u32, workgroups| {
        let cu_mask_ptr = rig.holding(&mask);
        rig.ioctl(SetCuMaskArgs { queue_id, num_cu_mask: 32, cu_mask_ptr }).unwrap();
        let mut packet = rig.dispatch(&kernels, "store", &[cu_mask_ptr, 1]);
        (packet.grid_size[0], packet.group_segment_size) = (workgroups, 32 << 10);
        queue.push(packet);
    };
    launch(0b1011, 6);
    rig.assert_clean();
    launch(0b1011, 7);
    rig.assert_imprudent(Rule::Q23);
    launch(0, 1);
    rig.assert_stopped(Rule::Q2);
}
