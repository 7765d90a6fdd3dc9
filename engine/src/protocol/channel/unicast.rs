//! Unicast to one process: its path, its pings and probes, and the repair of the logs that it is sent.
//!
//! Channels, the members of a journal and the connections of sessions all send through this. Each has its own logs.

use std::time::Duration;

use vcast_wire::burst::Burst;
use vcast_wire::chunk::{Chunk, Missing, Tag};
use vcast_wire::ids::{Position, Rank, ViewId};
use zerocopy::little_endian::U64;

use super::pipe::{PEER, ReceivingPipe, SendingPipe};
use crate::protocol::counters::Tally;
use crate::protocol::link::{Link, Outlet, Route, Splitter};
use crate::protocol::log::{Fetch, Repairs};
use crate::protocol::path::Path;
use crate::protocol::report::Warning;
use crate::protocol::settings::Settings;
use crate::protocol::time::{Pace, Time};

/// The most in flight in one log, so that the group's own traffic does not queue behind it.
const MAX_IN_FLIGHT: usize = 1 << 20;

pub struct Unicast {
    pub path: Path,
    /// Whether a ping is to be sent.
    pub ping: bool,
    /// Whether a round of probes is to be sent.
    pub probe: bool,
    /// The bytes that the peer's socket can hold.
    pub buffer: usize,
    repairs: Repairs,
    tick: Duration,
}

impl Unicast {
    /// `buffer` is the bytes that the peer's socket can hold.
    pub fn new(path: Path, buffer: u32, settings: &Settings) -> Self {
        let buffer = buffer as usize;
        Self { path, ping: false, probe: false, buffer, repairs: Repairs::new(1), tick: settings.tick() }
    }

    /// The most bytes that may be in flight in one log.
    pub fn ceiling(&self) -> usize {
        MAX_IN_FLIGHT.min(self.buffer / 2)
    }

    /// The pace of retries to the peer.
    pub fn pace(&self) -> Pace {
        self.path.pace(self.tick)
    }

    /// Takes in a ping, a probe or a pong, from a datagram of `len` bytes. For a pong it returns the time of the ping,
    /// which the logs that are fetched from the peer must be told.
    pub fn on_chunk(&mut self, now: Time, len: usize, chunk: Chunk<'_>, warn: impl FnOnce(Warning)) -> Option<Time> {
        match chunk {
            Chunk::Ping(time) => self.repairs.ping(PEER, time),
            Chunk::Probe(probe) => self.path.on_probe(probe, len),
            Chunk::Pong(pong) => {
                if let Some(warning @ Warning::BurstsLost(_)) = self.path.on_pong(now, pong) {
                    warn(warning);
                }
                return Some(Time(pong.ping.get()));
            }
            _ => {}
        }
        None
    }

    /// Learns that the peer lacks `ranges` of the log with `name`.
    pub fn request(&mut self, name: Rank, ranges: &[Missing]) {
        self.repairs.request(PEER, name, ranges);
    }

    /// Drops the repairs that were asked for.
    pub fn forget_requests(&mut self) {
        self.repairs = Repairs::new(1);
    }

    /// Plans a round of probes if the path is in doubt. It `is_stuck` if what was sent has long gone unacknowledged,
    /// so the peer may have lost the ability to take full datagrams. A size that is merely unconfirmed is probed only
    /// if that `size_matters`.
    pub fn plan_probes(&mut self, is_stuck: bool, size_matters: bool) {
        self.probe |= is_stuck || (size_matters && self.path.is_unsure());
        if !self.repairs.take_unrepaired().is_empty() {
            self.path.bursts.suspect();
            self.probe = true;
        }
    }

    /// Takes up what `pipe` may send to the peer, and pings if its acknowledgements are overdue.
    pub fn advance(&mut self, now: Time, pipe: &mut SendingPipe) {
        self.ping |= pipe.advance(now, self.path.mtu.size, self.ceiling(), self.pace());
    }

    /// Whether a ping, a probe, a pong or a repair is to be sent.
    pub fn is_owing(&self) -> bool {
        self.ping || self.probe || !self.repairs.owed.is_empty()
    }

    /// Sends one burst with `label`: the repairs of the logs of `content`, and what that writes.
    pub fn transmit(
        &mut self,
        now: Time,
        label: ViewId,
        link: &mut Link,
        out: &mut dyn Outlet,
        content: &mut impl Content,
    ) {
        if std::mem::take(&mut self.probe) {
            self.path.probe_sizes(now, link, out, label);
            self.ping = true;
        }
        let out = &mut Splitter { out, singly: self.path.bursts.are_lost };
        let (path, pace, tally) = (&self.path, self.pace(), link.tally.clone());
        link.burst(out, (label, Route::one(&path.address), path.mtu.size), |burst| {
            let (repaired, pong) = self.repairs.serve_from(PEER, burst, |name, from, to| content.read(name, from, to));
            tally.repair_bytes.add(repaired);
            let ping = std::mem::take(&mut self.ping);
            let mut turn = Turn { burst, now, pace, tally: &tally, pings: ping, pongs: pong.is_some() };
            content.write(&mut turn);
            if let Some(ping) = pong {
                turn.burst.put(Tag::Pong, &path.pong(ping), &[]);
            }
            if turn.pings {
                turn.burst.put(Tag::Ping, &U64::new(now.0), &[]);
            }
        });
    }
}

/// What is sent to the peer.
pub trait Content {
    /// What is held of a range that the peer lacks of the log with `name`.
    fn read(&self, name: Rank, from: Position, to: Position) -> &[u8];

    /// Writes acknowledgements and requests first, and then data.
    fn write(&mut self, turn: &mut Turn<'_, '_>);
}

/// A burst to the peer that is being written.
pub struct Turn<'a, 'b> {
    pub burst: &'a mut Burst<'b>,
    pub now: Time,
    pace: Pace,
    pub tally: &'a Tally,
    pings: bool,
    pongs: bool,
}

impl Turn<'_, '_> {
    pub fn is_pinging(&self) -> bool {
        self.pings
    }

    /// Whether new bytes may go in this burst. A ping or pong that shared a datagram with them would be lost where
    /// full ones are. Ask this after the last [`request`](Self::request), which a ping follows.
    pub fn takes_data(&self) -> bool {
        !self.pings && !self.pongs
    }

    /// Asks for what is due of the missing ranges of the log with `name`.
    pub fn request(&mut self, name: Rank, fetch: &mut Fetch) {
        if fetch.deadline() <= self.now {
            fetch.write_request(self.now, self.pace, name, self.burst, self.tally);
            self.pings = true;
        }
    }

    /// Acknowledges `pipe`, and asks for what it lacks.
    pub fn receiving(&mut self, name: Rank, pipe: &mut ReceivingPipe) {
        pipe.write_ack(name, self.burst);
        self.request(name, &mut pipe.log.fetch);
    }

    /// Writes the new bytes of `pipe`, and returns how many fitted.
    pub fn data(&mut self, name: Rank, pipe: &mut SendingPipe) -> usize {
        pipe.flow.write_data(self.now, name, &pipe.log, self.burst)
    }

    /// Says how far `pipe` has been transmitted, in an acknowledgement that names the log `tail`.
    pub fn tail(&mut self, tail: Rank, pipe: &SendingPipe) {
        self.burst.put(Tag::Acks, &pipe.flow.tail(tail), &[]);
    }
}
