//! Who can reach a group on loopback when no key is given.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use crate::support::*;

#[test]
fn one_users_processes_meet_whatever_their_environment() {
    let (group, mut bare, mut homeless) = (unique_group(), vcast(""), vcast(""));
    bare.env_clear();
    for variable in ["HOME", "XDG_RUNTIME_DIR", "TMPDIR"] {
        homeless.env(variable, "/nonexistent");
    }
    let mut members = [(vcast(""), "a"), (bare, "b"), (homeless, "c")]
        .map(|(command, name)| Member::start(command, &group, name, &format!("--founders 3 {TOLERANT}")));
    exchange(&members, 10, 10);
    finish(&mut members);
}

#[test]
fn the_default_is_sealed_and_insecure_is_open() {
    for (flags, open) in [("", false), ("--insecure", true)] {
        let group = unique_group();
        assert_eq!(String::from_utf8_lossy(&first_datagram(&group, flags)).contains(&group), open);
    }
}

#[test]
fn a_process_without_the_users_key_stays_out_and_does_not_disturb() {
    let group = unique_group();
    let mut members = ["a", "b"].map(|name| Member::local(&group, name, &format!("--founders 2 {TOLERANT}")));
    await_view(&members);
    let stranger = [Member::local(&group, "stranger", "--founders 1 --insecure")];
    exchange(&stranger, 10, 10);
    exchange(&members, 10, 10);
    assert_eq!(stranger[0].log().size(), 1);
    finish_undisturbed(&mut members);
    assert!(members.iter().all(|member| !member.log().errors.contains("key")));
}

#[test]
#[ignore = "needs root, to run as other users"]
fn two_users_have_a_group_of_one_name_each_until_they_choose_insecure() {
    if !nix::unistd::geteuid().is_root() {
        return eprintln!("skipped: only root can run as other users");
    }
    // The processes get a copy of the program that they can reach, and a /dev/shm of their own.
    let directory = tempfile::tempdir().unwrap();
    let (program, shm) = (directory.path().join("vcast"), directory.path().join("shm"));
    fs::set_permissions(&directory, fs::Permissions::from_mode(0o755)).unwrap();
    assert!(Command::new("cp").arg(VCAST).arg(&program).status().unwrap().success());
    fs::create_dir(&shm).unwrap();
    fs::set_permissions(&shm, fs::Permissions::from_mode(0o1777)).unwrap();
    let as_user = |user: u32| {
        let mut command = Command::new("unshare");
        let script =
            format!(r#"mount --bind "$0" /dev/shm && exec setpriv --reuid {user} --regid {user} --clear-groups "$@""#);
        command.args(["--mount", "sh", "-c", &script]).arg(&shm).arg(&program).env_remove(COUNTERS);
        command
    };
    // The second user takes the name that the first one's key would have.
    let (first, second, group) = (60_001, 60_002, unique_group());
    let mut planting = Command::new(&program);
    assert!(
        planting.uid(second).arg("keygen").arg(shm.join(format!("vcast-key-{first}.0"))).status().unwrap().success()
    );

    let flags = &format!("--founders 2 {TOLERANT}");
    let pair = |user| ["a", "b"].map(|name| Member::start(as_user(user), &group, name, flags));
    let mut pairs = [first, second].map(pair);
    for pair in &pairs {
        exchange(pair, 10, 10);
    }
    thread::sleep(Duration::from_secs(1));
    for pair in &mut pairs {
        finish_undisturbed(pair);
        assert!(pair.iter().all(|member| member.log().messages == 22 && !member.log().errors.contains("key")));
    }

    let open = |(user, name)| Member::start(as_user(user), &group, name, &format!("{flags} --insecure"));
    let mut mixed = [(first, "a"), (second, "b")].map(open);
    exchange(&mixed, 10, 10);
    finish(&mut mixed);
}
