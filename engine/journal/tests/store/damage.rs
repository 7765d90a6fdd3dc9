//! Stories of torn writes, damage and failures.

use vcast_journal::Error;
use vcast_journal::disk::{Crash, Disk, SimulatedDisk};
use vcast_journal::job::{Done, Start, Vote, WriteJob};
use vcast_journal::store::{Options, open};
use vcast_journal::summary::Tip;
use vcast_wire::ids::Position;

use crate::rig::{Rig, named, options, spoil};

#[test]
fn damage_below_the_commit_mark_is_reported_and_repaired_in_place() {
    let (disk, mut rig) = Rig::simulated(1);
    rig.fill(6, 100);
    let ends = rig.history.ends(Position(0)..rig.synced);
    spoil(&disk, &rig.history, ends[3]);
    let mut rig = rig.restart(&disk, Crash::PowerCut, options());
    let (damage, end) = (ends[2]..ends[3], rig.history.end());
    assert_eq!((rig.opened().damage.clone(), rig.synced, rig.opened().committed), (Some(damage.clone()), ends[2], end));
    assert_eq!(
        rig.compare(Position(0)..end, 1000),
        std::slice::from_ref(&damage),
        "a peer is served what lies past it"
    );

    let mut wrong = rig.history.slice(damage.clone()).to_vec();
    *wrong.last_mut().unwrap() ^= 1;
    rig.write([WriteJob::Repair { from: damage.start, bytes: wrong }, WriteJob::Cut(damage.start)]);
    assert_eq!(rig.opened().damage, Some(damage.clone()));

    rig.repair(damage);
    assert_eq!((&rig.opened().damage, rig.synced, rig.opened().vote.claim), (&None, end, Tip::default()));
    assert_eq!(rig.restart(&disk, Crash::PowerCut, options()).compare(Position(0)..end, 1000), []);
}

#[test]
fn synced_damage_above_the_commit_mark_is_claimed_before_it_is_cut() {
    for operations in 0..30 {
        let (disk, mut rig) = Rig::simulated(operations);
        rig.fill(2, 100);
        let committed = rig.synced;
        for _ in 0..3 {
            rig.history.messages(1, 100);
            rig.append(committed);
        }
        let (ends, tip) = (rig.history.ends(committed..rig.synced), rig.history.summary_at(rig.synced).tip());
        spoil(&disk, &rig.history, ends[2]);
        disk.crash(Crash::PowerCut);
        disk.crash_after(Crash::PowerCut, operations);
        drop(open(disk.mount(), options()));
        let rig = rig.restart(&disk, Crash::PowerCut, options());
        assert_eq!((rig.synced, rig.opened().vote.claim, rig.opened().committed), (ends[1], tip, committed));
    }
}

#[test]
fn an_idle_journal_marks_its_last_write_so_that_rot_there_does_not_pass_for_a_torn_write() {
    for idles in [false, true] {
        let (disk, mut rig) = Rig::simulated(1);
        rig.history.messages(1, 100);
        rig.append(Position(0));
        let tip = rig.history.summary_at(rig.synced).tip();
        if idles {
            rig.prune(0);
        }
        spoil(&disk, &rig.history, tip.position);
        let rig = rig.restart(&disk, Crash::PowerCut, options());
        assert_eq!((rig.synced, rig.opened().vote.claim), (Position(0), if idles { tip } else { Tip::default() }));
    }
}

#[test]
fn a_damaged_vote_never_passes_for_an_older_one() {
    for damaged in [&["vote-a"][..], &["vote-b"], &["vote-a", "vote-b"]] {
        let (disk, mut rig) = Rig::simulated(1);
        for epoch in [1, 2] {
            rig.write([WriteJob::SaveVote(Vote { epoch, ..Vote::default() })]);
        }
        for name in damaged {
            disk.edit(name, |file| file[60] ^= 1);
        }
        disk.crash(Crash::PowerCut);
        match open(disk.mount(), Options::simulated("orders", 2)) {
            Ok(store) => {
                assert_eq!((damaged.len(), store.opened.identity, store.opened.vote.epoch), (1, options().identity, 2))
            }
            Err(error) => assert!(damaged.len() == 2 && matches!(error, Error::Damaged { .. })),
        }
    }
}

#[test]
fn a_missing_segment_is_damage_that_a_peer_repairs() {
    let (disk, mut rig) = Rig::simulated(1);
    rig.fill(60, 400);
    disk.mount().remove(&named(&disk, "segment")[1]).unwrap();
    let mut rig = rig.restart(&disk, Crash::Kill, options());
    let [damage] = &rig.compare(Position(0)..rig.synced, 1000)[..] else { panic!("not one gap") };
    assert!(matches!(rig.repair(damage.clone())[..], [Done::Repaired]));
    assert_eq!(rig.compare(Position(0)..rig.synced, 1000), []);
}

