//! The sessions at a leader, for one epoch.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::SocketAddr;
use std::time::Duration;

use vcast_journal::record::{Kind, encode};
use vcast_wire::chunk::Chunk;
use vcast_wire::frame::{PREFIX_LEN, Prefix};
use vcast_wire::ids::{Incarnation, Position, ViewId};
use vcast_wire::session::{Challenge, CloseReason, Denial, Greeting, SessionMessage, SessionName, Welcome};

use super::connection::{Peer, label};
use super::letters::{Letters, Whereabouts};
use super::outputs::{Outputs, Standing};
use super::queries::{Confirmation, next_run};
use super::served::{Attached, Served};
use super::shares::Shares;
use crate::protocol::app::{Answers, QueryRun};
use crate::protocol::audit::{Rule, obey};
use crate::protocol::endpoint::Endpoint;
use crate::protocol::journal::{Access, NewRecord};
use crate::protocol::link::{Link, Outlet, Source};
use crate::protocol::settings::Settings;
use crate::protocol::time::Time;

/// The most sessions that a leader keeps track of, with those that have lately closed.
const MAX_SERVED: usize = 1 << 18;
/// How many ticks a session's time-out spans.
pub const TICKS: u32 = 16;
/// A cookie is good in the period in which it was made, and in the next.
const COOKIE_PERIOD: Duration = Duration::from_secs(1);
/// An acknowledgement gets a record of its own once it frees this much output, or else at the next tick.
const ACKNOWLEDGED_AT_ONCE: usize = 256 << 10;

/// What the leader works with in a cycle.
pub struct Cycle<'a, 'b> {
    pub now: Time,
    pub journal: &'a mut Access<'b>,
    pub outputs: &'a Outputs,
    pub letters: &'a mut Letters,
    pub settings: &'a Settings,
    /// The queries that the runner is to answer.
    pub runs: &'a mut Vec<QueryRun>,
    /// How many connections this replica has had.
    pub connections: &'a mut u64,
    /// How many commands it has appended.
    pub commands: &'a mut u64,
}

pub struct Leading {
    pub epoch: u32,
    founding: u64,
    timeout: Duration,
    max_sessions: usize,
    /// What cookies are derived from.
    secret: [u64; 2],
    served: BTreeMap<u64, Served>,
    by_client: BTreeMap<Incarnation, u64>,
    /// The sessions that need a turn, each with the time of that. Idle ones are not here, and so cost nothing.
    due: BTreeMap<u64, Time>,
    /// The sessions that have something to append, in the order of their turns.
    appending: VecDeque<u64>,
    /// The greetings of the clients whose sessions the journal had no room to open.
    opening: BTreeMap<Incarnation, (Source, Greeting)>,
    /// The sessions that are to be closed.
    closing: BTreeMap<u64, CloseReason>,
    /// The sessions whose queries wait for a confirmation, and the latest round that has been confirmed.
    confirming: Vec<u64>,
    confirmed: u64,
    /// The round that the last tick asked for.
    tick_round: u64,
    shares: Shares,
    /// The first session to transmit for. It moves on when the transport fills, so that none is starved.
    first_to_send: u64,
}

impl Leading {
    /// Takes over the sessions that the journal has open. Each gets a full time-out to come back.
    pub fn new(
        epoch: u32,
        timeout: Duration,
        max_sessions: usize,
        journal: &Access<'_>,
        endpoint: &mut Endpoint,
    ) -> Self {
        let (mut served, mut by_client) = (BTreeMap::new(), BTreeMap::new());
        for (&index, session) in &journal.summary().sessions {
            let mut entry = Served::new(Incarnation(session.client), true);
            (entry.sent, entry.acknowledged) = (session.progress.sent, session.acknowledged);
            by_client.insert(entry.client, index);
            served.insert(index, entry);
        }
        Self {
            epoch,
            founding: journal.summary().roster.founding.id,
            timeout,
            max_sessions,
            secret: [endpoint.random(), endpoint.random()],
            served,
            by_client,
            due: BTreeMap::new(),
            appending: VecDeque::new(),
            opening: BTreeMap::new(),
            closing: BTreeMap::new(),
            confirming: Vec::new(),
            confirmed: 0,
            tick_round: 0,
            shares: Shares::default(),
            first_to_send: 0,
        }
    }

