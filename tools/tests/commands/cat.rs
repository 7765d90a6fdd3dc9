//! `vcast cat` on loopback.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::thread;

use serde_json::Value;
use vcast_testnet::{Process, Signal};

use crate::support::*;

/// Long enough that a busy machine excludes nobody.
const PATIENT: &str = "--set failure_timeout=5s";

fn alone(flags: &str) -> Command {
    vcast(&format!("cat {} --founders 1 --name solo {flags}", unique_group()))
}

fn group_of(size: usize, flags: &str) -> (String, Vec<Member>) {
    let group = unique_group();
    let start =
        |n| Member::local(&group, &format!("m{n}"), &format!("--founders {size} --order {} {flags}", ORDERS[n]));
    let members: Vec<_> = (0..size).map(start).collect();
    await_view(&members);
    (group, members)
}

fn oldest(members: &[Member]) -> usize {
    let view = members[0].log().view.clone().unwrap();
    members.iter().position(|member| view["members"][0] == *member.name).unwrap()
}

fn await_exit(process: &mut Process) -> Option<i32> {
    until("an exit", || process.try_wait().unwrap().is_some());
    process.wait().unwrap().code()
}

#[test]
fn members_of_every_order_and_transport_agree() {
    for transport in ["auto", "socket"] {
        let (_, mut members) = group_of(4, &format!("{PATIENT} --transport {transport}"));
        members[0].await_note("on interface lo at 127.0.0.1");
        exchange(&members, 2000, 40);
        finish_undisturbed(&mut members);
    }
}

#[test]
fn several_groups_on_one_host_do_not_mix() {
    let mut groups = [group_of(2, PATIENT).1, group_of(2, PATIENT).1, group_of(2, PATIENT).1];
    groups.iter().for_each(|members| exchange(members, 100, 10));
    for members in &mut groups {
        finish_undisturbed(members);
        members.iter().for_each(|member| assert_eq!(member.log().messages, 202));
    }
}

#[test]
fn lines_wait_for_the_first_view_and_stay_outlasts_the_input() {
    let group = unique_group();
    let mut early = Member::local(&group, "early", &format!("--founders 2 {PATIENT}"));
    let mark = [early.mark()];
    early.end_input();
    early.await_note("waiting for founders");
    let mut stayer = Member::local(&group, "stayer", &format!("--founders 2 --stay {PATIENT}"));
    stayer.end_input();
    assert!(early.wait().success());
    until("the line, and a view of one", || stayer.log().size() == 1);
    assert!(stayer.log().has_marks(&mark));
    stayer.signal(Signal::SIGINT);
    assert!(stayer.wait().success());
    assert_guarantees(&[early, stayer]);
}

#[test]
fn any_bytes_come_out_as_they_went_in() {
    let mut input = b"crlf\r\n\n\0\xff\x1b[2J\n".to_vec();
    input.extend([b'x'; 1 << 20].iter().chain(b"\n"));
    input.extend((0..3 << 20).map(|_| fastrand::u8(..)).chain(*b"no newline"));
    let output = run(&mut alone(""), &input);
    input.push(b'\n');
    assert!(output.status.success() && output.stdout == input, "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn json_holds_any_line_and_no_control_character() {
    let text = "\"é\\\r\u{1b}[2J\u{7f}\u{9b}\u{202e}";
    let output = run(&mut alone("--json"), &[text.as_bytes(), b"\n\xff"].concat());
    let lines: Vec<_> = str::from_utf8(&output.stdout).unwrap().lines().collect();
    assert!(lines.concat().chars().all(|c| c.is_ascii_graphic() || c == 'é'), "{lines:?}");
    let events: Vec<Value> = lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((&events[0]["event"], &events[0]["members"][0]), (&"view".into(), &"solo".into()));
    assert_eq!((&events[1]["from"], &events[1]["text"]), (&"solo".into(), &text.into()));
    assert_eq!((&events[2]["base64"], &events[2]["text"]), (&"/w==".into(), &Value::Null));
}

#[test]
fn a_terminal_is_shown_escapes() {
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut cat = Process::spawn(alone("").stdin(Stdio::piped()).stdout(terminal.slave).stderr(Stdio::null())).unwrap();
    cat.stdin.as_mut().unwrap().write_all(b"\x1b[2J\xc2\x9b\xff\r\n").unwrap();
    let shown = BufReader::new(File::from(terminal.master)).lines().next().unwrap().unwrap();
    assert_eq!(shown, r"solo: \u{1b}[2J\u{9b}\xff\r");
}

#[test]
fn an_overlong_line_is_refused_after_those_before_it() {
    let input = [&b"first\n"[..], &[b'x'; (32 << 10) + 1], b"\nlast\n"].concat();
    let output = run(&mut alone("--stay --set ring_size=64KiB"), &input);
    assert_refused(&output, &["line 2", "32768", "ring_size"]);
    assert_eq!(output.stdout, b"first\n");
    assert_refused(&alone("").stdin(File::open("/dev/zero").unwrap()).output().unwrap(), &["line 1"]);
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let mut cat = alone("--stay --json");
    let mut cat = Process::spawn(cat.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped())).unwrap();
    BufReader::new(cat.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert_eq!(await_exit(&mut cat), Some(0));
    let errors = std::io::read_to_string(cat.stderr.take().unwrap()).unwrap();
    assert!(!errors.contains("error:") && !errors.contains("pipe"), "{errors}");
}

#[test]
fn a_closed_pipe_does_not_hide_lines_that_were_in_doubt() {
    let group = unique_group();
    let mut older = Member::local(&group, "a", &format!("--founders 2 {PATIENT}"));
    let mut cat = vcast(&format!("cat {group} --name b --founders 2 --json --record-sends {PATIENT}"));
    let mut cat = Process::spawn(cat.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null())).unwrap();
    let mut output = BufReader::new(cat.stdout.take().unwrap()).lines();
    let mut await_line = |text: &str| output.by_ref().map(Result::unwrap).find(|line| line.contains(text)).unwrap();
    await_line("view");
    older.signal(Signal::SIGSTOP);
    cat.stdin.as_mut().unwrap().write_all(b"unheard\n").unwrap();
    await_line("unheard");
    older.signal(Signal::SIGKILL);
    older.wait();
    await_line("blocked");
    // A new group with a quorum takes precedence, which ends the life in which the line was sent.
    cat.signal(Signal::SIGSTOP).unwrap();
    let rival = Member::local(&group, "c", "--founders 1");
    until("the rival's founding", || rival.log().size() == 1);
    cat.signal(Signal::SIGCONT).unwrap();
    let exclusion = await_line("excluded");
    assert!(exclusion.contains(r#""in_doubt":1"#), "{exclusion}");
    drop(output);
    assert_eq!(await_exit(&mut cat), Some(1));
}

#[test]
fn a_full_disk_is_an_error() {
    let output = alone("--json").stdout(File::create("/dev/full").unwrap()).output().unwrap();
    assert_refused(&output, &["cannot write to standard output"]);
}

#[test]
fn a_signal_is_heard_while_output_is_blocked() {
    let mut cat = Process::spawn(alone("").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null())).unwrap();
    let mut input = cat.stdin.take().unwrap();
    let feeder = thread::spawn(move || input.write_all(&[&[b'x'; 1 << 20][..], b"\n"].concat()).map(|()| input));
    // The write that has begun is far larger than the pipe.
    cat.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let _open = feeder.join().unwrap();
    cat.signal(Signal::SIGTERM).unwrap();
    assert_eq!(await_exit(&mut cat), Some(0));
}

#[test]
fn a_signal_leaves_gracefully() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        // The younger of two has no quorum unless the older takes its leave.
        let (_, mut members) = group_of(2, PATIENT);
        let leaver = oldest(&members);
        members[leaver].signal(signal);
        assert!(members[leaver].wait().success());
        until("a view of one", || members[1 - leaver].log().size() == 1);
        finish(&mut members);
    }
}

