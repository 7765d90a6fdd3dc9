//! The role of a client: it finds the leader, opens a session, and carries it from one leader to the next.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use vcast_wire::chunk::{Chunk, Chunks};
use vcast_wire::frame::PREFIX_LEN;
use vcast_wire::ids::{Incarnation, Position};
use vcast_wire::key::Keyring;
use vcast_wire::session::{
    ANSWERS, COMMANDS, Challenge, Denial, Greeting, MAX_OUTPUT, OUTPUT, QUERIES, SessionMessage, SessionName, Welcome,
    measure_output,
};

use super::connection::{Connection, Logs, OUTPUT_ROOM, Peer, label, send_message};
use super::flow::{FIRST_GRANT, Incoming, Outgoing};
use super::queries::ANSWERS_ROOM;
use super::request_log::RequestLog;
use super::search::Search;
use crate::protocol::app::{AppPort, ClientBoundary, Consumer, Output, SessionState};
use crate::protocol::audit::{Rule, obey};
use crate::protocol::endpoint::Endpoint;
use crate::protocol::link::{Datagram, Outlet, Source};
use crate::protocol::notice::Notice;
use crate::protocol::report::{Ending, NoReply};
use crate::protocol::role::Role;
use crate::protocol::seeds::{SeedScan, Seeds};
use crate::protocol::settings::{Settings, TICKS_TO_LEAVE};
use crate::protocol::status::{GroupStatus, State};
use crate::protocol::time::Time;

/// The engine hands over no more output while this much is unread.
const UNREAD: usize = 1 << 20;
/// The replies to the open commands should stay under this, or a client that reads would count as falling behind.
const EXPECTED_OUTPUT: usize = Output::LIMIT / 4;
/// After this many unanswered greetings, which take about two seconds, the log says so.
const GREETINGS_TO_WARN: u32 = 12;

/// The leader whose challenge was last taken up.
struct Leader {
    id: Incarnation,
    address: SocketAddr,
    challenge: Challenge,
    /// Absent until the leader's welcome.
    connection: Option<Connection>,
    /// Whether the session is open, so that the leader takes requests.
    takes_requests: bool,
}

/// A session closes once its requests have been answered, or gives up.
struct Closing {
    /// How many had been answered at the last look.
    progress: u64,
    gives_up_at: Time,
    /// Whether the leader is being asked to close.
    is_asking: bool,
}

pub struct SessionClient {
    endpoint: Endpoint,
    app: AppPort,
    /// What the datagrams to this client name in place of the group's hash. A node can so have many sessions.
    hash: u32,
    state: Arc<SessionState>,
    consumer: Arc<dyn Consumer>,
    commands: RequestLog,
    queries: RequestLog,
    /// The end of the output that has been handed over.
    output: Position,
    /// The bytes of output that a command has lately caused. Until a reply has been seen, it is the most possible.
    reply_len: usize,
    name: Option<SessionName>,
    attempt: u32,
    leader: Option<Leader>,
    search: Search,
    closing: Option<Closing>,
    /// Whether the application has left so many pushes unread that no more is handed over.
    has_overflowed: bool,
    /// How many requests had been answered at the last greeting, and at the last trim.
    answered_at_greeting: u64,
    answered_at_trim: u64,
}

impl SessionClient {
    pub fn new(
        now: Time,
        mut settings: Settings,
        keys: Option<Keyring>,
        seed: [u8; 32],
        ClientBoundary { state, commands, queries, consumer }: ClientBoundary,
    ) -> Self {
        let search = Search::new(now, settings.multicast.take().into_iter().chain([settings.address]).collect());
        let app = AppPort::new(&settings.group, state.shared.clone());
        let mut endpoint = Endpoint::new(settings, keys, seed, &app);
        Self {
            hash: endpoint.random() as u32,
            endpoint,
            app,
            state,
            consumer,
            commands: RequestLog::new(commands),
            queries: RequestLog::new(queries),
            output: Position(0),
            reply_len: MAX_OUTPUT,
            name: None,
            attempt: 0,
            leader: None,
            search,
            closing: None,
            has_overflowed: false,
            answered_at_greeting: 0,
            answered_at_trim: 0,
        }
    }

    /// The hash under which the role takes its slot.
    pub fn hash(&self) -> u32 {
        self.hash
    }

