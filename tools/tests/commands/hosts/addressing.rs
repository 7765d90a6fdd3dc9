//! Interfaces, address families, unicast and address translation.

use super::*;

const MULTICAST: &str = "meta pkttype multicast";

#[test]
#[ignore = "needs test hosts"]
fn the_interface_is_chosen_by_name_address_or_subnet_and_reported() {
    let site = Site::new(3);
    let decoy = "ip link add decoy up type veth peer name stub; ip link set stub up
        ip address add 10.1.0.1/24 dev decoy; ip route add default dev decoy";
    (0..3).for_each(|host| site.shell(host, decoy).unwrap());
    let lost = site.member(0, "--founders 3 --interface decoy");
    let start = |(host, interface)| site.member(host, &format!("--founders 3 --interface {interface}"));
    let mut members = Vec::from([(1, "10.77.0.2"), (2, "10.77.0.0/24")].map(start));
    lost.await_note("on interface decoy at 10.1.0.1");
    lost.await_note("1 of 3 are here; start the others, or check interface");
    drop(lost);
    members.push(start((0, "eth0")));
    members.iter().for_each(|member| member.await_note("on interface eth0 at 10.77.0."));
    exchange(&members, 100, 100);
    finish_undisturbed(&mut members);
}

#[test]
#[ignore = "needs test hosts"]
fn the_address_that_will_last_is_chosen() {
    let site = Site::new(1);
    let chosen = |interface: &str, address: &str| {
        let member = site.member(0, &format!("--founders 2 --interface {interface}"));
        member.await_note(&format!("on interface eth0 at {address}"));
    };
    site.shell(0, "ip address add 10.77.0.200/32 dev lo").unwrap();
    chosen("10.77.0.0/24", "10.77.0.1:");
    // The kernel lists the newest address first. It derives a temporary one from the second.
    let addresses = "echo 2 > /proc/sys/net/ipv6/conf/eth0/use_tempaddr
        ip address add fd78::1/64 dev eth0 nodad mngtmpaddr
        ip address add fd78::2/64 dev eth0 nodad preferred_lft 0
        until ip address show dev eth0 temporary -tentative | grep -q inet6; do sleep 0.01; done";
    site.shell(0, addresses).unwrap();
    chosen("fd78::/64", "[fd78::1]:");
    site.shell(0, "echo 1 > /proc/sys/net/ipv6/conf/eth0/accept_dad; ip address add fd79::1/64 dev eth0").unwrap();
    chosen("fd79::/64", "[fd79::1]:");
}

#[test]
#[ignore = "needs test hosts"]
fn members_at_two_addresses_of_one_host_hear_each_others_multicast() {
    let site = Site::new(1);
    let first = site.member(0, "--founders 2 --interface 10.77.0.1");
    first.await_note("is joining");
    site.shell(0, "ip address add 10.77.0.101/24 dev eth0").unwrap();
    let second = site.launch_as("second", site.program(0, VCAST), 0, "--founders 2 --interface 10.77.0.101");
    let mut members = [first, second];
    exchange(&members, 500, 1000);
    finish_undisturbed(&mut members);
    members.iter().for_each(|member| assert!(!member.log().errors.contains("multicast does not reach")));
}

#[test]
#[ignore = "needs test hosts"]
fn the_reason_for_a_failed_send_is_reported() {
    let site = Site::new(2);
    site.shell(0, "nft 'table ip wall { chain out { type filter hook output priority 0; policy drop; }; }'").unwrap();
    site.shell(1, "ip route add unreachable 10.77.0.9").unwrap();
    for transport in ["uring", "socket"] {
        let flags = format!("--founders 2 --transport {transport}");
        site.member(0, &flags).await_note("Operation not permitted (os error 1); this host's firewall");
        site.member(1, &format!("{flags} --peers 10.77.0.9:9")).await_note("10.77.0.9:9: No route to host");
    }
}

#[test]
#[ignore = "needs test hosts"]
fn by_default_no_packet_leaves_the_machine() {
    let site = Site::new(2);
    site.shell(0, "ip route add default dev eth0").unwrap();
    let listener = site.member(1, "--founders 2 --insecure");
    listener.await_note("is joining");
    let from_default = site.watch(1, "ip saddr != 10.77.0.2");
    let output = run(site.program(0, VCAST).args(["cat", GROUP, "--founders", "1"]), b"hello\n");
    assert_eq!((&output.stdout[..], from_default()), (&b"hello\n"[..], 0));
    let _open = site.member(0, "--founders 2 --insecure");
    until("the watch to prove that it can see", || from_default() > 0);
}

