//! PM4 queues, and PM4 inside AQL.

use crate::rig::*;
use amdgpu_pm4::descriptor::KernelDescriptor;
use amdgpu_pm4::pm4::{reg::DispatchInitiator, *};
use amdgpu_pm4::{AtomicOp, Compare, GpuAddress};
use sim_device::{Rule, Verdict};

const PRIV: u32 = 1 << 20;

fn set(first: u32, values: &[u32]) -> Vec<u32> {
    SetRegisters { first, values }.encode().unwrap().collect()
}

/// The packets that launch one work-item of a kernel whose only user SGPRs are its arguments.
pub fn launch(
    rig: &Rig,
    kernels: &Kernels,
    name: &str,
    arguments: &[u64],
    rsrc1: u32,
) -> Vec<Vec<u32>> {
    let descriptor: KernelDescriptor = peek(kernels.descriptor(name));
    let (entry, kernarg) = (gpu(kernels.entry(name) >> 8), gpu(rig.holding(arguments)));
    let mut initiator =
        DispatchInitiator::COMPUTE_SHADER_EN | DispatchInitiator::FORCE_START_AT_000;
    initiator.set(DispatchInitiator::CS_W32_EN, descriptor.wave_size() == 32);
    let mut user_data = [0; 16];
    user_data[..2].copy_from_slice(&[kernarg.low(), kernarg.high()]);
    vec![
        set(reg::COMPUTE_PGM_LO, &[entry.low(), entry.high()]),
        set(
            reg::COMPUTE_PGM_RSRC1,
            &[descriptor.compute_pgm_rsrc1.0 | rsrc1, descriptor.compute_pgm_rsrc2.0],
        ),
        set(reg::compute_pgm_rsrc3(rig.family()), &[descriptor.compute_pgm_rsrc3.0]),
        set(reg::COMPUTE_NUM_THREAD_X, &[1; 3]),
        set(reg::COMPUTE_USER_DATA_0, &user_data),
        DispatchDirect { dimensions: [1; 3], initiator }.encode().to_vec(),
    ]
}

pub fn release(rig: &Rig, address: u64, value: u64, context_id: u32) -> Vec<u32> {
    let packet = ReleaseMem {
        event: Event::CACHE_FLUSH_AND_INV_TS,
        cache_control: ReleaseMem::write_back(rig.family()),
        data: ReleaseData::Full64,
        interrupt: Interrupt::AfterWrite,
        address: gpu(address),
        value,
        context_id,
    };
    packet.encode().unwrap().to_vec()
}

fn add_one(address: u64) -> [u32; 9] {
    let add = AtomicMem {
        operation: AtomicOp::ADD_32,
        repeat: false,
        address: gpu(address),
        value: 1,
        compare: 0,
    };
    add.encode().unwrap()
}

#[test]
fn a_pm4_queue_dispatches_and_interrupts() {
    for target in ["gfx942", "gfx1100", "gfx1201"] {
        let rig = Rig::new(target);
        let (queue, kernels, word) =
            (rig.queue(PM4), rig.upload(TEST_KERNELS), rig.buffer(4096, VRAM));
        let event = rig.signal().event;
        queue.submit(&rig.invalidate_code());
        queue.submit(&launch(&rig, &kernels, "store", &[word, 7], PRIV).concat());
        queue.submit(&release(&rig, rig.event_page + 8 * u64::from(event), 1, event));
        assert!(rig.wait(event, 1, 100).is_some());
        assert_eq!(peek::<u32>(word), 7);
        rig.assert_clean();
    }
}

#[test]
fn packets_and_the_read_pointer_wrap_with_the_ring() {
    let rig = Rig::new("gfx1100");
    let (queue, words) = (rig.queue(PM4), rig.buffer(4096, HOST));
    queue.submit(&Nop { dwords: 1020 }.encode().unwrap().collect::<Vec<_>>());
    rig.assert_clean();
    queue.submit(&WriteData::new(gpu(words), &[1, 2, 3]).encode().unwrap().collect::<Vec<_>>());
    rig.assert_clean();
    assert_eq!((peek::<[u32; 3]>(words), queue.read_pointer()), ([1, 2, 3], 3));
}

