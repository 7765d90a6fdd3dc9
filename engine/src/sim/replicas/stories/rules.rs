//! For each rule of replicas and sessions, a story that ends well with it and badly without it.

use super::*;
use crate::protocol::audit::Rule;
use crate::sim::stories::needs;

/// The replies to a client's commands are lost, and its session expires before it is heard again.
fn expire_with_a_command_in_doubt() -> Outcome {
    let (mut cluster, ..) = ledger(plan())?;
    let client = cluster.client();
    cluster.session(client)?;
    cluster.deafen(client);
    cluster.send(client, &append(2));
    cluster.advance(20 * TICK)?;
    cluster.partition(&[], &[client]);
    cluster.advance(6 * SESSION_TIMEOUT)?;
    // The replicas then no longer know how the session ended.
    cluster.restart_from_snapshots()?;
    cluster.judge()
}

#[test]
fn a_session_that_has_expired_does_not_reopen() {
    needs(Rule::SessionsNeverReopen, "Doubled", expire_with_a_command_in_doubt);
}

#[test]
fn a_command_that_was_sent_is_not_called_not_done() {
    needs(Rule::NotDoneIsCertain, "DoneAfterAll", expire_with_a_command_in_doubt);
}

#[test]
fn a_client_goes_on_from_the_output_that_it_holds_after_a_failover() {
    needs(Rule::OutputResumes, "Hang", || {
        let (mut cluster, client, leader) = ledger(plan())?;
        cluster.call(client, &append(2))?;
        cluster.kill(leader);
        cluster.call(client, &append(3))?;
        cluster.judge()
    });
}

#[test]
fn a_deposed_leader_answers_no_query() {
    needs(Rule::QueriesAwaitConfirmation, "Stale", || {
        let (mut cluster, reader, leader) = ledger(plan())?;
        let writer = cluster.client();
        cluster.session(writer)?;
        // The leader wakes to the reader's query before it can learn that it has been replaced.
        cluster.partition(&[leader], &[reader]);
        cluster.pause(leader, 500 * TICK);
        cluster.world.pause(reader.0, 499 * TICK);
        cluster.call(writer, &append(2))?;
        cluster.advance(TICK)?;
        cluster.send_query(reader, &[]);
        cluster.advance(600 * TICK)?;
        cluster.judge()
    });
}

#[test]
fn a_new_leader_answers_no_query_until_it_has_applied_what_was_committed() {
    needs(Rule::QueriesAwaitApplied, "Stale", || {
        let (mut cluster, client, leader) = ledger(Plan { ring_size: 64 << 10, ..plan() })?;
        let until = cluster.world.now() + 500 * TICK;
        for follower in cluster.replicas().filter(|&replica| replica != leader) {
            cluster.with_replica(follower, |replica| replica.busy_until = until);
        }
        for value in 2..40 {
            cluster.call(client, &encode(&Append { value, padding: vec![0; 20_000], ..Append::default() }))?;
        }
        cluster.kill(leader);
        cluster.advance(TICK)?;
        cluster.query(client, &[])?;
        cluster.judge()
    });
}

/// A reply has not reached its client, and a timer is set, when all replicas start again from snapshots.
fn restart_with_work_under_way() -> Outcome {
    let plan = Plan { session_timeout: 10 * SESSION_TIMEOUT, ..plan() };
    let mut cluster = Cluster::with_plan(plan, Rng::with_seed(1), Ledger::default);
    // The auditor would notice first, and it is the clients that must not.
    cluster.world.workload.auditor = None;
    let client = cluster.client();
    cluster.call(client, &append(1))?;
    cluster.deafen(client);
    let pending = cluster.send(client, &encode(&Append { value: 2, reminder: Some(2000 * TICK), ..Append::default() }));
    cluster.advance(20 * TICK)?;
    cluster.restart_from_snapshots()?;
    cluster.heal();
    cluster.wait(pending)?;
    cluster.judge()
}

#[test]
fn a_snapshot_has_the_sessions() {
    needs(Rule::SnapshotKeepsSessions, "NoReply", restart_with_work_under_way);
}

#[test]
fn a_snapshot_has_the_unacknowledged_replies() {
    needs(Rule::SnapshotKeepsOutput, "Hang", restart_with_work_under_way);
}

#[test]
fn a_snapshot_has_the_timers() {
    needs(Rule::SnapshotKeepsTimers, "Hang", restart_with_work_under_way);
}

#[test]
fn a_replica_that_was_paused_expires_no_session_by_its_own_clock() {
    needs(Rule::ExpiryByEntries, "Diverged", || {
        let (mut cluster, client, leader) = ledger(plan())?;
        cluster.world.workload.auditor = None;
        cluster.pause((leader + 1) % 3, 2 * SESSION_TIMEOUT);
        cluster.advance(3 * SESSION_TIMEOUT)?;
        cluster.call(client, &append(2))?;
        cluster.judge()
    });
}

#[test]
fn a_timer_fires_though_the_last_record_with_its_time_has_no_entry() {
    needs(Rule::TimersGetEntries, "Hang", || {
        let (mut cluster, client, leader) = ledger(plan())?;
        let other = cluster.client();
        cluster.call(other, &append(2))?;
        // The leader's machine sets the timer only after the other client's acknowledgement is in the journal.
        let until = cluster.world.now() + 200 * TICK;
        cluster.with_replica(leader, |replica| replica.busy_until = until);
        let reminder = Some(Duration::from_micros(1));
        cluster.send(client, &encode(&Append { value: 4, reminder, ..Append::default() }));
        cluster.advance(300 * TICK)?;
        let has_fired = |cluster: &Cluster<Ledger>| cluster.machine(leader)?.reminders.is_empty().then_some(());
        // A reply is acknowledged by a record without entries, so nothing else will bring the timer one.
        cluster.until("the timer fires", has_fired)?;
        cluster.judge()
    });
}

#[test]
fn a_replica_finishes_loading_its_snapshot_though_the_leader_moves_its_journal_past_that() {
    needs(Rule::LoadingHoldsSnapshot, "stopped", || {
        let (mut cluster, client, leader) = ledger(plan())?;
        let (laggard, mut values) = ((leader + 1) % 3, u64::MAX / 2..);
        let mut append_many = |cluster: &mut Cluster<Ledger>| {
            for _ in 0..4 {
                let sent: Vec<_> =
                    values.by_ref().take(100).map(|value| cluster.send(client, &append(value))).collect();
                sent.into_iter().try_for_each(|pending| cluster.wait(pending).map(drop))?;
            }
            Ok::<_, Failure>(())
        };
        // The snapshot is larger than the ring that it is handed over in.
        append_many(&mut cluster)?;
        cluster.snapshot(laggard)?;
        cluster.kill(laggard);
        cluster.advance(2 * SESSION_TIMEOUT)?;
        for _ in 0..3 {
            append_many(&mut cluster)?;
            cluster.replicas().filter(|&other| other != laggard).try_for_each(|other| cluster.snapshot(other))?;
        }
        cluster.advance(SESSION_TIMEOUT)?;
        cluster.start(laggard);
        let until = cluster.world.now() + 500 * TICK;
        cluster.with_replica(laggard, |replica| replica.busy_until = until);
        cluster.advance(2000 * TICK)?;
        if cluster.machine(laggard).is_none_or(|machine| machine.list.len() < 1600) {
            return Err("Hang: the replica has not caught up".into());
        }
        cluster.judge()
    });
}
