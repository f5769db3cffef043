//! How the cost of a call grows with the number of streams and events.

use super::count::{SIMULATED_GPU, count, our_library};
use super::report::{Report, grouped};
use anyhow::Result;
use toolchain::{Hip, HipSource};

const STREAMS: &str = "10,000 streams";
const EVENTS: &str = "100,000 events";

/// Each operation of growth.hip, its title, and what there are many of.
const ROWS: [(&str, &str, &str); 8] = [
    ("launch", "`<<<>>>`, no arguments", STREAMS),
    ("null-launch", "the same on the null stream", STREAMS),
    (IN_TURN, "the same on each stream in turn", STREAMS),
    ("device-synchronize", "`hipDeviceSynchronize`, idle", STREAMS),
    ("stream", "create and destroy a stream", STREAMS),
    ("record", "`hipEventRecord` of each in turn", EVENTS),
    ("wait", "`hipStreamWaitEvent` for each in turn, complete", EVENTS),
    ("event", "create and destroy an event", EVENTS),
];

/// Its streams take queues from one another, at a cost that depends on how far the GPU has got. So
/// it is held to no limit.
const IN_TURN: &str = "launch-in-turn";
/// How much dearer a call may be among the many, in percent.
const GROWTH_LIMIT: u64 = 25;

pub fn run(report: &mut Report) -> Result<()> {
    let program = HipSource::new("xtask/src/bench/growth.hip").hip(Hip::V7).program()?;
    let costs = count("growth", SIMULATED_GPU, &our_library().command(&program))?;

    println!("\n| Operation | Many are | Among 100 | Among many |\n|---|---|--:|--:|");
    for (name, title, crowd) in ROWS {
        let [few, many] = ["few", "many"].map(|size| costs[&format!("{name}-{size}")]);
        println!("| {title} | {crowd} | {} | {} |", grouped(few), grouped(many));
        if name != IN_TURN {
            report.count(&format!("{name}-among-many"), many);
            let is_flat = 100 * many <= (100 + GROWTH_LIMIT) * few;
            report.require(is_flat, format!("{title}: {few} becomes {many} among {crowd}"));
        }
    }
    Ok(())
}
