//! A member that is paused, or is loading its state, holds up nobody. For the figures, pass `--nocapture`.

use std::collections::VecDeque;

use super::*;
use crate::Config;
use crate::Order::{Fifo, Safe, Total};

const SENDER: Host = 1;
const BYSTANDER: Host = 2;
const PAUSE: Duration = Duration::from_millis(300);
/// The longest that a message may take on a path of 40 µs, whatever a bystander does.
const PROMPT: Duration = Duration::from_millis(2);

/// The default time-outs and ring, with the socket buffers of a kernel that has not been tuned.
fn untuned(Setup { settings, .. }: &mut Setup) {
    let defaults = Config::default();
    (settings.failure_timeout, settings.slow_timeout) = (defaults.failure_timeout, defaults.slow_timeout);
    (settings.ring_size, settings.order_log_size) = (defaults.ring_size, 256 << 10);
    settings.buffer = 416 << 10;
}

/// Messages that [`SENDER`] sends at a steady rate, and that the token holder is handed.
struct Stream {
    len: usize,
    gap: Duration,
}

impl Stream {
    /// About 1.5 MB in a pause, which overflows a socket and fits in a ring.
    const STEADY: Self = Self { len: 1000, gap: Duration::from_micros(200) };

    /// Sends for `span`. Returns the longest that a message took, or has been on its way at the end.
    fn run(&self, world: &mut World, span: Duration) -> Result<Duration, String> {
        let (end, mut longest) = (world.now() + span, Duration::ZERO);
        let sender = world.application(SENDER);
        let mut number = world.workload.recorder.count(sender.me) + sender.unsent.len() as u64;
        let mut on_their_way = VecDeque::new();
        while world.now() < end {
            number += 1;
            on_their_way.push_back((number, world.now()));
            world.send(SENDER, Total, self.len);
            world.run(self.gap)?;
            longest = longest.max(on_their_way.front().map_or(Duration::ZERO, |&(_, sent)| world.now() - sent));
            on_their_way.retain(|&(number, _)| number > world.handed(0, SENDER));
        }
        Ok(longest)
    }

    fn is_prompt(&self, world: &mut World, span: Duration) -> Outcome {
        let longest = self.run(world, span)?;
        println!("the slowest message took {longest:?}");
        (longest <= PROMPT).then_some(()).ok_or(format!("Pace: a message took {longest:?}"))
    }
}

/// A group that has carried a stream for long enough to know its paths.
fn streaming(members: usize) -> Result<World, String> {
    let mut world = World::group_with(members, members, untuned)?;
    Stream { len: 8, gap: 5 * TICK }.run(&mut world, 1000 * TICK)?;
    Ok(world)
}

fn counters(world: &World) -> crate::Counters {
    world.application(SENDER).shared().tally.totals()
}

fn a_bystander_is_paused_again_and_again() -> Outcome {
    let mut world = streaming(3)?;
    // The catching up takes 25 ms.
    world.network().ports[BYSTANDER].downlink = Some(Bottleneck::per_byte(20, 1 << 20));
    let views = world.views();
    for _ in 0..3 {
        world.pause(BYSTANDER, PAUSE);
        Stream::STEADY.is_prompt(&mut world, 3 * PAUSE)?;
        assert!(world.handed(0, SENDER) - world.handed(BYSTANDER, SENDER) < 3, "the laggard has not caught up");
    }
    let sent = counters(&world);
    assert_eq!((world.views(), sent.congestion_events), (views, 0));
    assert!(sent.repair_bytes > 3_000_000);
    world.conclude()
}

#[test]
fn a_paused_member_delays_no_message() {
    needs(Rule::WindowLeavesLaggards, "Pace", a_bystander_is_paused_again_and_again);
}

#[test]
fn a_member_that_is_catching_up_delays_no_message() {
    needs(Rule::LaggardStaysUntilNear, "Pace", a_bystander_is_paused_again_and_again);
}

#[test]
fn a_loss_at_another_member_is_repaired_as_soon_while_one_is_paused() -> Outcome {
    let mut world = streaming(3)?;
    world.pause(BYSTANDER, PAUSE);
    Stream::STEADY.run(&mut world, PAUSE / 2)?;
    world.run(TICK)?;
    let (before, mut first) = (world.handed(0, SENDER), true);
    world.intercept(move |_, to, datagram| to == 0 && has_data(datagram) && std::mem::take(&mut first));
    world.say(SENDER, Total)?;
    assert_eq!(world.handed(0, SENDER), before + 1);
    world.conclude()
}

