//! Faults of the network alone, which must cost no member its place.

use super::*;
use crate::wire::chunk::Chunk;

#[test]
fn a_lone_lost_message_is_repaired_within_a_few_round_trips() -> Outcome {
    let mut world = World::group(3)?;
    let round_trip = 2 * (world.network().noise.latency + world.setups[0].lag);
    let mut first = true;
    world.network().filter = Some(Box::new(move |_, to, datagram| {
        to == 2 && datagram.has(|chunk| matches!(chunk, Chunk::Data { .. })) && std::mem::take(&mut first)
    }));
    world.run(TICK / 10)?;
    world.send(1, Order::Fifo, 8);
    world.run(round_trip)?;
    assert_eq!((world.handed(0, 1), world.handed(2, 1)), (1, 0));
    world.run(7 * round_trip)?;
    assert_eq!(world.handed(2, 1), 1);
    world.say(2, Order::Safe)?;
    world.conclude()
}
