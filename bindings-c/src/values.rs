//! The small values that several objects take and give.

use std::time::Duration;

use vcast::{Order, Ticket};

use crate::error::{Cause, Failure, Result};
use crate::pointer;

/// The time-out that never runs out. Any negative one means the same.
pub const VCAST_FOREVER: i64 = -1;

#[inline]
pub(crate) fn timeout(nanoseconds: i64) -> Duration {
    if nanoseconds <= VCAST_FOREVER { Duration::MAX } else { Duration::from_nanos(nanoseconds as u64) }
}

/// How a message is ordered against the others. Each keeps the promises of those before it.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum vcast_order {
    /// After the sender's earlier messages.
    VCAST_ORDER_FIFO = 0,
    /// Also after everything that the sender had been handed.
    VCAST_ORDER_CAUSAL = 1,
    /// Also in one order at all members.
    VCAST_ORDER_TOTAL = 2,
    /// Also not before every member holds it, so that no survivor can miss it.
    VCAST_ORDER_SAFE = 3,
}

impl From<Order> for vcast_order {
    fn from(order: Order) -> Self {
        match order {
            Order::Fifo => Self::VCAST_ORDER_FIFO,
            Order::Causal => Self::VCAST_ORDER_CAUSAL,
            Order::Total => Self::VCAST_ORDER_TOTAL,
            Order::Safe => Self::VCAST_ORDER_SAFE,
        }
    }
}

/// Enums come in as numbers, because C may pass any, and a Rust enum must not hold just any.
#[inline]
pub(crate) fn order(number: u32) -> Result<Order> {
    Ok(match number {
        0 => Order::Fifo,
        1 => Order::Causal,
        2 => Order::Total,
        3 => Order::Safe,
        _ => return Err(unknown("vcast_order", number)),
    })
}

#[cold]
pub(crate) fn unknown(kind: &str, number: u32) -> Failure {
    Cause::Argument(format!("{number} is not a {kind}; use the constants in vcast.h")).into()
}

/// Bytes that belong to someone else. This struct never grows.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct vcast_bytes {
    /// The first byte, with no particular alignment.
    pub data: *const u8,
    /// How many there are.
    pub len: usize,
}

impl From<&[u8]> for vcast_bytes {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        Self { data: pointer::first(bytes), len: bytes.len() }
    }
}

impl vcast_bytes {
    /// Points at one part of a batch, which keeps its place in the batch's block even if it is empty.
    #[inline]
    pub(crate) fn in_block(part: &[u8]) -> Self {
        Self { data: part.as_ptr(), len: part.len() }
    }
}

/// Passes messages to `send`, each with how many came before it, until one fails. Returns how many did not, and fails
/// only for the first.
///
/// # Safety
/// `messages` is NULL or points to `count` items, each of which has NULL or `len` bytes.
#[inline(always)]
pub(crate) unsafe fn send_each(
    messages: *const vcast_bytes,
    count: usize,
    name: &'static str,
    mut send: impl FnMut(usize, &[u8]) -> Result,
) -> Result<usize> {
    // SAFETY: the caller vouches for the array.
    for (done, message) in unsafe { pointer::slice(messages, count, name) }?.iter().enumerate() {
        // SAFETY: the caller vouches for each item's bytes.
        match unsafe { pointer::slice(message.data, message.len, "a message's data") }
            .and_then(|bytes| send(done, bytes))
        {
            Ok(()) => {}
            Err(failure) if done == 0 => return Err(failure),
            Err(_) => return Ok(done),
        }
    }
    Ok(count)
}

/// Names a message that this node sent. Later messages have greater tickets. This struct never grows.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct vcast_ticket {
    /// Names the membership that sent it, from a join to a departure. Those of all groups in a process share one
    /// count, from 0.
    pub life: u32,
    /// The message's number in that life, from 1.
    pub sequence: u64,
}

impl From<Ticket> for vcast_ticket {
    #[inline]
    fn from(Ticket { life, sequence }: Ticket) -> Self {
        Self { life, sequence }
    }
}
