//! The two files that each hold a member's identity and its vote.
//!
//! A change is synced to one copy and then to the other, and counts only after both. So whichever copy is lost, the
//! other is no older than what the member has promised.

use std::io::{self, ErrorKind};

use serde::{Deserialize, Serialize};

use super::block::{Batch, Cursor, Kind, Marks, Place, VERSION};
use super::directory::Directory;
use super::names::VOTES;
use crate::Error;
use crate::disk::Access;
use crate::job::Vote;
use crate::record::{decode, encode};
use crate::summary::Identity;

/// These files hold the salt, and so cannot depend on it.
const PLACE: Place = Place { salt: 0, file: 0 };

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VoteFile {
    /// One more with each change.
    pub sequence: u64,
    pub identity: Identity,
    pub salt: u64,
    pub group: String,
    /// Whether the directory is a backup, on which no member may run.
    pub is_backup: bool,
    pub vote: Vote,
}

fn read_copy(directory: &Directory, name: &str) -> io::Result<Option<VoteFile>> {
    let mut blocks = match directory.blocks(name, PLACE) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        blocks => blocks?,
    };
    let Some(block) = blocks.find(0..1)? else { return Ok(None) };
    if block.header.version > VERSION {
        return Err(Error::Newer { directory: directory.disk.describe(), version: block.header.version }.into());
    }
    Ok(if blocks.check(&block)? { decode(blocks.payload(&block)) } else { None })
}

/// Each copy, if it is sound.
pub fn read_copies(directory: &Directory) -> io::Result<[Option<VoteFile>; 2]> {
    let directory = &mut directory.clone();
    directory.skips_unreadable = true;
    Ok([read_copy(directory, VOTES[0])?, read_copy(directory, VOTES[1])?])
}

impl VoteFile {
    pub fn newest(copies: &[Option<Self>; 2]) -> Option<&Self> {
        copies.iter().flatten().max_by_key(|copy| copy.sequence)
    }

    /// Brings both copies up to date, durably if it `syncs`. It starts with the worse one, so that a power cut never
    /// tears the only good copy.
    pub fn save(&self, directory: &Directory, syncs: bool) -> io::Result<()> {
        let mut copies: Vec<_> = VOTES.into_iter().zip(read_copies(directory)?).collect();
        copies.sort_by_key(|(_, copy)| copy.as_ref().map(|copy| copy.sequence));
        let mut batch = Batch::new(PLACE, Cursor::default(), directory.sector);
        batch.push(Kind::Label, &encode(self), 0, Marks::default());
        let (_, bytes) = batch.take(0);
        for (name, _) in copies.iter().filter(|(_, copy)| copy.as_ref() != Some(self)) {
            match directory.disk.open(name, Access::Update) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    directory.put(name, bytes)?;
                    directory.disk.sync()?;
                }
                file if syncs => file?.write_synced(0, bytes)?,
                file => file?.write(0, bytes)?,
            }
        }
        Ok(())
    }
}
