//! Ends the logs of a view at a cut.

use vcast_wire::frame::{self, Kind};
use vcast_wire::ids::{Position, Rank, ViewNumber};

use super::{Cursor, Deliver, LiveLogs, Stable, Streams};
use crate::protocol::audit::{Mark, Rule, obey, reach};

impl Streams {
    /// Stops taking, scheduling and acknowledging until the next view. Returns how far each log is
    /// held, and the view in this member's last stamp.
    pub fn wedge(&mut self) -> (Vec<Position>, ViewNumber) {
        let seen = self.wedged.unwrap_or_else(|| self.take_whole_frames());
        (self.wedged, self.live) = (Some(seen), LiveLogs::all(self.acks.members()));
        if !self.laggards.lagging().is_empty() {
            reach(Mark::LaggardInFlush);
        }
        if !obey(Rule::FenceHoldsInFlush) {
            self.logs[self.me].received = self.own().committed();
        }
        if obey(Rule::WedgeStopsAcks) {
            self.acks.freeze(&self.logs);
        }
        (self.logs.iter().map(|log| log.received).collect(), seen)
    }

    /// Takes this member's log up to the next frame boundary, and returns the view in its last stamp before that.
    fn take_whole_frames(&mut self) -> ViewNumber {
        let Cursor { scheduled: mut boundary, mut seen, .. } = self.cursors[self.me];
        let own = &mut self.logs[self.me];
        let mut rest = own.read_committed(boundary);
        while boundary < own.received
            && let Some((kind, body, after)) = frame::split(rest)
        {
            if kind == Kind::Stamp {
                seen = frame::read_stamp(body).map_or(seen, |(view, _)| view);
            }
            boundary += rest.len() - after.len();
            rest = after;
        }
        if obey(Rule::ReportWholeFrames) {
            own.received = boundary;
        }
        seen
    }

    /// Starts to fetch what is missing up to `cut`, each log from `source(log)`.
    pub fn pursue(&mut self, cut: &[Position], source: impl Fn(Rank) -> Rank) {
        for (log, &end) in Rank::all(self.logs.len()).zip(cut) {
            self.live.add(log);
            if self.writer_of(log) != self.me && self.logs[log].expect(end) && source(log) != self.me {
                self.logs[log].fetch.switch_to(source(log));
            }
        }
    }

    /// The bytes still missing up to `cut`, counted from the first gap of each log.
    pub fn lacking(&self, cut: &[Position]) -> usize {
        self.logs.iter().zip(cut).fold(0, |sum, (log, &end)| sum.saturating_add(end - log.received))
    }

    /// Whether `cut` can have been formed from this member's report. Any other would take back what has been
    /// scheduled, or end this member's log somewhere else than at the frame boundary that it reported.
    pub fn agrees_with(&self, cut: &[Position]) -> bool {
        let keeps_schedule = self.cursors.iter().zip(cut).all(|(cursor, &end)| cursor.scheduled <= end);
        (keeps_schedule && cut[self.me.index()] == self.own().received) || !obey(Rule::OwnFramesStayWhole)
    }

    /// Queues the rest of the view. Returns which of this member's messages are then stable.
    pub fn finish(&mut self, cut: &[Position], deliver: impl Deliver) -> Stable {
        self.scheduler().finish(cut);
        self.gate.note_stable(|_| true);
        self.deliver(deliver);
        self.gate.stable
    }

    pub fn discard_gated(&mut self) {
        self.gate.discard();
    }
}
