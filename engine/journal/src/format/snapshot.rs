//! Snapshots: blocks of an application's state, and then a label.

use std::io;

use vcast_wire::ids::Position;

use super::block::{Batch, Cursor, HEADER_LEN, Kind, Marks, Place};
use super::directory::Directory;
use super::names::SnapshotName;
use super::scan::{Item, Scan, cursor_at};
use super::segment::READ_AHEAD;
use crate::disk::{Access, File};
use crate::job::Snapshot;
use crate::record::{decode, encode};
use crate::summary::Summary;

/// Tells the numbers of snapshots from those of segments.
pub fn file_number(index: u64) -> u64 {
    index | 1 << 63
}

fn place(directory: &Directory, index: u64) -> Place {
    directory.place(file_number(index))
}

impl SnapshotName {
    pub fn of(snapshot: &Snapshot) -> Self {
        Self { index: snapshot.index, position: snapshot.summary.position }
    }

    pub fn scan(&self, directory: &Directory) -> io::Result<Scan> {
        Ok(Scan::new(directory.blocks(&self.name(), place(directory, self.index))?, Position(0)))
    }

    /// Reads all of the file, and returns its label if it is whole.
    pub fn check(&self, directory: &Directory) -> io::Result<Option<Snapshot>> {
        let mut scan = self.scan(directory)?;
        scan.blocks.read_len *= READ_AHEAD;
        loop {
            match scan.next()? {
                Some(Item::Data(_)) => {}
                Some(Item::Label(block)) if scan.blocks.check(&block)? => {
                    let label =
                        decode::<Snapshot>(scan.blocks.payload(&block)).filter(|label| label.summary.is_sound());
                    return Ok(label.filter(|label| Self::of(label) == *self && label.len == scan.cursor.position.0));
                }
                _ => return Ok(None),
            }
        }
    }
}

/// Reads `len` bytes of state at `from`, or fewer at its end. Returns `None` if they are damaged. The scan is left where
/// it can go on with the bytes after them.
pub fn read_state(scan: &mut Scan, from: Position, len: usize) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    while bytes.len() < len {
        match scan.next()? {
            Some(Item::Data(block)) => {
                let skipped = from + bytes.len() - block.header.start();
                let part = scan.blocks.payload(&block).get(skipped..).unwrap_or_default();
                let wanted = len - bytes.len();
                bytes.extend_from_slice(&part[..part.len().min(wanted)]);
                if part.len() > wanted {
                    scan.cursor = cursor_at(&block);
                }
            }
            Some(Item::Label(block)) => {
                scan.cursor = cursor_at(&block);
                break;
            }
            Some(Item::Gap(_)) | None => return Ok(None),
        }
    }
    Ok(Some(bytes))
}

/// A snapshot's file while it is written.
pub struct Draft {
    file: Box<dyn File>,
    batch: Batch,
    /// State that does not fill a block yet.
    partial: Vec<u8>,
    block_len: usize,
}

impl Draft {
    pub fn create(directory: &Directory, name: &str, index: u64) -> io::Result<Self> {
        Ok(Self {
            file: directory.disk.open(name, Access::Create)?,
            batch: Batch::new(place(directory, index), Cursor::default(), directory.sector),
            partial: Vec::new(),
            block_len: directory.block_len.max(2 * HEADER_LEN),
        })
    }

    /// How much state has been written.
    pub fn written(&self) -> u64 {
        self.batch.cursor.position.0 + self.partial.len() as u64
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let full = self.block_len - HEADER_LEN;
        while let Some((part, rest)) = bytes.split_at_checked(full - self.partial.len()) {
            self.partial.extend_from_slice(part);
            self.push_partial();
            if self.batch.size() >= READ_AHEAD * self.block_len {
                let (offset, blocks) = self.batch.take(0);
                self.file.write(offset, blocks)?;
            }
            bytes = rest;
        }
        self.partial.extend_from_slice(bytes);
        Ok(())
    }

    fn push_partial(&mut self) {
        self.batch.push(Kind::Data, &self.partial, 0, Marks::default());
        self.partial.clear();
    }

    /// Ends the file with its label, and syncs it. Returns the label and the file's size.
    pub fn finish(&mut self, index: u64, summary: Summary) -> io::Result<(Snapshot, u64)> {
        let snapshot = Snapshot { index, len: self.written(), summary };
        if !self.partial.is_empty() {
            self.push_partial();
        }
        self.batch.push(Kind::Label, &encode(&snapshot), 0, Marks::default());
        let (offset, blocks) = self.batch.take(0);
        self.file.write(offset, blocks)?;
        self.file.sync()?;
        Ok((snapshot, self.batch.cursor.offset))
    }
}
