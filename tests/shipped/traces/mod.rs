//! What our runtime sends to the driver and the GPU is what AMD's sends, but for the differences
//! that docs/trace-comparison.md lists. That page is the list that this test reads.

mod facts;
mod metadata;
mod pm4;

use crate::dist;
use facts::{Facts, Subjects};
use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use toolchain::{Hip, HipSource, Libraries, Opt, workspace};

const PROGRAM: &str = "tests/programs/traced.hip";
const LIST: &str = "docs/trace-comparison.md";
/// The rows after this are about tinygrad.
const PM4_HEADING: &str = "## PM4 graphs";

/// The values of a subject that only one runtime has.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Difference {
    subject: String,
    only_theirs: String,
    only_ours: String,
}

/// The simulator's record of a program that prints "done".
fn record(machine: &str, program: &Command) -> String {
    let record = tempfile::NamedTempFile::new().unwrap();
    let options =
        ["sim", "--no-exec", "--gpu", machine, "--record", record.path().to_str().unwrap()];
    let mut command = dist::bellpull(&options, program);
    // Other tests judge each runtime by the simulator's rules, which set the exit status.
    let output = command.output().unwrap();
    assert_eq!(
        output.stdout,
        b"done\n",
        "{command:?}\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    fs::read_to_string(record).unwrap()
}

fn observe(libraries: &Libraries, gpu: &str) -> Facts {
    let source = HipSource::new(PROGRAM).targets(&GENERATIONS).hip(Hip::V7);
    // Unoptimised kernels ask for every hidden argument. Without PCIe atomics the runtimes signal
    // in other ways, and refuse such kernels.
    let runs = [
        ("v5", source.clone().opt(Opt::O0), gpu.to_owned()),
        ("v4", source, format!("{gpu}:no-atomics")),
    ];
    let mut facts = Facts::default();
    for (version, source, machine) in runs {
        let program =
            source.args([format!("-mcode-object-version={}", &version[1..])]).program().unwrap();

        let kernels = metadata::kernels(&program, gpu);
        facts.add(version, &kernels, &record(&machine, &libraries.command(&program)));
    }
    facts
}

fn differences(theirs: &Subjects, ours: &Subjects) -> Vec<Difference> {
    let only = |these: &Subjects, those: &Subjects, subject: &str| {
        let [these, those] = [these, those].map(|s| s.0.get(subject).cloned().unwrap_or_default());
        Vec::from_iter(these.difference(&those).cloned()).join(", ")
    };
    let difference = move |subject: &String| Difference {
        subject: subject.clone(),
        only_theirs: only(theirs, ours, subject),
        only_ours: only(ours, theirs, subject),
    };
    let all = theirs.0.keys().chain(ours.0.keys()).map(difference);
    all.filter(|found| !found.only_theirs.is_empty() || !found.only_ours.is_empty()).collect()
}

fn page() -> String {
    fs::read_to_string(workspace().join(LIST)).unwrap()
}

/// The rows of five cells: subjects, GPUs, the other runtime's values, ours, and the reason.
fn listed(tables: &str, gpu: &str) -> BTreeSet<Difference> {
    let mut listed = BTreeSet::new();
    for line in tables.lines().filter(|line| line.starts_with("| `")) {
        let cells = Vec::from_iter(line.split('|').map(|cell| cell.trim().replace('`', "")));
        let [_, subjects, gpus, theirs, ours, reason, _] = &cells[..] else { continue };
        assert!(!reason.is_empty(), "{subjects} has no reason");
        if gpus == "all" || gpus.split(", ").any(|named| named == gpu) {
            listed.extend(subjects.split("; ").map(|subject| Difference {
                subject: subject.into(),
                only_theirs: theirs.clone(),
                only_ours: ours.clone(),
            }));
        }
    }
    listed
}

fn compare(gpu: &str) {
    let amds = observe(&Hip::V7.amd_runtime().unwrap(), gpu);
    let ours = observe(&Libraries::native(dist::path("lib")), gpu);
    for subject in [
        "header of after_wait",
        "SDMA copy",
        "PM4 packets",
        "scratch memory",
        "hidden_block_count_z of with_shape, v5",
    ] {
        assert!(amds.exact.0.contains_key(subject), "the trace says nothing of {subject}");
    }

    let novel = differences(&amds.repertoire, &ours.repertoire);
    let novel = novel.into_iter().filter(|found| !found.only_ours.is_empty());
    let novel = novel.map(|found| Difference { only_theirs: String::new(), ..found });
    let found = differences(&amds.exact, &ours.exact).into_iter().chain(novel).collect();
    assert_listed(found, page().split_once(PM4_HEADING).unwrap().0, gpu);
}

fn assert_listed(found: Vec<Difference>, tables: &str, gpu: &str) {
    let (found, listed) = (BTreeSet::from_iter(found), listed(tables, gpu));
    let rows = |differences: BTreeSet<&Difference>| -> String {
        let row = |d: &Difference| {
            format!("| `{}` | {gpu} | {} | {} |\n", d.subject, d.only_theirs, d.only_ours)
        };
        differences.into_iter().map(row).collect()
    };
    assert!(
        found == listed,
        "Change the runtime, or list these in {LIST} with the source that shows them safe:\n{}\n\
         These are listed but did not occur:\n{}",
        rows(found.difference(&listed).collect()),
        rows(listed.difference(&found).collect()),
    );
}

macro_rules! generations {
    ($($gpu:ident)*) => {
        const GENERATIONS: [&str; 7] = [$(stringify!($gpu)),*];
        $(
            #[test]
            #[ignore = "needs clang and AMD's runtimes"]
            fn $gpu() {
                compare(stringify!($gpu));
            }
        )*
    };
}

generations!(gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1151 gfx1201);
