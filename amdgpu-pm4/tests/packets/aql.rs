use crate::*;
use amdgpu_pm4::{DecodeError, aql::*};

#[track_caller]
fn check(slot: impl Into<Slot>, decoded: Packet, words: [u32; 16]) {
    assert_eq!(slot.into().0, words);
    assert_eq!(Slot(words).decode(), Ok(decoded));
}

#[test]
fn a_dispatch() {
    let packet = KernelDispatch {
        workgroup_size: [1, 2, 3],
        grid_size: [4, 5, 6],
        private_segment_size: 7,
        group_segment_size: 8,
        kernarg_address: B,
        completion_signal: GpuAddress::new(64),
        ..KernelDispatch::new(Fences::AGENT, A)
    };
    let words = [0x3_0b02, 0x2_0001, 3, 4, 5, 6, 7, 8, A0, A1, B0, B1, 0, 0, 64, 0];
    check(packet, Packet::KernelDispatch(packet), words);
    assert_eq!(Slot(words).completion_signal().get(), 64);
    assert_eq!(Slot(words).header().fences(), Ok(Fences::AGENT));
}

#[test]
fn barriers() {
    let signals = [A, GpuAddress::NULL, GpuAddress::NULL, GpuAddress::NULL, B];
    let mut words = [0x1503, 0, A0, A1, 0, 0, 0, 0, 0, 0, B0, B1, 0, 0, A0, A1];
    let and = Barrier::and(Fences::SYSTEM, signals, A);
    check(and, Packet::BarrierAnd(and), words);

    words[0] = 0x0405;
    let or = Barrier::or(Fences { acquire: Scope::System, ..Fences::NONE }, signals, A);
    check(or, Packet::BarrierOr(or), words);

    let value = BarrierValue::new(Fences::SYSTEM, A, Condition::Less, 9, B);
    let words = [0x2_1500, 0, A0, A1, 9, 0, !0, !0, 2, 0, 0, 0, 0, 0, B0, B1];
    check(value, Packet::BarrierValue(value), words);
    assert!(value.condition().unwrap().holds(-1, 9));
}

#[test]
fn pm4_inside_aql() {
    let packet = Pm4Indirect::new(Fences::NONE, A, 8, B).unwrap();
    let words = [0x1_0000, 0xc002_3f00, A0, A1, 0x80_0008, 10, 0, 0, 0, 0, 0, 0, 0, 0, B0, B1];
    check(packet, Packet::Pm4Indirect(packet), words);
    assert_eq!(packet.indirect_buffer().map(|ib| (ib.address, ib.dwords)), Ok((A, 8)));
}

#[test]
fn slots_that_hold_no_packet() {
    assert_eq!((Slot::EMPTY.0[0], Slot::EMPTY.decode()), (1, Ok(Packet::Invalid)));
    for header in [0, 4, 6, 0x3_0000] {
        assert_eq!(Slot([header; 16]).decode(), Err(DecodeError::Unknown { header }));
    }
    assert!(Header(3 << 9).fences().is_err());
}
