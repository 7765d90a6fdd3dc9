//! A simulated application. Like a real one, it acts only when an event or its own timer says so.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use fastrand::Rng;
use vcast_check::{MemberId, Record};

use super::Setup;
use crate::protocol::MemberProgress;
use crate::protocol::app::{Inbox, Next, Outbox, Reservation, SendError, Shared, Stability, StateSource};
use crate::protocol::settings::{MemberOptions, Settings};
use crate::protocol::time::Time;
use crate::sim::engine::Engine;
use crate::sim::recorder::{Recorder, digest};
use crate::sim::{Draw, TICK};
use crate::{Departure, Order, Reason, Refusal, Ticket, View, Warning};
use vcast_wire::frame::{self, PREFIX_LEN};

pub const ORDERS: &[Order] = &[Order::Fifo, Order::Causal, Order::Total, Order::Safe];

/// Messages and states are slices of this.
static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| random_bytes(1 << 20));
/// The few that are too long for it are slices of this.
static MORE_BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| random_bytes(128 << 20));

fn random_bytes(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    Rng::with_seed(0).fill(&mut bytes);
    bytes
}

/// How an application behaves. By default it sends only what it is told to.
#[derive(Clone, Debug)]
pub struct Behaviour {
    pub orders: &'static [Order],
    /// The longest wait between bursts, if it sends any.
    pub gap: Option<Duration>,
    pub burst: usize,
    /// The chances that a message is large, is answered, and is claimed but not committed.
    pub large: f64,
    pub reply: f64,
    pub abandon: f64,
    /// How long it may keep a claim open before it commits, which it does with one message in four.
    pub writing: Duration,
    /// The longest that it takes over an event.
    pub reading: Duration,
    /// How long it takes to load a state that it has read.
    pub loading: Duration,
    pub state_len: usize,
    /// The chance that as a donor it gives up.
    pub abort: f64,
    /// The chance that as a donor it keeps the writer for ever, and writes nothing.
    pub mute: f64,
    /// Whether as a donor it reads no events until it has written the whole state.
    pub blocks: bool,
}

impl Default for Behaviour {
    fn default() -> Self {
        Self {
            orders: ORDERS,
            gap: None,
            burst: 1,
            large: 0.0,
            reply: 0.0,
            abandon: 0.0,
            writing: Duration::ZERO,
            reading: Duration::ZERO,
            loading: Duration::ZERO,
            state_len: 99,
            abort: 0.0,
            mute: 0.0,
            blocks: false,
        }
    }
}

/// What an application has been handed, through all its lives.
#[derive(Debug, Default)]
pub struct Seen {
    pub view: Option<View>,
    pub views: usize,
    pub blocked: bool,
    /// Whether it has no view, and has been warned of why.
    pub waiting: bool,
    pub warnings: Vec<Warning>,
    pub exclusions: Vec<Reason>,
    pub left: Option<Departure>,
    pub refusal: Option<Refusal>,
    /// The last message of each sender, in this life.
    pub latest: BTreeMap<MemberId, u64>,
}

/// A message that counts as sent, and is not committed yet.
struct OpenClaim {
    slot: Reservation,
    bytes: &'static [u8],
    until: Time,
    /// Whether the application has since read that the life which it belongs to has ended.
    outlived: bool,
}

pub struct Application {
    pub behaviour: Behaviour,
    pub seen: Seen,
    pub me: MemberId,
    /// Where its engine stood after the latest cycle, which may be ahead of what it has seen.
    pub member: MemberProgress,
    /// The cycles of the current flush in which its engine has sent something.
    pub flush_steps: u32,
    /// Whether it has asked to leave, or has dropped its events.
    pub is_leaving: bool,
    /// The messages that it has yet to send.
    pub unsent: VecDeque<(Order, usize)>,
    /// Whether it sends one message after each view, and no others unasked.
    pub winding_down: bool,
    /// It reads nothing before then.
    pub busy_until: Time,
    /// Whether it was ever kept from reading, which alone can make it slow.
    pub was_stalled: bool,
    pub settings: Settings,
    options: MemberOptions,
    outbox: Outbox,
    open: Option<OpenClaim>,
    next_burst: Time,
    /// It was refused room, and waits for `Writable`.
    refused: bool,
    unstable: VecDeque<Ticket>,
    transfers: Vec<(Box<StateSource>, Vec<u8>)>,
    unwritten: Vec<StateSource>,
    arriving: Option<Vec<u8>>,
    /// The part of its state that depends on the history: a sum over all messages since the founding.
    sum: u64,
    rng: Rng,
}

