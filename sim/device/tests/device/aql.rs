//! AQL packets, in plain mode.

use crate::rig::*;
use amdgpu_pm4::aql::*;
use amdgpu_pm4::{GpuAddress, descriptor::KernelDescriptor, queue::AmdSignal};
use kfd::uapi::*;
use sim_device::{Config, Record, Rule, Verdict};

const NONE: GpuAddress = GpuAddress::NULL;

/// Runs `store`, after a change to its packet.
fn store_with(gpus: &str, change: impl FnOnce(&Rig, &mut KernelDispatch)) -> (Rig, Queue) {
    let rig = Rig::new(gpus);
    let (queue, kernels) = rig.ready(TEST_KERNELS);
    let mut packet = rig.dispatch(&kernels, "store", &[rig.buffer(4096, HOST), 1]);
    change(&rig, &mut packet);
    queue.push(packet);
    (rig, queue)
}

#[test]
fn a_kernel_runs_and_signals_on_every_gpu() {
    for target in TARGETS {
        let rig = Rig::new(target);
        let ((queue, kernels), signal) = (rig.ready(TEST_KERNELS), rig.signal());
        let values = rig.holding(&*(0..512).collect::<Vec<u32>>());
        let mut packet = rig.dispatch(&kernels, "reverse", &[values]);
        (packet.grid_size[0], packet.workgroup_size[0], packet.group_segment_size) =
            (512, 128, 512);
        // The hidden arguments follow the pointer: three block counts, then the group's size.
        poke(packet.kernarg_address.get() + 8, &[4u32, 1, 1, 128]);
        queue.push(KernelDispatch { completion_signal: signal.address, ..packet });
        assert!(rig.wait(signal.event, 1, 1000).is_some(), "{target}");
        rig.assert_clean();
        assert!(peek::<[u32; 512]>(values).into_iter().eq((0..512).map(|index| index ^ 127)));
        let fields: AmdSignal = peek(signal.address.get());
        assert!(fields.value == 0 && 0 < fields.start_ts && fields.start_ts < fields.end_ts);
        assert_eq!((queue.read_pointer(), peek::<u16>(queue.slot(1))), (2, Header::INVALID.0));
    }
}

#[test]
fn kernels_of_different_queues_make_progress_together() {
    let rig = Rig::new("gfx1100");
    let ((first, kernels), second) = (rig.ready(TEST_KERNELS), rig.queue(AQL));
    let words = rig.buffer(4096, HOST);
    first.push(rig.dispatch(&kernels, "spin", &[words, words + 4]));
    rig.assert_clean();
    second.push(rig.dispatch(&kernels, "store", &[words, 5]));
    rig.assert_clean();
    assert_eq!(peek::<u32>(words + 4), 5);
}

#[test]
fn without_execution_a_dispatch_only_completes() {
    let rig = Rig::with(Config { execute: false, ..config("gfx1100") });
    let ((queue, kernels), signal, word) =
        (rig.ready(TEST_KERNELS), rig.signal(), rig.buffer(4096, HOST));
    queue.push(KernelDispatch {
        completion_signal: signal.address,
        ..rig.dispatch(&kernels, "store", &[word, 5])
    });
    rig.assert_clean();
    assert_eq!((signal.value(), peek::<u32>(word)), (0, 0));
}

#[test]
fn the_trace_has_the_header_and_arguments() {
    let (rig, _) = store_with("gfx1100", |rig, _| drop(rig.host.take_trace()));
    rig.assert_clean();
    let [packet, Record::Dispatch(dispatch), Record::DispatchDone { instructions, .. }] =
        &*rig.host.take_trace()
    else {
        panic!()
    };
    assert_eq!(
        packet.to_string(),
        r#"{"record":"aql","queue":0,"index":1,"kind":"dispatch","header":5378,"barrier":true,"acquire":2,"release":2,"signal":0}"#
    );
    assert_eq!((&*dispatch.kernel, &dispatch.kernarg[8..12]), ("store", &[1, 0, 0, 0][..]));
    assert!(*instructions > 0);
}

#[test]
fn barriers_wait_for_their_signals() {
    type Make = fn([GpuAddress; 5], GpuAddress) -> Slot;
    let cases: [(Make, [i64; 2]); 3] = [
        (|signals, done| Barrier::and(Fences::SYSTEM, signals, done).into(), [1, 0]),
        (|signals, done| Barrier::or(Fences::SYSTEM, signals, done).into(), [0, 0]),
        (
            |signals, done| {
                BarrierValue::new(Fences::SYSTEM, signals[3], Condition::Less, 1, done).into()
            },
            [1, 0],
        ),
    ];
    for (make, expected) in cases {
        let rig = Rig::new("gfx942");
        let (queue, [a, b, done]) = (rig.queue(AQL), [(); 3].map(|()| rig.signal()));
        queue.push(make([NONE, a.address, NONE, b.address, NONE], done.address));
        rig.assert_clean();
        assert_eq!(done.value(), 1);
        for (signal, value) in [a, b].iter().zip(expected) {
            signal.set(0);
            rig.assert_clean();
            assert_eq!(done.value(), value);
        }
    }
}

