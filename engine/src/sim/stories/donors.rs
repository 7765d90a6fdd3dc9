//! Donors that give up, write nothing or block, joiners that read slowly or not at all, and dropped events.

use super::*;
use crate::Order::Total;
use crate::Warning;

const JOINER: Host = 3;
/// The member that a joiner is given first.
const DONOR: Host = 1;

impl World {
    /// Three members with a state of many rings, and a fourth host for a joiner.
    fn replicas(adjust: impl Fn(&mut Setup)) -> Result<Self, String> {
        Self::group_with(3, 4, |setup| {
            (setup.options.stateful, setup.behaviour.state_len) = (true, 64 * setup.settings.ring_size);
            adjust(setup);
        })
    }

    fn was_warned(&self, host: Host, test: impl Fn(&Warning) -> bool) -> bool {
        self.seen(host).warnings.iter().any(test)
    }

    /// Starts a joiner that takes far longer than `slow_timeout` over its state, while the oldest member sends
    /// several rings. Returns how many of those messages the third member had while the state was on its way.
    fn admit_slow_joiner(&mut self) -> Result<u64, String> {
        self.setups[JOINER].behaviour.reading = TICK / 2;
        self.start(JOINER);
        self.until("the joiner is admitted", |world| world.seen(JOINER).views == 1)?;
        self.send_many(0, Total, 20, 1000);
        self.run(4 * TIMEOUT)?;
        assert!(!self.agree(&[0, 1, 2, JOINER]), "the state is still on its way");
        let handed = self.handed(2, 0);
        self.await_view(&[0, 1, 2, JOINER])?;
        Ok(handed)
    }
}

#[test]
fn a_joiner_whose_donor_always_gives_up_gets_its_state_from_the_next() {
    needs(Rule::DonorsRotate, "Hang", || {
        let mut world = World::replicas(|_| {})?;
        world.with(DONOR, |process| process.application.behaviour.abort = 1.0);
        world.admit([JOINER])?;
        assert_eq!(world.seen(JOINER).exclusions, [Reason::DonorLost]);
        let names_it =
            |warning: &Warning| matches!(warning, Warning::DonorGaveUp { donor, .. } if donor.name() == "n001");
        assert!(world.was_warned(JOINER, names_it));
        world.conclude()
    });
}

#[test]
fn a_donor_is_not_blamed_for_state_that_waits_for_its_repair() -> Outcome {
    let mut world = World::replicas(|_| {})?;
    world.intercept(|from, to, datagram| (from, to) == (DONOR, JOINER) && has_data(datagram));
    world.start(JOINER);
    world.run(world.setups[JOINER].settings.slow_timeout * 2)?;
    assert!(!world.was_warned(JOINER, |warning| matches!(warning, Warning::SlowDonor { .. })));
    assert_eq!(world.seen(JOINER).exclusions, []);
    world.network().filter = None;
    world.await_view(&[0, 1, 2, JOINER])?;
    world.conclude()
}

#[test]
fn a_joiner_that_no_donor_serves_asks_ever_less_often() -> Outcome {
    let mut world = World::replicas(|setup| setup.behaviour.abort = 1.0)?;
    world.start(JOINER);
    world.run(40 * TIMEOUT)?;
    // The waits are 0, 0, 8, 16, 32, 64, 128 and then 256 ticks.
    let attempts = world.seen(JOINER).exclusions.len();
    assert!((8..=10).contains(&attempts), "{attempts} attempts");
    world.conclude()
}

#[test]
fn a_mute_donor_is_named_and_replaced() {
    needs(Rule::SilentDonorTimesOut, "Hang", || {
        let mut world = World::replicas(|_| {})?;
        world.with(DONOR, |process| process.application.behaviour.mute = 1.0);
        world.start(JOINER);
        let names_it =
            |warning: &Warning| matches!(warning, Warning::SlowDonor { donor, .. } if donor.name() == "n001");
        world.until("both are warned", |world| [DONOR, JOINER].iter().all(|&host| world.was_warned(host, names_it)))?;
        assert_eq!(world.seen(JOINER).exclusions, []);
        world.admit([])?;
        assert_eq!(world.seen(JOINER).exclusions, [Reason::DonorLost]);
        world.spared(&[0, 1, 2])?;
        world.conclude()
    });
}

