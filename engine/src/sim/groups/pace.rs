//! Seeds that check the promise of pace during a fault: neither a paused member nor a joiner that is loading its state
//! delays the others' messages. The view then often changes while that member is still behind.

use std::time::Duration;

use super::World;
use super::application::Behaviour;
use crate::Order::{Causal, Fifo, Total};
use crate::sim::{Draw, Host, Outcome, TICK};

/// Time-outs are this many times as long as in other seeds, so that a stream of several windows fits in a pause.
const SLOWDOWN: u32 = 8;
/// For how long the fault lasts, which is well short of those time-outs.
const FAULT: Duration = TICK.saturating_mul(150);
const MESSAGE: usize = 300;
/// This many sends fill the first window, whatever their size.
const SENDS: usize = 130;

/// Whether `world` has a member that the others can do without, and is cheap enough to stream in.
pub fn suits(world: &World) -> bool {
    (3..=8).contains(&world.setups.len())
}

pub fn run(world: &mut World) -> Outcome {
    let (members, has_joiner) = (world.setups.len(), world.rng.chance(0.3));
    let founders = members - usize::from(has_joiner);
    for setup in &mut world.setups {
        let (settings, options) = (&mut setup.settings, &mut setup.options);
        settings.failure_timeout *= SLOWDOWN;
        settings.slow_timeout *= SLOWDOWN;
        settings.ring_size = if has_joiner { 4 << 10 } else { 64 << 10 };
        (settings.order_log_size, settings.backlog) = (4096, 1 << 20);
        (options.founders, options.min_members) = (founders as u8, None);
        (options.stateful, options.send_only) = (has_joiner, false);
        setup.behaviour = Behaviour::default();
    }
    world.workload.recorder.custody.least_floor = if world.setups[0].options.available { 1 } else { 2 };
    // Heavier loss by itself delays a message for longer than the fault lasts.
    world.network().noise.loss = world.network().noise.loss.min(0.05);
    let all: Vec<_> = world.hosts().collect();
    for &host in &all[..founders] {
        world.start(host);
    }
    world.until("the group is founded", |world| world.agree(&all[..founders]))?;

    if has_joiner { load_a_joiner(world, founders) } else { pause_a_bystander(world) }?;
    let other = world.rng.usize(..members);
    match world.rng.u8(..4) {
        0 => world.leave(other),
        1 => world.crash(other, false),
        _ => {}
    }
    world.wind_down();
    world.until("the group settles", |world| {
        for &host in &all {
            world.start(host);
        }
        world.is_settled()
    })
}

fn pause_a_bystander(world: &mut World) -> Outcome {
    let is_bystander = |&host: &Host| {
        let view = world.seen(host).view.as_ref();
        view.is_some_and(|view| view.decision().is_some_and(|it| it.token_holder().index() != view.rank()))
    };
    let bystanders: Vec<_> = world.hosts().filter(is_bystander).collect();
    let victim = world.rng.pick(&bystanders);
    let smallest_buffer = world.setups.iter().map(|setup| setup.settings.buffer).min().unwrap_or(0);
    trace!(1, world.now(), "{victim} is paused");
    world.pause(victim, FAULT);
    keeps_pace(world, victim, SENDS.min(smallest_buffer / MESSAGE))
}

fn load_a_joiner(world: &mut World, joiner: Host) -> Outcome {
    world.setups[joiner].behaviour.loading = FAULT;
    world.start(joiner);
    world.until("the joiner has its state", |world| {
        world.seen(joiner).views > 0 && world.application(joiner).has_state()
    })?;
    world.setups[joiner].behaviour.loading = Duration::ZERO;
    keeps_pace(world, joiner, 2 * world.setups[joiner].settings.ring_size / MESSAGE)
}

/// Has one or two members send `count` messages each, which all but `victim` must be handed before the fault ends.
fn keeps_pace(world: &mut World, victim: Host, count: usize) -> Outcome {
    let others: Vec<_> = world.hosts().filter(|&host| host != victim).collect();
    let mut senders = vec![world.rng.pick(&others), world.rng.pick(&others)];
    senders.dedup();
    let end = world.now() + (FAULT - TICK);
    for _ in 0..count {
        for &sender in &senders {
            let order = world.rng.pick(&[Fifo, Causal, Total]);
            world.send(sender, order, MESSAGE);
        }
        world.run(TICK / 4)?;
    }
    let is_late = |world: &World, host: Host| senders.iter().any(|&sender| world.handed(host, sender) < count as u64);
    while let Some(late) = others.iter().find(|&&host| is_late(world, host)) {
        if world.now() > end {
            return Err(format!("Pace: {victim} has kept the messages of {senders:?} from {late}"));
        }
        world.run(TICK)?;
    }
    Ok(())
}
