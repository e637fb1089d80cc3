//! Connections between simulated nodes. They behave as TCP does: bytes are delayed, and wait out a
//! partition, but are never reordered, and none are lost unless the connection breaks.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use gyre_node::{CoreHandle, Stream};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, copy, duplex, sink};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use xxhash_rust::xxh3::Xxh3;

const WINDOW: usize = 64 << 10;

/// What befalls the bytes on any connection, until the network heals.
#[derive(Clone, Copy, Debug)]
pub(super) enum Weather {
    /// The chance that a write breaks its connection.
    Loss(f64),
    /// One write in four takes up to so many milliseconds.
    Delay(u64),
    /// So many writes, of those that come soon, hold up their connections for seconds.
    Stalls(u8),
    /// So many writes, of those that come soon, break their connections and arrive after the healing.
    Stragglers(u8),
}

#[derive(Default)]
struct Climate {
    loss: f64,
    delay: u64,
    stalls: u8,
    stragglers: u8,
}

/// What becomes of one write.
enum Passage {
    Whole,
    /// So many bytes arrive. The connection swallows all others for a while, and then breaks.
    Torn(usize, Duration),
    Straggling,
}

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
    climate: Climate,
    trace: Xxh3,
}

impl Network {
    pub fn new(seed: u64) -> Arc<Self> {
        let state = State {
            dice: Rng::with_seed(seed),
            listeners: BTreeMap::new(),
            cut: BTreeSet::new(),
            climate: Climate::default(),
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

    /// Returns the change in words.
    pub fn change_weather(&self, weather: Weather) -> String {
        let climate = &mut self.state.lock().climate;
        match weather {
            Weather::Loss(chance) => {
                climate.loss = chance;
                format!("of {}% of writes", chance * 100.0)
            }
            Weather::Delay(millis) => {
                climate.delay = millis;
                format!("by up to {millis} ms")
            }
            Weather::Stalls(count) => {
                climate.stalls = count;
                format!("on {count} connections")
            }
            Weather::Stragglers(count) => {
                climate.stragglers = count;
                format!("on {count} connections")
            }
        }
    }

    pub fn heal(&self) {
        let mut state = self.state.lock();
        state.cut.clear();
        state.climate = Climate::default();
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
        let ((writer, sent), (arrived, reader)) = (duplex(WINDOW), duplex(WINDOW));
        tokio::spawn(self.clone().carry(from, to, sent, arrived));
        (writer, reader)
    }

    async fn carry(
        self: Arc<Self>,
        from: IpAddr,
        to: IpAddr,
        mut sent: DuplexStream,
        mut arrived: DuplexStream,
    ) {
        let mut bytes = Vec::with_capacity(WINDOW);
        loop {
            bytes.clear();
            let is_open = sent.read_buf(&mut bytes).await.is_ok_and(|count| count > 0);
            self.travel(from, to).await;
            if !is_open {
                return;
            }
            match self.passage(bytes.len()) {
                Passage::Whole if self.deliver(&bytes, &mut arrived).await => {}
                Passage::Whole => return,
                Passage::Torn(count, silence) => {
                    self.deliver(&bytes[..count], &mut arrived).await;
                    let _ = timeout(silence, copy(&mut sent, &mut sink())).await;
                    return;
                }
                Passage::Straggling => {
                    drop(sent);
                    self.healed.notified().await;
                    self.travel(from, to).await;
                    self.deliver(&bytes, &mut arrived).await;
                    // Closing at once could keep the receiver from acting on them.
                    return sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }

    fn passage(&self, length: usize) -> Passage {
        let State { dice, climate, .. } = &mut *self.state.lock();
        if climate.stragglers > 0 && dice.u8(..4) == 0 {
            climate.stragglers -= 1;
            Passage::Straggling
        } else if climate.loss > 0.0 && dice.f64() < climate.loss {
            let silence = if dice.bool() { 0 } else { dice.u64(..10_000) };
            Passage::Torn(dice.usize(..length), Duration::from_millis(silence))
        } else {
            Passage::Whole
        }
    }

    /// False if the receiver has closed its end.
    async fn deliver(&self, bytes: &[u8], arrived: &mut DuplexStream) -> bool {
        for part in [&self.elapsed().as_nanos().to_le_bytes(), bytes] {
            self.state.lock().trace.update(part);
        }
        arrived.write_all(bytes).await.is_ok()
    }

    async fn travel(&self, from: IpAddr, to: IpAddr) {
        let millis = {
            let State { dice, climate, .. } = &mut *self.state.lock();
            match dice.u8(..48) {
                0 => dice.u64(..80),
                36.. if climate.stalls > 0 => {
                    climate.stalls -= 1;
                    dice.u64(500..7_000)
                }
                1..=12 if climate.delay > 0 => dice.u64(..climate.delay),
                _ => dice.u64(1..4),
            }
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
