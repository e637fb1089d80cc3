//! Random values of random types: they sort as CQL says, and survive text and JSON.

use std::cmp::Ordering;

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use gyre_query::{Type, Value, from_json, from_text, to_json, to_text};
use proptest::prelude::*;
use proptest::sample::select;

use crate::database::{Database, Outcome};

const SCALARS: &str = "ascii bigint blob boolean date decimal double float inet int smallint text time \
                       timestamp timeuuid tinyint uuid varint";

/// Every type that has an order.
pub fn ordered_type() -> impl Strategy<Value = Type> {
    let scalars: Vec<Type> = SCALARS.split(' ').map(|name| name.parse().unwrap()).collect();
    let nested = select(scalars.clone()).prop_recursive(2, 6, 2, |inner| {
        let composite = prop_oneof![
            inner.clone().prop_map(|element| Type::List(element.into())),
            inner.clone().prop_map(|element| Type::Set(element.into())),
            (inner.clone(), inner.clone()).prop_map(|(key, value)| Type::Map(key.into(), value.into())),
            prop::collection::vec(inner, 1..3).prop_map(Type::Tuple),
        ];
        composite.prop_map(|ty| Type::Frozen(ty.into()))
    });
    prop_oneof![select(scalars), nested]
}

/// Mostly the bytes at which encodings go wrong, so that values often share a prefix.
pub fn bytes(sizes: std::ops::RangeInclusive<usize>) -> BoxedStrategy<Vec<u8>> {
    let byte = prop_oneof![3 => select(&[0, 1, 0x7F, 0x80, 0xFF][..]), 1 => any::<u8>()];
    prop::collection::vec(byte, sizes).boxed()
}

fn pack(count: Option<usize>, items: &[Option<Vec<u8>>]) -> Vec<u8> {
    let mut out: Vec<u8> = count.iter().flat_map(|&count| (count as i32).to_be_bytes()).collect();
    for item in items {
        out.extend(item.as_ref().map_or(-1, |item| item.len() as i32).to_be_bytes());
        out.extend(item.iter().flatten());
    }
    out
}

/// Values in the one encoding that their text reads back as.
pub fn value(ty: &Type) -> BoxedStrategy<Vec<u8>> {
    let varint = || bytes(1..=10).prop_map(|bytes| BigInt::from_signed_bytes_be(&bytes).to_signed_bytes_be());
    let uuid = |versions: &'static [u8]| {
        let versioned = |(mut bytes, version): (Vec<u8>, u8)| {
            bytes[6] = bytes[6] & 0xF | version << 4;
            bytes
        };
        let shared_half = bytes(8..=8).prop_map(|low| [vec![0; 8], low].concat());
        (prop_oneof![bytes(16..=16), shared_half], select(versions)).prop_map(versioned).boxed()
    };
    let collection = |entry: Vec<BoxedStrategy<Vec<u8>>>| {
        let ty = ty.clone();
        let sorted = move |entries: Vec<Vec<Vec<u8>>>| {
            let items: Vec<_> = entries.concat().into_iter().map(Some).collect();
            ty.normalize(&pack(Some(entries.len()), &items)).unwrap().into_owned()
        };
        prop::collection::vec(entry, 0..4).prop_map(sorted).boxed()
    };
    match ty.thawed() {
        Type::Ascii => "[\0a'\" ]{0,3}".prop_map(String::into_bytes).boxed(),
        Type::Text => "[\0a'\"é😀\u{FFFD}]{0,3}".prop_map(String::into_bytes).boxed(),
        Type::Blob => bytes(0..=3),
        Type::Boolean => any::<bool>().prop_map(|flag| vec![flag.into()]).boxed(),
        Type::Tinyint => bytes(1..=1),
        Type::Smallint => bytes(2..=2),
        Type::Int => bytes(4..=4),
        Type::Bigint => bytes(8..=8),
        Type::Date => {
            let near = (0x7FF0_0000..0x8030_0000u32).prop_map(|day| day.to_be_bytes().into());
            prop_oneof![bytes(4..=4), near].boxed()
        }
        Type::Timestamp => {
            let near = (-1i64 << 48..1 << 48).prop_map(|millis| millis.to_be_bytes().into());
            prop_oneof![bytes(8..=8), near].boxed()
        }
        Type::Time => (0..86_400_000_000_000i64).prop_map(|nanos| nanos.to_be_bytes().into()).boxed(),
        Type::Float => {
            let special = select(&[f32::NAN, f32::INFINITY, f32::NEG_INFINITY][..]);
            prop_oneof![4 => any::<f32>(), 1 => special].prop_map(|float| float.to_be_bytes().into()).boxed()
        }
        Type::Double => {
            let special = select(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY][..]);
            prop_oneof![4 => any::<f64>(), 1 => special].prop_map(|float| float.to_be_bytes().into()).boxed()
        }
        Type::Varint => varint().boxed(),
        Type::Decimal => {
            let unscaled =
                prop_oneof![varint(), select(&[0, 1, 10, 100, 246][..]).prop_map(|byte| vec![byte])];
            (prop_oneof![-3..4i32, -60..60i32], unscaled)
                .prop_map(|(scale, unscaled)| [&scale.to_be_bytes()[..], &unscaled].concat())
                .boxed()
        }
        Type::Inet => prop_oneof![bytes(4..=4), bytes(16..=16)].boxed(),
        Type::Uuid => uuid(&[0, 1, 4, 15]),
        Type::Timeuuid => uuid(&[1]),
        Type::List(element) | Type::Set(element) => collection(vec![value(element)]),
        Type::Map(key, item) => collection(vec![value(key), value(item)]),
        Type::Tuple(fields) => {
            let fields: Vec<_> = fields.iter().map(|field| prop::option::of(value(field))).collect();
            fields.prop_map(|fields| pack(None, &fields)).boxed()
        }
        other => panic!("no values of type {other}"),
    }
}

