//! The application's end of a session that many threads and tasks share. The engine hands each reply to its caller,
//! so no task has to read for the others.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};
use std::task::Waker;

use vcast_ringbuf::{Filler, Slot, oneshot};
use vcast_sync::lock;
use vcast_wire::session::split_output;

use super::domain::Domain;
use super::outbox::SendError;
use super::requests::{ClientBoundary, Consumer, RequestKind, Requests, SessionState};
use crate::protocol::report::{Answered, Fate, NoReply, Received};

/// A session ends if the pushes that are unread take more memory than this.
const MAX_UNREAD: usize = 64 << 20;

/// A message that the machine has sent unasked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Push {
    /// The message.
    pub bytes: Vec<u8>,
    /// Its number, if the machine published it to all subscribers, and did not push it to this session alone.
    pub sequence: Option<u64>,
    /// How many of the session's replies the machine had given before it.
    pub replies_before: u64,
}

impl Push {
    fn weight(&self) -> usize {
        size_of::<Self>() + self.bytes.len()
    }
}

/// The reply to a subscription.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Subscription {
    /// The number of the last publication that the snapshot covers. Every later one follows as a [`Push`].
    pub sequence: u64,
    /// The machine's reply.
    pub snapshot: Vec<u8>,
}

/// A reply or answer, with the number that only that to a subscription has.
pub struct Replied {
    pub sequence: u64,
    pub bytes: Vec<u8>,
}

impl From<Replied> for Subscription {
    fn from(Replied { sequence, bytes }: Replied) -> Self {
        Self { sequence, snapshot: bytes }
    }
}

/// How a call has ended.
pub type Verdict = Result<Replied, (Fate, NoReply)>;

/// Where one call's reply is left.
pub type ReplySlot = Slot<Verdict>;

struct Table {
    requests: Requests,
    answered: Answered,
    /// The slots of the open commands and queries, oldest first.
    commands: VecDeque<Filler<Verdict>>,
    queries: VecDeque<Filler<Verdict>>,
    pushes: VecDeque<Push>,
    unread: usize,
    /// Who waits for room, and who for a push. A change of state wakes both.
    wanting_room: Vec<Waker>,
    wanting_push: Vec<Waker>,
}

impl Table {
    fn dispatch(&mut self, received: Received<'_>, wakers: &mut Vec<Waker>) {
        let replied = |sequence, bytes: &[u8]| Ok(Replied { sequence, bytes: bytes.to_vec() });
        let (slots, verdict) = match received {
            Received::Reply { bytes, .. } => (&mut self.commands, replied(0, bytes)),
            Received::Subscribed { sequence, snapshot, .. } => (&mut self.commands, replied(sequence, snapshot)),
            Received::NoReply { fate, cause, .. } => (&mut self.commands, Err((fate, cause))),
            Received::Answer { bytes, .. } => (&mut self.queries, replied(0, bytes)),
            Received::NoAnswer { cause, .. } => (&mut self.queries, Err((Fate::NotDone, cause))),
            Received::Push(bytes) => return self.queue_push(bytes, None, wakers),
            Received::Published { sequence, bytes } => return self.queue_push(bytes, Some(sequence), wakers),
            Received::Other => return,
        };
        if let Some(slot) = slots.pop_front() {
            wakers.extend(slot.fill(verdict));
        }
        wakers.append(&mut self.wanting_room);
    }

    fn queue_push(&mut self, bytes: &[u8], sequence: Option<u64>, wakers: &mut Vec<Waker>) {
        let push = Push { bytes: bytes.to_vec(), sequence, replies_before: self.answered.commands };
        self.unread += push.weight();
        self.pushes.push_back(push);
        wakers.append(&mut self.wanting_push);
    }
}

fn wake_all(wakers: impl IntoIterator<Item = Waker>) {
    for waker in wakers {
        waker.wake();
    }
}

/// Adds `waker` to `list`, unless it is among the latest there.
fn enlist(list: &mut Vec<Waker>, waker: Option<&Waker>) {
    if let Some(waker) = waker.filter(|waker| !list.iter().rev().take(16).any(|other| other.will_wake(waker))) {
        // A task whose wait was cancelled leaves its waker behind. Those that still wait come back when woken.
        if list.len() >= 1 << 20 {
            wake_all(list.drain(..));
        }
        list.push(waker.clone());
    }
}

