//! Connections between simulated nodes. They behave as TCP does: bytes are delayed, and wait out a
//! partition, but are never lost or reordered while both ends live.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use gyre_node::{CoreHandle, Stream};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use xxhash_rust::xxh3::Xxh3;

const WINDOW: usize = 64 << 10;

pub(super) struct Network {
    state: Mutex<State>,
    healed: Notify,
    began: Instant,
}

struct State {
    dice: Rng,
    listeners: BTreeMap<SocketAddr, Vec<CoreHandle>>,
    /// From one address to another.
    cut: BTreeSet<(IpAddr, IpAddr)>,
    trace: Xxh3,
}

impl Network {
    pub fn new(seed: u64) -> Arc<Self> {
        let state = State {
            dice: Rng::with_seed(seed),
            listeners: BTreeMap::new(),
            cut: BTreeSet::new(),
            trace: Xxh3::new(),
        };
        Arc::new(Self { state: Mutex::new(state), healed: Notify::new(), began: Instant::now() })
    }

    pub fn listen(&self, address: SocketAddr, cores: Vec<CoreHandle>) {
        self.state.lock().listeners.insert(address, cores);
    }

    pub fn close(&self, address: SocketAddr) {
        self.state.lock().listeners.remove(&address);
    }

    pub fn cut(&self, from: IpAddr, to: IpAddr) {
        self.state.lock().cut.insert((from, to));
    }

    pub fn is_cut(&self, from: IpAddr, to: IpAddr) -> bool {
        self.state.lock().cut.contains(&(from, to))
    }

    pub fn heal(&self) {
        self.state.lock().cut.clear();
        self.healed.notify_waiters();
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    /// A hash of every byte that was delivered so far, and of when.
    pub fn trace(&self) -> u128 {
        self.state.lock().trace.digest128()
    }

    pub async fn connect(self: Arc<Self>, from: IpAddr, to: SocketAddr) -> io::Result<Stream> {
        self.travel(from, to.ip()).await;
        self.travel(to.ip(), from).await;
        let core = {
            let state = &mut *self.state.lock();
            state.listeners.get(&to).and_then(|cores| state.dice.choice(cores)).cloned()
        };
        let core = core.ok_or(io::ErrorKind::ConnectionRefused)?;
        let ((writer, far_reader), (far_writer, reader)) =
            (self.pipe(from, to.ip()), self.pipe(to.ip(), from));
        core.accept_link(|| Some(Stream { reader: Box::new(far_reader), writer: Box::new(far_writer) }));
        Ok(Stream { reader: Box::new(reader), writer: Box::new(writer) })
    }

    /// The end to write to, and the end to read from.
    fn pipe(self: &Arc<Self>, from: IpAddr, to: IpAddr) -> (DuplexStream, DuplexStream) {
        let ((writer, mut sent), (mut arrived, reader)) = (duplex(WINDOW), duplex(WINDOW));
        let network = self.clone();
        tokio::spawn(async move {
            let mut bytes = Vec::with_capacity(WINDOW);
            loop {
                bytes.clear();
                let is_open = sent.read_buf(&mut bytes).await.is_ok_and(|count| count > 0);
                network.travel(from, to).await;
                let note = format!("{:?} {from} {to}", network.elapsed());
                [note.as_bytes(), &bytes]
                    .into_iter()
                    .for_each(|part| network.state.lock().trace.update(part));
                if !is_open || arrived.write_all(&bytes).await.is_err() {
                    return;
                }
            }
        });
        (writer, reader)
    }

    async fn travel(&self, from: IpAddr, to: IpAddr) {
        let millis = {
            let dice = &mut self.state.lock().dice;
            if dice.u8(..50) == 0 { dice.u64(..80) } else { dice.u64(1..4) }
        };
        sleep(Duration::from_millis(millis)).await;
        loop {
            let healed = self.healed.notified();
            if !self.is_cut(from, to) {
                return;
            }
            healed.await;
        }
    }
}
