//! The promises of pace, restart, replay and repair, and what an operator can do.

use vcast_journal::disk::Crash::{Kill, PowerCut};
use vcast_journal::job::Start;
use vcast_wire::control::Control;
use vcast_wire::inquiry::{Eviction, Inquiry, Response};

use super::{BEAT, Setup, TIMEOUT, World};
use crate::protocol::time::Time;
use crate::sim::{Host, Outcome, TICK};
use crate::{View, Warning};

/// Each member sends a message about every tenth of a tick.
fn steady(_: Host, setup: &mut Setup) {
    (setup.behaviour.gap, setup.behaviour.padding) = (TICK / 5, 100);
}

impl World {
    fn stop_sending(&mut self, host: Host) {
        self.with(host, |process| process.application.quota = 0);
    }
}

#[test]
fn no_minority_delays_a_commit() -> Outcome {
    let faults: [fn(&mut World, Host); 3] = [
        |world, host| world.pause(host, 2 * TIMEOUT),
        |world, host| world.setups[host].disk.stall_until(world.now() + 2 * TIMEOUT),
        |world, host| world.network().partition(&[host]),
    ];
    for fault in faults {
        let mut world = World::journal(3, 3, steady)?;
        let [leader, sender, victim] = world.roles();
        let since = world.now();
        world.send(sender, 1 << 20);
        fault(&mut world, victim);
        world.run(2 * TIMEOUT)?;
        world.heal();
        world.until("the victim has caught up under load", |world| {
            world.application(victim).next_index + 10 > world.workload.ledger.last_index()
        })?;
        assert!(world.longest_gap(sender, since) < BEAT, "{:?}", world.longest_gap(sender, since));
        assert_eq!(world.leader(), Some(leader));
        world.stop_sending(sender);
        world.conclude()?;
    }
    Ok(())
}

#[test]
fn a_leader_that_ends_falls_silent_or_stalls_is_replaced_within_a_few_beats() -> Outcome {
    type Fault = fn(&mut World, Host);
    let faults: [(Fault, u32); 4] = [
        (|world, host| world.strike(host, Kill), 2),
        (|world, host| world.strike(host, PowerCut), 9),
        (|world, host| world.with(host, |process| process.engine.leave(&process.application.shared)), 2),
        (|world, host| world.setups[host].disk.stall_until(world.now() + 4 * TIMEOUT), 2),
    ];
    for (fault, beats) in faults {
        let mut world = World::journal(3, 3, steady)?;
        let [leader, sender, _] = world.roles();
        world.send(sender, 1 << 20);
        world.run(TIMEOUT)?;
        let since = world.now();
        fault(&mut world, leader);
        world.run(2 * TIMEOUT)?;
        assert!(world.longest_gap(sender, since) < beats * BEAT, "{:?}", world.longest_gap(sender, since));
        assert_ne!(world.leader(), Some(leader));
        world.stop_sending(sender);
        world.conclude()?;
    }
    Ok(())
}

#[test]
fn a_standby_that_is_far_away_keeps_up_and_delays_nobody() -> Outcome {
    // With the default time-outs, these are round trips of 100 and 300 ms.
    for distance in [5 * BEAT, 15 * BEAT] {
        let mut world = World::journal(3, 4, |host, setup| {
            (setup.options.standby, setup.settings.ring_size) = (host == 3, 256 << 10);
            (setup.settings.multicast, setup.seeds) = (None, 3);
            steady(host, setup);
        })?;
        let ([leader, sender, _], standby) = (world.roles(), 3);
        world.network().ports[standby].distance = distance;
        let since = world.now();
        world.send(sender, 1 << 20);
        world.start(standby);
        world.run(40 * distance)?;
        let (views, committed) = (world.workload.ledger.counts().1, world.workload.ledger.last_index());
        world.run(2 * distance)?;
        assert!(world.application(standby).next_index > committed);
        world.run(4 * TIMEOUT)?;
        assert!(world.longest_gap(sender, since) < BEAT, "{:?}", world.longest_gap(sender, since));
        assert_eq!((world.leader(), world.workload.ledger.counts().1), (Some(leader), views));
        assert!(!world.application(standby).is_blocked);
        world.stop_sending(sender);
        world.conclude()?;
    }
    Ok(())
}

