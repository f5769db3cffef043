//! What the PM4 back end for graphs sends is what tinygrad sends for the same two launches.

use super::facts::{Subjects, describe, hex, number, text, words};
use super::{PM4_HEADING, assert_listed, differences, page, record};
use crate::dist;
use kfd::uapi::KFD_IOC_QUEUE_TYPE_COMPUTE;
use serde_json::Value;
use std::collections::BTreeMap;
use std::process::Command;
use toolchain::{Hip, HipSource, Libraries, tinygrad};

const PROGRAM: &str = "tests/shipped/traces/pm4.hip";
const SCRIPT: &str = "tests/shipped/traces/pm4.py";

/// Where SET_SH_REG's offsets start (linux: nvd.h).
const SH_BASE: u64 = 0x2c00;
/// The registers that start an address, what it is of, and how far it is shifted (linux:
/// gc_11_0_0_offset.h).
const ADDRESSES: [(u64, &str, u32); 3] =
    [(0x2e0c, "code", 8), (0x2e10, "scratch", 8), (0x2e40, "kernarg", 0)];
const USER_DATA: std::ops::Range<u64> = 0x2e40..0x2e50;

struct Trace {
    records: Vec<Value>,
    facts: Subjects,
}

impl Trace {
    fn note_memory(&mut self, purpose: &str, address: u64) {
        let holds = |record: &&Value| {
            record["record"] == "allocate"
                && address.wrapping_sub(number(&record["address"])) < number(&record["size"])
        };
        let buffer =
            self.records.iter().rfind(holds).unwrap_or_else(|| panic!("{purpose} is nowhere"));
        self.facts.note_memory(purpose, buffer["flags"].as_u64());
    }

    fn note_registers(&mut self, mut registers: BTreeMap<u64, u64>) {
        self.facts.note("user SGPRs", registers.range(USER_DATA).count());
        for (first, purpose, shift) in ADDRESSES {
            let [low, high] =
                [first, first + 1].map(|register| registers.remove(&register).unwrap());
            self.note_memory(purpose, (high << 32 | low) << shift);
        }
        for (register, value) in
            registers.iter().filter(|(register, _)| !USER_DATA.contains(register))
        {
            self.facts.note(format!("register {register:#x}"), hex(*value));
        }
    }

    /// Notes each packet without its addresses and signal values, and their order.
    fn note_packets(&mut self, packets: &[Value]) {
        let (mut registers, mut order) = (BTreeMap::new(), Vec::new());
        for packet in packets {
            let (name, words) = (text(&packet["name"]), words(&packet["words"]));
            let address = |index: usize| words[index + 1] << 32 | words[index];
            let control = match name {
                "SET_REG" => {
                    registers.extend((SH_BASE + words[1]..).zip(words[2..].iter().copied()));
                    continue;
                }
                "INDIRECT_BUFFER" => {
                    self.note_memory("indirect buffer", address(1));
                    self.facts.note(name, describe("", &[words[0], words[3] >> 20]).trim());
                    continue;
                }
                "DISPATCH_DIRECT" => {
                    self.note_registers(registers.clone());
                    words
                }
                "ACQUIRE_MEM" => {
                    self.facts.note("range of ACQUIRE_MEM", describe("", &words[2..6]).trim());
                    [&words[..2], &words[6..]].concat()
                }
                // With a register for its target, it flushes HDP.
                "WAIT_REG_MEM" if words[1] & 0x10 == 0 => {
                    self.facts.note("HDP flush", "yes");
                    continue;
                }
                "WAIT_REG_MEM" => vec![words[0], words[1], words[5], words[6]],
                "RELEASE_MEM" => {
                    self.note_memory("signal", address(3));
                    words[..3].to_vec()
                }
                _ => words,
            };
            self.facts.note(name, describe("", &control).trim());
            order.push(name);
            // What follows tinygrad's signal wakes its host.
            if name == "RELEASE_MEM" {
                break;
            }
        }
        let parts = Vec::from_iter(order.split(|&name| name == "DISPATCH_DIRECT"));
        assert_eq!(parts.len(), 3, "there are not two dispatches in {order:?}");
        for (place, names) in ["before", "between", "after"].into_iter().zip(parts) {
            self.facts.note(format!("packets {place} the kernels"), names.join(" / "));
        }
    }
}

/// The facts of a program's PM4 queue, from the packet that is called `first`.
fn observe(gpu: &str, program: &Command, first: &str) -> Subjects {
    let lines = record(gpu, program);
    let records =
        Vec::from_iter(lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let is_pm4_queue = |record: &&Value| record["queue_type"] == KFD_IOC_QUEUE_TYPE_COMPUTE;
    let queue = records.iter().find(is_pm4_queue).expect("there is no PM4 queue").clone();
    let packets = records
        .iter()
        .filter(|record| record["record"] == "pm4" && record["queue"] == queue["queue"]);
    let packets = Vec::from_iter(packets.skip_while(|packet| packet["name"] != first).cloned());

    let mut trace = Trace { records, facts: Subjects::default() };
    trace.facts.note_queue("PM4", &queue);
    trace.note_packets(&packets);
    trace.facts
}

fn compare(gpu: &str) {
    let source = HipSource::new(PROGRAM).targets(&[gpu]).hip(Hip::V7);
    let mut ours = Libraries::native(dist::path("lib")).command(&source.program().unwrap());
    let ours = observe(gpu, ours.env("BELLPULL_GRAPH", "pm4"), "WAIT_REG_MEM");
    let mut theirs = tinygrad::command(SCRIPT).unwrap();
    let theirs = observe(gpu, theirs.arg(source.code_object().unwrap()), "INDIRECT_BUFFER");
    let page = page();
    assert_listed(differences(&theirs, &ours), page.split_once(PM4_HEADING).unwrap().1, gpu);
}

#[test]
#[ignore = "needs clang and tinygrad"]
fn gfx1100() {
    compare("gfx1100");
}

#[test]
#[ignore = "needs clang and tinygrad"]
fn gfx1201() {
    compare("gfx1201");
}
