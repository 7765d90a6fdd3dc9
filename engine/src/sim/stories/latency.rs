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
