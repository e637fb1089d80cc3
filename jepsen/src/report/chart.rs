//! Each request as a dot, by when it began and how long it took, under a lane for each kind of event.

use std::collections::BTreeSet;

use super::{ENDINGS, ending, escape, millis};
use crate::history::{History, Moment};

const WIDTH: f64 = 1200.0;
/// The room for labels.
const LEFT: f64 = 110.0;
const RIGHT: f64 = WIDTH - 20.0;
const LANE: f64 = 16.0;
const HEIGHT: f64 = 360.0;
/// The powers of ten of the milliseconds at the bottom and at the top.
const LOWEST: f64 = -1.0;
const HIGHEST: f64 = 4.3;

pub(super) fn draw(history: &History) -> String {
    let kinds: BTreeSet<&str> = history.events.iter().map(|event| &*event.kind).collect();
    let top = LANE * (kinds.len() + 1) as f64;
    let bottom = top + HEIGHT;
    let ends =
        history.entries().map(|(_, entry)| entry.ended).chain(history.events.iter().map(|event| event.ended));
    let length = ends.max().map_or(0.0, Moment::seconds).max(1.0);
    let x = |seconds: f64| (LEFT + (RIGHT - LEFT) * seconds / length).round();
    let y = |millis: f64| {
        (bottom - HEIGHT * ((millis.log10() - LOWEST) / (HIGHEST - LOWEST)).clamp(0.0, 1.0)).round()
    };
    let label = |y: f64, text: &str| {
        format!(r#"<text x="{}" y="{}" text-anchor="end">{}</text>"#, LEFT - 8.0, y + 4.0, escape(text))
    };

    let mut parts = Vec::new();
    for (lane, &kind) in kinds.iter().enumerate() {
        let above = LANE * lane as f64;
        parts.push(label(above + LANE / 2.0, kind));
        for event in history.events.iter().filter(|event| event.kind == kind) {
            let (left, words) = (x(event.began.seconds()), escape(&event.to_string()));
            let span = format!(r#"x="{left}" width="{}""#, (x(event.ended.seconds()) - left).max(2.0));
            parts.push(format!(
                r#"<rect class="event" {span} y="{}" height="{}"><title>{words}</title></rect>"#,
                above + 2.0,
                LANE - 4.0
            ));
            parts.push(format!(r#"<rect class="shade" {span} y="{top}" height="{HEIGHT}"/>"#));
        }
    }
    for (millis, text) in
        [(0.1, "0.1 ms"), (1.0, "1 ms"), (1e1, "10 ms"), (1e2, "100 ms"), (1e3, "1 s"), (1e4, "10 s")]
    {
        parts.push(format!(r#"<path class="grid" d="M{LEFT} {}H{RIGHT}"/>"#, y(millis)));
        parts.push(label(y(millis), text));
    }
    let step = [1, 5, 10, 30, 60, 300].into_iter().find(|&step| length / step as f64 <= 16.0).unwrap_or(1800);
    for second in (0..=length as usize).step_by(step) {
        let (x, y) = (x(second as f64), bottom + 18.0);
        parts.push(format!(r#"<text x="{x}" y="{y}" text-anchor="middle">{second} s</text>"#));
    }
    for (index, (class, _)) in ENDINGS.iter().enumerate() {
        // One dot to a pixel keeps the page small, however long the run.
        let entries = history.entries().map(|(_, entry)| entry).filter(|entry| ending(entry) == index);
        let dots: BTreeSet<String> =
            entries.map(|entry| format!("M{} {}h0", x(entry.began.seconds()), y(millis(entry)))).collect();
        parts.push(format!(r#"<path class="dots {class}" d="{}"/>"#, String::from_iter(dots)));
    }
    format!(
        r#"<svg viewBox="0 0 {WIDTH} {}" role="img" aria-label="Latency and faults over time">{}</svg>"#,
        bottom + 28.0,
        parts.join("\n")
    )
}
