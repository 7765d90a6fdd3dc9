//! The extension that serves sessions at a replica, between its journal, its runner and the clients.

use std::sync::Arc;
use std::time::Duration;

use vcast_journal::record::Kind;
use vcast_journal::summary::Roster;
use vcast_wire::chunk::{Chunk, Chunks};
use vcast_wire::ids::ViewId;
use vcast_wire::session::{Greeting, SessionMessage};

use super::leading::{Cycle, Leading, TICKS};
use super::letters::{Directory, Letters, Sighting, Whereabouts};
use super::outputs::Outputs;
use crate::protocol::app::{AppPort, Change, EnginePort, LONGEST_SAVE, QueryRun};
use crate::protocol::audit::{Rule, obey};
use crate::protocol::endpoint::Endpoint;
use crate::protocol::journal::{Access, Extension, NewRecord};
use crate::protocol::link::{Outlet, Source};
use crate::protocol::status::GroupStatus;
use crate::protocol::time::{Stall, Time};

/// How long a client may be silent before its session is closed, unless the application says otherwise.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// The shortest time-out. A client must be able to send a few heartbeats within it.
pub const MIN_TIMEOUT: Duration = Duration::from_millis(100);
/// The most sessions that may be open.
pub const MAX_SESSIONS: usize = 10_000;
/// A replica hands over at most this often in `failure_timeout`, since after a full restart none may want to lead.
const HANDOVERS_PER_TIMEOUT: u32 = 4;
/// The runner's progress is looked at this often in `slow_timeout`, or at each tick if those are more frequent.
const STALL_CHECKS: u32 = 20;
/// The most greetings that are taken in one cycle.
const MAX_GREETINGS: usize = 4096;
/// The most voters that a client is told of, which fit in any datagram.
const MAX_VOTERS: usize = 16;

pub struct Sessions {
    port: Arc<EnginePort>,
    timeout: Duration,
    max_sessions: usize,
    outputs: Outputs,
    leading: Option<Leading>,
    directory: Directory,
    letters: Letters,
    /// What has come in, and what is to go to the runner. They are empty between cycles.
    greetings: Vec<(Source, Greeting)>,
    changes: Vec<Change>,
    runs: Vec<QueryRun>,
    next_tick: Time,
    /// When the leader must append an entry for the runner's first timer.
    timer_due: Time,
    /// The time of the last such entry in this epoch.
    ticked_at: u64,
    /// Whether this replica leads though its runner would rather not, and when it may next try to hand over.
    yields: bool,
    next_handover: Time,
    /// When the save that this leader's runner is busy with becomes too long.
    save_overdue: Time,
    /// For how long the runner has done nothing, though it had work.
    stall: Stall,
    next_stall_check: Time,
    /// The number of the journal's latest view, and how many sessions it has open.
    view: u32,
    open: usize,
    /// The connections, commands and queries that this replica has had as a leader.
    connections: u64,
    commands: u64,
}

fn voters(roster: &Roster) -> SessionMessage {
    let addresses = roster.founding.voters.iter().take(MAX_VOTERS).map(|voter| voter.address).collect();
    SessionMessage::Voters { view: roster.number, addresses }
}

impl Sessions {
    /// A session is closed once its client has been silent for `timeout`.
    pub fn new(port: Arc<EnginePort>, timeout: Duration, max_sessions: usize) -> Self {
        Self {
            port,
            timeout,
            max_sessions,
            outputs: Outputs::default(),
            leading: None,
            directory: Directory::default(),
            letters: Letters::default(),
            greetings: Vec::new(),
            changes: Vec::new(),
            runs: Vec::new(),
            next_tick: Time(0),
            timer_due: Time::NEVER,
            ticked_at: 0,
            yields: false,
            stall: Stall::default(),
            next_stall_check: Time(0),
            next_handover: Time(0),
            save_overdue: Time::NEVER,
            view: 0,
            open: 0,
            connections: 0,
            commands: 0,
        }
    }

