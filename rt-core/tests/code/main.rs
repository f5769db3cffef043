//! `rt_core::code`, on files that clang built. Expected values are those that llvm-readelf prints.

mod containers;
mod damage;
mod limits;
mod making;
mod objects;
mod targets;

use making::*;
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

/// Each kind of compressed bundle, all with code for gfx1100.
fn compressed_bundles() -> Vec<Vec<u8>> {
    let plain = bundle(&[("hipv4-amdgcn-amd-amdhsa--gfx1100", V5)]);
    let zstd_v1 = [b"CCOB\x01\0\x01\0", &CCOB2[12..]].concat();
    let zlib = [1, 2, 3].map(|version| with_zlib(version, &plain));
    [zstd_v1, CCOB2.into(), CCOB3.into()].into_iter().chain(zlib).collect()
}
