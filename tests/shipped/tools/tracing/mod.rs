//! `bellpull run --trace` and `--packets`, against the format and the simulator's own record.

mod format;

use crate::dist;
use format::{Slice, Trace, nanos};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use tempfile::TempDir;
use toolchain::{Hip, HipSource, wrapped};

const STORE: &str = "_Z5storePii";
const HOSTILE: &str = "a\"b\\c\n\x1b[2J},{\"é\u{2028}";

fn scene(name: &str) -> Command {
    let source = HipSource::new("tests/behaviours/tracing.hip").hip(Hip::V7);
    let mut command = Command::new(source.args(["-Xarch_host", "-O0"]).program().unwrap());
    command.arg(name);
    command
}

/// A finished run, whose files are in a folder of its own.
struct Run {
    folder: TempDir,
    status: ExitStatus,
    out: String,
    errors: String,
}

impl Run {
    /// Under `bellpull sim SIM -- bellpull run --trace trace.json RUN`.
    fn traced(sim: &[&str], run: &[&str], program: &Command) -> Self {
        let mut bellpull = Command::new(dist::path("bin/bellpull"));
        bellpull.args(["run", "--trace", "trace.json"]).args(run).arg("--");
        Self::of(dist::bellpull(&[&["sim"], sim].concat(), &wrapped(bellpull, program)))
    }

    fn of(mut command: Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let output = command.current_dir(&folder).output().unwrap();
        let [out, errors] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        Self { folder, status: output.status, out, errors }
    }

    fn passed(self) -> Self {
        assert!(
            self.status.success() && self.out.ends_with(": ok\n"),
            "{}{}",
            self.out,
            self.errors
        );
        self
    }

    fn trace(&self) -> Trace {
        Trace::read(&self.folder.path().join("trace.json"))
    }

    fn lines(&self, file: &str) -> Vec<String> {
        let text = std::fs::read_to_string(self.folder.path().join(file)).unwrap();
        text.lines().map(String::from).collect()
    }

    /// The simulator's records of one kind.
    fn records(&self, kind: &str) -> Vec<Value> {
        let all = self.lines("record").into_iter().map(|line| serde_json::from_str(&line).unwrap());
        all.filter(|record: &Value| record["record"] == kind).collect()
    }

    /// The count in the summary's row for a name.
    fn summed(&self, name: &str) -> Option<usize> {
        let row = self.errors.lines().find(|line| line.ends_with(&format!("  {name}")))?;
        row.split_whitespace().next()?.parse().ok()
    }
}

fn every_engine(sim: &[&str], backend: &str) -> Run {
    let mut program = scene("uses_every_engine");
    program.env("BELLPULL_GRAPH", backend);
    Run::traced(&[sim, &["--record", "record"]].concat(), &["--packets", "packets"], &program)
        .passed()
}

