//! Damaged input gives an error. tests/fuzz damages it at random.

use crate::*;
use rt_core::code::{self, CodeObject, Error};

/// Reads a file as the runtime would, for the GPU of the v5 fixture.
fn load(file: &[u8]) -> Result<(), Error> {
    for image in code::images(file)? {
        let elf = code::select(image?, target("gfx1100"))?;
        CodeObject::parse(&elf)?;
    }
    Ok(())
}

fn files() -> impl Iterator<Item = Vec<u8>> {
    let plain = bundle(&[("host-x86_64", b""), ("hipv4-amdgcn-amd-amdhsa--gfx1100", V5)]);
    [V5.into(), HOST.into(), plain].into_iter().chain(compressed_bundles())
}

#[test]
fn every_truncation_is_an_error() {
    for file in files() {
        assert_eq!(load(&file), Ok(()));
        let ends =
            (0..file.len()).filter(|len| *len < 200 || len % 37 == 0 || len + 9 > file.len());
        for len in ends {
            let error = load(&file[..len]).expect_err("a truncated file");
            assert!(len < 24 || matches!(error, Error::Truncated { .. }), "{len}: {error}");
        }
    }
}

#[test]
fn tables_that_overlap_are_refused() {
    let (note, relocations) = (1, 6);
    for repeated in [note, relocations] {
        let copies = V5[SECTIONS + 64 * repeated..][..64].repeat(5000);
        let mut elf = patched(&[V5, &copies].concat(), 60, &5019u16.to_le_bytes());
        // Rows of zeros are relocations that do nothing, so this table can be made long.
        if repeated == relocations {
            let zeros = [elf.len(), 24_000].map(usize::to_le_bytes);
            for header in elf[V5.len()..].chunks_mut(64) {
                header[24..40].copy_from_slice(zeros.as_flattened());
            }
            elf.resize(elf.len() + 24_000, 0);
        }
        let error = CodeObject::parse(&elf).unwrap_err();
        assert_eq!(error, Error::Malformed("its sections or names overlap"));
    }
}
