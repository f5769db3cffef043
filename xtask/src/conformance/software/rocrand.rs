//! The tests of rocRAND and hipRAND.

use super::gtest::{Folder, Test};
use super::simulator::Simulator;
use super::suite::Suite;
use super::{sample, sid};
use anyhow::Result;
use std::time::Duration;
use toolchain::debian::Suite::Sid;

const SAMPLE: usize = 560;
const LIMIT: Duration = Duration::from_secs(120);
/// Parts of the names of programs that generate nothing on the GPU.
const HOST_PROGRAMS: [&str; 5] = ["cpp_utils", "distribution", "linkage", "generator_type", "host"];
/// Parts of the names of tests that draw a million numbers or more.
const LARGE: [&str; 4] = ["_range", "continuity", "multiple_lambdas", ".rocrand_dist"];
/// Through the host's API, each seeds its states with hundreds of millions of instructions.
const SLOW_TO_SEED: [&str; 3] = ["xorwow", "lfsr113", "mt19937"];
/// The same, and the default generator, as `rocrand_rng_type` and as `hiprandRngType`.
const ROCRAND_SLOW_TO_SEED: [&str; 4] = ["400", "401", "406", "407"];
const HIPRAND_SLOW_TO_SEED: [&str; 3] = ["400", "401", "404"];

pub fn suite(simulator: &Simulator) -> Result<Suite> {
    let packages = ["librocrand1", "librocrand1-tests", "libhiprand1", "libhiprand1-tests"];
    let folder = Folder(Sid.unpack(&packages)?);
    let mut programs = folder.programs()?;
    programs.retain(|program| !HOST_PROGRAMS.iter().any(|part| program.contains(part)));
    let (small, rest): (Vec<_>, _) =
        folder.list(simulator, &programs)?.into_iter().partition(is_small);
    let small = sample::across(small, Test::operation, SAMPLE);
    let uniform = rest.into_iter().filter(|test| test.operation().1 == "uniform_float_test");
    let programs = vec![
        folder.program("rocrand and hiprand", small, LIMIT),
        folder.program("slow to seed", uniform.collect(), LIMIT),
    ];
    let versions =
        [sid::version(&folder.0, "libhiprand1")?, sid::versions(&folder.0, "librocrand1")?];
    Ok(Suite { versions: versions.join(", "), programs })
}

fn is_small(Test { name, parameter }: &Test) -> bool {
    let is_hiprand = name.contains("test_hiprand");
    let numbers: &[_] = if is_hiprand { &HIPRAND_SLOW_TO_SEED } else { &ROCRAND_SLOW_TO_SEED };
    let is_slow_to_seed = numbers.contains(&&**parameter)
        || SLOW_TO_SEED.iter().any(|it| name.contains(it) || parameter.contains(it));
    let seeds_few_states = name.contains("_kernel");
    (seeds_few_states || !is_slow_to_seed) && !LARGE.iter().any(|part| name.contains(part))
}
