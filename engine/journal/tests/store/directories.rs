//! Real directories, and those that are refused.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use vcast_journal::Error;
use vcast_journal::disk::Files;
use vcast_journal::offline::Archive;
use vcast_journal::store::{Options, open};
use vcast_wire::ids::Position;

use crate::rig::Rig;
use crate::tampering::seal;

fn options() -> Options {
    Options { segment_len: 1 << 20, ..Options::new("orders", [3; 24]) }
}

fn files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap_or_default())).collect()
}

fn refusal(directory: &Path, options: Options) -> Error {
    let before = files(directory);
    let error = open(Files::new(directory), options).err().expect("it is refused");
    assert!(files(directory) == before, "it was changed");
    assert!(error.to_string().contains(directory.to_str().unwrap()) && error.to_string().contains("; "));
    error
}

#[test]
fn real_files_are_private_and_compact_and_hold_the_journal() {
    let parent = tempfile::tempdir().unwrap();
    let directory = parent.path().join("made/on/demand");
    let mut rig = Rig::on(Files::new(&directory), options());
    rig.fill(3, 10);
    for _ in 0..10 {
        for _ in 0..10 {
            rig.history.messages(500, 33_000);
        }
        rig.append(rig.synced);
    }
    rig.append(rig.synced);
    rig.snapshot(1000, b"state");
    assert_eq!(rig.replay(&Archive::open(Files::new(&directory)).unwrap(), None).unwrap(), rig.synced);
    rig.store.writer.close();
    drop(rig.store.reader);

    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert!(mode(&directory) == 0o700 && files(&directory).keys().all(|path| mode(path) == 0o600));
    assert!(files(&directory).values().map(Vec::len).sum::<usize>() < rig.history.bytes.len() * 11 / 10);
    let mut rig = Rig::with(open(Files::new(&directory), options()).unwrap(), rig.history);
    assert_eq!((rig.synced, rig.compare(Position(0)..rig.synced, 200_000)), (rig.history.end(), vec![]));
}

#[test]
fn a_directory_that_is_taken_or_is_another_groups_is_refused_untouched() {
    let directory = tempfile::tempdir().unwrap();
    let holder = open(Files::new(&directory), options()).unwrap();
    assert!(matches!(refusal(directory.path(), options()), Error::Locked { .. }));
    drop(holder);
    let other = Options::new("prices", [4; 24]);
    assert!(matches!(refusal(directory.path(), other), Error::OtherGroup { found, .. } if found == "orders"));
}

#[test]
fn a_directory_with_other_files_is_refused_untouched() {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("lost+found")).unwrap();
    for name in ["notes.txt", "segment-1", "unfinished-business"] {
        fs::write(directory.path().join(name), "mine").unwrap();
        assert!(matches!(refusal(directory.path(), options()), Error::Foreign { file, .. } if file == name));
        fs::remove_file(directory.path().join(name)).unwrap();
    }
    open(Files::new(&directory), options()).unwrap();
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let directory = tempfile::tempdir().unwrap();
    open(Files::new(&directory), options()).unwrap();
    let mut vote = fs::read(directory.path().join("vote-b")).unwrap();
    vote[8] = 2;
    seal(&mut vote, 0, 0, 0);
    fs::write(directory.path().join("vote-b"), vote).unwrap();
    fs::write(directory.path().join("of-a-later-release"), "").unwrap();
    assert!(matches!(refusal(directory.path(), options()), Error::Newer { version: 2, .. }));
    assert!(matches!(Archive::open(Files::new(&directory)), Err(Error::Newer { .. })));
}

#[test]
fn a_journal_that_has_lost_its_votes_or_its_segments_does_not_pass_for_a_new_one() {
    for lost in ["vote", "segment"] {
        let directory = tempfile::tempdir().unwrap();
        Rig::on(Files::new(&directory), options()).fill(1, 10);
        for path in files(directory.path()).keys() {
            if path.file_name().unwrap().to_str().unwrap().starts_with(lost) {
                fs::remove_file(path).unwrap();
            }
        }
        assert!(matches!(refusal(directory.path(), options()), Error::Damaged { .. }));
    }
}