#[test]
fn a_safe_message_waits_for_a_laggard() -> Outcome {
    let mut world = streaming(3)?;
    world.pause(BYSTANDER, PAUSE);
    Stream::STEADY.run(&mut world, PAUSE / 2)?;
    world.run(TICK)?;
    let before = world.handed(0, SENDER);
    world.send(SENDER, Safe, 8);
    world.run(PAUSE / 3)?;
    assert_eq!(world.handed(0, SENDER), before);
    world.conclude()
}

#[test]
fn a_window_follows_a_quorum() -> Outcome {
    let mut world = streaming(5)?;
    for host in 2..5 {
        world.pause(host, PAUSE);
    }
    assert!(Stream::STEADY.run(&mut world, PAUSE / 2)? > PAUSE / 4);
    world.conclude()
}

#[test]
fn a_laggard_gets_the_rest_of_a_crashed_senders_messages_from_the_others() -> Outcome {
    let mut world = streaming(3)?;
    world.pause(BYSTANDER, PAUSE);
    Stream::STEADY.is_prompt(&mut world, PAUSE / 3 * 2)?;
    let sender = world.application(SENDER).me;
    world.crash(SENDER, false);
    world.await_view(&[0, BYSTANDER])?;
    assert_eq!(world.seen(BYSTANDER).latest[&sender], world.workload.recorder.count(sender));
    world.spared(&[0, BYSTANDER])?;
    world.conclude()
}

/// Sends all that the window takes for `span`. Returns the percentage of those bytes that had to be sent again.
fn flood(world: &mut World, span: Duration) -> Result<u64, String> {
    let (before, end) = (counters(world), world.now() + span);
    while world.now() < end {
        world.with(SENDER, |process| process.application.unsent.resize(16, (Fifo, 4 << 10)));
        world.run(TICK)?;
    }
    let after = counters(world);
    println!("{} bytes, {} of repairs", after.log_bytes - before.log_bytes, after.repair_bytes - before.repair_bytes);
    Ok(100 * (after.repair_bytes - before.repair_bytes) / (after.log_bytes - before.log_bytes))
}

#[test]
fn a_laggard_on_a_thin_link_comes_to_pace_the_sender_again() {
    needs(Rule::LaggardGains, "Flooded", || {
        let mut world = streaming(3)?;
        world.network().ports[BYSTANDER].downlink = Some(Bottleneck::ethernet(100_000_000, 64 << 10));
        world.pause(BYSTANDER, PAUSE);
        flood(&mut world, PAUSE + 1000 * TICK)?;
        let repairs = flood(&mut world, 500 * TICK)?;
        (repairs < 10).then_some(()).ok_or(format!("Flooded: {repairs}% was sent again"))?;
        world.conclude()
    });
}

#[test]
fn a_member_whose_link_takes_milliseconds_for_a_datagram_paces_the_sender() -> Outcome {
    let mut world = World::group_with(3, 3, |setup| {
        untuned(setup);
        setup.settings.ring_size = 256 << 10;
    })?;
    Stream { len: 8, gap: 5 * TICK }.run(&mut world, 1000 * TICK)?;
    world.network().ports[BYSTANDER].downlink = Some(Bottleneck::ethernet(4_000_000, 16 << 10));
    flood(&mut world, 3000 * TICK)?;
    // A queue of only eleven datagrams overflows often, whoever paces the sender.
    assert!(flood(&mut world, 3000 * TICK)? < 25);
    world.spared(&[0, 1, 2])?;
    world.with(SENDER, |process| process.application.unsent.clear());
    world.conclude()
}

/// A group of two that a third member has just joined, which takes [`PAUSE`] to load its state.
fn loading(backlog: usize) -> Result<World, String> {
    let mut world = World::group_with(2, 3, |setup| {
        untuned(setup);
        (setup.settings.ring_size, setup.settings.backlog) = (64 << 10, backlog);
        (setup.options.stateful, setup.behaviour.loading) = (true, PAUSE);
    })?;
    world.admit([BYSTANDER])?;
    Ok(world)
}

#[test]
fn a_joiner_that_is_loading_its_state_delays_no_message() {
    needs(Rule::JoinerSpills, "Pace", || {
        let mut world = loading(4 << 20)?;
        Stream::STEADY.is_prompt(&mut world, 2 * PAUSE)?;
        assert_eq!(world.handed(BYSTANDER, SENDER), world.handed(0, SENDER));
        world.conclude()
    });
}

#[test]
fn the_group_waits_for_a_joiner_whose_backlog_is_full() -> Outcome {
    let mut world = loading(256 << 10)?;
    Stream::STEADY.run(&mut world, PAUSE / 2)?;
    let passed = world.handed(0, SENDER) as usize * Stream::STEADY.len;
    // The ring holds 64 KiB more, and each run costs some of the backlog beside its bytes.
    assert!((192 << 10..(256 + 64) << 10).contains(&passed), "{passed} bytes passed the joiner");
    world.conclude()
}
