//! Bundles of SPIR-V are compiled by comgr, when no native code will do (B9, B10).

use crate::dist;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use toolchain::{Hip, HipSource, Llvm, Run, debian::Suite, workspace};

const FORCE: &str = "HIP_FORCE_SPIRV_CODEOBJECT";
const COMPILING: &str = "compiling for amdgcn-amd-amdhsa--";

#[derive(PartialEq)]
enum Comgr {
    Absent,
    /// As Debian builds it.
    WithoutTranslator,
    /// Behind tests/spirv/translator.c.
    WithTranslator,
}

fn source(targets: &[&str]) -> HipSource {
    let source = HipSource::new("tests/spirv/every_gpu.hip");
    source.hip(Hip::V7).llvm(Llvm::V22).targets(targets).args(["-use-spirv-backend"])
}

fn every_gpu(targets: &[&str]) -> Command {
    Command::new(source(targets).program().unwrap())
}

/// All that `program` prints on these GPUs.
fn run(program: &Command, gpus: &str, comgr: Comgr) -> String {
    let folder = tempfile::tempdir().unwrap();
    let mut libraries = Hip::V7.amd_runtime().unwrap();
    let real = libraries.folders[0].join("libamd_comgr.so.3");
    libraries.folders.splice(..0, [dist::path("lib"), folder.path().into()]);
    let mut command = match comgr {
        Comgr::Absent => Command::new(program.get_program()),
        _ => libraries.command(program.get_program().as_ref()),
    };
    command.args(program.get_args()).current_dir(&folder);
    command.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
    if comgr == Comgr::WithTranslator {
        build_translator(folder.path(), &real);
        command.env("LLVM_SPIRV", llvm_spirv());
        command.env("LLVM_OPT", Llvm::V22.tool("opt").unwrap().get_program());
        command.env("LLVM_DIS", Llvm::V22.tool("llvm-dis").unwrap().get_program());
    }
    // With its cache on, comgr would write to the user's home.
    command.env("AMD_COMGR_CACHE", "0");
    let output = dist::simulated(&["--gpu", gpus], &command).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{}\n{printed}", output.status);
    printed
}

/// Makes a libamd_comgr.so.3 that depends on the real one under another name.
fn build_translator(folder: &Path, real: &Path) {
    let headers = Suite::Experimental.unpack(&["libamd-comgr-dev"]).unwrap().join("usr/include");
    let library = |name: &str, source: PathBuf| {
        let mut cc = Command::new("cc");
        cc.current_dir(folder).args(["-shared", "-fPIC", "-o", name, "-xc"]).arg(source);
        cc.arg("-I").arg(&headers);
        cc
    };
    library("libreal_comgr.so", "/dev/null".into()).run().unwrap();
    let mut cc = library("libamd_comgr.so.3", workspace().join("tests/spirv/translator.c"));
    cc.args(["-L.", "-Wl,--no-as-needed", "-lreal_comgr"]).run().unwrap();
    std::fs::remove_file(folder.join("libreal_comgr.so")).unwrap();
    symlink(real, folder.join("libreal_comgr.so")).unwrap();
}

/// The words of a command that runs LLVM's own translator.
fn llvm_spirv() -> String {
    let usr = Suite::Sid.unpack(&["llvm-spirv-22", "libllvmspirvlib22.1"]).unwrap().join("usr");
    let mut libraries = Hip::V7.amd_runtime().unwrap();
    libraries.folders.push(usr.join("lib/x86_64-linux-gnu"));
    let command = libraries.command(&usr.join("bin/llvm-spirv-22"));
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(|word| word.to_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
#[ignore = "needs clang, comgr and llvm-spirv"]
fn a_program_is_compiled_once_for_each_kind_of_gpu() {
    let printed =
        run(&every_gpu(&["amdgcnspirv"]), "gfx1100+gfx942+gfx1100", Comgr::WithTranslator);
    let expected = format!("{COMPILING}gfx1100\n{COMPILING}gfx942:sramecc+:xnack-\n");
    assert_eq!(printed, expected + "right on 3 GPUs\n");
}

#[test]
#[ignore = "needs clang, comgr and llvm-spirv"]
fn a_module_is_compiled_once_however_often_it_is_loaded() {
    let mut program = every_gpu(&["amdgcnspirv"]);
    program.arg(source(&["amdgcnspirv"]).args(["--offload-compress"]).bundle().unwrap());
    let printed = run(&program, "gfx1100+gfx1100", Comgr::WithTranslator);
    assert_eq!(printed, format!("{COMPILING}gfx1100\nright on 2 GPUs\n"));
}

#[test]
#[ignore = "needs clang, comgr and llvm-spirv"]
fn native_code_comes_first_unless_spirv_is_forced() {
    let mut program = every_gpu(&["amdgcnspirv", "gfx1100"]);
    assert_eq!(run(&program, "gfx1100", Comgr::Absent), "right on 1 GPUs\n");
    assert_eq!(run(program.env(FORCE, "0"), "gfx1100", Comgr::Absent), "right on 1 GPUs\n");
    let printed = run(program.env(FORCE, "1"), "gfx1100", Comgr::WithTranslator);
    assert_eq!(printed, format!("{COMPILING}gfx1100\nright on 1 GPUs\n"));
}

#[test]
#[ignore = "needs clang, comgr and llvm-spirv"]
fn a_link_joins_modules_that_call_each_other() {
    let source = || HipSource::new("tests/spirv/linked.hip").hip(Hip::V7).llvm(Llvm::V22);
    let spirv = || source().targets(&["amdgcnspirv"]).args(["-use-spirv-backend", "-nogpuinc"]);
    let mut program =
        Command::new(source().targets(&["gfx1100"]).args(["-DFUNCTION"]).program().unwrap());
    program.arg(spirv().bundle().unwrap()).arg(spirv().args(["-DFUNCTION"]).code_object().unwrap());
    assert_eq!(run(&program, "gfx1100", Comgr::WithTranslator), "right\n");
    let printed = run(&program, "gfx1100", Comgr::Absent);
    assert!(printed.contains("cannot link SPIR-V for gfx1100: "), "{printed}");
}

#[test]
#[ignore = "needs clang and comgr"]
fn each_obstacle_is_named() {
    let (spirv, mut native) = (every_gpu(&["amdgcnspirv"]), every_gpu(&["gfx1100"]));
    native.env(FORCE, "1");
    for (program, comgr, cause) in [
        (&spirv, Comgr::Absent, "install comgr, from ROCm 7 or later"),
        (&spirv, Comgr::WithoutTranslator, "Comgr is built with -DCOMGR_DISABLE_SPIRV"),
        (&native, Comgr::Absent, "HIP_FORCE_SPIRV_CODEOBJECT is set, and the image has none"),
    ] {
        let printed = run(program, "gfx1100", comgr);
        for text in ["cannot compile SPIR-V for gfx1100: ", cause, "device kernel image is invalid"]
        {
            assert!(printed.contains(text), "{printed}");
        }
    }
}