#[test]
fn the_command_processor_waits_and_copies() {
    let rig = Rig::new("gfx1100");
    let (queue, words) = (rig.queue(PM4), rig.holding(&[0u32, 8, 0, 0, 0]));
    let (target, compare) = (WaitTarget::Memory(gpu(words)), Compare::GreaterOrEqual);
    let wait =
        WaitRegMem { target, compare, reference: 2, mask: !0, poll_interval: 4, yields: false };
    let (src_sel, dst_sel) = (select::SRC_MEMORY, select::DST_MEMORY);
    let copy = CopyData {
        src_sel,
        src: gpu(words + 4),
        dst_sel,
        dst: gpu(words + 8),
        wide: false,
        confirm: true,
    };
    let (src_sel, dst_sel) = (DmaData::DATA, DmaData::MEMORY);
    let fill =
        DmaData { src_sel, src: gpu(6), dst_sel, dst: gpu(words + 12), bytes: 8, confirm: true };
    queue.submit(
        &[&wait.encode().unwrap()[..], &copy.encode().unwrap(), &fill.encode().unwrap()].concat(),
    );
    rig.assert_clean();
    assert_eq!(peek::<[u32; 5]>(words), [0, 8, 0, 0, 0]);
    poke(words, &3u32);
    rig.assert_clean();
    assert_eq!(peek::<[u32; 5]>(words), [3, 8, 8, 6, 6]);
}

#[test]
fn an_unknown_packet_is_named_and_ends_the_waits() {
    let rig = Rig::new("gfx1100");
    rig.queue(PM4).submit(&[0xc000_fe00, 0]);
    assert!(rig.wait(rig.reset_event, 0, 10).is_some());
    let [finding] = &*rig.host.take_findings() else { panic!() };
    assert!(
        finding.verdict == Verdict::Unsupported && finding.message.contains("c000fe00"),
        "{finding}"
    );
}

#[test]
fn q4_release_mem_faults_without_an_eop_buffer() {
    let rig = Rig::new("gfx1100");
    let mut plan = rig.plan(PM4);
    plan.args.eop_buffer_address = 0;
    rig.create(plan).unwrap().submit(&release(&rig, rig.buffer(4096, HOST), 1, 0));
    assert_eq!(rig.verdicts(), [Verdict::Imprudent(Rule::Q4), Verdict::Refused(Rule::Q4)]);
}

#[test]
fn q10_the_write_pointer_covers_whole_packets() {
    let rig = Rig::new("gfx1100");
    rig.queue(PM4).submit(&add_one(rig.event_page)[..5]);
    rig.assert_stopped(Rule::Q10);
}

#[test]
fn q20_each_xcc_runs_an_indirect_buffer() {
    let rig = Rig::new("gfx942");
    let ((queue, kernels), counters) = (rig.ready(TEST_KERNELS), rig.buffer(4096, HOST));
    let only_first = PredExec { xcc_mask: 1, dwords: 9 }.encode().unwrap();
    let run = |words: &[u32]| queue.push(rig.vendor_packet(words, GpuAddress::NULL));
    run(&[&only_first[..], &add_one(counters), &add_one(counters + 4)].concat());
    rig.assert_clean();
    assert_eq!(peek::<[u32; 2]>(counters), [1, 8]);
    run(&launch(&rig, &kernels, "store", &[counters, 7], 0).concat());
    rig.assert_imprudent(Rule::Q20);

    let mut malformed = rig.vendor_packet(&only_first, GpuAddress::NULL);
    malformed.dw_cnt_remain = 0;
    queue.push(malformed);
    rig.assert_stopped(Rule::Q20);
    rig.queue(PM4).submit(&only_first);
    rig.assert_stopped(Rule::Q20);
}

#[test]
fn q21_a_dispatch_sets_every_register() {
    for (leaves_out_rsrc3, rsrc1) in [(true, PRIV), (false, 0)] {
        let rig = Rig::new("gfx1100");
        let (queue, kernels) = (rig.queue(PM4), rig.upload(TEST_KERNELS));
        let mut packets = launch(&rig, &kernels, "store", &[rig.buffer(4096, HOST), 7], rsrc1);
        if leaves_out_rsrc3 {
            packets.remove(2);
        }
        queue.submit(&[rig.invalidate_code(), packets.concat()].concat());
        rig.assert_imprudent(Rule::Q21);
    }
}

#[test]
fn c3_acquire_mem_has_its_generations_form() {
    let rig = Rig::new("gfx1100");
    rig.queue(PM4).submit(&Rig::new("gfx90a").invalidate_code());
    rig.assert_stopped(Rule::C3);
}
