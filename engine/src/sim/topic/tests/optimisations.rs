//! The paper's seven optimisations, as seen on the wire.

use std::net::SocketAddr;
use std::ops::Range;

use super::super::workload::TOPIC;
use super::super::world::address;
use super::*;
use crate::protocol::topic::{topic_check, topic_hash};
use vcast_wire::burst::Burst;
use vcast_wire::chunk::{Chunk, Chunks, Tag};
use vcast_wire::gossip::{Contact, Digest, Gossip, Solicitation, Stamp};
use vcast_wire::ids::{Position, ViewId, ViewNumber};
use vcast_wire::sealer::Sealer;

/// Addresses at which no node runs, from which the tests speak.
const PUPPETS: [usize; 2] = [1000, 1001];

fn chunks<T>(sent: &[Datagram], mut pick: impl FnMut(&Datagram, Chunk<'_>) -> Option<T>) -> Vec<T> {
    let mut found = Vec::new();
    for datagram in sent {
        let mut bytes = datagram.bytes.to_vec();
        let (_, body) = Sealer::new(None, [0; 16]).open(&mut bytes).unwrap();
        found.extend(Chunks(body).filter_map(|chunk| pick(datagram, chunk.unwrap())));
    }
    found
}

/// The gossip messages among `sent`, each with where it went.
fn gossip(sent: &[Datagram]) -> Vec<(SocketAddr, Gossip)> {
    chunks(sent, |datagram, chunk| match chunk {
        Chunk::Gossip(bytes) => Some((datagram.to, Gossip::decode(bytes).unwrap())),
        _ => None,
    })
}

impl World {
    /// A publisher alone, with 150 kB published and the least cap on repairs, just after the start of a round.
    fn with_holder() -> Result<Self, String> {
        let mut world = Self::with_loss(1, 0.0);
        world.template().topic.rate = 600_000;
        world.add(None)?;
        world.stream(0, 150, 996)?;
        world.run(ms(500))?;
        world.await_round()?;
        Ok(world)
    }

    fn await_round(&mut self) -> Outcome {
        let round = self.gossiper(0).round_number();
        while self.gossiper(0).round_number() == round {
            self.run(ms(1))?;
        }
        Ok(())
    }

    /// Says something to node 0, and returns all that is sent in the next millisecond.
    fn tell(&mut self, puppet: usize, message: &Gossip) -> Result<Vec<Datagram>, String> {
        let view = ViewId { number: ViewNumber(topic_check(TOPIC)), ..ViewId::default() };
        let (mut sealer, mut bytes) = (Sealer::new(None, [7; 16]), [0; 1200]);
        let mut burst = Burst::new(&mut bytes, &mut sealer, topic_hash(TOPIC), view, 1200);
        burst.put(Tag::Gossip, &(), &message.encode());
        let len = burst.finish();
        self.forge(Datagram { from: address(puppet), to: address(0), bytes: bytes[..len].into() });
        self.network().recording = Some(Vec::new());
        self.run(ms(1))?;
        Ok(self.network().recording.take().unwrap())
    }

    fn digest(&mut self) -> Result<Digest, String> {
        let from = Contact { address: address(PUPPETS[0]), subscribes: true, deaf: false, age: 0, stretch: 1 };
        let ask = Digest {
            from,
            to: address(0),
            stamp: Stamp::default(),
            asks: true,
            answers: None,
            served: None,
            unproved: vec![],
            bursts_lost: None,
            sample: vec![],
            holdings: vec![],
            partial: false,
        };
        let answers = gossip(&self.tell(PUPPETS[0], &Gossip::Digest(ask))?).into_iter();
        let mut digests = answers.filter_map(|(.., message)| match message {
            Gossip::Digest(digest) if !digest.asks => Some(digest),
            _ => None,
        });
        Ok(digests.next().unwrap())
    }

    /// Asks for pieces of 10,000 bytes, and returns where each that came in full went.
    fn solicit(
        &mut self,
        puppet: usize,
        digest: &Digest,
        pieces: Range<u64>,
    ) -> Result<Vec<(u64, SocketAddr)>, String> {
        self.solicit_as(false, puppet, digest, pieces)
    }

    /// The same, as a `replay` of history or not.
    fn solicit_as(
        &mut self,
        replay: bool,
        puppet: usize,
        digest: &Digest,
        pieces: Range<u64>,
    ) -> Result<Vec<(u64, SocketAddr)>, String> {
        let ranges = pieces.map(|piece| (Position(piece * 10_000), 10_000)).collect();
        let wanted = Solicitation {
            stamp: Stamp::default(),
            digest: digest.stamp,
            source: address(puppet),
            round_trip: 200,
            log: digest.holdings[0].log,
            replay,
            singly: false,
            ranges,
        };
        Ok(chunks(&self.tell(puppet, &Gossip::Solicit(wanted))?, |datagram, chunk| match chunk {
            Chunk::Data { from, bytes, .. } if (from + bytes.len()).0 % 10_000 == 0 => {
                Some((from.0 / 10_000, datagram.to))
            }
            _ => None,
        }))
    }
}

#[test]
fn a_solicitation_is_answered_only_within_a_round_of_the_digest_that_prompted_it() -> Outcome {
    let mut world = World::with_holder()?;
    let digest = world.digest()?;
    assert_eq!(world.solicit(PUPPETS[0], &digest, 0..1)?.len(), 1);
    world.run(ms(100))?;
    assert_eq!(world.solicit(PUPPETS[0], &digest, 1..2)?, []);
    Ok(())
}

#[test]
fn the_bytes_repaired_in_a_round_are_capped() -> Outcome {
    let mut world = World::with_holder()?;
    for _ in 0..2 {
        let digest = world.digest()?;
        assert_eq!(world.solicit(PUPPETS[0], &digest, 0..14)?.len(), 6);
        assert_eq!(world.solicit(PUPPETS[1], &digest, 14..15)?, []);
        world.await_round()?;
    }
    Ok(())
}

#[test]
fn repeated_requests_are_served_in_rotation() -> Outcome {
    let (mut world, mut served) = (World::with_holder()?, Vec::new());
    for _ in 0..2 {
        let digest = world.digest()?;
        served.extend(world.solicit(PUPPETS[0], &digest, 0..14)?.into_iter().map(|(piece, _)| piece));
        world.await_round()?;
    }
    // The seventh was cut short by the cap.
    assert_eq!(served, [0, 1, 2, 3, 4, 5, 7, 8, 9, 10, 11, 12]);
    Ok(())
}

#[test]
fn the_newest_is_repaired_first() -> Outcome {
    let (mut world, _, publisher) = World::gathered(1, 0.0, 1)?;
    world.move_to_side(&[0], 1);
    world.stream(publisher, 150, 996)?;
    world.heal();
    world.network().recording = Some(Vec::new());
    world.run(ms(500))?;
    let repaired = chunks(&world.network().recording.take().unwrap(), |_, chunk| match chunk {
        Chunk::Data { from, .. } => Some(from.0 >> 15),
        _ => None,
    });
    assert!(repaired.is_sorted_by(|earlier, later| earlier >= later) && repaired[0] == 4, "{repaired:?}");
    world.assert_all_delivered(&[0], publisher);
    Ok(())
}

#[test]
fn rounds_are_timed_independently() -> Outcome {
    let mut world = World::with_loss(1, 0.2);
    for timeout in [200, 700, 2000] {
        world.template().settings.failure_timeout = ms(timeout);
        world.add_subscribers(1)?;
    }
    let (mut world, _, publisher) = world.gather(0)?;
    let rounds = |world: &World| [0, 1, 2].map(|node| world.gossiper(node).round_number());
    let before = rounds(&world);
    world.stream(publisher, 100, 1000)?;
    world.run(ms(2000))?;
    for (node, expected) in [73, 21, 7].into_iter().enumerate() {
        assert!(rounds(&world)[node].wrapping_sub(before[node]).abs_diff(expected) <= 1);
    }
    world.assert_all_delivered(&[0, 1, 2], publisher);
    Ok(())
}

#[test]
fn gossip_stays_within_small_random_views_that_heal() -> Outcome {
    let (mut world, audience, _) = World::gathered(1, 0.05, 120)?;
    world.run(ms(3000))?;
    let listed = |world: &World, node: usize| {
        world.running().filter(|&(other, _)| world.gossiper(other).view().contains(&address(node))).count()
    };
    assert!(world.hosts().all(|node| (10..=12).contains(&world.gossiper(node).view().len())));
    assert!(audience.iter().all(|&node| (2..=30).contains(&listed(&world, node))));

    for &node in &audience[60..] {
        world.crash(node, true);
    }
    world.run(ms(12_000))?;
    assert!(audience[60..].iter().all(|&node| listed(&world, node) == 0));
    assert!(audience[..60].iter().all(|&node| listed(&world, node) >= 2));

    world.network().recording = Some(Vec::new());
    world.run(ms(2000))?;
    let sent = gossip(&world.network().recording.take().unwrap());
    assert!(sent.len() < 61 * 20 * 5, "{}", sent.len());
    assert!(sent.iter().filter(|(to, _)| to.ip().is_multicast()).count() <= 10);
    Ok(())
}

#[test]
fn a_repair_that_several_ask_for_is_multicast() -> Outcome {
    let mut world = World::with_holder()?;
    let digest = world.digest()?;
    assert_eq!(world.solicit(PUPPETS[0], &digest, 0..1)?, [(0, address(PUPPETS[0]))]);
    let second = world.solicit(PUPPETS[1], &digest, 0..2)?;
    assert!(second[0].1.ip().is_multicast());
    assert_eq!(second[1], (1, address(PUPPETS[1])));
    assert_eq!(world.solicit(PUPPETS[1], &digest, 0..1)?, [(0, address(PUPPETS[1]))]);
    Ok(())
}

#[test]
fn history_that_several_replay_is_not_multicast_to_the_rest() -> Outcome {
    let mut world = World::with_holder()?;
    let digest = world.digest()?;
    for puppet in PUPPETS {
        assert_eq!(world.solicit_as(true, puppet, &digest, 0..1)?, [(0, address(puppet))]);
    }
    Ok(())
}
