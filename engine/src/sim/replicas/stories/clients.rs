//! The way between a client and the replicas: its gaps, its addresses, and what must not disturb it.

use std::cell::Cell;
use std::io::{self, Read, Write};
use std::net::SocketAddr;

use super::*;
use crate::sim::network::{Datagram, Tampered, address};

fn padded(value: u64, len: usize) -> Vec<u8> {
    encode(&Append { value, padding: vec![7; len], ..Append::default() })
}

/// The longest that one of a series of calls takes, when `fault` strikes the leader after the first few.
fn longest_call(fault: impl FnOnce(&mut Cluster<Ledger>, Host)) -> Result<Duration, String> {
    let (mut cluster, client, leader) = ledger(Plan::new(3))?;
    let (mut fault, mut longest) = (Some(fault), Duration::ZERO);
    for value in 2..60 {
        if let Some(fault) = fault.take_if(|_| value == 30) {
            fault(&mut cluster, leader);
        }
        let start = cluster.world.now();
        cluster.call(client, &append(value))?;
        longest = longest.max(cluster.world.now() - start);
    }
    cluster.judge()?;
    Ok(longest)
}

#[test]
fn a_client_hardly_notices_that_a_replica_fails() -> Outcome {
    let (pause, millis) = (Duration::from_secs(1), Duration::from_millis);
    let gaps = [
        longest_call(|cluster, leader| cluster.pause((leader + 1) % 3, pause))?,
        longest_call(|cluster, leader| cluster.kill(leader))?,
        longest_call(|cluster, leader| cluster.pause(leader, pause))?,
    ];
    assert!(gaps[0] < millis(10) && gaps[1] < millis(25) && gaps[2] < millis(100), "{gaps:?}");
    Ok(())
}

#[test]
fn a_new_leader_calls_a_client_that_only_listens() -> Outcome {
    let (mut cluster, client, leader) = ledger(Plan::new(3))?;
    let subscriber = cluster.client();
    cluster.subscribe(subscriber)?;
    cluster.advance(TICK)?;
    cluster.kill(leader);
    cluster.call(client, &append(2))?;
    cluster.advance(TICK)?;
    assert_eq!(cluster.pushes(subscriber).last().and_then(|push| push.sequence), Some(2));
    cluster.judge()
}

#[test]
fn a_leader_that_has_only_just_restarted_calls_it_too() -> Outcome {
    let (mut cluster, client, leader) = ledger(Plan::new(3))?;
    let subscriber = cluster.client();
    cluster.subscribe(subscriber)?;
    cluster.advance(TICK)?;
    for follower in [1, 2].map(|step| (leader + step) % 3) {
        cluster.kill(follower);
        cluster.start(follower);
        cluster.settle()?;
    }
    cluster.kill(leader);
    cluster.call(client, &append(2))?;
    cluster.advance(TICK)?;
    assert_eq!(cluster.pushes(subscriber).last().and_then(|push| push.sequence), Some(2));
    cluster.judge()
}

/// Puts `client` behind a NAT, which lets in only the hosts that it has sent to through its current port. Returns that port.
fn hide_behind_nat(cluster: &mut Cluster<Ledger>, client: Client) -> std::rc::Rc<Cell<u16>> {
    let (port, inside) = (std::rc::Rc::new(Cell::new(40_000)), cluster.world.port(client.0).listening.unwrap());
    let (mapped, mut opened) = (port.clone(), std::collections::BTreeSet::<(u16, SocketAddr)>::new());
    cluster.world.network().tamperer = Some(Box::new(move |datagram| {
        let (outside, nowhere) = (address(client.0, mapped.get()), address(client.0, 9));
        let datagram = if datagram.from == inside {
            opened.insert((mapped.get(), datagram.to));
            Datagram { from: outside, ..datagram.clone() }
        } else if datagram.to == outside && opened.contains(&(mapped.get(), datagram.from)) {
            Datagram { to: inside, ..datagram.clone() }
        } else if datagram.to == inside {
            Datagram { to: nowhere, ..datagram.clone() }
        } else {
            return None;
        };
        Some(Tampered { datagram, spared: Vec::new() })
    }));
    port
}

#[test]
fn a_session_goes_on_behind_a_nat_that_changes_its_port_and_through_a_failover() -> Outcome {
    let (mut cluster, client, leader) = ledger(plan())?;
    let port = hide_behind_nat(&mut cluster, client);
    cluster.call(client, &append(2))?;
    port.set(40_001);
    cluster.call(client, &append(3))?;
    cluster.kill(leader);
    cluster.call(client, &append(4))?;
    port.set(40_002);
    cluster.advance(3 * SESSION_TIMEOUT)?;
    cluster.call(client, &append(5))?;
    cluster.judge()
}

