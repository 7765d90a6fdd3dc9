//! Unicast to one process: its path, its pings and probes, and the repair of the logs that it is sent.

use std::time::Duration;

use vcast_wire::burst::Burst;
use vcast_wire::chunk::{Chunk, Missing, Tag};
use vcast_wire::control::Profile;
use vcast_wire::ids::{Rank, ViewId};
use zerocopy::little_endian::U64;

use crate::protocol::channel::{ReceivingPipe, SendingPipe};
use crate::protocol::counters::Tally;
use crate::protocol::link::{Link, Outlet, Route, Splitter};
use crate::protocol::log::{Log, Repairs};
use crate::protocol::notice::Notices;
use crate::protocol::path::Path;
use crate::protocol::report::Warning;
use crate::protocol::settings::Settings;
use crate::protocol::time::{Pace, Time};

/// An acknowledgement whose log is a name plus this says how far the sender has transmitted that log.
pub const TAIL: u8 = 128;
/// The repairs of a connection are all for this one peer.
const PEER: Rank = Rank(0);
/// The most in flight in one pipe.
const MAX_IN_FLIGHT: usize = 1 << 20;

pub struct Connection {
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

impl Connection {
    pub fn new(peer: &Profile, settings: &Settings) -> Self {
        let (path, buffer) = (Path::new(peer, settings), peer.buffer as usize);
        Self { path, ping: false, probe: false, buffer, repairs: Repairs::new(1), tick: settings.tick() }
    }

    /// The pace of retries to the peer.
    pub fn pace(&self) -> Pace {
        self.path.pace(self.tick)
    }

    /// Takes in a ping, a probe or a pong, from a datagram of `len` bytes. For a pong it returns the time of the ping,
    /// which the logs that are fetched from the peer must be told.
    pub fn on_chunk(&mut self, now: Time, len: usize, chunk: Chunk<'_>, notices: &mut Notices) -> Option<Time> {
        match chunk {
            Chunk::Ping(time) => self.repairs.ping(PEER, time),
            Chunk::Probe(probe) => self.path.on_probe(probe, len),
            Chunk::Pong(pong) => {
                if let Some(warning @ Warning::BurstsLost(_)) = self.path.on_pong(now, pong) {
                    notices.warn(warning);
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

    /// Plans a round of probes if the path is in doubt. It `is_stuck` if what was sent has long gone unacknowledged.
    pub fn tick(&mut self, is_stuck: bool) {
        self.probe |= is_stuck || self.path.is_unsure();
        if !self.repairs.take_unrepaired().is_empty() {
            self.path.bursts.suspect();
            self.probe = true;
        }
    }

    /// Takes up what `pipe` may send to the peer, and pings if its acknowledgements are overdue.
    pub fn advance(&mut self, now: Time, pipe: &mut SendingPipe) {
        self.ping |= pipe.advance(now, self.path.mtu.size, MAX_IN_FLIGHT.min(self.buffer / 2), self.pace());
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
            let (repaired, pong) = self.repairs.serve(PEER, burst, |name| content.log(name));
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

/// What its owner sends through a connection.
pub trait Content {
    /// The log from which requests for `name` are served.
    fn log(&self, name: Rank) -> Option<&Log>;

    /// Writes acknowledgements and requests first, and then data.
    fn write(&mut self, turn: &mut Turn<'_, '_>);
}

/// A burst to the peer that is being written.
pub struct Turn<'a, 'b> {
    pub burst: &'a mut Burst<'b>,
    now: Time,
    pace: Pace,
    tally: &'a Tally,
    pings: bool,
    pongs: bool,
}

impl Turn<'_, '_> {
    pub fn is_pinging(&self) -> bool {
        self.pings
    }

    /// Asks for what is due of the missing ranges of `log`.
    pub fn request(&mut self, name: Rank, log: &mut Log) {
        if log.fetch.deadline() <= self.now {
            log.fetch.write_request(self.now, self.pace, name, self.burst, self.tally);
            self.pings = true;
        }
    }

    /// Acknowledges `pipe`, and asks for what it lacks.
    pub fn receiving(&mut self, name: Rank, pipe: &mut ReceivingPipe) {
        pipe.write_ack(name, self.burst);
        self.request(name, &mut pipe.log);
    }

    /// Writes the new bytes of `pipe`, or else says how far it has been sent. Returns how many bytes it wrote.
    pub fn sending(&mut self, name: Rank, pipe: &mut SendingPipe) -> usize {
        // A ping or pong that shared a datagram with new bytes would be lost where full ones are.
        if self.pings || self.pongs || !pipe.has_data() {
            self.burst.put(Tag::Acks, &pipe.flow.tail(Rank(name.0 + TAIL)), &[]);
            return 0;
        }
        pipe.flow.write_data(self.now, name, &pipe.log, self.burst)
    }
}