impl Application {
    pub fn new(me: MemberId, member: MemberProgress, setup: &Setup, outbox: Outbox, rng: Rng) -> Self {
        Self {
            behaviour: setup.behaviour.clone(),
            seen: Seen::default(),
            me,
            member,
            flush_steps: 0,
            is_leaving: false,
            unsent: VecDeque::new(),
            winding_down: false,
            busy_until: Time(0),
            was_stalled: false,
            settings: setup.settings.clone(),
            options: setup.options,
            outbox,
            open: None,
            next_burst: Time(0),
            refused: false,
            unstable: VecDeque::new(),
            transfers: Vec::new(),
            unwritten: Vec::new(),
            arriving: None,
            sum: 0,
            rng,
        }
    }

    pub fn shared(&self) -> &Arc<Shared> {
        self.outbox.shared()
    }

    /// Plans `count` more messages.
    pub fn plan_messages(&mut self, count: usize) {
        for _ in self.unsent.len()..(self.unsent.len() + count).min(2 * self.behaviour.burst + 2) {
            let most = self.outbox.max_message();
            let lens = match self.rng.chance(self.behaviour.large) {
                true => [most, self.rng.usize(..most), self.rng.usize(..most / 4)],
                false => [0, self.rng.usize(..16), self.rng.usize(..200)],
            };
            self.unsent.push_back((self.rng.pick(self.behaviour.orders), self.rng.pick(&lens)));
        }
    }

    pub fn claim_and_abandon(&mut self) {
        let slot = self.outbox.claim(Order::Causal, 8).expect("an abandoned claim takes no room");
        drop(self.outbox.draft(slot));
    }

    /// Claims room for a short message now, and commits it at `until`.
    pub fn claim_until(&mut self, until: Time, order: Order, recorder: &mut Recorder) {
        let slot = self.outbox.claim(order, 8).expect("the log has room");
        self.open_claim(slot, (order, 8), until, recorder);
    }

    fn open_claim(&mut self, slot: Reservation, (order, len): (Order, usize), until: Time, recorder: &mut Recorder) {
        let bytes = self.some_bytes(len);
        recorder.sent(self.me, self.outbox.claimed_at(), order, digest(bytes));
        self.open = Some(OpenClaim { slot, bytes, until, outlived: false });
    }

    /// Commits the open claim if its time has come, and returns whether it has.
    fn commit(&mut self, now: Time) -> bool {
        let Some(OpenClaim { slot, bytes, outlived, .. }) = self.open.take_if(|open| open.until <= now) else {
            return false;
        };
        let start = self.outbox.claimed_at();
        let mut draft = self.outbox.draft(slot).expect("a claim has its room");
        draft.body.copy_from_slice(bytes);
        let ticket = draft.commit();
        trace!(2, now, "  {} sends {} {slot:?} at {start:?}", self.settings.name, ticket.sequence);
        if !outlived {
            self.unstable.push_back(ticket);
        }
        true
    }

    pub fn has_state(&self) -> bool {
        self.arriving.is_none()
    }

    /// Whether all that it wanted to send is stable.
    pub fn is_drained(&self) -> bool {
        self.unsent.is_empty() && self.open.is_none() && self.unstable.is_empty()
    }

    /// What it waits for.
    pub fn describe(&self) -> String {
        let Seen { view, blocked, exclusions, .. } = &self.seen;
        let view = view.as_ref().map_or("no view".into(), |view| format!("{view} ({})", view.lineage()));
        let (state, unsent, unstable) = (self.has_state(), self.unsent.len(), self.unstable.len());
        let exclusions = exclusions.len();
        format!(
            "{view}, blocked {blocked}, state {state}, {unsent} unsent, {unstable} unstable, {exclusions} exclusions"
        )
    }

    pub fn has_ended(&self) -> bool {
        self.seen.left.is_some() || self.seen.refusal.is_some()
    }

    fn can_read(&self, engine: &Engine) -> bool {
        let is_writing = self.behaviour.blocks && !self.transfers.is_empty();
        engine.has_events() && !self.has_ended() && !is_writing
    }

    /// Its receiving thread panics. To the checker that is a crash, though the engine runs on.
    pub fn drop_events(&mut self, engine: &mut Engine) {
        engine.drop_events();
        self.is_leaving = true;
        self.transfers.clear();
    }

    pub fn deadline(&self, engine: &Engine) -> Time {
        let has_bursts = self.behaviour.gap.is_some() && !self.winding_down && !engine.roster.is_abandoned();
        let sends = if has_bursts { self.next_burst } else { Time::NEVER };
        let sends = self.open.as_ref().map_or(sends, |open| sends.min(open.until));
        if self.can_read(engine) { sends.min(self.busy_until) } else { sends }
    }

