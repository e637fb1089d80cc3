//! Bad input gives an error or a sound answer, never a panic.

use std::sync::LazyLock;

use gyre_query::{Error, SelectOptions, Value, from_json, from_text, limits, split_script, to_json, to_text};
use gyre_ring::Token;
use gyre_storage::{KeyRef, Position};
use proptest::prelude::*;
use proptest::sample::{Index, select as one_of};

use crate::database::{Database, Outcome, UNPAGED, select};
use crate::values::{bytes, ordered_type, value};

/// The statements of each golden script.
static SCRIPTS: LazyLock<Vec<Vec<String>>> = LazyLock::new(|| {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scripts")).unwrap();
    let mut paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let statement = |line: &str| line.trim_start_matches('!').strip_prefix("> ").map(String::from);
    paths
        .iter()
        .map(|path| std::fs::read_to_string(path).unwrap().lines().filter_map(statement).collect())
        .collect()
});

const SCRAPS: &str = "( ) [ ] { } , ; . .. : ? :x ' \" $$ /* -- - * < > = é \0 0 -1 1e 0x 1d null NaN \
                      () (int) 99999999999999999999 token count IN AND set frozen<";

fn words(cql: &str) -> Vec<&str> {
    cql.split_inclusive(|c: char| !c.is_alphanumeric()).collect()
}

fn grid() -> Database {
    Database::new(&[
        "CREATE TABLE t (k int, c int, v int, PRIMARY KEY (k, c))",
        "UPDATE t SET v = 0 WHERE k IN (1, 2, 3, 4) AND c IN (1, 2, 3, 4)",
    ])
}

pub fn damaged(mut bytes: Vec<u8>, at: Index, patch: &[u8], cut: usize) -> Vec<u8> {
    let at = at.index(bytes.len() + 1);
    bytes.splice(at..bytes.len().min(at + cut), patch.iter().copied());
    bytes
}

