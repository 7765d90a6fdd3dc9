//! One seed's run: three groups that overlap in a cycle, with clients and listeners, through crashes and partitions.

use std::time::Duration;

use fastrand::Rng;

use super::application::Setup;
use super::handle::Part::{self, Client, Listener, Member};
use super::{GROUPS, World};
use crate::sim::network::Noise;
use crate::sim::recorder::Recorder;
use crate::sim::{Draw, Host, Outcome, TICK, rng_for};

/// Each host's parts. Any two groups share two members.
const HOSTS: [&[(usize, Part)]; 8] = [
    &[(0, Member), (2, Member)],
    &[(0, Member), (1, Member)],
    &[(1, Member), (2, Member), (0, Client)],
    &[(0, Member), (2, Member), (1, Listener)],
    &[(0, Member), (1, Member)],
    &[(1, Member), (2, Member)],
    &[(0, Client), (1, Client)],
    &[(0, Listener), (2, Listener)],
];

fn world(rng: &mut Rng) -> World {
    let (stateful, ring_size) = ([true, rng.bool(), false], rng.pick(&[4096, 4096, 16 << 10]));
    let setup = |(host, parts): (Host, &[(usize, Part)])| {
        let mut setup =
            Setup::new(host, parts.iter().map(|&(group, part)| (group, part, 4, stateful[group])).collect());
        (setup.settings.ring_size, setup.chatter, setup.tuning.queue) =
            (ring_size, rng.pick(&[0.0, 0.1, 0.2]), rng.pick(&[2, 4096]));
        setup.reading = rng.pick(&[Duration::ZERO, Duration::ZERO, TICK / 10]);
        setup.mute = rng.pick(&[0.0, 0.0, 0.3]);
        setup.tuning.interleaved = rng.bool();
        setup
    };
    let mut world = World::with_setups(HOSTS.into_iter().enumerate().map(setup).collect(), rng.fork());
    world.network().noise = Noise {
        latency: TICK / rng.pick(&[100, 10]),
        jitter: rng.pick(&[Duration::ZERO, TICK / 3]),
        loss: rng.pick(&[0.0, 0.02, 0.1, 0.2]),
        duplication: rng.pick(&[0.0, 0.05]),
        straggling: rng.pick(&[0.0, 0.0, 0.02]),
        ..Noise::default()
    };
    world
}

fn bustle(world: &mut World, span: Duration) -> Outcome {
    for _ in 0..world.rng.usize(1..12) {
        let host = world.rng.usize(..HOSTS.len());
        for _ in 0..world.rng.pick(&[1, 1, 4, 12]) {
            world.with(host, |process| process.application.plan_anything(true));
        }
        let pause = world.rng.span(span / 6);
        world.run(pause)?;
    }
    Ok(())
}

fn strike(world: &mut World) {
    let (victim, now, rng) = (world.rng.usize(..HOSTS.len()), world.now(), &mut world.rng);
    let (fault, span, other) = (rng.u8(..11), rng.span(50 * TICK), rng.usize(..HOSTS.len()));
    let (side, silent): (Vec<_>, _) =
        ((0..HOSTS.len()).filter(|&host| host == victim || rng.chance(0.25)).collect(), rng.bool());
    trace!(1, now, "fault {fault} strikes {victim}, {other}, {side:?}");
    match fault {
        0..=2 => world.crash(victim, silent),
        3 => world.network().partition(&side),
        4 => world.network().partition(&[victim]),
        5 => world.network().cuts.extend([(victim, other), (6, other), (other, 6)]),
        6 => world.pause(victim, span),
        7 => world.stall(victim, span),
        8 => world.stall(7, span),
        9 => world.with(victim, |process| {
            process.engine.drop_events();
            process.application.is_exiting = true;
        }),
        _ => {
            for group in 0..GROUPS.len() {
                world.leave(victim, group);
            }
            world.with(victim, |process| process.application.is_exiting = true);
        }
    }
    world.network().lose_in_flight(victim);
}

pub fn run(seed: u64) -> Result<Recorder, String> {
    let mut world = world(&mut rng_for(seed));
    world.start_all();
    bustle(&mut world, 2 * TICK)?;
    world.until("the groups are founded", |world| world.agrees())?;
    for _ in 0..world.rng.usize(1..=4) {
        bustle(&mut world, TICK)?;
        strike(&mut world);
        let span = TICK * world.rng.pick(&[2, 20, 60]);
        bustle(&mut world, span)?;
        if world.rng.bool() {
            world.network().heal();
            world.start_all();
            bustle(&mut world, 10 * TICK)?;
        }
    }
    world.conclude()
}