    fn cookie(&self, period: u64, client: Incarnation, address: SocketAddr) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one((self.secret, period, client.0, address)).max(1)
    }

    fn period(now: Time) -> u64 {
        ((now - Time(0)).as_millis() / COOKIE_PERIOD.as_millis()) as u64
    }

    /// Invites a client to connect. `answers` is the attempt in its greeting, if it has sent one.
    pub fn challenge(&self, cx: &mut Cycle<'_, '_>, client: Incarnation, to: Whereabouts, answers: Option<u32>) {
        let cookie = self.cookie(Self::period(cx.now), client, to.address);
        let challenge = Challenge { epoch: self.epoch, answers, cookie, ring_size: cx.settings.ring_size as u32 };
        cx.letters.post(to, SessionMessage::Challenge(challenge));
    }

    /// Gives `session` a turn in this cycle.
    pub fn touch(&mut self, session: u64) {
        self.due.insert(session, Time(0));
    }

    /// Takes in a datagram of a connection. Returns whether it held a log's bytes.
    #[inline]
    pub fn on_datagram<'a>(
        &mut self,
        now: Time,
        label: ViewId,
        source: &Source,
        chunks: impl Iterator<Item = Chunk<'a>>,
    ) -> bool {
        let Some(&session) = self.by_client.get(&source.sender) else { return false };
        let Some(served) = self.served.get_mut(&session) else { return false };
        let Some(attached) = served.attached.as_mut().filter(|attached| attached.connection.label == label) else {
            return false;
        };
        let mut has_data = false;
        for chunk in chunks {
            has_data |= attached.connection.on_chunk(now, source.len, chunk);
        }
        if has_data {
            self.shares.note_busy(now, &mut served.busy_in);
        }
        served.hear(source.counter);
        self.touch(session);
        has_data
    }

    pub fn on_greeting(&mut self, cx: &mut Cycle<'_, '_>, source: &Source, greeting: &Greeting) {
        let (client, to) = (source.sender, Whereabouts { address: source.address, hash: greeting.hash });
        let known = self.by_client.get(&client).copied();
        let served = known.and_then(|session| self.served.get(&session));
        let latest = served.and_then(|served| served.attempt);
        if latest.is_some_and(|latest| greeting.attempt < latest) {
            return;
        }
        let connection = served.and_then(|served| served.attached.as_ref()).map(|attached| &attached.connection);
        let is_connected = connection.is_some_and(|connection| {
            (connection.label, connection.unicast.path.address)
                == (label(greeting.cookie, greeting.attempt), to.address)
        });
        // A greeting that has no fresh cookie may be a replay, so it changes nothing.
        let period = Self::period(cx.now);
        let is_fresh = |period| self.cookie(period, client, to.address) == greeting.cookie;
        if !is_connected && !is_fresh(period) && !is_fresh(period.wrapping_sub(1)) {
            return self.challenge(cx, client, to, Some(greeting.attempt));
        }
        self.opening.remove(&client);
        let session = match self.find_session(cx, client, known, greeting.session) {
            Ok(Some(session)) => session,
            Ok(None) => {
                if greeting.session.is_none() && self.opening.len() < self.max_sessions {
                    self.opening.insert(client, (*source, greeting.clone()));
                }
                return;
            }
            Err(denial) => return cx.letters.post(to, SessionMessage::Denied { attempt: greeting.attempt, denial }),
        };
        let Some(served) = self.served.get_mut(&session) else { return };
        served.hear(source.counter);
        if latest != Some(greeting.attempt) {
            *cx.connections += 1;
            let peer = Peer { id: client, address: to.address, buffer: greeting.buffer };
            let start = served.is_open.then_some(served.sent);
            served.attached = Some(Box::new(Attached::new(*cx.connections, &peer, greeting, start, cx.settings)));
            served.attempt = Some(greeting.attempt);
        }
        if greeting.closing {
            self.closing.entry(session).or_insert(CloseReason::Requested);
        }
        match (&mut served.attached, cx.outputs.standing(session)) {
            (Some(attached), _) => {
                (attached.owes_welcome, attached.is_closing) = (true, greeting.closing);
                self.touch(session);
            }
            (None, standing) => {
                let denial = standing.denial().unwrap_or(Denial::Forgotten);
                cx.letters.post(to, SessionMessage::Denied { attempt: greeting.attempt, denial });
            }
        }
    }

    /// The session of a client that has shown that it is live. It is opened if need be. There is none yet if the
    /// journal has no room for that, or this leader is out of date.
    fn find_session(
        &mut self,
        cx: &mut Cycle<'_, '_>,
        client: Incarnation,
        known: Option<u64>,
        name: Option<SessionName>,
    ) -> Result<Option<u64>, Denial> {
        let summary = cx.journal.summary();
        let is_full = self.served.len() >= MAX_SERVED;
        let name = name.filter(|_| obey(Rule::SessionsNeverReopen));
        let (session, is_open) = match (name, known) {
            (Some(name), _) if name.founding != self.founding => return Err(Denial::Refounded),
            (Some(name), Some(known)) if name.index != known => return Ok(None),
            (_, Some(known)) => return Ok(Some(known)),
            (Some(name), None) if name.index > summary.last_index || is_full => return Ok(None),
            (Some(name), None) if summary.sessions.contains_key(&name.index) => return Ok(None),
            // A session never reopens. Its client is told how it ended.
            (Some(name), None) => (name.index, false),
            (None, None) if summary.sessions.len() >= self.max_sessions || is_full => {
                return Err(Denial::TooManySessions);
            }
            (None, None) if cx.journal.append(NewRecord::entry(Kind::Open, &client.0)) => {
                (cx.journal.summary().last_index, true)
            }
            (None, None) => return Ok(None),
        };
        self.by_client.insert(client, session);
        self.served.insert(session, Served::new(client, is_open));
        Ok(Some(session))
    }

    /// Takes the runner's answers to the queries of `connection` up to `to`.
    pub fn on_answered(&mut self, now: Time, session: u64, connection: u64, to: Position, answers: Answers) {
        let Some(served) = self.served.get_mut(&session) else { return };
        served.asked.take_if(|asked| *asked == connection);
        if let Some(attached) = served.attached.as_mut().filter(|attached| attached.serial == connection) {
            attached.connection.incoming.queries.take(now, to);
            attached.queries.add_answers(answers);
        }
        self.touch(session);
    }

    /// Follows the runner's close of `session`, which the journal may not have yet.
    pub fn on_closed(&mut self, session: u64, reason: CloseReason) {
        self.closing.insert(session, reason);
        self.touch(session);
    }

    /// Counts the silence of each session, unless this leader has been without a majority, and tidies up.
    pub fn tick(&mut self, cx: &mut Cycle<'_, '_>) {
        let had_majority = cx.journal.confirmed() >= self.tick_round;
        if !self.served.is_empty() {
            self.tick_round = cx.journal.confirm().unwrap_or(0);
        }
        self.served.retain(|&session, served| {
            served.quiet = if had_majority { served.quiet.saturating_add(1) } else { 0 };
            let has_expired = served.quiet > TICKS + 1;
            let reason = match cx.outputs.standing(session) {
                Standing::Closed(closure, _) => Some(closure.reason),
                Standing::Forgotten => Some(CloseReason::Dismissed),
                _ => has_expired.then_some(CloseReason::Expired),
            };
            if let Some(reason) = reason.filter(|_| served.is_open) {
                self.closing.entry(session).or_insert(reason);
            }
            if let Some(attached) = &mut served.attached {
                if served.is_open && attached.acknowledged() > served.acknowledged && !served.is_queued {
                    served.is_queued = true;
                    self.appending.push_back(session);
                }
                if served.quiet == 2 {
                    attached.trim();
                }
                if !served.is_open {
                    self.due.insert(session, Time(0));
                }
            }
            let is_gone = has_expired && !served.is_open;
            if is_gone {
                self.by_client.remove(&served.client);
            }
            !is_gone
        });
    }

    pub fn advance(&mut self, cx: &mut Cycle<'_, '_>) {
        // Runs take all the room that the journal has, so closes and openings go before them.
        self.append_closes(cx);
        self.append_openings(cx);
        let confirmed = cx.journal.confirmed();
        if std::mem::replace(&mut self.confirmed, confirmed) != confirmed {
            for session in self.confirming.drain(..) {
                self.due.insert(session, Time(0));
            }
        }
        let mut due = std::mem::take(&mut self.due);
        due.retain(|&session, &mut at| at > cx.now || self.take_turn(cx, session));
        self.due = due;
        self.append_runs(cx);
    }

    /// Moves one session on. Returns whether it has a connection.
    fn take_turn(&mut self, cx: &mut Cycle<'_, '_>, session: u64) -> bool {
        let Some(served) = self.served.get_mut(&session) else { return false };
        let Some(attached) = &mut served.attached else { return false };
        let (to, attempt) = (attached.whereabouts(), attached.connection.label.number.0);
        let standing = cx.outputs.standing(session);
        if attached.output.is_none() {
            attached.output = standing.output().cloned();
        }
        if let Some(denial) = standing.denial()
            && (standing.output().is_none() || attached.is_closing || attached.is_drained())
        {
            cx.letters.post(to, SessionMessage::Denied { attempt, denial });
            served.attached = None;
            return false;
        }
        if attached.output.is_none() {
            return true;
        }
        if std::mem::take(&mut attached.owes_welcome) {
            let welcome = Welcome {
                attempt,
                session: SessionName { founding: self.founding, index: session },
                commands: attached.start,
                buffer: u32::try_from(cx.settings.buffer).unwrap_or(u32::MAX),
                timeout_ms: u32::try_from(self.timeout.as_millis()).unwrap_or(u32::MAX),
            };
            cx.letters.post(to, SessionMessage::Welcome(welcome));
        }
        attached.advance(cx.now, self.shares.of(cx.settings.buffer));

        let incoming = &attached.connection.incoming;
        let max_frame = PREFIX_LEN + cx.settings.ring_size / 2;
        let first_len = |pending| Prefix::read(pending).map_or(0, Prefix::frame_len);
        if first_len(incoming.session.pending()).max(first_len(incoming.queries.pending())) > max_frame {
            // No client of this library sends such a frame.
            self.closing.entry(session).or_insert(CloseReason::Dismissed);
            self.append_closes(cx);
            return true;
        }
        let has_news = !incoming.session.pending().is_empty()
            || attached.acknowledged() - served.acknowledged >= ACKNOWLEDGED_AT_ONCE;
        if has_news && served.is_open && !std::mem::replace(&mut served.is_queued, true) {
            self.appending.push_back(session);
        }

        let confirm =
            || Confirmation { round: cx.journal.confirm().unwrap_or(u64::MAX), index: cx.journal.summary().last_index };
        if attached.queries.advance(&incoming.queries, self.confirmed, confirm) {
            self.confirming.push(session);
        }
        if served.asked.is_none()
            && let Some((frames, index)) = attached.queries.ready(&incoming.queries)
        {
            let (connection, end) = (attached.serial, incoming.queries.taken() + frames.len());
            cx.runs.push(QueryRun { session, connection, index, end, frames: frames.to_vec() });
            served.asked = Some(connection);
        }
        true
    }

    /// Appends one run for each session in turn, while the journal has room.
    fn append_runs(&mut self, cx: &mut Cycle<'_, '_>) {
        while let Some(session) = self.appending.pop_front() {
            let Some(served) = self.served.get_mut(&session) else { continue };
            served.is_queued = false;
            let Some(attached) = served.attached.as_mut().filter(|_| served.is_open) else { continue };
            let acknowledged = attached.acknowledged().max(served.acknowledged);
            let commands = &mut attached.connection.incoming.session;
            let (len, count) = next_run(commands.pending(), cx.journal.run_limit());
            let has_commands = !commands.pending().is_empty();
            if len > PREFIX_LEN + cx.settings.ring_size / 2
                || (len == 0 && (has_commands || acknowledged == served.acknowledged))
            {
                continue;
            }
            let (body, sent) = (&commands.pending()[..len], commands.taken() + len);
            let count = count as u32;
            if !cx.journal.append(NewRecord { kind: Kind::Commands, count, sender: session, sent, acknowledged, body })
            {
                served.is_queued = true;
                return self.appending.push_front(session);
            }
            commands.take(cx.now, sent);
            (served.sent, served.acknowledged) = (sent, acknowledged);
            *cx.commands += u64::from(count);
            if !commands.pending().is_empty() {
                served.is_queued = true;
                self.appending.push_back(session);
            }
            self.touch(session);
        }
    }

    /// Takes up the greetings that wait, until one has to wait again.
    fn append_openings(&mut self, cx: &mut Cycle<'_, '_>) {
        while let Some((client, (source, greeting))) = self.opening.pop_first() {
            self.on_greeting(cx, &source, &greeting);
            if self.opening.contains_key(&client) {
                return;
            }
        }
    }

    fn append_closes(&mut self, cx: &mut Cycle<'_, '_>) {
        while let Some((&session, reason)) = self.closing.first_key_value() {
            if let Some(served) = self.served.get_mut(&session).filter(|served| served.is_open) {
                let body = encode(reason);
                if !cx.journal.append(NewRecord { sender: session, ..NewRecord::entry(Kind::Close, &body) }) {
                    return;
                }
                (served.is_open, served.quiet) = (false, 0);
            }
            self.closing.pop_first();
        }
    }

    /// Sends a burst for each session that has had its turn. Returns whether any had new bytes.
    pub fn transmit(&mut self, now: Time, link: &mut Link, out: &mut dyn Outlet) -> bool {
        let (mut sent_data, first) = (false, self.first_to_send);
        for range in [first..u64::MAX, 0..first] {
            for (&session, at) in self.due.range_mut(range).filter(|(_, at)| **at <= now) {
                if out.buffer().is_none() {
                    self.first_to_send = session;
                    return sent_data;
                }
                *at = Time::NEVER;
                let attached = self.served.get_mut(&session).and_then(|served| served.attached.as_mut());
                if let Some(attached) = attached.filter(|attached| attached.output.is_some()) {
                    sent_data |= attached.transmit(now, link, out);
                    *at = attached.connection.deadline(now);
                }
            }
        }
        self.due.retain(|_, at| *at != Time::NEVER);
        sent_data
    }

    pub fn deadline(&self) -> Time {
        self.due.values().copied().min().unwrap_or(Time::NEVER)
    }
}
