//! `rt_core::code`, on files that clang built. Expected values are those that llvm-readelf prints.

mod containers;
mod damage;
mod limits;
mod objects;
mod targets;

use rt_core::code::Target;

const V4: &[u8] = include_bytes!("../kernels/fixture-v4.co");
const V5: &[u8] = include_bytes!("../kernels/fixture-v5.co");
const V6: &[u8] = include_bytes!("../kernels/fixture-v6.co");
const CCOB2: &[u8] = include_bytes!("../kernels/fixture-ccob2.hipfb");
const CCOB3: &[u8] = include_bytes!("../kernels/fixture-ccob3.hipfb");
const HOST: &[u8] = include_bytes!("../kernels/host.elf");
const BUILTIN: &[u8] = include_bytes!("../../kernels/builtin.hipfb");
/// A bundle that is not compressed.
const SAXPY: &[u8] = include_bytes!("../../../examples/kernels/saxpy.hipfb");

/// Where V5 has its section headers. The second is the note's.
const SECTIONS: usize = 0x1d50;

fn target(id: &str) -> Target {
    id.parse().unwrap()
}

/// `file` with `bytes` written at `offset`.
fn patched(file: &[u8], offset: usize, bytes: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    file[offset..][..bytes.len()].copy_from_slice(bytes);
    file
}

/// A plain bundle of these ids and contents.
fn bundle(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut table = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &entries.len().to_le_bytes()].concat();
    let mut offset = table.len() + entries.iter().map(|(id, _)| 24 + id.len()).sum::<usize>();
    for (id, contents) in entries {
        table.extend([offset, contents.len(), id.len()].map(usize::to_le_bytes).as_flattened());
        table.extend(id.bytes());
        offset += contents.len();
    }
    table.extend(entries.iter().flat_map(|(_, contents)| *contents));
    table
}

/// A compressed bundle of this version, with zlib, which our clang cannot be made to write.
fn with_zlib(version: u16, plain: &[u8]) -> Vec<u8> {
    let data = miniz_oxide::deflate::compress_to_vec_zlib(plain, 6);
    let sizes = match version {
        1 => (plain.len() as u32).to_le_bytes().to_vec(),
        2 => [24 + data.len(), plain.len()].map(|size| (size as u32).to_le_bytes()).concat(),
        _ => [32 + data.len(), plain.len()].map(usize::to_le_bytes).concat(),
    };
    [&b"CCOB"[..], &version.to_le_bytes(), &[0, 0], &sizes, &[0; 8], &data].concat()
}

/// Each kind of compressed bundle, all with code for gfx1100.
fn compressed_bundles() -> Vec<Vec<u8>> {
    let plain = bundle(&[("hipv4-amdgcn-amd-amdhsa--gfx1100", V5)]);
    let zstd_v1 = [b"CCOB\x01\0\x01\0", &CCOB2[12..]].concat();
    let zlib = [1, 2, 3].map(|version| with_zlib(version, &plain));
    [zstd_v1, CCOB2.into(), CCOB3.into()].into_iter().chain(zlib).collect()
}
