//! Versions 4 and 5 of Cassandra's native protocol.
//!
//! One task serves a connection, and all its requests run inside that task. It reads the next
//! request only while there is memory for it and the client is taking its answers, so a busy node
//! pushes back through the socket.

mod checksum;
mod events;
mod frame;
#[cfg(feature = "fuzz")]
mod fuzz;
mod parts;
mod request;
mod response;
mod segment;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::net::IpAddr;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

pub(crate) use events::{ClientEvent, Clients};
use frame::{Compression, Dialect, HEADER, Header, V4, V5};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
#[cfg(feature = "fuzz")]
pub use fuzz::fuzz_frames;
use gyre_query::Plan;
use request::{Batch, Parameters, Request, Source};
pub(super) use response::describe_columns;
use response::{Response, columns_id};
use segment::Segments;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::statements::Statement;
use crate::core::Core;
use crate::error::RequestError;
use crate::front::execute::{Moment, Options, Outcome};
use crate::host::Stream;
use crate::memory::Lease;
use crate::trace;
use crate::wire::{Inbox, Outbox, PATIENCE};

const MOST_IN_FLIGHT: usize = 4096;
/// What a request takes besides its body, and how many copies of the body there may be at once.
const REQUEST_OVERHEAD: usize = 2 << 10;
const COPIES: usize = 3;
/// A dismissed connection is closed at its first pause of this length.
const PAUSE: Duration = Duration::from_millis(100);
/// A client that has stopped sending may still read. After this long, its queries are given up.
const LAST_ANSWERS: Duration = Duration::from_secs(1);

struct Connection {
    core: Rc<Core>,
    client: IpAddr,
    outbox: Rc<Outbox>,
    started: Cell<bool>,
    dialect: Cell<Dialect>,
    /// Set from when READY is sent until what is received is taken for segments too.
    awaited: Cell<Option<Segments>>,
    keyspace: RefCell<Option<String>>,
    topics: Cell<[bool; 3]>,
    dismissed: Notify,
    /// Whether the client has gone, a while ago.
    is_abandoned: Cell<bool>,
}

struct Frame {
    header: Header,
    body: Vec<u8>,
    lease: Lease,
}

pub(crate) async fn serve(core: Rc<Core>, client: IpAddr, stream: Stream) {
    let connection = Rc::new(Connection {
        outbox: Outbox::new(&core.memory),
        core,
        client,
        started: Cell::new(false),
        dialect: Cell::new(Dialect { version: V4, compression: None, segments: None }),
        awaited: Cell::new(None),
        keyspace: RefCell::new(None),
        topics: Cell::default(),
        dismissed: Notify::new(),
        is_abandoned: Cell::new(false),
    });
    connection.core.clients.add(&connection);
    let requests = async {
        connection.converse(Inbox::new(stream.reader)).await;
        connection.outbox.finish();
        std::future::pending().await
    };
    tokio::select! {
        biased;
        () = requests => {}
        _ = connection.outbox.send_to(stream.writer) => {}
    }
}

impl Connection {
    async fn converse(&self, inbox: Inbox) {
        let mut running = FuturesUnordered::new();
        let frames = futures_util::stream::unfold(inbox, async |mut inbox| {
            Some((self.receive(&mut inbox).await?, inbox))
        });
        let (mut frames, mut dismissal) = (std::pin::pin!(frames), std::pin::pin!(self.dismissed.notified()));
        let mut dismissed = false;
        loop {
            tokio::select! {
                biased;
                Some(()) = running.next() => {}
                frame = frames.next(), if running.len() < MOST_IN_FLIGHT => match frame {
                    Some(frame) => running.push(self.answer(frame)),
                    None => break,
                },
                () = &mut dismissal, if !dismissed => dismissed = true,
                () = async { Box::pin(tokio::time::sleep(PAUSE)).await }, if dismissed && running.is_empty() => break,
            }
        }
        let mut rest = std::pin::pin!(running.count());
        if Box::pin(timeout(LAST_ANSWERS, &mut rest)).await.is_err() {
            self.is_abandoned.set(true);
            rest.await;
        }
    }

    /// The next frame. `None` if there is to be no more.
    #[inline]
    async fn receive(&self, inbox: &mut Inbox) -> Option<Frame> {
        loop {
            self.outbox.room().await;
            // Older versions have a shorter header, so the first byte is judged alone.
            inbox.fill(1).await.ok()?;
            if let Some(segments) = self.awaited.take() {
                *inbox = segments.unwrap(std::mem::replace(inbox, Inbox::new(Box::new(tokio::io::empty()))));
                continue;
            }
            let version = inbox.bytes()[0];
            if version != self.dialect.get().version && !self.change_version(version) {
                return None;
            }
            inbox.fill(HEADER).await.ok()?;
            let header = Header::parse(inbox.take(HEADER).try_into().expect("it was filled"));
            if let Err(error) = self.check_size(header.length) {
                self.respond(header.stream, &Response::Error(error));
                Box::pin(timeout(PATIENCE, inbox.skip(header.length))).await.ok()?.ok()?;
                continue;
            }
            let lease = self.core.memory.admit(REQUEST_OVERHEAD + COPIES * header.length).await;
            if inbox.bytes().len() < header.length {
                Box::pin(timeout(PATIENCE, inbox.fill(header.length))).await.ok()?.ok()?;
            }
            return Some(Frame { header, body: inbox.take(header.length).to_vec(), lease });
        }
    }

