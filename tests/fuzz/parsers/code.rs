//! Bundles, compressed bundles, code objects and their metadata.

#[path = "../../../rt-core/tests/code/making.rs"]
mod making;

use crate::{Target, assert_printable};
use making::{compressed, metadata_of, with_metadata, with_zlib};
use rt_core::GpuAddress;
use rt_core::code::{self, Bundle, CodeObject, Error};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use std::cell::Cell;

macro_rules! fixture {
    ($name:literal) => {
        include_bytes!(concat!("../../../rt-core/tests/kernels/", $name)).as_slice()
    };
}

const OBJECTS: [&[u8]; 3] =
    [fixture!("fixture-v4.co"), fixture!("fixture-v5.co"), fixture!("fixture-v6.co")];

pub const BUNDLE: Target = Target {
    name: "bundle",
    seeds: || vec![fixture!("host.elf").into(), bundle(OBJECTS[1]), bundle(b"")],
    words: "hip- hipv4- amdgcn-amd-amdhsa- unknown- spirv64- gfx1100 gfx11-generic gfx90a \
            :xnack- :sramecc+ __CLANG_OFFLOAD_BUNDLE__ CCOB .hip_fatbin",
    run: |file| accepted(read_file(file)),
    // It may turn into a compressed one.
    memory_per_byte: usize::MAX,
    rounds: 3000,
};

pub const COMPRESSED: Target = Target {
    name: "compressed",
    seeds: || {
        let small = bundle(&OBJECTS[1][..600]);

        let zstd = compress_to_vec(&small[..], CompressionLevel::Fastest);
        let mut seeds = vec![fixture!("fixture-ccob2.hipfb").into()];
        for version in 1..=3 {
            seeds.push(with_zlib(version, &small));
            seeds.push(compressed(version, 1, &zstd, small.len()));
        }
        seeds
    },
    words: "CCOB",
    run: |file| accepted(measure(file).and_then(Bundle::open)),
    memory_per_byte: usize::MAX,
    rounds: 1500,
};

pub const OBJECT: Target = Target {
    name: "object",
    seeds: || OBJECTS.map(Vec::from).into(),
    words: ".kd .managed AMDGPU",
    run: |file| accepted(measure(file)) & accepted(load(file)),
    memory_per_byte: 64,
    rounds: 3000,
};

pub const METADATA: Target = Target {
    name: "metadata",
    seeds: || OBJECTS.map(|object| metadata_of(object).into()).into(),
    words: "amdhsa.kernels amdhsa.printf .args .kind fini .offset .size .value_kind by_value \
            hidden_none hidden_heap_v1 .kernarg_segment_align .agpr_count mixed.kd",
    run: |metadata| accepted(load(&with_metadata(OBJECTS[1], metadata))),
    memory_per_byte: 128,
    rounds: 3000,
};

fn accepted<T>(outcome: Result<T, Error>) -> bool {
    outcome.map_err(assert_printable).is_ok()
}

/// The image at the start of `file`. HIP passes no length, so nothing past its end may be read.
fn measure(file: &[u8]) -> Result<&[u8], Error> {
    let furthest = Cell::new(0);
    let image = code::image_from(&|len| {
        furthest.set(furthest.get().max(len));
        file.get(..len)
    })?;
    assert!(furthest.get() <= image.len(), "{} bytes of {} were read", furthest.get(), image.len());
    Ok(image)
}

/// Does what `bellpull inspect` would, and then what the runtime would.
fn read_file(file: &[u8]) -> Result<(), Error> {
    for image in code::images(file)? {
        let image = measure(image?)?;
        let bundle = Bundle::open(image)?;
        bundle.entries().for_each(|entry| _ = entry.kind());
        if image.starts_with(b"__") {
            let bytes: usize = bundle.entries().map(|entry| entry.bytes.len()).sum();
            assert!(bytes <= image.len(), "reading each entry costs more than the bundle");
        }
        for gpu in ["gfx1100", "gfx90a:sramecc+:xnack-"] {
            accepted(code::select(image, gpu.parse()?).and_then(|elf| load(&elf)));
        }
    }
    Ok(())
}

/// Checks what the loader's and a launch's `unsafe` code relies on.
fn load(elf: &[u8]) -> Result<(), Error> {
    let object = CodeObject::parse(elf)?;
    let size = object.load_size() as u64;
    for variable in object.variables() {
        assert!(variable.offset + variable.size <= size);
        assert!(object.variable(variable.name()).is_some());
    }
    for kernel in object.kernels() {
        let entry = kernel.descriptor.entry(GpuAddress::new(kernel.descriptor_offset));
        assert!(kernel.descriptor_offset + 64 <= size && entry.get() < size);
        assert!(kernel.arguments.iter().all(|it| it.offset + it.size <= kernel.kernarg_size));
        let mut hidden = kernel.hidden_arguments.iter();
        assert!(hidden.all(|it| it.offset + it.kind.size() <= kernel.kernarg_size));
        assert!(kernel.kernarg_alignment.is_power_of_two());
        assert_eq!(object.kernel(kernel.name()), Some(kernel));
    }
    if size < 1 << 19 {
        object.load(elf, &mut vec![0; size as usize], GpuAddress::NULL).unwrap();
    }
    Ok(())
}

fn bundle(object: &[u8]) -> Vec<u8> {
    making::bundle(&[
        ("host-x86_64-unknown-linux-gnu-", b""),
        ("hip-spirv64-amd-amdhsa--amdgcnspirv", b"\x03\x02\x23\x07"),
        ("hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-", b"\x7fELF"),
        ("hipv4-amdgcn-amd-amdhsa--gfx1100", object),
    ])
}
