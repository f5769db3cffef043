//! The cost of a launch under each scheduling policy, and with tracing on.

use super::calls::Setup;
use super::count::{fresh_folder, our_library};
use super::report::{Report, grouped, rounded};
use anyhow::Result;

const LAUNCH: &str = "module-launch";
const POLICIES: [&str; 5] = ["direct", "priority", "fair", "edf", "partition"];

pub fn run(report: &mut Report) -> Result<()> {
    let trace = fresh_folder("trace")?.join("trace.json").display().to_string();
    let policies = POLICIES.map(|name| (name, ("BELLPULL_SCHEDULER", name)));

    println!(
        "\n| Launch with | Instructions | CPU time, ns | Ioctls | Packets | Signals | Fences |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for (name, variable) in policies.into_iter().chain([("tracing", ("BELLPULL_TRACE", &*trace))]) {
        let label = format!("launch-with-{name}");
        let cost =
            Setup::SIMULATED.measure(&label, &our_library(), &[variable], &[LAUNCH])?[LAUNCH];
        let [instructions, time] = [cost.instructions.all, cost.nanoseconds as u64].map(grouped);
        let sent = cost.traffic.unwrap_or_default().map(rounded).join(" | ");
        println!("| {name} | {instructions} | {time} | {sent} |");
        report.count(&label, cost.instructions.steady);
    }
    fresh_folder("trace").map(drop)
}
