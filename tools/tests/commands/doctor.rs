//! `doctor` on this host. The checks of a path are among those on test hosts.

use std::fs;

use crate::support::*;

#[test]
fn every_check_is_made_and_every_complaint_has_a_fix() {
    let output = vcast("doctor --json --set socket_buffer=32KiB --set busy_poll=true").output().unwrap();
    assert!(output.status.success(), "{}", said(&output));
    let found = json_lines(&output);
    for topic in [
        "interface",
        "key",
        "shared-memory",
        "io_uring",
        "port",
        "multicast",
        "gso",
        "gro",
        "socket-buffer",
        "af_xdp",
        "memlock",
        "cpu",
    ] {
        assert!(found.iter().any(|finding| finding["topic"] == topic), "{topic}");
    }
    assert!(found.iter().all(|finding| finding["level"] == "ok" || finding["fix"].is_string()), "{}", said(&output));
    assert!(has_finding(&found.into(), "warn cpu: busy_poll is set without pin"));
}

#[test]
fn it_fails_where_a_node_would_not_start() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("bad.toml"), "ringsize = 1").unwrap();
    let taken = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    for (flags, phrase) in [
        ("--config bad.toml", "did you mean ring_size"),
        ("--interface nonesuch0", "choose one of"),
        ("--key-file absent.key", "absent.key"),
        ("--set pin=99999", "no core 99999"),
        (&format!("--port {}", taken.local_addr().unwrap().port()), "cannot listen"),
    ] {
        assert_refused(&vcast(&format!("doctor {flags}")).current_dir(&directory).output().unwrap(), &["FAIL", phrase]);
    }
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
}
