//! The interpreter's speed on one core, on the tiled matrix multiply of `examples/hip`.

#[path = "../tests/isa/gpu.rs"]
mod gpu;

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use sim_isa::Arch;
use toolchain::{HipSource, Opt};

const KERNEL: &str = "_Z6matmuliPKfS0_Pf";
const TILE: u32 = 16;
const RUNS: usize = 7;

fn main() {
    println!("| Target | Build | Size | Lane operations a second | Instructions a second |");
    println!("|---|---|---|---|---|");
    for arch in [Arch::Gfx1100, Arch::Gfx942] {
        measure(arch, Opt::O2, 256);
        measure(arch, Opt::O0, 64);
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

fn measure(arch: Arch, opt: Opt, size: u32) {
    let source = HipSource::new("examples/hip/matmul.hip").targets(&[arch.name()]).opt(opt);
    let mut gpu = gpu::Gpu::new(arch);
    let module = gpu.load(&std::fs::read(source.code_object().unwrap()).unwrap());
    let cells = (size * size) as usize;
    let [a, b, c] = [2f32, 3.0, 0.0].map(|value| gpu.upload(&vec![value; cells]));
    let dispatch =
        gpu.dispatch(&module, KERNEL, [size, size, 1], [TILE, TILE, 1], &[size.into(), a, b, c]);
    let timed = |_| {
        let start = cpu_time();
        let counters = gpu.run(&dispatch).unwrap();
        (cpu_time() - start, counters)
    };
    let (time, counters) = (0..RUNS).map(timed).min_by_key(|run| run.0).unwrap();
    assert_eq!(gpu.download::<f32>(c, cells), vec![6.0 * size as f32; cells]);
    let [lanes, instructions] = [counters.lane_operations, counters.instructions]
        .map(|n| n as f64 / time.as_secs_f64() / 1e6);
    println!(
        "| {} | -{opt:?} | {size} | {lanes:.0} million | {instructions:.0} million |",
        arch.name()
    );
}
