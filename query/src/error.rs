//! Why a statement was refused. Whatever the error, nothing was written.

use crate::types::Type;

/// A refusal, in one of the classes that drivers tell apart.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The text is not CQL. Lines and columns count characters from 1.
    #[error("line {line}, column {column}: {message}")]
    Syntax { line: u32, column: u32, message: String },

    /// The statement breaks a rule of CQL, or a value does not fit its type.
    #[error("{0}")]
    Invalid(String),

    /// The statement is CQL, but uses the named feature, which Gyre lacks.
    #[error("Gyre does not support {0}")]
    Unsupported(String),

    /// An operator or function cannot be worked out for these values. `arguments` are their types.
    #[error("{message}")]
    Function { name: &'static str, arguments: Box<[String]>, message: Box<str> },

    /// An option of a keyspace or table is wrong.
    #[error("{0}")]
    Config(String),

    /// `table` is empty if it is the keyspace that exists.
    #[error("{} already exists; add IF NOT EXISTS if that is fine", name_object(.keyspace, .table))]
    AlreadyExists { keyspace: String, table: String },

    /// The statement would change a system keyspace.
    #[error("{0}")]
    Unauthorized(String),

    /// The request holds something that no driver sends, such as a made-up paging state.
    #[error("{0}")]
    Protocol(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// The native protocol's error code.
    pub fn code(&self) -> i32 {
        match self {
            Self::Protocol(_) => 0x000A,
            Self::Function { .. } => 0x1400,
            Self::Syntax { .. } => 0x2000,
            Self::Unauthorized(_) => 0x2100,
            Self::Invalid(_) | Self::Unsupported(_) => 0x2200,
            Self::Config(_) => 0x2300,
            Self::AlreadyExists { .. } => 0x2400,
        }
    }

    /// A syntax error at byte `offset` of `text`.
    pub(crate) fn syntax(text: &str, offset: usize, message: impl Into<String>) -> Self {
        let before = &text[..offset];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        Self::Syntax { line: line as u32, column: column as u32, message: message.into() }
    }

    /// An error about a value, as the failure of the system's function that was given it.
    #[cold]
    pub(crate) fn of_function(self, name: &'static str, arguments: &[&Type]) -> Self {
        let Self::Invalid(message) = self else { return self };
        Self::Function {
            name,
            arguments: arguments.iter().map(ToString::to_string).collect(),
            message: message.into(),
        }
    }

    /// Says which column or marker an error about a value concerns.
    #[cold]
    pub(crate) fn about(self, name: &str) -> Self {
        match self {
            Self::Invalid(message) => Self::Invalid(format!("bad value for {name}: {message}")),
            other => other,
        }
    }
}

fn name_object(keyspace: &str, table: &str) -> String {
    if table.is_empty() { format!("keyspace {keyspace}") } else { format!("table {keyspace}.{table}") }
}

macro_rules! invalid {
    ($($message:tt)*) => { $crate::error::Error::Invalid(format!($($message)*)) };
}

macro_rules! unsupported {
    ($($feature:tt)*) => { $crate::error::Error::Unsupported(format!($($feature)*)) };
}

/// Returns [`Error::Invalid`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err($crate::error::Error::Invalid(format!($($message)*)));
        }
    };
}

pub(crate) use {invalid, require, unsupported};

/// "; did you mean x?" for the closest of `known`, or nothing if none is close.
pub(crate) fn did_you_mean<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let name = name.to_lowercase();
    let tolerance = (name.len() / 3).clamp(1, 3);
    known
        .into_iter()
        .filter(|other| name.len() <= 64 && other.len().abs_diff(name.len()) <= tolerance)
        .map(|other| (strsim::osa_distance(&name, &other.to_lowercase()), other))
        .filter(|&(distance, _)| distance <= tolerance && distance < name.len())
        .min()
        .map_or_else(String::new, |(_, other)| format!("; did you mean {other}?"))
}

/// The start of `text`, so that an error never echoes a huge input.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(48) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
