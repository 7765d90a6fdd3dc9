//! What a simulated application does in one group. Its state is the set of all that the group has delivered.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use vcast_check::{MemberId, MessageId, Record};

use super::GROUPS;
use super::ledger::{Footprint, Id, Ledger, Sent};
use crate::protocol::MemberProgress;
use crate::protocol::app::{CallQueue, Inbox, Next, SendError, StateSource};
use crate::protocol::time::Time;
use crate::sim::recorder::digest;
use crate::sim::{Outcome, TICK};
use crate::{CallId, Collect, Incarnation, Order, Request, Token, View};
use vcast_wire::frame::{self, PREFIX_LEN};
use vcast_wire::ids::Position;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Member,
    Client,
    Listener,
}

#[derive(Clone, Copy)]
pub struct Outgoing {
    pub order: Order,
    pub len: usize,
    /// With whether it soon times out. The others never do within a run.
    pub call: Option<(Collect, bool)>,
}

pub struct Handle {
    pub group: usize,
    pub part: Part,
    pub call_queue: Arc<CallQueue>,
    pub has_left: bool,
    name: String,
    stateful: bool,
    me: Option<MemberId>,
    view: Option<View>,
    blocked: bool,
    state: BTreeSet<Id>,
    arriving: Option<Vec<u8>>,
    /// What it has been handed in this view, and what it has sent or been handed in this life.
    in_view: Vec<Id>,
    known: Arc<Vec<Id>>,
    unsent: VecDeque<Outgoing>,
    replies: VecDeque<(Token, Id)>,
    transfers: Vec<(Box<StateSource>, Vec<u8>)>,
    calls: BTreeMap<CallId, (Id, Outgoing)>,
    /// It waits for `Writable`.
    refused: bool,
}

fn id_in(bytes: &[u8]) -> Id {
    Id::from_le_bytes(*bytes.first_chunk().expect("every payload starts with its id"))
}

impl Handle {
    pub fn new(
        name: &str,
        (group, part, stateful): (usize, Part, bool),
        call_queue: Arc<CallQueue>,
        incarnation: Option<Incarnation>,
        ledger: &mut Ledger,
    ) -> Self {
        let me = incarnation.map(|incarnation| ledger.recorders[group].enrol(incarnation, name, false));
        let (name, has_left, view, blocked, state, arriving) =
            (name.to_owned(), false, None, false, BTreeSet::new(), None);
        let (in_view, known, unsent, replies, transfers, calls, refused) = Default::default();
        Self {
            group,
            part,
            call_queue,
            has_left,
            name,
            stateful,
            me,
            view,
            blocked,
            state,
            arriving,
            in_view,
            known,
            unsent,
            replies,
            transfers,
            calls,
            refused,
        }
    }

    pub fn describe(&self) -> String {
        let (Self { name, part, blocked, refused, .. }, view) = (self, self.view.as_ref().map(View::to_string));
        let (unsent, open) = (self.unsent.len() + self.replies.len(), self.calls.values().map(|call| call.0));
        let (group, state, open) = (GROUPS[self.group], self.state.len(), open.collect::<Vec<_>>());
        format!(
            "{name} {part:?} in {group}: {view:?}, blocked {blocked}, {state} in state, {unsent} unsent, refused {refused}, open {open:?}"
        )
    }

    /// Whether it has the view and the state of `other`, in a view of `size`.
    pub fn is_in(&self, size: usize, other: &Self) -> bool {
        let id = |handle: &Self| handle.view.as_ref().filter(|view| view.members().len() == size).map(|view| view.id());
        let same = !self.stateful || self.part == Part::Client || self.state == other.state;
        id(self).is_some() && id(self) == id(other) && !self.blocked && self.arriving.is_none() && same
    }

    pub fn is_drained(&self) -> bool {
        self.unsent.is_empty() && self.replies.is_empty() && self.calls.is_empty()
    }

    pub fn footprint(&self) -> Option<Footprint> {
        Some(Footprint { group: self.group, member: self.me?, known: self.known.clone() })
    }

    pub fn close(&self, ledger: &mut Ledger) {
        if let Some(me) = self.me {
            ledger.recorders[self.group].close(me);
        }
    }

