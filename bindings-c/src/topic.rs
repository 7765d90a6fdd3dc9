//! `vcast_topic`. Its calls are a group's, in FIFO order.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use vcast::{Error, Node, Start, Topic};

use crate::batch::vcast_batch;
use crate::counters::{vcast_counter, vcast_group_counters};
use crate::error::{Result, vcast_result};
use crate::group::*;
use crate::node::vcast_node;
use crate::panic::{free, guard};
use crate::pointer::{self, required};
use crate::values::{unknown, vcast_bytes, vcast_order, vcast_ticket};

const FIFO: u32 = vcast_order::VCAST_ORDER_FIFO as u32;

/// Publishes to one topic. For one thread at a time.
///
/// A topic has no membership, and nothing waits for a subscriber. Each is handed a publisher's messages in order,
/// with a VCAST_EVENT_GAP in the place of any that it missed.
pub struct vcast_topic(vcast_group);

/// Where a subscriber starts in the messages of publishers that were there before it.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum vcast_start {
    /// With what they publish from now on.
    VCAST_START_LIVE = 0,
    /// With the oldest message that is still retained, at the publisher or at any subscriber.
    VCAST_START_HISTORY = 1,
}

#[inline(always)]
fn as_group(
    topic: Option<&mut vcast_topic>,
    call: impl FnOnce(Option<&mut vcast_group>) -> vcast_result,
) -> vcast_result {
    match required(topic, "topic") {
        Ok(topic) => call(Some(&mut topic.0)),
        Err(failure) => guard(|| Err(failure)),
    }
}

/// # Safety
/// `name` is NULL or a C string.
unsafe fn open(
    node: Option<&vcast_node>,
    name: *const c_char,
    topic: Option<&mut MaybeUninit<Box<vcast_topic>>>,
    how: impl FnOnce(&Node, &str) -> std::result::Result<Topic, Error>,
) -> Result {
    let (node, topic) = (vcast_node::get(node)?, required(topic, "topic")?);
    // SAFETY: the caller says so.
    let name = unsafe { pointer::text(name, "name") }?;
    topic.write(Box::new(vcast_topic(vcast_group::new(how(node, name)?.into_group()))));
    Ok(())
}

/// Opens a topic only to publish to it. The node is handed none of its messages.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_node_publish(
    node: Option<&vcast_node>,
    name: *const c_char,
    topic: Option<&mut MaybeUninit<Box<vcast_topic>>>,
) -> vcast_result {
    // SAFETY: the caller passes NULL or a C string.
    guard(|| unsafe { open(node, name, topic, Node::publish) })
}

/// Subscribes to a topic from a `vcast_start`. The handle can publish too, and the node is handed its own messages.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_node_subscribe(
    node: Option<&vcast_node>,
    name: *const c_char,
    start: u32,
    topic: Option<&mut MaybeUninit<Box<vcast_topic>>>,
) -> vcast_result {
    guard(|| {
        let starts = [(vcast_start::VCAST_START_LIVE, Start::Live), (vcast_start::VCAST_START_HISTORY, Start::History)];
        let known = starts.into_iter().find(|&(number, _)| number as u32 == start);
        let (_, start) = known.ok_or_else(|| unknown("vcast_start", start))?;
        // SAFETY: the caller passes NULL or a C string.
        unsafe { open(node, name, topic, |node, name| node.subscribe(name, start)) }
    })
}

/// Publishes a copy of a message, as vcast_group_send() does. The `topic_rate` setting is what it may wait for.
///
/// The ticket's sequence is the number by which a gap would name the message.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_topic_send(
    topic: Option<&mut vcast_topic>,
    data: *const c_void,
    len: usize,
    timeout_ns: i64,
    ticket: Option<&mut MaybeUninit<vcast_ticket>>,
) -> vcast_result {
    // SAFETY: the two have the same contract.
    as_group(topic, |group| unsafe { vcast_group_send(group, FIFO, data, len, timeout_ns, ticket) })
}

/// Like vcast_group_send_batch().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_topic_send_batch(
    topic: Option<&mut vcast_topic>,
    messages: *const vcast_bytes,
    count: usize,
    timeout_ns: i64,
    sent: Option<&mut MaybeUninit<usize>>,
    ticket: Option<&mut MaybeUninit<vcast_ticket>>,
) -> vcast_result {
    // SAFETY: the two have the same contract.
    as_group(topic, |group| unsafe { vcast_group_send_batch(group, FIFO, messages, count, timeout_ns, sent, ticket) })
}

/// Like vcast_group_claim(). The bytes are yours until vcast_topic_commit(), vcast_topic_abandon() or
/// vcast_topic_free().
#[unsafe(no_mangle)]
pub extern "C" fn vcast_topic_claim(
    topic: Option<&mut vcast_topic>,
    len: usize,
    timeout_ns: i64,
    data: Option<&mut MaybeUninit<*mut u8>>,
) -> vcast_result {
    as_group(topic, |group| vcast_group_claim(group, FIFO, len, timeout_ns, data))
}

/// Publishes the claimed message. `ticket` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_topic_commit(
    topic: Option<&mut vcast_topic>,
    ticket: Option<&mut MaybeUninit<vcast_ticket>>,
) -> vcast_result {
    as_group(topic, |group| vcast_group_commit(group, ticket))
}

/// Like vcast_group_claim_batch(). The room is yours until vcast_topic_commit_batch(), vcast_topic_abandon() or
/// vcast_topic_free().
#[unsafe(no_mangle)]
pub extern "C" fn vcast_topic_claim_batch(
    topic: Option<&mut vcast_topic>,
    len: usize,
    timeout_ns: i64,
    batch: Option<&mut MaybeUninit<vcast_batch>>,
) -> vcast_result {
    as_group(topic, |group| vcast_group_claim_batch(group, FIFO, len, timeout_ns, batch))
}

/// Like vcast_group_commit_batch().
#[unsafe(no_mangle)]
pub extern "C" fn vcast_topic_commit_batch(
    topic: Option<&mut vcast_topic>,
    batch: Option<&mut vcast_batch>,
    ticket: Option<&mut MaybeUninit<vcast_ticket>>,
) -> vcast_result {
    as_group(topic, |group| vcast_group_commit_batch(group, batch, ticket))
}

/// Ends the claim of a message or a batch, and publishes nothing.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_topic_abandon(topic: Option<&mut vcast_topic>) -> vcast_result {
    as_group(topic, |group| vcast_group_abandon(group))
}

/// Tells the size of the largest message: half of the `ring_size` setting.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_topic_max_message(
    topic: Option<&mut vcast_topic>,
    len: Option<&mut MaybeUninit<usize>>,
) -> vcast_result {
    as_group(topic, |group| vcast_group_max_message(group, len))
}

/// Like vcast_group_counters().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_topic_counters(
    topic: Option<&mut vcast_topic>,
    counters: *mut vcast_counter,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> vcast_result {
    // SAFETY: the two have the same contract.
    as_group(topic, |group| unsafe { vcast_group_counters(group, counters, capacity, count) })
}

/// Starts to leave. The messages sent so far go out, and the node stays a few rounds more to repair them.
/// VCAST_EVENT_LEFT is the topic's last event.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_topic_leave(topic: Option<&mut vcast_topic>) -> vcast_result {
    as_group(topic, |group| vcast_group_leave(group))
}

/// Frees the handle, and abandons any claim. The node stays in the topic.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_topic_free(topic: Option<Box<vcast_topic>>) {
    free(topic);
}
