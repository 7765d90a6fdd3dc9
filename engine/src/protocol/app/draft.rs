//! Messages that are being written in place, between a claim and its commit.

use vcast_ringbuf::Loan;
use vcast_wire::frame::{self, Kind, PREFIX_LEN, Prefix};
use vcast_wire::ids::Position;

use super::claims::ClaimGuard;
use crate::protocol::report::Ticket;

/// What a commit changes.
pub(super) struct Cursor {
    /// Where the next frame goes: past the committed position if a stamp waits for its message.
    pub tail: Position,
    /// The number of the life that the log belongs to.
    pub life: u32,
    pub last: Ticket,
    /// Absent while a draft has it, and after one that was dropped.
    pub guard: Option<ClaimGuard>,
}

impl Cursor {
    /// Starts a draft in `body`, unless the guard is absent.
    #[inline(always)]
    pub fn draft<'a>(&'a mut self, body: Loan<'a>) -> Option<Draft<'a>> {
        Some(Draft { body, guard: self.guard.take()?, cursor: self })
    }
}

/// A message that is being written in place.
pub struct Draft<'a> {
    pub body: Loan<'a>,
    cursor: &'a mut Cursor,
    guard: ClaimGuard,
}

impl Draft<'_> {
    /// The number of the life that the message is sent in.
    pub(super) fn life(&self) -> u32 {
        self.cursor.life
    }

    /// Hands the message to the engine.
    #[inline(always)]
    pub fn commit(self) -> Ticket {
        let len = PREFIX_LEN + self.body.len();
        self.commit_frames(len, 1)
    }

    /// Hands over the `count` frames of `len` bytes in all that end where the body does.
    #[inline(always)]
    fn commit_frames(self, len: usize, count: u64) -> Ticket {
        let Self { body, cursor, guard } = self;
        cursor.tail.0 += len as u64;
        cursor.last.sequence += count;
        body.commit();
        guard.shared.activity.sent(cursor.life, cursor.tail);
        guard.shared.claim.lower();
        cursor.guard = Some(guard);
        cursor.last
    }
}

/// Messages of one kind that are being written in place, one after another.
pub struct BatchDraft<'a> {
    /// Its body is all the room, prefixes included.
    draft: Draft<'a>,
    /// The prefix of an empty message.
    prefix: Prefix,
    used: usize,
    count: u64,
}

impl<'a> BatchDraft<'a> {
    #[inline(always)]
    pub(super) fn new(draft: Draft<'a>, kind: Kind) -> Self {
        Self { draft, prefix: Prefix::new(kind, 0), used: 0, count: 0 }
    }

    /// Adds a message, and returns its body.
    #[inline(always)]
    pub fn push(&mut self, len: usize) -> Option<&mut [u8]> {
        let frame = self.draft.body.get_mut(self.used..)?.get_mut(..len.checked_add(PREFIX_LEN)?)?;
        self.used += frame.len();
        self.count += 1;
        Some(self.prefix.with_len(len).write(frame))
    }

    /// Hands the messages to the engine, and returns the ticket of the last.
    #[inline(always)]
    pub fn commit(self) -> Option<Ticket> {
        let Self { mut draft, used, count, .. } = self;
        draft.body.truncate(used);
        // A stamp that waits for its message must not be committed alone.
        (count > 0).then(|| draft.commit_frames(used, count))
    }
}

#[cfg_attr(not(feature = "internals"), allow(dead_code, reason = "only the C ABI writes frames itself"))]
impl BatchDraft<'_> {
    /// The unused room, and the prefix of an empty message.
    pub fn room(&mut self) -> (&mut [u8], u32) {
        (&mut self.draft.body[self.used..], self.prefix.bits())
    }

    /// Adds the first `len` bytes of that room, if they are whole frames of this batch's kind.
    pub fn push_frames(&mut self, len: usize) -> bool {
        let Some(frames) = self.draft.body[self.used..].get(..len) else {
            return false;
        };
        let (whole, count) = frame::measure_run(frames);
        let is_valid = whole == len && Prefix::read(frames).is_none_or(|first| first.kind() == self.prefix.kind());
        if is_valid {
            self.used += len;
            self.count += count;
        }
        is_valid
    }
}
