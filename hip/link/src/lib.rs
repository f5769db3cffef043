//! Builds libamdhip64: one static library from cargo, and from that one shared library for each
//! major version of HIP, with AMD's soname and symbol versions.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

/// The major versions of HIP, oldest first.
pub const MAJORS: [u32; 2] = [6, 7];

/// Writes `libamdhip64.{a,so,so.6,so.7}` to `out`.
///
/// Cargo works in `target_dir`, which no running cargo may be using. Callers that share it compile
/// once between them.
pub fn build(workspace: &Path, target_dir: &Path, release: bool, out: &Path) -> io::Result<()> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(workspace).env_remove("RUSTC_WORKSPACE_WRAPPER");
    cargo.args(["rustc", "--quiet", "--package=bellpull-hip", "--lib", "--crate-type=staticlib"]);
    run(cargo.args(release.then_some("--release")).arg("--target-dir").arg(target_dir))?;
    let archive = target_dir.join(if release { "release" } else { "debug" }).join("libamdhip64.a");

    fs::create_dir_all(out)?;
    replace(&out.join("libamdhip64.a"), |new| fs::copy(&archive, new).map(drop))?;
    for major in MAJORS {
        let exports = fs::read_to_string(workspace.join(format!("hip/exports/{major}.txt")))?;
        let script = out.join(format!(".{}.ld", std::process::id()));
        fs::write(&script, linker_script(&exports))?;
        let linked = replace(&out.join(soname(major)), |new| {
            run(linker(major, release).arg(&script).arg(&archive).arg("-o").arg(new))
        });
        fs::remove_file(script)?;
        linked?;
    }
    let [.., newest] = MAJORS;
    replace(&out.join("libamdhip64.so"), |new| std::os::unix::fs::symlink(soname(newest), new))
}

/// `libamdhip64.so.MAJOR`.
pub fn soname(major: u32) -> String {
    format!("libamdhip64.so.{major}")
}

fn linker(major: u32, release: bool) -> Command {
    let mut cc = Command::new("cc");
    cc.arg("-shared").arg(format!("-Wl,-soname,{}", soname(major)));
    cc.arg("-Wl,--gc-sections,--as-needed,--no-undefined,--no-undefined-version,-z,relro");
    // One exported function calls another directly.
    cc.arg("-Wl,-Bsymbolic-functions");
    // The driver gives a process one runtime for life (K2), so dlclose must not unload ours.
    cc.arg("-Wl,-z,nodelete");
    // See hip/src/abi.rs.
    cc.args((major == 6).then_some("-Wl,--defsym=bellpull_hip_major=bellpull_hip_major_6"));
    cc.args(release.then_some("-Wl,--strip-debug"));
    cc
}

/// From lines of `name@version`, a script that keeps those symbols and hides all others.
fn linker_script(exports: &str) -> String {
    let mut nodes = BTreeMap::<&str, Vec<&str>>::new();
    for (name, node) in exports.lines().filter_map(|line| line.split_once('@')) {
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
