//! Networks that lose, filter and break.

use std::thread;
use std::time::Duration;

use super::*;

#[test]
#[ignore = "needs test hosts"]
fn all_guarantees_hold_at_ten_percent_loss() {
    let site = Site::new(4);
    site.lose(10.0).unwrap();
    let mut members = site.group(4, "");
    (0..10).for_each(|round| exchange(&members, 200, 1 << round));
    exchange(&members, 1, 60_000);
    finish_undisturbed(&mut members);
    assert!(members.iter().all(|member| member.counter("ranges_requested") > 0));
}

#[test]
#[ignore = "needs test hosts"]
fn the_group_outlives_multicast_and_returns_to_it() {
    let site = Site::new(3);
    let mut members = site.group(3, "");
    exchange(&members, 200, 100);
    site.block_multicast(&[0, 1, 2]).unwrap();
    exchange(&members, 200, 100);
    members[0].await_note("multicast does not reach h1");
    exchange(&members, 200, 100);
    site.heal().unwrap();
    members[0].await_note("multicast reaches h1 again");
    let multicast = site.watch(1, "ip saddr 10.77.0.1 ip daddr 224.0.0.0/4 udp length > 1000");
    exchange(&members, 200, 100);
    assert!(multicast() > 0);
    finish_undisturbed(&mut members);
}

#[test]
#[ignore = "needs test hosts"]
fn a_path_that_silently_drops_large_packets_gets_small_ones() {
    for (flags, mtu) in [("", 1000), ("--set ipv6=true", 1280)] {
        let site = Site::new(3);
        let mut members = site.group(3, flags);
        let full_size = site.watch(2, "udp length > 1400");
        until("full datagrams", || {
            exchange(&members, 20, 3000);
            full_size() > 0
        });
        site.drop_larger(2, mtu).unwrap();
        exchange(&members, 100, 3000);
        members[0].await_note("the path to h2 drops large datagrams");
        finish_undisturbed(&mut members);
    }
}

#[test]
#[ignore = "needs test hosts"]
fn a_path_that_loses_bursts_gets_single_datagrams() {
    for transport in ["socket", "uring"] {
        let site = Site::new(3);
        // The first host's bursts now cross the switch whole, as packets that are too large.
        site.shell(0, "ethtool -K eth0 tx-udp-segmentation on tso on").unwrap();
        site.drop_larger(2, 1500).unwrap();
        let mut members = site.group(3, &format!("--set transport={transport}"));
        exchange(&members, 100, 30_000);
        members[0].await_note("the path to h2 drops bursts");
        finish_undisturbed(&mut members);
    }
}

#[test]
#[ignore = "needs test hosts"]
fn a_group_forms_across_a_small_path() {
    for (flags, mtu) in [("", 576), ("--set ipv6=true", 1280)] {
        let site = Site::new(3);
        site.drop_larger(2, mtu).unwrap();
        let mut members = site.group(3, flags);
        exchange(&members, 100, 3000);
        finish_undisturbed(&mut members);
    }
}

#[test]
#[ignore = "needs test hosts"]
fn jumbo_frames_are_used_where_they_pass() {
    let site = Site::new(3);
    (0..3).for_each(|host| site.set_mtu(host, 9000).unwrap());
    // Merged datagrams would pass for large ones.
    site.shell(1, "ethtool -K eth0 gro off").unwrap();
    let mut members = site.group(3, "");
    let jumbo = site.watch(1, "ip daddr 224.0.0.0/4 udp length > 8000");
    until("jumbo frames", || {
        exchange(&members, 10, 30_000);
        jumbo() >= 30
    });
    site.drop_larger(2, 1500).unwrap();
    exchange(&members, 10, 30_000);
    finish_undisturbed(&mut members);
}

#[test]
#[ignore = "needs test hosts"]
fn one_lossy_member_stays_and_shows_in_the_counters() {
    let site = Site::new(3);
    let mut members = site.group(3, "");
    site.lose_to(2, 20.0).unwrap();
    exchange(&members, 1000, 1000);
    finish_undisturbed(&mut members);
    let asked: Vec<_> = members.iter().map(|member| member.counter("ranges_requested")).collect();
    assert!(asked[2] > asked[0] + asked[1], "{asked:?}");
}

#[test]
#[ignore = "needs test hosts"]
fn one_broken_link_settles_on_a_connected_pair() {
    let site = Site::new(3);
    let mut members = site.group(3, "--set failure_timeout=1500ms");
    site.partition(&[0], &[1]).unwrap();
    until("a view of two", || members[2].log().size() == 2);
    let listed = members[2].log().view.as_ref().unwrap()["members"].to_string();
    members.swap(2, usize::from(listed.contains("h0")));
    let pair = &members[..2];
    await_view(pair);
    let views = pair[0].log().views;
    for _ in 0..8 {
        exchange(pair, 50, 100);
        thread::sleep(Duration::from_millis(500));
    }
    assert_eq!(pair[0].log().views, views, "the view did not stay settled");
    site.heal().unwrap();
    await_view(&members);
    exchange(&members, 50, 100);
    assert_guarantees(&members);
}

#[test]
#[ignore = "needs test hosts"]
fn lines_sent_into_a_partition_are_reported_in_doubt() {
    let site = Site::new(3);
    let mut members = site.group(3, "--set failure_timeout=2s");
    site.isolate(2).unwrap();
    members[2].feed("one\ntwo\n");
    members[2].await_note("no quorum");
    let held = [members[2].mark()];
    await_view(&members[..2]);
    site.heal().unwrap();
    members[2].await_note("input lines 1 to 2 are in doubt");
    until("the line that waited", || members.iter().all(|member| member.log().has_marks(&held)));
    members[2].end_input();
    assert_eq!(members[2].wait().code(), Some(1));
    assert_eq!(members[0].log().messages, 1);
    assert_guarantees(&members);
}

#[test]
#[ignore = "needs test hosts"]
fn a_small_socket_buffer_causes_no_loss_storm() {
    let site = Site::new(3);
    let mut members = site.group(3, "--set socket_buffer=208KiB");
    exchange(&members, 1000, 4000);
    finish_undisturbed(&mut members);
    let total = |name| members.iter().map(|member| member.counter(name)).sum::<u64>();
    assert!(total("repair_bytes") < total("log_bytes") / 10, "{} of {}", total("repair_bytes"), total("log_bytes"));
    site.member(0, "--founders 1 --set socket_buffer=1GiB").await_note("net.core.rmem_max");
}