    /// Takes another hash, because the node has a slot under this one.
    pub fn rehash(&mut self) {
        self.hash = self.endpoint.random() as u32;
    }

    fn connection(&self) -> Option<&Connection> {
        self.leader.as_ref()?.connection.as_ref()
    }

    fn answered(&self) -> u64 {
        self.commands.answered.count + self.queries.answered.count
    }

    fn on_message(&mut self, now: Time, source: &Source, message: SessionMessage) {
        let from_leader =
            |attempt| attempt == self.attempt && self.leader.as_ref().is_some_and(|l| l.id == source.sender);
        match message {
            SessionMessage::Voters { view, addresses } => self.search.on_voters(now, view, addresses),
            SessionMessage::Challenge(challenge) => self.on_challenge(now, source, challenge),
            SessionMessage::Welcome(welcome) if from_leader(welcome.attempt) => self.on_welcome(now, &welcome),
            SessionMessage::Denied { attempt, denial } if from_leader(attempt) => self.on_denial(now, denial),
            _ => {}
        }
    }

    fn on_challenge(&mut self, now: Time, source: &Source, challenge: Challenge) {
        let epoch = self.leader.as_ref().map_or(0, |leader| leader.challenge.epoch);
        let is_fresh = challenge.answers == Some(self.attempt);
        // A leader of an earlier epoch is out of date, unless the replicas have started a new history.
        if !(challenge.epoch > epoch || (is_fresh && (challenge.epoch == epoch || self.search.is_lost()))) {
            return;
        }
        if (challenge.ring_size as usize) < self.endpoint.settings.ring_size {
            return self.end(NoReply::RingSize(challenge.ring_size as usize), None);
        }
        if challenge.epoch < epoch {
            self.search.view = 0;
        }
        if !obey(Rule::OutputResumes) {
            self.output = Position(0);
        }
        self.attempt = self.attempt.wrapping_add(1);
        let Source { sender: id, address, .. } = *source;
        self.leader = Some(Leader { id, address, challenge, connection: None, takes_requests: false });
        self.search.restart(now);
    }

    fn on_welcome(&mut self, now: Time, welcome: &Welcome) {
        let Some(leader) = &mut self.leader else { return };
        if leader.connection.is_none() {
            let known = self.commands.answered.position..=self.commands.admitted.position;
            if self.name.is_some_and(|name| name != welcome.session && obey(Rule::SessionsNeverReopen))
                || welcome.commands.is_some_and(|position| !known.contains(&position))
            {
                return;
            }
            let outgoing = Logs {
                session: Outgoing::new(COMMANDS, welcome.commands.unwrap_or(*known.end()), FIRST_GRANT),
                queries: Outgoing::new(QUERIES, self.queries.answered.position, FIRST_GRANT),
            };
            let incoming = Logs {
                session: Incoming::new(OUTPUT, self.output, OUTPUT_ROOM),
                queries: Incoming::new(ANSWERS, Position(0), ANSWERS_ROOM),
            };
            let peer = Peer { id: leader.id, address: leader.address, buffer: welcome.buffer };
            let label = label(leader.challenge.cookie, self.attempt);
            leader.connection = Some(Connection::new(label, &peer, outgoing, incoming, &self.endpoint.settings));
            leader.takes_requests = welcome.commands.is_some();
        }
        self.search.on_welcome(now, Duration::from_millis(welcome.timeout_ms.into()));
        if self.name.replace(welcome.session).is_none() {
            self.state.index.get_or_init(|| welcome.session.index);
            self.consumer.on_state_changed();
        }
    }

    fn on_denial(&mut self, now: Time, denial: Denial) {
        self.hand_over(now, usize::MAX);
        match denial {
            Denial::Closed(closure) => self.end(closure.reason.into(), Some(closure.applied)),
            Denial::Forgotten => self.end(NoReply::Forgotten, None),
            Denial::Refounded => self.end(NoReply::Refounded, None),
            Denial::TooManySessions => self.end(NoReply::TooManySessions, None),
        }
    }