#[test]
fn the_newest_segment_is_summed_up_without_its_labels() {
    let (disk, mut rig) = Rig::simulated(1);
    rig.fill(25, 400);
    disk.edit(named(&disk, "segment").last().unwrap(), |file| file[..512].fill(0));
    let mut rig = rig.restart(&disk, Crash::PowerCut, options());
    assert_eq!(rig.opened().summary, rig.history.summary_at(rig.history.end()));
    rig.fill(1, 10);
    assert_eq!(rig.compare(Position(0)..rig.synced, 1000), []);
}

#[test]
fn a_damaged_snapshot_is_passed_over() {
    let (disk, mut rig) = Rig::simulated(1);
    rig.fill(10, 100);
    rig.snapshot(10, &[1; 3000]);
    rig.snapshot(20, &[2; 3000]);
    disk.edit(&named(&disk, "snapshot")[1], |file| file[2000] ^= 1);
    let mut rig = rig.restart(&disk, Crash::PowerCut, options());
    assert_eq!(rig.base(Start::Snapshot).snapshot.unwrap().index, 10);
    assert_eq!((rig.state(10, 700), rig.state(20, 700)), (Some(vec![1; 3000]), None));
}

#[test]
fn a_full_disk_is_a_named_stop_that_loses_nothing() {
    let (disk, mut rig) = Rig::simulated(1);
    rig.fill(3, 100);
    let synced = rig.synced;
    disk.fill_after(0);
    rig.history.messages(1, 3000);
    assert!(matches!(&rig.append(synced)[..], [Done::Failed(text)] if text.contains("is full; nothing is lost")));
    let mut rig = rig.restart(&disk, Crash::Kill, options());
    assert_eq!((rig.synced, rig.compare(Position(0)..synced, 1000)), (synced, vec![]));
}

#[test]
fn nothing_is_written_after_a_failed_sync() {
    let (disk, mut rig) = Rig::simulated(1);
    disk.fail_sync_after(0);
    rig.history.messages(1, 100);
    assert!(matches!(rig.append(Position(0))[..], [Done::Failed(_)]));
    let syncs = rig.store.handle.status().syncs.count;
    assert!(rig.append(Position(0)).is_empty() && rig.store.handle.save_snapshot(0).is_err());
    rig.store.writer.close();
    assert_eq!(rig.store.handle.status().syncs.count, syncs);
}

#[test]
fn an_append_costs_one_sync_and_a_vote_two() {
    let mut rig = Rig::on(SimulatedDisk::new(1).mount(), Options { prefill_len: 0, ..options() });
    let before = rig.store.handle.status().syncs.count;
    for _ in 0..5 {
        rig.history.messages(1, 200);
    }
    rig.append(Position(0));
    assert_eq!(rig.store.handle.status().syncs.count, before + 1);
    rig.write([WriteJob::SaveVote(Vote { epoch: 1, ..Vote::default() })]);
    assert_eq!(rig.store.handle.status().syncs.count, before + 3);
}

#[test]
fn a_segment_that_is_cut_short_anywhere_keeps_its_label_and_takes_a_repair() {
    for len in (0..2000).step_by(7) {
        for is_newest in [false, true] {
            let (disk, mut rig) = Rig::simulated(1);
            for _ in 0..60 {
                for _ in 0..3 {
                    rig.history.messages(1, 60);
                }
                rig.append(rig.history.end());
            }
            let segments = named(&disk, "segment");
            let name = if is_newest { &segments[segments.len() - 1] } else { &segments[1] };
            disk.edit(name, |file| file.truncate(len));
            let before = disk.edit(name, |file| file.clone());
            let mut rig = rig.restart(&disk, Crash::PowerCut, options());
            for damage in rig.compare(Position(0)..rig.synced, 1000) {
                // A peer's answer may end before the damage does.
                let first_end = rig.history.ends(damage.clone())[1];
                for part in [damage.start..first_end, first_end..damage.end] {
                    let done = rig.repair(part);
                    assert!(!matches!(done[..], [Done::Failed(_)]), "cut at {len}: {done:?}");
                }
            }
            assert_eq!(rig.compare(Position(0)..rig.synced, 1000), [], "cut at {len}");
            if let Some(label) = first_label(&before) {
                assert!(disk.edit(name, |file| file.starts_with(label)), "cut at {len}");
            }
        }
    }
}

/// The header and payload of a file's first block, if it has all of them.
fn first_label(file: &[u8]) -> Option<&[u8]> {
    let payload_len = u32::from_le_bytes(*file.get(12..)?.first_chunk()?);
    file.get(..56 + payload_len as usize)
}
