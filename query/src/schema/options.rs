//! The options after `WITH`.
//!
//! Applications set Cassandra's tuning options at start-up and read them back,
//! so they are checked and echoed even though most change nothing in Gyre.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use super::Table;
use crate::error::{Error, Result, did_you_mean, excerpt, unsupported};
use crate::expression::label;
use crate::syntax::ast::{Property, Term};
use crate::types::{Type, scalar, wire};
use crate::{limits, shard};

pub(crate) type TextMap = BTreeMap<String, String>;

/// Options go into every copy of the schema, so they must stay small.
const OPTION_BYTES: usize = 16 << 10;

#[derive(Clone, Copy)]
enum Kind {
    Text,
    Flag,
    /// A whole number from 0 to this.
    Count(u32),
    Fraction,
    Map(fn(&mut TextMap) -> Result<()>),
}

const ANY: Kind = Kind::Count(i32::MAX as u32);

/// Each option's name, kind and default. A map's default is `key=value` pairs.
const TABLE_OPTIONS: [(&str, Kind, &str); 20] = [
    ("additional_write_policy", Kind::Text, "99p"),
    ("allow_auto_snapshot", Kind::Flag, "true"),
    ("bloom_filter_fp_chance", Kind::Fraction, "0.01"),
    ("caching", Kind::Map(caching), "keys=ALL"),
    ("cdc", Kind::Flag, "false"),
    ("comment", Kind::Text, ""),
    ("compaction", Kind::Map(compaction), "class=SizeTieredCompactionStrategy"),
    ("compression", Kind::Map(compression), "class=LZ4Compressor"),
    ("crc_check_chance", Kind::Fraction, "1"),
    ("dclocal_read_repair_chance", Kind::Fraction, "0"),
    ("default_time_to_live", Kind::Count(limits::TTL_SECONDS), "0"),
    ("gc_grace_seconds", ANY, "864000"),
    ("incremental_backups", Kind::Flag, "true"),
    ("max_index_interval", ANY, "2048"),
    ("memtable", Kind::Text, "default"),
    ("memtable_flush_period_in_ms", ANY, "0"),
    ("min_index_interval", ANY, "128"),
    ("read_repair", Kind::Text, "BLOCKING"),
    ("read_repair_chance", Kind::Fraction, "0"),
    ("speculative_retry", Kind::Text, "99p"),
];

/// Those that Cassandra lacks. They have no defaults, and are shown only if they are set.
const OWN_OPTIONS: [(&str, Kind, &str); 2] =
    [(RATE_LIMIT, Kind::Map(rate_limit), ""), (shard::OPTION, Kind::Map(|_| Ok(())), "")];

const RATE_LIMIT: &str = "per_partition_rate_limit";
const RATES: [&str; 2] = ["max_reads_per_second", "max_writes_per_second"];

/// Cassandra 5.0 no longer takes these, so DESCRIBE shows them only if they were set.
pub(super) const RETIRED_OPTIONS: [&str; 2] = ["dclocal_read_repair_chance", "read_repair_chance"];

impl Kind {
    fn ty(self) -> Type {
        match self {
            Self::Text => Type::Text,
            Self::Flag => Type::Boolean,
            Self::Count(_) => Type::Int,
            Self::Fraction => Type::Double,
            Self::Map(_) => Type::Frozen(Box::new(Type::Map(Box::new(Type::Text), Box::new(Type::Text)))),
        }
    }

    fn encode_map(self, mut map: TextMap) -> Result<Vec<u8>> {
        if let Self::Map(complete) = self {
            complete(&mut map)?;
        }
        let items: Vec<_> = map.iter().flat_map(|(key, value)| [Some(key), Some(value)]).collect();
        Ok(wire::pack(&self.ty(), &items))
    }
}

/// The columns of `system_schema.tables` that echo options, with their defaults.
pub(crate) fn table_option_columns() -> impl Iterator<Item = (&'static str, Type, Vec<u8>)> {
    TABLE_OPTIONS.into_iter().map(|(name, kind, default)| {
        let value = match default.split_once('=') {
            Some((key, value)) => kind.encode_map([(key.into(), value.into())].into()),
            None => scalar::parse(&kind.ty(), default),
        };
        (name, kind.ty(), value.expect("defaults are valid"))
    })
}

pub(crate) fn own_option_columns() -> impl Iterator<Item = (&'static str, Type)> {
    OWN_OPTIONS.into_iter().map(|(name, kind, _)| (name, kind.ty()))
}

