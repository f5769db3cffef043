//! Damaged input gives an error, or a result that keeps its promises.

use crate::*;
use amdgpu_pm4::GpuAddress;
use rt_core::code::{self, CodeObject, Error};

/// Does all that the runtime would with a file, for the GPU of the v5 fixture.
fn load(file: &[u8]) -> Result<(), Error> {
    for image in code::images(file)? {
        let elf = code::select(image?, target("gfx1100"))?;
        let object = CodeObject::parse(&elf)?;
        let size = object.load_size() as u64;
        assert!(object.variables().iter().all(|v| v.offset + v.size <= size));
        for kernel in object.kernels() {
            assert!(kernel.descriptor_offset + 64 <= size);
            assert!(
                kernel.descriptor.entry(GpuAddress::new(kernel.descriptor_offset)).get() < size
            );
            assert!(kernel.arguments.iter().all(|a| a.offset + a.size <= kernel.kernarg_size));
            assert_eq!(object.kernel(kernel.name()), Some(kernel));
        }
        if size < 1 << 20 {
            object.load(&elf, &mut vec![0; size as usize], GpuAddress::NULL).unwrap();
        }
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

/// `BELLPULL_FUZZ_ROUNDS` makes this a longer run.
#[test]
fn seeded_mutations_never_panic() {
    let rounds = std::env::var("BELLPULL_FUZZ_ROUNDS").map_or(3000, |n| n.parse().unwrap());
    for (seed, file) in files().enumerate() {
        let mut rng = fastrand::Rng::with_seed(seed as u64);
        let rounds = if file.starts_with(b"CCOB") { rounds / 20 } else { rounds };
        let refused = (0..rounds).filter(|_| load(&mutated(&file, &mut rng)).is_err()).count();
        assert!(refused > rounds / 20, "the mutations of file {seed} do too little");
    }
}

fn mutated(file: &[u8], rng: &mut fastrand::Rng) -> Vec<u8> {
    let mut file = file.to_vec();
    for _ in 0..rng.u32(1..4) {
        // Headers and tables lie at the two ends.
        let last = file.len() - 8;
        let at = [rng.usize(..600), rng.usize(..last), last - rng.usize(..1200)][rng.usize(..3)];
        let edge = [0, u64::MAX, 1 << rng.u32(..64), file.len() as u64][rng.usize(..4)];
        match rng.u32(..3) {
            0 => file[at] ^= 1 << rng.u32(..8),
            1 => file[at] = rng.u8(..),
            _ => file[at & !7..][..8].copy_from_slice(&edge.to_le_bytes()),
        }
    }
    file
}

#[test]
fn tables_that_overlap_are_refused() {
    const SECTIONS: usize = 0x1d50;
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
