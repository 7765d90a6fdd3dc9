//! Starting `vcast`, and waiting for what it prints.

mod findings;
mod image;
mod member;

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::net::UdpSocket;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::thread;
use std::time::{Duration, Instant};

pub use findings::*;
pub use image::{Image, isolate_mounts, system};
pub use member::{Log, Member};

pub const VCAST: &str = env!("CARGO_BIN_EXE_vcast");
pub const ORDERS: [&str; 4] = ["total", "safe", "causal", "fifo"];
/// With this flag, a process that a busy machine holds up for a second or two is not taken for dead.
pub const TOLERANT: &str = "--set failure_timeout=3s";
const PATIENCE: Duration = Duration::from_secs(60);

/// `vcast` with arguments that are separated by spaces.
pub fn vcast(arguments: &str) -> Command {
    let mut command = Command::new(VCAST);
    command.args(arguments.split_whitespace());
    command
}

/// A number from the environment.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

/// A group name that no other run on this machine has.
pub fn unique_group() -> String {
    format!("test-{:x}", fastrand::u64(..))
}

/// The greeting that a member named ada, with `flags`, sends to a peer.
pub fn first_datagram(group: &str, flags: &str) -> Vec<u8> {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let _member =
        Member::local(group, "ada", &format!("--founders 2 --peers {} {flags}", socket.local_addr().unwrap()));
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut datagram = [0; 2000];
    let len = socket.recv(&mut datagram).unwrap();
    datagram[..len].to_vec()
}

/// Runs a command to its end.
pub fn run(command: &mut Command, input: &[u8]) -> Output {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    thread::scope(|scope| {
        scope.spawn(move || pipe.write_all(input));
        child.wait_with_output().unwrap()
    })
}

/// All that a command printed.
pub fn said(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

/// Asserts that a command failed in good order, and said all of `phrases`.
#[track_caller]
pub fn assert_refused(output: &Output, phrases: &[&str]) {
    let said = said(output);
    assert!(matches!(output.status.code(), Some(1 | 2)), "{}: {said}", output.status);
    phrases.iter().for_each(|phrase| assert!(said.contains(phrase), "no {phrase:?} in: {said}"));
}

/// Whether `done` comes true within `time`.
pub fn within(time: Duration, mut done: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !done() {
        if start.elapsed() > time {
            return false;
        }
        thread::sleep(Duration::from_millis(5));
    }
    true
}

#[track_caller]
pub fn until(what: &str, done: impl FnMut() -> bool) {
    assert!(within(PATIENCE, done), "gave up waiting for {what}");
}

/// Waits until the members are in one view of just themselves.
#[track_caller]
pub fn await_view(members: &[Member]) {
    until("one view of all", || share_a_view(&members.iter().map(Member::log).collect::<Vec<_>>()));
}

pub fn share_a_view(logs: &[impl std::ops::Deref<Target = Log>]) -> bool {
    logs.iter().all(|log| log.view_id().is_some() && log.view_id() == logs[0].view_id() && log.size() == logs.len())
}

/// Has each member send `lines` lines of about `size` bytes, and waits until all have delivered them all.
#[track_caller]
pub fn exchange(members: &[Member], lines: usize, size: usize) {
    for member in members {
        member.feed((0..lines).map(|n| format!("{n:size$}\n")).collect::<String>());
    }
    let marks: Vec<_> = members.iter().map(Member::mark).collect();
    until("all messages at all members", || members.iter().all(|member| member.log().has_marks(&marks)));
}

/// Asserts that each member has had just one view, and then does as [`finish`].
#[track_caller]
pub fn finish_undisturbed(members: &mut [Member]) {
    members.iter().for_each(|member| assert_eq!(member.log().views, 1, "the views of {}", member.name));
    finish(members);
}

/// Has the members leave, and asserts that they do so happily and broke no guarantee.
#[track_caller]
pub fn finish(members: &mut [Member]) {
    members.iter_mut().for_each(Member::end_input);
    members.iter_mut().for_each(|member| assert!(member.wait().success(), "{} failed", member.name));
    assert_guarantees(members);
}

#[track_caller]
pub fn assert_guarantees(members: &[Member]) {
    let outputs = members.iter().map(|member| member.log().output.clone());
    let verdict = check(tempfile::tempdir().unwrap().path(), outputs, "");
    assert!(verdict.status.success(), "{}", said(&verdict));
}

/// Writes the outputs to files in `directory`, and runs `vcast check` on them.
pub fn check(directory: &Path, outputs: impl IntoIterator<Item = impl AsRef<[u8]>>, flags: &str) -> Output {
    let mut command = vcast(&format!("check {flags}"));
    for (index, output) in outputs.into_iter().enumerate() {
        let path = directory.join(format!("{index}.json"));
        fs::write(&path, output).unwrap();
        command.arg(path);
    }
    command.output().unwrap()
}

/// A field of `/proc/PID/status`, without its unit.
pub fn process_status(pid: u32, field: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    value.split_whitespace().next().map(str::to_owned)
}

/// The identifiers in `texts` that start with `prefix`.
pub fn words_with_prefix<'a>(prefix: &str, texts: &[&'a str]) -> BTreeSet<&'a str> {
    let words = texts.iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
    words.filter(|word| word.starts_with(prefix)).collect()
}
