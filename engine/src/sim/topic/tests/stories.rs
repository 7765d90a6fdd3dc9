//! What a topic promises, one situation at a time.

use super::super::world::is_fresh;
use super::super::{publisher_dies, scale};
use super::*;
use crate::protocol::app::Next;
use crate::{Keyring, Start};

#[test]
fn a_fifth_of_all_datagrams_lost_costs_no_message_and_no_more_load_in_a_larger_audience() -> Outcome {
    for multicast in [true, false] {
        let [small, large] = [scale(1, 30, 100, 0.2, multicast)?, scale(1, 150, 100, 0.2, multicast)?];
        assert_eq!([small.delivered, large.delivered], [3_000, 15_000]);
        assert!(large.mean.bytes < 2.0 * small.mean.bytes, "{small:?} {large:?}");
    }
    Ok(())
}

#[test]
fn the_message_of_a_dying_publisher_reaches_all_or_none() -> Outcome {
    let reaches = (0..40).map(|seed| publisher_dies(seed, 16, 0.05)).collect::<Result<Vec<_>, _>>()?;
    assert!(reaches.iter().any(|reach| (1..4).contains(&reach.at_first)));
    assert!(reaches.iter().all(|reach| reach.in_the_end == if reach.at_first == 0 { 0 } else { 16 }), "{reaches:?}");
    Ok(())
}

#[test]
fn bytes_lent_to_the_application_are_never_overwritten() -> Outcome {
    let (mut world, audience, publisher) = World::gathered(1, 0.0, 3)?;
    world.set_reading(0, false);
    world.stream(publisher, 1, 1000)?;
    assert!(matches!(world.engine(0).next_event(), Some(Next::Messages)));
    let lent = world.engine(0).inbox().messages().unwrap().1.to_vec();
    world.stream(publisher, 2000, 1000)?;
    assert_eq!(world.engine(0).inbox().messages().unwrap().1, lent);

    world.set_reading(0, true);
    world.run(ms(1000))?;
    let account = world.account(0, publisher);
    assert!(account.missed > 1000 && (account.first, account.last) == (1, 2001), "{account:?}");
    world.assert_all_delivered(&audience[1..], publisher);
    Ok(())
}

#[test]
fn a_subscriber_that_was_away_gets_what_is_retained_and_a_gap_for_the_rest() -> Outcome {
    for (count, misses) in [(150, false), (5000, true)] {
        let (mut world, _, publisher) = World::gathered(2, 0.02, 5)?;
        world.stream(publisher, 10, 1000)?;
        world.move_to_side(&[0], 1);
        world.stream(publisher, count, 1000)?;
        world.move_to_side(&[0], 0);
        world.run(ms(2000))?;
        let account = world.account(0, publisher);
        assert_eq!((account.first, account.last, account.missed > 0), (1, count + 10, misses));
        assert!(account.delivered >= count.min(195), "{account:?}");
    }
    Ok(())
}

#[test]
fn messages_expire_by_age() -> Outcome {
    let mut world = World::with_loss(3, 0.0);
    world.template().topic.retention_time = ms(1000);
    let (mut world, _, publisher) = world.gather(3)?;
    world.move_to_side(&[0], 1);
    world.stream(publisher, 10, 100)?;
    world.run(ms(1500))?;
    world.stream(publisher, 5, 100)?;
    world.move_to_side(&[0], 0);
    let late = world.add(Some(Start::History))?;
    world.run(ms(900))?;
    assert_eq!(world.account(0, publisher), Account { first: 1, last: 15, delivered: 5, missed: 10 });
    assert_eq!(world.account(late, publisher), Account { first: 11, last: 15, delivered: 5, missed: 0 });
    Ok(())
}

#[test]
fn history_does_not_grow_younger_by_being_passed_on() -> Outcome {
    let mut world = World::with_loss(4, 0.0);
    world.template().topic.retention_time = ms(3000);
    let (mut world, _, publisher) = world.gather(0)?;
    world.stream(publisher, 10, 100)?;
    world.run(ms(2000))?;
    world.stream(publisher, 10, 100)?;
    let heir = world.add(Some(Start::History))?;
    world.run(ms(500))?;
    world.crash(publisher, true);
    world.run(ms(1000))?;
    let late = world.add(Some(Start::History))?;
    world.run(ms(1000))?;
    assert_eq!([heir, late].map(|node| world.account(node, publisher).delivered), [20, 10]);
    Ok(())
}

