//! Members that crash, pause, stall, restart or lose their links.

use super::*;
use crate::Order::{Safe, Total};
use crate::Warning;
use vcast_wire::control::Control;

#[test]
fn a_closed_port_ends_the_token_holders_turn_long_before_the_time_out() -> Outcome {
    let mut world = World::group(3)?;
    world.crash(0, false);
    world.send(1, Total, 8);
    world.run(TIMEOUT / 4)?;
    assert!(world.agree(&[1, 2]));
    assert_eq!(world.handed(2, 1), 1);
    world.conclude()
}

#[test]
fn forged_icmp_does_not_turn_a_short_pause_into_an_exclusion() {
    needs(Rule::IcmpQuotesSent, "Churn", || {
        let mut world = World::group(3)?;
        world.network().forged_closed = Some(0);
        world.pause(0, TIMEOUT / 2);
        world.keeps_its_views(2 * TIMEOUT)?;
        world.conclude()
    });
}

#[test]
fn a_paused_member_accuses_no_one_and_rejoins() -> Outcome {
    let mut world = World::group(3)?;
    world.pause(0, 5 * TIMEOUT);
    world.await_view(&[1, 2])?;
    world.run(5 * TIMEOUT)?;
    world.await_view(&[0, 1, 2])?;
    assert_eq!(world.seen(0).exclusions, [Reason::Suspected]);
    world.spared(&[1, 2])?;
    world.conclude()
}

#[test]
fn a_pause_of_the_whole_group_changes_nothing() -> Outcome {
    let mut world = World::group(3)?;
    for host in 0..3 {
        world.pause(host, 5 * TIMEOUT + host as u32 * TICK);
    }
    world.keeps_its_views(8 * TIMEOUT)?;
    world.conclude()
}

#[test]
fn one_broken_link_among_three_costs_one_member_and_stays_settled() -> Outcome {
    let pairs = [(0, 1), (1, 0), (0, 2), (2, 0), (1, 2), (2, 1)];
    for ((a, b), both_ways) in pairs.into_iter().flat_map(|pair| [(pair, false), (pair, true)]) {
        let mut world = World::group(3)?;
        world.network().cuts.extend([(a, b), (b, a)].into_iter().take(1 + usize::from(both_ways)));
        world.run(3 * TIMEOUT)?;
        let third = 3 - a - b;
        assert!(world.agree(&[a, third]) || world.agree(&[b, third]), "{a} to {b}");
        world.keeps_its_views(6 * TIMEOUT)?;
        world.say(third, Safe)?;
        assert_eq!(world.handed(third, third), 1);
        world.conclude()?;
    }
    Ok(())
}

#[test]
fn a_deaf_member_gets_no_healthy_one_evicted() -> Outcome {
    for deaf in 0..5 {
        let (mut world, healthy) = (World::group(5)?, (0..5).filter(|&host| host != deaf).collect::<Vec<_>>());
        for &host in &healthy {
            world.cut(host, deaf);
        }
        world.await_view(&healthy)?;
        world.keeps_its_views(4 * TIMEOUT)?;
        assert!(world.seen(deaf).blocked);
        world.settle()?;
        world.spared(&healthy)?;
        world.conclude()?;
    }
    Ok(())
}

#[test]
fn a_restart_at_the_same_address_is_a_new_member() -> Outcome {
    let mut world = World::group(3)?;
    let tape = world.record();
    world.say(0, Total)?;
    let before = world.view(0).me().clone();
    world.crash(0, true);
    world.start(0);
    world.replay(&tape.take());
    world.run(TIMEOUT / 2)?;
    assert!(world.agree(&[0, 1, 2]), "the restart shows the crash before the time-out does");
    assert!(world.view(1).members().all(|member| *member != before));
    assert_eq!((world.view(0).rank(), world.seen(0).latest.len()), (2, 0));
    world.conclude()
}

