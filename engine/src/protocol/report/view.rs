//! Views, as the application sees them.

use std::fmt;
use std::sync::Arc;

use super::JournalView;
use vcast_wire::control::{Decision, Member};
use vcast_wire::ids::{LineageId, Rank, ViewId};

/// A view of a group, and this node's place in it.
#[derive(Clone, Debug)]
pub struct GroupView {
    pub group: Arc<str>,
    pub decision: Arc<Decision>,
    pub place: Place,
}

/// What a node is to a view.
#[derive(Clone, Debug)]
pub enum Place {
    Member(Rank),
    /// A client or a listener, which is known to the members as `me`.
    Outside {
        me: Arc<Member>,
        state_follows: bool,
    },
}

impl GroupView {
    pub fn me(&self) -> &Member {
        match &self.place {
            Place::Member(rank) => self.decision.member(*rank),
            Place::Outside { me, .. } => me,
        }
    }
}

/// The publishers of a topic that one node follows.
#[derive(Clone, Debug)]
pub struct Publishers {
    pub topic: Arc<str>,
    /// Tells this list from the others that the node has had.
    pub generation: u64,
    /// The node itself, and then the others.
    pub members: Arc<[Member]>,
}

#[derive(Clone, Debug)]
enum Kind {
    Group(GroupView),
    Topic(Publishers),
    Journal(Arc<JournalView>),
}

/// A numbered list of members, on which all of them agree.
///
/// A topic has no views. Its messages name one with number 0, which lists this node and then the
/// publishers that it follows just now, and means nothing to any other node.
#[derive(Clone, Debug)]
pub struct View(Kind);

impl View {
    pub(crate) fn of_group(view: GroupView) -> Self {
        Self(Kind::Group(view))
    }

    pub(crate) fn of_topic(publishers: Publishers) -> Self {
        Self(Kind::Topic(publishers))
    }

    pub(crate) fn of_journal(view: JournalView) -> Self {
        Self(Kind::Journal(Arc::new(view)))
    }

    fn journal(&self) -> Option<&JournalView> {
        if let Kind::Journal(view) = &self.0 { Some(view) } else { None }
    }

    /// The decision that started this view, if a flush did.
    pub(crate) fn decision(&self) -> Option<&Decision> {
        match &self.0 {
            Kind::Group(view) => Some(&view.decision),
            Kind::Topic(_) | Kind::Journal(_) => None,
        }
    }

    pub(crate) fn id(&self) -> ViewId {
        match &self.0 {
            Kind::Group(view) => view.decision.id(),
            Kind::Topic(publishers) => ViewId { lineage: LineageId(publishers.generation), ..ViewId::default() },
            Kind::Journal(view) => view.id,
        }
    }

    #[inline]
    pub(crate) fn member(&self, rank: Rank) -> &Member {
        match &self.0 {
            Kind::Group(view) => view.decision.member(rank),
            Kind::Topic(publishers) => &publishers.members[rank.index()],
            Kind::Journal(view) => &view.members[rank.index()],
        }
    }

    fn len(&self) -> usize {
        match &self.0 {
            Kind::Group(view) => view.decision.members.len(),
            Kind::Topic(publishers) => publishers.members.len(),
            Kind::Journal(view) => view.members.len(),
        }
    }

    /// Whether this is no view of a group, but a topic's list of publishers.
    pub fn is_topic(&self) -> bool {
        matches!(self.0, Kind::Topic(_))
    }

    /// The group's name.
    pub fn group(&self) -> &str {
        match &self.0 {
            Kind::Group(view) => &view.group,
            Kind::Topic(publishers) => &publishers.topic,
            Kind::Journal(view) => &view.group,
        }
    }

    /// The unbroken sequence of views that this one belongs to.
    pub fn lineage(&self) -> LineageId {
        self.id().lineage
    }

    /// 1 for a founding, and one more for each view after it.
    pub fn number(&self) -> u32 {
        self.id().number.0
    }

    /// The members, oldest first.
    pub fn members(&self) -> impl ExactSizeIterator<Item = &Member> + Clone {
        (0..self.len()).map(|index| self.member(Rank(index as u8)))
    }

    /// The members whose first view this is.
    pub fn joined(&self) -> impl Iterator<Item = &Member> + Clone {
        let has_joined = |index: usize| match &self.0 {
            Kind::Group(view) => view.decision.members[index].joined,
            Kind::Topic(_) => false,
            Kind::Journal(view) => view.joined[index],
        };
        self.members().enumerate().filter(move |&(index, _)| has_joined(index)).map(|(_, member)| member)
    }

    /// The members of the view before that are not in this one.
    pub fn left(&self) -> impl ExactSizeIterator<Item = &Member> + Clone {
        let left = self.decision().map(|decision| &decision.left).or(self.journal().map(|view| &view.left));
        left.map_or(&[][..], Vec::as_slice).iter()
    }

    /// This node's member, or what it is known by as a client or listener.
    pub fn me(&self) -> &Member {
        match &self.0 {
            Kind::Group(view) => view.me(),
            Kind::Topic(publishers) => &publishers.members[0],
            Kind::Journal(view) => &view.me,
        }
    }

    /// This node's index in [`members`](Self::members), or their number if it is not one of them.
    pub fn rank(&self) -> usize {
        match &self.0 {
            Kind::Group(GroupView { place: Place::Member(rank), .. }) => rank.index(),
            Kind::Group(_) => self.len(),
            Kind::Topic(_) => 0,
            Kind::Journal(view) => view.rank,
        }
    }

    /// The fewest members with the group's state that failures may leave: below it, the group blocks.
    /// A delivered `Safe` message survives unless that many, or all that have the state, lose their memory.
    /// In a journaled group it is a majority of the voters.
    pub fn floor(&self) -> usize {
        let majority = self.journal().map_or(0, |view| view.voters.len() / 2 + 1);
        self.decision().map_or(majority, |decision| decision.sizing.floor.into())
    }

    /// Whether this view starts a lineage that may lack `Safe` messages which other members have delivered.
    pub fn history_may_be_lost(&self) -> bool {
        self.decision().is_some_and(|decision| decision.history_may_be_lost)
            || self.journal().is_some_and(|view| view.is_forced)
    }

    /// In a journaled group, the index of the entry that this view is.
    pub fn index(&self) -> Option<u64> {
        self.journal().map(|view| view.index)
    }

    /// In a journaled group, the member that leads.
    pub fn leader(&self) -> Option<&Member> {
        self.journal().and_then(|view| view.members.get(view.leader))
    }

    /// In a journaled group, the names of the voters, whether or not they are among the members just now.
    pub fn voters(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.journal().map_or(&[][..], |view| &view.voters).iter().map(|name| &**name)
    }

    /// In a journaled group, the index of the last entry in the state that [follows](Self::state_follows).
    pub fn state_index(&self) -> Option<u64> {
        self.journal()?.state_index
    }

    /// Whether this node has just joined, and the group's state comes next.
    /// If it has just joined and none follows, it is a founder and starts from its own.
    pub fn state_follows(&self) -> bool {
        let Kind::Group(view) = &self.0 else { return self.state_index().is_some() };
        match view.place {
            Place::Member(rank) => {
                let me = &view.decision.members[rank];
                me.joined && me.donor.is_some()
            }
            Place::Outside { state_follows, .. } => state_follows,
        }
    }
}

impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "view {} of {}: {}", self.number(), self.group(), names(self.members()))
    }
}

pub(super) fn names<'a>(members: impl IntoIterator<Item = &'a Member>) -> String {
    members.into_iter().map(Member::name).collect::<Vec<_>>().join(", ")
}
