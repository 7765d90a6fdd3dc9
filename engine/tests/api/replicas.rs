//! Replicas of a machine, on real threads and directories.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use vcast::{Context, Error, Founders, Halt, Input, Journaled, Machine, NoReply, Node, Session, Stopper};

use crate::support::{PATIENCE, builder, group_name};

/// Counts commands, and notes the index of each. Its snapshot is larger than any ring of the engine.
#[derive(Debug, Default)]
struct Tally {
    indices: Vec<u64>,
    was_loaded: bool,
}

const LARGEST: usize = 16 << 20;
const BALLAST: u64 = 300 << 10;

impl Machine for Tally {
    fn apply(&mut self, cx: &mut Context, input: Input<'_>) {
        match input {
            Input::Command { bytes: b"poison", .. } => panic!("no antidote"),
            Input::Command { session, bytes: b"remind" } => {
                cx.schedule(session.0, cx.now() + Duration::from_millis(20)).unwrap()
            }
            Input::Command { session, bytes: b"last" } => {
                cx.publish(&vec![0; LARGEST]);
                cx.close(session);
            }
            Input::Command { .. } => {
                self.indices.push(cx.index());
                cx.reply(&self.indices.len().to_le_bytes());
            }
            Input::Timer { id } => cx.push(vcast::SessionId(id), b"due"),
            _ => {}
        }
    }

    fn query(&self, question: &[u8], reply: &mut Vec<u8>) {
        assert_ne!(question, b"poison");
        reply.extend(self.indices.len().to_le_bytes());
    }

    fn save(&self, to: &mut dyn Write) -> io::Result<()> {
        io::copy(&mut io::repeat(7).take(BALLAST), to)?;
        self.indices.iter().try_for_each(|index| writeln!(to, "{index}"))
    }

    fn load(from: &mut dyn Read) -> io::Result<Self> {
        io::copy(&mut from.take(BALLAST), &mut io::sink())?;
        let indices = io::read_to_string(from)?.lines().map(|line| line.parse().unwrap()).collect();
        Ok(Self { indices, was_loaded: true })
    }
}

struct Running {
    stopper: Stopper,
    /// Gets a message once the replica has caught up, and one for each snapshot that it saves.
    progress: Receiver<()>,
    /// Gives the number of commands, and whether the machine was loaded from a snapshot.
    thread: JoinHandle<Result<(usize, bool), Error>>,
}

impl Running {
    fn start(name: &str, group: &str, how: Journaled, is_inline: bool) -> Self {
        let (builder, group) = (builder(name, &[("ring_size", "64 KiB")]), group.to_owned());
        let ((give, given), (tell, progress)) = (channel(), channel());
        let thread = std::thread::spawn(move || {
            let (node, _) = if is_inline { builder.inline() } else { builder.spawn() }?;
            let mut replica = node.replicate(&group, how, Tally::default())?;
            give.send(replica.snapshot_every(64 << 10).stopper()).unwrap();
            let mut told = (false, replica.snapshot_index());
            while replica.step(Duration::MAX)? {
                let now = (replica.is_caught_up(), replica.snapshot_index());
                if now.0 && std::mem::replace(&mut told, now) != now {
                    tell.send(()).ok();
                }
            }
            assert!(!replica.is_caught_up() && !replica.is_leader());
            node.close();
            Ok((replica.machine().indices.len(), replica.machine().was_loaded))
        });
        Self { stopper: given.recv().unwrap(), progress, thread }
    }

    fn stop(self) -> (usize, bool) {
        self.stopper.stop();
        self.thread.join().unwrap().unwrap()
    }
}

fn client(group: &str) -> (Node, Session) {
    let (node, _) = builder("client", &[("ring_size", "64 KiB")]).spawn().unwrap();
    let session = node.session(group).unwrap();
    (node, session)
}

fn count(session: &Session, numbers: std::ops::RangeInclusive<usize>) {
    for number in numbers {
        assert_eq!(session.call(&[0; 4000]).wait_timeout(PATIENCE).unwrap(), number.to_le_bytes());
    }
}

