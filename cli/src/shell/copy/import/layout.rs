//! Decides which field of a CSV record is which column.

use super::cells::Cells;
use super::fault::{BadRow, Doubt, Fault};
use super::records::{MOST_FIELDS, Record};
use super::values::{ValueReader, text};
use crate::shell::copy::{CopyOptions, CopyRequest};
use crate::shell::types::Column;

/// The delimiters that files commonly have, each as an option spells it.
pub const DELIMITERS: [(u8, &str); 4] = [(b',', ","), (b';', ";"), (b'\t', r"\t"), (b'|', "|")];

/// What one position in a record holds.
enum Slot {
    Column(Column),
    /// Left out by the user's list of columns, or by SKIPCOLS.
    Ignored(String),
    /// Under an empty name, as a delimiter at the end of each line makes.
    Unnamed,
}

pub struct Layout {
    slots: Vec<Slot>,
    header: Option<Record>,
    /// The columns' loose names, if all are of text, so that a stray header would load as a row.
    text_names: Vec<String>,
}

impl Layout {
    fn new(slots: Vec<Slot>, header: Option<Record>, options: &CopyOptions) -> Layout {
        let mut layout = Layout { slots, header, text_names: Vec::new() };
        let is_open = options.header.is_none_or(|has_header| has_header && layout.columns().count() > 1);
        if is_open && layout.columns().all(Column::is_text) {
            layout.text_names = layout.columns().map(|column| loose(&column.name).collect()).collect();
        }
        layout
    }

    /// Fields in the order of the user's list, or else of `columns`. `first` is the first record that will be loaded.
    pub fn by_position(columns: &[Column], request: &CopyRequest, first: &Record) -> Result<Layout, Fault> {
        let options = &request.options;
        let all = columns.iter().map(|column| &column.name);
        let names: Vec<&String> =
            if request.columns.is_empty() { all.collect() } else { request.columns.iter().collect() };
        let is_named = |skip: &String| names.iter().any(|name| name.eq_ignore_ascii_case(skip));
        if let Some(unknown) = options.skip_columns.iter().find(|skip| !is_named(skip)) {
            return Err(Fault::UnknownSkip(unknown.clone()));
        }
        let texts: Vec<_> = first.fields().map(|field| String::from_utf8_lossy(field.bytes)).collect();
        if options.header.is_none() {
            let object = serde_json::from_slice::<serde_json::Map<_, _>>(&first.raw).unwrap_or_default();
            if object.keys().any(|key| names_one(columns, key)) {
                return Err(Fault::UnannouncedJson);
            }
        }
        if texts.len() < names.len() {
            check_delimiter(first, options)?;
        }
        if options.header.is_none()
            && texts.iter().filter(|text| names_one(columns, text)).count() * 2 > texts.len()
        {
            return Err(Fault::UnannouncedHeader);
        }
        let slot = |name: &String| match columns.iter().find(|column| column.name == *name) {
            Some(column) if !options.skips(name) => Slot::Column(column.clone()),
            _ => Slot::Ignored(name.clone()),
        };
        Ok(Layout::new(names.into_iter().map(slot).collect(), None, options))
    }

    /// Fields as `header` names them. If the user listed the columns, the header must have
    /// those and may have more; if not, it may have any of the table's and no others.
    pub fn by_name(columns: &[Column], request: &CopyRequest, header: &Record) -> Result<Layout, Fault> {
        let (options, listed) = (&request.options, !request.columns.is_empty());
        if header.fields().len() == MOST_FIELDS {
            return Err(Fault::TooManyFields);
        }
        let names = header.fields().map(|field| text(field.bytes, options));
        let names: Vec<&str> = names.collect::<Result<_, _>>()?;
        let found: Vec<Option<&Column>> =
            names.iter().map(|name| find(columns, name)).collect::<Result<_, _>>()?;
        if found.iter().all(Option::is_none) {
            check_delimiter(header, options)?;
            return Err(Fault::NoHeader(list(columns)));
        }
        let slots = names.iter().zip(&found).map(|(name, column)| match (column, name.trim()) {
            (_, name) if options.skips(name) || column.is_some_and(|it| options.skips(&it.name)) => {
                Ok(Slot::Ignored(name.into()))
            }
            (Some(column), _) => Ok(Slot::Column((*column).clone())),
            (None, name) if listed => Ok(Slot::Ignored(name.into())),
            (None, "") => Ok(Slot::Unnamed),
            (None, name) => {
                Err(Fault::UnknownColumn { name: name.into(), place: "in the header", known: list(columns) })
            }
        });
        let slots = slots.collect::<Result<_, _>>()?;
        for column in columns {
            match found.iter().flatten().filter(|other| other.name == column.name).count() {
                0 if listed => return Err(Fault::MissingColumn(column.name.clone())),
                0 | 1 => {}
                _ => return Err(Fault::Repeated(column.name.clone())),
            }
        }
        Ok(Layout::new(slots, Some(header.clone()), options))
    }

    pub fn header(&self) -> Option<&Record> {
        self.header.as_ref()
    }

