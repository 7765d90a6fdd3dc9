//! Each story ends well, and fails when its rule is switched off.

use std::cell::Cell;
use std::rc::Rc;

use vcast_journal::disk::Crash::{Kill, PowerCut};
use vcast_journal::job::Start;
use vcast_journal::store::Rule as StoreRule;
use vcast_wire::chunk::Chunk;
use vcast_wire::control::Control;
use vcast_wire::journal::JournalMessage;

use super::{BEAT, TIMEOUT, World};
use crate::Warning;
use crate::protocol::audit::Rule;
use crate::sim::stories::{has_data, needs};
use crate::sim::{Host, Outcome, TICK};

/// The same as [`needs`], for a rule of the store.
fn store_needs(rule: StoreRule, symptom: &str, story: impl Fn(Option<StoreRule>) -> Outcome) {
    story(None).unwrap_or_else(|error| panic!("with the rule: {error}"));
    let error = story(Some(rule)).expect_err("the story ends well without the rule");
    assert!(error.contains(&format!("{symptom}:")), "without the rule: {error}");
}

#[test]
fn a_vote_that_a_power_cut_undoes_elects_no_second_leader() {
    needs(Rule::SyncVoteFirst, "Changed", || {
        let mut world = World::journal(3, 3, |_, _| {})?;
        let [first, second, voter] = world.roles();
        world.split(&[&[first, voter]]);
        world.keep_from_standing(voter, |_| false);
        world.strike(second, Kill);
        world.stall_disk(voter);
        world.restart(first, Kill);
        world.run(TIMEOUT / 2)?;
        world.strike(first, Kill);

        world.split(&[&[second, voter]]);
        world.restart(voter, PowerCut);
        world.keep_from_standing(voter, |_| false);
        world.start(second);
        world.commit(second, 5)?;
        world.start(first);
        world.conclude()
    });
}

#[test]
fn a_follower_counts_only_with_what_it_has_synced() {
    needs(Rule::AcknowledgeOnlySynced, "Changed", || {
        let mut world = World::journal(3, 3, |_, _| {})?;
        let [leader, follower, absent] = world.roles();
        world.split(&[&[leader, follower]]);
        world.stall_disk(follower);
        world.attempt(leader)?;
        world.strike(leader, PowerCut);
        world.restart(follower, PowerCut);
        world.heal();
        world.commit(absent, 3)?;
        world.start(leader);
        world.conclude()
    });
}

#[test]
fn records_count_only_in_the_epoch_that_their_datagram_names() {
    needs(Rule::EpochFence, "Hang", || {
        let mut world = World::journal(3, 4, |host, setup| setup.options.standby = host == 3)?;
        let ([leader, a, b], sender) = (world.roles(), 3);
        world.start(sender);
        world.settle_all()?;
        // The leader appends records that are delayed for long.
        world.split(&[&[leader, sender], &[a, b]]);
        world.network().recording = Some(Vec::new());
        world.send(sender, 60);
        world.run(BEAT)?;
        world.strike(sender, Kill);
        let delayed = world.network().recording.take().unwrap_or_default();
        world.commit(a, 1)?;

        // It cuts them, and leads again.
        world.heal();
        world.settle_all()?;
        let other = world.leader().ok_or("nobody leads")?;
        let follower = a + b - other;
        world.strike(other, Kill);
        world.keep_from_standing(follower, |_| false);
        world.commit(leader, 1)?;
        for datagram in delayed.iter().filter(|datagram| has_data(datagram)) {
            let now = world.now();
            world.network().inject(now, follower, datagram);
        }
        world.send(leader, 60);
        world.conclude()
    });
}

