//! The application of a journal's member or listener: it sends numbered messages, and folds all entries into a digest.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use vcast_journal::job::Start;
use vcast_journal::store::{Handle, SnapshotWriter};

use super::Setup;
use super::ledger::{Entry, Ledger};
use crate::protocol::app::{Next, Outbox, SendError, Shared, Stability};
use crate::protocol::journal::JournalOptions;
use crate::protocol::time::Time;
use crate::sim::engine::Engine;
use crate::sim::{Draw, Host, Outcome};
use crate::{Message, Messages, Order, Ticket, View, Warning};

/// A message starts with its sender and its number.
const HEAD_LEN: usize = 16;

#[derive(Clone, Copy, Debug, Default)]
pub struct Behaviour {
    /// The longest pause between two bursts of messages.
    pub gap: Duration,
    /// The most messages in a burst, less one.
    pub burst: u64,
    /// The most bytes that follow a message's head.
    pub padding: usize,
    /// A member with state saves it once in about this many entries, unless this is 0.
    pub snapshot_every: u64,
}

pub struct Application {
    /// Names this life as a sender.
    pub id: u64,
    host: Host,
    options: JournalOptions,
    behaviour: Behaviour,
    pub shared: Arc<Shared>,
    /// At a member.
    member: Option<(Outbox, Handle)>,
    rng: Rng,
    /// How many more messages it is to send.
    pub quota: u64,
    sent: Vec<Ticket>,
    next_send: Time,
    is_full: bool,
    /// It reads no events before this time.
    pub reads_from: Time,
    pub view: Option<View>,
    /// The next entry that it expects, or 0 if that may be any.
    pub next_index: u64,
    may_start_late: bool,
    /// The digest of the entries before that, if it has been handed all of them or a snapshot.
    digest: Option<u64>,
    state: Vec<u8>,
    /// The entry that its latest snapshot is of, and that snapshot until it is finished.
    pub saved: u64,
    saving: Option<SnapshotWriter>,
    pub wants_snapshot: bool,
    /// When it was handed each message.
    pub arrivals: Vec<Time>,
    pub warnings: Vec<Warning>,
    pub is_blocked: bool,
    /// Once it has been handed its last event: why it has stopped, unless it left gracefully.
    pub end: Option<Option<String>>,
}

