//! Folders that are filled once, and shared by all of a user's checkouts.

use anyhow::{Context, Result};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// The cache's folder `name`, after `fill` has once succeeded in it.
///
/// `fill` gets an empty folder, at its final path. Others who ask for the same name wait for it.
pub fn cached(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = root()?.join(name);
    fill_once(&folder, fill).with_context(|| format!("cannot make {}", folder.display()))?;
    Ok(folder)
}

pub(crate) fn root() -> Result<PathBuf> {
    Ok(dirs::cache_dir().context("no cache folder: set HOME or XDG_CACHE_HOME")?.join("bellpull"))
}

/// Keeps every other caller out of `folder` until the result is dropped.
pub(crate) fn lock(folder: &Path) -> Result<File> {
    fs::create_dir_all(folder.parent().expect("it lies in the cache"))?;
    let file = File::create(folder.with_added_extension("lock"))?;
    file.lock()?;
    Ok(file)
}

/// A folder's name for a list of packages.
pub(crate) fn name_for(packages: &[&str]) -> String {
    packages.join("+").replace(|c: char| !c.is_alphanumeric() && !"+-.".contains(c), "_")
}

fn fill_once(folder: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let _lock = lock(folder)?;
    let mark = folder.join(".complete");
    if !mark.exists() {
        // What an interrupted attempt left cannot be trusted.
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        fs::create_dir(folder)?;
        fill(folder)?;
        File::create(mark)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicU32, Ordering};

    #[test]
    fn racing_callers_fill_once() {
        let cache = tempfile::tempdir().unwrap();
        let folder = cache.path().join("tool-1.0");
        let fills = AtomicU32::new(0);
        let fill = |folder: &Path| {
            fills.fetch_add(1, Ordering::Relaxed);
            Ok(fs::write(folder.join("file"), "whole")?)
        };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    fill_once(&folder, fill).unwrap();
                    assert_eq!(fs::read(folder.join("file")).unwrap(), b"whole");
                });
            }
        });
        assert_eq!(fills.into_inner(), 1);
    }

    #[test]
    fn a_failed_attempt_leaves_nothing_for_the_next() {
        let cache = tempfile::tempdir().unwrap();
        let folder = cache.path().join("tool");
        let interrupted = |folder: &Path| {
            fs::write(folder.join("half"), "")?;
            anyhow::bail!("interrupted")
        };
        fill_once(&folder, interrupted).unwrap_err();
        fill_once(&folder, |_| Ok(())).unwrap();
        assert!(!folder.join("half").exists());
    }
}
