//! What a member in a view does at each tick.

use super::{Decided, ViewState};
use crate::protocol::channel::Channel;
use crate::protocol::context::Context;
use crate::protocol::membership::contacts::Contacts;
use crate::protocol::report::Reason;
use crate::protocol::settings::{TICKS_TO_LEAVE, TICKS_TO_SUSPECT};
use crate::protocol::time::Time;
use vcast_wire::ids::{Position, Ranks};

/// Ticks between beacons, and between the pings that keep round trips and sizes up to date.
const SLOW_TICKS: u32 = 8;
/// A member is idle once its logs have been still for this many ticks. It then probes no sizes, and sends
/// beacons and pings four times less often.
const IDLE_TICKS: u32 = 40;
/// Its rings give their memory back after this many.
const TRIM_TICKS: u32 = 128;
/// In a view of more members than this, each pings and probes as seldom as an idle one.
const SELDOM_PROBED_VIEW: usize = 16;
/// The most doubtful paths that are probed in one tick.
const MAX_PROBED: usize = 16;

impl ViewState {
    pub fn tick(&mut self, now: Time, cx: &mut Context, contacts: &mut Contacts, paused: bool) {
        self.lasting.ticks = self.lasting.ticks.wrapping_add(1);
        self.lasting.awaiting = self.lasting.awaiting.saturating_sub(1);
        self.watch_stillness();
        let ticks = self.lasting.ticks;
        let slow = ticks.is_multiple_of(if self.is_idle() { 4 * SLOW_TICKS } else { SLOW_TICKS });
        self.pings = self.pings | self.detector.tick(paused, self.streams.token_holder());
        self.tick_heartbeat();
        self.excuse_relayed_peers();
        self.paths.tick(|peer| self.detector.heartbeat_of(peer));
        self.streams.tick();
        self.tick_traffic(now, cx, slow);
        self.informed.clear();
        self.tick_moves(cx, contacts);
        let absent = if self.detector.is_blocked() { self.detector.silent } else { Ranks::NONE };
        contacts.restarts.absent = absent.iter().map(|peer| self.view.members[peer].profile.clone()).collect();
        cx.rings.tick(self.streams.is_wedged(), |joiner| self.view.rank_of(joiner).is_some());
        let probes_seldom = self.view.members.len() > SELDOM_PROBED_VIEW;
        self.plan_size_probes(slow && (!probes_seldom || ticks.is_multiple_of(4 * SLOW_TICKS)));
        if slow && self.detector.coordinator() == self.me {
            contacts.beacon(self.running(cx), &self.view.members, self.detector.silent, &mut cx.endpoint, &cx.identity);
        }
        self.watch_application(cx);
        self.watch_progress(cx);
        self.tick_flush();
        self.review = true;
    }

    pub fn is_idle(&self) -> bool {
        self.still.ticks >= IDLE_TICKS
    }

    fn watch_stillness(&mut self) {
        let logs = &self.streams.logs;
        let sum = logs.iter().fold(0u64, |sum, log| sum.wrapping_add(log.received.0).wrapping_add(log.freed().0));
        self.still.tick(sum);
        if self.streams.is_wedged() || self.status.wants != 0 {
            self.still.ticks = 0;
        }
        if self.still.ticks == TRIM_TICKS {
            for log in logs {
                log.trim();
            }
            for channel in self.channels() {
                channel.trim();
            }
        }
    }

    pub(super) fn plan_size_probes(&mut self, take_turn: bool) {
        let peers = self.detector.trusted() - Ranks::of(self.me);
        if take_turn && let Some(peer) = peers.after(self.probed) {
            self.probed = peer;
            // An idle member only tests that unicast still works.
            if self.is_idle() {
                self.pings.set(peer, true);
            } else {
                self.size_probes.set(peer, true);
            }
        }
        // A peer that stops acknowledging, or that repairs do not reach, may have lost the ability to
        // take full datagrams or bursts.
        let unrepaired = self.repairs.take_unrepaired() & peers;
        for peer in unrepaired.iter() {
            self.paths.to[peer].bursts.suspect();
        }
        let unsure = peers.filter(|peer| self.paths.to[peer].is_unsure());
        let doubtful = unsure | unrepaired | self.thin_out_probes(self.streams.long_overdue() & peers);
        for peer in doubtful.iter().take(MAX_PROBED) {
            self.size_probes.set(peer, true);
        }
    }

    /// Gives up on a leave or a decision that gets nowhere.
    fn watch_progress(&mut self, cx: &Context) {
        let state = self.lasting.peers.donor().map_or(0, |channel| channel.state_progress().0 - Position(0));
        let state = state.wrapping_add(self.lasting.peers.channels.iter().map(Channel::state_given).sum());
        let lingers = self.lingers_as_donor(&cx.endpoint.settings);
        if let Some(exit) = &mut self.lasting.exit
            && exit.waited.tick((self.streams.own().received + state).0) > TICKS_TO_LEAVE
            && !lingers
        {
            self.quit = Some(exit.reason_to_give_up());
        }
        if let Some(Decided { decision, waited }) = &mut self.decided
            && waited.tick(self.streams.lacking(&decision.cut) as u64) > 2 * TICKS_TO_SUSPECT
        {
            self.quit = Some(Reason::Missed);
        }
    }
}
