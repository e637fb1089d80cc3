//! `gyre demo` works as it says, and leaves nothing behind.

use std::fs;
use std::process::Stdio;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::command::{Process, gyre, run, wait_until};
use crate::node::take_turn;

fn is_empty(dir: &TempDir) -> bool {
    fs::read_dir(dir).unwrap().next().is_none()
}

#[test]
fn the_demo_runs_what_it_suggests_beside_another() {
    let (_turn, home) = (take_turn(), TempDir::new().unwrap());
    let mut first = Process::spawn(gyre(&["demo"]).env("TMPDIR", home.path()).stdin(Stdio::piped()));
    wait_until("the demo's greeting", || first.stderr().contains("gyre status") || !first.is_running());
    let greeting = first.stderr();
    let suggested = |start| greeting.lines().map(str::trim).filter(move |line| line.starts_with(start));

    let command: Vec<&str> = suggested("gyre status").flat_map(str::split_whitespace).skip(1).collect();
    let status = run(&mut gyre(&command), "").succeeds();
    assert_eq!(status.lines().filter(|row| row.starts_with("UN")).count(), 3, "{status}");

    // The usual ports are taken by now, if they were not before.
    let script = String::from_iter(["CONSISTENCY THREE;"].into_iter().chain(suggested("SELECT")));
    let rows = run(gyre(&["demo"]).env("TMPDIR", home.path()), &script).succeeds();
    assert!(rows.contains("(8 rows)") && rows.contains("Enceladus") && !rows.contains("Hyperion"), "{rows}");

    assert!(!is_empty(&home));
    first.signal(Signal::HUP);
    first.finish().succeeds();
    assert!(is_empty(&home));
}
