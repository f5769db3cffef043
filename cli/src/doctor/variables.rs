//! What environment variables do to the GPUs that a program finds.

use super::finding::{Cause, Finding, quoted};
use crate::system::{System, VISIBILITY};
use rt_core::{Host, Options, Runtime, Unavailable, code::Processor};

const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";

/// How many GPUs there are with only the variables that are kept.
fn count(system: &System, host: impl Host, is_kept: fn(&str) -> bool) -> usize {
    let runtime = system.runtime_with(host, is_kept, Options::default());
    runtime.map_or(0, |runtime| runtime.devices().len())
}

fn is_not_a_list(name: &str) -> bool {
    !VISIBILITY.contains(&name)
}

fn unset(finding: Finding, variable: &str) -> Finding {
    finding.run(format!("unset {}", quoted(variable)))
}

pub fn hides_all(system: &System, variable: &str, value: &str, host: impl Host) -> Finding {
    let first = VISIBILITY[0];
    let (count, among) = match variable != first && system.variables.contains_key(first) {
        true => (
            count(system, host, |name| !VISIBILITY[1..].contains(&name)),
            format!(" among those that {first} leaves"),
        ),
        false => (count(system, host, is_not_a_list), String::new()),
    };
    let remedy = format!(
        "It lists GPUs{among}, with commas, by UUID or by index: the first is 0, and the last is \
         {}. To use them all:",
        count.saturating_sub(1)
    );
    unset(Cause::Hidden.finding(format!("{variable}={value:?} hides every GPU."), remedy), variable)
}

/// The runtime's complaint starts with the variable's name.
pub fn bad_value(complaint: &str) -> Finding {
    let finding = Cause::BadVariable.finding(format!("{complaint}."), "Correct it, or do without:");
    unset(finding, complaint.split(' ').next().unwrap_or_default())
}

pub fn bad_override(variable: &str, reason: &Unavailable) -> Finding {
    unset(Cause::Override.finding(format!("{reason}."), "Let the GPU be itself:"), variable)
}

/// What variables do that leaves some GPU usable, and so may go unnoticed.
pub fn in_effect(system: &System, runtime: &Runtime, host: impl Host) -> Vec<Finding> {
    let mut findings = Vec::new();
    let lists =
        Vec::from_iter(VISIBILITY.into_iter().filter(|&n| system.variables.contains_key(n)));
    let (shown, all) = (runtime.devices().len(), count(system, host, is_not_a_list));
    if shown < all {
        let problem = format!("Programs find {shown} of {all} GPUs, by {}.", lists.join(" and "));
        let finding = Cause::Hidden.finding(problem, "To use them all:");
        findings.push(lists.into_iter().fold(finding, unset));
    }
    for device in runtime.devices() {
        let (node, claimed) = (device.node(), device.target().processor);
        let real = Processor::from_kfd_version(node.gfx_target_version).unwrap_or(claimed);
        if real != claimed {
            let own = format!("{OVERRIDE}_{}", node.index);
            let variable = if system.variables.contains_key(&own) { &own } else { OVERRIDE };
            let finding = Cause::Override.finding(
                format!(
                    "{variable} gives GPU {}, a {real}, the code of a {claimed}.",
                    device.index()
                ),
                "That serves libraries that have no code for it. To use its own:",
            );
            findings.push(unset(finding, variable));
        }
    }
    findings
}
