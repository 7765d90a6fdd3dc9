//! In a large view, acknowledgements and heartbeats go through the token holder.

use super::*;
use crate::Config;
use crate::protocol::link::MIN_DATAGRAM;

const MEMBERS: usize = 12;
const SENDER: Host = 1;
const BYSTANDER: Host = 5;

/// A group that has been quiet for long enough to relay its heartbeats.
fn resting() -> Result<World, String> {
    let mut world = World::group(MEMBERS)?;
    world.run(3 * TIMEOUT)?;
    Ok(world)
}

fn count(tape: &Tape, test: impl Fn(Host, Host, &Datagram) -> bool) -> usize {
    tape.borrow().iter().filter(|(from, to, datagram)| test(*from, *to, datagram)).count()
}

fn is_ping(datagram: &Datagram) -> bool {
    datagram.has(|chunk| matches!(chunk, Chunk::Ping(_)))
}

#[test]
fn a_member_hears_few_datagrams_for_a_safe_message_and_few_while_idle() -> Outcome {
    let mut world = resting()?;
    let tape = world.record();
    world.run(100 * TICK)?;
    // Hearing every heartbeat would take 275.
    let idle = count(&tape, |_, to, _| to == BYSTANDER);
    assert!(idle < 70, "{idle} datagrams");

    let tape = world.record();
    world.say(SENDER, Order::Safe)?;
    assert_eq!(world.handed(BYSTANDER, SENDER), 1);
    let heard = count(&tape, |_, to, _| to == BYSTANDER);
    assert!(heard < MEMBERS / 2, "{heard} datagrams");
    world.conclude()
}

#[test]
fn a_paused_member_is_told_apart_from_the_rest() {
    needs(Rule::StragglersStandApart, "Pace", || {
        let mut world = World::group_with(MEMBERS, MEMBERS, |Setup { settings, .. }| {
            let defaults = Config::default();
            (settings.failure_timeout, settings.slow_timeout) = (defaults.failure_timeout, defaults.slow_timeout);
            (settings.ring_size, settings.order_log_size) = (defaults.ring_size, 256 << 10);
        })?;
        // A sender starts out patient, and learns how soon its receivers answer.
        for _ in 0..40 {
            world.send(SENDER, Order::Total, 8);
            world.run(25 * TICK)?;
        }
        world.pause(BYSTANDER, 200 * TICK);
        let tape = world.tap(false, |from, to, datagram| from == SENDER && to != BYSTANDER && is_ping(datagram));
        let before = world.handed(2, SENDER);
        for sent in 1..=500 {
            world.send(SENDER, Order::Total, 1000);
            world.run(TICK / 5)?;
            if world.handed(2, SENDER) + 10 < before + sent {
                return Err(format!("Pace: message {sent} is 2 ms ahead of its delivery"));
            }
        }
        let pings = tape.borrow().len();
        if pings > MEMBERS {
            return Err(format!("Pace: it took {pings} pings to healthy members"));
        }
        world.spared(&Vec::from_iter(0..MEMBERS))?;
        world.conclude()
    });
}

#[test]
fn a_tail_that_all_have_lost_is_repaired_though_few_are_pinged() -> Outcome {
    let mut world = resting()?;
    world.intercept(|from, _, datagram| from == SENDER && has_data(datagram));
    world.send(SENDER, Order::Safe, 8);
    world.run(TICK / 4)?;
    world.network().heal();
    world.run(4 * TICK)?;
    assert!((0..MEMBERS).all(|host| world.handed(host, SENDER) == 1));
    world.conclude()
}

#[test]
fn the_token_holders_word_keeps_no_silent_member_in_the_view() -> Outcome {
    let mut world = resting()?;
    let start = world.now();
    world.crash(BYSTANDER, true);
    world.admit([])?;
    assert!(world.now() - start < TIMEOUT + 8 * TICK);
    world.conclude()
}

#[test]
fn members_that_lose_the_token_holder_do_not_all_ping_each_other() {
    needs(Rule::RelayNeedsTokenHolder, "Storm", || {
        let mut world = resting()?;
        let tape = world.record();
        world.crash(0, true);
        world.run(TIMEOUT - 6 * TICK)?;
        let pings = count(&tape, |_, to, datagram| to != 0 && is_ping(datagram));
        if pings > 2 * MEMBERS {
            return Err(format!("Storm: {pings} pings"));
        }
        world.admit([])?;
        world.spared(&Vec::from_iter(1..MEMBERS))?;
        world.conclude()
    });
}

#[test]
fn a_broken_link_between_two_resting_members_is_found() -> Outcome {
    let mut world = resting()?;
    world.cut(SENDER, BYSTANDER);
    world.cut(BYSTANDER, SENDER);
    world.until("one end is left out", |world| world.view(0).members().len() == MEMBERS - 1)?;
    world.spared(&Vec::from_iter((0..MEMBERS).filter(|host| ![SENDER, BYSTANDER].contains(host))))?;
    world.conclude()
}

#[test]
fn relayed_heartbeats_change_no_view_under_loss() -> Outcome {
    let mut world = resting()?;
    world.network().noise.loss = 0.1;
    world.keeps_its_views(30 * TIMEOUT)?;
    world.conclude()
}

#[test]
fn pongs_with_many_acknowledgements_fit_a_path_that_has_shrunk() -> Outcome {
    const MEMBERS: usize = 16;
    let mut world = World::group(MEMBERS)?;
    for host in 0..MEMBERS {
        world.say(host, Order::Total)?;
    }
    let pongs = world.tap(false, |from, _, datagram| from == 0 && datagram.has(|it| matches!(it, Chunk::Pong(_))));
    // A sender that hears no announcement asks the token holder.
    world.pause(0, 4 * TICK);
    world.send(SENDER, Order::Safe, 8);
    world.run(8 * TICK)?;
    assert!(!pongs.borrow().is_empty());
    assert_eq!(count(&pongs, |_, _, datagram| datagram.bytes.len() > MIN_DATAGRAM), 0);
    world.conclude()
}

#[test]
fn a_lost_announcement_is_repeated_over_a_path_that_has_shrunk_unnoticed() {
    needs(Rule::HeartbeatsFitAnyPath, "Hang", || {
        const MEMBERS: usize = 16;
        const STRAGGLER: Host = 7;
        let mut world = World::group_with(MEMBERS, MEMBERS, |setup| setup.settings.ring_size = 8 << 10)?;
        for host in 0..MEMBERS {
            world.say(host, Order::Total)?;
        }
        // With a straggler, the token holder's heartbeats list each log twice.
        world.stall(STRAGGLER, 1000 * TIMEOUT);
        world.send(SENDER, Order::Fifo, 3 << 10);
        world.run(3 * TIMEOUT)?;
        world.network().ports[BYSTANDER].mtu = Some(MIN_DATAGRAM);

        let is_announcement = |datagram: &Datagram| datagram.has(|chunk| matches!(chunk, Chunk::Gathered { .. }));
        world.intercept(move |_, to, datagram| to == BYSTANDER && is_announcement(datagram) && !has_data(datagram));
        world.say(2, Order::Safe)?;
        world.network().filter = None;
        world.until("the message is delivered", |world| world.handed(BYSTANDER, 2) == 2)?;
        world.stall(STRAGGLER, Duration::ZERO);
        world.conclude()
    });
}
