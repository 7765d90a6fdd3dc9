//! Goodput on paths that reorder, are shared, or lose bursts. For the figures, pass `--nocapture`.

use std::collections::VecDeque;

use super::*;
use crate::protocol::time::Time;
use crate::{Config, Warning};

/// Nanoseconds per byte.
const GIGABIT: u64 = 8;
const HUNDRED_MEGABIT: u64 = 80;
const JITTER: Duration = Duration::from_micros(500);
const ROUND_TRIPS: [Duration; 3] = [Duration::from_micros(500), Duration::from_millis(2), Duration::from_millis(10)];
const MESSAGE: usize = 16 << 10;
/// How often a flood's sender and the flow beside it get a turn.
const STEP: Duration = Duration::from_micros(100);

/// A link with a queue of 20 ms into host 1.
#[derive(Clone, Copy, Debug)]
struct Link {
    nanos_per_byte: u64,
    round_trip: Duration,
    jitter: Duration,
    loss: f64,
    /// The size of the hosts' socket buffers, which the kernel doubles.
    socket_buffer: usize,
}

impl Link {
    fn new(nanos_per_byte: u64, round_trip: Duration) -> Self {
        Self {
            nanos_per_byte,
            round_trip,
            jitter: Duration::ZERO,
            loss: 0.0,
            socket_buffer: Config::default().socket_buffer,
        }
    }

    /// Two hosts with the default settings, of which the first `founders` are in a view.
    fn world(self, founders: usize, stateful: bool) -> Result<World, String> {
        let defaults = Config::default();
        let mut world = World::of(2, founders, |setup| {
            let settings = &mut setup.settings;
            (settings.failure_timeout, settings.slow_timeout) = (defaults.failure_timeout, defaults.slow_timeout);
            (settings.ring_size, settings.buffer) = (defaults.ring_size, 2 * self.socket_buffer);
            (setup.options.stateful, setup.tuning.lag) = (stateful, TICK / 50);
        });
        let network = world.network();
        network.ports[1].downlink = Some(Bottleneck::per_byte(self.nanos_per_byte, 20_000_000 / self.nanos_per_byte));
        (network.noise.latency, network.noise.jitter, network.noise.loss) =
            (self.round_trip / 2, self.jitter, self.loss);
        world.admit(0..founders)?;
        Ok(world)
    }

    fn percent_used(self, bytes: u64, span: Duration) -> u64 {
        100 * bytes * self.nanos_per_byte / span.as_nanos() as u64
    }
}

fn counters(world: &World, host: Host) -> crate::Counters {
    world.application(host).shared().tally.totals()
}

/// Host 0 sends all that it can for `span`, and `beside` runs at each step. Returns the bytes that host 1 was handed.
fn flood(world: &mut World, span: Duration, mut beside: impl FnMut(&mut World)) -> Result<u64, String> {
    let (before, end) = (world.handed(1, 0), world.now() + span);
    while world.now() < end {
        world.with(0, |process| process.application.unsent.resize(16, (Order::Fifo, MESSAGE)));
        beside(world);
        world.run(STEP)?;
    }
    Ok((world.handed(1, 0) - before) * MESSAGE as u64)
}

/// Floods `link`. Returns the percentages of the link that was goodput, and of the data that was sent again.
fn goodput_and_repairs(link: Link) -> Result<(u64, u64), String> {
    let (mut world, span) = (link.world(2, false)?, Duration::from_nanos(40_000_000 * link.nanos_per_byte));
    flood(&mut world, 100 * (link.round_trip + link.jitter), |_| {})?;
    let goodput = link.percent_used(flood(&mut world, span, |_| {})?, span);
    let sent = counters(&world, 0);
    let repairs = 100 * sent.repair_bytes / sent.log_bytes;
    println!("{link:?}: goodput {goodput}%, repairs {repairs}%");
    assert_eq!(world.seen(0).warnings, [], "{link:?}");
    world.conclude()?;
    Ok((goodput, repairs))
}

#[test]
fn jitter_is_not_taken_for_loss() -> Outcome {
    for round_trip in ROUND_TRIPS {
        let (goodput, repairs) = goodput_and_repairs(Link { jitter: JITTER, ..Link::new(GIGABIT, round_trip) })?;
        assert!(goodput >= 85 && repairs < 2);
    }
    let link = Link { jitter: 5 * TICK, ..Link::new(HUNDRED_MEGABIT, 10 * TICK) };
    let (goodput, repairs) = goodput_and_repairs(link)?;
    assert!(goodput >= 70 && repairs < 10);
    Ok(())
}

