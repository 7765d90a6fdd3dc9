//! Times the store alone: `cargo run --release -p vcast-journal --example speed -- DIRECTORY [MIB]`.
//!
//! It writes three journals of that size, by default 512 MiB, below the directory, and removes them.

use std::path::Path;
use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};
use vcast_journal::disk::Files;
use vcast_journal::job::{Done, Found, ReadJob, Start, WriteJob};
use vcast_journal::offline::Archive;
use vcast_journal::record::{HEADER_LEN, Header, Kind, encode};
use vcast_journal::store::{Options, Store, open};
use vcast_journal::summary::{Identity, Roster, RosterMember};
use vcast_wire::frame::{self, Order, PREFIX_LEN, Prefix};
use vcast_wire::ids::Position;
use zerocopy::{FromZeros, IntoBytes};

const MESSAGE: usize = 64;

struct Feeder {
    store: Store,
    ring: vcast_ringbuf::Writer,
    next_index: u64,
    /// The processor time that the store has taken.
    busy: Duration,
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).unwrap().into()
}

fn open_store(directory: &Path) -> Store {
    open(Files::new(directory), Options::new("speed", [1; 24])).unwrap()
}

fn frames(count: usize) -> Vec<u8> {
    let mut frame = [7; PREFIX_LEN + MESSAGE];
    Prefix::new(frame::Kind::Message(Order::Total), MESSAGE).write(&mut frame);
    frame.repeat(count)
}

impl Feeder {
    fn new(directory: &Path) -> Self {
        let (mut store, (ring, [reader, _])) = (open_store(directory), vcast_ringbuf::ring(8 << 20, 0).unwrap());
        store.writer.write([WriteJob::ReadFrom(reader)], drop);
        let mut feeder = Self { store, ring, next_index: 1, busy: Duration::ZERO };
        let (identity, address) = (Identity::default(), ([127, 0, 0, 1], 1).into());
        let member = RosterMember { incarnation: [1; 16], name: "ada".into(), identity, address, joined: true };
        feeder.push(Kind::View, 1, &encode(&Roster { members: vec![member], ..Roster::default() }));
        feeder
    }

    fn push(&mut self, kind: Kind, count: usize, body: &[u8]) {
        let mut header = Header { kind: kind as u8, epoch: 1.into(), ..Header::new_zeroed() };
        header.len.set((HEADER_LEN + body.len()) as u32);
        header.count.set(count as u32);
        header.index.set(self.next_index);
        let mut room = self.ring.lend(self.ring.committed(), HEADER_LEN + body.len()).unwrap();
        room[..HEADER_LEN].copy_from_slice(header.as_bytes());
        room[HEADER_LEN..].copy_from_slice(body);
        room.commit();
        self.next_index += count as u64;
    }

    /// Returns how long the answer took.
    fn append(&mut self) -> Duration {
        let (to, before, start) = (Position(self.ring.committed()), processor_time(), Instant::now());
        let mut took = Duration::ZERO;
        let jobs = [WriteJob::Append { to, committed: to }, WriteJob::Prune { keep_from: to, now: 0 }];
        self.store.writer.write(jobs, |done| {
            assert!(matches!(done, Done::Synced(_)));
            took = start.elapsed();
        });
        self.busy += processor_time() - before;
        took
    }

    /// Appends `bytes` of messages, in batches of so many records of 16 KiB.
    fn load(&mut self, bytes: usize, records: usize) {
        let (count, end) = (240, self.ring.committed() + bytes as u64);
        let body = frames(count);
        while self.ring.committed() < end {
            for _ in 0..records {
                self.push(Kind::Messages, count, &body);
            }
            self.append();
        }
    }
}

fn lone_messages(directory: &Path) {
    let (mut feeder, mut times) = (Feeder::new(directory), Vec::new());
    for _ in 0..3000 {
        feeder.push(Kind::Messages, 1, &frames(1));
        times.push(feeder.append());
    }
    times.sort();
    let probe = Files::new(directory).time_syncs().unwrap();
    let (median, p99, sync) = (times[times.len() / 2], times[times.len() * 99 / 100], probe[probe.len() / 2]);
    println!("a lone append: p50 {median:.0?}, p99 {p99:.0?}; a bare sync: p50 {sync:.0?}");
}

