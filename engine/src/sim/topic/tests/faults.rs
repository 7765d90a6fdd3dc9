//! Random faults, and datagrams that make no sense.

use zerocopy::FromBytes;

use super::super::world::Flight;
use super::*;
use crate::Start;
use crate::protocol::Role;
use crate::protocol::app::Next;
use vcast_wire::header::{HEADER_LEN, Header};
use vcast_wire::sealer::Sealer;

/// One seed picks the faults and their mix. Then they heal, and every subscriber must reach the end of every log.
fn churn(seed: u64) -> Outcome {
    let mut world = World::new(seed, 0.0);
    world.loss = [0.0, 0.01, 0.1, 0.3][world.below(4)];
    world.loss_at_sender = [0.0, 0.05][world.below(2)];
    world.config.multicast = world.chance(0.6);
    world.config.retention_time = ms([300, 60_000][world.below(2)]);
    world.config.retention = [48 << 10, 192 << 10][world.below(2)];
    if world.chance(0.5) {
        world = world.sealed();
    }
    let (size, largest) = (2 + world.below(25), [16, 2000, 30_000][world.below(3)]);
    let (mut world, mut audience, first) = world.gather(size)?;
    let publishers = [first, world.add(Some(Start::Live))?];
    audience.push(publishers[1]);
    for _ in 0..300 {
        let node = audience[world.below(audience.len())];
        // The first two are the seeds.
        let expendable = node > 1 && !publishers.contains(&node);
        match world.below(40) {
            0 => audience.push(world.add(Some(Start::Live))?),
            1 => audience.push(world.add(Some(Start::History))?),
            2 if expendable => {
                world.nodes[node].up = false;
                audience.retain(|&other| other != node);
            }
            3 if expendable => {
                world.nodes[node].gossiper.leave();
                audience.retain(|&other| other != node);
            }
            4 => world.nodes[node].reads ^= true,
            5 => world.nodes[node].side ^= 1,
            6 => world.nodes[node].hears_multicast = false,
            _ => {
                let (publisher, len) = (publishers[world.below(2)], 8 + world.below(largest));
                world.publish(publisher, len)?;
            }
        }
        let pause = world.below(20);
        world.run(ms(pause as u64))?;
    }
    world.nodes.iter_mut().for_each(|node| (node.reads, node.side) = (true, 0));
    (world.loss, world.loss_at_sender) = (0.0, 0.0);
    world.run(ms(4000))?;
    publishers.into_iter().try_for_each(|publisher| world.stream(publisher, 1, 8))?;
    world.run(ms(4000))?;
    for (node, publisher) in audience.into_iter().flat_map(|node| publishers.map(|publisher| (node, publisher))) {
        let (account, sent) = (world.account(node, publisher), world.nodes[publisher].sent);
        if account.last != sent || (node < size && account.first != 1) {
            return Err(Violation(format!("node {node} has {account:?} of the {sent} of node {publisher}")));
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
    campaign(0..std::env::var("VCAST_TOPIC_SEEDS").map_or(25, |seeds| seeds.parse().unwrap()));
}

#[test]
fn mutated_datagrams_neither_panic_a_node_nor_make_it_spin() -> Outcome {
    for seed in 0..10 {
        let (mut world, _, publisher) = World::gathered(seed, 0.2, 2)?;
        world.record = Some(Vec::new());
        world.stream(publisher, 100, 3000)?;
        let flights = world.record.take().unwrap();
        // Changed bytes under a good checksum are delivered as they are, so nothing is judged.
        world.nodes.iter_mut().for_each(|node| node.reads = false);
        for _ in 0..3000 {
            let Flight { from, to, datagrams } = &flights[world.below(flights.len())];
            let mut datagram = datagrams[world.below(datagrams.len())].clone();
            for _ in 0..=world.below(3) {
                let at = 8 + world.below(datagram.len().min(200) - 8);
                match world.below(8) {
                    0 => datagram.truncate(at.max(HEADER_LEN + 4)),
                    1 => datagram[at..].iter_mut().take(8).for_each(|byte| *byte = 0xff),
                    2 => datagram[at] = 0,
                    3 => datagram[at] = world.below(256) as u8,
                    _ => datagram[at] ^= 1 << world.below(8),
                }
            }
            Sealer::new(None, Header::ref_from_prefix(&datagram).unwrap().0.sender).seal(&mut datagram);
            world.launch(Flight { from: *from, to: *to, datagrams: vec![datagram] });
            world.run(ms(1))?;
            for node in &mut world.nodes {
                while let Some(next) = node.inbox.next() {
                    if let (Next::Messages, Some(run)) = (next, node.inbox.messages()) {
                        assert!(crate::Messages::new(run).all(|message| !message.sender().name().is_empty()));
                    }
                }
            }
        }
        assert!(world.nodes[0].gossiper.shared().tally.malformed.get() > 0);
    }
    Ok(())
}