#[test]
fn lines_that_no_group_confirmed_are_a_failure() {
    let mut member = Member::local(&unique_group(), "a", "--founders 2");
    member.feed("one\ntwo\n");
    until("the lines to be read", || member.log().output.ends_with(b"two\"}\n"));
    member.signal(Signal::SIGTERM);
    assert_eq!(member.wait().code(), Some(1));
    member.await_note("lines 1 to 2 are in doubt");
}

#[test]
fn a_paused_member_is_excluded_and_rejoins() {
    let (_, mut members) = group_of(3, "--set failure_timeout=1500ms");
    exchange(&members, 100, 10);
    members[2].signal(Signal::SIGSTOP);
    await_view(&members[..2]);
    members[2].signal(Signal::SIGCONT);
    until("the exclusion", || members[2].log().exclusions == 1);
    await_view(&members);
    exchange(&members, 100, 10);
    assert_guarantees(&members);
}

#[test]
fn a_killed_token_holder_is_replaced_and_comes_back() {
    let (group, mut members) = group_of(3, PATIENT);
    let mut killed = members.remove(oldest(&members));
    members.iter().chain([&killed]).for_each(|member| member.feed("line\n".repeat(5000)));
    killed.signal(Signal::SIGKILL);
    killed.wait();
    await_view(&members);
    members.push(Member::local(&group, &killed.name, &format!("--founders 3 {PATIENT}")));
    await_view(&members);
    exchange(&members, 100, 10);
    finish(&mut members);
    members.push(killed);
    assert_guarantees(&members);
}

#[test]
fn a_minority_is_blocked_unless_it_is_available() {
    for (flag, size) in [("", 0), ("--available", 1)] {
        let (_, mut members) = group_of(2, &format!("{PATIENT} {flag}"));
        drop(members.remove(oldest(&members)));
        until("the survivor to notice", || members[0].log().size() == size);
    }
}

#[test]
fn flags_override_the_config_file() {
    let directory = tempfile::tempdir().unwrap();
    let config = directory.path().join("vcast.toml");
    fs::write(&config, "name = 'other'\ntransport = 'socket'\nkey_file = 'missing'\nmulticast = false\n").unwrap();
    let said = said(&run(alone("--insecure --config").arg(config), b""));
    assert!(said.contains("solo is joining") && said.contains("by unicast, with transport socket"), "{said}");
}

#[test]
fn a_listener_prints_the_traffic_from_outside_and_follows_a_restarted_group() {
    let group = unique_group();
    let mut listener = Member::local(&group, "watcher", "--listen");
    listener.end_input();
    listener.await_note("watcher is listening to");
    for _ in 0..2 {
        let mut member = Member::local(&group, "app", &format!("--founders 1 {PATIENT}"));
        until("the listener follows the member", || {
            let (member, listener) = (member.log(), listener.log());
            member.view_id().is_some() && member.view_id() == listener.view_id()
        });
        let marks = [member.mark()];
        until("the listener prints the line", || listener.log().has_marks(&marks));
        member.end_input();
        assert!(member.wait().success());
        assert_eq!(member.log().views, 1, "the listener was in no view");
    }
    listener.signal(Signal::SIGTERM);
    assert!(listener.wait().success());
}
