//! For each rule, a story that ends well with it and badly without it.

use super::*;
use crate::Order::{Causal, Fifo, Safe, Total};
use crate::protocol::audit::Rule;
use vcast_wire::control::Control;
use vcast_wire::frame::Entry;

/// Large messages leave these members a window at a time.
fn narrow_window(setup: &mut Setup) {
    (setup.settings.ring_size, setup.settings.buffer) = (64 << 10, 8 << 10);
}

#[test]
fn a_message_waits_for_its_causes() {
    needs(Rule::CausalWait, "Causal", || {
        let mut world = World::group(3)?;
        world.cut(0, 2);
        world.say(0, Causal)?;
        world.say(1, Causal)?;
        world.conclude()
    });
}

#[test]
fn an_answer_sent_while_the_question_is_in_hand_follows_it() {
    needs(Rule::PublishBeforeHandover, "Causal", || {
        let mut world = World::group(3)?;
        world.with(1, |process| {
            (process.application.behaviour.reply, process.application.behaviour.orders) = (1.0, &[Causal])
        });
        world.cut(0, 2);
        world.say(0, Causal)?;
        world.conclude()
    });
}

fn two_send_total_at_once(order_log_size: usize) -> Outcome {
    let mut world = World::group_with(3, 3, |setup| setup.settings.order_log_size = order_log_size)?;
    // The token holder hears both, but the elder last.
    world.cut(1, 0);
    world.send(1, Total, 8);
    world.send(2, Total, 8);
    world.send(0, Total, 8);
    world.run(TICK)?;
    world.network().heal();
    world.run(5 * TICK)?;
    world.force_a_flush(2)?;
    world.conclude()
}

#[test]
fn total_messages_wait_for_the_sets_order() {
    needs(Rule::SetsOrder, "Total", || two_send_total_at_once(4096));
}

#[test]
fn the_token_holder_orders_nothing_while_the_order_log_is_full() {
    needs(Rule::EntryBeforeRun, "Total", || two_send_total_at_once(Entry::LEN));
}

fn nobody_hears_the_token_holders_safe_message() -> Outcome {
    let mut world = World::group(3)?;
    world.mute(0);
    world.say(0, Safe)?;
    world.await_view(&[1, 2])?;
    world.conclude()
}

#[test]
fn a_safe_message_waits_until_it_is_stable() {
    needs(Rule::SafeGate, "Safe", nobody_hears_the_token_holders_safe_message);
}

#[test]
fn a_member_whose_report_is_not_in_the_cut_discards_its_gated_runs() {
    needs(Rule::OnlyReportersFinish, "Safe", nobody_hears_the_token_holders_safe_message);
}

/// The first of two `Safe` messages reaches the others only after they have accepted a cut without it.
fn a_safe_message_arrives_after_the_promises() -> Outcome {
    let mut world = World::group(3)?;
    let held =
        world.intercept(|from, _, datagram| from == 0 || matches!(datagram.control(), Some(Control::Accepted(_))));
    // The sender must still think that it has a quorum when the others give up on it, so its pings start later.
    world.run(3 * TICK)?;
    world.say(0, Safe)?;
    world.say(0, Safe)?;
    world.until("a cut is accepted", |_| held.borrow().iter().any(|&(from, ..)| from == 2))?;
    let mut late = held.take();
    let first = late.iter().find(|(.., datagram)| has_data(datagram)).map(|(.., datagram)| datagram.bytes.clone());
    late.retain(|(from, _, datagram)| *from == 0 && (!has_data(datagram) || Some(&datagram.bytes) == first.as_ref()));
    world.replay(&late);
    world.run(3 * TICK)?;
    world.crash(0, true);
    world.conclude()
}

#[test]
fn a_wedged_member_acknowledges_nothing_further() {
    needs(Rule::WedgeStopsAcks, "Safe", a_safe_message_arrives_after_the_promises);
}

#[test]
fn a_request_for_later_bytes_does_not_acknowledge_earlier_ones() {
    needs(Rule::FetchIsNotAck, "Safe", a_safe_message_arrives_after_the_promises);
}

#[test]
fn bytes_of_the_old_order_log_do_not_enter_the_log_that_takes_its_rank() {
    needs(Rule::ViewFence, "Hang", || {
        let mut world = World::group_with(3, 4, |_| {})?;
        let tape = world.record();
        world.say(1, Total)?;
        world.admit([3])?;
        world.replay(&tape.take());
        world.run(TICK)?;
        world.conclude()
    });
}

#[test]
fn a_crashed_members_message_that_arrives_after_the_cut_is_discarded() {
    needs(Rule::DiscardPastCut, "VirtualSynchrony", || {
        let mut world = World::group(3)?;
        let held =
            world.intercept(|from, _, datagram| from == 2 || matches!(datagram.control(), Some(Control::Accept(..))));
        world.say(2, Fifo)?;
        world.crash(2, false);
        world.until("a cut is proposed", |_| held.borrow().iter().any(|&(from, ..)| from == 0))?;
        held.borrow_mut().retain(|&(from, to, _)| (from, to) == (2, 1));
        world.replay(&held.take());
        world.conclude()
    });
}

