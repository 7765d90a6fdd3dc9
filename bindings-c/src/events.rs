//! `vcast_events`.

use std::ffi::{CString, c_char, c_int};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use vcast::{Batch, Error, Events};
use vcast_ringbuf::ParentOnly;

use crate::error::{Cause, Result, vcast_result};
use crate::event::{Latest, vcast_event};
use crate::fork::Local;
use crate::panic::{free, guard};
use crate::pointer::{c_string, required};
use crate::reasons::vcast_reason;
use crate::state::vcast_state_writer;
use crate::values::timeout;

/// The events of all of a node's groups, in one queue. For one thread at a time.
///
/// Messages stay in their rings until they are read, so an application that stops reading holds up the senders,
/// and in the end is excluded.
pub struct vcast_events(Local<Receiver>);

struct Receiver {
    latest: Latest,
    refusal: Option<(CString, vcast_reason)>,
    fd: Option<ParentOnly<OwnedFd>>,
    events: Events,
}

impl Receiver {
    fn receive(&mut self, timeout: Duration) -> Result {
        (self.latest.writer, self.refusal) = (None, None);
        if let Some(answer) = self.latest.answer.take() {
            self.events.recycle(answer);
        }
        loop {
            let shown = match self.events.recv_batch(timeout) {
                Ok(Some(Batch::Messages(run))) => self.latest.show_messages(run),
                Ok(Some(Batch::Event(event))) => self.latest.show(event),
                Ok(None) => return Err(Error::TimedOut.into()),
                Err(error) => {
                    if let Error::Refused { group, refusal } = &error {
                        self.latest.forget(group);
                        self.refusal = Some((c_string(group), refusal.into()));
                    }
                    return Err(error.into());
                }
            };
            if shown {
                return Ok(());
            }
        }
    }
}

impl vcast_events {
    pub(crate) fn new(events: Events) -> Self {
        Self(Local::new(Receiver { latest: Latest::new(), refusal: None, fd: None, events }))
    }

    fn get(handle: Option<&mut Self>) -> Result<&mut Receiver> {
        required(handle, "events")?.0.get_mut()
    }
}

/// Gives the next event or batch of messages, or VCAST_ERROR_TIMED_OUT if there is none within the time-out.
///
/// `*event` and all that it points to are read-only, and valid until the next call of this function, whatever that
/// returns, or until `events` is freed. Gives VCAST_ERROR_REFUSED if the node cannot be in one of its groups, and
/// VCAST_ERROR_CLOSED after the last event of a closed node.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_events_recv(
    events: Option<&mut vcast_events>,
    timeout_ns: i64,
    event: Option<&mut MaybeUninit<*const vcast_event>>,
) -> vcast_result {
    guard(|| {
        let (receiver, event) = (vcast_events::get(events)?, required(event, "event")?);
        receiver.receive(timeout(timeout_ns))?;
        event.write(&receiver.latest.event);
        Ok(())
    })
}

/// Gives a descriptor for poll() or epoll. It is readable until vcast_events_recv() with a time-out of 0 finds
/// nothing, and again when there may be an event.
///
/// It belongs to `events`: never read or close it. For an inline node, call this on the node's thread; the
/// descriptor then also covers the engine's sockets and timers.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_events_fd(
    events: Option<&mut vcast_events>,
    fd: Option<&mut MaybeUninit<c_int>>,
) -> vcast_result {
    guard(|| {
        let (receiver, fd) = (vcast_events::get(events)?, required(fd, "fd")?);
        let owned = match receiver.fd.take() {
            Some(owned) => owned,
            None => {
                let new = receiver.events.fd()?;
                ParentOnly::descriptor(|| Ok(new)).map_err(Error::from)?
            }
        };
        fd.write(receiver.fd.insert(owned).as_raw_fd());
        Ok(())
    })
}

/// Takes the writer of the VCAST_EVENT_STATE_REQUEST that was just received.
///
/// If it is not taken before the next vcast_events_recv(), the joiner is excluded and tries again.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_events_take_writer(
    events: Option<&mut vcast_events>,
    writer: Option<&mut MaybeUninit<Box<vcast_state_writer>>>,
) -> vcast_result {
    guard(|| {
        let (receiver, writer) = (vcast_events::get(events)?, required(writer, "writer")?);
        let missing = Cause::State("there is no writer; take it once, right after a state request is received");
        writer.write(Box::new(vcast_state_writer::new(receiver.latest.writer.take().ok_or(missing)?)));
        Ok(())
    })
}

/// After vcast_events_recv() gave VCAST_ERROR_REFUSED, tells of which group and why. `*group` lasts as an event does.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_events_refusal(
    events: Option<&mut vcast_events>,
    group: Option<&mut MaybeUninit<*const c_char>>,
    reason: Option<&mut MaybeUninit<vcast_reason>>,
) -> vcast_result {
    guard(|| {
        let (group, reason) = (required(group, "group")?, required(reason, "reason")?);
        let missing = Cause::State("there is no refusal; ask right after a receive gave VCAST_ERROR_REFUSED");
        let (name, why) = vcast_events::get(events)?.refusal.as_ref().ok_or(missing)?;
        group.write(name.as_ptr());
        reason.write(*why);
        Ok(())
    })
}

/// Frees the handle. If the node runs on, it leaves the groups in which it keeps state, serves or listens. In the
/// others its events are discarded, and an exclusion closes the group.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_events_free(events: Option<Box<vcast_events>>) {
    free(events);
}
