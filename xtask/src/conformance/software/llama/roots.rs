//! `cargo xtask conformance llama-roots`: the least file system that runs llama.cpp on a gfx1100,
//! once with our runtime and once with AMD's.

use super::super::cpu::CpuTime;
use super::super::sid::{self, LIBRARY_FOLDER};
use super::super::suite::Runtime;
use super::{BACK_ENDS, bundles, model};
use crate::conformance::amd_hip::WAIVERS;
use crate::dist;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use toolchain::{Run, debian, workspace};

const TARGET: &str = "gfx1100";
const HIP: &str = "libamdhip64.so.6";
const LOADER: &str = "ld-linux-x86-64.so.2";
/// ggml keeps the host's share of the work on the best of its CPU back ends. This one needs AVX2.
const CPU_BACK_END: &str = "libggml-cpu-haswell.so";
const LATER_RUNS: usize = 3;

#[derive(clap::Args)]
pub struct Roots {
    /// Take bin/bellpull and lib/libamdhip64.so.6 from here [default: build target/dist]
    #[arg(long, value_name = "FOLDER")]
    dist: Option<PathBuf>,
}

impl Roots {
    pub fn run(self) -> Result<()> {
        let dist = match self.dist {
            Some(folder) => folder.canonicalize().with_context(|| format!("no {folder:?}"))?,
            None => dist::run().map(|()| dist::path(""))?,
        };
        if !Path::new("/usr/bin/bwrap").exists() {
            debian::install(["bubblewrap"])?;
        }
        println!("| Runtime | Files | On disk | With holes filled | First start | Later starts |");
        println!("|---|---|---|---|---|---|");
        for runtime in Runtime::BOTH {
            let root = workspace().join("target/llama-roots").join(runtime.name().to_lowercase());
            fill(&root, runtime, &dist)?;
            let files =
                Command::new("find").arg(&root).args(["-type", "f"]).read()?.lines().count();
            let [size, apparent] =
                [mebibytes(&root, &[])?, mebibytes(&root, &["--apparent-size"])?];
            let cache = tempfile::tempdir()?;
            let start = || start_up(&dist.join("bin/bellpull"), &root, runtime, cache.path());
            let first = start()?;
            let later = (0..LATER_RUNS).map(|_| start()).collect::<Result<Vec<_>>>()?;
            let least = [0, 1].map(|i| later.iter().map(|run| run[i]).fold(f32::MAX, f32::min));
            let [first, later] =
                [first, least].map(|[cpu, clock]| format!("{cpu:.2} s of CPU in {clock:.2} s"));
            let name = runtime.name();
            println!("| {name} | {files} | {size} MiB | {apparent} MiB | {first} | {later} |");
        }
        Ok(())
    }
}

fn fill(root: &Path, runtime: Runtime, dist: &Path) -> Result<()> {
    if root.exists() {
        fs::remove_dir_all(root)?;
    }
    let (packages, base, rocblas) = (super::packages()?, sid::root()?, sid::rocblas()?);
    let copy = |from: &Path, to: &Path| {
        let to = root.join(to);
        fs::create_dir_all(to.parent().expect("it is in the root"))?;
        bundles::copy_for(TARGET, from, &to)
    };

    let back_ends = ["libggml-hip.so", CPU_BACK_END].map(|name| Path::new(BACK_ENDS).join(name));
    let mut programs = Vec::new();
    for path in back_ends.iter().map(PathBuf::as_path).chain([model::PROGRAM.as_ref()]) {
        copy(&packages.join(path), path)?;
        programs.push(packages.join(path));
    }
    let mut folders = [&base, &packages, &rocblas].map(|it| it.join(LIBRARY_FOLDER)).to_vec();
    folders.push(folders[1].join("llama"));
    let loader = folders[0].join(LOADER);
    let mut libraries = BTreeSet::new();
    match runtime {
        Runtime::Ours => {
            ensure!(dist.join("lib").join(HIP).exists(), "{} lacks lib/{HIP}", dist.display());
            folders.insert(0, dist.join("lib"));
        }
        // AMD's HIP loads its compiler only once it has started.
        Runtime::Amd => {
            let compiler = folders[0].join("libamd_comgr.so.3");
            libraries.insert(compiler.clone());
            programs.push(compiler);
        }
    }
    for program in programs {
        let mut list = Command::new(&loader);
        list.arg("--library-path").arg(std::env::join_paths(&folders)?).arg("--list").arg(program);
        let path = |line: &str| Some(line.split_once(" => ")?.1.rsplit_once(" (")?.0.into());
        libraries.extend(list.read()?.lines().filter_map(path));
    }
    for library in libraries.iter().filter(|library| **library != loader) {
        copy(library, &Path::new(LIBRARY_FOLDER).join(library.file_name().expect("it is a file")))?;
    }
    copy(&loader, &Path::new("lib64").join(LOADER))?;

    let mut find = Command::new("find");
    find.current_dir(&rocblas).arg(Path::new(LIBRARY_FOLDER).join("rocblas")).args(["-type", "f"]);
    for kernels in find.read()?.lines() {
        copy(&rocblas.join(kernels), kernels.as_ref())?;
    }
    for mount_point in ["dev", "proc", "sys", "tmp"] {
        fs::create_dir(root.join(mount_point))?;
    }
    Ok(())
}

fn mebibytes(folder: &Path, options: &[&str]) -> Result<u64> {
    let usage = Command::new("du").args(["--summarize", "-m"]).args(options).arg(folder).read()?;
    Ok(usage.split_whitespace().next().unwrap_or_default().parse()?)
}

/// Seconds of CPU time, and on the clock, from nothing to the first token and an exit. Kernels are
/// not run, since that would time the simulator.
fn start_up(bellpull: &Path, root: &Path, runtime: Runtime, cache: &Path) -> Result<[f32; 2]> {
    let mut command = Command::new(bellpull);
    command.args(["sim", "--gpu", TARGET, "--no-exec"]);
    if runtime == Runtime::Amd {
        command.args(WAIVERS.iter().flat_map(|waiver| ["--waive", waiver.rule]));
    }
    command.args(["--", "bwrap", "--ro-bind"]).arg(root).arg("/");
    command.args(["--dev-bind", "/dev", "/dev", "--proc", "/proc", "--ro-bind", "/sys", "/sys"]);
    command.arg("--bind").arg(cache).args(["/tmp", "--setenv", "HOME", "/tmp"]);
    let model = Path::new("/tmp/model.gguf");
    command
        .arg("--ro-bind")
        .arg(model::file()?)
        .arg(model)
        .arg(Path::new("/").join(model::PROGRAM));
    model::arguments(&mut command, model, 1);
    // Without a GPU it would fall back on the CPU, unless it is given the device's name.
    command.args(["--device", "ROCm0", "--gpu-layers", "all"]);

    let cpu = || {
        let mut time = CpuTime::default();
        time.update(std::process::id());
        time.total()
    };
    let (before, start) = (cpu(), Instant::now());
    command.read()?;
    Ok([cpu() - before, start.elapsed()].map(|time| time.as_secs_f32()))
}
