//! A table as a list of everything ever written to it, with the rules spelled out naively.

use std::collections::BTreeMap;

use fastrand::Rng;
use gyre_ring::Token;
use gyre_storage::*;

pub const TABLE: TableId = TableId(1);

#[derive(Clone, Debug)]
pub enum What {
    DeletePartition,
    DeleteRange(Vec<u8>, Vec<u8>),
    DeleteRow(Vec<u8>),
    Marker(Vec<u8>),
    /// No row means the static one. No value means a tombstone.
    Cell {
        row: Option<Vec<u8>>,
        column: u32,
        path: Option<Vec<u8>>,
        value: Option<Vec<u8>>,
    },
}

#[derive(Clone, Debug)]
pub struct Write {
    pub key: Key,
    pub timestamp: i64,
    pub at: u64,
    pub ttl: Option<u32>,
    pub what: What,
}

/// What a client would see: for each partition and row (`None` is static), its live cells.
pub type Seen = Vec<((Key, Option<Vec<u8>>), Vec<(u32, Option<Vec<u8>>, Vec<u8>)>)>;

/// Some keys share a token, as real ones may.
pub fn key(n: u8) -> Key {
    Key { token: Token::of(&[n / 2]), bytes: [n][..].into() }
}

fn clustering(dice: &mut Rng) -> Vec<u8> {
    let mut key = vec![dice.u8(..30), dice.u8(..2)];
    key.truncate(if dice.u8(..40) == 0 { 0 } else { dice.usize(1..=2) });
    key
}

fn random_slice(dice: &mut Rng) -> (Vec<u8>, Vec<u8>) {
    let (a, b) = (clustering(dice), clustering(dice));
    let (start, mut end) = (a.clone().min(b.clone()), a.max(b));
    end.push(0);
    match dice.u8(..6) {
        0 => (vec![], end),
        1 => (start, vec![0xFF]),
        2 => (start.clone(), [&start[..], &[dice.u8(..3)]].concat()),
        _ => (start, end),
    }
}

/// Changes to one partition, with timestamps from `floor` on that often tie.
pub fn random_writes(dice: &mut Rng, floor: i64, now: u64) -> Vec<Write> {
    let keys = if dice.bool() { 3 } else { 24 };
    let key = key(dice.u8(..keys));
    let count = if dice.u8(..8) == 0 { 40 } else { dice.usize(1..4) };
    let write = |_| {
        let what = match dice.u16(..400) {
            0 if key.bytes[0].is_multiple_of(3) => What::DeletePartition,
            0..10 => {
                let (start, end) = random_slice(dice);
                What::DeleteRange(start, end)
            }
            10..30 => What::DeleteRow(clustering(dice)),
            30..100 => What::Marker(clustering(dice)),
            choice => {
                // Column 2 is a collection: it has elements, and as a whole can only be deleted.
                let column = [0, 1, 2, 2, 40][dice.usize(..5)];
                let path = (column == 2 && dice.u8(..5) > 0).then(|| vec![dice.u8(..3); dice.usize(..2)]);
                let has_value = dice.u8(..6) > 0 && (column != 2 || path.is_some());
                let value = has_value.then(|| vec![dice.u8(..); dice.usize(..30)]);
                let row = (choice > 104 || !key.bytes[0].is_multiple_of(3)).then(|| clustering(dice));
                What::Cell { row, column, path, value }
            }
        };
        let ttl = (dice.u8(..5) == 0).then(|| dice.u32(1..20));
        Write { key: key.clone(), timestamp: floor + dice.i64(0..12), at: now - dice.u64(..3), ttl, what }
    };
    (0..count).map(write).collect()
}

pub fn random_read(dice: &mut Rng, now: u64) -> Read {
    let (start, end) = if dice.bool() { random_slice(dice) } else { (vec![], vec![0xFF]) };
    let (a, b) = (key(dice.u8(..24)).token, key(dice.u8(..24)).token);
    let scope = match dice.u8(..8) {
        0 => Scope::Range { from: Position::before(Token::MIN), last: Token::MAX },
        1 => Scope::Range { from: Position::before(a.min(b)), last: a.max(b) },
        2 => Scope::Partition(key(dice.u8(..26))),
        _ => Scope::Partition(key(dice.u8(..3))),
    };
    let reversed = dice.bool() && matches!(scope, Scope::Partition(_));
    let rows = [1, 2, 7, u32::MAX][dice.usize(..4)];
    Read {
        table: TABLE,
        scope,
        slice: Slice { start: start[..].into(), end: end[..].into() },
        reversed,
        rows,
        now: Seconds(now),
    }
}

pub fn everything(now: u64) -> Read {
    let scope = Scope::Range { from: Position::before(Token::MIN), last: Token::MAX };
    Read { table: TABLE, scope, slice: Slice::all(), reversed: false, rows: u32::MAX, now: Seconds(now) }
}

pub fn mutation(writes: &[Write]) -> Mutation {
    Mutation::merge(writes.iter().map(Write::mutation).collect()).unwrap()
}

