//! The real transport and event queue, in the form that the protocol's duty cycle takes.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::Ordering::{Relaxed, Release};

use crate::protocol::Wakes;
use crate::protocol::app::Item;
use crate::protocol::cycle::{self, EventQueue};
use crate::protocol::link::{Datagram, Outlet, Route};
use crate::protocol::notice::Notice;
use crate::runtime::hub::Hub;
use vcast_transport::{Arrival, Transport};

impl Outlet for Box<dyn Transport> {
    fn buffer(&mut self) -> Option<&mut [u8]> {
        Transport::buffer(&mut **self)
    }

    fn buffer_for_rest(&mut self) -> Option<&mut [u8]> {
        self.stage()
    }

    fn is_full(&self) -> bool {
        Transport::is_full(&**self)
    }

    fn send(&mut self, len: usize, segment: usize, route: Route<'_>) {
        Transport::send(&mut **self, len, segment, route.to, route.local);
    }

    fn private_buffer(&mut self, route: Route<'_>) -> Option<&mut [u8]> {
        Transport::private_buffer(&mut **self, route.to)
    }

    fn send_private(&mut self, len: usize, segment: usize) {
        Transport::send_private(&mut **self, len, segment);
    }
}

impl cycle::Transport for Box<dyn Transport> {
    fn flush(&mut self) -> io::Result<()> {
        Transport::flush(&mut **self)
    }

    #[inline]
    fn receive(&mut self, mut sink: impl FnMut(cycle::Arrival<'_>)) -> io::Result<bool> {
        let arrivals = Transport::receive(&mut **self, &mut |arrival| match arrival {
            Arrival::Datagrams { from, multicast, bytes, segment } => {
                for bytes in bytes.chunks_mut(segment) {
                    sink(cycle::Arrival::Datagram { from: &from, multicast, datagram: Datagram::Sealed(bytes) });
                }
            }
            Arrival::Private { from, multicast, bytes, segment } => {
                for bytes in bytes.chunks(segment) {
                    sink(cycle::Arrival::Datagram { from: &from, multicast, datagram: Datagram::Private(bytes) });
                }
            }
            Arrival::PeerClosed(address) => sink(cycle::Arrival::PeerClosed(address)),
            Arrival::PortClosed { to, quote } => sink(cycle::Arrival::PortClosed { to, quote }),
        })?;
        Ok(arrivals > 0)
    }

    fn leave(&mut self, group: SocketAddr) {
        Transport::leave(&mut **self, group.ip());
    }
}

/// The event queue, with the means to wake the application's threads.
pub struct Events<'a> {
    pub queue: &'a mut rtrb::Producer<Item>,
    pub hub: &'a Hub,
}

impl EventQueue for Events<'_> {
    #[inline]
    fn is_full(&self) -> bool {
        self.queue.is_full()
    }

    #[inline]
    fn push(&mut self, item: Item) {
        if let Item::Notice(_, notice) = &item
            && !matches!(notice, Notice::Run(_))
        {
            log(notice);
        }
        self.queue.push(item).ok();
    }

    #[inline]
    fn wake(&mut self, wakes: Wakes, pushed: u64) {
        let hub = self.hub;
        if wakes.room {
            hub.room.notify();
        }
        if wakes.stable {
            hub.stable.notify();
        }
        if pushed > 0 || wakes.state {
            hub.queued.store(hub.queued.load(Relaxed) + pushed, Release);
            hub.events_bell.ring();
        }
    }
}

/// Logs what happens to a group when it happens, however late the application reads of it.
fn log(notice: &Notice) {
    match notice {
        Notice::View(installed) => tracing::debug!(lineage = %installed.view.lineage(), "{}", installed.view),
        Notice::StateRequest(source) => tracing::debug!("{} needs the state", source.joiner),
        Notice::Blocked(blocked) => tracing::debug!("{blocked}"),
        Notice::Warning(warning) => tracing::debug!("{warning}"),
        Notice::Excluded(excluded) => tracing::debug!("{}", excluded.0),
        Notice::Left(departure) => tracing::debug!("{departure}"),
        Notice::Refused(refusal) => tracing::debug!("refused: {refusal}"),
        _ => {}
    }
}
