//! The machine of vcast's own tests of replicas, and the judge of what its clients were told.

use std::io::{self, Read, Write};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use vcast_check::linearizable::{self, Appended, Operation};
use vcast_journal::record::{decode, encode};

use super::client::{History, Told};
use super::{Client, Cluster, Failure};
use crate::protocol::app::RequestKind;
use crate::protocol::replica::{Context, Halt, Input, Machine, SessionId};
use crate::protocol::report::Fate;

/// Appends a value, which no other command has, to the list. The reply is the list's length.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Append {
    pub value: u64,
    /// Sets a timer for this long, which pushes to the session.
    pub reminder: Option<Duration>,
    pub dismisses: bool,
    pub padding: Vec<u8>,
}

pub fn append(value: u64) -> Vec<u8> {
    encode(&Append { value, ..Append::default() })
}

/// A list, of which each new value is published. The feed's snapshot is the list's length.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    pub list: Vec<u64>,
    /// The values whose timers are set, with their sessions and the times that they are due.
    pub reminders: Vec<(u64, SessionId, Duration)>,
    /// Every push, with the session that it was for.
    pub pushed: Vec<(SessionId, u64)>,
    pub open: Vec<SessionId>,
    pub version: u32,
    time: Duration,
}

impl Ledger {
    fn push(&mut self, cx: &mut Context, session: SessionId, value: u64) {
        cx.push(session, &encode(&value));
        self.pushed.push((session, value));
    }
}

impl Machine for Ledger {
    fn apply(&mut self, cx: &mut Context, input: Input<'_>) {
        let time = cx.now().duration_since(std::time::UNIX_EPOCH).unwrap();
        assert!(std::mem::replace(&mut self.time, time) <= time, "time went back");
        match input {
            Input::Command { session, bytes } => {
                let Append { value, reminder, dismisses, .. } = decode(bytes).unwrap();
                assert!(self.open.contains(&session), "a command came from a session that is not open");
                assert!(self.reminders.iter().all(|&(_, _, due)| due > time), "a timer did not fire");
                self.list.push(value);
                cx.reply(&encode(&self.list.len()));
                assert_eq!(cx.publish(&encode(&value)), self.list.len() as u64);
                self.push(cx, self.open[value as usize % self.open.len()], value);
                if let Some(span) = reminder {
                    cx.schedule(value, cx.now() + span).unwrap();
                    self.reminders.push((value, session, time + span));
                }
                if dismisses {
                    cx.close(session);
                }
            }
            Input::Timer { id } => {
                let place = self.reminders.iter().position(|&(value, ..)| value == id).expect("a timer fired twice");
                let (_, session, due) = self.reminders.remove(place);
                assert!(due <= time, "a timer fired early");
                self.push(cx, session, id);
            }
            Input::Subscribed { .. } => cx.reply(&encode(&self.list.len())),
            Input::Opened { session } => self.open.push(session),
            Input::Closed { session } => {
                let place = self.open.iter().position(|&open| open == session).expect("a session closed twice");
                self.open.remove(place);
            }
            Input::Version(version) => self.version = version,
        }
    }

    fn query(&self, _: &[u8], reply: &mut Vec<u8>) {
        reply.extend(encode(&(self.list.len(), self.list.last())));
    }

    fn save(&self, to: &mut dyn Write) -> io::Result<()> {
        to.write_all(&encode(self))
    }

    fn load(from: &mut dyn Read) -> io::Result<Self> {
        let mut bytes = Vec::new();
        from.read_to_end(&mut bytes)?;
        decode(&bytes).ok_or(io::ErrorKind::InvalidData.into())
    }
}

/// Like every outcome in the simulator, it starts with a word that names the symptom.
impl From<Failure> for String {
    fn from(failure: Failure) -> Self {
        let symptom = match failure {
            Failure::TimedOut(_) => "Hang",
            Failure::NoReply { .. } => "NoReply",
            Failure::Halted(Halt::Diverged { .. }) => "Diverged",
            _ => "Failure",
        };
        format!("{symptom}: {failure}")
    }
}

/// The calls of one client, as the checker takes them.
fn calls_of(client: Client, history: &History) -> Result<Vec<linearizable::Call>, String> {
    let mut calls = Vec::new();
    for call in &history.calls {
        let (end, told) = call.end.as_ref().map_or((u64::MAX, None), |(end, told)| (end.0, Some(told)));
        let operation = match (call.kind, told) {
            (RequestKind::Command, _) => {
                let outcome = match told {
                    Some(Told::Reply(bytes, _)) => Appended::Done(decode(bytes).ok_or("Garbled: a reply")?),
                    Some(Told::NoReply(Fate::NotDone, _)) => Appended::NotDone,
                    _ => Appended::Unknown,
                };
                Operation::Append { value: decode::<Append>(&call.request).unwrap().value, outcome }
            }
            (RequestKind::Query, Some(Told::Reply(bytes, _))) => {
                let (len, last) = decode(bytes).ok_or("Garbled: an answer")?;
                Operation::Read { len, last }
            }
            _ => continue,
        };
        calls.push(linearizable::Call { session: client.0 as u64, start: call.start.0, end, operation });
    }
    Ok(calls)
}