#[test]
fn history_joins_the_live_stream_with_no_gap_or_duplicate() -> Outcome {
    for seed in 0..5 {
        let (mut world, _, publisher) = World::gathered(seed, 0.05, 4)?;
        world.stream(publisher, 1000, 500)?;
        let late = world.add(Some(Start::History))?;
        world.stream(publisher, 1000, 500)?;
        world.run(ms(500))?;
        let account = world.account(late, publisher);
        assert!(account.first < 850 && (account.last, account.missed) == (2000, 0), "{seed}: {account:?}");
    }
    Ok(())
}

#[test]
fn history_comes_from_the_one_peer_that_has_it_after_the_publisher_has_gone() -> Outcome {
    let (mut world, _, publisher) = World::gathered(5, 0.05, 1)?;
    world.stream(publisher, 100, 500)?;
    world.run(ms(500))?;
    let live = world.add_subscribers(6)?;
    world.run(ms(1000))?;
    world.stream(publisher, 20, 500)?;
    world.leave(publisher);
    world.run(ms(2000))?;
    assert!(world.has_left(publisher));
    let late = world.add(Some(Start::History))?;
    world.run(ms(2000))?;
    world.assert_all_delivered(&[0, late], publisher);
    assert!(live.iter().all(|&node| world.account(node, publisher).first == 101));
    Ok(())
}

#[test]
fn what_nobody_holds_is_given_up_and_the_rest_delivered() -> Outcome {
    let (mut world, audience, publisher) = World::gathered(6, 0.0, 20)?;
    world.stream(publisher, 3, 100)?;
    world.network().noise.loss_at_sender = 1.0;
    world.stream(publisher, 2, 100)?;
    world.network().noise.loss_at_sender = 0.0;
    world.publish(publisher, 100)?;
    world.crash(publisher, true);
    world.run(ms(2000))?;
    for node in audience {
        assert_eq!(world.account(node, publisher), Account { first: 1, last: 6, delivered: 4, missed: 2 });
    }
    Ok(())
}

#[test]
fn a_publisher_that_leaves_at_once_stays_until_its_lost_tail_is_repaired() -> Outcome {
    for multicast in [true, false] {
        let mut world = World::with_loss(7, 0.0);
        world.use_multicast(multicast);
        let (mut world, audience, _) = world.gather(30)?;
        world.network().noise.loss_at_sender = 1.0;
        let publisher = world.add(None)?;
        world.publish(publisher, 100)?;
        world.leave(publisher);
        world.network().noise.loss_at_sender = 0.0;
        world.run(ms(2000))?;
        assert!(world.has_left(publisher));
        world.assert_all_delivered(&audience, publisher);
    }
    Ok(())
}

#[test]
fn without_multicast_the_first_dissemination_goes_over_the_views() -> Outcome {
    for (subscribers, least) in [(5, 5), (100, 85)] {
        let mut world = World::with_loss(8, 0.0);
        world.use_multicast(false);
        let (mut world, audience, publisher) = world.gather(subscribers)?;
        world.run(ms(2000))?;
        world.network().recording = Some(Vec::new());
        world.stream(publisher, 1, 100)?;
        let reached = audience.iter().filter(|&&node| world.account(node, publisher).delivered == 1).count();
        assert!(reached >= least, "{reached}");
        let pushes = world.network().recording.take().unwrap().into_iter().filter(is_fresh);
        assert!(pushes.count() <= 12 + 4 * subscribers);
    }
    Ok(())
}

#[test]
fn a_subscriber_that_stops_hearing_multicast_is_pushed_to() -> Outcome {
    let (mut world, _, publisher) = World::gathered(9, 0.0, 4)?;
    world.stream(publisher, 10, 100)?;
    world.network().ports[0].blocks_multicast = true;
    world.stream(publisher, 1000, 100)?;
    assert_eq!(world.account(0, publisher).delivered, 1010);
    Ok(())
}

#[test]
fn both_sides_of_a_partition_go_on_and_catch_up_when_it_heals() -> Outcome {
    for multicast in [true, false] {
        let mut world = World::with_loss(10, 0.02);
        world.use_multicast(multicast);
        let (mut world, audience, first) = world.gather(40)?;
        let second = world.add(None)?;
        world.run(ms(1000))?;
        world.move_to_side(&audience[20..], 1);
        world.move_to_side(&[second], 1);
        for _ in 0..10 {
            [first, second].into_iter().try_for_each(|publisher| world.stream(publisher, 5, 100))?;
            world.run(ms(1500))?;
        }
        world.assert_all_delivered(&audience[..20], first);
        world.assert_all_delivered(&audience[20..], second);
        world.heal();
        world.run(ms(5000))?;
        for publisher in [first, second] {
            world.assert_all_delivered(&audience, publisher);
        }
    }
    Ok(())
}

