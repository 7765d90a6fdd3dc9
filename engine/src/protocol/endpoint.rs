//! This process on the network, in one group or topic: who it is there, and the datagrams that it accepts.

use std::net::SocketAddr;
use std::time::Duration;

use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use vcast_wire::chunk::Fragment;
use vcast_wire::control::{Control, Decision, Member};
use vcast_wire::ids::{Incarnation, LineageId, Ranks, ViewId, ViewNumber};
use vcast_wire::key::Keyring;
use vcast_wire::sealer::{Reject, Sealer};

use super::app::AppPort;
use super::link::{Link, Route, Source};
use super::report::Warning;
use super::settings::{Settings, group_hash};
use super::time::{Pace, Retry, Time};

const NETWORK_WARNINGS: Pace = Pace { first: Duration::from_secs(10), longest: Duration::from_secs(60) };

pub struct Endpoint {
    pub settings: Settings,
    pub id: Incarnation,
    pub link: Link,
    /// Spaces out the warnings about datagrams that were refused.
    complaint: Retry,
    /// Spaces out the warnings that this host cannot send.
    network_warning: Retry,
    /// When a datagram was last refused, and why.
    refused: Option<(Time, Warning)>,
    /// When a datagram that lacks the user's key first arrived.
    first_stranger: Option<Time>,
    keys: Option<Keyring>,
    rng: ChaCha20Rng,
}

impl Endpoint {
    /// `seed` is the source of all randomness, and must be secret and fresh outside tests.
    pub fn new(settings: Settings, keys: Option<Keyring>, seed: [u8; 32]) -> Self {
        let mut rng = ChaCha20Rng::from_seed(seed);
        let (id, link) = incarnate(&mut rng, &settings, keys.as_ref());
        let due = Retry { at: Time(0), attempts: 0 };
        Self {
            settings,
            id,
            link,
            complaint: due,
            network_warning: due,
            refused: None,
            first_stranger: None,
            keys,
            rng,
        }
    }

    /// This process, as views list it.
    pub fn member(&self) -> Member {
        Member { id: self.id, name: self.settings.name.as_str().into() }
    }

    /// Takes a new incarnation. Before a life's first view, the application cannot tell.
    pub fn reincarnate(&mut self) {
        (self.id, self.link) = incarnate(&mut self.rng, &self.settings, self.keys.as_ref());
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
        datagram: &'a mut [u8],
        app: &mut AppPort,
    ) -> Option<(ViewId, Source, &'a [u8])> {
        let len = datagram.len();
        let (header, body) = self.link.sealer.open(datagram).map_err(|why| self.reject(now, address, why, app)).ok()?;
        app.shared.tally.datagrams_received.add(1);
        app.shared.tally.bytes_received.add(len);
        let view = ViewId { lineage: LineageId(header.lineage.get()), number: ViewNumber(header.view.get()) };
        let source =
            Source { sender: Incarnation(header.sender), address, multicast, counter: header.counter.get(), len };
        (source.sender != self.id).then_some((view, source, body))
    }

    #[cold]
    fn reject(&mut self, now: Time, from: SocketAddr, reject: Reject, app: &mut AppPort) {
        let tally = &app.shared.tally;
        if self.settings.user_key && matches!(reject, Reject::Unsealed | Reject::UnknownKey) {
            // Another user's group of this name is no fault. It is news only to a process that has long met nobody.
            let waited = now - *self.first_stranger.get_or_insert(now);
            let alone = tally.views.get() == 0 && tally.datagrams_received.get() == 0;
            if !alone || waited < 2 * self.settings.failure_timeout {
                return tally.foreign.add(1);
            }
        }
        let warning = match reject {
            Reject::Malformed | Reject::Corrupt => return tally.malformed.add(1),
            Reject::Replayed => return tally.replayed.add(1),
            Reject::Version(version) => Warning::WireVersion { from, version },
            Reject::Unsealed => Warning::NoKey(from),
            Reject::Sealed | Reject::UnknownKey => Warning::WrongKey(from),
        };
        tally.refused.add(1);
        self.refused = Some((now, warning.clone()));
        if self.complaint.is_due(now) {
            let first = 4 * self.settings.failure_timeout;
            self.complaint.arm(now, Pace { first, longest: 16 * first });
            app.notices.warn(warning);
        }
    }

    /// Passes on a warning that this host cannot send, unless one has been passed on lately.
    pub fn warn_of_network(&mut self, now: Time, warning: &Warning, app: &mut AppPort) {
        if self.network_warning.is_due(now) {
            self.network_warning.arm(now, NETWORK_WARNINGS);
            app.notices.warn(warning.clone());
        }
    }

    /// Adds a fragment, and returns its control message once that is whole.
    pub fn assemble(&mut self, source: &Source, fragment: &Fragment, bytes: &[u8], app: &AppPort) -> Option<Control> {
        let message = Control::decode(&self.link.assemble(source.sender, fragment, bytes)?);
        app.shared.tally.malformed.add(message.is_none().into());
        message
    }

    /// Sends `message` to the other members of `decision` that are in `ranks`.
    pub fn announce(&mut self, decision: &Decision, ranks: Ranks, message: &Control) {
        let profiles = ranks.iter().map(|rank| &decision.members[rank].profile);
        let to: Vec<_> =
            profiles.filter(|profile| profile.member.id != self.id).map(|profile| profile.address).collect();
        self.link.post(Route { to: &to, local: true }, message);
    }

    pub fn set_keys(&mut self, keys: &Keyring) {
        self.link.sealer.set_keys(keys);
        self.keys = Some(keys.clone());
    }

    /// A number that is never 0.
    pub fn random(&mut self) -> u64 {
        self.rng.next_u64().max(1)
    }

    /// Microseconds of the Unix epoch.
    pub fn date(&self, now: Time) -> u64 {
        (self.settings.epoch + (now - Time(0))).as_micros() as u64
    }

    /// Why datagrams are being refused, if any has been lately.
    pub fn refusing(&self, now: Time) -> Option<String> {
        let recent = self.refused.as_ref().filter(|(at, _)| now - *at < 4 * self.settings.failure_timeout);
        recent.map(|(_, warning)| warning.to_string())
    }
}

fn incarnate(rng: &mut ChaCha20Rng, settings: &Settings, keys: Option<&Keyring>) -> (Incarnation, Link) {
    let mut id = [0; 16];
    rng.fill_bytes(&mut id);
    (Incarnation(id), Link::new(Sealer::new(keys, id), group_hash(&settings.group)))
}
