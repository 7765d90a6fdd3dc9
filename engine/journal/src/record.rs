//! The records that make up a journal. Each holds a run of entries, and only a leader writes one.

use serde::Serialize;
use serde::de::DeserializeOwned;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, TryFromBytes, Unaligned};

/// The size of a [`Header`].
pub const HEADER_LEN: usize = size_of::<Header>();

/// What a record holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes)]
#[repr(u8)]
pub enum Kind {
    /// One entry: a [`Roster`](crate::summary::Roster). Every epoch starts with one.
    View = 1,
    /// A member's messages, each in a frame. The sender is the member's rank.
    Messages,
    /// One entry, which opens a session. The body starts with the 16 bytes that name the client.
    Open,
    /// A session's commands, each in a frame. The sender is the index of the session's opening.
    Commands,
    /// One entry, which closes the sender's session.
    Close,
    /// Entries that mean something only to replicas, such as the passing of time.
    Service,
}

/// The start of every record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Header {
    /// The size of the record, this header included.
    pub len: U32,
    /// A [`Kind`].
    pub kind: u8,
    /// Zero in this format version.
    pub reserved: [u8; 3],
    /// The epoch of the leader that wrote it.
    pub epoch: U32,
    /// How many entries it holds, which may be none.
    pub count: U32,
    /// The index of the first of them.
    pub index: U64,
    /// Microseconds of the Unix epoch, never fewer than in the record before.
    pub time: U64,
    /// Whose run it is. [`Kind`] says how a sender is named.
    pub sender: U64,
    /// How far the sender's own log is in the journal, with this record.
    pub sent: U64,
    /// How far a session has acknowledged its replies and pushes.
    pub acknowledged: U64,
}

/// One whole record.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    /// Its header.
    pub header: &'a Header,
    /// What follows the header.
    pub body: &'a [u8],
    /// The header and the body.
    pub bytes: &'a [u8],
}

impl<'a> Record<'a> {
    /// The record that `bytes` start with, if it is whole.
    #[inline]
    pub fn first(bytes: &'a [u8]) -> Option<Self> {
        let (header, _) = Header::ref_from_prefix(bytes).ok()?;
        let bytes = bytes.get(..header.len.get() as usize)?;
        Some(Self { header, body: bytes.get(HEADER_LEN..)?, bytes })
    }

    /// What it holds, unless that is a kind of a later release.
    #[inline]
    pub fn kind(&self) -> Option<Kind> {
        Kind::try_read_from_bytes(&[self.header.kind]).ok()
    }

    /// The index of its last entry, or of the one before it if it has none.
    #[inline]
    pub fn last_index(&self) -> u64 {
        self.next_index().saturating_sub(1)
    }

    /// The index after its last entry.
    #[inline]
    pub fn next_index(&self) -> u64 {
        self.header.index.get().saturating_add(self.header.count.get().into())
    }
}

/// The whole records that some bytes start with.
#[derive(Clone, Debug)]
pub struct Records<'a>(pub &'a [u8]);

impl Records<'_> {
    /// How many bytes they take.
    #[inline]
    pub fn size(self) -> usize {
        self.map(|record| record.bytes.len()).sum()
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline]
    fn next(&mut self) -> Option<Record<'a>> {
        let record = Record::first(self.0)?;
        self.0 = &self.0[record.bytes.len()..];
        Some(record)
    }
}

/// The bytes of a structure that a record or a file holds.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    // These types have no way to fail, and no bytes do not decode.
    postcard::to_allocvec(value).unwrap_or_default()
}

/// The structure that `bytes` start with. Fields that a later release added may follow it.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    postcard::from_bytes(bytes).ok()
}
