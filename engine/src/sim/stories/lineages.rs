//! Founding, refusals, refounding, and lineages that meet.

use super::broken_peers::falsify;
use super::*;
use crate::Order::Safe;
use crate::sim::network::address;
use crate::{MAX_MEMBERS, Refusal};
use vcast_wire::control::Control;
use vcast_wire::ids::{LineageId, ViewId};

impl World {
    /// Of four hosts without multicast, 0 is blocked in a forced lineage, 1 has restarted, and 2 and 3 are cut off in
    /// the old one.
    fn two_blocked_lineages() -> Result<Self, String> {
        let mut world = Self::group_with(4, 4, unicast_only)?;
        world.network().partition(&[2, 3]);
        world.crash(0, true);
        (1..4).try_for_each(|host| world.await_blocked(host))?;
        world.force(1);
        world.await_view(&[1])?;
        // This process has never met the two that were left behind.
        world.start(0);
        world.await_view(&[0, 1])?;
        world.run(TIMEOUT)?;
        world.restart(1);
        world.await_blocked(0)?;
        Ok(world)
    }

    /// Starts `host`, and returns why the running group, which takes no notice, refuses it.
    fn refusal_of(&mut self, host: Host) -> Result<Refusal, String> {
        self.start(host);
        self.until("the joiner is refused", |world| world.seen(host).refusal.is_some())?;
        assert_eq!(self.seen(0).views, 1);
        Ok(self.seen(host).refusal.clone().unwrap())
    }
}

fn unicast_only(setup: &mut Setup) {
    (setup.settings.multicast, setup.seeds) = (None, vec![address(0, 1)]);
}

#[test]
fn simultaneous_starts_found_one_lineage() -> Outcome {
    for founders in 1..=6 {
        let mut world = World::of(6, founders, |_| {});
        world.admit(0..6)?;
        world.spared(&[0, 1, 2, 3, 4, 5])?;
        world.conclude()?;
    }
    Ok(())
}

#[test]
fn too_few_founders_wait_and_say_so() -> Outcome {
    let mut world = World::of(3, 3, |_| {});
    for host in 0..2 {
        world.start(host);
    }
    world.keeps_its_views(5 * TIMEOUT)?;
    assert_eq!(world.seen(0).warnings, [crate::Warning::TooFewFounders { present: 2, needed: 3 }]);
    world.admit([2])?;
    world.conclude()
}

#[test]
fn a_name_in_use_is_refused() -> Outcome {
    let mut world = World::group_with(3, 4, |_| {})?;
    world.setups[3].settings.name = "n001".into();
    assert_eq!(world.refusal_of(3)?, Refusal::NameTaken { name: "n001".into(), by: address(1, 1) });
    world.conclude()
}

#[test]
fn another_ring_size_is_refused() -> Outcome {
    let mut world = World::group_with(3, 4, |_| {})?;
    world.setups[3].settings.ring_size = 8192;
    assert!(world.refusal_of(3)?.to_string().starts_with("ring_size is 8192 here but 4096"));
    world.conclude()
}

#[test]
fn a_joiner_beyond_the_largest_view_is_refused() -> Outcome {
    let mut world = World::of(MAX_MEMBERS + 1, MAX_MEMBERS, |setup| setup.tuning.lag = TICK / 2);
    world.admit(0..MAX_MEMBERS)?;
    assert_eq!(world.refusal_of(MAX_MEMBERS)?, Refusal::GroupFull);
    world.workload.recorder.judge(false)
}

#[test]
fn a_survivor_refounds_with_its_state_once_the_others_have_restarted() -> Outcome {
    for adjust in [|_: &mut Setup| {}, unicast_only] {
        let mut world = World::group_with(3, 3, |setup| {
            setup.options.stateful = true;
            adjust(setup);
        })?;
        let first = world.view(2).lineage();
        for host in 0..2 {
            world.crash(host, true);
        }
        world.start(0);
        world.keeps_its_views(3 * TIMEOUT)?;
        assert!(world.seen(2).blocked);
        world.admit([1])?;
        assert!(world.view(2).lineage() != first && world.view(2).rank() == 0);
        world.spared(&[2])?;
        world.conclude()?;
    }
    Ok(())
}

#[test]
fn an_operator_forces_a_blocked_minority_to_go_on() -> Outcome {
    let mut world = World::group(5)?;
    world.force(4);
    world.keeps_its_views(TIMEOUT)?;
    for host in 0..3 {
        world.crash(host, true);
    }
    world.say(3, Safe)?;
    world.keeps_its_views(3 * TIMEOUT)?;
    assert!(world.seen(3).blocked && world.seen(4).blocked);
    world.force(4);
    world.await_view(&[3, 4])?;
    assert_eq!(world.handed(4, 3), 1);
    world.conclude()
}

