//! `vcast cat` in a journaled group, and `vcast journal`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;
use vcast_testnet::Signal;

use crate::support::*;

/// A group, and a place for its members' directories.
struct Ledger {
    group: String,
    root: TempDir,
}

/// The index and the text of each whole line of a message.
pub fn entries(output: &[u8]) -> Vec<(u64, String)> {
    let lines = output.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    let messages = lines.filter(|line| line["event"] == "message");
    messages.map(|line| (line["index"].as_u64().unwrap(), line["text"].as_str().unwrap().to_owned())).collect()
}

#[track_caller]
fn succeeds(output: Output) -> Vec<u8> {
    assert!(output.status.success(), "{}", said(&output));
    output.stdout
}

impl Ledger {
    fn new() -> Self {
        Self { group: unique_group(), root: tempfile::tempdir().unwrap() }
    }

    /// `vcast`, among the directories.
    fn command(&self, arguments: &str) -> Command {
        let mut command = vcast(arguments);
        command.current_dir(&self.root).env(COUNTERS, self.root.path().join("where-counters-are"));
        command
    }

    fn run(&self, arguments: &str, input: &str) -> Output {
        run(&mut self.command(arguments), input.as_bytes())
    }

    /// Runs the group's only voter to the end of `input`.
    fn alone(&self, flags: &str, input: &str) -> Output {
        self.run(&format!("cat {} --founders 1 --name ada {flags}", self.group), input)
    }

    fn member(&self, name: &str) -> Member {
        Member::start(self.command(""), &self.group, name, &format!("--founders 3 --journal {name} {TOLERANT}"))
    }

    fn first_segment(&self, name: &str) -> PathBuf {
        let paths = fs::read_dir(self.root.path().join(name)).unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.to_str().unwrap().contains("/segment-")).min().unwrap()
    }
}

fn spoil(file: &Path, text: &str) {
    let mut bytes = fs::read(file).unwrap();
    let at = bytes.windows(text.len()).position(|window| window == text.as_bytes()).unwrap();
    bytes[at] ^= 1;
    fs::write(file, bytes).unwrap();
}

/// Waits until each member has delivered all that any of them has been given.
fn settle(members: &[Member]) {
    exchange(members, 0, 0);
}

