//! The example in docs/graphs.md becomes the packets that the page shows.

use super::*;
use amdgpu_pm4::{cache::CacheActions, pm4::Packet};

const PAGE: &str = include_str!("../../../../docs/graphs.md");

/// What the GPU runs for a second replay of the example.
fn replay(backend: Backend) -> Vec<Record> {
    let rig = traced("gfx1100");
    let (stream, words) = (rig.device.stream(), rig.device.alloc::<u32>(3).unwrap());
    let word = |index: u64| words.address() + 4 * index;
    let kernel = |name, index| {
        unsafe { Operation::kernel(&rig.kernel(name), Shape::new(1, 1), (word(index),)) }.unwrap()
    };
    let mut graph = Graph::new();
    let mut add = |operation, after: &[Node]| graph.add(operation, after).unwrap();
    let first = add(store(&rig, word(0), 1), &[]);
    let branches = [add(kernel("count", 1), &[first]), add(kernel("answer", 2), &[first])];
    let join = add(Operation::empty(), &branches);
    add(relay(&rig, word(0), word(2)), &[join, first]);

    let mut executable = graph.compile_for(backend).unwrap();
    let traces = [(); 2].map(|()| {
        executable.launch(&stream).unwrap();
        rig.host.settle();
        rig.host.take_trace()
    });
    assert_eq!(stream.download(&words).unwrap(), [0x5eed_c0de, 43, 0x5eed_c0de]);
    traces.into_iter().next_back().unwrap()
}

fn aql_rows(trace: &[Record]) -> String {
    let scope = |scope: &u8| ["none", "agent", "system"][usize::from(*scope)];
    let mut kernels = trace.iter().filter_map(|record| match record {
        Record::Dispatch(dispatch) => Some(&dispatch.kernel),
        _ => None,
    });
    let row = |record: &Record| {
        let Record::Aql { kind, barrier, acquire, release, signal, .. } = record else {
            return None;
        };
        let name =
            if *kind == "dispatch" { format!("`{}`", kernels.next()?) } else { "barrier".into() };
        let [barrier, signal] =
            [*barrier, *signal != 0].map(|is_so| if is_so { "yes" } else { "no" });
        Some(format!(
            "| {name} | {barrier} | {} | {} | {signal} |\n",
            scope(acquire),
            scope(release)
        ))
    };
    trace.iter().filter_map(row).collect()
}

/// One line for each run of packets up to a dispatch, or up to the indirect buffer.
fn pm4_lines(trace: &[Record]) -> String {
    let mut names = Vec::<(String, usize)>::new();
    for record in trace {
        let Record::Pm4 { name, words, .. } = record else { continue };
        let name = match Packet::decode(words).unwrap().0 {
            Packet::AcquireMem(acquire)
                if acquire.actions().contains(CacheActions::INVALIDATE_L2) =>
            {
                "ACQUIRE_MEM(all)"
            }
            Packet::EventWrite(_) => "CS_PARTIAL_FLUSH",
            _ => name,
        };
        match names.last_mut() {
            Some((last, count)) if last == name => *count += 1,
            _ => names.push((name.into(), 1)),
        }
    }
    let word = |(name, count): (String, usize)| {
        let ends_line = ["DISPATCH_DIRECT", "INDIRECT_BUFFER", "RELEASE_MEM"].contains(&&*name);
        let times = if count > 1 { format!("×{count}") } else { String::new() };
        format!("{name}{times}{}", if ends_line { "\n" } else { " " })
    };
    names.into_iter().map(word).collect()
}

#[test]
fn the_page_shows_the_packets() {
    let (aql, pm4) = (replay(Backend::Aql), replay(Backend::Pm4));
    for rows in [aql_rows(&aql), aql_rows(&pm4)] {
        assert!(PAGE.contains(&format!("---|\n{rows}\n")), "docs/graphs.md lacks:\n{rows}");
    }
    let uncommented =
        PAGE.lines().map(|line| line.split("  #").next().unwrap().trim().to_owned() + "\n");
    let lines = pm4_lines(&pm4);
    assert!(
        String::from_iter(uncommented).contains(&format!("```text\n{lines}```")),
        "docs/graphs.md lacks:\n{lines}"
    );
}
