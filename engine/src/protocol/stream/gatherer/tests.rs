use proptest::collection::vec;
use proptest::prelude::*;
use vcast_wire::chunk::{Chunk, Chunks};
use vcast_wire::header::HEADER_LEN;
use vcast_wire::ids::ViewId;
use vcast_wire::sealer::Sealer;

use super::*;

const MEMBERS: usize = 9;

/// The chunks that `write` makes, in one large datagram.
fn body_of(write: impl FnOnce(&mut Burst<'_>)) -> Vec<u8> {
    let (mut buffer, mut sealer) = (vec![0; 8192], Sealer::new(None, [1; 16]));
    let trailer = sealer.trailer_len();
    let mut burst = Burst::new(&mut buffer, &mut sealer, 0, ViewId::default(), 8192);
    write(&mut burst);
    let len = burst.finish();
    buffer.get(HEADER_LEN..len.saturating_sub(trailer)).unwrap_or_default().to_vec()
}

/// Raises what a listener knows, by log and member, by the chunks that `write` makes.
fn listen(known: &mut [[Progress; MEMBERS]], write: impl FnOnce(&mut Burst<'_>)) {
    for chunk in Chunks(&body_of(write)) {
        let Ok(Chunk::Gathered { members, acks }) = chunk else { panic!("{chunk:?}") };
        for ack in acks {
            let progress = Progress { received: Position(ack.received.get()), freed: Position(ack.freed.get()) };
            for member in members.iter() {
                let known = &mut known[usize::from(ack.log)][member.index()];
                *known = known.most(progress);
            }
        }
    }
}

proptest! {
    #[test]
    fn announcements_never_overstate_a_member_and_in_the_end_reach_the_least(
        steps in vec((0..3usize, vec(0..MEMBERS, 0..20), 1..40u64, 0..900u64), 1..30),
    ) {
        let mut gatherer = Gatherer::new(MEMBERS, Rank(0), Duration::from_micros(225), 64);
        let mut truth = [[Progress::default(); MEMBERS]; MEMBERS + 1];
        let (mut known, mut now, mut end) = (truth, Time(0), 0);
        let logs = [0, 4, MEMBERS];
        let receivers = |log: usize| (0..MEMBERS).filter(move |&member| member != log % MEMBERS);
        for (log, members, bytes, microseconds) in steps {
            let log = logs[log];
            (end, now) = (end + bytes, now + Duration::from_micros(microseconds));
            for member in members {
                let progress = Progress { received: Position(end), freed: Position(end / 2) };
                truth[log][member] = progress;
                gatherer.note(now, Rank(member as u8), &[Ack::new(Rank(log as u8), progress.received, progress.freed)]);
            }
            gatherer.advance(now);
            listen(&mut known, |burst| gatherer.repeat(burst, |_| true));
            if gatherer.is_due(now) {
                listen(&mut known, |burst| gatherer.announce(burst, |_| false));
            }
            for log in logs {
                for member in receivers(log) {
                    prop_assert!(known[log][member].most(truth[log][member]) == truth[log][member]);
                }
            }
        }
        while gatherer.deadline() != Time::NEVER {
            gatherer.advance(gatherer.deadline());
            listen(&mut known, |burst| gatherer.announce(burst, |_| false));
        }
        for log in logs {
            let least = |row: &[Progress; MEMBERS]| receivers(log).map(|member| row[member]).reduce(Progress::least);
            prop_assert!(least(&known[log]) == least(&truth[log]));
        }
    }
}
