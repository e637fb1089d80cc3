//! Finds where the rows of a CSV file begin, and reads them.
//!
//! Nothing is guessed. A header that names the table's columns proves where it is and what its
//! delimiter is; where a file could mean two things, the message says which option settles it.

use super::cells::Cells;
use super::fault::{BadRow, Doubt, Fault};
use super::layout::{DELIMITERS, Layout, list, names_one};
use super::lines::{Lines, ReadError};
use super::records::{Field, MOST_FIELDS, Record};
use super::values::ValueReader;
use super::{ImportError, Row, Rows};
use crate::shell::copy::progress::Progress;
use crate::shell::copy::{CopyOptions, CopyRequest, Table};
use crate::shell::types::Column;
use crate::terminal::counted;

/// The most lines of a title.
const TITLE_LINES: usize = 10;

pub struct Csv {
    layout: Layout,
    values: ValueReader,
    reader: Reader,
    /// Whether the record in hand is still to be loaded.
    is_ahead: bool,
    warning: Option<String>,
    /// Apart from the other, which must not hide it.
    joined: Option<String>,
}

/// `None` if there is no row.
pub fn open(
    lines: &mut Lines,
    table: &Table,
    request: &CopyRequest,
    progress: &Progress,
) -> Result<Option<Csv>, ImportError> {
    let (options, columns) = (request.options.clone(), &table.columns);
    let mut reader = Reader { options, record: Record::default(), keeps_quoted: table.may_have_blank_rows() };
    let misfit = |record: &Record, fault| ImportError::Layout(BadRow::whole(record.line, fault));

    let mut named = None;
    if request.options.header == Some(true) {
        let Some(title) = reader.read_header(lines, columns)? else { return Ok(None) };
        let layout = Layout::by_name(columns, request, &reader.record);
        named = Some(layout.map_err(|fault| misfit(&reader.record, fault))?);
        if title > 0 {
            progress.tell(format_args!("Passed over {} above the header.", counted(title as u64, "line")));
        }
    }
    for _ in 0..=request.options.skip_rows {
        if !reader.read(lines)? {
            return Ok(None);
        }
    }
    let layout = named.map_or_else(|| Layout::by_position(columns, request, &reader.record), Ok);
    let layout = layout.map_err(|fault| misfit(&reader.record, fault))?;
    let values = ValueReader {
        options: request.options.clone(),
        is_padded: layout.header().is_some_and(|header| header.fields().any(Field::is_padded)),
        // Spreadsheets save semicolons where the comma is the decimal mark.
        doubts_points: request.options.delimiter.is_none() && reader.options.delimiter() == b';',
    };
    Ok(Some(Csv { layout, values, reader, is_ahead: true, warning: None, joined: None }))
}

impl Rows for Csv {
    fn columns(&self) -> Vec<Column> {
        self.layout.columns().cloned().collect()
    }

    fn header(&self) -> &[u8] {
        self.layout.header().map_or(&[], |header| &header.raw)
    }

    fn next<'a>(&'a mut self, lines: &'a mut Lines, cells: &mut Cells) -> Result<Option<Row<'a>>, ReadError> {
        if !std::mem::take(&mut self.is_ahead) && !self.reader.read(lines)? {
            return Ok(None);
        }
        let record = &self.reader.record;
        let (line, outcome) = (record.line, self.layout.read(record, &self.values, cells));
        if outcome.is_ok() && self.warning.is_none() {
            let doubt = self.layout.doubt(record, &self.values.options);
            self.warning = doubt.map(|(column, doubt)| format!("line {line}, column {column} {doubt}"));
        }
        if outcome.is_ok() && self.joined.is_none() {
            let column = self.layout.joined(record, self.reader.options.delimiter());
            self.joined = column.map(|column| format!("line {line}, column {column} {}", Doubt::Joined));
        }
        Ok(Some(Row { line, raw: &record.raw, outcome }))
    }

