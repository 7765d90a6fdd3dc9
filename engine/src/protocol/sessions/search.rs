//! When a client greets the replicas, and where.

use std::net::SocketAddr;
use std::time::Duration;

use crate::protocol::seeds::SeedScan;
use crate::protocol::time::{Pace, Retry, Time};

/// How soon an unanswered greeting is repeated. A new leader calls the clients that it knows of by itself, so a
/// failover does not wait for this.
const GREETINGS: Pace = Pace { first: Duration::from_millis(10), longest: Duration::from_millis(250) };
/// A leader that owes something may be silent for this long before the others are asked.
const PATIENCE: Duration = Duration::from_millis(30);
/// After this many unanswered greetings, the voters may have moved.
const VOTERS_ONLY: u32 = 3;
/// How many heartbeats a session's time-out spans. One that is lost is repeated at once.
const HEARTBEATS: u32 = 3;
/// Heartbeats leave at multiples of this on the wall clock, so that those of many clients wake a replica once.
const HEARTBEAT_GRID: Duration = Duration::from_millis(50);

pub struct Search {
    pub seeds: SeedScan,
    /// The group's multicast address, which a client sends to and never joins; and the node's own address, because
    /// the node may itself be a replica, and does not hear its own multicast.
    rendezvous: Vec<SocketAddr>,
    /// The latest view that a replica has told of, and its voters.
    pub view: u32,
    voters: Vec<SocketAddr>,
    /// Set while a greeting has not been answered by a leader.
    retry: Retry,
    /// When the leader was last heard, or began to owe something if that was later.
    heard: Time,
    is_owed: bool,
    /// Every voter gets the heartbeats. It then knows where the client is, and has a way through its NAT.
    next_heartbeat: Time,
    heartbeat: Duration,
}

impl Search {
    pub fn new(now: Time, rendezvous: Vec<SocketAddr>) -> Self {
        Self {
            seeds: SeedScan::default(),
            rendezvous,
            view: 0,
            voters: Vec::new(),
            retry: Retry { at: now, attempts: 0 },
            heard: now,
            is_owed: false,
            next_heartbeat: Time::NEVER,
            heartbeat: GREETINGS.longest,
        }
    }

    /// Greets at once, and until a leader answers.
    pub fn restart(&mut self, now: Time) {
        self.retry = Retry { at: now, attempts: 0 };
    }

    /// A new view may have a replica that has restarted, and knows no client. So it is followed by a heartbeat.
    pub fn on_voters(&mut self, now: Time, view: u32, voters: Vec<SocketAddr>) {
        if view > self.view {
            (self.view, self.voters, self.next_heartbeat) = (view, voters, now);
        }
    }

    /// The leader has accepted a greeting, and closes a session after `timeout` of silence.
    pub fn on_welcome(&mut self, now: Time, timeout: Duration) {
        (self.retry, self.heard) = (Retry::IDLE, now);
        let heartbeat = (timeout / HEARTBEATS).max(GREETINGS.first);
        if std::mem::replace(&mut self.heartbeat, heartbeat) > heartbeat {
            self.next_heartbeat = self.next_heartbeat.min(now + heartbeat);
        }
    }

    #[inline]
    pub fn on_heard(&mut self, now: Time) {
        self.heard = now;
    }

    /// Says whether the leader owes a reply, an answer or the session's close.
    pub fn set_owed(&mut self, now: Time, is_owed: bool) {
        if is_owed && !self.is_owed {
            self.heard = now;
        }
        self.is_owed = is_owed;
    }

    /// Whether so many greetings have had no answer that the leader, or its whole founding, may be gone.
    pub fn is_lost(&self) -> bool {
        self.retry.attempts > VOTERS_ONLY
    }

    /// How many greetings in a row no leader has accepted.
    pub fn failures(&self) -> u32 {
        self.retry.attempts
    }

    pub fn deadline(&self) -> Time {
        let silence = if self.is_owed && self.retry.is_idle() { self.heard + PATIENCE } else { Time::NEVER };
        silence.min(self.retry.at).min(self.next_heartbeat)
    }

    /// Counts a greeting at `now`, which is `date` on the wall clock, and returns where it goes.
    pub fn greet(&mut self, now: Time, date: Duration, leader: Option<SocketAddr>) -> Vec<SocketAddr> {
        let mut to: Vec<_> = leader.into_iter().chain(self.voters.iter().copied()).collect();
        if to.is_empty() || self.is_lost() {
            to.extend(&self.rendezvous);
            to.extend(self.seeds.search());
        }
        to.sort_unstable();
        to.dedup();
        let first = if self.retry.is_idle() { PATIENCE } else { GREETINGS.first };
        self.retry.arm(now, Pace { first, longest: GREETINGS.longest.min(self.heartbeat) });
        let grid = HEARTBEAT_GRID.min(self.heartbeat / 2).as_micros();
        let past_grid = Duration::from_micros(((date + self.heartbeat).as_micros() % grid) as u64);
        self.next_heartbeat = now + (self.heartbeat - past_grid);
        to
    }
}
