//! `vcast_node`.

use std::ffi::{CString, c_char, c_int};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;

use vcast::{Builder, Founders, Join, Node};

use crate::config::vcast_config;
use crate::error::{Result, vcast_result};
use crate::events::vcast_events;
use crate::fork::Local;
use crate::group::vcast_group;
use crate::panic::{free, guard};
use crate::pointer::{self, c_string, required};
use crate::values::{timeout, unknown};

/// A process's presence on the network: the sockets and the engine. Any threads may share it.
pub struct vcast_node {
    node: Local<Node>,
    info: vcast_info,
    /// What `info` points to.
    _texts: [CString; 4],
}

/// Where a node's engine runs.
#[repr(C)]
pub enum vcast_mode {
    /// On a thread of its own.
    VCAST_MODE_THREAD = 0,
    /// On the thread that opens the node, inside its calls that receive, wait or poll. A message leaves at the next
    /// of those, and a thread that makes none for `failure_timeout` is taken for dead.
    VCAST_MODE_INLINE = 1,
}

/// How a node takes part in a group. Combine these with `|`.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum vcast_join_flag {
    /// Gets the group's state on joining, and gives it to later joiners.
    VCAST_JOIN_STATE = 1,
    /// Is handed views but no messages, not even its own.
    VCAST_JOIN_SEND_ONLY = 2,
    /// Goes on without a quorum; one side's history is discarded when the two meet. All members must agree on this.
    VCAST_JOIN_AVAILABLE = 4,
    /// Stays out of the node's causal domain: its messages neither wait for other groups nor make those wait.
    VCAST_JOIN_INDEPENDENT = 8,
}

/// What a node chose and was granted.
#[repr(C)]
pub struct vcast_info {
    /// Its name in views.
    pub name: *const c_char,
    /// The name of its network interface.
    pub interface: *const c_char,
    /// Where other nodes reach it by unicast, as ADDRESS:PORT.
    pub address: *const c_char,
    /// The transport in use, as the `transport` setting names it.
    pub transport: *const c_char,
    /// The receive buffer that the kernel granted, in bytes.
    pub socket_buffer: usize,
    /// The largest datagram that its interface takes.
    pub max_datagram: usize,
    /// Whether it uses multicast.
    pub multicast: bool,
}

impl vcast_node {
    fn new(node: Node) -> Self {
        let from = node.info();
        let texts = [c_string(&from.name), c_string(&from.interface), c_string(from.address), c_string(from.transport)];
        let [name, interface, address, transport] = texts.each_ref().map(|text| text.as_ptr());
        let vcast::NodeInfo { socket_buffer, max_datagram, multicast, .. } = *from;
        let info = vcast_info { name, interface, address, transport, socket_buffer, max_datagram, multicast };
        Self { node: Local::new(node), info, _texts: texts }
    }

    pub(crate) fn get(handle: Option<&Self>) -> Result<&Node> {
        required(handle, "node")?.node.get()
    }
}

/// Starts a node in a `vcast_mode`, and gives the queue of its events.
///
/// It runs until vcast_node_close(), or until it and all handles that came from it have been freed, in any order.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_node_open(
    config: Option<&vcast_config>,
    mode: u32,
    node: Option<&mut MaybeUninit<Box<vcast_node>>>,
    events: Option<&mut MaybeUninit<Box<vcast_events>>>,
) -> vcast_result {
    guard(|| {
        let (node, events) = (required(node, "node")?, required(events, "events")?);
        let builder = Builder::from(required(config, "config")?.0.clone());
        let opened = match mode {
            _ if mode == vcast_mode::VCAST_MODE_THREAD as u32 => builder.spawn()?,
            _ if mode == vcast_mode::VCAST_MODE_INLINE as u32 => builder.inline()?,
            _ => return Err(unknown("vcast_mode", mode)),
        };
        node.write(Box::new(vcast_node::new(opened.0)));
        events.write(Box::new(vcast_events::new(opened.1)));
        Ok(())
    })
}

pub(crate) fn join(founders: u32, flags: u32) -> Result<Join> {
    use vcast_join_flag::*;
    let options = [
        (VCAST_JOIN_STATE, Join::with_state as fn(Join) -> Join),
        (VCAST_JOIN_SEND_ONLY, Join::send_only),
        (VCAST_JOIN_AVAILABLE, Join::available),
        (VCAST_JOIN_INDEPENDENT, Join::independent),
    ];
    let (mut join, mut rest) = (Founders(founders as usize).into(), flags);
    for (flag, apply) in options.into_iter().filter(|&(flag, _)| flags & flag as u32 != 0) {
        (join, rest) = (apply(join), rest - flag as u32);
    }
    if rest == 0 { Ok(join) } else { Err(unknown("vcast_join_flag", rest)) }
}

/// Starts to join or found a group, and returns at once. Messages sent before its first view wait for that.
///
/// `founders` is how many processes must meet before they found a group that does not exist yet: give its full
/// size, or 1 to say "create it". `flags` is 0, or `vcast_join_flag`s.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_node_join(
    node: Option<&vcast_node>,
    name: *const c_char,
    founders: u32,
    flags: u32,
    group: Option<&mut MaybeUninit<Box<vcast_group>>>,
) -> vcast_result {
    guard(|| {
        let (node, group) = (vcast_node::get(node)?, required(group, "group")?);
        // SAFETY: the caller passes NULL or a C string.
        let name = unsafe { pointer::text(name, "name") }?;
        group.write(Box::new(vcast_group::new(node.join(name, join(founders, flags)?)?)));
        Ok(())
    })
}

/// Runs one duty cycle of an inline node, on its own thread, pausing for at most the time-out if it is idle.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_node_poll(node: Option<&vcast_node>, timeout_ns: i64) -> vcast_result {
    guard(|| Ok(vcast_node::get(node)?.poll(timeout(timeout_ns))?))
}

/// Lets an event loop wait for room or for stability. It gives an eventfd, and has it written once: when room is next
/// made or a message becomes stable, or as soon as the node has stopped.
///
/// Call this, try again with a time-out of 0, and then wait until the descriptor is readable. Read it to clear it.
/// It is always the same one, and belongs to the node: never close it.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_node_watch(node: Option<&vcast_node>, fd: Option<&mut MaybeUninit<c_int>>) -> vcast_result {
    guard(|| {
        required(fd, "fd")?.write(vcast_node::get(node)?.watch()?.as_raw_fd());
        Ok(())
    })
}

/// Tells what the node chose and was granted. That is valid until the node is freed.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_node_info(
    node: Option<&vcast_node>,
    info: Option<&mut MaybeUninit<*const vcast_info>>,
) -> vcast_result {
    guard(|| {
        required(info, "info")?.write(&required(node, "node")?.info);
        Ok(())
    })
}

/// Leaves every group, after the messages sent so far, and stops the engine.
///
/// It waits for a group's first view if messages wait for that, for a claim that is open, and then for the group to
/// confirm the leave, each for up to four times `failure_timeout` without progress. It gives VCAST_ERROR_IN_DOUBT if a
/// message or request may not have reached its group, unless an event has said so before. The node is closed either way.
///
/// Calls that wait in other threads end. The events up to then can still be read, and all handles must still be freed.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_node_close(node: Option<&vcast_node>) -> vcast_result {
    guard(|| Ok(vcast_node::get(node)?.try_close()?))
}

/// Frees the handle. Freeing the last of a node's handles closes it, and can only log a failure of that.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_node_free(node: Option<Box<vcast_node>>) {
    free(node);
}
