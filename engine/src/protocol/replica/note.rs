//! What replicas tell each other. They send it as members' messages, so all read it at the same index.

use serde::{Deserialize, Serialize};
use vcast_journal::record::{decode, encode};

/// Tells a note from any other message that a member of the group may send.
const MAGIC: &[u8] = b"\0note";

/// The random name of a replica's life in the group.
pub type Incarnation = [u8; 16];

/// One replica's message to all. A replica passes over the notes of a later release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Note {
    /// The sender asks for a turn to save a snapshot.
    WantsTurn,
    /// The sender is about to save. No replica acts on it: it is the entry before which the sender saves.
    Saving,
    /// The sender has saved. When it reads this itself, it has caught up again.
    Saved,
    /// The sender's turn is over.
    EndsTurn,
    /// The digest of the sender's machine after the entry at `index`.
    Digest { index: u64, digest: u64 },
}

impl Note {
    pub fn to_bytes(self) -> Vec<u8> {
        [MAGIC, &encode(&self)].concat()
    }

    pub fn read(message: &[u8]) -> Option<Self> {
        decode(message.strip_prefix(MAGIC)?)
    }
}
