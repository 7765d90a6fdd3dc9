//! Paths that lose bursts of datagrams, and pass single ones.

use super::*;
use crate::Warning;

impl World {
    /// Whether a message of several datagrams gets over a path to node 0 that loses bursts, before any repair could.
    fn publishes_singly(&mut self, publisher: usize) -> Result<bool, String> {
        self.network().ports[0].loses_bursts = true;
        self.publish(publisher, 5000)?;
        self.run(Duration::from_micros(300))?;
        Ok(self.account(0, publisher).last == self.sent(publisher))
    }

    fn stream_slowly(&mut self, publisher: usize, count: u64, len: usize) -> Outcome {
        for _ in 0..count {
            self.stream(publisher, 1, len)?;
            self.run(ms(50))?;
        }
        Ok(())
    }
}

#[test]
fn a_path_that_loses_bursts_gets_single_datagrams_until_it_mends() -> Outcome {
    for multicast in [true, false] {
        let mut world = World::with_loss(1, 0.0).sealed();
        world.use_multicast(multicast);
        let (mut world, audience, publisher) = world.gather(1)?;
        world.network().ports[0].loses_bursts = true;
        world.stream_slowly(publisher, 200, 5000)?;
        world.assert_all_delivered(&audience, publisher);
        let warnings = world.warnings(publisher);
        assert!(matches!(warnings, [Warning::BurstsLost(to)] if to.name() == "n0"), "{warnings:?}");
        let warnings = world.warnings(0);
        assert!(matches!(warnings, [Warning::BurstsLost(from)] if from.name() == "n1"), "{warnings:?}");
        assert!(world.publishes_singly(publisher)?);

        world.network().ports[0].loses_bursts = false;
        world.run(ms(5000))?;
        assert!(!world.publishes_singly(publisher)?);
    }
    Ok(())
}

#[test]
fn one_message_of_any_size_crosses_such_a_path_before_its_publisher_has_left() -> Outcome {
    for (subscribers, len) in [(1, 1150), (1, 1400), (1, 30_000), (3, 30_000), (30, 30_000)] {
        let mut world = World::with_loss(2, 0.0);
        world.use_multicast(len > 1200);
        let (mut world, audience, publisher) = world.gather(subscribers)?;
        for &node in &audience {
            world.network().ports[node].loses_bursts = true;
        }
        world.publish(publisher, len)?;
        world.leave(publisher);
        world.run(ms(5000))?;
        world.assert_all_delivered(&audience, publisher);
    }
    Ok(())
}

#[test]
fn random_loss_does_not_pass_for_lost_bursts() -> Outcome {
    let (mut world, audience, publisher) = World::gathered(3, 0.2, 5)?;
    world.stream_slowly(publisher, 400, 3000)?;
    world.run(ms(1000))?;
    world.assert_all_delivered(&audience, publisher);
    assert!(world.hosts().all(|node| world.warnings(node).is_empty()));
    Ok(())
}