    /// Goes over to `version`, or refuses it. STARTUP settles it for good.
    #[cold]
    fn change_version(&self, version: u8) -> bool {
        let dialect = self.dialect.get();
        let message = if self.started.get() {
            format!("this connection began in protocol version {}, and must stay in it", dialect.version)
        } else {
            self.dialect.set(Dialect { version: version.clamp(V4, V5), ..dialect });
            if matches!(version, V4 | V5) {
                return true;
            }
            // Drivers look for these very words before they try a lower version.
            format!(
                "Invalid or unsupported protocol version ({version}); supported versions are (4/v4, 5/v5)"
            )
        };
        self.respond(0, &Response::Error(RequestError::protocol(message)));
        false
    }

    #[inline]
    fn check_size(&self, bytes: usize) -> Result<(), RequestError> {
        match self.core.node.budget.request_limit() {
            limit if bytes <= limit => Ok(()),
            limit => Err(RequestError::invalid(format!(
                "the request takes {bytes} bytes, and this node takes at most {limit}; nothing was written"
            ))),
        }
    }

    #[inline]
    fn respond(&self, stream: i16, response: &Response) {
        let dialect = self.dialect.get();
        self.outbox
            .push(|out| frame::write(out, stream, dialect, |out| response.write(dialect.version, out)));
    }

    async fn answer(&self, mut frame: Frame) {
        if frame.header.is_traced() {
            return Box::pin(self.answer_with_trace(&mut frame)).await;
        }
        let response = self.process(&mut frame).await.unwrap_or_else(Response::Error);
        self.respond(frame.header.stream, &response);
        if let Response::Started(segments) = response {
            self.dialect.set(Dialect { segments, ..self.dialect.get() });
            self.awaited.set(segments);
        }
    }

    async fn answer_with_trace(&self, frame: &mut Frame) {
        let request = async {
            let response = self.process(frame).await;
            trace::note(|| {
                response.as_ref().map_or_else(|error| format!("Failed: {error}"), |_| "Done".into())
            });
            response.unwrap_or_else(Response::Error)
        };
        let (response, id) = self.core.node.traced(self.client, request).await;
        self.respond(frame.header.stream, &Response::Traced(id, Box::new(response)));
    }

    #[inline]
    async fn process(&self, Frame { header, body, lease }: &mut Frame) -> Result<Response, RequestError> {
        let Dialect { version, compression, .. } = self.dialect.get();
        if header.flags & frame::COMPRESSED != 0 && !body.is_empty() && version == V4 {
            let compression =
                compression.ok_or_else(|| RequestError::protocol("STARTUP named no compression"))?;
            let len = compression.expanded_len(body)?;
            self.check_size(len)?;
            lease.reserve(REQUEST_OVERHEAD + COPIES * len).await?;
            *body = compression.expand(body, len)?;
        }
        let (mut request, is_large) =
            (Request::parse(header, version, body)?, body.len() >= parts::FROM_BYTES);
        if is_large {
            Box::pin(self.core.cover_parts(request.texts().map(parts::in_text).sum(), lease)).await?;
        }
        match &mut request {
            Request::Run(source, known, Parameters { values, names, options, keyspace })
                if self.started.get() =>
            {
                let (source, options, keyspace) = (*source, *options, *keyspace);
                trace::describe(|| {
                    let (request, text) = match source {
                        Source::Text(text) => ("Execute a statement", text.into()),
                        Source::Prepared(id) => {
                            ("Execute a prepared statement", self.core.text_of(id).unwrap_or_default())
                        }
                    };
                    (request, describe(options).into_iter().chain([("query", text)]).collect())
                });
                let statement = self.statement(source, keyspace)?;
                let altered = known.is_some_and(|known| known != columns_id(&statement.columns));
                if !names.is_empty() {
                    let named: Vec<_> = names.iter().copied().zip(values.iter().copied()).collect();
                    *values = statement.prepared.order_named_values(&named)?.into();
                }
                if is_large {
                    let parts = self.core.parts_in_values(source, &statement.prepared, values);
                    Box::pin(self.core.cover_parts(parts, lease)).await?;
                }
                // A write, or a serial read that may be finishing others' writes, must run to its end.
                let may_stop =
                    matches!(statement.prepared.plan, Plan::Select(_)) && !options.level.is_serial();
                let outcome = {
                    let mut execution =
                        std::pin::pin!(self.core.execute(&statement.prepared, values, options, lease));
                    poll_fn(|context| match may_stop && self.is_abandoned.get() {
                        true => Poll::Ready(Err(RequestError::Declined("the client has gone".into()))),
                        false => execution.as_mut().poll(context),
                    })
                    .await?
                };
                if let Outcome::Keyspace(name) = &outcome {
                    self.keyspace.replace(Some(name.clone()));
                }
                Ok(match outcome {
                    Outcome::Rows(rows) if altered => Response::Altered(rows, statement),
                    outcome => Response::Result(outcome, statement),
                })
            }
            Request::Batch(batch) if self.started.get() => Box::pin(self.batch(batch, is_large, lease)).await,
            request => self.manage(request),
        }
    }

