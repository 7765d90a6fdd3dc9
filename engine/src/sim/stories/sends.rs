//! A message that was accepted goes out, whatever its sender does next, or its sender is told.

use super::*;
use crate::protocol::app::Life;
use crate::protocol::settings::TICKS_TO_LEAVE;

const LEAVE_TIMEOUT: Duration = TICK.saturating_mul(TICKS_TO_LEAVE);

impl World {
    /// Has the application on `host` claim room now, and commit after `span`.
    fn write_slowly(&mut self, host: Host, span: Duration) {
        let until = self.now() + span;
        let process = self.processes[host].as_mut().expect("the sender is running");
        process.application.claim_until(until, Order::Total, &mut self.workload.recorder);
        self.with(host, |_| {});
    }

    /// Has `host` leave, and returns why that was not graceful, if it was not.
    pub(super) fn close(&mut self, host: Host) -> Result<Option<Reason>, String> {
        self.leave(host);
        self.until("the leaver is gone", |world| world.processes[host].is_none())?;
        Ok(self.seen(host).left.as_ref().expect("it was told that it left").reason)
    }

    /// Has `host` leave, and fails unless that is graceful and the others have been handed a message of it.
    fn close_and_be_heard(&mut self, host: Host) -> Outcome {
        let reason = self.close(host)?;
        let heard = self.running().all(|(_, application)| application.seen.latest.len() == 1);
        (heard && reason.is_none()).then_some(()).ok_or(format!("Unheard: it left with {reason:?}"))
    }
}

#[test]
fn a_process_that_joins_sends_and_closes_at_once_is_heard() {
    needs(Rule::LeaveAwaitsSends, "Unheard", || {
        let mut world = World::group_with(2, 3, |_| {})?;
        world.start(2);
        world.write_slowly(2, Duration::ZERO);
        world.run(Duration::ZERO)?;
        assert!(world.seen(2).view.is_none());
        world.close_and_be_heard(2)?;
        world.conclude()
    });
}

#[test]
fn a_close_gives_up_on_a_group_that_does_not_form_and_says_why() -> Outcome {
    let mut world = World::of(1, 2, |_| {});
    world.start(0);
    world.say(0, Order::Total)?;
    let start = world.now();
    assert_eq!(world.close(0)?, Some(Reason::NotJoined));
    assert!(world.now() - start < LEAVE_TIMEOUT + TIMEOUT);
    world.workload.recorder.judge(false)
}

#[test]
fn a_leave_waits_for_an_open_claim() {
    needs(Rule::LeaveAwaitsSends, "Unheard", || {
        let mut world = World::group(3)?;
        world.write_slowly(2, TIMEOUT);
        world.close_and_be_heard(2)?;
        world.conclude()
    });
}

#[test]
fn a_leave_that_outwaits_a_claim_says_so_and_delivers_the_rest() -> Outcome {
    let mut world = World::group(3)?;
    world.say(2, Order::Total)?;
    world.write_slowly(2, 2 * LEAVE_TIMEOUT);
    assert_eq!(world.close(2)?, Some(Reason::OpenClaim));
    assert_eq!(world.seen(2).left.as_ref().map(|left| left.last_stable.sequence), Some(1));
    world.conclude()
}

#[test]
fn a_claim_that_is_committed_late_but_before_the_flush_is_not_reported_lost() -> Outcome {
    let mut world = World::group(3)?;
    world.write_slowly(2, LEAVE_TIMEOUT + 4 * TICK);
    // The coordinator learns of the leave only after the commit.
    world.leave(2);
    world.run(LEAVE_TIMEOUT - TICK)?;
    world.mute(2);
    world.run(8 * TICK)?;
    world.network().heal();
    world.close_and_be_heard(2)?;
    world.conclude()
}

#[test]
fn a_claim_that_is_open_through_a_view_change_goes_out_in_the_next_view() -> Outcome {
    let mut world = World::group(3)?;
    world.write_slowly(1, TIMEOUT);
    world.force_a_flush(2)?;
    assert_eq!(world.handed(0, 1), 0);
    world.run(TIMEOUT)?;
    assert_eq!(world.handed(0, 1), 1);
    world.conclude()
}

#[test]
fn a_sender_whose_huge_message_a_flush_took_up_can_send_again() {
    needs(Rule::FlushMakesRoom, "Hang", || {
        let mut world = World::group_with(3, 3, |setup| setup.settings.ring_size = 4 * Life::AHEAD)?;
        // Only the first window of the message leaves before the flush, which takes up the rest.
        world.intercept(|from, _, datagram| from == 1 && has_data(datagram));
        world.send(1, Order::Total, 2 * Life::AHEAD);
        world.run(TICK)?;
        world.leave(2);
        world.run(TICK)?;
        world.conclude()
    });
}
