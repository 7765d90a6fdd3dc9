//! The views of a journaled group, which are entries of its journal.

use std::sync::Arc;

use vcast_journal::summary::Summary;
use vcast_wire::control::{Member, new_member};
use vcast_wire::ids::{Incarnation, LineageId, ViewId, ViewNumber};

#[derive(Debug)]
pub struct JournalView {
    pub group: Arc<str>,
    pub id: ViewId,
    pub index: u64,
    pub members: Vec<Member>,
    /// Whether each member is new in it.
    pub joined: Vec<bool>,
    pub left: Vec<Member>,
    pub leader: usize,
    pub voters: Vec<Arc<str>>,
    pub me: Arc<Member>,
    /// This node's index among the members, or their number.
    pub rank: usize,
    /// The last entry in the state that follows, if one does.
    pub state_index: Option<u64>,
    /// Whether it starts a founding that an operator has forced.
    pub is_forced: bool,
}

impl JournalView {
    /// The latest view in `summary`.
    pub fn new(group: Arc<str>, summary: &Summary, me: Arc<Member>, state_index: Option<u64>, is_forced: bool) -> Self {
        let roster = &summary.roster;
        let member = |incarnation, name: &str| new_member(Incarnation(incarnation), name);
        Self {
            group,
            id: ViewId { lineage: LineageId(roster.founding.id), number: ViewNumber(roster.number) },
            index: summary.roster_index,
            members: roster.members.iter().map(|one| member(one.incarnation, &one.name)).collect(),
            joined: roster.members.iter().map(|one| one.joined).collect(),
            left: roster.left.iter().map(|(incarnation, name)| member(*incarnation, name)).collect(),
            leader: roster.leader.into(),
            voters: roster.founding.voters.iter().map(|voter| voter.name.clone()).collect(),
            rank: roster.rank_of(me.incarnation().0).unwrap_or(roster.members.len()),
            me,
            state_index,
            is_forced,
        }
    }
}
