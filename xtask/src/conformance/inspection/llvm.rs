//! The same sums from LLVM's tools, which share no code with ours.

use super::listing::{Image, Sums};
use anyhow::{Context, Result, ensure};
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use toolchain::{Llvm, Run};

/// The alignment of a bundle in a library.
const PAGE: usize = 4096;

/// Compares the number of bundles, and the code objects of the middle one. Returns how many kernels
/// those have.
pub fn compare(file: &Path, images: &[Image]) -> Result<u64> {
    let middle = images.len() / 2;
    let mut theirs = match fat_binary(file)? {
        None => vec![sums(file)?],
        Some(section) => {
            let bundles = bundles(file, section)?;
            ensure!(bundles.len() == images.len(), "it has {} bundles", bundles.len());
            sums_of_bundle(file, bundles[middle].clone())?
        }
    };
    let mut ours = Vec::from_iter(images[middle].objects.iter().map(|object| object.sums));
    ours.sort();
    theirs.sort();
    ensure!(ours == theirs, "inspect finds {ours:?}, and LLVM {theirs:?}");
    Ok(ours.iter().map(|sums| sums.kernels).sum())
}

/// Where a host's file has its GPU code.
pub fn fat_binary(file: &Path) -> Result<Option<Range<u64>>> {
    let sections = Llvm::V22.tool("llvm-readelf")?.arg("--sections").arg(file).read()?;
    let Some((_, rest)) = sections.split_once(" .hip_fatbin ") else { return Ok(None) };
    // The type and the address come before the offset and the size.
    let mut numbers = rest.split_whitespace().skip(2).map(|word| u64::from_str_radix(word, 16));
    let (offset, size) = numbers.next().zip(numbers.next()).context("the section has no place")?;
    let offset = offset?;
    Ok(Some(offset..offset + size?))
}

fn bundles(file: &Path, section: Range<u64>) -> Result<Vec<Range<u64>>> {
    let (file, mut magic) = (File::open(file)?, [0; 8]);
    let mut is_start = |at: &u64| {
        file.read_exact_at(&mut magic, *at).is_ok()
            && (magic == *b"__CLANG_" || magic.starts_with(b"CCOB"))
    };
    let starts = Vec::from_iter(section.clone().step_by(PAGE).filter(&mut is_start));
    let ends = starts.iter().copied().skip(1).chain([section.end]);
    Ok(starts.iter().zip(ends).map(|(&start, end)| start..end).collect())
}

fn sums_of_bundle(file: &Path, place: Range<u64>) -> Result<Vec<Sums>> {
    let folder = tempfile::tempdir()?;
    let [bundle, object] = ["bundle", "object"].map(|name| folder.path().join(name));
    let mut bytes = vec![0; (place.end - place.start) as usize];
    File::open(file)?.read_exact_at(&mut bytes, place.start)?;
    fs::write(&bundle, bytes)?;
    let bundler = || {
        let mut bundler = Llvm::V22.tool("clang-offload-bundler")?;
        bundler.arg("--type=o").arg("--input").arg(&bundle);
        anyhow::Ok(bundler)
    };
    let ids = bundler()?.arg("--list").read()?;
    let read = |id| {
        bundler()?.args(["--unbundle", "--targets", id, "--output"]).arg(&object).read()?;
        sums(&object)
    };
    ids.lines().filter(|id| id.contains("amdgcn-")).map(read).collect()
}

/// The metadata is printed as YAML, with a kernel's own keys in column 4.
fn sums(object: &Path) -> Result<Sums> {
    let mut sums = Sums::default();
    for line in Llvm::V22.tool("llvm-readelf")?.arg("--notes").arg(object).read()?.lines() {
        let Some((key, value)) = line.get(4..).and_then(|it| it.split_once(": ")) else { continue };
        match (key, value.trim()) {
            (".name", name) => sums.add_kernel(name.trim_matches('\'')),
            (".vgpr_count", count) => sums.vgprs += count.parse::<u64>()?,
            (".group_segment_fixed_size", bytes) => sums.lds_bytes += bytes.parse::<u64>()?,
            (_, "hidden_none") => {}
            _ => sums.arguments += u64::from(key.ends_with(".value_kind")),
        }
    }
    Ok(sums)
}
