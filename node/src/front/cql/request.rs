//! Reads the bodies of requests. What it returns borrows from them.

use gyre_query::{BatchKind, Error, Value};
use gyre_ring::Consistency;
use gyre_storage::Timestamp;
use smallvec::SmallVec;

use super::frame::{CUSTOM_PAYLOAD, Header, Reader, TRACING, V4};
use crate::error::RequestError;
use crate::front::execute::Options;

const STARTUP: u8 = 0x01;
const OPTIONS: u8 = 0x05;
const QUERY: u8 = 0x07;
const PREPARE: u8 = 0x09;
const EXECUTE: u8 = 0x0A;
const REGISTER: u8 = 0x0B;
const BATCH: u8 = 0x0D;

const VALUES: u32 = 0x01;
const PAGE_SIZE: u32 = 0x04;
const PAGING_STATE: u32 = 0x08;
const SERIAL_LEVEL: u32 = 0x10;
const TIMESTAMP: u32 = 0x20;
const NAMES: u32 = 0x40;
const KEYSPACE: u32 = 0x80;
const NOW_IN_SECONDS: u32 = 0x100;
/// Among the flags of PREPARE.
const PREPARE_KEYSPACE: u32 = 0x01;

type Result<T> = std::result::Result<T, RequestError>;
pub(super) type Values<'a> = SmallVec<[Value<'a>; 8]>;

#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Text(&'a str),
    Prepared(u128),
}

/// What follows the statement in QUERY and EXECUTE.
pub(super) struct Parameters<'a> {
    pub values: Values<'a>,
    /// One for each value, if they were sent by name.
    pub names: Vec<&'a str>,
    pub options: Options<'a>,
    /// Stands in for the connection's.
    pub keyspace: Option<&'a str>,
}

pub(super) struct Batch<'a> {
    pub kind: BatchKind,
    pub statements: Vec<(Source<'a>, Values<'a>)>,
    pub options: Options<'a>,
    /// Stands in for the connection's.
    pub keyspace: Option<&'a str>,
}

