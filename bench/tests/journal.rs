//! The benchmarks of journals and replicated services, as their users run them.

use std::process::{Command, Output};

use serde_json::Value;

/// A busy machine must not change the view.
const TOLERANT: &str = "--set failure_timeout=2s";

/// Runs a command line, and checks that it leaves no journal behind.
fn bench(line: &str) -> Output {
    eprintln!("{line}");
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_vcast-bench"));
    command
        .env("VCAST_BENCH_PEERS", "/nowhere")
        .args(line.split(' '))
        .arg("--json")
        .arg("--directory")
        .arg(directory.path());
    let output = command.output().unwrap();
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
    output
}

fn verified(line: &str) -> Value {
    let output = bench(line);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let result: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(result["verified"], true);
    result
}

fn figure(result: &Value, name: &str) -> f64 {
    result[name].as_f64().unwrap_or_else(|| panic!("there is no {name} in {result}"))
}

#[test]
#[ignore = "needs user namespaces and ip"]
fn a_journaled_group_verifies_and_waits_for_slow_syncs() {
    assert!(
        figure(&verified(&format!("run --journal memory --api c --seconds 0.5 {TOLERANT}")), "payload_bytes") > 0.0
    );
    let result = verified(&format!("run --journal disk --sync-time 20ms --rate 100 --seconds 0.5 {TOLERANT}"));
    assert!(figure(&result, "p50_us") >= 20_000.0, "{result}");
    assert!(figure(&result, "disk_bytes") > figure(&result, "payload_bytes"), "{result}");
}

#[test]
#[ignore = "needs user namespaces and ip"]
fn a_journal_is_replayed_and_its_group_restarted() {
    let result = verified(&format!("restart --history 1MB --rate 10000 {TOLERANT}"));
    assert!(figure(&result, "payload_bytes") >= 1e6, "{result}");
    for name in ["listener_per_s", "offline_per_s", "restart_ms"] {
        assert!(figure(&result, name) > 0.0, "{result}");
    }
}

#[test]
#[ignore = "needs user namespaces and ip"]
fn a_follower_with_a_stalled_disk_catches_up() {
    verified(&format!("pause --journal disk --event stall-disk --rounds 1 --rate 1000 {TOLERANT}"));
}

#[test]
#[ignore = "needs user namespaces and ip"]
fn every_kind_of_client_checks_its_replies() {
    for flags in [
        "--journal disk --clients 5",
        "--requests queries --mode inline",
        "--rate 1000 --open 1",
        "--api c --clients 3",
        "--requests calls",
        "--requests calls --api c --size 1KiB --open 10",
    ] {
        let result = verified(&format!("service --warm-up 0 --seconds 1.5 {flags}"));
        // On a loaded machine every reply may come after the end, where it is timed but not counted.
        assert!(result["per_s"].is_number(), "{result}");
        for name in ["p50_us", "p99_us", "longest_gap_ms"] {
            assert!(figure(&result, name) > 0.0, "{result}");
        }
    }
}

#[test]
#[ignore = "needs user namespaces and ip"]
fn no_command_is_lost_or_doubled_when_the_leader_is_killed() {
    verified("service --journal disk --event kill-leader --rate 1000 --warm-up 0 --seconds 3");
}

#[test]
fn what_cannot_be_measured_is_refused() {
    for (line, remedy) in [
        ("run --journal disk --system raw", "vcast or aeron-cluster"),
        ("run --sync-time 1ms", "--journal disk"),
        ("run --network host --system raw", "vcast and aeron"),
        ("pause --event pause-follower", "--journal"),
        ("service --system aeron-cluster", "bench/peers/install"),
        ("service --system jgroups", "vcast or aeron-cluster"),
        ("service --size 4", "--size"),
        ("service --clients 10 --rate 5", "--rate"),
        ("service --event stall-disk", "--journal disk"),
    ] {
        let output = bench(line);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && message.contains(remedy), "{line}: {message}");
    }
}
