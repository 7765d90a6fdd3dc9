//! One process's datagrams in one group or topic: seals, opens and counts them, and carries control messages.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::SocketAddr;
use std::sync::Arc;

use super::counters::Tally;
use super::refusals::Refusals;
use super::report::Warning;
use super::sent::SentDatagrams;
use super::settings::{Settings, group_hash};
use super::time::Time;
use vcast_wire::burst::Burst;
use vcast_wire::chunk::{Fragment, Head, Tag};
use vcast_wire::control::Control;
use vcast_wire::fragments::Assembler;
use vcast_wire::header::HEADER_LEN;
use vcast_wire::ids::{Incarnation, LineageId, MAX_MEMBERS, ViewId, ViewNumber};
use vcast_wire::inquiry::{Account, Inquiry};
use vcast_wire::key::Keyring;
use vcast_wire::sealer::{MAX_TRAILER_LEN, Sealer, open_private};

/// A datagram that any IP path takes.
pub const MIN_DATAGRAM: usize = 548;
const FRAGMENT_LEN: usize = MIN_DATAGRAM - HEADER_LEN - MAX_TRAILER_LEN - size_of::<Head>() - size_of::<Fragment>();
const MAX_QUEUED: usize = 4 * MAX_MEMBERS;

/// Takes the bursts that the protocol makes.
pub trait Outlet {
    /// A buffer for the next burst, if one is free.
    fn buffer(&mut self) -> Option<&mut [u8]>;
    /// Whether earlier bursts wait for room, so that no buffer is free.
    fn is_full(&self) -> bool {
        false
    }
    /// Sends the start of that buffer as datagrams of `segment` bytes.
    fn send(&mut self, len: usize, segment: usize, route: Route<'_>);

    /// A buffer for a burst of [private](Datagram::Private) datagrams, if all whom `route` reaches can be sent those.
    fn private_buffer(&mut self, _route: Route<'_>) -> Option<&mut [u8]> {
        None
    }
    /// Sends the start of that buffer along that route.
    fn send_private(&mut self, _len: usize, _segment: usize) {}

    /// A buffer for the next piece of a burst that has begun to leave. Being full does not withhold it.
    fn buffer_for_rest(&mut self) -> Option<&mut [u8]> {
        self.buffer()
    }

    /// Sends a burst with a send for each datagram, so that the network never sees them as one packet.
    fn send_singly(&mut self, len: usize, segment: usize, route: Route<'_>) {
        let Some(burst) = self.buffer_for_rest().map(|buffer| buffer[..len].to_vec()) else {
            return;
        };
        for datagram in burst.chunks(segment) {
            let Some(buffer) = self.buffer_for_rest() else {
                return;
            };
            buffer[..datagram.len()].copy_from_slice(datagram);
            self.send(datagram.len(), segment, route);
        }
    }
}

/// An outlet that takes bursts apart if `singly` is set, for paths that may lose them.
pub struct Splitter<'a> {
    pub out: &'a mut dyn Outlet,
    pub singly: bool,
}

impl Outlet for Splitter<'_> {
    fn buffer(&mut self) -> Option<&mut [u8]> {
        self.out.buffer()
    }

    fn send(&mut self, len: usize, segment: usize, route: Route<'_>) {
        if self.singly && len > segment {
            self.out.send_singly(len, segment, route);
        } else {
            self.out.send(len, segment, route);
        }
    }

    fn private_buffer(&mut self, route: Route<'_>) -> Option<&mut [u8]> {
        self.out.private_buffer(route)
    }

    fn send_private(&mut self, len: usize, segment: usize) {
        self.out.send_private(len, segment);
    }
}

/// A datagram that has arrived, and has not been checked yet.
pub enum Datagram<'a> {
    /// It ends in a tag or a checksum, and is decrypted in place.
    Sealed(&'a mut [u8]),
    /// It came through shared memory from a process that has proved its key, and needs neither.
    Private(&'a [u8]),
}

impl Datagram<'_> {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Sealed(bytes) => bytes,
            Self::Private(bytes) => bytes,
        }
    }
}

