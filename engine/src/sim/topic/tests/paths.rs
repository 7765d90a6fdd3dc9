//! Long paths and thin links.

use super::super::{Stream, ThinLink, long_path, thin_link, thin_replay};
use super::*;
use crate::sim::network::Bottleneck;

const FEED: Stream = Stream { count: 2000, len: 1000, interval: Duration::from_millis(2) };
const FRAMES: Stream = Stream { count: 30, len: 1_000_000, interval: Duration::from_millis(200) };

#[test]
fn every_message_crosses_a_long_and_lossy_path_within_a_few_round_trips() -> Outcome {
    for round_trip in [ms(120), ms(500)] {
        for (subscribers, multicast) in [(1, true), (3, true), (3, false), (30, true)] {
            let found = long_path(1, subscribers, round_trip, 0.01, multicast, FEED)?;
            let is_prompt = found.longest_delay < 8 * round_trip + ms(500);
            assert!(found.delivered == 1.0 && is_prompt, "{round_trip:?}, {subscribers}, {multicast}: {found:?}");
        }
    }
    Ok(())
}

#[test]
fn a_long_path_that_reorders_and_loses_a_tenth_costs_no_message() -> Outcome {
    let mut world = World::with_defaults(2, 0.1);
    world.set_latency(ms(200), 0.5);
    let (mut world, audience, publisher) = world.gather(4)?;
    let found = world.follow(FEED, &audience, publisher, ms(10_000))?;
    assert!(found.delivered == 1.0, "{found:?}");
    Ok(())
}

#[test]
fn a_distant_publisher_that_sends_once_and_leaves_is_heard() -> Outcome {
    for seed in 0..10 {
        let mut world = World::with_defaults(seed, 0.01);
        world.set_latency(ms(250), 0.01);
        let audience = world.add_subscribers(3)?;
        world.run(ms(3000))?;
        let publisher = world.add(None)?;
        world.publish(publisher, 50_000)?;
        world.leave(publisher);
        world.run(ms(10_000))?;
        assert!(world.has_left(publisher));
        world.assert_all_delivered(&audience, publisher);
    }
    Ok(())
}

#[test]
fn large_messages_are_not_sent_over_and_over_to_a_thin_link() -> Outcome {
    for at_publisher in [false, true] {
        for queue in [64 << 10, 256 << 10] {
            let found = thin_link(1, 3, ThinLink { rate: 100_000_000, queue, at_publisher }, FRAMES)?;
            assert!(found.delivered == 1.0 && found.amplification < 1.5, "{at_publisher}, {queue}: {found:?}");
        }
    }
    Ok(())
}

#[test]
fn history_is_replayed_at_the_pace_of_a_thin_link() -> Outcome {
    for (rate, queue) in [(10_000_000, 32 << 10), (100_000_000, 64 << 10)] {
        let found = thin_replay(1, ThinLink { rate, queue, at_publisher: false })?;
        let at_full_speed = Duration::from_secs_f64(80e6 / rate as f64);
        assert!(found.delivered == 1.0 && found.amplification < 1.3, "{rate}: {found:?}");
        assert!(found.longest_delay < 2 * at_full_speed, "{rate}: {found:?}");
    }
    Ok(())
}

#[test]
fn one_thin_link_among_wide_ones_delays_nobody_else() -> Outcome {
    let (mut world, audience, publisher) = World::with_defaults(4, 0.0).gather(3)?;
    world.network().ports[audience[0]].downlink = Some(Bottleneck::ethernet(100_000_000, 64 << 10));
    let found = world.follow(FRAMES, &audience[1..], publisher, ms(1000))?;
    assert!(found.delivered == 1.0 && found.longest_delay <= ms(15), "{found:?}");
    world.run(ms(1000))?;
    world.assert_all_delivered(&audience, publisher);
    Ok(())
}

#[test]
fn links_that_are_too_thin_for_the_stream_do_not_hold_up_the_publisher() -> Outcome {
    let (mut world, audience, publisher) = World::with_defaults(5, 0.0).gather(1)?;
    world.network().ports[audience[0]].downlink = Some(Bottleneck::ethernet(10_000_000, 64 << 10));
    let stream = Stream { count: 400, len: 200_000, interval: ms(10) };
    world.follow(stream, &audience, publisher, ms(300))?;
    assert!(world.tally(publisher).log_bytes.get() > 400 * 200_000);
    Ok(())
}
