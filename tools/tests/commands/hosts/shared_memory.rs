//! Members that share memory, in a group that also has a member on another host.

use std::time::Duration;

use serde_json::Value;

use super::*;

/// Two members on the first host, and one on the second.
fn mixed_group(site: &Site, flags: &str) -> [Member; 3] {
    let start = |(name, host)| site.launch_as(name, site.program(host, VCAST), host, &format!("--founders 3 {flags}"));
    let members = [("a", 0), ("b", 0), ("c", 1)].map(start);
    await_view(&members);
    await_sharing(site);
    members
}

fn await_sharing(site: &Site) {
    let shares = |node: &Value| node["shared_with"].as_array().is_some_and(|peers| peers.len() == 1);
    await_report(|| site.program(0, VCAST), |report| shares(&report["nodes"][0]) && shares(&report["nodes"][1]));
}

#[test]
#[ignore = "needs test hosts"]
fn neighbours_use_no_udp_between_them_while_another_host_is_reached_by_it() {
    for (flags, from_this_host) in [
        ("", "ip saddr 10.77.0.1"),
        ("--no-multicast --peers 10.77.0.1", "ip saddr 10.77.0.1"),
        ("--set ipv6=true", "fib saddr type local"),
    ] {
        let site = Site::new(2);
        let mut members = mixed_group(&site, flags);
        // A greeting may still go to a port of this host at which there is no node, but no greeting is this long.
        let looped = site.watch(0, &format!("{from_this_host} udp length > 1000"));
        exchange(&members, 300, 2000);
        assert_eq!(looped(), 0, "{flags}");
        finish_undisturbed(&mut members);
    }
}

#[test]
#[ignore = "needs test hosts"]
fn neighbours_share_memory_again_after_their_keys_have_rotated() {
    let site = Site::new(2);
    let (old, new) = (fs::read_to_string(site.path("cluster.key")).unwrap(), site.keygen("new.key"));
    let mut members = mixed_group(&site, "");
    let memory = |member: &Member| {
        let maps = fs::read_to_string(format!("/proc/{}/maps", member.status("Pid"))).unwrap();
        let own = maps.lines().find(|line| line.contains("vcast-shared") && line.contains("rw-s"));
        own.and_then(|line| line.split_whitespace().nth(4)).map(str::to_owned)
    };
    for keys in [format!("{old}{new}"), format!("{new}{old}"), new] {
        let before = [memory(&members[0]), memory(&members[1]), memory(&members[2])];
        fs::write(site.path("next"), keys).unwrap();
        fs::rename(site.path("next"), site.path("cluster.key")).unwrap();
        until("all to move to new memory", || {
            exchange(&members, 20, 100);
            std::thread::sleep(Duration::from_millis(50));
            members.iter().zip(&before).all(|(member, before)| memory(member) != *before)
        });
    }
    await_sharing(&site);
    finish_undisturbed(&mut members);
}
