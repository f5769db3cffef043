use crate::*;
use amdgpu_pm4::{Compare, DecodeError, Family, Family::*, sdma::*};

fn encode(packet: Packet, family: Family) -> Result<Vec<u32>, EncodeError> {
    Ok(match packet {
        Packet::Nop(p) => p.encode()?.collect(),
        Packet::Atomic(p) => p.encode()?.into(),
        Packet::CopyBroadcast(p) => p.encode()?.into(),
        Packet::CopyLinear(p) => p.encode()?.into(),
        Packet::CopyRect(p) => p.encode(family)?.into(),
        Packet::Fence(p) => p.encode()?.into(),
        Packet::Fill(p) => p.encode()?.into(),
        Packet::Gcr(p) => p.encode()?.into(),
        Packet::HdpFlush => HDP_FLUSH.into(),
        Packet::Indirect(p) => p.encode()?.into(),
        Packet::Poll(p) => p.encode()?.into(),
        Packet::Timestamp(p) => p.encode()?.into(),
        Packet::Trap(p) => p.encode()?.into(),
        Packet::Write(p) => p.encode()?.collect(),
    })
}

#[track_caller]
fn check(family: Family, packet: Packet, words: &[u32]) {
    assert_eq!(encode(packet, family).unwrap(), words);
    assert_eq!(Packet::decode(&[words, &[!0]].concat(), family), Ok((packet, words.len())));
    let (needed, short) = (words.len(), &words[..words.len() - 1]);
    assert_eq!(Packet::decode(short, family), Err(DecodeError::Truncated { needed }));
}

const COPY: CopyLinear = CopyLinear { dst: B, src: A, bytes: 4096 };
const RECT: CopyRect = CopyRect {
    src: Surface { base: A, origin: [1, 2, 3], pitch: 256, slice_pitch: 65_536 },
    dst: Surface { base: B, origin: [4, 5, 6], pitch: 128, slice_pitch: 16_384 },
    element_log2: 2,
    extent: [100, 50, 7],
};
const FILL: Fill = Fill { dst: A, pattern: 9, dwords: true, bytes: 64 };

#[test]
fn rocr_submits_a_copy() {
    let poll = Poll::new(A, Compare::Equal, 0);
    check(Gfx11, Packet::Poll(poll), &[0xb000_0008, A0, A1, 0, !0, 0xfff_0004]);
    check(Gfx11, Packet::HdpFlush, &[8, 0, 0x8000_0000, 0, 0, 0]);
    check(Gfx11, Packet::Gcr(Gcr::INVALIDATE), &[0x111, 0, 0xc3c0_0000, 0, 0]);
    check(Gfx11, Packet::CopyLinear(COPY), &[1, 4095, 0, A0, A1, B0, B1]);
    check(Gfx11, Packet::Gcr(Gcr::WRITE_BACK), &[0x111, 0, 0x8040_0000, 0, 0]);
    check(Gfx11, Packet::Timestamp(Timestamp { address: A }), &[0x20d, A0, A1]);
    check(Gfx11, Packet::Atomic(Atomic::decrement(A)), &[0x5e00_000a, A0, A1, !0, !0, 0, 0, 0]);
    check(Gfx11, Packet::Fence(Fence::new(Gfx11, B, 7)), &[0x3_0005, B0, B1, 7]);
    check(Gfx12, Packet::Fence(Fence::new(Gfx12, B, 7)), &[0x13_0005, B0, B1, 7]);
    check(Gfx9, Packet::Fence(Fence::new(Gfx9, B, 7)), &[5, B0, B1, 7]);
    check(Gfx11, Packet::Trap(Trap { event_id: 7 }), &[6, 7]);
}

#[test]
fn rocr_copies_boxes_and_fills() {
    for (family, src, dst) in [(Gfx11, 0x1f_e003, 0xf_e006), (Gfx12, 0xff_0003, 0x7f_0006)] {
        let words = [
            0x4000_0401,
            A0,
            A1,
            0x2_0001,
            src,
            0xffff,
            B0,
            B1,
            0x5_0004,
            dst,
            0x3fff,
            0x31_0063,
            6,
        ];
        check(family, Packet::CopyRect(RECT), &words);
    }
    check(Gfx9, Packet::Fill(FILL), &[0x8000_000b, A0, A1, 9, 0x3c]);
}