fn roll(is_inline: bool) {
    let (group, directory, names) = (group_name(), tempfile::tempdir().unwrap(), ["a", "b", "c"]);
    let start = |name| Running::start(name, &group, Founders(3).journal(directory.path().join(name)), is_inline);
    let mut replicas: Vec<_> = names.map(start).into();
    let (_node, session) = client(&group);
    count(&session, 1..=40);
    for (round, name) in names.into_iter().enumerate() {
        let replica = replicas.remove(0);
        while !has_snapshot(&directory.path().join(name)) {
            replica.progress.recv_timeout(PATIENCE).unwrap();
        }
        replica.stop();
        count(&session, 41 + 10 * round..=50 + 10 * round);
        replicas.push(start(name));
        replicas[2].progress.recv_timeout(PATIENCE).unwrap();
    }
    session.call(b"remind").wait_timeout(PATIENCE).unwrap();
    assert_eq!(session.next_push(PATIENCE).unwrap().bytes, b"due");
    assert_eq!(session.query(b"").wait_timeout(PATIENCE).unwrap(), 70_usize.to_le_bytes());
    session.close().unwrap();
    for replica in replicas {
        assert_eq!(replica.stop(), (70, true));
    }
}

fn has_snapshot(directory: &Path) -> bool {
    directory.read_dir().unwrap().any(|entry| entry.unwrap().file_name().to_string_lossy().contains("snap"))
}

#[test]
fn replicas_with_engine_threads_are_restarted_one_by_one_from_their_snapshots() {
    roll(false);
}

#[test]
fn inline_replicas_are_too() {
    roll(true);
}

#[test]
fn a_replica_in_memory_that_restarts_gets_all_from_its_peers() {
    let group = group_name();
    let start = |name| Running::start(name, &group, Founders(3).journal_in_memory(), false);
    let [a, b, c] = ["a", "b", "c"].map(start);
    let (_node, session) = client(&group);
    count(&session, 1..=40);
    a.stop();
    count(&session, 41..=50);
    let a = start("a");
    a.progress.recv_timeout(PATIENCE).unwrap();
    session.close().unwrap();
    assert_eq!([a, b, c].map(|replica| replica.stop().0)[0], 50);
}

#[test]
fn a_panic_stops_the_replica_and_a_replay_reaches_the_entry_before() {
    let (group, directory) = (group_name(), tempfile::tempdir().unwrap());
    let replica = Running::start("a", &group, Founders(1).journal(directory.path()), false);
    let (_node, session) = client(&group);
    let calls: Vec<_> = (0..5).map(|_| session.send(b"count").unwrap()).collect();
    calls.into_iter().for_each(|call| drop(call.wait().unwrap()));
    assert!(matches!(session.query(b"poison").wait(), Err(Error::NoReply { cause: NoReply::QueryFailed, .. })));
    assert_eq!(session.query(b"").wait().unwrap(), 5_usize.to_le_bytes());
    drop(session.send(b"poison").unwrap());
    let Err(Error::Halted(Halt::Panicked { index, message })) = replica.thread.join().unwrap() else { panic!() };
    assert_eq!(message, "no antidote");
    drop(replica.stopper);

    let replay = |until| vcast::replay(directory.path(), Tally::default(), until);
    let before = replay(index - 1).unwrap();
    assert_eq!((before.index, before.machine.indices.len(), before.diverged_at), (index - 1, 5, None));
    assert_eq!(replay(before.machine.indices[2]).unwrap().machine.indices, before.machine.indices[..3]);
    assert!(matches!(replay(u64::MAX), Err(Error::Halted(Halt::Panicked { index: again, .. })) if again == index));
}

#[test]
fn the_largest_publication_reaches_a_subscriber_that_is_closed_right_after_it() {
    let group = group_name();
    let replica = Running::start("a", &group, Founders(1).journal_in_memory(), false);
    let (_node, session) = client(&group);
    session.subscribe().unwrap();
    session.call(b"last").wait_timeout(PATIENCE).unwrap();
    assert_eq!(session.next_push(PATIENCE).unwrap().bytes.len(), LARGEST);
    replica.stop();
}

#[test]
fn a_replica_that_is_evicted_fails() {
    let group = group_name();
    let [a, b, c] = ["a", "b", "c"].map(|name| Running::start(name, &group, Founders(3).journal_in_memory(), false));
    for replica in [&a, &b, &c] {
        replica.progress.recv_timeout(PATIENCE).unwrap();
    }
    let (node, _session) = client(&group);
    node.evict(&group, "c", PATIENCE).unwrap();
    let outcome = c.thread.join().unwrap();
    assert!(matches!(outcome, Err(Error::Halted(Halt::Excluded(vcast::Reason::Evicted)))), "{outcome:?}");
    a.stop();
    b.stop();
}
