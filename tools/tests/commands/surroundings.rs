//! Trouble in a member's own machine, which must cost it nothing.

use std::path::{Path, PathBuf};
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

/// Lets a process start only as many threads as `THREADS` says. A resource limit would not bind root.
const FEW_THREADS: &str = r#"
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *), void *argument) {
  static _Atomic int started;
  __typeof__(pthread_create) *create = dlsym(RTLD_NEXT, "pthread_create");
  return started++ < atoi(getenv("THREADS")) ? create(thread, attributes, start, argument) : EAGAIN;
}
"#;

/// Compiles C `source` into a library for `LD_PRELOAD`.
fn preloadable(directory: &Path, source: &str) -> PathBuf {
    let library = directory.join("preload.so");
    let built = run(Command::new("cc").args(["-shared", "-fPIC", "-xc", "-", "-o"]).arg(&library), source.as_bytes());
    assert!(built.status.success(), "{}", said(&built));
    library
}

#[test]
fn steps_of_the_wall_clock_time_nobody_out() {
    let directory = tempfile::tempdir().unwrap();
    let library = preloadable(directory.path(), STEPPING_CLOCK);

    let (group, mut command) = (unique_group(), Command::new(VCAST));
    command.env("LD_PRELOAD", &library);
    let mut members = [Member::local(&group, "a", FLAGS), Member::start(command, &group, "b", FLAGS)];
    exchange(&members, 10, 10);
    let maps = fs::read_to_string(format!("/proc/{}/maps", members[1].status("Pid"))).unwrap();
    assert!(maps.contains("preload.so"));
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

#[test]
fn a_report_that_cannot_be_written_is_a_failure() {
    let directory = tempfile::tempdir().unwrap();
    let view = r#"{"event": "view", "lineage": "1", "number": 1, "members": ["a"]}"#;
    fs::write(directory.path().join("a.json"), view).unwrap();
    for arguments in ["doctor", "doctor --json", "check a.json", "completions bash", "--help"] {
        let full = fs::File::options().write(true).open("/dev/full").unwrap();
        assert_refused(&vcast(arguments).current_dir(&directory).stdout(full).output().unwrap(), &["No space left"]);
    }
}

#[test]
fn a_thread_that_cannot_start_is_an_error_and_no_panic() {
    let directory = tempfile::tempdir().unwrap();
    let library = preloadable(directory.path(), FEW_THREADS);
    let cat = |threads: u32| {
        let mut command = vcast(&format!("cat {} --founders 1", unique_group()));
        run(command.env("LD_PRELOAD", &library).env("THREADS", threads.to_string()), b"")
    };
    let failures: Vec<_> = (0..16).map(cat).take_while(|output| !output.status.success()).collect();
    assert!((2..16).contains(&failures.len()));
    for output in &failures {
        assert_refused(output, &["check the process's limits"]);
    }
}
