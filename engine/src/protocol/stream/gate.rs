//! Follows scheduled runs until they are stable, and holds `Safe` ones back until then.

use std::collections::VecDeque;

use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::notice::Run;
use vcast_wire::frame::Order;
use vcast_wire::ids::{Position, Rank};

/// What must be stable for a run to be, given that those before it are.
#[derive(Clone, Copy)]
pub struct Needs {
    pub log: Rank,
    pub to: Position,
    pub order_log: Position,
    /// How many of this member's own messages the run has.
    pub own: u64,
}

/// The messages of this member's life that are stable.
#[derive(Clone, Copy, Default)]
pub struct Stable {
    pub messages: u64,
    /// Where the last of them ends.
    pub end: Position,
}

/// A run is stable when every member holds it and all that was scheduled before it. No flush can
/// then drop it or move it. Both queues are bounded by the rings, which their runs pin.
pub struct Gate {
    unstable: VecDeque<Needs>,
    /// Each with its number among the runs scheduled.
    held: VecDeque<(u64, Run)>,
    pub stable_runs: u64,
    pub stable: Stable,
    own_messages: u64,
    saw_safe: bool,
}

impl Gate {
    pub fn new() -> Self {
        Self {
            unstable: VecDeque::with_capacity(1024),
            held: VecDeque::with_capacity(1024),
            stable_runs: 0,
            stable: Stable::default(),
            own_messages: 0,
            saw_safe: false,
        }
    }

    pub fn push(&mut self, run: Run, needs: Needs) {
        self.held.push_back((self.stable_runs + self.unstable.len() as u64, run));
        self.unstable.push_back(needs);
        self.own_messages += needs.own;
        self.saw_safe |= run.order == Order::Safe;
    }

    /// Whether a `Safe` run was scheduled since the last call: others then wait for acknowledgements.
    pub fn take_saw_safe(&mut self) -> bool {
        std::mem::take(&mut self.saw_safe)
    }

    /// Whether any of this member's own messages is scheduled and not stable.
    pub fn has_own(&self) -> bool {
        self.stable.messages < self.own_messages
    }

    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// The first run that is not stable.
    pub fn waiting_for(&self) -> Option<Needs> {
        self.unstable.front().copied()
    }

    /// How many runs have passed.
    pub fn passed(&self) -> u64 {
        self.stable_runs + self.unstable.len() as u64 - self.held.len() as u64
    }

    pub fn note_stable(&mut self, is_stable: impl Fn(&Needs) -> bool) {
        while let Some(needs) = self.unstable.front().filter(|needs| is_stable(needs)) {
            self.stable_runs += 1;
            if needs.own > 0 {
                self.stable.messages += needs.own;
                self.stable.end = needs.to;
            }
            self.unstable.pop_front();
        }
    }

    /// The next run that may pass, with its number.
    pub fn pass(&mut self) -> Option<(u64, Run)> {
        let &(number, run) = self.held.front()?;
        let may_pass = run.order != Order::Safe || number < self.stable_runs || !obey(Rule::SafeGate);
        if may_pass { self.held.pop_front() } else { None }
    }

    /// Drops the runs that were held, at the end of a view that this member does not finish.
    pub fn discard(&mut self) {
        if self.is_holding() {
            reach(Mark::DiscardedGated);
        }
        self.held.clear();
    }
}
