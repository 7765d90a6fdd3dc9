//! For each rule across groups, a story that ends well with it and badly without it.

use std::cell::Cell;
use std::rc::Rc;

use fastrand::Rng;

use super::application::Setup;
use super::handle::{Outgoing, Part};
use super::{GROUPS, World};
use crate::Order::{self, Causal, Fifo, Safe};
use crate::protocol::audit::{Mark, REACHED, Rule};
use crate::protocol::settings::{TICKS_TO_LEAVE, group_hash};
use crate::sim::network::Datagram;
use crate::sim::stories::{has_data, needs};
use crate::sim::{Host, Outcome, TICK};
use vcast_wire::control::Control;
use vcast_wire::sealer::peek_group;

const A: usize = 0;
const B: usize = 1;
const CLIENT: Host = 3;

impl World {
    /// Three nodes that are all in the same two groups.
    fn trio() -> Result<Self, String> {
        let setup = |host| Setup::new(host, [A, B].map(|group| (group, Part::Member, 3, false)).into());
        let mut world = Self::with_setups((0..3).map(setup).collect(), Rng::with_seed(1));
        world.start_all();
        world.until("the groups are founded", |world| world.agrees())?;
        Ok(world)
    }

    fn say(&mut self, host: Host, group: usize, order: Order) -> Outcome {
        self.send(host, group, Outgoing { order, len: 0, call: None });
        self.run(std::time::Duration::ZERO)
    }

    /// Loses the first group's datagrams that pass `test`, on one link.
    fn lose(&mut self, link: (Host, Host), test: fn(&Datagram) -> bool) {
        self.network().filter = Some(Box::new(move |from, to, datagram| {
            (from, to) == link && peek_group(&datagram.bytes) == Some(group_hash(GROUPS[A])) && test(datagram)
        }));
    }

    fn end(mut self) -> Outcome {
        self.run(5 * TICK)?;
        self.conclude().map(drop)
    }
}

#[test]
fn an_effect_waits_for_a_cause_that_its_sender_was_handed_in_another_group() {
    needs(Rule::CausesSpreadFirst, "Across", || {
        let mut world = World::trio()?;
        world.lose((0, 2), has_data);
        world.say(0, A, Fifo)?;
        world.run(TICK)?;
        world.say(1, B, Causal)?;
        world.end()
    });
}

#[test]
fn causes_are_captured_at_the_send_so_that_two_groups_never_wait_for_each_other() {
    needs(Rule::CaptureAtSend, "Hang", || {
        let mut world = World::trio()?;
        [A, B, A].into_iter().try_for_each(|group| world.say(0, group, Causal))?;
        world.end()
    });
}

#[test]
fn a_flush_does_not_report_a_message_that_waits_for_another_group() {
    needs(Rule::FenceHoldsInFlush, "Across", || {
        let mut world = World::trio()?;
        world.lose((0, 2), has_data);
        world.say(0, A, Causal)?;
        world.say(0, B, Causal)?;
        world.leave(1, B);
        world.end()
    });
}

#[test]
fn a_cause_counts_only_once_it_is_past_the_gate() {
    needs(Rule::QueuedPastGate, "Across", || {
        let mut world = World::trio()?;
        world.lose((1, 2), |_| true);
        world.say(0, A, Safe)?;
        world.say(0, B, Causal)?;
        world.end()
    });
}

#[test]
fn a_cause_still_counts_after_its_sender_has_rejoined_the_other_group() -> Outcome {
    let mut world = World::trio()?;
    world.network().filter = Some(Box::new(|from, to, datagram| {
        from == 0 && (peek_group(&datagram.bytes) == Some(group_hash(GROUPS[B])) || (to == 2 && has_data(datagram)))
    }));
    world.say(0, A, Fifo)?;
    world.say(0, B, Causal)?;
    world.run(40 * TICK)?;
    world.lose((0, 2), has_data);
    world.run(40 * TICK)?;
    world.say(0, B, Causal)?;
    world.end()
}