fn unpack(mut bytes: &[u8]) -> Vec<Option<&[u8]>> {
    let items = std::iter::from_fn(|| {
        let length = i32::from_be_bytes(bytes.split_off(..4)?.try_into().unwrap());
        Some(usize::try_from(length).ok().and_then(|length| bytes.split_off(..length)))
    });
    items.collect()
}

/// CQL's order, written from the values' meaning.
fn compare(ty: &Type, a: &[u8], b: &[u8]) -> Ordering {
    fn by<K: Ord>(a: &[u8], b: &[u8], key: impl Fn(&[u8]) -> K) -> Ordering {
        key(a).cmp(&key(b))
    }
    let items = |types: &[&Type], skip: usize| {
        let (a, b) = (unpack(&a[skip..]), unpack(&b[skip..]));
        let orders = a.iter().zip(&b).zip(types.iter().cycle()).map(|(pair, ty)| match pair {
            (Some(a), Some(b)) => compare(ty, a, b),
            (a, b) => a.is_some().cmp(&b.is_some()),
        });
        orders.fold(Ordering::Equal, Ordering::then).then(a.len().cmp(&b.len()))
    };
    match ty.thawed() {
        Type::Tinyint | Type::Smallint | Type::Int | Type::Bigint | Type::Timestamp | Type::Varint => {
            by(a, b, BigInt::from_signed_bytes_be)
        }
        Type::Decimal => by(a, b, |bytes| {
            let scale = i32::from_be_bytes(bytes[..4].try_into().unwrap());
            BigDecimal::new(BigInt::from_signed_bytes_be(&bytes[4..]), scale.into())
        }),
        Type::Float => {
            f32::from_be_bytes(a.try_into().unwrap()).total_cmp(&f32::from_be_bytes(b.try_into().unwrap()))
        }
        Type::Double => {
            f64::from_be_bytes(a.try_into().unwrap()).total_cmp(&f64::from_be_bytes(b.try_into().unwrap()))
        }
        Type::Uuid | Type::Timeuuid => by(a, b, |bytes| {
            let version = bytes[6] >> 4;
            let high = if version == 1 { [6, 7, 4, 5, 0, 1, 2, 3] } else { [0, 1, 2, 3, 4, 5, 6, 7] };
            let low =
                |byte: &u8| if *ty == Type::Timeuuid { i16::from(*byte as i8) } else { i16::from(*byte) };
            (version, high.map(|at| bytes[at]), bytes[8..].iter().map(low).collect::<Vec<_>>())
        }),
        Type::List(element) | Type::Set(element) => items(&[element], 4),
        Type::Map(key, value) => items(&[key, value], 4),
        Type::Tuple(fields) => items(&fields.iter().collect::<Vec<_>>(), 0),
        _ => a.cmp(b),
    }
}

