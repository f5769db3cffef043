//! `bellpull inspect` on every code object of the outside suites, and LLVM's tools on a sample.

mod files;
mod listing;
mod llvm;

use anyhow::{Context, Result, ensure};
use files::Suite;
use listing::{Image, Object};
use std::path::{Path, PathBuf};

/// How many of each suite's files LLVM reads too.
const SAMPLE: usize = 6;

#[derive(clap::Args)]
pub struct Inspection {
    /// [default: all]
    #[arg(value_name = "SUITE", ignore_case = true)]
    suites: Vec<Suite>,
    /// Use this build of the bellpull command, instead of building target/dist/bin/bellpull
    #[arg(long, value_name = "FILE")]
    bellpull: Option<PathBuf>,
}

impl Inspection {
    pub fn run(self) -> Result<()> {
        let bellpull = match self.bellpull {
            Some(bellpull) => std::path::absolute(bellpull)?,
            None => crate::dist::run().map(|()| crate::dist::path("bin/bellpull"))?,
        };
        let all = <Suite as clap::ValueEnum>::value_variants();
        let mut images = Vec::new();
        println!("Suite      Files  Code objects   Kernels  Also by LLVM");
        for suite in if self.suites.is_empty() { all } else { &self.suites } {
            images.extend(read_suite(*suite, &bellpull).with_context(|| format!("{suite:?}"))?);
        }
        print_largest(&images);
        Ok(())
    }
}

fn read_suite(suite: Suite, bellpull: &Path) -> Result<Vec<Image>> {
    let scratch = tempfile::tempdir()?;
    let files = suite.files(bellpull, scratch.path())?;
    ensure!(!files.is_empty(), "it has no GPU code yet: run `cargo xtask conformance software`");
    let (mut all, mut checked) = (Vec::new(), 0);
    for (index, file) in files.iter().enumerate() {
        let images = listing::read(bellpull, file).with_context(|| format!("{file:?}"))?;
        if index.is_multiple_of(files.len().div_ceil(SAMPLE)) {
            checked += llvm::compare(file, &images).with_context(|| format!("{file:?}"))?;
        }
        all.extend(images);
    }
    let objects = || all.iter().flat_map(|image| &image.objects);
    let kernels: u64 = objects().map(|object| object.sums.kernels).sum();
    let (name, files, objects) =
        (format!("{suite:?}").to_lowercase(), files.len(), objects().count());
    println!("{name:10} {files:5} {objects:13} {kernels:9} {checked:13}");
    Ok(all)
}

/// The figures that the limits in docs/library.md must stay above.
fn print_largest(images: &[Image]) {
    let of_images = |figure: fn(&Image) -> u64| images.iter().map(figure).max();
    let of_objects =
        |figure: fn(&Object) -> u64| images.iter().flat_map(|it| &it.objects).map(figure).max();
    println!("\nThe most");
    for (what, most) in [
        ("bytes in a bundle", of_images(|image| image.bundle_bytes)),
        ("code objects in a bundle", of_images(|image| image.objects.len() as u64)),
        ("bytes when loaded", of_objects(|object| object.loaded_bytes)),
        ("kernels in a code object", of_objects(|object| object.sums.kernels)),
        ("arguments of a kernel", of_objects(|object| object.most_arguments)),
        ("bytes of those", of_objects(|object| object.most_argument_bytes)),
    ] {
        println!("{:11} {what}", most.unwrap_or(0));
    }
}