#[test]
fn a_listener_is_never_handed_what_the_group_then_loses() {
    needs(Rule::ListenersGetStable, "Listener", || {
        let part = |host| if host == 3 { Part::Listener } else { Part::Member };
        let setups = (0..4).map(|host| Setup::new(host, vec![(A, part(host), 3, false)]));
        let mut world = World::with_setups(setups.collect(), Rng::with_seed(1));
        world.network().cuts.extend([(3, 0), (3, 1)]);
        world.start_all();
        world.until("the listener follows the last member", |world| world.agrees())?;
        world.network().partition(&[2, 3]);
        world.say(2, A, Fifo)?;
        world.run(40 * TICK)?;
        world.end()
    });
}

#[test]
fn a_retry_through_a_member_that_is_too_young_to_know_is_in_doubt() -> Outcome {
    let part = |host| if host == 3 { Part::Client } else { Part::Member };
    let setups = (0..4).map(|host| Setup::new(host, vec![(A, part(host), 3, true)]));
    let mut world = World::with_setups(setups.collect(), Rng::with_seed(1));
    world.network().cuts.extend([(3, 0), (3, 1)]);
    world.start_all();
    world.until("the client talks to the last member", |world| world.agrees())?;
    world.stall(2, 10 * TICK);
    world.send(3, A, Outgoing { order: Safe, len: 0, call: Some((crate::Collect::All, false)) });
    world.run(2 * TICK)?;
    world.crash(2, false);
    world.start_all();
    world.until("the call ends", |world| world.handles().all(|handle| handle.is_drained()))?;
    assert!(REACHED.take().contains_key(&Mark::RetryInDoubt));
    world.end()
}

#[test]
fn a_joiner_that_has_seen_one_retry_does_not_take_the_next_for_a_new_request() {
    needs(Rule::RetryTeachesNothing, "Twice", || {
        let part = |host| if host == 4 { Part::Client } else { Part::Member };
        let setups = (0..5).map(|host| Setup::new(host, vec![(A, part(host), 4, true)]));
        let mut world = World::with_setups(setups.collect(), Rng::with_seed(1));
        let only = |host: Host| (0..4).filter(move |&other| other != host).map(|other| (4, other));
        world.network().cuts = only(3).collect();
        world.start_all();
        world.until("the client talks to the last member", |world| world.agrees())?;
        // The calls stay open, because one member does not reply.
        world.stall(0, 200 * TICK);
        // Their orders differ, so that each is a run of its own.
        for (order, len) in [(Order::Total, 0), (Safe, 1800)] {
            world.send(4, A, Outgoing { order, len, call: Some((crate::Collect::All, false)) });
        }
        world.run(2 * TICK)?;
        world.network().cuts = only(4).collect();
        world.crash(3, false);
        world.start_all();
        world.run(40 * TICK)?;
        // The next member gets only the first, short retry.
        world.network().cuts = only(2).collect();
        let mut passed = 0;
        world.network().filter = Some(Box::new(move |from, to, datagram| {
            (from, to) == (4, 2) && has_data(datagram) && (passed += 1, passed > 1).1
        }));
        world.run(20 * TICK)?;
        world.network().cuts = only(3).collect();
        world.run(80 * TICK)?;
        world.end()
    });
}

#[test]
fn a_request_that_is_relayed_across_a_view_change_is_not_delivered_twice() {
    needs(Rule::RelayInOneView, "Twice", || {
        let parts = |host| match host {
            0..3 => vec![(A, Part::Member, 3, false), (B, Part::Member, 4, true)],
            3 => vec![(B, Part::Member, 4, true)],
            _ => vec![(B, Part::Client, 4, true)],
        };
        let mut world =
            World::with_setups((0..5).map(|host| Setup::new(host, parts(host))).collect(), Rng::with_seed(1));
        world.network().cuts = [(4, 0), (4, 1), (4, 3)].into();
        world.start_all();
        world.until("the client talks to the third member", |world| world.agrees())?;
        // The first copy waits behind a cause in the other group, while a second is delivered and a member joins.
        world.lose((2, 0), has_data);
        world.say(2, A, Fifo)?;
        world.send(4, B, Outgoing { order: Safe, len: 0, call: Some((crate::Collect::First, false)) });
        world.run(2 * TICK)?;
        world.network().cuts = [(4, 2), (2, 4)].into();
        world.run(60 * TICK)?;
        world.crash(3, false);
        world.start_all();
        world.run(40 * TICK)?;
        world.network().heal();
        world.end()
    });
}

