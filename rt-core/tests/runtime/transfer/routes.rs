//! Who does each transfer, who waits for it, and what it holds meanwhile.

use super::model::PAIRS;
use crate::rig::*;
use kfd::Errno;
use rt_core::{
    GpuAddress,
    copy::{Extent, Pitched, Transfer},
};
use sim_device::{Config, Record};

const MIB: usize = 1 << 20;

fn traced(gpus: &str) -> Rig {
    Rig::new(Config { trace: true, ..config(gpus, None) })
}

fn address(bytes: &[u8]) -> GpuAddress {
    GpuAddress::new(bytes.as_ptr().expose_provenance() as u64)
}

/// The kernels and SDMA copies that a blocking transfer takes.
fn movers(rig: &Rig, transfer: Transfer) -> Vec<String> {
    rig.host.take_trace();
    unsafe { rig.device.stream().prepare(&transfer).unwrap().finish() }.unwrap();
    let name = |record| match record {
        Record::DispatchDone { kernel, .. } => Some(kernel),
        Record::Sdma { name, .. } if name.starts_with("COPY") => Some(name.to_owned()),
        _ => None,
    };
    rig.host.take_trace().into_iter().filter_map(name).collect()
}

#[test]
fn size_and_shape_choose_the_mover() {
    let rig = traced("gfx1100");
    let (buffer, pinned) =
        (rig.device.alloc::<u8>(2 * MIB).unwrap(), rig.device.alloc_pinned::<u8>(MIB).unwrap());
    let (local, pinned, pageable) = (buffer.address(), pinned.address(), vec![0; 2 * MIB]);
    let (other, pageable) = (local + MIB as u64, address(&pageable));
    let rows = |dst, src, pitch| {
        let extent = Extent::new(200, 100, 1);
        Transfer::copy_box(Pitched::rows(dst, pitch), Pitched::rows(src, pitch), extent).unwrap()
    };
    let cases: [(_, &[&str]); 12] = [
        (Transfer::copy(local, pinned, 16 << 10), &["copy"]),
        (Transfer::copy(local, pinned, (16 << 10) + 1), &["COPY_LINEAR"]),
        (Transfer::copy(local, pageable, 100), &["copy"]),
        (Transfer::copy(local, pageable, 2 * MIB), &["COPY_LINEAR"; 2]),
        (Transfer::copy(local, other, 20_000), &["copy"]),
        (Transfer::copy(local, other, 100).preferring_engine(), &["COPY_LINEAR"]),
        (Transfer::copy(pinned, pageable, MIB), &[]),
        (Transfer::fill(pinned, 1u8, 100), &[]),
        (rows(local, other, 256), &["copy_box"]),
        (rows(pinned, local, 256), &["COPY_RECT"]),
        (rows(pinned, local, 201), &["copy_box"]),
        (rows(pinned, local, 200), &["COPY_LINEAR"]),
    ];
    for (transfer, expected) in cases {
        assert_eq!(movers(&rig, transfer), expected, "{transfer:?}");
    }
}

#[test]
fn the_cpu_stores_only_to_device_memory_that_is_snooped_and_visible() {
    for (gpu, kernels) in [("gfx942", 0), ("gfx950", 0), ("gfx942,small-bar", 1), ("gfx90a", 1)] {
        let rig = traced(gpu);
        let buffer = rig.device.alloc::<u8>(64).unwrap();
        let upload = Transfer::copy(buffer.address(), address(&[7; 64]), 64);
        assert_eq!(movers(&rig, upload).len(), kernels, "{gpu}");
        assert_eq!(rig.device.stream().download(&buffer).unwrap(), [7; 64]);
    }
}

