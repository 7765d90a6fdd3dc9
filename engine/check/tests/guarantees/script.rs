//! A notation for runs. Members are `a`, `b`, `c`, … in the order of their scripts.
//!
//! | Word | Record |
//! |---|---|
//! | `2:abc`, `2':abc` | View 2, of the first lineage or of a refounded one |
//! | `>T1` | Sent its message 1 as `Total` (or `F`, `C`, `S`) |
//! | `Ta1` | Delivered that message of `a` |
//! | `snapshot=c`, `stable=1`, `excluded=1` | With the joiner, or the last stable message |
//! | `awaits`, `state`, `blocked`, `left` | |
//! | `complete`, `mute`, `running` | The history's flags; `mute` is send-only |

use std::collections::BTreeSet;

use vcast_check::{Guarantee, History, MemberId, MessageId, Options, Order, Record, View, check};

pub fn member(letter: u8) -> MemberId {
    MemberId(u32::from(letter - b'a'))
}

pub fn run(scripts: &[&str]) -> Vec<History> {
    let parse = |(script, letter): (&&str, u8)| {
        let mut history = History::new(member(letter));
        for word in script.split_whitespace() {
            match word {
                "complete" => history.complete = true,
                "mute" => history.send_only = true,
                "running" => history.running = true,
                _ => history.records.push(record(word)),
            }
        }
        history
    };
    scripts.iter().zip(b'a'..).map(parse).collect()
}

fn record(word: &str) -> Record {
    if let Some((number, members)) = word.split_once(':') {
        let lineage = 1 + u64::from(number.ends_with('\''));
        let number = number.trim_end_matches('\'').parse().unwrap();
        return View::new(lineage, number, members.bytes().map(member).collect()).into();
    }
    let bytes = word.as_bytes();
    match word.split_once('=').unwrap_or((word, "")) {
        ("awaits", _) => Record::AwaitsState,
        ("state", _) => Record::State { digest: 0 },
        ("blocked", _) => Record::Blocked,
        ("left", _) => Record::Left,
        ("snapshot", joiner) => Record::Snapshot { joiner: member(joiner.as_bytes()[0]), digest: 0 },
        ("stable", seq) => Record::Stable { seq: seq.parse().unwrap() },
        ("excluded", seq) => Record::Excluded { last_stable: seq.parse().unwrap() },
        _ => {
            let seq = word[2..].parse().unwrap();
            if bytes[0] == b'>' {
                return Record::Sent { seq, order: order(bytes[1]), digest: seq };
            }
            let id = MessageId { sender: member(bytes[1]), seq };
            Record::Delivered { id, order: order(bytes[0]), digest: seq, sent_in: None }
        }
    }
}

fn order(letter: u8) -> Order {
    let index = b"FCTS".iter().position(|&known| known == letter).unwrap();
    [Order::Fifo, Order::Causal, Order::Total, Order::Safe][index]
}

/// Asserts that the run breaks exactly `expected`.
#[track_caller]
pub fn judge(histories: &[History], options: &Options, expected: &[Guarantee]) {
    let violations = check(histories, options);
    let found: BTreeSet<_> = violations.iter().map(|violation| violation.guarantee).collect();
    assert_eq!(found, expected.iter().copied().collect(), "{violations:#?}");
}

#[track_caller]
pub fn breaks(expected: &[Guarantee], scripts: &[&str]) {
    judge(&run(scripts), &Options::default(), expected);
}

#[track_caller]
pub fn legal(scripts: &[&str]) {
    breaks(&[], scripts);
}
