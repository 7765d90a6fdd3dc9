//! A store with the history that it should hold.

use std::io::Write;
use std::ops::Range;

use vcast_journal::Error;
use vcast_journal::disk::{Crash, Disk, SimulatedDisk};
use vcast_journal::job::{Base, Done, Found, Opened, ReadJob, Start, WriteJob};
use vcast_journal::offline::Archive;
use vcast_journal::record::{HEADER_LEN, Header, Kind, Record, Records, encode};
use vcast_journal::store::{Options, Store, open};
use vcast_journal::summary::{Identity, Roster, RosterMember, Summary};
use vcast_wire::ids::Position;
use zerocopy::{FromZeros, IntoBytes};

/// The records of a journal.
#[derive(Clone, Default)]
pub struct History {
    pub bytes: Vec<u8>,
    /// The summary at each end of a record but the start.
    summaries: Vec<Summary>,
    epoch: u32,
}

impl History {
    pub fn end(&self) -> Position {
        Position(self.bytes.len() as u64)
    }

    pub fn summary_at(&self, position: Position) -> Summary {
        if position == Position(0) {
            return Summary::default();
        }
        let place = self.summaries.binary_search_by_key(&position, |summary| summary.position);
        self.summaries[place.expect("a record ends there")].clone()
    }

    /// The ends of the records within `range`, both of its own ends included.
    pub fn ends(&self, range: Range<Position>) -> Vec<Position> {
        let ends = std::iter::once(Position(0)).chain(self.summaries.iter().map(|summary| summary.position));
        ends.filter(|end| (range.start..=range.end).contains(end)).collect()
    }

    pub fn slice(&self, range: Range<Position>) -> &[u8] {
        &self.bytes[range.start.0 as usize..range.end.0 as usize]
    }

    pub fn push(&mut self, kind: Kind, count: u32, body: &[u8]) {
        let (mut summary, start) = (self.summary_at(self.end()), self.bytes.len());
        let header = Header {
            len: ((HEADER_LEN + body.len()) as u32).into(),
            kind: kind as u8,
            epoch: self.epoch.into(),
            count: count.into(),
            index: (summary.last_index + 1).into(),
            time: (summary.time + 1000).into(),
            sent: (start as u64).into(),
            ..Header::new_zeroed()
        };
        self.bytes.extend_from_slice(header.as_bytes());
        self.bytes.extend_from_slice(body);
        summary.apply(&Record::first(&self.bytes[start..]).unwrap()).unwrap();
        self.summaries.push(summary);
    }

    /// Starts a new epoch.
    pub fn view_of(&mut self, roster: &Roster) {
        self.epoch += 1;
        self.push(Kind::View, 1, &encode(roster));
    }

    fn view(&mut self) {
        let (identity, address) = (Identity([1; 16]), "127.0.0.1:1".parse().unwrap());
        let member = RosterMember { incarnation: [1; 16], name: "ann".into(), identity, address, joined: false };
        self.view_of(&Roster { number: self.epoch + 1, members: vec![member], ..Roster::default() });
    }

    /// Adds a record of `count` entries, with a body that depends on its place.
    pub fn messages(&mut self, count: u32, len: usize) {
        if self.summary_at(self.end()).tip().epoch != self.epoch || self.epoch == 0 {
            self.view();
        }
        let mut body = vec![0; len];
        fastrand::Rng::with_seed(self.end().0 ^ u64::from(self.epoch) << 40).fill(&mut body);
        self.push(Kind::Messages, count, &body);
    }

    /// Later records are of a new epoch.
    pub fn cut(&mut self, position: Position) {
        if position < self.end() {
            self.bytes.truncate(position.0 as usize);
            self.summaries.retain(|summary| summary.position <= position);
            self.epoch += 1;
        }
    }
}

pub struct Rig {
    pub store: Store,
    pub history: History,
    /// How far the store has said that it is synced.
    pub synced: Position,
}

impl Rig {
    pub fn on(disk: impl Disk + 'static, options: Options) -> Self {
        Self::with(open(disk, options).unwrap(), History::default())
    }

    pub fn with(store: Store, history: History) -> Self {
        Self { synced: store.opened.summary.position, store, history }
    }

    pub fn simulated(seed: u64) -> (SimulatedDisk, Self) {
        let disk = SimulatedDisk::new(seed);
        let rig = Self::on(disk.mount(), options());
        (disk, rig)
    }

    /// Crashes and starts again.
    pub fn restart(self, disk: &SimulatedDisk, crash: Crash, options: Options) -> Self {
        disk.crash(crash);
        Self::with(open(disk.mount(), options).unwrap(), self.history)
    }

