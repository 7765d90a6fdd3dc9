//! Giving one test a process in which its threads may move between hosts.

use std::process::Command;
use std::{env, thread};

use crate::device::Device;
use crate::namespace::isolate;

const INSIDE: &str = "VCAST_TESTNET_SANDBOX";

/// Runs the calling `#[test]` again, alone, in a process that is root of its own namespaces, and
/// calls `body` only there. That lets it use [`Network::on`](crate::Network::on).
///
/// # Panics
/// If the test fails there.
pub fn sandboxed(body: impl FnOnce()) {
    // Only the real root can hand out NICs, and it may move between hosts already.
    if env::var_os(INSIDE).is_some() || Device::chosen().is_ok_and(|device| device == Device::Virtio) {
        return body();
    }
    // The test harness names each test's thread after it.
    let thread = thread::current();
    let test = thread.name().expect("`sandboxed` is called on a test's own thread");
    let mut command = Command::new(env::current_exe().expect("the test binary has a path"));
    command.args([test, "--exact", "--include-ignored", "--nocapture"]).env(INSIDE, "1");
    let output = isolate(&mut command).output().expect("user namespaces are allowed");
    let report = String::from_utf8_lossy(&output.stdout);
    eprint!("{report}{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "the test failed in its sandbox");
    assert!(report.contains("running 1 test"), "no test is named {test}");
}
