//! A client or a listener: a process outside the view, with a channel to one member of it.

mod caller;
mod host_watch;
mod open_calls;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use vcast_ringbuf::Reader;

use caller::Caller;
use host_watch::{HostWatch, PING_TICKS, Step};
use open_calls::OpenCalls;

use super::app::{AppPort, CallQueue, Domain, Inbox, Readers, Shared};
use super::audit::{Rule, obey};
use super::channel::Channel;
use super::context::Context;
use super::endpoint::Endpoint;
use super::journal::{JournalMember, JournalOptions};
use super::link::{Datagram, Outlet, Route, Source};
use super::membership::contacts::{Contact, Contacts, Proof, RECENT};
use super::membership::identity::Identity;
use super::notice::{Installed, Notice, Run};
use super::report::{Difference, GroupView, Place, Reason, Refusal, View, Warning};
use super::role::Role;
use super::seeds::{SeedScan, Seeds};
use super::settings::{Settings, TICKS_TO_SUSPECT};
use super::status::{GroupStatus, State};
use super::time::Time;
use vcast_wire::channel_message::ChannelMessage;
use vcast_wire::chunk::{Chunk, Chunks};
use vcast_wire::control::{
    Attachment, Control, Decision, Dismissal, GroupParams, Hello, NameHash, Running, Standing, Whereabouts,
};
use vcast_wire::frame::Order;
use vcast_wire::ids::{Incarnation, MAX_MEMBERS, Rank, ViewId, ViewNumber};
use vcast_wire::journal::{Directions, JournalMessage, Start};
use vcast_wire::key::Keyring;

struct Host {
    channel: Channel,
    /// A listener's readers of its messages and its state, until they go with its first view.
    readers: (Option<Reader>, Option<Reader>),
    /// The last view that it told of.
    view: Option<Arc<Decision>>,
    watch: HostWatch,
    /// The member that was last asked whether the host is still in the view.
    asked: Rank,
}

/// Why a process attaches to a group from outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Client,
    Listener {
        with_state: bool,
    },
    /// A listener of a journaled group, from the entry with this index.
    ListenerFrom(u64),
}

pub struct Outsider {
    cx: Context,
    contacts: Contacts,
    /// None in a listener.
    caller: Option<Caller>,
    host: Option<Host>,
    lost_host: Option<Incarnation>,
    /// The last view that the application was told of.
    told: ViewId,
    next_tick: Time,
    /// Ticks without a host.
    homeless: u32,
    /// The members that failed to give this listener its state, the latest last.
    failed_donors: Vec<Incarnation>,
    purpose: Purpose,
    /// The listener that goes on in its place, if the group has turned out to have a journal.
    successor: Option<Box<JournalMember>>,
    done: bool,
}

impl Outsider {
    pub fn new(
        now: Time,
        settings: Settings,
        purpose: Purpose,
        domain: &Arc<Domain>,
        keys: Option<Keyring>,
        seed: [u8; 32],
    ) -> (Self, Arc<CallQueue>, Inbox) {
        let with_state = purpose == Purpose::Listener { with_state: true };
        let identity = Identity::of_outsider(&settings, purpose == Purpose::Client, with_state);
        let app = AppPort::new(&settings.group, Shared::new(domain, false));
        let mut cx = Context::new(Endpoint::new(settings, keys, seed, &app), app, identity);
        let is_client = purpose == Purpose::Client;
        let (call_queue, posted) = CallQueue::of_outsider(&cx.app.shared, is_client, cx.endpoint.settings.ring_size);
        let inbox = Inbox::new(cx.app.shared.clone(), &cx.endpoint.settings);
        let caller = posted.map(|posted| Caller::new(OpenCalls::new(posted, call_queue.max_len()), cx.endpoint.id));
        let mut contacts = Contacts::default();
        contacts.restart(&mut cx.endpoint);
        let told = ViewId::default();
        let outsider = Self {
            cx,
            contacts,
            caller,
            host: None,
            lost_host: None,
            told,
            next_tick: now,
            homeless: 0,
            failed_donors: Vec::new(),
            purpose,
            successor: None,
            done: false,
        };
        (outsider, call_queue, inbox)
    }

    fn standing(&self) -> Standing {
        let (client, attempt) = self.caller.as_ref().map(|caller| (caller.id, caller.attempt)).unzip();
        let host = self.host.as_ref().map(|host| host.channel.peer().incarnation());
        Standing::Outsider(Attachment { host, client, attempt: attempt.unwrap_or(0) })
    }

