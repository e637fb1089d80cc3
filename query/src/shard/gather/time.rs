//! Reads the directory for the next windows that hold data, and then those.

use gyre_storage::{Deletion, Key, Mutation, Page, Position, Read, Scope, Slice};

use super::{CONCURRENT_SHARDS, Gather, Step};
use crate::error::Result;
use crate::shard::{DIRECTORY, Window, Windows};

#[derive(Debug)]
pub(super) struct Walk<'p> {
    windows: &'p Windows,
    /// About how many rows a window has. At first one window is taken to be enough, as it nearly always is.
    density: u32,
    /// The windows that are being read, in the order of the read. Empty while the directory is.
    listed: Vec<Listed>,
    has_more: bool,
}

#[derive(Debug)]
struct Listed {
    key: Key,
    window: Window,
    deletion: Option<Deletion>,
}

impl<'p> Walk<'p> {
    pub fn new(windows: &'p Windows) -> Self {
        Self { windows, density: u32::MAX, listed: Vec::new(), has_more: false }
    }

    fn take_directory(&mut self, read: &Read, (mut own, page): (Read, Page)) -> Step {
        for (key, partition) in page.partitions() {
            let Some(key) = DIRECTORY.logical(key, &read.scope) else { continue };
            for row in partition.rows().filter(|row| row.is_live(read.now)) {
                let deletion = partition.deletion_over(row.clustering);
                self.listed.push(Listed {
                    key: key.to_key(),
                    window: self.windows.of(row.clustering),
                    deletion,
                });
            }
        }
        if read.reversed {
            self.listed.reverse();
        }
        self.has_more = page.resume.is_some();
        match page.resume {
            _ if !self.listed.is_empty() => Step::Ask(self.listed.iter().map(|it| it.read(read)).collect()),
            Some(resume) => {
                own.resume(resume);
                Step::Ask(vec![own])
            }
            None => Step::Done(Page::default()),
        }
    }

    fn take_windows(&mut self, read: &Read, answers: Vec<(Read, Page)>) -> Page {
        let (listed, mut pages, mut resume) = (std::mem::take(&mut self.listed), Vec::new(), None);
        for (Listed { key, deletion, .. }, (own, mut page)) in listed.iter().zip(answers) {
            resume = page.resume.take().map(|resume| Position::new(key.as_ref(), &resume.clustering));
            if let (Some(_), Scope::Partition(shard)) = (deletion, &own.scope) {
                page = page.with(&own, Mutation::build(shard.as_ref(), 0, *deletion, |_| {}).as_ref());
            }
            pages.push((key.as_ref(), page));
            if resume.is_some() {
                break;
            }
        }
        if read.reversed {
            pages.reverse();
        }
        let mut rows = Vec::new();
        for (key, page) in &pages {
            let live = page.partitions().flat_map(|(_, it)| it.rows()).filter(|row| row.is_live(read.now));
            rows.extend(live.map(|row| (*key, row)));
        }
        self.density = if resume.is_some() { u32::MAX } else { (rows.len() / pages.len()).max(1) as u32 };
        let past = listed
            .last()
            .filter(|_| self.has_more)
            .and_then(|last| last.past(read, &self.windows.snap(read.slice.bounds())));
        Page::of_rows(&rows, resume.or(past))
    }
}

impl Listed {
    fn read(&self, read: &Read) -> Read {
        let mut own = Read { scope: Scope::Partition(self.window.key(self.key.as_ref())), ..read.clone() };
        if let Scope::Range { from, .. } = &read.scope
            && from.key == self.key
        {
            own.slice.start = own.slice.start.max(from.clustering.clone());
        }
        own
    }

    /// Where `read` goes on after this window, unless it ends there.
    fn past(&self, read: &Read, slice: &Slice) -> Option<Position> {
        let edge = if read.reversed { self.window.start() } else { self.window.end() };
        let is_inside = slice.start < edge && edge < slice.end;
        (is_inside || matches!(read.scope, Scope::Range { .. }))
            .then(|| Position::new(self.key.as_ref(), &edge))
    }
}

impl Gather for Walk<'_> {
    fn start(&mut self, read: &Read) -> Result<Vec<Read>> {
        let rows = read.rows.div_ceil(self.density).clamp(1, CONCURRENT_SHARDS as u32);
        let mut own = Read { scope: DIRECTORY.scope(&read.scope), rows, ..read.clone() };
        // A window is listed at its start.
        own.slice = self.windows.snap(read.slice.bounds());
        own.slice.start = self.windows.of(&own.slice.start).start();
        if let Scope::Range { from, .. } = &mut own.scope
            && from.clustering < read.slice.end
        {
            from.clustering = self.windows.of(&from.clustering).start();
        }
        Ok(vec![own])
    }

    fn resume(&mut self, read: &Read, mut answers: Vec<(Read, Page)>, rest: Vec<Read>) -> Result<Step> {
        self.listed.truncate(answers.len());
        self.has_more |= !rest.is_empty();
        Ok(match self.listed.is_empty() {
            true => self.take_directory(read, answers.pop().expect("it asked for one read")),
            false => Step::Done(self.take_windows(read, answers)),
        })
    }
}
