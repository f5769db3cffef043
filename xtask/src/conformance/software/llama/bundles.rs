//! Copies a library without the code of other GPUs. That code becomes holes in the file, so no
//! offset changes.

use anyhow::{Context, Result};
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// From clang's ClangOffloadBundler.rst: this, a count, and each entry's offset, size and name.
const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
/// The alignment of a bundle in a library.
const PAGE: usize = 4096;

pub fn copy_for(target: &str, from: &Path, to: &Path) -> Result<()> {
    let bytes = fs::read(from).with_context(|| format!("cannot read {}", from.display()))?;
    let copy = File::create(to)?;
    copy.set_permissions(fs::metadata(from)?.permissions())?;
    copy.set_len(bytes.len() as u64)?;
    let mut start = 0;
    for hole in foreign_code(&bytes, target).chain(std::iter::once(bytes.len()..bytes.len())) {
        copy.write_all_at(&bytes[start..hole.start.max(start)], start as u64)?;
        start = hole.end.max(start);
    }
    Ok(())
}

fn foreign_code<'a>(bytes: &'a [u8], target: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    let starts = (0..bytes.len()).step_by(PAGE);
    let entries = starts.flat_map(|start| entries(bytes, start).unwrap_or_default());
    // A name ends in the target and any features: `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`.
    let is_foreign = move |name: &str| {
        let found = name.split_once("--gfx").and_then(|(_, rest)| rest.split(':').next());
        found.is_some_and(|found| Some(found) != target.strip_prefix("gfx"))
    };
    entries.filter(move |(name, _)| is_foreign(name)).map(|(_, place)| place)
}

/// `None` unless a whole bundle is at `start`.
fn entries(bytes: &[u8], start: usize) -> Option<Vec<(&str, Range<usize>)>> {
    fn number(rest: &mut &[u8]) -> Option<usize> {
        Some(usize::from_le_bytes(rest.split_off(..8)?.try_into().ok()?))
    }
    let rest = &mut bytes[start..].strip_prefix(MAGIC)?;
    let count = number(rest)?;
    let entry = |_| {
        let [offset, size, length] = [number(rest)?, number(rest)?, number(rest)?];
        let name = str::from_utf8(rest.split_off(..length)?).ok()?;
        let first = start.checked_add(offset)?;
        let place = first..first.checked_add(size)?;
        bytes.get(place.clone()).map(|_| (name, place))
    };
    (0..count).map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_code_of_other_targets_goes() -> Result<()> {
        let names = ["host-x86_64-unknown-linux-gnu-", "hip--gfx110", "hip--gfx1100:xnack-"];
        let mut bundle = [MAGIC, &names.len().to_le_bytes()].concat();
        for (index, name) in names.iter().enumerate() {
            bundle.extend([1000 + 100 * index, 100, name.len()].map(usize::to_le_bytes).concat());
            bundle.extend(name.bytes());
        }
        bundle.resize(PAGE, 7);
        let mut library = [&[1; PAGE][..], &bundle, &bundle[..1250]].concat();
        let folder = tempfile::tempdir()?;
        let [from, to] = ["from", "to"].map(|name| folder.path().join(name));
        fs::write(&from, &library)?;
        copy_for("gfx1100", &from, &to)?;
        library[PAGE + 1100..][..100].fill(0);
        assert_eq!(fs::read(to)?, library);
        Ok(())
    }
}
