//! Reads outputs into lives, whose members are still only names.

use std::hash::{BuildHasher, RandomState};
use std::io::{BufRead, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use vcast_check::{MemberId, MessageId, Record};

use super::journal::Journal;
use crate::json::{self, Line, Order};

/// The largest message, at six bytes of escape for each, and the other fields.
const LONGEST_LINE: u64 = 6 * (128 << 20) + 4096;

/// What one process saw, from a start or an exclusion to the next.
#[derive(Default)]
pub struct Life {
    pub file: PathBuf,
    /// One for each view in `records`, whose lists are empty until members are identified.
    pub views: Vec<json::View>,
    /// Until members are identified, a sender's id is its rank in the last view, or [`STRANGER`].
    pub records: Vec<Record>,
    sent: u64,
}

/// A sender that the view does not list.
pub const STRANGER: MemberId = MemberId(u32::MAX);

/// The outputs of a group's members.
pub struct Transcripts {
    pub(super) lives: Vec<Life>,
    /// The lines that have an index, which belong to no life.
    pub(super) journal: Journal,
    assumed: Order,
    hasher: RandomState,
}

impl Transcripts {
    /// Messages that name no order are taken to have `assumed`.
    pub fn new(assumed: Order) -> Self {
        Self { lives: Vec::new(), journal: Journal::default(), assumed, hasher: RandomState::new() }
    }

    /// Adds one output. Returns false if its last line was cut off, as by a kill.
    pub fn read(&mut self, file: &Path, mut reader: impl BufRead) -> Result<bool> {
        let mut life = Life { file: file.to_owned(), ..Life::default() };
        let (mut text, mut whole) = (Vec::new(), true);
        for number in 1u64.. {
            text.clear();
            let read = (&mut reader).take(LONGEST_LINE).read_until(b'\n', &mut text);
            if read.with_context(|| format!("cannot read {file:?}"))? == 0 {
                break;
            }
            let place = || format!("{file:?}, line {number}, is not what `vcast cat --json` prints");
            // Files that were joined together can have a byte-order mark on any line.
            let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
            match serde_json::from_slice(text) {
                Ok(line) => self.add(&mut life, line).with_context(place)?,
                Err(_) if text.trim_ascii().is_empty() => {}
                Err(_) if text.starts_with(b"{") && !text.ends_with(b"\n") && reader.fill_buf()?.is_empty() => {
                    whole = false;
                }
                Err(error) => return Err(error).with_context(place),
            }
        }
        self.end(&mut life);
        Ok(whole)
    }

    fn add(&mut self, life: &mut Life, line: Line) -> Result<()> {
        let ends = matches!(line, Line::Excluded(_) | Line::Left(_));
        let record = match line {
            Line::View(json::View { index: Some(index), lineage, number, members, .. }) => {
                self.journal.add(&life.file, index, self.hasher.hash_one((lineage, number, members)), false);
                return Ok(());
            }
            Line::Message { index: Some(index), from, body, .. } => {
                self.journal.add(&life.file, index, self.hasher.hash_one((from, body.into_bytes()?)), true);
                return Ok(());
            }
            Line::View(view) => {
                ensure!(!view.members.is_empty(), "a view has no members");
                // A restarted process may have appended to the file.
                if life.views.last().is_some_and(|last| last.own_incarnation() != view.own_incarnation()) {
                    self.end(life);
                }
                let lineage = u64::from_str_radix(&view.lineage, 16).unwrap_or(self.hasher.hash_one(&view.lineage));
                let record = vcast_check::View::new(lineage, view.number, Vec::new()).into();
                life.views.push(view);
                record
            }
            Line::Message { from, order, body, .. } => {
                let rank = life.views.last().and_then(|view| view.rank(&from));
                Record::Delivered {
                    id: MessageId { sender: rank.map_or(STRANGER, |rank| MemberId(rank as u32)), seq: 0 },
                    order: order.unwrap_or(self.assumed).into(),
                    digest: self.hasher.hash_one(body.into_bytes()?),
                    sent_in: None,
                }
            }
            Line::Sent { order, body } => {
                life.sent += 1;
                Record::Sent { seq: life.sent, order: order.into(), digest: self.hasher.hash_one(body.into_bytes()?) }
            }
            Line::Blocked { .. } => Record::Blocked,
            Line::Left(json::Departure { reason: None, .. }) => Record::Left,
            Line::Excluded(departure) | Line::Left(departure) => {
                Record::Excluded { last_stable: departure.in_doubt.map_or(0, |last| life.sent.saturating_sub(last)) }
            }
            Line::Gap { .. } | Line::Counters(_) | Line::Other => return Ok(()),
        };
        life.records.push(record);
        if ends {
            self.end(life);
        }
        Ok(())
    }

    /// A life that was handed nothing proves nothing, and is left out.
    fn end(&mut self, life: &mut Life) {
        let next = Life { file: life.file.clone(), ..Life::default() };
        let ended = std::mem::replace(life, next);
        if ended.records.iter().any(|record| matches!(record, Record::View(_) | Record::Delivered { .. })) {
            self.lives.push(ended);
        }
    }
}

impl json::View {
    pub fn rank(&self, name: &str) -> Option<usize> {
        self.members.iter().position(|member| member == name)
    }

    /// The incarnation of the member that printed this view, if it names them all.
    pub(super) fn own_incarnation(&self) -> Option<&String> {
        self.incarnations.get(self.rank(self.me.as_ref()?)?).filter(|_| self.incarnations.len() == self.members.len())
    }
}
