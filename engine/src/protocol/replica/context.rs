//! The replicated state around a machine, which the machine changes through its `Context`.

use std::collections::VecDeque;
use std::fmt;
use std::time::{Duration, SystemTime};

use crc_fast::{CrcAlgorithm, Digest};
use serde::{Deserialize, Serialize};
use vcast_wire::ids::Position;
use vcast_wire::session::{CloseReason, Closure, MAX_OUTPUT, OutputKind};

use super::timers::{Timers, mix};
use crate::protocol::app::{Output, RunnerPort};

/// Publications are copied to the subscribers at the end of each record, or when this many bytes have gathered.
const FEED_BATCH: usize = 64 << 10;

/// Names a client's session. It is the index of the entry that opened it, so no other session ever has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SessionId(pub u64);

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The refusal of [`Context::schedule`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} timers are set already; cancel some, or let one timer stand for many deadlines", Context::MAX_TIMERS)]
#[non_exhaustive]
pub struct TooManyTimers;

/// Something that a machine has asked for, and that cannot be done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misuse {
    #[error(
        "the machine's reply at entry {0} was dropped, since no command awaited one; reply once, and push the rest"
    )]
    NeedlessReply(u64),
    #[error(
        "the machine's push, publication or feed snapshot at entry {0} is over the limit of {MAX_OUTPUT} bytes, so the sessions that it was for were closed; split it"
    )]
    TooLarge(u64),
    #[error("the machine panicked over a query after entry {0}, whose client was told so")]
    QueryPanicked(u64),
}

/// Bounds on the replicated state. They decide what a machine is told, so all replicas have the same.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The bytes that a session may leave unacknowledged.
    pub backlog: usize,
    /// The bytes that all sessions together may. Past that, the one that is furthest behind is closed.
    pub total_backlog: usize,
    pub timers: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { backlog: Output::LIMIT, total_backlog: 16 * Output::LIMIT, timers: Context::MAX_TIMERS }
    }
}

/// What a snapshot keeps of a session, besides its output.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct SessionState {
    /// How many of its commands have been applied.
    pub applied: u64,
    /// The state of a CRC over all the output that has been flushed.
    pub crc: u64,
    pub is_subscribed: bool,
}

pub struct Session {
    pub output: Output,
    pub state: SessionState,
    /// Its part of the context's `backlog`.
    counted: usize,
    /// Whether it is in the list of those to flush.
    is_touched: bool,
    /// Whether it ends after the current input. It takes no more pushes.
    is_closing: bool,
}

impl Session {
    /// Adds the staged output to the CRC. The caller must flush it next.
    fn sum_staged(&mut self) {
        self.state.crc = extend_crc(self.state.crc, self.output.staged());
    }

    fn digest(&self) -> u64 {
        mix(self.output.session(), self.state.crc)
    }
}

fn extend_crc(state: u64, bytes: &[u8]) -> u64 {
    if bytes.is_empty() {
        return state;
    }
    let mut crc = Digest::new_with_init_state(CrcAlgorithm::Crc32Iscsi, state);
    crc.update(bytes);
    crc.get_state()
}

/// The reply that the current input still needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owed {
    Nothing,
    Reply,
    FeedSnapshot,
}

/// The numbers that a snapshot keeps of a context.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Totals {
    /// The time of the current entry, in microseconds of the Unix epoch.
    pub time: u64,
    pub version: u32,
    /// How many publications there have been.
    pub published: u64,
    /// The state of a CRC over those that have been distributed.
    pub feed_crc: u64,
    /// A hash of the output of the sessions that have ended.
    pub closed_digest: u64,
}

/// What a [`Machine`](crate::Machine) may know and do while it applies an input.
pub struct Context {
    pub(super) port: RunnerPort,
    pub(super) index: u64,
    pub(super) totals: Totals,
    pub(super) timers: Timers,
    /// By id. One is removed only between inputs.
    pub(super) sessions: Vec<Session>,
    /// The place in `sessions` of the sender of the current command.
    pub(super) sender: usize,
    pub(super) owed: Owed,
    /// The sessions that end before the next input.
    pub(super) closing: VecDeque<(u64, CloseReason)>,
    pub(super) misuse: Option<Misuse>,
    /// The unacknowledged bytes of all sessions that are not closing.
    backlog: usize,
    /// The ids of the sessions that have been written to or acknowledged since the last flush.
    touched: Vec<u64>,
    /// The frames of the publications that the subscribers have not been given yet.
    feed: Vec<u8>,
    limits: Limits,
}

impl Context {
    /// How many timers may be set at once.
    pub const MAX_TIMERS: usize = 4_000_000;