    /// Gives the application the whole frames that have arrived, unless it has more than `limit` bytes unread.
    fn hand_over(&mut self, now: Time, limit: usize) {
        let Some(connection) = self.leader.as_mut().and_then(|leader| leader.connection.as_mut()) else { return };
        let Logs { session: output, queries: answers } = &mut connection.incoming;
        for (incoming, requests) in [(answers, &mut self.queries), (output, &mut self.commands)] {
            let (len, replies) = measure_output(incoming.pending());
            if len == 0 || self.has_overflowed {
                continue;
            }
            // The room is freed first, so that an application that is handed a reply finds it.
            let frames = &incoming.pending()[..len];
            if !self.consumer.offer(frames, limit, &mut || requests.answer(replies)) {
                continue;
            }
            incoming.take(now, incoming.taken() + len);
            if incoming.name() == OUTPUT {
                self.output = incoming.taken();
                if let Some(mean) = len.checked_div(replies as usize) {
                    self.reply_len = mean.max(self.reply_len / 8).max(PREFIX_LEN);
                }
                self.has_overflowed = self.consumer.has_overflowed();
            }
        }
    }

    /// Follows the progress of a close, if the application has asked for one.
    fn advance_closing(&mut self, now: Time) {
        let (progress, patience) = (self.answered(), self.endpoint.settings.tick() * TICKS_TO_LEAVE);
        let is_awaited = (self.commands.is_awaited() || self.queries.is_awaited()) && !self.has_overflowed;
        let Some(closing) = &mut self.closing else { return };
        if closing.gives_up_at == Time::NEVER || closing.progress != progress {
            (closing.progress, closing.gives_up_at) = (progress, now + patience);
        }
        if !is_awaited && self.leader.is_none() {
            self.end(NoReply::Closed, None);
        } else if now >= closing.gives_up_at {
            self.end(if is_awaited { NoReply::Unreachable } else { NoReply::Closed }, None);
        } else if !is_awaited && !std::mem::replace(&mut closing.is_asking, true) {
            self.search.restart(now);
        }
    }

    /// Ends the session. `applied` is how many commands a committed close has counted.
    fn end(&mut self, cause: NoReply, applied: Option<u64>) {
        if self.is_done() {
            return;
        }
        let cause = if self.has_overflowed { NoReply::FellBehind } else { cause };
        let done = applied.unwrap_or(self.commands.answered.count);
        let in_doubt =
            if applied.is_none() && obey(Rule::NotDoneIsCertain) { self.commands.admitted.count } else { done };
        self.app.shared.close();
        if self.commands.is_awaited() && (done < self.commands.admitted.count || self.commands.has_unadmitted()) {
            self.app.record_loss(&cause);
        }
        self.leader = None;
        self.state.ending.get_or_init(|| Ending { cause, done, in_doubt });
        self.consumer.on_state_changed();
    }

    fn greet(&mut self, now: Time, out: &mut dyn Outlet) {
        let settings = &self.endpoint.settings;
        let greeting = Greeting {
            group: settings.group.clone(),
            hash: self.hash,
            session: self.name,
            view: self.search.view,
            attempt: self.attempt,
            cookie: self.leader.as_ref().map_or(0, |leader| leader.challenge.cookie),
            output: self.output,
            queries: self.queries.answered.position,
            buffer: u32::try_from(settings.buffer).unwrap_or(u32::MAX),
            closing: self.closing.as_ref().is_some_and(|closing| closing.is_asking),
        };
        let date = Duration::from_micros(self.endpoint.date(now));
        let to = self.search.greet(now, date, self.leader.as_ref().map(|leader| leader.address));
        send_message(&mut self.endpoint.link, out, &to, &SessionMessage::Greeting(greeting));
        if self.search.failures() == GREETINGS_TO_WARN {
            let group = &self.app.group;
            tracing::warn!(
                "{group}: no leader answers; check that a majority of its replicas runs, and the key and peers"
            );
        }
        self.trim_if_idle();
    }

    /// Gives memory back once no request has been answered between two greetings.
    fn trim_if_idle(&mut self) {
        let answered = self.answered();
        if std::mem::replace(&mut self.answered_at_greeting, answered) == answered
            && std::mem::replace(&mut self.answered_at_trim, answered) != answered
        {
            self.commands.trim();
            self.queries.trim();
            if let Some(connection) = self.leader.as_mut().and_then(|leader| leader.connection.as_mut()) {
                connection.trim();
            }
        }
    }
}

impl Role for SessionClient {
    fn parts(&self) -> (&Endpoint, &AppPort) {
        (&self.endpoint, &self.app)
    }

