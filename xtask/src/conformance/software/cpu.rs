//! The CPU time of a running simulator and its program. Unlike the time on a clock, it does not
//! depend on what else the machine is doing.

use std::{fs, time::Duration};

/// USER_HZ, in proc(5).
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Default)]
pub struct CpuTime {
    simulator: Duration,
    /// With all its children, living and dead.
    program: Duration,
}

impl CpuTime {
    /// Processes that vanish meanwhile are missed, so the result never falls.
    pub fn update(&mut self, simulator: u32) {
        let [own, reaped] = times(simulator);
        self.simulator = self.simulator.max(own);
        self.program = self.program.max(reaped + of_descendants(simulator));
    }

    pub fn total(self) -> Duration {
        self.simulator + self.program
    }

    /// Not the sum, which would halve the limit for a runtime that spins while it waits.
    pub fn most_since(self, earlier: Self) -> Duration {
        (self.simulator - earlier.simulator).max(self.program - earlier.program)
    }
}

fn of_descendants(process: u32) -> Duration {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let lists = threads.filter_map(|it| fs::read_to_string(it.path().join("children")).ok());
    let lists: String = lists.collect();
    let children = lists.split_whitespace().filter_map(|child| child.parse().ok());
    children.map(|child| times(child).iter().sum::<Duration>() + of_descendants(child)).sum()
}

fn times(process: u32) -> [Duration; 2] {
    let stat = fs::read_to_string(format!("/proc/{process}/stat"));
    stat.ok().and_then(|stat| parse_times(&stat)).unwrap_or_default()
}

/// A process's own time, and that of the children that it has reaped: fields 14 to 17.
fn parse_times(stat: &str) -> Option<[Duration; 2]> {
    let (_, after_name) = stat.rsplit_once(')')?;
    let mut ticks = after_name.split_whitespace().skip(11).map(|field| field.parse::<u32>().ok());
    let mut pair = || Some(TICK * (ticks.next()?? + ticks.next()??));
    Some([pair()?, pair()?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_hold_spaces_and_brackets() {
        let stat = "7 (a) b 1) R 1 7 7 0 -1 4194304 90 0 0 0 150 50 7 3 20 0 1 0 5";
        assert_eq!(parse_times(stat), Some([2000, 100].map(Duration::from_millis)));
    }
}
