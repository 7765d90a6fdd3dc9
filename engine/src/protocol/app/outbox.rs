//! Writes messages into the member's log, each after the stamp that it needs.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use vcast_sync::ClaimGate;

use super::claims::ClaimGuard;
use super::domain::Watcher;
use super::draft::{BatchDraft, Cursor, Draft};
use super::shared::{Life, OwnLog, Shared};
use crate::protocol::audit::{Mark, reach};
use crate::protocol::report::Ticket;
use vcast_wire::channel_message::{self, CallHeader};
use vcast_wire::frame::{self, Entry, Kind, Order, PREFIX_LEN, Prefix};
use vcast_wire::ids::{Position, Rank, ViewNumber};

/// The most room in a batch, unless its first message needs more. The engine sends one while the next is written.
const BATCH_ROOM: usize = 32 << 10;

/// Why a claim, call or reply was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendError {
    Full,
    TooLarge,
    Closed,
    ForeignToken,
    AlreadyReplied,
}

/// What is known of a message that was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stability {
    Pending,
    Stable,
    InDoubt,
    /// The ticket is not of this member.
    Foreign,
}

/// Room for a message at the end of the log.
#[derive(Clone, Copy, Debug)]
pub struct Reservation {
    kind: Kind,
    len: usize,
}

/// The sending side of a member.
pub struct Outbox {
    shared: Arc<Shared>,
    log: OwnLog,
    previous: Option<Arc<Life>>,
    max_message: usize,
    cursor: Cursor,
    /// The number of the latest guard.
    guards: u64,
    /// What a claim raises the flag with: that number, until one has found the group closed.
    flag: u64,
    /// A claim may end up to here without another look at the engine.
    allowed: Position,
    version: u64,
    /// Messages of this order or stronger need a look at the vector time.
    stale_from: Option<Order>,
    stamped_view: ViewNumber,
    stamped: Vec<Position>,
    handed: Vec<Position>,
    entries: Vec<Entry>,
    others: Watcher,
    head: Vec<u8>,
    /// Set while the engine writes what the application had given it before the group was closed.
    passes_close: bool,
}

impl Outbox {
    pub fn new(shared: Arc<Shared>, log: OwnLog) -> Self {
        Self {
            others: Watcher::new(&shared),
            shared,
            max_message: log.writer.capacity() / 2,
            cursor: Cursor {
                tail: Position(0),
                life: log.life.number,
                last: Ticket { life: log.life.id, sequence: 0 },
                guard: None,
            },
            guards: 0,
            flag: ClaimGate::LOWERED,
            log,
            previous: None,
            allowed: Position(0),
            version: 0,
            stale_from: None,
            stamped_view: ViewNumber(0),
            stamped: Vec::new(),
            handed: Vec::new(),
            entries: Vec::new(),
            head: Vec::new(),
            passes_close: false,
        }
    }

    /// Lowers the size of the largest message.
    pub fn up_to(self, len: usize) -> Self {
        Self { max_message: self.max_message.min(len), ..self }
    }

    pub fn max_message(&self) -> usize {
        self.max_message
    }

    /// Whether the life that this sends in has ended.
    pub fn is_ended(&self) -> bool {
        self.log.life.ended.load(Acquire)
    }

    pub fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    /// Reserves room for a message, which counts as sent now if it is committed. A [`draft`](Self::draft) must follow.
    #[inline(always)]
    pub fn claim(&mut self, order: Order, len: usize) -> Result<Reservation, SendError> {
        if self.cursor.guard.is_none() {
            self.renew_guard();
        }
        self.shared.claim.raise(self.flag);
        let usual = self.shared.version() == self.version
            && self.stale_from.is_none_or(|from| order < from)
            && (order < Order::Causal || self.others.are_quiet())
            && len <= self.max_message
            && self.cursor.tail.0 + (PREFIX_LEN + len) as u64 <= self.allowed.0;
        if !usual {
            self.prepare(order, len).inspect_err(|_| self.shared.claim.lower())?;
        }
        Ok(Reservation { kind: Kind::Message(order), len })
    }

