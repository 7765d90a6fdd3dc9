//! The floor: acknowledged history and the last copy of a state survive, or everyone is told.

use super::*;
use crate::Order::{Safe, Total};
use crate::Warning;
use vcast_wire::control::Control;

fn stateful(setup: &mut Setup) {
    setup.options.stateful = true;
}

/// Fails with `symptom` unless `holds`.
fn expect(holds: bool, symptom: &str) -> Outcome {
    holds.then_some(()).ok_or_else(|| symptom.into())
}

impl World {
    /// A running group of `Founders(3)`, in which hosts 0 to 2 have the state, and `senders` more have none.
    fn replicas_and_senders(senders: usize) -> Result<Self, String> {
        let mut world = Self::of(3 + senders, 3, |_| {});
        world.setups[..3].iter_mut().for_each(stateful);
        world.admit(0..3)?;
        world.admit(3..3 + senders)?;
        world.run(2 * TIMEOUT)?;
        Ok(world)
    }

    fn leave_and_end(&mut self, host: Host) -> Outcome {
        self.leave(host);
        self.until("the leaver is gone", |world| world.processes[host].is_none())
    }
}

#[test]
fn the_last_of_three_acknowledges_nothing_alone() {
    needs(Rule::QuorumFillsFloor, "Floor", || {
        let mut world = World::group(3)?;
        world.network().partition(&[2]);
        world.await_view(&[0, 1])?;
        world.network().partition(&[0]);
        world.say(0, Safe)?;
        world.run(3 * TIMEOUT)?;
        world.workload.recorder.judge(false)?;
        assert!(world.seen(0).blocked && world.handed(0, 0) == 0);
        world.network().heal();
        world.restart(0);
        world.await_view(&[0, 1, 2])?;
        assert!(!world.seen(1).warnings.contains(&Warning::HistoryMayBeLost));
        world.conclude()
    });
}

#[test]
fn one_of_two_survivors_goes_on_when_the_other_restarts_though_the_third_stays_down() -> Outcome {
    let mut world = World::group_with(3, 3, stateful)?;
    world.crash(2, false);
    world.await_view(&[0, 1])?;
    world.say(0, Safe)?;
    world.restart(0);
    world.await_view(&[0, 1])?;
    world.spared(&[1])?;
    assert!(!world.seen(1).warnings.contains(&Warning::HistoryMayBeLost));
    world.conclude()
}

#[test]
fn a_lower_floor_may_be_chosen() -> Outcome {
    let mut world = World::group_with(3, 3, |setup| setup.options.min_members = Some(1))?;
    world.crash(2, false);
    world.await_view(&[0, 1])?;
    world.crash(1, false);
    world.await_view(&[0])?;
    assert_eq!(world.view(0).floor(), 1);
    world.conclude()
}

#[test]
fn senders_without_state_wait_for_paused_replicas() {
    needs(Rule::OnlyHoldersCount, "Floor", || {
        let mut world = World::replicas_and_senders(4)?;
        for host in 0..3 {
            world.pause(host, 3 * TIMEOUT);
        }
        world.say(3, Safe)?;
        world.run(2 * TIMEOUT)?;
        world.workload.recorder.judge(false)?;
        assert!(world.seen(3).blocked && world.handed(3, 3) == 0);
        world.settle()?;
        world.spared(&[0, 1, 2])?;
        world.conclude()
    });
}

#[test]
fn replicas_that_all_stall_are_waited_for() {
    needs(Rule::NextViewKeepsFloor, "Floor", || {
        let mut world = World::replicas_and_senders(1)?;
        for host in 0..3 {
            world.stall(host, 6 * TIMEOUT);
        }
        world.send_many(3, Total, 10, 1000);
        world.run(5 * TIMEOUT)?;
        world.workload.recorder.judge(false)?;
        assert!(world.agree(&[0, 1, 2, 3]));
        assert!(world.seen(3).warnings.iter().any(|warning| matches!(warning, Warning::SlowMember(_))));
        world.settle()?;
        world.spared(&[0, 1, 2])?;
        world.conclude()
    });
}

