//! Builds libamdhip64: one static library from cargo, and from that one shared library for each
//! major version of HIP, with AMD's soname and symbol versions.

mod archive;
mod packaged;

pub use packaged::write_workspace;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// The major versions of HIP, oldest first.
pub const MAJORS: [u32; 2] = [6, 7];
/// For each of [`MAJORS`], lines of `name@version`.
const EXPORTS: [&str; 2] = [include_str!("../exports/6.txt"), include_str!("../exports/7.txt")];

/// The name of the static library.
pub const STATIC: &str = "libamdhip64.a";

/// A release's calls are counted in instructions, and its size has a limit. The profile is not in
/// the workspace's manifest, because packages lack that.
const PROFILE: [&str; 5] = [
    "inherits='release'",
    "lto='fat'",
    "codegen-units=1",
    // Most of their code is cold. What is marked `#[inline]` is still inlined.
    "package.bellpull-hip.opt-level='s'",
    "package.bellpull-kfd.opt-level='s'",
];

/// Writes `libamdhip64.{a,so,so.6,so.7}` to `out`. A release's shared libraries are stripped, so it
/// also gets `symbols/libamdhip64.so.7`, the same code for profilers and debuggers.
///
/// Cargo works in `target_dir`, which no running cargo may be using. Callers that share it compile
/// once between them.
pub fn build(workspace: &Path, target_dir: &Path, release: bool, out: &Path) -> io::Result<()> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(workspace).env_remove("RUSTC_WORKSPACE_WRAPPER");
    cargo.args(["rustc", "--quiet", "--package=bellpull-hip", "--lib", "--crate-type=staticlib"]);
    if release {
        cargo.args(PROFILE.map(|setting| format!("--config=profile.library.{setting}")));
        cargo.arg("--profile=library");
    }
    run(cargo.arg("--target-dir").arg(target_dir).env("CARGO_BUILD_BUILD_DIR", target_dir))?;
    let archive = archive(target_dir, release);

    fs::create_dir_all(out)?;
    let script = out.join(format!(".{}.ld", std::process::id()));
    replace(&out.join(STATIC), |new| archive::slim(&archive, &script, new))?;
    let link = |major, strip: Option<&str>, folder: &Path| {
        fs::write(&script, linker_script(major))?;
        let linked = replace(&folder.join(soname(major)), |new| {
            run(linker(major).args(strip).arg(&script).arg(&archive).arg("-o").arg(new))
        });
        fs::remove_file(&script).and(linked)
    };
    for major in MAJORS {
        link(major, release.then_some("-Wl,--strip-all"), out)?;
    }
    let [.., newest] = MAJORS;
    if release {
        fs::create_dir_all(out.join("symbols"))?;
        link(newest, Some("-Wl,--strip-debug"), &out.join("symbols"))?;
    }
    replace(&out.join("libamdhip64.so"), |new| std::os::unix::fs::symlink(soname(newest), new))
}

/// Where [`build`] has cargo leave the static library.
pub fn archive(target_dir: &Path, release: bool) -> PathBuf {
    target_dir.join(if release { "library" } else { "debug" }).join(STATIC)
}

/// `libamdhip64.so.MAJOR`.
pub fn soname(major: u32) -> String {
    format!("libamdhip64.so.{major}")
}

/// Relocations are not packed: the loader of glibc 2.35, which Ubuntu 22.04 has, would not know them.
fn linker(major: u32) -> Command {
    let mut cc = Command::new("cc");
    cc.arg("-shared").arg(format!("-Wl,-soname,{}", soname(major)));
    cc.arg("-Wl,--gc-sections,--as-needed,--no-undefined,--no-undefined-version,-z,relro");
    // One exported function calls another directly.
    cc.arg("-Wl,-Bsymbolic-functions");
    // The driver gives a process one runtime for life (K2), so dlclose must not unload ours.
    cc.arg("-Wl,-z,nodelete");
    // See hip/src/abi.rs.
    cc.args((major == 6).then_some("-Wl,--defsym=bellpull_hip_major=bellpull_hip_major_6"));

    cc
}

/// The symbols of one major version, each with its version node.
fn exports(major: u32) -> impl Iterator<Item = (&'static str, &'static str)> {
    let list = EXPORTS[(major - MAJORS[0]) as usize];
    list.lines().filter_map(|line| line.split_once('@'))
}

/// A script that keeps one major version's symbols, and hides all others.
fn linker_script(major: u32) -> String {
    let mut nodes = BTreeMap::<&str, Vec<&str>>::new();
    for (name, node) in exports(major) {
        nodes.entry(node).or_default().push(name);
    }
    let wanted = nodes.values().map(|names| names.join(" ")).collect::<Vec<_>>().join(" ");
    let mut script = format!("EXTERN({wanted})\nVERSION {{\n");
    let mut parent = "";
    for (node, names) in nodes {
        let hidden = if parent.is_empty() { "local: *;" } else { "" };
        script += &format!("{node} {{ global: {}; {hidden} }} {parent};\n", names.join("; "));
        parent = node;
    }
    script + "}\n"
}

/// Makes a file beside `path` and renames it, so that a running program never sees half of one.
fn replace(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let new = path.with_added_extension(format!("new{}", std::process::id()));
    make(&new)?;
    fs::rename(new, path)
}

fn run(command: &mut Command) -> io::Result<()> {
    let outcome = match command.status() {
        Ok(status) if status.success() => return Ok(()),
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    };
    Err(io::Error::other(format!("{command:?} failed: {outcome}")))
}