#[test]
fn any_majority_resumes_by_itself_whatever_founders_says() -> Outcome {
    for absent in 0..3 {
        let mut world = World::journal(3, 3, steady)?;
        world.commit(0, 50)?;
        for host in 0..3 {
            world.strike(host, PowerCut);
            world.setups[host].options.founders = 9;
        }
        let since = world.now();
        for host in (0..3).filter(|&host| host != absent) {
            world.start(host);
        }
        world.commit((absent + 1) % 3, 1)?;
        assert!(world.now() - since <= 8 * BEAT, "{:?}", world.now() - since);
        world.conclude()?;
    }
    Ok(())
}

#[test]
fn members_and_listeners_start_at_any_index_and_run_into_the_live_stream() -> Outcome {
    for founders in [3, 0] {
        let mut world = World::journal(3, 4, |_, setup| setup.behaviour.burst = 7)?;
        world.commit(0, 600)?;
        for index in [1, 2, 301, 302, 303, 602] {
            (world.setups[3].options.founders, world.setups[3].options.start) = (founders, Start::Index(index));
            world.start(3);
            world.send(1, 20);
            world.settle_all()?;
            world.strike(3, Kill);
        }
        world.conclude()?;
    }
    Ok(())
}

#[test]
fn a_reader_that_asks_for_more_than_is_retained_is_told() -> Outcome {
    let mut world =
        World::journal(3, 4, |_, setup| (setup.retain_bytes, setup.behaviour.padding) = (Some(8 << 10), 300))?;
    world.commit(0, 1000)?;
    (world.setups[3].options.founders, world.setups[3].options.start) = (0, Start::Index(2));
    world.start(3);
    world.until("the listener stops", |world| !world.workload.stops.is_empty())?;
    assert!(world.workload.stops[0].1.starts_with("NotRetained { index: 2,"), "{:?}", world.workload.stops);
    Ok(())
}

#[test]
fn a_blank_member_starts_from_a_snapshot_and_takes_over_the_vote_of_its_name() -> Outcome {
    let mut world = World::journal(3, 3, |_, setup| {
        (setup.options.stateful, setup.options.start) = (true, Start::Snapshot);
        (setup.behaviour.snapshot_every, setup.behaviour.padding) = (100, 300);
    })?;
    let [leader, other, replaced] = world.roles();
    world.commit(leader, 1000)?;
    world.wipe(replaced);
    world.start(replaced);
    world.settle_all()?;
    assert!(world.application(replaced).saved > 800 && world.application(replaced).arrivals.len() < 200);
    world.run(TIMEOUT)?;
    world.strike(other, Kill);
    world.commit(replaced, 5)?;
    world.conclude()
}

#[test]
fn a_follower_displaces_no_voter_and_an_operator_can() -> Outcome {
    let mut world = World::journal(3, 4, |_, _| {})?;
    let [leader, a, away] = world.roles();
    world.start(3);
    world.strike(away, Kill);
    world.run(4 * TIMEOUT)?;
    assert_eq!(world.voters(), [0, 1, 2]);
    world.change_voter(3, 3, true);
    world.until("it is added", |world| world.voters().len() == 4)?;
    for removed in [away, leader] {
        world.change_voter(a, removed, false);
        world.until("it is removed", |world| !world.voters().contains(&removed))?;
    }
    world.run(2 * TIMEOUT)?;
    assert_eq!(world.voters(), [a, 3]);
    world.conclude()
}