    fn parts_mut(&mut self) -> (&mut Endpoint, &mut AppPort) {
        (&mut self.endpoint, &mut self.app)
    }

    fn set_seeds(&mut self, seeds: Seeds) {
        self.search.seeds = SeedScan::new(seeds);
    }

    fn on_address_changed(&mut self) {
        self.search.restart(Time(0));
    }

    fn receive(&mut self, now: Time, &address: &SocketAddr, multicast: bool, datagram: Datagram<'_>) -> bool {
        let warn = |warning| tracing::warn!("{}: {warning}", self.app.group);
        let Some((view, source, body)) = self.endpoint.link.open(now, address, multicast, datagram, warn) else {
            return false;
        };
        let mut has_data = false;
        for chunk in Chunks(body).flatten() {
            if let Chunk::Session(bytes) = chunk {
                if let Some(message) = SessionMessage::decode(bytes).filter(|_| !self.is_done()) {
                    self.on_message(now, &source, message);
                }
            } else if let Some(Leader { id, connection: Some(connection), .. }) = &mut self.leader
                && (*id, connection.label) == (source.sender, view)
            {
                self.search.on_heard(now);
                has_data |= connection.on_chunk(now, source.len, chunk);
            }
        }
        has_data
    }

    fn on_port_closed(&mut self, _address: SocketAddr) {}

    fn advance(&mut self, now: Time) {
        if self.is_done() {
            return;
        }
        self.hand_over(now, if self.closing.is_some() { Output::LIMIT } else { UNREAD });
        if self.has_overflowed {
            self.leave();
        }
        self.advance_closing(now);
        if let Some(Leader { connection: Some(connection), takes_requests, .. }) = &mut self.leader {
            let mut ends = Logs { session: Position(0), queries: Position(0) };
            if *takes_requests {
                self.commands.admit((EXPECTED_OUTPUT / self.reply_len).max(1) as u64);
                self.queries.admit(u64::MAX);
                ends = Logs { session: self.commands.admitted.position, queries: self.queries.admitted.position };
            }
            connection.advance(now, ends);
        }
        let is_closed = self.leader.as_ref().is_some_and(|leader| !leader.takes_requests);
        let is_owed = self.commands.is_awaited() || self.queries.is_awaited() || self.closing.is_some() || is_closed;
        self.search.set_owed(now, is_owed);
    }

    fn transmit(&mut self, now: Time, out: &mut dyn Outlet) -> bool {
        if self.search.deadline() <= now && !self.is_done() && out.buffer().is_some() {
            self.greet(now, out);
        }
        let connection = self.leader.as_mut().and_then(|leader| leader.connection.as_mut());
        let Some(connection) = connection.filter(|connection| connection.is_due(now)) else { return false };
        let read = |log, from, to| if log == COMMANDS { &self.commands } else { &self.queries }.read(from, to);
        connection.transmit(now, &mut self.endpoint.link, out, read)
    }

    fn deadline(&self, now: Time) -> Time {
        if self.is_done() {
            return Time::NEVER;
        }
        let closing = match &self.closing {
            Some(Closing { gives_up_at: Time::NEVER, .. }) => now,
            Some(closing) => closing.gives_up_at,
            None => Time::NEVER,
        };
        self.connection()
            .map_or(Time::NEVER, |connection| connection.deadline(now))
            .min(closing)
            .min(self.search.deadline())
    }

    /// A session has no events.
    fn pop_notice(&mut self) -> Option<Notice> {
        None
    }

    fn leave(&mut self) {
        self.closing.get_or_insert(Closing { progress: 0, gives_up_at: Time::NEVER, is_asking: false });
    }

    fn is_done(&self) -> bool {
        self.state.ending.get().is_some()
    }

    fn show(&self, now: Time, status: &mut GroupStatus) {
        status.group.state = State::Client;
        status.group.refusing = self.endpoint.link.refusing(now);
        status.group.contacts = usize::from(self.connection().is_some() && !self.search.is_lost());
        status.group.counters.insert("commands".into(), self.commands.answered.count);
        status.group.counters.insert("queries".into(), self.queries.answered.count);
    }
}

impl Drop for SessionClient {
    /// Nobody may wait for ever for an engine that has stopped.
    fn drop(&mut self) {
        self.end(NoReply::Closed, None);
    }
}
