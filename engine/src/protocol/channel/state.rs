//! The engine's two ends of a state transfer on a channel. Each watches for a transfer that gets nowhere.

use std::sync::Arc;
use std::time::Duration;

use super::pipe::Outflow;
use crate::protocol::app::Transfer;
use crate::protocol::context::Context;
use crate::protocol::membership::stall::Stall;
use crate::protocol::report::Warning;
use crate::protocol::stream::Log;
use vcast_wire::control::Member;
use vcast_wire::frame::{self, Kind, PREFIX_LEN};

/// How many times a recipient's patience with its donors doubles.
const MAX_DOUBLINGS: u32 = 3;

/// The donor's end. Dropping it cancels the application's writer.
pub struct Giving {
    transfer: Arc<Transfer>,
    timeout: Duration,
    /// The application writes nothing, though the recipient has all that it wrote.
    silence: Stall,
    /// The recipient takes nothing, though state waits for it in the overflow.
    unread: Stall,
}

impl Giving {
    pub fn new(transfer: Arc<Transfer>, timeout: Duration) -> Self {
        Self { transfer, timeout, silence: Stall::default(), unread: Stall::default() }
    }

    /// Makes room for the writer. Returns whether the recipient has the last frame.
    pub fn advance(&mut self, cx: &mut Context, out: &mut Outflow, recipient: &Member) -> bool {
        cx.app.wakes.room |= out.acked > out.log.freed();
        out.log.release(out.acked);
        let (end, written) = (self.transfer.end(), self.transfer.written());
        if written > out.log.committed() {
            self.transfer.refill();
        }
        let congested = written > out.acked + cx.endpoint.settings.ring_size / 2;
        self.transfer.set_congested(congested);
        if !congested && self.transfer.take_owed_event() {
            cx.app.announce_writable();
        }
        let done = end.is_some() && out.acked == written;
        if done && end == Some(Kind::Abort) {
            cx.app.notices.warn(Warning::DonorGaveUp { donor: cx.endpoint.member(), joiner: recipient.clone() });
        }
        done
    }

    pub fn tick(&mut self, cx: &mut Context, out: &Outflow, recipient: &Member) {
        let (tick, written) = (cx.endpoint.settings.tick(), self.transfer.written());
        self.silence.tick(tick, self.transfer.end().is_none() && out.acked >= written, written.0);
        if self.silence.take_warning(self.timeout) {
            cx.app.notices.warn(Warning::SlowDonor { donor: cx.endpoint.member(), joiner: recipient.clone() });
        }
        self.unread.tick(tick, written > out.log.committed(), out.acked.0);
        self.transfer.tick();
    }

    /// Whether the recipient has long kept memory from the node's other transfers without reading.
    pub fn is_unread(&self) -> bool {
        self.unread.has_lasted(self.timeout)
    }
}

impl Drop for Giving {
    fn drop(&mut self) {
        self.transfer.cancel();
    }
}

/// The recipient's end.
pub struct Taking {
    /// The last frame of the state, once it has arrived. It is `Abort` too if the recipient has given up.
    pub end: Option<Kind>,
    timeout: Duration,
    patience: Duration,
    /// Nothing arrives, though the application has read all that has.
    pub starvation: Stall,
}

impl Taking {
    /// The group has `donors` members that could give the state.
    pub fn new(cx: &Context, timeout: Duration, donors: usize) -> Self {
        // If every donor has failed, the snapshot may simply take that long, so each round waits twice as long.
        let rounds = cx.identity.failed_transfers / donors.max(1) as u32;
        Self { end: None, timeout, patience: timeout * (1 << rounds.min(MAX_DOUBLINGS)), starvation: Stall::default() }
    }

    /// Looks for the last frame among those that have arrived.
    pub fn advance(&mut self, cx: &mut Context, log: &mut Log, donor: &Member) {
        while self.end.is_none()
            && let Some((kind, body, _)) = frame::split(log.unscheduled())
        {
            log.scheduled += PREFIX_LEN + body.len();
            match kind {
                Kind::Piece => continue,
                Kind::End => cx.identity.failed_transfers = 0,
                _ => cx.app.notices.warn(Warning::DonorGaveUp { donor: donor.clone(), joiner: cx.endpoint.member() }),
            }
            self.end = Some(kind);
        }
    }

    /// Whether the application has read all that has arrived, and there is more to come.
    pub fn is_starved(&self, log: &Log) -> bool {
        self.end.is_none() && log.consumed() >= log.scheduled
    }

    /// Returns whether to give up on the donor.
    pub fn tick(&mut self, cx: &mut Context, log: &Log, donor: &Member) -> bool {
        self.starvation.tick(cx.endpoint.settings.tick(), self.is_starved(log), log.received.0);
        if self.starvation.take_warning(self.timeout) {
            cx.app.notices.warn(Warning::SlowDonor { donor: donor.clone(), joiner: cx.endpoint.member() });
        }
        self.starvation.has_lasted(self.patience)
    }
}
