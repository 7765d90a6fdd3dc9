//! The frames of a member's log, and the entries of the order log.

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::ids::{Position, Rank, ViewNumber};

/// The size of a frame's [`Prefix`].
pub const PREFIX_LEN: usize = 4;
const KIND_BITS: u32 = 4;

/// How a message is ordered against the others. Each keeps the promises of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Order {
    /// After the sender's earlier messages.
    Fifo,
    /// Also after everything that the sender had been handed (CBCAST).
    Causal,
    /// Also in one order at all members (ABCAST).
    Total,
    /// Also not before every member holds it, so that no survivor can miss it.
    Safe,
}

/// What a frame holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An application's message.
    Message(Order),
    /// A view number and the [`Entry`]s of the vector time that changed.
    Stamp,
    /// A request or its responsible member's reply, after a [`CallHeader`](super::channel_message::CallHeader).
    Call(Order),
    /// A piece of state, or a [`ChannelMessage`](super::channel_message::ChannelMessage).
    Piece,
    /// The end of the state.
    End,
    /// The donor gave up before the end.
    Abort,
    /// Any of the kinds that are left for later releases. Readers pass over it.
    Unknown,
}

const KINDS: [Kind; 12] = [
    Kind::Message(Order::Fifo),
    Kind::Message(Order::Causal),
    Kind::Message(Order::Total),
    Kind::Message(Order::Safe),
    Kind::Stamp,
    Kind::Piece,
    Kind::End,
    Kind::Abort,
    Kind::Call(Order::Fifo),
    Kind::Call(Order::Causal),
    Kind::Call(Order::Total),
    Kind::Call(Order::Safe),
];

/// The start of a frame: the length of its body, and in the low bits its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prefix(u32);

impl Prefix {
    /// The prefix of a body of `len` bytes, which is at most half the largest ring.
    #[inline]
    pub fn new(kind: Kind, len: usize) -> Self {
        let code = match kind {
            Kind::Message(order) => order as u32,
            Kind::Stamp => 4,
            Kind::Piece => 5,
            Kind::End => 6,
            Kind::Abort => 7,
            Kind::Call(order) => 8 + order as u32,
            Kind::Unknown => 15,
        };
        Self((len as u32) << KIND_BITS | code)
    }

    /// The prefix that `bytes` start with.
    #[inline]
    pub fn read(bytes: &[u8]) -> Option<Self> {
        bytes.first_chunk().map(|prefix| Self(u32::from_le_bytes(*prefix)))
    }

    /// Writes the prefix at the start of `frame`, and returns the body.
    #[inline]
    pub fn write(self, frame: &mut [u8]) -> &mut [u8] {
        let (prefix, body) = frame.split_at_mut(PREFIX_LEN);
        prefix.copy_from_slice(&self.0.to_le_bytes());
        body
    }

    /// The prefix of the same kind for a body of `len` bytes, if this one is for an empty body.
    #[inline]
    pub fn with_len(self, len: usize) -> Self {
        Self((len as u32) << KIND_BITS | self.0)
    }

    /// The number that is written, in little-endian order.
    pub fn bits(self) -> u32 {
        self.0
    }

    /// What the frame holds.
    #[inline]
    pub fn kind(self) -> Kind {
        KINDS.get(self.0 as usize % (1 << KIND_BITS)).copied().unwrap_or(Kind::Unknown)
    }

    /// The size of the frame, prefix included.
    #[inline]
    pub fn frame_len(self) -> usize {
        PREFIX_LEN + (self.0 >> KIND_BITS) as usize
    }
}

/// The kind and body of the first frame of `bytes`, and what follows it, if it is whole.
#[inline]
pub fn split(bytes: &[u8]) -> Option<(Kind, &[u8], &[u8])> {
    let prefix = Prefix::read(bytes)?;
    let (frame, rest) = bytes.split_at_checked(prefix.frame_len())?;
    Some((prefix.kind(), &frame[PREFIX_LEN..], rest))
}

/// Stores in each of `slots` what `convert` makes of the body of the next whole frame of `bytes`.
/// Returns the number and the bytes of those frames.
#[inline]
pub fn fill<'a, T>(bytes: &'a [u8], slots: &mut [T], convert: impl Fn(&'a [u8]) -> T) -> (usize, usize) {
    let (mut rest, mut count) = (bytes, 0);
    while count < slots.len()
        && let Some(first) = Prefix::read(rest).filter(|first| first.frame_len() <= rest.len())
    {
        // While frames are alike, no load's address depends on the load before it.
        while let Some(slot) = slots.get_mut(count)
            && let Some((frame, after)) = rest.split_at_checked(first.frame_len())
            && Prefix::read(frame) == Some(first)
        {
            *slot = convert(&frame[PREFIX_LEN..]);
            (rest, count) = (after, count + 1);
        }
    }
    (count, bytes.len() - rest.len())
}

