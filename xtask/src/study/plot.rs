//! The plot of docs/study.md: a row for each case, with latency and throughput side by side.

use super::Outcome;
use crate::svg::{self, BLUE, FAINT, ORANGE, rectangle, text};

const WIDTH: f64 = 940.0;
const TOP: f64 = 84.0;
const ROW: f64 = 34.0;
const BAR: f64 = 12.0;
/// The least room between grid lines.
const GRID: f64 = 60.0;
const GREY: &str = "#8c959f";

/// An axis from zero, with its bars.
struct Panel {
    left: f64,
    width: f64,
    largest: f64,
}

impl Panel {
    fn new(left: f64, width: f64, values: impl Iterator<Item = f64>) -> Self {
        Self { left, width, largest: values.fold(1.0, f64::max) }
    }

    fn x(&self, value: f64) -> f64 {
        self.left + self.width * value / self.largest
    }

    fn grid(&self, bottom: f64) -> impl Iterator<Item = String> {
        let mut round =
            (0..).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)));
        let step = round.find(|&step| self.x(step) >= self.left + GRID).unwrap_or(self.largest);
        let values = (0..).map(move |line| f64::from(line) * step);
        values.take_while(|&value| value <= self.largest).flat_map(move |value| {
            let line = rectangle([self.x(value), TOP], [1.0, bottom - TOP], FAINT);
            [line, text([self.x(value), bottom + 16.0], "middle", 12, &value.to_string())]
        })
    }

    fn bar(&self, top: f64, value: Option<f64>, colour: &str) -> impl Iterator<Item = String> {
        value.into_iter().flat_map(move |value| {
            let bar = rectangle([self.left, top], [self.x(value) - self.left, BAR], colour);
            [bar, text([self.x(value) + 5.0, top + 10.0], "start", 11, &format!("{value:.0}"))]
        })
    }
}

pub fn svg(rows: &[(&str, Outcome)]) -> String {
    let outcomes = || rows.iter().map(|(_, outcome)| outcome);
    let latency = Panel::new(260.0, 360.0, outcomes().filter_map(|outcome| outcome.percentile(99)));
    let throughput = Panel::new(690.0, 200.0, outcomes().filter_map(Outcome::throughput));
    let bottom = TOP + ROW * rows.len() as f64;

    let title = "A critical client beside a batch client, in simulated time";
    let mut shapes = vec![
        text([16.0, 26.0], "start", 16, title),
        text([latency.left, 54.0], "start", 13, "Critical latency, simulated µs"),
        text([throughput.left, 54.0], "start", 13, "Batch kernels a simulated second"),
    ];
    for (offset, colour, name) in [(0.0, BLUE, "median"), (80.0, ORANGE, "99th percentile")] {
        shapes.push(rectangle([latency.left + offset, 63.0], [BAR, BAR], colour));
        shapes.push(text([latency.left + offset + 17.0, 73.0], "start", 12, name));
    }
    shapes.extend(latency.grid(bottom).chain(throughput.grid(bottom)));
    for (row, (title, outcome)) in rows.iter().enumerate() {
        let middle = TOP + ROW * (row as f64 + 0.5);
        shapes.push(text([latency.left - 10.0, middle + 4.0], "end", 12, title));
        shapes.extend(latency.bar(middle - BAR, outcome.percentile(50), BLUE));
        shapes.extend(latency.bar(middle, outcome.percentile(99), ORANGE));
        shapes.extend(throughput.bar(middle - BAR / 2.0, outcome.throughput(), GREY));
    }
    svg::document([WIDTH, bottom + 32.0], &shapes)
}
