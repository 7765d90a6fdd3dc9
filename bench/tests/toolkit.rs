//! `toolkit`, as its users run it.

use std::process::{Command, Stdio};

use serde_json::Value;

#[test]
#[ignore = "needs user namespaces and ip"]
fn each_scenario_measures_both_sides() {
    for (scenario, name) in [
        ("groups", "idle_cpu_percent"),
        ("gateway", "per_s"),
        ("call", "p50_us"),
        ("pipeline", "per_s"),
        ("listeners", "longest_gap_ms"),
    ] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vcast-bench"));
        command.args(["toolkit", scenario, "--rounds=1", "--seconds=2", "--json"]);
        // On a loaded machine, the members of 200 groups may not run within the default time-outs.
        command.args(["--set=failure_timeout=20s", "--set=slow_timeout=30s"]);
        let output = command.stderr(Stdio::inherit()).output().unwrap();
        assert!(output.status.success(), "{scenario}");
        let result: Value = serde_json::from_slice(&output.stdout).unwrap();
        let figure = result["figures"].as_array().unwrap().iter().find(|figure| figure["name"] == name);
        assert!(figure.is_some_and(|figure| figure["ratio"].as_f64().unwrap() > 0.0), "{scenario}: {result}");
    }
}
