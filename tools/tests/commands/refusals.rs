//! Bad arguments, settings and keys.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn each_refusal_names_its_cause() {
    for (flags, phrases) in [
        ("", &["--founders"][..]),
        ("--founders 0", &["0 founders", "from 1 to"]),
        ("--founders 1 --order best", &["best", "causal"]),
        ("--founders 1 --interface nowhere0", &["nowhere0", "lo"]),
        ("--founders 1 --transport pigeon", &["pigeon", "uring"]),
        ("--founders 1 --transport xdp", &["xdp", "Ethernet"]),
        ("--founders 1 --port 70000", &["port", "70000"]),
        ("--founders 1 --advertise nonsense", &["advertise", "nonsense"]),
        ("--founders 1 --peers 127.0.0.1:x", &["peers"]),
        ("--founders 1 --set ringsize=1MiB", &["did you mean ring_size"]),
        ("--founders 1 --set ring_size", &["KEY=VALUE"]),
        ("--founders 1 --key-file /no/such.key", &["such.key", "vcast keygen"]),
        ("--founders 1 --key-file a.key --insecure", &["--key-file", "--insecure"]),
        ("--founders 1 --config /no/such.toml", &["such.toml"]),
    ] {
        assert_refused(&run(&mut vcast(&format!("cat {} {flags}", unique_group())), b""), phrases);
    }
}

#[test]
fn a_bad_config_names_its_line() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "name = 'a'\n\nring_size = 'large'\n").unwrap();
    let output = run(vcast(&format!("cat {} --founders 1 --config", unique_group())).arg(file.path()), b"");
    assert_refused(&output, &["line 3", "ring_size"]);
}

#[test]
fn a_joiner_that_cannot_fit_in_is_told_why() {
    let group = unique_group();
    let mut members = [Member::local(&group, "a", "--founders 1")];
    await_view(&members);
    for (flags, phrase) in [("--name a", "\"a\" is in use"), ("--set ring_size=64KiB", "ring_size")] {
        assert_refused(&run(&mut vcast(&format!("cat {group} --founders 2 {flags}")), b"line\n"), &[phrase]);
    }
    finish_undisturbed(&mut members);
}

#[test]
fn keygen_writes_a_private_key_and_never_overwrites() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("cluster.key");
    let made = run(vcast("keygen").arg(&path), b"");
    let key = fs::read_to_string(&path).unwrap();
    assert!(made.status.success() && !said(&made).contains(key.trim()));
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert_refused(&run(vcast("keygen").arg(&path), b""), &["already exists"]);
    assert_eq!(fs::read_to_string(&path).unwrap(), key);
    let sealed = run(vcast(&format!("cat {} --founders 1 --key-file", unique_group())).arg(&path), b"hello\n");
    assert_eq!(sealed.stdout, b"hello\n");
}
