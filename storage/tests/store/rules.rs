//! Which of two versions of a cell wins (CASSANDRA-14592).

use gyre_storage::*;

#[test]
fn each_rule_decides_when_those_before_it_tie() {
    let expiring = |value, ttl, at| Content::Expiring(value, Expiry { ttl, at: Seconds(at) });
    let rising = [
        (1, Content::Value(b"\x7f")),
        (1, Content::Value(b"\x80")),
        (1, expiring(b"z", 9, 50)),
        (1, expiring(b"a", 8, 50)),
        (1, expiring(b"b", 8, 50)),
        (1, expiring(b"a", 99, 51)),
        (1, Content::Deleted(Seconds(1))),
        (1, Content::Deleted(Seconds(2))),
        (2, Content::Value(b"")),
    ];
    let versions = rising.map(|(timestamp, content)| {
        let cell = Cell { column: ColumnId(0), path: None, timestamp: Timestamp(timestamp), content };
        Mutation::build(KeyRef::new(b"k"), 0, None, |rows| rows.row(&[], None, None).cell(cell))
    });
    for (a, first) in versions.iter().enumerate() {
        for (b, second) in versions.iter().enumerate() {
            assert_eq!(Mutation::merge(vec![first.clone(), second.clone()]).unwrap(), versions[a.max(b)]);
        }
    }
}
