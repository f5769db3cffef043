//! `cargo xtask mutants`: removes each fence, flush and barrier bit of the runtime in turn, to show
//! that a test notices. All the removals go into one copy of the source, behind a switch, so that
//! it is compiled once.

use crate::cargo;
use anyhow::{Context, Result, ensure};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use toolchain::{Run, time_limited, workspace};

/// Lists, one to a table row, the removals that no test can see.
const DOCUMENT: &str = "docs/testing.md";
const SECONDS_FOR_A_RUN: u32 = 120;

const SWITCH: &str = r#"
extern crate std;
fn mutant() -> usize {
    static NUMBER: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::env::var("MUTANT").unwrap().parse().unwrap());
    *NUMBER
}
"#;

/// A way to weaken an expression: its name, and the new expression, in which `$` is the old.
type Removal = (&'static str, &'static str);

const BARRIER: Removal = ("barrier bit", "Fences { barrier: false, ..$ }");
const ACQUIRE: Removal = ("acquire", "Fences { acquire: amdgpu_pm4::aql::Scope::None, ..$ }");
const RELEASE: Removal = ("release", "Fences { release: amdgpu_pm4::aql::Scope::None, ..$ }");
const HEADER: &[Removal] = &[BARRIER, ACQUIRE, RELEASE];
const CALL: &[Removal] = &[("all", "()")];

