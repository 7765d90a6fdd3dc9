//! The parts that a member keeps through all its views and lives.

use std::io;

use vcast_ringbuf::Reader;
use vcast_wire::control::Profile;

use super::app::AppPort;
use super::calls::CallServer;
use super::endpoint::Endpoint;
use super::membership::identity::Identity;
use super::report::{Departure, Reason};
use super::rings::RingReserve;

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
        self.identity.previous = Some(self.endpoint.id);
        self.endpoint.reincarnate();
        self.app.next_life(departure, self.endpoint.settings.ring_size)
    }

    #[inline]
    pub fn with_call_server<T>(&mut self, work: impl FnOnce(&mut CallServer, &mut Self) -> T) -> Option<T> {
        let mut call_server = self.call_server.take()?;
        let result = work(&mut call_server, self);
        self.call_server = Some(call_server);
        Some(result)
    }

    pub fn profile(&self) -> Profile {
        self.identity.profile(&self.endpoint)
    }
}