#[test]
fn voters_that_are_all_damaged_in_different_places_repair_each_other() -> Outcome {
    let mut world = World::journal(3, 3, |_, _| {})?;
    for _ in 0..8 {
        world.commit(0, 1)?;
    }
    world.settle_all()?;
    let sender = world.application(0).id;
    for host in 0..3 {
        world.strike(host, PowerCut);
        world.rot_message(host, sender, 2 * host as u64 + 1);
    }
    world.start(0);
    world.run(3 * TIMEOUT)?;
    assert!(world.application(0).warnings.contains(&Warning::NoGoodCopy));
    world.start(1);
    world.start(2);
    world.conclude()
}

#[test]
fn a_lost_majority_waits_for_force_and_then_says_what_it_may_lose() -> Outcome {
    let mut world = World::journal(3, 3, |_, _| {})?;
    let [a, b, survivor] = world.roles();
    world.commit(a, 5)?;
    world.settle_all()?;
    let last_index = world.workload.ledger.last_index();
    world.split(&[&[a, b]]);
    world.commit(a, 5)?;
    for host in [a, b] {
        world.wipe(host);
        world.start(host);
    }
    world.heal();
    world.run(4 * TIMEOUT)?;
    assert!(world.application(survivor).is_blocked && world.view(a).is_none());

    world.workload.ledger.forget_after(last_index);
    world.with(survivor, |process| process.engine.force(&process.application.shared));
    world.until("the group goes on", |world| {
        world.view(survivor).is_some_and(View::history_may_be_lost) || world.view(a).is_some()
    })?;
    assert!(world.application(survivor).warnings.contains(&Warning::EntriesMayBeLost { last_index }));
    world.until("there are three voters again", |world| world.voters().len() == 3 && world.view(a).is_some())?;
    world.conclude()
}

#[test]
fn a_journal_in_memory_survives_a_restart_of_each_member_in_turn() -> Outcome {
    let mut world = World::journal(3, 3, |_, setup| setup.options.durable = false)?;
    for host in 0..3 {
        world.commit(host, 10)?;
        world.restart(host, Kill);
        world.settle_all()?;
        world.run(TIMEOUT / 2)?;
    }
    assert_eq!(world.application(2).arrivals.len(), 30);
    world.conclude()
}

#[test]
fn members_that_leave_together_all_have_their_messages_committed() -> Outcome {
    let mut world = World::of(3, 3, |_, setup| setup.behaviour.burst = 50);
    for host in 0..3 {
        world.start(host);
        world.send(host, 1);
    }
    world.run(TICK / 100)?;
    for host in 0..3 {
        world.with(host, |process| process.engine.leave(&process.application.shared));
    }
    world.until("all have left", |world| world.running().count() == 0)?;
    assert!(world.workload.stops.is_empty() && world.now() < Time(0) + TIMEOUT / 2, "{:?}", world.now());
    assert_eq!(world.workload.ledger.counts().0, 3);
    Ok(())
}

#[test]
fn an_evicted_leader_is_told_and_a_follower_takes_its_vote() -> Outcome {
    let mut world = World::journal(3, 4, |_, _| {})?;
    let [leader, asked, other] = world.roles();
    world.start(3);
    world.settle_all()?;
    let member = world.view(leader).ok_or("no view")?.me().incarnation();
    world.until("the leader has stopped", |world| {
        let view = world.view(asked).map(View::id).unwrap_or_default();
        let eviction = Some(Eviction { view, member, response: Response::Answers });
        let inquiry = Inquiry { group: "g".into(), reply_to: 1, nonce: 1, wants_listing: true, eviction };
        world.tell(asked, &Control::Inquiry(inquiry.into()));
        !world.workload.stops.is_empty()
    })?;
    assert_eq!(std::mem::take(&mut world.workload.stops), [(leader, "Evicted".into())]);
    world.until("the vacancy is filled", |world| world.voters() == [asked, other, 3])?;
    world.conclude()
}