    /// Returns whether it did anything for which the API rings the engine's bell.
    pub fn run(&mut self, now: Time, engine: &mut Engine, recorder: &mut Recorder) -> bool {
        if self.member.life == self.shared().life() {
            self.me = recorder.follow(self.me, self.member.incarnation);
        }
        if engine.roster.is_abandoned() {
            recorder.close(self.me);
            // A claim that is open belongs to another thread, which goes on.
            return self.commit(now);
        }
        if let Some(gap) = self.behaviour.gap.filter(|_| now >= self.next_burst && !self.winding_down) {
            self.next_burst = now + self.rng.span(gap);
            let count = self.rng.usize(1..=self.behaviour.burst);
            self.plan_messages(count);
        }
        let mut rang = false;
        if engine.take_room() && self.behaviour.blocks {
            rang |= self.give();
        }
        while self.can_read(engine)
            && now >= self.busy_until
            && let Some(next) = engine.next_event()
        {
            let loading =
                if matches!(next, Next::State { last: true }) { self.behaviour.loading } else { Duration::ZERO };
            rang |= self.handle(now, next, engine.inbox(), recorder);
            rang |= self.send(now, recorder);
            self.busy_until = now + self.rng.span(self.behaviour.reading) + loading;
        }
        // Stability is not an event, so it has a place in the history only when no event is pending.
        if !engine.has_events() && self.has_state() {
            self.note_stable(recorder);
        }
        rang | self.send(now, recorder)
    }

    fn note_stable(&mut self, recorder: &mut Recorder) {
        let stable = self.unstable.iter().take_while(|&&ticket| self.outbox.stability(ticket) == Stability::Stable);
        if let Some(last) = self.unstable.drain(..stable.count()).next_back() {
            recorder.record(self.me, Record::Stable { seq: last.sequence });
        }
    }

