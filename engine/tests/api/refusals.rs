use std::fs;
use std::net::Ipv4Addr;

use vcast::{Error, Founders, Refusal};

use crate::support::{Member, PATIENCE, builder, found, group_name, repeat_until};

fn says(error: Error, words: &[&str]) {
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{error}");
}

#[test]
fn a_node_that_cannot_start_says_why() {
    says(builder("a", &[]).interface("nosuch0").spawn().unwrap_err(), &["nosuch0", "lo"]);
    says(builder("a", &[]).pin(100_000).spawn().unwrap_err(), &["core 100000", "may use"]);
    says(builder("a", &[]).key_file("/nonexistent/key").inline().unwrap_err(), &["/nonexistent/key"]);
    says(builder("a", &[]).peers(["192.0.2.7"]).spawn().unwrap_err(), &["192.0.2.7", "interface"]);
    says(builder("two\nlines", &[]).spawn().unwrap_err(), &["name"]);
}

#[test]
fn a_join_that_cannot_be_says_why() {
    let [a] = found(&[]);
    says(a.node.join("", Founders(1)).unwrap_err(), &["group"]);
    says(a.node.join("g", Founders(0)).unwrap_err(), &["from 1 to 128"]);
    says(a.node.join("g", Founders(129)).unwrap_err(), &["from 1 to 128"]);
    says(a.node.join("g", Founders(1).with_state().send_only()).unwrap_err(), &["send-only"]);
    says(a.node.join(a.group.name(), Founders(1)).unwrap_err(), &["already in"]);
    says(a.node.poll(PATIENCE).unwrap_err(), &["inline"]);
}

#[test]
fn a_running_group_refuses_a_joiner_that_does_not_fit() {
    let [a] = found(&[]);
    let refusal = |name, settings, how| {
        let mut joiner = Member::new(builder(name, settings).spawn(), a.group.name(), how);
        loop {
            match joiner.events.recv_timeout(PATIENCE) {
                Err(Error::Refused { refusal, .. }) => return refusal,
                other => assert!(other.unwrap().is_some()),
            }
        }
    };
    assert!(matches!(refusal("a", &[], Founders(2).into()), Refusal::NameTaken { .. }));
    let no_state = refusal("b", &[], Founders(2).with_state());
    assert!(matches!(&no_state, Refusal::NoState { member, others: 0, .. } if member == "a"), "{no_state}");
    assert!(
        refusal("c", &[("ring_size", "1 MiB")], Founders(2).into()).to_string().starts_with("ring_size is 1048576")
    );
    assert_eq!(a.group.counters().views, 1);
}

#[test]
fn a_join_that_fails_leaves_no_multicast_membership() {
    // The process's id is in the address, so that no other test uses it.
    let [.., high, low] = std::process::id().to_be_bytes();
    let address = [239, 253, high, low];
    let range = format!("{}/32", Ipv4Addr::from(address));
    let (node, events) = builder("a", &[("multicast_range", &range)]).spawn().unwrap();
    let is_joined = || {
        let memberships = fs::read_to_string("/proc/thread-self/net/igmp").unwrap();
        memberships.contains(&format!("{:08X}", u32::from_ne_bytes(address)))
    };
    drop(events);
    assert!(matches!(node.join(&group_name(), Founders(1).with_state()), Err(Error::EventsDropped)));
    assert!(!is_joined());
    let _group = node.join(&group_name(), Founders(1)).unwrap();
    // A reading of the list can miss a line while other tests leave their addresses.
    repeat_until(is_joined);
}
