//! The files that hold each suite's GPU code, once `cargo xtask conformance software` has run.

use super::llvm;
use crate::conformance::software;
use anyhow::Result;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use toolchain::{Run, cached, python, workspace};

const EXTRACT: &str = "xtask/src/conformance/inspection/extract.py";
/// `e_machine`.
const AMDGPU: u8 = 224;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Suite {
    Ggml,
    Rocblas,
    Rocrand,
    Rocprim,
    Rocfft,
    Triton,
    Iree,
    Tinygrad,
}

impl Suite {
    /// What is compiled at run time and kept in another kind of file is copied to `scratch`.
    pub fn files(self, bellpull: &Path, scratch: &Path) -> Result<Vec<PathBuf>> {
        let compiled = |name| cached(&format!("compiled/{name}"), |_| Ok(()));
        let extract = |from: PathBuf| {
            let mut python = Command::new(python::interpreter()?);
            python.arg(workspace().join(EXTRACT)).arg(from).arg(scratch).read()?;
            anyhow::Ok(vec![scratch.to_owned()])
        };
        let folders = match self {
            Self::Ggml => packages("libggml")?,
            Self::Rocblas => packages("librocblas")?,
            Self::Rocrand => packages("librocrand")?,
            Self::Rocprim => packages("librocprim")?,
            Self::Rocfft => {
                [extract(software::rocfft_kernels(bellpull)?)?, packages("librocfft")?].concat()
            }
            Self::Triton => vec![compiled("triton")?],
            Self::Iree => vec![software::iree_kernels()?],
            Self::Tinygrad => extract(compiled("tinygrad")?)?,
        };
        let mut files = Vec::new();
        folders.iter().try_for_each(|folder| collect(folder, &mut files))?;
        files.sort();
        Ok(files)
    }
}

/// The unpacked packages of sid whose names start so.
fn packages(prefix: &str) -> Result<Vec<PathBuf>> {
    let sid = software::sid_root()?.join("../..");
    let all = ["packages", "parts"].into_iter().flat_map(|kind| fs::read_dir(sid.join(kind)));
    let mut folders = all.flatten().collect::<Result<Vec<_>, _>>()?;
    folders.retain(|it| it.file_name().to_string_lossy().starts_with(prefix) && it.path().is_dir());
    Ok(folders.iter().map(fs::DirEntry::path).collect())
}

/// Links are not followed.
fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, kind) = (entry.path(), entry.file_type()?);
        if kind.is_dir() {
            collect(&path, files)?;
        } else if kind.is_file() && has_gpu_code(&path)? {
            files.push(path);
        }
    }
    Ok(())
}

fn has_gpu_code(path: &Path) -> Result<bool> {
    let mut header = [0; 20];
    let is_elf =
        File::open(path)?.read_exact(&mut header).is_ok() && header.starts_with(b"\x7fELF");
    Ok(is_elf && (header[18] == AMDGPU || llvm::fat_binary(path)?.is_some()))
}