#[test]
fn a_forced_side_does_not_make_up_a_quorum_for_those_it_left_behind() {
    needs(Rule::RefoundersFallSilent, "Excluded", || {
        let mut world = World::group(5)?;
        world.network().partition(&[3, 4]);
        world.crash(0, true);
        (1..5).try_for_each(|host| world.await_blocked(host))?;
        // One of the forced side never finishes the old view, so the other goes on serving that view.
        world.intercept(|_, to, datagram| to == 4 && matches!(datagram.control(), Some(Control::Commit(_))));
        world.force(3);
        world.until("the forced view is installed", |world| world.view(3).members().len() == 2)?;
        world.crash(4, true);
        world.await_blocked(3)?;
        world.network().heal();
        world.run(4 * TIMEOUT)?;
        world.spared(&[3])?;
        world.force(3);
        world.conclude()
    });
}

#[test]
fn two_blocked_lineages_that_are_the_whole_group_go_on_without_multicast() {
    needs(Rule::StrandedAreGreeted, "Hang", || World::two_blocked_lineages()?.conclude());
}

#[test]
fn a_stranded_member_that_restarts_counts_once_towards_a_refounding() -> Outcome {
    let mut world = World::two_blocked_lineages()?;
    world.crash(3, true);
    world.network().heal();
    world.run(4 * TIMEOUT)?;
    world.restart(2);
    world.run(2 * TIMEOUT)?;
    assert!(world.seen(0).blocked);
    world.start(3);
    world.conclude()
}

#[test]
fn a_member_that_leaves_a_forced_view_is_handed_nothing_that_the_quorum_may_lack() -> Outcome {
    let mut world = World::group(5)?;
    world.network().partition(&[3, 4]);
    world.say(4, Safe)?;
    world.await_view(&[0, 1, 2])?;
    world.run(TIMEOUT)?;
    world.force(4);
    assert_eq!(world.close(3)?, Some(Reason::Unconfirmed));
    assert_eq!(world.handed(3, 4), 0);
    world.network().heal();
    world.conclude()
}

#[test]
fn under_the_available_policy_both_sides_go_on_and_the_minority_later_loses() -> Outcome {
    let mut world = World::group_with(5, 5, |setup| setup.options.available = true)?;
    world.network().partition(&[0, 1]);
    world.await_view(&[0, 1])?;
    world.await_view(&[2, 3, 4])?;
    world.say(0, Safe)?;
    assert_eq!(world.handed(1, 0), 1);
    world.settle()?;
    assert!((0..2).all(|host| world.seen(host).exclusions == [Reason::LineageLost]));
    world.spared(&[2, 3, 4])?;
    world.conclude()
}

#[test]
fn of_two_lineages_that_meet_the_older_wins() -> Outcome {
    for adjust in [|_: &mut Setup| {}, unicast_only] {
        let mut world = World::of(5, 1, adjust);
        world.network().partition(&[4]);
        world.admit([4])?;
        for host in 0..4 {
            world.start(host);
        }
        world.await_view(&[0, 1, 2, 3])?;
        world.settle()?;
        assert!((0..4).all(|host| world.seen(host).exclusions == [Reason::LineageLost]));
        world.spared(&[4])?;
        world.conclude()?;
    }
    Ok(())
}

#[test]
fn a_joiner_that_knows_one_member_learns_where_the_others_are() -> Outcome {
    let mut world = World::group_with(4, 5, unicast_only)?;
    world.crash(0, false);
    world.await_view(&[1, 2, 3])?;
    world.admit([0, 4])?;
    world.conclude()
}

#[test]
fn the_only_seed_finds_its_group_again_after_a_restart() -> Outcome {
    let mut world = World::group_with(3, 3, unicast_only)?;
    world.crash(0, false);
    world.await_view(&[1, 2])?;
    world.admit([0])?;
    world.conclude()
}

#[test]
fn a_joiner_that_missed_its_admission_returns_as_a_new_incarnation() -> Outcome {
    let mut world = World::group_with(2, 3, |_| {})?;
    let mut admitted = false;
    world.intercept(move |from, to, datagram| {
        admitted |= matches!(datagram.control(), Some(Control::Commit(_)));
        admitted && (from == 2 || to == 2)
    });
    world.start(2);
    world.until("it is admitted and dropped", |world| world.seen(0).views == 3)?;
    world.conclude()
}

#[test]
fn a_dead_members_address_does_not_lead_to_another_deployment() {
    needs(Rule::AddressKeepsItsName, "Churn", an_address_passes_to_another_deployment);
}

