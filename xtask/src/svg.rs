//! The few shapes that the docs' charts are made of.

pub const INK: &str = "#1f2328";
pub const FAINT: &str = "#d0d7de";
pub const BLUE: &str = "#4c8dd6";
pub const ORANGE: &str = "#e08a3c";

/// Shapes on white, which a dark page would otherwise hide.
pub fn document([width, height]: [f64; 2], shapes: &[String]) -> String {
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
         font-family=\"sans-serif\" fill=\"{INK}\">\n{}\n{}\n</svg>\n",
        rectangle([0.0, 0.0], [width, height], "white"),
        shapes.join("\n")
    )
}

pub fn rectangle([x, y]: [f64; 2], [width, height]: [f64; 2], fill: &str) -> String {
    format!(r#"<rect x="{x:.1}" y="{y}" width="{width:.1}" height="{height}" fill="{fill}"/>"#)
}

pub fn text([x, y]: [f64; 2], anchor: &str, size: u32, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!(r#"<text x="{x:.1}" y="{y}" text-anchor="{anchor}" font-size="{size}">{words}</text>"#)
}