/// Figure 8 of the Raft paper, with three voters.
#[test]
fn a_majority_commits_no_entry_of_an_earlier_epoch_by_itself() {
    needs(Rule::CommitOwnEpoch, "Changed", || {
        let mut world = World::journal(3, 3, |_, _| {})?;
        let [first, second, voter] = world.roles();
        world.split(&[]);
        world.send(first, 40);
        world.run(2 * BEAT)?;
        world.strike(first, Kill);

        // The second is elected, and syncs a view that nobody else gets.
        world.split(&[&[second, voter]]);
        world.keep_from_standing(voter, |_| true);
        world.run(TIMEOUT / 2)?;
        world.strike(second, Kill);

        // The first is elected again. Its old entries reach the voter, but not its new view.
        world.split(&[&[first, voter]]);
        world.keep_from_standing(voter, |bytes| bytes.windows(4).any(|name| name == b"n000"));
        world.start(first);
        world.run(TIMEOUT / 2)?;
        world.strike(first, Kill);

        world.heal();
        world.start(second);
        world.commit(second, 3)?;
        world.start(first);
        world.conclude()
    });
}

#[test]
fn the_voters_change_one_at_a_time() {
    needs(Rule::OneChangeAtATime, "Changed", || {
        let mut world = World::journal(3, 4, |host, setup| setup.options.standby = host == 3)?;
        let ([leader, a, b], standby) = (world.roles(), 3);
        world.start(standby);
        world.settle_all()?;
        world.split(&[&[leader, standby], &[a, b]]);
        for (operator, voter) in [(leader, a), (standby, b)] {
            world.change_voter(operator, voter, false);
            world.run(3 * BEAT)?;
        }
        world.attempt(leader)?;
        world.commit(a, 3)?;
        world.conclude()
    });
}

#[test]
fn a_candidate_goes_by_voters_that_it_does_not_know_to_be_committed() {
    needs(Rule::LatestVotersCount, "Changed", || {
        let mut world = World::journal(3, 3, |_, _| {})?;
        let [leader, a, b] = world.roles();
        // The last that `a` hears is the removal of `b`, which hears nothing.
        let mut has_heard = false;
        world.network().filter = Some(Box::new(move |from, to, datagram| {
            let is_dropped = from == leader && (to == b || has_heard);
            has_heard |= from == leader && to == a && has_data(datagram);
            is_dropped
        }));
        for voter in [b, a] {
            world.change_voter(leader, voter, false);
        }
        world.until("the leader is the only voter", |world| world.voters() == [leader])?;
        world.split(&[&[a, b]]);
        world.commit(leader, 3)?;
        world.attempt(a)?;
        world.conclude()
    });
}

#[test]
fn a_new_identity_does_not_take_the_place_of_the_old_in_one_step() {
    needs(Rule::OldIdentityGoesFirst, "Changed", || {
        let mut world = World::journal(3, 4, |_, _| {})?;
        let ([leader, other, old], new) = (world.roles(), 3);
        world.split(&[&[leader, other]]);
        world.run(2 * TIMEOUT)?;
        // The operator takes the old process for dead, and starts another under its name.
        world.setups[new].settings.name = world.setups[old].settings.name.clone();
        world.split(&[&[leader, other, new]]);
        world.network().filter = Some(Box::new(move |_, to, datagram| to == new && has_data(datagram)));
        world.start(new);
        world.run(3 * BEAT)?;
        world.split(&[&[leader, new], &[other, old]]);
        world.attempt(leader)?;
        world.commit(other, 3)?;
        world.strike(new, Kill);
        world.conclude()
    });
}

#[test]
fn half_of_the_voters_commit_nothing() {
    needs(Rule::StrictMajority, "Changed", || {
        let mut world = World::journal(4, 4, |_, _| {})?;
        let [leader, follower, a, b] = world.roles();
        world.split(&[&[leader, follower]]);
        world.attempt(leader)?;
        // The other three are a majority, even though one of them has lost its disk.
        world.strike(leader, Kill);
        world.wipe(follower);
        world.heal();
        world.run(TIMEOUT)?;
        let was_handed = world.workload.ledger.counts().0 > 0;
        assert!(world.application(a).is_blocked || world.application(b).is_blocked);
        if was_handed {
            Err("Changed: a message was delivered that only one surviving disk in four holds".into())
        } else {
            Ok(())
        }
    });
}

