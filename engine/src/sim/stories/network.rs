//! Faults of the network alone, which must cost no member its place.

use super::*;
use crate::Warning;
use crate::sim::network::address;
use vcast_wire::header::{MAGIC, VERSION};

#[test]
fn a_lone_lost_message_is_repaired_within_a_few_round_trips() -> Outcome {
    let mut world = World::group(3)?;
    let round_trip = 2 * (world.network().noise.latency + world.setups[0].tuning.lag);
    let mut first = true;
    world.intercept(move |_, to, datagram| to == 2 && has_data(datagram) && std::mem::take(&mut first));
    world.run(TICK / 10)?;
    world.send(1, Order::Fifo, 8);
    world.run(round_trip)?;
    assert_eq!((world.handed(0, 1), world.handed(2, 1)), (1, 0));
    world.run(7 * round_trip)?;
    assert_eq!(world.handed(2, 1), 1);
    world.conclude()
}

#[test]
fn the_group_goes_on_by_unicast_while_multicast_is_blocked() -> Outcome {
    let mut world = World::group(3)?;
    let peer = world.view(1).me().clone();
    for port in &mut world.network().ports {
        port.blocks_multicast = true;
    }
    world.send(0, Order::Safe, 8);
    world.keeps_its_views(3 * TIMEOUT)?;
    assert_eq!(world.handed(1, 0), 1);
    assert!(world.seen(0).warnings.contains(&Warning::MulticastLost(peer.clone())));
    world.network().heal();
    world.keeps_its_views(TIMEOUT)?;
    assert!(world.seen(0).warnings.contains(&Warning::MulticastBack(peer)));
    world.conclude()
}

#[test]
fn a_path_that_shrinks_is_noticed_even_if_its_round_trip_is_longer_than_a_tick() -> Outcome {
    let mut world = World::group(3)?;
    (world.network().noise.latency, world.network().ports[2].mtu) = (TICK, Some(1000));
    world.send(0, Order::Fifo, 2000);
    world.until("the message arrives", |world| world.handed(2, 0) == 1)?;
    assert_eq!(world.seen(0).warnings, [Warning::SmallPath { member: world.view(2).me().clone(), size: 952 }]);
    world.keeps_its_views(TIMEOUT)?;
    world.conclude()
}

#[test]
fn replayed_captures_of_sealed_traffic_cause_no_join_and_no_view_change() -> Outcome {
    let mut world = World::of(5, 3, |setup| setup.sealed = true);
    let tape = world.record();
    world.admit(0..3)?;
    world.admit(3..5)?;
    world.say(3, Order::Total)?;
    world.leave(3);
    world.crash(4, false);
    // Restarted members have seen none of the counters on the tape.
    for host in 0..3 {
        world.run(TIMEOUT)?;
        world.crash(host, false);
        world.admit([host])?;
    }
    let tape = tape.take();
    for part in tape.chunks(50) {
        (0..3).for_each(|host| {
            part.iter().for_each(|(from, _, datagram)| world.replay(&[(*from, host, datagram.clone())]))
        });
        world.keeps_its_views(TICK)?;
    }
    world.keeps_its_views(2 * TIMEOUT)?;
    world.conclude()
}

#[test]
fn a_node_of_another_wire_version_is_named_and_changes_nothing() -> Outcome {
    let mut world = World::group(2)?;
    let (from, version) = (address(9, 1), VERSION + 1);
    let tape = world.record();
    world.say(1, Order::Fifo)?;
    let mut bytes = tape.borrow()[0].2.bytes.to_vec();
    bytes[MAGIC.len()] = version;
    world.replay(&[(9, 0, Datagram { from, to: address(0, 1), bytes: bytes.into() })]);
    world.keeps_its_views(TIMEOUT)?;
    assert_eq!(world.seen(0).warnings, [Warning::WireVersion { from, version }]);
    world.conclude()
}