    fn warnings(&self) -> Vec<&String> {
        self.warning.iter().chain(&self.joined).collect()
    }
}

struct Reader {
    options: CopyOptions,
    record: Record,
    /// Whether `"",""` is a row.
    keeps_quoted: bool,
}

impl Reader {
    /// Reads the next record that has something in it. False at the end.
    fn read(&mut self, lines: &mut Lines) -> Result<bool, ReadError> {
        while lines.advance()? {
            self.record.parse(lines, &self.options)?;
            // Spreadsheets save their empty rows, and some quote every field of them.
            if !self.record.fields().all(|field| field.is_blank() && !(field.quoted && self.keeps_quoted)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Reads up to the first line that names a column, and tells how many lines of a title were above it.
    fn read_header(&mut self, lines: &mut Lines, columns: &[Column]) -> Result<Option<usize>, ImportError> {
        let CopyOptions { quote, escape, delimiter: given, .. } = self.options;
        let usual =
            DELIMITERS.iter().map(|&(byte, _)| byte).filter(|&byte| byte != quote && Some(byte) != escape);
        let delimiters: Vec<u8> = given.map_or_else(|| usual.collect(), |given| vec![given]);
        let count = |line: &[u8], delimiter: u8, counts: &dyn Fn(&str) -> bool| {
            let fields = line.split(|&byte| byte == delimiter).take(MOST_FIELDS).map(String::from_utf8_lossy);
            fields.filter(|field| counts(field.trim().trim_matches(char::from(quote)))).count()
        };
        let filled = |line: &[u8], delimiter| count(line, delimiter, &|field| !field.is_empty());

        let mut title: Vec<Record> = Vec::new();
        while title.len() <= TITLE_LINES && lines.advance()? {
            let named = |delimiter: u8| count(&lines.line, delimiter, &|field| names_one(columns, field));
            // Of equals, this takes the last.
            let best = delimiters.iter().rev().copied().max_by_key(|&delimiter| named(delimiter));
            self.options.delimiter = best.filter(|&delimiter| named(delimiter) > 0).or(given);
            self.record.parse(lines, &self.options)?;
            let (delimiter, is_name) = (self.options.delimiter(), |field: Field| {
                names_one(columns, &String::from_utf8_lossy(field.bytes))
            });
            if self.record.fields().any(is_name) {
                // A line that is as full as the header may well be a row.
                let width = filled(&self.record.raw, delimiter);
                if title.iter().all(|line| filled(&line.raw, delimiter) < width) {
                    return Ok(Some(title.len()));
                }
                return Err(ImportError::Layout(BadRow::whole(
                    title[0].line,
                    Fault::NoHeader(list(columns)),
                )));
            }
            if delimiters.iter().all(|&delimiter| filled(&self.record.raw, delimiter) > 0) {
                title.push(self.record.clone());
            }
        }
        // The layout explains what is wrong with the first.
        self.options.delimiter = given;
        Ok(title.into_iter().next().map(|first| self.record = first).map(|()| 0))
    }
}

#[cfg(test)]
mod tests {
    use gyre_query::{Type, to_text};

    use super::super::cells::Cell;
    use super::*;
    use crate::shell::copy::Direction;

    /// The first data row of `file` as `column=value` pairs, or the complaint.
    fn load(file: &[u8], settings: &[(&str, &str)], listed: bool) -> Result<String, String> {
        let columns = [("city", Type::Text), ("wind_speed", Type::Double)];
        let columns = columns.map(|(name, ty)| Column { name: name.into(), ty }).to_vec();
        let request = CopyRequest {
            table: Vec::new(),
            columns: columns.iter().filter(|_| listed).map(|column| column.name.clone()).collect(),
            direction: Direction::From,
            file: None,
            options: CopyOptions::new(Direction::From, None, settings).unwrap(),
        };
        let table = Table { columns, ..Table::default() };
        let (mut lines, mut cells) = (Lines::new(Box::new(file), &request.options, false), Cells::default());
        let csv = open(&mut lines, &table, &request, &Progress::hidden());
        let mut csv = csv.map_err(|error| error.to_string())?.unwrap();
        csv.next(&mut lines, &mut cells).unwrap().unwrap().outcome.map_err(|bad| bad.to_string())?;
        let pairs =
            csv.layout.columns().enumerate().map(|(index, Column { name, ty })| match cells.get(index) {
                Cell::Value(bytes) => format!("{name}={}", to_text(ty, bytes).unwrap()),
                _ => format!("{name}=null"),
            });
        let row = pairs.collect::<Vec<_>>().join(" ");
        csv.warning.map_or(Ok(row), Err)
    }

    const HEADER: (&str, &str) = ("HEADER", "true");

    #[test]
    fn files_as_people_save_them_load_rightly() {
        let cases: [(&str, &[_], &str); 28] = [
            (r#"say \"hi\",1"#, &[("ESCAPE", r"\")], r#"city=say "hi" wind_speed=1.0"#),
            (r#"say \"hi\",1"#, &[("ESCAPE", "")], r#"city=say \"hi\" wind_speed=1.0"#),
            (r#""\\host\a\","1""#, &[], r"city=\\host\a\ wind_speed=1.0"),
            (r#""a\""b",1"#, &[], r#"city=a\"b wind_speed=1.0"#),
            ("\\N,\\N\r\n", &[("ESCAPE", r"\"), ("NULL", r"\N")], "city=null wind_speed=null"),
            (r"\\N,1", &[("ESCAPE", r"\"), ("NULL", r"\N")], r"city=\N wind_speed=1.0"),
            ("\"\",\"1\"", &[("QUOTEDNULL", "true")], "city=null wind_speed=1.0"),
            ("\"\",\"1\"", &[("QUOTEDNULL", "false")], "city= wind_speed=1.0"),
            (" Oslo,1", &[("TRIM", "false")], "city= Oslo wind_speed=1.0"),
            ("Oslo,1e3", &[], "city=Oslo wind_speed=1000.0"),
            (" Wind Speed,CITY\n 2 ,Oslo", &[HEADER], "wind_speed=2.0 city=Oslo"),
            ("city,wind_speed,\nOslo,,", &[HEADER], "city=Oslo wind_speed=null"),
            ("city, wind_speed\n Oslo , 2", &[HEADER, ("TRIM", "true")], "city=Oslo wind_speed=2.0"),
            ("\"Winds\n\ncity\nOslo", &[HEADER, ("SKIPLINES", "1")], "city=Oslo"),
            ("Oslo;2,5", &[("DELIMITER", ";"), ("DECIMALSEP", ",")], "city=Oslo wind_speed=2.5"),
            ("NA,NA", &[("NULL", "NA")], "city=null wind_speed=null"),
            ("\"NA\",\"NA\"", &[("NULL", "NA"), ("QUOTEDNULL", "false")], "city=NA wind_speed=null"),
            ("\"\",1", &[], "city= wind_speed=1.0"),
            ("\" \",", &[], "city=  wind_speed=null"),
            ("city;wind_speed\nOslo;2.5", &[HEADER], "city=Oslo wind_speed=2.5"),
            ("\"City\"\t\"Wind speed\"\nOslo\t2", &[HEADER], "city=Oslo wind_speed=2.0"),
            ("Winds of 2013,\n,\ncity,wind_speed\nOslo,2", &[HEADER], "city=Oslo wind_speed=2.0"),
            ("sep=;\ncity;wind_speed\nOslo;2", &[HEADER], "city=Oslo wind_speed=2.0"),
            ("Oslo,\"1,234.5\"", &[("THOUSANDSSEP", ",")], "city=Oslo wind_speed=1234.5"),
            ("city,gust\nOslo,x", &[HEADER, ("SKIPCOLS", "Gust")], "city=Oslo"),
            ("Oslo,x", &[("SKIPCOLS", "wind_speed")], "city=Oslo"),
            ("'=1,'-Infinity", &[("SPREADSHEET", "true")], "city==1 wind_speed=-Infinity"),
            ("city,wind_speed\n\"city\",1", &[HEADER], "city=city wind_speed=1.0"),
        ];
        for (file, settings, row) in cases {
            assert_eq!(load(file.as_bytes(), settings, false).as_deref(), Ok(row), "{file}");
        }
    }

    #[test]
    fn a_doubtful_file_gets_the_cause_and_the_option() {
        let cases: [(&[u8], &[_], &str); 28] = [
            (br#"say \"hi\",1"#, &[], "to keep both, add ESCAPE = ''"),
            (b"Oslo,1e400", &[], "too large for a double"),
            (b"O\0,\x001\0\n\0", &[], "ENCODING = 'utf-16le'"),
            (b"\0O\0,\x001\0\n", &[], "'utf-16be'"),
            (b"\xef\xbb\xbfcity\n\xef\xbb\xbfcity", &[HEADER], "line 2: this row repeats the header"),
            (b"city;wind_speed\nOslo;2", &[HEADER, ("DELIMITER", ",")], "add DELIMITER = ';'"),
            (b"city;wind_speed\nOslo;1.234", &[HEADER], "add DECIMALSEP = '.' or ','"),
            (b"Oslo,\"1,234.5\"", &[], "add THOUSANDSSEP = ','"),
            (b"Oslo,\"12,34\"", &[("THOUSANDSSEP", ",")], "groups of three"),
            (b"Oslo,2", &[("SKIPCOLS", "gust")], "SKIPCOLS names gust"),
            (br#"{"city": "Oslo", "wind_speed": 2}"#, &[], "add FORMAT = 'json'"),
            (b"Winds\nof 2013", &[HEADER], "line 1: this row names none of the columns"),
            (b"\"\",\"1\"", &[], "QUOTEDNULL = true"),
            (b" Oslo,1", &[], "line 1, column city has spaces around its text"),
            (b"Oslo\t2", &[], r"add DELIMITER = '\t'"),
            (b"Bergen,3\ncity,wind_speed", &[HEADER], "SKIPLINES"),
            (b"city,wind_speed\nOslo,2", &[], "add HEADER = true"),
            (b"city,gust\nOslo,2", &[HEADER], "'gust' in the header"),
            (b"city,City\nOslo,Bergen", &[HEADER], "column city twice"),
            (b"city\ncity", &[HEADER], "line 2: this row repeats the header"),
            (b"city,\nOslo,2", &[HEADER], "line 2, column 2: it has a value"),
            (b"wind_speed, city\n2, Oslo", &[HEADER], "TRIM = true"),
            (b"Oslo,NA", &[], "add NULL = 'NA'"),
            (b"Oslo,\"2,5\"", &[], "add DECIMALSEP = ','"),
            (b"Oslo,1.234", &[("DECIMALSEP", ",")], "column wind_speed: '1.234' has a point"),
            (b"Oslo,2,", &[], "expected 2 fields (city, wind_speed) but found 3"),
            (b"\"a \\\"b\\\"\",2", &[], "ESCAPE"),
            (b"Troms\xf8,2", &[], "line 1, column city: the text is not UTF-8"),
        ];
        for (file, settings, complaint) in cases {
            let error = load(file, settings, false).unwrap_err();
            assert!(error.contains(complaint), "{}: {error}", file.escape_ascii());
        }
    }

    #[test]
    fn a_list_of_columns_selects_from_the_header() {
        assert_eq!(
            load(b"gust,wind_speed,city\nx,2,Oslo", &[HEADER], true).unwrap(),
            "wind_speed=2.0 city=Oslo"
        );
        assert!(load(b"city,gust\nOslo,2", &[HEADER], true).unwrap_err().contains("lacks column wind_speed"));
    }
}
