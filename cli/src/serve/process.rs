//! What a process that runs nodes needs: a log, a bound on memory, and a way to hear that it should stop.

use std::future::poll_fn;
use std::io::{self, IsTerminal};
use std::task::Poll;

use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing_subscriber::EnvFilter;

use super::ServeError;

/// Logs to standard error. With no `GYRE_LOG`, a healthy node says nothing.
pub fn start_logging() -> Result<(), ServeError> {
    let wanted = std::env::var("GYRE_LOG").ok().filter(|filter| !filter.is_empty());
    // Gossip warns of every message that it cannot deliver to a node that is down.
    let filter = EnvFilter::try_new(wanted.as_deref().unwrap_or("error,gyre=warn,scylla=off"))?;
    let colours = io::stderr().is_terminal();
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr).with_ansi(colours).init();
    Ok(())
}

/// Freed memory stays resident for a while, in case it is needed again. Large values free tens of
/// megabytes in even a few milliseconds, which only a large `--memory` has to spare.
pub fn release_memory_promptly(memory: u64) {
    let millis = if memory < 2 << 30 { 0 } else { 10 };
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, millis);
}

/// Catches the signals that ask for a stop. One that comes before anyone waits is kept.
pub struct Signals {
    runtime: Runtime,
    signals: Vec<Signal>,
}

impl Signals {
    pub fn catch(kinds: &[SignalKind]) -> Result<Signals, ServeError> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(ServeError::Signals)?;
        let signals: io::Result<_> = runtime.block_on(async { kinds.iter().copied().map(signal).collect() });
        Ok(Signals { runtime, signals: signals.map_err(ServeError::Signals)? })
    }

    /// Runs `work` to its end, or gives `None` as soon as a signal comes.
    pub fn unless_stopped<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let caught = poll_fn(|context| {
            let any = self.signals.iter_mut().any(|signal| signal.poll_recv(context).is_ready());
            if any { Poll::Ready(()) } else { Poll::Pending }
        });
        self.runtime.block_on(async {
            tokio::select! {
                () = caught => None,
                outcome = work => Some(outcome),
            }
        })
    }
}
