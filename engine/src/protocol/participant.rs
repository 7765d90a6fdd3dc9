//! One process's part in one group, through all its lives.

mod joiner;
mod leave;
mod status;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use self::joiner::Joiner;
use self::leave::Leave;
use super::app::AppPort;
use super::app::{CallQueue, Cause, Domain, Inbox, Outbox, Shared};
use super::audit::{Rule, obey};
use super::calls::CallServer;
use super::context::Context;
use super::endpoint::Endpoint;
use super::link::{Datagram, Outlet, Route, Source};
use super::membership::contacts::Contacts;
use super::membership::identity::Identity;
use super::membership::leaver::Leaver;
use super::notice::Notice;
use super::report::{Reason, Refusal};
use super::role::Role;
use super::seeds::{SeedScan, Seeds};
use super::settings::{MemberOptions, Settings};
use super::status::GroupStatus;
use super::time::Time;
use super::view_state::{Ending, ViewState};
use vcast_wire::chunk::{Chunk, Chunks};
use vcast_wire::control::{Addressee, Control, Decision, Hello, NameHash, Standing};
use vcast_wire::ids::{Rank, ViewId, ViewNumber};
use vcast_wire::journal::JournalMessage;
use vcast_wire::key::Keyring;

enum Phase {
    Joining(Box<Joiner>),
    Running(Box<ViewState>),
    Leaver(Box<Leaver>),
    Done,
}

/// The protocol, as a state machine. It is given datagrams and the time, and asked for bursts,
/// notices and its next deadline.
pub struct Participant {
    cx: Context,
    contacts: Contacts,
    phase: Phase,
    next_tick: Time,
    leave: Option<Leave>,
    /// Whether that leave follows a panic of the application, and so counts as a failure.
    panicked: bool,
    /// Why the latest life to end against its will did so.
    last_reason: Option<Reason>,
    /// Whether a decision has named this process as evicted.
    is_evicted: bool,
}

impl Participant {
    /// Starts to look for the group. Also returns the application's two sides of the member.
    pub fn new(
        now: Time,
        settings: Settings,
        options: MemberOptions,
        domain: &Arc<Domain>,
        keys: Option<Keyring>,
        seed: [u8; 32],
    ) -> io::Result<(Self, Outbox, Inbox)> {
        let app = AppPort::new(&settings.group, Shared::new(domain, !options.independent));
        let app = AppPort { send_only: options.send_only, ..app };
        let identity = Identity::of_member(&settings, options);
        let mut cx = Context::new(Endpoint::new(settings, keys, seed, &app), app, identity);
        cx.rings.reserve_order_logs()?;
        let (log, readers) = cx.app.new_log(cx.endpoint.settings.ring_size)?;
        let (outbox, inbox) =
            (Outbox::new(cx.app.shared.clone(), log), Inbox::new(cx.app.shared.clone(), &cx.endpoint.settings));
        let mut contacts = Contacts::default();
        contacts.restart(&mut cx.endpoint);
        let phase = Phase::Joining(Box::new(Joiner::new(now, &cx, readers)));
        Ok((
            Self {
                cx,
                contacts,
                phase,
                next_tick: now,
                leave: None,
                panicked: false,
                last_reason: None,
                is_evicted: false,
            },
            outbox,
            inbox,
        ))
    }

    /// Makes this a member of a service, which its options must say.
    pub fn serve(&mut self, outbox: Outbox) -> Arc<CallQueue> {
        let call_server = CallServer::new(outbox, self.cx.endpoint.settings.ring_size);
        let call_queue = call_server.call_queue.clone();
        self.cx.call_server = Some(Box::new(call_server));
        call_queue
    }

    fn view_id(&self) -> Option<ViewId> {
        if let Phase::Running(view_state) = &self.phase { Some(view_state.view.id()) } else { None }
    }

    /// The sender's rank, if the datagram counts in the current view.
    #[inline]
    fn hear(&mut self, view: ViewId, source: &Source) -> Option<Rank> {
        match &mut self.phase {
            _ if view.number == ViewNumber(0) => return None,
            Phase::Running(view_state)
                if view == view_state.view.id() || (view == view_state.view.from && !obey(Rule::ViewFence)) =>
            {
                if let Some(peer) = view_state.hear(source) {
                    return Some(peer);
                }
            }
            Phase::Running(view_state) => view_state.hear_other_view(&mut self.cx, view, source),
            Phase::Leaver(leaver) if view == leaver.decision.id() => leaver.confirm(source.sender),
            _ => {}
        }
        self.cx.app.shared.tally.foreign.add(1);
        None
    }

