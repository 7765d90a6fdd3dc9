//! Idle topics, at nodes that have many.

use super::*;
use crate::Start;

impl World {
    /// Three subscribers that each have `topics` open, and have published once, a minute ago.
    fn idle(seed: u64, topics: usize, multicast: bool) -> Result<(Self, Vec<usize>), String> {
        let mut world = Self::with_loss(seed, 0.01).sealed();
        world.template().other_topics = topics - 1;
        world.use_multicast(multicast);
        let audience = world.add_subscribers(3)?;
        audience.iter().try_for_each(|&node| world.stream(node, 1, 100))?;
        world.run(ms(60_000))?;
        Ok((world, audience))
    }

    /// The datagrams a second that `node` sends in the next ten minutes.
    fn sending_rate(&mut self, node: usize) -> Result<f64, String> {
        let sent = |world: &Self| world.tally(node).datagrams_sent.get();
        let before = sent(self);
        self.run(ms(600_000))?;
        Ok((sent(self) - before) as f64 / 600.0)
    }
}

#[test]
fn idle_topics_together_send_under_500_datagrams_a_second() -> Outcome {
    for topics in [10, 300, 1000] {
        for multicast in [true, false] {
            let (mut world, audience) = World::idle(1, topics, multicast)?;
            let rate = world.sending_rate(audience[0])? * topics as f64;
            assert!(rate < 500.0, "{topics} topics, multicast {multicast}: {rate}");
        }
    }
    Ok(())
}

#[test]
fn peers_that_have_one_topic_each_slow_down_for_a_node_that_has_many() -> Outcome {
    let mut world = World::with_loss(2, 0.0);
    world.add_subscribers(2)?;
    world.template().other_topics = 299;
    let crowded = world.add(Some(Start::Live))?;
    world.run(ms(60_000))?;
    let rate = world.sending_rate(crowded)? * 300.0;
    assert!(rate < 500.0, "{rate}");
    Ok(())
}

#[test]
fn an_idle_topic_repairs_a_lost_message_and_takes_in_a_newcomer_at_once() -> Outcome {
    for (seed, multicast) in (0..10).zip([true, false].into_iter().cycle()) {
        let (mut world, audience) = World::idle(seed, 1000, multicast)?;
        world.network().noise.loss_at_sender = 1.0;
        world.stream(audience[2], 1, 100)?;
        world.network().noise.loss_at_sender = 0.0;
        world.run(ms(300))?;
        world.assert_all_delivered(&audience, audience[2]);

        let newcomer = world.add(None)?;
        world.stream(newcomer, 1, 100)?;
        world.run(ms(1000))?;
        world.assert_all_delivered(&audience, newcomer);
    }
    Ok(())
}

#[test]
fn what_was_missed_in_a_partition_comes_after_it_though_the_topic_stays_idle() -> Outcome {
    for multicast in [true, false] {
        let (mut world, audience) = World::idle(3, 300, multicast)?;
        world.move_to_side(&[audience[0]], 1);
        world.stream(audience[2], 5, 100)?;
        world.run(ms(30_000))?;
        world.move_to_side(&[audience[0]], 0);
        world.run(ms(20_000))?;
        world.assert_all_delivered(&audience, audience[2]);
    }
    Ok(())
}

#[test]
fn the_topics_of_one_process_share_a_budget_of_digests_when_all_are_busy() -> Outcome {
    let mut world = World::with_loss(4, 0.01).sealed();
    let publisher = world.add(None)?;
    // The budget does not care that these nodes are all in the same topic.
    world.template().domain = Some(Default::default());
    let members = world.add_subscribers(300)?;
    world.run(ms(2000))?;
    let sent = |world: &World| -> u64 { members.iter().map(|&node| world.tally(node).datagrams_sent.get()).sum() };
    let before = sent(&world);
    for _ in 0..40 {
        world.stream(publisher, 1, 100)?;
        world.run(ms(49))?;
    }
    // Unbounded, their rounds alone would send 12,000 a second.
    let rate = (sent(&world) - before) / 2;
    assert!(rate < 6000, "{rate}");
    world.run(ms(3000))?;
    world.assert_all_delivered(&members, publisher);
    Ok(())
}
