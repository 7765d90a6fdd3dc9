//! A peer sends what no sound member would.

use zerocopy::IntoBytes;

use super::*;
use vcast_wire::control::Control;
use vcast_wire::frame::Entry;
use vcast_wire::header::HEADER_LEN;
use vcast_wire::ids::{Position, Rank};
use vcast_wire::sealer::checksum;

/// Where a member's log ends after a stamp and one message of 8 bytes.
const END: Position = Position(20);
const INSIDE: Position = Position(17);

fn without_checksum(datagram: &Datagram) -> &[u8] {
    &datagram.bytes[..datagram.bytes.len() - checksum(&[]).len()]
}

/// A copy of `datagram` with `new` in place of the last `old`, and the checksum to match.
pub(super) fn falsify(datagram: &Datagram, old: &[u8], new: &[u8]) -> Option<Datagram> {
    let mut bytes = without_checksum(datagram).to_vec();
    let start = bytes.windows(old.len()).rposition(|window| window == old)?;
    bytes.splice(start..start + old.len(), new.iter().copied());
    bytes.extend(checksum(&bytes));
    Some(Datagram { bytes: bytes.into(), ..datagram.clone() })
}

impl World {
    /// Gives member 1 the first datagram on `tape` that `change` makes name the middle of one of its frames. It must
    /// end that life, and start a sound one. Were it to go on from there, it would find no frame in its log ever again,
    /// and its leave would install views without end.
    fn mislead(mut self, tape: &Tape, change: impl Fn(&Datagram) -> Option<Datagram>) -> Outcome {
        let changed = tape.borrow().iter().find_map(|(_, _, datagram)| change(datagram));
        self.replay(&[(0, 1, changed.expect("the datagram was captured"))]);
        self.stall(1, 2 * TICK);
        self.run(TICK)?;
        if self.processes[1].as_ref().is_some_and(|process| process.application.member.view.is_some()) {
            return Err("Misled: the member goes on from the middle of a frame".into());
        }
        self.run(2 * TICK)?;
        assert_eq!(self.seen(1).exclusions, [Reason::Inconsistent]);
        self.settle()?;
        assert_eq!(self.close(1)?, None);
        assert!(self.seen(1).views <= 3, "{} views", self.seen(1).views);
        self.conclude()
    }
}

#[test]
fn an_order_entry_that_ends_inside_a_frame_ends_its_senders_life() {
    needs(Rule::OwnFramesStayWhole, "Misled", || {
        let mut world = World::group(3)?;
        let tape = world.intercept(|from, to, datagram| (from, to) == (0, 1) && has_data(datagram));
        world.say(1, Order::Total)?;
        let [right, wrong] = [END, INSIDE].map(|to| Entry::new(Rank(1), to));
        world.mislead(&tape, |datagram| falsify(datagram, right.as_bytes(), wrong.as_bytes()))
    });
}

#[test]
fn a_cut_that_ends_inside_a_frame_ends_its_senders_life() {
    needs(Rule::OwnFramesStayWhole, "Spin", || {
        let mut world = World::group(4)?;
        world.say(1, Order::Fifo)?;
        let tape = world.intercept(|_, to, datagram| to == 1 && matches!(datagram.control(), Some(Control::Commit(_))));
        world.leave(3);
        world.run(TICK)?;
        world.mislead(&tape, |datagram| {
            let Control::Commit(right) = datagram.control()? else { return None };
            let mut wrong = (*right).clone();
            assert_eq!(wrong.cut[1], END);
            (wrong.cut[1], wrong.members[1].start) = (INSIDE, INSIDE);
            falsify(datagram, &Control::Commit(right).encode(), &Control::Commit(wrong.into()).encode())
        })
    });
}

#[test]
fn what_follows_a_decision_in_its_datagram_does_not_count_in_the_next_view() -> Outcome {
    let is_commit = |datagram: &Datagram| matches!(datagram.control(), Some(Control::Commit(_)));
    let is_status = |datagram: &Datagram| datagram.has(|chunk| matches!(chunk, Chunk::Status(_)));
    let mut world = World::group(4)?;
    let tape = world
        .intercept(move |from, to, datagram| to == 1 && (is_commit(datagram) || (from == 3 && is_status(datagram))));
    world.leave(3);
    world.run(TICK)?;
    let [commit, status] = [is_commit, is_status].map(|test| {
        tape.borrow().iter().map(|(_, _, datagram)| datagram.clone()).find(test).expect("the datagram was captured")
    });
    // The next view has no member of the sender's rank.
    let [decision, rest] = [&commit, &status].map(|datagram| &without_checksum(datagram)[HEADER_LEN..]);
    let both = falsify(&status, rest, &[decision, rest].concat()).expect("a datagram has its own body");
    assert_eq!(world.view(1).members().len(), 4);
    world.replay(&[(3, 1, both)]);
    world.run(TICK)?;
    assert!(world.agree(&[0, 1, 2]));
    world.conclude()
}
