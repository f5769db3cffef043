//! Nonsense in ioctls and rings gets errors and findings, and never upsets the simulator itself.

use crate::rig::*;
use crate::{pm4, sdma};
use amdgpu_pm4::aql::Slot;
use fastrand::Rng;
use kfd::{Host, uapi::*};
use sim_device::Config;

const ROUNDS: u64 = 90;

/// Changes a few words to values that tend to find overflows.
fn corrupt(rng: &mut Rng, words: &mut [u32]) {
    for _ in 0..rng.usize(1..4) {
        let word = &mut words[rng.usize(..words.len())];
        *word =
            [0, u32::MAX, rng.u32(..), *word ^ 1 << rng.u32(..32), rng.u32(..64)][rng.usize(..5)];
    }
}

fn machine(seed: u64) -> Rig {
    let target = ["gfx1100", "gfx90a", "gfx1201"][seed as usize % 3];
    Rig::with(Config { harsh: (seed % 2 == 1).then_some(seed), trace: false, ..config(target) })
}

fn assert_survives(rig: &Rig, seed: u64) {
    // A corrupt grid may be endless, so the GPU gets only so many turns.
    for _ in 0..8 {
        rig.wait(rig.reset_event, 0, 0);
        rig.host.relax();
    }
    let findings = rig.host.take_findings();
    assert!(
        !findings.iter().any(|f| f.message.contains("itself failed")),
        "seed {seed}: {findings:?}"
    );
}

#[test]
fn corrupt_packets() {
    for seed in 0..ROUNDS {
        let (rig, mut rng) = (machine(seed), Rng::with_seed(seed));
        let ((queue, kernels), data) = (rig.ready(BUILTIN_KERNELS), rig.buffer(4096, VRAM));
        let arguments = [data, data + 64, 64, 1];
        let (kind, mut words) = match rng.u32(..3) {
            0 => (AQL, Slot::from(rig.dispatch(&kernels, "copy", &arguments)).0.to_vec()),
            1 => {
                (SDMA, sdma::wrapped(&rig, &sdma::copy(data, data + 64, 64), rig.signal()).concat())
            }
            _ => {
                let launch = pm4::launch(&rig, &kernels, "copy", &arguments, 0).concat();
                (PM4, [rig.invalidate_code(), launch, pm4::release(&rig, data, 1, 1)].concat())
            }
        };
        corrupt(&mut rng, &mut words);
        let queue = if kind == AQL { queue } else { rig.queue(kind) };
        match words.as_slice().try_into() {
            Ok(slot) if kind == AQL => queue.push(Slot(slot)),
            _ => queue.submit(&words),
        }
        // Harsh mode first lets some time pass.
        rig.wait(rig.reset_event, 0, u32::from(rig.config.harsh.is_some()));
        assert_survives(&rig, seed);
    }
}

#[test]
fn corrupt_queue_and_allocation_arguments() {
    fn spoil<T: Ioctl>(rng: &mut Rng, mut args: T) -> T {
        corrupt(rng, zerocopy::FromBytes::mut_from_bytes(args.as_mut_bytes()).unwrap());
        args
    }
    for seed in 0..ROUNDS / 10 {
        let (rig, mut rng) = (machine(seed), Rng::with_seed(seed));
        let (plan, allocation) =
            (rig.plan([AQL, PM4, SDMA][rng.usize(..3)]), rig.allocation(4096, HOST));
        for _ in 0..30 {
            _ = rig.ioctl(spoil(&mut rng, plan.args));
            _ = rig.ioctl(spoil(&mut rng, UpdateQueueArgs::default()));
            _ = rig
                .ioctl(spoil(&mut rng, allocation))
                .map(|buffer| rig.map(buffer.handle, &rig.ids));
        }
        assert_survives(&rig, seed);
    }
}
