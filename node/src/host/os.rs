//! A real machine.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::future::LocalBoxFuture;
use gyre_storage::{Disk, OsDisk};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Handle, Runtime};

use super::notes::SledNotes;
use super::{Host, Notes, Priority, Shelf, Stream};
use crate::error::NodeError;

/// Enough cold reads at once to keep a fast disk busy.
const URGENT_THREADS: usize = 32;
const BACKGROUND_THREADS: usize = 8;

pub(crate) struct OsHost {
    disk: Arc<OsDisk>,
    notes: [SledNotes; 2],
    urgent: Handle,
    background: Handle,
}

impl OsHost {
    /// The runtimes are its two pools of helper threads. Dropping them waits for their work.
    pub fn open(dir: &Path) -> Result<(Self, [Runtime; 2]), NodeError> {
        let disk = OsDisk::open(dir).map_err(|source| NodeError::Directory { path: dir.into(), source })?;
        let pool = |name, threads, on_start: fn()| {
            let mut builder = Builder::new_current_thread();
            builder.thread_name(name).max_blocking_threads(threads).on_thread_start(on_start);
            builder.thread_keep_alive(Duration::from_secs(2)).build().map_err(NodeError::Threads)
        };
        let pools = [pool("disk", URGENT_THREADS, || ())?, pool("upkeep", BACKGROUND_THREADS, give_way)?];
        let host = Self {
            disk: Arc::new(disk),
            notes: ["notes", "hints"].map(|name| SledNotes::new(dir.join(name))),
            urgent: pools[0].handle().clone(),
            background: pools[1].handle().clone(),
        };
        Ok((host, pools))
    }
}

/// Lowers the calling thread's priority. Elsewhere the same call would lower the whole process's.
fn give_way() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(10);
}

impl Host for OsHost {
    fn disk(&self) -> Arc<dyn Disk> {
        self.disk.clone()
    }

    fn notes(&self, shelf: Shelf) -> &dyn Notes {
        &self.notes[shelf as usize]
    }

    fn now_micros(&self) -> i64 {
        SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_micros() as i64)
    }

    fn random(&self) -> u128 {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).expect("the system has a source of randomness");
        u128::from_le_bytes(bytes)
    }

    fn offload(&self, priority: Priority, work: Box<dyn FnOnce() + Send>) {
        match priority {
            Priority::Urgent => self.urgent.spawn_blocking(work),
            Priority::Background => self.background.spawn_blocking(work),
        };
    }

    fn rest(&self, time: Duration) {
        std::thread::sleep(time);
    }

    fn connect(&self, to: SocketAddr) -> LocalBoxFuture<'static, io::Result<Stream>> {
        Box::pin(async move { TcpStream::connect(to).await?.try_into() })
    }
}

impl TryFrom<TcpStream> for Stream {
    type Error = io::Error;

    fn try_from(socket: TcpStream) -> io::Result<Self> {
        // Writes are batched already.
        socket.set_nodelay(true)?;
        let (reader, writer) = socket.into_split();
        Ok(Self { reader: Box::new(reader), writer: Box::new(writer) })
    }
}
