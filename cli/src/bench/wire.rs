//! The little of native protocol v4 that a load generator needs, over one buffered socket.
//!
//! ```text
//! frame:  version u8 | flags u8 | stream u16 | opcode u8 | length u32 | body
//! ```

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use gyre_ring::Consistency;

const HEADER: usize = 9;
const ERROR: u8 = 0x00;
const STARTUP: u8 = 0x01;
const READY: u8 = 0x02;
const QUERY: u8 = 0x07;
const RESULT: u8 = 0x08;
const PREPARE: u8 = 0x09;
const EXECUTE: u8 = 0x0A;
const LIST: u16 = 0x20;
const MAP: u16 = 0x21;
const SET: u16 = 0x22;
const PAGE_SIZE: u32 = 5000;
/// No answer to these workloads comes near it.
const INBOX_BYTES: usize = 1 << 20;
const SETUP_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the answer is not well formed")]
pub struct Malformed;

impl From<Malformed> for io::Error {
    fn from(error: Malformed) -> Self {
        io::Error::new(ErrorKind::InvalidData, error)
    }
}

/// Takes the protocol's notations off the front of a body.
#[derive(Debug)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..length).ok_or(Malformed)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        self.take(N)?.try_into().map_err(|_| Malformed)
    }

    fn short(&mut self) -> Result<u16, Malformed> {
        self.array().map(u16::from_be_bytes)
    }

    fn int(&mut self) -> Result<i32, Malformed> {
        self.array().map(i32::from_be_bytes)
    }

    fn string(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.short()?;
        self.take(length.into())
    }

    pub fn value(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        usize::try_from(self.int()?).ok().map(|length| self.take(length)).transpose()
    }

    /// Passes over the description of a result whose columns are scalars, or collections of them.
    fn skip_metadata(&mut self) -> Result<(), Malformed> {
        let (flags, columns) = (self.int()?, self.int()?);
        let (one_table, more_pages, omitted) = (flags & 1 != 0, flags & 2 != 0, flags & 4 != 0);
        if more_pages {
            self.value()?;
        }
        for column in 0..if omitted { 0 } else { columns } {
            if column == 0 || !one_table {
                self.string()?;
                self.string()?;
            }
            self.string()?;
            let inner_types = match self.short()? {
                LIST | SET => 1,
                MAP => 2,
                _ => 0,
            };
            self.take(2 * inner_types)?;
        }
        Ok(())
    }
}

/// The bound values of a request that is being written.
pub struct Values<'a> {
    out: &'a mut Vec<u8>,
    count: u16,
}

impl<'a> Values<'a> {
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Values { out, count: 0 }
    }

    #[inline]
    pub fn push(&mut self, value: &[u8]) {
        self.out.extend_from_slice(&(value.len() as u32).to_be_bytes());
        self.out.extend_from_slice(value);
        self.count += 1;
    }
}

#[derive(Debug)]
pub enum Answer<'a> {
    Ready,
    Prepared(&'a [u8]),
    /// A write's answer counts as no rows.
    Rows {
        count: u64,
        cells: Reader<'a>,
    },
    Error(String),
}

impl<'a> Answer<'a> {
    fn parse(flags: u8, opcode: u8, mut body: Reader<'a>) -> Result<Answer<'a>, Malformed> {
        let has_warnings = flags & 0x08 != 0;
        for _ in 0..if has_warnings { body.short()? } else { 0 } {
            body.string()?;
        }
        if opcode == READY {
            return Ok(Answer::Ready);
        }
        match (opcode, body.int()?) {
            (ERROR, code) => {
                Ok(Answer::Error(format!("{} (code {code:#06x})", String::from_utf8_lossy(body.string()?))))
            }
            (RESULT, 1) => Ok(Answer::Rows { count: 0, cells: body }),
            (RESULT, 2) => {
                body.skip_metadata()?;
                Ok(Answer::Rows { count: body.int()?.try_into().map_err(|_| Malformed)?, cells: body })
            }
            (RESULT, 4) => body.string().map(Answer::Prepared),
            _ => Err(Malformed),
        }
    }
}

/// Requests gather until [`Connection::send`], so that many share a system call.
pub struct Connection {
    pub address: SocketAddr,
    pub socket: TcpStream,
    outbox: Vec<u8>,
    inbox: Box<[u8]>,
    received: usize,
}

impl Connection {
    /// The socket blocks until the caller says otherwise.
    pub fn open(address: SocketAddr) -> io::Result<Connection> {
        let socket = TcpStream::connect_timeout(&address, SETUP_TIMEOUT)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(SETUP_TIMEOUT))?;
        let inbox = vec![0; INBOX_BYTES].into();
        let mut connection = Connection { address, socket, outbox: Vec::new(), inbox, received: 0 };
        connection.frame(0, STARTUP, |body| body.extend(b"\0\x01\0\x0bCQL_VERSION\0\x053.0.0"));
        connection.call(|answer| matches!(answer, Answer::Ready).then_some(()))?;
        Ok(connection)
    }

