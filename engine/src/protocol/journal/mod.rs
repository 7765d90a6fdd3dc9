//! A journaled group: one numbered history, which a majority of fixed voters holds. The rules are Raft's.
//!
//! The journal is one more log, with the same bytes at every member and one writer in each epoch: the leader. Members
//! pass their own logs to it, and it appends whole runs. Its safety rests on the voters and their stores alone.

mod cursor;
mod delivery;
mod discovery;
mod election;
mod extension;
mod fetch;
mod follower;
mod founding;
mod leader;
mod leave;
mod loading;
mod local;
mod mend;
mod names;
mod own;
mod parts;
mod peers;
mod receive;
mod scrub;
mod status;
mod storage;
mod tails;
mod timing;
mod upkeep;
mod uplink;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;

use vcast_journal::job::Opened;
use vcast_journal::store::Handle;
use vcast_wire::ids::{Incarnation, MAX_MEMBERS, Position, Rank};
use vcast_wire::journal::JournalParams;
use vcast_wire::key::Keyring;

use delivery::Delivery;
use discovery::Discovery;
use election::Election;
pub use extension::{Access, Extension};
use follower::Follower;
use leader::Leader;
use leave::{Leave, Stage};
pub use local::NewRecord;
use local::{LocalJournal, Sizes};
use mend::Mender;
use own::OwnMessages;
pub use parts::JournalOptions;
use parts::Parts;
use peers::Peers;
use scrub::Scrubber;
pub use storage::{InMemory, Storage};
use timing::BEATS_TO_LEAVE;

use super::app::{AppPort, Domain, Inbox, Outbox, Shared};
use super::channel::{Content, Turn};
use super::endpoint::Endpoint;
use super::link::{Datagram, Outlet};
use super::notice::Notice;
use super::report::{Difference, Reason, Refusal, Warning};
use super::role::Role;
use super::seeds::{SeedScan, Seeds};
use super::settings::Settings;
use super::status::GroupStatus;
use super::time::{Stagnation, Time};

/// What a member does in its epoch.
enum Duty {
    /// It knows of no leader.
    None,
    Following(Box<Follower>),
    Leading(Box<Leader>),
}

/// An operator's request that the member with `name` gain or lose its vote.
struct VoterChange {
    name: String,
    add: bool,
    /// For how many beats it has been made.
    beats: u32,
    /// Whether the voters have been seen without it.
    was_due: bool,
}

/// A store that has just been opened.
pub struct OpenStore {
    pub opened: Opened,
    pub storage: Box<dyn Storage>,
    pub handle: Handle,
}

/// A member or a listener of a journaled group.
pub struct JournalMember {
    parts: Parts,
    duty: Duty,
    election: Election,
    discovery: Discovery,
    delivery: Delivery,
    mender: Mender,
    scrubber: Scrubber,
    extension: Option<Box<dyn Extension>>,
    store: Handle,
    leave: Option<Leave>,
    /// They are made in this order.
    voter_changes: VecDeque<VoterChange>,
    /// The founding that the others were last told of.
    announced: Option<u64>,
    /// Beats without a leader.
    leaderless: u32,
    /// Beats for which it has had a leader without a break.
    led: u32,
    /// Whether it has ended its syncing. A later lag does not undo that.
    has_caught_up: bool,
    /// Beats for which the application has waited for a snapshot.
    snapshot_wait: u32,
    /// Beats for which damaged records have not been committed.
    uncommitted_damage: u32,
    /// For how long the other members have sent nothing.
    traffic: Stagnation,
    /// How far the journal was committed when the store was last pruned.
    pruned_at: Position,
    next_beat: Time,
    done: bool,
    /// The notice that ends this life, and the time after which it no longer waits for the store.
    last_notice: Option<(Notice, Time)>,
}

impl JournalMember {
    /// With an `extension` the member is a replica, whose application is handed whole records.
    #[allow(clippy::too_many_arguments, reason = "they are those of any role, and the journal's two")]
    pub fn new(
        now: Time,
        settings: Settings,
        options: JournalOptions,
        store: OpenStore,
        extension: Option<Box<dyn Extension>>,
        domain: &Arc<Domain>,
        keys: Option<Keyring>,
        seed: [u8; 32],
    ) -> Result<(Self, Outbox, Inbox), Refusal> {
        let app = AppPort { send_only: options.send_only, ..AppPort::new(&settings.group, Shared::new(domain, false)) };
        let (log, [reader, _]) = app.new_log(settings.ring_size)?;
        let (outbox, inbox) = (Outbox::new(app.shared.clone(), log), Inbox::new(app.shared.clone(), &settings));
        let own = OwnMessages::new(Some(reader), settings.ring_size);
        let endpoint = Endpoint::new(settings, keys, seed, &app);
        Ok((Self::with(now, endpoint, app, own, options, store, extension)?, outbox, inbox))
    }

