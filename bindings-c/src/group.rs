//! `vcast_group`.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use vcast::{BatchClaim, Claim, Error, Group, GroupId, Order, Ticket};

use crate::batch::vcast_batch;
use crate::error::{Cause, Result, vcast_result};
use crate::fork::Local;
use crate::panic::{free, guard};
use crate::pointer::{self, offer, required};
use crate::values::{self, timeout, vcast_bytes, vcast_ticket};

/// Sends to one group. For one thread at a time.
pub struct vcast_group(Local<Sender>);

/// A group and the claim that borrows it, since C keeps a claim from one call to the next.
struct Sender {
    /// A box, held as a pointer so that using the `Sender` does not invalidate the claim's borrow.
    group: NonNull<Group>,
    /// At most one of these two is present.
    claim: Option<Claim<'static>>,
    batch: Option<BatchClaim<'static>>,
}

impl Sender {
    /// The reference must be gone before the next call here, unless it is in a claim that `self` keeps.
    #[inline]
    fn lend(&mut self) -> Result<&'static mut Group> {
        if self.claim.is_some() || self.batch.is_some() {
            return Err(Cause::State("a claim is open; commit or abandon it first").into());
        }
        // SAFETY: the group lives until `self` is dropped, and without a claim nothing else refers to it.
        Ok(unsafe { self.group.as_mut() })
    }

    #[inline]
    fn take_claim(&mut self) -> Result<Claim<'_>> {
        match self.claim.take() {
            Some(claim) => Ok(claim),
            None if self.batch.is_some() => Err(Cause::State("a batch is open; call vcast_group_commit_batch").into()),
            None => Err(Cause::State("no claim is open; call vcast_group_claim first").into()),
        }
    }

    /// Makes a claim and keeps it.
    #[inline(always)]
    fn open(&mut self, order: Order, len: usize, timeout_ns: i64) -> Result<*mut u8> {
        let claim = claim(self.lend()?, order, len, timeout_ns)?;
        Ok(self.claim.insert(claim).as_mut_ptr())
    }

    /// Apart, because a claim that may wait passes through memory, and would take one that cannot with it.
    #[inline(never)]
    fn wait(&mut self, order: Order, len: usize, timeout_ns: i64) -> Result<*mut u8> {
        self.open(order, len, timeout_ns)
    }

    /// Claims room for a batch, and keeps the claim.
    fn open_batch(&mut self, order: Order, len: usize, timeout_ns: i64) -> Result<&mut BatchClaim<'static>> {
        let group = self.lend()?;
        let batch = if timeout_ns == 0 {
            group.claim_batch(order, len)
        } else {
            group.claim_batch_wait(order, len, timeout(timeout_ns))
        };
        Ok(self.batch.insert(batch?))
    }

    /// Sends the batch that is open, if any, and offers the ticket of its last message.
    fn commit_batch(&mut self, ticket: Option<&mut MaybeUninit<vcast_ticket>>) {
        if let Some(last) = self.batch.take().and_then(BatchClaim::commit) {
            offer(ticket, last.into());
        }
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        (self.claim, self.batch) = (None, None);
        // SAFETY: the pointer came from a box, and its only borrower is gone.
        drop(unsafe { Box::from_raw(self.group.as_ptr()) });
    }
}

impl vcast_group {
    pub(crate) fn new(group: Group) -> Self {
        Self(Local::new(Sender { group: Box::leak(Box::new(group)).into(), claim: None, batch: None }))
    }

    #[inline]
    pub(crate) fn get(handle: Option<&mut Self>) -> Result<&mut Group> {
        Self::sender(handle)?.lend()
    }

    #[inline]
    fn sender(handle: Option<&mut Self>) -> Result<&mut Sender> {
        required(handle, "group")?.0.get_mut()
    }
}

#[inline(always)]
fn claim(group: &mut Group, order: Order, len: usize, timeout_ns: i64) -> std::result::Result<Claim<'_>, Error> {
    if timeout_ns == 0 { group.claim(order, len) } else { group.claim_wait(order, len, timeout(timeout_ns)) }
}

