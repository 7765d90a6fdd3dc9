//! How soon a group goes on without a member that has been killed, and what a member whose link keeps failing costs.

use super::*;
use crate::sim::network::address;
use crate::{Config, Warning};

/// Three members with the default time-out.
fn trio(multicast: bool) -> Result<World, String> {
    World::group_with(3, 3, |setup| {
        setup.settings.failure_timeout = Config::default().failure_timeout;
        setup.settings.multicast.take_if(|_| !multicast);
        setup.seeds = vec![address(0, 1)];
    })
}

/// Kills the token holder, whose host sends only one ICMP error. `sender` has a message for it to order.
fn fails_over_promptly(mut world: World, sender: Host) -> Outcome {
    world.run(100 * TICK)?;
    let killed = world.now();
    world.crash(0, false);
    world.network().ports[0].errors_left = Some(1);
    world.send(sender, Order::Total, 8);
    world.until("the message is delivered", |world| world.handed(1, sender) == 1 && world.handed(2, sender) == 1)?;
    let pause = world.now() - killed;
    (pause <= 8 * TICK).then_some(()).ok_or(format!("Slow: the pause was {pause:?}"))?;
    world.conclude()
}

#[test]
fn one_icmp_error_at_any_member_is_enough() {
    needs(Rule::ClosedPortIsShared, "Slow", || {
        for (multicast, sender) in [(true, 1), (true, 2), (false, 1), (false, 2)] {
            fails_over_promptly(trio(multicast)?, sender)?;
        }
        Ok(())
    });
}

#[test]
fn a_port_that_is_closed_for_a_moment_costs_no_member_its_place() -> Outcome {
    let mut world = trio(false)?;
    let port = &mut world.network().ports[0];
    let listening = port.listening.take();
    port.reports_closed = true;
    world.say(1, Order::Total)?;
    world.network().ports[0].listening = listening;
    world.keeps_its_views(100 * TICK)?;
    world.conclude()
}

#[test]
fn forged_icmp_errors_do_not_exclude_a_member_that_is_paused_for_a_moment() {
    needs(Rule::IcmpQuotesSent, "Churn", || {
        let mut world = World::group(3)?;
        world.network().forged_closed = Some(2);
        world.pause(2, TIMEOUT / 2);
        world.keeps_its_views(2 * TIMEOUT)?;
        world.conclude()
    });
}

/// Cuts member 2 off for one and a half time-outs, and then lets it be for as long.
fn flap(world: &mut World) -> Outcome {
    world.network().partition(&[2]);
    world.run(TIMEOUT / 2 * 3)?;
    world.network().heal();
    world.run(TIMEOUT / 2 * 3)
}

#[test]
fn a_member_whose_link_keeps_failing_stays_out_until_it_holds() {
    needs(Rule::FlappingMemberWaits, "Churn", || {
        let mut world = World::group(3)?;
        for _ in 0..4 {
            flap(&mut world)?;
        }
        let views = world.seen(0).views;
        for _ in 0..10 {
            flap(&mut world)?;
        }
        (world.seen(0).views == views).then_some(()).ok_or("Churn: the member is still readmitted")?;
        assert!(world.seen(2).warnings.contains(&Warning::Flapping { exclusions: 3, wait: 2 * TIMEOUT }));
        world.run(TIMEOUT)?;
        assert!(world.agree(&[0, 1, 2]));

        // A long life clears the record.
        world.run(70 * TIMEOUT)?;
        world.network().partition(&[2]);
        world.run(TIMEOUT / 2 * 3)?;
        world.network().heal();
        world.run(TIMEOUT / 2)?;
        assert!(world.agree(&[0, 1, 2]));
        world.conclude()
    });
}
