//! Compares slices and range deletions with filtering a list, under every clustering order.

use std::cmp::Ordering;

use proptest::prelude::*;

use crate::database::{Database, Outcome, select};

type Row = [i32; 3];

const COLUMNS: [&str; 3] = ["a", "b", "c"];

/// `IN` lists on the leading columns, then tuple bounds on the rest.
#[derive(Clone, Debug)]
struct Filter {
    prefix: Vec<Vec<i32>>,
    bounds: Vec<(&'static str, Vec<i32>)>,
}

fn filter() -> impl Strategy<Value = Filter> {
    let values = |sizes| prop::collection::vec(-1..4, sizes);
    prop::collection::vec(values(1..=3), 0..3).prop_flat_map(move |prefix| {
        let bound = |operators: [&'static str; 2]| {
            prop::option::of((prop::sample::select(operators.to_vec()), values(1..=3 - prefix.len())))
        };
        (bound([">", ">="]), bound(["<", "<="])).prop_map(move |(lower, upper)| Filter {
            prefix: prefix.clone(),
            bounds: lower.into_iter().chain(upper).collect(),
        })
    })
}

fn list(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

impl Filter {
    fn cql(&self) -> String {
        let prefix =
            COLUMNS.iter().zip(&self.prefix).map(|(name, any)| format!(" AND {name} IN ({})", list(any)));
        let bounds = self.bounds.iter().map(|(operator, values)| {
            format!(
                " AND ({}) {operator} ({})",
                list(&COLUMNS[self.prefix.len()..][..values.len()]),
                list(values)
            )
        });
        format!("WHERE k = 0{}", prefix.chain(bounds).collect::<String>())
    }

    fn passes(&self, row: &Row) -> bool {
        self.prefix.iter().zip(row).all(|(any, value)| any.contains(value))
            && self.bounds.iter().all(|(operator, values)| {
                operator.contains(match row[self.prefix.len()..][..values.len()].cmp(values) {
                    Ordering::Less => '<',
                    Ordering::Equal => '=',
                    Ordering::Greater => '>',
                })
            })
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn slices_select_and_delete_the_rows_that_pass(
        descending: [bool; 3],
        deleted in prop::option::of(filter()),
        wanted in filter(),
        reversed: bool,
        limit in 1..30usize,
    ) {
        let direction = |descending| if descending { "DESC" } else { "ASC" };
        let [a, b, c] = descending.map(direction);
        let mut database = Database::new(&[
            &format!("CREATE TABLE t (k int, a int, b int, c int, v int, PRIMARY KEY (k, a, b, c))
                      WITH CLUSTERING ORDER BY (a {a}, b {b}, c {c})"),
            "UPDATE t SET v = 0 WHERE k = 0 AND a IN (0, 1, 2) AND b IN (0, 1, 2) AND c IN (0, 1, 2)",
        ]);
        let mut expected: Vec<Row> = (0..27).map(|n| [n / 9, n / 3 % 3, n % 3]).collect();
        if let Some(deleted) = deleted {
            database.run(&format!("DELETE FROM t {}", deleted.cql())).unwrap();
            expected.retain(|row| !deleted.passes(row));
        }
        expected.retain(|row| wanted.passes(row));
        let signs = descending.map(|descending| if descending == reversed { 1 } else { -1 });
        expected.sort_by_key(|row| [0, 1, 2].map(|at| signs[at] * row[at]));
        expected.truncate(limit);

        let order = direction(descending[0] != reversed);
        let cql = format!("SELECT a, b, c FROM t {} ORDER BY a {order} LIMIT {limit}", wanted.cql());
        let prepared = database.prepare(&cql).unwrap();
        let Outcome::Rows(rows) = database.execute(&prepared, &[]).unwrap() else { panic!("no rows") };
        let found = rows.values().map(|value| i32::from_be_bytes(value.unwrap().try_into().unwrap()));
        prop_assert_eq!(found.collect::<Vec<_>>(), expected.concat());
        database.check_paging(select(&prepared), &[], &rows);
    }
}
