//! A real directory.

use std::fs::{self, DirBuilder, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::{Disk, File, Mode, Wait};

/// A directory that no other process can open while this value lives.
pub struct OsDisk {
    path: PathBuf,
    directory: fs::File,
}

impl OsDisk {
    /// Creates the directory, private to its owner, if it is missing.
    pub fn open(path: &Path) -> io::Result<Self> {
        let missing =
            path.ancestors().take_while(|path| !path.as_os_str().is_empty() && !path.exists()).count();
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let path = path.canonicalize()?;
        // A new directory's own name must be as durable as what goes into it.
        for parent in path.ancestors().skip(1).take(missing) {
            fs::File::open(parent)?.sync_all()?;
        }
        let directory = fs::File::open(&path)?;
        directory.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another process is using it"),
            TryLockError::Error(error) => error,
        })?;
        Ok(Self { path, directory })
    }
}

impl Disk for OsDisk {
    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).truncate(true).mode(0o600);
        Ok(Box::new(OsFile(options.open(self.path.join(name))?)))
    }

    fn open(&self, name: &str, mode: Mode) -> io::Result<Box<dyn File>> {
        let file = OpenOptions::new().read(true).write(true).open(self.path.join(name))?;
        if mode == Mode::Direct {
            bypass_cache(&file);
        }
        Ok(Box::new(OsFile(file)))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync_names(&self) -> io::Result<()> {
        self.directory.sync_all()
    }

    fn free(&self) -> io::Result<u64> {
        let space = rustix::fs::fstatvfs(&self.directory)?;
        // Some network file systems report no size at all.
        Ok(if space.f_blocks == 0 { u64::MAX } else { space.f_bavail.saturating_mul(space.f_frsize) })
    }
}

struct OsFile(fs::File);

impl File for OsFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64, wait: Wait) -> io::Result<()> {
        match wait {
            Wait::ForDisk => self.0.read_exact_at(buffer, offset),
            Wait::Never if read_cached(&self.0, buffer, offset) => Ok(()),
            Wait::Never => Err(io::ErrorKind::WouldBlock.into()),
        }
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.0.write_all_at(bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }
}

/// Any failure means only "not from the cache": the read that follows meets a real error again.
#[cfg(target_os = "linux")]
fn read_cached(file: &fs::File, buffer: &mut [u8], offset: u64) -> bool {
    let len = buffer.len();
    let flags = rustix::io::ReadWriteFlags::NOWAIT;
    rustix::io::preadv2(file, &mut [io::IoSliceMut::new(buffer)], offset, flags) == Ok(len)
}

#[cfg(not(target_os = "linux"))]
fn read_cached(_: &fs::File, _: &mut [u8], _: u64) -> bool {
    false
}

/// Saves a copy and a write-back for each sync. A file system that refuses is only slower.
#[cfg(target_os = "linux")]
fn bypass_cache(file: &fs::File) {
    let _ = rustix::fs::fcntl_setfl(file, rustix::fs::OFlags::DIRECT);
}

#[cfg(not(target_os = "linux"))]
fn bypass_cache(_: &fs::File) {}