    fn tick(&mut self, now: Time) {
        let paused = self.cx.endpoint.start_tick(now, &mut self.next_tick);
        self.contacts.tick(&mut self.cx.endpoint, paused);
        if let Some(caller) = &mut self.caller {
            caller.tick(&self.cx.app);
        }
        let standing = self.standing();
        let Some(host) = &mut self.host else {
            return self.search(standing);
        };
        host.channel.tick(&mut self.cx.app.notices);
        host.channel.unicast.ping |= host.view.is_some() && host.channel.quiet >= PING_TICKS;
        let patience = if host.view.is_some() { TICKS_TO_SUSPECT } else { RECENT };
        if host.channel.quiet >= patience {
            self.lose_host(Reason::HostLost);
        } else if host.view.is_none() {
            self.contacts.greet_one(standing, host.channel.address(), &mut self.cx.endpoint, &self.cx.identity);
        } else if host.channel.quiet > PING_TICKS + 1 {
            self.ask_about_host();
        }
    }

    fn watch_host(&mut self, now: Time) {
        let Some(Host { channel, view, watch, .. }) = &mut self.host else { return };
        let has_open_calls = view.is_some() && self.caller.as_ref().is_some_and(Caller::has_open_calls);
        let (round_trip, tick) = (channel.unicast.path.least_round_trip(), self.cx.endpoint.settings.tick());
        match watch.advance(now, has_open_calls, round_trip, tick) {
            Step::Wait => {}
            Step::Ping => channel.unicast.ping = true,
            Step::PingAndAskOthers => {
                channel.unicast.ping = true;
                self.ask_about_host();
            }
            Step::GiveUp => self.lose_host(Reason::HostLost),
        }
    }

    /// Greets the next of the other members, whose answer says if the host is no longer in the view.
    fn ask_about_host(&mut self) {
        let standing = self.standing();
        let Some(Host { channel, view: Some(view), asked, .. }) = &mut self.host else { return };
        let others = view.ranks().filter(|rank| view.member(rank) != channel.peer());
        if let Some(next) = others.after(*asked).filter(|_| obey(Rule::OutsiderAsksOthers)) {
            *asked = next;
            self.contacts.greet_one(
                standing,
                view.members[next].profile.address,
                &mut self.cx.endpoint,
                &self.cx.identity,
            );
        }
    }

    fn search(&mut self, standing: Standing) {
        if self.cx.app.is_dormant() {
            return;
        }
        self.homeless = self.homeless.saturating_add(1);
        let backoff = self.cx.identity.transfer_backoff();
        if self.homeless < backoff {
            return;
        }
        if !self.choose_host() {
            self.contacts.search(standing, &mut self.cx.endpoint, &self.cx.identity);
        }
        if self.homeless == backoff + 3 * TICKS_TO_SUSPECT {
            self.cx.app.notices.warn(Warning::NoHost);
        }
    }

    /// Whether an outsider that has lost its host need not wait for more answers before it chooses the next.
    fn has_heard_from_all(&self, running: &Running) -> bool {
        let is_other = |contact: &Contact| Some(contact.profile.member.incarnation()) != self.lost_host;
        let answers = self.contacts.running().filter(|(contact, _)| contact.unanswered <= RECENT && is_other(contact));
        let lists_lost_host = running.view() == self.told;
        let may_choose = !self.cx.app.is_dormant() && self.homeless >= self.cx.identity.transfer_backoff();
        may_choose
            && running.lineage.id == self.told.lineage
            && answers.count() + usize::from(lists_lost_host) >= running.size.into()
    }

    /// Attaches to one of the members that have answered. Returns whether any is willing.
    fn choose_host(&mut self) -> bool {
        // With calls to retry, the oldest member is the likeliest to know what became of them.
        let (retries, lot) = (self.caller.as_ref().is_some_and(Caller::has_retries), self.cx.endpoint.random());
        let willing = self.contacts.running().filter(|(contact, running)| {
            contact.unanswered <= RECENT && running.hosts && (contact.profile.stateful || !self.cx.identity.stateful)
        });
        let chosen = willing.min_by_key(|(contact, running)| {
            let failed = self.failed_donors.iter().position(|&donor| donor == contact.profile.member.incarnation());
            let turn = lot.wrapping_add(running.rank.0.into()) % u64::from(running.size.max(1));
            (running.lineage, failed, if retries { running.rank.0.into() } else { turn })
        });
        let Some((contact, running)) = chosen else { return false };
        if let Err(error) = self.attach(Channel::new(&contact.profile, &self.cx.endpoint), running.size.into()) {
            self.stop(Notice::Refused(Box::new(error.into())));
        }
        true
    }

