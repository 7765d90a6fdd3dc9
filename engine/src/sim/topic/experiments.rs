//! The paper's experiments.

use std::time::Duration;

use super::judge::Violation;
use super::world::World;
use crate::sim::network::Traffic;

/// Long enough for partial views to form, and for repairs to end.
const SETTLE: Duration = Duration::from_secs(2);

/// How many subscribers got a message.
#[derive(Clone, Copy, Debug)]
pub struct Reach {
    /// From the multicast.
    pub at_first: usize,
    /// After gossip.
    pub in_the_end: usize,
}

/// The publisher's first multicast reaches a random number of the subscribers, from none to all, and then it dies.
pub fn publisher_dies(seed: u64, subscribers: usize, loss: f64) -> Result<Reach, Violation> {
    let mut world = World::with_loss(seed, loss);
    let (audience, publisher) = (world.add_subscribers(subscribers)?, world.add(None)?);
    world.run(SETTLE / 2)?;
    let mut unreached = audience.clone();
    for _ in 0..world.rng.usize(..subscribers + 1) {
        unreached.swap_remove(world.rng.usize(..unreached.len()));
    }
    world.move_to_side(&unreached, 1);
    world.publish(publisher, 100)?;
    world.crash(publisher, true);
    let noise = world.network().noise;
    world.run(noise.latency + noise.burst_jitter)?;
    world.move_to_side(&unreached, 0);
    let reached =
        |world: &World| audience.iter().filter(|&&node| world.account(node, publisher).delivered == 1).count();
    let at_first = reached(&world);
    world.run(SETTLE)?;
    Ok(Reach { at_first, in_the_end: reached(&world) })
}

/// Repair and gossip that a node sent and received, per second of publishing.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    /// Datagrams.
    pub datagrams: f64,
    /// Their bytes.
    pub bytes: f64,
}

/// What became of the messages, summed over all subscribers, and what that cost.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    /// Delivered.
    pub delivered: u64,
    /// Reported in gaps.
    pub missed: u64,
    /// Neither.
    pub unreported: u64,
    /// The mean over subscribers.
    pub mean: Load,
    /// The subscriber with the most bytes.
    pub busiest: Load,
    /// The publisher.
    pub publisher: Load,
}

/// One publisher sends `messages` of 1,000 bytes, 200 a second, and every datagram of any kind is lost with chance `loss`.
pub fn scale(seed: u64, subscribers: usize, messages: u32, loss: f64, multicast: bool) -> Result<Scale, Violation> {
    const INTERVAL: Duration = Duration::from_millis(5);
    let mut world = World::with_loss(seed, loss);
    world.use_multicast(multicast);
    let (audience, publisher) = (world.add_subscribers(subscribers)?, world.add(None)?);
    world.run(SETTLE)?;
    for port in &mut world.network().ports {
        port.metered = Traffic::default();
    }
    for _ in 0..messages {
        world.publish(publisher, 1000)?;
        world.run(INTERVAL)?;
    }
    let seconds = (messages * INTERVAL).as_secs_f64();
    let load = |Traffic { datagrams, bytes }, nodes: usize| Load {
        datagrams: datagrams as f64 / seconds / nodes as f64,
        bytes: bytes as f64 / seconds / nodes as f64,
    };
    let overheads = audience.iter().map(|&node| world.port(node).metered);
    let datagrams = overheads.clone().map(|overhead| overhead.datagrams).sum();
    let bytes = overheads.clone().map(|overhead| overhead.bytes).sum();
    let mean = load(Traffic { datagrams, bytes }, subscribers);
    let busiest = load(overheads.max_by_key(|overhead| overhead.bytes).unwrap_or_default(), 1);
    let at_publisher = load(world.port(publisher).metered, 1);
    world.run(SETTLE)?;

    let accounts = audience.iter().map(|&node| world.account(node, publisher));
    let (delivered, missed) = accounts.fold((0, 0), |sum, each| (sum.0 + each.delivered, sum.1 + each.missed));
    let unreported = world.sent(publisher) * subscribers as u64 - delivered - missed;
    Ok(Scale { delivered, missed, unreported, mean, busiest, publisher: at_publisher })
}