#[test]
fn a_bad_link_takes_no_view_below_the_floor_and_all_are_told() {
    needs(Rule::NextViewKeepsFloor, "Floor", || {
        let mut world = World::group_with(3, 3, |setup| setup.options.min_members = Some(3))?;
        world.network().cuts.extend([(1, 2), (2, 1)]);
        world.run(7 * TIMEOUT)?;
        world.workload.recorder.judge(false)?;
        assert!((0..3).all(|host| world.seen(host).blocked));
        world.settle()?;
        world.spared(&[0, 1, 2])?;
        world.conclude()
    });
}

#[test]
fn joiners_that_have_their_state_go_on_without_their_donor() {
    needs(Rule::SettledMemberIsHolder, "Hang", || {
        let mut world = World::group_with(2, 4, stateful)?;
        world.admit(2..4)?;
        expect(world.seen(0).views == 2, "both joiners must enter in one view")?;
        world.run(TIMEOUT)?;
        world.crash(0, false);
        world.await_view(&[1, 2, 3])?;
        world.conclude()
    });
}

#[test]
fn a_group_that_was_scaled_down_survives_a_crash_and_refounds_with_those_that_remain() {
    needs(Rule::LeavesLowerSize, "Hang", || {
        let mut world = World::group_with(5, 5, stateful)?;
        (3..5).try_for_each(|host| world.leave_and_end(host))?;
        world.await_view(&[0, 1, 2])?;
        world.crash(0, false);
        world.await_view(&[1, 2])?;
        world.admit([0])?;
        for host in 0..2 {
            world.crash(host, false);
        }
        world.await_blocked(2)?;
        world.admit(0..2)?;
        world.conclude()
    });
}

#[test]
fn a_rolling_restart_leaves_the_floor_as_it_was() {
    needs(Rule::JoinsRestoreSize, "Sunk", || {
        let mut world = World::group(5)?;
        for host in 0..3 {
            world.leave_and_end(host)?;
            world.admit([host])?;
        }
        expect(world.view(0).floor() == 3, "Sunk: the floor is lower after the restarts")?;
        world.conclude()
    });
}

#[test]
fn a_refounding_without_a_possible_quorum_says_that_history_may_be_lost() -> Outcome {
    let mut world = World::group_with(3, 3, stateful)?;
    world.network().partition(&[2]);
    world.await_view(&[0, 1])?;
    world.say(0, Safe)?;
    world.network().heal();
    for host in 0..2 {
        world.restart(host);
    }
    world.await_view(&[0, 1, 2])?;
    assert!(world.seen(2).warnings.contains(&Warning::HistoryMayBeLost));
    world.conclude()
}

#[test]
fn so_does_a_refounding_by_a_member_that_has_accepted_a_next_view() {
    needs(Rule::AcceptedViewMayExist, "Untold", || {
        let mut world = World::group(3)?;
        world.crash(2, false);
        world.await_view(&[0, 1])?;
        world.intercept(|_, to, datagram| to == 1 && matches!(datagram.control(), Some(Control::Commit(_))));
        world.start(2);
        world.until("one member installs the next view", |world| world.seen(0).views == 3)?;
        for host in (0..3).step_by(2) {
            world.crash(host, false);
        }
        world.run(TICK)?;
        world.network().heal();
        world.admit([0, 2])?;
        world.conclude()
    });
}

#[test]
fn a_blocked_holder_beats_a_lineage_without_state() {
    needs(Rule::StateWins, "Custody", || {
        let mut world = World::group_with(3, 4, stateful)?;
        for host in 0..2 {
            world.crash(host, false);
        }
        world.await_blocked(2)?;
        world.pause(2, 4 * TIMEOUT);
        (world.setups[3].options.stateful, world.setups[3].options.founders) = (false, 1);
        world.start(3);
        world.await_view(&[3])?;
        world.run(6 * TIMEOUT)?;
        world.workload.recorder.judge(false)?;
        assert_eq!(world.seen(3).exclusions, [Reason::LineageLost]);
        world.admit(0..2)?;
        world.spared(&[2])?;
        world.conclude()
    });
}

#[test]
fn blocked_holders_beat_a_lineage_that_was_founded_from_nothing_later() {
    needs(Rule::StateWins, "Custody", || {
        let mut world = World::group_with(3, 5, stateful)?;
        world.admit(3..5)?;
        assert!(world.seen(0).warnings.iter().any(|warning| matches!(warning, Warning::Outgrown { founders: 3, .. })));
        world.run(TIMEOUT)?;
        world.network().partition(&[3, 4]);
        for host in 0..3 {
            world.restart(host);
        }
        world.await_view(&[0, 1, 2])?;
        world.run(2 * TIMEOUT)?;
        world.settle()?;
        world.workload.recorder.judge(true)?;
        world.spared(&[3, 4])
    });
}

