//! What replicas promise beyond single calls: snapshots, versions, divergence and bounds.

use std::io::{self, Read, Write};

use super::*;
use crate::protocol::audit::Rule;
use crate::protocol::replica::Limits;
use crate::sim::stories::needs;

fn padded(value: u64) -> Vec<u8> {
    encode(&Append { value, padding: vec![0; 1000], ..Append::default() })
}

#[test]
fn clients_do_not_notice_slow_snapshots_and_the_journal_stays_bounded() -> Outcome {
    let (mut cluster, client, _) = ledger(Plan { snapshot_every: 32 << 10, save_time: 100 * TICK, ..plan() })?;
    let mut longest = Duration::ZERO;
    for value in 2..400 {
        let start = cluster.world.now();
        cluster.call(client, &padded(value))?;
        longest = longest.max(cluster.world.now() - start);
        cluster.advance(10 * TICK)?;
        let now = cluster.world.now();
        assert!(cluster.running().filter(|replica| replica.busy_until > now).count() <= 1, "two replicas save at once");
    }
    assert!(longest < 5 * TICK, "a call took {longest:?}");
    for replica in cluster.running() {
        let status = replica.driver.store.status();
        assert!(status.first_index > 250, "{status:?}");
    }
    cluster.judge()
}

#[test]
fn a_leader_whose_saves_are_quick_keeps_the_lead() -> Outcome {
    let (mut cluster, client, _) = ledger(Plan { snapshot_every: 32 << 10, save_time: Duration::ZERO, ..plan() })?;
    let mut settled_leader = None;
    for value in 2..400 {
        cluster.call(client, &padded(value))?;
        cluster.advance(2 * TICK)?;
        if value > 100 {
            let leader = cluster.leader()?;
            assert_eq!(*settled_leader.get_or_insert(leader), leader);
        }
    }
    assert!(cluster.running().all(|replica| replica.driver.store.status().first_index > 250));
    cluster.judge()
}

#[test]
fn a_leader_hands_over_during_a_save_that_turns_out_slow() {
    needs(Rule::LongSaveHandsOver, "Slow", || {
        let erratic = Plan { snapshot_every: 32 << 10, save_time: 100 * TICK, has_quick_saves: true, ..plan() };
        let (mut cluster, client, _) = ledger(erratic)?;
        for value in 2..800 {
            let start = cluster.world.now();
            cluster.call(client, &padded(value))?;
            let took = cluster.world.now() - start;
            if took > 12 * TICK {
                return Err(format!("Slow: a call took {took:?}"));
            }
            cluster.advance(10 * TICK)?;
        }
        cluster.judge()
    });
}

#[test]
fn a_blank_replica_starts_from_a_snapshot_and_can_then_lead() -> Outcome {
    let (mut cluster, client, _) = ledger(Plan { snapshot_every: 16 << 10, ..plan() })?;
    for value in 2..150 {
        cluster.call(client, &padded(value))?;
        cluster.advance(2 * TICK)?;
    }
    for replica in 0..3 {
        cluster.wipe(replica);
        cluster.start(replica);
        cluster.advance(2 * SESSION_TIMEOUT)?;
        assert!(cluster.replica(replica).unwrap().has_loaded);
        cluster.call(client, &append(1000 + replica as u64))?;
    }
    cluster.judge()
}

#[test]
fn a_replica_that_is_still_loading_does_not_keep_the_lead() -> Outcome {
    for offset in [1, 2] {
        let (mut cluster, client, _) = ledger(plan())?;
        (0..3).try_for_each(|replica| cluster.snapshot(replica))?;
        let leader = cluster.leader()?;
        let loading = (leader + offset) % 3;
        cluster.kill(loading);
        cluster.start(loading);
        cluster.with_replica(loading, |replica| replica.load_time = 5 * SESSION_TIMEOUT);
        cluster.advance(500 * TICK)?;
        cluster.kill(leader);
        let start = cluster.world.now();
        cluster.call(client, &append(2))?;
        assert!(cluster.world.now() - start < 200 * TICK);
        cluster.judge()?;
    }
    Ok(())
}

