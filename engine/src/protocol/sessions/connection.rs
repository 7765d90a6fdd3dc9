//! A connection between a client and a leader: two logs each way, for as long as neither's epoch or address changes.

use std::net::SocketAddr;
use std::time::Duration;

use vcast_wire::chunk::{Ack, Chunk, Tag};
use vcast_wire::control::new_member;
use vcast_wire::frame::PREFIX_LEN;
use vcast_wire::ids::{Incarnation, LineageId, Position, Rank, ViewId, ViewNumber};
use vcast_wire::session::{MAX_OUTPUT, SessionMessage};
use zerocopy::little_endian::U64;

use super::flow::{GRANT, Incoming, Outgoing, TAIL};
use crate::protocol::link::{Link, MIN_DATAGRAM, Outlet, Route, Splitter};
use crate::protocol::log::Repairs;
use crate::protocol::path::Path;
use crate::protocol::settings::Settings;
use crate::protocol::time::Time;

/// How much output a client holds beyond what it has taken: the largest frame.
pub const OUTPUT_ROOM: usize = PREFIX_LEN + size_of::<u64>() + MAX_OUTPUT;
/// The most in flight in one log.
const MAX_IN_FLIGHT: usize = 1 << 20;
/// Repairs know their receivers by rank, and a connection has only this one.
const PEER: Rank = Rank(0);

/// What the datagrams of a connection name in place of a view, so that none counts in another.
pub fn label(cookie: u64, attempt: u32) -> ViewId {
    ViewId { lineage: LineageId(cookie), number: ViewNumber(attempt) }
}

/// Sends `message` in a datagram of its own. Returns false if no buffer is free.
pub fn send_message(link: &mut Link, out: &mut dyn Outlet, to: &[SocketAddr], message: &SessionMessage) -> bool {
    link.burst(out, (ViewId::default(), Route { to, local: true }, MIN_DATAGRAM), |burst| {
        burst.put(Tag::Session, &(), &message.encode());
    })
}

/// The other end of a connection.
pub struct Peer {
    pub id: Incarnation,
    pub address: SocketAddr,
    /// The bytes that its socket can hold.
    pub buffer: u32,
}

/// One direction's logs: that of the session, which is its commands or its output, and that of queries or answers.
pub struct Logs<T> {
    pub session: T,
    pub queries: T,
}

impl<T> Logs<T> {
    fn each(&self) -> [&T; 2] {
        [&self.session, &self.queries]
    }

    fn each_mut(&mut self) -> [&mut T; 2] {
        [&mut self.session, &mut self.queries]
    }
}

pub struct Connection {
    pub label: ViewId,
    pub path: Path,
    pub outgoing: Logs<Outgoing>,
    pub incoming: Logs<Incoming>,
    repairs: Repairs,
    ceiling: usize,
    tick: Duration,
    /// Whether a ping, and a round of probes, are to be sent.
    ping: bool,
    probe: bool,
    /// No round of probes starts before this.
    next_probe: Time,
}

impl Connection {
    pub fn new(
        label: ViewId,
        peer: &Peer,
        outgoing: Logs<Outgoing>,
        incoming: Logs<Incoming>,
        settings: &Settings,
    ) -> Self {
        Self {
            label,
            path: Path::unicast(new_member(peer.id, "a session's peer"), peer.address, settings),
            outgoing,
            incoming,
            repairs: Repairs::new(1),
            ceiling: MAX_IN_FLIGHT.min(peer.buffer as usize / 2),
            tick: settings.tick(),
            ping: false,
            probe: false,
            next_probe: Time(0),
        }
    }

    fn incoming(&mut self, name: Rank) -> Option<&mut Incoming> {
        self.incoming.each_mut().into_iter().find(|log| log.name() == name)
    }

    fn outgoing(&mut self, name: Rank) -> Option<&mut Outgoing> {
        self.outgoing.each_mut().into_iter().find(|log| log.name() == name)
    }

    /// Takes in a chunk of a datagram of `len` bytes. Returns whether it held a log's bytes.
    #[inline]
    pub fn on_chunk(&mut self, now: Time, len: usize, chunk: Chunk<'_>) -> bool {
        match chunk {
            Chunk::Data { log, from, bytes } => {
                if let Some(incoming) = self.incoming(log) {
                    incoming.insert(now, from, bytes);
                }
                return true;
            }
            Chunk::Acks(acks) => {
                for ack in acks {
                    self.on_ack(now, ack);
                }
            }
            Chunk::Nak { log, ranges } => {
                let datagram = self.path.mtu.size;
                if let Some(outgoing) = self.outgoing(log) {
                    outgoing.on_nak(now, ranges, datagram);
                    self.repairs.request(PEER, log, ranges);
                }
            }
            Chunk::Ping(time) => self.repairs.ping(PEER, time),
            Chunk::Pong(pong) => {
                self.path.on_pong(now, pong);
                let pace = self.path.pace(self.tick);
                for incoming in self.incoming.each_mut() {
                    incoming.fetch.answered(now, Time(pong.ping.get()), pace);
                }
            }
            Chunk::Probe(probe) => self.path.on_probe(probe, len),
            _ => {}
        }
        false
    }

