//! `vcast_session`.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use vcast::{Error, Pipeline};
use vcast_ringbuf::ParentOnly;

use crate::error::{Result, vcast_result};
use crate::fork::Local;
use crate::node::vcast_node;
use crate::output::{Outputs, vcast_output};
use crate::panic::{free, guard};
use crate::pointer::{self, offer, required};
use crate::values::{self, timeout, vcast_bytes};

/// A client's session with the replicas of a machine. For one thread at a time.
///
/// Each command is applied exactly once, in the order of sending, through any change of leader and any restart of the
/// replicas. The session retries by itself, and needs nobody to read the node's events.
pub struct vcast_session(Local<Client>);

struct Client {
    pipeline: Pipeline,
    outputs: Outputs,
    fd: Option<ParentOnly<OwnedFd>>,
}

#[inline]
fn client(handle: Option<&mut vcast_session>) -> Result<&mut Client> {
    required(handle, "session")?.0.get_mut()
}

impl Client {
    fn receive(&mut self, timeout: Duration) -> Result<&[vcast_output]> {
        self.outputs.clear();
        while self.outputs.is_empty() {
            self.outputs.add(self.pipeline.recv_timeout(timeout)?.ok_or(Error::TimedOut)?);
        }
        // The session's end is met again by the next call.
        while !self.outputs.is_full()
            && self.pipeline.has_received()
            && let Ok(Some(received)) = self.pipeline.try_recv()
        {
            self.outputs.add(received);
        }
        Ok(self.outputs.finish())
    }
}

/// Opens a session with the replicas of a group, and returns at once. Commands wait for a leader.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_node_session(
    node: Option<&vcast_node>,
    name: *const c_char,
    session: Option<&mut MaybeUninit<Box<vcast_session>>>,
) -> vcast_result {
    guard(|| {
        let (node, session) = (vcast_node::get(node)?, required(session, "session")?);
        // SAFETY: the caller passes NULL or a C string.
        let pipeline = node.pipeline(unsafe { pointer::text(name, "name") }?)?;
        session.write(Box::new(vcast_session(Local::new(Client { pipeline, outputs: Outputs::default(), fd: None }))));
        Ok(())
    })
}

/// Sends a command, and never waits. `number` may be NULL; it gets the command's number, which counts from 1.
///
/// It gives VCAST_ERROR_FULL if the commands that have no reply fill a ring: receive, and then try again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_session_send(
    session: Option<&mut vcast_session>,
    data: *const c_void,
    len: usize,
    number: Option<&mut MaybeUninit<u64>>,
) -> vcast_result {
    guard(|| {
        // SAFETY: the caller passes NULL or `len` bytes.
        offer(number, client(session)?.pipeline.send(unsafe { pointer::slice(data.cast(), len, "data") }?)?);
        Ok(())
    })
}

/// Sends the first `*sent` of `count` commands, and fails only for the first. `number` may be NULL; it gets that of
/// the last command sent, if `count` is not 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_session_send_batch(
    session: Option<&mut vcast_session>,
    commands: *const vcast_bytes,
    count: usize,
    sent: Option<&mut MaybeUninit<usize>>,
    mut number: Option<&mut MaybeUninit<u64>>,
) -> vcast_result {
    guard(|| {
        let (pipeline, sent) = (&mut client(session)?.pipeline, required(sent, "sent")?);
        let send = |_, bytes: &[u8]| {
            offer(number.as_deref_mut(), pipeline.send(bytes)?);
            Ok(())
        };
        // SAFETY: the caller passes NULL or `count` items, each with NULL or `len` bytes.
        sent.write(unsafe { values::send_each(commands, count, "commands", send) }?);
        Ok(())
    })
}

/// Like vcast_session_send(), for a question that changes nothing and is not written to the journal. Its answer
/// reflects every command whose reply had been given by now. Queries have numbers of their own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_session_query(
    session: Option<&mut vcast_session>,
    data: *const c_void,
    len: usize,
    number: Option<&mut MaybeUninit<u64>>,
) -> vcast_result {
    guard(|| {
        // SAFETY: the caller passes NULL or `len` bytes.
        offer(number, client(session)?.pipeline.query(unsafe { pointer::slice(data.cast(), len, "data") }?)?);
        Ok(())
    })
}

/// Subscribes to what the machine publishes. That is a command, whose reply is VCAST_OUTPUT_SUBSCRIBED.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_session_subscribe(
    session: Option<&mut vcast_session>,
    number: Option<&mut MaybeUninit<u64>>,
) -> vcast_result {
    guard(|| {
        offer(number, client(session)?.pipeline.subscribe()?);
        Ok(())
    })
}

/// Gives one or more outputs, or VCAST_ERROR_TIMED_OUT. They are valid until the next call of this function, or the
/// free. Their bytes follow each other in one block.
///
/// When the session ends, each open command and query gets its output. After those this gives VCAST_ERROR_CLOSED if
/// the session or its node was closed, and otherwise VCAST_ERROR_SESSION_ENDED.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_session_recv(
    session: Option<&mut vcast_session>,
    timeout_ns: i64,
    outputs: Option<&mut MaybeUninit<*const vcast_output>>,
    count: Option<&mut MaybeUninit<usize>>,
) -> vcast_result {
    guard(|| {
        let (outputs, count) = (required(outputs, "outputs")?, required(count, "count")?);
        let received = client(session)?.receive(timeout(timeout_ns))?;
        outputs.write(pointer::first(received));
        count.write(received.len());
        Ok(())
    })
}

/// Gives a descriptor for poll() or epoll. Once vcast_session_recv() has found nothing, it becomes readable when there
/// is more. It belongs to the session: never read or close it. For an inline node, wait on vcast_events_fd() too.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_session_fd(
    session: Option<&mut vcast_session>,
    fd: Option<&mut MaybeUninit<c_int>>,
) -> vcast_result {
    guard(|| {
        let (client, fd) = (client(session)?, required(fd, "fd")?);
        let owned = match client.fd.take() {
            Some(owned) => owned,
            None => {
                let new = client.pipeline.fd()?;
                ParentOnly::descriptor(|| Ok(new)).map_err(Error::from)?
            }
        };
        fd.write(client.fd.insert(owned).as_raw_fd());
        Ok(())
    })
}

/// Waits until the session is open, and gives the number that the machine knows it by. Commands need not wait for this.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_session_wait_open(
    session: Option<&mut vcast_session>,
    timeout_ns: i64,
    id: Option<&mut MaybeUninit<u64>>,
) -> vcast_result {
    guard(|| {
        offer(id, client(session)?.pipeline.wait_open(timeout(timeout_ns))?);
        Ok(())
    })
}

/// Starts to close the session, once the commands and queries so far have been answered. It gives up after four times
/// `failure_timeout` without progress. Go on receiving until that fails.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_session_leave(session: Option<&mut vcast_session>) -> vcast_result {
    guard(|| client(session).map(|client| client.pipeline.leave()))
}

/// Frees the handle. That closes the session, after the commands that were sent.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_session_free(session: Option<Box<vcast_session>>) {
    free(session);
}
