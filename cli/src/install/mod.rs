//! `bellpull install`.

mod record;
mod transaction;

use crate::libraries::{SHARED, STATIC, UNVERSIONED};
use crate::{manual, output};
use anyhow::{Context, Result, bail, ensure};
use record::{RECORD, Record};
use std::borrow::Cow;
use std::fs;
use std::path::{self, Path, PathBuf};
use transaction::Transaction;

/// Install the libraries, their CMake and pkg-config files, and this command under a folder
#[derive(clap::Args)]
#[command(after_help = "Examples:
  bellpull install /opt/bellpull
  bellpull install ~/.local")]
pub struct Install {
    /// The folder that gets bin, lib, include and share. It must not hold ROCm
    prefix: PathBuf,
}

/// The punctuation that survives CMake, make, pkg-config and an RPATH.
const PUNCTUATION: &str = " /._-+=@~%&!^{}";

enum Contents {
    Data(Cow<'static, [u8]>),
    Program(Cow<'static, [u8]>),
    Link(&'static str),
}

/// Files, by their paths from the prefix. None names the prefix, so it can be moved.
type Files = Vec<(PathBuf, Contents)>;

impl Install {
    pub fn execute(self) -> Result<()> {
        let prefix = path::absolute(&self.prefix)?;
        let files = files()?;
        install(&prefix, &files).with_context(|| format!("cannot install in {prefix:?}"))?;
        let (version, count) = (env!("CARGO_PKG_VERSION"), files.len());
        output::print(&format!(
            "Installed bellpull {version} in {prefix:?}. {RECORD} lists its {count} files.\n"
        ))
    }
}

fn files() -> Result<Files> {
    let data = |path: &str, bytes: &'static [u8]| (path.into(), Contents::Data(bytes.into()));
    macro_rules! copied {
        ($path:literal) => {
            data($path, include_bytes!(concat!("../../prefix/", $path)))
        };
    }
    let myself = std::env::current_exe().and_then(fs::read).context("cannot read myself")?;
    let lib = Path::new("lib");
    let pkg_config = include_str!("../../prefix/lib/pkgconfig/amdhip64.pc.in")
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"));
    let mut files = vec![
        ("bin/bellpull".into(), Contents::Program(myself.into())),
        (lib.join(STATIC.0), Contents::Data(STATIC.1.into())),
        (lib.join("pkgconfig/amdhip64.pc"), Contents::Data(pkg_config.into_bytes().into())),
        copied!("include/bellpull_scheduler.h"),
        copied!("lib/cmake/hip/bellpull.cmake"),
        copied!("lib/cmake/hip/gpus.cmake"),
        copied!("lib/cmake/hip/toolchain.cmake"),
        copied!("lib/cmake/hip/hip-config.cmake"),
        copied!("lib/cmake/hip/hip-config-version.cmake"),
        copied!("lib/cmake/hip-lang/hip-lang-config.cmake"),
        data("share/doc/bellpull/LICENSE-APACHE", include_bytes!("../../LICENSE-APACHE")),
        data("share/doc/bellpull/LICENSE-MIT", include_bytes!("../../LICENSE-MIT")),
    ];
    files.extend(SHARED.map(|(name, bytes)| (lib.join(name), Contents::Program(bytes.into()))));
    files.push((lib.join(UNVERSIONED.0), Contents::Link(UNVERSIONED.1)));
    let manual = manual::files()?.into_iter();
    files.extend(manual.map(|(path, bytes)| (path, Contents::Data(bytes.into()))));
    Ok(files)
}

/// Puts all of `files` in place of an earlier install's, or else changes nothing.
fn install(prefix: &Path, files: &Files) -> Result<()> {
    check_name(prefix)?;
    let mut transaction = Transaction::begin(prefix)?;
    let earlier = Record::read(prefix)?;
    let mut record = Record::of(files);
    refuse_rocm(prefix, |path| earlier.lists(path) || record.lists(path))?;
    for (path, _) in files {
        let found = record::entry_for(prefix, path)?;
        ensure!(
            found.is_none_or(|found| earlier.holds(&found) || record.holds(&found)),
            "{path:?} is not as `bellpull install` left it. If it is ROCm's, choose another \
             prefix; otherwise move it away"
        );
    }

    // The record goes first and owns both generations, so that an install that is killed half-way
    // can be run again.
    let replaced = earlier.unchanged_in(prefix)?;
    let obsolete = Vec::from_iter(replaced.paths().filter(|path| !record.lists(path)));
    record.add(&replaced);
    transaction.write(RECORD.as_ref(), &Contents::Data(record.to_string().into_bytes().into()))?;
    files.iter().try_for_each(|(path, contents)| transaction.write(path, contents))?;
    obsolete.into_iter().try_for_each(|path| transaction.remove(path))?;
    transaction.commit()
}

fn check_name(prefix: &Path) -> Result<()> {
    let name = prefix.to_str().context("its name is not UTF-8")?;
    let is_safe = |c: char| c.is_alphanumeric() || PUNCTUATION.contains(c) || c > '\u{9f}';
    match name.chars().find(|&c| !is_safe(c)) {
        Some(c) => {
            bail!("its name holds {c:?}, which CMake, pkg-config or the loader would misread")
        }
        None => Ok(()),
    }
}

/// Even where no name clashes, our libraries would hide ROCm's, or `ldconfig` would link over ours.
fn refuse_rocm(prefix: &Path, is_our_name: impl Fn(&Path) -> bool) -> Result<()> {
    for folder in ["lib", "lib64", "lib/x86_64-linux-gnu"].map(Path::new) {
        for entry in fs::read_dir(prefix.join(folder)).into_iter().flatten() {
            let name = entry?.file_name();
            let is_runtime = ["libamdhip64.", "libhsa-runtime64."]
                .iter()
                .any(|stem| name.as_encoded_bytes().starts_with(stem.as_bytes()));
            // lib64 is often a link to lib.
            let is_lib = || {
                fs::canonicalize(prefix.join(folder)).ok()
                    == fs::canonicalize(prefix.join("lib")).ok()
            };
            ensure!(
                !is_runtime || is_lib() && is_our_name(&Path::new("lib").join(&name)),
                "it holds ROCm ({:?}). Choose a prefix of its own, such as /opt/bellpull",
                folder.join(name)
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
