//! A simulated application. Like a real one, it acts only when an event or its own timer says so.

use std::collections::{BTreeMap, VecDeque};
use std::sync::LazyLock;
use std::time::Duration;

use fastrand::Rng;
use vcast_check::{MemberId, Record};

use super::recorder::{Recorder, digest};
use super::{Draw, TICK};
use crate::protocol::app::{Inbox, Next, Outbox, Reservation, SendError, Stability, StateSource};
use crate::protocol::settings::{MemberOptions, Settings};
use crate::protocol::time::Time;
use crate::protocol::{Participant, Role};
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
pub struct Habits {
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
    pub state_len: usize,
    /// The chance that as a donor it gives up.
    pub abort: f64,
    /// The chance that as a donor it keeps the writer for ever, and writes nothing.
    pub mute: f64,
    /// Whether as a donor it reads no events until it has written the whole state.
    pub blocks: bool,
}

impl Default for Habits {
    fn default() -> Self {
        let (large, reply, abandon, abort) = (0.0, 0.0, 0.0, 0.0);
        Self {
            orders: ORDERS,
            gap: None,
            burst: 1,
            large,
            reply,
            abandon,
            writing: Duration::ZERO,
            reading: Duration::ZERO,
            state_len: 99,
            abort,
            mute: 0.0,
            blocks: false,
        }
    }
}

/// What an application has been told, through all its lives.
#[derive(Debug, Default)]
pub struct Told {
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
    pub habits: Habits,
    pub told: Told,
    pub me: MemberId,
    /// The messages that it has yet to send.
    pub wishes: VecDeque<(Order, usize)>,
    /// Whether it sends one message after each view, and no others unasked.
    pub winding_down: bool,
    /// It reads nothing before then.
    pub busy_until: Time,
    /// Whether it was ever kept from reading, which alone can make it slow.
    pub was_stalled: bool,
    settings: Settings,
    options: MemberOptions,
    outbox: Outbox,
    inbox: Inbox,
    open: Option<OpenClaim>,
    next_burst: Time,
    /// It was refused room, and waits for `Writable`.
    refused: bool,
    /// Whether its last read found an event.
    reading: bool,
    unstable: VecDeque<Ticket>,
    transfers: Vec<(Box<StateSource>, Vec<u8>)>,
    unwritten: Vec<StateSource>,
    /// Whether the engine has woken the writers that wait for room.
    has_room: bool,
    dropped_events: bool,
    /// Whether the engine has left since then.
    left_unread: bool,
    arriving: Option<Vec<u8>>,
    /// The part of its state that depends on the history: a sum over all messages since the founding.
    sum: u64,
    rng: Rng,
}

impl Application {
    pub fn new(
        me: MemberId,
        settings: Settings,
        options: MemberOptions,
        habits: Habits,
        (outbox, inbox): (Outbox, Inbox),
        rng: Rng,
    ) -> Self {
        Self {
            habits,
            told: Told::default(),
            me,
            wishes: VecDeque::new(),
            winding_down: false,
            busy_until: Time(0),
            was_stalled: false,
            settings,
            options,
            outbox,
            inbox,
            open: None,
            next_burst: Time(0),
            refused: false,
            reading: false,
            unstable: VecDeque::new(),
            transfers: Vec::new(),
            unwritten: Vec::new(),
            has_room: false,
            dropped_events: false,
            left_unread: false,
            arriving: None,
            sum: 0,
            rng,
        }
    }

