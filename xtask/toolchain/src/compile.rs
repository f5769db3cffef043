//! Compiling HIP C++ against AMD's headers.

use crate::{Hip, Llvm, Run, cache, device_libs};
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

/// An optimisation level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names are the compiler's")]
pub enum Opt {
    O0,
    O1,
    O2,
    O3,
}

/// A file of HIP C++, and how to compile it: unless told otherwise, for gfx1100 at `-O2` against
/// HIP 6.
///
/// Results are cached by the options and by the contents of the file, of the headers beside it and
/// of those that it includes from elsewhere by a relative path.
#[derive(Clone, Debug)]
#[must_use]
pub struct HipSource {
    path: PathBuf,
    targets: Vec<String>,
    opt: Opt,
    hip: Hip,
    llvm: Option<Llvm>,
    args: Vec<OsString>,
}

impl HipSource {
    /// The file at `path`, which is absolute or starts at the root of the workspace.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self {
            path: crate::workspace().join(path),
            targets: vec!["gfx1100".into()],
            opt: Opt::O2,
            hip: Hip::V6,
            llvm: None,
            args: Vec::new(),
        }
    }

    /// Compiles for these GPUs.
    pub fn targets(self, targets: &[&str]) -> Self {
        Self { targets: targets.iter().map(|&target| target.into()).collect(), ..self }
    }

    /// Compiles at this level.
    pub fn opt(self, opt: Opt) -> Self {
        Self { opt, ..self }
    }

    /// Takes the headers and the soname of this version.
    pub fn hip(self, hip: Hip) -> Self {
        Self { hip, ..self }
    }

    /// Compiles with this release. The default is the oldest that knows the targets. LLVM 22, which
    /// gfx950 needs, cannot compile HIP 6's headers.
    pub fn llvm(self, llvm: Llvm) -> Self {
        Self { llvm: Some(llvm), ..self }
    }

    /// Passes more arguments to clang, such as `-mwavefrontsize64` or `--offload-compress`.
    pub fn args(mut self, args: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// A program, linked against AMD's library with no RPATH: it runs on whichever library of that
    /// soname the loader is given.
    pub fn program(&self) -> Result<PathBuf> {
        let library = self.hip.amd_runtime()?.folders[0].join(self.hip.soname());
        // That library's own needs are met when it is loaded, for HIP 7 by another libc.
        let link = ["-no-hip-rt", "-pthread", "-fuse-ld=lld", "-Wl,--allow-shlib-undefined"];
        self.clone().args(link).args(["-x", "none"]).args([library]).compile("")
    }

    /// An object file, to be linked by the caller.
    pub fn object(&self) -> Result<PathBuf> {
        self.clone().args(["-c"]).compile("o")
    }

    /// A bundle of the device code for every target, as `hipcc --genco` makes.
    pub fn bundle(&self) -> Result<PathBuf> {
        self.clone().args(["--cuda-device-only", "-c"]).compile("hipfb")
    }

    /// A bare ELF code object, for a single target.
    pub fn code_object(&self) -> Result<PathBuf> {
        self.clone().args(["--cuda-device-only", "--no-gpu-bundle-output", "-c"]).compile("hsaco")
    }

    fn compile(&self, extension: &str) -> Result<PathBuf> {
        let needs_22 = self.targets.iter().any(|target| target.starts_with("gfx950"));
        let llvm = self.llvm.unwrap_or(if needs_22 { Llvm::V22 } else { Llvm::V19 });
        let name = Path::new(self.path.file_name().context("the source is not a file")?);
        let mut clang = llvm.tool("clang++")?;
        clang.args(["-x", "hip", "-std=c++17", &format!("-{:?}", self.opt)]);
        clang.args(self.targets.iter().map(|target| format!("--offload-arch={target}")));
        clang.arg(format!("--rocm-path={}", self.hip.headers()?.display()));
        clang.arg(format!("--rocm-device-lib-path={}", device_libs()?.display()));
        // Named from its own folder, the source gives the same result in every checkout.
        clang.arg(name).args(&self.args);

        let mut key = DefaultHasher::new();
        format!("{clang:?}").hash(&mut key);
        fs::metadata(clang.get_program())?.modified()?.hash(&mut key);
        self.inputs()?.hash(&mut key);

        let output = name.with_extension(extension);
        let entry = format!("hip/{}-{:016x}", output.display(), key.finish());
        let folder = cache::cached(&entry, |folder| {
            clang.arg("-o").arg(folder.join(&output)).current_dir(self.folder()).read().map(drop)
        })?;
        Ok(folder.join(output))
    }

    fn folder(&self) -> &Path {
        self.path.parent().expect("a file lies in a folder")
    }

    /// The contents of the source and of our headers.
    fn inputs(&self) -> Result<Vec<Vec<u8>>> {
        let read = |path: &PathBuf| fs::read(path).with_context(|| path.display().to_string());
        let entries = fs::read_dir(self.folder().canonicalize()?)?.map(|entry| Ok(entry?.path()));
        let mut paths = entries.collect::<Result<Vec<_>>>()?;
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "h"));
        paths.sort();
        paths.push(self.path.clone());

        let mut inputs = Vec::new();
        while let Some(path) = paths.get(inputs.len()).cloned() {
            let contents = read(&path)?;
            for header in included(&path, &String::from_utf8_lossy(&contents)) {
                if !paths.contains(&header) {
                    paths.push(header);
                }
            }
            inputs.push(contents);
        }
        Ok(inputs)
    }
}

/// The files that `text` includes by a path from its own folder.
fn included(path: &Path, text: &str) -> impl Iterator<Item = PathBuf> {
    let names = text.lines().filter_map(|line| line.strip_prefix("#include \"")?.split('"').next());
    names.filter_map(|name| path.with_file_name(name).canonicalize().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_of_another_folder_is_an_input_and_so_are_its_own() -> Result<()> {
        let root = tempfile::tempdir()?;
        let files = [
            ("here/beside.h", "#include \"beside.h\""),
            ("here/main.hip", "#include \"beside.h\"\n#include \"../there/outer.h\" // far"),
            ("there/outer.h", "#include \"inner.h\"\n#include \"system.h\""),
            ("there/inner.h", "#include \"../there/outer.h\""),
        ];
        for (name, text) in files {
            fs::create_dir_all(root.path().join(name).with_file_name(""))?;
            fs::write(root.path().join(name), text)?;
        }
        let inputs = HipSource::new(root.path().join("here/main.hip")).inputs()?;
        assert_eq!(inputs, files.map(|(_, text)| text.as_bytes()));
        Ok(())
    }
}
