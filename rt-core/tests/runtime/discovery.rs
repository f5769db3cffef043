use crate::rig::*;
use kfd::Errno;
use rt_core::{Options, Shape};
use sim_device::{Config, SimHost};

const THREE: &str = "gfx1100+gfx942+gfx1030";

/// The targets of the devices, or the error.
fn found(host: SimHost, variables: &[(&str, &str)]) -> String {
    let variables = &|name: &str| {
        variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string())
    };
    match runtime_with(&host, Options { variables, ..Options::default() }) {
        Ok(runtime) => runtime
            .devices()
            .map(|device| device.target().processor.name())
            .collect::<Vec<_>>()
            .join("+"),
        Err(error) => error.to_string(),
    }
}

fn with(variables: &[(&str, &str)]) -> String {
    found(SimHost::new(config(THREE, None)), variables)
}

#[test]
fn a_missing_or_forbidden_driver_is_named() {
    for (errno, expected) in
        [(Errno::ENOENT, "amdgpu driver is not loaded"), (Errno::EACCES, "render group")]
    {
        let host = SimHost::default();
        host.fail_open("/dev/kfd", errno);
        let message = found(host, &[]);
        assert!(
            message.contains(&format!("/dev/kfd: {errno}")) && message.contains(expected),
            "{message}"
        );
    }
}

#[test]
fn a_container_uses_the_gpus_that_it_was_given() {
    let host = SimHost::new(config(THREE, None));
    host.fail_open("/dev/dri/renderD128", Errno::ENOENT);
    host.fail_open("/sys/devices/virtual/kfd/kfd/topology/nodes/2/gpu_id", Errno::EPERM);
    assert_eq!(found(host.clone(), &[]), "gfx1030");

    host.fail_open("/dev/dri/renderD130", Errno::EACCES);
    let message = found(host, &[]);
    for expected in [
        "renderD128: no such file",
        "nodes/2/gpu_id: operation not permitted",
        "renderD130: permission denied",
    ] {
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn visibility_lists_stack() {
    let (rocr, hip, cuda) = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES");
    assert_eq!(with(&[]), THREE);
    assert_eq!(with(&[(rocr, "2, 1"), (hip, "1")]), "gfx942");
    assert_eq!(with(&[(hip, "2"), (cuda, "0")]), "gfx1030");
    assert_eq!(with(&[(cuda, "1,0")]), "gfx942+gfx1100");
    assert_eq!(
        with(&[(rocr, "2"), (hip, "2")]),
        "no usable AMD GPU: HIP_VISIBLE_DEVICES=\"2\" hides every GPU"
    );
    assert_eq!(
        with(&[(rocr, ""), (hip, "0")]),
        "no usable AMD GPU: ROCR_VISIBLE_DEVICES=\"\" hides every GPU"
    );

    let uuid = Rig::of(THREE).runtime.device(2).unwrap().properties().unwrap().uuid.clone();
    assert_eq!(with(&[(rocr, &uuid)]), "gfx1030");
}

#[test]
fn an_override_changes_only_the_choice_of_code() {
    let all = "HSA_OVERRIDE_GFX_VERSION";
    assert_eq!(with(&[(all, "")]), THREE);
    assert_eq!(with(&[("HSA_OVERRIDE_GFX_VERSION_1", " 11.0.2\r")]), "gfx1102+gfx942+gfx1030");
    assert_eq!(with(&[(all, "10.3.1")]), "gfx1031");
    assert!(
        with(&[(all, "12.0.0")])
            .contains("makes node 1 pass for gfx1200, whose code a gfx1100 cannot run")
    );
    assert_eq!(
        with(&[(all, "gfx1100")]),
        "HSA_OVERRIDE_GFX_VERSION is \"gfx1100\", but must be a GPU's version, such as 11.0.0"
    );

    // A gfx1102 has fewer registers, and the driver checks the save area against the real chip.
    let host = SimHost::new(Config { driver_minor: 16, ..config("gfx1100", None) });
    let options =
        Options { variables: &|name| (name == all).then(|| "11.0.2".into()), ..Options::default() };
    let rig = Rig::with(runtime_with(&host, options).unwrap(), host);
    assert_eq!(rig.module.code().target().to_string(), "gfx11-generic");
}

#[test]
fn every_generation_works_on_every_driver() {
    for gpu in GENERATIONS {
        for driver_minor in [6, 11, 13, 14, 17] {
            println!("{gpu} on 1.{driver_minor}");
            let rig = Rig::new(Config { driver_minor, ..config(gpu, Some(driver_minor.into())) });
            let (stream, out) = (rig.device.stream(), rig.device.alloc::<u32>(5000).unwrap());
            unsafe { stream.launch(&rig.kernel("recurse"), Shape::new(1, 1), (&out, 4u32)) }
                .unwrap();
            assert_eq!(stream.download(&out).unwrap()[0], 10);
        }
    }
}

#[test]
fn properties_describe_the_chip() {
    let rig = Rig::of("gfx1100+gfx942+gfx1151+gfx1030,small-bar,no-atomics");
    let describe = |index| {
        let gpu = rig.runtime.device(index).unwrap().properties().unwrap().clone();
        (
            gpu.multiprocessors,
            gpu.wave_size,
            gpu.threads_per_multiprocessor,
            gpu.integrated,
            gpu.host_atomics,
        )
    };
    assert_eq!(describe(0), (48, 32, 2048, false, true));
    assert_eq!(describe(1), (304, 64, 2048, false, true));
    assert_eq!(describe(2), (20, 32, 2048, true, true));
    assert!(!describe(3).4 && !rig.runtime.device(3).unwrap().properties().unwrap().large_bar);
    assert_eq!(rig.runtime.device(1).unwrap().target().to_string(), "gfx942:sramecc+:xnack-");
}

#[test]
fn variables_are_read_as_rocr_reads_them() {
    assert_eq!(with(&[("ROCR_VISIBLE_DEVICES", "1,1,0")]), "gfx942");
    assert_eq!(with(&[("HIP_VISIBLE_DEVICES", "1,1,0")]), "gfx942+gfx1100");
    assert_eq!(with(&[("HSA_XNACK", "2")]), "HSA_XNACK is \"2\", but must be 0 or 1");
}
