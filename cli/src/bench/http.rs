//! The same load through the HTTP row routes. As with real clients, a connection carries one request at a time.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use serde::Deserialize;
use serde_json::json;

use super::driver::{Limits, Outcome, STALL, Schedule, wait};
use super::operation::{Operation, contents};
use super::wire::{Answer, Malformed, Reader, Values};
use super::workload::{Generator, Workload};
use super::{BenchError, Options};

/// No answer to these workloads comes near it.
const INBOX_BYTES: usize = 16 << 10;

struct Connection {
    socket: TcpStream,
    inbox: Box<[u8]>,
    received: usize,
    /// With when it was due.
    pending: Option<(Operation, Duration)>,
}

#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    rows: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    c0: String,
    c1: String,
    c2: String,
    c3: String,
    c4: String,
}

pub fn can_run(workload: Workload) -> bool {
    matches!(workload, Workload::Insert | Workload::Read | Workload::Mixed | Workload::Verify)
}

pub fn run(
    address: SocketAddr,
    mut generator: Generator,
    limits: Limits,
    options: &Options,
    is_interrupted: impl Fn() -> bool,
) -> Result<Outcome, BenchError> {
    let failed = |source| BenchError::Connection { address, source };
    let connections = (0..options.in_flight).map(|_| Connection::open(address));
    let mut connections = connections.collect::<Result<Vec<_>, _>>().map_err(failed)?;
    let (mut outcome, mut schedule) = (Outcome::new(), Schedule { limits, rate: options.rate, issued: 0 });
    let (start, mut request) = (Instant::now(), Vec::new());
    loop {
        let now = start.elapsed();
        if is_interrupted() {
            schedule.end(now);
        }
        for connection in connections.iter_mut().filter(|connection| connection.pending.is_none()) {
            let Some(due) = schedule.next_due(now).filter(|&due| due <= now) else { break };
            let operation = generator.next();
            request.clear();
            write_request(&mut request, operation, address, options).map_err(failed)?;
            connection.socket.write_all(&request).map_err(failed)?;
            connection.pending = Some((operation, due));
            schedule.issued += 1;
        }
        let busy = connections.iter().filter(|connection| connection.pending.is_some()).count();
        let patience = match schedule.next_due(now) {
            None if busy == 0 => return Ok(Outcome { elapsed: now, ..outcome }),
            Some(due) if busy < connections.len() => due.saturating_sub(now),
            _ => STALL,
        };
        let mut sockets: Vec<_> =
            connections.iter().map(|it| PollFd::new(&it.socket, PollFlags::IN)).collect();
        let readable = wait(&mut sockets, patience)?;
        if start.elapsed() - now >= STALL {
            return Err(BenchError::Stalled(STALL));
        }
        for (connection, _) in connections.iter_mut().zip(readable).filter(|&(_, readable)| readable) {
            connection.receive(&mut outcome, start).map_err(failed)?;
        }
    }
}

fn write_request(
    out: &mut Vec<u8>,
    operation: Operation,
    host: SocketAddr,
    options: &Options,
) -> io::Result<()> {
    let Options { keyspace, consistency, .. } = options;
    let id = u64::from_be_bytes(operation.partition_key());
    let method = if operation.is_write() { "PUT" } else { "GET" };
    write!(
        out,
        "{method} /v1/tables/{keyspace}/items/{id}?consistency={consistency} HTTP/1.1\r\nHost: {host}\r\n"
    )?;
    if !operation.is_write() {
        return out.write_all(b"\r\n");
    }
    let [c0, c1, c2, c3, c4] = contents(id, 0).map(|text| String::from_utf8_lossy(&text).into_owned());
    let row = json!({ "c0": c0, "c1": c1, "c2": c2, "c3": c3, "c4": c4 }).to_string();
    write!(out, "Content-Length: {}\r\n\r\n{row}", row.len())
}

impl Connection {
    fn open(address: SocketAddr) -> io::Result<Connection> {
        let socket = TcpStream::connect_timeout(&address, STALL)?;
        socket.set_nodelay(true)?;
        Ok(Connection { socket, inbox: vec![0; INBOX_BYTES].into(), received: 0, pending: None })
    }

    /// Reads once, and records the answer if that completes it.
    fn receive(&mut self, outcome: &mut Outcome, start: Instant) -> io::Result<()> {
        match self.socket.read(&mut self.inbox[self.received..])? {
            0 => return Err(io::Error::new(ErrorKind::UnexpectedEof, "the node closed it")),
            read => self.received += read,
        }
        let Some((status, body)) = parse(&self.inbox[..self.received])? else { return Ok(()) };
        let (operation, due) = self.pending.take().ok_or(Malformed)?;
        let mut cells = Vec::new();
        // A row that is missing is a 404, which reads as a page without rows.
        let answer = if status == 200 || status == 404 && !operation.is_write() {
            let Page { rows } = serde_json::from_slice(body)?;
            for Row { c0, c1, c2, c3, c4 } in &rows {
                [c0, c1, c2, c3, c4].iter().for_each(|text| Values::new(&mut cells).push(text.as_bytes()));
            }
            Answer::Rows { count: rows.len() as u64, cells: Reader(&cells) }
        } else {
            Answer::Error(format!("status {status}: {}", String::from_utf8_lossy(body).trim_end()))
        };
        self.received = 0;
        Ok(outcome.record(operation, answer, start.elapsed() - due)?)
    }
}

/// A response's status and body, once all of it has come.
fn parse(bytes: &[u8]) -> Result<Option<(u16, &[u8])>, Malformed> {
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let mut response = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(head) = response.parse(bytes).map_err(|_| Malformed)? else {
        return Ok(None);
    };
    let length = response.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let length: usize = length.and_then(|it| str::from_utf8(it.value).ok()?.parse().ok()).ok_or(Malformed)?;
    Ok(response.code.zip(bytes[head..].get(..length)))
}