#[test]
fn q10_the_doorbell_names_the_last_packet() {
    let rig = Rig::new("gfx1100");
    let (queue, signal) = (rig.queue(AQL), rig.signal());
    rig.assert_clean();
    queue.place(Barrier::marker(Fences::SYSTEM, signal.address));
    rig.assert_clean();
    assert_eq!(signal.value(), 1, "nothing runs without a doorbell");
    poke(queue.doorbell, &1u64);
    rig.assert_imprudent(Rule::Q10);
}

#[test]
fn q13_a_slot_is_not_reused_before_the_read_index_passes() {
    let rig = Rig::new("gfx1100");
    let (queue, gate) = (rig.queue(AQL), rig.signal());
    queue.push(Barrier::and(Fences::SYSTEM, [gate.address; 5], NONE));
    rig.assert_clean();
    (0..64).for_each(|_| queue.push(Barrier::marker(Fences::SYSTEM, NONE)));
    gate.set(0);
    rig.assert_imprudent(Rule::Q13);
}

#[test]
fn q14_barrier_value_is_for_instinct_parts() {
    let rig = Rig::new("gfx1100");
    rig.queue(AQL).push(BarrierValue::new(Fences::SYSTEM, NONE, Condition::Equal, 0, NONE));
    rig.assert_imprudent(Rule::Q14);
}

#[test]
fn q15_a_signal_is_a_mapped_struct_of_kind_1() {
    store_with("gfx1100", |rig, packet| packet.completion_signal = gpu(rig.buffer(4096, HOST)))
        .0
        .assert_imprudent(Rule::Q15);
    store_with("gfx1100", |rig, packet| packet.completion_signal = gpu(rig.reserve(4096)))
        .0
        .assert_stopped(Rule::Q15);
}

#[test]
fn q16_firmware_rejects_a_bad_packet_with_its_code() {
    type Spoil = fn(&Rig, &mut KernelDispatch);
    let many_registers: Spoil = |_, packet| {
        packet.workgroup_size[0] = 1024;
        let rsrc1 = packet.kernel_object.get() + 48;
        poke(rsrc1, &(peek::<u32>(rsrc1) | 31));
    };
    let cases: [(Spoil, Rule, u32); 7] = [
        (|_, packet| packet.setup = 0, Rule::Q16, 16),
        (|_, packet| packet.group_segment_size = 65537, Rule::Q16, 17),
        (|_, packet| packet.kernel_object += 32, Rule::C4, 18),
        (|_, packet| packet.header = Header(9), Rule::Q16, 20),
        (|_, packet| packet.workgroup_size = [1024, 2, 1], Rule::Q16, 21),
        (many_registers, Rule::Q16, 22),
        (|_, packet| (packet.header, packet.setup) = (Header(0), 0), Rule::Q16, 23),
    ];
    for (spoil, rule, code) in cases {
        let (rig, queue) = store_with("gfx1100", spoil);
        rig.assert_stopped(rule);
        assert_eq!(queue.plan.error.value(), 1 << (code - 1));
        assert!(rig.wait(queue.plan.error.event, 0, 0).is_some());
    }
}

#[test]
fn an_error_that_cannot_be_reported_ends_in_a_reset() {
    let (rig, queue) = store_with("gfx1100", |_, packet| packet.setup = 0);
    poke(queue.plan.args.ctx_save_restore_address + 24, &0u64);
    assert_eq!(rig.verdicts(), [Verdict::Refused(Rule::Q16), Verdict::Imprudent(Rule::Q6)]);
    assert!(rig.wait(rig.reset_event, 0, 0).is_some());
}

#[test]
fn m9_signals_are_coherent_and_kernargs_uncached() {
    let copy_to_gtt = |rig: &Rig, from: GpuAddress| {
        let to = rig.buffer(4096, GTT);
        poke(to, &peek::<[u64; 8]>(from.get()));
        gpu(to)
    };
    let (rig, _) = store_with("gfx1100", |rig, packet| {
        packet.completion_signal = copy_to_gtt(rig, rig.signal().address)
    });
    rig.assert_imprudent(Rule::M9);
    let (rig, _) = store_with("gfx1100", |rig, packet| {
        packet.kernarg_address = copy_to_gtt(rig, packet.kernarg_address)
    });
    rig.assert_imprudent(Rule::M9);
}