    /// A listener, which goes on from one that has found a member at `address`. Its store is in memory.
    pub fn listener(
        now: Time,
        endpoint: Endpoint,
        app: AppPort,
        options: JournalOptions,
        seeds: SeedScan,
        address: SocketAddr,
    ) -> Result<Self, Refusal> {
        let mut endpoint = endpoint;
        let random = std::array::from_fn(|_| endpoint.random() as u8);
        let (settings, own) = (&endpoint.settings, OwnMessages::new(None, endpoint.settings.ring_size));
        let mut store = vcast_journal::store::Options::in_memory(&settings.group, random);
        store.retain_bytes = Some(Sizes::new(settings.ring_size).ring as u64);
        let store = OpenStore::in_memory(store).map_err(|error| Refusal::JournalFailed(error.to_string()))?;
        let mut listener = Self::with(now, endpoint, app, own, options, store, None)?;
        listener.discovery.seeds = seeds;
        listener.discovery.learn(address);
        Ok(listener)
    }

    fn with(
        now: Time,
        endpoint: Endpoint,
        app: AppPort,
        own: OwnMessages,
        options: JournalOptions,
        OpenStore { opened, storage, handle }: OpenStore,
        extension: Option<Box<dyn Extension>>,
    ) -> Result<Self, Refusal> {
        let (ring_size, stored_size) = (endpoint.settings.ring_size, opened.summary.roster.ring_size);
        if stored_size != 0 && stored_size as usize != ring_size {
            let (ours, theirs) = (ring_size.to_string(), stored_size.to_string());
            return Err(Refusal::JournalDiffers(Difference { setting: "ring_size", ours, theirs }));
        }
        let beat = timing::beat(&endpoint.settings);
        let parts = Parts {
            journal: LocalJournal::new(opened, storage, Sizes::new(ring_size), 2 * beat)?,
            peers: Peers::default(),
            params: JournalParams {
                ring_size: ring_size as u32,
                durable: options.durable,
                replicas: extension.is_some(),
            },
            started: endpoint.date(now),
            beats: 0,
            is_led: false,
            endpoint,
            app,
            own,
            options,
            beat,
        };
        Ok(Self {
            duty: Duty::None,
            election: Election::new(beat),
            discovery: Discovery::default(),
            delivery: Delivery::new(&parts, extension.is_some())?,
            mender: Mender::default(),
            scrubber: Scrubber::default(),
            store: handle,
            leave: None,
            voter_changes: VecDeque::new(),
            announced: None,
            leaderless: 0,
            led: 0,
            has_caught_up: false,
            snapshot_wait: 0,
            uncommitted_damage: 0,
            traffic: Stagnation::default(),
            pruned_at: Position(0),
            next_beat: now,
            done: false,
            last_notice: None,
            parts,
            extension,
        })
    }

    /// Takes the records that have arrived, or appends the runs that wait.
    #[inline]
    fn replicate(&mut self, now: Time) {
        let (parts, handed) = (&mut self.parts, self.delivery.summary().position);
        match &mut self.duty {
            Duty::Following(follower) => {
                let (is_listener, ring) = (parts.options.is_listener(), parts.journal.sizes.ring);
                if is_listener && !parts.journal.is_established() && !follower.has_fetched() {
                    follower.fetch(parts.options.start);
                }
                // A listener keeps no more than its application is about to read.
                if follower.advance(now, parts, if is_listener { handed + ring } else { Position(u64::MAX) }) {
                    self.delivery.look_again();
                }
            }
            Duty::Leading(leader) => leader.advance(now, parts),
            Duty::None => parts.journal.flush(now),
        }
        let mut leader = if let Duty::Leading(leader) = &mut self.duty { Some(&mut **leader) } else { None };
        if let Some(extension) = &mut self.extension {
            let date = parts.endpoint.date(now);
            let access = &mut Access { journal: &mut parts.journal, leader: leader.as_deref_mut(), date };
            extension.advance(now, access, &mut parts.endpoint, &mut parts.app);
        }
        if let Some(leader) = leader {
            leader.take_up(now, parts);
        }
    }