    /// Asks one of a group's `members` to be the host.
    fn attach(&mut self, mut channel: Channel, members: u32) -> io::Result<()> {
        let failed_rounds = self.cx.identity.failed_transfers / members.max(1);
        let messages = Some(channel.expect_messages()?).filter(|_| self.caller.is_none());
        let state = self
            .cx
            .identity
            .stateful
            .then(|| channel.expect_state(self.cx.endpoint.member(), failed_rounds))
            .transpose()?;
        let address = channel.address();
        let (readers, watch) = ((messages, state), HostWatch::default());
        self.host = Some(Host { channel, readers, view: None, watch, asked: Rank::OLDEST });
        let standing = self.standing();
        self.contacts.greet_one(standing, address, &mut self.cx.endpoint, &self.cx.identity);
        Ok(())
    }

    /// Each channel has an incarnation of its own.
    fn lose_host(&mut self, reason: Reason) {
        let Some(Host { channel, view, .. }) = self.host.take() else { return };
        if reason == Reason::DonorLost {
            self.failed_donors.retain(|&donor| donor != channel.peer().incarnation());
            if self.failed_donors.len() == MAX_MEMBERS {
                self.failed_donors.remove(0);
            }
            self.failed_donors.push(channel.peer().incarnation());
        }
        self.lost_host = Some(channel.peer().incarnation());
        self.contacts.forget(channel.peer().incarnation());
        self.contacts.remember(Whereabouts { address: channel.address(), name: NameHash::of(channel.peer().name()) });
        if let Some(caller) = &mut self.caller {
            caller.on_host_lost();
        }
        if self.caller.is_some() || view.is_none() {
            self.cx.endpoint.reincarnate();
        } else {
            let departure = self.cx.app.depart(Some(reason));
            if let Err(error) = self.cx.next_life(departure) {
                self.stop(Notice::Refused(Box::new(error.into())));
            }
        }
        self.contacts.restart(&mut self.cx.endpoint);
        self.next_tick = Time(0);
    }

    fn on_hello(&mut self, hello: &Hello, source: &Source) {
        let Standing::Running(running) = hello.standing else { return };
        if hello.group != self.cx.endpoint.settings.group || self.contacts.record(hello, source) != Proof::Answer {
            return;
        }
        if let Some(Host { channel, view: Some(view), .. }) = &self.host {
            let is_later = running.lineage.id == view.lineage.id && running.number > view.id().number;
            if is_later && hello.ended.contains(&channel.peer().incarnation()) {
                self.take_messages();
                self.lose_host(Reason::HostLost);
            }
            return;
        }
        let (ours, theirs) = (self.cx.identity.params, hello.params);
        let needed = GroupParams { ring_size: ours.ring_size, ..theirs };
        let differs = if ours.service && !theirs.service {
            Some(Refusal::NotAService)
        } else if matches!(self.purpose, Purpose::ListenerFrom(_)) {
            Some(Refusal::NoJournal)
        } else {
            Difference::between(needed, theirs).map(Refusal::Differs)
        };
        if let Some(refusal) =
            differs.or_else(|| Refusal::for_lack_of_state(self.cx.identity.stateful, &hello.profile, &running))
        {
            self.stop(Notice::Refused(Box::new(refusal)));
        } else if self
            .host
            .as_ref()
            .is_some_and(|host| host.view.is_none() && *host.channel.peer() == hello.profile.member)
        {
            let standing = self.standing();
            self.contacts.answer(hello, standing, true, &[], &mut self.cx.endpoint, &self.cx.identity);
        } else if self.host.is_none() && self.has_heard_from_all(&running) {
            self.choose_host();
        }
    }

