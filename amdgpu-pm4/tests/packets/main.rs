//! Expected words come from a C++ compiler filling in ROCr's structs and macros, or from the
//! sources of tinygrad and kfdtest where a test says so. None comes from this crate.

mod aql;
mod descriptors;
mod images;
mod pm4;
mod sdma;

use amdgpu_pm4::{EncodeError, GpuAddress};

const A: GpuAddress = GpuAddress::new(0x7f12_3456_7800);
const B: GpuAddress = GpuAddress::new(0x7e00_00ab_cd00);
const A0: u32 = 0x3456_7800;
const A1: u32 = 0x7f12;
const B0: u32 = 0x00ab_cd00;
const B1: u32 = 0x7e00;

fn too_wide<T>(result: Result<T, EncodeError>) -> bool {
    matches!(result, Err(EncodeError::OutOfRange { .. }))
}

fn misaligned<T>(result: Result<T, EncodeError>) -> bool {
    matches!(result, Err(EncodeError::Misaligned { .. }))
}

#[test]
fn addresses_print_in_hex_and_notice_overflow() {
    assert_eq!((A + 8).to_string(), "0x7f1234567808");
    assert_eq!(A.checked_add(u64::MAX), None);
    assert_eq!((B.offset_from(A), (A + 8).offset_from(A)), (None, Some(8)));
    assert_eq!(A.wrapping_offset(-0x800), GpuAddress::from_words(0x3456_7000, A1));
}