    /// Tells the ledger where the engine stands, which may be ahead of the application.
    pub fn follow(&mut self, member: Option<MemberProgress>, ledger: &mut Ledger) {
        let Some(me) = &mut self.me else { return };
        let member = member.filter(|member| member.life == self.call_queue.shared.life());
        if let Some(member) = &member {
            *me = ledger.follow(self.group, *me, member.incarnation);
        }
        ledger.note_standing(self.group, *me, member.and_then(|member| member.view).as_ref());
    }

    pub fn plan(&mut self, outgoing: Outgoing) {
        if self.part == Part::Member || (self.part == Part::Client && outgoing.call.is_some()) {
            self.unsent.push_back(outgoing);
        }
    }

    pub fn has_work(&self) -> bool {
        !(self.refused || (self.unsent.is_empty() && self.replies.is_empty()))
    }

    /// Tries its next reply, message or call.
    pub fn work(&mut self, now: Time, footprints: &[Option<Footprint>], ledger: &mut Ledger) {
        if let Some(&(token, id)) = self.replies.front() {
            self.refused =
                self.call_queue.reply(token, Ledger::reply(id, &self.name).as_bytes()) == Err(SendError::Full);
            if !self.refused {
                self.replies.pop_front();
            }
            return;
        }
        let (outgoing, id) = (self.unsent[0], ledger.next_id());
        let bytes = [&id.to_le_bytes()[..], &vec![7; outgoing.len]].concat();
        let outcome = match outgoing.call {
            None => self.call_queue.with_outbox(|outbox| outbox.send(outgoing.order, &bytes)).map(drop),
            Some((collect, soon)) => {
                let timeout = if soon { 3 * TICK } else { Duration::MAX };
                self.call_queue
                    .call(outgoing.order, &bytes, collect, timeout)
                    .map(|call| _ = self.calls.insert(call, (id, outgoing)))
            }
        };
        self.refused = outcome == Err(SendError::Full);
        if !self.refused {
            self.unsent.pop_front();
        }
        if outcome.is_ok() {
            trace!(
                2,
                now, "  {} sends {id} in {}: {:?} {:?}", self.name, GROUPS[self.group], outgoing.order, outgoing.call
            );
            let recorder = &mut ledger.recorders[self.group];
            let message = self.me.map(|sender| {
                recorder.sent(sender, Position(recorder.count(sender)), outgoing.order, digest(&bytes));
                MessageId { sender, seq: recorder.count(sender) }
            });
            let others = footprints.iter().flatten().filter(|other| other.group != self.group);
            let causes = others.filter(|_| outgoing.order >= Order::Causal && message.is_some()).cloned().collect();
            ledger.sent.push(Sent { group: self.group, message, order: outgoing.order, causes });
            Arc::make_mut(&mut self.known).push(id);
        }
    }

    pub fn on_event(
        &mut self,
        now: Time,
        next: Next,
        inbox: &mut Inbox,
        incarnation: Option<Incarnation>,
        footprints: &[Option<Footprint>],
        ledger: &mut Ledger,
    ) -> Outcome {
        let (name, group) = (&self.name, GROUPS[self.group]);
        match next {
            Next::Messages => {
                let (origin, frames, offset) = inbox.messages().expect("a run that was announced is readable");
                let (_, body, _) = frame::split(frames).expect("a run holds whole frames");
                *offset += PREFIX_LEN + body.len();
                self.deliver(now, body, origin.run.order, footprints, ledger)?;
            }
            Next::Request(request) => self.take_request(now, &request, footprints, ledger)?,
            Next::Answer(answer) => {
                trace!(
                    2,
                    now,
                    "  {name}: {:?} of {group} is {:?}",
                    self.calls.get(&answer.call).map(|call| call.0),
                    answer.outcome
                );
                let (id, outgoing) = self.calls.remove(&answer.call).ok_or("Answer: a call ended twice")?;
                ledger.on_answer(id, outgoing, &answer)?;
            }
            Next::View(view) => {
                trace!(1, now, "  {name}: {view} ({})", view.lineage());
                self.enter(view, ledger)?;
            }
            Next::StateRequest(source) => {
                self.transfers.push((source, self.state.iter().flat_map(|id| id.to_le_bytes()).collect()))
            }
            Next::State { last } => {
                self.arriving.as_mut().ok_or("State: it was not announced")?.extend(inbox.piece());
                if let Some(bytes) = self.arriving.take_if(|_| last) {
                    self.state = bytes.chunks(size_of::<Id>()).map(id_in).collect();
                    self.record(ledger, Record::State { digest: 0 });
                }
            }
            Next::Writable => self.refused = false,
            Next::Blocked(_) => {
                self.blocked = true;
                self.record(ledger, Record::Blocked);
            }
            Next::Warning(warning) => trace!(1, now, "  {name} in {group}: {warning}"),
            Next::Excluded(departure) => {
                trace!(1, now, "  {name} is out of {group}: {:?}", departure.reason);
                self.record(ledger, Record::Excluded { last_stable: 0 });
                self.me = incarnation.map(|new| ledger.recorders[self.group].enrol(new, &self.name, false));
                (self.view, self.blocked, self.arriving, self.state, self.known, self.in_view) = Default::default();
            }
            Next::Left(departure) => {
                self.record(
                    ledger,
                    if departure.reason.is_some() { Record::Excluded { last_stable: 0 } } else { Record::Left },
                );
                self.has_left = true;
                return self.calls.is_empty().then_some(()).ok_or("Answer: a call outlived its caller's leave".into());
            }
            Next::Refused(refusal) => return Err(format!("Refusal: {refusal}")),
            Next::Gap(_) => unreachable!("there are no topics here"),
        }
        self.give(ledger);
        Ok(())
    }

