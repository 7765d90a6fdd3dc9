//! The chunks that make up a datagram's body.

use zerocopy::little_endian::{U16, U32, U64, U128};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, TryFromBytes, Unaligned};

use super::frame::Entry;
use super::gossip::{Announce, RawMark};
use super::ids::{Position, Rank, Ranks};
use super::journal::{Follow, Lead};

/// What a chunk holds. A zero in place of a tag ends the body; the rest is padding.
#[derive(Clone, Copy, Debug, TryFromBytes)]
#[repr(u8)]
pub enum Tag {
    /// A position, then bytes of a log.
    Data = 1,
    /// [`Ack`]s.
    Acks,
    /// The [`Missing`] ranges of a log.
    Nak,
    /// A [`Status`].
    Status,
    /// The transmitter's time, to be returned in a [`Pong`].
    Ping,
    /// A [`Pong`].
    Pong,
    /// A [`Probe`], in a datagram padded to a size under test.
    Probe,
    /// A [`Fragment`], then bytes of a control message.
    Control,
    /// [`Entry`]s: the transmitter has queued this view for its application, and these logs this far.
    Queued,
    /// In a topic: an [`Announce`], then the publisher's name.
    Announce,
    /// In a topic: the [`RawMark`]s that date a repair.
    Marks,
    /// In a topic: a [`Gossip`](super::gossip::Gossip) message.
    Gossip,
    /// Between a client and a replica: a [`SessionMessage`](super::session::SessionMessage).
    Session,
    /// In a journaled group: a [`Lead`].
    Lead,
    /// In a journaled group: a [`Follow`].
    Follow,
    /// From the token holder: a set of members, then [`Ack`]s that stand for each of them but the log's writer.
    Gathered,
    /// From the token holder: the members whose relayed heartbeats it has had since its last such chunk.
    Heard,
}

/// The start of every chunk.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Head {
    /// A [`Tag`].
    pub tag: u8,
    /// The log that a `Data` or `Nak` chunk is about.
    pub log: u8,
    /// The bytes that follow.
    pub len: U16,
}

/// How far the transmitter has come with one log.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Ack {
    /// Which log.
    pub log: u8,
    /// It holds every byte before this. From the log's writer: it has transmitted this far.
    pub received: U64,
    /// Its ring has room up to here plus the ring size.
    pub freed: U64,
}

impl Ack {
    /// The acknowledgement of `log`.
    pub fn new(log: Rank, received: Position, freed: Position) -> Self {
        Self { log: log.0, received: received.0.into(), freed: freed.0.into() }
    }
}

/// A range that the transmitter lacks.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Missing {
    /// Its first byte.
    pub from: U64,
    /// Its length.
    pub len: U32,
}

/// What the transmitter thinks of itself and the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Status {
    /// Any of the constants of this type.
    pub flags: u8,
    /// The members that it does not hear at all.
    pub silent: U128,
    /// The members whose multicast it does not hear.
    pub unheard: U128,
    /// The position that its application needs room up to, or 0.
    pub wants: U64,
    /// The silent members whose hosts have told it that their ports are closed.
    pub closed: U128,
    /// How its application keeps up.
    pub reading: Reading,
    /// 1 if its heartbeats go only to the token holder, which passes them on as [`Tag::Heard`].
    pub relayed: u8,
}

/// How a member's application keeps up. Only operators use this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Reading {
    /// The bytes of all logs that have been delivered to the application, and not read.
    pub unread: U32,
    /// For how many milliseconds it has read none of them.
    pub stuck_ms: U32,
    /// 1 if senders wait for it, and otherwise 0.
    pub holds_back: u8,
}

impl Status {
    /// It waits for a new view.
    pub const WEDGED: u8 = 1;
    /// It has no quorum.
    pub const BLOCKED: u8 = 2;
    /// It wants to be left out of the next view.
    pub const LEAVING: u8 = 4;
    /// Its application is holding up a sender.
    pub const STALLING: u8 = 8;
    /// An operator told it to refound.
    pub const FORCED: u8 = 16;
    /// It has all the state that it awaited.
    pub const SETTLED: u8 = 32;
    /// Its logs have long been still, and it sends fewer heartbeats.
    pub const IDLE: u8 = 64;
    /// It wants to hear how far the others have queued.
    pub const AWAITING: u8 = 128;

    /// Whether any of `flags` is set.
    pub fn is(&self, flags: u8) -> bool {
        self.flags & flags != 0
    }
}

/// The answer to a ping. It follows the repairs that were asked for before that ping.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Pong {
    /// The time in the ping.
    pub ping: U64,
    /// The time in the latest probes.
    pub probe: U64,
    /// The largest of those that arrived.
    pub probe_size: U16,
    /// The time in the latest probe that arrived as part of a burst.
    pub burst_probe: U64,
}

