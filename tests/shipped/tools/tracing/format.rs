//! Reads a trace, and holds it to Chrome's Trace Event Format and to what Perfetto needs beyond that.

use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// A process and a thread.
pub type Track = [u64; 2];

/// An event that has a duration. Times are in nanoseconds.
#[derive(Clone, Debug)]
pub struct Slice {
    pub category: String,
    pub name: String,
    pub track: Track,
    pub start: u64,
    pub end: u64,
    pub arguments: Value,
}

#[derive(Debug, Default)]
pub struct Trace {
    pub events: Vec<Value>,
    /// In the order of their starts.
    pub slices: Vec<Slice>,
    pub titles: BTreeMap<Track, String>,
    /// The call at the start of each, and the work at its end.
    pub arrows: Vec<[Slice; 2]>,
    /// How long each piece of work was held, by its id.
    pub holds: BTreeMap<u64, u64>,
}

pub fn nanos(micros: &Value) -> u64 {
    (micros.as_f64().filter(|&micros| micros >= 0.0).unwrap() * 1e3).round() as u64
}

fn track(event: &Value) -> Track {
    ["pid", "tid"].map(|key| event[key].as_u64().unwrap())
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

impl Trace {
    pub fn read(path: &Path) -> Self {
        let bytes = std::fs::read(path).unwrap();
        assert!(bytes.iter().all(|byte| *byte == b'\n' || (b' '..=b'~').contains(byte)));
        let mut whole: Value = serde_json::from_slice(&bytes).unwrap();
        let events = serde_json::from_value(whole["traceEvents"].take()).unwrap();
        let mut trace = Self { events, ..Self::default() };

        let (mut processes, mut pairs) =
            (BTreeSet::new(), BTreeMap::<_, [Option<&Value>; 2]>::new());
        for event in &trace.events {
            let [phase, category, name] = ["ph", "cat", "name"].map(|key| text(&event[key]));
            let (track, start) = (track(event), nanos(&event["ts"]));
            match (&*phase, &*name) {
                ("M", "process_name") => assert!(processes.insert(track[0])),
                ("M", "thread_name") => {
                    _ = trace.titles.insert(track, text(&event["args"]["name"]))
                }
                ("X", _) => {
                    let (end, arguments) = (start + nanos(&event["dur"]), event["args"].clone());
                    trace.slices.push(Slice { category, name, track, start, end, arguments });
                }
                ("s" | "f" | "b" | "e", _) => {
                    let key = (category, name, event["id"].as_u64().unwrap());
                    let ends = pairs.entry(key).or_default();
                    assert_eq!(ends[usize::from("fe".contains(&phase))].replace(event), None);
                }
                _ => assert_eq!(phase, "i"),
            }
        }
        trace.slices.sort_by_key(|slice| slice.start);

        // Perfetto drops a slice that straddles the end of another. Ours do not even nest.
        let mut by_track = BTreeMap::<Track, Vec<&Slice>>::new();
        for slice in &trace.slices {
            assert!(processes.contains(&slice.track[0]) && trace.titles.contains_key(&slice.track));
            let earlier = by_track.entry(slice.track).or_default();
            assert!(
                earlier.last().is_none_or(|last| last.end <= slice.start),
                "{slice:?} overlaps"
            );
            earlier.push(slice);
        }

        let around = |event: &Value| {
            let (slices, at) = (&by_track[&track(event)], nanos(&event["ts"]));
            let slice = slices[slices.partition_point(|slice| slice.start <= at) - 1];
            assert!(at <= slice.end, "no slice holds {event}");
            slice.clone()
        };
        for [first, last] in pairs.into_values() {
            // Work that never finished has only the start of its arrow.
            let (first, Some(last)) = (first.unwrap(), last) else { continue };
            let length = nanos(&last["ts"]).checked_sub(nanos(&first["ts"])).unwrap();
            if first["ph"] == "s" {
                assert_eq!(last["bp"], "e");
                trace.arrows.push([first, last].map(around));
            } else {
                trace.holds.insert(first["args"]["work"].as_u64().unwrap(), length);
            }
        }
        trace
    }

    pub fn of(&self, category: &str) -> Vec<&Slice> {
        self.slices.iter().filter(|slice| slice.category == category).collect()
    }

    pub fn named(&self, name: &str) -> Vec<&Slice> {
        self.slices.iter().filter(|slice| slice.name == name).collect()
    }

    /// The work on queues of a kind, such as `SDMA`.
    pub fn on(&self, kind: &str) -> Vec<&Slice> {
        let part = format!(" {kind} queue ");
        self.slices.iter().filter(|slice| self.titles[&slice.track].contains(&part)).collect()
    }
}
