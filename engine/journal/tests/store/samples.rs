//! Files that earlier releases wrote, which every later one must open. Never change a sample: add another.

use std::fs;
use std::path::{Path, PathBuf};

use vcast_journal::disk::Files;
use vcast_journal::job::{Start, Vote, WriteJob};
use vcast_journal::offline::Archive;
use vcast_journal::record::Kind;
use vcast_journal::store::{Options, open};
use vcast_journal::summary::{Founding, Identity, Roster, RosterMember, Tip, Voter};
use vcast_wire::ids::Position;

use crate::rig::{History, Rig};

fn samples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples")
}

fn founding() -> Founding {
    let voter =
        Voter { identity: Identity([1; 16]), name: "ada".into(), address: "[::1]:2".parse().unwrap(), version: 3 };
    Founding { id: 0x1122_3344_5566_7788, voters: vec![voter] }
}

fn roster(number: u8, name: &str) -> Roster {
    let (incarnation, identity, address) = ([number; 16], Identity([1; 16]), "10.0.0.1:27401".parse().unwrap());
    Roster {
        founding: founding(),
        number: number.into(),
        size: 3,
        ring_size: 2 << 20,
        members: vec![RosterMember { incarnation, name: name.into(), identity, address, joined: true }],
        leader: 0,
        left: vec![([number - 1; 16], "eve".into())],
        removed: vec![Identity([9; 16])],
        evicted: vec![[8; 16]],
    }
}

fn vote() -> Vote {
    let claim = Tip { epoch: 1, position: Position(300) };
    Vote { founding: Some(founding()), epoch: 2, voted_for: Some(Identity([1; 16])), claim }
}

/// Writes the sample of today's format, unless there is one: a cut, a snapshot, a session and an uncommitted tail.
#[test]
#[ignore = "is run once for each format version"]
fn write_a_sample() {
    let directory = samples().join("1");
    if directory.exists() {
        return;
    }
    let mut rig = Rig::on(Files::new(directory), Options::new("orders", [5; 24]));
    rig.write([WriteJob::SaveVote(vote())]);
    rig.history.view_of(&roster(1, "ada"));
    rig.history.push(Kind::Messages, 2, b"\x32\0\0\0one\x32\0\0\0two");
    rig.history.push(Kind::Open, 1, &[6; 16]);
    rig.history.view_of(&roster(2, "bob"));
    let kept = rig.history.end();
    rig.history.push(Kind::Messages, 1, b"\x32\0\0\0cut");
    rig.append(kept);
    rig.snapshot(5, b"the state");
    rig.write([WriteJob::Cut(kept)]);
    rig.history.cut(kept);
    rig.history.view_of(&roster(3, "cyd"));
    rig.history.push(Kind::Messages, 1, b"\x32\0\0\0six");
    let committed = rig.history.end();
    rig.history.push(Kind::Messages, 1, b"\x32\0\0\0end");
    rig.append(committed);
    rig.store.writer.close();
}

#[test]
fn format_version_1_opens() {
    let copy = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(samples().join("1")).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    let archive = Archive::open(Files::new(&copy)).unwrap();
    let report = archive.verify().unwrap();
    assert_eq!((report.committed_index, report.last_index, report.snapshots, report.damage), (7, 8, vec![5], vec![]));
    let (mut replay, mut frames) = (archive.replay(None).unwrap(), Vec::new());
    while let Some(record) = replay.next_record().unwrap() {
        if record.kind() == Some(Kind::Messages) {
            frames.extend_from_slice(record.body);
        }
    }
    assert_eq!(frames, b"\x32\0\0\0one\x32\0\0\0two\x32\0\0\0six");

    let mut rig = Rig::with(open(Files::new(&copy), Options::new("orders", [0; 24])).unwrap(), History::default());
    let opened = rig.opened().clone();
    assert_eq!((opened.identity, opened.vote, opened.summary.last_index), (Identity([5; 16]), vote(), 8));
    assert_eq!((&*opened.summary.roster, opened.summary.tip().epoch), (&roster(3, "cyd"), 4));
    assert_eq!((opened.summary.progress_of([1; 16]).unwrap().count, opened.summary.sessions[&4].client), (2, [6; 16]));
    assert_eq!(*rig.base(Start::Snapshot).snapshot.unwrap().summary.roster, roster(2, "bob"));
    assert_eq!(rig.state(5, 100).unwrap(), b"the state");
}