    fn record(&self, ledger: &mut Ledger, record: Record) {
        if let Some(me) = self.me {
            ledger.recorders[self.group].record(me, record);
        }
    }

    fn give(&mut self, ledger: &mut Ledger) {
        for (mut source, mut rest) in std::mem::take(&mut self.transfers) {
            let recorder = &mut ledger.recorders[self.group];
            if let Some((me, joiner)) =
                self.me.zip(recorder.find(&source.joiner)).filter(|_| ledger.donees.insert(source.joiner.incarnation()))
            {
                recorder.record(me, Record::Snapshot { joiner, digest: 0 });
            }
            let outcome = loop {
                match source.write(&rest) {
                    Ok(len) if len < rest.len() => drop(rest.drain(..len)),
                    other => break other,
                }
            };
            match outcome {
                Ok(_) => source.finish(),
                Err(SendError::Full) => {
                    source.expect_writable();
                    self.transfers.push((source, rest));
                }
                Err(_) => {}
            }
        }
    }

    fn enter(&mut self, view: View, ledger: &mut Ledger) -> Outcome {
        if let Some(me) = self.me {
            ledger.recorders[self.group].installed(me, &view);
        }
        if let Some(before) = self.view.as_ref().filter(|_| self.part != Part::Client) {
            let state = self.stateful.then_some(&self.state);
            ledger.on_passage(before, &view, std::mem::take(&mut self.in_view), state)?;
        }
        if view.state_follows() {
            self.record(ledger, Record::AwaitsState);
            self.arriving = Some(Vec::new());
        }
        ledger.views += 1;
        (self.view, self.blocked) = (Some(view), false);
        Ok(())
    }

    fn deliver(
        &mut self,
        now: Time,
        bytes: &[u8],
        order: Order,
        footprints: &[Option<Footprint>],
        ledger: &mut Ledger,
    ) -> Outcome {
        let (id, view) = (id_in(bytes), self.view.as_ref().ok_or("Views: a message came before any")?);
        trace!(2, now, "  {} is handed {id} in {view}", self.name);
        if !self.state.insert(id) {
            return Err(format!("Twice: {} was handed {id}, which its state already has", self.name));
        }
        self.in_view.push(id);
        let Some(me) = self.me else {
            ledger.on_listened(view, id);
            return Ok(());
        };
        if let Some(message) = ledger.sent[id as usize].message {
            ledger.recorders[self.group].delivered(me, message, order, bytes, None);
        }
        Arc::make_mut(&mut self.known).push(id);
        ledger.on_delivery(id, (self.group, me), footprints)
    }

    fn take_request(
        &mut self,
        now: Time,
        request: &Request,
        footprints: &[Option<Footprint>],
        ledger: &mut Ledger,
    ) -> Outcome {
        if !request.is_takeover() {
            self.deliver(now, request.bytes(), request.order(), footprints, ledger)?;
        }
        if request.is_mine() {
            self.replies.push_back((request.token(), id_in(request.bytes())));
        }
        ledger.on_request(id_in(request.bytes()), request)
    }
}
