//! Values to and from the forms that people and HTTP clients use. No number passes through a double.

mod cassandra;
mod json;
mod text;

pub(crate) use cassandra::{cast_to_text, json_key, put_json, put_json_name};
pub(crate) use json::parse_json;
pub use json::{from_json, to_json};
pub(crate) use text::literal;
pub use text::{from_text, to_text};