#[test]
fn the_link_chooses_the_way_between_gpus() {
    let expected: [&[&str]; 5] = [
        &["COPY_LINEAR"],
        &["copy"],
        &["COPY_LINEAR", "copy", "copy", "copy"],
        &["COPY_LINEAR"],
        &["COPY_LINEAR"],
    ];
    for (gpus, expected) in PAIRS.into_iter().zip(expected) {
        let rig = traced(gpus);
        let [src, dst] =
            [0, 1].map(|index| rig.runtime.device(index).unwrap().alloc::<u8>(MIB + 4));
        let (src, dst) = (src.unwrap(), dst.unwrap());
        let mut seen = movers(&rig, Transfer::copy(dst.address(), src.address(), MIB + 4));
        seen.sort();
        assert_eq!(seen, expected, "{gpus}");
    }
}

/// The engine's fields hold 14 bits of width and height, and 11 of depth (gfx12: 16 and 14).
#[test]
fn boxes_that_outgrow_an_sdma_packet_arrive() {
    for (gpu, extent, packets) in [
        ("gfx1100", Extent::new(20_001, 3, 1), 2),
        ("gfx1100", Extent::new(2, 17_000, 1), 2),
        ("gfx942", Extent::new(4, 2, 2_100), 2),
        ("gfx1201", Extent::new(2, 66_000, 1), 2),
    ] {
        let rig = traced(gpu);
        let row_pitch = extent.width.next_multiple_of(4) + 4;
        let slice_pitch = row_pitch * extent.height + 4;
        let (bytes, stream) = (slice_pitch * extent.depth, rig.device.stream());
        let (data, mut expected) = (noise(1, bytes), vec![0; bytes]);
        let (buffer, pinned) =
            (stream.upload(&data).unwrap(), rig.device.alloc_pinned::<u8>(bytes).unwrap());
        let side = |start: GpuAddress| Pitched { address: start + 2, row_pitch, slice_pitch };
        let copy = Transfer::copy_box(side(pinned.address()), side(buffer.address()), extent);
        assert_eq!(movers(&rig, copy.unwrap()), vec!["COPY_RECT"; packets], "{extent:?}");
        for row in 0..extent.height * extent.depth {
            let start = 2 + row % extent.height * row_pitch + row / extent.height * slice_pitch;
            expected[start..][..extent.width].copy_from_slice(&data[start..][..extent.width]);
        }
        assert!(*pinned == expected, "{extent:?}");
    }
}

/// Other processes can take every SDMA queue (Q7).
#[test]
fn kernels_copy_when_the_driver_has_no_sdma_queue_left() {
    let data = noise(3, 40_000);
    let upload = |refused: Option<usize>| {
        let rig = traced("gfx1100");
        let (buffer, mut pinned) = (
            rig.device.alloc::<u8>(data.len()).unwrap(),
            rig.device.alloc_pinned::<u8>(data.len()).unwrap(),
        );
        pinned.copy_from_slice(&data);
        let copy = Transfer::copy(buffer.address(), pinned.address(), data.len());
        // Loading the module has made one ring, which this keeps busy.
        let blocked = rig.device.stream();
        let _gate = rig.gate(&blocked);
        unsafe { blocked.transfer(&copy) }.unwrap();
        rig.host.take_trace();
        refused.inspect(|&nth| rig.host.fail_ioctl(nth as u64, Errno::ENOMEM));
        let stream = rig.device.stream();
        unsafe { stream.transfer(&copy) }.unwrap();
        let trace = rig.host.take_trace();
        stream.synchronize().unwrap();
        let expected = if refused.is_some() { "copy" } else { "COPY_LINEAR" };
        assert_eq!(movers(&rig, copy), [expected]);
        assert!(stream.download(&buffer).unwrap() == data);
        let calls = trace.iter().filter(|record| matches!(record, Record::Ioctl { .. }));
        Vec::from_iter(calls)
            .iter()
            .rposition(|call| matches!(call, Record::Ioctl { name: "AMDKFD_IOC_CREATE_QUEUE", .. }))
    };
    upload(Some(upload(None).unwrap()));
}

