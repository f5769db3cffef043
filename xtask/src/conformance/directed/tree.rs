//! The tests' source, and the programs that are built from it.

use super::hit::Header;
use anyhow::{Context, Result};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use toolchain::debian::Suite;
use toolchain::{Hip, Llvm, Run, cached, device_libs};

/// Nearly every program is linked with this file, so it is compiled once.
const COMMON: &str = "test_common.cpp";

const USUAL_TARGET: &str = "gfx1100";
/// The starts of the names of the files that run on gfx90a instead. On gfx11 the first kind waits
/// 32 s in each kernel, having counted on a faster clock, and the second skips itself.
const FOR_GFX90A: [&str; 2] = ["hipStreamACb_", "cache_coherency_"];

/// It prints a property that HIP 6 has dropped.
const PRINTS_GCN_ARCH: &str = "hipNormalizedFloatValueTex.cpp";

/// A file that has a HIT header.
pub struct Source {
    /// From the root of the tests.
    pub folder: String,
    pub file: String,
    pub header: Header,
}

impl Source {
    pub fn target(&self) -> &'static str {
        match FOR_GFX90A.iter().any(|start| self.file.starts_with(start)) {
            true => "gfx90a",
            false => USUAL_TARGET,
        }
    }
}

/// The unpacked tests. Each program is built, and runs, beside its source.
pub struct Tree {
    root: PathBuf,
    headers: PathBuf,
    /// Holds AMD's libamdhip64.
    pub libraries: PathBuf,
}

impl Tree {
    pub fn unpack() -> Result<Self> {
        let package = Suite::Trixie.source("rocm-hipamd")?;
        let root = cached("directed/tests", |folder| {
            let mut files = fs::read_dir(&package)?.flatten().map(|entry| entry.path());
            let tarball = files.find(|path| path.to_string_lossy().contains(".orig-hip.tar"));
            let mut tar = Command::new("tar");
            tar.arg("-xf").arg(tarball.context("the source package has no tarball of HIP")?);
            tar.args(["--strip-components=2", "--wildcards", "*/tests/src"]);
            tar.current_dir(folder).run()
        })?;
        let libraries = Hip::V6.amd_runtime()?.folders.remove(0);
        Ok(Self { root: root.join("src"), headers: Hip::V6.headers()?, libraries })
    }

    pub fn folder(&self, source: &Source) -> PathBuf {
        self.root.join(&source.folder)
    }

    pub fn sources(&self, folder: &str) -> Result<Vec<Source>> {
        let mut sources = Vec::new();
        for entry in fs::read_dir(self.root.join(folder))? {
            let entry = entry?;
            let file = entry.file_name().display().to_string();
            if file.ends_with(".cpp") || file.ends_with(".c") {
                let text = fs::read(entry.path())?;
                let header = Header::parse(&file, &String::from_utf8_lossy(&text));
                sources.push(Source { folder: folder.into(), file, header });
            }
        }
        sources.sort_by(|a, b| a.file.cmp(&b.file));
        Ok(sources)
    }

    /// Runs one of a header's build lines, unless that is done. Returns its first error, if any.
    pub fn build(&self, source: &Source, line: &[String]) -> Result<Option<String>> {
        let mut words = Vec::new();
        for word in &line[1..] {
            words.push(match word.ends_with(COMMON) {
                true => self.common_object()?,
                false => self.expand(word),
            });
        }
        if source.file == PRINTS_GCN_ARCH {
            words.push("-DgcnArch=gcnArchName".into());
        }
        let mut command = match &*line[0] {
            "%hc" => self.hipcc(source.target(), &words)?,
            compiler => {
                let mut command = Command::new(if compiler == "%cc" { "cc" } else { "c++" });
                command.args(words).arg("-I").arg(&self.root);
                command
            }
        };
        once(command.current_dir(self.folder(source)))
    }

    fn expand(&self, word: &str) -> String {
        let [headers, libraries] =
            [&self.headers, &self.libraries].map(|path| path.display().to_string());
        let word = word.replace("%rocm-path", "%hip-path");
        // A library named by its path or by an RPATH could not be swapped for another.
        if word.starts_with("-Wl,--rpath") {
            return format!("-L{libraries}");
        }
        let word = word.replace("%hip-path/lib/libamdhip64.so", "-lamdhip64");
        word.replace("%hip-path", &headers).replace("%S", ".").replace("%T", ".")
    }

    fn common_object(&self) -> Result<String> {
        let object = self.root.join(COMMON).with_extension("o").display().to_string();
        let words = ["-c", COMMON, "-o", &object].map(String::from);
        let error = once(self.hipcc(USUAL_TARGET, &words)?.current_dir(&self.root))?;
        error.map_or(Ok(object), |error| anyhow::bail!("cannot compile {COMMON}: {error}"))
    }

    /// What hipcc would run for these arguments.
    fn hipcc(&self, target: &str, words: &[String]) -> Result<Command> {
        let mut clang = Llvm::V19.tool("clang++")?;
        clang.args(["-O3", "-w", &format!("--offload-arch={target}")]);
        clang.arg(format!("--rocm-path={}", self.headers.display()));
        clang.arg(format!("--rocm-device-lib-path={}", device_libs()?.display()));
        clang.arg("-I").arg(&self.root);
        for word in words {
            match Path::new(word).extension().and_then(|extension| extension.to_str()) {
                Some("cpp") => clang.args(["-x", "hip", word, "-x", "none"]),
                Some("c") => clang.args(["-x", "c", word, "-x", "none"]),
                _ if word == "--genco" => clang.args(["--cuda-device-only", "-c"]),

                _ => clang.arg(word),
            };
        }
        clang.args(["-no-hip-rt", "-pthread", "-fuse-ld=lld", "-Wl,--allow-shlib-undefined"]);
        clang.arg("-L").arg(&self.libraries).arg("-lamdhip64");
        Ok(clang)
    }
}

/// Runs a compiler, unless the same command has run before. Returns its first error, if any.
fn once(command: &mut Command) -> Result<Option<String>> {
    let mut key = DefaultHasher::new();
    format!("{command:?}").hash(&mut key);
    let folder = cached(&format!("directed/tests/built/{:016x}", key.finish()), |folder| {
        let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
        anyhow::ensure!(output.status.code().is_some(), "{command:?} was interrupted");
        if !output.status.success() {
            fs::write(folder.join("errors"), output.stderr)?;
        }
        Ok(())
    })?;
    let first = |errors: String| {
        errors.lines().find_map(|line| line.split_once("error: ")).unwrap_or(("", &errors)).1.into()
    };
    Ok(fs::read_to_string(folder.join("errors")).ok().map(first))
}
