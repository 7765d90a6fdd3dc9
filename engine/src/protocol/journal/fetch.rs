//! A follower's request for a place to start from. It receives the leader's transfer, and stores its snapshot.

use vcast_journal::job::{Base, Found, ReadJob, Snapshot, Start};
use vcast_journal::record::decode;
use vcast_wire::frame;
use vcast_wire::ids::Position;

use super::local::{LocalJournal, Reading};
use super::names::TRANSFER_BITS;
use crate::protocol::channel::ReceivingPipe;
use crate::protocol::time::Time;

pub struct Fetch {
    pub request: u32,
    pub start: Start,
    /// The latest transfer. The leader starts another if its store fails it.
    pub pipe: Option<ReceivingPipe>,
    /// The bytes of the first frame, which can be larger than the pipe.
    head: Vec<u8>,
    base: Option<Base>,
    /// How much of the snapshot the store has been given, if any part.
    stored: Option<u64>,
    storing: Option<Reading>,
}

impl Fetch {
    pub fn new(request: u32, start: Start) -> Self {
        Self { request, start, pipe: None, head: Vec::new(), base: None, stored: None, storing: None }
    }

    /// The pipe of the transfer that `position` is in, unless a later one has begun.
    pub fn pipe_for(&mut self, position: Position, journal: &LocalJournal) -> Option<&mut ReceivingPipe> {
        let (number, latest) =
            (position.0 >> TRANSFER_BITS, self.pipe.as_ref().map(|pipe| pipe.taken.0 >> TRANSFER_BITS));
        if Some(number) > latest && position < Position(1 << 62) {
            let (pipe, _) = ReceivingPipe::starting_at(Position(number << TRANSFER_BITS), journal.sizes.near).ok()?;
            *self = Self { pipe: Some(pipe), ..Self::new(self.request, self.start) };
        }
        self.pipe.as_mut().filter(|pipe| pipe.taken.0 >> TRANSFER_BITS == number)
    }

    /// Returns the transfer once it is whole and its snapshot is synced, if it `may_end` now.
    pub fn advance(&mut self, now: Time, journal: &mut LocalJournal, may_end: bool) -> Option<Base> {
        let is_whole = self.take(now, journal) == Some(true) && may_end;
        self.pipe.as_mut()?.advance(now);
        self.base.take_if(|_| is_whole)
    }

    /// Takes what has arrived. Returns whether the transfer is whole.
    fn take(&mut self, now: Time, journal: &mut LocalJournal) -> Option<bool> {
        let pipe = self.pipe.as_mut()?;
        while self.base.is_none() {
            let len = frame::Prefix::read(&self.head).map_or(frame::PREFIX_LEN, frame::Prefix::frame_len);
            let bytes = pipe.log.read(pipe.taken, pipe.taken + (len - self.head.len()));
            self.head.extend_from_slice(bytes.first().and(Some(bytes))?);
            pipe.taken += bytes.len();
            self.base = frame::split(&self.head).and_then(|(_, body, _)| decode(body)).filter(is_sound);
        }
        let Some(snapshot) = &self.base.as_ref()?.snapshot else { return Some(true) };
        if let Some(storing) = &self.storing {
            if !matches!(storing.try_recv().ok()?, Found::Stored) {
                // A new number makes the leader start again.
                *self = Self::new(self.request.wrapping_add(1 << 16), self.start);
                return None;
            }
            self.storing = None;
        }
        if self.stored.is_some_and(|stored| stored >= snapshot.len) {
            return Some(true);
        }
        let (offset, bytes) = (self.stored.unwrap_or(0), pipe.log.read_from(pipe.taken).to_vec());
        if !bytes.is_empty() || snapshot.len == 0 {
            pipe.taken += bytes.len();
            self.stored = Some(offset + bytes.len() as u64);
            let job = ReadJob::StoreSnapshot { snapshot: Box::new(snapshot.clone()), offset, bytes };
            self.storing = Some(journal.read(now, job));
        }
        None
    }

    pub fn deadline(&self) -> Time {
        self.pipe.as_ref().map_or(Time::NEVER, ReceivingPipe::deadline)
    }
}

fn is_sound(base: &Base) -> bool {
    let is_sound = |snapshot: &Snapshot| snapshot.summary.is_sound() && snapshot.index < 1 << 62;
    base.summary.is_sound() && base.snapshot.iter().all(is_sound)
}
