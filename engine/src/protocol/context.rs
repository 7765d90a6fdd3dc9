//! What every phase of a member works with.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Duration;

use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use vcast_ringbuf::Reader;

use super::app::{Life, Loss, OwnLog, Shared};
use super::calls::CallServer;
use super::link::{Link, Source};
use super::membership::backoff::Backoff;
use super::notice::{Notice, Notices};
use super::report::{Departure, Reason, Ticket, Warning};
use super::rings::{RingReserve, ring};
use super::settings::{Settings, group_hash};
use super::time::{Pace, Retry, Time};
use crate::Keyring;
use vcast_wire::chunk::Fragment;
use vcast_wire::control::{Control, GroupParams, Member, Profile};
use vcast_wire::ids::{Incarnation, LineageId, Position, ViewId, ViewNumber};
use vcast_wire::sealer::{Reject, Sealer};

const NETWORK_WARNINGS: Pace = Pace { first: Duration::from_secs(10), longest: Duration::from_secs(60) };

/// What has changed that a thread may be waiting for, and that no notice tells of.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wakes {
    /// A sender or a donor has room.
    pub room: bool,
    /// More of this member's messages are stable.
    pub stable: bool,
    /// State has arrived.
    pub state: bool,
}

impl std::ops::BitOrAssign for Wakes {
    fn bitor_assign(&mut self, other: Self) {
        *self =
            Self { room: self.room | other.room, stable: self.stable | other.stable, state: self.state | other.state };
    }
}

pub struct Context {
    pub settings: Settings,
    pub group: Arc<str>,
    pub shared: Arc<Shared>,
    pub life: Arc<Life>,
    pub id: Incarnation,
    /// The incarnation of the life before this one.
    pub previous: Option<Incarnation>,
    /// How many state transfers to this process have failed since one was last complete.
    pub failed_transfers: u32,
    /// How many members the group had when this process was last in it, or 0.
    pub former_size: u8,
    pub link: Link,
    pub greetings: Backoff,
    pub notices: Notices,
    pub wakes: Wakes,
    pub rings: RingReserve,
    /// In a member of a service.
    pub call_server: Option<Box<CallServer>>,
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

impl Context {
    /// `seed` is the source of all randomness, and must be secret and fresh outside tests.
    pub fn new(settings: Settings, shared: Arc<Shared>, keys: Option<Keyring>, seed: [u8; 32]) -> Self {
        let mut rng = ChaCha20Rng::from_seed(seed);
        let (id, link) = incarnate(&mut rng, &settings, keys.as_ref());
        Self {
            group: settings.group.as_str().into(),
            rings: RingReserve::new(&settings),
            settings,
            life: shared.new_life(0),
            shared,
            id,
            previous: None,
            former_size: 0,
            failed_transfers: 0,
            link,
            greetings: Backoff::default(),
            notices: Notices::default(),
            wakes: Wakes::default(),
            call_server: None,
            complaint: Retry { at: Time(0), attempts: 0 },
            network_warning: Retry { at: Time(0), attempts: 0 },
            refused: None,
            first_stranger: None,
            keys,
            rng,
        }
    }

    /// Takes a new incarnation. Before a life's first view, the application cannot tell.
    pub fn reincarnate(&mut self) {
        (self.id, self.link) = incarnate(&mut self.rng, &self.settings, self.keys.as_ref());
    }

    /// Starts a new life, and tells the application how the last one ended. Returns the readers of the new log.
    pub fn next_life(&mut self, departure: Departure) -> io::Result<[Reader; 2]> {
        self.shared.tally.exclusions.add(1);
        if departure.reason == Some(Reason::DonorLost) {
            self.failed_transfers = self.failed_transfers.saturating_add(1);
        }
        self.previous = Some(self.id);
        self.reincarnate();
        self.life = self.shared.new_life(self.life.number.wrapping_add(1));
        let (log, readers) = self.new_log()?;
        self.notices.push(Notice::Excluded(Box::new((departure, log))));
        Ok(readers)
    }

    /// For how many ticks a new life waits before it asks for state. Each attempt costs a donor a snapshot, and a
    /// joiner's costs the group two views, so the wait doubles from the second failure on.
    pub fn transfer_backoff(&self) -> u32 {
        match self.failed_transfers {
            0 | 1 => 0,
            failures => 2 << failures.min(7),
        }
    }

    #[inline]
    pub fn with_call_server<T>(&mut self, work: impl FnOnce(&mut CallServer, &mut Self) -> T) -> Option<T> {
        let mut call_server = self.call_server.take()?;
        let result = work(&mut call_server, self);
        self.call_server = Some(call_server);
        Some(result)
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
    ) -> Option<(ViewId, Source, &'a [u8])> {
        let len = datagram.len();
        let (header, body) = self.link.sealer.open(datagram).map_err(|why| self.reject(now, address, why)).ok()?;
        self.shared.tally.datagrams_received.add(1);
        self.shared.tally.bytes_received.add(len);
        let view = ViewId { lineage: LineageId(header.lineage.get()), number: ViewNumber(header.view.get()) };
        let source =
            Source { sender: Incarnation(header.sender), address, multicast, counter: header.counter.get(), len };
        (source.sender != self.id).then_some((view, source, body))
    }

