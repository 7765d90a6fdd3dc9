//! Named locks with fencing numbers. A lock lasts as long as its holder's session, unless it is released.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};
use vcast::{Context, Input, Machine, SessionId};

/// The commands are `acquire NAME` and `release NAME`, and a query is a name.
///
/// A session that gets a lock, at once or later, is pushed `NAME FENCE`. Each fencing number is greater than all before
/// it. A resource that refuses numbers below the greatest that it has seen is safe from a holder that was paused and
/// does not know that it has lost the lock.
#[derive(Default, Serialize, Deserialize)]
pub struct Locks {
    locks: BTreeMap<String, Lock>,
    last_fence: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Lock {
    /// The holder, and then those that wait.
    queue: VecDeque<SessionId>,
    fence: u64,
}

impl Locks {
    fn acquire(&mut self, cx: &mut Context, name: &str, session: SessionId) {
        let queue = &mut self.locks.entry(name.to_owned()).or_default().queue;
        if !queue.contains(&session) {
            queue.push_back(session);
            if queue.len() == 1 {
                self.grant(cx, name);
            }
        }
    }

    fn release(&mut self, cx: &mut Context, name: &str, session: SessionId) {
        let Some(Lock { queue, .. }) = self.locks.get_mut(name) else { return };
        let was_held = queue.front() == Some(&session);
        queue.retain(|&other| other != session);
        if queue.is_empty() {
            self.locks.remove(name);
        } else if was_held {
            self.grant(cx, name);
        }
    }

    fn grant(&mut self, cx: &mut Context, name: &str) {
        let Some(lock) = self.locks.get_mut(name) else { return };
        self.last_fence += 1;
        lock.fence = self.last_fence;
        cx.push(lock.queue[0], format!("{name} {}", lock.fence).as_bytes());
    }
}

impl Machine for Locks {
    fn apply(&mut self, cx: &mut Context, input: Input<'_>) {
        match input {
            Input::Command { session, bytes } => match String::from_utf8_lossy(bytes).split_once(' ') {
                Some(("acquire", name)) => self.acquire(cx, name, session),
                Some(("release", name)) => self.release(cx, name, session),
                _ => cx.reply(b"expected acquire NAME or release NAME"),
            },
            Input::Closed { session } => {
                for name in self.locks.keys().cloned().collect::<Vec<_>>() {
                    self.release(cx, &name, session);
                }
            }
            _ => {}
        }
    }

    /// Answers with `HOLDER FENCE`, or with nothing if the lock is free.
    fn query(&self, name: &[u8], reply: &mut Vec<u8>) {
        if let Some(lock) = self.locks.get(&*String::from_utf8_lossy(name)) {
            reply.extend(format!("{} {}", lock.queue[0], lock.fence).bytes());
        }
    }

    fn save(&self, to: &mut dyn Write) -> io::Result<()> {
        to.write_all(&postcard::to_allocvec(self).map_err(io::Error::other)?)
    }

    fn load(from: &mut dyn Read) -> io::Result<Self> {
        let mut bytes = Vec::new();
        from.read_to_end(&mut bytes)?;
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }
}
