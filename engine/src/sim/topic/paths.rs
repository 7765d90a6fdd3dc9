//! Experiments on long paths and thin links. Their topics are sealed, and have the default settings.

use std::time::Duration;

use super::judge::Violation;
use super::world::World;
use crate::sim::network::Bottleneck;
use crate::{Config, Start};

/// Long enough for nodes to meet, and for repairs to end, on the longest path.
const SETTLE: Duration = Duration::from_secs(5);
/// How often the subscribers' progress is looked at.
const STEP: Duration = Duration::from_millis(5);

/// What became of a publisher's messages.
#[derive(Clone, Copy, Debug)]
pub struct Delivery {
    /// The share that was delivered, over all subscribers.
    pub delivered: f64,
    /// The longest that any subscriber waited for a message.
    pub longest_delay: Duration,
    /// All the bytes that the publisher sent, as a multiple of those of its messages.
    pub amplification: f64,
}

/// A steady run of equal messages.
#[derive(Clone, Copy, Debug)]
pub struct Stream {
    /// How many messages.
    pub count: u32,
    /// The bytes of each.
    pub len: usize,
    /// The time from one to the next.
    pub interval: Duration,
}

/// The slow ports of a switch.
#[derive(Clone, Copy, Debug)]
pub struct ThinLink {
    /// Bits a second.
    pub rate: u64,
    /// The bytes that can wait at each.
    pub queue: usize,
    /// Whether the publisher's port is the slow one. Otherwise every subscriber's is.
    pub at_publisher: bool,
}

impl World {
    pub(super) fn with_defaults(seed: u64, loss: f64) -> Self {
        let mut world = Self::with_loss(seed, loss).sealed();
        let (template, defaults) = (world.template(), Config::default());
        (template.settings.ring_size, template.settings.buffer) = (defaults.ring_size, 2 * defaults.socket_buffer);
        (template.settings.failure_timeout, template.topic.rate) = (defaults.failure_timeout, defaults.topic_rate);
        (template.topic.retention, template.topic.retention_time) = (defaults.retention, defaults.retention_time);
        world
    }

    fn narrow(&mut self, link: ThinLink, audience: &[usize], publisher: usize) {
        let port = Some(Bottleneck::ethernet(link.rate, link.queue));
        if link.at_publisher {
            self.network().ports[publisher].uplink = port;
        } else {
            for &node in audience {
                self.network().ports[node].downlink = port;
            }
        }
    }

    /// Publishes `stream`, and follows it until `audience` has it all or has had `patience` to get it.
    pub(super) fn follow(
        &mut self,
        stream: Stream,
        audience: &[usize],
        publisher: usize,
        patience: Duration,
    ) -> Result<Delivery, Violation> {
        let (start, before) = (self.now(), self.port(publisher).sent.bytes);
        let total = self.sent(publisher) + u64::from(stream.count);
        // Messages that were published before count as due at the start.
        let earlier = self.sent(publisher);
        let due = |index: u64| start + stream.interval * index.saturating_sub(earlier) as u32;
        let mut longest_delay = Duration::ZERO;
        while self.now() < due(total) + patience {
            while self.sent(publisher) < total && due(self.sent(publisher)) <= self.now() {
                if !self.publish(publisher, stream.len)? {
                    return Err("the publisher was held up".to_owned().into());
                }
            }
            self.run(STEP.min(stream.interval))?;
            let slowest = audience.iter().map(|&node| self.account(node, publisher).last).min().unwrap_or(total);
            if slowest == total {
                break;
            }
            longest_delay = longest_delay.max(self.now() - due(slowest));
        }
        let delivered: u64 = audience.iter().map(|&node| self.account(node, publisher).delivered).sum();
        Ok(Delivery {
            delivered: delivered as f64 / (total * audience.len() as u64) as f64,
            longest_delay,
            amplification: (self.port(publisher).sent.bytes - before) as f64 / (total as f64 * stream.len as f64),
        })
    }
}

/// Every path has this `round_trip`. Half of the `loss` strikes all receivers alike, and half each by itself.
pub fn long_path(
    seed: u64,
    subscribers: usize,
    round_trip: Duration,
    loss: f64,
    multicast: bool,
    stream: Stream,
) -> Result<Delivery, Violation> {
    let mut world = World::with_defaults(seed, loss / 2.0);
    world.network().noise.loss_at_sender = loss / 2.0;
    world.set_latency(round_trip / 2, 0.01);
    world.use_multicast(multicast);
    let (audience, publisher) = (world.add_subscribers(subscribers)?, world.add(None)?);
    world.run(SETTLE)?;
    world.follow(stream, &audience, publisher, 2 * SETTLE)
}

/// The publisher sends large messages, whose bursts are faster than `link`.
pub fn thin_link(seed: u64, subscribers: usize, link: ThinLink, stream: Stream) -> Result<Delivery, Violation> {
    let mut world = World::with_defaults(seed, 0.0);
    let (audience, publisher) = (world.add_subscribers(subscribers)?, world.add(None)?);
    world.narrow(link, &audience, publisher);
    world.run(SETTLE)?;
    world.follow(stream, &audience, publisher, SETTLE)
}

/// A subscriber joins after 10 MB were published, and fetches them all over `link`.
pub fn thin_replay(seed: u64, link: ThinLink) -> Result<Delivery, Violation> {
    let history = Stream { count: 1000, len: 10_000, interval: Duration::from_millis(1) };
    let mut world = World::with_defaults(seed, 0.0);
    let publisher = world.add(None)?;
    for _ in 0..history.count {
        world.publish(publisher, history.len)?;
        world.run(history.interval)?;
    }
    let audience = [world.add(Some(Start::History))?];
    world.narrow(link, &audience, publisher);
    world.follow(Stream { count: 0, ..history }, &audience, publisher, Config::default().retention_time)
}
