//! What lies just within each limit is read, and what lies past it is refused.

use crate::*;
use rt_core::code::{self, Bundle, CodeObject, Error};

fn limit_of<T>(outcome: Result<T, Error>) -> Option<u64> {
    match outcome {
        Ok(_) => None,
        Err(Error::TooLarge { limit, .. }) => Some(limit),
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn limits_are_enforced_from_the_headers_alone() {
    let select = |image: &[u8]| code::select(image, target("gfx1100")).unwrap_err();
    let huge = (1u64 << 40).to_le_bytes();
    assert!(matches!(select(&patched(CCOB3, 16, &huge)), Error::TooLarge { .. }));
    assert!(matches!(select(&patched(SAXPY, 24, &huge)), Error::TooLarge { limit: 1024, .. }));
    assert!(matches!(select(&patched(SAXPY, 48, &huge)), Error::TooLarge { limit: 256, .. }));
    let unsupported = Error::UnsupportedCompression { version: 4, method: 1 };
    assert_eq!(select(&patched(CCOB3, 4, &[4])), unsupported);

    assert!(matches!(select(&with_zlib(3, CCOB3)), Error::Malformed(_)));
    let nested = bundle(&[("hipv4-amdgcn-amd-amdhsa--gfx1100", SAXPY)]);
    assert!(matches!(select(&nested), Error::Foreign(_)));
    for image in [CCOB3, &with_zlib(3, SAXPY)] {
        for size in [0u64, 100, 1 << 24] {
            assert!(matches!(
                select(&patched(image, 16, &size.to_le_bytes())),
                Error::Malformed(_)
            ));
        }
    }
}

/// A bundle of no entries and then zeros, in a zstd frame with this window and blocks of 128 KiB.
fn zeros(window_log: u8, blocks: usize, claimed_blocks: usize) -> Vec<u8> {
    let plain = bundle(&[]);
    let mut data = vec![0x28, 0xb5, 0x2f, 0xfd, 0, (window_log - 10) << 3];
    data.extend(b"\x02\0\x10\0".repeat(blocks));
    data.splice(6..6, [&[0, 1, 0], &plain[..]].concat());
    data.extend([1, 0, 0]);
    compressed(3, 1, &data, plain.len() + (claimed_blocks << 17))
}

#[test]
fn a_bomb_or_a_huge_window_is_refused() {
    assert_eq!(limit_of(Bundle::open(&zeros(17, 8, 8))), None);
    assert_eq!(limit_of(Bundle::open(&zeros(17, 2048, 2048))), Some(256 << 20));
    assert_eq!(limit_of(Bundle::open(&zeros(17, 1 << 17, 1 << 16))), Some((512 << 20) + 44 * 1024));
    // One that claims less is stopped when it has made that much.
    assert!(matches!(Bundle::open(&zeros(17, 1 << 17, 1)), Err(Error::Malformed(_))));

    // An encoder that is not told the size picks a window that is larger than it needs.
    assert_eq!(limit_of(Bundle::open(&zeros(27, 1, 1))), None);
    assert_eq!(limit_of(Bundle::open(&zeros(28, 1, 1))), Some(128 << 20));
}

#[test]
fn entries_that_share_their_contents_are_refused() {
    let image = bundle(&[("a", V5), ("b", b"")]);
    let shared = patched(&image, 32 + 25, &image[32..48]);
    assert_eq!(Bundle::open(&shared).unwrap_err(), Error::Malformed("its entries overlap"));
}

#[test]
fn segments_are_bounded_in_size_and_alignment() {
    // The fourth loadable segment holds .bss.
    const LAST: usize = 64 + 4 * 56;
    let with =
        |field, value: u64| CodeObject::parse(&patched(V5, LAST + field, &value.to_le_bytes()));
    assert_eq!(with(40, 15 << 30).unwrap().load_size() >> 30, 15);
    assert_eq!(limit_of(with(40, 16 << 30)), Some(16 << 30));
    assert_eq!(limit_of(with(48, 2 << 20)), None);
    assert_eq!(limit_of(with(48, 4 << 20)), Some(2 << 20));
}

/// V5, with metadata that lists these kernels, each with `count` arguments of one kind.
fn described(symbols: &[&str], count: u16, kind: &str) -> Result<CodeObject, Error> {
    let text = |text: &str| [&[0xa0 + text.len() as u8], text.as_bytes()].concat();
    let argument = [b"\x83\xa7.offset\0\xa5.size\x08\xab.value_kind", &text(kind)[..]].concat();
    let mut metadata = [&b"\x81\xaeamdhsa.kernels"[..], &[0x90 + symbols.len() as u8]].concat();
    for symbol in symbols {
        metadata.extend(b"\x84\xa5.name\xa1k\xb8.max_flat_workgroup_size\x40\xa7.symbol");
        metadata.extend(text(symbol));
        metadata.extend([&b"\xa5.args\xdc"[..], &count.to_be_bytes()].concat());
        metadata.extend(argument.repeat(count.into()));
    }
    CodeObject::parse(&with_metadata(V5, &metadata))
}

#[test]
fn a_kernels_arguments_are_counted() {
    for (kind, limit) in [("by_value", 4096), ("hidden_heap_v1", 64)] {
        assert_eq!(limit_of(described(&["mixed.kd"], limit, kind)), None);
        assert_eq!(limit_of(described(&["mixed.kd"], limit + 1, kind)), Some(limit.into()));
    }
}

#[test]
fn two_kernels_cannot_share_a_name() {
    let error = described(&["mixed.kd", "amdgcn.device.init.kd"], 0, "").unwrap_err();
    assert_eq!(error.to_string(), "the kernel \"k\" is damaged: another has the same name");
}

#[test]
fn managed_variables_cannot_claim_more_than_there_is() {
    const SYMBOLS: usize = 0xe10;
    const NAMES: usize = 0xfa4;
    // A global object in section 1, with the first name, of 4 KiB at address 0.
    let symbol = [1, 0x1_0011, 0, 0, 4096, 0].map(u32::to_le_bytes);
    let elf = patched(V5, SYMBOLS + 24, &symbol.as_flattened().repeat(9));
    let error = CodeObject::parse(&patched(&elf, NAMES + 1, b"a.managed\0")).unwrap_err();
    assert_eq!(error, Error::Malformed("its managed variables overlap"));
}

#[test]
fn metadata_may_nest_to_any_depth_where_it_is_not_read() {
    let (keys, rest) = metadata_of(V5).split_first().unwrap();
    let deep = [&[keys + 1, 0xa1, b'x'][..], &vec![0x91; 1 << 20], &[0], rest].concat();
    assert_eq!(CodeObject::parse(&with_metadata(V5, &deep)).unwrap().kernels().len(), 2);
}
