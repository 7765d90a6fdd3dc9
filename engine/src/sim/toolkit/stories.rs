//! For each rule across groups, a story that ends well with it and badly without it.

use std::cell::Cell;
use std::rc::Rc;

use fastrand::Rng;

use super::node::Plan;
use super::seat::{Part, Wish};
use super::{GROUPS, Town};
use crate::Order::{self, Causal, Fifo, Safe};
use crate::protocol::audit::{Mark, REACHED, Rule};
use crate::protocol::settings::group_hash;
use crate::sim::network::Datagram;
use crate::sim::stories::{has_data, needs};
use crate::sim::{Host, Outcome, TICK};
use vcast_wire::control::Control;
use vcast_wire::sealer::peek_group;

const A: usize = 0;
const B: usize = 1;

impl Town {
    /// Three nodes that are all in the same two groups.
    fn trio() -> Result<Self, String> {
        let plan = |host| Plan::new(host, [A, B].map(|group| (group, Part::Member, 3, false)).into());
        let mut town = Self::new((0..3).map(plan).collect(), Rng::with_seed(1));
        town.start_all();
        town.until("the groups are founded", Self::agrees)?;
        Ok(town)
    }

    fn say(&mut self, host: Host, group: usize, order: Order) -> Outcome {
        self.wish(host, group, Wish { order, len: 0, call: None });
        self.run(std::time::Duration::ZERO)
    }