fn hash(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// The bytes that follow the head of a message or a state, which `seed` determines.
fn padding(seed: u64, len: usize) -> impl Iterator<Item = u8> {
    (0..len as u64).map(move |at| seed.wrapping_add(at * 31) as u8)
}

fn padded(first: u64, second: u64, len: usize) -> Vec<u8> {
    [first, second].into_iter().flat_map(u64::to_le_bytes).chain(padding(first ^ second, len)).collect()
}

/// The two numbers in the head of `bytes`, if the padding is theirs.
fn unpadded(bytes: &[u8]) -> Option<(u64, u64)> {
    let number = |at: usize| Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    let (first, second) = (number(0)?, number(8)?);
    padding(first ^ second, bytes.len() - HEAD_LEN).eq(bytes[HEAD_LEN..].iter().copied()).then_some((first, second))
}

impl Application {
    pub fn new(host: Host, setup: &Setup, shared: Arc<Shared>, member: Option<(Outbox, Handle)>, mut rng: Rng) -> Self {
        let next_index = match setup.options.start {
            Start::Oldest => 0,
            Start::Index(index) => index,
            Start::Snapshot => 1,
        };
        Self {
            id: rng.u64(..),
            host,
            options: setup.options,
            behaviour: setup.behaviour,
            shared,
            member,
            rng,
            quota: 0,
            sent: Vec::new(),
            next_send: Time(0),
            is_full: false,
            reads_from: Time(0),
            view: None,
            next_index,
            may_start_late: next_index == 0 && setup.retain_bytes.is_some(),
            digest: None,
            state: Vec::new(),
            saved: 0,
            saving: None,
            wants_snapshot: false,
            arrivals: Vec::new(),
            warnings: Vec::new(),
            is_blocked: false,
            end: None,
        }
    }

    pub fn is_listener(&self) -> bool {
        self.member.is_none()
    }

    /// How many of its messages it has been told are stable.
    pub fn stable(&self) -> u64 {
        let is_stable =
            |ticket: &Ticket| self.member.iter().all(|(outbox, _)| outbox.stability(*ticket) == Stability::Stable);
        self.sent.partition_point(is_stable) as u64
    }

    /// Lets its store delete all that it has been handed.
    pub fn release(&self) {
        if let Some((_, store)) = &self.member {
            store.release(self.next_index - 1);
        }
    }

    /// Whether all that it was to send is stable.
    pub fn is_idle(&self) -> bool {
        self.quota == 0 && self.stable() == self.sent.len() as u64
    }

    pub fn describe(&self) -> String {
        let view = self.view.as_ref().map(|view| {
            format!(
                "{view}, led by {:?}, voters {:?}",
                view.leader().map(|leader| leader.name()),
                view.voters().collect::<Vec<_>>()
            )
        });
        let (next, stable, sent, quota) = (self.next_index, self.stable(), self.sent.len(), self.quota);
        format!(
            "awaits entry {next} in {view:?}; {stable} of {sent} stable, {quota} to send; {:?}",
            self.warnings.last()
        )
    }

    pub fn deadline(&self, engine: &Engine) -> Time {
        let read = if engine.has_events() { self.reads_from } else { Time::NEVER };
        if self.quota > 0 && !self.is_full { read.min(self.next_send) } else { read }
    }

    pub fn run(&mut self, now: Time, engine: &mut Engine, ledger: &mut Ledger) -> Outcome {
        while now >= self.reads_from
            && engine.has_events()
            && let Some(next) = engine.next_event()
        {
            self.handle(now, next, engine, ledger).map_err(|error| format!("{error}, at {}", self.host))?;
        }
        self.is_full &= !engine.take_room();
        if now >= self.next_send && self.quota > 0 && !self.is_full {
            self.send();
            self.next_send = now + self.rng.span(self.behaviour.gap);
            engine.ring();
        }
        self.save();
        Ok(())
    }

    fn send(&mut self) {
        let Some((outbox, _)) = &mut self.member else { return self.quota = 0 };
        for _ in 0..self.quota.min(self.rng.u64(..=self.behaviour.burst) + 1) {
            let most = self.rng.pick(&[0, 30, self.behaviour.padding]).min(self.behaviour.padding);
            let message = padded(self.id, self.sent.len() as u64 + 1, self.rng.usize(..=most));
            match outbox.send(self.rng.pick(&[Order::Total, Order::Total, Order::Total, Order::Fifo]), &message) {
                Ok(ticket) => self.sent.push(ticket),
                Err(SendError::Full) => return self.is_full = true,
                Err(_) => return self.quota = 0,
            }
            self.quota -= 1;
        }
    }

    /// Starts a snapshot if one is due, and finishes it once the store holds its entry.
    fn save(&mut self) {
        let Some(((_, store), digest)) = self.member.as_ref().zip(self.digest).filter(|_| self.options.stateful) else {
            return;
        };
        let (index, every) = (self.next_index - 1, self.behaviour.snapshot_every);
        if self.saving.is_none()
            && index > self.saved
            && (self.wants_snapshot || (every > 0 && index >= self.saved + every))
        {
            let state = padded(index, digest, self.rng.pick(&[0, 100, 6000]));
            // A store that fails stops its member, which is told by an event.
            self.saving =
                store.save_snapshot(index).ok().and_then(|mut writer| writer.write_all(&state).ok().map(|()| writer));
            (self.saved, self.wants_snapshot) = (index, false);
        }
        if let Some(writer) = self.saving.take_if(|writer| writer.is_ready()) {
            writer.finish().ok();
        }
    }

    fn handle(&mut self, now: Time, next: Next, engine: &mut Engine, ledger: &mut Ledger) -> Outcome {
        match next {
            Next::Messages => {
                let most = self.rng.pick(&[1, 2, usize::MAX, usize::MAX]);
                let run = engine.inbox().messages().map(Messages::new).ok_or("Integrity: a run cannot be read")?;
                for message in run.take(most) {
                    self.on_message(message, ledger)?;
                    self.arrivals.push(now);
                }
            }
            Next::View(view) => {
                trace!(
                    1,
                    now,
                    "{} is handed {view} at {:?}, led by {:?}, voters {:?}, state {:?}",
                    self.host,
                    view.index(),
                    view.leader().map(|leader| leader.name()),
                    view.voters().collect::<Vec<_>>(),
                    view.state_index()
                );
                self.on_view(view, ledger)?;
            }
            Next::State { last: false } => self.state.extend_from_slice(engine.inbox().piece()),
            Next::State { last: true } => {
                let (index, digest) =
                    unpadded(&std::mem::take(&mut self.state)).ok_or("State: a snapshot is damaged")?;
                if Some(index) != self.view.as_ref().and_then(View::state_index) || index < self.next_index {
                    return Err(format!("State: the snapshot of entry {index} came where {} was due", self.next_index));
                }
                (self.next_index, self.digest, self.saved) = (index + 1, Some(digest), index);
                ledger.note_digest(index, digest)?;
            }
            Next::Warning(warning) => {
                trace!(1, now, "{} is warned: {warning}", self.host);
                self.warnings.push(*warning);
            }
            Next::Blocked(_) => self.is_blocked = true,
            Next::Left(departure) => self.end = Some(departure.reason.map(|reason| format!("{reason:?}"))),
            Next::Refused(refusal) => {
                trace!(1, now, "{} is refused: {refusal}", self.host);
                self.end = Some(Some(format!("{refusal:?}")));
            }
            _ => {}
        }
        Ok(())
    }

    fn on_view(&mut self, view: View, ledger: &mut Ledger) -> Outcome {
        let index = view.index().ok_or("Integrity: a view has no index")?;
        let entry = Entry::View {
            lineage: view.lineage().0,
            number: view.number(),
            members: view.members().map(ToString::to_string).collect(),
            voters: view.voters().map(String::from).collect(),
        };
        // The first view, and one that a snapshot follows, can lie before the entries that the application is handed.
        let is_before_start = index < self.next_index || (self.next_index == 0 && index > 1);
        let is_earlier = view.state_follows() || (self.view.is_none() && is_before_start);
        (self.view, self.is_blocked) = (Some(view), false);
        if is_earlier { ledger.note(index, entry) } else { self.apply(index, entry, ledger) }
    }

    fn on_message(&mut self, message: Message<'_>, ledger: &mut Ledger) -> Outcome {
        let (sender, number) = unpadded(message.bytes()).ok_or("Integrity: a message is damaged")?;
        let index = message.index().ok_or("Integrity: a message has no index")?;
        self.apply(index, Entry::Message { sender, number, from: message.sender().to_string() }, ledger)
    }

    fn apply(&mut self, index: u64, entry: Entry, ledger: &mut Ledger) -> Outcome {
        // The oldest retained entry can be far into the first view.
        let is_first = self.next_index == 0 || (self.next_index == 2 && self.may_start_late);
        if !is_first && index != self.next_index {
            return Err(format!("Gap: entry {index} came where {} was due", self.next_index));
        }
        let before = if index == 1 { Some(0) } else { self.digest.filter(|_| index == self.next_index) };
        let content = match &entry {
            Entry::View { number, .. } => u64::from(*number),
            Entry::Message { sender, number, .. } => sender ^ number,
        };
        (self.next_index, self.digest) = (index + 1, before.map(|digest| hash((digest, content))));
        ledger.note(index, entry)?;
        self.digest.map_or(Ok(()), |digest| ledger.note_digest(index, digest))
    }
}