#[test]
fn replayed_datagrams_neither_divert_a_session_nor_keep_it_open_nor_open_another() -> Outcome {
    let (mut cluster, _, _) = ledger(plan())?;
    cluster.world.network().recording = Some(Vec::new());
    let client = cluster.client();
    cluster.call(client, &append(2))?;
    let (session, own) = (cluster.session(client)?, cluster.world.port(client.0).listening.unwrap());
    let recorded = cluster.world.network().recording.take().unwrap();
    let replay = |cluster: &mut Cluster<Ledger>| {
        let now = cluster.world.now();
        for datagram in recorded.iter().filter(|datagram| datagram.from == own) {
            for (replica, from) in cluster.replicas().flat_map(|replica| [(replica, own), (replica, address(99, 1))]) {
                cluster.world.network().inject(now, replica, &Datagram { from, ..datagram.clone() });
            }
        }
        for datagram in recorded.iter().filter(|datagram| datagram.to == own) {
            cluster.world.network().inject(now, client.0, datagram);
        }
        cluster.advance(SESSION_TIMEOUT / 4)
    };
    replay(&mut cluster)?;
    cluster.call(client, &append(3))?;
    cluster.kill_client(client);
    for _ in 0..6 {
        replay(&mut cluster)?;
    }
    let open = cluster.machine(0).unwrap().open.clone();
    assert!(open.len() == 1 && !open.contains(&session), "{open:?}");
    // A replica that has restarted remembers no datagram.
    cluster.restart_from_snapshots()?;
    replay(&mut cluster)?;
    assert_eq!(cluster.machine(0).unwrap().open, open);
    cluster.judge()
}

#[test]
fn no_session_expires_while_its_leader_has_no_majority() -> Outcome {
    let (mut cluster, client, leader) = ledger(plan())?;
    for follower in [1, 2].map(|step| (leader + step) % 3) {
        cluster.kill(follower);
    }
    cluster.partition(&[], &[client]);
    cluster.advance(5 * SESSION_TIMEOUT)?;
    cluster.start_all();
    cluster.settle()?;
    cluster.heal();
    cluster.call(client, &append(2))?;
    cluster.judge()
}

#[test]
fn a_client_that_returns_after_its_session_expired_still_gets_its_replies() -> Outcome {
    let (mut cluster, client, _) = ledger(plan())?;
    cluster.deafen(client);
    let done = cluster.send(client, &append(2));
    cluster.advance(TICK)?;
    cluster.partition(&[], &[client]);
    let lost = cluster.send(client, &append(3));
    cluster.advance(SESSION_TIMEOUT * 3 / 2)?;
    cluster.heal();
    assert_eq!(cluster.wait(done)?, encode(&2_usize));
    assert!(matches!(cluster.wait(lost), Err(Failure::NoReply { fate: Fate::NotDone, cause: NoReply::Expired })));
    cluster.judge()
}

#[test]
fn large_commands_cross_a_lossy_path_that_takes_only_small_single_datagrams() -> Outcome {
    let (mut cluster, client, leader) = ledger(Plan { ring_size: 64 << 10, ..Plan::new(3) })?;
    let network = cluster.world.network();
    network.noise.loss = 0.05;
    network.filter = Some(Box::new(move |from, _, datagram| from == client.0 && datagram.bytes.len() > 1000));
    network.ports[client.0].loses_bursts = true;
    network.ports[leader].loses_bursts = true;
    let calls: Vec<_> = (2..40).map(|value| cluster.send(client, &padded(value, value as usize * 800))).collect();
    for call in calls {
        cluster.wait(call)?;
    }
    cluster.judge()
}

#[test]
fn many_busy_clients_together_send_no_more_than_the_leaders_socket_holds() -> Outcome {
    let (mut cluster, _, leader) = ledger(Plan { snapshot_every: u64::MAX, ..Plan::new(3) })?;
    let (clients, mut values) = ([(); 12].map(|()| cluster.client()), 2..);
    for client in clients {
        cluster.session(client)?;
    }
    for (client, value) in clients.into_iter().zip(&mut values) {
        cluster.call(client, &append(value))?;
    }
    for (client, value) in clients.into_iter().zip(&mut values) {
        cluster.call(client, &append(value))?;
    }
    cluster.pause(leader, TICK / 4);
    cluster.world.network().recording = Some(Vec::new());
    for (client, value) in clients.repeat(30).into_iter().zip(values) {
        cluster.send(client, &padded(value, 2000));
    }
    cluster.advance(TICK / 5)?;
    let (recorded, to) = (cluster.world.network().recording.take().unwrap(), cluster.world.port(leader).listening);
    let sent: usize = recorded.iter().filter(|sent| Some(sent.to) == to).map(|sent| sent.bytes.len()).sum();
    let mut buffer = 0;
    cluster.world.with(leader, |process| buffer = process.engine.roster.roles().next().unwrap().settings().buffer);
    assert!((buffer / 8..buffer / 2).contains(&sent), "{sent} of {buffer}");
    cluster.judge()
}