fn typed_values() -> impl Strategy<Value = (Type, Vec<Vec<u8>>)> {
    ordered_type().prop_flat_map(|ty| (Just(ty.clone()), prop::collection::vec(value(&ty), 1..12)))
}

fn check_round_trips(ty: &Type, value: &[u8]) {
    let text = to_text(ty, value).unwrap();
    assert_eq!(from_text(ty, &text).as_deref(), Ok(value), "{ty} as {text}");
    let json = to_json(ty, Some(value)).unwrap().to_string();
    assert_eq!(from_json(ty, &json.parse().unwrap()), Ok(Some(value.into())), "{ty} as {json}");
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn rows_come_in_the_order_of_their_values((ty, values) in typed_values(), descending: bool) {
        // A second column shows that the first one's encoding ends where it should.
        let order = if descending { "DESC" } else { "ASC" };
        let mut database = Database::new(&[&format!(
            "CREATE TABLE t (k int, c {ty}, n int, PRIMARY KEY (k, c, n))
             WITH CLUSTERING ORDER BY (c {order}, n ASC)"
        )]);
        let insert = database.prepare("INSERT INTO t (k, c, n) VALUES (0, ?, ?)").unwrap();
        let mut expected: Vec<_> = values.iter().zip((0i32..).map(i32::to_be_bytes)).collect();
        for (value, n) in &expected {
            database.execute(&insert, &[Value::Bytes(value), Value::Bytes(n)]).unwrap();
        }
        expected.sort_by(|(a, _), (b, _)| if descending { compare(&ty, b, a) } else { compare(&ty, a, b) });

        let Outcome::Rows(rows) = database.run("SELECT c, n FROM t").unwrap() else { panic!("no rows") };
        let found: Vec<_> = rows.values().flatten().collect();
        prop_assert_eq!(found.len(), 2 * expected.len());
        for (row, (value, n)) in found.chunks(2).zip(expected) {
            prop_assert_eq!(row[1], n);
            // Decimals that differ only in trailing zeros are one key.
            prop_assert!(row[0] == value || ty.to_string().contains("decimal"));
            prop_assert_eq!(compare(&ty, row[0], value), Ordering::Equal);
        }
    }

    /// Elements that are added one by one come back as if they had been written together.
    #[test]
    fn a_collection_is_the_sum_of_its_elements((ty, values) in typed_values()) {
        let mut database = Database::new(&[
            &format!("CREATE TYPE u (a {ty}, b vector<{ty}, 1>)"),
            &format!("CREATE TABLE t (k int PRIMARY KEY, l list<{ty}>, s set<{ty}>, m map<frozen<u>, {ty}>)"),
        ]);
        let add = "UPDATE t SET l = l + [?], s = s + {?}, m[{b: [?]}] = ? WHERE k = 0";
        let add = database.prepare(add).unwrap();
        for value in &values {
            database.execute(&add, &[Value::Bytes(value); 4]).unwrap();
        }
        let mut sorted = values.clone();
        sorted.sort_by(|a, b| compare(&ty, a, b));
        sorted.dedup_by(|a, b| compare(&ty, a, b).is_eq());

        let select = "SELECT l, s, map_values(m) FROM t";
        let Outcome::Rows(rows) = database.run(select).unwrap() else { panic!("no rows") };
        for (found, expected) in rows.values().zip([&values, &sorted, &sorted]) {
            let found = unpack(&found.unwrap()[4..]);
            prop_assert_eq!(found.len(), expected.len());
            prop_assert!(found.iter().zip(expected).all(|(a, b)| compare(&ty, a.unwrap(), b).is_eq()));
        }
    }

    #[test]
    fn text_and_json_read_back_as_the_same_bytes((ty, values) in typed_values()) {
        prop_assert_eq!(&ty.to_string().parse::<Type>().unwrap(), &ty);
        values.iter().for_each(|value| check_round_trips(&ty, value));
    }

    #[test]
    fn durations_read_back(
        months in 0..=i32::MAX,
        days in 0..=i32::MAX,
        nanos in 0..=i64::MAX,
        shift in 0..63,
        sign in "-?",
    ) {
        let text = format!("{sign}{}mo{}d{}ns", months >> (shift / 2), days >> (shift % 31), nanos >> shift);
        check_round_trips(&Type::Duration, &from_text(&Type::Duration, &text).unwrap());
    }
}
