//! Another node of this host, and the two lanes that carry bursts to and from it.
#![forbid(unsafe_code)]

use std::io::{ErrorKind, Read};
use std::net::SocketAddr;

use socket2::Socket;
use vcast_ringbuf::ParentOnly;
use vcast_ringbuf::lane::{Corrupt, LaneReader, LaneWriter, Pushed, Ringer};

use super::doorbell;
use super::memory::{Control, Groups, PeerMemory};
use super::pool::{ALIGNMENT, Pins, Pool};
use super::sys;
use crate::Arrival;
use crate::endpoint::is_burst;

/// The last message of a node that stops sharing, and lives on. A socket that closes without it tells of a death.
pub(super) const FAREWELL: u8 = 0;
/// A burst is copied out in pieces of about this size, which stay in the fastest cache until they have been read.
const PIECE_BYTES: usize = 8 << 10;

/// A burst in the writer's pool, as an entry of a lane describes it.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) offset: usize,
    pub(super) len: usize,
    pub(super) segment: usize,
    pub(super) multicast: bool,
    pub(super) private: bool,
    /// Whether the writer has sent the reader something by UDP since the entry before, which must be received first.
    pub(super) follows_udp: bool,
}

impl Entry {
    #[inline]
    fn pack(self) -> u64 {
        let flags = u64::from(self.follows_udp) << 2 | u64::from(self.multicast) << 1 | u64::from(self.private);
        ((self.offset / ALIGNMENT) as u64) << 35 | flags << 32 | (self.segment as u64) << 16 | self.len as u64
    }

    #[inline]
    fn unpack(bits: u64) -> Self {
        Self {
            offset: (bits >> 35) as usize * ALIGNMENT,
            len: usize::from(bits as u16),
            segment: usize::from((bits >> 16) as u16),
            multicast: bits >> 33 & 1 == 1,
            follows_udp: bits >> 34 & 1 == 1,
            private: bits >> 32 & 1 == 1,
        }
    }
}

/// Why a peer's socket has become readable.
#[derive(PartialEq, Eq)]
pub(super) enum Parting {
    Farewell,
    Closed,
}

pub(super) struct Peer {
    pub(super) address: SocketAddr,
    pub(super) socket: ParentOnly<Socket>,
    bell: ParentOnly<Socket>,
    memory: PeerMemory,
    /// The lane for it in this node's memory, and that for this node in its memory.
    pub(super) lane: usize,
    its_lane: usize,
    writer: LaneWriter,
    reader: LaneReader,
    ringer: Ringer,
    pub(super) pins: Pins,
    /// Whether it has the same multicast port as this node.
    pub(super) hears_multicast: bool,
    /// Whether it has been sent something since its doorbell was last looked at.
    has_news: bool,
    /// Whether UDP may have brought it something since the last entry.
    pub(super) was_sent_udp: bool,
    /// Whether its next entry has been held back, until UDP has been received.
    pub(super) waits_for_udp: bool,
    /// Whether its pins were taken away, and it has not caught up since. It is sent nothing meanwhile.
    is_evicted: bool,
    /// Whether its memory has held what no node writes.
    pub(super) is_corrupt: bool,
}

impl Peer {
    pub(super) fn new(
        address: SocketAddr,
        socket: ParentOnly<Socket>,
        bell: ParentOnly<Socket>,
        memory: PeerMemory,
        [lane, its_lane]: [usize; 2],
        hears_multicast: bool,
    ) -> Self {
        Self {
            address,
            socket,
            bell,
            memory,
            lane,
            its_lane,
            writer: LaneWriter::default(),
            reader: LaneReader::default(),
            ringer: Ringer::default(),
            pins: Pins::default(),
            hears_multicast,
            has_news: false,
            was_sent_udp: true,
            waits_for_udp: false,
            is_evicted: false,
            is_corrupt: false,
        }
    }

    #[inline]
    pub(super) fn groups(&self) -> &Groups {
        &self.memory.control().groups
    }

    /// Passes on the pool's next burst. Returns false if the peer is too far behind to take it.
    #[inline]
    pub(super) fn push(&mut self, own: &Control, pool: &mut Pool, entry: Entry) -> bool {
        let (slots, until) = (&own.lanes[self.lane].slots, self.writer.pushed() + 1);
        let mut admit = |peer: &mut Self, refresh: bool| {
            if refresh {
                peer.reclaim(pool);
            }
            !peer.is_evicted && peer.writer.has_room(slots) && pool.pin(&mut peer.pins, until)
        };
        let is_admitted = admit(self, false) || admit(self, true);
        if is_admitted {
            let follows_udp = std::mem::take(&mut self.was_sent_udp);
            self.writer.push(slots, Entry { follows_udp, ..entry }.pack());
            self.has_news = true;
        }
        is_admitted
    }