impl Write {
    pub fn mutation(&self) -> Mutation {
        let timestamp = Timestamp(self.timestamp);
        let deletion = Deletion { timestamp, at: Seconds(self.at) };
        let expiry = self.ttl.map(|ttl| Expiry { ttl, at: Seconds(self.at + u64::from(ttl)) });
        let whole = matches!(self.what, What::DeletePartition).then_some(deletion);
        Mutation::build(self.key.as_ref(), 0, whole, |writer| match &self.what {
            What::DeletePartition => {}
            What::DeleteRange(start, end) => {
                writer.ranges([RangeTombstone { bounds: Bounds { start, end }, deletion }])
            }
            What::DeleteRow(row) => drop(writer.row(row, None, Some(deletion))),
            What::Marker(row) => drop(writer.row(row, Some(Marker { timestamp, expiry }), None)),
            What::Cell { row, column, path, value } => {
                let content = match (value, expiry) {
                    (None, _) => Content::Deleted(deletion.at),
                    (Some(value), None) => Content::Value(value),
                    (Some(value), Some(expiry)) => Content::Expiring(value, expiry),
                };
                let cell = Cell { column: ColumnId(*column), path: path.as_deref(), timestamp, content };
                match row {
                    Some(row) => writer.row(row, None, None).cell(cell),
                    None => writer.statics(|row| row.cell(cell)),
                }
            }
        })
    }

    /// The row that it writes to, if it writes a marker or a cell.
    fn row(&self) -> Option<Option<&Vec<u8>>> {
        match &self.what {
            What::Marker(row) => Some(Some(row)),
            What::Cell { row, .. } => Some(row.as_ref()),
            _ => None,
        }
    }

    fn expires(&self) -> Option<u64> {
        self.ttl.map(|ttl| self.at + u64::from(ttl))
    }

    /// Whether it hides `other`, a marker or a live cell of the same partition.
    fn hides(&self, other: &Write) -> bool {
        let (row, as_new) = (other.row().unwrap(), self.timestamp >= other.timestamp);
        let rank = |write: &Write| (write.timestamp, write.expires(), write.ttl.map(|ttl| -i64::from(ttl)));
        match (&self.what, &other.what) {
            (What::DeletePartition, _) => as_new,
            (What::DeleteRange(start, end), _) => as_new && row.is_some_and(|row| start <= row && row < end),
            (What::DeleteRow(deleted), _) => as_new && row == Some(deleted),
            (What::Marker(a), What::Marker(b)) => a == b && rank(self) > rank(other),
            (What::Cell { column, path, value, .. }, What::Cell { column: c, path: p, value: v, .. }) => {
                let same_column = self.row() == Some(row) && column == c;
                match value {
                    None => same_column && as_new && (path == p || path.is_none()),
                    Some(_) => same_column && path == p && (rank(self), value) > (rank(other), v),
                }
            }
            _ => false,
        }
    }
}

#[derive(Clone, Default)]
pub struct Model(BTreeMap<Key, Vec<Write>>);

impl Model {
    /// Forgets writes that are hidden, which stay so, to keep checks quick.
    pub fn add(&mut self, writes: &[Write]) {
        for write in writes {
            let all = self.0.entry(write.key.clone()).or_default();
            all.retain(|old| !(old.is_data() && write.hides(old)));
            if !(write.is_data() && all.iter().any(|old| old.hides(write))) {
                all.push(write.clone());
            }
        }
    }

    pub fn read(&self, read: &Read) -> Seen {
        let in_scope = |key: &Key| match &read.scope {
            Scope::Partition(only) => key == only,
            Scope::Range { from, last } => (from.key.token..=*last).contains(&key.token),
        };
        let mut rows: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for write in self.0.iter().filter(|(key, _)| in_scope(key)).flat_map(|(_, writes)| writes) {
            let Some(row) = write.row().filter(|_| write.is_data()) else { continue };
            let in_slice = row.is_none_or(|row| read.slice.bounds().contains(row));
            if in_slice && write.expires().is_none_or(|at| read.now.0 < at) {
                let cells = rows.entry((write.key.clone(), row.cloned())).or_default();
                if let What::Cell { column, path, value: Some(value), .. } = &write.what {
                    cells.push((*column, path.clone(), value.clone()));
                    cells.sort();
                    cells.dedup();
                }
            }
        }
        rows.into_iter().collect()
    }
}

impl Write {
    fn is_data(&self) -> bool {
        matches!(self.what, What::Marker(_) | What::Cell { value: Some(_), .. })
    }
}

/// Pages through a read as a query would, checking that no row comes twice or out of order.
pub fn see(read: &Read, mut fetch: impl FnMut(&Read) -> Page) -> Seen {
    let (mut read, mut rows, mut statics) = (read.clone(), Seen::new(), BTreeMap::new());
    let live = |row: Row, now| {
        let cells = row
            .cells()
            .filter_map(|cell| Some((cell.column.0, cell.path.map(Vec::from), cell.value(now)?.to_vec())));
        cells.collect::<Vec<_>>()
    };
    loop {
        let page = fetch(&read);
        assert!(page.is_well_formed());
        let before = rows.len();
        for (key, partition) in page.partitions() {
            if let Some(row) = partition.statics.filter(|row| row.is_live(read.now)) {
                statics.insert((key.to_key(), None), live(row, read.now));
            }
            let visible = partition.rows().filter(|row| row.is_live(read.now));
            rows.extend(
                visible.map(|row| ((key.to_key(), Some(row.clustering.to_vec())), live(row, read.now))),
            );
        }
        if read.reversed {
            rows[before..].reverse();
        }
        let Some(resume) = page.resume else { break };
        let before = read.clone();
        read.resume(resume);
        assert_ne!(read, before, "a page must make progress");
    }
    if read.reversed {
        rows.reverse();
    }
    assert!(rows.is_sorted_by(|a, b| a.0 < b.0));
    rows.extend(statics);
    rows.sort();
    rows
}