/// Where a datagram came from.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    pub sender: Incarnation,
    pub address: SocketAddr,
    pub multicast: bool,
    pub counter: u64,
    pub len: usize,
}

/// Where a burst goes.
#[derive(Clone, Copy, Debug)]
pub struct Route<'a> {
    pub to: &'a [SocketAddr],
    /// Whether multicast must reach this host too.
    pub local: bool,
}

impl<'a> Route<'a> {
    pub fn one(to: &'a SocketAddr) -> Self {
        Self { to: std::slice::from_ref(to), local: true }
    }
}

struct Queued {
    to: Vec<SocketAddr>,
    local: bool,
    view: ViewId,
    /// What its header names, if not the hash of this group.
    hash: Option<u32>,
    bytes: Vec<u8>,
}

pub struct Link {
    id: Incarnation,
    /// The hash of the group's or topic's name.
    group: u32,
    keys: Option<Keyring>,
    pub sealer: Sealer,
    pub sent: SentDatagrams,
    pub tally: Arc<Tally>,
    queue: VecDeque<Queued>,
    assembler: Assembler,
    refusals: Refusals,
}

impl Link {
    pub fn new(id: Incarnation, settings: &Settings, keys: Option<Keyring>, tally: Arc<Tally>) -> Self {
        Self {
            id,
            group: group_hash(&settings.group),
            sealer: Sealer::new(keys.as_ref(), id.0),
            keys,
            sent: SentDatagrams::new(),
            tally,
            queue: VecDeque::new(),
            assembler: Assembler::default(),
            refusals: Refusals::new(settings),
        }
    }

    /// Goes on as the incarnation `id`, and forgets all that the one before had sent, queued and half received.
    pub fn reincarnate(&mut self, id: Incarnation) {
        self.id = id;
        self.sealer = Sealer::new(self.keys.as_ref(), id.0);
        self.sent = SentDatagrams::new();
        self.queue.clear();
        self.assembler = Assembler::default();
    }

    pub fn hash(&self) -> u32 {
        self.group
    }

    pub fn set_hash(&mut self, hash: u32) {
        self.group = hash;
    }

    pub fn keys(&self) -> Option<&Keyring> {
        self.keys.as_ref()
    }

    pub fn set_keys(&mut self, keys: &Keyring) {
        self.sealer.set_keys(keys);
        self.keys = Some(keys.clone());
    }

