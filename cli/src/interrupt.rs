//! Ctrl-C, where it ends the work in hand and not the process.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

const GLANCE: Duration = Duration::from_millis(25);

static PRESSED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Until this is called, Ctrl-C ends the process as usual.
pub fn catch() -> io::Result<()> {
    signal_hook::flag::register(signal_hook::consts::SIGINT, PRESSED.clone()).map(drop)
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
