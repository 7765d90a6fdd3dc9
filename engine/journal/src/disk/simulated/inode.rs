//! One simulated file: what is on the disk, and the changes that are not yet.

use std::borrow::Cow;
use std::ops::Range;

use fastrand::Rng;

/// Writes to a file that is held as `file`.
fn write_to(file: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    if file.len() < offset {
        file.resize(offset, 0);
    }
    let (over, past) = bytes.split_at(bytes.len().min(file.len() - offset));
    file[offset..offset + over.len()].copy_from_slice(over);
    file.extend_from_slice(past);
}

pub enum Change {
    Write {
        offset: usize,
        bytes: Vec<u8>,
    },
    /// The part of a write that found room.
    ShortWrite {
        offset: usize,
        bytes: Vec<u8>,
    },
    Truncate(usize),
}

impl Change {
    fn apply(&self, file: &mut Vec<u8>) {
        match self {
            Self::Write { offset, bytes } | Self::ShortWrite { offset, bytes } => write_to(file, *offset, bytes),
            Self::Truncate(len) => file.resize(*len, 0),
        }
    }
}

#[derive(Default)]
pub struct Inode {
    pub durable: Vec<u8>,
    pub unsynced: Vec<Change>,
    /// The end of the write at its start, which in a segment holds both copies of the summary.
    pub head_end: usize,
    /// Whether a fault has struck that write.
    pub is_head_damaged: bool,
    /// The start of the furthest whole write that was synced, other than of zeros.
    pub last_write: usize,
}

impl Inode {
    /// What a read sees.
    pub fn contents(&self) -> Cow<'_, [u8]> {
        let mut contents = Cow::from(&self.durable);
        for change in &self.unsynced {
            change.apply(contents.to_mut());
        }
        contents
    }

    pub fn len(&self) -> usize {
        self.unsynced.iter().fold(self.durable.len(), |len, change| match change {
            Change::Write { offset, bytes } | Change::ShortWrite { offset, bytes } => len.max(offset + bytes.len()),
            Change::Truncate(len) => *len,
        })
    }

    pub fn sync(&mut self) {
        for change in self.unsynced.drain(..) {
            change.apply(&mut self.durable);
            match change {
                Change::Write { offset: 0, bytes } => {
                    (self.head_end, self.is_head_damaged, self.last_write) = (bytes.len(), false, 0);
                }
                Change::Write { offset, bytes } if bytes.iter().any(|&byte| byte != 0) => {
                    self.last_write = self.last_write.max(offset);
                }
                _ => {}
            }
        }
    }

    /// Lets each unsynced change reach the disk whole, in part, or not at all.
    pub fn tear(&mut self, sector: usize, rng: &mut Rng) {
        for change in std::mem::take(&mut self.unsynced) {
            match (rng.u8(..4), &change) {
                (0, _) => {}
                (1, _) | (_, Change::Truncate(_)) => change.apply(&mut self.durable),
                (_, Change::Write { offset, bytes } | Change::ShortWrite { offset, bytes }) => {
                    self.tear_write(*offset, bytes, sector, rng)
                }
            }
        }
    }

    fn tear_write(&mut self, offset: usize, bytes: &[u8], sector: usize, rng: &mut Rng) {
        let one_in = rng.u8(2..12);
        for (number, part) in bytes.chunks(sector).enumerate() {
            let at = offset + number * sector;
            if rng.u8(..one_in) != 0 {
                write_to(&mut self.durable, at, part);
            } else if rng.bool() {
                let noise: Vec<u8> = part.iter().map(|_| rng.u8(..)).collect();
                write_to(&mut self.durable, at, &noise);
            }
        }
    }

    /// The bytes of a segment that a fault may strike, such that the store can always tell and repair it.
    pub fn exposed(&self, is_newest: bool) -> Range<usize> {
        let start = if self.is_head_damaged { self.head_end } else { 0 };
        start..if is_newest { self.last_write.min(self.durable.len()) } else { self.durable.len() }
    }
}
