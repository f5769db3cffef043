//! `bellpull completions` and `bellpull manual`, which are generated from the commands' help.

use crate::{Command, output};
use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;
use std::fs;
use std::path::PathBuf;

/// Print the script with which a shell completes bellpull's commands
#[derive(clap::Args)]
#[command(after_help = "Examples:
  bellpull completions bash > bellpull.bash
  bellpull completions zsh > _bellpull")]
pub struct Completions {
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn execute(self) -> Result<()> {
        output::print(str::from_utf8(&completions(self.shell))?)
    }
}

/// Write the man pages, and the completions for bash, zsh and fish
#[derive(clap::Args)]
#[command(after_help = "Examples:
  bellpull manual ~/.local")]
pub struct Manual {
    /// They go under PREFIX/share, where man and the shells look for them
    prefix: PathBuf,
}

impl Manual {
    pub fn execute(self) -> Result<()> {
        for (path, contents) in files()? {
            let path = self.prefix.join(path);
            let made = path.parent().map_or(Ok(()), fs::create_dir_all);
            made.and_then(|()| fs::write(&path, contents))
                .with_context(|| format!("cannot write {path:?}"))?;
        }
        Ok(())
    }
}

/// The man pages and completions, each with its place under a prefix.
pub fn files() -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let scripts = [
        ("share/bash-completion/completions/bellpull", Shell::Bash),
        ("share/zsh/site-functions/_bellpull", Shell::Zsh),
        ("share/fish/vendor_completions.d/bellpull.fish", Shell::Fish),
    ];
    let mut files = Vec::from(scripts.map(|(path, shell)| (path.into(), completions(shell))));

    let mut bellpull = Command::command().disable_help_subcommand(true);
    bellpull.build();
    for command in bellpull.get_subcommands().chain([&bellpull]) {
        let source = concat!("bellpull ", env!("CARGO_PKG_VERSION"));
        let (page, mut text) = (Man::new(command.clone()).source(source), Vec::new());
        page.render(&mut text)?;
        files.push((PathBuf::from("share/man/man1").join(page.get_filename()), text));
    }
    Ok(files)
}

fn completions(shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "bellpull", &mut script);
    script
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::Parser;

    #[test]
    fn every_command_has_examples_that_parse() {
        let bellpull = Command::command();
        for command in bellpull.get_subcommands().chain([&bellpull]) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let examples = help.lines().filter(|line| line.starts_with("  bellpull "));
            let examples = Vec::from_iter(examples);
            assert!(examples.iter().any(|line| line.contains(command.get_name())), "{command}");
            for example in examples {
                let words = shlex::split(example).unwrap().into_iter();
                let words = words.take_while(|word| ![">", "|"].contains(&word.as_str()));
                assert!(Command::try_parse_from(words).is_ok(), "{example}");
            }
        }
    }
}
