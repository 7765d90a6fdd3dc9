//! `vcast demo`.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use vcast_testnet::{Process, Signal};

use crate::support::*;

#[test]
fn the_demo_recovers_and_agrees() {
    let output = run(&mut vcast("demo"), b"");
    let said = said(&output);
    assert!(output.status.success(), "{said}");
    assert!(
        ["kill -9", "paused for", "starts again", "ok:", "history is back"].iter().all(|phrase| said.contains(phrase)),
        "{said}"
    );
}

/// The processes of a process group that have not exited.
fn living(group: u32) -> usize {
    let pids = std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let members = pids.filter(|&pid| process_status(pid, "NSpgid") == Some(group.to_string()));
    members.filter(|&pid| process_status(pid, "State").is_some_and(|state| state != "Z")).count()
}

#[test]
fn an_interrupted_demo_leaves_no_process() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let mut demo = vcast("demo");
        let mut demo = Process::spawn(demo.process_group(0).stdout(Stdio::piped()).stderr(Stdio::null())).unwrap();
        let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines();
        lines.find(|line| line.as_ref().unwrap().contains("View")).unwrap().unwrap();
        assert!(living(demo.id()) > 1);
        demo.signal(signal).unwrap();
        assert!(!demo.wait().unwrap().success());
        until("the members to end", || living(demo.id()) == 0);
    }
}
