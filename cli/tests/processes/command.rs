//! Child processes that can neither hang a test nor outlive it.

use std::fs;
use std::io::{Seek, Write};
use std::process::{Child, Command, ExitStatus};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value as Json;
use tempfile::NamedTempFile;

/// Far more than anything takes. It is there to end a hang, not to judge speed.
pub const PATIENCE: Duration = Duration::from_secs(90);

#[track_caller]
pub fn wait_for<T>(what: &str, mut find: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = find() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// The binary, without whatever settings the developer's environment holds.
pub fn gyre(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gyre"));
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"GYRE_") && name != "GYRE_LOG" {
            command.env_remove(name);
        }
    }
    command.args(arguments);
    command
}

pub fn run(command: &mut Command, input: &str) -> Outcome {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    stdin.rewind().unwrap();
    Process::spawn(command.stdin(stdin)).finish()
}

/// Its output goes to files, which never fill up as a pipe does.
pub struct Process {
    pub child: Child,
    command: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Process {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let child = command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).spawn();
        let command = format!("gyre {:?}", command.get_args().collect::<Vec<_>>());
        Process { child: child.unwrap(), command, stdout, stderr }
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "{} has already exited", self.command);
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn finish(&mut self) -> Outcome {
        let status = wait_for(&format!("{} to exit", self.command), || self.child.try_wait().unwrap());
        Outcome { status, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- {}\n{:.200}{}", self.command, self.stdout(), self.stderr());
        }
    }
}

#[derive(Debug)]
#[must_use]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Gives the standard output.
    #[track_caller]
    pub fn succeeds(self) -> String {
        assert!(self.status.success(), "{}: {}", self.status, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Json {
        serde_json::from_str(&self.succeeds()).unwrap()
    }

    #[track_caller]
    pub fn json_lines(self) -> Vec<Json> {
        self.succeeds().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Gives the standard output. A panic or a signal is not such a failure.
    #[track_caller]
    pub fn fails_with(self, complaint: &str) -> String {
        assert!(matches!(self.status.code(), Some(1 | 2)), "expected {complaint:?}: {self:#?}");
        assert!(self.stderr.contains(complaint), "expected {complaint:?} in: {}", self.stderr);
        self.stdout
    }
}