    #[inline]
    fn deliver(&mut self, now: Time) {
        let parts = &mut self.parts;
        let limit = match self.leave {
            Some(Leave { stage: Stage::Draining(end), .. }) => end,
            _ => parts.journal.committed,
        };
        if let Err(refusal) = self.delivery.advance(now, parts, limit) {
            parts.journal.failure.get_or_insert(refusal);
        }
        let (me, leads) = (parts.endpoint.id, matches!(self.duty, Duty::Leading(_)));
        let handed = self.delivery.summary().progress_of(me.0).unwrap_or_default().sent;
        let handed = if parts.options.send_only { Position(u64::MAX) } else { handed };
        parts.own.advance(me, &parts.journal, leads, handed, &mut parts.app);
    }

    /// Ends a leave, or a membership that cannot go on for `reason`.
    fn finish(&mut self, reason: Option<Reason>) {
        if let Some(reason) = reason.filter(|_| self.parts.app.shared.has_pending_sends()) {
            self.parts.app.record_loss(&reason);
        }
        let departure = self.parts.app.depart(reason);
        self.stop(Notice::Left(Box::new(departure)));
    }

    fn refuse(&mut self, refusal: Refusal) {
        if self.parts.app.shared.has_pending_sends() {
            self.parts.app.record_loss(&refusal);
        }
        self.parts.app.depart(None);
        self.stop(Notice::Refused(Box::new(refusal)));
    }

    fn stop(&mut self, last: Notice) {
        if !std::mem::replace(&mut self.done, true) {
            self.delivery.close();
            self.parts.app.shared.close();
            self.last_notice = Some((last, self.next_beat + self.parts.beat * BEATS_TO_LEAVE));
        }
    }

    /// Holds the last notice back until the directory is free, since the application may then open that again.
    fn advance_stop(&mut self, now: Time) {
        if let Some((last, _)) = self.last_notice.take_if(|(_, limit)| self.parts.journal.close() || now >= *limit) {
            self.parts.app.notices.push(last);
        }
    }
}

impl OpenStore {
    /// A new store in memory.
    pub fn in_memory(options: vcast_journal::store::Options) -> Result<Self, vcast_journal::Error> {
        let store = vcast_journal::store::open(vcast_journal::disk::Memory::default(), options)?;
        let storage = Box::new(InMemory::new(store.writer, store.reader));
        Ok(Self { opened: store.opened, storage, handle: store.handle })
    }
}

/// What is sent to a peer that is neither this member's leader nor its follower: only pings and pongs.
struct Nothing;

impl Content for Nothing {
    fn read(&self, _name: Rank, _from: Position, _to: Position) -> &[u8] {
        &[]
    }

    fn write(&mut self, _turn: &mut Turn<'_, '_>) {}
}

impl Role for JournalMember {
    fn parts(&self) -> (&Endpoint, &AppPort) {
        (&self.parts.endpoint, &self.parts.app)
    }

    fn parts_mut(&mut self) -> (&mut Endpoint, &mut AppPort) {
        (&mut self.parts.endpoint, &mut self.parts.app)
    }

    fn set_seeds(&mut self, seeds: Seeds) {
        self.discovery.seeds = SeedScan::new(seeds);
    }

    fn on_address_changed(&mut self) {
        self.discovery.moving = BEATS_TO_LEAVE;
        self.discovery.announce(&mut self.parts);
    }

    fn receive(&mut self, now: Time, &address: &SocketAddr, multicast: bool, datagram: Datagram<'_>) -> bool {
        let Parts { endpoint, app, .. } = &mut self.parts;
        match endpoint.open(now, address, multicast, datagram, app) {
            Some((label, source, body)) if !self.done => self.on_datagram(now, label, &source, body),
            _ => false,
        }
    }

    fn on_port_closed(&mut self, address: SocketAddr) {
        let is_leader =
            |follower: &Follower| self.parts.peers.get(follower.leader).is_some_and(|peer| peer.address() == address);
        if matches!(&self.duty, Duty::Following(follower) if is_leader(follower)) {
            self.election.on_leader_lost();
        }
        self.parts.peers.on_port_closed(address);
        if let Some(extension) = &mut self.extension {
            extension.on_port_closed(address);
        }
    }

