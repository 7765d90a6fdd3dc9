//! Changes a journal's files as a script says, and then uses them in every way. The fuzz target `files` runs this too.

use std::io::Read;

use vcast_journal::disk::{Crash, Disk, SimulatedDisk};
use vcast_journal::job::{Done, Found, ReadJob, Start, WriteJob};
use vcast_journal::offline::{Archive, Purpose};
use vcast_journal::store::open;
use vcast_wire::ids::Position;

use crate::rig::{Rig, options};

const SECTOR: usize = 128;

/// Gives the block at `offset` the checksums that docs/journal-files.md describes.
pub fn seal(bytes: &mut [u8], offset: usize, salt: u64, file: u64) {
    let Some((header, rest)) = bytes.get_mut(offset..).and_then(|block| block.split_at_mut_checked(56)) else { return };
    let word = |at: usize| u32::from_le_bytes(header[at..at + 4].try_into().unwrap());
    let mut chain = crc_fast::Digest::new_with_init_state(crc_fast::CrcAlgorithm::Crc32Iscsi, (!word(24)).into());
    chain.update(rest.get(..word(12) as usize).unwrap_or_default());
    header[28..32].copy_from_slice(&(chain.finalize() as u32).to_le_bytes());
    let covered = [&salt.to_le_bytes(), &file.to_le_bytes(), &(offset as u64).to_le_bytes(), &header[8..]].concat();
    header[4..8].copy_from_slice(&crc_fast::crc32_iscsi(&covered).to_le_bytes());
}

/// Returns whether it forged a checksum or a name, after which other bytes may be read than were written.
fn tamper(disk: &SimulatedDisk, &[action, file, low, high, value]: &[u8; 5]) -> bool {
    let names = disk.names();
    let Some(name) = names.get(usize::from(file) % names.len().max(1)) else { return false };
    let mut parts: Vec<String> = name.split('-').map(str::to_owned).collect();
    let len = disk.edit(name, |bytes| bytes.len()).max(1);
    let at = usize::from(u16::from_le_bytes([low, high])) % len;
    let set = |bytes: &mut Vec<u8>| bytes.get_mut(at).map(|byte| *byte = value);
    match action % 16 {
        0 => disk.mount().remove(name).unwrap(),
        1 => disk.edit(name, |bytes| bytes.truncate(at)),
        2 | 3 => disk.edit(name, |bytes| bytes.iter_mut().skip(at).take(8 * usize::from(value)).for_each(|it| *it = 0)),
        4..=6 => _ = disk.edit(name, set),
        7 => {
            let place = usize::from(value) % parts.len();
            parts[place] = format!("{at:0width$}", width = if place == 1 { parts[1].len() } else { 0 });
            disk.mount().rename(name, &parts.join("-")).unwrap();
        }
        _ => disk.edit(name, |bytes| {
            let start = (0..=at / SECTOR)
                .rev()
                .map(|sector| sector * SECTOR)
                .find(|&start| bytes.get(start..).is_some_and(|block| block.starts_with(b"VCJB")));
            set(bytes);
            let (salt, file) = match (&*parts[0], parts[1].parse()) {
                ("segment", Ok(number)) => (options().salt, number),
                ("snapshot", Ok(index)) => (options().salt, index | 1 << 63),
                _ => (0, 0),
            };
            seal(bytes, start.unwrap_or(0), salt, file);
        }),
    }
    action % 16 >= 7
}

fn read_offline(disk: &SimulatedDisk, rig: &Rig, is_forged: bool) {
    let Ok(archive) = Archive::open(disk.mount()) else { return };
    archive.verify().ok();
    archive.copy_to(SimulatedDisk::new(1).mount(), Purpose::Restore, &options()).ok();
    archive.replay(Some(30)).ok();
    for (_, mut state) in archive.snapshots().unwrap_or_default() {
        let mut bytes = Vec::new();
        assert!(state.read_to_end(&mut bytes).is_ok() && (is_forged || bytes == [7; 900]));
    }
    if !is_forged {
        rig.replay(&archive, None).ok();
    }
}

/// Nothing may panic or hang, and unless a checksum is forged no byte may be read that was not written.
pub fn run(script: &[u8]) {
    let (disk, mut rig) = Rig::simulated(1);
    rig.fill(20, 300);
    rig.snapshot(20, &[7; 900]);
    rig.history.messages(3, 900);
    rig.append(rig.synced);
    disk.crash(Crash::Kill);
    let mut is_forged = false;
    for step in script.as_chunks().0.iter().take(16) {
        is_forged |= tamper(&disk, step);
    }
    read_offline(&disk, &rig, is_forged);
    let Ok(store) = open(disk.mount(), options()) else { return };
    let mut rig = Rig::with(store, rig.history);
    assert!(is_forged || rig.opened().summary == rig.history.summary_at(rig.synced));
    for from in rig.history.ends(Position(0)..rig.history.end()) {
        match rig.store.reader.read(ReadJob::Records { from, len: 700 }) {
            Done::Read(Found::Bytes(bytes)) => {
                assert!(is_forged || bytes == rig.history.slice(from..from + bytes.len()))
            }
            Done::Read(Found::Damaged(range)) if range.end <= rig.history.end() => _ = rig.repair(range),
            _ => {}
        }
    }
    for name in disk.names() {
        assert!(disk.edit(&name, |bytes| bytes.len()) < 1 << 20, "a repair has blown up {name}");
    }
    for start in [Start::Oldest, Start::Index(40), Start::Snapshot] {
        rig.store.reader.read(ReadJob::Base(start));
    }
    rig.store.reader.read(ReadJob::Snapshot { index: 20, offset: 500, len: 300 });
    rig.store.handle.release(40);
    rig.write([WriteJob::Cut(rig.opened().committed), WriteJob::Prune { keep_from: rig.synced, now: 0 }]);
}

#[test]
fn a_repair_writes_no_more_for_a_header_that_claims_a_huge_block() {
    /// Forges the top byte of a block's length.
    const SCRIPT: [u8; 10] = [0x8a, 0x2d, 0x3c, 0x7a, 0x0f, 0x0f, 0x0f, 0x0f, 0xf8, 0x2d];
    run(&SCRIPT);
}

#[test]
fn no_change_to_the_files_leads_to_a_panic_or_to_a_wrong_byte() {
    for seed in 0..std::env::var("VCAST_SEEDS").map_or(300, |seeds| seeds.parse().unwrap()) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let script: Vec<u8> = (0..5 * rng.usize(1..5)).map(|_| rng.u8(..)).collect();
        assert!(std::panic::catch_unwind(|| run(&script)).is_ok(), "seed {seed} fails");
    }
}
