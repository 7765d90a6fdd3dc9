//! Processes that share memory, of which one is killed, is stopped, scribbles, or does not share.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use vcast_testnet::Signal;

use crate::support::*;

/// A loaded machine must not change the view.
const PATIENT: &str = "--set failure_timeout=5s";

/// The members have a key of their own, so that they share no memory with other tests' nodes, which reuse their ports.
struct Host {
    directory: TempDir,
    members: Vec<Member>,
}

impl Host {
    /// Founds a group of one member for each set of flags.
    fn new(flags: [&str; 3]) -> Self {
        let (mut host, group) = (Self { directory: TempDir::new().unwrap(), members: Vec::new() }, unique_group());
        assert!(vcast("keygen").arg(host.key_file()).output().unwrap().status.success());
        for (name, flags) in ["a", "b", "c"].into_iter().zip(flags) {
            let flags = format!("--founders 3 --key-file {} {flags}", host.key_file().display());
            host.members.push(Member::start(host.vcast(""), &group, name, &flags));
        }
        await_view(&host.members);
        host
    }

    fn key_file(&self) -> PathBuf {
        self.directory.path().join("key")
    }

    fn vcast(&self, arguments: &str) -> Command {
        let mut command = vcast(arguments);
        command.env(COUNTERS, self.directory.path().join("counters"));
        command
    }

    /// Waits until `top` shows that the members share memory with so many nodes each.
    #[track_caller]
    fn await_sharing(&self, counts: [usize; 3]) -> Value {
        let count = |node: &Value| node["shared_with"].as_array().map_or(0, Vec::len);
        await_report(|| self.vcast(""), |report| report["nodes"].as_array().unwrap().iter().map(count).eq(counts))
    }
}

/// Where a process has mapped shared memory with these permissions.
fn mappings(member: &Member, permissions: &str) -> Vec<u64> {
    let maps = fs::read_to_string(format!("/proc/{}/maps", member.status("Pid"))).unwrap();
    let lines = maps.lines().filter(|line| line.contains("vcast-shared") && line.contains(permissions));
    lines.map(|line| u64::from_str_radix(line.split_once('-').unwrap().0, 16).unwrap()).collect()
}

#[test]
fn top_shows_the_path_and_messages_take_it() {
    let mut host = Host::new([PATIENT; 3]);
    let sent = |report: &Value| report["nodes"][0]["counters"]["shared_bursts"].as_u64().unwrap();
    let before = host.await_sharing([2; 3]);
    exchange(&host.members, 200, 10_000);
    // Its 2 MB are at least 30 bursts for each of the others.
    let report = await_report(|| host.vcast(""), |report| sent(report) >= sent(&before) + 60);
    let members = report["nodes"][0]["groups"][0]["members"].as_array().unwrap();
    assert_eq!(members.iter().map(|member| &member["shared_memory"]).collect::<Vec<_>>(), [false, true, true]);
    let text = said(&host.vcast("top --once --interval 100ms").output().unwrap());
    assert!(text.contains("memory shared with 2 nodes") && text.contains("  memory  "), "{text}");
    finish_undisturbed(&mut host.members);
}

#[test]
fn a_member_that_turns_it_off_or_names_a_transport_is_reached_by_udp() {
    for flags in ["--set shared_memory=false", "--transport socket"] {
        let mut host = Host::new([PATIENT, PATIENT, &format!("{PATIENT} {flags}")]);
        host.await_sharing([1, 1, 0]);
        assert_eq!(mappings(&host.members[2], "s "), [0; 0]);
        exchange(&host.members, 200, 1000);
        let third = &host.await_sharing([1, 1, 0])["nodes"][0]["groups"][0]["members"][2];
        assert!(third["path"] == "multicast" && third["shared_memory"] == false, "{third}");
        finish_undisturbed(&mut host.members);
    }
}

#[test]
fn a_killed_member_is_excluded_and_its_memory_is_freed() {
    let mut host = Host::new([PATIENT; 3]);
    host.await_sharing([2; 3]);
    host.members[0].signal(Signal::SIGKILL);
    await_view(&host.members[1..]);
    exchange(&host.members[1..], 10, 10);
    // A dying process may close its UDP port, which ends the view, well before its Unix sockets.
    until("its memory to be unmapped", || host.members[1..].iter().all(|member| mappings(member, "r--s").len() == 1));
    finish(&mut host.members[1..]);
}

#[test]
fn a_stopped_member_holds_up_nobody_and_catches_up() {
    let mut host = Host::new(["--order fifo --set failure_timeout=15s"; 3]);
    host.await_sharing([2; 3]);
    host.members[2].signal(Signal::SIGSTOP);
    exchange(&host.members[..2], 500, 1000);
    host.members[2].signal(Signal::SIGCONT);
    exchange(&host.members, 1, 10);
    finish_undisturbed(&mut host.members);
}

#[test]
fn a_member_that_scribbles_on_its_memory_is_reached_by_udp() {
    let mut host = Host::new([PATIENT; 3]);
    host.await_sharing([2; 3]);
    let scribbler = &host.members[2];
    let memory = File::options().write(true).open(format!("/proc/{}/mem", scribbler.status("Pid"))).unwrap();
    memory.write_all_at(&vec![0xa5; 1 << 20], mappings(scribbler, "rw-s")[0]).unwrap();
    exchange(&host.members, 200, 1000);
    host.members[..2].iter().for_each(|member| member.await_note("has corrupted its shared memory"));
    finish_undisturbed(&mut host.members);
}