#[test]
fn a_founding_counts_once_every_founder_has_synced_it() {
    needs(Rule::AllFoundersSync, "Changed", || {
        let mut world = World::of(5, 3, |_, _| {});
        world.split(&[&[0, 1, 2]]);
        world.stall_disk(2);
        for host in 0..3 {
            world.start(host);
        }
        world.attempt(0)?;
        // The third founder knows nothing after a power cut, and meets two other processes.
        world.restart(2, PowerCut);
        world.split(&[&[2, 3, 4]]);
        world.start(3);
        world.start(4);
        world.commit(3, 1)
    });
}

/// Starts all founders, and returns their first leader. Its record reaches nobody, and nobody learns that it has one.
fn start_until_first_record(world: &mut World) -> Result<Host, String> {
    let first_leader = Rc::new(Cell::new(None));
    let writer = first_leader.clone();
    world.network().filter = Some(Box::new(move |from, _, datagram| {
        if has_data(datagram) {
            writer.set(Some(from));
        }
        let greeting = match datagram.control() {
            Some(Control::Journal(JournalMessage::Greeting(greeting))) => Some(greeting),
            _ => None,
        };
        has_data(datagram) || greeting.is_some_and(|greeting| greeting.established)
    }));
    for host in world.hosts() {
        world.start(host);
    }
    world.until("one leads", |_| first_leader.get().is_some())?;
    Ok(first_leader.get().unwrap())
}

#[test]
fn founders_that_have_voted_do_not_found_again_without_their_first_leader() {
    needs(Rule::VotesStayInTheirFounding, "Hang", || {
        let mut world = World::of(5, 5, |_, _| {});
        let first_leader = start_until_first_record(&mut world)?;
        let others: Vec<_> = (0..5).filter(|&host| host != first_leader).collect();
        let replaced = others[0];
        world.split(&[&others]);
        world.network().filter = None;
        world.wipe(replaced);
        world.start(replaced);
        world.run(2 * TIMEOUT)?;
        world.heal();
        world.run(2 * TIMEOUT)?;
        world.until("all five run", |world| world.running().count() == 5)?;
        world.conclude()
    });
}

#[test]
fn nobody_founds_beside_a_member_with_a_journal() {
    needs(Rule::FoundOnlyWithoutJournal, "Changed", || {
        let mut world = World::journal(1, 2, |host, setup| setup.settings.name = ["b", "a"][host].into())?;
        world.start(1);
        world.run(TIMEOUT)?;
        world.conclude()
    });
}

#[test]
fn a_journal_of_another_founding_is_refused() {
    needs(Rule::FoundingsNeverMerge, "Merged", || {
        let mut world = World::journal(3, 3, |_, _| {})?;
        let [stranger, ..] = world.roles::<3>();
        world.commit(stranger, 3)?;
        for host in 0..3 {
            world.strike(host, Kill);
        }
        // The operator founds the group anew, and later puts one old directory back.
        let old_disk = std::mem::replace(&mut world.setups[stranger].disk, crate::sim::disk::Disk::new(9));
        world.workload.ledger = Default::default();
        for host in 0..3 {
            world.wipe(host);
            world.start(host);
        }
        world.commit(stranger, 9)?;
        world.strike(stranger, Kill);
        world.setups[stranger].disk = old_disk;
        world.setups[stranger].options.start = vcast_journal::job::Start::Index(1000);
        world.start(stranger);
        world.run(3 * TIMEOUT)?;
        match &world.workload.stops[..] {
            [(host, cause)] if *host == stranger && cause.starts_with("OtherJournal") => Ok(()),
            stops => Err(format!("Merged: the stranger was not refused: {stops:?}")),
        }
    });
}

#[test]
fn an_empty_directory_gets_no_vote_until_it_has_caught_up() {
    needs(Rule::NewIdentityCatchesUp, "Hang", || {
        let mut world = World::journal(1, 2, |host, setup| setup.options.standby = host == 1)?;
        world.commit(0, 5)?;
        world.network().filter = Some(Box::new(|_, _, datagram| has_data(datagram)));
        world.start(1);
        world.run(TICK)?;
        world.change_voter(0, 1, true);
        world.run(TIMEOUT / 2)?;
        world.commit(0, 5)?;
        world.heal();
        world.change_voter(0, 1, true);
        world.until("it votes", |world| world.voters() == [0, 1])?;
        world.conclude()
    });
}

