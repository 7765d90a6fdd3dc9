//! What must not wait for the application, or for another cycle.

use super::*;

#[test]
fn a_sets_order_has_left_when_the_token_holder_is_handed_its_message() -> Outcome {
    let mut world = World::group_with(3, 3, |setup| setup.tuning.interleaved = true)?;
    let sets_orders = world.tap(false, |from, _, datagram| from == 0 && has_data(datagram));
    world.send(1, Order::Total, 8);
    let limit = world.now() + TICK;
    while world.handed(0, 1) == 0 {
        world.step(limit)?.ok_or("Hang: the token holder was not handed the message")?;
    }
    assert!(!sets_orders.borrow().is_empty());
    world.conclude()
}

#[test]
fn in_a_pair_a_sets_order_rides_with_the_answer_and_does_not_wait_long_for_one() -> Outcome {
    let mut world = World::group(2)?;
    let bursts = world.tap(false, |from, _, datagram| from == 0 && has_data(datagram));
    let pass = |world: &mut World, from: Host, to: Host, count: u64| -> Outcome {
        let limit = world.now() + TICK / 2;
        world.send(from, Order::Total, 8);
        while world.handed(to, from) < count {
            world.step(limit)?.ok_or("Slow: a message was held back")?;
        }
        Ok(())
    };
    for round in 1..=10 {
        pass(&mut world, 1, 0, round)?;
        pass(&mut world, 0, 1, round)?;
    }
    assert_eq!(bursts.borrow().len(), 11, "only the first sets-order needs a datagram of its own");
    pass(&mut world, 1, 1, 11)?;
    world.conclude()
}
