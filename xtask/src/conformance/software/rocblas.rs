//! rocBLAS's quick tests. Its program takes minutes to read the 1.6 million cases that it comes
//! with, so the sample is copied to a file of its own.

use super::simulator::Simulator;
use super::suite::{Program, Suite};
use super::{gtest, sample, sid};
use anyhow::{Context, Result, ensure};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::time::Duration;
use toolchain::{cached, debian::Suite::Sid};

const SAMPLE: usize = 2000;
/// Of M × N × K × batch count, where a dimension that a function lacks is 128.
const LARGEST: i64 = 1 << 23;

pub fn suite(simulator: &Simulator) -> Result<Suite> {
    let library = sid::rocblas()?;
    let tests = Sid.unpack(&["librocblas4-tests", "librocblas4-tests-data"])?;
    let data = cached(&format!("rocblas/{SAMPLE}-up-to-{LARGEST}"), |folder| {
        let all = File::open(tests.join("usr/share/librocblas4-tests/data/rocblas_gtest.data"))?;
        Ok(fs::write(folder.join("data"), sampled(BufReader::with_capacity(1 << 20, all))?)?)
    })?;
    let versions = sid::versions(&library, "librocblas4")?;
    let command = move || {
        let program = tests.join("usr/libexec/rocm/librocblas4-tests/rocblas-test");
        let mut command = sid::command(&[&library], &program)?;
        sid::use_rocblas(&mut command)?;
        command.arg("--data").arg(data.join("data")).env("GTEST_LISTENER", "PASS_LINE_IN_LOG");
        // It would go on after a crash, and end a slow case by the clock.
        command.env("ROCBLAS_TEST_NO_SIGACTION", "1").env("ROCBLAS_TEST_TIMEOUT", "86400");
        command.env("OMP_NUM_THREADS", "1");
        Ok(command)
    };
    let program = Program {
        name: "rocblas-test".into(),
        gpus: "gfx1100",
        cases: gtest::list(simulator, command()?)?,
        limit: Duration::from_secs(15),
        start_up: Duration::from_secs(30),
        start: gtest::start(command),
    };
    Ok(Suite { versions, programs: vec![program] })
}

/// One case: `struct Arguments`, of rocBLAS 6.4's clients/include/rocblas_arguments.hpp.
struct Arguments([u8; 576]);

impl Arguments {
    fn text(&self, offset: usize) -> &[u8] {
        self.0[offset..].split(|&byte| byte == 0).next().unwrap_or_default()
    }

    fn function(&self) -> &[u8] {
        self.text(0)
    }

    fn is_quick_computation(&self) -> bool {
        self.text(128) == b"quick" && !self.function().ends_with(b"bad_arg")
    }

    /// The function, and the type of its first operand.
    fn operation(&self) -> (Vec<u8>, Vec<u8>) {
        (self.function().into(), self.0[472..476].into())
    }

    /// Equal for all problems that are neither empty nor large, and greater for the rest.
    fn unfitness(&self) -> (bool, i64) {
        let sizes = [344, 352, 360, 432].map(|at| i64::from_le_bytes(self.0.as_chunks().0[at / 8]));
        let product =
            sizes.iter().fold(1, |product: i64, &size| product.saturating_mul(size.max(1)));
        (sizes.iter().any(|&size| size <= 0), product.max(LARGEST))
    }
}

/// An operation with no small problem keeps its smallest.
fn sampled(mut data: impl Read) -> Result<Vec<u8>> {
    let mut header = [0; 8 + size_of::<Arguments>() + 8];
    data.read_exact(&mut header).context("rocBLAS's file of cases is too short")?;
    ensure!(header.ends_with(b"ROCblas\0"), "rocBLAS's cases have changed their layout");

    let mut cases = Vec::new();
    let mut case = Arguments([0; _]);
    while data.read_exact(&mut case.0).is_ok() {
        if case.is_quick_computation() {
            cases.push(Arguments(case.0));
        }
    }
    let mut best = HashMap::new();
    for case in &cases {
        let least = best.entry(case.operation()).or_insert(case.unfitness());
        *least = case.unfitness().min(*least);
    }
    let fit = cases.iter().filter(|case| best[&case.operation()] == case.unfitness());
    let sample = sample::across(fit, |case| case.operation(), SAMPLE);
    Ok(header.into_iter().chain(sample.iter().flat_map(|case| case.0)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn case(function: &str, category: &str, n: i64) -> Vec<u8> {
        let mut bytes = vec![0; 576];
        bytes[..function.len()].copy_from_slice(function.as_bytes());
        bytes[128..][..category.len()].copy_from_slice(category.as_bytes());
        for (at, size) in [(344, 128), (352, n), (360, 128), (432, 1)] {
            bytes[at..][..8].copy_from_slice(&size.to_le_bytes());
        }
        bytes
    }

    #[test]
    fn each_function_keeps_its_small_problems_or_else_its_smallest() -> Result<()> {
        let header = [&[0; 584][..], b"ROCblas\0"].concat();
        let mut kept =
            [case("axpy", "quick", 5), case("axpy", "quick", 512), case("dot", "quick", 600)];
        let dropped = [
            case("axpy", "quick", 0),
            case("axpy", "quick", 513),
            case("dot", "quick", 700),
            case("dot", "nightly", 5),
            case("dot_bad_arg", "quick", 5),
        ];
        let sample = sampled(&[header.clone(), dropped.concat(), kept.concat()].concat()[..])?;
        let mut found: Vec<_> = sample[header.len()..].chunks(576).collect();
        found.sort();
        kept.sort();
        assert_eq!(found, kept);
        Ok(())
    }
}