#[test]
fn a_restart_prints_the_history_and_show_prints_the_same() {
    let ledger = Ledger::new();
    assert_eq!(succeeds(ledger.alone("--journal ada", "one\ntwo\n")), b"one\ntwo\n");
    assert_eq!(succeeds(ledger.alone("--journal ada", "")), b"one\ntwo\n");
    let live = succeeds(ledger.alone("--journal ada --json", "three\n"));
    let shown = succeeds(ledger.run("journal show ada --json", ""));
    assert_eq!(entries(&live)[..2], [(2, "one".into()), (3, "two".into())]);
    let without_me = String::from_utf8(live.clone()).unwrap().replace(r#""me":"ada","#, "");
    let before_leaving = without_me.split_inclusive('\n').take_while(|line| !line.contains(r#""left""#));
    assert!(shown.starts_with(before_leaving.collect::<String>().as_bytes()), "{without_me}");

    assert_eq!(succeeds(ledger.run("journal show ada --from 3", "")), b"two\nthree\n");
    assert_eq!(entries(&succeeds(ledger.alone("--journal ada --from 3 --json", ""))), entries(&live)[1..]);
    assert_eq!(succeeds(ledger.run("journal show ada --from 1000", "")), b"");
    assert!(said(&ledger.run("journal verify ada", "")).ends_with("ok\n"));
}

#[test]
fn three_members_come_back_from_a_kill_and_repair_damage_and_a_listener_starts_at_an_index() {
    let ledger = Ledger::new();
    let mut members = ["ada", "bob", "cyd"].map(|name| ledger.member(name));
    await_view(&members);
    members[0].feed("precious\n");
    exchange(&members, 500, 100);
    settle(&members);
    let history = entries(&members[0].log().output);
    // A member delivers what a majority has stored, and its own disk may lag.
    until("bob's files to hold all", || entries(&ledger.run("journal show bob --json", "").stdout) == history);
    assert!(succeeds(ledger.run("journal verify ada --json --insecure --name x", "")).ends_with(b"\"damage\":[]}\n"));
    for member in &mut members {
        member.signal(Signal::SIGKILL);
        member.wait();
    }
    spoil(&ledger.first_segment("bob"), "precious");
    assert_refused(&ledger.run("journal verify bob", ""), &["damage in segment-", "cannot be read", "repairs"]);
    let shown = ledger.run("journal show bob", "");
    assert_refused(&shown, &["is damaged after entry"]);
    assert!(!said(&shown).contains("recious"));

    let members = ["ada", "bob", "cyd"].map(|name| ledger.member(name));
    settle(&members);
    assert!(members.iter().all(|member| entries(&member.log().output).starts_with(&history)));
    until("the repair to reach bob's files", || ledger.run("journal verify bob", "").status.success());

    let listener = Member::local(&ledger.group, "eve", &format!("--listen {TOLERANT} --from {}", history[700].0));
    let mark = members[0].mark();
    until("the listener to catch up", || listener.log().marks.contains(&mark));
    assert!(entries(&listener.log().output).starts_with(&history[700..]));
}

#[test]
fn a_voter_is_replaced_from_a_backup() {
    let ledger = Ledger::new();
    let [ada, bob, mut cyd] = ["ada", "bob", "cyd"].map(|name| ledger.member(name));
    let mut members = vec![ada, bob];
    exchange(&members, 100, 100);
    let has_all = || entries(&ledger.run("journal show ada --json", "").stdout).len() == 202;
    until("the running member's files to mark all as committed", has_all);
    succeeds(ledger.run("journal backup ada backup", ""));
    assert_refused(&ledger.run("journal backup ada backup", ""), &["is not empty"]);
    assert_refused(&ledger.run("journal backup ada ada/backup", ""), &["within the journal's own directory"]);
    assert_refused(&ledger.alone("--journal backup", ""), &["is a backup", "vcast journal restore"]);
    cyd.signal(Signal::SIGKILL);
    cyd.wait();
    assert_refused(&ledger.run("journal restore backup cyd", ""), &["is not empty"]);
    fs::remove_dir_all(ledger.root.path().join("cyd")).unwrap();
    succeeds(ledger.run("journal restore backup cyd", ""));

    members.push(ledger.member("cyd"));
    settle(&members);
    assert_eq!(entries(&members[2].log().output), entries(&members[0].log().output));
}

#[test]
fn a_group_that_has_lost_every_disk_goes_on_from_a_backup_once_it_is_forced() {
    let ledger = Ledger::new();
    succeeds(ledger.alone("--journal lost", "one\ntwo\n"));
    succeeds(ledger.run("journal backup lost backup", ""));
    succeeds(ledger.run("journal restore backup ada", ""));
    let mut ada = Member::start(ledger.command(""), &ledger.group, "ada", "--founders 1 --journal ada");
    until("the force", || ledger.run(&format!("force {} --yes", ledger.group), "").status.success());
    ada.feed("three\n");
    ada.end_input();
    assert!(ada.wait().success());
    assert_eq!(succeeds(ledger.run("journal show ada", "")), b"one\ntwo\nthree\n");
}

#[test]
fn a_directory_that_cannot_be_used_is_refused_with_its_cause() {
    let ledger = Ledger::new();
    let holder = ledger.member("held");
    holder.await_note("is joining");
    assert_refused(&ledger.alone("--journal held", ""), &["held is in use by another member"]);
    drop(holder);
    assert_refused(&ledger.run("cat other --founders 1 --journal held", ""), &["holds the journal of the group"]);
    assert_refused(&ledger.alone("--journal .", ""), &["\"held\", which is not part of a journal"]);
    for command in ["show", "verify"] {
        assert_refused(&ledger.run(&format!("journal {command} nowhere"), ""), &["there is no journal in"]);
    }
    assert_refused(&ledger.run("doctor --journal .", ""), &["FAIL", "not part of a journal"]);
    assert_refused(&ledger.alone("--from 1", ""), &["--journal"]);

    let closed = ledger.root.path().join("closed");
    fs::create_dir(&closed).unwrap();
    fs::set_permissions(&closed, fs::Permissions::from_mode(0o500)).unwrap();
    // Permissions do not bind root.
    if !nix::unistd::geteuid().is_root() {
        assert_refused(&ledger.alone("--journal closed", ""), &["Permission denied", "check its owner"]);
    }
}

#[test]
fn doctor_times_the_syncs_and_leaves_nothing_behind() {
    let ledger = Ledger::new();
    let said = String::from_utf8(succeeds(ledger.run("doctor --journal new/place --json", ""))).unwrap();
    assert!(["journal", "sync", "disk-space"].iter().all(|topic| said.contains(&format!(r#""topic":"{topic}""#))));
    assert!(fs::read_dir(&ledger.root).unwrap().all(|entry| entry.unwrap().file_name() == "where-counters-are"));
}
