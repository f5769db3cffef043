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
            "hipNullStream",
            "hipStreamSync2",
            "hipSimpleGraphWithKernel",
            "hipMallocManaged -N 256M",
            "hipMemcpy --tests",
            "hipMemcpyNegativeMThrdMSize --tests 3",
            "hipMemset2DAsyncMultiThreadAndKernel",
            "hipMemsetAsyncAndKernel",
            "hipMemsetAsyncMultiThread",
        ],
    ),
    (
        "It takes the simulator about a minute: raise --limit.",
        &[
            "complex_loading_behavior",
            "copy_coherency",
            "hipLaunchCoop",
            "hipMultiStreams",
            "hipMultiThreadStreams1",
            "hipTextureObj3DCheckModes",
        ],
    ),
    ("It wants an error for an unknown pointer, as HIP 5 gave.", &["hipPointerAttributes"]),
    (
        "AMD's takes a cooperative grid that it should refuse; ours goes on to kernels that each wait 25 s.",
        &["cooperative_streams"],
    ),
    ("Its kernels each wait 20 s by the GPU's clock.", &["multi_gpu_streams"]),
];

pub fn of(test: &str) -> Option<&'static str> {
    let name = test.rsplit('/').next().unwrap_or(test);
    let matches = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    CAUSES.iter().find(|(_, starts)| matches(starts)).map(|&(cause, _)| cause)
}