    fn advance(&mut self, now: Time) {
        if self.done {
            return self.advance_stop(now);
        }
        self.parts.journal.poll(now);
        if now >= self.next_beat {
            self.beat(now);
        }
        if !self.parts.journal.is_established() {
            self.choose_founding();
        }
        if matches!(&self.duty, Duty::Following(follower) if self.parts.peers.get(follower.leader).is_none()) {
            self.duty = Duty::None;
            self.election.on_leader_lost();
        }
        self.advance_election(now);
        self.parts.journal.save_vote(now);
        self.replicate(now);
        self.deliver(now);
        self.mender.advance(&mut self.parts);
        if self.parts.journal.committed - self.pruned_at >= self.parts.journal.sizes.near {
            self.prune(now);
        }
        match self.parts.journal.failure.take() {
            Some(refusal) => self.refuse(refusal),
            None => self.advance_leave(),
        }
        self.advance_stop(now);
    }

    fn transmit(&mut self, now: Time, out: &mut dyn Outlet) -> bool {
        let parts = &mut self.parts;
        let mut has_sent = match &mut self.duty {
            Duty::Following(follower) => follower.transmit(now, parts, out),
            Duty::Leading(leader) => leader.transmit(now, parts, out),
            Duty::None => false,
        };
        if let Some(extension) = self.extension.as_mut().filter(|_| !self.done) {
            has_sent |= extension.transmit(now, &mut parts.endpoint, out);
        }
        parts.endpoint.link.transmit(out);
        let label = parts.label();
        for peer in parts.peers.all_mut().filter(|peer| peer.connection.is_owing() && !self.duty.serves(peer.id())) {
            peer.connection.transmit(now, label, &mut parts.endpoint.link, out, &mut Nothing);
        }
        // A leader's own write can wait until its records are on their way, which is the longer path.
        if !self.done {
            parts.journal.flush(now);
        }
        has_sent
    }

    fn deadline(&self, now: Time) -> Time {
        let parts = &self.parts;
        if !parts.endpoint.link.is_idle() {
            return now;
        } else if self.done {
            return self.last_notice.as_ref().map_or(Time::NEVER, |&(_, limit)| limit);
        } else if parts.peers.all().any(|peer| peer.connection.is_owing()) || parts.own.has_news() {
            return now;
        }
        let duty = match &self.duty {
            Duty::Following(follower) => follower.deadline(now, parts),
            Duty::Leading(leader) => leader.deadline(now, &parts.journal),
            Duty::None => Time::NEVER,
        };
        let extension = self.extension.as_ref().map_or(Time::NEVER, |extension| extension.deadline(now));
        let timers = [
            duty,
            extension,
            self.election.deadline(),
            parts.journal.deadline(),
            self.delivery.deadline(now, &parts.app),
        ];
        timers.into_iter().fold(self.next_beat, Time::min)
    }

    fn leave(&mut self) {
        self.leave.get_or_insert(Leave::new(false));
    }

    fn close(&mut self) {
        self.leave.get_or_insert(Leave::new(true)).is_closing = true;
    }

    fn fail(&mut self) {
        self.close();
    }

    fn needs_reader(&self, panicked: bool) -> bool {
        let options = self.parts.options;
        options.stateful || options.is_listener() || (panicked && !options.send_only)
    }

    fn is_done(&self) -> bool {
        self.done && self.last_notice.is_none() && self.parts.endpoint.link.is_idle()
    }

    fn show(&self, now: Time, status: &mut GroupStatus) {
        self.describe(now, status);
    }

    fn force(&mut self, _number: Option<u32>) -> bool {
        self.refound()
    }

    fn change_voter(&mut self, name: String, add: bool) {
        if self.voter_changes.len() < MAX_MEMBERS {
            self.voter_changes.push_back(VoterChange { name, add, beats: 0, was_due: false });
        } else {
            self.parts.app.notices.warn(Warning::VotersUnchanged(name));
        }
    }
}

impl Duty {
    /// Whether it sends what is owed to the peer with `id`.
    fn serves(&self, id: Incarnation) -> bool {
        match self {
            Self::None => false,
            Self::Following(follower) => follower.leader == id,
            Self::Leading(leader) => leader.last_index_at(id).is_some(),
        }
    }
}
