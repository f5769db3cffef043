//! Changes to a prefix that all happen, or else none does.
//!
//! Each new file is written beside its place and renamed into it, so a running program keeps the
//! old one. Until the end, a hard link keeps the old one for us too.

use super::Contents;
use anyhow::{Context, Result};
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

/// Dropping it undoes whatever has not been committed.
pub struct Transaction {
    prefix: PathBuf,
    changes: Vec<Change>,
    /// How many of the changes are in place.
    applied: usize,
    made_folders: Vec<PathBuf>,
    lock: Option<File>,
}

struct Change {
    path: PathBuf,
    is_removal: bool,
    has_old: bool,
}

impl Change {
    fn beside(&self, which: &str) -> PathBuf {
        let name = self.path.file_name().unwrap_or_default().display();
        self.path.with_file_name(format!(".{name}.bellpull-{which}"))
    }

    fn apply(&self) -> io::Result<()> {
        match self.is_removal {
            true => fs::remove_file(&self.path),
            false => fs::rename(self.beside("new"), &self.path),
        }
    }

    fn undo(&self) -> io::Result<()> {
        match self.has_old {
            true => fs::rename(self.beside("old"), &self.path),
            false => fs::remove_file(&self.path),
        }
    }

    fn tidy(&self) {
        for which in ["new", "old"] {
            _ = fs::remove_file(self.beside(which));
        }
    }
}

impl Transaction {
    /// Makes the prefix if need be, and waits for any other install in it.
    pub fn begin(prefix: &Path) -> Result<Self> {
        let (changes, made_folders) = Default::default();
        let mut this =
            Self { prefix: prefix.into(), changes, applied: 0, made_folders, lock: None };
        this.make_folder(prefix)?;
        let folder = File::open(prefix)?;
        // NFS locks only what is open for writing, and an install there is still worth having.
        this.lock = folder.lock().is_ok().then_some(folder);
        Ok(this)
    }

    pub fn write(&mut self, path: &Path, contents: &Contents) -> Result<()> {
        let mut write = || {
            let new = self.prepare(path, false)?.beside("new");
            let (bytes, mode) = match contents {
                Contents::Link(target) => return symlink(target, new),
                Contents::Data(bytes) => (bytes, 0o644),
                Contents::Program(bytes) => (bytes, 0o755),
            };
            let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(new)?;
            file.write_all(bytes)?;
            file.sync_all()
        };
        write().with_context(|| format!("cannot write {path:?}"))
    }

    pub fn remove(&mut self, path: &Path) -> Result<()> {
        self.prepare(path, true).map(drop).with_context(|| format!("cannot remove {path:?}"))
    }

    pub fn commit(mut self) -> Result<()> {
        for change in &self.changes {
            change.apply().with_context(|| format!("cannot replace {:?}", change.path))?;
            self.applied += 1;
        }
        self.applied = 0;
        self.made_folders.clear();
        Ok(())
    }

    fn prepare(&mut self, path: &Path, is_removal: bool) -> io::Result<&Change> {
        let mut change = Change { path: self.prefix.join(path), is_removal, has_old: false };
        self.make_folder(change.path.parent().expect("it is in the prefix"))?;
        // An install that was killed may have left some.
        change.tidy();
        match fs::hard_link(&change.path, change.beside("old")) {
            Ok(()) => change.has_old = true,
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        Ok(self.changes.push_mut(change))
    }

    fn make_folder(&mut self, folder: &Path) -> io::Result<()> {
        let missing = Vec::from_iter(folder.ancestors().take_while(|folder| !folder.exists()));
        self.made_folders.extend(missing.into_iter().rev().map(PathBuf::from));
        fs::create_dir_all(folder)
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        for (index, change) in self.changes.iter().enumerate().rev() {
            match (index < self.applied).then(|| change.undo()) {
                Some(Err(error)) => {
                    let (path, old) = (&change.path, change.beside("old"));
                    eprintln!("bellpull: cannot put {path:?} back from {old:?}: {error}");
                }
                _ => change.tidy(),
            }
        }
        for folder in self.made_folders.iter().rev() {
            _ = fs::remove_dir(folder);
        }
    }
}