#[test]
fn a_relay_does_not_take_a_clients_first_attempt_for_its_third() {
    const CLIENT: Host = 4;
    const RELAY: Host = 2;
    /// Lets the client reach only `member`, and loses the relay's data for the token holder in `groups`.
    fn restrict(world: &mut World, member: Host, groups: &'static [usize]) {
        let others = (0..CLIENT).filter(|&other| other != member);
        world.network().cuts = others.flat_map(|other| [(CLIENT, other), (other, CLIENT)]).collect();
        world.network().filter = Some(Box::new(move |from, to, datagram| {
            let is_in = |&group: &usize| peek_group(&datagram.bytes) == Some(group_hash(GROUPS[group]));
            let is_held = (from, to) == (RELAY, 0) && groups.iter().any(is_in);
            is_held && has_data(datagram)
        }));
    }
    needs(Rule::RelayKnowsItsAttempt, "Hang", || {
        let parts = |host| match host {
            0..3 => vec![(A, Part::Member, 3, false), (B, Part::Member, 4, false)],
            3 => vec![(B, Part::Member, 4, false)],
            _ => vec![(B, Part::Client, 4, false)],
        };
        let setups = (0..=CLIENT).map(|host| Setup::new(host, parts(host)));
        let mut world = World::with_setups(setups.collect(), Rng::with_seed(1));
        restrict(&mut world, RELAY, &[]);
        world.start_all();
        world.until("the client talks to the relay", |world| world.agrees())?;

        // The first attempt is not ordered yet. The second is delivered, but stays open because one member is busy.
        restrict(&mut world, RELAY, &[B]);
        world.stall(1, 150 * TICK);
        world.send(CLIENT, B, Outgoing { order: Order::Total, len: 0, call: Some((crate::Collect::All, false)) });
        world.run(2 * TICK)?;
        restrict(&mut world, 3, &[B]);
        world.run(60 * TICK)?;
        // The third waits behind a cause in the other group, while the first is delivered and the view ends.
        restrict(&mut world, RELAY, &[A, B]);
        world.say(RELAY, A, Fifo)?;
        world.run(60 * TICK)?;
        restrict(&mut world, RELAY, &[A]);
        world.run(20 * TICK)?;
        world.crash(3, false);
        world.run(40 * TICK)?;
        world.end()
    });
}

#[test]
fn idle_outsiders_with_a_longer_failure_time_out_than_their_group_are_not_dismissed() -> Outcome {
    let parts = [Part::Member, Part::Member, Part::Listener, Part::Client];
    let mut setups: Vec<_> = (0..4).map(|host| Setup::new(host, vec![(A, parts[host], 2, false)])).collect();
    for setup in &mut setups[2..] {
        setup.settings.failure_timeout *= 15;
    }
    let mut world = World::with_setups(setups, Rng::with_seed(1));
    world.start_all();
    world.until("the outsiders have their hosts", |world| world.agrees())?;
    let dismissals = Rc::new(Cell::new(0));
    let count = dismissals.clone();
    world.network().filter = Some(Box::new(move |_, _, datagram| {
        count.set(count.get() + u32::from(matches!(datagram.control(), Some(Control::Dismissed(_)))));
        false
    }));
    world.run(1000 * TICK)?;
    assert_eq!(dismissals.get(), 0);

    world.crash(2, true);
    world.run(500 * TICK)?;
    assert_eq!(dismissals.get(), 1, "an outsider that is gone is dismissed after its own time-out");
    world.end()
}