#[test]
fn stragglers_do_not_lengthen_the_wait_for_a_repair() {
    needs(Rule::StragglersAreNoSamples, "Slow", || {
        // Single floods differ tenfold, by where their losses fall.
        const FLOODS: u32 = 24;
        let mut bytes = 0;
        for round in 0..FLOODS {
            let mut world = Link { loss: 0.1, ..Link::new(GIGABIT, TICK / 20) }.world(2, false)?;
            world.run(25 * round * TICK)?;
            world.network().noise.straggling = 0.05;
            bytes += flood(&mut world, 200 * TICK, |_| {})? / u64::from(FLOODS);
        }
        println!("{bytes} bytes");
        (bytes >= 4_200_000).then_some(()).ok_or(format!("Slow: {bytes} bytes"))
    });
}

#[test]
fn random_loss_is_not_taken_for_a_full_queue() -> Outcome {
    for jitter in [Duration::ZERO, JITTER] {
        // The window stands still while a repair is awaited, which costs more on the longer paths.
        let cases = [(GIGABIT, 2, 80), (GIGABIT, 10, 50), (HUNDRED_MEGABIT, 2, 75), (HUNDRED_MEGABIT, 10, 55)];
        for (nanos_per_byte, millis, least) in cases {
            let link = Link { jitter, loss: 0.01, ..Link::new(nanos_per_byte, Duration::from_millis(millis)) };
            let (goodput, repairs) = goodput_and_repairs(link)?;
            assert!(goodput >= least && repairs < 5);
        }
    }
    Ok(())
}

#[test]
fn jitter_is_not_taken_for_loss_on_a_channel() -> Outcome {
    for round_trip in ROUND_TRIPS {
        let link = Link { jitter: JITTER, ..Link::new(GIGABIT, round_trip) };
        let mut world = link.world(1, true)?;
        // The state has at least half of this length.
        world.with(0, |process| process.application.behaviour.state_len = 120 << 20);
        world.start(1);
        world.until("the window has opened", |world| counters(world, 0).state_bytes > 40 << 20)?;
        let (before, start) = (counters(&world, 0).state_bytes, world.now());
        world.until("more has been sent", |world| counters(world, 0).state_bytes > 56 << 20)?;
        let sent = counters(&world, 0);
        let goodput = link.percent_used(sent.state_bytes - before, world.now() - start);
        let repairs = 100 * sent.repair_bytes / sent.state_bytes;
        println!("{link:?}: state at {goodput}%, repairs {repairs}%");
        assert!(goodput >= 70 && repairs < 2);
        world.conclude()?;
    }
    Ok(())
}

#[test]
fn jitter_is_not_taken_for_a_small_path_or_for_lost_bursts() -> Outcome {
    let mut world = World::group(3)?;
    world.network().noise.jitter = TICK / 2;
    for _ in 0..3000 {
        world.send(0, Order::Fifo, 2000);
        world.run(TICK)?;
    }
    assert!(world.running().all(|(_, application)| application.seen.warnings.is_empty()));
    world.conclude()
}

/// A flow into host 1 with TCP Reno's congestion avoidance.
struct Reno {
    /// In segments.
    window: f64,
    largest_window: f64,
    /// When the sender learns of each segment in flight, and whether that arrived.
    flight: VecDeque<(Time, bool)>,
    /// How many of those were sent before the window last shrank.
    recovering: usize,
    delivered: u64,
}

impl Reno {
    const SEGMENT: usize = 1448;

    fn step(&mut self, world: &mut World) {
        let now = world.now();
        while let Some(&(_, arrived)) = self.flight.front().filter(|(at, _)| *at <= now) {
            self.flight.pop_front();
            self.recovering = self.recovering.saturating_sub(1);
            if arrived {
                self.delivered += Self::SEGMENT as u64;
                self.window = (self.window + 1.0 / self.window).min(self.largest_window);
            } else if self.recovering == 0 {
                (self.window, self.recovering) = ((self.window / 2.0).max(2.0), self.flight.len() + 1);
            }
        }
        let round_trip = 2 * world.network().noise.latency;
        while self.flight.len() < self.window as usize {
            let through = world.network().ports[1].cross_downlink(now, Self::SEGMENT);
            self.flight.push_back((through.unwrap_or(now) + round_trip, through.is_some()));
        }
    }
}