#[test]
fn a_joiner_is_not_blamed_for_the_senders_that_its_mute_donor_holds_up() -> Outcome {
    let mut world = World::replicas(|setup| setup.settings.backlog = 1 << 10)?;
    world.with(DONOR, |process| process.application.behaviour.mute = 1.0);
    world.start(JOINER);
    world.until("the joiner is admitted", |world| world.seen(JOINER).views == 1)?;
    world.send_many(0, Total, 20, 1000);
    world.admit([])?;
    assert!(!world.was_warned(0, |warning| matches!(warning, Warning::SlowMember(_))));
    world.conclude()
}

#[test]
fn donors_that_all_take_longer_than_the_time_out_to_start_are_given_longer() -> Outcome {
    let mut world = World::group_with(1, 2, |setup| setup.options.stateful = true)?;
    let (snapshot, mut attempts) = (world.setups[0].settings.slow_timeout * 3, 0);
    world.start(1);
    world.stall(0, snapshot);
    world.until("the joiner has its state", |world| {
        if world.seen(1).exclusions.len() > attempts {
            attempts += 1;
            world.stall(0, snapshot);
        }
        world.agree(&[0, 1])
    })?;
    assert_eq!(attempts, 2);
    world.conclude()
}

#[test]
fn a_blocking_donor_buffers_for_a_slow_joiner_so_that_the_group_runs_on() -> Outcome {
    let mut world = World::replicas(|setup| setup.behaviour.blocks = true)?;
    assert_eq!(world.admit_slow_joiner()?, 20);
    world.spared(&[0, 1, 2, JOINER])?;
    world.conclude()
}

#[test]
fn a_blocking_donor_that_cannot_buffer_is_not_blamed_for_its_slow_joiner() {
    needs(Rule::WritingIsProgress, "Slow", || {
        let mut world = World::replicas(|setup| (setup.behaviour.blocks, setup.settings.backlog) = (true, 1 << 10))?;
        assert!(world.admit_slow_joiner()? < 20);
        world.spared(&[0, 1, 2, JOINER])?;
        world.conclude()
    });
}

#[test]
fn a_joiner_that_reads_no_state_is_excluded_and_frees_its_donor() -> Outcome {
    let mut world = World::replicas(|setup| setup.behaviour.blocks = true)?;
    world.start(JOINER);
    world.stall(JOINER, 10 * TIMEOUT);
    world.run(4 * TIMEOUT)?;
    assert!(world.agree(&[0, 1, 2]) && world.seen(DONOR).views == 3);
    world.settle()?;
    assert_eq!(world.seen(JOINER).exclusions, [Reason::Slow]);
    world.conclude()
}

#[test]
fn a_stuck_reader_is_judged_by_the_time_out_of_the_sender_that_waits() -> Outcome {
    let mut world = World::of(3, 3, |_| {});
    world.setups[2].settings.slow_timeout *= 1000;
    world.admit(0..3)?;
    world.stall(2, 10 * TIMEOUT);
    world.send_many(1, Total, 10, 1000);
    world.run(3 * TIMEOUT)?;
    assert!(world.agree(&[0, 1]) && world.handed(0, 1) == 10);
    world.conclude()
}

#[test]
fn a_donor_whose_events_are_dropped_leaves() {
    needs(Rule::UnreadMemberLeaves, "Hang", || {
        let mut world = World::replicas(|_| {})?;
        world.drop_events(DONOR);
        world.start(JOINER);
        world.await_view(&[0, 2, JOINER])?;
        world.spared(&[0, 2, JOINER])?;
        world.conclude()
    });
}

#[test]
fn a_blocking_donor_that_is_cut_off_in_its_write_is_told_that_it_is_blocked() {
    needs(Rule::BlockedDonorStops, "Hang", || {
        let mut world = World::replicas(|setup| setup.behaviour.blocks = true)?;
        world.setups[JOINER].behaviour.reading = TICK / 2;
        world.start(JOINER);
        world.until("the joiner is admitted", |world| world.seen(JOINER).views == 1)?;
        world.network().partition(&[DONOR]);
        world.until("the donor is told", |world| world.seen(DONOR).blocked)?;
        world.conclude()
    });
}
