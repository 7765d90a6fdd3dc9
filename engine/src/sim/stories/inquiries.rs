//! Lists of a group's members, and evictions.

use super::*;
use crate::Order::Total;
use crate::protocol::time::Time;
use crate::sim::network::address;
use crate::{InquiryError, MemberInfo, Membership};
use vcast_wire::control::Control;

impl World {
    /// Runs an errand from the node on `host` to its end.
    fn inquire(&mut self, host: Host, evict: Option<Host>) -> Result<Membership, InquiryError> {
        let outcome = self.start_inquiry(host, evict, Duration::from_secs(10)).expect("the host runs a process");
        while outcome.get().is_none() {
            self.run(TICK).unwrap();
        }
        outcome.get().unwrap().clone()
    }

    fn list(&mut self, host: Host) -> Vec<MemberInfo> {
        self.inquire(host, None).unwrap().members
    }

    fn evict(&mut self, from: Host, target: Host) -> Result<(), InquiryError> {
        self.inquire(from, Some(target)).map(drop)
    }

    /// Waits until the process on `host` has read of its eviction and ended, and the `others` are in one view.
    fn await_eviction(&mut self, host: Host, others: &[Host]) -> Outcome {
        self.until("the evicted process ends", |world| world.processes[host].is_none())?;
        assert_eq!(self.seen(host).left.as_ref().unwrap().reason, Some(Reason::Evicted));
        self.await_view(others)
    }
}

fn pick<T>(members: &[MemberInfo], field: impl Fn(&MemberInfo) -> T) -> Vec<T> {
    members.iter().map(field).collect()
}

#[test]
fn a_hung_application_under_light_traffic_is_shown_and_evicted() -> Outcome {
    let mut world = World::group_with(3, 3, |setup| setup.options.stateful = true)?;
    world.stall(0, 10 * TIMEOUT);
    world.say(1, Total)?;
    world.keeps_its_views(3 * TIMEOUT)?;
    let members = world.list(2);
    assert_eq!(pick(&members, |info| info.member.to_string()), ["n000", "n001", "n002"]);
    assert_eq!(pick(&members, |info| info.stuck_for >= 2 * TIMEOUT), [true, false, false]);
    assert_eq!(pick(&members, |info| info.unread_bytes > 0), [true, false, false]);
    assert_eq!(pick(&members, |info| info.holds_token), [true, false, false]);
    assert!(members.iter().all(|info| info.has_state && info.reachable && info.version.is_some()));

    assert_eq!(world.evict(2, 0), Ok(()));
    world.await_eviction(0, &[1, 2])?;
    assert_eq!(world.seen(0).exclusions, [Reason::Evicted; 2]);
    world.spared(&[1, 2])?;
    // A restart is a new process, which may join.
    world.admit([0])?;
    world.conclude()
}

#[test]
fn any_member_is_evicted_amid_traffic_and_loss() -> Outcome {
    for (target, loss) in (0..4).flat_map(|target| [(target, 0.0), (target, 0.2)]) {
        let mut world = World::group_with(4, 4, |setup| setup.behaviour.gap = Some(4 * TICK))?;
        world.network().noise.loss = loss;
        assert_eq!(world.evict((target + 1) % 4, target), Ok(()));
        let others: Vec<_> = (0..4).filter(|&host| host != target).collect();
        world.await_eviction(target, &others)?;
        world.spared(&others)?;
        world.conclude()?;
    }
    Ok(())
}

#[test]
fn a_stopped_process_is_evicted_before_its_time_out_and_is_told_many_views_later() -> Outcome {
    let mut world = World::of(4, 3, |setup| setup.settings.failure_timeout = Duration::from_secs(3));
    world.admit(0..3)?;
    world.pause(0, Duration::from_secs(3600));
    // It must find nothing in its socket when it wakes.
    world.cut(1, 0);
    world.cut(2, 0);
    let start = world.now();
    assert_eq!(pick(&world.list(1), |info| info.version.is_some()), [false, true, true]);
    assert_eq!(world.evict(1, 0), Ok(()));
    assert!(world.now() - start < Duration::from_secs(2));
    for _ in 0..3 {
        world.cut(3, 0);
        world.start(3);
        world.await_view(&[1, 2, 3])?;
        world.leave(3);
        world.until("the leaver is gone", |world| world.processes[3].is_none())?;
    }
    world.network().heal();
    world.machines[0].paused_until = Time(0);
    world.with(0, |_| {});
    world.await_eviction(0, &[1, 2])?;
    world.conclude()
}

