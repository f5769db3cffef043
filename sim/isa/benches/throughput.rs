//! The interpreter's speed on one core, on the tiled matrix multiply of `examples/hip`.
//!
//! If `TINYGRAD_CHECKOUT` names a clone of tinygrad, its emulator runs the same code too.

#[path = "../tests/isa/gpu.rs"]
mod gpu;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use sim_isa::{Arch, Counters};
use toolchain::{HipSource, Opt, Run};

const KERNEL: &str = "_Z6matmuliPKfS0_Pf";
const TILE: u32 = 16;
const RUNS: usize = 7;
const COMPARED_SIZE: u32 = 128;

fn main() {
    println!("| Target | Build | Size | Lane operations a second | Instructions a second |");
    println!("|---|---|---|---|---|");
    for arch in [Arch::Gfx1100, Arch::Gfx942] {
        for (opt, size) in [(Opt::O2, 256), (Opt::O0, 64)] {
            let (time, counters) = measure(arch, opt, size);
            println!("| {} | -{opt:?} | {size} | {} |", arch.name(), rates(time, counters));
        }
    }
    if let Some(checkout) = std::env::var_os("TINYGRAD_CHECKOUT") {
        println!("\n| Emulator | CPU time | Lane operations a second | Instructions a second |");
        println!("|---|---|---|---|");
        let (ours, counters) = measure(Arch::Gfx1100, Opt::O2, COMPARED_SIZE);
        for (name, time) in [("bellpull", ours), ("tinygrad", measure_tinygrad(&checkout))] {
            println!("| {name} | {time:.1?} | {} |", rates(time, counters));
        }
    }
}

fn rates(time: Duration, counters: Counters) -> String {
    let rate = |count: u64| format!("{:.1} million", count as f64 / time.as_secs_f64() / 1e6);
    [counters.lane_operations, counters.instructions].map(rate).join(" | ")
}

fn code_object(arch: Arch, opt: Opt) -> PathBuf {
    let source = HipSource::new("examples/hip/matmul.hip").targets(&[arch.name()]).opt(opt);
    source.code_object().unwrap()
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

fn measure(arch: Arch, opt: Opt, size: u32) -> (Duration, Counters) {
    let mut gpu = gpu::Gpu::new(arch);
    let module = gpu.load(&std::fs::read(code_object(arch, opt)).unwrap());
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
    (time, counters)
}

fn measure_tinygrad(checkout: &OsStr) -> Duration {
    let mut python = toolchain::tinygrad::command("sim/isa/benches/tinygrad_emulator.py").unwrap();
    python.env("PYTHONPATH", checkout).env("DEV", "CPU");
    python.arg(code_object(Arch::Gfx1100, Opt::O2));
    python.args([COMPARED_SIZE, TILE, RUNS as u32].map(|number| number.to_string()));
    Duration::from_secs_f64(python.read().unwrap().trim().parse().unwrap())
}