#[test]
fn a_second_process_with_one_identity_is_refused() {
    needs(Rule::OneProcessPerIdentity, "Twins", || {
        let mut world = World::journal(3, 4, |_, _| {})?;
        let [original, copy] = [2, 3].map(|host| world.setups[host].disk.files.clone());
        for name in original.names() {
            copy.edit(&name, |file| *file = original.edit(&name, |file| file.clone()));
        }
        world.start(3);
        world.run(TIMEOUT)?;
        match &std::mem::take(&mut world.workload.stops)[..] {
            [(3, cause)] if cause.starts_with("SameJournal") => world.conclude(),
            stops => Err(format!("Twins: the copy was not refused: {stops:?}")),
        }
    });
}

/// A follower's copy of the latest messages rots, and only the leader has another.
fn damage_at_the_only_other_copy(broken: Option<StoreRule>) -> Outcome {
    let mut world = World::journal(3, 3, |_, setup| setup.broken = broken)?;
    let [leader, follower, absent] = world.roles();
    world.split(&[&[leader, follower]]);
    for _ in 0..6 {
        world.commit(leader, 1)?;
    }
    world.run(TIMEOUT / 4)?;
    let sender = world.application(leader).id;
    world.strike(leader, Kill);
    world.strike(follower, Kill);
    world.rot_message(follower, sender, 1);
    world.start(follower);
    world.heal();
    world.attempt(absent)?;
    world.run(2 * TIMEOUT)?;
    world.start(leader);
    world.conclude()
}

#[test]
fn a_damaged_voter_does_not_pass_for_having_less() {
    needs(Rule::DamageIsNotLess, "Changed", || damage_at_the_only_other_copy(None));
}

#[test]
fn damage_below_a_mark_is_not_cut_as_a_torn_write() {
    store_needs(StoreRule::DamageIsNotTorn, "Changed", damage_at_the_only_other_copy);
}

#[test]
fn a_sender_goes_on_from_what_the_new_leader_has() {
    needs(Rule::SendersKeepUncommitted, "Hang", || {
        let mut world = World::journal(3, 3, |_, _| {})?;
        let [leader, sender, _] = world.roles();
        world.commit(sender, 2)?;
        // The leader takes a message, and ends before anyone else has it.
        world.network().filter = Some(Box::new(move |from, _, datagram| from == leader && has_data(datagram)));
        world.send(sender, 1);
        world.run(2 * BEAT)?;
        world.strike(leader, Kill);
        world.heal();
        world.commit(sender, 2)?;
        world.start(leader);
        world.conclude()
    });
}

#[test]
fn a_follower_does_not_wait_for_ever_for_records_whose_last_copy_is_damaged() {
    needs(Rule::DamagedLeaderHandsOver, "Hang", || {
        let mut world = World::journal(3, 3, |_, setup| setup.behaviour.padding = 300)?;
        let [leader, forgetful, behind] = world.roles();
        world.setups[forgetful].retain_bytes = Some(8 << 10);
        world.restart(forgetful, Kill);
        world.settle_all()?;
        world.split(&[&[leader, forgetful]]);
        world.commit(leader, 2000)?;
        world.run(2 * TIMEOUT)?;
        world.rot_message(leader, world.application(leader).id, 5);
        world.heal();
        world.until("the follower is told that the records are gone", |world| {
            world.workload.stops.iter().any(|(host, cause)| *host == behind && cause.starts_with("NotRetained"))
        })
    });
}