/// Apart for the same reason as [`Sender::wait`].
#[inline(never)]
fn send_wait(group: &mut Group, order: Order, message: &[u8], timeout_ns: i64) -> Result<Ticket> {
    Ok(group.send_wait(order, message, timeout(timeout_ns))?)
}

/// Multicasts a copy of a message in a `vcast_order`. `ticket` may be NULL, and so may `data` if `len` is 0.
///
/// Gives VCAST_ERROR_FULL if there is no room within the time-out. Unread messages take up that room, so it also
/// gives that early while events are pending and no other thread is receiving: read events, and send again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_group_send(
    group: Option<&mut vcast_group>,
    order: u32,
    data: *const c_void,
    len: usize,
    timeout_ns: i64,
    ticket: Option<&mut MaybeUninit<vcast_ticket>>,
) -> vcast_result {
    guard(|| {
        // SAFETY: the caller passes NULL or `len` bytes.
        let message = unsafe { pointer::slice(data.cast(), len, "data") }?;
        let (group, order) = (vcast_group::get(group)?, values::order(order)?);
        let sent =
            if timeout_ns == 0 { group.send(order, message)? } else { send_wait(group, order, message, timeout_ns)? };
        offer(ticket, sent.into());
        Ok(())
    })
}

/// Sends the first `*sent` of `count` messages in one call, for languages in which calls are dear.
///
/// It waits and fails only for the first, as vcast_group_send() does, and stops before any other that cannot go at
/// once. `ticket` may be NULL; it gets that of the last message sent, if `count` is not 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_group_send_batch(
    group: Option<&mut vcast_group>,
    order: u32,
    messages: *const vcast_bytes,
    count: usize,
    timeout_ns: i64,
    sent: Option<&mut MaybeUninit<usize>>,
    mut ticket: Option<&mut MaybeUninit<vcast_ticket>>,
) -> vcast_result {
    guard(|| {
        let (sender, order, sent) = (vcast_group::sender(group)?, values::order(order)?, required(sent, "sent")?);
        sender.lend()?;
        let send_one = |done, bytes: &[u8]| {
            loop {
                if let Some(room) = sender.batch.as_mut().and_then(|batch| batch.push(bytes.len())) {
                    room.copy_from_slice(bytes);
                    return Ok(());
                }
                sender.commit_batch(ticket.as_deref_mut());
                sender.open_batch(order, bytes.len(), if done == 0 { timeout_ns } else { 0 })?;
            }
        };
        // SAFETY: the caller passes NULL or `count` items, each with NULL or `len` bytes.
        sent.write(unsafe { values::send_each(messages, count, "messages", send_one) }?);
        sender.commit_batch(ticket);
        Ok(())
    })
}

/// Reserves `len` bytes at `*data` to write a message in place. It waits and fails as vcast_group_send() does.
///
/// The bytes start out arbitrary and have no particular alignment. They are yours until vcast_group_commit(),
/// vcast_group_abandon() or vcast_group_free(); any other call on the group until then gives VCAST_ERROR_STATE.
/// For causal order, the message counts as sent now.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_group_claim(
    group: Option<&mut vcast_group>,
    order: u32,
    len: usize,
    timeout_ns: i64,
    data: Option<&mut MaybeUninit<*mut u8>>,
) -> vcast_result {
    guard(|| {
        let (sender, data) = (vcast_group::sender(group)?, required(data, "data")?);
        let order = values::order(order)?;
        data.write(if timeout_ns == 0 { sender.open(order, len, 0) } else { sender.wait(order, len, timeout_ns) }?);
        Ok(())
    })
}

/// Sends the claimed message. `ticket` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_group_commit(
    group: Option<&mut vcast_group>,
    ticket: Option<&mut MaybeUninit<vcast_ticket>>,
) -> vcast_result {
    guard(|| vcast_group::sender(group)?.take_claim().map(|claim| offer(ticket, claim.commit().into())))
}

