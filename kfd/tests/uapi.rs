//! Has a C compiler check every size, offset, constant and request against the kernel's headers.

use std::process::Command;
use toolchain::Run;

const PRELUDE: &str = "
    #include <fcntl.h>
    #include <stddef.h>
    #include <drm/amdgpu_drm.h>
    #include <linux/kfd_ioctl.h>
    #include <linux/kfd_sysfs.h>
    #define sizeof_field(type, field) sizeof(((type *)0)->field)
    typedef __u32 u32;
    typedef __u64 u64;
";

/// The compiler's complaints, if any fact is false.
fn check<'a>(facts: impl IntoIterator<Item = &'a (&'a str, u64)>) -> Result<(), String> {
    let assertion = |(c, value): &_| format!("_Static_assert({c} == {value}ull, \"{c}\");\n");
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("facts.c");
    let assertions: String = facts.into_iter().map(assertion).collect();
    std::fs::write(&source, format!("{PRELUDE}{assertions}")).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-fsyntax-only", "-I"]).arg(toolchain::linux_uapi().unwrap()).arg(source);
    cc.read().map(drop).map_err(|error| error.to_string())
}

#[test]
#[ignore = "needs Linux 6.12's headers"]
fn declarations_match_the_kernels_headers() {
    if let Err(complaints) = check(kfd::uapi::C_FACTS.iter().copied().flatten()) {
        panic!("{complaints}");
    }
}

#[test]
#[ignore = "needs Linux 6.12's headers"]
fn a_wrong_offset_is_noticed() {
    let complaints = check(&[("offsetof(struct kfd_event_data, event_id)", 32)]).unwrap_err();
    assert!(complaints.contains("assertion failed"), "{complaints}");
}
