//! `pause`, `bystander` and `transfer`, as their users run them.

use std::process::{Command, Stdio};

use serde_json::Value;

/// A busy machine must not change the view.
const TOLERANT: &str = "--set=failure_timeout=3s";

fn verified(flags: &str) -> Value {
    let mut command = Command::new(env!("CARGO_BIN_EXE_vcast-bench"));
    let output = command.args(flags.split(' ')).args([TOLERANT, "--json"]).stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "{flags}");
    let result: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(result["verified"], true);
    result
}

#[test]
#[ignore = "needs user namespaces, ip and nft"]
fn survivors_agree_after_each_event() {
    for event in ["kill", "silence --rate 1000", "join --mode inline", "leave"] {
        let result = verified(&format!("pause --rounds 1 --seconds 2 --event {event}"));
        assert!(result["pause_ms"]["worst"].as_f64().unwrap() > 0.0);
    }
}

#[test]
#[ignore = "needs user namespaces and ip"]
fn clients_outlive_the_token_holder() {
    let result = verified("pause --rounds 1 --quiet 0.1 --seconds 2 --event kill --unicast --clients 3 --rate 1000");
    assert!(result["client_pause_ms"]["worst"].as_f64().unwrap() > 0.0);
}

#[test]
#[ignore = "needs user namespaces and ip"]
fn a_paused_bystander_stays_in_the_view() {
    let result = verified("bystander --rate 1000 --rounds 1 --seconds 0.1");
    assert!(result["paused"]["p99_us"].as_f64().unwrap() > 0.0);
}

#[test]
#[ignore = "needs user namespaces and ip"]
fn state_arrives_whole_under_load() {
    let result = verified("transfer --state 33MB --loading 0.2 --seconds 0.2");
    assert_eq!(result["state_bytes"], 33_000_000);
    assert!(result["joiner_rss_bytes"].as_u64().unwrap() > 0);
}
