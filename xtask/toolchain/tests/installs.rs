//! What the crate installs works.

use std::process::Command;
use toolchain::{Hip, HipSource, Run};

#[test]
#[ignore = "needs Linux's headers"]
fn the_uapi_headers_are_those_of_6_12() {
    let probe = tempfile::NamedTempFile::with_suffix(".c").unwrap();
    let source = "#include <drm/amdgpu_drm.h>\n#include <linux/kfd_ioctl.h>\n\
                  _Static_assert(KFD_IOCTL_MINOR_VERSION == 17, \"\");";
    std::fs::write(&probe, source).unwrap();
    let headers = toolchain::linux_uapi().unwrap();
    Command::new("cc")
        .arg("-fsyntax-only")
        .arg("-I")
        .arg(headers)
        .arg(probe.path())
        .read()
        .unwrap();
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn a_compiled_program_starts_on_amds_runtimes() {
    for hip in Hip::ALL {
        let program = HipSource::new("examples/hip/saxpy.hip").hip(hip).program().unwrap();
        let mut command = hip.amd_runtime().unwrap().command(&program);
        let failure = command.env("ROCR_VISIBLE_DEVICES", "").read().unwrap_err().to_string();
        assert!(failure.contains("no ROCm-capable device"), "{failure}");
    }
}