#[test]
fn a_listener_goes_through_mute_hosts_to_one_that_writes() {
    needs(Rule::SilentDonorTimesOut, "Hang", || {
        let part = |host| if host == 3 { Part::Listener } else { Part::Member };
        let mut setups: Vec<_> = (0..4).map(|host| Setup::new(host, vec![(A, part(host), 3, true)])).collect();
        (setups[0].mute, setups[1].mute) = (1.0, 1.0);
        let mut world = World::with_setups(setups, Rng::with_seed(1));
        world.network().cuts.extend([(3, 2)]);
        world.start_all();
        world.run(20 * TICK)?;
        world.network().heal();
        world.until("the listener has its state", |world| world.agrees())?;
        assert!(world.workload.ledger.views <= 3 + 3, "the listener tried no member twice");
        world.end()
    });
}

#[test]
fn a_listener_waits_twice_as_long_once_every_host_has_failed_it() -> Outcome {
    let part = |host| if host == 3 { Part::Listener } else { Part::Member };
    let mut setups: Vec<_> = (0..4).map(|host| Setup::new(host, vec![(A, part(host), 3, true)])).collect();
    let timeout = 100 * TICK;
    for setup in &mut setups {
        (setup.mute, setup.settings.slow_timeout) = (1.0, timeout);
    }
    let mut world = World::with_setups(setups, Rng::with_seed(1));
    world.start_all();
    // One round takes three time-outs, and the next takes six.
    world.run(timeout * 13 / 2)?;
    let mut requests = 0;
    for host in 0..3 {
        world.with(host, |process| requests += process.application.unwritten.len());
    }
    assert!((4..=5).contains(&requests), "the listener asked {requests} times");
    world.end()
}

/// Sends a cause in the first group and its effect in the second, while `JOINER` rejoins the first.
fn send_across_groups_during_a_transfer(hinder: impl Fn(&mut World)) -> Outcome {
    const JOINER: Host = 2;
    let parts = |host| match host {
        JOINER => vec![(A, Part::Member, 3, true)],
        _ => vec![(A, Part::Member, 3, true), (B, Part::Member, 2, false)],
    };
    let mut world = World::with_setups((0..3).map(|host| Setup::new(host, parts(host))).collect(), Rng::with_seed(1));
    world.start_all();
    world.until("the groups are founded", |world| world.agrees())?;
    world.crash(JOINER, false);
    world.start_all();
    hinder(&mut world);
    world.run(20 * TICK)?;
    world.say(0, A, Fifo)?;
    world.send(0, B, Outgoing { order: Causal, len: 0, call: Some((crate::Collect::All, false)) });
    let is_answered = |world: &World| world.handles().all(|handle| handle.is_drained());
    world.run(10 * TICK)?;
    assert!(!is_answered(&world), "the call waits for the joiner");
    world.run(50 * TICK)?;
    if !is_answered(&world) {
        return Err("Hang: a call in the other group still waits for the joiner".into());
    }
    world.end()
}

#[test]
fn a_mute_donor_holds_up_its_nodes_other_groups_only_for_the_time_out() {
    needs(Rule::SilentDonorTimesOut, "Hang", || {
        send_across_groups_during_a_transfer(|world| {
            for process in world.processes.iter_mut().flatten() {
                process.application.setup.mute = 1.0;
            }
        })
    });
}

#[test]
fn a_joiner_that_reads_nothing_holds_up_other_groups_only_for_the_time_out() -> Outcome {
    send_across_groups_during_a_transfer(|world| {
        world.stall(2, 500 * TICK);
    })
}

#[test]
fn a_joiner_on_its_second_attempt_is_not_handed_an_effect_before_its_cause() {
    needs(Rule::CaughtUpWithOwnState, "Across", || {
        let setup = |host| Setup::new(host, vec![(A, Part::Member, 3, true), (B, Part::Member, 3, false)]);
        let mut world = World::with_setups((0..3).map(setup).collect(), Rng::with_seed(1));
        world.setups[1].mute = 1.0;
        world.start_all();
        world.until("the groups are founded", |world| world.agrees())?;
        world.crash(2, false);
        world.start_all();
        world.run(30 * TICK)?;
        // The second donor takes its time, while the first sends.
        world.stall(0, 40 * TICK);
        world.run(30 * TICK)?;
        world.say(1, A, Fifo)?;
        world.say(1, B, Causal)?;
        world.end()
    });
}