    /// A member at `address` says that the group has a journal.
    fn on_directions(&mut self, now: Time, address: SocketAddr, directions: &Directions) {
        if self.done
            || self.host.is_some()
            || self.told != ViewId::default()
            || !self.contacts.is_challenge(directions.echo)
        {
            return;
        }
        let start = match self.purpose {
            Purpose::Client => return self.stop(Notice::Refused(Box::new(Refusal::for_journal(directions.params)))),
            Purpose::Listener { with_state: true } => Start::Snapshot,
            Purpose::Listener { with_state: false } => Start::Index(directions.last_index.saturating_add(1)),
            Purpose::ListenerFrom(index) => Start::Index(index),
        };
        let options = JournalOptions { start, stateful: start == Start::Snapshot, ..JournalOptions::default() };
        let mut app = AppPort::new(&self.cx.app.group, self.cx.app.shared.clone());
        app.notices = std::mem::take(&mut self.cx.app.notices);
        let (endpoint, seeds) = (self.cx.endpoint.successor(&app), std::mem::take(&mut self.contacts.seeds));
        match JournalMember::listener(now, endpoint, app, options, seeds, address) {
            Ok(listener) => (self.successor, self.done) = (Some(Box::new(listener)), true),
            Err(refusal) => self.stop(Notice::Refused(Box::new(refusal))),
        }
    }

    fn take_messages(&mut self) {
        let (Some(host), cx) = (&mut self.host, &mut self.cx) else { return };
        while let Some((note, bytes, to)) = host.channel.take_message() {
            let run = |log, order, sent_in| Run {
                log,
                order,
                from: to.back(bytes.len()),
                to,
                sent_in,
                entry_end: None,
                index: 0,
            };
            match (note, &mut self.caller) {
                (ChannelMessage::Run { log, order, sent_in }, None)
                    if host.view.as_ref().is_some_and(|v| v.ranks().has(log)) =>
                {
                    cx.app.notices.push(Notice::Run(run(log, order, sent_in)));
                }
                (ChannelMessage::View(decision), caller) if decision.is_sound() && !decision.members.is_empty() => {
                    for member in &decision.members {
                        self.contacts.remember(member.profile.whereabouts());
                    }
                    (host.view, self.homeless) = (Some(decision.clone()), 0);
                    let (messages, state) = std::mem::take(&mut host.readers);
                    let news = std::mem::replace(&mut self.told, decision.id()) != decision.id();
                    if caller.is_none() || (news && !cx.app.notices.is_overflowing()) {
                        let place =
                            Place::Outside { me: Arc::new(cx.endpoint.member()), state_follows: state.is_some() };
                        let view = View::of_group(GroupView { group: cx.app.group.clone(), decision, place });
                        let state = state.map(|state| cx.app.notices.expect_state(state, cx.endpoint.settings.backlog));
                        cx.app.notices.push(Notice::View(Box::new(Installed {
                            view,
                            readers: Readers::Channel(messages),
                            state,
                        })));
                        cx.app.shared.tally.views.add(1);
                    }
                    // A run with no messages makes the application free the view's own bytes.
                    if caller.is_none() {
                        cx.app.notices.push(Notice::Run(run(Rank(0), Order::Fifo, ViewNumber(0))));
                    }
                }
                (note, Some(caller)) => caller.on_message(note, bytes, host.view.as_deref(), &mut cx.app),
                _ => cx.app.shared.tally.malformed.add(1),
            }
        }
    }

    fn finish_leave(&mut self, reason: Option<Reason>) {
        if let Some(reason) = reason {
            self.cx.app.record_loss(&reason);
        }
        let departure = self.cx.app.depart(reason);
        self.stop(Notice::Left(Box::new(departure)));
    }

    fn stop(&mut self, last: Notice) {
        if let Some(Host { channel, .. }) = self.host.take() {
            self.cx.endpoint.link.post_in(
                channel.label(),
                Route::one(&channel.address()),
                &Control::Dismissed(Dismissal::Gone),
            );
        }
        self.cx.app.shared.close();
        let had_calls = self.caller.as_mut().is_some_and(|caller| caller.abandon(&mut self.cx));
        if let (true, Notice::Refused(refusal)) = (had_calls, &last) {
            self.cx.app.record_loss(refusal);
        }
        self.cx.app.notices.push(last);
        self.done = true;
    }
}

impl Role for Outsider {
    fn parts(&self) -> (&Endpoint, &AppPort) {
        (&self.cx.endpoint, &self.cx.app)
    }

    fn parts_mut(&mut self) -> (&mut Endpoint, &mut AppPort) {
        (&mut self.cx.endpoint, &mut self.cx.app)
    }

    fn show(&self, now: Time, status: &mut GroupStatus) {
        status.group.state = if self.caller.is_some() { State::Client } else { State::Listener };
        (status.group.refusing, status.group.contacts) = (self.cx.endpoint.link.refusing(now), self.contacts.len());
    }

    fn set_seeds(&mut self, seeds: Seeds) {
        self.contacts.seeds = SeedScan::new(seeds);
    }