/// What it is; its file in rt-core/src; some text before it; the expression; and its removals.
type Site = (&'static str, &'static str, &'static str, &'static str, &'static [Removal]);

const RING: &str = "queue/ring.rs";
const MARKERS: &str = "queue/ring/markers.rs";
const BATCH: &str = "queue/ring/batch.rs";
const PM4: &str = "queue/pm4.rs";
const NEXT_ACQUIRES: &str = "self.acquire_from_system()";
const ONLY_BARRIER: &str = "Fences::ORDERED";
const TO_AGENT: &[Removal] = &[("system scope", "Scope::Agent")];

#[rustfmt::skip]
const SITES: &[Site] = &[
    ("kernel", "stream/launch.rs", "", "state.ring.kernel_fences()", HEADER),
    ("a queue's first kernel", RING, "fn new(", "Scope::System", TO_AGENT),
    ("gfx12 kernel", RING, "", "device.generation().kernel_acquire", TO_AGENT),
    ("acquire of a copy from the host", "stream/launch.rs", "", "state.ring.acquire_from_system()", CALL),
    ("acquire of a steady copy from the host", "stream/steady.rs", "", "queue.ring.acquire_from_system()", CALL),
    ("marker", MARKERS, "fn push_marker(", "RELEASE", &[BARRIER, RELEASE]),
    ("acquire after a marker", MARKERS, "fn push_marker(", NEXT_ACQUIRES, CALL),
    ("wait", MARKERS, "fn push_wait(", ONLY_BARRIER, &[BARRIER]),
    ("acquire after a wait", MARKERS, "fn push_wait(", NEXT_ACQUIRES, CALL),
    ("pause", MARKERS, "fn push_pause", "Fences::SYSTEM", HEADER),
    ("resumption", MARKERS, "fn push_pause", ONLY_BARRIER, &[BARRIER]),
    ("acquire after a resumption", MARKERS, "fn push_barrier", NEXT_ACQUIRES, CALL),
    ("start of a cooperative launch", "stream/cooperative.rs", "", ONLY_BARRIER, &[BARRIER]),
    ("end of a cooperative launch", "stream/cooperative.rs", "", "Fences::SYSTEM", HEADER),
    ("marker before a value write", "stream/value.rs", "fn write_mapped", "self.tail()", &[("all", "Ok(None)")]),
    ("marker before a code invalidation", "stream/builtin.rs", "fn invalidate_code", "self.tail()", &[("all", "Ok(None)")]),
    ("code invalidation", "stream/builtin.rs", "fn invalidate_code", "Fences::SYSTEM", HEADER),
    ("invalidation of a module", "module/mod.rs", "", "stream.invalidate_code(base, contents.len())?", CALL),
    ("invalidation of the built-in kernels", "module/builtin.rs", "", "stream.invalidate_code(base, contents.len())?", CALL),
    ("SDMA's HDP flush", "queue/sdma.rs", "", "words.extend(sdma::HDP_FLUSH)", CALL),
    ("SDMA's GCR invalidation", "queue/sdma.rs", "", "words.extend(sdma::Gcr::INVALIDATE.encode()?)", CALL),
    ("SDMA's GCR write-back", "queue/sdma.rs", "", "words.extend(sdma::Gcr::WRITE_BACK.encode()?)", CALL),
    ("graph kernel", "graph/layout.rs", "", "Fences { barrier: order != Order::Follows, acquire, ..Fences::AGENT }", HEADER),
    ("acquire of a graph's copy from the host", "graph/layout.rs", "", "dispatch.reads_host", &[("all", "false")]),
    ("acquire of a piece of a graph", BATCH, "", "own.acquire.max(self.kernel_fences().acquire)", &[("all", "own.acquire")]),
    ("handover to PM4", BATCH, "fn handover_start", "Fences::SYSTEM", HEADER),
    ("PM4's flush between waves", "graph/commands.rs", "", "order == Order::Leads", &[("all", "false")]),
    ("PM4's acquire between waves", "graph/commands.rs", "", "scope != Scope::None", &[("all", "false")]),
    ("PM4's first acquire", PM4, "", "words.extend(acquire(family, Scope::System).iter().copied())", CALL),
    ("PM4's last flush", PM4, "", "words.extend(Event::CS_PARTIAL_FLUSH.encode()?)", CALL),
    ("PM4's write-back", PM4, "fn release", "ReleaseMem::write_back(family)", &[("all", "0")]),
];

pub fn run() -> Result<()> {
    let copy = copy_workspace()?;
    let names = mutate(&copy.join("rt-core/src"))?;
    let tests = build(&copy)?;
    let passes = |number: usize| -> Result<bool> {
        let mut command = Command::new(&tests);
        command.arg("coherence::").env("MUTANT", number.to_string());
        let status = time_limited(SECONDS_FOR_A_RUN, &command).output()?.status;
        ensure!(status.code() != Some(124), "the tests of mutant {number} ran out of time");
        Ok(status.success())
    };
    ensure!(passes(0)?, "the tests fail with nothing removed");

    let document = fs::read_to_string(workspace().join(DOCUMENT))?;
    let mut surprises = Vec::new();
    for (number, name) in (1..).zip(&names) {
        let unseen = passes(number)?;
        println!("{} {name}", if unseen { "unseen" } else { "caught" });
        if unseen != document.contains(&format!("`{name}`")) {
            surprises.push(name);
        }
    }
    ensure!(surprises.is_empty(), "{DOCUMENT} is wrong about {surprises:#?}");
    Ok(())
}

/// A workspace whose rt-core is a copy, and whose other folders are links.
fn copy_workspace() -> Result<PathBuf> {
    let copy = workspace().join("target/mutants");
    if copy.exists() {
        fs::remove_dir_all(&copy)?;
    }
    fs::create_dir_all(&copy)?;
    for entry in fs::read_dir(workspace())? {
        let entry = entry?;
        match entry.file_name().to_str() {
            Some("target" | ".git") => {}
            Some("rt-core") => Command::new("cp").arg("-R").arg(entry.path()).arg(&copy).run()?,
            _ => symlink(entry.path(), copy.join(entry.file_name()))?,
        }
    }
    Ok(copy)
}

/// Where a site's expression starts in the text of its file. It must be in the landmark's function,
/// or with no landmark be the only one, so that it cannot come to mean another.
fn locate(&(title, file, landmark, old, _): &Site, text: &str) -> Result<usize> {
    let missing = || format!("{file} no longer has {old:?} after {landmark:?} ({title})");
    let from = text.find(landmark).with_context(missing)?;
    let start = from + text[from..].find(old).with_context(missing)?;
    let is_certain = match landmark {
        "" => text.matches(old).count() == 1,
        _ => !text[from + 1..start].contains(" fn "),
    };
    ensure!(is_certain, "{old:?} in {file} may not be the one that is meant ({title})");
    Ok(start)
}

/// Puts every removal behind the switch, and gives their names. They are numbered from 1.
fn mutate(source: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for site @ &(title, file, _, old, removals) in SITES {
        let path = source.join(file);
        let mut text = fs::read_to_string(&path)?;
        let start = locate(site, &text)?;
        let mut arms = String::new();
        for &(part, new) in removals {
            names.push(if part == "all" { title.to_owned() } else { format!("{title}: {part}") });
            arms += &format!("{} => {}, ", names.len(), new.replace('$', old));
        }
        let switched =
            format!("core::convert::identity(match crate::mutant() {{ {arms}_ => {old} }})");
        text.replace_range(start..start + old.len(), &switched);
        let import = "\n#[allow(unused)]\nuse amdgpu_pm4::aql::*;\n";
        fs::write(path, if text.ends_with(import) { text } else { text + import })?;
    }
    let root = source.join("lib.rs");
    fs::write(&root, fs::read_to_string(&root)? + SWITCH)?;
    Ok(names)
}

/// Builds the runtime's tests, and gives their path. The other crates' builds are shared with the
/// real workspace; a profile of its own keeps the copy's build apart.
fn build(copy: &Path) -> Result<PathBuf> {
    let mut cargo = cargo();
    cargo.current_dir(copy).env("CARGO_TARGET_DIR", workspace().join("target"));
    cargo.args(["test", "--package=bellpull-core", "--test=runtime", "--no-run"]);
    cargo.args([
        "--config=profile.dev.package.bellpull-core.debug=false",
        "--message-format=json-render-diagnostics",
    ]);
    let messages = String::from_utf8(cargo.stderr(Stdio::inherit()).output()?.stdout)?;
    let path =
        messages.rsplit_once(r#""executable":""#).and_then(|(_, rest)| rest.split('"').next());
    Ok(path.context("the mutants do not compile")?.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dist::system_tool;

    #[test]
    fn every_site_is_in_the_code_and_every_excuse_has_a_site() -> Result<()> {
        let copy = tempfile::tempdir()?;
        system_tool("cp").arg("-R").arg(workspace().join("rt-core/src")).arg(copy.path()).run()?;
        let names = mutate(&copy.path().join("src"))?;

        let document = fs::read_to_string(workspace().join(DOCUMENT))?;
        let rows = document.lines().skip_while(|line| !line.starts_with("| Removed |")).skip(2);
        let cells = rows.map_while(|row| row.split('|').nth(1));
        let excused: Vec<_> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
        assert!(!excused.is_empty());
        assert_eq!(excused.into_iter().find(|&one| !names.iter().any(|name| name == one)), None);
        Ok(())
    }
}
