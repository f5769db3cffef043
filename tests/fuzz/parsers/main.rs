//! Feeds damaged input to each parser. `cargo xtask fuzz` and seeded.rs run this.

extern crate alloc;

mod caps;
mod code;
#[cfg(feature = "guided")]
mod guided;
mod machine;
mod mutation;
mod printing;
mod settings;
mod trace;

use anyhow::{Context, Result, bail, ensure};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

/// A parser, and what a fuzzer needs to know of it.
struct Target {
    name: &'static str,
    /// Inputs that it accepts.
    seeds: fn() -> Vec<Vec<u8>>,
    /// Pieces that mean something to it, between spaces.
    words: &'static str,
    /// Says whether the input was accepted, and panics if a promise was broken.
    run: fn(&[u8]) -> bool,
    /// The memory that it may take for each byte of input.
    memory_per_byte: usize,
    /// How many inputs the seeded form tries.
    rounds: usize,
}

static TARGETS: [Target; 11] = [
    code::BUNDLE,
    code::COMPRESSED,
    code::OBJECT,
    code::METADATA,
    settings::TOPOLOGY,
    settings::VARIABLES,
    settings::SCHEDULER,
    printing::FORMAT,
    printing::HOSTCALL,
    printing::BUFFER,
    trace::TRACE,
];

impl Target {
    fn named(name: &str) -> Result<&'static Self> {
        let found = TARGETS.iter().find(|target| target.name == name);
        found.with_context(|| format!("there is no target {name:?}"))
    }

    fn accepts(&self, input: &[u8]) -> bool {
        caps::within(self.memory_per_byte.saturating_mul(input.len()), || (self.run)(input))
    }

    /// Each input goes to the file `kept` first, and so is there after any kind of failure.
    fn run_seeded(&self, kept: &str) -> Result<()> {
        let (seeds, file) = ((self.seeds)(), File::create(kept)?);
        let words = Vec::from_iter(self.words.split_whitespace());
        let run = |input: &[u8]| {
            file.write_all_at(input, 0)?;
            file.set_len(input.len() as u64)?;
            anyhow::Ok(self.accepts(input))
        };
        for seed in &seeds {
            ensure!(run(seed)?, "a seed is refused");
        }
        let (mut rng, mut accepted) = (fastrand::Rng::with_seed(1), 0);
        for seed in seeds.iter().cycle().take(self.rounds) {
            accepted += usize::from(run(&mutation::mutated(seed, &words, &mut rng))?);
        }
        println!("{}: {accepted} of {} inputs were accepted", self.name, self.rounds);
        let few = self.rounds / 100;
        ensure!((few..self.rounds - few).contains(&accepted), "the mutations are badly aimed");
        Ok(fs::remove_file(kept)?)
    }
}

/// An error's message reaches terminals and logs, whatever the input held.
fn assert_printable(error: impl ToString) {
    let message = error.to_string();
    assert!(!message.is_empty() && !message.contains(char::is_control), "{message:?}");
}

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["list"] => TARGETS.iter().for_each(|target| println!("{}", target.name)),
        ["seeded", name, kept] => Target::named(name)?.run_seeded(kept)?,
        ["replay", name, file] => {
            let is_accepted = Target::named(name)?.accepts(&fs::read(file)?);
            println!("the input is {}", if is_accepted { "accepted" } else { "refused" });
        }
        #[cfg(feature = "guided")]
        ["guided", name, folder, ref flags @ ..] => {
            guided::run(Target::named(name)?, folder, flags)?
        }
        _ => bail!("usage: list | seeded TARGET FILE | replay TARGET FILE | guided TARGET FOLDER"),
    }
    Ok(())
}