    #[cold]
    fn renew_guard(&mut self) {
        self.guards += 1;
        self.flag = self.guards;
        self.cursor.guard = Some(ClaimGuard { shared: self.shared.clone(), number: self.guards });
    }

    /// Lends the room of the latest claim, which always has it.
    #[inline(always)]
    pub fn draft(&mut self, Reservation { kind, len }: Reservation) -> Result<Draft<'_>, SendError> {
        let mut body = self.log.writer.lend(self.cursor.tail.0, PREFIX_LEN + len).ok_or(SendError::Full)?;
        Prefix::new(kind, len).write(&mut body);
        body.skip(PREFIX_LEN);
        self.cursor.draft(body).ok_or(SendError::Full)
    }

    /// Lends the room of the latest claim, and as much after it as a batch may have.
    #[inline(always)]
    pub fn draft_batch(&mut self, Reservation { kind, len }: Reservation) -> Result<BatchDraft<'_>, SendError> {
        // No message that fits is then too large.
        let most = BATCH_ROOM.min(PREFIX_LEN + self.max_message);
        let room = (self.allowed.0.saturating_sub(self.cursor.tail.0) as usize).min(most).max(PREFIX_LEN + len);
        let body = self.log.writer.lend(self.cursor.tail.0, room).ok_or(SendError::Full)?;
        Ok(BatchDraft::new(self.cursor.draft(body).ok_or(SendError::Full)?, kind))
    }

    pub fn send(&mut self, order: Order, message: &[u8]) -> Result<Ticket, SendError> {
        let reservation = self.claim(order, message.len())?;
        let mut draft = self.draft(reservation)?;
        draft.body.copy_from_slice(message);
        Ok(draft.commit())
    }

    /// `before_commit` is given the number of the life that the frame is sent in.
    pub fn send_call(
        &mut self,
        order: Order,
        header: &CallHeader<'_>,
        bytes: &[u8],
        before_commit: impl FnOnce(u32) -> Result<(), SendError>,
    ) -> Result<(), SendError> {
        let mut head = std::mem::take(&mut self.head);
        let len = channel_message::encode(header, &mut head).len() + bytes.len();
        let sent = self.claim(order, len).and_then(|_| {
            let mut draft = self.draft(Reservation { kind: Kind::Call(order), len })?;
            let (first, second) = draft.body.split_at_mut(head.len());
            first.copy_from_slice(&head);
            second.copy_from_slice(bytes);
            before_commit(draft.life())?;
            draft.commit();
            Ok(())
        });
        self.head = head;
        sent
    }

    /// Like [`send_call`](Self::send_call), but even if the group has been closed since the application gave the
    /// bytes. The engine fixes the end of the log only after this.
    pub fn send_accepted(&mut self, order: Order, header: &CallHeader<'_>, bytes: &[u8]) -> Result<(), SendError> {
        self.passes_close = true;
        let sent = self.send_call(order, header, bytes, |_| Ok(()));
        self.passes_close = false;
        if self.shared.is_closed() {
            // The application's next claim must look at the gate again.
            self.allowed = Position(0);
        }
        sent
    }

    /// Where the bytes of the latest claim start.
    #[cfg(test)]
    pub fn claimed_at(&self) -> Position {
        self.cursor.tail + PREFIX_LEN
    }

    /// Asks for a `Writable` event when the latest refused claim would succeed.
    pub fn expect_writable(&self) {
        self.log.life.room.expect_event();
        self.shared.activity.mark_active();
    }

    #[cold]
    fn refuse(&self, len: usize) -> SendError {
        self.log.life.room.want((self.cursor.tail + len).0);
        self.shared.activity.mark_active();
        SendError::Full
    }

    #[cold]
    fn prepare(&mut self, order: Order, len: usize) -> Result<(), SendError> {
        if len > self.max_message {
            return Err(SendError::TooLarge);
        }
        let version = self.shared.version();
        if version != self.version {
            self.version = version;
            self.stale_from = Some(Order::Fifo);
        }
        if self.shared.is_closed() && !self.passes_close {
            (self.allowed, self.flag) = (Position(0), ClaimGate::LOWERED);
            return Err(SendError::Closed);
        }
        let view = self.stale_from.is_some_and(|from| order >= from).then(|| self.read_vector_time());
        let (ahead, limit) =
            (Position(self.log.life.taken.load(Relaxed)) + Life::AHEAD, Position(self.log.writer.limit()));
        self.allowed = ahead.min(limit);
        let far_ahead = Position(self.log.writer.committed()) >= ahead;
        if far_ahead {
            reach(Mark::FarAhead);
        }
        if far_ahead || self.cursor.tail + PREFIX_LEN + len > limit {
            return Err(self.refuse(PREFIX_LEN + len));
        }
        view.map_or(Ok(()), |view| self.stamp(view, order, len))?;
        if order >= Order::Causal && !self.others.are_quiet() {
            self.log.life.fences.raise(Position(self.log.writer.committed()), self.others.capture());
        }
        Ok(())
    }

    /// Reads the vector time, and moves to the life that it belongs to.
    fn read_vector_time(&mut self) -> ViewNumber {
        loop {
            let (life, view) = self.shared.read_vector_time(&mut self.handed);
            if life == self.log.life.number {
                return view;
            }
            if let Some(log) = self.shared.take_next_log() {
                self.previous = Some(std::mem::replace(&mut self.log, log).life);
                (self.cursor.tail, self.stamped_view) = (Position(0), ViewNumber(0));
                self.cursor.life = self.log.life.number;
                self.cursor.last = Ticket { life: self.log.life.id, sequence: 0 };
                self.stamped.clear();
                // The fences of the old log hold nothing back in this one.
                self.others = Watcher::new(&self.shared);
            }
        }
    }

    /// Writes a stamp with what has changed since the last one, if a message of `order` needs it.
    fn stamp(&mut self, view: ViewNumber, order: Order, len: usize) -> Result<(), SendError> {
        // Only reading a message frees the stamps before it, so one whose claim was abandoned is replaced.
        let committed = Position(self.log.writer.committed());
        if self.cursor.tail > committed {
            (self.cursor.tail, self.stamped_view, self.stale_from) = (committed, ViewNumber(0), Some(Order::Fifo));
        }
        let new_view = view != self.stamped_view;
        self.entries.clear();
        if order >= Order::Causal {
            let before = |log: Rank| {
                if new_view { Position(0) } else { self.stamped[log] }
            };
            let moved = Rank::all(self.handed.len()).filter(|&log| self.handed[log] > before(log));
            self.entries.extend(moved.map(|log| Entry::new(log, self.handed[log])));
        }
        if new_view || !self.entries.is_empty() {
            let stamp_len = frame::stamp_len(&self.entries);
            let Some(room) = self.log.writer.claim_at(self.cursor.tail.0, stamp_len + PREFIX_LEN + len) else {
                return Err(self.refuse(stamp_len + PREFIX_LEN + len));
            };
            frame::write_stamp(&mut room[..stamp_len], view, &self.entries);
            self.cursor.tail += stamp_len;
            if new_view {
                self.stamped_view = view;
                self.stamped.clear();
                self.stamped.resize(self.handed.len(), Position(0));
            }
            for entry in &self.entries {
                self.stamped[entry.log()] = entry.to();
            }
        }
        self.stale_from = (order < Order::Causal).then_some(Order::Causal);
        Ok(())
    }

    pub fn stability(&self, ticket: Ticket) -> Stability {
        let mut lives = self.previous.iter().chain([&self.log.life]);
        let Some(life) = lives.find(|life| life.id == ticket.life) else {
            return if self.shared.is_foreign(ticket.life) { Stability::Foreign } else { Stability::InDoubt };
        };
        let ended = life.ended.load(Acquire);
        match (ticket.sequence <= life.stable.load(Acquire), ended) {
            (true, _) => Stability::Stable,
            (false, true) => Stability::InDoubt,
            (false, false) => Stability::Pending,
        }
    }
}
