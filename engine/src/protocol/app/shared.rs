//! What a member's engine, sender and receiver tell each other outside the queue of notices.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

use crossbeam_utils::CachePadded;
use vcast_ringbuf::Writer;
use vcast_sync::{ClaimGate, Epoch, Room, VectorTime, lock};

use super::allowance::Allowance;
use super::call_pools::CallPools;
use super::domain::{Activity, Domain, Fences};
use crate::protocol::counters::Tally;
use vcast_wire::ids::{MAX_MEMBERS, Position, Rank, ViewNumber};

/// How many of a member's lives are remembered, to tell their tickets and tokens from those of others.
const LIVES_REMEMBERED: usize = 1024;

/// The sender's and the engine's view of one life's log.
#[derive(Default)]
pub struct Life {
    /// How many lives the member had before this one.
    pub number: u32,
    /// What tickets and tokens name it by. No other life in this process has the same, and later ones have greater.
    pub id: u32,
    /// How far the engine has taken the log up.
    pub taken: CachePadded<AtomicU64>,
    /// How many messages are stable.
    pub stable: CachePadded<AtomicU64>,
    pub room: Room,
    /// Set after the last change to `stable`.
    pub ended: AtomicBool,
    pub fences: Fences,
}

impl Life {
    /// A claim is refused while this much waits for the engine. It keeps the live part of
    /// the log in the cache, and bounds how long a message queues behind its sender's others.
    pub const AHEAD: usize = 256 << 10;
}

/// The application's end of a member's log.
pub struct OwnLog {
    pub writer: Writer,
    pub life: Arc<Life>,
}

/// The state that outlasts a member's lives.
pub struct Shared {
    /// What the application has been handed, in the life whose start it has been told of.
    handed: VectorTime<{ MAX_MEMBERS + 1 }>,
    /// The id of that life, and those of the latest lives.
    life_id: AtomicU32,
    life_ids: Mutex<VecDeque<u32>>,
    next_log: Mutex<Option<OwnLog>>,
    pub claim: ClaimGate,
    /// Whether a `Writable` event is on its way.
    pub writable_queued: AtomicBool,
    /// How many lives have had their state, and the backlog behind it, handed over.
    pub caught_up: AtomicU32,
    /// Rises as the application reads that backlog, which frees no ring for the engine to see.
    pub backlog_reads: AtomicU64,
    /// For the calls whose answers have not been handed over.
    pub calls: Allowance,
    /// For the replies that are not yet in a channel or the log.
    pub replies: Allowance,
    /// How many of a client's calls the engine has not ended.
    pub unended_calls: AtomicUsize,
    pub pools: CallPools,
    pub activity: Activity,
    pub tally: Arc<Tally>,
}

impl Shared {
    /// `causal` says whether causal order holds between this group and the others of `domain` that say so too.
    pub fn new(domain: &Arc<Domain>, causal: bool) -> Arc<Self> {
        let shared = Arc::new(Self {
            handed: VectorTime::default(),
            life_id: AtomicU32::new(0),
            life_ids: Mutex::default(),
            next_log: Mutex::new(None),
            claim: ClaimGate::new(domain.fence.clone()),
            writable_queued: AtomicBool::new(false),
            caught_up: AtomicU32::new(0),
            backlog_reads: AtomicU64::new(0),
            calls: Allowance::default(),
            replies: Allowance::default(),
            unended_calls: AtomicUsize::new(0),
            pools: CallPools::default(),
            activity: Activity::new(domain.clone(), causal),
            tally: Arc::default(),
        });
        domain.enrol(&shared);
        shared
    }

    #[inline]
    pub fn version(&self) -> u64 {
        self.claim.version()
    }

    /// Makes the changes so far visible to the next claim.
    pub fn publish(&self) {
        self.claim.publish();
    }

    /// Notes that the application is about to be handed `log` up to `to`.
    pub fn hand(&self, log: Rank, to: Position) {
        self.handed.advance(log.index(), to.0);
    }

    /// Starts the vector time of a view with `logs` logs.
    pub fn enter_view(&self, life: u32, view: ViewNumber, logs: usize) {
        self.handed.restart(Epoch { life, view: view.0 }, logs);
        self.publish();
    }

    /// Reads the vector time into `handed`, and returns the life and view that it belongs to.
    pub fn read_vector_time(&self, handed: &mut Vec<Position>) -> (u32, ViewNumber) {
        let epoch = self.handed.read(handed, Position);
        (epoch.life, ViewNumber(epoch.view))
    }

    /// Makes the life that follows `number` others.
    pub fn new_life(&self, number: u32) -> Arc<Life> {
        static NEXT_ID: AtomicU32 = AtomicU32::new(0);
        let id = NEXT_ID.fetch_add(1, Relaxed);
        let mut ids = lock(&self.life_ids);
        if ids.is_empty() {
            self.life_id.store(id, Release);
        } else if ids.len() == LIVES_REMEMBERED {
            ids.pop_front();
        }
        ids.push_back(id);
        Arc::new(Life { number, id, ..Life::default() })
    }

    pub fn life_id(&self) -> u32 {
        self.life_id.load(Acquire)
    }

    /// Whether `id` is known not to be of any life of this member.
    pub fn is_foreign(&self, id: u32) -> bool {
        let ids = lock(&self.life_ids);
        let may_be_forgotten = ids.len() == LIVES_REMEMBERED && ids.front().is_some_and(|&oldest| id < oldest);
        !may_be_forgotten && !ids.contains(&id)
    }

    /// Whether every message is stable that was sent in the life whose start the application has been told of.
    pub fn is_stable(&self) -> bool {
        self.activity.is_stable(self.life())
    }

    /// Whether a message, request or reply still depends on the engine.
    pub fn has_pending_sends(&self) -> bool {
        // The replies are looked at first, because they become messages.
        let has_calls = !self.replies.is_unused() || self.unended_calls.load(Acquire) > 0;
        !self.activity.is_retired() && (has_calls || self.claim.is_raised() || !self.is_stable())
    }

    /// Moves the sender to the log of the next life.
    pub fn enter_life(&self, log: OwnLog) {
        let life = log.life.number;
        self.life_id.store(log.life.id, Release);
        *lock(&self.next_log) = Some(log);
        self.activity.start_life(life);
        self.enter_view(life, ViewNumber(0), 0);
    }

    pub fn life(&self) -> u32 {
        self.handed.life()
    }

    pub fn take_next_log(&self) -> Option<OwnLog> {
        lock(&self.next_log).take()
    }

    /// Refuses all further claims. One that was not refused is committed by now, or shows in `claim`.
    pub fn close(&self) {
        self.claim.close();
    }

    pub fn is_closed(&self) -> bool {
        self.claim.is_closed()
    }
}