proptest! {
    #![proptest_config(crate::seeded())]

    /// Replays a script, and tries a garbled twin before each statement.
    #[test]
    fn garbled_statements_fail_cleanly(script: Index, edits: [(Index, Index, Index); 16]) {
        let script = script.get(&SCRIPTS);
        let mut database = Database::new(&[]);
        for (cql, (at, donor, word)) in script.iter().zip(edits.iter().cycle()) {
            let mut spare = words(&script[donor.index(script.len())]);
            spare.extend(SCRAPS.split(' ').chain([""; 8]));
            let mut garbled = words(cql);
            *at.get_mut(&mut garbled) = spare[word.index(spare.len())];
            let garbled = garbled.concat();
            if let Err(Error::Syntax { line, column, .. }) = database.run(&garbled) {
                prop_assert!(line == 1 && (1..=garbled.chars().count() + 1).contains(&(column as usize)));
            }
            for statement in split_script(&garbled).statements {
                prop_assert!(garbled[statement.offset..].starts_with(statement.text));
            }
            drop(database.run(cql));
        }
    }

    #[test]
    fn a_malformed_value_is_refused_or_can_be_read_back(
        (ty, good) in ordered_type().prop_flat_map(|ty| (Just(ty.clone()), value(&ty))),
        at: Index,
        patch in bytes(0..=4),
        cut in 0..5usize,
    ) {
        let bad = damaged(good, at, &patch, cut);
        let table = format!("CREATE TABLE t (k {ty}, n int, c {ty}, v {ty}, PRIMARY KEY ((k, n), c))");
        let mut database = Database::new(&[&table]);
        let mut run = |cql, markers| {
            database.execute(&database.prepare(cql).unwrap(), &vec![Value::Bytes(&bad); markers])
        };
        let written = run("INSERT INTO t (k, n, c, v) VALUES (?, 0, ?, ?)", 3);
        // A null in a collection cannot be written, but the list that `ttl` gives has them.
        let printed = to_text(&ty, &bad);
        prop_assert_eq!(printed.is_ok(), to_json(&ty, Some(&bad)).is_ok());
        match &written {
            Err(error) if error.to_string().ends_with("cannot hold null") => {}
            _ => prop_assert_eq!(written.is_ok(), printed.is_ok()),
        }
        match run("SELECT k, c, v FROM t WHERE k = ? AND n = 0 AND c >= ?", 2) {
            Ok(Outcome::Rows(rows)) => {
                prop_assert_eq!(rows.count, 1);
                prop_assert!(rows.values().all(|value| to_text(&ty, value.unwrap()).is_ok()));
            }
            _ => prop_assert!(written.is_err()),
        }
        // These markers take a list and a tuple, which the bytes are only by chance.
        for cql in [
            "SELECT * FROM t WHERE k IN ? AND n = 0 AND (c) > ?",
            "DELETE FROM t WHERE k = ? AND n = 0 AND (c) IN ?",
        ] {
            prop_assert!(matches!(run(cql, 2), Ok(_) | Err(Error::Invalid(_))));
        }
    }

    #[test]
    fn garbled_text_is_refused_or_yields_a_valid_value(
        (ty, good) in ordered_type().prop_flat_map(|ty| (Just(ty.clone()), value(&ty))),
        edits in prop::collection::vec((any::<Index>(), "[-+0-9:.eTZé' ]{0,3}", 0..3usize), 16),
    ) {
        for (at, patch, cut) in edits {
            let garble = |text: String| {
                String::from_utf8_lossy(&damaged(text.into(), at, patch.as_bytes(), cut)).into_owned()
            };
            let text = from_text(&ty, &garble(to_text(&ty, &good).unwrap())).ok();
            let json = garble(to_json(&ty, Some(&good)).unwrap().to_string()).parse().ok();
            for value in text.into_iter().chain(json.and_then(|json| from_json(&ty, &json).ok()?)) {
                prop_assert_eq!(&*ty.normalize(&value).unwrap(), &value[..]);
            }
        }
    }

    /// The forger knows the format and the checksum.
    #[test]
    fn a_forged_paging_state_only_skips_rows(
        clauses in one_of(&[
            "",
            "WHERE token(k) > -3248873570005575792 AND token(k) < 0",
            "WHERE k = 1 AND c > 1 AND c < 4",
            "WHERE k = 1 AND c > 1 AND c < 4 ORDER BY c DESC",
            "WHERE k IN (1, 2) AND c IN (2, 3)",
            "WHERE k IN (1, 2) ORDER BY c DESC",
        ][..]),
        part in prop_oneof![0..3u32, any::<u32>()],
        returned in one_of(&[0, 1, u64::MAX - 1, u64::MAX][..]),
        key in prop_oneof![bytes(0..=4), (0..5i32).prop_map(|k| k.to_be_bytes().into())],
        token in prop::option::of(one_of(&[i64::MIN, 0, i64::MAX][..])),
        clustering in prop_oneof![bytes(0..=6), (0..6u8).prop_map(|c| vec![0x40, 0x80, 0, 0, c])],
    ) {
        let database = grid();
        let prepared = database.prepare(&format!("SELECT k, c FROM t {clauses}")).unwrap();
        let select = select(&prepared);
        let key = KeyRef { token: token.map_or(Token::of(&key), Token), bytes: &key };
        let state = (1u8, part, returned, Some(Position::new(key, &clustering)), None::<()>);
        let mut state = bincode::encode_to_vec(state, bincode::config::standard()).unwrap();
        let page = |state: &[u8]| {
            database.page(select, &[], &SelectOptions { paging_state: Some(state), ..UNPAGED })
        };
        prop_assert!(matches!(page(&state), Err(Error::Protocol(_))));

        let checksum = xxhash_rust::xxh3::xxh3_64_with_seed(&state, select.table().id as u64) as u32;
        state.extend(checksum.to_be_bytes());
        let whole = database.page(select, &[], &UNPAGED).unwrap();
        let mut allowed = whole.data.chunks(16);
        prop_assert!(page(&state).unwrap().data.chunks(16).all(|row| allowed.any(|other| other == row)));
    }
}

