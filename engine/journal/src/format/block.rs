//! Blocks, of which every file is made. A block starts at a sector, and has a header, a payload and zeros up to the next.

use crc_fast::{CrcAlgorithm, Digest};
use vcast_wire::ids::Position;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::summary::Tip;

/// The format version that this release writes, and the latest that it reads.
pub const VERSION: u8 = 1;
pub const HEADER_LEN: usize = size_of::<Header>();
/// The checksum of no bytes.
pub const CHAIN_START: u32 = 0;

const MAGIC: [u8; 4] = *b"VCJB";

/// What a block holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The next bytes of its file's stream: whole records in a segment, and state in a snapshot.
    Data = 1,
    /// The structure that describes its file.
    Label = 2,
}

/// Which file a block belongs to. It enters the header's checksum with the block's offset, so that a block is sound
/// only in the place that it was written for.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// The directory's random number, which also keeps a message from passing for a block.
    pub salt: u64,
    pub file: u64,
}

/// What was known of the journal when a block was written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    pub synced: Tip,
    pub committed: Position,
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Header {
    magic: [u8; 4],
    checksum: U32,
    pub version: u8,
    kind: u8,
    reserved: [u8; 2],
    len: U32,
    position: U64,
    /// The checksum of the file's stream before the payload, which chains the block to the one before.
    pub before: U32,
    /// That checksum, carried on over the payload.
    pub after: U32,
    /// The epoch of the last record up to the block's end.
    epoch: U32,
    synced_epoch: U32,
    synced: U64,
    committed: U64,
}

/// Carries a CRC-32C on over `bytes`.
pub fn extend(checksum: u32, bytes: &[u8]) -> u32 {
    let mut digest = Digest::new_with_init_state(CrcAlgorithm::Crc32Iscsi, (!checksum).into());
    digest.update(bytes);
    digest.finalize() as u32
}

impl Header {
    /// The header that `bytes` start with, if it was written for this place.
    #[inline]
    pub fn parse(bytes: &[u8], place: Place, offset: u64) -> Option<Self> {
        if !bytes.starts_with(&MAGIC) {
            return None;
        }
        let (header, _) = Self::read_from_prefix(bytes).ok()?;
        (header.checksum.get() == header.checksum_at(place, offset)).then_some(header)
    }

    fn checksum_at(&self, place: Place, offset: u64) -> u32 {
        let mut bytes = [0; 24 + HEADER_LEN - 8];
        bytes[..24].copy_from_slice([place.salt, place.file, offset].map(U64::new).as_bytes());
        bytes[24..].copy_from_slice(&self.as_bytes()[8..]);
        crc_fast::crc32_iscsi(&bytes)
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.kind == kind as u8
    }

    pub fn payload_len(&self) -> usize {
        self.len.get() as usize
    }

    /// The position of the payload in the stream.
    pub fn start(&self) -> Position {
        Position(self.position.get())
    }

    /// The end of the stream, with this block.
    pub fn end(&self) -> Tip {
        let len = if self.is(Kind::Data) { self.payload_len() } else { 0 };
        Tip { epoch: self.epoch.get(), position: self.start() + len }
    }

    pub fn marks(&self) -> Marks {
        let synced = Tip { epoch: self.synced_epoch.get(), position: Position(self.synced.get()) };
        Marks { synced, committed: Position(self.committed.get()) }
    }
}

/// How many bytes of a file a block with this much payload takes.
pub fn span(payload_len: usize, sector: usize) -> usize {
    (HEADER_LEN + payload_len).next_multiple_of(sector)
}

/// Memory that is aligned for direct I/O.
#[derive(Default)]
pub struct Buffer {
    memory: Vec<u8>,
    start: usize,
}

impl Buffer {
    /// The first `len` bytes. They keep their values when the buffer grows.
    pub fn first_mut(&mut self, len: usize, sector: usize) -> &mut [u8] {
        if self.start + len > self.memory.len() {
            let mut memory = vec![0; len.next_power_of_two() + sector];
            let (start, old) = (memory.as_ptr().addr().wrapping_neg() % sector, self.bytes());
            let kept = old.len().min(len);
            memory[start..start + kept].copy_from_slice(&old[..kept]);
            *self = Self { memory, start };
        }
        &mut self.memory[self.start..self.start + len]
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.memory[self.start..]
    }
}

/// Where the next block of a file goes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor {
    pub offset: u64,
    pub position: Position,
    /// The checksum of the file's stream so far.
    pub chain: u32,
}

/// Lays out the blocks of one write.
pub struct Batch {
    pub place: Place,
    /// Where the block after those in the batch goes.
    pub cursor: Cursor,
    sector: usize,
    buffer: Buffer,
    len: usize,
}

impl Batch {
    pub fn new(place: Place, cursor: Cursor, sector: usize) -> Self {
        Self { place, cursor, sector, buffer: Buffer::default(), len: 0 }
    }

    /// Adds a block. `epoch` is that of the last record up to its end.
    pub fn push(&mut self, kind: Kind, payload: &[u8], epoch: u32, marks: Marks) {
        let span = span(payload.len(), self.sector);
        let block = &mut self.buffer.first_mut(self.len + span, self.sector)[self.len..];
        let (head, rest) = block.split_at_mut(HEADER_LEN);
        let (copy, padding) = rest.split_at_mut(payload.len());
        copy.copy_from_slice(payload);
        padding.fill(0);
        let mut header = Header {
            magic: MAGIC,
            version: VERSION,
            kind: kind as u8,
            len: (payload.len() as u32).into(),
            position: self.cursor.position.0.into(),
            before: self.cursor.chain.into(),
            after: extend(self.cursor.chain, copy).into(),
            epoch: epoch.into(),
            synced_epoch: marks.synced.epoch.into(),
            synced: marks.synced.position.0.into(),
            committed: marks.committed.0.into(),
            ..Header::new_zeroed()
        };
        header.checksum = header.checksum_at(self.place, self.cursor.offset).into();
        head.copy_from_slice(header.as_bytes());
        self.len += span;
        self.cursor.offset += span as u64;
        if kind == Kind::Data {
            (self.cursor.position, self.cursor.chain) = (header.end().position, header.after.get());
        }
    }

    /// The size of the blocks that have been added.
    pub fn size(&self) -> usize {
        self.len
    }

    /// Empties the batch. Returns where its blocks go, and their bytes with this many `zeros` after them.
    pub fn take(&mut self, zeros: usize) -> (u64, &[u8]) {
        let len = std::mem::take(&mut self.len);
        let bytes = self.buffer.first_mut(len + zeros, self.sector);
        bytes[len..].fill(0);
        (self.cursor.offset - len as u64, bytes)
    }
}
