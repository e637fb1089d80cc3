//! The same requests and checkers on sharded tables. Where items must be times they are dates, which
//! CQL also takes as numbers.

use super::{APPEND, BATCH, COUNTER, DELETES, REGISTER, Workload};

const SALT: Option<&str> = Some("{'by': 'salt', 'shards': 4}");
const TIME: Option<&str> = Some("{'by': 'time', 'window': '8d'}");
const RANGE: Option<&str> = Some("{'by': 'range', 'splits': '1,3,6'}");

pub static SALT_DELETES: Workload = Workload { name: "salt_deletes", sharding: SALT, ..DELETES };
pub static TIME_DELETES: Workload =
    Workload { name: "time_deletes", sharding: TIME, item: "date", ..DELETES };
pub static RANGE_DELETES: Workload = Workload { name: "range_deletes", sharding: RANGE, ..DELETES };
pub static TIME_BATCH: Workload = Workload { name: "time_batch", sharding: TIME, item: "date", ..BATCH };
pub static TIME_COUNTER: Workload =
    Workload { name: "time_counter", sharding: TIME, item: "date", ..COUNTER };
pub static RANGE_APPEND: Workload = Workload { name: "range_append", sharding: RANGE, ..APPEND };
/// A serial read keeps to one window.
pub static TIME_REGISTER: Workload =
    Workload { name: "time_register", sharding: TIME, item: "date", slice: " AND item = 0", ..REGISTER };

pub static SHARDED: [&Workload; 7] =
    [&SALT_DELETES, &TIME_DELETES, &RANGE_DELETES, &TIME_BATCH, &TIME_COUNTER, &RANGE_APPEND, &TIME_REGISTER];