    fn receive(&mut self, now: Time, &address: &SocketAddr, multicast: bool, datagram: Datagram<'_>) -> bool {
        // The group's multicast is not for an outsider, and is dropped before any work is spent on it.
        let opened = (!multicast && !self.done)
            .then(|| self.cx.endpoint.open(now, address, multicast, datagram, &mut self.cx.app));
        let Some((view, source, body)) = opened.flatten() else { return false };
        let mut data = false;
        for chunk in Chunks(body).flatten() {
            let on_channel = |host: &&mut Host| {
                view == ViewId::of_channel_to(self.cx.endpoint.id, None)
                    && host.channel.peer().incarnation() == source.sender
            };
            match (chunk, self.host.as_mut().filter(on_channel)) {
                (Chunk::Control(fragment, bytes), host) => {
                    match self.cx.endpoint.link.assemble(&source, fragment, bytes) {
                        Some(Control::Hello(hello)) if !self.done => self.on_hello(&hello, &source),
                        Some(Control::Journal(JournalMessage::Directions(directions))) => {
                            self.on_directions(now, address, &directions);
                        }
                        Some(Control::Dismissed(why)) if host.is_some() => {
                            self.take_messages();
                            self.lose_host(if why == Dismissal::Behind {
                                Reason::FellBehind
                            } else {
                                Reason::HostLost
                            });
                        }
                        _ => {}
                    }
                }
                (chunk, Some(host)) => {
                    data |= matches!(chunk, Chunk::Data { .. });
                    host.watch.heard(data);
                    if let Chunk::Pong(pong) = chunk {
                        host.watch.on_pong(Time(pong.ping.get()));
                    }
                    host.channel.on_chunk(now, &mut self.cx.app, source.len, chunk);
                }
                _ => {}
            }
        }
        data
    }

    fn on_address_changed(&mut self) {
        // The host goes on sending to the old address.
        self.lose_host(Reason::HostLost);
    }

    fn on_port_closed(&mut self, address: SocketAddr) {
        if let Some(host) = &mut self.host
            && host.channel.address() == address
        {
            host.watch.on_port_closed();
        }
    }

    fn advance(&mut self, now: Time) {
        if now >= self.next_tick && !self.done {
            self.tick(now);
        }
        self.cx.app.notices.spill();
        self.take_messages();
        if let Some(caller) = self.caller.as_mut().filter(|_| !self.done) {
            let host = self.host.as_mut().and_then(|host| Some((&mut host.channel, host.view.as_deref()?)));
            caller.advance(now, &mut self.cx, host);
            if let Some(delivered) = caller.leave_outcome() {
                let reason = if self.told == ViewId::default() { Reason::NotJoined } else { Reason::Unconfirmed };
                self.finish_leave((!delivered).then_some(reason));
            }
        }
        self.watch_host(now);
        let Some(host) = &mut self.host else { return };
        host.channel.advance(now, &mut self.cx.app);
        if host.channel.has_state() {
            self.cx.identity.failed_transfers = 0;
        } else if host.channel.is_aborted() {
            self.lose_host(Reason::DonorLost);
        }
    }

    fn transmit(&mut self, now: Time, out: &mut dyn Outlet) -> bool {
        self.cx.endpoint.link.transmit(out);
        self.host.as_mut().is_some_and(|host| host.channel.transmit(now, &mut self.cx.endpoint.link, out))
    }

    fn deadline(&self, now: Time) -> Time {
        let host = self.host.iter().map(|host| host.channel.deadline(now).min(host.watch.deadline()));
        let timers = host.chain(self.caller.iter().map(Caller::deadline));
        match () {
            () if !self.cx.endpoint.link.is_idle() => now,
            () if self.done => Time::NEVER,
            () => timers.fold(self.next_tick, Time::min),
        }
    }

    fn leave(&mut self) {
        match &mut self.caller {
            _ if self.done => {}
            Some(caller) => caller.leave(),
            None => self.finish_leave(None),
        }
    }

    /// A client's calls have their effect though nobody reads the answers.
    fn needs_reader(&self, _panicked: bool) -> bool {
        self.caller.is_none()
    }

    fn is_done(&self) -> bool {
        self.done && self.cx.endpoint.link.is_idle()
    }

    fn take_successor(&mut self) -> Option<Box<dyn Role>> {
        Some(self.successor.take()?)
    }

    fn is_dormant(&self) -> bool {
        self.cx.app.is_dormant()
    }
}