#[test]
fn a_slow_reader_is_named_and_then_excluded_with_the_reason() -> Outcome {
    let mut world = World::group(3)?;
    let warning = Warning::SlowMember(world.view(2).me().clone());
    world.stall(2, 4 * TIMEOUT);
    world.send_many(1, Total, 10, 1000);
    world.until("the laggard is named", |world| !world.seen(0).warnings.is_empty())?;
    assert!(world.agree(&[0, 1, 2]));
    world.until("the sender gets through", |world| world.handed(0, 1) == 10)?;
    assert!(world.agree(&[0, 1]));
    world.settle()?;
    assert!((0..3).all(|host| world.seen(host).warnings == std::slice::from_ref(&warning)));
    assert_eq!(world.seen(2).exclusions, [Reason::Slow]);
    world.conclude()
}

#[test]
fn a_reader_that_holds_nobody_up_may_take_its_time() -> Outcome {
    let mut world = World::group(3)?;
    world.stall(2, 4 * TIMEOUT);
    world.say(1, Total)?;
    world.keeps_its_views(5 * TIMEOUT)?;
    assert_eq!(world.seen(2).warnings, []);
    world.conclude()
}

#[test]
fn a_joiner_whose_donor_crashes_is_admitted_again() -> Outcome {
    let mut world = World::group_with(3, 4, |setup| setup.options.stateful = true)?;
    world.stall(1, 9 * TIMEOUT);
    world.start(3);
    world.until("the joiner is admitted", |world| world.seen(3).views == 1)?;
    world.crash(1, false);
    world.await_view(&[0, 2, 3])?;
    assert_eq!(world.seen(3).exclusions, [Reason::DonorLost]);
    world.conclude()
}

#[test]
fn a_joiner_left_without_its_donor_and_a_quorum_is_told() -> Outcome {
    let mut world = World::group_with(1, 2, |setup| setup.options.stateful = true)?;
    world.stall(0, 9 * TIMEOUT);
    world.start(1);
    world.until("the joiner is admitted", |world| world.seen(1).views == 1)?;
    world.crash(0, true);
    world.until("the joiner is told", |world| world.seen(1).exclusions == [Reason::DonorLost])?;
    world.start(0);
    world.conclude()
}

#[test]
fn abandoned_claims_do_not_fill_the_ring_with_stamps() -> Outcome {
    let mut world = World::group(2)?;
    for _ in 0..400 {
        world.say(0, Total)?;
        world.with(1, |process| process.application.claim_and_abandon());
    }
    world.conclude()
}

#[test]
fn a_trickle_of_safe_messages_does_not_shield_a_slow_reader() -> Outcome {
    let mut world = World::group(4)?;
    world.network().noise.latency = TICK / 4;
    world.stall(3, 20 * TIMEOUT);
    world.send_many(1, Total, 10, 1000);
    for _ in 0..20 {
        world.send(2, Safe, 8);
        world.run(TICK * 37 / 10)?;
    }
    assert!(world.agree(&[0, 1, 2]));
    world.conclude()
}

#[test]
fn a_leaver_that_misses_its_decision_and_hears_the_next_still_leaves_gracefully() -> Outcome {
    let mut world = World::group(4)?;
    let view = world.view(0).id();
    world.intercept(move |_, to, datagram| {
        to == 3 && matches!(datagram.control(), Some(Control::Commit(next)) if next.from == view)
    });
    world.leave(3);
    world.await_view(&[0, 1, 2])?;
    world.leave(2);
    world.await_view(&[0, 1])?;
    world.network().heal();
    world.until("the leaver is gone", |world| world.processes[3].is_none())?;
    world.spared(&[2, 3])?;
    world.conclude()
}

#[test]
fn members_may_differ_in_their_failure_time_outs() -> Outcome {
    let mut world = World::of(4, 3, |_| {});
    for host in [0, 3] {
        world.setups[host].settings.failure_timeout *= 15;
    }
    world.admit(0..3)?;
    world.admit([3])?;
    world.keeps_its_views(10 * TIMEOUT)?;
    let about_multicast = |warning: &Warning| matches!(warning, Warning::MulticastLost(_));
    assert!(!(0..4).any(|host| world.seen(host).warnings.iter().any(about_multicast)));
    world.crash(2, true);
    world.await_view(&[0, 1, 3])?;
    world.spared(&[0, 1, 3])?;
    world.conclude()
}
