//! One seed's run: three groups that overlap in a cycle, with clients and listeners, through crashes and partitions.

use std::time::Duration;

use fastrand::Rng;

use super::node::Plan;
use super::seat::Part::{self, Client, Listener, Member};
use super::{GROUPS, Town};
use crate::sim::network::Noise;
use crate::sim::recorder::Recorder;
use crate::sim::{Draw, Host, Outcome, TICK};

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

fn town(rng: &mut Rng) -> Town {
    let (stateful, ring_size) = ([true, rng.bool(), false], rng.pick(&[4096, 4096, 16 << 10]));
    let plan = |(host, parts): (Host, &[(usize, Part)])| {
        let mut plan = Plan::new(host, parts.iter().map(|&(group, part)| (group, part, 4, stateful[group])).collect());
        (plan.settings.ring_size, plan.chatter, plan.queue) =
            (ring_size, rng.pick(&[0.0, 0.1, 0.2]), rng.pick(&[2, 4096]));
        plan.reading = rng.pick(&[Duration::ZERO, Duration::ZERO, TICK / 10]);
        plan.mute = rng.pick(&[0.0, 0.0, 0.3]);
        plan
    };
    let mut town = Town::new(HOSTS.into_iter().enumerate().map(plan).collect(), rng.fork());
    town.around.network.noise = Noise {
        latency: TICK / rng.pick(&[100, 10]),
        jitter: rng.pick(&[Duration::ZERO, TICK / 3]),
        loss: rng.pick(&[0.0, 0.02, 0.1, 0.2]),
        duplication: rng.pick(&[0.0, 0.05]),
        straggling: rng.pick(&[0.0, 0.0, 0.02]),
    };
    town
}

fn bustle(town: &mut Town, span: Duration) -> Outcome {
    for _ in 0..town.rng.usize(1..12) {
        let host = town.rng.usize(..HOSTS.len());
        for _ in 0..town.rng.pick(&[1, 1, 4, 12]) {
            town.nodes[host].iter_mut().for_each(|node| node.wish_anything(town.around.now));
        }
        let pause = town.rng.span(span / 6);
        town.run(pause)?;
    }
    Ok(())
}

fn strike(town: &mut Town) {
    let (victim, now, rng) = (town.rng.usize(..HOSTS.len()), town.around.now, &mut town.rng);
    let (fault, until, other) = (rng.u8(..11), now + rng.span(50 * TICK), rng.usize(..HOSTS.len()));
    let (side, silent): (Vec<_>, _) =
        ((0..HOSTS.len()).filter(|&host| host == victim || rng.chance(0.25)).collect(), rng.bool());
    trace!(1, now, "fault {fault} strikes {victim}, {other}, {side:?}");
    match fault {
        0..=2 => town.crash(victim, silent),
        3 => town.around.network.partition(&side),
        4 => town.around.network.partition(&[victim]),
        5 => town.around.network.cuts.extend([(victim, other), (6, other), (other, 6)]),
        6 => town.nodes[victim].iter_mut().for_each(|node| node.paused_until = until),
        7 => town.nodes[victim].iter_mut().for_each(|node| node.busy_until = until),
        8 => town.nodes[7].iter_mut().for_each(|node| node.busy_until = until),
        9 => {
            town.nodes[victim].iter_mut().for_each(|node| node.drop_events(now));
            town.leavers.push(victim);
        }
        _ => {
            town.nodes[victim].iter_mut().for_each(|node| (0..GROUPS.len()).for_each(|group| node.leave(now, group)));
            town.leavers.push(victim);
        }
    }
    town.around.network.lose_in_flight(victim);
}

pub fn run(seed: u64) -> Result<Recorder, String> {
    let mut town = town(&mut Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    town.start_all();
    bustle(&mut town, 2 * TICK)?;
    town.until("the groups are founded", Town::agrees)?;
    for _ in 0..town.rng.usize(1..=4) {
        bustle(&mut town, TICK)?;
        strike(&mut town);
        let span = TICK * town.rng.pick(&[2, 20, 60]);
        bustle(&mut town, span)?;
        if town.rng.bool() {
            town.around.network.heal();
            town.start_all();
            bustle(&mut town, 10 * TICK)?;
        }
    }
    town.conclude()
}
