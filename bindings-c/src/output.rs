//! What a session receives, laid out for C.

use vcast::{Fate, NoReply, Received};

use crate::pointer;
use crate::reasons::vcast_reason;
use crate::values::vcast_bytes;

/// A batch ends at this many outputs, or once it has this many bytes.
const MAX_OUTPUTS: usize = 1024;
const MAX_BYTES: usize = 64 << 10;

/// What a session has received. Ignore kinds that you do not know.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum vcast_output_kind {
    /// The reply to a command, which is done. Replies come in the order of their commands.
    VCAST_OUTPUT_REPLY = 1,
    /// The answer to a query. Answers come in the order of their queries.
    VCAST_OUTPUT_ANSWER = 2,
    /// A message that the machine has pushed to this session.
    VCAST_OUTPUT_PUSH = 3,
    /// The reply to a subscription: a snapshot of the feed. Every later publication follows.
    VCAST_OUTPUT_SUBSCRIBED = 4,
    /// A message that the machine has published.
    VCAST_OUTPUT_PUBLISHED = 5,
    /// Stands for the reply to a command that will have none.
    VCAST_OUTPUT_NO_REPLY = 6,
    /// Stands for the answer to a query that will have none.
    VCAST_OUTPUT_NO_ANSWER = 7,
}

/// What became of a command.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum vcast_fate {
    /// It was applied, once.
    VCAST_FATE_DONE = 0,
    /// It was not applied, and never will be. It is safe to send it again in another session.
    VCAST_FATE_NOT_DONE = 1,
    /// It may have been applied, or may yet be.
    VCAST_FATE_UNKNOWN = 2,
}

/// One thing that a session has received. This struct never grows.
#[repr(C)]
pub struct vcast_output {
    /// What the machine sent. For NO_REPLY and NO_ANSWER, a line for people with the cause.
    pub bytes: vcast_bytes,
    /// The number of the command, subscription or query, or 0.
    pub number: u64,
    /// PUBLISHED: its number in the feed. SUBSCRIBED: that of the last publication that the snapshot covers.
    pub sequence: u64,
    /// What it is.
    pub kind: vcast_output_kind,
    /// NO_REPLY and NO_ANSWER: what became of the request. A query is never done.
    pub fate: vcast_fate,
    /// NO_REPLY and NO_ANSWER: why.
    pub reason: vcast_reason,
}

/// The latest outputs, and one block that has all their bytes.
#[derive(Default)]
pub(crate) struct Outputs {
    list: Vec<vcast_output>,
    block: Vec<u8>,
}

impl Outputs {
    pub fn clear(&mut self) {
        self.list.clear();
        self.block.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.list.len() >= MAX_OUTPUTS || self.block.len() >= MAX_BYTES
    }

    #[inline]
    pub fn add(&mut self, received: Received<'_>) {
        use vcast_output_kind::*;
        match received {
            Received::Reply { number, bytes } => self.push(VCAST_OUTPUT_REPLY, number, 0, bytes),
            Received::Answer { number, bytes } => self.push(VCAST_OUTPUT_ANSWER, number, 0, bytes),
            Received::Push(bytes) => self.push(VCAST_OUTPUT_PUSH, 0, 0, bytes),
            Received::Subscribed { number, sequence, snapshot } => {
                self.push(VCAST_OUTPUT_SUBSCRIBED, number, sequence, snapshot);
            }
            Received::Published { sequence, bytes } => self.push(VCAST_OUTPUT_PUBLISHED, 0, sequence, bytes),
            Received::NoReply { number, fate, cause } => self.push_failure(VCAST_OUTPUT_NO_REPLY, number, fate, cause),
            Received::NoAnswer { number, cause } => {
                self.push_failure(VCAST_OUTPUT_NO_ANSWER, number, Fate::NotDone, cause);
            }
            _ => {}
        }
    }

    #[inline]
    fn push(&mut self, kind: vcast_output_kind, number: u64, sequence: u64, bytes: &[u8]) {
        self.block.extend_from_slice(bytes);
        let (fate, reason) = (vcast_fate::VCAST_FATE_DONE, vcast_reason::VCAST_REASON_NONE);
        self.list.push(vcast_output { bytes: bytes.into(), number, sequence, kind, fate, reason });
    }

    #[cold]
    fn push_failure(&mut self, kind: vcast_output_kind, number: u64, fate: Fate, cause: NoReply) {
        self.push(kind, number, 0, vcast::Error::NoReply { fate, cause }.to_string().as_bytes());
        if let Some(output) = self.list.last_mut() {
            output.reason = cause.into();
            output.fate = match fate {
                Fate::Done => vcast_fate::VCAST_FATE_DONE,
                Fate::NotDone => vcast_fate::VCAST_FATE_NOT_DONE,
                _ => vcast_fate::VCAST_FATE_UNKNOWN,
            };
        }
    }

    /// Points each output at its copy in the block, which will now move no more.
    pub fn finish(&mut self) -> &[vcast_output] {
        let mut next = pointer::first(&self.block);
        for output in &mut self.list {
            output.bytes.data = next;
            next = next.wrapping_add(output.bytes.len);
        }
        &self.list
    }
}
