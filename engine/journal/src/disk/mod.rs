//! A directory of files: on a real disk, in memory, or simulated with faults.

mod files;
mod memory;
mod simulated;

use std::io;
use std::time::Duration;

pub use files::Files;
pub use memory::Memory;
pub use simulated::{Crash, SimulatedDisk};

/// Keeps other stores out of a directory until it is dropped.
pub type Lock = Box<dyn Send + Sync>;

/// What a file is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Reading.
    Read,
    /// Reading through the system's cache, which reads ahead and serves a second reading. It may be out of date.
    ReadCached,
    /// Reading and writing a file that exists.
    Update,
    /// Writing a new, empty file, which replaces any other of that name.
    Create,
}

/// How often and how long a disk has synced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Syncs {
    /// How many syncs have ended.
    pub count: u64,
    /// How long they took together, with their writes.
    pub total: Duration,
    /// How long the latest one took.
    pub latest: Duration,
    /// How long the slowest one took.
    pub longest: Duration,
}

/// A directory. A change to its names lasts through a power cut only after [`sync`](Self::sync).
pub trait Disk: Send + Sync {
    /// What errors call it.
    fn describe(&self) -> String;
    /// The unit that a power cut may tear, a power of two. Offsets, lengths and buffers are aligned to it.
    fn sector(&self) -> usize;
    /// Makes the directory if need be, and takes it. Fails with [`io::ErrorKind::WouldBlock`] if it is taken.
    fn lock(&self) -> io::Result<Lock>;
    /// The names in the directory.
    fn list(&self) -> io::Result<Vec<String>>;
    /// The size of a file.
    fn size(&self, name: &str) -> io::Result<u64>;
    /// Opens a file.
    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>>;
    /// Renames a file in one step, over any other of that name.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Removes a name. Whoever has the file open can still read it.
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes the changes to the names durable.
    fn sync(&self) -> io::Result<()>;
    /// The syncs so far, of the directory and its files.
    fn syncs(&self) -> Syncs;
}

/// An open file. A change to it lasts through a power cut only after [`sync`](Self::sync).
pub trait File: Send + Sync {
    /// Fills `buffer`, or as much of it as the file holds, and returns how much that is.
    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize>;
    /// Writes all of `bytes`.
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Drops what lies past `len`.
    fn truncate(&self, len: u64) -> io::Result<()>;
    /// Makes the changes durable. After a failure they may be lost, whatever a later sync says.
    fn sync(&self) -> io::Result<()>;

    /// Writes `bytes` and makes them durable.
    fn write_synced(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write(offset, bytes)?;
        self.sync()
    }
}
