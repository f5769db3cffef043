use crate::*;
use amdgpu_pm4::{AtomicOp, Compare, DecodeError, Family, cache::CacheActions as Does, pm4::*};

fn encode(packet: Packet) -> Result<Vec<u32>, EncodeError> {
    Ok(match packet {
        Packet::Nop(p) => p.encode()?.collect(),
        Packet::AcquireMem(p) => p.encode()?.to_vec(),
        Packet::AtomicMem(p) => p.encode()?.into(),
        Packet::CopyData(p) => p.encode()?.into(),
        Packet::DispatchDirect(p) => p.encode().into(),
        Packet::DmaData(p) => p.encode()?.into(),
        Packet::EventWrite(p) => p.encode()?.into(),
        Packet::IndirectBuffer(p) => p.encode()?.into(),
        Packet::PredExec(p) => p.encode()?.into(),
        Packet::ReleaseMem(p) => p.encode()?.into(),
        Packet::SetRegisters(p) => p.encode()?.collect(),
        Packet::WaitRegMem(p) => p.encode()?.into(),
        Packet::WriteData(p) => p.encode()?.collect(),
    })
}

#[track_caller]
fn check(packet: Packet, words: &[u32]) {
    assert_eq!(encode(packet).unwrap(), words);
    assert_eq!(Packet::decode(&[words, &[!0]].concat()), Ok((packet, words.len())));
    let needed = words.len();
    assert_eq!(Packet::decode(&words[..needed - 1]), Err(DecodeError::Truncated { needed }));
}

#[test]
fn rocr_invalidates_code_caches() {
    let gfx9 = AcquireMem::invalidate_code(Family::Gfx9, A, 0x4d00);
    check(Packet::AcquireMem(gfx9), &[0xc005_5800, 0x2884_0000, 0x4d, 0, 0x1234_5678, 0x7f, 0]);
    assert_eq!(gfx9.actions(), Does::all() - Does::INVALIDATE_VECTOR);

    let gfx11 = AcquireMem::invalidate_code(Family::Gfx11, A, 0x4d00);
    check(Packet::AcquireMem(gfx11), &[0xc006_5800, 0, 0x4d, 0, 0x1234_5678, 0x7f, 0, 0x4381]);
    assert_eq!(gfx11.actions(), Does::all() - Does::WRITE_BACK_L2);

    assert_eq!(AcquireMem { bytes: 0x4c01, ..gfx11 }.encode().unwrap()[2], 0x4d);
    let all = AcquireMem { bytes: AcquireMem::EVERYTHING, ..gfx11 };
    assert_eq!(all.encode().unwrap()[2..4], [!0, 0xff]);
}

#[test]
fn rocr_moves_data() {
    let (operation, value) = (AtomicOp::SWAP_64, 5 << 32 | 4);
    let swap = AtomicMem { operation, repeat: false, address: A, value, compare: 0 };
    check(Packet::AtomicMem(swap), &[0xc007_1e00, 0x27, A0, A1, 4, 5, 0, 0, 0]);

    let (src_sel, dst_sel, src) = (select::SRC_ATOMIC_RETURN, select::TC_L2, GpuAddress::NULL);
    let copy = CopyData { src_sel, src, dst_sel, dst: B, wide: true, confirm: true };
    check(Packet::CopyData(copy), &[0xc004_4000, 0x11_0206, 0, 0, B0, B1]);

    let l2 = DmaData::THROUGH_L2;
    let dma = DmaData { src_sel: l2, src: A, dst_sel: l2, dst: B, bytes: 100, confirm: false };
    check(Packet::DmaData(dma), &[0xc005_5000, 0x6030_0000, A0, A1, B0, B1, 0x8000_0064]);

    check(Packet::WriteData(WriteData::new(A, &[7, 8])), &[0xc004_3700, 0x10_0200, A0, A1, 7, 8]);
    check(Packet::PredExec(PredExec { xcc_mask: 1, dwords: 8 }), &[0xc000_2300, 0x100_0008]);
    check(Packet::IndirectBuffer(IndirectBuffer::new(A, 9)), &[0xc002_3f00, A0, A1, 0x80_0009]);
}

#[test]
fn tinygrad_dispatches() {
    let set = |first, values| Packet::SetRegisters(SetRegisters { first, values });
    check(set(reg::COMPUTE_PGM_LO, &[1, 2]), &[0xc002_7600, 0x20c, 1, 2]);
    check(set(reg::compute_pgm_rsrc3(Family::Gfx9), &[1]), &[0xc001_7600, 0x22d, 1]);
    check(set(reg::compute_pgm_rsrc3(Family::Gfx12), &[1]), &[0xc001_7600, 0x228, 1]);
    check(set(0xc200, &[3]), &[0xc001_7900, 0x200, 3]);

    use reg::DispatchInitiator as I;
    let initiator = I::COMPUTE_SHADER_EN | I::FORCE_START_AT_000 | I::CS_W32_EN;
    let dispatch = DispatchDirect { dimensions: [1, 2, 3], initiator };
    check(Packet::DispatchDirect(dispatch), &[0xc003_1500, 1, 2, 3, 0x8005]);
    check(Packet::EventWrite(Event::CS_PARTIAL_FLUSH), &[0xc000_4600, 0x407]);
}

