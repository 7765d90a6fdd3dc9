//! Reading, checking and copying a journal without its member.

use std::io::Read;

use vcast_journal::Error;
use vcast_journal::disk::{Crash, SimulatedDisk};
use vcast_journal::offline::{Archive, Purpose};
use vcast_journal::store::{Options, open};
use vcast_wire::ids::Position;

use crate::rig::{Rig, named, options, spoil};

fn archive(disk: &SimulatedDisk) -> Archive {
    Archive::open(disk.mount()).unwrap()
}

#[test]
fn a_replay_starts_at_any_retained_entry_and_stops_at_the_commit_mark() {
    let (disk, mut rig) = Rig::simulated(1);
    rig.fill(60, 400);
    let committed = rig.synced;
    rig.history.messages(3, 100);
    rig.append(committed);
    rig.store.handle.release(60);
    rig.prune(0);
    let archive = archive(&disk);
    let first = archive.first_index();
    assert!(matches!(archive.replay(Some(first - 1)), Err(Error::NotRetained { first: told, .. }) if told == first));
    for index in first..=181 {
        let mut replay = archive.replay(Some(index)).unwrap();
        let record = replay.next_record().unwrap().unwrap();
        assert!((record.header.index.get()..record.next_index()).contains(&index));
    }
    for index in [None, Some(100), Some(182), Some(u64::MAX)] {
        assert_eq!(rig.replay(&archive, index).unwrap(), committed);
    }
    let mut replay = archive.replay(None).unwrap();
    replay.next_record().unwrap();
    rig.store.handle.release(150);
    rig.prune(0);
    rig.fill(60, 400);
    while replay.next_record().is_ok() {}
    assert!(matches!(replay.next_record(), Err(Error::Overtaken { .. })), "a file that is reused is not damaged");
    assert!(matches!(rig.replay(&archive, None), Err(Error::Overtaken { .. })));
}

#[test]
fn damage_is_named_and_never_read_past() {
    let (disk, mut rig) = Rig::simulated(1);
    rig.fill(60, 400);
    let ends = rig.history.ends(Position(0)..rig.synced);
    let file = spoil(&disk, &rig.history, ends[5]);
    let mut replay = archive(&disk).replay(None).unwrap();
    while replay.next_record().is_ok() {}
    assert!(matches!(replay.next_record(), Err(Error::Unreadable { after: 10, .. })));
    let [damage] = &archive(&disk).verify().unwrap().damage[..] else { panic!("not one finding") };
    assert!(damage.file == file && damage.loses_entries && damage.text.starts_with("entries 11 to 13 cannot be read"));

    let copy = SimulatedDisk::new(2);
    assert!(archive(&disk).copy_to(copy.mount(), Purpose::Backup, &options()).is_err() && copy.names().is_empty());
    rig.repair(ends[4]..ends[5]);
    assert_eq!(archive(&disk).verify().unwrap().damage, []);
}

#[test]
fn a_change_to_any_byte_before_the_last_write_is_noticed() {
    let (disk, mut rig) = Rig::simulated(1);
    rig.fill(3, 100);
    rig.store.writer.close();
    let name = &named(&disk, "segment")[0];
    for at in (0..disk.edit(name, |file| file.len()) - 128).step_by(3) {
        disk.edit(name, |file| file[at] ^= 0x10);
        assert_eq!(archive(&disk).verify().unwrap().damage.len(), 1, "byte {at}");
        disk.edit(name, |file| file[at] ^= 0x10);
    }
}

#[test]
fn a_backup_is_restored_with_a_new_identity() {
    let (disk, mut rig) = Rig::simulated(1);
    rig.fill(60, 400);
    rig.snapshot(100, &[5; 2000]);
    let (backup, restored) = (SimulatedDisk::new(2), SimulatedDisk::new(3));
    let copy = |from, to: &SimulatedDisk, purpose, seed| {
        archive(from).copy_to(to.mount(), purpose, &Options::simulated("", seed))
    };
    assert_eq!(copy(&disk, &backup, Purpose::Backup, 2).unwrap(), 181);
    backup.crash(Crash::PowerCut);
    assert!(matches!(copy(&disk, &backup, Purpose::Backup, 2), Err(Error::NotEmpty { .. })));
    assert!(matches!(open(backup.mount(), options()), Err(Error::Backup { .. })));
    copy(&backup, &restored, Purpose::Restore, 3).unwrap();
    assert_eq!(archive(&restored).verify().unwrap().damage, []);
    let mut state = Vec::new();
    archive(&restored).snapshots().unwrap()[0].1.read_to_end(&mut state).unwrap();
    assert_eq!(state, [5; 2000]);

    let (identity, end) = (rig.opened().identity, rig.synced);
    let mut rig = rig.restart(&restored, Crash::PowerCut, options());
    assert!(rig.opened().identity != identity && rig.opened().vote.founding.is_some());
    assert_eq!((rig.synced, rig.opened().committed, rig.compare(Position(0)..end, 1000)), (end, end, vec![]));
}

#[test]
fn an_interrupted_copy_never_passes_for_a_shorter_journal() {
    let (disk, mut rig) = Rig::simulated(1);
    rig.fill(40, 400);
    for operations in 0..40 {
        let copy = SimulatedDisk::new(operations);
        copy.crash_after(Crash::PowerCut, operations);
        let is_done = archive(&disk).copy_to(copy.mount(), Purpose::Restore, &options()).is_ok();
        copy.crash(Crash::PowerCut);
        match Archive::open(copy.mount()) {
            Ok(archive) => assert_eq!(rig.replay(&archive, None).unwrap(), rig.synced),
            Err(_) => assert!(!is_done),
        }
    }
}
