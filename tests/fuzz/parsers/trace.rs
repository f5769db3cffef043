//! The reader that mends and sums up a trace, compiled from the command's own files.

#[path = "../../../cli/src/tracing/reading.rs"]
mod reading;
#[path = "../../../cli/src/tracing/summary.rs"]
mod summary;

use crate::Target;
use rt_core::trace::{HEAD, TAIL};
use serde::de::IgnoredAny;
use std::fs;
use summary::Summary;

const EVENTS: &str = r#"
 {"ph":"X","cat":"hip","name":"hipMalloc","dur":1.5,"args":{"result":"hipSuccess"}}
,{"ph":"X","cat":"kernel","name":"k\u00e9\n","dur":2e6,"args":{"held_us":3,"grid":[1,2]}}
 {"ph":"X","cat":"hip","na
,{"ph":"i","cat":"unfinished","name":"copy"}   "#;

pub const TRACE: Target = Target {
    name: "trace",
    seeds: || ["", TAIL].map(|tail| [HEAD, EVENTS, tail].concat().into()).into(),
    words: r#"]} , { } [ ] " \ \u001b -1e308 null "dur": "name": "args":"#,
    run: |trace| {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, trace).unwrap();
        let read = || {
            let mut summary = Summary::default();
            reading::read_and_mend(file.path(), |event| summary.add(event)).ok()?;
            Some((summary.is_empty(), summary.to_string(), fs::read(&file).unwrap()))
        };
        let Some(first @ (_, tables, mended)) = &read() else { return false };
        assert!(!tables.contains(|c: char| c.is_control() && c != '\n'), "{tables:?}");
        // What follows the tail is left alone: a process that lives on may be adding it.
        let mut values = serde_json::Deserializer::from_slice(mended).into_iter::<IgnoredAny>();
        values.next().unwrap().expect("the mended file is JSON");
        assert!(read().as_ref() == Some(first), "mending it again changes something");
        true
    },
    memory_per_byte: 64,
    rounds: 2000,
};
