//! Measures where on the ring the load lies, and proposes token moves that even it out.

use std::rc::Rc;

use bincode::{Decode, Encode};
use gyre_ring::{HostId, Load, Token, loads_of, plan_by_load};
use gyre_storage::{Store, TableId};
use tokio::time::Instant;

use crate::cluster::View;
use crate::core::Core;
use crate::error::RequestError;
use crate::host::Priority;
use crate::link::{Answer, Control};
use crate::node::Node;

/// How many points all nodes send together, and the fewest that each may.
const POINTS: (usize, usize) = (200_000, 2000);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Measure {
    /// In table files.
    Bytes,
    /// For each second, lately.
    Requests,
}

/// So much load at or near a token.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub(crate) struct Point {
    pub table: TableId,
    pub token: Token,
    pub weight: f64,
}

/// A proposal. Nothing is done until its moves are queued as a task.
#[derive(Debug)]
pub(crate) struct Relief {
    /// The tokens that each node would take, be they new or another's.
    pub moves: Vec<(HostId, Vec<Token>)>,
    /// Each member's load as it is, and as it would be.
    pub loads: Vec<(HostId, f64, f64)>,
    /// The tokens that would get a range to themselves.
    pub isolated: Vec<Token>,
}

/// Fewer points that weigh the same together. Heavy tokens keep their place.
fn thin(mut points: Vec<Point>, most: usize) -> Vec<Point> {
    points.sort_by_key(|point| (point.table, point.token));
    let step = points.iter().map(|point| point.weight).sum::<f64>() / most as f64;
    let (mut thinned, mut held) = (Vec::new(), 0.0);
    for same in points.chunk_by(|a, b| (a.table, a.token) == (b.table, b.token)) {
        held += same.iter().map(|point| point.weight).sum::<f64>();
        if held >= step {
            thinned.push(Point { weight: std::mem::take(&mut held), ..same[0] });
        }
    }
    thinned
}

impl Node {
    pub(crate) async fn points(&self, measure: Measure, most: usize) -> Vec<Point> {
        if measure == Measure::Requests {
            let now = Instant::now();
            let points = self.watch.samples(now).points.clone();
            let seconds = points.front().map_or(1.0, |(first, _)| (now - *first).as_secs_f64().max(1.0));
            return thin(
                points.iter().map(|&(_, it)| Point { weight: it.weight / seconds, ..it }).collect(),
                most,
            );
        }
        let tables: Vec<_> = self.view().metadata.schema.tables().map(|table| table.storage).collect();
        let weigh = move |store: &Store| {
            let mut points = Vec::new();
            for table in tables {
                let add = |token, bytes| points.push(Point { table, token, weight: bytes as f64 });
                // A table that is gone or damaged weighs nothing.
                let _ = store.weigh(table, add);
            }
            thin(points, most)
        };
        self.offload(Priority::Urgent, weigh).await
    }
}

impl Core {
    pub(crate) async fn relief(self: &Rc<Self>, measure: Measure) -> Result<Relief, RequestError> {
        let view = self.node.view();
        if view.metadata.change.is_some() {
            return Err(RequestError::invalid(
                "the ring is changing, and its load with it; try again afterwards",
            ));
        }
        let most = (POINTS.0 / view.metadata.members.len().max(1)).max(POINTS.1);
        let (answers, unheard) = self.poll(Control::Points(measure, most as u32)).await;
        if !unheard.is_empty() {
            let nodes = unheard.join(", ");
            return Err(RequestError::invalid(format!(
                "the load of {nodes} is unknown; every node must be up"
            )));
        }
        let points = answers
            .into_iter()
            .flat_map(|it| if let Answer::Points(points) = it { points } else { Vec::new() });
        let points = points.filter(|point| point.weight.is_finite()).collect();
        Ok(self.node.offload(Priority::Urgent, move |_| propose(&view, measure, points)).await)
    }
}

fn propose(view: &View, measure: Measure, points: Vec<Point>) -> Relief {
    let mut loads: Vec<Load> = Vec::new();
    for Point { table, token, weight } in points {
        let Some(layout) = view.route_of(table).map(|route| &route.spread.layouts[0]) else { continue };
        // A request is counted by its coordinator, but a byte by each replica.
        let copies =
            if measure == Measure::Bytes { layout.placement.replicas(token).len().max(1) } else { 1 };
        let at = loads.iter().position(|load| load.replication == layout.replication).unwrap_or_else(|| {
            loads.push(Load { replication: layout.replication.clone(), points: Vec::new() });
            loads.len() - 1
        });
        loads[at].points.push((token, weight / copies as f64));
    }
    let old = view.ring().nodes();
    let (new, isolated) = plan_by_load(old, &loads);
    let moves = old.iter().zip(&new).map(|(old, new)| {
        (
            old.id,
            Vec::from_iter(new.tokens.iter().copied().filter(|it| old.tokens.binary_search(it).is_err())),
        )
    });
    let figures = old.iter().zip(loads_of(old, &loads)).zip(loads_of(&new, &loads));
    Relief {
        moves: moves.filter(|(_, tokens)| !tokens.is_empty()).collect(),
        loads: figures.map(|((node, before), after)| (node.id, before, after)).collect(),
        isolated,
    }
}
