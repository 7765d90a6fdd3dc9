//! `vcast_membership`: a group as it is seen from outside, and evictions.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;

use vcast::{MemberInfo, Membership};

use crate::error::vcast_result;
use crate::node::vcast_node;
use crate::panic::{free, guard};
use crate::pointer::{self, c_string, required};
use crate::values::timeout;

/// A group's latest view and the condition of its members.
pub struct vcast_membership {
    info: vcast_membership_info,
    /// What `info` points to.
    _pointers: Vec<*const vcast_member_info>,
    _members: Vec<vcast_member_info>,
    _texts: Vec<CString>,
}

/// What a `vcast_membership` says.
#[repr(C)]
pub struct vcast_membership_info {
    /// The unbroken sequence of views that this one belongs to.
    pub lineage: u64,
    /// The view's number.
    pub number: u32,
    /// Whether the group has a quorum. If it has none, this is what one of its blocked members knows.
    pub has_quorum: bool,
    /// The fewest members with the state that failures and evictions may leave.
    pub floor: usize,
    /// A pointer to each member, oldest first.
    pub members: *const *const vcast_member_info,
    /// How many there are.
    pub member_count: usize,
}

/// The condition of one member, as of its latest heartbeat.
#[repr(C)]
pub struct vcast_member_info {
    /// The name of the process.
    pub name: *const c_char,
    /// Tells this life from earlier and later ones under the same name.
    pub incarnation: [u8; 16],
    /// Where unicast reaches it, as ADDRESS:PORT.
    pub address: *const c_char,
    /// The release of vcast that it runs, or NULL if its engine did not answer this node.
    pub version: *const c_char,
    /// The bytes of messages that wait for its application.
    pub unread_bytes: u64,
    /// For how many nanoseconds its application has read none of them.
    pub stuck_ns: u64,
    /// In a journaled group, by how many entries it is behind the leader. Otherwise -1.
    pub lag: i64,
    /// In a journaled group, 1 if it votes and 0 if it does not. Otherwise -1.
    pub voter: i32,
    /// Whether it and the member that gave the list hear each other.
    pub reachable: bool,
    /// Whether it has the group's state. In a group that keeps none, no member has.
    pub has_state: bool,
    /// Whether it is still receiving that state.
    pub syncing: bool,
    /// Whether it orders the group's total and safe messages.
    pub holds_token: bool,
    /// Whether senders wait for its application.
    pub holds_back: bool,
    /// Whether it is the leader of a journal.
    pub leader: bool,
}

impl vcast_membership {
    fn new(from: &Membership) -> Self {
        let mut texts = Vec::new();
        let members: Vec<_> = from.members.iter().map(|member| vcast_member_info::new(member, &mut texts)).collect();
        let pointers: Vec<_> = members.iter().map(std::ptr::from_ref).collect();
        let info = vcast_membership_info {
            lineage: from.lineage.0,
            number: from.number,
            has_quorum: from.has_quorum,
            floor: from.floor,
            members: pointer::first(&pointers),
            member_count: pointers.len(),
        };
        Self { info, _pointers: pointers, _members: members, _texts: texts }
    }
}

impl vcast_member_info {
    /// The strings that the result points to are added to `texts`.
    fn new(from: &MemberInfo, texts: &mut Vec<CString>) -> Self {
        let mut keep = |text: &str| {
            texts.push(c_string(text));
            texts[texts.len() - 1].as_ptr()
        };
        Self {
            name: keep(from.member.name()),
            incarnation: from.member.incarnation().0,
            address: keep(&from.address.to_string()),
            version: from.version.as_deref().map_or(std::ptr::null(), keep),
            unread_bytes: from.unread_bytes,
            stuck_ns: from.stuck_for.as_nanos() as u64,
            lag: from.lag.map_or(-1, |lag| i64::try_from(lag).unwrap_or(i64::MAX)),
            voter: from.voter.map_or(-1, i32::from),
            reachable: from.reachable,
            has_state: from.has_state,
            syncing: from.syncing,
            holds_token: from.holds_token,
            holds_back: from.holds_back,
            leader: from.leader,
        }
    }
}

/// Asks a group for its members and their condition, without joining it. The node may be a member too.
///
/// It takes a few round trips, or 600 ms if a member does not answer. It gives VCAST_ERROR_TIMED_OUT if none does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_node_members(
    node: Option<&vcast_node>,
    group: *const c_char,
    timeout_ns: i64,
    membership: Option<&mut MaybeUninit<Box<vcast_membership>>>,
) -> vcast_result {
    guard(|| {
        let (node, membership) = (vcast_node::get(node)?, required(membership, "membership")?);
        // SAFETY: the caller passes NULL or a C string.
        let group = unsafe { pointer::text(group, "group") }?;
        membership.write(Box::new(vcast_membership::new(&node.members(group, timeout(timeout_ns))?)));
        Ok(())
    })
}

/// Tells what the group answered. That is valid until the membership is freed.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_membership_get(
    membership: Option<&vcast_membership>,
    info: Option<&mut MaybeUninit<*const vcast_membership_info>>,
) -> vcast_result {
    guard(|| {
        required(info, "info")?.write(&required(membership, "membership")?.info);
        Ok(())
    })
}

/// Frees the handle.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_membership_free(membership: Option<Box<vcast_membership>>) {
    free(membership);
}

/// Has a group go on without the member that is called `name`, and waits for that view.
///
/// The member is handed VCAST_EVENT_EXCLUDED, and then VCAST_EVENT_LEFT with VCAST_REASON_EVICTED. It does not join
/// again by itself. This gives VCAST_ERROR_ARGUMENT if there is no such member, and VCAST_ERROR_STATE if the group
/// would be left without a quorum or below its floor. After VCAST_ERROR_TIMED_OUT the eviction may still happen.
/// A journal's member is handed only VCAST_EVENT_LEFT, and a replica's run gives VCAST_ERROR_HALTED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_node_evict(
    node: Option<&vcast_node>,
    group: *const c_char,
    name: *const c_char,
    timeout_ns: i64,
) -> vcast_result {
    guard(|| {
        let node = vcast_node::get(node)?;
        // SAFETY: the caller passes NULL or C strings.
        let (group, name) = unsafe { (pointer::text(group, "group")?, pointer::text(name, "name")?) };
        Ok(node.evict(group, name, timeout(timeout_ns))?)
    })
}