    #[cold]
    fn reject(&mut self, now: Time, from: SocketAddr, reject: Reject) {
        let tally = &self.shared.tally;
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
            self.notices.warn(warning);
        }
    }

    /// Passes on a warning that this host cannot send, unless one has been passed on lately.
    pub fn warn_of_network(&mut self, now: Time, warning: &Warning) {
        if self.network_warning.is_due(now) {
            self.network_warning.arm(now, NETWORK_WARNINGS);
            self.notices.warn(warning.clone());
        }
    }

    /// Adds a fragment, and returns its control message once that is whole.
    pub fn assemble(&mut self, source: &Source, fragment: &Fragment, bytes: &[u8]) -> Option<Control> {
        let message = Control::decode(&self.link.assemble(source.sender, fragment, bytes)?);
        self.shared.tally.malformed.add(message.is_none().into());
        message
    }

    /// Makes the log of the current life.
    pub fn new_log(&self) -> io::Result<(OwnLog, [Reader; 2])> {
        let (writer, readers) = ring(self.settings.ring_size, 0)?;
        Ok((OwnLog { writer, life: self.life.clone() }, readers))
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

    pub fn profile(&self) -> Profile {
        let settings = &self.settings;
        Profile {
            member: Member { id: self.id, name: settings.name.as_str().into() },
            address: settings.address,
            buffer: u32::try_from(settings.buffer).unwrap_or(u32::MAX),
            multicast: settings.multicast.is_some(),
            stateful: settings.stateful,
            founders: settings.founders,
            tick: settings.tick().as_micros() as u32,
            slow_timeout_ms: settings.slow_timeout.as_micros().div_ceil(1000) as u32,
            failed_transfers: self.failed_transfers,
        }
    }

    pub fn params(&self) -> GroupParams {
        GroupParams {
            ring_size: self.settings.ring_size as u32,
            available: self.settings.available,
            service: self.settings.service,
            min_members: self.settings.min_members,
        }
    }

    /// The first `messages` of this life are stable, and they end at `end`.
    pub fn note_stable(&mut self, messages: u64, end: Position) {
        self.shared.activity.note_stable(self.life.number, end);
        self.life.stable.store(messages, Release);
        self.wakes.stable = true;
    }

    /// How far each log of `view` is in the node's queue, once that view is, and no backlog can let
    /// the events of other groups overtake it.
    pub fn queued(&self, view: ViewId) -> Option<&[Position]> {
        let caught_up = || self.shared.caught_up.load(Acquire) == self.life.number.wrapping_add(1);
        let taken = &self.notices.taken;
        (taken.view == view && (!taken.had_state || caught_up())).then_some(&taken.positions)
    }

    pub fn announce_writable(&mut self) {
        if !self.shared.writable_queued.swap(true, AcqRel) {
            self.notices.push(Notice::Writable);
        }
    }

    /// Tells a sender that was refused when it would be no longer. Its ring has room up to `limit`.
    #[inline]
    pub fn offer_room(&mut self, limit: Position, committed: Position) {
        let wants = self.life.wants.load(Acquire);
        if wants != 0 {
            let has_room =
                Position(wants) <= limit && committed < Position(self.life.taken.load(Relaxed)) + Life::AHEAD;
            if !has_room || self.life.wants.compare_exchange(wants, 0, Release, Relaxed).is_err() {
                return;
            }
            self.wakes.room = true;
        }
        if self.life.owed_event.load(Relaxed) && self.life.owed_event.swap(false, AcqRel) {
            self.announce_writable();
        }
    }

    /// Why datagrams are being refused, if any has been lately.
    pub fn refusing(&self, now: Time) -> Option<String> {
        let recent = self.refused.as_ref().filter(|(at, _)| now - *at < 4 * self.settings.failure_timeout);
        recent.map(|(_, warning)| warning.to_string())
    }

    /// Makes the node's close fail, unless the application reads this group's last event before that.
    pub fn record_loss(&self, cause: &dyn std::fmt::Display) {
        let loss = Loss { group: self.group.clone(), cause: cause.to_string() };
        self.shared.activity.domain.losses.record(&self.shared, loss);
    }

    /// Ends the current life.
    pub fn depart(&mut self, reason: Option<Reason>) -> Departure {
        self.life.ended.store(true, Release);
        (self.wakes.room, self.wakes.stable) = (true, true);
        let last_stable = Ticket { life: self.life.id, sequence: self.life.stable.load(Acquire) };
        Departure { group: self.group.clone(), reason, last_stable }
    }
}

fn incarnate(rng: &mut ChaCha20Rng, settings: &Settings, keys: Option<&Keyring>) -> (Incarnation, Link) {
    let mut id = [0; 16];
    rng.fill_bytes(&mut id);
    (Incarnation(id), Link::new(Sealer::new(keys, id), group_hash(&settings.group)))
}