    /// The columns that [`Layout::read`] gives values for, in that order.
    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.slots.iter().filter_map(|slot| if let Slot::Column(column) = slot { Some(column) } else { None })
    }

    pub fn read(&self, record: &Record, values: &ValueReader, cells: &mut Cells) -> Result<(), BadRow> {
        let line = record.line;
        let at = |position, fault| BadRow { line, column: Some(self.name(position)), fault };
        if let Some(position) = record.stray_quote {
            return Err(at(position, Fault::StrayQuote));
        }
        if let Some(position) = record.escaped_quote {
            return Err(at(position, Fault::EscapedQuote));
        }
        let (expected, found) = (self.slots.len(), record.fields().len());
        if found == MOST_FIELDS {
            return Err(BadRow::whole(line, Fault::TooManyFields));
        }
        let lacks_field = self.slots.iter().skip(found).any(|slot| !matches!(slot, Slot::Unnamed));
        // Even an empty field too many may be a real one, pushed along by an unquoted delimiter.
        if lacks_field || found > expected {
            let names = (0..expected).map(|position| self.name(position)).collect::<Vec<_>>().join(", ");
            return Err(BadRow::whole(line, Fault::FieldCount { expected, names, found }));
        }
        if self.header.as_ref().is_some_and(|header| record.fields().eq(header.fields())) {
            return Err(BadRow::whole(line, Fault::RepeatedHeader));
        }
        if !self.text_names.is_empty() && self.is_header(record) {
            let fault = if self.header.is_some() { Fault::RepeatedHeader } else { Fault::LateHeader };
            return Err(BadRow::whole(line, fault));
        }
        cells.clear();
        for (position, (slot, field)) in self.slots.iter().zip(record.fields()).enumerate() {
            match slot {
                Slot::Column(column) => {
                    values.read(column, field, cells).map_err(|fault| at(position, fault))?
                }
                Slot::Unnamed if !field.is_blank() => return Err(at(position, Fault::Unnamed)),
                Slot::Unnamed | Slot::Ignored(_) => {}
            }
        }
        Ok(())
    }

    /// Whether it names all the columns, in any order. An export puts such text in quotes.
    fn is_header(&self, record: &Record) -> bool {
        let fields = || {
            let pairs = self.slots.iter().zip(record.fields());
            pairs.filter_map(|(slot, field)| matches!(slot, Slot::Column(_)).then_some(field))
        };
        let is = |bytes: &[u8], name: &String| {
            // Most fields are ruled out by their first letter.
            let differs = bytes.first().zip(name.as_bytes().first()).is_some_and(|(first, wanted)| {
                first.is_ascii_alphanumeric() && !first.eq_ignore_ascii_case(wanted)
            });
            !differs && str::from_utf8(bytes).is_ok_and(|text| loose(text).eq(name.chars()))
        };
        self.text_names.iter().all(|name| fields().any(|field| is(field.bytes, name)))
            && (fields().any(|field| !field.quoted) || self.header.is_none() && self.text_names.len() > 1)
    }

    /// The column whose quotes join lines that each have all the fields of a row.
    pub fn joined(&self, record: &Record, delimiter: u8) -> Option<String> {
        if !record.spans_lines || self.slots.len() == 1 {
            return None;
        }
        let is_break = |byte: &u8| matches!(byte, b'\r' | b'\n');
        let mut lines = record.raw.split(is_break).filter(|line| !line.is_empty());
        let are_rows = lines.all(|line| line.split(|&byte| byte == delimiter).count() == self.slots.len());
        let position = record.fields().position(|field| are_rows && field.bytes.iter().any(is_break))?;
        Some(self.name(position))
    }

    /// The first column of a good record that deserves a warning.
    pub fn doubt(&self, record: &Record, options: &CopyOptions) -> Option<(&str, Doubt)> {
        let is_all_quoted =
            || record.fields().all(|field| field.quoted) && self.columns().any(Column::is_number);
        self.slots.iter().zip(record.fields()).find_map(|(slot, field)| {
            let doubt = match field.quoted {
                true if options.quoted_null.is_none() && field.bytes == options.null.as_bytes() => {
                    is_all_quoted().then_some(Doubt::QuotedNull)
                }
                false if options.trim.is_none() => field.is_padded().then_some(Doubt::Padded),
                _ => None,
            };
            match slot {
                Slot::Column(column) if column.is_text() => Some((&*column.name, doubt?)),
                _ => None,
            }
        })
    }

    fn name(&self, position: usize) -> String {
        match self.slots.get(position) {
            Some(Slot::Column(Column { name, .. }) | Slot::Ignored(name)) if !name.is_empty() => name.clone(),
            _ => (position + 1).to_string(),
        }
    }
}

pub fn list(columns: &[Column]) -> String {
    columns.iter().map(|column| &*column.name).collect::<Vec<_>>().join(", ")
}

pub fn names_one(columns: &[Column], name: &str) -> bool {
    !matches!(find(columns, name), Ok(None))
}

/// The column of exactly this name, or else the only one that differs in letter case and spacing.
pub fn find<'a>(columns: &'a [Column], name: &str) -> Result<Option<&'a Column>, Fault> {
    if let Some(exact) = columns.iter().find(|column| column.name == name.trim()) {
        return Ok(Some(exact));
    }
    let mut alike = columns.iter().filter(|column| loose(&column.name).eq(loose(name)));
    let first = alike.next();
    if alike.next().is_some() { Err(Fault::Ambiguous(name.into())) } else { Ok(first) }
}

fn loose(name: &str) -> impl Iterator<Item = char> {
    let letters = name.chars().filter(|&c| !c.is_whitespace() && !matches!(c, '_' | '-'));
    // A capital sigma has two small forms.
    letters.flat_map(char::to_lowercase).map(|c| if c == 'ς' { 'σ' } else { c })
}

/// Explains a first record that does not fit, if another delimiter would cut it into more fields.
fn check_delimiter(record: &Record, options: &CopyOptions) -> Result<(), Fault> {
    let count =
        |delimiter| record.fields().flat_map(|field| field.bytes).filter(|&&byte| byte == delimiter).count();
    let others = DELIMITERS.into_iter().filter(|&(byte, _)| byte != options.delimiter());
    match others.max_by_key(|&(byte, _)| count(byte)) {
        Some((byte, name)) if count(byte) >= record.fields().len() => Err(Fault::Delimiter(name)),
        _ => Ok(()),
    }
}
