//! The GPU code that the runtime ships, on every architecture.

use crate::gpu::Gpu;
use sim_isa::{Arch, CodeCache, ErrorKind, Status, TrapHandler, WaveSize, Workgroup};
use std::ops::Range;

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

/// Where the vector memory accesses within `range` lie in it, with their lengths, in order.
fn requests_within(gpu: &Gpu, range: Range<u64>) -> Vec<(u64, usize)> {
    let inside = gpu.requests.iter().filter(|(address, _)| range.contains(address));
    let mut requests = Vec::from_iter(inside.map(|(address, len)| (address - range.start, *len)));
    requests.sort();
    requests
}

#[test]
fn copy_and_fill_move_sixteen_bytes_in_each_of_neighbouring_lanes() {
    // The interpreter takes 32 lanes at a time, so a request is this long only if each moves 16 bytes
    // and all are consecutive.
    const FULL: usize = 32 * 16;
    // Each work-item has three turns in a row, and a row starts 11 bytes before a chunk.
    const BODY: u64 = 3 * 512 * 16;
    const HEAD: u64 = 11;
    const TAIL: u64 = 7;
    const WIDTH: u64 = HEAD + BODY + TAIL;
    const PITCH: u64 = 32 << 10;
    let of_box = [WIDTH, 8 << 32 | 512, 1 << 32 | 1, 2, 2, PITCH, 2 * PITCH, PITCH, 2 * PITCH];
    let kernels: [(_, &[u64], _); 4] = [
        ("copy", &[WIDTH, 512], 1),
        ("fill", &[WIDTH, 512], 1),
        ("copy_box", &of_box, 4),
        ("fill_box", &of_box, 4),
    ];
    for arch in Arch::ALL {
        for (kernel, shape, rows) in kernels {
            let mut gpu = Gpu::new(arch);
            gpu.opens_windows = false;
            let module = gpu.load(shipped!("builtin.hipfb"));
            let [dst, src] = [16 - HEAD, 2].map(|skew| gpu.allocate(4 * PITCH as usize) + skew);
            let arguments = [&[dst, src], shape].concat();
            let dispatch = gpu.dispatch(&module, kernel, [512, 1, 1], [256, 1, 1], &arguments);
            gpu.run(&dispatch).unwrap();

            let row = |start: u64| {
                let body = (start + HEAD..start + HEAD + BODY).step_by(FULL).map(|at| (at, FULL));
                let tail = (start + HEAD + BODY, TAIL as usize);
                [(start, HEAD as usize)].into_iter().chain(body).chain([tail])
            };
            let expected = Vec::from_iter((0..rows).flat_map(|nth| row(nth * PITCH)));
            let sides = if kernel.starts_with("copy") { &[dst, src][..] } else { &[dst] };
            for &start in sides {
                let requests = requests_within(&gpu, start..start + (rows - 1) * PITCH + WIDTH);
                assert_eq!(requests, expected, "{} {kernel}", arch.name());
            }
        }
    }
}