    /// Plans `count` more messages.
    pub fn wish(&mut self, count: usize) {
        for _ in self.wishes.len()..(self.wishes.len() + count).min(2 * self.habits.burst + 2) {
            let most = self.outbox.max_message();
            let lens = match self.rng.chance(self.habits.large) {
                true => [most, self.rng.usize(..most), self.rng.usize(..most / 4)],
                false => [0, self.rng.usize(..16), self.rng.usize(..200)],
            };
            self.wishes.push_back((self.rng.pick(self.habits.orders), self.rng.pick(&lens)));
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
        self.wishes.is_empty() && self.open.is_none() && self.unstable.is_empty()
    }

    /// What it waits for.
    pub fn describe(&self) -> String {
        let Told { view, blocked, exclusions, .. } = &self.told;
        let view = view.as_ref().map_or("no view".into(), |view| format!("{view} ({})", view.lineage()));
        let (state, unsent, unstable) = (self.has_state(), self.wishes.len(), self.unstable.len());
        let exclusions = exclusions.len();
        format!(
            "{view}, blocked {blocked}, state {state}, {unsent} unsent, {unstable} unstable, {exclusions} exclusions"
        )
    }

    pub fn has_ended(&self) -> bool {
        self.told.left.is_some() || self.told.refusal.is_some() || self.left_unread
    }

    /// The engine has something for it.
    pub fn notify(&mut self) {
        self.reading = true;
    }

    pub fn notify_of_room(&mut self) {
        self.has_room = true;
    }

    fn can_read(&self) -> bool {
        let is_writing = self.habits.blocks && !self.transfers.is_empty();
        self.reading && !self.has_ended() && !is_writing && !self.dropped_events
    }

    /// Its receiving thread panics. To the checker that is a crash, though the engine runs on.
    pub fn drop_events(&mut self, participant: &mut Participant) {
        participant.abandon(true);
        self.inbox = Inbox::new(self.outbox.shared().clone(), &self.settings);
        (self.dropped_events, self.habits.gap) = (true, None);
        self.transfers.clear();
    }

    /// Does what the runtime does with events that nobody reads, and notes when the engine has finished.
    fn discard_events(&mut self, participant: &mut Participant) {
        while participant.pop_notice().is_some() {}
        self.left_unread = participant.is_done();
    }

    pub fn deadline(&self) -> Time {
        let sends = if self.habits.gap.is_some() && !self.winding_down { self.next_burst } else { Time::NEVER };
        let sends = self.open.as_ref().map_or(sends, |open| sends.min(open.until));
        if self.can_read() { sends.min(self.busy_until) } else { sends }
    }

    /// Returns whether it rang the engine's bell.
    pub fn run(&mut self, now: Time, participant: &mut Participant, recorder: &mut Recorder) -> bool {
        let (mut rang, (life, incarnation)) = (false, participant.life());
        if life == self.outbox.shared().life() {
            self.me = recorder.follow(self.me, incarnation);
        }
        if self.dropped_events {
            recorder.close(self.me);
            self.discard_events(participant);
            // A claim that is open belongs to another thread, which goes on.
            return self.commit(now);
        }
        if let Some(gap) = self.habits.gap.filter(|_| now >= self.next_burst && !self.winding_down) {
            self.next_burst = now + self.rng.span(gap);
            let count = self.rng.usize(1..=self.habits.burst);
            self.wish(count);
        }
        if std::mem::take(&mut self.has_room) && self.habits.blocks {
            rang |= self.give();
        }
        while self.can_read() && now >= self.busy_until {
            std::iter::from_fn(|| participant.pop_notice()).for_each(|notice| self.inbox.accept(notice));
            let next = self.inbox.next();
            rang |= self.inbox.take_wake();
            self.reading = next.is_some();
            if let Some(next) = next {
                rang |= self.handle(now, next, participant, recorder);
                rang |= self.send(now, recorder);
                self.busy_until = now + self.rng.span(self.habits.reading);
            }
        }
        // Stability is not an event, so it has a place in the history only when no event is pending.
        if !self.reading && self.has_state() {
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
        let rings = self.commit(now) || (!self.refused && self.open.is_none() && !self.wishes.is_empty());
        while let Some(&(order, len)) = self.wishes.front().filter(|_| !self.refused && self.open.is_none()) {
            match self.outbox.claim(order, len) {
                Ok(slot) if self.rng.chance(self.habits.abandon) => {
                    self.outbox.draft(slot).expect("a claim has its room").body.fill(0xff);
                }
                Ok(slot) => {
                    let dawdles = !self.habits.writing.is_zero() && !self.winding_down && self.rng.chance(0.25);
                    let until = if dawdles { now + self.rng.span(self.habits.writing) } else { now };
                    self.wishes.pop_front();
                    self.open_claim(slot, (order, len), until, recorder);
                    self.commit(now);
                }
                Err(SendError::Full) => {
                    self.outbox.expect_writable();
                    self.refused = true;
                }
                Err(SendError::Closed) => self.wishes.clear(),
                Err(error) => unreachable!("every wish can be sent: {error:?}"),
            }
        }
        rings
    }

    fn handle(&mut self, now: Time, next: Next, participant: &Participant, recorder: &mut Recorder) -> bool {
        let name = &self.settings.name;
        match next {
            Next::Gap(gap) => unreachable!("only a topic has gaps: {gap}"),
            Next::Messages => self.take_message(now, recorder),
            Next::Request(_) | Next::Answer(_) => unreachable!("these groups are not services"),
            Next::State { last } => self.take_state(last, recorder),
            Next::View(view) => {
                trace!(1, now, "  {name}#{}: {view} ({})", self.me.0, view.lineage());
                self.enter(view, recorder);
            }
            Next::StateRequest(source) if !self.winding_down && self.rng.chance(self.habits.mute) => {
                self.unwritten.push(*source);
            }
            Next::StateRequest(source) => {
                let len = self.rng.usize(self.habits.state_len / 2..=self.habits.state_len);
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
                self.told.blocked = true;
            }
            Next::Warning(warning) => {
                trace!(1, now, "  {name}: {warning}");
                self.told.waiting = self.told.view.is_none();
                self.told.warnings.push(*warning);
            }
            Next::Excluded(departure) => {
                self.depart(now, &departure, recorder);
                self.me = recorder.enrol(participant.life().1, &self.settings.name, self.options.send_only);
            }
            Next::Left(departure) => {
                let reported = self.outbox.shared().activity.domain.losses.take().is_some();
                let lost = departure.last_stable.sequence < recorder.count(self.me);
                assert!(reported || !lost, "the close succeeds, though a message may be lost");
                let clean = !lost && self.open.is_none() && self.told.exclusions.is_empty();
                assert!(!(reported && clean), "the close fails, though every message is stable");
                self.depart(now, &departure, recorder);
                self.told.left = Some(*departure);
            }
            Next::Refused(refusal) => {
                trace!(1, now, "  {name}: {refusal}");
                self.told.refusal = Some(*refusal);
            }
        }
        false
    }

    fn take_message(&mut self, now: Time, recorder: &mut Recorder) {
        let (origin, frames, offset) = self.inbox.messages().expect("a run that was announced is readable");
        let (_, body, _) = frame::split(frames).expect("a run holds whole frames");
        let id = recorder.identify(recorder.id(origin.sender()), origin.run.from + *offset + PREFIX_LEN);
        trace!(2, now, "  {} is handed {} of {}: {:?}", self.settings.name, id.seq, origin.sender(), origin.run);
        recorder.delivered(self.me, id, origin.run.order, body, Some(origin.run.sent_in.0));
        *offset += PREFIX_LEN + body.len();
        self.sum = self.sum.wrapping_add(digest(&(u64::from(id.sender.0) << 32 | id.seq).to_le_bytes()));
        self.told.latest.insert(id.sender, id.seq);
        if id.sender != self.me && !self.winding_down && self.rng.chance(self.habits.reply) {
            self.wish(1);
        }
    }

    fn take_state(&mut self, last: bool, recorder: &mut Recorder) {
        let state = self.arriving.as_mut().expect("state follows only a view that announces it");
        state.extend_from_slice(self.inbox.piece());
        if let Some(state) = self.arriving.take_if(|_| last) {
            recorder.record(self.me, Record::State { digest: digest(&state) });
            self.sum = u64::from_le_bytes(*state.first_chunk().expect("a state starts with its sum"));
            let view = self.told.view.as_ref().expect("state follows a view");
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
        self.told.waiting = false;
        (self.told.view, self.told.views, self.told.blocked) = (Some(view), self.told.views + 1, false);
        if self.winding_down {
            self.wish(1);
        } else if self.habits.gap.is_some() {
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
                _ if !self.winding_down && self.rng.chance(self.habits.abort) => {}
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
        self.told.exclusions.extend(departure.reason);
        let is_holder = self.options.stateful && self.has_state();
        if let Some(decision) = self.told.view.as_ref().and_then(View::decision)
            && is_holder
            && departure.reason == Some(Reason::LineageLost)
        {
            recorder.custody.lost_lineage(&self.settings.name, decision);
        }
        self.sum = 0;
        (self.told.view, self.told.blocked, self.arriving) = (None, false, None);
        self.told.latest.clear();
        self.unstable.clear();
        if let Some(open) = &mut self.open {
            open.outlived = true;
        }
    }
}