fn an_address_passes_to_another_deployment() -> Outcome {
    let mut world = World::of(6, 3, unicast_only);
    for setup in &mut world.setups[3..] {
        setup.seeds = vec![address(3, 1)];
    }
    world.admit(0..3)?;
    for host in 3..6 {
        world.start(host);
    }
    world.await_view(&[3, 4, 5])?;
    world.crash(2, true);
    (world.setups[2].settings.name, world.setups[2].seeds) = ("newcomer".into(), vec![address(3, 1)]);
    world.start(2);
    world.await_view(&[2, 3, 4, 5])?;
    world.await_view(&[0, 1])?;
    world.keeps_its_views(10 * TIMEOUT)?;
    world.spared(&[0, 1, 2, 3, 4, 5])?;
    world.workload.recorder.judge(false)
}

#[test]
fn greetings_to_a_peer_that_is_switched_off_back_off_and_still_find_it() -> Outcome {
    let mut world = World::of(2, 2, |setup| (setup.settings.multicast, setup.seeds) = (None, Vec::new()));
    world.setups[0].seeds = vec![address(1, 1)];
    world.start(0);
    world.run(2 * TIMEOUT)?;
    let greetings = world.intercept(|from, _, _| from == 0);
    world.run(70 * TICK)?;
    assert_eq!(greetings.borrow().len(), 10);
    world.network().heal();
    world.admit([1])?;
    world.conclude()
}

/// A refounding can admit a joiner that the old lineage has admitted too. Both then send it a state.
#[test]
fn a_joiner_takes_no_state_that_was_sent_in_another_lineage() {
    needs(Rule::ChannelsKeepLineage, "Foreign", || {
        let mut world = World::group_with(3, 4, |setup| setup.options.stateful = true)?;
        let state = world.intercept(|_, to, datagram| to == 3 && datagram.is_on_a_channel() && has_data(datagram));
        world.start(3);
        world.until("the joiner is admitted", |world| world.seen(3).views == 1)?;
        world.run(3 * TICK)?;
        let (joiner, own) = (world.application(3).member.incarnation, world.view(3).lineage());
        let [right, wrong] = [own, LineageId(!own.0)]
            .map(|lineage| ViewId::of_channel_to(joiner, Some(lineage)).lineage.0.to_le_bytes());
        for (from, to, datagram) in state.take() {
            let foreign = falsify(&datagram, &right, &wrong).expect("the datagram names its channel");
            world.replay(&[(from, to, foreign)]);
        }
        world.run(3 * TICK)?;
        if world.application(3).has_state() {
            return Err("Foreign: the joiner has taken the state of another lineage".into());
        }
        world.conclude()
    });
}

/// Gives the next process on `host` a default name, which differs from the others there by `pid`.
fn name_by_default(world: &mut World, host: Host, pid: u32) {
    world.setups[host].settings.name = format!("host{host}-{pid}~0123abcd");
}

#[test]
fn a_default_name_does_not_lead_to_another_deployment_on_the_same_host() {
    for (crashes, has_peers) in [(1, true), (1, false), (2, true)] {
        needs(Rule::AddressKeepsItsName, "Merged", || {
            let mut world = World::of(4, 3, unicast_only);
            for host in 0..4 {
                name_by_default(&mut world, host, 1);
            }
            world.admit(0..3)?;
            for host in 3 - crashes..3 {
                world.crash(host, true);
            }
            // The other deployment has the same group name, and takes over the last member's address.
            name_by_default(&mut world, 2, 2);
            for host in [2, 3] {
                world.setups[host].options.founders = 2;
                world.setups[host].seeds = if host == 3 || has_peers { vec![address(2, 1)] } else { Vec::new() };
            }
            world.run(2 * TIMEOUT)?;
            for host in 2..4 {
                world.start(host);
            }
            world.run(20 * TIMEOUT)?;
            if !world.agree(&[2, 3]) || world.spared(&[0, 2, 3]).is_err() {
                return Err("Merged: the deployments have met".into());
            }
            world.workload.recorder.judge(false)
        });
    }
}

#[test]
fn a_blocked_member_finds_a_restarted_one_that_has_a_default_name_and_no_peers() -> Outcome {
    let mut world = World::of(2, 2, |setup| (setup.settings.multicast, setup.seeds) = (None, Vec::new()));
    world.setups[0].seeds = vec![address(1, 1)];
    for host in 0..2 {
        name_by_default(&mut world, host, 1);
    }
    world.admit(0..2)?;
    world.crash(0, true);
    world.until("the survivor is blocked", |world| world.seen(1).blocked)?;
    name_by_default(&mut world, 0, 2);
    world.setups[0].seeds.clear();
    world.start(0);
    world.until("they have met", |world| world.seen(0).warnings.contains(&crate::Warning::GroupBlocked))?;
    world.workload.recorder.judge(false)
}