#[test]
fn damaged_snapshots_give_way_to_the_older_one_or_a_peer_s() -> Outcome {
    for damaged in [1, 2] {
        let (mut cluster, client, _) = ledger(plan())?;
        for round in 1..=3 {
            (0..30).try_for_each(|value| cluster.call(client, &padded(100 * round + value)).map(drop))?;
            (0..3).try_for_each(|replica| cluster.snapshot(replica))?;
        }
        cluster.kill(0);
        let files = &cluster.disk(0).files;
        let snapshots: Vec<_> = files.names().into_iter().filter(|name| name.contains("snap")).collect();
        assert_eq!(snapshots.len(), 2, "{:?}", files.names());
        for name in snapshots.iter().rev().take(damaged) {
            files.edit(name, |bytes| {
                let middle = bytes.len() / 3;
                bytes[middle..middle + 200].fill(0xa5);
            });
        }
        cluster.judge()?;
        assert!(cluster.replica(0).unwrap().has_loaded);
    }
    Ok(())
}

#[test]
fn a_leader_whose_snapshots_are_all_damaged_saves_another_for_a_blank_replica() {
    needs(Rule::LostSnapshotsAreSavedAgain, "Hang", || {
        let (mut cluster, client, _) = ledger(plan())?;
        for round in 1..=3 {
            (0..30).try_for_each(|value| cluster.call(client, &padded(100 * round + value)).map(drop))?;
            (0..3).try_for_each(|replica| cluster.snapshot(replica))?;
        }
        cluster.advance(2 * SESSION_TIMEOUT)?;
        for replica in 1..3 {
            let files = &cluster.disk(replica).files;
            for name in files.names().iter().filter(|name| name.contains("snap")) {
                files.edit(name, |bytes| bytes.fill(0xa5));
            }
        }
        cluster.wipe(0);
        cluster.start(0);
        Ok(cluster.settle()?)
    });
}

#[test]
fn a_leader_whose_machine_hangs_hands_over() -> Outcome {
    let cases = [(RequestKind::Command, 1), (RequestKind::Query, 1), (RequestKind::Command, 600)];
    for (kind, factor) in cases {
        let (mut cluster, client, leader) = ledger(Plan { session_timeout: factor * SESSION_TIMEOUT, ..plan() })?;
        cluster.advance(1500 * TICK)?;
        let start = cluster.world.now();
        cluster.with_replica(leader, |replica| replica.busy_until = start + 4000 * TICK);
        let pending = cluster.request(client, kind, &append(2));
        cluster.wait(pending)?;
        assert!(cluster.world.now() - start < 2500 * TICK);
        cluster.judge()?;
    }
    Ok(())
}

#[test]
fn sessions_get_a_full_time_out_after_an_outage() -> Outcome {
    let (mut cluster, client, _) = ledger(plan())?;
    for replica in 0..3 {
        cluster.cut_power(replica);
    }
    cluster.advance(5 * SESSION_TIMEOUT)?;
    cluster.partition(&[], &[client]);
    cluster.start_all();
    cluster.advance(SESSION_TIMEOUT * 3 / 4)?;
    cluster.heal();
    cluster.call(client, &append(2))?;
    cluster.judge()
}

#[test]
fn a_client_that_stops_reading_is_closed_and_told_while_another_goes_on() -> Outcome {
    let (mut cluster, client, _) = ledger(Plan { limits: Limits { backlog: 8 << 10, ..Limits::default() }, ..plan() })?;
    let idle = cluster.client();
    cluster.subscribe(idle)?;
    cluster.with_client(idle, |client| client.is_reading = false);
    for value in 2..1500 {
        cluster.call(client, &append(value))?;
    }
    cluster.judge()?;
    assert_eq!(cluster.ending(idle), Some(NoReply::FellBehind));
    Ok(())
}

#[test]
fn the_commands_after_a_dismissal_are_not_done() -> Outcome {
    let (mut cluster, client, _) = ledger(plan())?;
    let last = cluster.send(client, &encode(&Append { value: 2, dismisses: true, ..Append::default() }));
    let late = cluster.send(client, &append(3));
    cluster.wait(last)?;
    assert!(matches!(cluster.wait(late), Err(Failure::NoReply { fate: Fate::NotDone, cause: NoReply::Dismissed })));
    cluster.judge()
}

