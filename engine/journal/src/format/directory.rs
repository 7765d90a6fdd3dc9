//! A journal's directory, and the finding of sound blocks in its files.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::block::{Buffer, HEADER_LEN, Header, Kind, Place, extend, span};
use crate::disk::{Access, Disk, File};
use crate::{Error, locked};

/// A disk, with what it takes to read its blocks.
#[derive(Clone)]
pub struct Directory {
    pub disk: Arc<dyn Disk>,
    pub sector: usize,
    pub salt: u64,
    /// The usual size of a full block, and the least that is read at once.
    pub block_len: usize,
    /// Whether a sector that the disk cannot read counts as damage, rather than as a failure. It must not where the end
    /// of the journal is sought, since it would pass for a write that was never done.
    pub skips_unreadable: bool,
    /// How files are opened to be read.
    pub access: Access,
    /// The memory of the last reading, for the next.
    spare: Arc<Mutex<Buffer>>,
}

impl Directory {
    pub fn new(disk: Arc<dyn Disk>, block_len: usize) -> Self {
        let sector = disk.sector();
        let block_len = block_len.next_multiple_of(sector);
        Self { disk, sector, salt: 0, block_len, skips_unreadable: false, access: Access::Read, spare: Arc::default() }
    }

    pub fn place(&self, file: u64) -> Place {
        Place { salt: self.salt, file }
    }

    pub fn error(&self, error: io::Error) -> Error {
        Error::from_io(self.disk.describe(), error)
    }

    pub fn damaged(&self, what: impl Into<String>) -> io::Error {
        Error::Damaged { directory: self.disk.describe(), what: what.into() }.into()
    }

    pub fn misused(&self, what: impl Into<String>) -> io::Error {
        Error::Misused { directory: self.disk.describe(), what: what.into() }.into()
    }

    /// Opens a file to read its blocks.
    pub fn blocks(&self, name: &str, place: Place) -> io::Result<Blocks> {
        Ok(Blocks {
            file: self.disk.open(name, self.access)?,
            size: self.disk.size(name)?,
            place,
            read_len: self.block_len + self.sector,
            buffer: std::mem::take(&mut locked(&self.spare)),
            held: 0..0,
            directory: self.clone(),
        })
    }

    /// Writes and syncs a file, and only then gives it its name. The directory remains to be synced.
    pub fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let unfinished = super::names::unfinished(0);
        self.disk.open(&unfinished, Access::Create)?.write_synced(0, bytes)?;
        self.disk.rename(&unfinished, name)
    }
}

/// A block whose header is sound.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub offset: u64,
    pub header: Header,
    /// The offset after it.
    pub end: u64,
}

/// A file that is read through a window.
pub struct Blocks {
    directory: Directory,
    file: Box<dyn File>,
    pub size: u64,
    place: Place,
    /// The least that is read at once.
    pub read_len: usize,
    buffer: Buffer,
    /// The part of the file that is in the buffer.
    held: Range<u64>,
}

impl Blocks {
    /// The `len` bytes at `offset`, which starts a sector, unless the file ends before.
    fn bytes(&mut self, offset: u64, len: usize) -> io::Result<Option<&[u8]>> {
        let end = offset + len as u64;
        if end > self.size {
            return Ok(None);
        }
        if offset < self.held.start || end > self.held.end {
            self.fill(offset, len.max(self.read_len).min((self.size - offset) as usize))?;
        }
        Ok((end <= self.held.end).then(|| &self.buffer.bytes()[(offset - self.held.start) as usize..][..len]))
    }

    fn fill(&mut self, offset: u64, len: usize) -> io::Result<()> {
        let sector = self.directory.sector;
        let is_unreadable = |error: &io::Error| error.raw_os_error() == Some(nix::libc::EIO);
        let buffer = self.buffer.first_mut(len.next_multiple_of(sector), sector);
        self.held = 0..0;
        let filled = match self.file.read(offset, buffer) {
            Err(error) if self.directory.skips_unreadable && is_unreadable(&error) => {
                for (number, part) in buffer.chunks_mut(sector).enumerate() {
                    let filled = self.file.read(offset + (number * sector) as u64, part).unwrap_or(0);
                    part[filled..].fill(0);
                }
                buffer.len()
            }
            filled => filled?,
        };
        self.held = offset..offset + filled as u64;
        Ok(())
    }

    /// The first block with a sound header that starts within `offsets`.
    pub fn find(&mut self, offsets: Range<u64>) -> io::Result<Option<Block>> {
        let (place, sector) = (self.place, self.directory.sector);
        for offset in offsets.step_by(sector) {
            let Some(bytes) = self.bytes(offset, HEADER_LEN)? else { break };
            if let Some(header) = Header::parse(bytes, place, offset) {
                return Ok(Some(Block { offset, header, end: offset + span(header.payload_len(), sector) as u64 }));
            }
        }
        Ok(None)
    }

    /// Reads a block's payload, and tells whether it is sound.
    pub fn check(&mut self, block: &Block) -> io::Result<bool> {
        let header = &block.header;
        let bytes = self.bytes(block.offset, HEADER_LEN + header.payload_len())?;
        Ok(bytes.is_some_and(|bytes| extend(header.before.get(), &bytes[HEADER_LEN..]) == header.after.get()))
    }

    /// Whether only zeros lie between a block's payload and its end.
    pub fn is_padded(&mut self, block: &Block) -> io::Result<bool> {
        let (used, span) = (HEADER_LEN + block.header.payload_len(), (block.end - block.offset) as usize);
        Ok(self.bytes(block.offset, span)?.is_some_and(|bytes| bytes[used..].iter().all(|&byte| byte == 0)))
    }

    /// The payload of the block that has just passed [`check`](Self::check).
    #[inline]
    pub fn payload(&self, block: &Block) -> &[u8] {
        &self.buffer.bytes()[(block.offset - self.held.start) as usize + HEADER_LEN..][..block.header.payload_len()]
    }

    /// The first sound label from `offset` on, unless data comes before it.
    pub fn label(&mut self, mut offset: u64) -> io::Result<Option<Block>> {
        while let Some(block) = self.find(offset..self.size)?.filter(|block| block.header.is(Kind::Label)) {
            if self.check(&block)? {
                return Ok(Some(block));
            }
            offset = block.end;
        }
        Ok(None)
    }
}

impl Drop for Blocks {
    fn drop(&mut self) {
        *locked(&self.directory.spare) = std::mem::take(&mut self.buffer);
    }
}
