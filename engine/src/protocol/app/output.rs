//! The logs that a replica's runner writes for a client, and that the leader's engine sends.

use std::sync::{Arc, Mutex, MutexGuard};

use vcast_sync::lock;
use vcast_wire::ids::Position;
use vcast_wire::session::{MAX_OUTPUT, OutputKind};

use crate::protocol::log::Tail;

/// A log that two threads share. Each takes the lock once for a run of frames.
#[derive(Default)]
pub struct SharedLog(Mutex<Tail>);

impl SharedLog {
    pub fn lock(&self) -> MutexGuard<'_, Tail> {
        lock(&self.0)
    }
}

/// The runner's end of one session's replies and pushes. It is replicated state: every replica has the same bytes
/// from the same position on.
pub struct Output {
    session: u64,
    pub(super) shared: Arc<SharedLog>,
    /// The frames that have been written since the last flush.
    staged: Vec<u8>,
    /// The end of the frames before those.
    flushed: Position,
    acknowledged: Position,
}

impl Output {
    /// A session with more than this unacknowledged has fallen behind, and the runner closes it.
    pub const LIMIT: usize = 64 << 20;

    pub(super) fn new(session: u64, acknowledged: Position, rest: Vec<u8>) -> Self {
        let flushed = acknowledged + rest.len();
        let shared = Arc::new(SharedLog(Mutex::new(Tail::with(acknowledged, rest))));
        Self { session, shared, staged: Vec::new(), flushed, acknowledged }
    }

    /// The index of the session's opening.
    pub fn session(&self) -> u64 {
        self.session
    }

    /// Writes the reply to the next command. Each command must have exactly one, which may be empty.
    /// In place of one that is larger than [`MAX_OUTPUT`], the client is told so.
    #[inline]
    pub fn reply(&mut self, bytes: &[u8]) {
        if bytes.len() <= MAX_OUTPUT {
            write_frame(&mut self.staged, OutputKind::Reply, bytes);
        } else {
            write_frame(&mut self.staged, OutputKind::OversizedReply, &[]);
        }
    }

    /// Writes a push. Returns false, and writes nothing, if it is larger than [`MAX_OUTPUT`].
    #[inline]
    pub fn push(&mut self, bytes: &[u8]) -> bool {
        let fits = bytes.len() <= MAX_OUTPUT;
        if fits {
            write_frame(&mut self.staged, OutputKind::Push, bytes);
        }
        fits
    }

    /// Writes whole frames.
    #[inline]
    pub fn append_frames(&mut self, frames: &[u8]) {
        self.staged.extend_from_slice(frames);
    }

    /// The frames that have been written since the last flush.
    #[inline]
    pub fn staged(&self) -> &[u8] {
        &self.staged
    }

    pub fn acknowledged(&self) -> Position {
        self.acknowledged
    }

    /// Takes in the `acknowledged` field of a record of the session. The next flush frees the bytes before it.
    #[inline]
    pub fn acknowledge(&mut self, to: Position) {
        self.acknowledged = self.acknowledged.max(to.min(self.end()));
    }

    #[inline]
    fn end(&self) -> Position {
        self.flushed + self.staged.len()
    }

    /// How many bytes are unacknowledged. It is the same at every replica, whenever each flushes.
    #[inline]
    pub fn backlog(&self) -> usize {
        self.end() - self.acknowledged
    }

    /// Whether anything has been written since the last flush.
    #[inline]
    pub fn has_staged(&self) -> bool {
        !self.staged.is_empty()
    }

    /// What a snapshot must keep: the acknowledged position, and the bytes after it.
    pub fn save(&self) -> (Position, Vec<u8>) {
        let staged = &self.staged[self.acknowledged - self.flushed..];
        (self.acknowledged, [self.shared.lock().read(self.acknowledged, self.flushed), staged].concat())
    }

    /// Returns whether there was anything new.
    pub(super) fn flush(&mut self) -> bool {
        let is_new = self.has_staged();
        self.flushed = self.end();
        let mut log = self.shared.lock();
        log.release(self.acknowledged);
        log.take_from(&mut self.staged);
        is_new
    }
}

#[inline]
pub(super) fn write_frame(log: &mut Vec<u8>, kind: OutputKind, body: &[u8]) {
    log.extend(kind.prefix(body.len()));
    log.extend_from_slice(body);
}