#[test]
#[ignore = "needs test hosts"]
fn two_clusters_share_a_port() {
    let site = Site::new(2);
    site.keygen("other.key");
    let mut clusters = [site.group(2, ""), site.group(2, "--key-file other.key")];
    clusters.iter().for_each(|members| exchange(members, 500, 100));
    for members in &mut clusters {
        finish_undisturbed(members);
        assert!(members.iter().all(|member| member.log().messages == 1002 && member.counter("refused") > 0));
    }
}

#[test]
#[ignore = "needs test hosts"]
fn datagrams_of_another_group_are_counted_and_dropped() {
    let site = Site::new(2);
    let mut members = site.group(2, "--insecure");
    let flags = "--founders 2 --interface eth0 --insecure --peers 10.77.0.1,10.77.0.2";
    let other = Member::start(site.program(1, VCAST), "prices", "stranger", flags);
    other.await_note("waiting for founders: 1 of 2");
    exchange(&members, 500, 100);
    finish_undisturbed(&mut members);
    assert!(members[0].counter("node_foreign") > 0 && members[0].log().messages == 1002);
}

#[test]
#[ignore = "needs test hosts"]
fn unicast_needs_only_one_seed() {
    for flags in ["--peers 10.77.0.1", "--interface fd77::/64 --peers [fd77::1]:27401"] {
        let site = Site::new(3);
        site.block_multicast(&[0, 1, 2]).unwrap();
        let mut members = site.group(3, &format!("--no-multicast {flags}"));
        exchange(&members, 500, 1000);
        finish_undisturbed(&mut members);
    }
}

#[test]
#[ignore = "needs test hosts"]
fn a_seed_is_looked_up_again_when_its_address_changes() {
    let site = Site::new(3);
    let point_at = |host| fs::write(site.path("hosts"), format!("{} seed.test\n", site.ipv4(host))).unwrap();
    point_at(2);
    let at_old_address = site.watch(2, "udp dport 27401");
    let mut command = site.program(1, "unshare");
    command.args(["--mount", "sh", "-ec", r#"mount --bind hosts /etc/hosts; exec "$@""#, "sh", VCAST]);
    let flags = "--founders 2 --no-multicast";
    let mut members = [site.member(0, flags), site.launch(command, 1, &format!("{flags} --peers seed.test"))];
    until("greetings at the old address", || at_old_address() > 0);
    point_at(0);
    exchange(&members, 100, 100);
    finish_undisturbed(&mut members);
}

#[test]
#[ignore = "needs test hosts"]
fn a_member_behind_a_port_mapping_advertises_it() {
    let site = Site::new(3);
    let mapping = "ip address add 10.77.0.100/24 dev eth0
        nft 'table ip mapping {
            chain hide { type filter hook prerouting priority -300; ip daddr 10.77.0.3 drop; }
            chain in { type nat hook prerouting priority -100; udp dport 30000 dnat to 10.77.0.3:27500; }
            chain out { type nat hook postrouting priority 100; udp sport 27500 snat to 10.77.0.100:30000; }
        }'";
    site.shell(2, mapping).unwrap();
    let flags = "--founders 3 --no-multicast --peers 10.77.0.1";
    let mapped = format!("{flags} --interface 10.77.0.3 --port 27500 --advertise 10.77.0.100:30000");
    let mut members = [site.member(0, flags), site.member(1, flags), site.member(2, &mapped)];
    exchange(&members, 500, 1000);
    finish_undisturbed(&mut members);
}

#[test]
#[ignore = "needs test hosts"]
fn multicast_has_its_ttl_and_all_datagrams_their_dscp_in_both_families() {
    for (flags, ip, ttl) in [("", "ip", "ttl"), ("--set ipv6=true", "ip6", "hoplimit")] {
        let site = Site::new(3);
        let right = site.watch(1, &format!("{MULTICAST} {ip} {ttl} 7 {ip} dscp 46 udp length > 1000"));
        let wrong =
            [site.watch(1, &format!("{MULTICAST} {ip} {ttl} != 7")), site.watch(1, &format!("{ip} dscp != 46"))];
        let mut members = site.group(3, &format!("--set ttl=7 --set dscp=46 {flags}"));
        exchange(&members, 500, 1000);
        finish_undisturbed(&mut members);
        assert!(right() > 0);
        assert_eq!(wrong.map(|packets| packets()), [0, 0]);
    }
}