#[test]
fn kfdtest_and_tinygrad_send_more() {
    assert_eq!(Packet::decode(&[0x8000_000b, A0, A1, 9, 63], Gfx9), Ok((Packet::Fill(FILL), 5)));
    check(Gfx9, Packet::Fill(Fill { dwords: false, bytes: 3, ..FILL }), &[11, A0, A1, 9, 2]);
    let twice = CopyBroadcast { copy: COPY, second_dst: A };
    check(Gfx9, Packet::CopyBroadcast(twice), &[0x800_0001, 4095, 0, A0, A1, B0, B1, A0, A1]);
    check(Gfx9, Packet::Write(Write { dst: A, data: &[7, 8] }), &[2, A0, A1, 1, 7, 8]);
    check(Gfx9, Packet::Indirect(Indirect { address: A, dwords: 8 }), &[4, A0, A1, 8, 0, 0]);
    check(Gfx9, Packet::Nop(Nop { dwords: 1 }), &[0]);
    check(Gfx9, Packet::Nop(Nop { dwords: 3 }), &[0x2_0000, 0, 0]);
}

#[test]
fn long_copies_are_split() {
    let parts: Vec<_> =
        CopyLinear::split(B, A, 0x80_0000).map(|c| (c.dst, c.src, c.bytes)).collect();
    let part = |done, bytes| (B + done, A + done, bytes);
    assert_eq!(parts, [part(0, 0x3f_ffe0), part(0x3f_ffe0, 0x3f_ffe0), part(0x7f_ffc0, 0x40)]);
    assert_eq!(CopyLinear::split(B, A, 0).count(), 0);
}

#[test]
fn values_that_do_not_fit_are_refused() {
    assert!(too_wide(CopyLinear { bytes: 0, ..COPY }.encode()));
    assert!(too_wide(CopyLinear { bytes: (1 << 30) + 1, ..COPY }.encode()));
    assert!(too_wide(Fill { bytes: 0, ..FILL }.encode()));
    assert!(misaligned(Fill { bytes: 6, ..FILL }.encode()));
    assert!(misaligned(Fill { dst: A + 1, ..FILL }.encode()));
    assert!(misaligned(Timestamp { address: A + 16 }.encode()));
    assert!(misaligned(Atomic::decrement(A + 4).encode()));
    assert!(too_wide(Trap { event_id: 1 << 28 }.encode()));
    assert!(too_wide(Write { dst: A, data: &[] }.encode()));

    let wide = CopyRect { extent: [(1 << 14) + 1, 1, 1], ..RECT };
    assert!(too_wide(wide.encode(Gfx11)) && wide.encode(Gfx12).is_ok());
    let sparse = CopyRect { src: Surface { pitch: 1 << 17, ..RECT.src }, ..RECT };
    assert!(too_wide(sparse.encode(Gfx12)) && sparse.encode(Gfx11).is_ok());
    assert!(too_wide(CopyRect { element_log2: 5, ..RECT }.encode(Gfx11)));
}

#[test]
fn whatever_decodes_and_encodes_decodes_the_same_again() {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut agreed = 0;
    for family in [Gfx9, Gfx12].repeat(50_000) {
        let mut words = [0; 16].map(|_| rng.u32(..) & rng.u32(..) & rng.u32(..));
        words[0] = words[0] & !0xffff | rng.u32(..5) << 8 | rng.u32(..18);
        if let Ok((packet, _)) = Packet::decode(&words, family)
            && let Ok(again) = encode(packet, family)
        {
            assert_eq!(Packet::decode(&again, family), Ok((packet, again.len())));
            agreed += 1;
        }
    }
    assert!(agreed > 1000, "{agreed}");
}
