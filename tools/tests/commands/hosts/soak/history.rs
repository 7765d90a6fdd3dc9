//! Gathers the calls of all clients, and has the checker judge them round by round.

use std::collections::{BTreeMap, HashMap};
use std::mem;

use vcast_check::linearizable::{Anomaly, Appended, Call, Operation, check_list};

use super::replica::List;
use super::report::{Outcome, Report};

struct Append {
    session: u64,
    start: u64,
    end: u64,
    outcome: Outcome,
}

#[derive(Default)]
pub struct History {
    /// The appends of this round by their values, which rise within a session. Those of earlier rounds whose outcome is
    /// unknown stay until they show in a list, since they may be done at any time.
    appends: BTreeMap<u64, Append>,
    reads: Vec<Call>,
    /// The current session of each client's host.
    sessions: HashMap<usize, u64>,
    opened: u64,
    /// The length of all the lists of earlier rounds.
    taken: usize,
    /// How often each thing has happened in the whole run.
    pub counts: BTreeMap<&'static str, u64>,
}

impl History {
    pub fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    pub fn record(&mut self, host: usize, report: Report) {
        match report {
            Report::Opened => {
                self.opened += 1;
                self.sessions.insert(host, self.opened);
                self.count("sessions");
            }
            Report::Appending { value, start } => {
                let append = Append { session: self.sessions[&host], start, end: u64::MAX, outcome: Outcome::Unknown };
                self.appends.insert(value, append);
                self.count("appends");
            }
            Report::Appended { value, end, outcome } => {
                let append = self.appends.get_mut(&value).unwrap();
                (append.end, append.outcome) = (end, outcome);
                self.count(match outcome {
                    Outcome::Length(_) => "appends with a reply",
                    Outcome::DoneWithoutReply => "appends done without a reply",
                    Outcome::NotDone | Outcome::Refused => "appends not done",
                    Outcome::Unknown => "appends of unknown fate",
                });
            }
            Report::Read { start, end, len, last } => {
                let operation = Operation::Read { len, last };
                self.reads.push(Call { session: self.sessions[&host], start, end, operation });
                self.count("reads");
            }
            Report::Expired => self.count("sessions expired"),
            Report::Saved => self.count("snapshots saved"),
            Report::Loaded => self.count("snapshots loaded"),
            Report::Ready => {}
        }
    }

    /// Judges the calls since the last round against `list`, which was taken after all of them had ended.
    /// Returns how many there were.
    pub fn judge(&mut self, list: &List) -> Result<usize, Anomaly> {
        assert_eq!(list.taken, self.taken, "the replicas have lost or repeated the end of a round");
        self.taken += list.values.len();
        let lengths: HashMap<u64, usize> = list.values.iter().copied().zip(1..).collect();
        let mut calls = mem::take(&mut self.reads);
        for (value, &Append { session, start, end, outcome }) in &self.appends {
            let outcome = match outcome {
                Outcome::Length(length) => Appended::Done(length),
                Outcome::DoneWithoutReply => Appended::Done(lengths.get(value).copied().unwrap_or(0)),
                Outcome::NotDone => Appended::NotDone,
                Outcome::Unknown => Appended::Unknown,
                // If the list holds it all the same, the checker finds a value that nobody appended.
                Outcome::Refused => continue,
            };
            calls.push(Call { session, start, end, operation: Operation::Append { value: *value, outcome } });
        }
        self.appends.retain(|value, append| append.outcome == Outcome::Unknown && !lengths.contains_key(value));
        check_list(&calls, &list.values).map(|()| calls.len())
    }
}
