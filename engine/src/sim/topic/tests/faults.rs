//! Random faults, and datagrams that make no sense.

use zerocopy::FromBytes;

use super::*;
use crate::Start;
use crate::protocol::app::Next;
use crate::sim::network::Bottleneck;
use crate::sim::{Draw, variable};
use vcast_wire::header::{HEADER_LEN, Header};
use vcast_wire::sealer::Sealer;

/// Starts or ends a fault of the network at `node`.
fn disturb(world: &mut World, node: Host) {
    let (fault, other) = (world.rng.u8(..10), world.rng.usize(world.hosts()));
    let mtu = world.rng.pick(&[548, 1200, 1400]);
    let network = world.network();
    let port = &mut network.ports[node];
    match fault {
        0..=2 => port.side ^= 1,
        3 => port.blocks_multicast = true,
        4 => port.blocks_unicast ^= true,
        5 => port.loses_bursts ^= true,
        6 => port.mtu = Some(mtu),
        7 => port.downlink = Some(Bottleneck::ethernet(10_000_000, 32 << 10)),
        8 => _ = network.cuts.insert((other, node)),
        _ => network.forged_closed = Some(node),
    }
}

/// One seed picks the faults and their mix. Then they heal, and every subscriber must reach the end of every log.
fn churn(seed: u64) -> Outcome {
    let mut world = World::with_loss(seed, 0.0);
    let mut rng = world.rng.fork();
    let noise = &mut world.network().noise;
    (noise.loss, noise.loss_at_sender) = (rng.pick(&[0.0, 0.01, 0.1, 0.3]), rng.pick(&[0.0, 0.05]));
    (noise.duplication, noise.straggling) = (rng.pick(&[0.0, 0.05]), rng.pick(&[0.0, 0.0, 0.02]));
    noise.jitter = rng.pick(&[Duration::ZERO, Duration::from_micros(300)]);
    world.use_multicast(rng.chance(0.6));
    world.template().topic.retention_time = ms(rng.pick(&[300, 60_000]));
    world.template().topic.retention = rng.pick(&[48 << 10, 192 << 10]);
    if world.rng.chance(0.5) {
        world = world.sealed();
    }
    let (size, largest) = (2 + world.rng.usize(..25), [16, 2000, 30_000][world.rng.usize(..3)]);
    let (mut world, mut audience, first) = world.gather(size)?;
    let publishers = [first, world.add(Some(Start::Live))?];
    audience.push(publishers[1]);
    for _ in 0..300 {
        let node = audience[world.rng.usize(..audience.len())];
        // The first two are the seeds.
        let expendable = node > 1 && !publishers.contains(&node);
        match world.rng.usize(..40) {
            0 => audience.push(world.add(Some(Start::Live))?),
            1 => audience.push(world.add(Some(Start::History))?),
            2 if expendable => {
                world.crash(node, rng.bool());
                audience.retain(|&other| other != node);
            }
            3 if expendable => {
                world.leave(node);
                audience.retain(|&other| other != node);
            }
            4 => world.set_reading(node, !world.application(node).reads),
            5 if expendable => world.pause(node, rng.span(ms(1000))),
            6..=9 => disturb(&mut world, node),
            _ => {
                let (publisher, len) = (publishers[world.rng.usize(..2)], 8 + world.rng.usize(..largest));
                world.publish(publisher, len)?;
            }
        }
        let pause = world.rng.usize(..20);
        world.run(ms(pause as u64))?;
    }
    // Multicast stays blocked and links stay thin. A topic probes no path, so each must take its unicast datagrams.
    for node in world.hosts() {
        world.set_reading(node, true);
        let port = &mut world.network().ports[node];
        (port.side, port.blocks_unicast, port.loses_bursts) = (0, false, false);
        port.mtu = port.mtu.map(|mtu| mtu.max(1200));
    }
    let network = world.network();
    network.cuts.clear();
    (network.noise.loss, network.noise.loss_at_sender) = (0.0, 0.0);
    world.run(ms(4000))?;
    publishers.into_iter().try_for_each(|publisher| world.stream(publisher, 1, 8))?;
    world.run(ms(4000))?;
    for (node, publisher) in audience.into_iter().flat_map(|node| publishers.map(|publisher| (node, publisher))) {
        let (account, sent) = (world.account(node, publisher), world.sent(publisher));
        if account.last != sent || (node < size && account.first != 1) {
            return Err(format!("node {node} has {account:?} of the {sent} of node {publisher}"));
        }
    }
    Ok(())
}

fn campaign(seeds: std::ops::Range<u64>) {
    let failures: Vec<_> = seeds.filter_map(|seed| Some((seed, churn(seed).err()?))).collect();
    assert!(failures.is_empty(), "{failures:#?}");
}

/// `VCAST_TOPIC_SEEDS` asks for more.
#[test]
fn every_message_is_delivered_or_reported_under_churn() {
    campaign(0..variable("VCAST_TOPIC_SEEDS").unwrap_or(25));
}

#[test]
fn mutated_datagrams_neither_panic_a_node_nor_make_it_spin() -> Outcome {
    for seed in 0..10 {
        let (mut world, _, publisher) = World::gathered(seed, 0.2, 2)?;
        world.network().recording = Some(Vec::new());
        world.stream(publisher, 100, 3000)?;
        let recording = world.network().recording.take().unwrap();
        // Changed bytes under a good checksum are delivered as they are, so nothing is judged.
        for node in world.hosts() {
            world.set_reading(node, false);
        }
        for _ in 0..3000 {
            let original = &recording[world.rng.usize(..recording.len())];
            let mut datagram = original.bytes.to_vec();
            for _ in 0..=world.rng.usize(..3) {
                let at = 8 + world.rng.usize(..datagram.len().min(200) - 8);
                match world.rng.usize(..8) {
                    0 => datagram.truncate(at.max(HEADER_LEN + 4)),
                    1 => datagram[at..].iter_mut().take(8).for_each(|byte| *byte = 0xff),
                    2 => datagram[at] = 0,
                    3 => datagram[at] = world.rng.usize(..256) as u8,
                    _ => datagram[at] ^= 1 << world.rng.usize(..8),
                }
            }
            Sealer::new(None, Header::ref_from_prefix(&datagram).unwrap().0.sender).seal(&mut datagram);
            world.forge(Datagram { bytes: datagram.into(), ..*original });
            world.run(ms(1))?;
            for node in world.hosts() {
                let engine = world.engine(node);
                while let Some(next) = engine.next_event() {
                    if let (Next::Messages, Some(run)) = (next, engine.inbox().messages()) {
                        assert!(crate::Messages::new(run).all(|message| !message.sender().name().is_empty()));
                    }
                }
            }
        }
        assert!(world.tally(0).malformed.get() > 0);
    }
    Ok(())
}
