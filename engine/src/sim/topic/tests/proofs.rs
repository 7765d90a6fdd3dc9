//! A subscriber of a sealed topic that cannot get the proof that a publisher is live in the usual way.

use super::*;
use crate::{Start, Warning};

impl World {
    /// Has `publisher` send three messages and start to leave, and then runs for `span`.
    fn publish_and_leave(&mut self, publisher: usize, span: Duration) -> Outcome {
        self.stream(publisher, 3, 100)?;
        self.leave(publisher);
        self.run(span)
    }

    /// A publisher, node 1, comes and goes while the only subscriber, node 0, is stopped.
    fn miss_a_publisher(&mut self) -> Outcome {
        self.add(Some(Start::Live))?;
        self.run(ms(1000))?;
        self.pause(0, ms(2100));
        let publisher = self.add(None)?;
        self.publish_and_leave(publisher, ms(2000))?;
        assert!(self.has_left(publisher));
        self.run(ms(5000))
    }

    #[track_caller]
    fn assert_warned_once_of(&self, subscriber: usize, publisher: usize) {
        let (warnings, name) = (self.warnings(subscriber), format!("n{publisher}"));
        assert!(matches!(warnings, [Warning::UnprovedPublisher(of)] if of.name() == name), "{warnings:?}");
    }
}

#[test]
fn a_leaving_publisher_waits_for_a_stopped_subscriber_that_it_knows_of() -> Outcome {
    for multicast in [true, false] {
        let mut world = World::with_loss(1, 0.0).sealed();
        world.use_multicast(multicast);
        let (mut world, audience, publisher) = world.gather(1)?;
        world.pause(0, ms(3000));
        world.publish_and_leave(publisher, ms(5500))?;
        world.assert_all_delivered(&audience, publisher);
        assert!(world.has_left(publisher) && world.warnings(0).is_empty());
    }
    Ok(())
}

#[test]
fn a_leaving_publisher_waits_neither_for_a_subscriber_that_has_its_proof_nor_for_ever() -> Outcome {
    for (has_proof, longest) in [(true, ms(1000)), (false, ms(5500))] {
        let (mut world, _, publisher) = World::with_loss(2, 0.0).sealed().gather(1)?;
        if has_proof {
            world.stream(publisher, 1, 100)?;
        }
        world.crash(0, true);
        world.publish_and_leave(publisher, longest + ms(200))?;
        assert!(world.has_left(publisher));
    }
    Ok(())
}

#[test]
fn nodes_that_share_a_clock_need_no_answer_to_know_that_a_publisher_is_live() -> Outcome {
    let mut world = World::with_loss(3, 0.0).sealed();
    world.share_clock(true);
    world.miss_a_publisher()?;
    world.assert_all_delivered(&[0], 1);
    assert_eq!(world.warnings(0), []);
    Ok(())
}

#[test]
fn a_subscriber_that_gets_no_proof_is_told_whose_messages_it_dropped() -> Outcome {
    let mut world = World::with_loss(4, 0.0).sealed();
    world.miss_a_publisher()?;
    assert_eq!(world.account(0, 1), Account::default());
    world.assert_warned_once_of(0, 1);
    Ok(())
}

#[test]
fn the_proof_goes_by_multicast_where_unicast_does_not_pass() -> Outcome {
    let mut world = World::with_loss(5, 0.0).sealed();
    let (audience, publisher) = (world.add_subscribers(3)?, world.add(None)?);
    for port in &mut world.network().ports {
        port.blocks_unicast = true;
    }
    world.run(ms(1500))?;
    world.publish_and_leave(publisher, ms(3000))?;
    world.assert_all_delivered(&audience, publisher);
    assert!(world.has_left(publisher));
    Ok(())
}

#[test]
fn a_subscriber_that_the_publisher_cannot_hear_at_all_is_told_once() -> Outcome {
    let mut world = World::with_loss(6, 0.0).sealed();
    let (subscriber, publisher) = (world.add(Some(Start::Live))?, world.add(None)?);
    world.network().cuts.insert((subscriber, publisher));
    for _ in 0..15 {
        world.stream(publisher, 1, 100)?;
        world.run(ms(1000))?;
    }
    world.assert_warned_once_of(subscriber, publisher);
    Ok(())
}