    fn some_bytes(&mut self, len: usize) -> &'static [u8] {
        let bytes: &[u8] = if len < BYTES.len() { &BYTES } else { &MORE_BYTES };
        &bytes[self.rng.usize(..bytes.len() - len)..][..len]
    }

    fn send(&mut self, now: Time, recorder: &mut Recorder) -> bool {
        let rings = self.commit(now) || (!self.refused && self.open.is_none() && !self.unsent.is_empty());
        while let Some(&(order, len)) = self.unsent.front().filter(|_| !self.refused && self.open.is_none()) {
            match self.outbox.claim(order, len) {
                Ok(slot) if self.rng.chance(self.behaviour.abandon) => {
                    self.outbox.draft(slot).expect("a claim has its room").body.fill(0xff);
                }
                Ok(slot) => {
                    let dawdles = !self.behaviour.writing.is_zero() && !self.winding_down && self.rng.chance(0.25);
                    let until = if dawdles { now + self.rng.span(self.behaviour.writing) } else { now };
                    self.unsent.pop_front();
                    self.open_claim(slot, (order, len), until, recorder);
                    self.commit(now);
                }
                Err(SendError::Full) => {
                    self.outbox.expect_writable();
                    self.refused = true;
                }
                Err(SendError::Closed) => self.unsent.clear(),
                Err(error) => unreachable!("every planned message can be sent: {error:?}"),
            }
        }
        rings
    }

    fn handle(&mut self, now: Time, next: Next, inbox: &mut Inbox, recorder: &mut Recorder) -> bool {
        let name = &self.settings.name;
        match next {
            Next::Gap(gap) => unreachable!("only a topic has gaps: {gap}"),
            Next::Messages => self.take_message(now, inbox, recorder),
            Next::Request(_) | Next::Answer(_) => unreachable!("these groups are not services"),
            Next::State { last } => self.take_state(inbox.piece(), last, recorder),
            Next::View(view) => {
                trace!(1, now, "  {name}#{}: {view} ({})", self.me.0, view.lineage());
                self.enter(view, recorder);
            }
            Next::StateRequest(source) if !self.winding_down && self.rng.chance(self.behaviour.mute) => {
                self.unwritten.push(*source);
            }
            Next::StateRequest(source) => {
                let len = self.rng.usize(self.behaviour.state_len / 2..=self.behaviour.state_len);
                let state = [&self.sum.to_le_bytes(), self.some_bytes(len)].concat();
                recorder
                    .record(self.me, Record::Snapshot { joiner: recorder.id(&source.joiner), digest: digest(&state) });
                self.transfers.push((source, state));
                return self.give();
            }
            Next::Writable => {
                self.refused = false;
                return self.give();
            }
            Next::Blocked(blocked) => {
                trace!(1, now, "  {name}: {blocked}");
                recorder.record(self.me, Record::Blocked);
                self.seen.blocked = true;
            }
            Next::Warning(warning) => {
                trace!(1, now, "  {name}: {warning}");
                self.seen.waiting = self.seen.view.is_none();
                self.seen.warnings.push(*warning);
            }
            Next::Excluded(departure) => {
                self.depart(now, &departure, recorder);
                self.me = recorder.enrol(self.member.incarnation, &self.settings.name, self.options.send_only);
            }
            Next::Left(departure) => {
                let losses = &self.outbox.shared().activity.domain.losses;
                let reported = losses.take().is_some();
                // An application that has not begun to close is told by the event itself.
                let is_told = reported || (!losses.is_closing() && departure.reason == Some(Reason::Evicted));
                let lost = departure.last_stable.sequence < recorder.count(self.me);
                let lost = lost || departure.reason == Some(Reason::StateNotGiven);
                assert!(is_told || !lost, "the close succeeds, though a message may be lost");
                let clean = !lost && self.open.is_none() && self.seen.exclusions.is_empty();
                assert!(!(reported && clean), "the close fails, though every message is stable");
                self.depart(now, &departure, recorder);
                self.seen.left = Some(*departure);
            }
            Next::Refused(refusal) => {
                trace!(1, now, "  {name}: {refusal}");
                self.seen.refusal = Some(*refusal);
            }
        }
        false
    }

    fn take_message(&mut self, now: Time, inbox: &mut Inbox, recorder: &mut Recorder) {
        let (origin, frames, offset) = inbox.messages().expect("a run that was announced is readable");
        let (_, body, _) = frame::split(frames).expect("a run holds whole frames");
        let id = recorder.identify(recorder.id(origin.sender()), origin.run.from + *offset + PREFIX_LEN);
        trace!(2, now, "  {} is handed {} of {}: {:?}", self.settings.name, id.seq, origin.sender(), origin.run);
        recorder.delivered(self.me, id, origin.run.order, body, Some(origin.run.sent_in.0));
        *offset += PREFIX_LEN + body.len();
        self.sum = self.sum.wrapping_add(digest(&(u64::from(id.sender.0) << 32 | id.seq).to_le_bytes()));
        self.seen.latest.insert(id.sender, id.seq);
        if id.sender != self.me && !self.winding_down && self.rng.chance(self.behaviour.reply) {
            self.plan_messages(1);
        }
    }

    fn take_state(&mut self, piece: &[u8], last: bool, recorder: &mut Recorder) {
        let state = self.arriving.as_mut().expect("state follows only a view that announces it");
        state.extend_from_slice(piece);
        if let Some(state) = self.arriving.take_if(|_| last) {
            recorder.record(self.me, Record::State { digest: digest(&state) });
            self.sum = u64::from_le_bytes(*state.first_chunk().expect("a state starts with its sum"));
            let view = self.seen.view.as_ref().expect("state follows a view");
            recorder.custody.holds(&self.settings.name, view.id(), self.sum);
        }
    }

    fn enter(&mut self, view: View, recorder: &mut Recorder) {
        recorder.installed(self.me, &view);
        if view.state_follows() {
            recorder.record(self.me, Record::AwaitsState);
            self.arriving = Some(Vec::new());
        } else if self.options.stateful {
            recorder.custody.holds(&self.settings.name, view.id(), self.sum);
        }
        self.seen.waiting = false;
        (self.seen.view, self.seen.views, self.seen.blocked) = (Some(view), self.seen.views + 1, false);
        if self.winding_down {
            self.plan_messages(1);
        } else if self.behaviour.gap.is_some() {
            self.next_burst = self.next_burst.min(self.busy_until + self.rng.span(2 * TICK));
        }
    }

    /// Writes as much state as the joiners take. Returns whether there are any.
    fn give(&mut self) -> bool {
        let any = !self.transfers.is_empty();
        for (mut source, state) in std::mem::take(&mut self.transfers) {
            let mut rest = &state[..];
            let written = loop {
                match source.write(rest) {
                    Ok(len) if len < rest.len() => rest = &rest[len..],
                    other => break other,
                }
            };
            match written {
                _ if !self.winding_down && self.rng.chance(self.behaviour.abort) => {}
                Ok(_) => source.finish(),
                Err(SendError::Full) => {
                    source.expect_writable();
                    self.transfers.push((source, rest.to_vec()));
                }
                Err(_) => {}
            }
        }
        any
    }

    fn depart(&mut self, now: Time, departure: &Departure, recorder: &mut Recorder) {
        trace!(1, now, "  {} is out: {:?}", self.settings.name, departure.reason);
        let excluded = Record::Excluded { last_stable: departure.last_stable.sequence };
        recorder.record(self.me, if departure.reason.is_some() { excluded } else { Record::Left });
        self.seen.exclusions.extend(departure.reason);
        let is_holder = self.options.stateful && self.has_state();
        if let Some(decision) = self.seen.view.as_ref().and_then(View::decision)
            && is_holder
            && departure.reason == Some(Reason::LineageLost)
        {
            recorder.custody.lost_lineage(&self.settings.name, decision);
        }
        self.sum = 0;
        (self.seen.view, self.seen.blocked, self.arriving) = (None, false, None);
        self.seen.latest.clear();
        self.unstable.clear();
        if let Some(open) = &mut self.open {
            open.outlived = true;
        }
    }
}
