//! Ctrl-C, where it ends the work in hand and not the process.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError::Timeout};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

const GLANCE: Duration = Duration::from_millis(25);
/// How long work may take to stop. It may be waiting on a pipe, and see nothing.
const GRACE: Duration = Duration::from_secs(5);

static PRESSED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Until this is called, Ctrl-C ends the process as usual.
pub fn catch() -> io::Result<()> {
    flag::register(SIGINT, PRESSED.clone()).map(drop)
}

/// While `work` runs, Ctrl-C and SIGTERM ask it to stop, so that it can clean up. Afterwards they end the process.
pub fn deferred<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    static IS_FATAL: OnceLock<Arc<AtomicBool>> = OnceLock::new();
    let is_first = IS_FATAL.get().is_none();
    let is_fatal = IS_FATAL.get_or_init(Arc::default);
    for signal in [SIGINT, SIGTERM].into_iter().filter(|_| is_first) {
        flag::register_conditional_default(signal, is_fatal.clone())?;
        flag::register(signal, PRESSED.clone())?;
    }
    let (working, ended) = mpsc::channel::<()>();
    std::thread::Builder::new().spawn(move || {
        while ended.recv_timeout(GLANCE) == Err(Timeout) {
            if is_pressed() && ended.recv_timeout(GRACE) == Err(Timeout) {
                std::process::exit(1);
            }
        }
    })?;
    is_fatal.store(false, Relaxed);
    let outcome = work();
    is_fatal.store(true, Relaxed);
    drop(working);
    Ok(outcome)
}

pub fn is_pressed() -> bool {
    PRESSED.load(Relaxed)
}

/// Forgets that it was pressed, and tells whether it was.
pub fn take() -> bool {
    PRESSED.swap(false, Relaxed)
}

pub async fn pressed() {
    while !is_pressed() {
        tokio::time::sleep(GLANCE).await;
    }
}
