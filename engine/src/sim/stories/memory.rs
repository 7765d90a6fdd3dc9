//! Processes that can map no more rings.

use super::*;
use crate::Order::Total;
use crate::{Refusal, Warning};

impl World {
    fn exhaust_memory(&mut self, host: Host) {
        self.machines[host].out_of_memory_until = crate::protocol::time::Time::NEVER;
    }
}

#[test]
fn members_without_memory_go_on_through_leaves_and_crashes() {
    needs(Rule::ReuseOrderLog, "Exit", || {
        let mut world = World::group(5)?;
        for host in 0..5 {
            world.exhaust_memory(host);
        }
        world.force_a_flush(4)?;
        world.say(1, Total)?;
        world.crash(3, false);
        world.await_view(&[0, 1, 2])?;
        world.say(1, Total)?;
        world.force_a_flush(0)?;
        world.conclude()
    });
}

#[test]
fn a_joiner_waits_for_a_member_without_memory_and_both_are_told() {
    for stateful in [false, true] {
        needs(Rule::ReserveBeforeConsent, "Exit", || {
            let mut world = World::group_with(3, 4, |setup| setup.options.stateful = stateful)?;
            world.exhaust_memory(1);
            world.start(3);
            world.keeps_its_views(5 * TIMEOUT)?;
            let waits = |warning: &Warning| matches!(warning, Warning::NoMemoryAt(member) if member.name() == "n001");
            assert!(world.seen(3).warnings.iter().any(waits));
            assert!(matches!(world.seen(1).warnings[..], [Warning::NoMemoryFor { .. }]));
            world.heal();
            world.admit([])?;
            world.conclude()
        });
    }
}

#[test]
fn memory_that_runs_out_after_consent_still_admits_the_joiner_with_its_state() -> Outcome {
    let mut world = World::group_with(3, 4, |setup| setup.options.stateful = true)?;
    world.start(3);
    let flushing = |world: &World| world.running().any(|(_, application)| application.member.flushing);
    let limit = world.now() + TIMEOUT;
    while !flushing(&world) {
        world.step(limit)?.expect("a flush starts");
    }
    for host in 0..3 {
        world.exhaust_memory(host);
    }
    world.admit([])?;
    world.conclude()
}

#[test]
fn a_joiner_without_memory_is_refused_before_any_view_changes() -> Outcome {
    let mut world = World::group_with(3, 4, |_| {})?;
    world.start(3);
    world.exhaust_memory(3);
    world.keeps_its_views(2 * TIMEOUT)?;
    assert!(matches!(world.seen(3).refusal, Some(Refusal::NoMemory(_))));
    world.conclude()
}