    /// Starts or stops serving. Returns whether this replica has just come to lead.
    fn follow_epoch(&mut self, journal: &Access<'_>, endpoint: &mut Endpoint) -> bool {
        let epoch = journal.leads();
        if epoch == self.leading.as_ref().map(|leading| leading.epoch) {
            return false;
        }
        self.port.set_leads(epoch);
        self.leading = epoch.map(|epoch| Leading::new(epoch, self.timeout, self.max_sessions, journal, endpoint));
        self.ticked_at = 0;
        self.leading.is_some()
    }

    fn take_changes(&mut self, now: Time) {
        self.port.take_changes(&mut self.changes);
        for change in self.changes.drain(..) {
            match (change, &mut self.leading) {
                (Change::Reset, leading) => {
                    self.outputs = Outputs::default();
                    // The connections hold logs that the runner writes no more. The next cycle starts to serve anew.
                    *leading = None;
                    self.port.set_leads(None);
                }
                (Change::Applied(index), _) => self.outputs.applied = index,
                (Change::Opened(session, log), leading) => {
                    self.outputs.open(session, log);
                    if let Some(leading) = leading {
                        leading.touch(session);
                    }
                }
                (Change::Closed(session, closure), leading) => {
                    self.outputs.close(session, closure, now + self.timeout);
                    if let Some(leading) = leading {
                        leading.on_closed(session, closure.reason);
                    }
                }
                (Change::Written(session), Some(leading)) => leading.touch(session),
                (Change::Answered { session, connection, to, answers }, Some(leading)) => {
                    leading.on_answered(now, session, connection, to, answers);
                }
                (Change::Written(_) | Change::Answered { .. }, None) => {}
            }
        }
    }

    /// Does what any replica does with the greetings: notes where their clients are, and tells them of the voters.
    fn note_greetings(&mut self, now: Time, journal: &Access<'_>) {
        let roster = &journal.summary().roster;
        for (source, greeting) in &self.greetings {
            let to = Whereabouts { address: source.address, hash: greeting.hash };
            let (whereabouts, expiry) = ((!greeting.closing).then_some(to), now + self.timeout);
            self.directory.note(source.sender, Sighting { counter: source.counter, whereabouts, expiry });
            if greeting.view < roster.number {
                self.letters.post(to, voters(roster));
            }
        }
    }

    /// Has a leader tell its clients of each new view. They then greet the voters, of which some may not know them.
    fn announce_view(&mut self, journal: &Access<'_>) {
        let roster = &journal.summary().roster;
        if std::mem::replace(&mut self.view, roster.number) != roster.number && self.leading.is_some() {
            for (_, to) in self.directory.iter() {
                self.letters.post(to, voters(roster));
            }
        }
    }

    /// Appends the passing of time if a timer needs it, and hands over if the runner wants that or hangs.
    fn serve_runner(&mut self, now: Time, journal: &mut Access<'_>, endpoint: &Endpoint) {
        self.timer_due = Time::NEVER;
        let leads = self.leading.is_some();
        // The journal's latest time does not tell whether an entry has it: a record may only acknowledge.
        let ticked_at = if obey(Rule::TimersGetEntries) { self.ticked_at } else { journal.summary().time };
        if let Some(due) = self.port.next_timer().filter(|&due| leads && due > ticked_at) {
            match due.saturating_sub(endpoint.date(now).max(journal.summary().time)) {
                0 if journal.append(NewRecord::entry(Kind::Service, &[])) => self.ticked_at = journal.summary().time,
                0 => {}
                wait => self.timer_due = now + Duration::from_micros(wait),
            }
        }
        self.save_overdue =
            if leads && self.port.is_saving() { self.save_overdue.min(now + LONGEST_SAVE) } else { Time::NEVER };
        let is_stalled = self.stall.has_lasted(endpoint.settings.slow_timeout / 5)
            || (self.save_overdue <= now && obey(Rule::LongSaveHandsOver));
        self.yields = leads && (self.port.yields() || is_stalled);
        if self.yields && self.next_handover <= now {
            journal.hand_over();
            self.next_handover = now + endpoint.settings.failure_timeout / HANDOVERS_PER_TIMEOUT;
        }
    }
}

