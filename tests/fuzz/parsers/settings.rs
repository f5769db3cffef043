//! What a runtime reads as it starts: the topology, variables, and a scheduler's keys.

use crate::machine::{self, Machine};
use crate::{Target, assert_printable};
use rt_core::{CuMask, Options, Runtime, schedule::Scheduler};

pub const TOPOLOGY: Target = Target {
    name: "topology",
    seeds: || {
        let with = |more: &str| [machine::TOPOLOGY, more].concat().into();
        vec![with(""), with("@1/gpu_id\n!"), with("@*\n!")]
    },
    words: "! @* @3/gpu_id num_gws hive_id 4294967295 18446744073709551615",
    run: |topology| describes_its_gpus(Runtime::new(Machine::new(topology))),
    memory_per_byte: 64,
    rounds: 1000,
};

pub const VARIABLES: Target = Target {
    name: "variables",
    seeds: || {
        let seeds = [
            "ROCR_VISIBLE_DEVICES=1,0\nHIP_VISIBLE_DEVICES=\"GPU-fe\", 1",
            "CUDA_VISIBLE_DEVICES=0\nHSA_XNACK=1\nGPU_MAX_HW_QUEUES=4",
            "HSA_OVERRIDE_GFX_VERSION=11.0.2\nHSA_OVERRIDE_GFX_VERSION_2=9.4.2",
            "HIP_LAUNCH_BLOCKING=true\nBELLPULL_GRAPH='pm4'",
        ];
        seeds.map(Vec::from).into()
    },
    words: "GPU- gpu-0000000000001234 , -1 . \" ' aql false +",
    run: |lines| {
        let lines = String::from_utf8_lossy(lines);
        let value = |name: &str| {
            lines
                .split('\n')
                .find_map(|line| Some(line.strip_prefix(name)?.strip_prefix('=')?.into()))
        };
        let options = Options { variables: &value, ..Options::default() };
        describes_its_gpus(Runtime::with_options(Machine::new(machine::TOPOLOGY.as_ref()), options))
    },
    memory_per_byte: 64,
    rounds: 1000,
};

pub const SCHEDULER: Target = Target {
    name: "scheduler",
    seeds: || {
        let seeds = [
            "direct",
            "fair:weight.1=3,weight.high=2,window=4",
            "edf:deadline=1.5ms,deadline.2=250us,patience=1s",
            "partition:units.1=0-15,units.low=16,limit=5s",
            "priority:priority.3=high",
            "random:seed=7",
        ];
        seeds.map(Vec::from).into()
    },
    words: ": , = . - / .so ns us ms inf NaN 1e9 weight deadline patience window normal",
    run: |text| {
        // SAFETY: nothing is loaded.
        let parsed =
            unsafe { Scheduler::parse(&String::from_utf8_lossy(text), |_| Err("no".into())) };
        parsed.map_err(assert_printable).is_ok()
    },
    memory_per_byte: 128,
    rounds: 5000,
};

/// Whether there is a GPU. Those that there are have sizes that the runtime can work with.
fn describes_its_gpus(started: rt_core::Result<Runtime>) -> bool {
    let Ok(runtime) = started.map_err(assert_printable) else { return false };
    runtime.skipped().iter().for_each(assert_printable);
    for device in runtime.devices() {
        if let Ok(properties) = device.properties().map_err(assert_printable) {
            assert!(properties.compute_units > 0 && properties.threads_per_multiprocessor > 0);
        }
        _ = CuMask::new(&device, |_| true);
        runtime.devices().for_each(|peer| _ = device.link_to(&peer));
    }
    true
}
