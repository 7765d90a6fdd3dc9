//! One session, as the leader serves it.

use std::sync::Arc;

use vcast_wire::ids::{Incarnation, Position};
use vcast_wire::session::{ANSWERS, COMMANDS, Greeting, OUTPUT, QUERIES};

use super::connection::{Connection, Logs, OUTPUT_ROOM, Peer, label};
use super::flow::{Incoming, Outgoing};
use super::letters::Whereabouts;
use super::queries::{ANSWERS_ROOM, Queries};
use crate::protocol::app::SharedLog;
use crate::protocol::link::{Link, Outlet};
use crate::protocol::settings::Settings;
use crate::protocol::time::Time;

/// A connection to a client, with what lasts only as long as that.
pub struct Attached {
    pub connection: Connection,
    /// Tells the connection from all others of this replica.
    pub serial: u64,
    /// What its datagrams name in place of the group's hash.
    pub hash: u32,
    /// Where its commands started, unless the session was closed by then.
    pub start: Option<Position>,
    /// The session's output, once the runner has opened it. The client is welcomed then.
    pub output: Option<Arc<SharedLog>>,
    pub queries: Queries,
    /// Whether a greeting has had no answer.
    pub owes_welcome: bool,
    /// Whether the client has asked to close, and so wants no more output.
    pub is_closing: bool,
}

impl Attached {
    pub fn new(serial: u64, peer: &Peer, greeting: &Greeting, start: Option<Position>, settings: &Settings) -> Self {
        let outgoing = Logs {
            session: Outgoing::new(OUTPUT, greeting.output, OUTPUT_ROOM),
            queries: Outgoing::new(ANSWERS, Position(0), ANSWERS_ROOM),
        };
        let incoming = Logs {
            session: Incoming::new(COMMANDS, start.unwrap_or_default(), settings.ring_size),
            queries: Incoming::new(QUERIES, greeting.queries, settings.ring_size),
        };
        let connection = Connection::new(label(greeting.cookie, greeting.attempt), peer, outgoing, incoming, settings);
        Self {
            connection,
            serial,
            hash: greeting.hash,
            start,
            output: None,
            queries: Queries::default(),
            owes_welcome: false,
            is_closing: false,
        }
    }

    pub fn whereabouts(&self) -> Whereabouts {
        Whereabouts { address: self.connection.unicast.path.address, hash: self.hash }
    }

    /// Gives back the memory that is not in use.
    pub fn trim(&mut self) {
        self.connection.trim();
        self.queries.answers.trim();
    }

    /// How far the client has taken its output.
    pub fn acknowledged(&self) -> Position {
        self.connection.outgoing.session.taken
    }

    /// Whether the client holds all the output that there is.
    pub fn is_drained(&self) -> bool {
        self.output.as_ref().is_none_or(|log| self.connection.outgoing.session.held >= log.lock().end())
    }

    /// `share` is how many bytes of commands, and of queries, the client may have on their way.
    pub fn advance(&mut self, now: Time, share: usize) {
        let incoming = &mut self.connection.incoming;
        (incoming.session.share, incoming.queries.share) = (Some(share), Some(share));
        self.queries.release_answers(&self.connection.outgoing.queries);
        let output = self.output.as_ref().map_or(Position(0), |log| log.lock().end());
        self.connection.advance(now, Logs { session: output, queries: self.queries.answers.end() });
    }

    /// Returns whether new bytes were sent. It leaves the link with the client's hash.
    pub fn transmit(&mut self, now: Time, link: &mut Link, out: &mut dyn Outlet) -> bool {
        if !self.connection.is_due(now) {
            return false;
        }
        let (output, answers) = (self.output.as_ref().map(|log| log.lock()), &self.queries.answers);
        let read = |name, from, to| match &output {
            Some(output) if name == OUTPUT => output.read(from, to),
            _ if name == ANSWERS => answers.read(from, to),
            _ => &[],
        };
        link.set_hash(self.hash);
        self.connection.transmit(now, link, out, read)
    }
}

pub struct Served {
    pub client: Incarnation,
    /// Whether the journal has it open at its end.
    pub is_open: bool,
    /// How much of its commands, and which acknowledgement, the journal has.
    pub sent: Position,
    pub acknowledged: Position,
    pub attached: Option<Box<Attached>>,
    /// The attempt of the latest connection.
    pub attempt: Option<u32>,
    /// The greatest counter of the client's datagrams. Only a greater one shows that the client is still there.
    counter: u64,
    /// Ticks since the client was heard.
    pub quiet: u32,
    /// The latest period in which it has sent requests.
    pub busy_in: Option<u64>,
    /// Whether it is in the queue of those that have something to append.
    pub is_queued: bool,
    /// The connection whose queries the runner has.
    pub asked: Option<u64>,
}

impl Served {
    pub fn new(client: Incarnation, is_open: bool) -> Self {
        Self {
            client,
            is_open,
            sent: Position(0),
            acknowledged: Position(0),
            attached: None,
            attempt: None,
            counter: 0,
            quiet: 0,
            busy_in: None,
            is_queued: false,
            asked: None,
        }
    }

    #[inline]
    pub fn hear(&mut self, counter: u64) {
        if counter > self.counter {
            (self.counter, self.quiet) = (counter, 0);
        }
    }
}