#[test]
fn oversized_statements_name_their_limit() {
    let mut database = grid();
    database.run("CREATE TABLE b (k text, c text, v blob, PRIMARY KEY (k, c))").unwrap();
    database
        .run(&format!(
            "INSERT INTO b (k, c, v) VALUES ('k', '{}', 0x{})",
            "\"".repeat(999),
            "00".repeat(1 << 18)
        ))
        .unwrap();
    database.run(&format!("ALTER TABLE b ADD wide tuple<{}int>", "int, ".repeat(2000))).unwrap();
    let numbers = (0..300).map(|n| n.to_string()).collect::<Vec<_>>().join(",");
    let (long, strings) = ("x".repeat(limits::KEY_BYTES + 1), format!("'{}'", numbers.replace(',', "','")));
    for (cql, limit) in [
        (format!("SELECT {} FROM t", "(".repeat(50_000)), "nest at most 32"),
        (format!("SELECT {}v FROM t", "v+".repeat(50_000)), "nest at most 32"),
        (format!("SELECT {}v FROM t", "(int)".repeat(50_000)), "nest at most 32"),
        (format!("SELECT * FROM t WHERE {}", "(".repeat(50_000)), "nest at most 32"),
        (format!("ALTER TABLE t ADD x {}", "list<".repeat(50_000)), "nest at most 32"),
        (format!("SELECT [{}v] AS l FROM b", "v, ".repeat(100)), "16 MiB"),
        (format!("SELECT {}k FROM b", "max(v), ".repeat(100)), "16 MiB"),
        (format!("SELECT {}k FROM b", "wide, ".repeat(100)), "8 MiB"),
        (format!("SELECT {}c{} FROM b", "to_json(".repeat(30), ")".repeat(30)), "16 MiB"),
        (format!("SELECT {long} FROM t"), "at most 1024 bytes"),
        (format!("SELECT * FROM t WHERE k IN ({}?)", "?,".repeat(limits::MARKERS)), "65535 markers"),
        (format!("SELECT * FROM t WHERE k IN ({numbers}) AND c IN ({numbers})"), "65536 keys"),
        (format!("SELECT * FROM b WHERE k = '{long}'"), "65535 bytes"),
        (format!("INSERT INTO b (k, c) VALUES ('k', '{long}')"), "65535 bytes"),
        (format!("UPDATE b SET v = 0x{} WHERE k = 'k' AND c IN ({strings})", "00".repeat(1 << 18)), "64 MiB"),
    ] {
        let error = database.run(&cql).unwrap_err().to_string();
        assert!(error.contains(limit) && error.len() < 200, "{error}");
    }
}

#[test]
fn types_cannot_multiply_or_nest_without_end() {
    for (fields, limit) in
        [("a frozen<PREVIOUS>, b frozen<PREVIOUS>", "256 KiB"), ("a frozen<PREVIOUS>", "nest at most 32")]
    {
        let mut database = Database::new(&["CREATE TYPE u0 (a int)"]);
        let create = |n| format!("CREATE TYPE u{n} ({})", fields.replace("PREVIOUS", &format!("u{}", n - 1)));
        let error = (1..40).find_map(|n| database.run(&create(n)).err()).unwrap();
        assert!(error.to_string().contains(limit), "{error}");
    }
}

#[test]
fn a_result_stays_within_its_bytes() {
    let database = grid();
    let prepared = database.prepare("SELECT * FROM t").unwrap();
    let unpaged = SelectOptions { max_bytes: 100, ..UNPAGED };
    let error = database.page(select(&prepared), &[], &unpaged).unwrap_err();
    assert_eq!(error.to_string(), "the result takes more than 100 bytes; fetch it in pages, or add a LIMIT");

    let page =
        database.page(select(&prepared), &[], &SelectOptions { page_size: Some(50), ..unpaged }).unwrap();
    assert!(page.count > 0 && page.data.len() <= 100 && page.paging_state.is_some());
}

#[test]
fn keys_that_swell_as_they_are_read_are_refused_early() {
    let fields = Vec::from_iter((0..1000).map(|field| format!("f{field} int"))).join(", ");
    let elements = Vec::from_iter((0..1000).map(|n| format!("{{f0: {n}}}"))).join(", ");
    let mut database = Database::new(&[
        &format!("CREATE TYPE wide ({fields})"),
        "CREATE TABLE t (k int PRIMARY KEY, s set<frozen<wide>>)",
    ]);
    for thousands in 1..=5 {
        let elements = elements.replace('}', &format!(", f1: {thousands}}}"));
        database.run(&format!("UPDATE t SET s = s + {{{elements}}} WHERE k = 1")).unwrap();
    }
    let error = database.run("SELECT s FROM t").unwrap_err().to_string();
    assert!(error.contains("computed from values may take at most 16 MiB"), "{error}");
}
