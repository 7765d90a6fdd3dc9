//! The command, as its users run it.

use std::process::{Command, Output};

use serde_json::Value;
use vcast_testnet::{Network, Process, Profile, sandboxed};

/// A busy machine must not change the view.
const TOLERANT: &str = "--set failure_timeout=2s";

fn bench<'a>(args: impl IntoIterator<Item = &'a str>) -> Output {
    Command::new(env!("CARGO_BIN_EXE_vcast-bench")).env("VCAST_BENCH_PEERS", "/nowhere").args(args).output().unwrap()
}

fn json(output: &Output) -> Value {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn verifies(flags: &str) {
    eprintln!("{flags}");
    let run = |seconds| json(&bench(["run", "--json", "--seconds", seconds].into_iter().chain(flags.split(' '))));
    // On a busy machine, a member's last turn of the warm-up can outlast a short measurement.
    let has_rate = |result: &Value| result["msgs_per_s"].as_f64().unwrap() > 0.0;
    let result = ["0.5", "10"].into_iter().map(run).find(has_rate).expect("nothing was delivered in time");
    assert_eq!(result["verified"], true);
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
        "--size 64KiB --mixed --first-sender 1",
        "--mode inline --size 0 --order fifo",
        "--mode inline --size 1MiB --order safe --transport socket",
        "--mode inline --ping",
        "--ping --first-sender 1",
        "--network host",
        "--api c --size 100 --mixed",
        "--api c --send copies",
        "--send copies --receive singly --size 100 --mixed",
        "--api c --mode inline --rate 1000",
        "--rate 1000 --burst 10 --order causal --unicast",
        "--network wire --loss 10 --encrypt --socket-buffer 208KiB",
    ]
    .into_iter()
    .for_each(|flags| verifies(&format!("{flags} {TOLERANT}")));
}

#[test]
#[ignore = "needs root, ip and ethtool"]
fn xdp_verifies() {
    [
        "--transport xdp --system raw --ping",
        &format!("--transport xdp --network wire {TOLERANT}"),
        &format!("--transport xdp --mode inline --unicast {TOLERANT}"),
    ]
    .into_iter()
    .for_each(verifies);
}

#[test]
#[ignore = "needs user namespaces, ip, ethtool and tc"]
fn a_slow_link_causes_no_exclusion_and_no_storm_of_repairs() {
    let result = json(&bench("run --json --seconds 2 --network wire --slow-link 100mbit".split(' ')));
    assert_eq!(result["verified"], true);
    assert!(result["repair_percent"].as_f64().unwrap() < 30.0, "{result}");
}

#[test]
#[ignore = "needs user namespaces, /dev/net/tun, ip and tc"]
fn a_delay_lengthens_the_round_trip() {
    let result = json(&bench(format!("run --json --seconds 1 --ping --delay 5ms --jitter 1ms {TOLERANT}").split(' ')));
    assert!(result["p50_us"].as_f64().unwrap() >= 10_000.0, "{result}");
}

#[test]
#[ignore = "needs user namespaces, ip, ethtool and tc"]
fn a_tcp_flow_shares_the_slow_link() {
    let flags = format!("run --json --seconds 2 --network wire --senders 1 --slow-link 100mbit --tcp reno {TOLERANT}");
    let result = json(&bench(flags.split(' ')));
    let [own, tcp, share] =
        ["bytes_per_s", "tcp_bytes_per_s", "share_percent"].map(|key| result[key].as_f64().unwrap());
    assert!(own > 0.0 && tcp > 0.0, "{result}");
    assert!((share - 100.0 * own / (own + tcp)).abs() < 0.1, "{result}");
}

