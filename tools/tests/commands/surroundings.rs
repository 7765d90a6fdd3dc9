//! Trouble in a member's own machine, which must cost it nothing.

use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use vcast_testnet::Process;

use crate::support::*;

const TIMEOUT: Duration = Duration::from_millis(1500);
const FLAGS: &str = "--founders 2 --set failure_timeout=1500ms";

/// Puts the wall clock an hour ahead in even seconds of uptime, and an hour behind in odd ones.
const STEPPING_CLOCK: &str = r#"
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
  struct timespec uptime;
  int result = syscall(SYS_clock_gettime, clock, time);
  if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) {
    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &uptime);
    time->tv_sec += uptime.tv_sec % 2 ? -3600 : 3600;
  }
  return result;
}
"#;

#[test]
fn steps_of_the_wall_clock_time_nobody_out() {
    let directory = tempfile::tempdir().unwrap();
    let library = directory.path().join("clock.so");
    let built =
        run(Command::new("cc").args(["-shared", "-fPIC", "-xc", "-", "-o"]).arg(&library), STEPPING_CLOCK.as_bytes());
    assert!(built.status.success(), "{}", said(&built));

    let (group, mut command) = (unique_group(), Command::new(VCAST));
    command.env("LD_PRELOAD", &library);
    let mut members = [Member::local(&group, "a", FLAGS), Member::start(command, &group, "b", FLAGS)];
    exchange(&members, 10, 10);
    let maps = fs::read_to_string(format!("/proc/{}/maps", members[1].status("Pid"))).unwrap();
    assert!(maps.contains("clock.so"));
    thread::sleep(2 * TIMEOUT);
    exchange(&members, 10, 10);
    finish_undisturbed(&mut members);
}

#[test]
fn a_full_pipe_does_not_stop_the_engine() {
    let (group, (_unread, pipe)) = (unique_group(), std::io::pipe().unwrap());
    let mut blocked = vcast(&format!("cat {group} --name b {FLAGS}"));
    let _blocked =
        Process::spawn(blocked.stdin(Stdio::piped()).stdout(pipe.try_clone().unwrap()).stderr(pipe)).unwrap();
    // A safe message is delivered only once the other member's engine has acknowledged it.
    let sender = [Member::local(&group, "a", &format!("{FLAGS} --order safe"))];
    exchange(&sender, 300, 1000);
    thread::sleep(2 * TIMEOUT);
    exchange(&sender, 10, 10);
    let log = sender[0].log();
    assert_eq!((log.views, log.size()), (1, 2));
}
