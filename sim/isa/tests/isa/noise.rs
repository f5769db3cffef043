//! Random bytes, run as code, give an error or a result and never a panic.

use sim_isa::{Arch, CodeCache, Instruction, WaveSize, Workgroup};

use crate::gpu::Gpu;

#[test]
fn no_instruction_panics() {
    let mut random = fastrand::Rng::with_seed(1);
    for arch in Arch::ALL {
        let (mut gpu, mut ran) = (Gpu::new(arch), 0);
        let entry = gpu.allocate(64);
        let sizes = [WaveSize::Wave64, WaveSize::Wave32];
        for wave_size in sizes.into_iter().take(1 + usize::from(arch.has_wave32())) {
            let mut dispatch = gpu.bare_dispatch(entry, wave_size);
            dispatch.rsrc1 |= 63;
            dispatch.rsrc3 = 47;
            let mut workgroup = Workgroup::new(&dispatch).unwrap();
            for _ in 0..NOISE {
                // Operands must be zero in many instructions, so thin out the bits after the opcode.
                let thinning =
                    if random.bool() { random.u128(..) | 0xffff_0000 } else { u128::MAX };
                let bytes = (random.u128(..) & thinning).to_le_bytes();
                let Ok(instruction) = Instruction::decode(arch, &bytes) else { continue };
                assert!(!instruction.text(wave_size).is_empty());
                let code = gpu.bytes(entry, 64).unwrap();
                code.fill(0xff);
                code[..instruction.size()].copy_from_slice(&bytes[..instruction.size()]);
                workgroup.start([0; 3], 0);
                ran += u32::from(workgroup.run(&mut CodeCache::default(), &mut gpu, 1).is_ok());
            }
        }
        assert!(ran > NOISE / 10, "only {ran} ran on {arch:?}");
    }
}

const NOISE: u32 = 40_000;
