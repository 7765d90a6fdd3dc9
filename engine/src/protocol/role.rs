//! What a node's engine needs of whatever sits in one of its slots.

use std::any::Any;
use std::net::SocketAddr;
use std::sync::Arc;

use super::app::{AppPort, Cause, Shared, Wakes};
use super::audit::{Mark, Rule, obey, reach};
use super::endpoint::Endpoint;
use super::link::{Datagram, Outlet};
use super::notice::Notice;
use super::seeds::Seeds;
use super::settings::Settings;
use super::status::GroupStatus;
use super::time::Time;
use vcast_wire::key::Keyring;

/// A state machine. It is given datagrams and the time, and asked for bursts, notices and its next deadline.
///
/// It runs when a datagram arrives for it, at its deadline, and while the application keeps it
/// [active](super::app::Shared::activity).
pub trait Role: Any + Send {
    /// Its side towards the network, and its side towards the application.
    fn parts(&self) -> (&Endpoint, &AppPort);

    fn parts_mut(&mut self) -> (&mut Endpoint, &mut AppPort);

    fn settings(&self) -> &Settings {
        &self.parts().0.settings
    }

    fn app(&self) -> &AppPort {
        self.parts().1
    }

    fn shared(&self) -> &Arc<Shared> {
        &self.app().shared
    }

    /// Gives the addresses at which to look for others. Until they are complete, there may be more.
    fn set_seeds(&mut self, seeds: Seeds);

    fn set_keys(&mut self, keys: &Keyring) {
        self.parts_mut().0.link.set_keys(keys);
    }

    /// Follows a change of the address in its settings.
    fn on_address_changed(&mut self) {}

    /// Takes in one datagram, which is decrypted in place. Returns whether it carried a log's bytes.
    fn receive(&mut self, now: Time, address: &SocketAddr, multicast: bool, datagram: Datagram<'_>) -> bool;

    /// Whether `quote`, from an ICMP error, is the start of a datagram that this role lately sent to `to`.
    fn take_sent(&mut self, to: SocketAddr, quote: &[u8]) -> bool {
        self.parts_mut().0.link.sent.take(to, quote) || !obey(Rule::IcmpQuotesSent)
    }

    /// Takes in an ICMP "port unreachable" whose quote has been checked.
    fn on_port_closed(&mut self, address: SocketAddr);

    /// Runs timers, takes up what the application sent, and queues what can be delivered.
    fn advance(&mut self, now: Time);

    /// Sends what is due. Returns whether that included new bytes of a log that it writes, so that an answer may follow soon.
    fn transmit(&mut self, now: Time, out: &mut dyn Outlet) -> bool;

    /// When [`advance`](Self::advance) and [`transmit`](Self::transmit) are next needed.
    fn deadline(&self, now: Time) -> Time;

    /// Takes a notice for the node's event queue.
    fn pop_notice(&mut self) -> Option<Notice> {
        self.parts_mut().1.notices.pop()
    }

    fn has_notices(&self) -> bool {
        !self.app().notices.is_empty()
    }

    fn take_wakes(&mut self) -> Wakes {
        std::mem::take(&mut self.parts_mut().1.wakes)
    }

    /// Leaves after the messages sent so far. The application must send no more.
    fn leave(&mut self);

    /// Leaves because the node closes, so nobody may be reading its events.
    fn close(&mut self) {
        self.leave();
    }

    /// Leaves because the application has panicked. Unlike a graceful leave, that takes no group below its floor.
    fn fail(&mut self) {
        self.leave();
    }

    /// Whether it must not stay once the application has dropped its events, on purpose or because it `panicked`.
    fn needs_reader(&self, _panicked: bool) -> bool {
        false
    }

    /// Learns that nobody will read its notices any more.
    fn abandon(&mut self, panicked: bool) {
        if self.needs_reader(panicked) && obey(Rule::UnreadMemberLeaves) && !self.shared().is_closed() {
            reach(Mark::EventsDropped);
            self.shared().close();
            if panicked { self.fail() } else { self.leave() }
        }
    }

    /// Whether it has left or was refused, and has nothing more to send.
    fn is_done(&self) -> bool;

    /// The role that takes its place from now on.
    fn take_successor(&mut self) -> Option<Box<dyn Role>> {
        None
    }

    /// Whether it was excluded, and waits for the application to read that.
    fn is_dormant(&self) -> bool {
        false
    }

    /// Whether `vcast top` lists it.
    fn is_shown(&self) -> bool {
        true
    }

    /// Adds what it knows for `vcast top`. The name and the counters are there already.
    fn show(&self, now: Time, status: &mut GroupStatus);

    /// Whether `cause`, which is from this group, need hold back no message of another. Only members have causes.
    fn has_spread(&mut self, _cause: &Cause) -> bool {
        true
    }

    /// The operator's force, meant for the view with `number` or for any. Returns whether it lacks a quorum there.
    fn force(&mut self, _number: Option<u32>) -> bool {
        false
    }

    /// Asks that the member with `name` gain or lose its vote, in a journaled group.
    fn change_voter(&mut self, _name: String, _add: bool) {}

    /// Checks the absent members that a blocked group has asked about.
    fn check_absent(&mut self, _has_ended: &dyn Fn(&str) -> bool) {}

    /// Where it stands, if it is a member of a group.
    #[cfg(test)]
    fn progress(&self) -> Option<MemberProgress> {
        None
    }
}

/// What the simulator's judges need to know about a member's engine.
#[cfg(test)]
pub struct MemberProgress {
    pub life: u32,
    pub incarnation: vcast_wire::ids::Incarnation,
    pub view: Option<Arc<vcast_wire::control::Decision>>,
    pub leaving: bool,
    pub flushing: bool,
}
