//! The choice of the token holder.

use super::*;
use crate::Order::{Safe, Total};

impl World {
    /// Has all running members send, and returns those that wrote sets-orders for that.
    fn orderers(&mut self) -> Result<Vec<Host>, String> {
        let written = |world: &Self, host| world.application(host).shared().tally.order_bytes.get();
        let before: Vec<_> = self.running().map(|(host, _)| (host, written(self, host))).collect();
        for &(host, _) in &before {
            self.say(host, Total)?;
            self.say(host, Safe)?;
        }
        Ok(before.into_iter().filter(|&(host, bytes)| written(self, host) > bytes).map(|(host, _)| host).collect())
    }
}

#[test]
fn the_token_goes_to_the_highest_priority_and_comes_back_after_a_restart() -> Outcome {
    let mut world = World::group_with(3, 3, |setup| {
        setup.options.stateful = true;
        setup.settings.token_priority = (setup.settings.name == "n002").into();
    })?;
    assert_eq!(world.orderers()?, [2]);
    world.send(0, Total, 8);
    world.crash(2, false);
    world.await_view(&[0, 1])?;
    assert_eq!(world.orderers()?, [0]);
    world.admit([2])?;
    assert_eq!(world.orderers()?, [2]);
    world.conclude()
}
