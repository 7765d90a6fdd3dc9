//! The fixed start of every datagram.

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// The first bytes of every vcast datagram, in every wire version.
pub const MAGIC: [u8; 3] = *b"vc\xa5";
/// The wire version that this library speaks.
pub const VERSION: u8 = 2;
/// The size of [`Header`].
pub const HEADER_LEN: usize = size_of::<Header>();

/// Travels in the clear; the trailer's checksum or tag covers it.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Header {
    /// Always [`MAGIC`].
    pub magic: [u8; 3],
    /// The transmitter's [`VERSION`].
    pub version: u8,
    /// A hash of the group's name.
    pub group: U32,
    /// Which cluster key sealed the datagram, or 0 if it has only a checksum.
    pub key: U32,
    /// The view in which the contents count, or 0 outside any view.
    pub view: U32,
    /// The lineage of that view.
    pub lineage: U64,
    /// How many datagrams the transmitter has made, this one included.
    pub counter: U64,
    /// The transmitter's random incarnation.
    pub sender: [u8; 16],
}
