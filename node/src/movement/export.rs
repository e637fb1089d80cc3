//! The sending side of a copy. The receiver orders a stream and pulls its chunks, so it sets the pace.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use bincode::{Decode, Encode};
use gyre_ring::Token;
use gyre_storage::{Error, Export, Mark, TableId};
use tokio::time::sleep;

use crate::cluster::Epoch;
use crate::core::Core;
use crate::host::Priority;
use crate::link::{Answer, Peer, Reply};

/// A stream that nobody has pulled from for so long is dropped, which frees its files.
const ABANDONED: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct Order {
    /// The change or the rebuild that it is for: see [`Metadata::copy_epoch`](crate::cluster::Metadata::copy_epoch).
    pub change: Epoch,
    pub table: TableId,
    /// The first and last token of each range, ascending.
    pub ranges: Vec<(Token, Token)>,
    pub since: Mark,
    /// Whether the memtables must be flushed first.
    pub flush: bool,
}

/// The open streams of one core: one for each receiver.
#[derive(Default)]
pub(crate) struct Exports {
    open: RefCell<BTreeMap<Peer, Stream>>,
}

struct Stream {
    id: u64,
    /// Out while a chunk is being made.
    export: Option<Export>,
    is_idle: bool,
}

impl Core {
    pub(crate) async fn export(self: &Rc<Self>, to: Peer, order: Order) -> Reply {
        let Order { change, table, ranges, since, flush } = order;
        self.settled().await;
        // Before it has adopted the change it may still take writes for the old ring alone, and
        // after the change it may have erased the ranges.
        let is_current =
            || self.node.view().metadata.copy_epoch() == change && self.node.ledger.adopted() >= change;
        if !is_current() || !ranges.iter().flat_map(|&(first, last)| [first, last]).is_sorted() {
            return Reply::Stale;
        }
        let ranges: Vec<_> = ranges.into_iter().map(|(first, last)| first..=last).collect();
        let export = async {
            if flush {
                self.node.flush(table).await?;
            }
            self.node.offload(Priority::Background, move |store| store.export(table, &ranges, since)).await
        };
        match export.await {
            Err(Error::NoTable(_)) => Reply::Stale,
            Err(error) => self.node.failure(&error),
            Ok(_) if !is_current() => Reply::Stale,
            Ok(export) => {
                // A restarted node must not take a pull for an earlier stream as one for this.
                let (stream, mark) = (self.node.host.random() as u64, export.mark);
                self.exports
                    .open
                    .borrow_mut()
                    .insert(to, Stream { id: stream, export: Some(export), is_idle: false });
                self.spawn(async move |core| core.exports.expire(to, stream).await);
                Answer::Exporting { stream, mark }.into()
            }
        }
    }

    pub(crate) async fn pull(self: &Rc<Self>, to: Peer, id: u64) -> Reply {
        let Some(mut export) = self.exports.with(to, id, |stream| stream.export.take()).flatten() else {
            return Reply::Failed("the stream is gone".into());
        };
        let node = self.node.clone();
        let (export, chunk) = self
            .node
            .offload(Priority::Background, move |_| {
                let chunk = export.next_chunk(node.next_step());
                (export, chunk)
            })
            .await;
        match chunk {
            Ok(Some(chunk)) => {
                self.exports.with(to, id, |stream| (stream.export, stream.is_idle) = (Some(export), false));
                Answer::Chunk(chunk).into()
            }
            Ok(None) => Reply::Done,
            Err(error) => self.node.failure(&error),
        }
    }
}

impl Exports {
    fn with<T>(&self, to: Peer, id: u64, work: impl FnOnce(&mut Stream) -> T) -> Option<T> {
        self.open.borrow_mut().get_mut(&to).filter(|stream| stream.id == id).map(work)
    }

    async fn expire(&self, to: Peer, id: u64) {
        while self.with(to, id, |stream| std::mem::replace(&mut stream.is_idle, true)) == Some(false) {
            sleep(ABANDONED).await;
        }
        self.open.borrow_mut().retain(|_, stream| stream.id != id);
    }
}
