//! Boils the simulator's record of a run down to what a runtime chose, free of addresses and timing.

use super::metadata::Kernels;
use kfd::uapi::*;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

/// For each subject, the values that were seen.
#[derive(Default)]
pub struct Facts {
    /// The runtimes should have the same values.
    pub exact: Subjects,
    /// AMD's values vary with timing, or serve features that we lack. Ours should be among them.
    pub repertoire: Subjects,
}

#[derive(Default)]
pub struct Subjects(pub BTreeMap<String, BTreeSet<String>>);

impl Subjects {
    pub fn note(&mut self, subject: impl ToString, value: impl ToString) {
        self.0.entry(subject.to_string()).or_default().insert(value.to_string());
    }

    pub fn note_memory(&mut self, purpose: &str, flags: Option<u64>) {
        for name in flags.map_or(vec!["no buffer".into()], flag_names) {
            self.note(format!("{purpose} memory"), name);
        }
    }

    /// The arguments with which a queue was created.
    pub fn note_queue(&mut self, kind: &str, record: &Value) {
        for (key, value) in record.as_object().unwrap() {
            match (key.strip_suffix("_flags"), &**key) {
                (Some(part), _) => self.note_memory(&format!("{kind} {part}"), value.as_u64()),
                (_, "record" | "gpu" | "queue" | "descriptor") => {}
                _ => self.note(format!("{kind} {key}"), value),
            }
        }
    }
}

const MEMORY_FLAGS: [(u32, &str); 14] = [
    (KFD_IOC_ALLOC_MEM_FLAGS_VRAM, "VRAM"),
    (KFD_IOC_ALLOC_MEM_FLAGS_GTT, "GTT"),
    (KFD_IOC_ALLOC_MEM_FLAGS_USERPTR, "USERPTR"),
    (KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL, "DOORBELL"),
    (KFD_IOC_ALLOC_MEM_FLAGS_MMIO_REMAP, "MMIO_REMAP"),
    (KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE, "WRITABLE"),
    (KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE, "EXECUTABLE"),
    (KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC, "PUBLIC"),
    (KFD_IOC_ALLOC_MEM_FLAGS_NO_SUBSTITUTE, "NO_SUBSTITUTE"),
    (KFD_IOC_ALLOC_MEM_FLAGS_AQL_QUEUE_MEM, "AQL_QUEUE_MEM"),
    (KFD_IOC_ALLOC_MEM_FLAGS_COHERENT, "COHERENT"),
    (KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED, "UNCACHED"),
    (KFD_IOC_ALLOC_MEM_FLAGS_EXT_COHERENT, "EXT_COHERENT"),
    (KFD_IOC_ALLOC_MEM_FLAGS_CONTIGUOUS, "CONTIGUOUS"),
];

/// The 64-bit fields of `amd_queue_t` that hold addresses or names: ring, doorbell signal, id and
/// inactive signal (ROCr: amd_hsa_queue.h).
const DESCRIPTOR_HANDLES: [usize; 4] = [8, 16, 32, 192];

/// The kernels of traced.hip that are given one kind of memory each.
const MEMORY_KERNELS: [(&str, &str); 4] = [
    ("on_device_memory", "hipMalloc"),
    ("on_pinned_memory", "hipHostMalloc"),
    ("on_coherent_memory", "coherent hipHostMalloc"),
    ("on_noncoherent_memory", "non-coherent hipHostMalloc"),
];

/// Reads one run's records in order.
struct Reader<'a> {
    facts: &'a mut Facts,
    build: &'a str,
    kernels: &'a Kernels,
    /// Newest last, as addresses are reused.
    buffers: Vec<(Range<u64>, u64)>,
    queues: HashMap<u64, Queue>,
}

#[derive(Default)]
struct Queue {
    last_packet: Value,
    scratch: Value,
    /// The program's kernels that no signal has yet covered.
    unsignalled: Vec<String>,
    /// The SDMA packets since the last signal, without the waits.
    submission: Vec<String>,
}