    /// Whether a greeting to a remembered address is for this process.
    ///
    /// A default name changes with each restart, so a blocked member also asks for any process of the same host. That
    /// may belong to another deployment, so only a newly started one answers that has no `peers` to tell it its group.
    fn is_addressee(&self, addressee: Addressee) -> bool {
        let name = &self.cx.endpoint.settings.name;
        let is_new = matches!(self.phase, Phase::Joining(_)) && self.cx.identity.previous.is_none();
        let may_be_successor = is_new && self.contacts.seeds.is_empty();
        addressee.name == NameHash::of(name)
            || (may_be_successor && addressee.host.is_some() && addressee.host == NameHash::of_host_in(name))
            || !obey(Rule::AddressKeepsItsName)
    }

    fn on_control(&mut self, now: Time, source: &Source, peer: Option<Rank>, message: Control) {
        let is_misaddressed = match &message {
            Control::Hello(hello) => hello.addressee.is_some_and(|addressee| !self.is_addressee(addressee)),
            _ => false,
        };
        let cx = &mut self.cx;
        match (message, &mut self.phase) {
            (_, Phase::Joining(_)) if cx.app.is_dormant() => {}
            (Control::Hello(hello), _)
                if hello.group != cx.endpoint.settings.group
                    || hello.profile.member.incarnation() != source.sender
                    || is_misaddressed =>
            {
                cx.app.shared.tally.foreign.add(1);
            }
            (Control::Hello(mut hello), _) => {
                // An outsider speaks first and only to members, so it may be behind a NAT that it knows nothing of.
                if matches!(hello.standing, Standing::Outsider(_)) {
                    hello.profile.address = source.address;
                }
                self.on_hello(&hello, source);
            }
            (Control::Found(decision), Phase::Joining(joiner)) => joiner.on_found(cx, source.sender, &decision),
            (Control::Back(lineage), Phase::Joining(joiner)) => {
                if let Some(decision) = joiner.on_back(cx, source.sender, lineage) {
                    self.start(decision);
                }
            }
            (Control::Commit(decision), Phase::Joining(_))
                if cx.identity.previous.is_some_and(|previous| decision.evicted.contains(&previous)) =>
            {
                // The last life ended before it heard of its eviction.
                self.is_evicted = true;
                self.depart(now, Some(Reason::Evicted));
            }
            (Control::Commit(decision), Phase::Joining(_)) => self.start(decision),
            (Control::Commit(decision), Phase::Running(view_state)) => {
                self.is_evicted |= decision.evicted.contains(&cx.endpoint.id);
                view_state.on_commit(cx, source, decision);
                // What follows in this batch of datagrams belongs to the next view.
                self.advance(now);
            }
            (Control::Commit(decision), Phase::Leaver(leaver)) if decision.id() == leaver.decision.id() => {
                cx.endpoint.link.post(Route::one(&source.address), &Control::Installed(decision.id()));
            }
            (Control::Installed(view), Phase::Leaver(leaver)) if view == leaver.decision.id() => {
                leaver.confirm(source.sender)
            }
            (Control::Journal(JournalMessage::Directions(directions)), Phase::Joining(_))
                if self.contacts.is_challenge(directions.echo) =>
            {
                self.refuse(Refusal::for_journal(directions.params));
            }
            (Control::Dismissed(_), Phase::Running(view_state)) => view_state.on_goodbye(cx, source),
            (Control::Inquiry(inquiry), Phase::Running(view_state)) if inquiry.group == cx.endpoint.settings.group => {
                view_state.on_inquiry(cx, &inquiry, source);
            }
            (Control::Evict(eviction), Phase::Running(view_state)) if peer.is_some() => view_state.on_evict(eviction),
            (message, Phase::Running(view_state)) => {
                if let Some(peer) = peer {
                    view_state.on_flush(now, cx, peer, message);
                }
            }
            _ => {}
        }
    }