#[test]
fn replicas_that_all_restart_found_the_group_again_beside_its_senders() -> Outcome {
    let mut world = World::replicas_and_senders(2)?;
    for host in 0..3 {
        world.restart(host);
    }
    world.await_view(&[0, 1, 2, 3, 4])?;
    assert!((3..5).all(|host| world.seen(host).exclusions == [Reason::StateLost]));
    world.conclude()
}

#[test]
fn the_last_holders_leave_only_once_a_joiner_has_the_state() {
    for holders in 1..=2 {
        needs(Rule::LastHolderFinishesTransfer, "Excluded", || {
            let mut world = World::group_with(holders, holders + 1, |setup| {
                (setup.options.stateful, setup.settings.slow_timeout) = (true, 10 * TIMEOUT);
            })?;
            world.intercept(|_, _, datagram| datagram.is_on_a_channel() && has_data(datagram));
            world.start(holders);
            world.until("the joiner is admitted", |world| world.seen(holders).views == 1)?;
            for host in 0..holders {
                world.leave(host);
            }
            world.run(6 * TIMEOUT)?;
            world.spared(&[holders])?;
            world.network().heal();
            world.await_view(&[holders])?;
            world.spared(&(0..=holders).collect::<Vec<_>>())?;
            world.conclude()
        });
    }
}

#[test]
fn the_last_holder_is_told_if_its_joiner_never_gets_the_state() -> Outcome {
    // The joiner gives up first if it is no more patient than the donor. After a failed transfer it is more patient.
    for wait in [TICK, 7 * TIMEOUT] {
        let mut world = World::group_with(1, 2, |setup| {
            (setup.options.stateful, setup.settings.slow_timeout, setup.behaviour.mute) = (true, 6 * TIMEOUT, 1.0);
        })?;
        world.start(1);
        world.until("the joiner is admitted", |world| world.seen(1).views == 1)?;
        world.run(wait)?;
        assert_eq!(world.close(0)?, Some(Reason::StateNotGiven));
        world.workload.recorder.judge(false)?;
    }
    Ok(())
}

#[test]
fn panics_do_not_take_a_group_below_its_floor() {
    for (has_state, pause) in [(false, TIMEOUT), (true, TIMEOUT), (true, Duration::ZERO)] {
        needs(Rule::PanicIsFailure, "Alone", || {
            let mut world = World::group_with(3, 3, |setup| setup.options.stateful = has_state)?;
            world.drop_events(2);
            world.run(pause)?;
            assert!(pause.is_zero() || world.agree(&[0, 1]), "the first panic costs no time-out");
            world.drop_events(1);
            world.run(TICK)?;
            world.say(0, Safe)?;
            world.run(3 * TIMEOUT)?;
            expect(world.seen(0).blocked && world.handed(0, 0) == 0, "Alone: one member goes on by itself")?;
            assert_eq!(world.view(0).decision().unwrap().sizing.size, 3);
            world.admit(1..3)?;
            world.spared(&[0])?;
            world.conclude()
        });
    }
}

#[test]
fn senders_block_when_the_only_holder_panics() -> Outcome {
    let mut world = World::of(3, 1, |_| {});
    stateful(&mut world.setups[0]);
    world.admit([0])?;
    world.admit(1..3)?;
    world.drop_events(0);
    world.await_blocked(1)?;
    assert_eq!(world.view(1).members().len(), 3);
    world.workload.recorder.judge(false)
}

#[test]
fn an_excluded_member_that_could_found_alone_waits_to_rejoin() {
    needs(Rule::FormerMembersWait, "Rival", || {
        let mut world = World::of(3, 1, |_| {});
        world.admit(0..3)?;
        world.mute(2);
        world.await_view(&[0, 1])?;
        world.run(5 * TIMEOUT)?;
        expect(world.seen(2).view.is_none(), "Rival: the excluded member has founded a group")?;
        assert!(world.seen(2).warnings.contains(&Warning::AwaitingRejoin));
        world.conclude()
    });
}

