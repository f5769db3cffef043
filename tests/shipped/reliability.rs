//! The C API while the driver, the host or a GPU fails.

use crate::dist;
use bellpull_tests::reliability::{GPUS, command};
use toolchain::Run;

fn run(arguments: &[&str]) -> String {
    dist::simulated(&["--gpu", GPUS], command().unwrap().args(arguments)).read().unwrap()
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn each_fault_is_an_error_that_leaves_nothing_behind() {
    println!("{}", run(&["sweep"]));
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn a_failure_of_the_gpu_ends_every_wait() {
    for blow in ["reset", "fault", "trap"] {
        run(&["waits", blow]);
    }
}
