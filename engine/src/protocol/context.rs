//! The parts that a member, client or listener keeps through all its views and lives. Lower layers take only the
//! parts that they need.

use std::io;

use vcast_ringbuf::Reader;
use vcast_wire::control::Profile;

use super::app::AppPort;
use super::calls::CallServer;
use super::endpoint::Endpoint;
use super::membership::identity::Identity;
use super::report::{Departure, Reason};
use super::rings::RingReserve;
use super::time::Time;

pub struct Context {
    pub endpoint: Endpoint,
    pub app: AppPort,
    pub identity: Identity,
    pub rings: RingReserve,
    /// In a member of a service.
    pub call_server: Option<Box<CallServer>>,
}

impl Context {
    pub fn new(endpoint: Endpoint, app: AppPort, identity: Identity) -> Self {
        let rings = RingReserve::new(&endpoint.settings, identity.stateful);
        Self { endpoint, app, identity, rings, call_server: None }
    }

    /// Starts a new life under a new incarnation. Returns the readers of its log.
    pub fn next_life(&mut self, departure: Departure) -> io::Result<[Reader; 2]> {
        if departure.reason == Some(Reason::DonorLost) {
            self.identity.failed_transfers = self.identity.failed_transfers.saturating_add(1);
        }
        self.identity.probation.on_departure(departure.reason);
        self.identity.previous = Some(self.endpoint.id);
        self.endpoint.reincarnate();
        self.app.next_life(departure, self.endpoint.settings.ring_size)
    }

    /// Ends the calls of this life, in a member of a service. Returns whether responsible replies are lost with it.
    pub fn end_calls(&mut self, now: Time) -> bool {
        self.call_server.as_mut().is_some_and(|call_server| call_server.end_life(now, &mut self.app))
    }

    pub fn profile(&self) -> Profile {
        self.identity.profile(&self.endpoint)
    }
}