#[test]
fn damage_that_the_leader_has_deleted_is_repaired_by_a_member_that_keeps_more() -> Outcome {
    let mut world = World::journal(3, 3, |_, setup| setup.behaviour.padding = 300)?;
    let [leader, damaged, _] = world.roles();
    world.commit(leader, 600)?;
    let sender = world.application(leader).id;
    world.with(leader, |process| process.application.release());
    world.run(2 * TIMEOUT)?;
    world.strike(damaged, Kill);
    world.rot_message(damaged, sender, 3);
    world.start(damaged);
    world.settle_all()?;
    assert_eq!(world.application(damaged).arrivals.len(), 600);
    world.conclude()
}

#[test]
fn a_listener_that_reads_nothing_takes_only_a_few_rings_and_then_gets_all() -> Outcome {
    let mut world = World::journal(3, 4, |_, setup| (setup.tuning.queue, setup.behaviour.gap) = (4, TICK / 20))?;
    (world.setups[3].options.founders, world.setups[3].options.start) = (0, Start::Index(1));
    world.start(3);
    world.settle_all()?;
    world.with(3, |process| process.application.reads_from = Time::NEVER);
    world.commit(0, 3000)?;
    let status = world.processes[3].as_ref().ok_or("it has stopped")?.engine.roster.show(Time(0));
    assert!(status[0].journal.as_ref().is_some_and(|journal| journal.last_index < 500), "{status:?}");
    world.with(3, |process| process.application.reads_from = Time(0));
    world.conclude()
}

#[test]
fn a_blank_member_catches_up_while_retention_deletes_under_load() -> Outcome {
    let mut world = World::journal(3, 4, |_, setup| {
        (setup.retain_bytes, setup.behaviour.padding, setup.behaviour.gap) = (Some(32 << 10), 600, TICK / 20);
    })?;
    world.send(0, 1 << 20);
    world.run(2 * TIMEOUT)?;
    world.setups[3].disk.set_sync_time(2 * TICK);
    world.start(3);
    world.run(TIMEOUT / 2)?;
    world.setups[3].disk.set_sync_time(TICK / 50);
    world.until("it has caught up", |world| {
        !world.workload.stops.is_empty() || world.application(3).next_index + 20 > world.workload.ledger.last_index()
    })?;
    world.stop_sending(0);
    world.conclude()
}

#[test]
fn changes_of_the_voters_that_are_asked_for_together_are_all_made() -> Outcome {
    let mut world = World::journal(3, 4, |_, _| {})?;
    let [leader, kept, removed] = world.roles();
    world.start(3);
    world.change_voter(3, removed, false);
    world.change_voter(3, 3, true);
    let mut wanted = [leader, kept, 3];
    wanted.sort();
    world.until("both are made", |world| world.voters() == wanted)?;
    world.conclude()
}

#[test]
fn a_founder_that_returns_under_another_name_before_the_founding_is_no_obstacle() -> Outcome {
    let mut world = World::of(4, 3, |_, _| {});
    world.stall_disk(2);
    for host in 0..3 {
        world.start(host);
    }
    world.run(TIMEOUT / 2)?;
    world.strike(2, Kill);
    world.start(3);
    world.conclude()
}

#[test]
fn a_member_whose_first_word_of_its_new_address_is_lost_is_still_reached() -> Outcome {
    let mut world = World::journal(3, 3, |_, _| {})?;
    let [leader, moved, _] = world.roles();
    let address = crate::sim::network::address(moved, 2);
    world.network().partition(&[moved]);
    world.network().ports[moved].listening = Some(address);
    world.with(moved, |process| {
        process.engine.address = address;
        for role in process.engine.roster.roles() {
            role.parts_mut().0.settings.address = address;
            role.on_address_changed();
        }
        process.engine.ring();
    });
    world.send(leader, 5);
    world.run(2 * BEAT)?;
    world.conclude()
}