#[test]
fn a_member_that_departs_unaware_of_its_eviction_is_told_when_it_asks_to_join() -> Outcome {
    let mut world = World::of(4, 3, |setup| (setup.options.stateful, setup.behaviour.mute) = (true, 1.0));
    world.admit(0..3)?;
    world.start(3);
    world.until("the joiner has a view", |world| world.seen(3).view.is_some())?;
    assert_eq!(pick(&world.list(0), |info| (info.has_state, info.syncing))[2..], [(true, false), (false, true)]);
    // Cut off from its donor, the joiner gives up by itself.
    for host in 0..3 {
        world.cut(host, 3);
    }
    assert_eq!(world.evict(0, 3), Ok(()));
    world.until("the joiner gives up", |world| !world.seen(3).exclusions.is_empty())?;
    assert_eq!(world.seen(3).exclusions, [Reason::DonorLost]);
    world.network().heal();
    world.await_eviction(3, &[0, 1, 2])?;
    assert_eq!(world.view(0).number(), 3);
    world.conclude()
}

#[test]
fn no_eviction_goes_below_the_floor() -> Outcome {
    let mut world = World::group(3)?;
    assert_eq!(world.evict(0, 2), Ok(()));
    world.await_eviction(2, &[0, 1])?;
    assert!(matches!(world.evict(0, 2), Err(InquiryError::NoSuchMember { .. })));
    assert_eq!(world.evict(0, 1), Err(InquiryError::BelowFloor));
    world.keeps_its_views(2 * TIMEOUT)?;
    world.conclude()
}

#[test]
fn the_older_of_two_is_evicted_only_if_its_engine_runs() -> Outcome {
    let mut world = World::of(2, 2, |setup| setup.settings.failure_timeout = Duration::from_secs(3));
    world.admit(0..2)?;
    world.pause(0, Duration::from_secs(1));
    assert_eq!(world.evict(1, 0), Err(InquiryError::NeededForQuorum));
    world.keeps_its_views(Duration::from_secs(1))?;
    assert_eq!(world.evict(1, 0), Ok(()));
    world.await_eviction(0, &[1])?;
    world.conclude()
}

#[test]
fn a_blocked_group_is_listed_and_evicts_nobody() -> Outcome {
    let mut world = World::group(3)?;
    world.pause(0, Duration::from_secs(3));
    world.pause(1, Duration::from_secs(3));
    world.until("it is blocked", |world| world.seen(2).blocked)?;
    let membership = world.inquire(2, None).unwrap();
    assert!(!membership.has_quorum);
    assert_eq!(pick(&membership.members, |info| info.reachable), [false, false, true]);
    assert_eq!(world.evict(2, 0), Err(InquiryError::NoQuorum));
    world.run(Duration::from_secs(3))?;
    world.conclude()
}

#[test]
fn a_recorded_eviction_removes_no_later_life() -> Outcome {
    let mut world = World::of(3, 3, |setup| (setup.settings.multicast, setup.seeds) = (None, vec![address(0, 1)]));
    world.admit(0..3)?;
    let is_request = |message: Control| matches!(message, Control::Inquiry(_) | Control::Evict(_));
    let tape = world.tap(false, move |_, _, datagram| datagram.control().is_some_and(is_request));
    assert_eq!(world.evict(1, 2), Ok(()));
    world.await_eviction(2, &[0, 1])?;
    world.admit([2])?;
    let recording = tape.take();
    assert!(!recording.is_empty());
    world.replay(&recording);
    world.keeps_its_views(2 * TIMEOUT)?;
    world.conclude()
}