#[test]
#[ignore = "needs user namespaces and ip"]
fn compare_plots_and_resumes() {
    let out = tempfile::tempdir().unwrap();
    let read = |name: &str| std::fs::read_to_string(out.path().join(name)).unwrap();
    let compare = |more: &[&str]| {
        let common = "--common=--system raw --transport socket --seconds 1";
        let flags =
            ["compare", "--json", "--rounds=1", common, "--by=size=64,1MiB", "--out", out.path().to_str().unwrap()];
        bench(flags.iter().chain(more).copied())
    };
    let first = json(&compare(&["three: --members 3"]));
    assert_eq!(first["groups"][1]["flags"], "--size 1MiB");
    assert_eq!(first["groups"][1]["sets"][0]["ratio"]["median"], 1.0);
    assert!(read("throughput-by-size.svg").contains("three"));

    assert!(String::from_utf8_lossy(&compare(&["three: --members 3"]).stderr).contains("--resume"));
    let failed = compare(&["--resume", "three: --members 3", "--system vcast --set nonsense=1"]);
    assert!(!failed.status.success());
    let second: Value = serde_json::from_str(&read("results.json")).unwrap();
    assert_eq!(second["groups"][0]["sets"][0]["rss_bytes"], first["groups"][0]["sets"][0]["rss_bytes"]);
    assert!(second["groups"][0]["sets"][1]["failures"][0].is_string());
    assert_eq!(read("runs.jsonl").lines().count(), 4);
}

#[test]
#[ignore = "needs user namespaces and ip"]
fn sweep_ranks_its_cells() {
    let common = "--common=--seconds 1 --transport socket";
    let output = bench(["sweep", "--json", "--rounds=1", common, "--only=offload --members 2 --senders 1"]);
    assert!(json(&output)["groups"][0]["sets"][1]["ratio"]["median"].as_f64().unwrap() > 0.0);
    assert!(String::from_utf8_lossy(&output.stderr).contains("%  --network offload --members 2 --senders 1"));
}

#[test]
#[ignore = "needs user namespaces, ip and nsenter"]
fn members_run_on_the_machines_named() {
    sandboxed(|| {
        let network = Network::new(3, Profile::Offload).unwrap();
        let hold = |host| Process::spawn(network.command(host, "sleep").arg("600")).unwrap();
        let holders = [0, 1, 2].map(hold);
        let machines = [0, 1, 2].map(|host| {
            let (address, id) = (network.ipv4(host), holders[host].id());
            format!("--machine={address}=nsenter --net --target {id} '{}'", env!("CARGO_BIN_EXE_vcast-bench"))
        });
        let sealed = format!("--encrypt --rate 1000 {TOLERANT}");
        for (flags, members) in [(sealed.as_str(), 3), ("--system raw --transport socket --members 2", 2)] {
            let flags = "run --json --seconds 0.5".split(' ').chain(flags.split(' '));
            let result = json(&bench(flags.chain(machines.iter().map(String::as_str))));
            assert_eq!((&result["verified"], &result["members"]), (&true.into(), &members.into()));
        }
    });
}

#[test]
fn what_cannot_be_measured_is_refused() {
    for (flags, remedy) in [
        ("--system aeron", "bench/peers/install"),
        ("--system jgroups --order safe", "fifo and total"),
        ("--system corosync --encrypt", "--set"),
        ("--machine 10.77.0.1=false --members 2", "--machine"),
        ("--machine 10.77.0.1=false --loss 1", "test hosts"),
        ("--machine alpha", "ADDRESS=COMMAND"),
        ("--first-sender 3", "--members"),
        ("--burst 5", "--rate"),
        ("--api c --system raw", "--system vcast"),
        ("--transport pigeon", "auto, uring"),
        ("--members 2 --senders 3", "--members"),
        ("--members 1 --ping", "--members 2"),
        ("--seconds NaN", "--seconds"),
        ("--loss 100", "--loss"),
        ("--delay 5", "1ms"),
        ("--machine 10.77.0.1=false --jitter 1ms", "test hosts"),
        ("--tcp cubic", "--slow-link"),
        ("--tcp cubic --slow-link 100mbit", "--senders"),
        ("--slow-link fast", "mbit"),
        ("--system raw --encrypt", "--encrypt"),
    ] {
        let output = bench(["run"].into_iter().chain(flags.split(' ')));
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && message.contains(remedy), "{flags}: {message}");
    }
}
