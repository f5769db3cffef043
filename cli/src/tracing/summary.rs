//! The tables that sum up a trace.

use super::reading::Event;
use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};

const MAX_ROWS: usize = 15;
const MAX_NAME_CHARS: usize = 120;

/// In microseconds.
#[derive(Clone, Copy, Default)]
struct Row {
    count: u64,
    total: f64,
    longest: f64,
    held: f64,
}

impl Row {
    fn plus(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            total: self.total + other.total,
            longest: self.longest.max(other.longest),
            held: self.held + other.held,
        }
    }
}

#[derive(Default)]
struct Table(HashMap<String, Row>);

impl Table {
    fn add(&mut self, event: &Event) {
        let (time, held) = (event.duration, event.arguments.held_us);
        let new = Row { count: 1, total: time, longest: time, held };
        match self.0.get_mut(&*event.name) {
            Some(row) => *row = row.plus(new),
            None => _ = self.0.insert(event.name.to_string(), new),
        }
    }

    /// The longest first, and the least as one.
    fn rows(&self) -> Vec<(String, Row)> {
        let mut all = Vec::from_iter(&self.0);
        all.sort_by(|a, b| b.1.total.total_cmp(&a.1.total).then(a.0.cmp(b.0)));
        let (shown, rest) = all.split_at(all.len().min(MAX_ROWS));
        let mut rows = Vec::from_iter(shown.iter().map(|&(name, row)| (printable(name), *row)));
        let others = rest.iter().map(|&(_, row)| *row).reduce(Row::plus);
        rows.extend(others.map(|sum| (format!("({} more)", rest.len()), sum)));
        rows
    }

    fn print(&self, title: &str, f: &mut Formatter) -> fmt::Result {
        let rows = self.rows();
        let Some(sum) = rows.iter().map(|&(_, row)| row).reduce(Row::plus) else { return Ok(()) };
        let mut line = |[count, total, share, mean, longest, held, name]: [&str; 7]| {
            let held = if sum.held > 0.0 { format!("{held:>11}") } else { String::new() };
            writeln!(f, "{count:>9}{total:>11}{share:>7}{mean:>11}{longest:>11}{held}  {name}")
        };
        line(["Count", "Total", "Share", "Mean", "Longest", "Mean held", title])?;
        for (name, row) in rows {
            let count = row.count as f64;
            let share = format!("{:.0}%", 100.0 * row.total / sum.total.max(f64::MIN_POSITIVE));
            let [total, mean, longest, held] =
                [row.total, row.total / count, row.longest, row.held / count].map(time);
            line([&row.count.to_string(), &total, &share, &mean, &longest, &held, &name])?;
        }
        Ok(())
    }
}

/// A name is the program's, and may hold anything.
fn printable(name: &str) -> String {
    let start = String::from_iter(name.chars().take(MAX_NAME_CHARS));
    format!("{}{}", start.escape_debug(), if start.len() < name.len() { "..." } else { "" })
}

fn time(micros: f64) -> String {
    match micros {
        ..1e3 => format!("{micros:.1} us"),
        ..1e6 => format!("{:.1} ms", micros / 1e3),
        _ => format!("{:.1} s", micros / 1e6),
    }
}

#[derive(Default)]
pub struct Summary {
    work: Table,
    calls: Table,
    unfinished: Table,
}

impl Summary {
    pub fn add(&mut self, event: &Event) {
        match (event.phase, event.category) {
            ('X', "hip") => self.calls.add(event),
            ('X', _) => self.work.add(event),
            (_, "unfinished") => self.unfinished.add(event),
            _ => {}
        }
    }

    pub fn is_empty(&self) -> bool {
        self.calls.0.is_empty() && self.work.0.is_empty()
    }
}

impl Display for Summary {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        for (title, table) in [("GPU work", &self.work), ("HIP call", &self.calls)] {
            if !table.0.is_empty() {
                writeln!(f)?;
                table.print(title, f)?;
            }
        }
        if !self.unfinished.0.is_empty() {
            writeln!(f, "\n{:>9}  Never finished", "Count")?;
        }
        self.unfinished
            .rows()
            .iter()
            .try_for_each(|(name, row)| writeln!(f, "{:>9}  {name}", row.count))
    }
}
