//! How a layer above the journal takes part in a member's cycle.

use vcast_journal::summary::Summary;
use vcast_wire::ids::ViewId;

use super::leader::Leader;
use super::local::{LocalJournal, NewRecord};
use crate::protocol::app::AppPort;
use crate::protocol::endpoint::Endpoint;
use crate::protocol::link::{Outlet, Source};
use crate::protocol::status::GroupStatus;
use crate::protocol::time::Time;

/// Runs on the engine's thread, beside a member whose application is handed whole records.
pub trait Extension: Send {
    /// Takes in a datagram from a process that is neither a member nor a listener. `label` is what that names in place
    /// of a view. Returns whether it carried a log's bytes.
    fn receive(&mut self, now: Time, label: ViewId, source: &Source, body: &[u8], endpoint: &mut Endpoint) -> bool;

    fn advance(&mut self, now: Time, journal: &mut Access<'_>, endpoint: &mut Endpoint, app: &mut AppPort);

    /// Returns whether it sent new bytes of a log.
    fn transmit(&mut self, now: Time, endpoint: &mut Endpoint, out: &mut dyn Outlet) -> bool;

    fn deadline(&self, now: Time) -> Time;

    fn on_port_closed(&mut self, _address: std::net::SocketAddr) {}

    fn show(&self, _now: Time, _status: &mut GroupStatus) {}
}

/// The journal, as an extension may use it.
pub struct Access<'a> {
    pub(super) journal: &'a mut LocalJournal,
    pub(super) leader: Option<&'a mut Leader>,
    /// Microseconds of the Unix epoch.
    pub(super) date: u64,
}

impl Access<'_> {
    /// The epoch in which this member leads, if it does. Nothing that it has appended in an epoch is ever taken back
    /// while that lasts.
    pub fn leads(&self) -> Option<u32> {
        self.leader.is_some().then(|| self.journal.epoch())
    }

    /// The journal at its end, which may not be committed.
    pub fn summary(&self) -> &Summary {
        &self.journal.summary
    }

    /// The most bytes of frames that a record should have, unless it has only one.
    pub fn run_limit(&self) -> usize {
        self.journal.sizes.run
    }

    /// Appends a record, unless this member does not lead or the journal has no room for it now. The extension is
    /// advanced again when there is more room.
    pub fn append(&mut self, record: NewRecord<'_>) -> bool {
        self.leader.as_mut().is_some_and(|leader| leader.is_open(self.journal))
            && self.journal.append(self.date, record)
    }

    /// Asks the voters to confirm this leader's epoch, and returns the number of that round.
    pub fn confirm(&mut self) -> Option<u64> {
        Some(self.leader.as_mut()?.start_round())
    }

    /// The latest round in this epoch that a majority has confirmed, or 0.
    pub fn confirmed(&self) -> u64 {
        self.leader.as_ref().map_or(0, |leader| leader.confirmed())
    }

    /// Whether this member leads, and has just learnt that it has no snapshot that a follower can use.
    pub fn take_lack_of_snapshot(&mut self) -> bool {
        self.leader.as_mut().is_some_and(|leader| std::mem::take(&mut leader.lacks_snapshot))
    }

    /// Has another voter take over, if this member leads and one is present. Nothing is appended meanwhile.
    pub fn hand_over(&mut self) {
        if let Some(leader) = &mut self.leader {
            leader.hand_over();
        }
    }
}
