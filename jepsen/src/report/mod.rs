//! What a run leaves behind: its history as JSON Lines, and a page that needs no other file.

mod chart;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde::Serialize;

use crate::cluster::{Failure, cannot};
use crate::history::{Entry, Fate, History, Outcome};
use crate::trial::Trial;

const MOST_ERRORS: usize = 25;

/// How a request ended: a class for the style sheet, and a label.
const ENDINGS: [(&str, &str); 4] =
    [("ok", "answered"), ("no", "nothing was written"), ("maybe", "may have applied"), ("lost", "no answer")];

fn ending(entry: &Entry) -> usize {
    match entry.fate() {
        None => 0,
        Some(Fate::NothingWritten) => 1,
        Some(Fate::MayHaveApplied) => 2,
        Some(Fate::NoAnswer) => 3,
    }
}

fn millis(entry: &Entry) -> f64 {
    (entry.ended.seconds() - entry.began.seconds()) * 1e3
}

pub fn write(trial: &Trial, dir: &Path) -> Result<(), Failure> {
    let write = || {
        std::fs::create_dir_all(dir)?;
        let mut lines = BufWriter::new(File::create(dir.join("history.jsonl"))?);
        write_history(&trial.history, &mut lines)?;
        lines.flush()?;
        std::fs::write(dir.join("index.html"), page(trial))
    };
    write().map_err(cannot(format!("write to {}", dir.display())))
}

/// Requests and events, in the order in which they began.
fn write_history(history: &History, out: &mut impl Write) -> io::Result<()> {
    #[derive(Serialize)]
    struct Line<'a> {
        workload: &'a str,
        #[serde(flatten)]
        entry: &'a Entry,
    }
    let requests = history
        .entries()
        .map(|(workload, entry)| (entry.began, serde_json::to_string(&Line { workload, entry })));
    let events = history.events.iter().map(|event| (event.began, serde_json::to_string(event)));
    let mut lines: Vec<_> = requests.chain(events).collect();
    lines.sort_by_key(|&(began, _)| began);
    lines.into_iter().try_for_each(|(_, line)| writeln!(out, "{}", line?))
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn table<const N: usize>(class: &str, head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let head = head.map(|name| format!("<th>{name}</th>")).concat();
    let row = |cells: [String; N]| cells.map(|cell| format!("<td>{}</td>", escape(&cell))).concat();
    let rows: String = rows.map(|cells| format!("<tr>{}</tr>\n", row(cells))).collect();
    format!("<table class=\"{class}\"><tr>{head}</tr>\n{rows}</table>")
}

fn page(Trial { title, history, verdict }: &Trial) -> String {
    let (title, style, chart) = (escape(title), include_str!("page.css"), chart::draw(history));
    let verdict = match verdict {
        Ok(()) => "<h1 class=\"passed\">Every check passed</h1>".into(),
        Err(failure) => {
            format!("<h1 class=\"failed\">Failed</h1><pre>{}</pre>", escape(&failure.to_string()))
        }
    };
    let legend = ENDINGS.map(|(class, label)| format!("<span class=\"{class}\">●</span> {label} ")).concat();
    let (workloads, errors) = (workloads(history), errors(history));
    let events = history.events.iter().map(|event| {
        [event.began.to_string(), event.ended.to_string(), event.kind.clone(), event.detail.clone()]
    });
    let events = table("words", ["From (s)", "To (s)", "What", ""], events);
    format!(
        "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n\
         <title>Gyre under faults</title>\n<style>{style}</style>\n{verdict}<p>{title}</p>\n\
         <h2>Latency and faults</h2><p class=\"legend\">{legend}</p>\n{chart}\n\
         <h2>Workloads</h2>{workloads}\n<h2>Commonest errors</h2>{errors}\n<h2>Schedule</h2>{events}\n</html>\n"
    )
}

fn workloads(history: &History) -> String {
    let rows = history.workloads.iter().map(|(name, partitions)| {
        let entries = || partitions.values().flatten();
        let [ok, no, maybe, lost] =
            [0, 1, 2, 3].map(|class| entries().filter(|entry| ending(entry) == class).count().to_string());
        let written = entries().filter(|entry| entry.is_write() && entry.is_done()).count();
        let mut times: Vec<f64> = entries().filter(|entry| entry.fate().is_none()).map(millis).collect();
        times.sort_by(f64::total_cmp);
        let [median, tail] = [50, 99].map(|percent| {
            times.get(times.len() * percent / 100).map_or(String::new(), |time| format!("{time:.1}"))
        });
        [name.to_string(), ok, written.to_string(), no, maybe, lost, median, tail]
    });
    let [ok, no, maybe, lost] = ENDINGS.map(|(_, label)| label);
    table("numbers", ["", ok, "of which writes", no, maybe, lost, "median (ms)", "99% (ms)"], rows)
}

fn errors(history: &History) -> String {
    let mut counts: BTreeMap<(&str, &str), usize> = BTreeMap::new();
    for (_, entry) in history.entries() {
        if let Outcome::Failed(_, message) = &entry.outcome {
            *counts.entry((ENDINGS[ending(entry)].1, message)).or_default() += 1;
        }
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let rows = counts.into_iter().take(MOST_ERRORS);
    let rows = rows.map(|((label, message), count)| [count.to_string(), label.into(), message.into()]);
    table("words", ["Count", "Meaning", "Message"], rows)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::checkers::Violation;
    use crate::checkers::scripts::*;
    use crate::history::{Event, Moment};

    const MARKUP: &str = "<script>\"&";

    fn history() -> History {
        let failed = Entry { outcome: Outcome::Failed(Fate::MayHaveApplied, MARKUP.into()), ..put(1, 2) };
        let event = Event { began: Moment(1), ended: Moment(9), kind: MARKUP.into(), detail: MARKUP.into() };
        let entries = in_turn(&[failed, read(&[(1, 2)])]);
        History { workloads: [("set", [(0, entries)].into())].into(), events: vec![event] }
    }

    #[test]
    fn text_from_the_database_stays_text() {
        let verdict = Err(Violation::new("fresh reads", MARKUP.into(), []).into());
        let page = page(&Trial { title: MARKUP.into(), history: history(), verdict });
        assert!(!page.contains("<script"));
        assert!(page.contains("<td>&lt;script&gt;&quot;&amp;</td>"));
    }

    #[test]
    fn the_history_has_a_line_for_each_request_and_event_in_order() {
        let mut text = Vec::new();
        write_history(&history(), &mut text).unwrap();
        let lines: Vec<Json> =
            str::from_utf8(&text).unwrap().lines().map(|line| line.parse().unwrap()).collect();
        assert_eq!(lines[0]["op"], json!({ "put": { "item": 1, "value": 2 } }));
        assert_eq!(lines[1]["kind"], MARKUP);
        assert_eq!(
            (&lines[2]["workload"], &lines[2]["outcome"]),
            (&json!("set"), &json!({ "done": { "1": 2 } }))
        );
    }
}
