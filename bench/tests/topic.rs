//! `topic`, as its users run it.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

fn table(flags: &str) -> Value {
    let plot = tempfile::NamedTempFile::new().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_vcast-bench"));
    command.args(["topic", "--json", "--plot"]).arg(plot.path()).args(flags.split(' '));
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "{flags}");
    assert!(std::fs::read_to_string(plot.path()).unwrap().starts_with("<svg"));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn the_simulated_experiments_run() {
    assert_eq!(table("scale --subscribers 5,20 --messages 50")["delivered_percent"], json!([100.0, 100.0]));
    let trials = table("bimodal --subscribers 3 --trials 10");
    assert_eq!([&trials["trials_after_gossip"][1], &trials["trials_after_gossip"][2]], [0.0, 0.0]);
    assert_eq!(table("distant --round-trip 500 --rate 20")["delivered_percent"], json!([100.0]));
    assert_eq!(table("thin --queue 128KiB --subscribers 1")["replayed_percent"], json!([100.0]));
}

#[test]
#[ignore = "needs user namespaces and ip"]
fn the_experiments_on_hosts_run() {
    let stable = table("stable --subscribers 4 --asleep 50 --rate 1000 --seconds 1");
    assert_eq!(stable["healthy_missed"], json!([0.0]));
    assert!(table("idle --topics 30 --settle 0.1 --seconds 1")["sent_per_s"][0].as_f64().unwrap() > 0.0);
    assert!(
        table("speed --sizes 64 --subscribers 1 --rounds 1 --seconds 1")["flooded_ratio"][0].as_f64().unwrap() > 0.0
    );
}