#[test]
fn a_member_that_only_multicast_reaches_is_the_one_to_be_excluded() {
    for deaf in 0..3 {
        needs(Rule::PingsMustBeAnswered, "Hang", || {
            let (mut world, healthy) = (World::group(3)?, [(deaf + 1) % 3, (deaf + 2) % 3]);
            world.network().ports[deaf].blocks_unicast = true;
            let mut first = true;
            world.intercept(move |_, to, datagram| to == deaf && has_data(datagram) && std::mem::take(&mut first));
            world.say(healthy[0], Safe)?;
            world.until("the message is delivered", |world| world.handed(healthy[1], healthy[0]) == 1)?;
            world.await_view(&healthy)?;
            world.settle()?;
            world.spared(&healthy)?;
            world.conclude()
        });
    }
}

#[test]
fn a_long_wait_before_founding_is_announced() -> Outcome {
    let mut world = World::of(1, 1, |setup| setup.settings.failure_timeout = Duration::from_secs(60));
    world.start(0);
    world.run(TICK)?;
    assert!(matches!(world.seen(0).warnings[..], [Warning::Listening(span)] if span.as_secs_f64().round() == 30.0));
    Ok(())
}

#[test]
fn a_stale_member_does_not_refound_past_a_later_view_that_is_blocked() {
    needs(Rule::NoRefoundingPastLaterView, "Excluded", || {
        let mut world = World::group_with(3, 3, stateful)?;
        world.network().partition(&[2]);
        world.await_view(&[0, 1])?;
        world.say(0, Safe)?;
        world.restart(0);
        world.await_view(&[0, 1])?;
        world.run(TIMEOUT)?;
        world.network().partition(&[0]);
        (0..2).try_for_each(|host| world.await_blocked(host))?;
        // As if the decision that excluded it were too old to be remembered.
        world.intercept(|from, to, datagram| {
            from < 2 && to == 2 && matches!(datagram.control(), Some(Control::Commit(_)))
        });
        world.network().cuts.retain(|&(from, to)| from != 2 && to != 2);
        world.run(4 * TIMEOUT)?;
        world.settle()?;
        world.spared(&[1])?;
        world.conclude()
    });
}

#[test]
fn a_founding_with_a_former_member_says_that_history_may_be_lost() -> Outcome {
    let mut world = World::group(3)?;
    world.mute(2);
    world.until("one is excluded", |world| !world.seen(2).exclusions.is_empty())?;
    for host in 0..2 {
        world.restart(host);
    }
    world.settle()?;
    assert!((0..3).all(|host| world.seen(host).warnings.contains(&Warning::HistoryMayBeLost)));
    world.conclude()
}

#[test]
fn a_half_deaf_holder_goes_in_place_of_healthy_senders() -> Outcome {
    let mut world = World::replicas_and_senders(2)?;
    for host in [1, 3, 4] {
        world.cut(host, 2);
    }
    world.run(4 * TIMEOUT)?;
    world.spared(&[0, 1, 3, 4])?;
    assert!(world.agree(&[0, 1, 3, 4]));
    world.conclude()
}

#[test]
fn visitors_do_not_wear_the_floor_down() -> Outcome {
    let mut world = World::group_with(5, 6, |_| {})?;
    world.setups[5].options.founders = 1;
    for host in 3..5 {
        world.crash(host, false);
    }
    for _ in 0..3 {
        world.admit([5])?;
        world.leave_and_end(5)?;
    }
    world.await_view(&[0, 1, 2])?;
    assert_eq!(world.view(0).floor(), 3);
    world.conclude()
}

#[test]
fn a_sender_that_is_gone_for_good_does_not_keep_the_replicas_blocked() -> Outcome {
    let mut world = World::replicas_and_senders(1)?;
    world.crash(2, false);
    world.await_view(&[0, 1, 3])?;
    for host in [0, 3] {
        world.crash(host, true);
    }
    world.await_blocked(1)?;
    world.admit([0, 2])?;
    world.spared(&[1])?;
    world.conclude()
}

#[test]
fn members_that_a_stuck_flush_does_not_reach_are_told_too() {
    needs(Rule::WedgedPeersBlock, "Hang", || {
        let mut world = World::group(5)?;
        // Each hears a quorum, but no three hear each other. Members 2 and 3 wait for 1, which follows 0.
        for (a, b) in [(0, 2), (0, 3), (2, 3), (1, 4)] {
            world.network().cuts.extend([(a, b), (b, a)]);
        }
        (0..5).try_for_each(|host| world.await_blocked(host))?;
        world.conclude()
    });
}
