use crate::*;
use rt_core::code::{self, CodeObject, Error, Feature, Processor};
use toolchain::{Llvm, Run};

#[test]
fn ids_are_parsed_and_printed() {
    for id in ["gfx1100", "gfx90a:xnack-", "gfx942:sramecc+:xnack-", "gfx9-4-generic:sramecc-"] {
        assert_eq!(target(id).to_string(), id);
    }
    assert_eq!(target(" GFX90A:xnack+:sramecc-\n").to_string(), "gfx90a:sramecc-:xnack+");
    assert_eq!(target("gfx90a:xnack-").xnack, Feature::Off);
    for id in ["", "gfx", "gfx90a:", "gfx90a:xnack", "gfx1100:xnack-", "gfx90a:xnack+:xnack-"] {
        assert_eq!(id.parse::<Target>(), Err(Error::BadTarget(id.into())));
    }
}

#[test]
fn the_drivers_version_names_a_gpu() {
    let name = |version| Processor::from_kfd_version(version).map(Processor::name);
    assert_eq!(name(90010), Some("gfx90a"));
    assert_eq!(name(90402), Some("gfx942"));
    assert_eq!(name(110501), Some("gfx1151"));
    assert_eq!((name(0), name(130000)), (None, None));

    let id = |name| Target::of_gpu(target(name).processor, true, false).to_string();
    assert_eq!((id("gfx942"), id("gfx1100")), ("gfx942:sramecc+:xnack-".into(), "gfx1100".into()));
}

#[test]
fn code_runs_on_its_processor_or_family_with_features_that_agree() {
    for (code, gpu, runs) in [
        ("gfx1100", "gfx1100", true),
        ("gfx1100", "gfx1101", false),
        ("gfx11-generic", "gfx1151", true),
        ("gfx11-generic", "gfx1201", false),
        ("gfx9-generic", "gfx90a:sramecc+:xnack-", false),
        ("gfx9-4-generic", "gfx950:sramecc+:xnack-", true),
        ("gfx9-4-generic:xnack+", "gfx950:sramecc+:xnack-", false),
        ("gfx90a:xnack-", "gfx90a:sramecc+:xnack-", true),
        ("gfx90a:sramecc-", "gfx90a:sramecc+:xnack-", false),
    ] {
        assert_eq!(target(code).runs_on(target(gpu)), runs, "{code} on {gpu}");
    }
}

#[test]
fn the_built_in_kernels_cover_all_seven_generations() {
    let generations = ["gfx90a", "gfx942", "gfx950", "gfx103", "gfx110", "gfx115", "gfx120"];
    let gpus = Processor::all().filter(|gpu| generations.iter().any(|g| gpu.name().starts_with(g)));
    let mut covered = 0;
    for processor in gpus {
        for (sramecc, xnack) in [(false, false), (false, true), (true, false), (true, true)] {
            let elf = code::select(BUILTIN, Target::of_gpu(processor, sramecc, xnack)).unwrap();
            let object = CodeObject::parse(&elf).unwrap();
            for kernel in ["copy", "fill"].map(|name| object.kernel(name).unwrap()) {
                let offsets: Vec<_> = kernel.arguments.iter().map(|a| a.offset).collect();
                assert_eq!((offsets, kernel.kernarg_size), (vec![0, 8, 16, 24], 28));
                assert!(kernel.hidden_arguments.is_empty() && !kernel.uses_dynamic_stack);
                assert_eq!(kernel.descriptor.private_segment_fixed_size, 0);
            }
        }
        covered += 1;
    }
    assert_eq!(covered, 20);
}

#[test]
#[ignore = "needs clang"]
fn clang_agrees_with_the_table_of_processors() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("empty.co");
    // LLVM dropped these two in release 21.
    for processor in Processor::all().filter(|p| !["gfx940", "gfx941"].contains(&p.name())) {
        let expected = Target::of_gpu(processor, true, false);
        let mut clang = Llvm::V22.tool("clang").unwrap();
        clang.args(["--target=amdgcn-amd-amdhsa", "-nogpulib", "-x", "c", "/dev/null", "-o"]);
        clang.arg(&file).arg(format!("-mcpu={expected}")).read().unwrap();
        let found = CodeObject::parse(&std::fs::read(&file).unwrap()).unwrap().target();
        assert_eq!(found, expected);
    }
}