#[test]
fn a_blank_member_that_misses_the_word_that_records_are_gone_is_told_again() {
    needs(Rule::GoneIsRepeated, "Hang", || {
        let mut world = World::journal(3, 3, |_, setup| {
            (setup.options.stateful, setup.options.start) = (true, Start::Snapshot);
            (setup.behaviour.snapshot_every, setup.behaviour.padding) = (100, 300);
        })?;
        let [leader, _, replaced] = world.roles();
        world.commit(leader, 1000)?;
        world.run(2 * TIMEOUT)?;
        world.network().filter = Some(Box::new(|_, _, datagram| {
            datagram.has(|chunk| matches!(chunk, Chunk::Lead(lead) if lead.oldest.get() > 0))
        }));
        // The leader finds them gone only after it has probed the path, and so has nothing else to say.
        world.setups[leader].disk.stall_until(world.now() + TIMEOUT / 2);
        world.wipe(replaced);
        world.start(replaced);
        world.run(TIMEOUT)?;
        world.network().filter = None;
        world.until("it has a view", |world| world.application(replaced).view.is_some())?;
        world.conclude()
    });
}

#[test]
fn a_transfer_starts_again_after_its_follower_has_lost_touch() {
    needs(Rule::RequestsAreNew, "Hang", || {
        let mut world = World::journal(3, 4, |host, setup| {
            (setup.options.stateful, setup.options.start) = (true, Start::Snapshot);
            (setup.behaviour.snapshot_every, setup.behaviour.padding) = (100, 2000);
            setup.options.founders = if host == 3 { 0 } else { 3 };
        })?;
        let [leader, ..] = world.roles::<3>();
        world.commit(leader, 300)?;
        // The listener gets only the start of its transfer, and then hears nothing for a while.
        let mut pieces = 0;
        world.network().filter = Some(Box::new(move |_, to, datagram| {
            pieces += u32::from(to == 3 && has_data(datagram));
            to == 3 && pieces > 1
        }));
        world.start(3);
        world.run(3 * TIMEOUT)?;
        world.network().filter = None;
        world.until("the listener has a view", |world| world.application(3).view.is_some())?;
        world.conclude()
    });
}

#[test]
fn a_majority_of_founders_goes_on_if_its_first_leader_dies_before_its_first_record() -> Outcome {
    let mut world = World::of(3, 3, |_, _| {});
    let first_leader = start_until_first_record(&mut world)?;
    world.strike(first_leader, Kill);
    world.network().filter = None;
    let others: Vec<_> = world.running_hosts();
    for &host in &others {
        world.restart(host, Kill);
    }
    world.commit(others[0], 1)
}

#[test]
fn a_change_of_voters_that_seems_made_under_a_deposed_leader_is_made_later() -> Outcome {
    let mut world = World::journal(3, 4, |_, _| {})?;
    let [deposed, a, b] = world.roles();
    world.start(3);
    world.settle_all()?;
    world.split(&[&[a, b, 3]]);
    world.change_voter(a, 3, true);
    world.until("the voter is added", |world| world.voters().len() == 4)?;
    world.change_voter(deposed, 3, false);
    world.run(4 * BEAT)?;
    world.heal();
    world.until("the voter is removed", |world| world.voters().len() == 3)?;
    world.conclude()
}

#[test]
fn a_deposed_leader_does_not_make_a_committed_index_seem_past_the_end() {
    needs(Rule::EndIsProved, "Misled", || {
        let mut world = World::journal(3, 4, |_, _| {})?;
        let [deposed, a, b] = world.roles();
        world.split(&[&[a, b], &[deposed, 3]]);
        world.commit(a, 20)?;
        world.setups[3].options.start = Start::Index(15);
        world.start(3);
        world.run(TIMEOUT / 2)?;
        let warnings = &world.application(3).warnings;
        if warnings.iter().any(|warning| matches!(warning, Warning::NotReached { .. })) {
            return Err(format!("Misled: {warnings:?}"));
        }
        world.heal();
        world.conclude()
    });
}

#[test]
fn messages_that_are_cut_are_not_stable_when_their_positions_are_committed() {
    needs(Rule::CutIsNotStable, "Lost", || {
        let mut world = World::journal(3, 3, |_, setup| setup.options.durable = false)?;
        let [deposed, a, b] = world.roles();
        world.split(&[&[a, b]]);
        world.send(deposed, 2);
        world.commit(a, 50)?;
        world.heal();
        world.network().filter = Some(Box::new(move |from, _, datagram| from == deposed && has_data(datagram)));
        world.run(TIMEOUT / 2)?;
        world.strike(deposed, Kill);
        world.conclude()
    });
}
