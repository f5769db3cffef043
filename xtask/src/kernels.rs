//! Builds the committed code objects from their sources, so that users need no compiler.

use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use toolchain::{Llvm, Run, workspace};

/// Between them, these run on every GPU that the runtime drives, with any xnack and sramecc.
const TARGETS: [&str; 5] =
    ["gfx90a", "gfx9-4-generic", "gfx10-3-generic", "gfx11-generic", "gfx12-generic"];

const FIXTURE: &str = "rt-core/tests/kernels/fixture.hip";
const FIXTURE_TARGETS: [&str; 2] = ["gfx90a:xnack-", "gfx1100"];

/// Writes a file to the path given, and may use that path's folder for its own ends.
type Recipe = fn(&Path) -> Result<()>;

const PRODUCTS: &[(&str, Recipe)] = &[
    ("rt-core/kernels/builtin.hipfb", |out| {
        // The targets' code is much alike, so it shrinks to a fifth.
        bundle("rt-core/kernels/builtin.hip", &TARGETS, &["-Xoffload-linker", "-s"])?
            .write_compressed("3", out)
    }),
    ("rt-core/kernels/trap-gfx90a.bin", |out| trap_handler("gfx90a", out)),
    ("rt-core/kernels/trap-gfx9-4.bin", |out| trap_handler("gfx942", out)),
    ("rt-core/kernels/trap-gfx10-3.bin", |out| trap_handler("gfx1030", out)),
    ("rt-core/kernels/trap-gfx11.bin", |out| trap_handler("gfx1100", out)),
    ("rt-core/kernels/trap-gfx12.bin", |out| trap_handler("gfx1200", out)),
    ("cli/kernels/selftest.hipfb", |out| {
        bundle("cli/kernels/selftest.hip", &TARGETS, &["-Xoffload-linker", "-s"])?.write(out)
    }),
    ("examples/kernels/saxpy.hipfb", |out| {
        bundle("examples/kernels/saxpy.hip", &TARGETS, &[])?.write(out)
    }),
    ("examples/kernels/saxpy-compressed.hipfb", |out| {
        bundle("examples/kernels/saxpy.hip", &TARGETS, &[])?.write_compressed("3", out)
    }),
    ("examples/kernels/fibonacci.hipfb", |out| {
        bundle("examples/kernels/fibonacci.hip", &TARGETS, &[])?.write(out)
    }),
    ("rt-core/tests/kernels/tests.hipfb", |out| {
        bundle("rt-core/tests/kernels/tests.hip", &TARGETS, &[])?.write(out)
    }),
    ("rt-core/tests/kernels/textures.hipfb", |out| {
        let with_images = TARGETS.into_iter().filter(|&target| target != "gfx9-4-generic");
        bundle("rt-core/tests/kernels/textures.hip", &Vec::from_iter(with_images), &[])?.write(out)
    }),
    ("rt-core/tests/kernels/fixture-v4.co", |out| {
        code_object(FIXTURE, "gfx942:sramecc+", &["-mcode-object-version=4"], out)
    }),
    ("rt-core/tests/kernels/fixture-v5.co", |out| {
        code_object(FIXTURE, "gfx1100", &["-mcode-object-version=5"], out)
    }),
    ("rt-core/tests/kernels/fixture-v6.co", |out| code_object(FIXTURE, "gfx12-generic", &[], out)),
    ("rt-core/tests/kernels/fixture-ccob2.hipfb", |out| compressed_fixture("2", out)),
    ("rt-core/tests/kernels/fixture-ccob3.hipfb", |out| compressed_fixture("3", out)),
    ("rt-core/tests/kernels/host.elf", host_library),
];

/// Rebuilds every committed code object or, with `check`, fails if that would change any.
pub fn run(check: bool) -> Result<()> {
    let mut stale = Vec::new();
    for (name, recipe) in PRODUCTS {
        let folder = tempfile::tempdir()?;
        let built = folder.path().join("built");
        recipe(&built).with_context(|| format!("cannot build {name}"))?;
        let (bytes, committed) = (fs::read(built)?, workspace().join(name));
        if fs::read(&committed).is_ok_and(|old| old == bytes) {
            continue;
        }
        if check {
            stale.push(*name);
        } else {
            fs::write(committed, bytes)?;
            println!("rebuilt {name}");
        }
    }
    ensure!(stale.is_empty(), "run `cargo xtask kernels`: out of date: {}", stale.join(", "));
    Ok(())
}

