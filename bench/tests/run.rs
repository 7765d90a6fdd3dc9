//! The command, as its users run it.

use std::process::{Command, Output};

use serde_json::Value;

fn bench<'a>(args: impl IntoIterator<Item = &'a str>) -> Output {
    Command::new(env!("CARGO_BIN_EXE_vcast-bench")).args(args).output().unwrap()
}

fn json(output: &Output) -> Value {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn verifies(flags: &str) {
    eprintln!("{flags}");
    let result = json(&bench("run --json --seconds 0.5".split(' ').chain(flags.split(' '))));
    assert_eq!(result["verified"], true);
    assert!(result["msgs_per_s"].as_f64().unwrap() > 0.0);
    assert!(result["rss_bytes"].as_u64().unwrap() > 0);
    let timed = flags.contains("--ping") || flags.contains("--rate");
    assert_eq!(result["p999_us"].is_number(), timed);
}

#[test]
#[ignore = "needs user namespaces, ip, ethtool, nft and tc"]
fn raw_verifies() {
    [
        "--system raw",
        "--system raw --transport socket --ping --size 0",
        "--system raw --transport uring --rate 100 --size 100KiB --unicast",
        "--system raw --transport uring --network wire --loss 1 --slow-link 1gbit",
    ]
    .into_iter()
    .for_each(verifies);
}

#[test]
#[ignore = "needs user namespaces, ip, ethtool and nft"]
fn vcast_verifies() {
    [
        "--order total",
        "--mode inline --size 0 --order fifo",
        "--mode inline --size 1MiB --order safe --transport socket",
        "--mode inline --ping",
        "--api c --size 100",
        "--api c --mode inline --rate 1000",
        "--rate 1000 --order causal --unicast",
        "--network wire --loss 10 --encrypt --socket-buffer 208KiB",
    ]
    .into_iter()
    .for_each(verifies);
}

#[test]
#[ignore = "needs root, ip and ethtool"]
fn xdp_verifies() {
    [
        "--transport xdp --system raw --ping",
        "--transport xdp --network wire",
        "--transport xdp --mode inline --unicast",
    ]
    .into_iter()
    .for_each(verifies);
}

#[test]
#[ignore = "needs user namespaces and ip"]
fn ratio_compares_with_the_first_set() {
    let common = "--common=--system raw --transport socket --seconds 0.2";
    let result = json(&bench(["ratio", "--json", "--rounds=1", common, "--size 64", "--size 1MiB"]));
    assert_eq!(result["sets"][0]["msgs_per_s_ratio"], 1.0);
    assert!(result["sets"][1]["msgs_per_s_ratio"].as_f64().unwrap() < 1.0);
}

#[test]
fn what_cannot_be_measured_is_refused() {
    for (flags, remedy) in [
        ("--system aeron", "--system vcast or raw"),
        ("--api c --system raw", "--system vcast"),
        ("--transport pigeon", "auto, uring"),
        ("--members 2 --senders 3", "--members"),
        ("--members 1 --ping", "--members 2"),
        ("--seconds NaN", "--seconds"),
        ("--loss 100", "--loss"),
        ("--slow-link fast", "mbit"),
        ("--system raw --encrypt", "--encrypt"),
    ] {
        let output = bench(["run"].into_iter().chain(flags.split(' ')));
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && message.contains(remedy), "{flags}: {message}");
    }
}
