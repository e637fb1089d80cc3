//! A disk in memory that keeps only the promises a real one makes.
//!
//! At a power cut each unsynced sector, and each unsynced change of a name,
//! survives or not by the throw of seeded dice.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use super::{Disk, File, Mode, Wait};

const SECTOR: usize = 512;

/// One process's handle on a fake disk. It fails from the moment that the process is killed.
#[derive(Clone)]
pub struct FakeDisk {
    device: Arc<Mutex<Device>>,
    process: u64,
}

struct Device {
    dice: Rng,
    process: u64,
    syncs: u64,
    /// The process dies instead of doing the sync with this number.
    fatal_sync: Option<u64>,
    capacity: Option<u64>,
    names: BTreeMap<String, Inode>,
    synced_names: BTreeMap<String, Inode>,
    unsynced_names: Vec<Renaming>,
}

/// A creation, a rename or a removal.
struct Renaming {
    from: Option<String>,
    to: Option<(String, Inode)>,
}

impl Renaming {
    fn apply(&self, names: &mut BTreeMap<String, Inode>) {
        self.from.iter().for_each(|from| drop(names.remove(from)));
        names.extend(self.to.clone());
    }
}

type Inode = Arc<Mutex<Content>>;

#[derive(Default)]
struct Content {
    bytes: Vec<u8>,
    synced_len: usize,
    /// What each sector written since the last sync held before.
    overwritten: BTreeMap<usize, Vec<u8>>,
}

impl FakeDisk {
    pub fn new(seed: u64) -> Self {
        let device = Device {
            dice: Rng::with_seed(seed),
            process: 0,
            syncs: 0,
            fatal_sync: None,
            capacity: None,
            names: BTreeMap::new(),
            synced_names: BTreeMap::new(),
            unsynced_names: Vec::new(),
        };
        Self { device: Arc::new(Mutex::new(device)), process: 0 }
    }

    /// How many syncs were asked for so far.
    pub fn syncs(&self) -> u64 {
        self.device.lock().syncs
    }

    /// Lets this many more syncs succeed, and kills the process at the next.
    pub fn kill_after_syncs(&self, count: u64) {
        let mut device = self.device.lock();
        device.fatal_sync = Some(device.syncs + count);
    }

    /// Leaves room for so many more bytes, or for any number. Removing files makes more.
    pub fn set_free(&self, bytes: Option<u64>) {
        let mut device = self.device.lock();
        device.capacity = bytes.map(|bytes| device.used() + bytes);
    }

    /// Kills the process, as `kill -9` does, and returns the next one's handle. What was not
    /// synced is still there, and still not synced.
    #[must_use]
    pub fn kill(&self) -> Self {
        let mut device = self.device.lock();
        device.process += 1;
        device.fatal_sync = None;
        Self { device: self.device.clone(), process: device.process }
    }

    /// Cuts the power, and returns the next process's handle.
    #[must_use]
    pub fn cut_power(&self) -> Self {
        let next = self.kill();
        let device = &mut *self.device.lock();
        let survival = device.dice.choice([0.0, 0.5, 0.9, 1.0]).expect("there are choices");
        for renaming in device.unsynced_names.drain(..) {
            if device.dice.f64() < survival {
                renaming.apply(&mut device.synced_names);
            }
        }
        device.names = device.synced_names.clone();
        for inode in device.names.values() {
            let content = &mut *inode.lock();
            for (sector, before) in std::mem::take(&mut content.overwritten) {
                if device.dice.f64() >= survival {
                    let lost = content.bytes[sector * SECTOR..].iter_mut().take(SECTOR);
                    lost.zip(before.into_iter().chain([0; SECTOR])).for_each(|(byte, before)| *byte = before);
                }
            }
            if device.dice.f64() >= survival {
                content.bytes.truncate(device.dice.usize(content.synced_len..=content.bytes.len()));
            }
            content.synced_len = content.bytes.len();
        }
        next
    }

    fn device(&self) -> io::Result<MutexGuard<'_, Device>> {
        let device = self.device.lock();
        if device.process == self.process { Ok(device) } else { Err(killed()) }
    }

    fn begin_sync(&self) -> io::Result<MutexGuard<'_, Device>> {
        let mut device = self.device()?;
        device.syncs += 1;
        if device.fatal_sync == Some(device.syncs - 1) {
            device.process += 1;
            return Err(killed());
        }
        Ok(device)
    }
}

fn killed() -> io::Error {
    io::Error::other("the process was killed")
}

impl Device {
    fn used(&self) -> u64 {
        self.names.values().map(|inode| inode.lock().bytes.len() as u64).sum()
    }

    fn free(&self) -> u64 {
        self.capacity.map_or(u64::MAX, |capacity| capacity.saturating_sub(self.used()))
    }

    fn inode(&self, name: &str) -> io::Result<Inode> {
        self.names.get(name).cloned().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn rename(&mut self, from: Option<&str>, to: Option<(&str, Inode)>) {
        let renaming = Renaming { from: from.map(Into::into), to: to.map(|(to, inode)| (to.into(), inode)) };
        renaming.apply(&mut self.names);
        self.unsynced_names.push(renaming);
    }
}

impl Disk for FakeDisk {
    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.device()?.rename(None, Some((name, Inode::default())));
        self.open(name, Mode::Cached)
    }

    fn open(&self, name: &str, _: Mode) -> io::Result<Box<dyn File>> {
        Ok(Box::new(FakeFile { inode: self.device()?.inode(name)?, disk: self.clone() }))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.device()?.names.keys().cloned().collect())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut device = self.device()?;
        let inode = device.inode(from)?;
        device.rename(Some(from), Some((to, inode)));
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut device = self.device()?;
        device.inode(name)?;
        device.rename(Some(name), None);
        Ok(())
    }

    fn sync_names(&self) -> io::Result<()> {
        let mut device = self.begin_sync()?;
        device.synced_names = device.names.clone();
        device.unsynced_names.clear();
        Ok(())
    }

    fn free(&self) -> io::Result<u64> {
        Ok(self.device()?.free())
    }
}

struct FakeFile {
    disk: FakeDisk,
    inode: Inode,
}

impl File for FakeFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64, wait: Wait) -> io::Result<()> {
        let cold = self.disk.device()?.dice.u8(..8) == 0;
        if cold && wait == Wait::Never {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let content = self.inode.lock();
        let bytes = content.bytes.get(offset as usize..offset as usize + buffer.len());
        buffer.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let device = self.disk.device()?;
        let free = device.free();
        let content = &mut *self.inode.lock();
        let (start, wanted) = (offset as usize, offset as usize + bytes.len());
        let end = wanted.min(content.bytes.len().saturating_add(free as usize)).max(start);
        content.bytes.resize(end.max(content.bytes.len()), 0);
        for sector in start / SECTOR..end.div_ceil(SECTOR) {
            let before = &content.bytes[sector * SECTOR..content.bytes.len().min((sector + 1) * SECTOR)];
            content.overwritten.entry(sector).or_insert_with(|| before.to_vec());
        }
        content.bytes[start..end].copy_from_slice(&bytes[..end - start]);
        if end < wanted { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn sync(&self) -> io::Result<()> {
        let _alive = self.disk.begin_sync()?;
        let mut content = self.inode.lock();
        content.synced_len = content.bytes.len();
        content.overwritten.clear();
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        let _alive = self.disk.device()?;
        Ok(self.inode.lock().bytes.len() as u64)
    }
}