/// A kernel's escaped name, threads and block, as the simulator has them.
fn as_dispatch(slice: &Slice) -> String {
    let size = |key: &str, axis: usize| slice.arguments[key][axis].as_u64().unwrap();
    let threads = [0, 1, 2].map(|axis| size("grid", axis) * size("block", axis));
    json!([slice.name.escape_debug().to_string(), threads, slice.arguments["block"]]).to_string()
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn a_trace_shows_what_the_simulator_ran() {
    for sim in [&[][..], &["--harsh", "1"], &["--virtual-time"]] {
        let run = every_engine(sim, "aql");
        let (trace, dispatches) = (run.trace(), run.records("dispatch"));
        assert_eq!(trace.on("AQL").len(), dispatches.len());

        // Each of the simulator's queues ran what one track shows, in its order.
        let mut ran = BTreeMap::<_, Vec<_>>::new();
        for dispatch in &dispatches {
            let name = dispatch["kernel"].as_str().unwrap();
            if ["count", STORE, &HOSTILE.escape_debug().to_string()].contains(&name) {
                let kernel = json!([name, dispatch["grid"], dispatch["workgroup"]]);
                ran.entry(dispatch["queue"].to_string()).or_default().push(kernel.to_string());
            }
        }
        let mut shown = BTreeMap::<_, Vec<_>>::new();
        for slice in trace.of("kernel") {
            let queue = trace.titles[&slice.track].split(", lane").next().unwrap().to_owned();
            shown.entry(queue).or_default().push(as_dispatch(slice));
        }
        assert_eq!(BTreeSet::from_iter(shown.values()), BTreeSet::from_iter(ran.values()));
        assert_eq!(trace.of("kernel").len(), 10);

        let [upload] = trace.on("SDMA")[..] else { panic!("{trace:?}") };
        let copies = run.records("sdma").into_iter().filter(|packet| packet["words"][0] == 1);
        let copied: u64 = copies.map(|packet| packet["words"][1].as_u64().unwrap() + 1).sum();
        assert_eq!(
            (&*upload.name, &upload.arguments["bytes"]),
            ("copy host to device", &json!(copied))
        );
        assert_eq!(trace.named("copy device to host")[0].arguments["bytes"], 24);

        // Each piece of work has an arrow from the call that made it.
        assert_eq!(trace.arrows.len(), trace.slices.len() - trace.of("hip").len());
        for [call, work] in trace.arrows.iter().filter(|[_, work]| work.category == "kernel") {
            let launched = call.name == "hipLaunchKernel" && call.arguments["kernel"] == work.name;
            assert!(launched || call.name == "hipGraphLaunch", "{call:?} made {work:?}");
        }
        let threads =
            BTreeSet::from_iter(trace.named("hipLaunchKernel").into_iter().map(|call| call.track));
        assert_eq!(threads.len(), 2);
        assert!(trace.holds.is_empty());
        let refused = json!({"arguments": "deviceId=-1", "result": "hipErrorInvalidDevice"});
        assert_eq!(trace.named("hipSetDevice")[0].arguments, refused);

        let counts = ["count", STORE, "hipLaunchKernel"].map(|name| run.summed(name));
        assert_eq!(counts[..2], [Some(4), Some(5)], "{}", run.errors);
        assert!(counts[2].is_none_or(|launches| launches == 7));
        assert_eq!(run.summed(&HOSTILE.escape_debug().to_string()), Some(1));
        assert!(!run.errors.contains('\x1b'));
    }
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn gpu_times_agree_with_events_and_lie_within_the_calls() {
    let run = every_engine(&["--virtual-time"], "aql");
    let trace = run.trace();
    let (kernel, wait) = (trace.named("count")[0], trace.named("hipDeviceSynchronize")[0]);
    let between_events = run.out.lines().find_map(|line| line.strip_prefix("elapsed=")).unwrap();
    let between_events = nanos(&between_events.parse().unwrap());
    // The events also span the loading of the kernel's code.
    let since_record = kernel.end - trace.named("hipEventRecord")[0].start;
    assert!(
        kernel.end - kernel.start <= between_events
            && between_events.abs_diff(since_record) < 20_000
    );
    // Only the pairing of the clocks can place a kernel that waited for another queue's.
    let follower = trace.named(HOSTILE)[0];
    assert!(follower.track != kernel.track && follower.start.abs_diff(kernel.end) < 20_000);
    assert!(wait.start < kernel.end && wait.end - kernel.end < 100_000, "{kernel:?} {wait:?}");
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn the_packet_log_decodes_all_that_the_simulator_was_sent() {
    let run = every_engine(&[], "pm4");
    let log = run.lines("packets");
    let packets = |places: &[&str]| {
        let lines = log.iter().map(|line| line.split_once(": ").unwrap());
        let lines = lines.filter(|(place, _)| places.iter().any(|part| place.contains(part)));
        Vec::from_iter(lines.map(|(_, packet)| packet))
    };
    let (pm4, sdma) = (packets(&["PM4 queue", " in 0x"]), packets(&["SDMA queue"]));
    let aql = packets(&["AQL queue 0 at", "AQL queue 1 at", "AQL queue 2 at"]);
    assert_eq!(aql.len() + pm4.len() + sdma.len(), log.len());
    assert!(log.iter().all(|line| !line.contains('\x1b')));

    let sent = run.records("aql");
    assert_eq!(aql.len(), sent.len());
    for packet in sent {
        let scope = |key: &str| ["none", "agent", "system"][packet[key].as_u64().unwrap() as usize];
        let ending = format!(
            "barrier: {}, acquire: {}, release: {}, signal: {:#x} }}",
            packet["barrier"],
            scope("acquire"),
            scope("release"),
            packet["signal"].as_u64().unwrap()
        );
        let place = format!(" at {}: ", packet["index"]);
        assert!(
            log.iter().any(|line| line.contains(&place) && line.ends_with(&ending)),
            "{packet}"
        );
    }
    let count = r#"KernelDispatch { name: "count", grid: [128, 3, 1], workgroup: [64, 1, 1], group_bytes: 128,"#;
    assert!(aql.iter().any(|packet| packet.starts_with(count)));

    let starts =
        |packets: &[&str], name| packets.iter().filter(|text| text.starts_with(name)).count();
    assert_eq!(pm4.len(), run.records("pm4").len());
    assert_eq!((starts(&pm4, "IndirectBuffer {"), starts(&pm4, "DispatchDirect {")), (1, 3));
    assert_eq!(sdma.len(), run.records("sdma").len());
    assert!(
        sdma.iter()
            .any(|text| text.starts_with("CopyLinear {") && text.ends_with("bytes: 1048576 }"))
    );
    assert_eq!(Vec::from_iter(run.trace().on("PM4").iter().map(|slice| &slice.name)), ["graph"]);
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn held_work_shows_how_long_it_waited() {
    let policy = ["--scheduler", "priority:window=1"];
    let run = Run::traced(&["--virtual-time"], &policy, &scene("queues_long_kernels")).passed();
    let trace = run.trace();
    let kernels = trace.named("count");
    for (index, kernel) in kernels.iter().enumerate().skip(1) {
        let held = trace.holds[&kernel.arguments["work"].as_u64().unwrap()];
        assert_eq!(held, nanos(&kernel.arguments["held_us"]));
        assert!(held > (index as u64 - 1) * (kernel.end - kernel.start));
    }
    assert!(kernels.len() == 8 && run.errors.contains("Mean held"));
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn after_a_fault_the_trace_names_the_kernel() {
    let run = Run::traced(&[], &[], &scene("faults_and_aborts"));
    assert_eq!(run.status.signal(), Some(libc::SIGABRT), "{}", run.errors);
    let trace = run.trace();
    assert_eq!(trace.named(STORE).len(), 1);
    assert_eq!(
        trace.named("hipDeviceSynchronize")[0].arguments["result"],
        "hipErrorIllegalAddress"
    );
    let unfinished = trace.events.iter().filter(|event| event["cat"] == "unfinished");
    assert_eq!(Vec::from_iter(unfinished.map(|event| &event["name"])), ["count"]);
    assert!(run.errors.contains("Never finished\n        1  count\n"), "{}", run.errors);
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn a_killed_program_leaves_a_whole_trace_even_without_the_command() {
    let mut program = scene("is_killed");
    let run = Run::of(dist::simulated(&[], program.env("BELLPULL_TRACE", "trace.json")));
    assert!(!run.status.success());
    let trace = run.trace();
    assert_eq!(trace.named(STORE).len(), 1);
    assert_eq!(trace.of("hip").last().unwrap().arguments["kernel"], "_Z10spin_untilPKi");
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn every_process_adds_to_the_one_trace() {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#""$0" works && "$0" has_children"#]).arg(scene("").get_program());
    let trace = Run::traced(&[], &[], &shell).passed().trace();
    let mut kernels = BTreeMap::<_, u32>::new();
    trace.named(STORE).iter().for_each(|slice| *kernels.entry(slice.track[0]).or_default() += 1);
    let mut counts = Vec::from_iter(kernels.into_values());
    counts.sort();
    assert_eq!(counts, [1, 1, 1, 2]);
    assert!(trace.arrows.iter().all(|[call, work]| call.track[0] == work.track[0]));
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn a_program_can_pause_its_trace() {
    let grids = |options| {
        let trace = Run::traced(&[], options, &scene("pauses")).passed().trace();
        assert_eq!(trace.named("hipLaunchKernel").len(), trace.of("kernel").len());
        Vec::from_iter(trace.of("kernel").iter().map(|slice| slice.arguments["grid"][0].clone()))
    };
    assert_eq!(grids(&[]), [1, 2]);
    assert_eq!(grids(&["--trace-paused"]), [2]);
    Run::of(dist::simulated(&[], &scene("has_no_trace_to_pause"))).passed();
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn a_long_trace_takes_no_more_memory() {
    let run = Run::traced(&["--no-exec"], &[], &scene("goes_on_and_on")).passed();
    assert_eq!(run.summed("count"), Some(20_000));
    assert!(run.folder.path().join("trace.json").metadata().unwrap().len() > 8 << 20);
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn a_trace_that_cannot_be_written_does_not_stop_the_program() {
    // A file that may not grow stands for a full disk.
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"trap '' XFSZ; ulimit -f 20; exec "$0" uses_every_engine"#]);
    let run = Run::traced(&[], &[], shell.arg(scene("").get_program())).passed();
    assert_eq!(
        run.errors.matches("the trace stops here: cannot write").count(),
        1,
        "{}",
        run.errors
    );
    let text = run.lines("trace.json").concat();
    assert!(serde_json::from_str::<Value>(&text).unwrap()["traceEvents"][10].is_object());
}
