//! What a user writes: a deterministic state machine.

use std::io::{self, Read, Write};

use super::context::{Context, SessionId};

/// A deterministic state machine, which [`Node::replicate`](crate::Node::replicate) runs at several replicas.
///
/// What it does must follow from its inputs alone. It must not read a clock, a file or random numbers, or depend on
/// the order of a `HashMap`. [`testing::Cluster`](crate::testing::Cluster) reports a machine that does.
pub trait Machine {
    /// Applies one input. Every replica is given the same inputs in the same order.
    ///
    /// A panic here stops the replica, and will stop every other at the same entry. So answer a bad command with a
    /// reply that says so.
    fn apply(&mut self, cx: &mut Context, input: Input<'_>);

    /// Answers a question by appending to `reply`, which is empty. Only the leader is asked.
    /// A panic here fails only this query.
    fn query(&self, question: &[u8], reply: &mut Vec<u8>) {
        let _ = (question, reply);
    }

    /// Writes the whole state. It may take its time: another replica serves the clients meanwhile.
    /// Sessions and timers are saved by the library.
    fn save(&self, to: &mut dyn Write) -> io::Result<()>;

    /// Reads what [`save`](Self::save) wrote, at this replica or another, and maybe in an earlier version.
    fn load(from: &mut dyn Read) -> io::Result<Self>
    where
        Self: Sized;

    /// Replaces the state with what [`save`](Self::save) wrote. This is what the library calls. Override it if the
    /// machine holds something that is not state, such as a handle for its metrics. If reading fails, it must leave the
    /// state as it was.
    fn restore(&mut self, from: &mut dyn Read) -> io::Result<()>
    where
        Self: Sized,
    {
        *self = Self::load(from)?;
        Ok(())
    }
}

/// Something that has happened to a [`Machine`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input<'a> {
    /// A client's command. Answer it with [`Context::reply`], or else its reply is empty.
    Command {
        /// Who sent it.
        session: SessionId,
        /// What was sent.
        bytes: &'a [u8],
    },
    /// A client subscribes to the feed. [`Context::reply`] gives it the snapshot to start from, and it then gets all
    /// that is [published](Context::publish) after that.
    Subscribed {
        /// The subscriber.
        session: SessionId,
    },
    /// A client has opened a session.
    Opened {
        /// The new session.
        session: SessionId,
    },
    /// A session has ended: its client closed it, fell silent or fell behind, or the machine closed it.
    Closed {
        /// The session, which never reopens.
        session: SessionId,
    },
    /// A timer is due, and is no longer scheduled.
    Timer {
        /// What [`Context::schedule`] was given.
        id: u64,
    },
    /// Every voter now runs this version of the application, or a later one. It starts at 0, and only rises.
    Version(u32),
}
