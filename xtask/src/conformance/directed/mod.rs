//! AMD's directed tests of HIP, each run on our runtime, and on AMD's to compare.

mod causes;
mod comparison;
mod hit;
mod tree;

use super::Outcome;
use super::amd_hip::WAIVERS;
use super::case::{Case, CaseResult, Machine, Plan, Runner, Trial};
use anyhow::{Result, ensure};
use comparison::Comparison;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};
use tree::{Source, Tree};

#[derive(clap::Args)]
pub struct Directed {
    /// [default: both]
    #[arg(ignore_case = true)]
    area: Option<Area>,
    /// Run only the tests whose folder, name or arguments hold any of these texts
    #[arg(long, value_name = "TEXT,...", value_delimiter = ',')]
    only: Vec<String>,
    /// The time allowed to each test on each runtime
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..))]
    limit: u64,
    /// Also run the tests that have already passed on this build of bellpull
    #[arg(long)]
    again: bool,
    /// Run AMD's runtime on every test, and not only where ours does not pass
    #[arg(long)]
    both: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Area {
    /// Devices, modules, launches, streams, device services and the kernel language
    Execution,
    /// Memory, textures, graphs, IPC, peers and hipRTC
    Rest,
}

const EXECUTION_FOLDERS: [&str; 22] = [
    ".",
    "Functional/device",
    "Functional/host",
    "compiler",
    "context",
    "cppstd",
    "deviceLib",
    "dynamicLoading",
    "g++",
    "gcc",
    "kernel",
    "printf",
    "runtimeApi/cooperativeGrps",
    "runtimeApi/device",
    "runtimeApi/error",
    "runtimeApi/event",
    "runtimeApi/module",
    "runtimeApi/multiThread",
    "runtimeApi/occupancy",
    "runtimeApi/stream",
    "runtimeApi/streamOperations",
    "runtimeApi/synchronization",
];
const OTHER_FOLDERS: [&str; 8] = [
    "Negative/memory",
    "hiprtc",
    "ipc",
    "p2p",
    "runtimeApi/graph",
    "runtimeApi/memory",
    "runtimeApi/p2p",
    "texture",
];
/// Tests of textures, IPC and peers that lie among those of execution.
const STRAYS: [&str; 3] =
    ["hipModuleTexture2dDrv.cpp", "hipEventIpc.cpp", "cache_coherency_gpu_gpu.cpp"];

#[derive(Clone, Copy, Debug)]
enum Runtime {
    Amd,
    Ours,
}

/// One run that a header asks for.
struct Test<'a> {
    source: &'a Source,
    /// The program's name and its arguments.
    words: &'a [String],
}

impl Directed {
    pub fn run(self, bellpull: PathBuf) -> Result<()> {
        let (tree, runner) = (Tree::unpack()?, Runner { bellpull, again: self.again });
        let mut comparison = Comparison::new(self.both);
        for folder in EXECUTION_FOLDERS.into_iter().chain(OTHER_FOLDERS) {
            let sources = tree.sources(folder)?;
            for test in sources.iter().flat_map(Test::all).filter(|test| self.selects(test)) {
                eprint!("{}: ", test.name());
                match test.build(&tree, &sources)? {
                    Some(error) => {
                        eprintln!("does not build");
                        comparison.add_unbuilt(&test.program(), &test.name(), &error);
                    }
                    None => {
                        let run = |runtime| {
                            test.run(runtime, &tree, &runner, Duration::from_secs(self.limit))
                        };
                        let ours = run(Runtime::Ours)?;
                        let is_wanted = self.both || ours.outcome != Outcome::Passed;
                        let amd = is_wanted.then(|| run(Runtime::Amd)).transpose()?;
                        comparison.add(&test.program(), &test.name(), amd, ours);
                        eprintln!();
                    }
                }
            }
        }
        ensure!(!comparison.is_empty(), "no test was selected");
        print!("\n{comparison}");
        comparison.verdict()
    }

    fn selects(&self, test: &Test) -> bool {
        let is_named =
            |text: &String| test.name().to_lowercase().contains(&text.trim().to_lowercase());
        self.area.is_none_or(|area| area == Area::of(test.source))
            && (self.only.is_empty() || self.only.iter().any(is_named))
    }
}

impl Area {
    fn of(source: &Source) -> Self {
        match EXECUTION_FOLDERS.contains(&&*source.folder) && !STRAYS.contains(&&*source.file) {
            true => Self::Execution,
            false => Self::Rest,
        }
    }
}

impl<'a> Test<'a> {
    fn all(source: &'a Source) -> impl Iterator<Item = Self> {
        source.header.runs.iter().map(move |words| Self { source, words })
    }

    fn name(&self) -> String {
        format!("{}/{}", self.source.folder, self.words.join(" "))
    }

    fn program(&self) -> String {
        format!("{}/{}", self.source.folder, self.source.file)
    }

    /// A test that skips its work still says that it passed.
    fn skip_mark(&self) -> Option<&'static str> {
        match &*self.words.join(" ") {
            // It skips only a few of its many combinations.
            "copy_coherency" => None,
            "hipOpenCLCOTest --tests 0x1" => Some("File not found"),
            _ => Some("kipp"),
        }
    }

    /// Tests also use their neighbours' code objects and helper programs, without saying so.
    fn build(&self, tree: &Tree, neighbours: &[Source]) -> Result<Option<String>> {
        for source in neighbours {
            for line in &source.header.builds {
                if source.header.runs.is_empty() || line.iter().any(|word| word == "--genco") {
                    tree.build(source, line)?;
                }
            }
        }
        let lines = self.source.header.builds.iter();
        lines.map(|line| tree.build(self.source, line)).find_map(Result::transpose).transpose()
    }

    fn run(
        &self,
        runtime: Runtime,
        tree: &Tree,
        runner: &Runner,
        limit: Duration,
    ) -> Result<CaseResult> {
        let (on, start) = (format!("{runtime:?}").to_lowercase(), Instant::now());
        let result =
            runner.run(&format!("directed/{on}"), &self.case(runtime, tree, runner, limit))?;
        eprint!("{on} {} ({:.1} s) ", result.outcome, start.elapsed().as_secs_f32());
        Ok(result)
    }

    fn case(&self, runtime: Runtime, tree: &Tree, runner: &Runner, limit: Duration) -> Case {
        let (folder, words) = (tree.folder(self.source), self.words.to_vec());
        let (libraries, bellpull) = (tree.libraries.clone(), runner.bellpull.clone());
        let command = move || {
            let mut command = Command::new("env");
            command.arg("--chdir").arg(&folder);

            // Ours takes only libhiprtc from there.
            command.arg(format!("LD_LIBRARY_PATH={}", libraries.display()));
            if matches!(runtime, Runtime::Ours) {
                command.arg(&bellpull).args(["run", "--"]);
            }
            command.arg(folder.join(&words[0])).args(&words[1..]);
            Ok(command)
        };
        let trial = Trial {
            command: Box::new(command),
            limit,
            proof: "PASSED".into(),
            skip_mark: self.skip_mark(),
            waivers: match runtime {
                Runtime::Amd => WAIVERS.iter().collect(),
                Runtime::Ours => Vec::new(),
            },
        };
        let machine = Machine::plain(&format!("{0}:vram=4G+{0}:vram=4G", self.source.target()));
        Case { name: self.name(), machine, quick: false, plan: Plan::Run(trial) }
    }
}