    fn on_hello(&mut self, hello: &Hello, source: &Source) {
        let (cx, contacts) = (&mut self.cx, &mut self.contacts);
        match &mut self.phase {
            Phase::Joining(_) if matches!(hello.standing, Standing::Outsider(_)) => {}
            Phase::Joining(joiner) => {
                let proof = contacts.record(hello, source);
                let verdict = joiner.on_hello(cx, contacts, hello, proof);
                // A joiner's multicast is answered once. Its later ones show that it is still there.
                let obliged = !source.multicast || hello.profile.member.name() == cx.endpoint.settings.name;
                contacts.answer(hello, joiner.standing(), obliged, &[], &mut cx.endpoint, &cx.identity);
                if let Err(refusal) = verdict {
                    self.refuse(refusal);
                }
            }
            Phase::Running(view_state) => view_state.on_hello(cx, contacts, hello, source),
            Phase::Leaver(_) | Phase::Done => {}
        }
    }

    fn tick(&mut self, now: Time) {
        let (period, cx) = (self.cx.endpoint.settings.tick(), &mut self.cx);
        let paused = cx.endpoint.start_tick(now, &mut self.next_tick);
        if matches!(&self.phase, Phase::Running(view_state) if view_state.is_idle()) {
            // A node wakes once for all its idle groups.
            self.next_tick.0 = self.next_tick.0.next_multiple_of(period.as_nanos() as u64);
        }
        self.contacts.tick(&mut cx.endpoint, paused);
        match &mut self.phase {
            Phase::Joining(joiner) if !cx.app.is_dormant() => {
                if let Some(decision) = joiner.tick(now, cx, &mut self.contacts) {
                    self.start(decision);
                }
            }
            Phase::Running(view_state) => {
                cx.identity.probation.tick_as_member();
                view_state.tick(now, cx, &mut self.contacts, paused);
            }
            Phase::Leaver(leaver) if leaver.outcome().is_none() => leaver.tick(&mut cx.endpoint),
            _ => {}
        }
    }

    /// Enters `view`, if it admits this life.
    fn start(&mut self, view: Arc<Decision>) {
        let admits = |&me: &Rank| view.members[me].joined && view.members[me].start.0 == 0;
        if let Some(me) = view.rank_of(self.cx.endpoint.id).filter(admits)
            && let Phase::Joining(joiner) = std::mem::replace(&mut self.phase, Phase::Done)
        {
            let view_state = ViewState::start(&mut self.cx, view, me, joiner.readers);
            self.run(view_state);
        }
    }

    fn run(&mut self, view_state: io::Result<ViewState>) {
        match view_state {
            Ok(view_state) => {
                view_state.leave_traces(&mut self.contacts);
                self.phase = Phase::Running(Box::new(view_state));
            }
            Err(error) => self.refuse(error.into()),
        }
    }

    fn end_view(&mut self, now: Time, ending: Ending) {
        let Phase::Running(view_state) = std::mem::replace(&mut self.phase, Phase::Done) else {
            return;
        };
        view_state.leave_traces(&mut self.contacts);
        self.cx.identity.former_size = view_state.known_size(&ending);
        match ending {
            Ending::Quit(reason) => self.depart(now, Some(reason)),
            Ending::Decided(decision) => match decision.rank_of(self.cx.endpoint.id) {
                Some(me) => {
                    let view_state = view_state.install(now, &mut self.cx, decision, me);
                    self.run(view_state);
                }
                None => {
                    self.is_evicted |= decision.evicted.contains(&self.cx.endpoint.id);
                    self.phase = Phase::Leaver(Box::new(view_state.part(now, &mut self.cx, decision)));
                }
            },
        }
    }

