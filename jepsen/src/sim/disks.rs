//! Damage to a simulated disk.

use std::io;
use std::ops::Range;

use fastrand::Rng;
use gyre_storage::{Disk, FakeDisk, Mode, Wait};

/// The layout of a group, which `storage/src/log/segment.rs` draws.
const PAGE: usize = 4096;
const HEADER: usize = 37;
const FOLLOWS: Range<usize> = 16..24;
const NUMBER: Range<usize> = 24..32;
const LENGTH: Range<usize> = 32..36;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Table,
    Manifest,
    Log,
}

pub(super) fn read(disk: &FakeDisk, name: &str) -> io::Result<Vec<u8>> {
    let file = disk.open(name, Mode::Cached)?;
    let mut bytes = vec![0; file.size()? as usize];
    file.read_at(&mut bytes, 0, Wait::ForDisk)?;
    Ok(bytes)
}

pub(super) fn flip(disk: &FakeDisk, name: &str, offset: u64, bits: u8) -> io::Result<()> {
    let (file, mut byte) = (disk.open(name, Mode::Cached)?, [0]);
    file.read_at(&mut byte, offset, Wait::ForDisk)?;
    file.write_at(&[byte[0] ^ bits], offset)?;
    file.sync()
}

/// Flips one bit, if the disk has such a place, and tells which.
pub(super) fn flip_in(disk: &FakeDisk, place: Place, dice: &mut Rng) -> io::Result<String> {
    let mut stretches = Vec::new();
    for name in disk.list()? {
        match place {
            Place::Table if name.ends_with(".table") => stretches.push((0..read(disk, &name)?.len(), name)),
            Place::Manifest if name == "manifest" => stretches.push((0..read(disk, &name)?.len(), name)),
            Place::Log if name.ends_with(".log") => {
                stretches
                    .extend(inner_groups(&read(disk, &name)?).into_iter().map(|group| (group, name.clone())));
            }
            _ => {}
        }
    }
    stretches.retain(|(stretch, _)| !stretch.is_empty());
    let Some((stretch, name)) = dice.choice(stretches) else { return Ok("nothing".into()) };
    let offset = dice.usize(stretch);
    flip(disk, &name, offset as u64, 1 << dice.u8(..8))?;
    Ok(format!("byte {offset} of {name}"))
}

/// The groups of a segment that a whole one follows. Damage to a later one looks like a torn tail.
fn inner_groups(segment: &[u8]) -> Vec<Range<usize>> {
    let (mut groups, mut start, mut next) = (Vec::new(), 0, None);
    while let Some(header) = segment.get(start..start + HEADER) {
        let field =
            |at: Range<usize>| header[at].iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
        let (number, length) = (field(NUMBER), field(LENGTH));
        if length == 0 || next.is_some_and(|next| next != field(FOLLOWS)) {
            break;
        }
        groups.push(start..start + HEADER + length);
        (start, next) = ((start + HEADER + length).next_multiple_of(PAGE), Some(number + 1));
    }
    // The very last may be torn.
    groups.truncate(groups.len().saturating_sub(2));
    groups
}
