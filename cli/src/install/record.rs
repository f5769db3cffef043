//! The list of what an install wrote, by which the next tells our files from other people's.

use super::{Contents, Files};
use anyhow::{Context, Result, bail};
use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::{fmt, fs};

pub const RECORD: &str = "share/bellpull/installed";
const HEADING: &str =
    "# The files of `bellpull install`. It replaces only those that still match.\n";

/// A path from the prefix, and a fingerprint of what lies there.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry(PathBuf, String);

#[derive(Default)]
pub struct Record(BTreeSet<Entry>);

fn fingerprint(kind: &str, bytes: &[u8]) -> String {
    format!("{kind}:{}:{:08x}", bytes.len(), crc32fast::hash(bytes))
}

/// What lies at `path` now, if anything. A link is not followed.
pub fn entry_for(prefix: &Path, path: &Path) -> Result<Option<Entry>> {
    let full = prefix.join(path);
    let found = fs::symlink_metadata(&full).and_then(|metadata| match metadata.file_type() {
        kind if kind.is_file() => Ok(fingerprint("file", &fs::read(&full)?)),
        kind if kind.is_symlink() => {
            Ok(fingerprint("link", fs::read_link(&full)?.as_os_str().as_bytes()))
        }
        _ => Ok("other".into()),
    });
    match found {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        _ => Ok(Some(Entry(path.into(), found.with_context(|| format!("cannot read {path:?}"))?))),
    }
}

impl Record {
    pub fn of(files: &Files) -> Self {
        let entry = |(path, contents): &(PathBuf, Contents)| match contents {
            Contents::Data(bytes) | Contents::Program(bytes) => {
                Entry(path.clone(), fingerprint("file", bytes))
            }
            Contents::Link(target) => Entry(path.clone(), fingerprint("link", target.as_bytes())),
        };
        Self(files.iter().map(entry).collect())
    }

    /// The record in `prefix`, or an empty one.
    pub fn read(prefix: &Path) -> Result<Self> {
        let path = prefix.join(RECORD);
        let Ok(metadata) = fs::symlink_metadata(&path) else { return Ok(Self::default()) };
        let bytes = metadata.is_file().then(|| fs::read(&path)).transpose();
        let bytes = bytes.with_context(|| format!("cannot read {RECORD:?}"))?;
        match bytes.and_then(|bytes| Self::parse(str::from_utf8(&bytes).ok()?)) {
            Some(record) => Ok(record),
            None => bail!("{RECORD:?} is not a list of ours; move it away"),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let entry = |line: &str| {
            let (fingerprint, path) = line.split_once(' ')?;
            let is_inside = Path::new(path).components().all(|c| matches!(c, Component::Normal(_)));
            is_inside.then(|| Entry(path.into(), fingerprint.into()))
        };
        text.strip_prefix(HEADING)?.lines().map(entry).collect::<Option<_>>().map(Self)
    }

    /// The entries that still describe what is in `prefix`.
    pub fn unchanged_in(&self, prefix: &Path) -> Result<Self> {
        let found = self.paths().map(|path| entry_for(prefix, path)).collect::<Result<Vec<_>>>()?;
        Ok(Self(found.into_iter().flatten().filter(|entry| self.holds(entry)).collect()))
    }

    pub fn add(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    pub fn holds(&self, entry: &Entry) -> bool {
        self.0.contains(entry)
    }

    pub fn lists(&self, path: &Path) -> bool {
        self.paths().any(|listed| listed == path)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|entry| &*entry.0)
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HEADING)?;
        self.0.iter().try_for_each(|Entry(path, print)| writeln!(f, "{print} {}", path.display()))
    }
}