    /// Ends this life, and starts the next unless the application is leaving or the process was evicted.
    fn depart(&mut self, now: Time, reason: Option<Reason>) {
        let was_member = !matches!(self.phase, Phase::Joining(_));
        let is_last = self.leave.is_some() || self.is_evicted;
        if is_last {
            self.cx.app.shared.close();
        }
        let loses_replies = self.cx.end_calls(now) && is_last;
        let misses_claim = is_last && self.misses_claim();
        let reason = reason.map(|reason| if self.is_evicted { Reason::Evicted } else { reason });
        let reason =
            reason.or(misses_claim.then_some(Reason::OpenClaim)).or(loses_replies.then_some(Reason::Unconfirmed));
        self.last_reason = reason.or(self.last_reason);
        let mut departure = self.cx.app.depart(reason);
        if is_last {
            // The messages may also be those of the life before, if the application has not read that it ended.
            if misses_claim || loses_replies || !self.cx.app.shared.is_stable() || reason == Some(Reason::StateNotGiven)
            {
                self.cx.app.record_loss(&self.last_reason.unwrap_or(Reason::Unconfirmed));
            }
            // An application that never leaves watches only for `Excluded`, and must not go on as if it were a member.
            // A joiner's last life has had that event.
            if self.leave.is_none() && was_member && self.cx.next_life(departure.clone()).is_ok() {
                departure = self.cx.app.depart(reason);
            }
            return self.stop(Notice::Left(Box::new(departure)));
        }
        match self.cx.next_life(departure) {
            Ok(readers) => {
                self.contacts.restart(&mut self.cx.endpoint);
                self.phase = Phase::Joining(Box::new(Joiner::new(now, &self.cx, readers)));
                self.cx.app.notices.push(Notice::Writable);
            }
            Err(error) => self.refuse(error.into()),
        }
    }

    fn refuse(&mut self, refusal: Refusal) {
        self.cx.app.shared.close();
        let loses_replies = self.cx.end_calls(Time(0));
        if loses_replies || self.misses_claim() || !self.cx.app.shared.is_stable() {
            self.cx.app.record_loss(&refusal);
        }
        self.cx.app.depart(None);
        self.stop(Notice::Refused(Box::new(refusal)));
    }

    fn stop(&mut self, last: Notice) {
        self.phase = Phase::Done;
        self.cx.app.shared.close();
        self.cx.app.notices.push(last);
    }
}

impl Role for Participant {
    fn parts(&self) -> (&Endpoint, &AppPort) {
        (&self.cx.endpoint, &self.cx.app)
    }

    fn parts_mut(&mut self) -> (&mut Endpoint, &mut AppPort) {
        (&mut self.cx.endpoint, &mut self.cx.app)
    }

    fn set_seeds(&mut self, seeds: Seeds) {
        self.contacts.seeds = SeedScan::new(seeds);
    }

    fn leave(&mut self) {
        if self.leave.is_none() && !matches!(self.phase, Phase::Done) {
            self.cx.app.shared.close();
            self.leave = Some(Leave::Waiting { ticks: 0 });
            self.advance_leave(Time(0));
        }
    }

    fn fail(&mut self) {
        self.panicked |= self.leave.is_none() && obey(Rule::PanicIsFailure);
        self.leave();
    }

    /// The others count on a member that keeps state or serves. Any other may drop its events just to send.
    fn needs_reader(&self, panicked: bool) -> bool {
        let Context { identity, app, .. } = &self.cx;
        identity.stateful || identity.params.service || (panicked && !app.send_only)
    }

    fn is_dormant(&self) -> bool {
        matches!(self.phase, Phase::Joining(_)) && self.cx.app.is_dormant()
    }

    fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done) && self.cx.endpoint.link.is_idle()
    }

    fn deadline(&self, now: Time) -> Time {
        let calls = self.cx.call_server.as_ref().map_or(Time::NEVER, |call_server| call_server.collector.deadline());
        calls.min(match &self.phase {
            _ if !self.cx.endpoint.link.is_idle() => now,
            Phase::Running(view_state) => view_state.deadline(now, &self.cx).min(self.next_tick),
            Phase::Leaver(leaver) if !leaver.retired.is_idle() || leaver.outcome().is_some() => now,
            Phase::Joining(_) | Phase::Leaver(_) => self.next_tick,
            Phase::Done => Time::NEVER,
        })
    }

    fn receive(&mut self, now: Time, &address: &SocketAddr, multicast: bool, datagram: Datagram<'_>) -> bool {
        let Some((view, source, body)) = self.cx.endpoint.open(now, address, multicast, datagram, &mut self.cx.app)
        else {
            return false;
        };
        let on_channel = view.number == ViewNumber(0) && view != ViewId::default();
        let (mut peer, mut data) = (self.hear(view, &source), false);
        for chunk in Chunks(body) {
            match (chunk, &mut self.phase, peer) {
                (Err(_), ..) => self.cx.app.shared.tally.malformed.add(1),
                (Ok(Chunk::Control(fragment, bytes)), ..) => {
                    if let Some(message) = self.cx.endpoint.link.assemble(&source, fragment, bytes) {
                        let before = self.view_id();
                        self.on_control(now, &source, peer, message);
                        // A decision can end the view in which the sender has that rank.
                        peer = peer.filter(|_| self.view_id() == before);
                    }
                }
                (Ok(chunk), Phase::Running(view_state), _) if on_channel => {
                    data |= matches!(chunk, Chunk::Data { .. });
                    view_state.on_channel_chunk(now, &mut self.cx, view, &source, chunk);
                }
                (Ok(chunk), Phase::Running(view_state), Some(peer)) => {
                    data |= matches!(chunk, Chunk::Data { .. });
                    view_state.on_chunk(now, &mut self.cx, peer, &source, chunk);
                }
                (Ok(chunk), Phase::Running(view_state), None) => view_state.on_old_chunk(view, source.sender, chunk),
                (Ok(chunk), Phase::Leaver(leaver), _) if view == leaver.decision.from => {
                    leaver.retired.on_chunk(source.sender, chunk)
                }
                _ => {}
            }
        }
        data
    }

    fn on_port_closed(&mut self, address: SocketAddr) {
        match &mut self.phase {
            Phase::Running(view_state) => view_state.on_port_closed(address),
            Phase::Leaver(leaver) => leaver.on_port_closed(address),
            Phase::Joining(_) | Phase::Done => {}
        }
    }

    fn advance(&mut self, now: Time) {
        if now >= self.next_tick {
            self.tick_leave();
            self.tick(now);
        }
        self.advance_leave(now);
        #[cfg(test)]
        let mut endings = 0..16;
        while let Phase::Running(view_state) = &mut self.phase
            && let Some(ending) = view_state.advance(now, &mut self.cx, &self.contacts)
        {
            #[cfg(test)]
            endings.next().expect("a member installs views without end");
            self.end_view(now, ending);
        }
        if let Phase::Leaver(leaver) = &self.phase
            && let Some(reason) = leaver.outcome().filter(|_| self.cx.endpoint.link.is_idle())
        {
            self.depart(now, reason);
        }
        if let Some(call_server) = self.cx.call_server.as_mut().filter(|_| !matches!(self.phase, Phase::Done)) {
            call_server.take_calls(now, &self.cx.app);
            if matches!(self.phase, Phase::Joining(_)) && !self.cx.app.shared.replies.is_unused() {
                // Any reply is to a request of the life before, so this only drops it.
                call_server.write_shared_replies(&self.cx.app);
            }
            call_server.take_replies(&mut self.cx.app);
            call_server.answer(now, &mut self.cx.app);
        }
    }

    fn transmit(&mut self, now: Time, out: &mut dyn Outlet) -> bool {
        self.cx.endpoint.link.transmit(out);
        match &mut self.phase {
            Phase::Running(view_state) => return view_state.transmit(now, &mut self.cx, out),
            Phase::Leaver(leaver) => {
                leaver.retired.transmit(&mut self.cx.endpoint.link, &self.cx.app.shared.tally, out, &[])
            }
            Phase::Joining(_) | Phase::Done => {}
        }
        false
    }

    fn show(&self, now: Time, status: &mut GroupStatus) {
        self.describe(now, status);
    }

    /// A cause has spread once every member has queued it, or the life that it is from has ended.
    fn has_spread(&mut self, cause: &Cause) -> bool {
        match &mut self.phase {
            _ if cause.life != self.cx.app.life.number => true,
            Phase::Running(view_state) => view_state.has_spread(&self.cx, cause),
            Phase::Joining(_) => false,
            Phase::Leaver(_) | Phase::Done => true,
        }
    }

    fn force(&mut self, number: Option<u32>) -> bool {
        let Phase::Running(view_state) = &mut self.phase else { return false };
        number.is_none_or(|number| number == view_state.view.id().number.0) && view_state.force()
    }

    fn check_absent(&mut self, has_ended: &dyn Fn(&str) -> bool) {
        self.contacts.restarts.check(has_ended);
    }

    #[cfg(test)]
    fn progress(&self) -> Option<super::MemberProgress> {
        let running = if let Phase::Running(view_state) = &self.phase { Some(view_state) } else { None };
        Some(super::MemberProgress {
            life: self.cx.app.life.number,
            incarnation: self.cx.endpoint.id,
            view: running.map(|view_state| view_state.view.clone()),
            leaving: self.leave.is_some() && !self.panicked,
            flushing: running.is_some_and(|view_state| view_state.is_wedged()),
        })
    }
}