    /// Verifies and counts another process's datagram, and returns the view that it names, its source and its body.
    /// A datagram that is refused may cause a call of `warn`.
    #[inline]
    pub fn open<'a>(
        &mut self,
        now: Time,
        address: SocketAddr,
        multicast: bool,
        datagram: Datagram<'a>,
        warn: impl FnOnce(Warning),
    ) -> Option<(ViewId, Source, &'a [u8])> {
        let len = datagram.bytes().len();
        let opened = match datagram {
            Datagram::Sealed(bytes) => self.sealer.open(bytes),
            Datagram::Private(bytes) => open_private(bytes),
        };
        let (header, body) = match opened {
            Ok(opened) => opened,
            Err(reject) => {
                if let Some(warning) = self.refusals.record(now, address, reject, &self.tally) {
                    warn(warning);
                }
                return None;
            }
        };
        self.tally.datagrams_received.add(1);
        self.tally.bytes_received.add(len);
        let view = ViewId { lineage: LineageId(header.lineage.get()), number: ViewNumber(header.view.get()) };
        let source =
            Source { sender: Incarnation(header.sender), address, multicast, counter: header.counter.get(), len };
        (source.sender != self.id).then_some((view, source, body))
    }

    /// Why datagrams are being refused, if any has been lately.
    pub fn refusing(&self, now: Time) -> Option<String> {
        self.refusals.recent(now).map(Warning::to_string)
    }

    /// Sends what `fill` writes. Returns false, without calling it, if no buffer is free.
    pub fn burst(
        &mut self,
        out: &mut dyn Outlet,
        (view, route, segment): (ViewId, Route<'_>, usize),
        fill: impl FnOnce(&mut Burst<'_>),
    ) -> bool {
        let (buffer, is_private) = match out.private_buffer(route) {
            Some(buffer) => (Some(buffer), true),
            None => (out.buffer(), false),
        };
        let Some(buffer) = buffer else {
            return false;
        };
        let mut burst = Burst::new(buffer, &mut self.sealer, self.group, view, segment);
        if is_private {
            burst.make_private();
        }
        fill(&mut burst);
        let len = burst.finish();
        if len > 0 && !route.to.is_empty() {
            if is_private {
                out.send_private(len, segment);
            } else {
                self.sent.record(route.to, &buffer[..len]);
                out.send(len, segment, route);
            }
            self.tally.datagrams_sent.add(len.div_ceil(segment) * route.to.len());
            self.tally.bytes_sent.add(len * route.to.len());
        }
        true
    }

    /// Queues a message that counts only in `view`. A full queue drops it, as the network might.
    pub fn post_in(&mut self, view: ViewId, route: Route<'_>, message: &Control) {
        self.enqueue(None, view, route, message);
    }

    /// Queues the answer to an `inquiry` that came from `source`.
    pub fn answer(&mut self, inquiry: &Inquiry, source: &Source, account: Account) {
        let message = Control::Account(Box::new(account));
        self.enqueue(Some(inquiry.reply_to), ViewId::default(), Route::one(&source.address), &message);
    }

    fn enqueue(&mut self, hash: Option<u32>, view: ViewId, route: Route<'_>, message: &Control) {
        if self.queue.len() < MAX_QUEUED && !route.to.is_empty() {
            let (to, local) = (route.to.to_vec(), route.local);
            self.queue.push_back(Queued { to, local, view, hash, bytes: message.encode() });
        }
    }

    /// Queues a message that belongs to no view.
    pub fn post(&mut self, route: Route<'_>, message: &Control) {
        self.post_in(ViewId::default(), route, message);
    }

    pub fn is_idle(&self) -> bool {
        self.queue.is_empty()
    }

    /// Sends the queued control messages, in datagrams that any path takes: small, and one at a time.
    pub fn transmit(&mut self, out: &mut dyn Outlet) {
        let out = &mut Splitter { out, singly: true };
        while let Some(queued) = self.queue.pop_front() {
            let message = BuildHasherDefault::<DefaultHasher>::default().hash_one(&queued.bytes).into();
            let count = queued.bytes.len().div_ceil(FRAGMENT_LEN) as u8;
            let route = Route { to: &queued.to, local: queued.local };
            let own_hash = self.group;
            self.group = queued.hash.unwrap_or(own_hash);
            let sent = self.burst(out, (queued.view, route, MIN_DATAGRAM), |burst| {
                for (index, part) in (0..count).zip(queued.bytes.chunks(FRAGMENT_LEN)) {
                    burst.put(Tag::Control, &Fragment { message, index, count }, part);
                }
            });
            self.group = own_hash;
            if !sent {
                return self.queue.push_front(queued);
            }
        }
    }

    /// Adds a fragment, and returns its control message once that is whole. One of a later release is skipped.
    pub fn assemble(&mut self, source: &Source, fragment: &Fragment, bytes: &[u8]) -> Option<Control> {
        if bytes.len() > FRAGMENT_LEN {
            return None;
        }
        let message = Control::decode(&self.assembler.add(source.sender, fragment, bytes)?);
        self.tally.malformed.add(message.is_none().into());
        message.filter(|message| !matches!(message, Control::Unknown))
    }
}