impl Extension for Sessions {
    #[inline]
    fn receive(&mut self, now: Time, label: ViewId, source: &Source, body: &[u8], endpoint: &mut Endpoint) -> bool {
        let chunks = Chunks(body).flatten();
        if label != ViewId::default() {
            return self.leading.as_mut().is_some_and(|leading| leading.on_datagram(now, label, source, chunks));
        }
        for chunk in chunks {
            if let Chunk::Session(bytes) = chunk
                && let Some(SessionMessage::Greeting(greeting)) = SessionMessage::decode(bytes)
                && greeting.group == endpoint.settings.group
                && self.greetings.len() < MAX_GREETINGS
            {
                self.greetings.push((*source, greeting));
            }
        }
        false
    }

    fn advance(&mut self, now: Time, journal: &mut Access<'_>, endpoint: &mut Endpoint, app: &mut AppPort) {
        self.take_changes(now);
        let is_new_leader = self.follow_epoch(journal, endpoint);
        self.note_greetings(now, journal);
        // A late tick is not made up for, so that a leader that was paused accuses no client.
        let is_tick = now >= self.next_tick;
        if is_tick {
            self.next_tick = now + self.timeout / TICKS;
            self.outputs.expire(now);
            self.directory.expire(now);
        }
        if now >= self.next_stall_check {
            let period = (endpoint.settings.slow_timeout / STALL_CHECKS).min(self.timeout / TICKS);
            self.next_stall_check = now + period;
            let is_awaited = self.port.is_behind(journal.summary().last_index);
            self.stall.tick(period, is_awaited, self.port.progress());
        }
        if let Some(leading) = &mut self.leading {
            let Self { outputs, letters, runs, connections, commands, .. } = self;
            let settings = &endpoint.settings;
            let cx = &mut Cycle { now, journal, outputs, letters, settings, runs, connections, commands };
            if is_new_leader {
                for (client, to) in self.directory.iter() {
                    leading.challenge(cx, client, to, None);
                }
            }
            for (source, greeting) in &self.greetings {
                leading.on_greeting(cx, source, greeting);
            }
            if is_tick {
                leading.tick(cx);
            }
            leading.advance(cx);
        }
        self.greetings.clear();
        self.announce_view(journal);
        self.serve_runner(now, journal, endpoint);
        if journal.take_lack_of_snapshot() && obey(Rule::LostSnapshotsAreSavedAgain) {
            self.port.request_snapshot();
            app.wakes.state = true;
        }
        self.open = journal.summary().sessions.len();
        if !self.runs.is_empty() {
            self.port.ask(&mut self.runs);
            app.wakes.state = true;
        }
        // This cycle may have freed the answers that held the runner back.
        app.wakes.state |= self.port.can_resume_queries();
    }

    fn transmit(&mut self, now: Time, endpoint: &mut Endpoint, out: &mut dyn Outlet) -> bool {
        let link = &mut endpoint.link;
        let group = link.hash();
        self.letters.transmit(link, out);
        let sent_data = self.leading.as_mut().is_some_and(|leading| leading.transmit(now, link, out));
        link.set_hash(group);
        sent_data
    }

    fn deadline(&self, now: Time) -> Time {
        if !self.letters.is_empty() || !self.greetings.is_empty() {
            return now;
        }
        let sessions = self.leading.as_ref().map_or(Time::NEVER, Leading::deadline);
        let periodic = self.next_tick.min(self.next_stall_check);
        let handover = match self.save_overdue {
            _ if self.yields => self.next_handover,
            overdue if overdue > now => overdue,
            _ => Time::NEVER,
        };
        sessions.min(periodic).min(self.timer_due).min(handover)
    }

    fn show(&self, _now: Time, status: &mut GroupStatus) {
        status.group.sessions = Some(self.open);
        status.group.counters.insert("commands".into(), self.commands);
        status.group.counters.insert("queries".into(), self.port.queries_answered());
    }
}