fn three_under_load(root: &Path, bytes: usize) {
    let mut feeders = ["a", "b", "c"].map(|name| Feeder::new(&root.join(name)));
    for records in [2, 4, 16, 64] {
        let start = Instant::now();
        std::thread::scope(|scope| {
            for feeder in &mut feeders {
                feeder.busy = Duration::ZERO;
                scope.spawn(move || feeder.load(bytes / 4, records));
            }
        });
        let megabytes = (bytes / 4) as f64 / 1e6;
        let (rate, share) =
            (megabytes / start.elapsed().as_secs_f64(), feeders[0].busy.as_secs_f64() / megabytes * 3e4);
        println!("three stores, {} KiB a sync: {rate:.0} MB/s each; {share:.0}% of a core at 300 MB/s", 16 * records);
    }
    let payload = feeders[0].next_index as f64 * MESSAGE as f64;
    println!("disk use: {:.3} times the payload", feeders[0].store.handle.status().bytes as f64 / payload);
}

/// The same once the retention deletes as fast as the journals grow.
fn three_with_retention(root: &Path, bytes: usize) {
    let mut feeders = ["d", "e", "f"].map(|name| Feeder::new(&root.join(name)));
    let mut rate = 0.0;
    for _warm_up_and_measure in 0..2 {
        let start = Instant::now();
        std::thread::scope(|scope| {
            for feeder in &mut feeders {
                feeder.store.handle.release(u64::MAX);
                scope.spawn(move || feeder.load(bytes / 4, 64));
            }
        });
        rate = (bytes / 4) as f64 / 1e6 / start.elapsed().as_secs_f64();
    }
    println!("three stores that delete, 1024 KiB a sync: {rate:.0} MB/s each");
}

fn reading(directory: &Path) {
    let start = Instant::now();
    let mut store = open_store(directory);
    println!("start-up: {:.1?}", start.elapsed());

    let (start, last) = (Instant::now(), store.opened.summary.last_index);
    for part in 1..=10 {
        store.reader.read(ReadJob::Base(Start::Index(last / 11 * part)));
    }
    println!("finding an index: {:.1?}", start.elapsed() / 10);

    let (start, mut from) = (Instant::now(), Position(0));
    while let Done::Read(Found::Bytes(bytes)) = store.reader.read(ReadJob::Records { from, len: 1 << 20 }) {
        from += bytes.len();
    }
    println!("serving records, 1 MiB a job: {:.0} MB/s", from.0 as f64 / 1e6 / start.elapsed().as_secs_f64());

    for cache in ["cold", "warm"] {
        replay(directory, cache);
    }
}

fn replay(directory: &Path, cache: &str) {
    let (start, mut messages) = (Instant::now(), 0u64);
    let mut replay = Archive::open(Files::new(directory)).unwrap().replay(Some(2)).unwrap();
    while let Some(record) = replay.next_record().unwrap() {
        let mut rest = record.body;
        while let Some((_, message, after)) = frame::split(rest) {
            (messages, rest) = (messages + u64::from(message[MESSAGE - 1] == 7), after);
        }
    }
    println!(
        "offline replay, {cache}: {:.1} M messages a second",
        messages as f64 / 1e6 / start.elapsed().as_secs_f64()
    );
}

fn main() {
    let mut arguments = std::env::args().skip(1);
    let root = tempfile::tempdir_in(arguments.next().expect("name a directory")).unwrap();
    let mebibytes: usize = arguments.next().map_or(512, |size| size.parse().expect("the size is a number of MiB"));
    lone_messages(&root.path().join("lone"));
    three_under_load(root.path(), mebibytes << 20);
    three_with_retention(root.path(), mebibytes << 20);
    reading(&root.path().join("a"));
}
