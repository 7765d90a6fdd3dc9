//! What a replica's engine knows of the sessions that its runner has opened and closed. All of it is committed.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use vcast_wire::session::{CloseReason, Closure, Denial};

use crate::protocol::app::{Output, SharedLog};
use crate::protocol::time::Time;

/// How many closed sessions are remembered, so that their clients can be told which commands were done.
const REMEMBERED: usize = 1 << 16;
/// How much output of closed sessions is kept for their clients.
const LINGERING_BYTES: usize = 2 * Output::LIMIT;

/// Where a session stands at this replica.
pub enum Standing<'a> {
    /// The runner has not come to its opening.
    Pending,
    Open(&'a Arc<SharedLog>),
    /// It is closed. Its output is kept for a while.
    Closed(Closure, Option<&'a Arc<SharedLog>>),
    /// It was closed before what this replica remembers.
    Forgotten,
}

impl Standing<'_> {
    pub fn output(&self) -> Option<&Arc<SharedLog>> {
        match *self {
            Self::Open(log) => Some(log),
            Self::Closed(_, log) => log,
            Self::Pending | Self::Forgotten => None,
        }
    }

    /// What the client is told in the end, if the session is closed.
    pub fn denial(&self) -> Option<Denial> {
        match *self {
            Self::Closed(closure, _) => Some(Denial::Closed(closure)),
            Self::Forgotten => Some(Denial::Forgotten),
            Self::Pending | Self::Open(_) => None,
        }
    }
}

struct Lingering {
    session: u64,
    bytes: usize,
    until: Time,
}

#[derive(Default)]
pub struct Outputs {
    /// The output of the open sessions, and of those that linger.
    logs: BTreeMap<u64, Arc<SharedLog>>,
    closures: BTreeMap<u64, Closure>,
    /// The closed sessions, and those of them that linger, oldest first.
    closed: VecDeque<u64>,
    lingering: VecDeque<Lingering>,
    lingering_bytes: usize,
    /// Every session that was opened up to this index has been told of.
    pub applied: u64,
}

impl Outputs {
    pub fn standing(&self, session: u64) -> Standing<'_> {
        match (self.closures.get(&session), self.logs.get(&session)) {
            (Some(&closure), log) => Standing::Closed(closure, log),
            (None, Some(log)) => Standing::Open(log),
            (None, None) if session <= self.applied => Standing::Forgotten,
            (None, None) => Standing::Pending,
        }
    }

    pub fn open(&mut self, session: u64, log: Arc<SharedLog>) {
        self.logs.insert(session, log);
    }

    /// The session's output is kept `until` then, unless its client has shown that it does not read.
    pub fn close(&mut self, session: u64, closure: Closure, until: Time) {
        self.closures.insert(session, closure);
        self.closed.push_back(session);
        let is_wanted = !matches!(closure.reason, CloseReason::Requested | CloseReason::FellBehind);
        if let Some(log) = self.logs.get(&session).filter(|_| is_wanted) {
            let bytes = log.lock().len();
            self.lingering.push_back(Lingering { session, bytes, until });
            self.lingering_bytes += bytes;
        } else {
            self.logs.remove(&session);
        }
        if self.closed.len() > REMEMBERED
            && let Some(oldest) = self.closed.pop_front()
        {
            self.closures.remove(&oldest);
            self.logs.remove(&oldest);
        }
        self.expire(Time(0));
    }

    /// Drops the output that has lingered for long enough, or is too much.
    pub fn expire(&mut self, now: Time) {
        while let Some(oldest) = self.lingering.front()
            && (oldest.until <= now || self.lingering_bytes > LINGERING_BYTES || self.lingering.len() > REMEMBERED)
        {
            self.logs.remove(&oldest.session);
            self.lingering_bytes -= oldest.bytes;
            self.lingering.pop_front();
        }
    }
}