/// Compiles with nothing of ROCm's, and leaves no trace of the checkout or the compiler's build.
fn clang(source: &str) -> Result<Command> {
    let mut clang = Llvm::V22.tool("clang")?;
    clang.current_dir(workspace()).args(["-x", "hip", source, "-Irt-core/kernels"]);
    clang.args(["-nogpuinc", "-nogpulib", "-fuse-cuid=none", "-fno-ident"]);
    clang.args(["-fgpu-allow-device-init", "-mprintf-kind=buffered"]);
    clang.args(["-O2", "-Wall", "-Wextra", "-Werror", "-mcode-object-version=6", "-c"]);
    Ok(clang)
}

fn code_object(source: &str, target: &str, flags: &[&str], out: &Path) -> Result<()> {
    let mut clang = clang(source)?;
    clang.args(["--cuda-device-only", "--no-gpu-bundle-output"]).args(flags);
    clang.arg(format!("--offload-arch={target}")).arg("-o").arg(out).run()?;
    forget_linker(out)
}

/// Removes the linker's version, which would make every update of it change the bytes.
fn forget_linker(elf: &Path) -> Result<()> {
    Llvm::V22.tool("llvm-objcopy")?.arg("--remove-section=.comment").arg(elf).run()
}

/// Bare instructions, which run at any address and on the whole of `gpu`'s generation.
fn trap_handler(gpu: &str, out: &Path) -> Result<()> {
    let mut clang = Llvm::V22.tool("clang")?;
    clang.args(["--target=amdgcn-amd-amdhsa", "-nogpulib", "-x", "assembler-with-cpp", "-c"]);
    clang.arg(workspace().join("rt-core/kernels/trap.s")).arg(format!("-mcpu={gpu}"));
    clang.arg("-o").arg(out).run()?;
    Llvm::V22.tool("llvm-objcopy")?.args(["-O", "binary", "--only-section=.text"]).arg(out).run()
}

/// Code objects that are ready to be bundled.
struct Bundler {
    command: Command,
    _inputs: tempfile::TempDir,
}

impl Bundler {
    fn write(mut self, out: &Path) -> Result<()> {
        self.command.arg("--output").arg(out).run()
    }

    fn write_compressed(mut self, version: &str, out: &Path) -> Result<()> {
        self.command.arg("--compress").env("COMPRESSED_BUNDLE_FORMAT_VERSION", version);
        self.write(out)
    }
}

/// Clang's own bundles give each entry a page, which would double the size of ours.
fn bundle(source: &str, targets: &[&str], flags: &[&str]) -> Result<Bundler> {
    let inputs = tempfile::tempdir()?;
    let mut command = Llvm::V22.tool("clang-offload-bundler")?;
    command.args(["--type=o", "--bundle-align=8"]);
    command.args(["--targets=host-x86_64-unknown-linux-gnu", "--input=/dev/null"]);
    for target in targets {
        let object = inputs.path().join(target);
        code_object(source, target, flags, &object)?;
        command.arg(format!("--targets=hipv4-amdgcn-amd-amdhsa--{target}"));
        command.arg("--input").arg(object);
    }
    Ok(Bundler { command, _inputs: inputs })
}

fn compressed_fixture(version: &str, out: &Path) -> Result<()> {
    bundle(FIXTURE, &FIXTURE_TARGETS, &[])?.write_compressed(version, out)
}

/// A library of two translation units, the first of whose bundles is compressed.
fn host_library(out: &Path) -> Result<()> {
    let mut objects = Vec::<PathBuf>::new();
    for (name, compress) in [("first", "--offload-compress"), ("second", "--no-offload-compress")] {
        let object = out.with_file_name(name);
        let mut clang = clang("rt-core/tests/kernels/host.hip")?;
        clang.args([&format!("-DNAME={name}"), compress, "--offload-arch=gfx1100", "-fPIC"]);
        clang.arg(format!("-cuid={name}")).arg("-o").arg(&object).run()?;
        objects.push(object);
    }
    let mut linker = Llvm::V22.tool("ld.lld")?;
    linker.args(["-shared", "-s"]).args(objects).arg("-o").arg(out).run()?;
    forget_linker(out)
}