#[test]
fn m10_kernargs_in_vram_need_an_hdp_flush() {
    for flush in [false, true] {
        let (rig, _) = store_with("gfx1100", |rig, packet| {
            let vram = rig.buffer(4096, VRAM);
            poke(vram, &peek::<[u64; 2]>(packet.kernarg_address.get()));
            packet.kernarg_address = gpu(vram);
            let page = rig.ioctl(rig.allocation(4096, KFD_IOC_ALLOC_MEM_FLAGS_MMIO_REMAP)).unwrap();
            poke(
                rig.mmap(page.va_addr, 4096, rig.kfd, page.mmap_offset).unwrap(),
                &u32::from(flush),
            );
        });
        if flush { rig.assert_clean() } else { rig.assert_imprudent(Rule::M10) }
    }
}

#[test]
fn m11_a_shader_has_no_atomics_on_host_memory_without_pcie_atomics() {
    // From llvm-mc: s_load_b64 s[0:1], s[0:1]; v_mov_b32 v0, 0; s_waitcnt 0;
    // global_atomic_add_u32 v0, v0, s[0:1]; s_endpgm.
    const ADD: [u32; 7] =
        [0xf404_0000, 0xf800_0000, 0x7e00_0280, 0xbf89_0000, 0xdcd6_0000, 0, 0xbfb0_0000];
    for (gpus, verdicts) in
        [("gfx1100", &[][..]), ("gfx1100,no-atomics", &[Verdict::Imprudent(Rule::M11)])]
    {
        let (rig, _) = store_with(gpus, |_, packet| {
            let object = packet.kernel_object.get();
            poke(object.strict_add_signed(peek(object + 16)), &ADD);
        });
        assert_eq!(rig.verdicts(), verdicts);
    }
}

#[test]
fn c2_code_is_executable() {
    let (rig, _) = store_with("gfx1100", |rig, packet| {
        let copy = rig.buffer(4096, HOST & !EXECUTABLE);
        poke(copy, &peek::<[u64; 8]>(packet.kernel_object.get()));
        poke(copy + 16, &256u64);
        packet.kernel_object = gpu(copy);
    });
    rig.assert_stopped(Rule::C2);
}

#[test]
fn c3_new_code_needs_an_invalidation() {
    let rig = Rig::new("gfx1100");
    let (queue, kernels) = (rig.queue(AQL), rig.upload(TEST_KERNELS));
    queue.push(rig.dispatch(&kernels, "store", &[rig.buffer(4096, HOST), 1]));
    rig.assert_imprudent(Rule::C3);
}

#[test]
fn c5_the_packet_gives_what_the_descriptor_needs() {
    let (rig, _) = store_with("gfx1100", |_, packet| poke(packet.kernel_object.get(), &64u32));
    rig.assert_imprudent(Rule::C5);
    let (rig, _) = store_with("gfx1100", |_, packet| {
        let arguments: [u64; 2] = peek(packet.kernarg_address.get());
        packet.kernarg_address += 8;
        poke(packet.kernarg_address.get(), &arguments);
    });
    rig.assert_imprudent(Rule::C5);
}

#[test]
fn c7_firmware_skips_the_prologue_if_it_preloads() {
    // From llvm-mc, for gfx942: v_mov_b32 v0, 0; v_mov_b32 v1, s4;
    // global_store_dword v0, v1, s[2:3]; s_endpgm.
    const STORE: [u32; 5] = [0x7e00_0280, 0x7e02_0204, 0xdc70_8000, 0x0002_0100, 0xbf81_0000];
    let preloads = |config| {
        let rig = Rig::with(config);
        let ((queue, kernels), word) = (rig.ready(TEST_KERNELS), rig.buffer(4096, HOST));
        let mut descriptor: KernelDescriptor = peek(kernels.descriptor("store"));
        descriptor.kernel_code_entry_byte_offset = 256;
        (descriptor.kernel_code_properties.0, descriptor.kernarg_preload.0) = (1 << 3, 3);
        descriptor.compute_pgm_rsrc2.0 = 5 << 1;
        let object = rig.holding(&descriptor);
        poke(object + 256, &STORE[4]);
        poke(object + 512, &STORE);
        let packet = rig.dispatch(&kernels, "store", &[word, 1]);
        queue.push(KernelDispatch { kernel_object: gpu(object), ..packet });
        rig.assert_clean();
        peek::<u32>(word) == 1
    };
    assert!(preloads(config("gfx942")));
    assert!((0..8).any(|seed| !preloads(harsh("gfx942", seed))));
}
