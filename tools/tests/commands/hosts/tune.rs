//! `tune` across hosts.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use vcast_testnet::Process;

use super::*;

#[test]
#[ignore = "needs ip, nft and ethtool"]
fn tune_leads_workers_on_other_hosts_without_multicast() {
    let site = Site::new(2);
    site.block_multicast(&[0, 1]).unwrap();
    let tune = |host, flags: &str| {
        let mut command = site.program(host, VCAST);
        command.args(format!("tune --interface eth0 --key-file cluster.key --no-multicast {flags}").split(' '));
        command
    };
    let mut worker = Process::spawn(tune(1, "--worker --peers 10.77.0.1").stderr(Stdio::piped())).unwrap();
    let output = tune(0, "--lead --members 2 --trial 10ms --rate 1000 --goal p99=1min").output().unwrap();
    assert!(output.status.success() && said(&output).contains("The target is met"), "{}", said(&output));
    let complaints: Vec<_> = BufReader::new(worker.stderr.take().unwrap()).lines().map(Result::unwrap).collect();
    assert!(worker.wait().unwrap().success(), "{complaints:?}");
    assert!(!vcast::Config::load(site.path("vcast-tuned.toml")).unwrap().multicast);
}