#[expect(clippy::large_enum_variant, reason = "the large one is the usual one, and must not allocate")]
pub(super) enum Request<'a> {
    Options,
    Startup(Vec<(&'a str, &'a str)>),
    Register(Vec<&'a str>),
    /// With the keyspace that stands in for the connection's.
    Prepare(&'a str, Option<&'a str>),
    /// With what the client knows the result's columns by, if it says.
    Run(Source<'a>, Option<&'a [u8]>, Parameters<'a>),
    Batch(Box<Batch<'a>>),
}

impl<'a> Request<'a> {
    /// `body` is not compressed.
    #[inline]
    pub fn parse(header: &Header, version: u8, body: &'a [u8]) -> Result<Self> {
        let mut reader = Reader(body);
        if header.flags & CUSTOM_PAYLOAD != 0 {
            reader.skip_payload()?;
        }
        Ok(match header.opcode {
            EXECUTE | QUERY => {
                let is_prepared = header.opcode == EXECUTE;
                let source = reader.source(is_prepared)?;
                let known = (version > V4 && is_prepared).then(|| reader.short_bytes()).transpose()?;
                Self::Run(source, known, reader.parameters(version)?)
            }
            BATCH => Self::Batch(Box::new(reader.batch(version)?)),
            PREPARE => {
                let (text, flags) = (reader.long_string()?, if version == V4 { 0 } else { reader.u32()? });
                Self::Prepare(text, reader.keyspace(flags & PREPARE_KEYSPACE)?)
            }
            OPTIONS => Self::Options,
            STARTUP => Self::Startup(reader.string_map()?),
            REGISTER => Self::Register(reader.string_list()?),
            opcode => return Err(RequestError::protocol(format!("opcode {opcode:#04x} is no request"))),
        })
    }

    /// The statements that have to be parsed for it.
    pub fn texts(&self) -> impl Iterator<Item = &'a str> {
        let (own, batched) = match self {
            Self::Prepare(text, _) => (Some(Source::Text(text)), &[][..]),
            Self::Run(source, ..) => (Some(*source), &[][..]),
            Self::Batch(batch) => (None, &batch.statements[..]),
            _ => (None, &[][..]),
        };
        let sources = own.into_iter().chain(batched.iter().map(|(source, _)| *source));
        sources.filter_map(|source| if let Source::Text(text) = source { Some(text) } else { None })
    }
}

impl Header {
    /// Whether the client wants a trace, of a request that can have one.
    #[inline]
    pub fn is_traced(&self) -> bool {
        self.flags & TRACING != 0 && matches!(self.opcode, QUERY | PREPARE | EXECUTE | BATCH)
    }
}

impl<'a> Reader<'a> {
    #[inline]
    fn source(&mut self, prepared: bool) -> Result<Source<'a>> {
        if !prepared {
            return self.long_string().map(Source::Text);
        }
        let id = self.short_bytes()?.try_into();
        let id = id.map_err(|_| RequestError::protocol("a prepared statement's id has 16 bytes"))?;
        Ok(Source::Prepared(u128::from_be_bytes(id)))
    }

    #[inline]
    fn parameters(&mut self, version: u8) -> Result<Parameters<'a>> {
        let (level, flags) = (self.level()?, self.flags(version)?);
        let (mut values, mut names) = (Values::new(), Vec::new());
        for _ in 0..if flags & VALUES != 0 { self.u16()? } else { 0 } {
            if flags & NAMES != 0 {
                names.push(self.string()?);
            }
            values.push(self.value()?);
        }
        Ok(Parameters {
            values,
            names,
            options: self.options(level, flags)?,
            keyspace: self.keyspace(flags & KEYSPACE)?,
        })
    }

    fn batch(&mut self, version: u8) -> Result<Batch<'a>> {
        let kinds = [BatchKind::Logged, BatchKind::Unlogged, BatchKind::Counter];
        let kind =
            *kinds.get(usize::from(self.u8()?)).ok_or(RequestError::protocol("no batch has that type"))?;
        let mut statements = Vec::new();
        for _ in 0..self.u16()? {
            let prepared = self.u8()? != 0;
            let source = self.source(prepared)?;
            statements.push((source, (0..self.u16()?).map(|_| self.value()).collect::<Result<_>>()?));
        }
        let (level, flags) = (self.level()?, self.flags(version)?);
        let options = self.options(level, flags & (SERIAL_LEVEL | TIMESTAMP))?;
        Ok(Batch { kind, statements, options, keyspace: self.keyspace(flags & KEYSPACE)? })
    }

    #[inline]
    fn flags(&mut self, version: u8) -> Result<u32> {
        if version == V4 {
            return self.u8().map(|flags| u32::from(flags) & !KEYSPACE);
        }
        match self.u32()? {
            flags if flags & NOW_IN_SECONDS == 0 => Ok(flags),
            _ => Err(Error::Unsupported("a request that sets the time (now_in_seconds)".into()).into()),
        }
    }

    #[inline]
    fn keyspace(&mut self, flag: u32) -> Result<Option<&'a str>> {
        (flag != 0).then(|| self.string()).transpose()
    }

    #[inline]
    fn options(&mut self, level: Consistency, flags: u32) -> Result<Options<'a>> {
        let mut options = Options {
            level,
            serial: Consistency::Serial,
            page_size: None,
            paging_state: None,
            timestamp: None,
        };
        if flags & PAGE_SIZE != 0 {
            options.page_size = u32::try_from(self.u32()? as i32).ok();
        }
        if flags & PAGING_STATE != 0
            && let Value::Bytes(state) = self.value()?
        {
            options.paging_state = Some(state);
        }
        if flags & SERIAL_LEVEL != 0 {
            options.serial = self.level()?;
        }
        if flags & TIMESTAMP != 0 {
            options.timestamp = Some(Timestamp(i64::from_be_bytes(self.array()?)));
        }
        Ok(options)
    }

    #[inline]
    fn level(&mut self) -> Result<Consistency> {
        let code = self.u16()?;
        Consistency::from_code(code)
            .ok_or_else(|| RequestError::protocol(format!("no consistency level has the code {code}")))
    }

    fn string_list(&mut self) -> Result<Vec<&'a str>> {
        (0..self.u16()?).map(|_| self.string()).collect()
    }

    fn string_map(&mut self) -> Result<Vec<(&'a str, &'a str)>> {
        (0..self.u16()?).map(|_| Ok((self.string()?, self.string()?))).collect()
    }

    /// A custom payload is for a server's plug-ins, and Gyre has none.
    fn skip_payload(&mut self) -> Result<()> {
        (0..self.u16()?).try_for_each(|_| self.short_bytes().and_then(|_| self.value()).map(drop))
    }
}