/// No call waits. Each that would takes a waker instead.
pub struct CallTable {
    pub state: Arc<SessionState>,
    pub max_len: usize,
    table: Mutex<Table>,
}

impl CallTable {
    /// `engine` wakes the engine that will be given the boundary.
    pub fn new(domain: &Arc<Domain>, ring_size: usize, engine: Waker) -> io::Result<(Arc<Self>, ClientBoundary)> {
        let (requests, command_reader, query_reader) = Requests::new(domain, ring_size, engine)?;
        let (state, max_len) = (requests.state.clone(), requests.max_len());
        let (answered, commands, queries, pushes, wanting_room, wanting_push) = Default::default();
        let table = Table { requests, answered, commands, queries, pushes, unread: 0, wanting_room, wanting_push };
        let calls = Arc::new(Self { state: state.clone(), max_len, table: Mutex::new(table) });
        let boundary =
            ClientBoundary { state, commands: command_reader, queries: query_reader, consumer: calls.clone() };
        Ok((calls, boundary))
    }

    /// Sends a request. If there is no room for it, `waker` is woken when there may be.
    pub fn send(&self, kind: RequestKind, bytes: &[u8], waker: Option<&Waker>) -> Result<ReplySlot, SendError> {
        let (filler, slot) = oneshot();
        // The engine closes the session before it settles the open calls under this lock, so none is left behind.
        let mut table = lock(&self.table);
        let written = table.requests.draft(kind, bytes.len()).map(|mut draft| {
            draft.body.copy_from_slice(bytes);
            draft.commit_quietly()
        });
        match written {
            Ok(_) if kind == RequestKind::Query => table.queries.push_back(filler),
            Ok(_) => table.commands.push_back(filler),
            Err(error) => {
                enlist(&mut table.wanting_room, waker);
                return Err(error);
            }
        }
        drop(table);
        self.state.wake_engine();
        Ok(slot)
    }

    pub fn poll_push(&self, waker: Option<&Waker>) -> Option<Result<Push, NoReply>> {
        let mut table = lock(&self.table);
        if let Some(push) = table.pushes.pop_front() {
            table.unread -= push.weight();
            return Some(Ok(push));
        }
        if let Some(ending) = self.state.ending.get() {
            return Some(Err(ending.cause));
        }
        enlist(&mut table.wanting_push, waker);
        None
    }

    /// Has `waker` woken when the session opens or ends. The caller must look at its state once more.
    pub fn register(&self, waker: &Waker) {
        enlist(&mut lock(&self.table).wanting_push, Some(waker));
    }
}

impl Consumer for CallTable {
    /// It refuses nothing, because a push that nobody reads would then hold up the replies behind it.
    fn offer(&self, mut frames: &[u8], _limit: usize, accept: &mut dyn FnMut()) -> bool {
        accept();
        let (mut table, mut wakers) = (lock(&self.table), Vec::new());
        while let Some((kind, body, rest)) = split_output(frames) {
            let received = table.answered.decode(kind, body);
            table.dispatch(received, &mut wakers);
            frames = rest;
        }
        drop(table);
        wake_all(wakers);
        true
    }

    fn has_overflowed(&self) -> bool {
        lock(&self.table).unread > MAX_UNREAD
    }

    fn on_state_changed(&self) {
        let mut guard = lock(&self.table);
        let table = &mut *guard;
        let mut wakers = std::mem::take(&mut table.wanting_room);
        wakers.append(&mut table.wanting_push);
        if let Some(ending) = self.state.ending.get() {
            for (slot, number) in table.commands.drain(..).zip(table.answered.commands + 1..) {
                wakers.extend(slot.fill(Err((ending.fate_of(number), ending.cause))));
            }
            for slot in table.queries.drain(..) {
                wakers.extend(slot.fill(Err((Fate::NotDone, ending.cause))));
            }
        }
        drop(guard);
        wake_all(wakers);
    }
}
