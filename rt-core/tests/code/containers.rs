use crate::*;
use rt_core::code::{self, Bundle, CodeObject, EntryKind, Error};
use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect, munmap};
use std::ptr::{NonNull, null_mut};
use toolchain::{Llvm, Run};

fn kernel_names(image: &[u8]) -> Vec<String> {
    let object = CodeObject::parse(&code::select(image, target("gfx1100")).unwrap()).unwrap();
    object.kernels().iter().map(|kernel| kernel.name().into()).collect()
}

#[test]
fn every_kind_of_compressed_bundle_opens() {
    for image in compressed_bundles() {
        assert_eq!(kernel_names(&image), ["amdgcn.device.init", "mixed"]);
    }
    let bundle = Bundle::open(CCOB3).unwrap();
    let kinds: Vec<_> = bundle.entries().map(|entry| entry.kind()).collect();
    let gpu = |id| EntryKind::Gpu(target(id));
    assert_eq!(kinds, [EntryKind::Other, gpu("gfx90a:xnack-"), gpu("gfx1100")]);
}

#[test]
fn a_bundle_larger_than_any_window_or_step_opens() {
    let filler: Vec<u8> = (0..2_500_000u32).map(|n| (n / 1000) as u8).collect();
    let plain = bundle(&[("host-x86_64", &filler), ("hipv4-amdgcn-amd-amdhsa--gfx1100", V5)]);
    let image = with_zlib(1, &plain);
    assert_eq!(code::image_from(&|len| image.get(..len)).unwrap(), image);
    assert_eq!(code::select(&image, target("gfx1100")).unwrap(), V5);
}

#[test]
#[ignore = "needs clang"]
fn clangs_bundler_reads_the_bundles_that_these_tests_make() {
    let folder = tempfile::tempdir().unwrap();
    for image in compressed_bundles() {
        let (input, output) = (folder.path().join("in"), folder.path().join("out"));
        std::fs::write(&input, &image).unwrap();
        let mut bundler = Llvm::V19.tool("clang-offload-bundler").unwrap();
        if image[4] == 3 {
            bundler = Llvm::V22.tool("clang-offload-bundler").unwrap();
        }
        bundler.args(["--unbundle", "--type=o", "--targets=hipv4-amdgcn-amd-amdhsa--gfx1100"]);
        bundler.arg("--input").arg(input).arg("--output").arg(&output).read().unwrap();
        assert_eq!(
            code::select(&image, target("gfx1100")).unwrap(),
            std::fs::read(output).unwrap()
        );
    }
}

#[test]
fn a_host_library_yields_each_of_its_bundles() {
    let names: Vec<_> = code::images(HOST).unwrap().map(|i| kernel_names(i.unwrap())).collect();
    assert_eq!(names, [["first"], ["second"]]);
    assert_eq!(code::images(V5).unwrap().collect::<Vec<_>>(), [Ok(V5)]);

    let this_test = std::fs::read(std::env::current_exe().unwrap()).unwrap();
    assert_eq!(code::images(&this_test).err(), Some(Error::NoFatBinary));
    assert!(matches!(code::select(HOST, target("gfx1100")), Err(Error::Foreign(_))));
}

#[test]
fn the_most_specific_entry_wins() {
    // In the order of preference, with the `e_flags` that go with each.
    let choices = [
        ("hipv4-amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-", 0xe4cu32),
        ("hip-amdgcn-amd-amdhsa-unknown-gfx942:sramecc+", 0xd4c),
        ("hip-amdgcn-amd-amdhsa-gfx942", 0x54c),
        ("hipv4-amdgcn-amd-amdhsa--gfx9-4-generic:xnack-", 0x100_065f),
        ("hipv4-amdgcn-amd-amdhsa--gfx9-4-generic", 0x100_055f),
    ]
    .map(|(id, flags)| (id, patched(V6, 48, &flags.to_le_bytes())));
    for best in 0..choices.len() {
        let mut entries: Vec<_> = choices[best..].iter().map(|(id, elf)| (*id, &elf[..])).collect();
        entries.push(("hipv4-amdgcn-amd-amdhsa--gfx942:sramecc+:xnack+", b"never chosen"));
        for _ in 0..entries.len() {
            entries.rotate_left(1);
            let image = bundle(&entries);
            let chosen = code::select(&image, target("gfx942:sramecc+:xnack-")).unwrap();
            assert!(chosen == choices[best].1, "{}", choices[best].0);
        }
    }
}

#[test]
fn with_no_code_for_the_gpu_the_error_says_what_there_is() {
    let image = bundle(&[
        ("host-x86_64-unknown-linux-gnu-", b""),
        ("hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-", V4),
        ("hipv4-amdgcn-amd-amdhsa--gfx9999\x1b", V4),
        ("hip-spirv64-amd-amdhsa--amdgcnspirv", b"\x03\x02\x23\x07"),
    ]);
    assert_eq!(
        code::select(&image, target("gfx1100")).unwrap_err().to_string(),
        "the image has no code for gfx1100, only for gfx90a:xnack-, gfx9999\\x1b; it has SPIR-V, \
         which must be compiled first: rebuild it with --offload-arch=gfx1100"
    );
    let mislabelled = bundle(&[("hipv4-amdgcn-amd-amdhsa--gfx1100", V4)]);
    for image in [V4, &mislabelled] {
        let (gpu, present) = (target("gfx1100"), vec!["gfx942:sramecc+".into()]);
        assert_eq!(
            code::select(image, gpu),
            Err(Error::NoCodeForGpu { gpu, present, spirv: false })
        );
    }
}

/// What `image_at` finds in `bytes`, when the byte after them cannot be read.
fn length_before_a_guard_page(bytes: &[u8]) -> Result<usize, Error> {
    let room = bytes.len().next_multiple_of(4096);
    // SAFETY: the mapping is ours, each access lies within it, and no borrow outlives it.
    unsafe {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        let base = mmap_anonymous(null_mut(), room + 4096, access, MapFlags::PRIVATE).unwrap();
        mprotect(base.add(room), 4096, MprotectFlags::empty()).unwrap();
        let start = base.add(room - bytes.len()).cast::<u8>();
        start.copy_from(bytes.as_ptr(), bytes.len());
        let length = code::image_at(NonNull::new(start).unwrap()).map(<[u8]>::len);
        munmap(base, room + 4096).unwrap();
        length
    }
}

#[test]
fn an_images_length_is_found_without_reading_past_it() {
    for image in [V4, V5, V6, SAXPY].map(Vec::from).into_iter().chain(compressed_bundles()) {
        assert_eq!(length_before_a_guard_page(&image), Ok(image.len()));
        assert_eq!(length_before_a_guard_page(&[&image[..], b"more"].concat()), Ok(image.len()));
    }
    // Without segments, the offset of their table means nothing.
    let far = patched(&patched(V5, 56, &[0, 0]), 32, &(1u64 << 20).to_le_bytes());
    assert_eq!(length_before_a_guard_page(&far), Ok(V5.len()));
    for text in ["\0", "CC\0", "__CLANG\0", ".version 7.0\0"] {
        assert_eq!(length_before_a_guard_page(text.as_bytes()), Err(Error::Unrecognised));
    }
}
