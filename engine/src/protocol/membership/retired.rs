//! The bytes of a view that has ended, kept for members that have not finished it yet.

use std::sync::Arc;

use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::counters::Tally;
use crate::protocol::link::{Link, MIN_DATAGRAM, Outlet, Route, Splitter};
use crate::protocol::log::{Log, Repairs};
use crate::protocol::stream::Kept;
use vcast_wire::chunk::{Chunk, Pong, Tag};
use vcast_wire::control::Decision;
use vcast_wire::ids::{Incarnation, Rank, Ranks};

pub struct Retired {
    pub view: Arc<Decision>,
    logs: Vec<Kept>,
    repairs: Repairs,
    /// The members that are answered. Those that a refounding left behind are still in this view, and would count an
    /// answer towards a quorum that they do not have.
    served: Ranks,
}

impl Retired {
    /// `ending` is the decision that ended `view`.
    pub fn new(view: Arc<Decision>, logs: Vec<Kept>, ending: &Decision) -> Self {
        let served =
            if ending.refounds() && obey(Rule::RefoundersFallSilent) { ending.reporters } else { view.ranks() };
        Self { repairs: Repairs::new(view.members.len()), view, logs, served }
    }

    pub fn on_chunk(&mut self, sender: Incarnation, chunk: Chunk<'_>) {
        match (chunk, self.view.rank_of(sender).filter(|&peer| self.served.has(peer))) {
            (Chunk::Nak { log, ranges }, Some(peer)) => self.repairs.request(peer, log, ranges),
            (Chunk::Ping(time), Some(peer)) => self.repairs.ping(peer, time),
            _ => {}
        }
    }

    pub fn is_idle(&self) -> bool {
        self.repairs.owed.is_empty()
    }

    /// `current` has the logs of the view after this one.
    pub fn transmit(&mut self, link: &mut Link, tally: &Tally, out: &mut dyn Outlet, current: &[Log]) {
        let find = |log: Rank| match self.logs.get(log.index())? {
            Kept::Continues(rank) => current.get(rank.index()),
            Kept::Ended(log) => Some(&**log),
        };
        // Nothing is known of the paths here, so the datagrams are small and leave one at a time.
        let out = &mut Splitter { out, singly: true };
        for peer in self.repairs.owed.iter() {
            let route = Route::one(&self.view.members[peer].profile.address);
            link.burst(out, (self.view.id(), route, MIN_DATAGRAM), |burst| {
                let (bytes, ping) = self.repairs.serve(peer, burst, find);
                if bytes > 0 {
                    reach(Mark::ServedOldView);
                    tally.repair_bytes.add(bytes);
                }
                if let Some(ping) = ping {
                    burst.put(Tag::Pong, &Pong { ping: ping.into(), ..Pong::default() }, &[]);
                }
            });
        }
    }
}