    fn on_ack(&mut self, now: Time, ack: &Ack) {
        if let Some(name) = ack.log.checked_sub(GRANT) {
            if let Some(outgoing) = self.outgoing(Rank(name)) {
                outgoing.room = ack.received.get() as usize;
            }
        } else if let Some(name) = ack.log.checked_sub(TAIL) {
            if let Some(incoming) = self.incoming(Rank(name)) {
                incoming.on_tail(now, Position(ack.received.get()));
            }
        } else if let Some(outgoing) = self.outgoing(Rank(ack.log)) {
            outgoing.on_ack(ack);
        }
    }

    /// Runs the timers, and takes up the outgoing logs towards their `ends`.
    pub fn advance(&mut self, now: Time, ends: Logs<Position>) {
        let (datagram, pace) = (self.path.mtu.size, self.path.pace(self.tick));
        for (outgoing, &end) in self.outgoing.each_mut().into_iter().zip(ends.each()) {
            self.ping |= outgoing.advance(now, end, datagram, self.ceiling, pace);
        }
        for incoming in self.incoming.each_mut() {
            incoming.fetch.advance(now);
        }
        if now < self.next_probe {
            return;
        }
        if !self.repairs.take_unrepaired().is_empty() {
            self.path.bursts.suspect();
            self.probe = true;
        }
        // The path is probed only when that matters: for more than a datagram, or because datagrams may be vanishing.
        let matters = |log: &&Outgoing| log.is_stuck() || (self.path.is_unsure() && log.unsent() > datagram);
        self.probe |= self.outgoing.each().iter().any(matters);
    }

    /// When there is next something to transmit, unless it is a ping for an overdue acknowledgement.
    fn due(&self, now: Time) -> Time {
        let owes = self.ping || self.probe || !self.repairs.owed.is_empty();
        if owes || self.outgoing.each().iter().any(|log| log.unsent() > 0) {
            return now;
        }
        self.incoming.session.deadline().min(self.incoming.queries.deadline())
    }

    pub fn is_due(&self, now: Time) -> bool {
        self.due(now) <= now
    }

    pub fn deadline(&self, now: Time) -> Time {
        self.outgoing.each().iter().map(|log| log.watchdog.retry.at).fold(self.due(now), Time::min)
    }

    /// Sends one burst. `read` gives the bytes of an outgoing log. Returns whether any were new.
    pub fn transmit<'a>(
        &mut self,
        now: Time,
        link: &mut Link,
        out: &mut dyn Outlet,
        read: impl Fn(Rank, Position, Position) -> &'a [u8],
    ) -> bool {
        if std::mem::take(&mut self.probe) {
            self.path.probe_sizes(now, link, out, self.label);
            (self.ping, self.next_probe) = (true, now + self.tick);
        }
        let out = &mut Splitter { out, singly: self.path.bursts.are_lost };
        let (path, pace, tally) = (&self.path, self.path.pace(self.tick), link.tally.clone());
        let mut new_bytes = 0;
        link.burst(out, (self.label, Route::one(&path.address), path.mtu.size), |burst| {
            let (repaired, pong) = self.repairs.serve_from(PEER, burst, &read);
            tally.repair_bytes.add(repaired);
            for incoming in self.incoming.each_mut() {
                incoming.write_ack(burst);
                if incoming.fetch.deadline() <= now {
                    let name = incoming.name();
                    incoming.fetch.write_request(now, pace, name, burst, &tally);
                    self.ping = true;
                }
            }
            // A ping or pong that shared a datagram with new bytes would be lost where full ones are.
            if !self.ping && pong.is_none() {
                // The log with less to send goes first, so that the other cannot starve it.
                let mut logs = self.outgoing.each_mut();
                logs.sort_by_key(|log| log.unsent());
                new_bytes = logs.into_iter().map(|log| log.write_data(now, burst, &read)).sum();
            }
            if let Some(ping) = pong {
                burst.put(Tag::Pong, &path.pong(ping), &[]);
            }
            if std::mem::take(&mut self.ping) {
                for outgoing in self.outgoing.each() {
                    outgoing.write_tail(burst);
                }
                burst.put(Tag::Ping, &U64::new(now.0), &[]);
            }
        });
        tally.direct_bytes.add(new_bytes);
        new_bytes > 0
    }

    /// Gives back the memory that is not in use.
    pub fn trim(&mut self) {
        for incoming in self.incoming.each_mut() {
            incoming.trim();
        }
    }
}