/// Tests whether a path takes datagrams of some size, or bursts of them.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Probe {
    /// The transmitter's time when it began this test.
    pub time: U64,
    /// 1 if the datagram was sent as part of a burst, and 0 if it was sent alone.
    pub in_burst: u8,
}

/// Which part of a control message follows.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Fragment {
    /// A hash of the whole message, so that parts of its repetitions add up.
    pub message: U64,
    /// Which part, from 0.
    pub index: u8,
    /// How many there are.
    pub count: u8,
}

/// One parsed chunk.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each is described at its tag")]
pub enum Chunk<'a> {
    Data { log: Rank, from: Position, bytes: &'a [u8] },
    Acks(&'a [Ack]),
    Nak { log: Rank, ranges: &'a [Missing] },
    Status(&'a Status),
    Ping(u64),
    Pong(&'a Pong),
    Probe(&'a Probe),
    Control(&'a Fragment, &'a [u8]),
    Queued(&'a [Entry]),
    Gathered { members: Ranks, acks: &'a [Ack] },
    Heard(Ranks),
    Announce(&'a Announce, &'a [u8]),
    Marks(&'a [RawMark]),
    Gossip(&'a [u8]),
    Session(&'a [u8]),
    Lead(&'a Lead),
    Follow(&'a Follow),
}

/// A chunk that does not parse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

/// The chunks of a body, without those whose tags are of a later release. Nothing follows an error.
#[derive(Clone, Debug)]
pub struct Chunks<'a>(pub &'a [u8]);

impl<'a> Iterator for Chunks<'a> {
    type Item = Result<Chunk<'a>, Malformed>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let bytes = std::mem::take(&mut self.0);
            bytes.first().filter(|&&tag| tag != 0)?;
            let Some((head, body, rest)) = split(bytes) else {
                return Some(Err(Malformed));
            };
            let Ok(tag) = Tag::try_read_from_bytes(&[head.tag]) else {
                self.0 = rest;
                continue;
            };
            let Some(chunk) = parse(tag, Rank(head.log), body) else {
                return Some(Err(Malformed));
            };
            self.0 = rest;
            return Some(Ok(chunk));
        }
    }
}

/// The head and body of the first chunk, and what follows it.
#[inline]
fn split(bytes: &[u8]) -> Option<(&Head, &[u8], &[u8])> {
    let (head, rest) = Head::ref_from_prefix(bytes).ok()?;
    let (body, rest) = rest.split_at_checked(head.len.get().into())?;
    Some((head, body, rest))
}

/// A body of a fixed size may be followed by fields of a later release.
#[inline]
fn parse(tag: Tag, log: Rank, body: &[u8]) -> Option<Chunk<'_>> {
    Some(match tag {
        Tag::Data => {
            let (from, bytes) = U64::read_from_prefix(body).ok()?;
            Chunk::Data { log, from: Position(from.get()), bytes }
        }
        Tag::Acks => Chunk::Acks(FromBytes::ref_from_bytes(body).ok()?),
        Tag::Nak => Chunk::Nak { log, ranges: FromBytes::ref_from_bytes(body).ok()? },
        Tag::Status => Chunk::Status(Status::ref_from_prefix(body).ok()?.0),
        Tag::Ping => Chunk::Ping(U64::read_from_prefix(body).ok()?.0.get()),
        Tag::Pong => Chunk::Pong(Pong::ref_from_prefix(body).ok()?.0),
        Tag::Probe => Chunk::Probe(Probe::ref_from_prefix(body).ok()?.0),
        Tag::Queued => Chunk::Queued(FromBytes::ref_from_bytes(body).ok()?),
        Tag::Gathered => {
            let (members, acks) = U128::read_from_prefix(body).ok()?;
            Chunk::Gathered { members: Ranks(members.get()), acks: FromBytes::ref_from_bytes(acks).ok()? }
        }
        Tag::Heard => Chunk::Heard(Ranks(U128::read_from_prefix(body).ok()?.0.get())),
        Tag::Announce => Announce::ref_from_prefix(body).map(|(head, name)| Chunk::Announce(head, name)).ok()?,
        Tag::Marks => Chunk::Marks(FromBytes::ref_from_bytes(body).ok()?),
        Tag::Gossip => Chunk::Gossip(body),
        Tag::Session => Chunk::Session(body),
        Tag::Lead => Chunk::Lead(Lead::ref_from_prefix(body).ok()?.0),
        Tag::Follow => Chunk::Follow(Follow::ref_from_prefix(body).ok()?.0),
        Tag::Control => {
            let (fragment, bytes) = Fragment::ref_from_prefix(body).ok()?;
            Chunk::Control(fragment, bytes)
        }
    })
}
