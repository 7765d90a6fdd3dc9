//! A real directory. Its files bypass the page cache where the file system allows that.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::libc::{O_DIRECT, O_DIRECTORY, O_DSYNC, O_TMPFILE, c_int};
use nix::unistd::{AccessFlags, eaccess};
use vcast_ringbuf::ParentOnly;

use super::{Access, Disk, File, Lock, Syncs};
use crate::format::block::Buffer;
use crate::format::names::unfinished;
use crate::locked;

/// The physical sector of most disks. It is part of the format, so that files can move between disks.
const SECTOR: usize = 4096;

/// A directory of real files.
#[derive(Clone, Debug)]
pub struct Files {
    path: PathBuf,
    timer: Timer,
}

#[derive(Clone, Debug, Default)]
struct Timer(Arc<Mutex<Syncs>>);

impl Timer {
    fn time(&self, sync: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let start = Instant::now();
        sync()?;
        let took = start.elapsed();
        let mut syncs = locked(&self.0);
        let longest = syncs.longest.max(took);
        *syncs = Syncs { count: syncs.count + 1, total: syncs.total + took, latest: took, longest };
        Ok(())
    }
}

impl Files {
    /// The directory at `path`, which need not exist yet. A later change of the working directory does not move it.
    pub fn new(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        Self { path: std::path::absolute(path).unwrap_or_else(|_| path.into()), timer: Timer::default() }
    }

    /// Times small writes with their syncs, as a journal does them, for at most about a second. Returns the times,
    /// shortest first. The file has no name if the file system allows that, and otherwise loses it at once.
    pub fn time_syncs(&self) -> io::Result<Vec<Duration>> {
        const WRITES: usize = 200;
        let file = open_direct(|flags| {
            let mut options = OpenOptions::new();
            options.read(true).write(true).mode(0o600);
            match options.custom_flags(flags | O_DSYNC | O_TMPFILE).open(&self.path) {
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    let path = self.path.join(unfinished(u64::from(std::process::id()) << 32));
                    let file = options.create_new(true).custom_flags(flags | O_DSYNC).open(&path);
                    fs::remove_file(path).and(file)
                }
                file => file,
            }
        })?;
        let mut buffer = Buffer::default();
        let bytes = buffer.first_mut(WRITES * SECTOR, SECTOR);
        file.write_all_at(bytes, 0)?;
        bytes.fill(1);
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.is_empty() || (times.len() < WRITES && start.elapsed() < Duration::from_secs(1)) {
            let before = Instant::now();
            file.write_all_at(&bytes[..SECTOR], (times.len() * SECTOR) as u64)?;
            times.push(before.elapsed());
        }
        times.sort();
        Ok(times)
    }
}

/// Opens a file through `open`, with the flag for direct I/O unless its file system refuses that.
fn open_direct(open: impl Fn(c_int) -> io::Result<fs::File>) -> io::Result<ParentOnly<fs::File>> {
    let file = match open(O_DIRECT) {
        Err(error) if error.kind() == ErrorKind::InvalidInput => {
            let file = open(0)?;
            // After a failed sync, the cache holds pages that pass for clean and never reached the disk.
            posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED).ok();
            file
        }
        file => file?,
    };
    // Forks wait while a descriptor is registered, so that must not include an open that a stalled disk holds up.
    ParentOnly::descriptor(|| Ok(file))
}

fn open_directory(path: &Path) -> io::Result<ParentOnly<fs::File>> {
    ParentOnly::descriptor(|| OpenOptions::new().read(true).custom_flags(O_DIRECTORY).open(path))
}

/// Makes `path` and the directories above it, and syncs each new name.
fn make_directory(path: &Path) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.exists()) else { return Ok(()) };
    make_directory(parent)?;
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    open_directory(parent)?.sync_all()
}

impl Disk for Files {
    fn describe(&self) -> String {
        self.path.display().to_string()
    }

    fn sector(&self) -> usize {
        SECTOR
    }

    fn lock(&self) -> io::Result<Lock> {
        make_directory(&self.path)?;
        let directory = open_directory(&self.path)?;
        eaccess(&self.path, AccessFlags::W_OK)?;
        directory.try_lock()?;
        // Whoever made the directory may not have synced its name. A parent that we may not read is not ours to sync.
        if let Some(Ok(parent)) = self.path.parent().map(open_directory) {
            match parent.sync_all() {
                // The parent of a mount point may be on a file system that has nothing to sync.
                Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::ReadOnlyFilesystem) => {}
                result => result?,
            }
        }
        Ok(Box::new(DirectoryLock(directory)))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn size(&self, name: &str) -> io::Result<u64> {
        Ok(fs::metadata(self.path.join(name))?.len())
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>> {
        let (path, creates) = (self.path.join(name), access == Access::Create);
        let syncs_writes = access == Access::Update;
        let file = open_direct(|flags| {
            let flags = if access == Access::ReadCached { 0 } else { flags };
            let mut options = OpenOptions::new();
            options.read(true).write(creates || syncs_writes).create(creates).truncate(creates).mode(0o600);
            options.custom_flags(flags | if syncs_writes { O_DSYNC } else { 0 }).open(&path)
        })?;
        Ok(Box::new(RealFile { file, syncs_writes, timer: self.timer.clone() }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        let directory = open_directory(&self.path)?;
        self.timer.time(|| directory.sync_all())
    }

    fn syncs(&self) -> Syncs {
        *locked(&self.timer.0)
    }
}

struct DirectoryLock(ParentOnly<fs::File>);

impl Drop for DirectoryLock {
    fn drop(&mut self) {
        // A child that is being spawned shares the descriptor until its `exec`, so closing alone may not unlock.
        if !self.0.is_inherited() {
            self.0.unlock().ok();
        }
    }
}

struct RealFile {
    file: ParentOnly<fs::File>,
    /// Whether it was opened with `O_DSYNC`, so that a write and its sync are one system call.
    syncs_writes: bool,
    timer: Timer,
}

impl File for RealFile {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0_usize;
        // Only the end of the file leaves a part of a sector, and direct I/O could not go on from there.
        while filled < buffer.len() && filled.is_multiple_of(SECTOR) {
            match self.file.read_at(&mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(len) => filled += len,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, offset)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.file.set_len(len)
    }

    fn sync(&self) -> io::Result<()> {
        self.timer.time(|| self.file.sync_data())
    }

    fn write_synced(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.timer.time(|| {
            self.write(offset, bytes)?;
            if self.syncs_writes { Ok(()) } else { self.file.sync_data() }
        })
    }
}
