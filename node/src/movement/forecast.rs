//! What a change would move, for an operator to see before it is made.

use std::collections::BTreeMap;

use gyre_ring::{HostId, Placement, Ring};

use super::{Refusal, Reports, automatic_replication};
use crate::cluster::View;

pub(crate) struct Forecast {
    /// Bytes by source and receiver. It goes by the size of files, so what is only in memory is left out.
    pub transfers: BTreeMap<(HostId, HostId), u64>,
    /// The view that the change's first step would give.
    pub view: View,
}

impl Forecast {
    pub(super) fn new(view: View, down: &[HostId], reports: &Reports) -> Result<Self, Refusal> {
        // For each node and table, the bytes that it would have if it held the whole ring.
        let mut densities = BTreeMap::new();
        for (spread, tables) in view.spreads() {
            for (&id, share) in view.metadata.members.keys().zip(spread.old().placement.shares()) {
                let bytes = |table| {
                    reports.get(&id)?.bytes.get(table).map(|&bytes| ((id, *table), bytes as f64 / share))
                };
                densities.extend(tables.iter().filter_map(bytes));
            }
        }
        let mut transfers = BTreeMap::new();
        for shipment in view.shipments(down)? {
            for from in shipment.transfer.from.iter().map(|&from| view.id_of(from)) {
                let density: f64 =
                    shipment.tables.iter().filter_map(|&table| densities.get(&(from, table))).sum();
                let bytes: &mut u64 = transfers.entry((from, view.id_of(shipment.transfer.to))).or_default();
                *bytes += (density * shipment.range.share()) as u64;
            }
        }
        Ok(Self { transfers, view })
    }
}

impl View {
    /// The fraction of all data that each member holds a copy of, in the old ring or in the new.
    /// Keyspaces count by their tables; with none, it is what a keyspace that names no replication would get.
    pub(crate) fn shares(&self, new: bool) -> Vec<f64> {
        let ring: &Ring =
            if new { self.rings().last() } else { self.rings().first() }.expect("there is a ring");
        if self.tables.is_empty() {
            return Placement::new(ring, &automatic_replication(ring.nodes())).shares();
        }
        let mut sums = vec![0.0; ring.nodes().len()];
        for (spread, _) in self.spreads() {
            let shares = if new { spread.new_or_only() } else { spread.old() }.placement.shares();
            let part = self.tables_of(spread).count() as f64 / self.tables.len() as f64;
            sums.iter_mut().zip(shares).for_each(|(sum, share)| *sum += part * share);
        }
        sums
    }
}
