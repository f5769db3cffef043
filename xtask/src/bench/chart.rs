//! The chart of docs/performance.md: how many times cheaper each operation is than AMD's.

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

const INK: &str = "#1f2328";
const FAINT: &str = "#d0d7de";
const HOLDS: &str = "#4c8dd6";
const FALLS_SHORT: &str = "#e08a3c";

pub fn svg(bars: &[Bar]) -> String {
    let largest = bars.iter().map(|bar| bar.factor.max(bar.target.unwrap_or(1.0)));
    let largest = largest.fold(2.0, f64::max);
    let x = |factor: f64| LEFT + (RIGHT - LEFT) * factor.max(1.0).ln() / largest.ln();
    let bottom = TOP + ROW * bars.len() as f64;

    let mut shapes = vec![
        rectangle([0.0, 0.0], [WIDTH, bottom + 40.0], "white"),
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
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{}\" \
         font-family=\"sans-serif\" fill=\"{INK}\">\n{}\n</svg>\n",
        bottom + 40.0,
        shapes.join("\n")
    )
}

fn rectangle([x, y]: [f64; 2], [width, height]: [f64; 2], fill: &str) -> String {
    format!(r#"<rect x="{x:.1}" y="{y}" width="{width:.1}" height="{height}" fill="{fill}"/>"#)
}

fn text([x, y]: [f64; 2], anchor: &str, size: u32, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!(r#"<text x="{x:.1}" y="{y}" text-anchor="{anchor}" font-size="{size}">{words}</text>"#)
}