/// Reserves room for many messages, which vcast_batch_push() adds without a call. This is the fastest way to send.
///
/// The room holds a first message of `len` bytes for sure, and up to 32 KiB of messages if that much is free. It waits
/// and fails as vcast_group_send() does. The room is yours until vcast_group_commit_batch(), vcast_group_abandon() or
/// vcast_group_free(); any other call on the group until then gives VCAST_ERROR_STATE. For causal order, the messages
/// count as sent now.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_group_claim_batch(
    group: Option<&mut vcast_group>,
    order: u32,
    len: usize,
    timeout_ns: i64,
    batch: Option<&mut MaybeUninit<vcast_batch>>,
) -> vcast_result {
    guard(|| {
        let (sender, batch) = (vcast_group::sender(group)?, required(batch, "batch")?);
        batch.write(vcast_batch::new(sender.open_batch(values::order(order)?, len, timeout_ns)?));
        Ok(())
    })
}

/// Sends the messages of the claimed batch. `ticket` may be NULL; it gets that of the last message, if there is one.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_group_commit_batch(
    group: Option<&mut vcast_group>,
    batch: Option<&mut vcast_batch>,
    ticket: Option<&mut MaybeUninit<vcast_ticket>>,
) -> vcast_result {
    guard(|| {
        let (sender, batch) = (vcast_group::sender(group)?, required(batch, "batch")?);
        let claim =
            sender.batch.as_mut().ok_or(Cause::State("no batch is open; call vcast_group_claim_batch first"))?;
        let closed = batch.close(claim);
        // After an error the claim has no messages, so this only ends it.
        sender.commit_batch(ticket);
        closed
    })
}

/// Ends the claim of a message or a batch, and sends nothing.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_group_abandon(group: Option<&mut vcast_group>) -> vcast_result {
    guard(|| {
        let sender = vcast_group::sender(group)?;
        if sender.batch.take().is_none() {
            drop(sender.take_claim()?);
        }
        Ok(())
    })
}

/// Tells the size of the largest message: half a ring.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_group_max_message(
    group: Option<&mut vcast_group>,
    len: Option<&mut MaybeUninit<usize>>,
) -> vcast_result {
    guard(|| {
        required(len, "len")?.write(vcast_group::get(group)?.max_message());
        Ok(())
    })
}

/// Gives the `group_id` of the events of the group or topic with this name. It is the same in every process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_group_id(name: *const c_char, id: Option<&mut MaybeUninit<u64>>) -> vcast_result {
    guard(|| {
        // SAFETY: the caller passes NULL or a C string.
        let name = unsafe { pointer::text(name, "name") }?;
        required(id, "id")?.write(GroupId::of(name).into());
        Ok(())
    })
}

/// Waits until a message is stable: every member holds it, so every member that goes on delivers it.
///
/// Gives VCAST_ERROR_TIMED_OUT if it is not yet, and VCAST_ERROR_IN_DOUBT if that can never be known. A ticket of
/// another handle gives VCAST_ERROR_ARGUMENT.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_group_wait_stable(
    group: Option<&mut vcast_group>,
    ticket: Option<&vcast_ticket>,
    timeout_ns: i64,
) -> vcast_result {
    guard(|| {
        let &vcast_ticket { life, sequence } = required(ticket, "ticket")?;
        Ok(vcast_group::get(group)?.wait_stable(Ticket { life, sequence }, timeout(timeout_ns))?)
    })
}

/// Starts to leave, after the messages sent so far. VCAST_EVENT_LEFT is the group's last event.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_group_leave(group: Option<&mut vcast_group>) -> vcast_result {
    guard(|| vcast_group::get(group).map(Group::leave))
}

/// Makes the members on this side of a lost quorum go on in a new lineage; VCAST_ERROR_STATE if none is lost.
///
/// Use it only if the others are gone for good. If they run on with a quorum, all that this side does from now on
/// is discarded when the two meet.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_group_force(group: Option<&mut vcast_group>) -> vcast_result {
    guard(|| Ok(vcast_group::get(group)?.force()?))
}

/// Frees the handle, and abandons any claim. The node stays in the group.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_group_free(group: Option<Box<vcast_group>>) {
    free(group);
}
