//! Time: the hybrid clock that stamps writes, and the check that the wall clock is right.

mod stamps;
mod wall;

pub(crate) use stamps::{Clock, Turn};
pub(crate) use wall::{MOST_SKEW, WallClock};
