//! The soak's machine, a list of numbers, and the process that runs one replica of it.

use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use vcast::{Context, Founders, Input, Machine, Node};

use super::report::Report;
use super::{GROUP, REPLICAS};

/// The command that empties the list, and replies with what it was. Any other command starts with a value to append.
pub const TAKE: &[u8] = b"take";

/// Many pauses and partitions of a client last longer than this, and end its session.
const SESSION_TIMEOUT: Duration = Duration::from_millis(1500);
/// So little is retained that a replica which was away often needs the leader's snapshot.
const RETAINED_BYTES: u64 = 1 << 20;
const SNAPSHOT_SPACING: u64 = 256 << 10;

#[derive(Default, Serialize, Deserialize)]
pub struct List {
    /// How many values have been taken before these.
    pub taken: usize,
    pub values: Vec<u64>,
}

impl Machine for List {
    fn apply(&mut self, cx: &mut Context, input: Input<'_>) {
        match input {
            Input::Command { bytes: TAKE, .. } => {
                cx.reply(&postcard::to_allocvec(self).unwrap());
                self.taken += self.values.len();
                self.values.clear();
            }
            Input::Command { bytes, .. } => {
                self.values.push(u64::from_le_bytes(*bytes.first_chunk().unwrap()));
                cx.reply(&self.values.len().to_le_bytes());
            }
            _ => {}
        }
    }

    /// Answers with the length and the last value.
    fn query(&self, _: &[u8], reply: &mut Vec<u8>) {
        reply.extend(postcard::to_allocvec(&(self.values.len(), self.values.last())).unwrap());
    }

    fn save(&self, to: &mut dyn Write) -> io::Result<()> {
        Report::Saved.print();
        to.write_all(&postcard::to_allocvec(self).unwrap())
    }

    fn load(from: &mut dyn Read) -> io::Result<Self> {
        let mut bytes = Vec::new();
        from.read_to_end(&mut bytes)?;
        Report::Loaded.print();
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }
}

/// Runs a replica until the process is killed.
pub fn run(node: &Node, directory: &Path) {
    let how = Founders(REPLICAS).journal(directory).retain_bytes(RETAINED_BYTES).session_timeout(SESSION_TIMEOUT);
    let mut replica = node.replicate(GROUP, how, List::default()).unwrap();
    replica.snapshot_every(SNAPSHOT_SPACING);
    let mut is_caught_up = false;
    while replica.step(Duration::MAX).unwrap() {
        assert_eq!(replica.divergence(), None);
        if !is_caught_up && replica.is_caught_up() {
            is_caught_up = true;
            Report::Ready.print();
        }
    }
}
