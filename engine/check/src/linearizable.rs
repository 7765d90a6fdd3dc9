//! Checks that clients' calls to a replicated list are linearizable.
//!
//! The list has two operations. An append adds a value that no other append has, and answers with the list's new
//! length. A read answers with the length and the last value. The whole list, as read after all calls have ended, then
//! fixes the only order that can explain the answers, so the check needs no search.

use std::collections::HashMap;

/// What a client was told about an append.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Appended {
    /// It was done, and made the list this long.
    Done(usize),
    /// It was not done, and never will be.
    NotDone,
    /// It may have been done, even after the call ended.
    Unknown,
}

/// What a call asked for, and what it was told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are described with their operation")]
pub enum Operation {
    /// An append of `value`.
    Append { value: u64, outcome: Appended },
    /// A read that found `len` values, of which `last` was the last.
    Read { len: usize, last: Option<u64> },
}

/// One call of one client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// The session that made it. A session's calls are listed in the order in which it made them.
    pub session: u64,
    /// When it was made, on a clock that all clients share.
    pub start: u64,
    /// When its outcome was known.
    pub end: u64,
    /// What it was.
    pub operation: Operation,
}

/// Why no single order of the calls explains their answers. Each names a call that proves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anomaly {
    /// The list holds this value twice.
    Doubled(u64),
    /// The list holds a value that nobody appended.
    Invented(u64),
    /// An append was done, and the list does not hold it.
    Lost(Call),
    /// An append was not done, and the list holds it.
    DoneAfterAll(Call),
    /// An answer is not that of the list.
    WrongAnswer(Call),
    /// An append was done out of its session's order, or after one that was not done.
    OutOfOrder(Call),
    /// The first call took effect before the second, which had ended before the first began.
    Stale(Call, Call),
}

/// Checks `calls` against `list`, which was read after all of them had ended.
pub fn check_list(calls: &[Call], list: &[u64]) -> Result<(), Anomaly> {
    let mut lengths = HashMap::new();
    for (at, &value) in list.iter().enumerate() {
        if lengths.insert(value, at + 1).is_some() {
            return Err(Anomaly::Doubled(value));
        }
    }
    // An append that makes the list `n` long takes effect at the point 2n, and a read that finds it so at 2n + 1.
    let mut effects = Vec::new();
    let mut previous_appends: HashMap<u64, Option<usize>> = HashMap::new();
    for &call in calls {
        match call.operation {
            Operation::Read { len, last } => {
                if list.get(..len).map(|found| found.last().copied()) != Some(last) {
                    return Err(Anomaly::WrongAnswer(call));
                }
                effects.push((2 * len + 1, call));
            }
            Operation::Append { value, outcome } => {
                let length = lengths.remove(&value);
                check_outcome(call, outcome, length)?;
                let previous = previous_appends.insert(call.session, length);
                let Some(length) = length else { continue };
                if previous.is_some_and(|previous| previous.is_none_or(|previous| previous > length)) {
                    return Err(Anomaly::OutOfOrder(call));
                }
                let end = if outcome == Appended::Unknown { u64::MAX } else { call.end };
                effects.push((2 * length, Call { end, ..call }));
            }
        }
    }
    match list.iter().find(|value| lengths.contains_key(value)) {
        Some(&value) => Err(Anomaly::Invented(value)),
        None => check_real_time(effects),
    }
}

fn check_outcome(call: Call, outcome: Appended, length: Option<usize>) -> Result<(), Anomaly> {
    match (outcome, length) {
        (Appended::Done(_), None) => Err(Anomaly::Lost(call)),
        (Appended::Done(told), Some(length)) if told != length => Err(Anomaly::WrongAnswer(call)),
        (Appended::NotDone, Some(_)) => Err(Anomaly::DoneAfterAll(call)),
        _ => Ok(()),
    }
}

/// Checks that no call takes effect after one that began when it had already ended.
fn check_real_time(mut effects: Vec<(usize, Call)>) -> Result<(), Anomaly> {
    // Reads of one length may take effect in any order, so they take the order in which they began.
    effects.sort_by_key(|(point, call)| (*point, call.start));
    let mut last_begun: Option<Call> = None;
    for (_, call) in effects {
        match last_begun {
            Some(earlier) if earlier.start > call.end => return Err(Anomaly::Stale(earlier, call)),
            Some(earlier) if earlier.start >= call.start => {}
            _ => last_begun = Some(call),
        }
    }
    Ok(())
}
