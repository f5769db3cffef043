//! The HIP libraries that this binary carries, and how a program comes to load them.

use anyhow::{Context, Result, ensure};
use rustix::fs::StatVfsMountFlags;
use std::path::Path;
use std::process::Command;
use std::{env, fs, io, os::unix::fs::symlink};
use tempfile::TempDir;

macro_rules! built {
    ($name:literal) => {
        ($name, include_bytes!(concat!(env!("OUT_DIR"), "/", $name)))
    };
}

/// A file's name and contents.
type Built = (&'static str, &'static [u8]);

pub static SHARED: [Built; 2] = [built!("libamdhip64.so.6"), built!("libamdhip64.so.7")];
pub static STATIC: Built = built!("libamdhip64.a");
static REDIRECT: Built = built!("redirect.so");
/// The link that `-lamdhip64` finds, and its target.
pub const UNVERSIONED: (&str, &str) = ("libamdhip64.so", "libamdhip64.so.7");

/// The libraries, in a temporary folder that lasts as long as this value.
pub struct Libraries(TempDir);

impl Libraries {
    pub fn unpack() -> Result<Self> {
        let unpack = || {
            let folder = tempfile::Builder::new().prefix("bellpull-lib-").tempdir()?;
            // Otherwise the loader would go on without us, and might find AMD's library.
            let flags = rustix::fs::statvfs(folder.path())?.f_flag;
            ensure!(!flags.contains(StatVfsMountFlags::NOEXEC), "it is mounted noexec");
            ensure!(!folder.path().to_string_lossy().contains([':', ';']), "its name holds : or ;");
            write(folder.path())?;
            Ok(Self(folder))
        };
        unpack().with_context(|| {
            format!(
                "cannot unpack the HIP library in {:?} (TMPDIR chooses the folder)",
                env::temp_dir()
            )
        })
    }

    /// Makes every request for libamdhip64, by `command` or its descendants, find ours.
    pub fn put_under(&self, command: &mut Command) {
        let folder = self.0.path();
        command.env("BELLPULL_LIBRARIES", folder);
        prepend(command, "LD_AUDIT", &folder.join("redirect.so"));
        // For programs that look for the file themselves before they load it.
        prepend(command, "LD_LIBRARY_PATH", folder);
    }
}

fn write(folder: &Path) -> io::Result<()> {
    for (name, bytes) in SHARED.iter().chain([&REDIRECT]) {
        fs::write(folder.join(name), bytes)?;
    }
    let (name, target) = UNVERSIONED;
    symlink(target, folder.join(name))
}

fn prepend(command: &mut Command, variable: &str, path: &Path) {
    let mut list = path.as_os_str().to_owned();
    // An empty entry would mean the current folder.
    if let Some(rest) = env::var_os(variable).filter(|rest| !rest.is_empty()) {
        list.extend([":".as_ref(), rest.as_os_str()]);
    }
    command.env(variable, list);
}
