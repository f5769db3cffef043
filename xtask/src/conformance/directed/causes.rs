//! Why some directed tests pass on neither runtime.

/// A cause, and the starts of the names of the tests that have it.
const CAUSES: &[(&str, &[&str])] = &[
    ("It runs hipcc from /opt/rocm.", &["hipModule --tests 0x2"]),
    (
        "It is too much work for the simulator: it sweeps hundreds of megabytes, or a vast grid.",
        &[
            "record_event",
            "hipExtModuleLaunchKernel --tests 6",
            "hipModuleLaunchKernel --tests 0x2",
            "hipLaunchCoopMultiKernel",
            "hipLaunchCooperativeKernel",
        ],
    ),
    (
        "AMD's takes a cooperative grid that it should refuse; ours refuses, and runs out of time later.",
        &["cooperative_streams"],
    ),
];

pub fn of(test: &str) -> Option<&'static str> {
    let name = test.rsplit('/').next().unwrap_or(test);
    let matches = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    CAUSES.iter().find(|(_, starts)| matches(starts)).map(|&(cause, _)| cause)
}
