//! A small language model, wholly on the GPUs, must say what it says on the CPU.

use super::super::suite::{Batch, Event, Program};
use crate::conformance::Outcome;
use anyhow::{Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use toolchain::{Run, cached, conda, workspace, wrapped};

pub const PROGRAM: &str = "usr/bin/llama-completion";
const CONVERTER: &str = "xtask/src/conformance/software/llama/convert.py";
const TOKENS: usize = 8;
const TEXT_MARK: &str = "generated:";

#[derive(Clone, Copy)]
struct Setting {
    name: &'static str,
    gpus: &'static str,
    graphs: bool,
}

const SETTINGS: [Setting; 3] = [
    Setting { name: "with graphs", gpus: "gfx1100", graphs: true },
    Setting { name: "without graphs", gpus: "gfx1100", graphs: false },
    Setting { name: "on two GPUs", gpus: "gfx1100+gfx1100", graphs: true },
];

/// SmolLM2-135M-Instruct, with weights of eight bits.
pub fn file() -> Result<PathBuf> {
    const NAME: &str = "q8_0.gguf";
    let folder = cached("models/SmolLM2-135M-Instruct", |folder| {
        let python = conda::install(&["python=3.12", "pip"])?.join("bin/python");
        let scratch = tempfile::tempdir_in(folder)?;
        let mut pip = Command::new(&python);
        pip.args(["-m", "pip", "install", "gguf==0.19.0", "huggingface_hub", "--target"]);
        pip.arg(scratch.path()).read()?;
        let halves = scratch.path().join("f16.gguf");
        let mut convert = Command::new(python);
        convert.arg(workspace().join(CONVERTER)).arg(&halves).env("PYTHONPATH", scratch.path());
        convert.read()?;
        let mut quantize = super::command("usr/bin/llama-quantize")?;
        quantize.arg(halves).arg(folder.join(NAME)).arg("Q8_0").read().map(drop)
    })?;
    Ok(folder.join(NAME))
}

/// Those of a greedy completion, which prints only the new text.
pub fn arguments(command: &mut Command, model: &Path, tokens: usize) {
    command.arg("--model").arg(model).args(["--prompt", "The capital of France is"]);
    command.args(["--n-predict", &tokens.to_string(), "--temp", "0", "--ctx-size", "256"]);
    command.args(["--no-conversation", "--no-display-prompt", "--no-warmup"]);
    command.args(["--threads", "1", "--fit", "off"]);
}

fn completion() -> Result<Command> {
    let mut command = super::command(PROGRAM)?;
    arguments(&mut command, &file()?, TOKENS);
    Ok(command)
}

fn on_the_cpu() -> Result<String> {
    let text = completion()?.args(["--device", "none"]).read()?;
    ensure!(!text.trim().is_empty(), "the model says nothing on the CPU");
    Ok(text)
}

pub fn programs() -> impl Iterator<Item = Program> {
    SETTINGS.into_iter().map(|setting| Program {
        name: format!("SmolLM2 {}", setting.name),
        gpus: setting.gpus,
        cases: vec![setting.name.into()],
        limit: Duration::from_secs(300),
        start_up: Duration::ZERO,
        start: Box::new(move |_, folder| setting.start(folder)),
    })
}

impl Setting {
    fn start(self, folder: &Path) -> Result<Batch> {
        let mut completion = completion()?;
        completion.args(["--gpu-layers", "all", "--verbose"]).env("GGML_CUDA_GRAPH_DEBUG", "1");
        if self.graphs {
            completion.env_remove("GGML_CUDA_DISABLE_GRAPHS");
        } else {
            completion.env("GGML_CUDA_DISABLE_GRAPHS", "1");
        }
        // The text goes to a file, since the log would break it up.
        let (text, expected) = (folder.join("text"), on_the_cpu()?);
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!(r#""$@" >"$0" && echo {TEXT_MARK} && cat "$0""#)).arg(&text);
        let mut log = Log::default();
        let read = move |line: &str| {
            log.note(line);
            (line == TEXT_MARK).then(|| {
                let agrees = fs::read_to_string(&text).is_ok_and(|text| text == expected);
                let passed = agrees && log == self.expected_log();
                Event::Ended(
                    self.name.into(),
                    if passed { Outcome::Passed } else { Outcome::Failed },
                )
            })
        };
        Ok(Batch { command: wrapped(shell, &completion), read: Box::new(read) })
    }

    /// llama.cpp drops a graph after ten idle seconds, so a token must take less on the clock.
    fn expected_log(self) -> Log {
        let gpus = self.gpus.split('+').count();
        Log {
            offloaded_all: true,
            gpus,
            graphs: if self.graphs { gpus } else { 0 },
            tokens: TOKENS,
        }
    }
}

/// What llama.cpp says that it did.
#[derive(Debug, Default, PartialEq)]
struct Log {
    offloaded_all: bool,
    /// Those that hold weights.
    gpus: usize,
    graphs: usize,
    tokens: usize,
}

impl Log {
    fn note(&mut self, line: &str) {
        self.offloaded_all |= line.ends_with("offloaded 31/31 layers to GPU");
        self.gpus += usize::from(line.contains(" ROCm") && line.contains("model buffer size"));
        self.graphs += usize::from(line.ends_with("CUDA graph warmup complete"));
        self.tokens += usize::from(line.contains(" n_remain: "));
    }
}
