//! Who the members are, and how they come to agree on that and on the schema.
//!
//! All of it is one value, the [`Metadata`], which goes from one epoch to the next by an [`Entry`]
//! that the voters choose with Paxos. There is no leader: any node proposes, and a node that hears
//! of a newer epoch fetches it from whoever told it.

mod answer;
mod gossip;
mod ledger;
mod liveness;
mod membership;
mod metadata;
mod propose;
mod schema;
mod view;

pub(crate) use gossip::Gossip;
pub(crate) use ledger::{Ledger, last_addresses, open_store, recover};
pub(crate) use membership::take_part;
pub(crate) use metadata::{ClusterId, Edit, Entry, Epoch, Member, Metadata};
pub(crate) use view::{BATCHES, Layout, Spread, TableRoute, View, votes_of};