impl World {
    /// A service of three, and a client on the fourth host that talks to the oldest member.
    fn service_with_a_client() -> Result<Self, String> {
        let part = |host| if host == CLIENT { Part::Client } else { Part::Member };
        let setups = (0..4).map(|host| Setup::new(host, vec![(A, part(host), 3, false)])).collect();
        let mut world = Self::with_setups(setups, Rng::with_seed(1));
        world.network().cuts.extend([(CLIENT, 1), (CLIENT, 2)]);
        world.start_all();
        world.until("the client has its host", |world| world.agrees())?;
        Ok(world)
    }

    /// Closes the client's node, and returns whether that succeeds.
    fn close_client(&mut self) -> Result<bool, String> {
        let domain = self.application(CLIENT).handles[0].call_queue.shared.activity.domain().clone();
        domain.losses.begin_close();
        self.leave(CLIENT, A);
        self.until("the client has left", |world| world.application(CLIENT).handles[0].has_left)?;
        Ok(domain.losses.take().is_none())
    }
}

#[test]
fn a_clients_close_fails_if_only_its_host_has_delivered_a_request() {
    // The host answers a call for the first reply by itself, and one for all replies stays open.
    for collect in [crate::Collect::First, crate::Collect::All] {
        needs(Rule::ClientLeavesWhenStable, "Unstable", || {
            let mut world = World::service_with_a_client()?;
            world.network().partition(&[0, CLIENT]);
            world.send(CLIENT, A, Outgoing { order: Order::Total, len: 0, call: Some((collect, false)) });
            world.run(std::time::Duration::ZERO)?;
            if world.close_client()? { Err("Unstable: the close succeeds".into()) } else { Ok(()) }
        });
    }
}

#[test]
fn a_clients_close_waits_for_as_long_as_its_requests_are_being_delivered() -> Outcome {
    let mut world = World::service_with_a_client()?;
    world.with(2, |process| process.application.setup.reading = 4 * TICK);
    for _ in 0..200 {
        world.send(CLIENT, A, Outgoing { order: Safe, len: 1000, call: Some((crate::Collect::All, false)) });
    }
    world.run(std::time::Duration::ZERO)?;
    let start = world.now();
    assert!(world.close_client()?);
    assert!(world.now() - start > 2 * TICKS_TO_LEAVE * TICK);
    Ok(())
}

/// The client's host is killed during a call, and its machine sends `errors` ICMP errors.
fn a_client_fails_over_promptly(errors: u32) -> Outcome {
    let part = |host| if host == CLIENT { Part::Client } else { Part::Member };
    let mut setups: Vec<_> = (0..4).map(|host| Setup::new(host, vec![(A, part(host), 3, false)])).collect();
    for setup in &mut setups {
        setup.settings.failure_timeout = crate::Config::default().failure_timeout;
    }
    let mut world = World::with_setups(setups, Rng::with_seed(1));
    world.network().cuts.extend([(CLIENT, 1), (CLIENT, 2)]);
    world.start_all();
    world.until("the client talks to the first member", |world| world.agrees())?;
    world.network().heal();
    world.run(100 * TICK)?;

    let killed = world.now();
    world.crash(0, false);
    world.network().ports[0].errors_left = Some(errors);
    world.say(1, A, Fifo)?;
    world.run(TICK)?;
    world.send(CLIENT, A, Outgoing { order: Safe, len: 0, call: Some((crate::Collect::All, false)) });
    world.until("the call ends", |world| world.handles().all(|handle| handle.is_drained()))?;
    let pause = world.now() - killed;
    (pause <= 12 * TICK).then_some(()).ok_or(format!("Slow: the pause was {pause:?}"))?;
    world.end()
}

#[test]
fn a_client_that_is_sent_an_icmp_error_fails_over_promptly() -> Outcome {
    crate::protocol::audit::BROKEN.set(Some(Rule::OutsiderAsksOthers));
    a_client_fails_over_promptly(u32::MAX)
}

#[test]
fn a_client_that_is_sent_no_icmp_error_learns_from_the_other_members_that_its_host_has_gone() {
    needs(Rule::OutsiderAsksOthers, "Slow", || a_client_fails_over_promptly(1));
}