    /// Loses the first group's datagrams that pass `test`, on one link.
    fn lose(&mut self, link: (Host, Host), test: fn(&Datagram) -> bool) {
        self.around.network.filter = Some(Box::new(move |from, to, datagram| {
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
        let mut town = Town::trio()?;
        town.lose((0, 2), has_data);
        town.say(0, A, Fifo)?;
        town.run(TICK)?;
        town.say(1, B, Causal)?;
        town.end()
    });
}

#[test]
fn causes_are_captured_at_the_send_so_that_two_groups_never_wait_for_each_other() {
    needs(Rule::CaptureAtSend, "Hang", || {
        let mut town = Town::trio()?;
        [A, B, A].into_iter().try_for_each(|group| town.say(0, group, Causal))?;
        town.end()
    });
}

#[test]
fn a_flush_does_not_report_a_message_that_waits_for_another_group() {
    needs(Rule::FenceHoldsInFlush, "Across", || {
        let mut town = Town::trio()?;
        town.lose((0, 2), has_data);
        town.say(0, A, Causal)?;
        town.say(0, B, Causal)?;
        town.nodes[1].iter_mut().for_each(|node| node.leave(town.around.now, B));
        town.end()
    });
}

#[test]
fn a_cause_counts_only_once_it_is_past_the_gate() {
    needs(Rule::QueuedPastGate, "Across", || {
        let mut town = Town::trio()?;
        town.lose((1, 2), |_| true);
        town.say(0, A, Safe)?;
        town.say(0, B, Causal)?;
        town.end()
    });
}

#[test]
fn a_cause_still_counts_after_its_sender_has_rejoined_the_other_group() -> Outcome {
    let mut town = Town::trio()?;
    town.around.network.filter = Some(Box::new(|from, to, datagram| {
        from == 0 && (peek_group(&datagram.bytes) == Some(group_hash(GROUPS[B])) || (to == 2 && has_data(datagram)))
    }));
    town.say(0, A, Fifo)?;
    town.say(0, B, Causal)?;
    town.run(40 * TICK)?;
    town.lose((0, 2), has_data);
    town.run(40 * TICK)?;
    town.say(0, B, Causal)?;
    town.end()
}

#[test]
fn a_listener_is_never_handed_what_the_group_then_loses() {
    needs(Rule::ListenersGetStable, "Listener", || {
        let part = |host| if host == 3 { Part::Listener } else { Part::Member };
        let plans = (0..4).map(|host| Plan::new(host, vec![(A, part(host), 3, false)]));
        let mut town = Town::new(plans.collect(), Rng::with_seed(1));
        town.around.network.cuts.extend([(3, 0), (3, 1)]);
        town.start_all();
        town.until("the listener follows the last member", Town::agrees)?;
        town.around.network.partition(&[2, 3]);
        town.say(2, A, Fifo)?;
        town.run(40 * TICK)?;
        town.end()
    });
}

#[test]
fn a_retry_through_a_member_that_is_too_young_to_know_is_in_doubt() -> Outcome {
    let part = |host| if host == 3 { Part::Client } else { Part::Member };
    let plans = (0..4).map(|host| Plan::new(host, vec![(A, part(host), 3, true)]));
    let mut town = Town::new(plans.collect(), Rng::with_seed(1));
    town.around.network.cuts.extend([(3, 0), (3, 1)]);
    town.start_all();
    town.until("the client talks to the last member", Town::agrees)?;
    town.nodes[2].iter_mut().for_each(|node| node.busy_until = town.around.now + 10 * TICK);
    town.wish(3, A, Wish { order: Safe, len: 0, call: Some((crate::Collect::All, false)) });
    town.run(2 * TICK)?;
    town.crash(2, false);
    town.start_all();
    town.until("the call ends", |town| town.seats().all(|seat| seat.is_drained()))?;
    assert!(REACHED.take().contains_key(&Mark::RetryInDoubt));
    town.end()
}

#[test]
fn a_joiner_that_has_seen_one_retry_does_not_take_the_next_for_a_new_request() {
    needs(Rule::RetryTeachesNothing, "Twice", || {
        let part = |host| if host == 4 { Part::Client } else { Part::Member };
        let plans = (0..5).map(|host| Plan::new(host, vec![(A, part(host), 4, true)]));
        let mut town = Town::new(plans.collect(), Rng::with_seed(1));
        let only = |host: Host| (0..4).filter(move |&other| other != host).map(|other| (4, other));
        town.around.network.cuts = only(3).collect();
        town.start_all();
        town.until("the client talks to the last member", Town::agrees)?;
        // The calls stay open, because one member does not reply.
        town.nodes[0].iter_mut().for_each(|node| node.busy_until = town.around.now + 200 * TICK);
        for len in [0, 1800] {
            town.wish(4, A, Wish { order: Safe, len, call: Some((crate::Collect::All, false)) });
        }
        town.run(2 * TICK)?;
        town.around.network.cuts = only(4).collect();
        town.crash(3, false);
        town.start_all();
        town.run(40 * TICK)?;
        // The next member gets only the first, short retry.
        town.around.network.cuts = only(2).collect();
        let mut passed = 0;
        town.around.network.filter = Some(Box::new(move |from, to, datagram| {
            (from, to) == (4, 2) && has_data(datagram) && (passed += 1, passed > 1).1
        }));
        town.run(20 * TICK)?;
        town.around.network.cuts = only(3).collect();
        town.run(80 * TICK)?;
        town.end()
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
        let mut town = Town::new((0..5).map(|host| Plan::new(host, parts(host))).collect(), Rng::with_seed(1));
        town.around.network.cuts = [(4, 0), (4, 1), (4, 3)].into();
        town.start_all();
        town.until("the client talks to the third member", Town::agrees)?;
        // The first copy waits behind a cause in the other group, while a second is delivered and a member joins.
        town.lose((2, 0), has_data);
        town.say(2, A, Fifo)?;
        town.wish(4, B, Wish { order: Safe, len: 0, call: Some((crate::Collect::First, false)) });
        town.run(2 * TICK)?;
        town.around.network.cuts = [(4, 2), (2, 4)].into();
        town.run(60 * TICK)?;
        town.crash(3, false);
        town.start_all();
        town.run(40 * TICK)?;
        town.around.network.heal();
        town.end()
    });
}

#[test]
fn idle_outsiders_with_a_longer_failure_time_out_than_their_group_are_not_dismissed() -> Outcome {
    let parts = [Part::Member, Part::Member, Part::Listener, Part::Client];
    let mut plans: Vec<_> = (0..4).map(|host| Plan::new(host, vec![(A, parts[host], 2, false)])).collect();
    plans[2..].iter_mut().for_each(|plan| plan.settings.failure_timeout *= 15);
    let mut town = Town::new(plans, Rng::with_seed(1));
    town.start_all();
    town.until("the guests have their hosts", Town::agrees)?;
    let dismissals = Rc::new(Cell::new(0));
    let count = dismissals.clone();
    town.around.network.filter = Some(Box::new(move |_, _, datagram| {
        count.set(count.get() + u32::from(matches!(datagram.control(), Some(Control::Dismissed(_)))));
        false
    }));
    town.run(1000 * TICK)?;
    assert_eq!(dismissals.get(), 0);

    town.crash(2, true);
    town.run(500 * TICK)?;
    assert_eq!(dismissals.get(), 1, "a guest that is gone is dismissed after its own time-out");
    town.end()
}

#[test]
fn a_listener_goes_through_mute_hosts_to_one_that_writes() {
    needs(Rule::SilentDonorTimesOut, "Hang", || {
        let part = |host| if host == 3 { Part::Listener } else { Part::Member };
        let mut plans: Vec<_> = (0..4).map(|host| Plan::new(host, vec![(A, part(host), 3, true)])).collect();
        (plans[0].mute, plans[1].mute) = (1.0, 1.0);
        let mut town = Town::new(plans, Rng::with_seed(1));
        town.around.network.cuts.extend([(3, 2)]);
        town.start_all();
        town.run(20 * TICK)?;
        town.around.network.heal();
        town.until("the listener has its state", Town::agrees)?;
        assert!(town.ledger.views <= 3 + 3, "the listener tried no member twice");
        town.end()
    });
}

/// Sends a cause in the first group and its effect in the second, while `JOINER` rejoins the first.
fn send_across_groups_during_a_transfer(hinder: impl Fn(&mut Town)) -> Outcome {
    const JOINER: Host = 2;
    let parts = |host| match host {
        JOINER => vec![(A, Part::Member, 3, true)],
        _ => vec![(A, Part::Member, 3, true), (B, Part::Member, 2, false)],
    };
    let mut town = Town::new((0..3).map(|host| Plan::new(host, parts(host))).collect(), Rng::with_seed(1));
    town.start_all();
    town.until("the groups are founded", Town::agrees)?;
    town.crash(JOINER, false);
    town.start_all();
    hinder(&mut town);
    town.run(20 * TICK)?;
    town.say(0, A, Fifo)?;
    town.wish(0, B, Wish { order: Causal, len: 0, call: Some((crate::Collect::All, false)) });
    let is_answered = |town: &Town| town.seats().all(|seat| seat.is_drained());
    town.run(10 * TICK)?;
    assert!(!is_answered(&town), "the call waits for the joiner");
    town.run(50 * TICK)?;
    if !is_answered(&town) {
        return Err("Hang: a call in the other group still waits for the joiner".into());
    }
    town.end()
}

#[test]
fn a_mute_donor_holds_up_its_nodes_other_groups_only_for_the_time_out() {
    needs(Rule::SilentDonorTimesOut, "Hang", || {
        send_across_groups_during_a_transfer(|town| {
            town.nodes.iter_mut().flatten().for_each(|node| node.plan.mute = 1.0)
        })
    });
}

#[test]
fn a_joiner_that_reads_nothing_holds_up_other_groups_only_for_the_time_out() -> Outcome {
    send_across_groups_during_a_transfer(|town| {
        town.nodes[2].iter_mut().for_each(|node| node.busy_until = town.around.now + 500 * TICK);
    })
}

#[test]
fn a_joiner_on_its_second_attempt_is_not_handed_an_effect_before_its_cause() {
    needs(Rule::CaughtUpWithOwnState, "Across", || {
        let plan = |host| Plan::new(host, vec![(A, Part::Member, 3, true), (B, Part::Member, 3, false)]);
        let mut town = Town::new((0..3).map(plan).collect(), Rng::with_seed(1));
        town.plans[1].mute = 1.0;
        town.start_all();
        town.until("the groups are founded", Town::agrees)?;
        town.crash(2, false);
        town.start_all();
        town.run(30 * TICK)?;
        // The second donor takes its time, while the first sends.
        town.nodes[0].iter_mut().for_each(|node| node.busy_until = town.around.now + 40 * TICK);
        town.run(30 * TICK)?;
        town.say(1, A, Fifo)?;
        town.say(1, B, Causal)?;
        town.end()
    });
}
