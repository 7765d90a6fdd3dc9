//! This process on the network, in one group or topic: who it is there, and the datagrams that it accepts.

use std::net::SocketAddr;
use std::time::Duration;

use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use vcast_wire::control::{Control, Decision, Member, new_member};
use vcast_wire::ids::{Incarnation, Ranks, ViewId};
use vcast_wire::key::Keyring;

use super::app::AppPort;
use super::link::{Datagram, Link, Route, Source};
use super::report::Warning;
use super::settings::Settings;
use super::time::{Pace, Retry, Time};

const NETWORK_WARNINGS: Pace = Pace { first: Duration::from_secs(10), longest: Duration::from_secs(60) };

pub struct Endpoint {
    pub settings: Settings,
    pub id: Incarnation,
    pub link: Link,
    /// Spaces out the warnings that this host cannot send.
    network_warning: Retry,
    rng: ChaCha20Rng,
}

impl Endpoint {
    /// `seed` is the source of all randomness, and must be secret and fresh outside tests.
    pub fn new(settings: Settings, keys: Option<Keyring>, seed: [u8; 32], app: &AppPort) -> Self {
        let mut rng = ChaCha20Rng::from_seed(seed);
        let id = new_incarnation(&mut rng);
        let link = Link::new(id, &settings, keys, app.shared.tally.clone());
        Self { settings, id, link, network_warning: Retry { at: Time(0), attempts: 0 }, rng }
    }

    /// An endpoint with the same settings and keys, and a new incarnation.
    pub fn successor(&mut self, app: &AppPort) -> Self {
        let mut seed = [0; 32];
        self.rng.fill_bytes(&mut seed);
        Self::new(self.settings.clone(), self.link.keys().cloned(), seed, app)
    }

    /// This process, as views list it.
    pub fn member(&self) -> Member {
        new_member(self.id, self.settings.name.as_str())
    }

    /// Takes a new incarnation. Before a life's first view, the application cannot tell.
    pub fn reincarnate(&mut self) {
        self.id = new_incarnation(&mut self.rng);
        self.link.reincarnate(self.id);
    }

    /// Plans the tick after this one. Returns whether the process has been paused.
    pub fn start_tick(&self, now: Time, next_tick: &mut Time) -> bool {
        let (period, paused) = (self.settings.tick(), now - *next_tick > self.settings.failure_timeout / 2);
        // A late tick is not made up for, so that peers have real time in which to be heard.
        *next_tick = (*next_tick + period).max(now + period / 4 * 3);
        paused
    }

    /// Verifies and counts another process's datagram, and returns the view that it names, its source and its body.
    #[inline]
    pub fn open<'a>(
        &mut self,
        now: Time,
        address: SocketAddr,
        multicast: bool,
        datagram: Datagram<'a>,
        app: &mut AppPort,
    ) -> Option<(ViewId, Source, &'a [u8])> {
        self.link.open(now, address, multicast, datagram, |warning| app.notices.warn(warning))
    }

    /// Passes on a warning that this host cannot send, unless one has been passed on lately.
    pub fn warn_of_network(&mut self, now: Time, warning: &Warning, app: &mut AppPort) {
        if self.network_warning.is_due(now) {
            self.network_warning.arm(now, NETWORK_WARNINGS);
            app.notices.warn(warning.clone());
        }
    }

    /// Sends `message` to the other members of `decision` that are in `ranks`.
    pub fn announce(&mut self, decision: &Decision, ranks: Ranks, message: &Control) {
        let profiles = ranks.iter().map(|rank| &decision.members[rank].profile);
        let to: Vec<_> =
            profiles.filter(|profile| profile.member.incarnation() != self.id).map(|profile| profile.address).collect();
        self.link.post(Route { to: &to, local: true }, message);
    }

    /// A number that is never 0.
    pub fn random(&mut self) -> u64 {
        self.rng.next_u64().max(1)
    }

    /// Microseconds of the Unix epoch.
    pub fn date(&self, now: Time) -> u64 {
        (self.settings.epoch + (now - Time(0))).as_micros() as u64
    }
}

fn new_incarnation(rng: &mut ChaCha20Rng) -> Incarnation {
    let mut id = [0; 16];
    rng.fill_bytes(&mut id);
    Incarnation(id)
}
