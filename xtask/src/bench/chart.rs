//! The chart of docs/performance.md: how many times cheaper each operation is than AMD's.

use crate::svg::{self, FAINT, INK, rectangle, text};

/// One operation.
pub struct Bar {
    pub title: String,
    /// AMD's cost over ours.
    pub factor: f64,
    pub target: Option<f64>,
}

const WIDTH: f64 = 860.0;
/// Where the bars start and may end. Titles are to their left, and figures to their right.
const LEFT: f64 = 330.0;
const RIGHT: f64 = WIDTH - 70.0;
const TOP: f64 = 70.0;
const ROW: f64 = 24.0;
const GRID: [f64; 10] = [1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0, 500.0, 1000.0];

const HOLDS: &str = svg::BLUE;
const FALLS_SHORT: &str = svg::ORANGE;

pub fn svg(bars: &[Bar]) -> String {
    let largest = bars.iter().map(|bar| bar.factor.max(bar.target.unwrap_or(1.0)));
    let largest = largest.fold(2.0, f64::max);
    let x = |factor: f64| LEFT + (RIGHT - LEFT) * factor.max(1.0).ln() / largest.ln();
    let bottom = TOP + ROW * bars.len() as f64;

    let mut shapes = vec![
        text([16.0, 26.0], "start", 16, "How many times cheaper than AMD's HIP 7.2.4"),
        text(
            [16.0, 48.0],
            "start",
            12,
            "Host costs on a simulated GPU, in instructions unless a unit is named. \
             The scale is logarithmic, and a black tick is a target.",
        ),
    ];
    for factor in GRID.into_iter().filter(|&factor| factor <= largest) {
        shapes.push(rectangle([x(factor), TOP], [1.0, bottom - TOP], FAINT));
        shapes.push(text([x(factor), bottom + 18.0], "middle", 12, &format!("{factor}×")));
    }
    for (row, Bar { title, factor, target }) in bars.iter().enumerate() {
        let top = TOP + ROW * row as f64;
        let colour =
            if target.is_some_and(|target| *factor < target) { FALLS_SHORT } else { HOLDS };
        let end = x(factor.max(target.unwrap_or(1.0)));
        shapes.push(text([LEFT - 10.0, top + 16.0], "end", 12, title));
        shapes.push(rectangle([LEFT, top + 5.0], [x(*factor) - LEFT, ROW - 10.0], colour));
        shapes.extend(target.map(|at| rectangle([x(at) - 1.0, top + 2.0], [2.0, ROW - 4.0], INK)));
        shapes.push(text([end + 7.0, top + 16.0], "start", 12, &format!("{factor:.1}×")));
    }
    svg::document([WIDTH, bottom + 40.0], &shapes)
}
