//! The loop that keeps requests in flight and times their answers.
//!
//! At a fixed rate each request has a moment when it is due, and its latency counts from
//! then, even if a stalled server had left no room to send it. So a stall shows in every
//! request that it delayed, not just in the few that were in flight.

use std::time::{Duration, Instant, SystemTime};

use hdrhistogram::Histogram;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::cluster::Cluster;
use super::operation::Operation;
use super::wire::{Answer, Malformed};
use super::workload::{Generator, Workload};
use super::{BenchError, Options};

pub const STALL: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub struct Limits {
    pub ops: u64,
    pub time: Option<Duration>,
}

pub struct Outcome {
    pub elapsed: Duration,
    /// In microseconds, of every request, whatever its answer.
    pub latencies: Histogram<u64>,
    pub errors: u64,
    pub wrong: u64,
    pub first_fault: Option<String>,
}

impl Outcome {
    pub fn new() -> Outcome {
        let latencies = Histogram::new_with_bounds(1, 86_400_000_000, 3).expect("the bounds are valid");
        Outcome { elapsed: Duration::ZERO, latencies, errors: 0, wrong: 0, first_fault: None }
    }

    pub fn record(
        &mut self,
        operation: Operation,
        answer: Answer,
        latency: Duration,
    ) -> Result<(), Malformed> {
        self.latencies.saturating_record(latency.as_micros() as u64);
        let (counter, fault) = match answer {
            Answer::Rows { count, cells } => match operation.check(count, cells) {
                Ok(()) => return Ok(()),
                Err(wrong) => (&mut self.wrong, wrong.to_string()),
            },
            Answer::Error(message) => (&mut self.errors, message),
            Answer::Ready | Answer::Prepared(_) => return Err(Malformed),
        };
        *counter += 1;
        self.first_fault.get_or_insert_with(|| format!("{operation:?}: {fault}"));
        Ok(())
    }
}

/// When each request is due, as time since the start.
pub struct Schedule {
    pub limits: Limits,
    pub rate: Option<u64>,
    pub issued: u64,
}

impl Schedule {
    pub fn end(&mut self, now: Duration) {
        self.limits.time = Some(self.limits.time.map_or(now, |end| end.min(now)));
    }

    /// `None` once there is nothing more to send.
    pub fn next_due(&self, now: Duration) -> Option<Duration> {
        let due = self.rate.map_or(now, |rate| Duration::from_secs_f64(self.issued as f64 / rate as f64));
        (self.issued < self.limits.ops && self.limits.time.is_none_or(|end| due < end)).then_some(due)
    }
}

pub fn run(
    cluster: &mut Cluster,
    mut generator: Generator,
    limits: Limits,
    options: &Options,
    is_interrupted: impl Fn() -> bool,
) -> Result<Outcome, BenchError> {
    let mut outcome = Outcome::new();
    let mut schedule = Schedule { limits, rate: options.rate, issued: 0 };
    // A request's stream id is its place here, whichever connection it takes.
    let mut pending: Vec<Option<(Operation, Duration)>> = vec![None; options.in_flight.into()];
    let mut free: Vec<u16> = (0..options.in_flight).collect();
    let is_literal = options.workload == Workload::Literal;
    let texts = is_literal.then(|| options.statements());
    let epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let start = Instant::now();
    let mut last_progress = Duration::ZERO;

    loop {
        let now = start.elapsed();
        if is_interrupted() {
            schedule.end(now);
        }
        if free.len() == pending.len() {
            last_progress = now;
        }
        let micros = (epoch + now).as_micros() as i64;
        while let Some(due) = schedule.next_due(now).filter(|&due| due <= now)
            && let Some(stream) = free.pop()
        {
            let operation = generator.next();
            let target = cluster.route(&operation.partition_key());
            let (connection, level) = (&mut target.connection, options.consistency);
            if let Some(texts) = &texts {
                let text = texts.read.as_ref().filter(|_| !operation.is_write()).unwrap_or(&texts.write);
                connection.query(stream, level, micros, |out| operation.spell(text, out));
            } else {
                let id = if operation.is_write() { &target.write } else { &target.read };
                connection.execute(stream, id, level, micros, |values| operation.bind(values));
            }
            pending[usize::from(stream)] = Some((operation, due));
            schedule.issued += 1;
        }
        let patience = match schedule.next_due(now) {
            None if free.len() == pending.len() => return Ok(Outcome { elapsed: now, ..outcome }),
            _ if now - last_progress >= STALL => return Err(BenchError::Stalled(STALL)),
            Some(due) if !free.is_empty() => due.saturating_sub(now),
            _ => STALL,
        };

        let readable = exchange(cluster, patience)?;
        let now = start.elapsed();
        for (target, _) in cluster.targets.iter_mut().zip(readable).filter(|&(_, readable)| readable) {
            let address = target.connection.address;
            let answered = |stream: u16, answer: Answer| {
                let (operation, due) =
                    pending.get_mut(usize::from(stream)).and_then(Option::take).ok_or(Malformed)?;
                free.push(stream);
                last_progress = now;
                outcome.record(operation, answer, now - due)
            };
            target
                .connection
                .receive(answered)
                .map_err(|source| BenchError::Connection { address, source })?;
        }
    }
}

/// Sends what is queued, waits up to `patience`, and tells which connections have something to read.
fn exchange(cluster: &mut Cluster, patience: Duration) -> Result<Vec<bool>, BenchError> {
    let mut sockets = Vec::with_capacity(cluster.targets.len());
    for target in &mut cluster.targets {
        let connection = &mut target.connection;
        connection.send().map_err(|source| BenchError::Connection { address: connection.address, source })?;
        let room = if connection.has_unsent() { PollFlags::OUT } else { PollFlags::empty() };
        sockets.push(PollFd::new(&connection.socket, PollFlags::IN | room));
    }
    wait(&mut sockets, patience)
}

/// Tells which sockets have something to read, after `patience` at the latest.
pub fn wait(sockets: &mut [PollFd], patience: Duration) -> Result<Vec<bool>, BenchError> {
    // Not an async runtime's timer: its millisecond ticks would show in the latencies.
    match poll(sockets, Timespec::try_from(patience).ok().as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => {}
        Err(errno) => return Err(BenchError::Poll(errno)),
    }
    Ok(sockets.iter().map(|socket| !(socket.revents() - PollFlags::OUT).is_empty()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_request_keeps_the_time_when_it_was_due() {
        let limits = Limits { ops: u64::MAX, time: Some(Duration::from_secs(2)) };
        let long_after = Duration::from_secs(9);
        let due = |rate, issued| Schedule { limits, rate, issued }.next_due(long_after);
        assert_eq!(due(Some(100), 150), Some(Duration::from_millis(1500)));
        assert_eq!(due(Some(100), 200), None);
        assert_eq!(due(None, 0), None);
    }
}
