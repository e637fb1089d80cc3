//! `gyre advise`: tries a primary key on a sample, before any table or cluster exists.

mod load;
mod report;
mod survey;
mod verdict;

use std::path::PathBuf;
use std::str::FromStr;

use crate::shell::{CommandError, CopyError, ImportError, copy_options, read_sample};
use crate::terminal::{self, OutputError};
use load::Cluster;
use report::Report;
use survey::Survey;

#[derive(clap::Args)]
#[command(after_help = "Each row of the file counts as one write. No cluster is needed.

Examples:
  gyre advise orders.csv --key 'customer, day, item'
  gyre advise weather.csv --key '(origin, year), time_hour' --nodes 12 --json
  gyre advise words.csv --key word --ordered --with \"ENCODING = 'latin1'\"")]
pub struct Options {
    /// CSV with a header
    file: PathBuf,
    /// The primary key, by the header's names: 'a, c' or '(a, b), c'
    #[arg(long)]
    key: Key,
    /// The size of the cluster
    #[arg(long, default_value_t = 6, value_parser = clap::value_parser!(u16).range(1..=1000))]
    nodes: u16,
    /// The number of copies
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=1000))]
    rf: u16,
    /// Queries need ranges of the partition key, in order
    #[arg(long)]
    ordered: bool,
    /// Options of COPY FROM, with AND between them
    #[arg(long, value_name = "OPTIONS")]
    with: Option<String>,
    /// Print the report as one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum AdviseError {
    #[error("write it as in CQL: 'a, c' or '(a, b), c', with each name once")]
    Key,
    #[error("--with: {0}")]
    With(#[from] CommandError),
    #[error("cannot read the sample, because of {0}\nOptions of COPY go in --with.")]
    Layout(String),
    #[error(transparent)]
    Read(CopyError),
    #[error("{} has no row with a value for each column of the key", .0.display())]
    Empty(PathBuf),
    #[error("cannot model the table: {0}")]
    Model(#[from] gyre_query::Error),
    #[error("{0}")]
    Output(#[from] OutputError),
}

#[derive(Clone, Debug, PartialEq)]
struct Key {
    columns: Vec<String>,
    /// How many of them are the partition key.
    partition: usize,
}

impl FromStr for Key {
    type Err = AdviseError;

    fn from_str(text: &str) -> Result<Key, AdviseError> {
        let text = text.trim();
        let (partition, clustering) = match text.strip_prefix('(') {
            Some(inside) => match inside.split_once(')').ok_or(AdviseError::Key)? {
                (partition, "") => (partition, None),
                (partition, rest) => {
                    (partition, Some(rest.trim().strip_prefix(',').ok_or(AdviseError::Key)?))
                }
            },
            None => text.split_once(',').map_or((text, None), |(first, rest)| (first, Some(rest))),
        };
        let names = [partition].into_iter().chain(clustering).flat_map(|names| names.split(','));
        let columns: Vec<String> = names.map(|name| name.trim().trim_matches('"').into()).collect();
        let is_sound = |(at, name): (usize, &String)| {
            !name.is_empty() && !name.contains(['(', ')']) && !columns[..at].contains(name)
        };
        let partition = partition.split(',').count();
        if columns.iter().enumerate().all(is_sound) {
            Ok(Key { columns, partition })
        } else {
            Err(AdviseError::Key)
        }
    }
}

pub fn run(options: &Options) -> Result<(), AdviseError> {
    let reading = copy_options(options.with.as_deref())?;
    let mut survey = Survey::new(&options.key, &reading);
    let unreadable = read_sample(&options.file, &options.key.columns, &reading, |row| survey.add(&row));
    let unreadable = unreadable.map_err(|error| match error {
        CopyError::Import(ImportError::Layout(row)) => AdviseError::Layout(row.to_string()),
        other => AdviseError::Read(other),
    })?;
    if survey.partitions.is_empty() {
        return Err(AdviseError::Empty(options.file.clone()));
    }
    let cluster = Cluster::new(options.nodes, options.rf);
    let load = cluster.plain(&survey);
    let verdict = verdict::reach(&survey, &cluster, &load, options.ordered)?;
    let report = Report::new(&survey, unreadable, &cluster, load, verdict);
    Ok(match options.json {
        true => terminal::print(serde_json::json!(report)),
        false => terminal::print(report),
    }?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_written_as_in_cql() {
        let parse = |text: &str| text.parse::<Key>().ok().map(|key| (key.columns.join("|"), key.partition));
        assert_eq!(parse("a"), Some(("a".into(), 1)));
        assert_eq!(parse("a, \"B c\",d"), Some(("a|B c|d".into(), 1)));
        assert_eq!(parse(" (a, b) , c"), Some(("a|b|c".into(), 2)));
        assert_eq!(parse("(a, b)"), Some(("a|b".into(), 2)));
        assert_eq!(["", "a,", "(a, b", "(a) b", "a, (b, c)", "a, a"].map(parse), [const { None }; 6]);
    }
}
