//! A connection between a client and a leader: two logs each way, for as long as neither's epoch or address changes.

use std::net::SocketAddr;
use std::time::Duration;

use vcast_wire::chunk::{Ack, Chunk, Tag};
use vcast_wire::control::new_member;
use vcast_wire::frame::PREFIX_LEN;
use vcast_wire::ids::{Incarnation, LineageId, Position, Rank, ViewId, ViewNumber};
use vcast_wire::session::{MAX_OUTPUT, SessionMessage};

use super::flow::{GRANT, Incoming, Outgoing, TAIL};
use crate::protocol::channel::{Content, Turn, Unicast};
use crate::protocol::link::{Link, MIN_DATAGRAM, Outlet, Route};
use crate::protocol::path::Path;
use crate::protocol::settings::Settings;
use crate::protocol::time::Time;

/// How much output a client holds beyond what it has taken: the largest frame.
pub const OUTPUT_ROOM: usize = PREFIX_LEN + size_of::<u64>() + MAX_OUTPUT;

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
    pub unicast: Unicast,
    pub outgoing: Logs<Outgoing>,
    pub incoming: Logs<Incoming>,
    tick: Duration,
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
        let path = Path::unicast(new_member(peer.id, "a session's peer"), peer.address, settings);
        Self {
            label,
            unicast: Unicast::new(path, peer.buffer, settings),
            outgoing,
            incoming,
            tick: settings.tick(),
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
                let datagram = self.unicast.path.mtu.size;
                if let Some(outgoing) = self.outgoing(log) {
                    outgoing.on_nak(now, ranges, datagram);
                    self.unicast.request(log, ranges);
                }
            }
            // A session has no events, and so no way to warn of a path.
            chunk => {
                if let Some(pinged) = self.unicast.on_chunk(now, len, chunk, drop) {
                    for incoming in self.incoming.each_mut() {
                        incoming.fetch.answered(now, pinged, self.unicast.pace());
                    }
                }
            }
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
        let (datagram, pace) = (self.unicast.path.mtu.size, self.unicast.pace());
        for (outgoing, &end) in self.outgoing.each_mut().into_iter().zip(ends.each()) {
            self.unicast.ping |= outgoing.advance(now, end, datagram, self.unicast.ceiling(), pace);
        }
        for incoming in self.incoming.each_mut() {
            incoming.fetch.advance(now);
        }
        if now >= self.next_probe {
            let logs = self.outgoing.each();
            let size_matters = logs.iter().any(|log| log.unsent() > datagram);
            self.unicast.plan_probes(logs.iter().any(|log| log.is_stuck()), size_matters);
        }
    }

    /// When there is next something to transmit, unless it is a ping for an overdue acknowledgement.
    fn due(&self, now: Time) -> Time {
        if self.unicast.is_owing() || self.outgoing.each().iter().any(|log| log.unsent() > 0) {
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
        if self.unicast.probe {
            self.next_probe = now + self.tick;
        }
        let mut flows = Flows { outgoing: &mut self.outgoing, incoming: &mut self.incoming, read: &read, new_bytes: 0 };
        self.unicast.transmit(now, self.label, link, out, &mut flows);
        link.tally.direct_bytes.add(flows.new_bytes);
        flows.new_bytes > 0
    }

    /// Gives back the memory that is not in use.
    pub fn trim(&mut self) {
        for incoming in self.incoming.each_mut() {
            incoming.trim();
        }
    }
}

/// What a connection sends in one burst.
struct Flows<'a, 'bytes> {
    outgoing: &'a mut Logs<Outgoing>,
    incoming: &'a mut Logs<Incoming>,
    /// Gives the bytes of an outgoing log.
    read: &'a dyn Fn(Rank, Position, Position) -> &'bytes [u8],
    /// How many new bytes have been written.
    new_bytes: usize,
}

impl Content for Flows<'_, '_> {
    fn read(&self, name: Rank, from: Position, to: Position) -> &[u8] {
        (self.read)(name, from, to)
    }

    fn write(&mut self, turn: &mut Turn<'_, '_>) {
        for incoming in self.incoming.each_mut() {
            incoming.write_ack(turn.burst);
            turn.request(incoming.name(), &mut incoming.fetch);
        }
        if turn.takes_data() {
            // The log with less to send goes first, so that the other cannot starve it.
            let mut logs = self.outgoing.each_mut();
            logs.sort_by_key(|log| log.unsent());
            self.new_bytes = logs.into_iter().map(|log| log.write_data(turn.now, turn.burst, self.read)).sum();
        }
        if turn.is_pinging() {
            for outgoing in self.outgoing.each() {
                outgoing.write_tail(turn.burst);
            }
        }
    }
}