/// The machine is deterministic, so a call that waited for the gate would never return.
#[test]
fn work_on_other_gpus_is_ordered_without_the_caller() {
    on(&PAIRS, |rig| {
        let (bytes, peer) = (40_000, rig.runtime.device(1).unwrap());
        let (stream, data) = (rig.device.stream(), noise(7, bytes));
        let local = [(); 2].map(|()| rig.device.alloc::<u8>(bytes).unwrap());
        let remote = [(); 2].map(|()| peer.alloc::<u8>(bytes).unwrap());
        let pinned = rig.device.alloc_pinned::<u8>(bytes).unwrap();
        let gate = rig.gate(&stream);
        let steps = [
            Transfer::copy(local[0].address(), address(&data), bytes),
            Transfer::copy(remote[0].address(), local[0].address(), bytes),
            Transfer::fill(remote[0].address(), 9u8, 20_000),
            Transfer::copy(remote[1].address(), remote[0].address(), bytes),
            Transfer::copy(remote[1].address(), address(&[5; 3]), 3),
            Transfer::copy(local[1].address(), remote[1].address(), bytes),
            Transfer::copy(pinned.address(), local[1].address(), bytes),
        ];
        steps.iter().for_each(|step| unsafe { stream.transfer(step) }.unwrap());
        assert!(!stream.is_idle().unwrap() && pinned.iter().all(|&byte| byte == 0));
        gate.open();
        stream.synchronize().unwrap();
        assert!(*pinned == [&[5; 3][..], &[9; 19_997], &data[20_000..]].concat());
    });
}

#[test]
fn a_run_of_copies_takes_one_queue_of_the_other_gpu() {
    let rig = Rig::of(PAIRS[2]);
    let (stream, remote) =
        (rig.device.stream(), rig.runtime.device(1).unwrap().alloc::<u8>(8).unwrap());
    let fill = || unsafe { stream.fill_raw(remote.address(), 1u8, 8) }.unwrap();
    fill();
    stream.synchronize().unwrap();
    let (before, gate) = (rig.host.usage().queues, rig.gate(&stream));
    (0..20).for_each(|_| fill());
    gate.open();
    assert_eq!(rig.host.usage().queues, before);
}

#[test]
fn staging_is_bounded_and_goes_back_to_the_driver() {
    let rig = Rig::of("gfx1100,small-bar+gfx1100,small-bar");
    let (stream, data) = (rig.device.stream(), noise(2, 12 * MIB));
    let mut local = rig.device.alloc(data.len()).unwrap();
    let mut remote = rig.runtime.device(1).unwrap().alloc(data.len()).unwrap();
    let mut round_trip = || {
        stream.write(&mut local, &data).unwrap();
        stream.copy(&mut remote, &local).unwrap();
        assert!(stream.download(&remote).unwrap() == data);
        let held = rig.host.usage().gtt_bytes;
        rig.runtime.trim();
        (held, rig.host.usage().gtt_bytes)
    };
    let (first, second) = (round_trip(), round_trip());
    assert_eq!(first.1, second.1);
    // Four for the stream, and two for its deputy's download.
    assert!((1..=6 * MIB as u64).contains(&(second.0 - second.1)), "{second:?}");
}

/// With every staging buffer behind a gate, a stream gets one more rather than wait for them.
#[test]
fn blocked_uploads_delay_no_other_stream() {
    let rig = Rig::of("gfx1100");
    let data = noise(4, 20_000);
    let lanes =
        [(); 9].map(|()| (rig.device.stream(), rig.device.alloc::<u8>(data.len()).unwrap()));
    let [blocked @ .., (free, buffer)] = &lanes;
    let gates = blocked.each_ref().map(|(stream, _)| rig.gate(stream));
    for (stream, buffer) in blocked.iter().flat_map(|lane| [lane; 4]).chain([&lanes[8]; 6]) {
        unsafe { stream.copy_raw(pointer(buffer.address()), data.as_ptr(), data.len()) }.unwrap();
    }
    assert!(free.download(buffer).unwrap() == data);
    gates.iter().for_each(Gate::open);
    blocked.iter().for_each(|(stream, buffer)| assert!(stream.download(buffer).unwrap() == data));
}
