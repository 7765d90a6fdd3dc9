//! Counters as names and values, so that new ones need no new ABI.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use vcast::NodeCounters;

use crate::error::{Result, vcast_result};
use crate::group::vcast_group;
use crate::node::vcast_node;
use crate::panic::guard;
use crate::pointer::{self, required};

/// A counter. Find one by its name, since later versions may add others anywhere. This struct never grows.
#[repr(C)]
pub struct vcast_counter {
    /// Its name, which ends in NUL.
    pub name: [c_char; 56],
    /// Its value.
    pub value: u64,
}

pub(crate) fn fill(
    room: &mut [MaybeUninit<vcast_counter>],
    count: Option<&mut MaybeUninit<usize>>,
    values: impl IntoIterator<Item = (&'static str, u64)>,
) -> Result {
    let count = required(count, "count")?.write(0);
    for (name, value) in values {
        if let Some(slot) = room.get_mut(*count) {
            let [letters @ .., _nul] = &mut slot.write(vcast_counter { name: [0; 56], value }).name;
            for (letter, byte) in letters.iter_mut().zip(name.bytes()) {
                *letter = byte as c_char;
            }
        }
        *count += 1;
    }
    Ok(())
}

/// Writes up to `capacity` of the group's counters at this node, and sets `*count` to how many exist.
///
/// `counters` may be NULL if `capacity` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_group_counters(
    group: Option<&mut vcast_group>,
    counters: *mut vcast_counter,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> vcast_result {
    guard(|| {
        // SAFETY: the caller passes NULL or room for `capacity` counters.
        let room = unsafe { pointer::room(counters, capacity, "counters") }?;
        fill(room, count, vcast_group::get(group)?.counters().iter())
    })
}

/// Like vcast_group_counters(), for the counters that belong to no group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_node_counters(
    node: Option<&vcast_node>,
    counters: *mut vcast_counter,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> vcast_result {
    guard(|| {
        let NodeCounters { cycles, sleeps, malformed, foreign, send_errors, .. } = vcast_node::get(node)?.counters();
        let values = [
            ("cycles", cycles),
            ("sleeps", sleeps),
            ("malformed", malformed),
            ("foreign", foreign),
            ("send_errors", send_errors),
        ];
        // SAFETY: the caller passes NULL or room for `capacity` counters.
        fill(unsafe { pointer::room(counters, capacity, "counters") }?, count, values)
    })
}
