//! A simulated client: one session, and all that it has asked and been told.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Wake;

use crate::protocol::app::{ClientPort, Push, RequestKind, SendError};
use crate::protocol::report::{Fate, NoReply, Received};
use crate::protocol::time::Time;

/// The end of a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Told {
    /// With the number of the last publication before it, if the call was a subscription.
    Reply(Vec<u8>, u64),
    NoReply(Fate, NoReply),
}

pub struct Call {
    pub kind: RequestKind,
    pub request: Vec<u8>,
    pub start: Time,
    pub end: Option<(Time, Told)>,
}

/// The history of a session. It outlives its process.
#[derive(Default)]
pub struct History {
    pub calls: Vec<Call>,
    /// How many of the calls have been given to the session.
    sent: usize,
    /// The places in `calls` of the commands that have been sent, and of the queries.
    commands: Vec<usize>,
    queries: Vec<usize>,
    pub pushes: Vec<Push>,
    replies: u64,
    /// The index of the session's opening.
    pub session: Option<u64>,
    pub ending: Option<NoReply>,
}

/// Stands for the engine's bell.
#[derive(Default)]
pub struct Bell(AtomicBool);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

pub struct ClientApplication {
    pub port: ClientPort,
    pub bell: Arc<Bell>,
    pub is_reading: bool,
}

impl ClientApplication {
    /// Returns whether the engine must be woken.
    pub fn run(&mut self, now: Time, history: &mut History) -> Result<bool, String> {
        history.session = self.port.requests.state.index.get().copied();
        while self.is_reading && history.ending.is_none() && self.port.is_ready() {
            match self.port.receive() {
                Ok(Some(received)) => history.take(now, received)?,
                Ok(None) => {}
                Err(cause) => history.ending = Some(cause),
            }
        }
        while let Some(call) = history.calls.get_mut(history.sent) {
            match self.port.requests.send(call.kind, &call.request) {
                Ok(_) if call.kind == RequestKind::Query => history.queries.push(history.sent),
                Ok(_) => history.commands.push(history.sent),
                Err(SendError::Full) => break,
                Err(_) => {
                    call.end = Some((now, Told::NoReply(Fate::NotDone, history.ending.unwrap_or(NoReply::Closed))))
                }
            }
            history.sent += 1;
        }
        Ok(self.bell.0.swap(false, Relaxed))
    }
}

impl History {
    fn take(&mut self, now: Time, received: Received<'_>) -> Result<(), String> {
        let (places, number, told) = match received {
            Received::Reply { number, bytes } => (&self.commands, number, Told::Reply(bytes.to_vec(), 0)),
            Received::Subscribed { number, sequence, snapshot } => {
                (&self.commands, number, Told::Reply(snapshot.to_vec(), sequence))
            }
            Received::NoReply { number, fate, cause } => (&self.commands, number, Told::NoReply(fate, cause)),
            Received::Answer { number, bytes } => (&self.queries, number, Told::Reply(bytes.to_vec(), 0)),
            Received::NoAnswer { number, cause } => (&self.queries, number, Told::NoReply(Fate::NotDone, cause)),
            Received::Other => return Ok(()),
            Received::Push(bytes) | Received::Published { bytes, .. } => {
                let sequence = if let Received::Published { sequence, .. } = received { Some(sequence) } else { None };
                self.pushes.push(Push { bytes: bytes.to_vec(), sequence, replies_before: self.replies });
                return Ok(());
            }
        };
        let place = places.get((number as usize).wrapping_sub(1)).ok_or("a reply came to a call that was not made")?;
        let call = &mut self.calls[*place];
        self.replies += u64::from(call.kind != RequestKind::Query);
        call.end = Some((now, told));
        Ok(())
    }
}
