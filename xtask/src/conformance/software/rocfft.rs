//! rocFFT's small transforms, against FFTW. It compiles each of its kernels with hipRTC.

use super::simulator::Simulator;
use super::suite::{Program, Suite};
use super::{gtest, sample, sid};
use anyhow::Result;
use std::time::Duration;
use toolchain::debian::Suite::Sid;

const SAMPLE: usize = 24;
const MOST_POINTS: u64 = 4096;

pub fn suite(simulator: &Simulator) -> Result<Suite> {
    let folder = Sid.unpack(&["librocfft0", "librocfft0-tests"])?;
    let hiprtc = Sid.unpack(&["libhiprtc6", "libhiprtc-builtins6"])?;
    let versions = sid::versions(&folder, "librocfft0")?;
    let command = move || {
        let program = folder.join("usr/libexec/rocm/librocfft0-tests/rocfft-test");
        let mut command = sid::command(&[&folder, &hiprtc], &program)?;
        // The program makes up its cases from the seed.
        command.args(["--seed=1", "--test_prob=0.02", "--skip_runtime_fails=false"]);
        // Its helper process would start under the system's loader. No kernel is kept on disk.
        command.env("ROCFFT_RTC_PROCESS", "0").env("ROCFFT_RTC_CACHE_PATH", ":memory:");
        command.env("OMP_NUM_THREADS", "1");
        Ok(command)
    };
    let all = gtest::list(simulator, command()?)?;
    let small = all.into_iter().filter(|case| kind_if_small(case).is_some());
    let program = Program {
        name: "rocfft-test".into(),
        gpus: "gfx1100",
        cases: sample::across(small, |case| kind_if_small(case), SAMPLE),
        limit: Duration::from_secs(60),
        start_up: Duration::from_secs(30),
        start: gtest::start(command),
    };
    Ok(Suite { versions, programs: vec![program] })
}

/// A test's direction, precision and rank.
fn kind_if_small(case: &str) -> Option<(String, String, usize)> {
    let (direction, rest) = case.split_once("/accuracy_test.vs_fftw/")?.1.split_once("_len_")?;
    let lengths: Vec<u64> = rest.split('_').map_while(|word| word.parse().ok()).collect();
    let precision = rest.split('_').nth(lengths.len())?;
    let batch: u64 = rest.split_once("_batch_")?.1.split('_').next()?.parse().ok()?;
    let is_small = lengths.iter().product::<u64>() * batch <= MOST_POINTS;
    is_small.then(|| (direction.into(), precision.into(), lengths.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_counts_towards_the_size() {
        let kind = |batch| {
            let transform = format!("real_forward_len_64_32_half_op_batch_{batch}_istride_1");
            kind_if_small(&format!("mix_2D/accuracy_test.vs_fftw/{transform}"))
        };
        assert_eq!(kind(2), Some(("real_forward".into(), "half".into(), 2)));
        assert_eq!(kind(3), None);
    }
}