    /// The statement's id.
    pub fn prepare(&mut self, cql: &str) -> io::Result<Vec<u8>> {
        self.frame(0, PREPARE, |body| Values::new(body).push(cql.as_bytes()));
        self.call(|answer| if let Answer::Prepared(id) = answer { Some(id.to_vec()) } else { None })
    }

    /// Queues a request with what drivers usually send: a page size, a timestamp, and a wish
    /// to be spared the result's metadata.
    #[inline]
    pub fn execute(
        &mut self,
        stream: u16,
        id: &[u8],
        level: Consistency,
        micros: i64,
        bind: impl FnOnce(&mut Values),
    ) {
        const VALUES_NO_METADATA_PAGE_SIZE_TIMESTAMP: u8 = 0x01 | 0x02 | 0x04 | 0x20;
        self.frame(stream, EXECUTE, |body| {
            body.extend_from_slice(&(id.len() as u16).to_be_bytes());
            body.extend_from_slice(id);
            body.extend_from_slice(&level.code().to_be_bytes());
            body.extend_from_slice(&[VALUES_NO_METADATA_PAGE_SIZE_TIMESTAMP, 0, 0]);
            let count_at = body.len() - 2;
            let mut values = Values::new(body);
            bind(&mut values);
            let count = values.count;
            body[count_at..][..2].copy_from_slice(&count.to_be_bytes());
            body.extend_from_slice(&PAGE_SIZE.to_be_bytes());
            body.extend_from_slice(&micros.to_be_bytes());
        });
    }

    /// The same for a statement that is not prepared, and has no markers.
    pub fn query(&mut self, stream: u16, level: Consistency, micros: i64, text: impl FnOnce(&mut Vec<u8>)) {
        const PAGE_SIZE_TIMESTAMP: u8 = 0x04 | 0x20;
        self.frame(stream, QUERY, |body| {
            with_length(body, text);
            body.extend_from_slice(&level.code().to_be_bytes());
            body.push(PAGE_SIZE_TIMESTAMP);
            body.extend_from_slice(&PAGE_SIZE.to_be_bytes());
            body.extend_from_slice(&micros.to_be_bytes());
        });
    }

    pub fn has_unsent(&self) -> bool {
        !self.outbox.is_empty()
    }

    /// Writes as much as the socket takes.
    pub fn send(&mut self) -> io::Result<()> {
        if self.has_unsent() {
            let written = unless_busy(self.socket.write(&self.outbox))?;
            self.outbox.drain(..written.unwrap_or(0));
        }
        Ok(())
    }

    /// Reads once and passes on each whole answer with its stream. False if there was nothing to read.
    pub fn receive(
        &mut self,
        mut each: impl FnMut(u16, Answer) -> Result<(), Malformed>,
    ) -> io::Result<bool> {
        match unless_busy(self.socket.read(&mut self.inbox[self.received..]))? {
            None => return Ok(false),
            Some(0) => return Err(io::Error::new(ErrorKind::UnexpectedEof, "the node closed it")),
            Some(read) => self.received += read,
        }
        let mut rest = &self.inbox[..self.received];
        while let Some((&[version, flags, s0, s1, opcode, l0, l1, l2, l3], after)) = rest.split_first_chunk()
        {
            let length = u32::from_be_bytes([l0, l1, l2, l3]) as usize;
            if version != 0x84 || length > INBOX_BYTES - HEADER {
                return Err(Malformed.into());
            }
            let Some((body, after)) = after.split_at_checked(length) else { break };
            each(u16::from_be_bytes([s0, s1]), Answer::parse(flags, opcode, Reader(body))?)?;
            rest = after;
        }
        let left = rest.len();
        self.inbox.copy_within(self.received - left..self.received, 0);
        self.received = left;
        Ok(true)
    }

    #[inline]
    fn frame(&mut self, stream: u16, opcode: u8, body: impl FnOnce(&mut Vec<u8>)) {
        let [high, low] = stream.to_be_bytes();
        self.outbox.extend_from_slice(&[4, 0, high, low, opcode]);
        with_length(&mut self.outbox, body);
    }

    /// Sends the one queued request and waits for an answer that `expect` recognises.
    fn call<T>(&mut self, expect: impl Fn(Answer) -> Option<T>) -> io::Result<T> {
        self.socket.write_all(&std::mem::take(&mut self.outbox))?;
        let mut outcome = None;
        loop {
            let heard = self.receive(|_, answer| {
                outcome = Some(match answer {
                    Answer::Error(message) => Err(io::Error::other(message)),
                    answer => Ok(expect(answer).ok_or(Malformed)?),
                });
                Ok(())
            })?;
            match outcome {
                Some(outcome) => return outcome,
                None if heard => {}
                None => return Err(ErrorKind::TimedOut.into()),
            }
        }
    }
}

/// Appends what `content` does, after its length.
#[inline]
fn with_length(out: &mut Vec<u8>, content: impl FnOnce(&mut Vec<u8>)) {
    out.extend_from_slice(&[0; 4]);
    let start = out.len();
    content(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
}

fn unless_busy(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(None),
        other => other.map(Some),
    }
}