    pub fn write(&mut self, jobs: impl IntoIterator<Item = WriteJob>) -> Vec<Done> {
        let mut answers = Vec::new();
        self.store.writer.write(jobs, |done| answers.push(done));
        for done in &answers {
            match done {
                Done::Synced(position) => self.synced = *position,
                Done::Opened(opened) => (self.synced, self.store.opened) = (opened.summary.position, *opened.clone()),
                _ => {}
            }
        }
        answers
    }

    /// Appends what the store lacks of the history.
    pub fn append(&mut self, committed: Position) -> Vec<Done> {
        let (to, bytes) = (self.history.end(), self.history.slice(self.synced..self.history.end()));
        let (mut ring, [reader, _]) = vcast_ringbuf::ring(bytes.len().next_power_of_two(), self.synced.0).unwrap();
        ring.claim(bytes.len()).unwrap().copy_from_slice(bytes);
        ring.commit(to.0);
        self.write([WriteJob::ReadFrom(reader), WriteJob::Append { to, committed }])
    }

    /// Appends records of three entries each, one at a time, and commits each with the next.
    pub fn fill(&mut self, records: usize, len: usize) {
        for _ in 0..records {
            self.history.messages(3, len);
            self.append(self.synced);
        }
        self.append(self.synced);
    }

    pub fn prune(&mut self, now: u64) {
        for _ in 0..4 {
            assert!(self.write([WriteJob::Prune { keep_from: Position(u64::MAX), now }]).is_empty());
        }
    }

    pub fn repair(&mut self, range: Range<Position>) -> Vec<Done> {
        self.write([WriteJob::Repair { from: range.start, bytes: self.history.slice(range).to_vec() }])
    }

    pub fn read(&mut self, job: ReadJob) -> Found {
        match self.store.reader.read(job) {
            Done::Read(found) => found,
            other => panic!("{other:?}"),
        }
    }

    pub fn base(&mut self, start: Start) -> Base {
        match self.read(ReadJob::Base(start)) {
            Found::Base(base) => *base,
            other => panic!("{other:?}"),
        }
    }

    pub fn snapshot(&mut self, index: u64, state: &[u8]) {
        let mut snapshot = self.store.handle.save_snapshot(index).unwrap();
        snapshot.write_all(state).unwrap();
        assert!(snapshot.is_ready());
        snapshot.finish().unwrap();
    }

    /// Reads the state of a snapshot, unless it is gone.
    pub fn state(&mut self, index: u64, len: usize) -> Option<Vec<u8>> {
        let mut state = Vec::new();
        loop {
            match self.read(ReadJob::Snapshot { index, offset: state.len() as u64, len }) {
                Found::Bytes(bytes) if bytes.is_empty() => return Some(state),
                Found::Bytes(bytes) if bytes.len() <= len => state.extend(bytes),
                Found::Gone => return None,
                other => panic!("{other:?}"),
            }
        }
    }

    /// Compares the records in `range` with the history, and returns the damage among them.
    pub fn compare(&mut self, mut range: Range<Position>, len: usize) -> Vec<Range<Position>> {
        let mut damage = Vec::new();
        while !range.is_empty() {
            match self.read(ReadJob::Records { from: range.start, len }) {
                Found::Bytes(bytes) => {
                    assert!(bytes == self.history.slice(range.start..range.start + bytes.len()), "other bytes");
                    assert!(bytes.len() <= len || Records(&bytes).count() == 1);
                    range.start += bytes.len();
                }
                Found::Damaged(damaged) if damaged.contains(&range.start) => {
                    range.start = damaged.end;
                    damage.push(damaged);
                }
                other => panic!("{other:?} at {range:?}"),
            }
        }
        damage
    }

    /// The offline reader's records, which must be the history's. Returns where they end.
    pub fn replay(&self, archive: &Archive, index: Option<u64>) -> Result<Position, Error> {
        let mut replay = archive.replay(index)?;
        let mut position = replay.summary().position;
        assert_eq!(*replay.summary(), self.history.summary_at(position));
        while let Some(record) = replay.next_record()? {
            assert!(record.bytes == self.history.slice(position..position + record.bytes.len()), "other bytes");
            position += record.bytes.len();
        }
        Ok(position)
    }

    pub fn opened(&self) -> &Opened {
        &self.store.opened
    }
}

/// The names of the files whose names start with `kind`.
pub fn named(disk: &SimulatedDisk, kind: &str) -> Vec<String> {
    disk.names().into_iter().filter(|name| name.starts_with(kind)).collect()
}

/// Flips a bit in the body of the record that ends at `end`, and returns the name of its file.
pub fn spoil(disk: &SimulatedDisk, history: &History, end: Position) -> String {
    let wanted = history.slice(end.back(16)..end);
    let flip = |file: &mut Vec<u8>| file.windows(16).position(|bytes| bytes == wanted).map(|at| file[at] ^= 1);
    named(disk, "segment").into_iter().find(|name| disk.edit(name, flip).is_some()).expect("a file holds the record")
}

pub fn options() -> Options {
    Options::simulated("orders", 1)
}
