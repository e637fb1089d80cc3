//! Values to and from the forms that people and HTTP clients use. No number passes through a double.

mod json;
mod text;

pub use json::{from_json, to_json};
pub use text::{from_text, to_text};