#[test]
fn a_late_subscriber_has_the_same_numbers_across_a_failover() -> Outcome {
    let (mut cluster, client, leader) = ledger(plan())?;
    let (early, late) = (cluster.client(), cluster.client());
    assert_eq!(cluster.subscribe(early)?.sequence, 1);
    cluster.call(client, &append(2))?;
    cluster.request(late, RequestKind::Subscription, &[]);
    cluster.send(client, &append(3));
    cluster.cut_power(leader);
    cluster.settle()?;
    cluster.call(client, &append(4))?;
    cluster.judge()?;
    let last = |subscriber| cluster.pushes(subscriber).iter().filter_map(|push| push.sequence).next_back();
    assert_eq!([early, late].map(last), [Some(4); 2]);
    Ok(())
}

#[test]
fn a_version_is_switched_on_once_all_voters_have_it_and_refuses_older_replicas() -> Outcome {
    let (mut cluster, ..) = ledger(plan())?;
    for (replica, seen) in [(0, 0), (1, 0), (2, 2)] {
        cluster.upgrade(replica, 2 + replica as u32);
        cluster.settle()?;
        assert!(cluster.running().all(|replica| replica.machine.version == seen));
    }
    cluster.upgrade(1, 1);
    assert!(matches!(cluster.settle(), Err(Failure::Halted(Halt::Outdated { own: 1, required: 2 }))));
    cluster.settle()?;
    assert!(cluster.running().all(|replica| replica.machine.version == 2));
    Ok(())
}

/// Replies with whatever a test has put in it.
#[derive(Default)]
struct Parrot(u8);

impl Machine for Parrot {
    fn apply(&mut self, cx: &mut Context, input: Input<'_>) {
        if let Input::Command { .. } = input {
            cx.reply(&[self.0]);
        }
    }

    fn save(&self, _: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }

    fn load(_: &mut dyn Read) -> io::Result<Self> {
        Ok(Self(0))
    }
}

/// Runs replicas that give these replies. Returns whether one stopped, and whom those that run have named.
fn diverge(replies: [u8; 3]) -> Result<(bool, Vec<String>), Failure> {
    let mut cluster = Cluster::with_plan(plan(), Rng::with_seed(1), Parrot::default);
    cluster.world.workload.auditor = None;
    for (replica, reply) in replies.into_iter().enumerate() {
        cluster.with_replica(replica, |replica| replica.machine.0 = reply);
    }
    let client = cluster.client();
    cluster.call(client, b"speak")?;
    let has_stopped = matches!(cluster.advance(2000 * TICK), Err(Failure::Halted(Halt::Diverged { .. })));
    cluster.advance(2000 * TICK)?;
    let found = cluster.running().filter_map(|replica| replica.driver.runner.checkpoints.found.as_ref());
    Ok((has_stopped, found.map(|found| found.replicas.join(" ")).collect()))
}

#[test]
fn a_replica_that_diverges_is_named_and_stops() -> Outcome {
    assert_eq!(diverge([0, 0, 0])?, (false, Vec::new()));
    for (replies, name) in [([1, 0, 0], "n000"), ([0, 1, 0], "n001"), ([0, 0, 1], "n002")] {
        assert_eq!(diverge(replies)?, (true, vec![name.to_owned(); 2]));
    }
    assert_eq!(diverge([1, 2, 3])?, (false, vec!["n000 n001 n002".to_owned(); 3]));
    Ok(())
}

#[test]
fn idle_replicas_write_nothing() -> Outcome {
    let (mut cluster, client, leader) = ledger(plan())?;
    cluster.advance(2000 * TICK)?;
    let applied = |cluster: &Cluster<Ledger>| cluster.replica(leader).unwrap().driver.runner.applied();
    let before = applied(&cluster);
    for _ in 0..30 {
        cluster.query(client, &[])?;
        cluster.advance(100 * TICK)?;
    }
    assert_eq!(applied(&cluster), before);
    Ok(())
}