    #[inline]
    fn statement(&self, source: Source, keyspace: Option<&str>) -> Result<Rc<Statement>, RequestError> {
        match source {
            Source::Prepared(id) => self.core.statement(id),
            Source::Text(text) => {
                trace::note(|| format!("Parsing {text}"));
                self.core.statement_from(text, keyspace.or(self.keyspace.borrow().as_deref())).map(Rc::new)
            }
        }
    }

    async fn batch(
        &self,
        batch: &Batch<'_>,
        is_large: bool,
        lease: &mut Lease,
    ) -> Result<Response, RequestError> {
        trace::describe(|| ("Execute a batch", describe(batch.options)));
        let mut by_text: BTreeMap<&str, Rc<Statement>> = BTreeMap::new();
        let mut statements = Vec::with_capacity(batch.statements.len());
        for &(source, _) in &batch.statements {
            statements.push(match source {
                Source::Text(text) if by_text.contains_key(text) => by_text[text].clone(),
                Source::Text(text) => {
                    let statement = self.statement(source, batch.keyspace)?;
                    lease.reserve(lease.bytes() + statement.prepared.heap_size).await?;
                    by_text.entry(text).or_insert(statement).clone()
                }
                Source::Prepared(_) => self.statement(source, batch.keyspace)?,
            });
        }
        let bound = statements.iter().zip(&batch.statements);
        if is_large {
            let parts = bound
                .clone()
                .map(|(it, (source, values))| self.core.parts_in_values(*source, &it.prepared, values));
            self.core.cover_parts(parts.sum(), lease).await?;
        }
        let bound: Vec<_> =
            bound.map(|(statement, (_, values))| (&statement.prepared, &values[..])).collect();
        let (kind, options) = (batch.kind, batch.options);
        let effect = |moment: &mut Moment| gyre_query::batch(kind, &bound, options.timestamp, moment);
        Ok(match self.core.mutate(options, lease, effect).await? {
            Outcome::Done => Response::Void,
            verdict => Response::Result(verdict, statements[0].clone()),
        })
    }

    /// The requests that touch no data.
    fn manage(&self, request: &Request) -> Result<Response, RequestError> {
        let version = self.dialect.get().version;
        match (request, self.started.get()) {
            (Request::Options, _) => Ok(Response::Supported),
            (Request::Startup(options), false) => {
                let compression =
                    options.iter().find(|(name, value)| *name == "COMPRESSION" && !value.is_empty());
                let compression = compression.map(|(_, name)| Compression::named(name)).transpose()?;
                let segments = match compression {
                    _ if version == V4 => None,
                    None => Some(Segments::Plain),
                    Some(Compression::Lz4) => Some(Segments::Lz4),
                    Some(Compression::Snappy) => {
                        return Err(RequestError::protocol("version 5 has no snappy; use lz4, or version 4"));
                    }
                };
                self.dialect.set(Dialect {
                    version,
                    compression: compression.filter(|_| version == V4),
                    segments: None,
                });
                self.started.set(true);
                Ok(Response::Started(segments))
            }
            (_, false) => Err(RequestError::protocol("a connection begins with STARTUP or OPTIONS")),
            (&Request::Prepare(text, keyspace), true) => {
                trace::describe(|| ("Prepare a statement", vec![("query", text.into())]));
                let (id, statement) =
                    self.core.prepare(text, keyspace.or(self.keyspace.borrow().as_deref()))?;
                Ok(Response::Prepared(id, statement))
            }
            (Request::Register(names), true) => {
                let mut topics = self.topics.get();
                for &name in names {
                    let topic = events::TOPICS.iter().position(|topic| *topic == name);
                    topics
                        [topic.ok_or_else(|| RequestError::protocol("REGISTER names an unknown event"))?] =
                        true;
                }
                self.topics.set(topics);
                Ok(Response::Ready)
            }
            _ => Err(RequestError::protocol("STARTUP comes only once")),
        }
    }
}

/// The parameters of a trace, by Cassandra's names.
fn describe(options: Options) -> Vec<(&'static str, String)> {
    let levels = [("consistency_level", options.level), ("serial_consistency_level", options.serial)];
    let levels = levels.into_iter().map(|(name, level)| (name, level.to_string()));
    levels.chain(options.page_size.map(|size| ("page_size", size.to_string()))).collect()
}
