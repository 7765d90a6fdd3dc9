//! `vcast_pending`.

use std::cell::Cell;
use std::mem::MaybeUninit;

use vcast::{Event, PendingAnswer};

use crate::error::vcast_result;
use crate::event::{Latest, vcast_event};
use crate::fork::Local;
use crate::panic::{free, guard};
use crate::pointer::required;
use crate::values::timeout;

/// The answer to a call of vcast_service_ask(), which may not have come yet. For one thread at a time.
pub struct vcast_pending(Local<Awaited>);

struct Awaited {
    answer: PendingAnswer,
    /// Holds the answer once it has come.
    latest: Option<Box<Latest>>,
}

thread_local! {
    /// What held the last answer that this thread has freed. The next is laid out in its memory.
    static SPARE: Cell<Option<Box<Latest>>> = const { Cell::new(None) };
}

impl Drop for Awaited {
    fn drop(&mut self) {
        if let Some(mut latest) = self.latest.take() {
            drop(latest.answer.take());
            // A thread that is exiting may have lost its spare.
            SPARE.try_with(|spare| spare.set(Some(latest))).ok();
        }
    }
}

impl vcast_pending {
    pub(crate) fn new(answer: PendingAnswer) -> Self {
        Self(Local::new(Awaited { answer, latest: None }))
    }
}

/// Gives the answer as a VCAST_EVENT_ANSWER, which is valid until `pending` is freed. It comes by the call's own
/// time-out. If it has not come within `timeout_ns`, this gives VCAST_ERROR_TIMED_OUT, and the call goes on.
///
/// A member must meanwhile read its events on another thread, if its own reply is among those that the call needs.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_pending_wait(
    pending: Option<&mut vcast_pending>,
    timeout_ns: i64,
    event: Option<&mut MaybeUninit<*const vcast_event>>,
) -> vcast_result {
    guard(|| {
        let (awaited, event) = (required(pending, "pending")?.0.get_mut()?, required(event, "event")?);
        let latest = match &mut awaited.latest {
            Some(latest) => latest,
            absent => {
                let answer = awaited.answer.wait_timeout(timeout(timeout_ns))?;
                let spare = SPARE.try_with(Cell::take).ok().flatten();
                let latest = absent.insert(spare.unwrap_or_else(|| Box::new(Latest::new())));
                latest.show(Event::Answer(answer));
                latest
            }
        };
        event.write(&latest.event);
        Ok(())
    })
}

/// Frees the handle. A call that is still open goes on, and only its answer is dropped.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_pending_free(pending: Option<Box<vcast_pending>>) {
    free(pending);
}