#[test]
fn a_cut_never_splits_a_message_of_a_member_that_goes_on() {
    needs(Rule::ReportWholeFrames, "Hang", || {
        let mut world = World::group_with(3, 3, narrow_window)?;
        world.crash(2, false);
        world.intercept(|_, _, datagram| has_data(datagram));
        world.send(1, Fifo, 30_000);
        world.until("the sender is wedged", |world| world.application(1).member.flushing)?;
        world.network().heal();
        world.await_view(&[0, 1])?;
        world.conclude()
    });
}

#[test]
fn a_proposal_waits_for_a_member_that_is_late_but_not_suspected() {
    needs(Rule::AwaitUnsuspected, "Excluded", || {
        let mut world = World::group(4)?;
        world.pause(2, 5 * TICK);
        world.leave(3);
        world.run(TIMEOUT)?;
        world.spared(&[0, 1, 2])?;
        world.conclude()
    });
}

#[test]
fn a_view_that_only_a_crashed_coordinator_installed_is_still_the_next() {
    needs(Rule::AdoptAccepted, "Views", || {
        let mut world = World::group(4)?;
        let mut committed = false;
        world.intercept(move |from, _, datagram| {
            committed |= matches!(datagram.control(), Some(Control::Commit(_)));
            from == 0 && committed
        });
        world.leave(3);
        world.until("the coordinator installs a view", |world| world.seen(0).views == 2)?;
        world.crash(0, false);
        world.conclude()
    });
}

#[test]
fn a_leaver_stays_until_its_last_message_is_out() {
    needs(Rule::LeaveAfterFinal, "SelfDelivery", || {
        let mut world = World::group_with(3, 3, narrow_window)?;
        world.send_many(2, Fifo, 20, 3000);
        world.run(TICK / 100)?;
        world.leave(2);
        world.await_view(&[0, 1])?;
        world.conclude()
    });
}

fn withhold_state(world: &mut World) {
    world.intercept(|_, _, datagram| datagram.is_on_a_channel() && has_data(datagram));
}

#[test]
fn joiners_cannot_cost_the_members_their_quorum() {
    needs(Rule::StateKeepsQuorum, "Hang", || {
        let mut world = World::group_with(2, 5, |setup| setup.options.stateful = true)?;
        withhold_state(&mut world);
        for host in 2..5 {
            world.start(host);
        }
        world.run(TIMEOUT)?;
        world.network().partition(&[0, 1]);
        world.await_view(&[0, 1])?;
        world.settle()?;
        world.spared(&[0, 1])?;
        world.conclude()
    });
}

#[test]
fn the_group_runs_on_while_a_joiner_waits_for_its_state() {
    needs(Rule::JoinerSpills, "Stalled", || {
        let mut world = World::group_with(2, 3, |setup| setup.options.stateful = true)?;
        withhold_state(&mut world);
        world.start(2);
        world.until("the joiner is admitted", |world| world.seen(2).views == 1)?;
        world.send_many(0, Total, 40, 1000);
        world.run(TIMEOUT)?;
        (world.handed(1, 0) == 40).then_some(()).ok_or("Stalled: ten rings of messages did not pass the joiner")?;
        world.conclude()
    });
}

#[test]
fn a_process_between_two_that_cannot_meet_founds_with_only_one() {
    let founds_once = |(left, right)| {
        let mut world = World::of(3, 2, |_| {});
        world.network().cuts.extend([(left, right), (right, left)]);
        for host in 0..3 {
            world.start(host);
        }
        world.run(TIMEOUT / 2)?;
        let lineages: Vec<_> = (0..3).filter_map(|host| Some(world.seen(host).view.as_ref()?.lineage())).collect();
        lineages
            .iter()
            .all(|&lineage| lineage == lineages[0])
            .then_some(())
            .ok_or("Split: two lineages were founded")?;
        world.conclude()
    };
    // Incarnations decide who proposes, so each process takes a turn in the middle.
    needs(Rule::OneFounding, "Split", || [(0, 1), (0, 2), (1, 2)].into_iter().try_for_each(founds_once));
}

#[test]
fn a_lineage_that_kept_its_quorum_beats_one_forced_from_it() {
    needs(Rule::AncestorWins, "Excluded", || {
        let mut world = World::group(3)?;
        world.network().partition(&[2]);
        world.until("the minority is blocked", |world| world.seen(2).blocked)?;
        world.force(2);
        world.await_view(&[2])?;
        world.run(2 * TIMEOUT)?;
        world.settle()?;
        world.spared(&[0, 1])?;
        assert_eq!(world.seen(2).exclusions, [Reason::LineageLost]);
        world.conclude()
    });
}
