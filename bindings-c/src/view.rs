//! Views and members, laid out for C.

use std::ffi::{CString, c_char};
use std::ptr::null;

use vcast::{GroupId, Member, View};

use crate::pointer::{c_string, first};

/// One life of a named process in a group. This struct never grows.
#[repr(C)]
pub struct vcast_member {
    /// The name of the process. No two members of a view share one.
    pub name: *const c_char,
    /// Tells this life from earlier and later ones under the same name.
    pub incarnation: [u8; 16],
    /// Among a view's `members`, whether this is its first view. Elsewhere false.
    pub joined: bool,
}

/// A numbered list of members, on which all of them agree.
#[repr(C)]
pub struct vcast_view {
    /// The unbroken sequence of views that this one belongs to.
    pub lineage: u64,
    /// 1 for a founding, and one more for each view after it.
    pub number: u32,
    /// Whether this node has just joined, and the group's state comes next. A founder starts from its own.
    pub state_follows: bool,
    /// This node's index in `members`, or `member_count` at a client or listener.
    pub rank: usize,
    /// The members, oldest first.
    pub members: *const vcast_member,
    /// How many there are.
    pub member_count: usize,
    /// The members of the view before that are not in this one.
    pub left: *const vcast_member,
    /// How many there are.
    pub left_count: usize,
    /// The fewest members with the group's state that failures may leave: below it, the group blocks.
    pub floor: usize,
    /// Whether this view starts a lineage that may lack `Safe` messages which other members have delivered.
    pub history_may_be_lost: bool,
    /// In a journaled group, the index of the entry that this view is. Otherwise 0.
    pub index: u64,
    /// In a journaled group, the index of the last entry in the state that follows. Otherwise 0.
    pub state_index: u64,
    /// The leader's index in `members`, or `member_count` if there is none.
    pub leader_rank: usize,
    /// In a journaled group, the names of the voters, whether or not they are among the members just now.
    pub voters: *const *const c_char,
    /// How many there are.
    pub voter_count: usize,
}

/// An array of members, and the names that it points to.
#[derive(Default)]
pub(crate) struct Members {
    pub list: Vec<vcast_member>,
    /// The names, each with a NUL after it, and where each starts.
    names: Vec<u8>,
    starts: Vec<usize>,
}

impl Members {
    pub fn new<'a>(members: impl IntoIterator<Item = &'a Member>) -> Self {
        let mut new = Self::default();
        new.set(members);
        new
    }

    /// Like [`set`](Self::set), where the members are likely to be the same as before.
    #[inline]
    pub fn update<'a>(&mut self, members: impl Iterator<Item = &'a Member> + Clone) {
        let incarnations = members.clone().map(|member| member.incarnation().0);
        if !incarnations.eq(self.list.iter().map(|member| member.incarnation)) {
            self.set(members);
        }
    }

    /// Replaces the members, in the same memory if they fit.
    pub fn set<'a>(&mut self, members: impl IntoIterator<Item = &'a Member>) {
        self.list.clear();
        self.names.clear();
        self.starts.clear();
        for member in members {
            self.list.push(vcast_member { name: null(), incarnation: member.incarnation().0, joined: false });
            self.starts.push(self.names.len());
            self.names.extend_from_slice(member.name().as_bytes());
            self.names.push(0);
        }
        for (member, &start) in self.list.iter_mut().zip(&self.starts) {
            member.name = self.names[start..].as_ptr().cast();
        }
    }
}

/// A group's current view, converted once for all the messages that are delivered in it.
pub(crate) struct KeptView {
    pub group: CString,
    pub group_id: u64,
    pub view: vcast_view,
    pub members: Members,
    _left: Members,
    _voter_names: Vec<CString>,
    _voters: Vec<*const c_char>,
}

impl KeptView {
    pub fn new(from: &View) -> Self {
        let (mut members, left) = (Members::new(from.members()), Members::new(from.left()));
        for member in &mut members.list {
            member.joined = from.joined().any(|joiner| joiner.incarnation().0 == member.incarnation);
        }
        let voter_names: Vec<CString> = from.voters().map(c_string).collect();
        let voters: Vec<*const c_char> = voter_names.iter().map(|name| name.as_ptr()).collect();
        let leader = from.leader().map(|leader| leader.incarnation().0);
        let leader_rank = members.list.iter().position(|member| Some(member.incarnation) == leader);
        let view = vcast_view {
            lineage: from.lineage().0,
            number: from.number(),
            state_follows: from.state_follows(),
            rank: from.rank(),
            members: first(&members.list),
            member_count: members.list.len(),
            left: first(&left.list),
            left_count: left.list.len(),
            floor: from.floor(),
            history_may_be_lost: from.history_may_be_lost(),
            index: from.index().unwrap_or(0),
            state_index: from.state_index().unwrap_or(0),
            leader_rank: leader_rank.unwrap_or(members.list.len()),
            voters: first(&voters),
            voter_count: voters.len(),
        };
        let (group, group_id) = (c_string(from.group()), GroupId::of(from.group()).into());
        Self { group, group_id, view, members, _left: left, _voter_names: voter_names, _voters: voters }
    }

    pub fn is(&self, view: &View) -> bool {
        (self.view.lineage, self.view.number) == (view.lineage().0, view.number()) && self.is_of(view.group())
    }

    pub fn is_of(&self, group: &str) -> bool {
        self.group.as_bytes() == group.as_bytes()
    }
}
