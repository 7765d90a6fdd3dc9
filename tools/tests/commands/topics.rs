//! `vcast pub` and `vcast sub`, on loopback and on test hosts.

use std::process::Command;

use serde_json::Value;
use vcast_testnet::{Network, Profile, Signal};

use crate::support::*;

fn subscriber(mut command: Command, flags: &str) -> Member {
    command.args(["sub", "--json", "--counters"]).args(flags.split_whitespace());
    let member = Member::watch(command, "subscriber");
    member.await_note("is joining");
    member
}

fn publish(mut command: Command, flags: &str, count: usize) {
    let lines: String = (1..=count).map(|number| format!("{number:100}\n")).collect();
    let output = run(command.args(["pub", "--name", "feed"]).args(flags.split_whitespace()), lines.as_bytes());
    assert!(output.status.success() && output.stdout.is_empty(), "{}", said(&output));
}

/// Waits for line `last`, asserts that messages and gaps cover every line once and in order, and returns how many were missed.
#[track_caller]
fn missed(subscriber: &mut Member, last: u64) -> u64 {
    let ending = format!(" {last}\"}}\n");
    until("the last line", || subscriber.log().output.ends_with(ending.as_bytes()));
    subscriber.signal(Signal::SIGTERM);
    assert!(subscriber.wait().success());
    let mut next = 1;
    for event in serde_json::Deserializer::from_slice(&subscriber.log().output).into_iter::<Value>().flatten() {
        let (first, count) = match event["event"].as_str().unwrap() {
            "message" => (event["text"].as_str().unwrap().trim().parse().unwrap(), 1),
            "gap" => (event["first"].as_u64().unwrap(), event["count"].as_u64().unwrap()),
            _ => continue,
        };
        assert_eq!((first, &event["from"]), (next, &"feed".into()));
        next += count;
    }
    subscriber.counter("messages_missed")
}

#[test]
fn lines_reach_a_subscriber_and_through_it_a_later_one() {
    let (topic, local) = (unique_group(), || Command::new(VCAST));
    let mut early = subscriber(local(), &topic);
    publish(local(), &topic, 5000);
    until("all lines", || early.log().messages == 5000);
    let mut late = subscriber(local(), &format!("{topic} --history"));
    assert_eq!([missed(&mut late, 5000), missed(&mut early, 5000)], [0, 0]);
}

#[test]
fn a_stopped_subscriber_holds_nobody_up_and_is_told_of_its_gap() {
    let flags = format!("{} --set retention=48KiB --set ring_size=64KiB --set socket_buffer=32KiB", unique_group());
    let mut stopped = subscriber(Command::new(VCAST), &flags);
    stopped.signal(Signal::SIGSTOP);
    let publisher = Member::watch(vcast(&format!("pub {flags} --name feed --stay")), "feed");
    publisher.feed((1..=20_000).map(|number| format!("{number:100}\n")).collect::<String>());
    let witness = subscriber(Command::new(VCAST), &format!("{flags} --history"));
    until("the last line elsewhere", || witness.log().output.ends_with(b" 20000\"}\n"));
    stopped.signal(Signal::SIGCONT);
    assert!(missed(&mut stopped, 20_000) > 0);
}

#[test]
fn a_publisher_that_comes_and_goes_while_the_only_subscriber_is_stopped_is_delivered() {
    let (topic, local) = (unique_group(), || Command::new(VCAST));
    let mut stopped = subscriber(local(), &topic);
    publish(local(), &topic, 1);
    until("a line that shows the subscription", || stopped.log().messages == 1);
    stopped.signal(Signal::SIGSTOP);
    publish(local(), &topic, 3);
    stopped.signal(Signal::SIGCONT);
    until("the lines that waited in the socket", || stopped.log().messages == 4);
}

#[test]
fn a_stronger_order_and_an_overlong_line_are_refused() {
    let topic = unique_group();
    assert_refused(&run(&mut vcast(&format!("pub {topic} --order total")), b""), &["own order", "vcast cat"]);
    let overlong = run(&mut vcast(&format!("pub {topic} --set ring_size=64KiB")), &[b'x'; 40_000]);
    assert_refused(&overlong, &["line 1 is over the limit of 32768"]);
}

#[test]
#[ignore = "needs user namespaces, ip, ethtool and nft"]
fn every_line_arrives_at_a_tenth_lost_with_multicast_and_without() {
    for multicast in [true, false] {
        let (network, directory) = (Network::new(4, Profile::Wire).unwrap(), tempfile::tempdir().unwrap());
        let key = directory.path().join("key");
        assert!(vcast("keygen").arg(&key).output().unwrap().status.success());
        network.lose(10.0).unwrap();
        let mut flags = format!("feed --interface eth0 --key-file {}", key.display());
        if !multicast {
            network.block_multicast(&[0, 1, 2, 3]).unwrap();
            flags += &format!(" --peers {},{}", network.ipv4(1), network.ipv4(2));
        }
        let mut subscribers = [1, 2, 3].map(|host| subscriber(network.command(host, VCAST), &flags));
        let mut command = network.command(0, VCAST);
        command.args(["pub", "--name", "feed", "--stay"]).args(flags.split_whitespace());
        let publisher = Member::watch(command, "feed");
        publisher.feed((1..=20_000).map(|number| format!("{number:100}\n")).collect::<String>());
        assert_eq!(subscribers.each_mut().map(|subscriber| missed(subscriber, 20_000)), [0; 3]);
    }
}

#[test]
#[ignore = "needs test hosts"]
fn a_subscriber_behind_a_path_that_loses_bursts_asks_for_single_datagrams() {
    let network = Network::new(2, Profile::Wire).unwrap();
    // The publisher's bursts now cross the switch whole, as packets that are too large.
    network.shell(0, "ethtool -K eth0 tx-udp-segmentation on tso on").unwrap();
    network.drop_larger(1, 1500).unwrap();
    let flags = "feed --interface eth0 --insecure";
    let mut subscriber = subscriber(network.command(1, VCAST), flags);
    let mut command = network.command(0, VCAST);
    command.args(["pub", "--name", "feed", "--stay"]).args(flags.split_whitespace());
    let publisher = Member::watch(command, "feed");
    publisher.feed((1..=2000).map(|number| format!("{number:100}\n")).collect::<String>());
    subscriber.await_note("the path to feed drops bursts");
    assert_eq!(missed(&mut subscriber, 2000), 0);
}
