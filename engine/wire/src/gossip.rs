//! What the nodes of a topic tell each other, besides the bytes of logs.
//!
//! In a topic's datagram the header's `lineage` names the log that the chunks are about, and its
//! `view` holds a second hash of the topic's name with the [`FRESH`] bit.

use std::net::{Ipv6Addr, SocketAddr};

use serde::{Deserialize, Serialize};
use zerocopy::little_endian::{U16, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::control::is_name;
use super::ids::Position;

/// Set where the bytes are on their first dissemination, and not a repair.
pub const FRESH: u32 = 1;
/// No position, count or time comes near this, so sums of them cannot overflow.
const LIMIT: u64 = 1 << 60;

/// The random name of one publisher's log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LogId(pub u64);

/// A frame boundary, where a subscriber can start or resume.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// Where it is.
    pub position: Position,
    /// How many messages lie before it.
    pub count: u64,
    /// They had all been published when the log was this many microseconds old.
    pub time: u64,
}

impl Mark {
    fn is_sound(&self) -> bool {
        self.position.0 < LIMIT && self.count <= self.position.0 && self.time < LIMIT
    }
}

/// A [`Mark`] in a chunk.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct RawMark([U64; 3]);

impl From<Mark> for RawMark {
    fn from(mark: Mark) -> Self {
        Self([mark.position.0, mark.count, mark.time].map(U64::new))
    }
}

impl RawMark {
    /// The mark, if it is within the limits.
    pub fn get(&self) -> Option<Mark> {
        let [position, count, time] = self.0.map(U64::get);
        Some(Mark { position: Position(position), count, time }).filter(Mark::is_sound)
    }
}

/// An address in a chunk. One of IPv4 is mapped into IPv6.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct RawAddress {
    ip: [u8; 16],
    port: U16,
}

impl From<SocketAddr> for RawAddress {
    fn from(address: SocketAddr) -> Self {
        let ip = match address {
            SocketAddr::V4(address) => address.ip().to_ipv6_mapped(),
            SocketAddr::V6(address) => *address.ip(),
        };
        Self { ip: ip.octets(), port: address.port().into() }
    }
}

impl RawAddress {
    /// The address.
    pub fn get(&self) -> SocketAddr {
        SocketAddr::new(Ipv6Addr::from(self.ip).to_canonical(), self.port.get())
    }
}

/// Starts every burst of a first dissemination, and is a publisher's heartbeat. The publisher's name follows.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Announce {
    /// Microseconds since the log's first message.
    pub age: U64,
    /// When that message was published, in microseconds on the host's monotonic clock. It is 0 unless the
    /// transmitter is the publisher, and seals with a key that only its own host has.
    pub born: U64,
    /// Where the burst ends.
    pub reach: U64,
    /// The transmitter's last frame boundary before the burst, and with it.
    pub marks: [RawMark; 2],
    /// Where unicast reaches the transmitter.
    pub transmitter: RawAddress,
}

impl Announce {
    /// The marks and the name, if all is within the limits.
    pub fn check<'a>(&self, name: &'a [u8]) -> Option<([Mark; 2], &'a str)> {
        let name = str::from_utf8(name).ok().filter(|name| is_name(name))?;
        (self.age < LIMIT && self.born < LIMIT && self.reach < LIMIT)
            .then_some(([self.marks[0].get()?, self.marks[1].get()?], name))
    }
}

/// A node of the topic, as partial views list it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contact {
    /// Where unicast reaches it.
    pub address: SocketAddr,
    /// Whether it follows the logs of others.
    pub subscribes: bool,
    /// Whether it does, and multicast does not bring them.
    pub deaf: bool,
    /// Rounds since it was known to be alive.
    pub age: u8,
    /// How many times their usual length it wants idle rounds to be, for all the topics that it has open.
    pub stretch: u8,
}

/// Names one message, so that an answer can show that it was made after that message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// The transmitter, by the name of its own log.
    pub node: LogId,
    /// Nanoseconds on its clock.
    pub time: u64,
}

/// The latest stretch of a log in which a subscriber lost much of the first dissemination.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Loss {
    /// Where it starts.
    pub from: Position,
    /// How much of it was lost.
    pub percent: u8,
}