impl Facts {
    /// Adds a run of one `build` of a program, whose own kernels are `kernels`.
    pub fn add(&mut self, build: &str, kernels: &Kernels, trace: &str) {
        let (buffers, queues) = Default::default();
        let mut reader = Reader { facts: self, build, kernels, buffers, queues };
        trace.lines().for_each(|line| reader.read(serde_json::from_str(line).unwrap()));
    }
}

impl Reader<'_> {
    fn read(&mut self, record: Value) {
        match text(&record["record"]) {
            // Whether a wait ever sleeps is a matter of timing.
            "ioctl" if record["name"] == "AMDKFD_IOC_WAIT_EVENTS" => {}
            "ioctl" => self.note(text(&record["name"]).trim_start_matches("AMDKFD_IOC_"), "called"),
            "allocate" => self.allocate(&record),
            "create_queue" => self.create_queue(&record),
            "aql" => self.aql(record),
            "dispatch" => self.dispatch(&record),
            "pm4" => self.pm4(&record),
            "sdma" => self.sdma(&record),
            "scratch" => self.queue(&record).scratch = record.clone(),
            "hdp_flush" => self.note("HDP flush by the CPU", "yes"),
            _ => {}
        }
    }

    fn note(&mut self, subject: impl ToString, value: impl ToString) {
        self.facts.exact.note(subject, value);
    }

    fn queue(&mut self, record: &Value) -> &mut Queue {
        self.queues.entry(number(&record["queue"])).or_default()
    }

    fn flags_at(&self, address: u64) -> Option<u64> {
        self.buffers.iter().rfind(|(range, _)| range.contains(&address)).map(|&(_, flags)| flags)
    }

    fn note_memory(&mut self, purpose: &str, flags: Option<u64>) {
        self.facts.exact.note_memory(purpose, flags);
    }

    fn allocate(&mut self, record: &Value) {
        let [address, size, flags] = ["address", "size", "flags"].map(|key| number(&record[key]));
        self.buffers.push((address..address + size, flags));
        let names = flag_names(flags).join("+").replace("USERPTR", "GTT");
        self.facts.repertoire.note("any allocation", names);
    }

    fn create_queue(&mut self, record: &Value) {
        let descriptor = words(&record["descriptor"]);
        let kind = if descriptor.is_empty() { "SDMA" } else { "AQL" };
        *self.queue(record) = Queue::default();
        self.facts.exact.note_queue(kind, record);
        for (offset, pair) in (0..).step_by(8).zip(descriptor.chunks(2)) {
            if DESCRIPTOR_HANDLES.contains(&offset) {
                self.note(
                    format!("amd_queue_t @{offset}"),
                    if pair == [0, 0] { "0" } else { "set" },
                );
            } else {
                self.note(format!("amd_queue_t @{offset}"), hex(pair[0]));
                self.note(format!("amd_queue_t @{}", offset + 4), hex(pair[1]));
            }
        }
    }

    fn aql(&mut self, packet: Value) {
        let (kind, signal) = (text(&packet["kind"]), number(&packet["signal"]));
        self.facts.repertoire.note(format!("any {kind} header"), hex(number(&packet["header"])));
        if signal != 0 {
            self.note_memory("signal", self.flags_at(signal));
        }
        if kind != "dispatch" {
            self.note_release(&packet);
        }
        let queue = self.queue(&packet);
        queue.last_packet = packet;
    }

    /// The first signal after a kernel is how others learn that its results can be read.
    fn note_release(&mut self, packet: &Value) {
        if packet["signal"] != 0 {
            for kernel in std::mem::take(&mut self.queue(packet).unsignalled) {
                self.note(format!("release after {kernel}"), &packet["release"]);
            }
        }
    }

    fn dispatch(&mut self, launch: &Value) {
        let kernel = text(&launch["kernel"]);
        let packet = self.queue(launch).last_packet.clone();
        if self.kernels.contains_key(kernel) {
            self.queue(launch).unsignalled.push(kernel.into());
            self.note(format!("header of {kernel}"), hex(number(&packet["header"])));
            for key in ["grid", "workgroup", "lds_bytes", "private_bytes"] {
                self.note(format!("{key} of {kernel}, {}", self.build), &launch[key]);
            }
            self.note_memory("kernarg", launch["kernarg_flags"].as_u64());
            self.arguments(kernel, &words(&launch["kernarg"]));
        }
        if kernel == "with_scratch" {
            let scratch = self.queue(launch).scratch.clone();
            let [_, high, bytes, format] = words(&scratch["descriptor"])[..] else { panic!() };
            let (tmpring, lane_bytes) = (number(&scratch["tmpring"]), &scratch["lane_bytes"]);
            let fields = format!("{tmpring:#x} {:#x} {bytes} {format:#x} {lane_bytes}", high >> 16);
            self.note(format!("scratch fields, {}", self.build), fields);
            self.note_memory("scratch", self.flags_at(number(&scratch["base"])));
        }
        self.note_release(&packet);
    }

    /// Bytes that no argument declares hold whatever was there before.
    fn arguments(&mut self, kernel: &str, bytes: &[u64]) {
        for argument in &self.kernels[kernel] {
            let bytes = &bytes[argument.offset..][..argument.size];
            let value = bytes.iter().rfold(0, |value, byte| value << 8 | byte);
            let (kind, flags) = (&argument.kind, self.flags_at(value));
            if !kind.starts_with("hidden_") {
                if let Some((_, purpose)) = MEMORY_KERNELS.iter().find(|(name, _)| *name == kernel)
                {
                    self.note_memory(purpose, flags);
                }
            } else if flags.is_some() {
                self.note_memory(kind, flags);
            } else if kind != "hidden_none" {
                self.note(format!("{kind} of {kernel}, {}", self.build), hex(value));
            }
        }
    }

    fn pm4(&mut self, packet: &Value) {
        let (name, mut words) = (text(&packet["name"]), words(&packet["words"]));
        if name == "ACQUIRE_MEM" {
            // Its range, in units of 256 bytes, is that of the code just loaded.
            let range = Vec::from_iter(words.drain(2..6));
            let flags = self.flags_at(range[2] << 8 | range[3] << 40);
            self.note("memory of loaded code", flag_names(flags.unwrap_or(0)).join("+"));
        }
        self.note("PM4 packets", describe(name, &words));
    }

    fn sdma(&mut self, packet: &Value) {
        let (name, words) = (text(&packet["name"]), words(&packet["words"]));
        // The words that hold no address, size or value (ROCr: sdma_registers.h).
        let control = match name {
            "POLL" => vec![words[0], words[4], words[5]],
            "GCR" => vec![words[0], words[2] >> 16, words[3] & 7],
            "COPY_LINEAR" => vec![words[0], words[2]],
            "HDP_FLUSH" => words,
            _ => vec![words[0]],
        };
        let description = describe(name, &control);
        self.facts.repertoire.note("any SDMA packet", &description);
        let submission = &mut self.queue(packet).submission;
        match name {
            "FENCE" | "ATOMIC" if !submission.is_empty() => {
                submission.dedup();
                let order = std::mem::take(submission).join(" / ");
                self.note("SDMA copy", order);
                self.note("SDMA signal", name);
            }
            "POLL" | "NOP" | "FENCE" | "ATOMIC" | "TRAP" => {}
            _ => submission.push(description),
        }
    }
}

fn flag_names(flags: u64) -> Vec<String> {
    let name = |bit: u64| match MEMORY_FLAGS.iter().find(|(flag, _)| u64::from(*flag) == bit) {
        Some((_, name)) => name.to_string(),
        None => hex(bit),
    };
    (0..32).map(|shift| 1 << shift).filter(|bit| flags & bit != 0).map(name).collect()
}

pub fn describe(name: &str, words: &[u64]) -> String {
    words.iter().fold(name.into(), |text, word| format!("{text} {word:x}"))
}

pub fn hex(value: u64) -> String {
    if value == 0 { "0".into() } else { format!("{value:#x}") }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

pub fn words(value: &Value) -> Vec<u64> {
    value.as_array().unwrap().iter().map(number).collect()
}
