//! `cargo xtask rehearse`: each way to install bellpull, from start to finish. Nothing is published.

use crate::{cargo, dist};
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use toolchain::{HipSource, Run, time_limited, workspace};

#[derive(clap::Args)]
pub struct Rehearse {
    /// The ways to try. Each compiles everything
    #[arg(value_enum, default_values = ["tarball", "git", "crates"])]
    ways: Vec<Way>,
    /// Have `cargo install` build without optimisation, which is quicker
    #[arg(long)]
    debug: bool,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Way {
    /// Unpack the tarball of `cargo xtask dist`
    Tarball,
    /// `cargo install --git`, of the last commit
    Git,
    /// `cargo package`, and `cargo install` from a folder that stands in for crates.io
    Crates,
}

impl Rehearse {
    pub fn run(self) -> Result<()> {
        // Outside the checkout, neither cargo nor the command can find any of it by chance.
        let scratch = tempfile::Builder::new().prefix("bellpull-rehearsal-").tempdir()?;
        for way in &self.ways {
            let root = scratch.path().join(format!("{way:?}"));
            fs::create_dir(&root)?;
            match way {
                Way::Tarball => unpack_tarball(&root)?,
                Way::Git => {
                    let url = format!("file://{}", workspace().display());
                    self.cargo_install(scratch.path(), &root)?.args(["--git", &url]).run()?;
                }
                Way::Crates => {
                    let mut install = self.cargo_install(scratch.path(), &root)?;
                    add_our_packages(&scratch.path().join("crates"))?;
                    install.run()?;
                }
            }
            try_out(&root)?;
            let bytes = fs::metadata(root.join("bin/bellpull"))?.len();
            println!("{way:?}: the demo, `run` and `install` work. The command is {bytes} bytes.");
        }
        Ok(())
    }

    /// With a home of its own, in which `scratch/crates` replaces crates.io.
    fn cargo_install(&self, scratch: &Path, root: &Path) -> Result<Command> {
        let (home, crates) = (scratch.join("home"), scratch.join("crates"));
        if !home.exists() {
            let config = cargo().args(["vendor", "--locked"]).arg(&crates).read()?;
            fs::create_dir(&home)?;
            fs::write(home.join("config.toml"), config)?;
        }
        let mut install = cargo();
        install.args(["install", "bellpull", "--locked"]).args(self.debug.then_some("--debug"));
        install.arg("--root").arg(root).arg("--target-dir").arg(scratch.join("target"));
        install.env("CARGO_HOME", home).current_dir(scratch);
        Ok(install)
    }
}

fn unpack_tarball(root: &Path) -> Result<()> {
    dist::run()?;
    let mut tar = Command::new("tar");
    tar.args(["--extract", "--strip-components=1", "--file"]).arg(dist::tarball()?);
    tar.current_dir(root).run()
}

/// Adds the crates that we would publish to a directory source.
fn add_our_packages(source: &Path) -> Result<()> {
    let target = tempfile::tempdir()?;
    let mut package = cargo();
    // Installing builds every one of them, so `--verify` would only double the work.
    package.args(["package", "--workspace", "--no-verify", "--allow-dirty", "--target-dir"]);
    let private = toolchain::members()?.into_iter().filter(|member| !member.is_published);
    package.arg(target.path()).args(private.map(|member| format!("--exclude={}", member.name)));
    package.run()?;

    for entry in fs::read_dir(target.path().join("package"))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "crate") {
            Command::new("tar").arg("-xf").arg(&path).current_dir(source).run()?;
            let sum = Command::new("sha256sum").stdin(fs::File::open(&path)?).read()?;
            let sums = serde_json::json!({ "files": {}, "package": sum.split(' ').next() });
            let folder = source.join(path.file_stem().context("a crate has a name")?);
            fs::write(folder.join(".cargo-checksum.json"), sums.to_string())?;
        }
    }
    Ok(())
}

fn try_out(root: &Path) -> Result<()> {
    let says = |bellpull: PathBuf, arguments: &[&str], expected: &str| {
        let mut command = Command::new(bellpull);
        let printed = time_limited(300, command.args(arguments).current_dir(root)).read()?;
        ensure!(printed.contains(expected), "{command:?} printed:\n{printed}");
        Ok(())
    };
    let bellpull = || root.join("bin/bellpull");
    fs::copy(HipSource::new("examples/hip/saxpy.hip").program()?, root.join("saxpy"))?;
    says(bellpull(), &["demo"], "results are right")?;
    says(bellpull(), &["run", "--sim", "gfx1100", "--", "./saxpy"], "saxpy: ok")?;
    says(bellpull(), &["install", "prefix"], "Installed")?;
    let on_installed = ["sim", "--", "env", "LD_LIBRARY_PATH=prefix/lib", "./saxpy"];
    says(root.join("prefix/bin/bellpull"), &on_installed, "saxpy: ok")
}
