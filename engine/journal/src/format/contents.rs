//! Finds out what a directory holds, without changing it.

use std::io;

use super::directory::Directory;
use super::names::{Name, Segment, SnapshotName};
use super::segment::Follows;
use super::vote::{VoteFile, read_copies};
use crate::Error;

/// What a file system keeps at its root.
pub const LOST_AND_FOUND: &str = "lost+found";

#[derive(Default)]
pub struct Contents {
    /// The newest sound copy of the vote. Without one, the directory has never held a journal that was used.
    pub vote: Option<VoteFile>,
    /// The segments that count, oldest first.
    pub segments: Vec<Segment>,
    /// The snapshots, oldest first.
    pub snapshots: Vec<SnapshotName>,
    /// The files that a crash kept from being finished or removed.
    pub leftovers: Vec<String>,
}

impl Contents {
    /// Also gives `directory` its salt.
    pub fn read(directory: &mut Directory) -> io::Result<Self> {
        let mut names = directory.disk.list()?;
        names.sort();
        // A later format may have other files, so its version is looked at first.
        let vote = VoteFile::newest(&read_copies(directory)?).cloned();
        let mut contents = Self { vote, ..Self::default() };
        let (mut segments, mut has_vote_file) = (Vec::new(), false);
        for name in names {
            match Name::parse(&name) {
                Some(Name::Vote) => has_vote_file = true,
                Some(Name::Segment(segment)) => segments.push(segment),
                Some(Name::Snapshot(snapshot)) => contents.snapshots.push(snapshot),
                Some(Name::Temporary) => contents.leftovers.push(name),
                None if name == LOST_AND_FOUND => {}
                None => return Err(Error::Foreign { directory: directory.disk.describe(), file: name }.into()),
            }
        }
        segments.sort_by_key(|segment| segment.number);
        match (&contents.vote, &segments[..]) {
            (Some(_), []) => return Err(directory.damaged("all of its segments are missing")),
            (Some(vote), _) => {
                directory.salt = vote.salt;
                contents.sort_out(directory, &segments)?;
            }
            (None, _) if has_vote_file => return Err(directory.damaged("neither copy of its vote can be read")),
            (None, _) if contents.snapshots.is_empty() && is_unused(directory, &segments)? => {
                contents.leftovers.extend(segments.iter().map(Segment::name));
            }
            (None, _) => return Err(directory.damaged("both copies of its vote are missing")),
        }
        Ok(contents)
    }

    /// Tells the segments that count from those that a cut or a reset has replaced.
    fn sort_out(&mut self, directory: &Directory, segments: &[Segment]) -> io::Result<()> {
        // A reset removes the older segments before any newer one is made, so only the newest can have some left.
        let newest = segments.last().map(|newest| newest.label(directory)).transpose()?.flatten();
        let is_reset = newest.is_some_and(|label| label.follows == Follows::Nothing);
        for segment in segments.iter().rev() {
            match self.segments.last() {
                Some(later) if is_reset || later.start.position <= segment.start.position => {
                    self.leftovers.push(segment.name());
                }
                _ => self.segments.push(*segment),
            }
        }
        self.segments.reverse();
        Ok(())
    }
}

/// Whether `segments` are no more than a new store makes before its vote: one, with two small labels and no records.
fn is_unused(directory: &Directory, segments: &[Segment]) -> io::Result<bool> {
    match segments {
        [] => Ok(true),
        [only] if only.number == 1 && only.first_index == 1 => {
            Ok(directory.disk.size(&only.name())? <= 2 * directory.sector.max(128) as u64)
        }
        _ => Ok(false),
    }
}