impl Table {
    /// An option that is a map, if it was set.
    pub(crate) fn text_map(&self, name: &str) -> Option<TextMap> {
        let mut rest = self.options.get(name)?.get(4..)?;
        let mut next = || String::from_utf8(wire::take_item(&mut rest).ok()??.into()).ok();
        Some(std::iter::from_fn(|| Some((next()?, next()?))).collect())
    }

    /// The most reads, and the most writes, that a node lets one partition have in a second.
    pub fn rate_limits(&self) -> [Option<NonZeroU32>; 2] {
        let map = self.text_map(RATE_LIMIT).unwrap_or_default();
        RATES.map(|name| map.get(name)?.parse().ok())
    }
}

/// An option as written, with the statement's text for errors to point into.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    property: &'a Property<'a>,
    text: &'a str,
}

impl<'a> Setting<'a> {
    /// The settings by name. Any that is not `known`, or is set twice, is an error.
    pub fn all(
        properties: &'a [Property<'a>],
        known: &[&str],
        text: &'a str,
    ) -> Result<BTreeMap<&'a str, Self>> {
        let mut settings = BTreeMap::new();
        for property in properties {
            let (name, setting) = (&*property.name, Self { property, text });
            if !known.contains(&name) {
                return Err(setting.error(format!(
                    "there is no option {name}{}",
                    did_you_mean(name, known.iter().copied())
                )));
            }
            if settings.insert(name, setting).is_some() {
                return Err(setting.error(format!("option {name} is set twice")));
            }
        }
        Ok(settings)
    }

    fn error(&self, message: String) -> Error {
        Error::syntax(self.text, self.property.offset, message)
    }

    /// Constants count by their text here, so `1` and `'1'` are alike.
    fn constant(&self, term: &'a Term<'a>) -> Result<&'a str> {
        match term {
            Term::Literal(_, text) => Ok(text),
            _ => Err(self.error(format!(
                "{} takes a constant, not {}",
                self.property.name,
                excerpt(&label(term))
            ))),
        }
    }

    pub fn scalar(&self, ty: &Type) -> Result<Vec<u8>> {
        let parsed = scalar::parse(ty, self.constant(&self.property.value)?);
        parsed.map_err(|error| self.error(error.about(&self.property.name).to_string()))
    }

    pub fn map(&self) -> Result<TextMap> {
        match &self.property.value {
            Term::Set(items) if items.is_empty() => Ok(TextMap::new()),
            Term::Map(entries) => entries.iter().try_fold(TextMap::new(), |mut map, (key, value)| {
                let key = self.constant(key)?;
                match map.insert(key.into(), self.constant(value)?.into()) {
                    Some(_) => {
                        Err(self.error(format!("{} sets '{}' twice", self.property.name, excerpt(key))))
                    }
                    None => Ok(map),
                }
            }),
            _ => Err(self.error(format!("{} takes a map such as {{'key': 'value'}}", self.property.name))),
        }
    }
}

/// Table options that have been checked, in native encoding.
#[derive(Debug)]
pub(super) struct TableOptions(BTreeMap<String, Vec<u8>>);

impl TableOptions {
    pub fn new(properties: &[Property], text: &str) -> Result<Self> {
        let lacking = ["id", "extensions"];
        let all = || TABLE_OPTIONS.iter().chain(&OWN_OPTIONS);
        let known: Vec<_> = all().map(|(name, ..)| *name).chain(lacking).collect();
        let mut options = BTreeMap::new();
        for (name, setting) in Setting::all(properties, &known, text)? {
            let Some(&(_, kind, _)) = all().find(|(known, ..)| *known == name) else {
                // Cassandra's DESCRIBE prints `extensions = {}` for every table.
                if name == "extensions" && setting.map()?.is_empty() {
                    continue;
                }
                return Err(unsupported!("the table option {name}"));
            };
            let value = match kind {
                Kind::Map(_) => kind.encode_map(setting.map()?)?,
                _ => setting.scalar(&kind.ty())?,
            };
            if name == "cdc" && value == [1] {
                return Err(unsupported!("change data capture (cdc = true)"));
            }
            let rule = match kind {
                Kind::Count(most) if u32::from_be_bytes(wire::fixed(&value)?) > most => {
                    format!("from 0 to {most}")
                }
                Kind::Fraction if !(0.0..=1.0).contains(&f64::from_be_bytes(wire::fixed(&value)?)) => {
                    "from 0 to 1".into()
                }
                _ if value.len() > OPTION_BYTES => format!("at most {OPTION_BYTES} bytes long"),
                _ => {
                    options.insert(name.into(), value);
                    continue;
                }
            };
            return Err(Error::Config(format!("{name} must be {rule}")));
        }
        Ok(Self(options))
    }

