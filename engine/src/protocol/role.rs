//! What a node's engine needs of whatever sits in one of its slots.

use std::net::SocketAddr;
use std::sync::Arc;

use super::Participant;
use super::app::Shared;
use super::audit::{Mark, Rule, obey, reach};
use super::context::{Context, Wakes};
use super::link::Outlet;
use super::notice::Notice;
use super::seeds::Seeds;
use super::status::GroupStatus;
use super::time::Time;
use crate::Keyring;

/// A state machine. It is given datagrams and the time, and asked for bursts, notices and its next deadline.
///
/// It runs when a datagram arrives for it, at its deadline, and while the application keeps it
/// [stirred](super::app::Shared::activity).
pub trait Role: Send {
    fn context(&self) -> &Context;

    fn context_mut(&mut self) -> &mut Context;

    fn shared(&self) -> &Arc<Shared> {
        &self.context().shared
    }

    /// Gives the addresses at which to look for others. Until they are complete, there may be more.
    fn set_seeds(&mut self, seeds: Seeds);

    fn set_keys(&mut self, keys: &Keyring) {
        self.context_mut().set_keys(keys);
    }

    /// Follows a change of the address in its settings.
    fn on_address_changed(&mut self) {}

    /// Takes in one datagram, which is decrypted in place. Returns whether it carried a log's bytes.
    fn receive(&mut self, now: Time, address: SocketAddr, multicast: bool, datagram: &mut [u8]) -> bool;

    /// Whether `quote`, from an ICMP error, is the start of a datagram that this role lately sent to `to`.
    fn take_sent(&mut self, to: SocketAddr, quote: &[u8]) -> bool {
        self.context_mut().link.sent.take(to, quote) || !obey(Rule::IcmpQuotesSent)
    }

    /// Takes in an ICMP "port unreachable" whose quote has been checked.
    fn on_port_closed(&mut self, address: SocketAddr);

    /// Runs timers, takes up what the application sent, and queues what can be delivered.
    fn advance(&mut self, now: Time);

    /// Sends what is due. Returns whether that included new bytes of its own log.
    fn transmit(&mut self, now: Time, out: &mut dyn Outlet) -> bool;

    /// When [`advance`](Self::advance) and [`transmit`](Self::transmit) are next needed.
    fn deadline(&self, now: Time) -> Time;

    /// Takes a notice for the node's event queue.
    fn pop_notice(&mut self) -> Option<Notice> {
        self.context_mut().notices.pop()
    }

    fn has_notices(&self) -> bool {
        !self.context().notices.is_empty()
    }

    fn take_wakes(&mut self) -> Wakes {
        std::mem::take(&mut self.context_mut().wakes)
    }

    /// Leaves after the messages sent so far. The application must send no more.
    fn leave(&mut self);

    /// Whether it must not stay once the application has dropped its events, on purpose or because it `panicked`.
    fn needs_reader(&self, _panicked: bool) -> bool {
        false
    }

    /// Learns that nobody will read its notices any more.
    fn abandon(&mut self, panicked: bool) {
        if self.needs_reader(panicked) && obey(Rule::UnreadMemberLeaves) && !self.shared().is_closed() {
            reach(Mark::EventsDropped);
            self.shared().close();
            self.leave();
        }
    }

    /// Whether it has left or was refused, and has nothing more to send.
    fn is_done(&self) -> bool;

    /// Whether it was excluded, and waits for the application to read that.
    fn is_dormant(&self) -> bool {
        false
    }

    /// Adds what it knows for `vcast top`. The name and the counters are there already.
    fn show(&self, now: Time, status: &mut GroupStatus);

    /// Itself, if it is a member of a group.
    fn member(&mut self) -> Option<&mut Participant> {
        None
    }
}