/// What a node holds of one log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holding {
    /// Which log.
    pub log: LogId,
    /// Its publisher's name.
    pub name: String,
    /// Microseconds since its first message.
    pub age: u64,
    /// The first byte that it could still repair.
    pub floor: Position,
    /// Where the history that it offers starts: at the floor or a little after.
    pub oldest: Mark,
    /// Whether what lies before that has expired. If not, this node merely never had it.
    pub expired: bool,
    /// It holds every byte from the floor up to here,
    pub held: Position,
    /// and some up to here.
    pub reach: Position,
    /// The last frame boundary that it knows of.
    pub newest: Mark,
    /// Heavy loss, if it has had any lately.
    pub loss: Option<Loss>,
}

/// What a node holds, and a few of the nodes that it knows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Digest {
    /// The transmitter.
    pub from: Contact,
    /// The address that it is sent to.
    pub to: SocketAddr,
    /// What an answer or a solicitation echoes.
    pub stamp: Stamp,
    /// Whether it asks for a digest in return.
    pub asks: bool,
    /// The digest or the solicitation that it answers.
    pub answers: Option<Stamp>,
    /// In the answer to a solicitation: the bytes of the repairs that were sent just before.
    pub served: Option<u32>,
    /// Logs that the transmitter has heard of, and does not know to be live.
    pub unproved: Vec<LogId>,
    /// The transmitter's name, if the receiver's bursts do not reach it although single datagrams do.
    pub bursts_lost: Option<String>,
    /// Contacts to swap with the receiver's. Empty where no swap is meant.
    pub sample: Vec<Contact>,
    /// The logs that it follows.
    pub holdings: Vec<Holding>,
    /// Whether it follows more than fitted.
    pub partial: bool,
}

/// Asks for ranges that a digest showed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Solicitation {
    /// What the answer echoes.
    pub stamp: Stamp,
    /// The stamp of that digest.
    pub digest: Stamp,
    /// The address that the digest was sent to, which must be the one that this comes from.
    pub source: SocketAddr,
    /// The microseconds that the asker waited for the digest.
    pub round_trip: u32,
    /// Which log.
    pub log: LogId,
    /// Whether the ranges are history, which no other node is waiting for.
    pub replay: bool,
    /// Whether the repairs are to be sent one datagram at a time.
    pub singly: bool,
    /// Each with its start and length, the most wanted first.
    pub ranges: Vec<(Position, u16)>,
}

/// A message of the anti-entropy protocol, encoded with postcard. Each fits in one datagram.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Gossip {
    /// Multicast now and then by one node for all: itself, and then any few that it knows.
    Beacon(Vec<Contact>),
    /// See [`Digest`].
    Digest(Digest),
    /// See [`Solicitation`].
    Solicit(Solicitation),
    /// Multicast by a subscriber that unicast brings no proof that a publisher is live.
    Challenge {
        /// The subscriber.
        from: Contact,
        /// The publisher's log.
        log: LogId,
        /// What the answer echoes.
        stamp: Stamp,
    },
    /// The publisher's answer to a challenge, which is multicast too.
    Proof {
        /// The challenge's stamp.
        answers: Stamp,
        /// The publisher's own log.
        holding: Holding,
    },
    /// Sent only in bursts, so that its arrival shows that a path passes them.
    BurstProbe,
    /// A message of a later release, which is skipped. New messages go before this.
    #[serde(other)]
    Unknown,
}

impl Gossip {
    /// The bytes of the message.
    pub fn encode(&self) -> Vec<u8> {
        // These types have no way to fail, and an empty message does not decode.
        postcard::to_allocvec(self).unwrap_or_default()
    }

    /// The message in `bytes`, if they hold one that is within the limits.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let is_sound = |holding: &Holding| {
            is_name(&holding.name)
                && holding.oldest.is_sound()
                && holding.newest.is_sound()
                && holding.age.max(holding.reach.0) < LIMIT
        };
        postcard::from_bytes(bytes).ok().filter(|message| match message {
            Self::Beacon(contacts) => !contacts.is_empty(),
            Self::Digest(digest) => {
                digest.holdings.iter().all(is_sound) && digest.bursts_lost.as_deref().is_none_or(is_name)
            }
            Self::Proof { holding, .. } => is_sound(holding),
            Self::Solicit(_) | Self::Challenge { .. } | Self::BurstProbe | Self::Unknown => true,
        })
    }
}