    pub fn apply(&self, table: &mut Table) {
        let count = |name: &str| self.0.get(name)?.first_chunk().copied().map(u32::from_be_bytes);
        table.gc_grace_seconds = count("gc_grace_seconds").unwrap_or(table.gc_grace_seconds);
        table.default_ttl = count("default_time_to_live").unwrap_or(table.default_ttl);
        table.options.extend(self.0.clone());
    }
}

/// Finds a class by its short or full name, and gives the short one.
pub(super) fn class<'k>(given: &str, package: &str, known: &[&'k str]) -> Result<&'k str> {
    let short = given.strip_prefix(package).unwrap_or(given);
    known.iter().copied().find(|known| *known == short).ok_or_else(|| {
        Error::Config(format!("there is no class '{}'; choose one of {}", excerpt(given), known.join(", ")))
    })
}

fn qualify_class(map: &mut TextMap, option: &str, package: &str, known: &[&str]) -> Result<()> {
    let given = map.get_mut("class").ok_or_else(|| Error::Config(format!("{option} needs a 'class'")))?;
    *given = format!("{package}{}", class(given, package, known)?);
    Ok(())
}

fn fill(map: &mut TextMap, defaults: &[(&str, &str)]) {
    for (key, value) in defaults {
        map.entry(key.to_string()).or_insert_with(|| value.to_string());
    }
}

fn caching(map: &mut TextMap) -> Result<()> {
    fill(map, &[("keys", "NONE"), ("rows_per_partition", "NONE")]);
    if map.len() == 2 {
        Ok(())
    } else {
        Err(Error::Config("caching takes only 'keys' and 'rows_per_partition'".into()))
    }
}

fn rate_limit(map: &mut TextMap) -> Result<()> {
    if map.iter().all(|(name, rate)| RATES.contains(&name.as_str()) && rate.parse::<NonZeroU32>().is_ok()) {
        return Ok(());
    }
    let [reads, writes] = RATES;
    Err(Error::Config(format!("{RATE_LIMIT} takes '{reads}' and '{writes}', each a whole number above 0")))
}

fn compaction(map: &mut TextMap) -> Result<()> {
    let known = [
        "SizeTieredCompactionStrategy",
        "LeveledCompactionStrategy",
        "TimeWindowCompactionStrategy",
        "UnifiedCompactionStrategy",
    ];
    fill(map, &[("max_threshold", "32"), ("min_threshold", "4")]);
    qualify_class(map, "compaction", "org.apache.cassandra.db.compaction.", &known)
}

fn compression(map: &mut TextMap) -> Result<()> {
    let refuse = |rule: String| Err(Error::Config(format!("compression {rule}")));
    // Older releases turned it off by an empty class under its old name.
    let mut disabled = map.is_empty() || map.get("sstable_compression").is_some_and(String::is_empty);
    for (old, new) in [("sstable_compression", "class"), ("chunk_length_kb", "chunk_length_in_kb")] {
        if map.remove(old).is_some_and(|value| map.insert(new.into(), value).is_some()) {
            return refuse(format!("takes '{new}' or its old name '{old}', not both"));
        }
    }
    if map.get("enabled").is_some_and(|enabled| enabled.eq_ignore_ascii_case("false")) {
        if map.len() > 1 && !disabled {
            return refuse("that is not enabled takes no other options".into());
        }
        disabled = true;
    }
    if disabled {
        *map = [("enabled".into(), "false".into())].into();
        return Ok(());
    }
    if map.get("chunk_length_in_kb").is_some_and(|length| !length.parse().is_ok_and(u32::is_power_of_two)) {
        return refuse("needs a 'chunk_length_in_kb' that is a power of 2".into());
    }
    match map.remove("min_compress_ratio").map(|ratio| ratio.parse::<f64>()) {
        None | Some(Ok(0.0)) => {}
        Some(Ok(ratio @ 1.0..)) => drop(map.insert("min_compress_ratio".into(), format!("{ratio:?}"))),
        Some(_) => return refuse("needs a 'min_compress_ratio' of 0, or of at least 1".into()),
    }
    let known =
        ["LZ4Compressor", "SnappyCompressor", "DeflateCompressor", "ZstdCompressor", "NoopCompressor"];
    fill(map, &[("chunk_length_in_kb", "16")]);
    qualify_class(map, "compression", "org.apache.cassandra.io.compress.", &known)
}
