//! Finds the partitions that take more than their share, and keeps them from starving the rest.
//!
//! Each coordinator [samples](watch) its requests into a [sketch] of fixed size, and a [report] joins
//! those of all nodes with the largest partitions of their stores. Identical reads of a hot partition
//! are [shared](sharing), and a table may [throttle] each of its own. The same samples tell how
//! to move tokens so as to [relieve](relief) the busiest nodes.

mod relief;
mod report;
mod sharing;
mod sketch;
mod throttle;
mod watch;

pub(crate) use relief::{Measure, Point, Relief};
pub(crate) use report::Sightings;
pub(crate) use sharing::Turns;
pub(crate) use throttle::Throttle;
pub(crate) use watch::{Access, Sampler, Watch};
