//! Programs of Debian sid. They share one root, with libc, AMD's HIP 6 and the small libraries.
//! Each suite adds its own large packages, so that it fetches no other's.

use anyhow::{Context, Result};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use toolchain::{Libraries, debian::Suite::Sid};

pub const LIBRARY_FOLDER: &str = "usr/lib/x86_64-linux-gnu";

pub fn root() -> Result<PathBuf> {
    Sid.unpack_with_dependencies(&[
        "libamdhip64-6",
        "libopenblas0-serial",
        "libgfortran5",
        "libquadmath0",
        "librocm-smi64-1",
        "libroctx64-4",
        "libsqlite3-0",
        "libfftw3-double3",
        "libfftw3-single3",
        "libgomp1",
        "libssl3t64",
    ])
}

/// Runs `program` on the libraries of the root, and of `packages` as [`Sid`] unpacks them.
pub fn command(packages: &[&Path], program: &Path) -> Result<Command> {
    let mut libraries = Libraries::of_root(&root()?);
    libraries.folders.push(libraries.folders[0].join("openblas-serial"));
    libraries.folders.extend(packages.iter().map(|folder| folder.join(LIBRARY_FOLDER)));
    Ok(libraries.command(program))
}

/// Its name and version, such as `librocrand1 6.4.3-1`.
pub fn version(folder: &Path, package: &str) -> Result<String> {
    let versions = fs::read_to_string(folder.join("versions"))?;
    let prefix = format!("{package}_");
    let version = versions.lines().find_map(|line| line.strip_prefix(&prefix)?.split('_').next());
    let version = version.with_context(|| format!("{} lacks {package}", folder.display()))?;
    Ok(format!("{package} {}", version.replace("%3a", ":")))
}

/// The version of `package`, and of AMD's runtime.
pub fn versions(folder: &Path, package: &str) -> Result<String> {
    Ok(format!("{}, {}", version(folder, package)?, version(&root()?, "libamdhip64-6")?))
}

/// rocBLAS, with Tensile's kernels for gfx1100 alone: 1.3 GB of 4.
pub fn rocblas() -> Result<PathBuf> {
    let others = ["*gfx[89]*", "*gfx10*", "*gfx110[1-9]*", "*gfx11[1-9]*", "*gfx12*"];
    Sid.unpack_without(&["librocblas4"], &others)
}

/// Tells rocBLAS where Tensile's kernels are.
pub fn use_rocblas(command: &mut Command) -> Result<()> {
    let mut versions = fs::read_dir(rocblas()?.join(LIBRARY_FOLDER).join("rocblas"))?;
    let folder = versions.next().context("rocBLAS has no folder of kernels")??.path();
    command.env("ROCBLAS_TENSILE_LIBPATH", folder.join("library"));
    Ok(())
}
