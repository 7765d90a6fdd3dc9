//! The checker's output.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;

use rustc_hash::FxHashSet;

use crate::{MemberId, MessageId};

/// A promise that a group makes to its members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Guarantee {
    /// A delivered message was sent, by that member, with those bytes, and is delivered once.
    Integrity,
    /// A sender's messages are delivered in its order, without gaps.
    Fifo,
    /// A `Causal` or stronger message follows all that its sender had been handed.
    Causal,
    /// Members that go on together deliver `Total` and `Safe` messages in one order.
    Total,
    /// A `Safe` message that anyone delivers is delivered, in the same place, by all that go on.
    Safe,
    /// A lineage has one sequence of views, which members agree on.
    Views,
    /// Members that go on together delivered the same messages, and a message has one view.
    VirtualSynchrony,
    /// A member delivers what it sent, unless it is excluded.
    SelfDelivery,
    /// A joiner starts from a snapshot taken exactly at the view that admitted it.
    State,
    /// A message reported stable is delivered by all that go on.
    Stability,
    /// In a healed group, views settle and every message is delivered.
    Liveness,
    /// A member that the group has dropped is told so.
    NoSilence,
}

/// A broken guarantee.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// Which one.
    pub guarantee: Guarantee,
    /// Where it showed. Where two members disagree, either may be the one at fault.
    pub member: MemberId,
    /// What happened, as a sentence.
    pub description: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.guarantee, self.description)
    }
}

impl std::error::Error for Violation {}

/// Collects violations. One fault tends to repeat for every later message, so it keeps only the
/// first of each guarantee at each member.
pub(crate) struct Report<'a> {
    names: &'a HashMap<MemberId, String>,
    seen: RefCell<FxHashSet<(Guarantee, MemberId)>>,
    violations: RefCell<Vec<Violation>>,
}

impl<'a> Report<'a> {
    pub fn new(names: &'a HashMap<MemberId, String>) -> Self {
        Self { names, seen: RefCell::default(), violations: RefCell::default() }
    }

    /// `predicate` continues a sentence whose subject is `member`.
    #[cold]
    pub fn add(&self, guarantee: Guarantee, member: MemberId, predicate: String) {
        if self.seen.borrow_mut().insert((guarantee, member)) {
            let description = format!("{} {predicate}.", self.name(member));
            self.violations.borrow_mut().push(Violation { guarantee, member, description });
        }
    }

    pub fn name(&self, member: MemberId) -> String {
        match self.names.get(&member) {
            Some(name) => name.escape_debug().to_string(),
            None => format!("member {}", member.0),
        }
    }

    pub fn list(&self, members: &[MemberId]) -> String {
        let names: Vec<_> = members.iter().map(|&member| self.name(member)).collect();
        format!("[{}]", names.join(", "))
    }

    pub fn message(&self, id: MessageId) -> String {
        format!("message {} of {}", id.seq, self.name(id.sender))
    }

    pub fn finish(self) -> Vec<Violation> {
        self.violations.into_inner()
    }
}