    /// The index of the current entry. It never falls, and each command has its own.
    #[inline]
    pub fn index(&self) -> u64 {
        self.index
    }

    /// The time of the current entry, to the microsecond, by the clock of the leader that wrote it. It is the same at
    /// every replica, and never goes back.
    #[inline]
    pub fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_micros(self.totals.time)
    }

    /// The latest [`Input::Version`](crate::Input::Version), or 0.
    #[inline]
    pub fn version(&self) -> u32 {
        self.totals.version
    }

    /// Answers the current command or subscription. A second reply is dropped, and logged as an error.
    /// In place of a reply of over 16 MiB, the client is told that its command was done and its reply too large.
    #[inline(always)]
    pub fn reply(&mut self, bytes: &[u8]) {
        match std::mem::replace(&mut self.owed, Owed::Nothing) {
            Owed::Reply => {
                self.sessions[self.sender].output.reply(bytes);
                self.check_backlog(self.sender);
            }
            Owed::FeedSnapshot => self.subscribe(bytes),
            Owed::Nothing => self.misuse = Some(Misuse::NeedlessReply(self.index)),
        }
    }

    /// Sends `bytes` to a session's client, in order with its replies. Nothing happens if the session has ended.
    /// A push of over 16 MiB closes the session.
    pub fn push(&mut self, session: SessionId, bytes: &[u8]) {
        let Some(place) = self.find(session.0).filter(|&place| !self.sessions[place].is_closing) else { return };
        if self.sessions[place].output.push(bytes) {
            self.touch(place);
            self.check_backlog(place);
        } else {
            self.refuse_too_large(place);
        }
    }

    /// Adds `bytes` to the service's feed, and returns their number there. The first is 1.
    /// A publication of over 16 MiB closes the sessions of the subscribers.
    pub fn publish(&mut self, bytes: &[u8]) -> u64 {
        self.totals.published += 1;
        if !write_numbered(&mut self.feed, OutputKind::Published, self.totals.published, bytes) {
            self.misuse = Some(Misuse::TooLarge(self.index));
            self.for_each_subscriber(Self::refuse_too_large);
        } else if self.feed.len() >= FEED_BATCH {
            self.distribute();
        }
        self.totals.published
    }

    /// Sets the timer `id`, in place of any that has that id. It fires once, before the first later entry whose time
    /// is `at` or after. The leader writes such an entry if no client does.
    pub fn schedule(&mut self, id: u64, at: SystemTime) -> Result<(), TooManyTimers> {
        if self.timers.len() >= self.limits.timers && !self.timers.contains(id) {
            return Err(TooManyTimers);
        }
        let since_epoch = at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let at = u64::try_from(since_epoch.as_nanos().div_ceil(1000)).unwrap_or(u64::MAX);
        // A timer that sets itself again for the past must not keep the next entry waiting for ever.
        self.timers.set(id, at.max(self.totals.time.saturating_add(1)));
        Ok(())
    }

    /// Cancels the timer `id`. Returns whether it was set.
    pub fn cancel(&mut self, id: u64) -> bool {
        self.timers.cancel(id)
    }

    /// Ends a session after the current input. Its client is told, and none of its later commands is applied.
    pub fn close(&mut self, session: SessionId) {
        self.distribute();
        if let Some(place) = self.find(session.0) {
            self.begin_close(place, CloseReason::Dismissed);
        }
    }

    pub(super) fn new(port: RunnerPort, limits: Limits) -> Self {
        Self {
            port,
            index: 0,
            totals: Totals::default(),
            timers: Timers::default(),
            sessions: Vec::new(),
            sender: 0,
            owed: Owed::Nothing,
            closing: VecDeque::new(),
            misuse: None,
            backlog: 0,
            touched: Vec::new(),
            feed: Vec::new(),
            limits,
        }
    }

    /// The place in `sessions` of the session `id`, if it is open.
    #[inline]
    pub(super) fn find(&self, id: u64) -> Option<usize> {
        self.sessions.binary_search_by_key(&id, |session| session.output.session()).ok()
    }

    #[inline]
    fn touch(&mut self, place: usize) {
        let session = &mut self.sessions[place];
        if !std::mem::replace(&mut session.is_touched, true) {
            self.touched.push(session.output.session());
        }
    }

    /// Adds a session, whose id is greater than any other.
    pub(super) fn add_session(&mut self, output: Output, state: SessionState) {
        let counted = output.backlog();
        self.backlog += counted;
        self.sessions.push(Session { output, state, counted, is_touched: false, is_closing: false });
    }

    /// Forgets all sessions, before those of a snapshot are added.
    pub(super) fn clear_sessions(&mut self) {
        self.port.reset();
        (self.sessions, self.touched, self.backlog) = Default::default();
    }

    #[inline]
    pub(super) fn acknowledge(&mut self, place: usize, to: Position) {
        self.sessions[place].output.acknowledge(to);
        self.touch(place);
        self.count_backlog(place);
    }

    #[inline]
    fn count_backlog(&mut self, place: usize) -> usize {
        let session = &mut self.sessions[place];
        let backlog = if session.is_closing { 0 } else { session.output.backlog() };
        self.backlog = self.backlog + backlog - std::mem::replace(&mut session.counted, backlog);
        backlog
    }

    /// Follows each write to a session's output.
    #[inline]
    fn check_backlog(&mut self, place: usize) {
        if self.count_backlog(place) > self.limits.backlog || self.backlog > self.limits.total_backlog {
            self.close_furthest_behind();
        }
    }

    #[cold]
    fn close_furthest_behind(&mut self) {
        while let Some(place) = (0..self.sessions.len()).max_by_key(|&place| self.sessions[place].counted)
            && (self.sessions[place].counted > self.limits.backlog || self.backlog > self.limits.total_backlog)
        {
            self.begin_close(place, CloseReason::FellBehind);
        }
    }

    fn refuse_too_large(&mut self, place: usize) {
        self.misuse = Some(Misuse::TooLarge(self.index));
        self.begin_close(place, CloseReason::Dismissed);
    }

    #[cold]
    pub(super) fn begin_close(&mut self, place: usize, reason: CloseReason) {
        let session = &mut self.sessions[place];
        if !std::mem::replace(&mut session.is_closing, true) {
            self.closing.push_back((session.output.session(), reason));
            self.count_backlog(place);
        }
    }

    /// Ends the next session that is closing, and returns it.
    pub(super) fn finish_close(&mut self) -> Option<SessionId> {
        let (id, reason) = self.closing.pop_front()?;
        let mut session = self.sessions.remove(self.find(id)?);
        session.sum_staged();
        self.totals.closed_digest = mix(self.totals.closed_digest, session.digest());
        self.port.close(session.output, Closure { reason, applied: session.state.applied });
        Some(SessionId(id))
    }

    #[cold]
    fn subscribe(&mut self, snapshot: &[u8]) {
        // The snapshot covers what has been published so far.
        self.distribute();
        let (mut frame, session) = (Vec::new(), &mut self.sessions[self.sender]);
        if write_numbered(&mut frame, OutputKind::Subscribed, self.totals.published, snapshot) {
            session.output.append_frames(&frame);
            session.state.is_subscribed = true;
            self.check_backlog(self.sender);
        } else {
            session.output.reply(snapshot);
            self.refuse_too_large(self.sender);
        }
    }

    fn for_each_subscriber(&mut self, mut act: impl FnMut(&mut Self, usize)) {
        for place in 0..self.sessions.len() {
            if self.sessions[place].state.is_subscribed && !self.sessions[place].is_closing {
                act(self, place);
            }
        }
    }

    /// Gives the subscribers the publications that have gathered.
    #[inline]
    pub(super) fn distribute(&mut self) {
        if self.feed.is_empty() {
            return;
        }
        self.totals.feed_crc = extend_crc(self.totals.feed_crc, &self.feed);
        self.for_each_subscriber(|cx, place| {
            cx.sessions[place].output.append_frames(&cx.feed);
            cx.touch(place);
            cx.check_backlog(place);
        });
        self.feed.clear();
    }

    /// Passes the sessions' new output on to the port.
    pub(super) fn flush(&mut self) {
        for at in 0..self.touched.len() {
            if let Some(place) = self.find(self.touched[at]) {
                let session = &mut self.sessions[place];
                session.is_touched = false;
                session.sum_staged();
                self.port.flush(&mut session.output);
            }
        }
        self.touched.clear();
    }

    /// A hash of all that the machine has ever done through this context. It is asked for between records.
    pub(super) fn digest(&mut self) -> u64 {
        self.flush();
        let rest = mix(mix(self.totals.closed_digest, self.totals.feed_crc), self.timers.digest());
        self.sessions.iter().map(Session::digest).fold(rest, mix)
    }
}

/// Appends a frame that holds `number` and `bytes`. Returns false, and appends nothing, if they are too many.
fn write_numbered(frames: &mut Vec<u8>, kind: OutputKind, number: u64, bytes: &[u8]) -> bool {
    let fits = bytes.len() <= MAX_OUTPUT;
    if fits {
        frames.extend_from_slice(&kind.prefix(size_of_val(&number) + bytes.len()));
        frames.extend_from_slice(&number.to_le_bytes());
        frames.extend_from_slice(bytes);
    }
    fits
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("index", &self.index).field("now", &self.now()).finish_non_exhaustive()
    }
}
