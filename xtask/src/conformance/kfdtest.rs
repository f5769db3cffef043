//! kfdtest, AMD's tests of the kernel driver, built from Debian's source of ROCr.

use super::case::{Case, Machine, Plan, Trial, Waiver};
use anyhow::{Context, Result};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use toolchain::debian::{self, Suite};
use toolchain::{Run, cached};

/// The groups of cases that we run, each in a source file of its name.
const GROUPS: [&str; 5] =
    ["KFDTopologyTest", "KFDEventTest", "KFDQMTest", "KFDMemoryTest", "KFDLocalMemoryTest"];
/// The files whose names start with KFD, and yet hold no cases.
const HARNESS: [&str; 4] =
    ["KFDBaseComponentTest", "KFDTestMain", "KFDTestUtil", "KFDTestUtilQueue"];

/// The start of some cases' names, the target (empty for all), and why they are left out there.
const LEFT_OUT: &[(&str, &str, &str)] = &[
    ("KFDEventTest.MeasureInterruptConsumption", "", "it is a benchmark that never ends"),
    ("KFDLocalMemoryTest.Fragmentation", "", "it is a long benchmark, and AMD leaves it out too"),
    (
        "KFDMemoryTest.CheckZeroInitializationSysMem",
        "",
        "it dirties 8 GiB of the real host's memory",
    ),
    (
        "KFDQMTest.BasicCuMasking",
        "",
        "it checks speed, which is not simulated; AMD leaves it out too",
    ),
    (
        "KFDMemoryTest.PtraceAccessInvisibleVram",
        "",
        "ptrace cannot reach a memfd that is mapped with no access",
    ),
    (
        "KFDLocalMemoryTest.CheckZeroInitializationVram",
        "",
        "it waits for 300,000 copies in turn; AMD leaves it out too",
    ),
    ("KFDQMTest.QueuePriorityOn", "", "it compares speeds, which are not simulated"),
    ("KFDQMTest.SdmaEventInterrupt", "", "it is a long stress test, and AMD leaves it out too"),
    (
        "KFDQMTest.mGPUShareBO",
        "",
        "it uses a buffer on a GPU that has not mapped it; AMD leaves it out too",
    ),
    (
        "KFDQMTest.CreateAqlCpQueue",
        "gfx1100",
        "its write pointer breaks Q3; AMD leaves it out there too",
    ),
];

/// The start of some cases' names, and what they may do.
const WAIVERS: &[(&str, Waiver)] = &[
    ("KFD", Waiver { rule: "K8", reason: "it never calls RUNTIME_ENABLE" }),
    ("KFD", Waiver { rule: "K12", reason: "it makes no events for faults and resets" }),
    ("KFD", Waiver { rule: "Q6", reason: "it asks for no report of queue errors" }),
    ("KFD", Waiver { rule: "Q18", reason: "it sends no GCR around copies" }),
    ("KFD", Waiver { rule: "Q19", reason: "it signals the end of a copy with WRITE" }),
    ("KFD", Waiver { rule: "Q21", reason: "it leaves RSRC3 unset on gfx11" }),
    (
        "KFDQMTest.CreateAqlCpQueue",
        Waiver { rule: "Q11", reason: "an unused queue has no amd_queue_t" },
    ),
    (
        "KFDMemoryTest.FlatScratchAccess",
        Waiver { rule: "S3", reason: "a test backs only the waves that it runs" },
    ),
];

pub fn cases() -> Result<Vec<Case>> {
    let program = build()?;
    let names = list(&program)?;
    let on = |target| names.iter().map(|name| case(&program, name, target)).collect::<Vec<_>>();
    Ok(super::TARGETS.into_iter().flat_map(on).collect())
}

fn case(program: &Path, name: &str, target: &str) -> Case {
    let left_out =
        LEFT_OUT.iter().find(|(cases, on, _)| name.starts_with(cases) && target.starts_with(on));
    let waivers = WAIVERS.iter().filter(|(cases, _)| name.starts_with(cases));
    let (program, case) = (program.to_owned(), name.to_owned());
    let command = move || {
        let mut command = Command::new(&program);
        // One case waits for the whole of this time, in milliseconds.
        command.args([&format!("--gtest_filter={case}"), "--timeout", "15000"]);
        Ok(command)
    };
    let plan = match left_out {
        Some(&(.., reason)) => Plan::LeaveOut { reason },
        None => Plan::Run(Trial {
            command: Box::new(command),
            limit: Duration::from_secs(600),
            proof: "[  PASSED  ] 1 test.".into(),
            skip_mark: Some("Skipping test:"),
            waivers: waivers.map(|(_, waiver)| waiver).collect(),
        }),
    };
    // Some cases need a peer, and some fill the whole of VRAM.
    let machine = Machine::plain(&format!("{target}:vram=1G+{target}:vram=1G"));
    Case { name: name.into(), machine, quick: false, plan }
}

fn list(program: &Path) -> Result<Vec<String>> {
    let listing = Command::new(program).arg("--gtest_list_tests").read()?;
    let mut group = "";
    let mut names = Vec::new();
    for line in listing.lines() {
        match line.strip_prefix("  ") {
            Some(name) => names.push(format!("{group}{name}")),
            None => group = line,
        }
    }
    Ok(names)
}

fn build() -> Result<PathBuf> {
    let source = Suite::Sid.source("rocr-runtime")?;
    let folder = cached("kfdtest", |folder| {
        eprintln!("building kfdtest");
        debian::install(["g++", "libdrm-dev", "libgtest-dev", "libnuma-dev", "llvm-19-dev"])?;
        let tarball = files(&source, |name| name.contains(".orig.tar"))?.pop();
        let mut tar = Command::new("tar");
        tar.args(["--strip-components=1", "-xf"])
            .arg(tarball.context("the source has no tarball")?);
        tar.current_dir(folder).run()?;

        let thunk = folder.join("libhsakmt");
        let is_wanted = |name: &str| {
            name.strip_suffix(".cpp").is_some_and(|stem| {
                GROUPS.contains(&stem)
                    || HARNESS.contains(&stem)
                    || !["KFD", "RDMA", "BaseDebug"].iter().any(|start| stem.starts_with(start))
            })
        };
        // kfdtest would tell the system's log, or else its console, of each case.
        let quiet = folder.join("no_syslog.c");
        fs::write(&quiet, "void openlog(void) {} void syslog(void) {}")?;
        let mut gcc = Command::new("gcc");
        gcc.current_dir(&thunk).args(["-w", "-Iinclude", "-Itests/kfdtest/include"]);
        gcc.args(["-I/usr/include/libdrm", "-I/usr/lib/llvm-19/include"]);
        gcc.args(files(&thunk.join("src"), |name| name.ends_with(".c"))?);
        gcc.args(files(&thunk.join("tests/kfdtest/src"), is_wanted)?);
        gcc.args(["-lgtest", "-lLLVM-19", "-ldrm", "-ldrm_amdgpu", "-lnuma", "-lstdc++", "-lm"]);
        gcc.arg(quiet).arg("-o").arg(folder.join("kfdtest")).run()
    })?;
    Ok(folder.join("kfdtest"))
}

fn files(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        paths.extend(entry.file_name().to_str().is_some_and(&is_wanted).then(|| entry.path()));
    }
    paths.sort();
    Ok(paths)
}
