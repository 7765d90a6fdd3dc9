//! Failures that must neither lose what was acknowledged nor stop a group in silence.

use vcast_testnet::Signal;

use super::*;

const FLAGS: &str = "--set failure_timeout=2s --order safe";

#[test]
#[ignore = "needs test hosts"]
fn the_last_of_three_blocks_and_nothing_delivered_is_lost() {
    let site = Site::new(3);
    let mut members = site.group(3, FLAGS);
    site.isolate(2).unwrap();
    await_view(&members[..2]);
    site.partition(&[0], &[1]).unwrap();
    members[0].feed("alone\n");
    members[0].await_note("no quorum");
    members[0].signal(Signal::SIGKILL);
    members[0].wait();
    assert_eq!(members[0].log().messages, 0);

    site.heal().unwrap();
    members.push(site.member(0, &format!("--founders 3 {FLAGS}")));
    await_view(&members[1..]);
    exchange(&members[1..], 10, 100);
    assert!(!members[1].log().errors.contains("may have lost"));
    assert_guarantees(&members);
}

#[test]
#[ignore = "needs test hosts"]
fn a_muted_member_that_could_found_alone_waits_to_rejoin() {
    let site = Site::new(3);
    let mut members = site.group(2, FLAGS);
    members.push(site.member(2, &format!("--founders 1 {FLAGS}")));
    await_view(&members);
    site.cut_one_way(&[2], &[0, 1]).unwrap();
    members[2].await_note("waiting to rejoin");
    let held = [members[2].mark()];
    assert_eq!(members[2].log().views, 1);
    site.heal().unwrap();
    until("the line that waited", || members.iter().all(|member| member.log().has_marks(&held)));
    assert_guarantees(&members);
}

#[test]
#[ignore = "needs test hosts"]
fn a_member_that_hears_only_multicast_does_not_stop_the_others() {
    let site = Site::new(3);
    let members = site.group(3, FLAGS);
    site.block_unicast(2).unwrap();
    site.lose_to(2, 20.0).unwrap();
    exchange(&members[..2], 200, 1000);
    await_view(&members[..2]);
    assert!(members[..2].iter().all(|member| member.log().exclusions == 0));
    site.heal().unwrap();
    await_view(&members);
    assert_guarantees(&members);
}
