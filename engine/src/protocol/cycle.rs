//! The duty cycle: one turn of all of a node's roles. The runtime and the simulator both run this one.

use std::io;
use std::net::SocketAddr;

use super::Wakes;
use super::app::Item;
use super::link::{Datagram, Outlet};
use super::roster::Roster;
use super::time::Time;
use vcast_wire::sealer::peek_group;

/// Something that the network has for a node.
pub enum Arrival<'a> {
    /// One datagram. Its address is borrowed, and the way to its role is inlined, because a value that is copied for
    /// each call is read back in other pieces than it was written in. The processor then waits for all earlier writes,
    /// and so for the whole copy of the datagram before.
    Datagram { from: &'a SocketAddr, multicast: bool, datagram: Datagram<'a> },
    /// An ICMP "port unreachable", with what it quotes of a datagram for `to`.
    PortClosed { to: SocketAddr, quote: &'a [u8] },
    /// This host's own word that the node at this address has closed its port.
    PeerClosed(SocketAddr),
}

/// The network, as a cycle uses it. No call may block.
pub trait Transport: Outlet {
    /// Submits the bursts that are queued.
    fn flush(&mut self) -> io::Result<()>;

    /// Flushes, and then hands a bounded number of arrivals to `sink`. Returns whether there were any.
    fn receive(&mut self, sink: impl FnMut(Arrival<'_>)) -> io::Result<bool>;

    /// Stops hearing a multicast address.
    fn leave(&mut self, group: SocketAddr);
}

/// The engine's end of the queue that the application reads its events from.
pub trait EventQueue {
    fn is_full(&self) -> bool;

    /// Adds an item. The queue is not full.
    fn push(&mut self, item: Item);

    /// Wakes the threads that wait for `wakes`, or for the `pushed` items that were added since the last call.
    fn wake(&mut self, wakes: Wakes, pushed: u64);
}

/// What a cycle did.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    /// Whether anything arrived.
    pub received: bool,
    /// How many datagrams arrived.
    pub datagrams: usize,
    /// Whether there was anything new for the application to read.
    pub published: bool,
    /// Whether bytes of a log were received. More are then likely to follow soon.
    pub received_data: bool,
    /// Whether bytes of a log were sent for the first time.
    pub sent_data: bool,
    /// The datagrams that were dropped as too short, or not vcast's.
    pub malformed: usize,
    /// The datagrams that were dropped as belonging to no group or topic of this node.
    pub foreign: usize,
}

impl Work {
    /// Whether the next cycle must follow at once, whatever [`Roster::deadline`] says.
    pub fn needs_another_cycle(&self) -> bool {
        self.received || self.published
    }
}

/// Takes in what has arrived, sends what is then due, and queues what can be delivered.
///
/// An answer to an arrival, such as a sets-order or an acknowledgement, has left before the application hears of that
/// arrival. Waking a thread takes time, and an inline engine does not run again until the application calls in.
#[inline]
pub fn run(
    roster: &mut Roster,
    now: Time,
    transport: &mut impl Transport,
    events: &mut impl EventQueue,
) -> io::Result<Work> {
    let mut work = Work::default();
    work.received = transport.receive(
        #[inline(always)]
        |arrival| dispatch(roster, now, arrival, &mut work),
    )?;
    respond(roster, now, transport, events, work)
}

/// The part of a cycle that follows its arrivals, of which `work` tells.
#[inline]
pub fn respond(
    roster: &mut Roster,
    now: Time,
    transport: &mut impl Transport,
    events: &mut impl EventQueue,
    mut work: Work,
) -> io::Result<Work> {
    roster.advance(now);
    work.sent_data = roster.transmit(now, transport);
    transport.flush()?;
    while let Some(group) = roster.pop_vacated() {
        transport.leave(group);
    }
    work.published = publish(roster, events);
    Ok(work)
}

/// Gives an arrival to the role that it is for.
#[inline(always)]
fn dispatch(roster: &mut Roster, now: Time, arrival: Arrival<'_>, work: &mut Work) {
    work.datagrams += usize::from(matches!(arrival, Arrival::Datagram { .. }));
    match arrival {
        Arrival::Datagram { from, multicast, datagram } => {
            match peek_group(datagram.bytes()).map(|hash| roster.addressee(hash)) {
                Some(Some(role)) => work.received_data |= role.receive(now, from, multicast, datagram),
                Some(None) => work.foreign += 1,
                None => work.malformed += 1,
            }
        }
        Arrival::PortClosed { to, quote } => roster.on_port_closed(to, quote),
        Arrival::PeerClosed(address) => roster.on_peer_closed(address),
    }
}

/// Moves notices to the event queue, and wakes whoever waits. Returns whether there is anything new to read.
fn publish(roster: &mut Roster, events: &mut impl EventQueue) -> bool {
    let (mut pushed, mut discarded) = (0, false);
    while !events.is_full()
        && let Some(item) = roster.pop()
    {
        if roster.is_abandoned() {
            roster.discard(item);
            discarded = true;
        } else {
            events.push(item);
            pushed += 1;
        }
    }
    let wakes = roster.take_wakes();
    events.wake(wakes, pushed);
    roster.fill_own_queues() || pushed > 0 || discarded || wakes.state
}