#[test]
fn tinygrad_signals_and_waits() {
    let everything = Does::INVALIDATE_VECTOR | Does::INVALIDATE_L2 | Does::WRITE_BACK_L2;
    for (family, event, actions) in
        [(Family::Gfx9, 0x8_8514, Does::WRITE_BACK_L2), (Family::Gfx11, 0x70_f514, everything)]
    {
        let release = ReleaseMem {
            event: Event::CACHE_FLUSH_AND_INV_TS,
            cache_control: ReleaseMem::write_back(family),
            data: ReleaseData::Low32,
            interrupt: Interrupt::AfterWrite,
            address: A,
            value: 7,
            context_id: 9,
        };
        check(Packet::ReleaseMem(release), &[0xc006_4900, event, 0x2200_0000, A0, A1, 7, 0, 9]);
        assert_eq!(release.actions(family), actions);
    }

    let (target, compare) = (WaitTarget::Memory(A), Compare::GreaterOrEqual);
    let wait =
        WaitRegMem { target, compare, reference: 7, mask: !0, poll_interval: 4, yields: false };
    check(Packet::WaitRegMem(wait), &[0xc005_3c00, 0x15, A0, A1, 7, !0, 4]);
    let target = WaitTarget::Handshake { request: 0xe26, done: 0xe27 };
    let flush = WaitRegMem { target, ..wait };
    check(Packet::WaitRegMem(flush), &[0xc005_3c00, 0x45, 0xe26, 0xe27, 7, !0, 4]);
}

#[test]
fn kfdtest_sets_the_compute_bit_and_hints() {
    assert_eq!(Packet::decode(&[0xffff_1002]), Ok((Packet::Nop(Nop { dwords: 1 }), 1)));
    check(Packet::Nop(Nop { dwords: 1 }), &[0xffff_1000]);
    check(Packet::Nop(Nop { dwords: 3 }), &[0xc001_1000, 0, 0]);
    let write = WriteData { dst_sel: select::DST_MEMORY, ..WriteData::new(A, &[7]) };
    let words = [0xc003_3702, 0x410_0500, A0, A1, 7];
    assert_eq!(Packet::decode(&words), Ok((Packet::WriteData(write), 5)));
}

#[test]
fn values_that_do_not_fit_are_refused() {
    assert!(too_wide(IndirectBuffer::new(A, 1 << 20).encode()));
    assert!(too_wide(IndirectBuffer::new(GpuAddress::new(1 << 48), 1).encode()));
    assert!(misaligned(IndirectBuffer::new(A + 2, 1).encode()));
    assert!(misaligned(AcquireMem::invalidate_code(Family::Gfx9, A + 128, 1).encode()));
    assert!(too_wide(AcquireMem::invalidate_code(Family::Gfx9, A, u64::MAX).encode()));
    assert!(too_wide(PredExec { xcc_mask: 1, dwords: 1 << 14 }.encode()));
    assert!(too_wide(Nop { dwords: 0 }.encode()) && too_wide(Nop { dwords: 1 << 15 }.encode()));
    assert!(too_wide(WriteData::new(A, &[0; 1 << 14]).encode()));
    for (first, values) in [(0x2000, &[1][..]), (0x2fff, &[1, 2]), (0x2e00, &[])] {
        assert!(too_wide(SetRegisters { first, values }.encode()));
    }
}

#[test]
fn malformed_packets_are_errors() {
    assert_eq!(Packet::decode(&[0]), Err(DecodeError::Unknown { header: 0 }));
    assert_eq!(
        Packet::decode(&[0xc000_ff00, 0]),
        Err(DecodeError::Unknown { header: 0xc000_ff00 })
    );
    let header = 0xc000_4900;
    assert_eq!(Packet::decode(&[header, 0]), Err(DecodeError::WrongLength { header }));
}

#[test]
fn whatever_decodes_and_encodes_decodes_the_same_again() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut agreed = 0;
    for _ in 0..200_000 {
        let mut words = [0; 10].map(|_| rng.u32(..) & rng.u32(..) & rng.u32(..));
        words[0] = 3 << 30 | rng.u32(..9) << 16 | rng.u32(..0x8000);
        if let Ok((packet, _)) = Packet::decode(&words)
            && let Ok(again) = encode(packet)
        {
            assert_eq!(Packet::decode(&again), Ok((packet, again.len())));
            agreed += 1;
        }
    }
    assert!(agreed > 1000, "{agreed}");
}
