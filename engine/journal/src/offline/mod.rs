//! Reads a journal's files without a member, or beside a running one. Nothing here changes them.

mod copy;
mod replay;
mod verify;

use std::io::{self, ErrorKind};
use std::sync::Arc;

pub use copy::Purpose;
pub use replay::{Replay, StateReader};
pub use verify::{Damage, Report};

use crate::Error;
use crate::disk::{Access, Disk};
use crate::format::contents::Contents;
use crate::format::directory::Directory;
use crate::format::names::SnapshotName;
use crate::format::segment::{Tail, Walk};
use crate::format::vote::VoteFile;
use crate::job::Snapshot;
use crate::store::Options;
use crate::store::shared::Shared;
use crate::summary::{Summary, Tip};

/// A running member may remove or rewrite a file between two looks at it.
const ATTEMPTS: usize = 4;

/// A journal's files, as far as they were marked committed when they were opened.
pub struct Archive {
    files: Shared,
    vote: VoteFile,
    tail: Tail,
}

impl Archive {
    /// Reads the newest segment to find the commit mark.
    pub fn open(disk: impl Disk + 'static) -> Result<Self, Error> {
        let options = Options::new("", [0; 24]);
        let directory = Directory::new(Arc::new(disk), options.block_len);
        let mut outcome = Self::open_once(directory.clone(), &options);
        for _ in 1..ATTEMPTS {
            outcome = outcome.or_else(|_| Self::open_once(directory.clone(), &options));
        }
        outcome.map_err(|error| directory.error(error))
    }

    fn open_once(mut directory: Directory, options: &Options) -> io::Result<Self> {
        let missing = Error::Missing { directory: directory.disk.describe() };
        if directory.disk.list().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            return Err(missing.into());
        }
        let mut contents = Contents::read(&mut directory)?;
        let (Some(vote), Some(newest)) = (contents.vote.take(), contents.segments.last()) else {
            return Err(missing.into());
        };
        let tail = newest.tail(&directory, Tip::default())?;
        let files = Shared::new(directory, options.clone(), contents)?;
        let committed = tail.marks.committed.max(files.extent().segments[0].start.position);
        files.state().committed = committed;
        Ok(Self { files, vote, tail })
    }

    /// The group's name.
    pub fn group(&self) -> &str {
        &self.vote.group
    }

    /// The oldest entry that is retained, or the next one if none is.
    pub fn first_index(&self) -> u64 {
        self.files.state().segments[0].first_index
    }

    /// Reads the records from the one that holds entry `index`, or from the oldest. Records with no entries may come
    /// before that one. Past the commit mark there are none.
    pub fn replay(&self, index: Option<u64>) -> Result<Replay, Error> {
        let (directory, first) = (self.files.directory.disk.describe(), self.first_index());
        let index = index.map_or(first, |index| index.max(1));
        if index < first {
            return Err(Error::NotRetained { directory, index, first });
        }
        match self.files.summary_at(&self.files.extent(), index - 1) {
            Ok(Some((summary, false))) if summary.last_index < index => Ok(self.replay_after(summary)),
            Ok(Some((summary, true))) => Err(Error::Unreadable { directory, after: summary.last_index }),
            Ok(_) => Err(Error::Unreadable { directory, after: first - 1 }),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::Overtaken { directory, after: index - 1 }),
            Err(error) => Err(Error::from_io(directory, error)),
        }
    }

    /// Reads the records that follow `summary`, such as a snapshot's.
    pub fn replay_after(&self, summary: Summary) -> Replay {
        let (mut directory, extent) = (self.files.for_reading(), self.files.extent());
        directory.access = Access::ReadCached;
        Replay::new(Walk::new(&directory, &extent.segments, summary.position..extent.committed), directory, summary)
    }

    /// The snapshots that are whole and that the committed records go on from, oldest first. It reads all of each.
    pub fn snapshots(&self) -> Result<Vec<(Snapshot, StateReader)>, Error> {
        let (directory, extent) = (self.files.for_reading(), self.files.extent());
        let usable = extent.segments[0].start.position..=extent.committed;
        let mut snapshots = Vec::new();
        for name in self.snapshot_names().into_iter().filter(|name| usable.contains(&name.position)) {
            match name.scan(&directory).and_then(|scan| Ok((name.check(&directory)?, scan))) {
                Ok((Some(label), scan)) => snapshots.push((label, StateReader::new(scan, directory.clone()))),
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(directory.error(error)),
                _ => {}
            }
        }
        Ok(snapshots)
    }

    fn snapshot_names(&self) -> Vec<SnapshotName> {
        self.files.state().snapshots.keys().copied().collect()
    }
}
