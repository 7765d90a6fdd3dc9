//! Runs the C tests in a process of their own, since they fork and set the log.

use std::process::Command;

fn run(transport: &str) {
    let output =
        Command::new(env!("CARGO_BIN_EXE_vcast-ctest")).env("VCAST_TEST_TRANSPORT", transport).output().unwrap();
    let (tests, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{}\n{tests}{errors}", output.status);
}

#[test]
fn on_the_default_transport() {
    run("auto");
}

#[test]
fn on_plain_sockets() {
    run("socket");
}