#[test]
fn an_idle_session_costs_a_datagram_to_each_replica_now_and_then_and_no_entry() -> Outcome {
    let (mut cluster, client, leader) = ledger(Plan { snapshot_every: u64::MAX, ..Plan::new(3) })?;
    cluster.advance(Duration::from_secs(1))?;
    let applied = |cluster: &Cluster<Ledger>| cluster.replica(leader).unwrap().driver.runner.applied();
    let before = applied(&cluster);
    cluster.world.network().recording = Some(Vec::new());
    cluster.advance(Duration::from_secs(10))?;
    let own = cluster.world.port(client.0).listening.unwrap();
    let recorded = cluster.world.network().recording.take().unwrap();
    let datagrams = recorded.iter().filter(|datagram| datagram.from == own || datagram.to == own).count();
    assert!((12..=16).contains(&datagrams), "{datagrams}");
    assert_eq!(applied(&cluster), before);
    Ok(())
}

#[test]
fn one_session_too_many_is_refused_and_its_commands_are_not_done() -> Outcome {
    let (mut cluster, first, _) = ledger(Plan { max_sessions: 2, ..plan() })?;
    let second = cluster.client();
    cluster.call(second, &append(2))?;
    let third = cluster.client();
    let refused = cluster.call(third, &append(3));
    assert!(matches!(refused, Err(Failure::NoReply { fate: Fate::NotDone, cause: NoReply::TooManySessions })));
    cluster.call(first, &append(4))?;
    cluster.close(second)?;
    let fourth = cluster.client();
    cluster.call(fourth, &append(5))?;
    cluster.judge()
}

/// Answers each query with 200 KiB.
#[derive(Default)]
struct Verbose;

impl Machine for Verbose {
    fn apply(&mut self, _: &mut Context, _: Input<'_>) {}

    fn query(&self, _: &[u8], reply: &mut Vec<u8>) {
        reply.extend_from_slice(&vec![0; 200 << 10]);
    }

    fn save(&self, _: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }

    fn load(_: &mut dyn Read) -> io::Result<Self> {
        Ok(Self)
    }
}

#[test]
fn queries_go_on_when_a_client_reads_again_even_if_its_acknowledgement_is_lost() -> Outcome {
    for is_lost in [false, true] {
        let mut cluster = Cluster::new(1, 1, Verbose::default);
        let client = cluster.client();
        cluster.session(client)?;
        cluster.with_client(client, |client| client.is_reading = false);
        let queries = [(); 20].map(|()| cluster.send_query(client, b"dump"));
        cluster.advance(500 * TICK)?;
        if is_lost {
            cluster.partition(&[], &[client]);
        }
        cluster.with_client(client, |client| client.is_reading = true);
        cluster.advance(10 * TICK)?;
        cluster.heal();
        for query in queries {
            assert_eq!(cluster.wait(query)?.len(), 200 << 10);
        }
    }
    Ok(())
}

#[test]
fn sessions_close_and_open_while_busy_clients_fill_the_journal() -> Outcome {
    let (mut cluster, idle, _) = ledger(plan())?;
    let (clients, mut calls) = ([(); 8].map(|()| cluster.client()), Vec::new());
    for (client, value) in clients.repeat(60).into_iter().zip(2..) {
        calls.push(cluster.send(client, &padded(value, 1000)));
    }
    cluster.wait(calls[40])?;
    cluster.close(idle)?;
    let late = cluster.client();
    cluster.session(late)?;
    let ended = calls.iter().filter(|&&call| cluster.has_ended(call)).count();
    assert!(ended < calls.len() / 2, "{ended} commands went first");
    cluster.judge()
}

#[test]
fn a_session_that_has_seen_no_reply_has_one_command_open() -> Outcome {
    let (mut cluster, _, leader) = ledger(plan())?;
    let client = cluster.client();
    cluster.session(client)?;
    cluster.deafen(client);
    for value in 2..7 {
        cluster.send(client, &append(value));
    }
    cluster.advance(20 * TICK)?;
    assert_eq!(cluster.machine(leader).unwrap().list, [1, 2]);
    cluster.judge()
}

#[test]
fn a_replayed_greeting_does_not_hide_a_client_from_a_new_leader() -> Outcome {
    let (mut cluster, client, leader) = ledger(Plan::new(3))?;
    cluster.world.network().recording = Some(Vec::new());
    let subscriber = cluster.client();
    cluster.subscribe(subscriber)?;
    cluster.advance(TICK)?;
    let (own, now) = (cluster.world.port(subscriber.0).listening.unwrap(), cluster.world.now());
    let recorded = cluster.world.network().recording.take().unwrap();
    for datagram in recorded.iter().filter(|datagram| datagram.from == own) {
        for replica in cluster.replicas() {
            cluster.world.network().inject(now, replica, &Datagram { from: address(99, 1), ..datagram.clone() });
        }
    }
    cluster.advance(TICK)?;
    cluster.kill(leader);
    cluster.call(client, &append(2))?;
    cluster.advance(TICK)?;
    assert_eq!(cluster.pushes(subscriber).last().and_then(|push| push.sequence), Some(2));
    cluster.judge()
}
