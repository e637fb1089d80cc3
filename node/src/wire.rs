//! Buffers at the two ends of a connection, which turn many messages into few system calls.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use crate::memory::{Lease, Memory};

const LEAST_BUFFER: usize = 4 << 10;
/// A busy connection's buffers grow to this. Only a larger message makes them larger, for a moment.
const BUSY_BUFFER: usize = 128 << 10;
/// A connection that takes or gives no byte of a message for so long is closed.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

/// Bytes that were received and not yet used.
pub(crate) struct Inbox {
    reader: Box<dyn AsyncRead + Unpin>,
    buffer: Vec<u8>,
    start: usize,
    /// How much to read at a time.
    appetite: usize,
}

impl Inbox {
    pub fn new(reader: Box<dyn AsyncRead + Unpin>) -> Self {
        Self { reader, buffer: Vec::new(), start: 0, appetite: LEAST_BUFFER }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// Waits until it holds `len` bytes. Nothing is lost if the wait is given up.
    #[inline]
    pub async fn fill(&mut self, len: usize) -> io::Result<()> {
        while self.bytes().len() < len {
            self.buffer.drain(..std::mem::take(&mut self.start));
            let size = len.max(self.appetite);
            self.buffer.shrink_to(size);
            self.buffer.reserve_exact(size - self.buffer.len());
            if self.reader.read_buf(&mut self.buffer).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            if self.buffer.len() == self.buffer.capacity() {
                self.appetite = (2 * self.appetite).min(BUSY_BUFFER);
            }
        }
        Ok(())
    }

    /// Throws away the next `len` bytes as they come.
    pub async fn skip(&mut self, mut len: usize) -> io::Result<()> {
        while len > 0 {
            self.fill(1).await?;
            len -= self.take(len.min(self.bytes().len())).len();
        }
        Ok(())
    }

    #[inline]
    pub fn take(&mut self, len: usize) -> &[u8] {
        self.start += len;
        &self.buffer[self.start - len..self.start]
    }
}

/// Bytes that wait to be sent. All that is queued before its writer next runs goes in one write.
pub(crate) struct Outbox {
    queued: RefCell<Vec<u8>>,
    /// Covers what is queued and what is being written.
    lease: RefCell<Lease>,
    /// While a write is under way, when the connection last took some of it.
    progressed: Cell<Option<Instant>>,
    closing: Cell<bool>,
    filled: Notify,
    emptied: Notify,
}

impl Outbox {
    /// More than this makes senders wait.
    const ROOM: usize = 512 << 10;

    pub fn new(memory: &Rc<Memory>) -> Rc<Self> {
        Rc::new(Self {
            queued: RefCell::default(),
            lease: RefCell::new(memory.nothing()),
            progressed: Cell::new(None),
            closing: Cell::new(false),
            filled: Notify::new(),
            emptied: Notify::new(),
        })
    }

    #[inline]
    pub fn push(&self, write: impl FnOnce(&mut Vec<u8>)) {
        let (mut queued, mut lease) = (self.queued.borrow_mut(), self.lease.borrow_mut());
        let before = queued.len();
        write(&mut queued);
        let held = lease.bytes() + queued.len() - before;
        lease.settle(held);
        if before == 0 {
            self.filled.notify_one();
        }
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.queued.borrow().len() < Self::ROOM
    }

    #[inline]
    pub async fn room(&self) {
        while !self.has_room() {
            self.emptied.notified().await;
        }
    }

    /// Whether the other end has taken nothing for so long.
    pub fn is_stalled(&self, patience: Duration) -> bool {
        self.progressed.get().is_some_and(|at| at.elapsed() > patience)
    }

    /// Makes [`Self::send_to`] return once nothing is queued.
    pub fn finish(&self) {
        self.closing.set(true);
        self.filled.notify_one();
    }

    pub async fn send_to(&self, mut writer: Box<dyn AsyncWrite + Unpin>) -> io::Result<()> {
        let mut sending = Vec::new();
        loop {
            while self.queued.borrow().is_empty() {
                if self.closing.get() {
                    return writer.shutdown().await;
                }
                self.filled.notified().await;
            }
            std::mem::swap(&mut sending, &mut self.queued.borrow_mut());
            self.emptied.notify_waiters();
            let mut rest = &sending[..];
            while !rest.is_empty() {
                self.progressed.set(Some(Instant::now()));
                if timeout(PATIENCE, writer.write_buf(&mut rest)).await?? == 0 {
                    return Err(io::ErrorKind::WriteZero.into());
                }
            }
            self.progressed.set(None);
            let kept = (2 * sending.len()).clamp(BUSY_BUFFER, Self::ROOM);
            sending.clear();
            sending.shrink_to(kept);
            self.lease.borrow_mut().settle(self.queued.borrow().len());
        }
    }
}
