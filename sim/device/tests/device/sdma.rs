//! The SDMA engine.

use crate::rig::*;
use amdgpu_pm4::{Compare, Family, sdma::*};
use sim_device::Rule;

/// A transfer as ROCr wraps it: HDP flush, GCR, the packet, GCR, and the signal's atomic.
pub fn wrapped(rig: &Rig, transfer: &[u32], signal: Signal) -> Vec<Vec<u32>> {
    let gcr = |gcr: Gcr| {
        if rig.family() == Family::Gfx9 { vec![] } else { gcr.encode().unwrap().to_vec() }
    };
    let done = Atomic::decrement(signal.address + 8).encode().unwrap().to_vec();
    vec![HDP_FLUSH.to_vec(), gcr(Gcr::INVALIDATE), transfer.to_vec(), gcr(Gcr::WRITE_BACK), done]
}

pub fn copy(to: u64, from: u64, bytes: u32) -> [u32; 7] {
    CopyLinear { dst: gpu(to), src: gpu(from), bytes }.encode().unwrap()
}

/// Sends a small copy from VRAM, after a change to its packets.
fn copy_with(gpus: &str, change: impl FnOnce(&Rig, &mut Vec<Vec<u32>>)) -> Rig {
    let rig = Rig::new(gpus);
    let mut packets =
        wrapped(&rig, &copy(rig.buffer(4096, HOST), rig.buffer(4096, VRAM), 64), rig.signal());
    change(&rig, &mut packets);
    rig.queue(SDMA).submit(&packets.concat());
    rig
}

#[test]
fn a_copy_waits_for_its_poll_and_then_signals() {
    for target in TARGETS {
        let rig = Rig::new(target);
        let (queue, gate, done) = (rig.queue(SDMA), rig.signal(), rig.signal());
        let data: Vec<u8> = (0..300_001u32).map(|index| (index % 251) as u8).collect();
        let to = rig.buffer(1 << 20, VRAM);
        queue.submit(&Poll::new(gate.address + 8, Compare::Equal, 0).encode().unwrap());
        queue.submit(&wrapped(&rig, &copy(to + 1, rig.holding(&*data), 300_001), done).concat());
        rig.assert_clean();
        assert_eq!((done.value(), queue.read_pointer()), (1, 0));
        gate.set(0);
        rig.assert_clean();
        assert_eq!((done.value(), queue.read_pointer()), (0, queue.write.get()));
        assert!((0..).zip(data).all(|(index, byte)| peek::<u8>(to + 1 + index) == byte));
        assert_eq!((peek::<u8>(to), peek::<u8>(to + 300_002)), (0, 0));
    }
}

#[test]
fn fills_and_rectangles_touch_only_their_bytes() {
    for target in ["gfx1100", "gfx1201"] {
        let rig = Rig::new(target);
        let (queue, from, to) =
            (rig.queue(SDMA), rig.holding(&[1u32, 2, 3, 4, 5, 6]), rig.buffer(4096, HOST));
        let fill = Fill { dst: gpu(to + 4), pattern: 9, dwords: true, bytes: 24 };
        let side = |base, origin, pitch| Surface { base: gpu(base), origin, pitch, slice_pitch: 1 };
        let (src, dst) = (side(from, [1, 0, 0], 3), side(to, [0, 1, 0], 2));
        let rect = CopyRect { dst, src, element_log2: 2, extent: [1, 2, 1] };
        let packets = [&fill.encode().unwrap()[..], &rect.encode(rig.family()).unwrap()].concat();
        queue.submit(&wrapped(&rig, &packets, rig.signal()).concat());
        rig.assert_clean();
        assert_eq!(peek::<[u32; 8]>(to), [0, 9, 2, 9, 5, 9, 9, 0]);
    }
}

#[test]
fn m2_a_copy_faults_on_an_unmapped_page() {
    let rig =
        copy_with("gfx1100", |rig, packets| packets[2] = copy(0x5000, rig.event_page, 4).to_vec());
    rig.assert_stopped(Rule::M2);
    assert_eq!(rig.wait(rig.fault_event, 0, 0).unwrap().memory_exception_data().va, 0x5000);
}

#[test]
fn m11_signals_by_fence_without_pcie_atomics() {
    copy_with("gfx1100,no-atomics", |_, _| {}).assert_imprudent(Rule::M11);
    let by_fence = |rig: &Rig, packets: &mut Vec<_>| {
        packets[4] =
            Fence::new(rig.family(), rig.signal().address + 8, 0).encode().unwrap().to_vec();
    };
    copy_with("gfx1100,no-atomics", by_fence).assert_clean();
}

#[test]
fn q10_an_sdma_write_pointer_never_wraps() {
    let rig = Rig::new("gfx1100");
    let queue = rig.queue(SDMA);
    queue.submit(&[0; 1000]);
    rig.assert_clean();
    queue.write.set(0);
    queue.submit(&[0]);
    rig.assert_stopped(Rule::Q10);
}

#[test]
fn q17_packets_keep_within_the_ring_and_the_count() {
    let rig = Rig::new("gfx1100");
    let queue = rig.queue(SDMA);
    queue.submit(&[0; 1024]);
    rig.assert_imprudent(Rule::Q17);
    queue.submit(&[0; 1023]);
    rig.assert_clean();
    queue.submit(&HDP_FLUSH);
    rig.assert_stopped(Rule::Q17);

    let lengthen = |_: &Rig, packets: &mut Vec<Vec<u32>>| packets[2][1] |= 1 << 22;
    copy_with("gfx942", lengthen).assert_imprudent(Rule::Q17);
}

#[test]
fn q18_each_flush_around_a_copy_is_needed() {
    copy_with("gfx1100", |_, _| {}).assert_clean();
    for flush in [0, 1, 3] {
        copy_with("gfx1100", |_, packets| packets[flush].clear()).assert_imprudent(Rule::Q18);
    }
    let add_gcr =
        |_: &Rig, packets: &mut Vec<_>| packets[1] = Gcr::INVALIDATE.encode().unwrap().to_vec();
    copy_with("gfx942", add_gcr).assert_stopped(Rule::Q18);
}

#[test]
fn q19_signals_and_timestamps_take_their_proper_form() {
    let endings: [fn(amdgpu_pm4::GpuAddress) -> Vec<u32>; 4] = [
        |dst| Write { dst, data: &[0] }.encode().unwrap().collect(),
        |address| Fence::new(Family::Gfx9, address, 0).encode().unwrap().to_vec(),
        |address| {
            Poll { retries: 3, ..Poll::new(address, Compare::Equal, 5) }.encode().unwrap().to_vec()
        },
        |address| {
            vec![Timestamp { address }.encode().unwrap()[0], address.low() + 8, address.high()]
        },
    ];
    for ending in endings {
        let rig =
            copy_with("gfx1100", |rig, packets| packets[4] = ending(gpu(rig.buffer(4096, HOST))));
        rig.assert_imprudent(Rule::Q19);
    }
}
