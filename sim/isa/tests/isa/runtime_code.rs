//! The GPU code that the runtime ships, on every architecture.

use crate::gpu::Gpu;
use sim_isa::{Arch, CodeCache, ErrorKind, Status, TrapHandler, WaveSize, Workgroup};

macro_rules! shipped {
    ($file:literal) => {
        include_bytes!(concat!("../../../../rt-core/kernels/", $file))
    };
}

const DOORBELL: u32 = 0x2a5;

fn trap_handler(arch: Arch) -> &'static [u8] {
    match arch {
        Arch::Gfx90a => shipped!("trap-gfx90a.bin"),
        Arch::Gfx942 | Arch::Gfx950 => shipped!("trap-gfx9-4.bin"),
        Arch::Gfx1030 => shipped!("trap-gfx10-3.bin"),
        Arch::Gfx1100 | Arch::Gfx1151 => shipped!("trap-gfx11.bin"),
        Arch::Gfx1201 => shipped!("trap-gfx12.bin"),
    }
}

/// Runs `s_trap id` with SCC as given, and then aborts unless SCC is still so. Returns the
/// interrupts' data, and whether the wave halted.
fn trap(arch: Arch, id: u32, scc: bool) -> (Vec<u32>, bool) {
    // The encodings of s_trap 0, s_cbranch_scc0 1 and s_endpgm, from llvm-mc.
    let [s_trap, skip_if_scc0, end] = match arch {
        Arch::Gfx90a | Arch::Gfx942 | Arch::Gfx950 | Arch::Gfx1030 => {
            [0xbf92_0000, 0xbf84_0001, 0xbf81_0000]
        }
        _ => [0xbf90_0000, 0xbfa1_0001, 0xbfb0_0000u32],
    };
    // s_cmp_eq_u32 0, 0 and s_cbranch_scc1, or else s_cmp_lg_u32 0, 0 and s_cbranch_scc0.
    let (compare, skip) =
        if scc { (0xbf06_8080, skip_if_scc0 + (1 << 16)) } else { (0xbf07_8080, skip_if_scc0) };

    let mut gpu = Gpu::new(arch);
    let entry = gpu.upload(&[compare, s_trap | id, skip, s_trap | 2, end]);
    let wave_size = if arch.has_wave32() { WaveSize::Wave32 } else { WaveSize::Wave64 };
    let mut dispatch = gpu.bare_dispatch(entry, wave_size);
    dispatch.trap_handler = Some(TrapHandler { code: gpu.upload(trap_handler(arch)), memory: 0 });
    dispatch.doorbell_id = DOORBELL;

    let (mut workgroup, mut code) = (Workgroup::new(&dispatch).unwrap(), CodeCache::default());
    workgroup.start([0; 3], 0);
    let mut interrupts = Vec::new();
    loop {
        match workgroup.run(&mut code, &mut gpu, 1000) {
            Ok(Status::Interrupt { data }) if interrupts.len() < 3 => interrupts.push(data),
            Ok(Status::Finished) => return (interrupts, false),
            Err(error) if error.kind == ErrorKind::Halted => return (interrupts, true),
            other => panic!("{}: {other:?}", arch.name()),
        }
    }
}

#[test]
fn the_trap_handler_reports_and_halts_or_resumes() {
    // EC_QUEUE_WAVE_ABORT and EC_QUEUE_WAVE_TRAP, where the driver looks for them.
    let (abort, other) = (1 << 10 | DOORBELL, 1 << 11 | DOORBELL);
    for arch in Arch::ALL {
        for scc in [false, true] {
            assert_eq!(trap(arch, 2, scc), (vec![abort], true), "{}", arch.name());
            assert_eq!(trap(arch, 7, scc), (vec![other], true), "{}", arch.name());
            assert_eq!(trap(arch, 3, scc), (vec![], false), "{}", arch.name());
        }
    }
}

#[test]
fn copy_and_fill_touch_exactly_their_range_at_any_alignment() {
    const LEN: usize = 12_288;
    const UNTOUCHED: u8 = 0xee;
    let source: Vec<u8> = (0..LEN).map(|index| (index % 233) as u8).collect();
    let pattern = [1, 2, 3, 4];
    for arch in Arch::ALL {
        let mut gpu = Gpu::new(arch);
        let (module, src) = (gpu.load(shipped!("builtin.hipfb")), gpu.upload(&source));
        let mut rng = fastrand::Rng::with_seed(arch as u64);
        let sizes = [0, 1, 3, 15, 16, 31, 33, 4127, 12_000];
        for (to, bytes) in [0, 1, 6, 15].into_iter().flat_map(|to| sizes.map(|bytes| (to, bytes))) {
            let (from, work_items) = (rng.usize(..16), 256 * rng.u32(1..3));
            let filled = pattern.into_iter().cycle().take(bytes).collect();
            for (kernel, argument, inside) in [
                ("copy", src + from as u64, source[from..][..bytes].to_vec()),
                ("fill", u32::from_le_bytes(pattern).into(), filled),
            ] {
                let dst = gpu.upload(&[UNTOUCHED; LEN]);
                let arguments = [dst + to as u64, argument, bytes as u64, work_items.into()];
                let dispatch =
                    gpu.dispatch(&module, kernel, [work_items, 1, 1], [256, 1, 1], &arguments);
                gpu.run(&dispatch).unwrap();

                let mut expected = [UNTOUCHED; LEN];
                expected[to..][..bytes].copy_from_slice(&inside);
                let case = format!("{} {kernel} of {bytes} from +{from} to +{to}", arch.name());
                assert!(gpu.bytes(dst, LEN).unwrap() == expected, "{case}");
            }
        }
    }
}
