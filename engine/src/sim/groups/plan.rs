//! Draws a group, its settings, its workload and its network from a seed.

use std::time::Duration;

use fastrand::Rng;

use super::application::{Behaviour, ORDERS};
use super::{Setup, World};
use crate::Order::{Causal, Fifo, Safe, Total};
use crate::protocol::app::Life;
use crate::protocol::link::MIN_DATAGRAM;
use crate::sim::network::{Bottleneck, Noise, address};
use crate::sim::{Draw, TICK, rng_for};
use vcast_wire::frame::Entry;

/// What is fixed for all seeds of a campaign.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scope {
    pub members: Option<usize>,
    /// A share of datagrams to lose, in place of all other faults.
    pub loss: Option<f64>,
    pub toolkit: bool,
    pub journal: bool,
    pub replicas: bool,
}

/// Small groups reach the same branches as large ones, at a fraction of the cost.
fn size(rng: &mut Rng) -> usize {
    match rng.u8(..100) {
        0..12 => 2,
        12..58 => 3,
        58..80 => 4,
        80..95 => 5,
        95..99 => rng.usize(6..=8),
        _ => rng.usize(9..=16),
    }
}

fn noise(rng: &mut Rng) -> Noise {
    Noise {
        latency: TICK / rng.pick(&[100, 30, 10, 4]),
        jitter: rng.pick(&[Duration::ZERO, Duration::ZERO, TICK / 30, TICK / 3]),
        loss: rng.pick(&[0.0, 0.0, 0.01, 0.05, 0.1, 0.1, 0.25]),
        duplication: rng.pick(&[0.0, 0.0, 0.05]),
        straggling: rng.pick(&[0.0, 0.0, 0.01, 0.05]),
        ..Noise::default()
    }
}

fn behaviour(rng: &mut Rng, members: usize, ring_size: usize) -> Behaviour {
    Behaviour {
        orders: rng.pick(&[ORDERS, ORDERS, ORDERS, &[Fifo, Causal], &[Causal, Total], &[Total], &[Total, Safe]]),
        gap: Some(TICK * rng.pick(&[4, 12, 30]) * members.max(members * members / 8) as u32),
        burst: rng.pick(&[1, 3, 8]),
        large: rng.pick(&[0.0, 0.05, 0.4]),
        reply: rng.pick(&[0.0, 0.3, 0.7]) / members as f64,
        abandon: rng.pick(&[0.0, 0.2]),
        writing: Duration::ZERO,
        reading: rng.pick(&[Duration::ZERO, Duration::ZERO, Duration::ZERO, TICK / 20, TICK / 2]),
        loading: TICK * rng.pick(&[0, 0, 3, 15]),
        state_len: rng.pick(&[0, 100, ring_size, 3 * ring_size]),
        abort: rng.pick(&[0.0, 0.0, 0.1]),
        mute: rng.pick(&[0.0, 0.0, 0.0, 0.3, 1.0]),
        blocks: rng.chance(0.4),
    }
}

/// The settings on which all members agree.
fn common(rng: &mut Rng, members: usize) -> Setup {
    let founders = [members, members, members, members / 2 + 1, 1];
    let mut setup = Setup::new(0, rng.pick(&founders));
    let settings = &mut setup.settings;
    settings.ring_size = rng.pick(&[4, 4, 4, 4, 4, 4, 8, 8, 16, 64]) << 10;
    settings.order_log_size = rng.pick(&[Entry::LEN, 4 * Entry::LEN, 256, 4096]);
    setup.options.available = rng.chance(0.12);
    setup.options.stateful = rng.chance(0.4);
    setup.options.min_members = rng.chance(0.1).then(|| rng.u8(1..=members as u8));
    setup.sealed = rng.chance(0.05);
    let unicast = rng.chance(0.12);
    if unicast || rng.chance(0.1) {
        setup.seeds = (0..rng.pick(&[1, members.min(8)])).map(|host| address(host, 1)).collect();
    }
    setup.settings.multicast.take_if(|_| unicast);
    setup
}

fn member(rng: &mut Rng, common: &Setup, host: usize, members: usize) -> Setup {
    let (mut setup, own) = (common.clone(), Setup::new(host, 0).settings);
    let settings = &mut setup.settings;
    (settings.name, settings.address) = (own.name, own.address);
    setup.options.send_only = rng.chance(0.06);
    setup.options.stateful &= !setup.options.send_only && rng.chance(0.85);
    settings.buffer = rng.pick(&[8 << 10, 32 << 10, 1 << 20]).max(members << 10);
    settings.max_datagram = rng.pick(&[MIN_DATAGRAM, 1200, 1472, 1472, 8952]).min(settings.buffer / 4);
    settings.backlog = rng.pick(&[1 << 10, 16 << 10, 1 << 20]);
    settings.epoch += rng.span(100 * TICK);
    setup.behaviour = behaviour(rng, members, settings.ring_size);
    setup.tuning.lag = if members > 5 { TICK / 4 } else { TICK / rng.pick(&[200, 20, 5]) };
    setup.tuning.bursts = rng.pick(&[members + 1, 256, 256]);
    setup.tuning.interleaved = rng.bool();
    setup
}

/// Makes some applications keep claims open, and in a few small groups lets messages outgrow [`Life::AHEAD`].
fn vary_sends(rng: &mut Rng, setups: &mut [Setup]) {
    let huge = setups.len() <= 4 && rng.chance(0.015);
    for Setup { settings, behaviour, .. } in setups {
        behaviour.writing = TICK * rng.pick(&[0, 0, 0, 0, 1, 10, 40, 200]);
        if huge {
            (settings.ring_size, settings.buffer) = (4 * Life::AHEAD, rng.pick(&[128 << 10, 1 << 20]));
            (settings.max_datagram, behaviour.large, behaviour.burst) = (8952, 0.4, behaviour.burst.min(3));
        }
    }
}

/// In some groups, lets the token go to other members than the oldest.
fn vary_token(rng: &mut Rng, setups: &mut [Setup]) {
    if rng.chance(0.3) {
        for setup in setups {
            setup.settings.token_priority = rng.u8(..3);
        }
    }
}

/// The world of `seed`, with no process started yet.
pub fn world(seed: u64, scope: Scope) -> World {
    let rng = &mut rng_for(seed);
    let members = scope.members.unwrap_or(size(rng));
    let common = common(rng, members);
    let mut setups: Vec<_> = (0..members).map(|host| member(rng, &common, host, members)).collect();
    vary_sends(&mut Rng::with_seed(!seed), &mut setups);
    vary_token(&mut Rng::with_seed(seed.rotate_left(32) ^ 1), &mut setups);
    let mut world = World::with_setups(setups, rng.fork());
    let network = world.network();
    network.noise = scope.loss.map_or(noise(rng), |loss| Noise { loss, ..network.noise });
    // Heartbeats grow with the square of the group, and must leave a narrow link some room.
    let wider = (members * members).div_ceil(32 * 32) as u64;
    for port in network.ports.iter_mut().filter(|_| scope.loss.is_none()) {
        port.reports_closed = rng.bool();
        port.downlink = rng
            .chance(0.05)
            .then(|| Bottleneck::per_byte(rng.pick(&[10u64, 50]).div_ceil(wider), (members as u64 + 4) << 10));
    }
    trace!(1, world.now(), "{:?}", world.network().noise);
    for setup in &world.setups {
        trace!(1, world.now(), "{setup:?}");
    }
    world
}