    /// Unpins what the peer has read.
    pub(super) fn reclaim(&mut self, pool: &mut Pool) {
        match self.writer.refresh(&self.memory.control().lanes[self.its_lane].freed.0) {
            Ok(freed) => {
                pool.release(&mut self.pins, freed);
                self.is_evicted &= freed < self.writer.pushed();
            }
            Err(Corrupt) => self.is_corrupt = true,
        }
    }

    /// Unpins what the peer has not read, too.
    pub(super) fn evict(&mut self, own: &Control, pool: &mut Pool) {
        self.writer.revoke(&own.lanes[self.lane].revoked.0);
        pool.release(&mut self.pins, u64::MAX);
        self.is_evicted = true;
    }

    /// Wakes the peer if it sleeps, and has been sent something.
    #[inline]
    pub(super) fn ring(&mut self, pushed: Pushed) {
        if std::mem::take(&mut self.has_news) && self.ringer.must_ring(pushed, &self.memory.control().sleeps.0) {
            doorbell::ring(&self.bell);
        }
    }

    /// Whether [`receive`](Self::receive) has anything to do.
    #[inline]
    pub(super) fn is_ready(&self) -> bool {
        self.reader.peek(&self.memory.control().lanes[self.its_lane].slots) != Ok(None)
    }

    /// Hands over at most `limit` bursts, by way of `buffer`, and returns how many. It stops early at one that
    /// [waits for UDP](Self::waits_for_udp), and hands that over in the next call.
    #[inline]
    pub(super) fn receive(
        &mut self,
        own: &Control,
        limit: usize,
        buffer: &mut [u8],
        sink: &mut dyn FnMut(Arrival<'_>),
    ) -> usize {
        for count in 0..limit {
            let outcome = match self.reader.peek(&self.memory.control().lanes[self.its_lane].slots) {
                Ok(Some(bits)) => {
                    let entry = Entry::unpack(bits);
                    self.waits_for_udp = entry.follows_udp && !self.waits_for_udp;
                    if self.waits_for_udp {
                        return count;
                    }
                    self.deliver(entry, buffer, sink)
                }
                Ok(None) => return count,
                Err(corrupt) => Err(corrupt),
            };
            if outcome.is_err() {
                self.is_corrupt = true;
                return count;
            }
            self.reader.free(&own.lanes[self.lane].freed.0);
        }
        limit
    }

    #[inline]
    fn deliver(&self, entry: Entry, buffer: &mut [u8], sink: &mut dyn FnMut(Arrival<'_>)) -> Result<(), Corrupt> {
        let Entry { offset, len, segment, multicast, private, .. } = entry;
        if !is_burst(len, segment) {
            return Err(Corrupt);
        }
        let (from, mut done) = (self.address, 0);
        let piece = if len <= PIECE_BYTES { len } else { PIECE_BYTES.next_multiple_of(segment) };
        while done < len {
            let bytes = &mut buffer[..piece.min(len - done)];
            if !self.memory.copy(offset + done, bytes) {
                return Err(Corrupt);
            }
            if self.reader.is_revoked(&self.memory.control().lanes[self.its_lane].revoked.0) {
                break;
            }
            done += bytes.len();
            sink(if private {
                Arrival::Private { from, multicast, bytes, segment }
            } else {
                Arrival::Datagrams { from, multicast, bytes, segment }
            });
        }
        Ok(())
    }

    /// Tells the peer that this node reads no more of its memory, and has not died.
    pub(super) fn say_farewell(&self) {
        // Only a peer that has gone already cannot be told.
        let _ = sys::send(&self.socket, &[FAREWELL]);
    }

    /// How the peer has parted, if it has. It reads this node's memory no more then.
    pub(super) fn parting(&self) -> Option<Parting> {
        let read = || (&*self.socket).read(&mut [0]).map_err(|error| error.kind());
        // A peer that closes with a message unread leaves this error ahead of its own last message.
        let outcome = match read() {
            Err(ErrorKind::ConnectionReset) => read(),
            outcome => outcome,
        };
        match outcome {
            Err(ErrorKind::WouldBlock) => None,
            Ok(0) => Some(Parting::Closed),
            _ => Some(Parting::Farewell),
        }
    }
}