#[test]
fn a_flood_shares_a_link_with_tcp() -> Outcome {
    shares_a_link_with_tcp(Config::default().socket_buffer)
}

#[test]
fn a_flood_whose_window_fits_in_the_queue_shares_a_link_with_tcp() -> Outcome {
    shares_a_link_with_tcp(208 << 10)
}

fn shares_a_link_with_tcp(socket_buffer: usize) -> Outcome {
    let span = Duration::from_secs(8);
    // One flow fills the queue. The other keeps it short, as BBR does.
    for (round_trip, largest_window) in
        [(TICK / 5, f64::MAX), (10 * TICK, f64::MAX), (TICK / 5, 16.0), (2 * TICK, 24.0)]
    {
        for tcp_is_first in [true, false] {
            let link = Link { socket_buffer, ..Link::new(HUNDRED_MEGABIT, round_trip) };
            let mut world = link.world(2, false)?;
            let mut tcp = Reno { window: 10.0, largest_window, flight: VecDeque::new(), recovering: 0, delivered: 0 };
            if tcp_is_first {
                for _ in 0..30_000 {
                    tcp.step(&mut world);
                    world.run(STEP)?;
                }
            } else {
                let alone = link.percent_used(flood(&mut world, span / 4, |_| {})?, span / 4);
                assert!(alone >= 85, "{link:?}: {alone}% alone");
            }
            flood(&mut world, span / 4, |world| tcp.step(world))?;
            tcp.delivered = 0;
            let own = flood(&mut world, span, |world| tcp.step(world))?;
            let (share, used) = (100 * own / (own + tcp.delivered), link.percent_used(own + tcp.delivered, span));
            println!("{round_trip:?}, window {largest_window:.0e}, TCP first {tcp_is_first}: {share}% of {used}%");
            assert!((20..=65).contains(&share) && used >= 85);
            world.conclude()?;
        }
    }
    Ok(())
}

#[test]
fn a_path_that_loses_bursts_gets_single_datagrams_until_it_heals() -> Outcome {
    let mut world = World::group_with(3, 3, |setup| setup.settings.ring_size = 1 << 20)?;
    world.network().ports[2].loses_bursts = true;
    world.send_many(0, Order::Total, 20, 50_000);
    world.until("the messages arrive", |world| world.handed(2, 0) == 20)?;
    assert_eq!(world.seen(0).warnings, [Warning::BurstsLost(world.view(2).me().clone())]);

    let repairs = counters(&world, 0).repair_bytes;
    world.send(0, Order::Total, 50_000);
    world.keeps_its_views(TICK)?;
    assert_eq!((world.handed(2, 0), counters(&world, 0).repair_bytes), (21, repairs));

    // Only a sender that has gone back to bursts can lose them again.
    world.network().ports[2].loses_bursts = false;
    for _ in 0..200 {
        world.say(0, Order::Fifo)?;
    }
    world.network().ports[2].loses_bursts = true;
    world.send(0, Order::Total, 50_000);
    world.until("the loss is noticed again", |world| world.seen(0).warnings.len() == 2)?;
    world.spared(&[0, 1, 2])?;
    world.conclude()
}

#[test]
fn a_large_group_forms_and_gives_state_where_every_path_loses_bursts() -> Outcome {
    let mut world = World::of(16, 15, |setup| {
        (setup.options.stateful, setup.settings.ring_size, setup.behaviour.state_len) = (true, 64 << 10, 200_000);
    });
    for port in &mut world.network().ports {
        port.loses_bursts = true;
    }
    world.admit(0..15)?;
    world.admit([15])?;
    let warning = Warning::BurstsLost(world.view(15).me().clone());
    assert!(world.running().any(|(_, application)| application.seen.warnings.contains(&warning)));
    world.spared(&Vec::from_iter(0..16))?;
    world.conclude()
}

#[test]
fn probes_that_a_full_transport_never_sent_do_not_count_against_the_path() -> Outcome {
    let mut world = World::group_with(2, 2, |setup| setup.tuning.bursts = 3)?;
    world.network().noise.loss = 0.1;
    for _ in 0..1000 {
        world.send(0, Order::Fifo, 100);
        world.keeps_its_views(TICK)?;
    }
    assert_eq!(world.seen(0).warnings, []);
    world.conclude()
}