/// Checks a client's pushes and publications against the machine's own account. `is_live` says that it must have all.
fn check_output(history: &History, ledger: &Ledger, is_live: bool) -> Result<(), String> {
    let is_prefix = |got: &[u64], all: &[u64]| all.starts_with(got) && (!is_live || got.len() == all.len());
    let values = |published: bool| -> Vec<u64> {
        let pushes = history.pushes.iter().filter(|push| push.sequence.is_some() == published);
        pushes.map(|push| decode(&push.bytes).unwrap_or(u64::MAX)).collect()
    };
    let pushed = ledger.pushed.iter().filter(|(session, _)| Some(session.0) == history.session);
    let pushed: Vec<_> = pushed.map(|&(_, value)| value).collect();
    if !is_prefix(&values(false), &pushed) {
        return Err(format!("Pushes: {:?} came, where {pushed:?} were pushed", values(false)));
    }
    let subscribed = history.calls.iter().find_map(|call| match (call.kind, &call.end) {
        (RequestKind::Subscription, Some((_, Told::Reply(snapshot, sequence)))) => Some((decode(snapshot), *sequence)),
        _ => None,
    });
    let (snapshot, start) = subscribed.unwrap_or((Some(ledger.list.len() as u64), ledger.list.len() as u64));
    let is_numbered = history.pushes.iter().filter_map(|push| push.sequence).zip(start + 1..).all(|(got, n)| got == n);
    let rest = ledger.list.get(start as usize..).unwrap_or_default();
    if snapshot != Some(start) || !is_numbered || !is_prefix(&values(true), rest) {
        return Err(format!("Feed: {:?} came after {snapshot:?}, where {rest:?} were published", values(true)));
    }
    let commands = history.calls.iter().filter(|call| matches!(call.end, Some((_, Told::NoReply(Fate::Done, _)))));
    match commands.map(|call| (call.kind, decode::<Append>(&call.request))).find(|(kind, command)| {
        *kind == RequestKind::Command && command.as_ref().is_none_or(|command| !ledger.list.contains(&command.value))
    }) {
        Some(_) => Err("Lost: a command without a reply was said to be done".into()),
        None => Ok(()),
    }
}

impl Cluster<Ledger> {
    pub(super) fn all_clients(&self) -> impl Iterator<Item = Client> + use<> {
        (self.replicas().end..self.world.setups.len()).map(Client)
    }

    pub(super) fn is_live(&self, client: Client) -> bool {
        self.world.processes[client.0].is_some() && self.ending(client).is_none()
    }

    /// Heals all faults, waits until all calls have ended and all timers have fired, and checks what the clients saw.
    pub(super) fn judge(&mut self) -> Result<(), String> {
        self.heal();
        self.start_all();
        for client in self.all_clients() {
            self.with_client(client, |client| client.is_reading = true);
        }
        let has_ended = |cluster: &Self, client| {
            !cluster.is_live(client) || cluster.history(client).calls.iter().all(|call| call.end.is_some())
        };
        let is_quiet = |cluster: &Self| {
            let has_timers = cluster.running().any(|replica| !replica.machine.reminders.is_empty());
            (!has_timers && cluster.all_clients().all(|client| has_ended(cluster, client))).then_some(())
        };
        for _ in 0..2 {
            self.until("all calls have ended, and all timers fired", is_quiet)?;
            self.start_all();
            self.settle()?;
        }
        let ledger = self.running().next().ok_or("Hang: no replica runs")?.machine.clone();
        if self.running().any(|replica| replica.machine.list != ledger.list) {
            return Err("Disagreement: the replicas' lists differ".into());
        }
        let mut calls = Vec::new();
        for client in self.all_clients() {
            calls.extend(calls_of(client, self.history(client))?);
        }
        linearizable::check_list(&calls, &ledger.list)
            .map_err(|anomaly| format!("{anomaly:?}").replacen('(', ": (", 1))?;
        for client in self.all_clients() {
            let check = |cluster: &Self| check_output(cluster.history(client), &ledger, cluster.is_live(client));
            // What was pushed last may still be on its way.
            self.until("the pushes come", |cluster| check(cluster).ok()).or_else(|failure| {
                check(self)?;
                Err(String::from(failure))
            })?;
        }
        Ok(())
    }
}
