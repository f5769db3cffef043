//! How the start grows with the kernels and bundles that a program has, and the GPUs that it sees.

use super::system_calls::SystemCalls;
use crate::bench::count::{Machine, our_library};
use crate::bench::report::Report;
use anyhow::Result;
use toolchain::{Hip, HipSource};

struct Case {
    name: &'static str,
    gpus: u64,
    bundles: u64,
    kernels_in_each: u64,
}

/// The first is what the others are held to.
const CASES: [Case; 4] = [
    Case { name: "least", gpus: 1, bundles: 1, kernels_in_each: 100 },
    Case { name: "kernels", gpus: 1, bundles: 1, kernels_in_each: 10_000 },
    Case { name: "bundles", gpus: 1, bundles: 140, kernels_in_each: 100 },
    Case { name: "gpus", gpus: 64, bundles: 1, kernels_in_each: 100 },
];
/// What startup_growth.hip counts.
const STEPS: [&str; 4] = ["register", "start", "first-launch", "launch"];
/// How much dearer than in the first case a step may be, in percent.
const GROWTH_LIMIT: u64 = 25;
/// A GPU's id and its properties.
const FILES_OF_A_GPU: u64 = 2;
/// Reading those, and making the GPU's device and null stream.
const INSTRUCTIONS_OF_A_GPU: u64 = 42_000;

pub fn run(report: &mut Report, gpu: &str) -> Result<()> {
    let source = HipSource::new("xtask/src/bench/startup_growth.hip").hip(Hip::V7);
    let (program, bundle) = (source.program()?, source.bundle()?);
    println!(
        "\n| GPUs | Bundles | Kernels | Register a kernel | Start | A kernel's first launch | Later launches \
         | Ioctls | Device nodes opened | Topology files |\n|{}",
        "--:|".repeat(10)
    );
    let mut least = None;
    for Case { name, gpus, bundles, kernels_in_each } in CASES {
        let mut command = our_library().command(&program);
        command.arg(&bundle).args([bundles, kernels_in_each].map(|count| count.to_string()));
        let machine = vec![gpu; gpus as usize].join("+");
        let machine = Machine::Simulated(&machine);
        let costs = machine.count(&format!("startup-{name}"), &command)?;
        let steps = STEPS.map(|step| costs[step].steady);
        let SystemCalls { steady_ioctls, device_opens, topology_reads, .. } =
            SystemCalls::of(machine, &command)?;

        let calls = [steady_ioctls, device_opens, topology_reads];
        let row = [gpus, bundles, bundles * kernels_in_each].into_iter().chain(steps).chain(calls);
        println!("| {} |", Vec::from_iter(row.map(|figure| figure.to_string())).join(" | "));

        let (least_steps, [ioctls, opens, reads]) = *least.get_or_insert((steps, calls));
        let unused_gpus = gpus - 1;
        report.require(
            calls == [ioctls, opens, reads + unused_gpus * FILES_OF_A_GPU],
            format!("start-up makes more system calls with more {name}"),
        );
        for ((step, cost), least) in STEPS.into_iter().zip(steps).zip(least_steps) {
            let topology = if step == "start" { unused_gpus * INSTRUCTIONS_OF_A_GPU } else { 0 };
            report.require(
                cost <= least + least * GROWTH_LIMIT / 100 + topology,
                format!("{step} grows from {least} to {cost} instructions with more {name}"),
            );
            if name == "least" {
                report.count(&format!("startup-{step}"), cost);
            }
        }
    }
    Ok(())
}
