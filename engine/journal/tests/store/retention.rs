//! Snapshots, and what is deleted when.

use std::io::Write;
use std::time::Duration;

use vcast_journal::Error;
use vcast_journal::disk::{Crash, Memory, SimulatedDisk};
use vcast_journal::job::{Found, ReadJob, Start, WriteJob};
use vcast_journal::store::Options;
use vcast_wire::ids::Position;

use crate::rig::{Rig, named, options};

/// A journal of 301 entries in about seven segments, whose records are a millisecond apart.
fn filled(options: Options) -> (SimulatedDisk, Rig) {
    let disk = SimulatedDisk::new(1);
    let mut rig = Rig::on(disk.mount(), options);
    rig.fill(100, 400);
    (disk, rig)
}

fn first_after_pruning(rig: &mut Rig, now: u64) -> u64 {
    rig.prune(now);
    rig.store.handle.status().first_index
}

#[test]
fn two_snapshots_are_kept_and_records_are_deleted_only_behind_the_older() {
    let (disk, mut rig) = filled(options());
    rig.snapshot(100, b"first");
    assert_eq!(first_after_pruning(&mut rig, 0), 1);
    rig.snapshot(200, b"second");
    assert!((50..=101).contains(&first_after_pruning(&mut rig, 0)));
    rig.snapshot(300, b"third");
    assert!((150..=201).contains(&first_after_pruning(&mut rig, 0)));
    assert_eq!([100, 200].map(|index| rig.state(index, 4)), [None, Some(b"second".to_vec())]);
    assert!(matches!(rig.read(ReadJob::Records { from: Position(0), len: 1 }), Found::Gone));
    let on_disk: usize = named(&disk, "s").iter().map(|name| disk.edit(name, |file| file.len())).sum();
    assert_eq!(rig.store.handle.status().bytes, on_disk as u64);
}

#[test]
fn the_retention_keeps_at_least_what_it_names() {
    let (_, mut rig) = filled(Options { retain_bytes: Some(20_000), ..options() });
    rig.prune(0);
    // The spare files are gone a minute later.
    rig.prune(60_000_000);
    assert!((20_000..27_000).contains(&rig.store.handle.status().bytes));

    let (_, mut rig) = filled(Options { retain_for: Some(Duration::from_millis(50)), ..options() });
    assert!((100..=153).contains(&first_after_pruning(&mut rig, 101_000)));
    assert_eq!(first_after_pruning(&mut rig, 200_000), 302, "an idle journal expires too");
}

#[test]
fn a_replica_keeps_what_no_snapshot_covers() {
    let (_, mut rig) = filled(Options { retain_bytes: Some(1), needs_snapshots: true, ..options() });
    rig.store.handle.release(300);
    assert_eq!(first_after_pruning(&mut rig, 0), 1);
}

#[test]
fn a_release_yields_to_the_protocol() {
    let (_, mut rig) = filled(options());
    rig.store.handle.release(200);
    rig.write([WriteJob::Prune { keep_from: Position(0), now: 0 }]);
    assert_eq!(rig.store.handle.status().first_index, 1);
    assert!((150..=201).contains(&first_after_pruning(&mut rig, 0)));
}

#[test]
fn a_snapshot_waits_for_the_commit_mark_or_for_the_end_of_the_store() {
    let mut rig = Rig::on(Memory::default(), Options::in_memory("orders", [1; 24]));
    rig.history.messages(3, 100);
    rig.append(Position(0));
    let [mut early, late] = [3, 9].map(|index| rig.store.handle.save_snapshot(index).unwrap());
    early.write_all(b"state").unwrap();
    assert!(!early.is_ready());
    let [early, late] = [early, late].map(|snapshot| std::thread::spawn(|| snapshot.finish()));
    rig.append(rig.synced);
    early.join().unwrap().unwrap();
    let snapshot = rig.base(Start::Snapshot).snapshot.unwrap();
    assert_eq!((snapshot.index, snapshot.len, snapshot.summary.last_index), (3, 5, 1));
    drop(rig);
    assert!(matches!(late.join().unwrap(), Err(Error::Closed { .. })));
}

#[test]
fn a_blank_store_takes_a_snapshot_from_a_peer() {
    let (_, mut donor) = filled(options());
    let state: Vec<u8> = (0..5000).map(|at| at as u8).collect();
    donor.snapshot(150, &state);
    let snapshot = donor.base(Start::Snapshot).snapshot.unwrap();
    let (disk, mut rig) = Rig::simulated(2);
    let part = |at: usize| {
        let (snapshot, bytes) = (Box::new(snapshot.clone()), state[at..at + 1000].to_vec());
        ReadJob::StoreSnapshot { snapshot, offset: at as u64, bytes }
    };
    assert!(matches!(rig.read(part(1000)), Found::Gone));
    for at in [0, 1000, 0, 1000, 2000, 3000, 4000] {
        assert!(rig.base(Start::Snapshot).snapshot.is_none() && matches!(rig.read(part(at)), Found::Stored));
    }
    rig.write([WriteJob::Reset(Box::new(snapshot.summary.clone()))]);
    let mut rig = rig.restart(&disk, Crash::PowerCut, options());
    assert_eq!(rig.opened().summary, snapshot.summary);
    assert_eq!((rig.base(Start::Snapshot).snapshot, rig.state(150, 999)), (Some(snapshot), Some(state)));
}

#[test]
fn a_snapshot_that_is_being_read_outlasts_a_reset_and_newer_snapshots() {
    let (_, mut rig) = filled(options());
    rig.snapshot(100, b"first");
    let base = rig.base(Start::Snapshot);
    rig.snapshot(200, b"second");
    rig.snapshot(300, b"third");
    rig.write([WriteJob::Reset(Box::new(rig.history.summary_at(rig.synced)))]);
    rig.prune(0);
    assert_eq!([100, 200].map(|index| rig.state(index, 4)), [Some(b"first".to_vec()), None]);
    drop(base);
    rig.prune(0);
    assert_eq!(rig.state(100, 4), None);
}

#[test]
fn new_segments_are_written_over_deleted_ones_and_a_spare_file_is_soon_removed() {
    let (disk, mut rig) = filled(Options { retain_bytes: Some(20_000), ..options() });
    rig.prune(0);
    let spares = named(&disk, "spare").len();
    rig.fill(12, 400);
    assert!((1..spares).contains(&named(&disk, "spare").len()));
    let oldest = rig.base(Start::Oldest).summary.position;
    assert_eq!(rig.compare(oldest..rig.synced, 1000), []);
    rig.prune(60_000_000);
    rig.prune(120_000_000);
    assert_eq!(named(&disk, "spare"), [""; 0]);
    let rig = rig.restart(&disk, Crash::PowerCut, options());
    assert_eq!(rig.synced, rig.history.end());
}
