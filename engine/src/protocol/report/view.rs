//! Views, as the application sees them.

use std::fmt;
use std::sync::Arc;

use crate::protocol::context::Context;
use vcast_wire::control::{Decision, Member};
use vcast_wire::ids::{LineageId, Rank, ViewNumber};

/// A numbered list of members, on which all of them agree.
///
/// A topic has no views. Its messages name one with number 0, which lists this node and then the
/// publishers that it follows just now, and means nothing to any other node.
#[derive(Clone, Debug)]
pub struct View {
    pub(crate) group: Arc<str>,
    pub(crate) decision: Arc<Decision>,
    pub(crate) me: Rank,
    /// At a client or listener: who that is, and whether its state comes next.
    pub(crate) outsider: Option<Arc<(Member, bool)>>,
}

impl View {
    /// What a topic's list claims to follow.
    pub(crate) const OF_TOPIC: ViewNumber = ViewNumber(u32::MAX);

    /// Whether this is no view of a group, but a topic's list of publishers.
    pub fn is_topic(&self) -> bool {
        self.decision.from.number == Self::OF_TOPIC
    }

    pub(crate) fn of_outsider(cx: &Context, decision: Arc<Decision>, state_follows: bool) -> Self {
        let (me, outsider) = (Rank(decision.members.len() as u8), Some(Arc::new((cx.profile().member, state_follows))));
        Self { group: cx.group.clone(), decision, me, outsider }
    }

    /// The group's name.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// The unbroken sequence of views that this one belongs to.
    pub fn lineage(&self) -> LineageId {
        self.decision.lineage.id
    }

    /// 1 for a founding, and one more for each view after it.
    pub fn number(&self) -> u32 {
        self.decision.from.number.0.wrapping_add(1)
    }

    /// The members, oldest first.
    pub fn members(&self) -> impl ExactSizeIterator<Item = &Member> + Clone {
        self.decision.members.iter().map(|member| &member.profile.member)
    }

    /// The members whose first view this is.
    pub fn joined(&self) -> impl Iterator<Item = &Member> + Clone {
        self.decision.members.iter().filter(|member| member.joined).map(|member| &member.profile.member)
    }

    /// The members of the view before that are not in this one.
    pub fn left(&self) -> impl ExactSizeIterator<Item = &Member> + Clone {
        self.decision.left.iter()
    }

    /// This node's member, or what it is known by as a client or listener.
    pub fn me(&self) -> &Member {
        self.outsider.as_ref().map_or_else(|| self.decision.member(self.me), |outsider| &outsider.0)
    }

    /// This node's index in [`members`](Self::members), or their number if it is not one of them.
    pub fn rank(&self) -> usize {
        self.me.index()
    }

    /// The fewest members with the group's state that failures may leave: below it, the group blocks.
    /// A delivered `Safe` message survives unless that many, or all that have the state, lose their memory.
    pub fn floor(&self) -> usize {
        self.decision.sizing.floor.into()
    }

    /// Whether this view starts a lineage that may lack `Safe` messages which other members have delivered.
    pub fn history_may_be_lost(&self) -> bool {
        self.decision.history_may_be_lost
    }

    /// Whether this node has just joined, and the group's state comes next.
    /// If it has just joined and none follows, it is a founder and starts from its own.
    pub fn state_follows(&self) -> bool {
        let member = self.decision.members.get(self.me.index());
        member.is_some_and(|member| member.joined && member.donor.is_some())
            || self.outsider.as_ref().is_some_and(|outsider| outsider.1)
    }
}

impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "view {} of {}: {}", self.number(), self.group, names(self.members()))
    }
}

pub(super) fn names<'a>(members: impl IntoIterator<Item = &'a Member>) -> String {
    members.into_iter().map(Member::name).collect::<Vec<_>>().join(", ")
}