/// The bytes and the number of the whole frames of one kind that `bytes` start with.
pub fn measure_run(bytes: &[u8]) -> (usize, u64) {
    let (mut rest, mut count, kind) = (bytes, 0, Prefix::read(bytes).map(Prefix::kind));
    while let Some(prefix) = Prefix::read(rest).filter(|prefix| Some(prefix.kind()) == kind) {
        let (len, alike) = measure_alike(rest, prefix.frame_len(), u64::MAX);
        if alike == 0 {
            break;
        }
        (rest, count) = (&rest[len..], count + alike);
    }
    (bytes.len() - rest.len(), count)
}

/// The bytes and the number of the whole frames, of any kinds, that `bytes` start with: `most` at the most.
pub fn measure_frames(bytes: &[u8], most: u64) -> (usize, u64) {
    let (mut rest, mut count) = (bytes, 0);
    while let Some(prefix) = Prefix::read(rest) {
        let (len, alike) = measure_alike(rest, prefix.frame_len(), most - count);
        if alike == 0 {
            break;
        }
        (rest, count) = (&rest[len..], count + alike);
    }
    (bytes.len() - rest.len(), count)
}

/// The bytes and the number of the whole frames that have the prefix of the first, which is `stride` bytes long.
#[inline]
pub(crate) fn measure_alike(bytes: &[u8], stride: usize, most: u64) -> (usize, u64) {
    let (mut rest, mut count, first) = (bytes, 0, Prefix::read(bytes));
    // While frames are alike, no load's address depends on the load before it.
    while count < most && rest.len() >= stride && Prefix::read(rest) == first {
        rest = &rest[stride..];
        count += 1;
    }
    (bytes.len() - rest.len(), count)
}

/// A log and a position in it: one entry of a stamp, or one sets-order.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Entry {
    log: u8,
    to: U64,
}

impl Entry {
    /// The size of an entry.
    pub const LEN: usize = size_of::<Self>();

    /// The entry for `log` up to `to`.
    pub fn new(log: Rank, to: Position) -> Self {
        Self { log: log.0, to: to.0.into() }
    }

    /// Which log.
    pub fn log(&self) -> Rank {
        Rank(self.log)
    }

    /// How far.
    pub fn to(&self) -> Position {
        Position(self.to.get())
    }
}

/// The view and the entries in the body of a stamp.
pub fn read_stamp(body: &[u8]) -> Option<(ViewNumber, &[Entry])> {
    let (view, entries) = U32::read_from_prefix(body).ok()?;
    Some((ViewNumber(view.get()), <[Entry]>::ref_from_bytes(entries).ok()?))
}

/// The size of a stamp frame with `entries`.
pub fn stamp_len(entries: &[Entry]) -> usize {
    PREFIX_LEN + size_of::<U32>() + size_of_val(entries)
}

/// Fills `frame`, which is [`stamp_len`] long.
pub fn write_stamp(frame: &mut [u8], view: ViewNumber, entries: &[Entry]) {
    let body = Prefix::new(Kind::Stamp, frame.len() - PREFIX_LEN).write(frame);
    let (number, rest) = body.split_at_mut(size_of::<U32>());
    number.copy_from_slice(&view.0.to_le_bytes());
    rest.copy_from_slice(entries.as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_survives_its_prefix() {
        for kind in KINDS {
            let mut frame = [0; 7];
            Prefix::new(kind, 3).write(&mut frame).copy_from_slice(b"abc");
            assert_eq!(split(&frame), Some((kind, &b"abc"[..], &[][..])));
            assert_eq!(split(&frame[..6]), None);
        }
    }

    #[test]
    fn a_run_ends_at_another_kind_or_a_partial_frame() {
        let total = Kind::Message(Order::Total);
        let mut log = Vec::new();
        for (kind, len) in [(total, 2), (total, 2), (total, 0), (total, 5), (Kind::Stamp, 4)] {
            let mut frame = vec![0; PREFIX_LEN + len];
            Prefix::new(kind, len).write(&mut frame);
            log.extend(frame);
        }
        assert_eq!(measure_run(&log), (25, 4));
        assert_eq!(measure_run(&log[..24]), (16, 3));

        let mut lens = [9; 5];
        assert_eq!(fill(&log, &mut lens[..1], <[u8]>::len), (1, 6));
        assert_eq!(fill(&log[..30], &mut lens, <[u8]>::len), (4, 25));
        assert_eq!(lens, [2, 2, 0, 5, 9]);
    }
}
