//! Debian's packages: those of the system, and those of other suites, which never touch it.

use crate::{Run, cache};
use anyhow::{Context, Result, ensure};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Installs packages on the system, through sudo unless we are root.
pub fn install(packages: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<()> {
    let _lock = lock_system()?;
    system_apt_get()?.arg("update").read()?;
    system_apt_get()?.args(["install", "--yes", "--no-install-recommends"]).args(packages).run()
}

/// apt fails where it finds another apt at work.
fn lock_system() -> Result<File> {
    cache::lock(&cache::root()?.join("debian/system"))
}

fn system_apt_get() -> Result<Command> {
    let is_root = Command::new("id").arg("-u").read()?.trim() == "0";
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
    Ok(command)
}

/// The Debian mirror that the system uses: of its sources, the one for the release itself.
fn mirror() -> Result<String> {
    let release = fs::read_to_string("/etc/os-release")?;
    let codename = release.lines().find_map(|line| line.strip_prefix("VERSION_CODENAME="));
    let sources = Command::new("apt-get")
        .args(["indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)"])
        .read()?;
    let mut sources = sources.lines().filter_map(|line| line.split_once(' '));
    let (_, mirror) = sources
        .find(|(release, _)| Some(*release) == codename)
        .context("apt's sources name no mirror for this release")?;
    Ok(mirror.to_owned())
}

/// A suite of Debian other than the system's. All but trixie move, so each folder that comes from
/// here lists its packages' versions in a file named `versions`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suite {
    /// Debian 13.
    Trixie,
    /// Debian 14.
    Forky,
    /// Unstable.
    Sid,
    /// Experimental, on top of sid.
    Experimental,
}

impl Suite {
    /// A folder that holds the files of `packages` (`name` or `name=version*`) alone.
    pub fn unpack(self, packages: &[&str]) -> Result<PathBuf> {
        self.fetch("packages", packages, &["download"], |folder| unpack_binaries(folder, &[]))
    }

    /// As [`Self::unpack`], less the files that match any of tar's patterns in `unwanted`. These
    /// must be the same whenever the packages are.
    pub fn unpack_without(self, packages: &[&str], unwanted: &[&str]) -> Result<PathBuf> {
        self.fetch("parts", packages, &["download"], |folder| unpack_binaries(folder, unwanted))
    }

    /// A folder that holds the files of `packages` and of all that they need, down to libc. Run
    /// its programs through [`Libraries::of_root`](crate::Libraries::of_root).
    pub fn unpack_with_dependencies(self, packages: &[&str]) -> Result<PathBuf> {
        let download = ["install", "--yes", "--download-only", "--no-install-recommends"];
        self.fetch("roots", packages, &download, |folder| unpack_binaries(folder, &[]))
    }

    /// A folder that holds a source package's upstream tarballs, still packed.
    pub fn source(self, package: &str) -> Result<PathBuf> {
        self.fetch("sources", &[package], &["source", "--download-only", "--tar-only"], |_| Ok(()))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Trixie => "trixie",
            Self::Forky => "forky",
            Self::Sid => "sid",
            Self::Experimental => "experimental",
        }
    }

    fn fetch(
        self,
        kind: &str,
        packages: &[&str],
        download: &[&str],
        finish: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let suite = self.name();
        cache::cached(&format!("debian/{suite}/{kind}/{}", cache::name_for(packages)), |folder| {
            eprintln!("fetching {} from Debian {suite}", packages.join(" "));
            let state = cache::root()?.join(format!("debian/{suite}/apt"));
            let lock = cache::lock(&state)?;
            self.write_apt_state(&state, if download[0] == "source" { "deb-src" } else { "deb" })?;
            apt_get(&state, folder).arg("update").read()?;
            apt_get(&state, folder).args(["-t", suite]).args(download).args(packages).read()?;
            drop(lock);
            record_versions(folder)?;
            finish(folder)
        })
    }

    /// Describes a system on which nothing is installed.
    fn write_apt_state(self, state: &Path, source_type: &str) -> Result<()> {
        let mirror = mirror()?;
        let base = (self == Self::Experimental).then_some(Self::Sid);
        let line = |suite: Self| format!("{source_type} {mirror} {} main\n", suite.name());
        let sources: String = base.into_iter().chain([self]).map(line).collect();
        fs::create_dir_all(state.join("lists/partial"))?;
        fs::create_dir_all(state.join("empty"))?;
        fs::write(state.join("sources.list"), sources)?;
        Ok(fs::write(state.join("status"), "")?)
    }
}

fn apt_get(state: &Path, downloads: &Path) -> Command {
    let mut command = Command::new("apt-get");
    for (option, path) in [
        ("Dir::State::Lists", &*state.join("lists")),
        ("Dir::State::status", &state.join("status")),
        ("Dir::Etc::SourceList", &state.join("sources.list")),
        ("Dir::Etc::SourceParts", &state.join("empty")),
        ("Dir::Cache", state),
        ("Dir::Cache::Archives", downloads),
    ] {
        command.arg("-o").arg(format!("{option}={}", path.display()));
    }
    command.args(["-o", "APT::Get::List-Cleanup=false"]);
    command.args(["-o", "Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false"]);
    command.current_dir(downloads);
    command
}

fn downloads(folder: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|found| extensions.iter().any(|wanted| found == *wanted)) {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

fn record_versions(folder: &Path) -> Result<()> {
    let files = downloads(folder, &["deb", "gz", "xz"])?;
    let names = files.iter().filter_map(|file| file.file_stem());
    let lines: String = names.map(|name| format!("{}\n", name.display())).collect();
    Ok(fs::write(folder.join("versions"), lines)?)
}

fn unpack_binaries(folder: &Path, unwanted: &[&str]) -> Result<()> {
    for package in downloads(folder, &["deb"])? {
        let mut dpkg = Command::new("dpkg");
        let mut dpkg = dpkg.arg("--fsys-tarfile").arg(&package).stdout(Stdio::piped()).spawn()?;
        let mut tar = Command::new("tar");
        tar.arg("--extract").args(unwanted.iter().map(|pattern| format!("--exclude={pattern}")));
        let extracted =
            tar.stdin(dpkg.stdout.take().expect("it is piped")).current_dir(folder).read();
        // While the command holds the pipe, dpkg would wait for ever on a tar that has failed.
        drop(tar);
        let status = dpkg.wait()?;
        extracted?;
        ensure!(status.success(), "dpkg cannot read {} ({status})", package.display());
        fs::remove_file(package)?;
    }
    Ok(())
}
