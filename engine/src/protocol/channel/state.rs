//! The engine's two ends of a state transfer on a channel. Each watches for a transfer that gets nowhere.

use std::sync::Arc;
use std::time::Duration;

use super::pipe::{ReceivingPipe, SendingPipe};
use crate::protocol::app::{AppPort, Transfer};
use crate::protocol::notice::Notices;
use crate::protocol::report::Warning;
use crate::protocol::time::Stall;
use vcast_wire::control::Member;
use vcast_wire::frame::Kind;

/// How many times a recipient's patience with its donors doubles.
const MAX_DOUBLINGS: u32 = 3;

/// The two processes of a transfer, which warnings name.
pub struct Ends {
    pub donor: Member,
    pub joiner: Member,
}

impl Ends {
    fn gave_up(&self) -> Warning {
        Warning::DonorGaveUp { donor: self.donor.clone(), joiner: self.joiner.clone() }
    }

    fn slow_donor(&self) -> Warning {
        Warning::SlowDonor { donor: self.donor.clone(), joiner: self.joiner.clone() }
    }
}

/// The donor's end. Dropping it cancels the application's writer.
pub struct Giving {
    ends: Ends,
    transfer: Arc<Transfer>,
    timeout: Duration,
    /// The application writes nothing, though the recipient has all that it wrote.
    silence: Stall,
    /// The recipient takes nothing, though state waits for it in the overflow.
    unread: Stall,
}

impl Giving {
    pub fn new(ends: Ends, transfer: Arc<Transfer>, timeout: Duration) -> Self {
        Self { ends, transfer, timeout, silence: Stall::default(), unread: Stall::default() }
    }

    /// Makes room for the writer. Returns whether the recipient has the last frame.
    pub fn advance(&mut self, pipe: &mut SendingPipe, ring_size: usize, app: &mut AppPort) -> bool {
        app.wakes.room |= pipe.acked() > pipe.log.freed();
        pipe.release();
        let (end, written) = (self.transfer.end(), self.transfer.written());
        if written > pipe.log.committed() {
            self.transfer.refill();
        }
        let congested = written > pipe.acked() + ring_size / 2;
        self.transfer.set_congested(congested);
        if !congested && self.transfer.take_owed_event() {
            app.announce_writable();
        }
        let done = end.is_some() && pipe.acked() == written;
        if done && end == Some(Kind::Abort) {
            app.notices.warn(self.ends.gave_up());
        }
        done
    }

    pub fn tick(&mut self, tick: Duration, pipe: &SendingPipe, notices: &mut Notices) {
        let written = self.transfer.written();
        self.silence.tick(tick, self.transfer.end().is_none() && pipe.acked() >= written, written.0);
        if self.silence.take_warning(self.timeout) {
            notices.warn(self.ends.slow_donor());
        }
        self.unread.tick(tick, written > pipe.log.committed(), pipe.acked().0);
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
    ends: Ends,
    /// The last frame of the state, once it has arrived. It is `Abort` too if the recipient has given up.
    pub end: Option<Kind>,
    timeout: Duration,
    patience: Duration,
    /// Nothing arrives, though the application has read all that has.
    pub starvation: Stall,
}

impl Taking {
    pub fn new(ends: Ends, timeout: Duration, failed_rounds: u32) -> Self {
        // If every donor has failed, the snapshot may simply take that long, so each round waits twice as long.
        let patience = timeout * (1 << failed_rounds.min(MAX_DOUBLINGS));
        Self { ends, end: None, timeout, patience, starvation: Stall::default() }
    }

    /// Looks for the last frame among those that have arrived.
    pub fn advance(&mut self, pipe: &mut ReceivingPipe, notices: &mut Notices) {
        while self.end.is_none()
            && let Some((kind, _)) = pipe.take_frame()
        {
            match kind {
                Kind::Piece | Kind::Unknown => continue,
                Kind::End => {}
                _ => notices.warn(self.ends.gave_up()),
            }
            self.end = Some(kind);
        }
    }

    /// Whether the application has read all that has arrived, and there is more to come.
    pub fn is_starved(&self, pipe: &ReceivingPipe) -> bool {
        self.end.is_none() && pipe.log.consumed() >= pipe.taken
    }

    /// Returns whether to give up on the donor.
    pub fn tick(&mut self, tick: Duration, pipe: &ReceivingPipe, notices: &mut Notices) -> bool {
        // Bytes that wait for their repair have been written, so that wait is the path's fault and not the donor's.
        let is_silent = self.is_starved(pipe) && pipe.log.fetch.gaps.is_empty();
        self.starvation.tick(tick, is_silent, pipe.log.received.0);
        if self.starvation.take_warning(self.timeout) {
            notices.warn(self.ends.slow_donor());
        }
        self.starvation.has_lasted(self.patience)
    }
}