#[test]
fn a_publisher_keeps_to_its_rate() -> Outcome {
    let mut world = World::with_loss(11, 0.0);
    world.template().topic.rate = 1_000_000;
    let (mut world, _, publisher) = world.gather(1)?;
    for _ in 0..1000 {
        while world.publish(publisher, 996)? {}
        world.run(ms(1))?;
    }
    assert!((995..=1005).contains(&world.account(0, publisher).delivered), "{:?}", world.account(0, publisher));
    Ok(())
}

#[test]
fn more_publishers_than_can_be_followed_at_once_are_all_delivered_once() -> Outcome {
    let (mut world, audience, _) = World::gathered(12, 0.0, 2)?;
    let mut publishers = Vec::new();
    for _ in 0..140 {
        let publisher = world.add(None)?;
        world.stream(publisher, 2, 100)?;
        world.leave(publisher);
        world.run(ms(20))?;
        publishers.push(publisher);
    }
    world.run(ms(3000))?;
    for publisher in publishers {
        world.assert_all_delivered(&audience, publisher);
    }
    Ok(())
}

#[test]
fn a_publisher_that_was_long_idle_is_resumed_where_it_stopped() -> Outcome {
    let mut world = World::with_loss(13, 0.0);
    world.template().topic.retention_time = ms(500);
    let (mut world, audience, publisher) = world.gather(2)?;
    world.stream(publisher, 5, 100)?;
    world.run(ms(10_000))?;
    world.network().noise.loss_at_sender = 1.0;
    world.stream(publisher, 5, 100)?;
    world.network().noise.loss_at_sender = 0.0;
    world.run(ms(500))?;
    world.assert_all_delivered(&audience, publisher);
    Ok(())
}

#[test]
fn a_message_larger_than_a_subscribers_ring_is_a_gap() -> Outcome {
    let mut world = World::with_loss(14, 0.0);
    world.add_subscribers(1)?;
    world.template().settings.ring_size = 1 << 20;
    let (mut world, audience, publisher) = world.gather(1)?;
    for len in [100, 400_000, 100] {
        world.stream(publisher, 1, len)?;
        world.run(ms(200))?;
    }
    world.assert_all_delivered(&audience, publisher);
    assert_eq!(world.account(0, publisher), Account { first: 1, last: 3, delivered: 2, missed: 1 });
    Ok(())
}

#[test]
fn a_sealed_topic_repairs_across_a_long_path_and_shuts_out_a_node_without_the_key() -> Outcome {
    let (mut world, directory) = (World::with_loss(15, 0.1), tempfile::tempdir().unwrap());
    let stranger = world.add(Some(Start::History))?;
    Keyring::create(directory.path().join("key")).unwrap();
    world.template().keys = Some(Keyring::load(directory.path().join("key")).unwrap());
    world.set_latency(ms(15), 0.5);
    let (mut world, audience, publisher) = world.gather(5)?;
    world.stream(publisher, 150, 1000)?;
    world.run(ms(3000))?;
    world.assert_all_delivered(&audience, publisher);
    assert_eq!(world.account(stranger, publisher), Account::default());
    Ok(())
}

#[test]
fn a_message_that_a_long_partition_cut_in_half_is_still_completed() -> Outcome {
    let mut world = World::with_loss(16, 0.0);
    world.template().topic.rate = 100_000;
    let (mut world, audience, publisher) = world.gather(2)?;
    world.stream(publisher, 1, 30_000)?;
    world.network().noise.loss_at_sender = 1.0;
    world.run(ms(50))?;
    world.network().noise.loss_at_sender = 0.0;
    world.run(ms(6))?;
    world.move_to_side(&[publisher], 1);
    world.run(ms(12_000))?;
    world.move_to_side(&[publisher], 0);
    world.stream(publisher, 1, 100)?;
    world.run(ms(2000))?;
    world.assert_all_delivered(&audience, publisher);
    Ok(())
}

#[test]
fn a_subscriber_that_is_too_swamped_to_hear_any_answer_still_delivers_most() -> Outcome {
    let (mut world, _, publisher) = World::gathered(17, 0.0, 1)?;
    world.network().ports[0].blocks_unicast = true;
    world.network().noise.loss = 0.05;
    world.stream(publisher, 900, 1000)?;
    let account = world.account(0, publisher);
    assert!(account.last > 650 && account.delivered > 10 * account.missed, "{account:?}");
    Ok(())
}
