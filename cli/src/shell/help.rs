//! What HELP prints. In `help.txt`, each topic begins with a line of `==` and its names.

const TEXT: &str = include_str!("help.txt");

fn sections() -> impl Iterator<Item = (&'static str, &'static str)> {
    TEXT.split("\n== ").skip(1).filter_map(|section| section.split_once('\n'))
}

pub fn topics() -> impl Iterator<Item = &'static str> {
    sections().flat_map(|(names, _)| names.split(' '))
}

/// The overview, for no topic or for one of the commands that it explains.
pub fn on(topic: &str) -> Option<&'static str> {
    let is_among = |names: &str| names.split(' ').any(|name| name.eq_ignore_ascii_case(topic));
    match sections().find(|(names, _)| is_among(names)) {
        Some((_, text)) => Some(text),
        None => {
            TEXT.split("\n== ").next().filter(|_| topic.is_empty() || is_among(super::command::ONE_LINERS))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shell::copy::{Direction, option_names};

    #[test]
    fn every_topic_and_option_is_named_within_eighty_columns() {
        let (overview, copy) = (on("").unwrap(), on("copy").unwrap());
        for topic in topics().chain(crate::shell::command::ONE_LINERS.split(' ')) {
            assert!(overview.contains(topic) && on(topic).is_some(), "{topic}");
        }
        for option in [Direction::From, Direction::To].into_iter().flat_map(option_names) {
            assert!(copy.contains(option), "{option}");
        }
        assert_eq!(TEXT.lines().find(|line| line.chars().count() > 80), None);
    }
}
