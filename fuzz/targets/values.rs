//! The codecs of values: native, text, JSON and key order. The input picks a type, and the rest is a value.

#![no_main]

use gyre_fuzz::database::{Database, Outcome};
use gyre_query::{Type, Value, from_json, from_text, to_json, to_text};

const SIMPLE: &str = "ascii bigint blob boolean date decimal double duration float inet int smallint text time \
                      timestamp timeuuid tinyint uuid varint frozen<pet>";

fn pick_type(input: &mut &[u8], depth: u8) -> String {
    let choice = usize::from(input.split_off_first().copied().unwrap_or(0));
    let mut inner = || pick_type(input, depth + 1);
    match choice % 26 {
        20 | 21 if depth < 3 => format!("frozen<list<{}>>", inner()),
        22 if depth < 3 => format!("frozen<set<{}>>", inner()),
        23 if depth < 3 => format!("frozen<map<{}, {}>>", inner(), inner()),
        24 if depth < 3 => format!("tuple<{}, {}>", inner(), inner()),
        25 if depth < 3 => format!("vector<{}, 2>", inner()),
        choice => SIMPLE.split(' ').cycle().nth(choice).expect("it has no end").into(),
    }
}

/// What was read from text must be a valid value, which prints as text that means the same.
fn check_text(ty: &Type, text: &str) {
    let from_json_text = text.parse().ok().and_then(|json| from_json(ty, &json).ok()?);
    for value in from_text(ty, text).ok().into_iter().chain(from_json_text) {
        assert_eq!(*ty.normalize(&value).expect("it is valid"), value);
        let printed = to_text(ty, &value).expect("it prints");
        if let Ok(again) = from_text(ty, &printed) {
            assert_eq!(to_text(ty, &again).expect("it prints"), printed);
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut value = input;
    let name = pick_type(&mut value, 0);
    let thawed = name.strip_prefix("frozen<").map_or(&name[..], |name| &name[..name.len() - 1]);
    let key = if name.contains("duration") { "blob" } else { &name };
    let mut database =
        Database::new(&["CREATE TYPE pet (name text, born date, weights frozen<list<float>>)"]);
    let table = format!("CREATE TABLE t (k int, c {key}, v {name}, w {thawed}, PRIMARY KEY (k, c))");
    if database.run(&table).is_err() {
        return;
    }
    let insert = database.prepare("INSERT INTO t (k, v, w, c) VALUES (0, ?, ?, ?)").expect("it is valid");
    let ty = &insert.variables[0].ty;
    str::from_utf8(value).into_iter().for_each(|text| check_text(ty, text));
    drop((to_text(ty, value), to_json(ty, Some(value))));

    if database.execute(&insert, &[Value::Bytes(value); 3]).is_ok() {
        let Ok(Outcome::Rows(rows)) = database.run("SELECT v, w FROM t") else { panic!("it was written") };
        assert_eq!(rows.values().next(), Some(Some(&*ty.normalize(value).expect("it was taken"))));
        for stored in rows.values().flatten() {
            check_text(ty, &to_text(ty, stored).expect("what is stored prints"));
            check_text(ty, &to_json(ty, Some(stored)).expect("what is stored prints").to_string());
        }
        database.run("SELECT JSON * FROM t").expect("what is stored prints");
    }
});
