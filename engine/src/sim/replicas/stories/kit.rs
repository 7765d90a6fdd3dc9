//! The test kit reports the faults of a machine.

use std::collections::HashSet;
use std::io::{self, Read, Write};

use vcast_journal::record::decode;

use super::*;

/// Keeps the commands. Each `FLAW` is a mistake that a user might make.
#[derive(Default)]
struct Flawed<const FLAW: u8> {
    words: HashSet<Vec<u8>>,
    count: u8,
}

const NONE: u8 = 0;
const HASH_ORDER: u8 = 1;
const UNSAVED_COUNT: u8 = 2;
const UNSAVED_WORDS: u8 = 3;
const PANIC: u8 = 4;
const TWO_REPLIES: u8 = 5;

impl<const FLAW: u8> Machine for Flawed<FLAW> {
    fn apply(&mut self, cx: &mut Context, input: Input<'_>) {
        let Input::Command { bytes, .. } = input else { return };
        self.words.insert(bytes.to_vec());
        self.count += 1;
        match FLAW {
            HASH_ORDER => cx.reply(self.words.iter().next().unwrap()),
            PANIC if self.count == 3 => panic!("three"),
            TWO_REPLIES => (0..2).for_each(|_| cx.reply(b"ok")),
            _ => cx.reply(&[self.count]),
        }
    }

    /// The order of the answer is a matter of chance, which does no harm.
    fn query(&self, _: &[u8], reply: &mut Vec<u8>) {
        reply.extend(self.words.iter().flatten());
    }

    fn save(&self, to: &mut dyn Write) -> io::Result<()> {
        let words: Vec<_> = self.words.iter().filter(|_| FLAW != UNSAVED_WORDS).collect();
        to.write_all(&encode(&(words, if FLAW == UNSAVED_COUNT { 0 } else { self.count })))
    }

    fn load(from: &mut dyn Read) -> io::Result<Self> {
        let mut bytes = Vec::new();
        from.read_to_end(&mut bytes)?;
        let (words, count): (Vec<_>, _) = decode(&bytes).ok_or(io::ErrorKind::InvalidData)?;
        Ok(Self { words: words.into_iter().collect(), count })
    }
}

fn try_out<const FLAW: u8>() -> Result<(), Failure> {
    let mut cluster = Cluster::new(3, 1, Flawed::<FLAW>::default);
    let client = cluster.client();
    for word in 0..20 {
        cluster.call(client, &[word])?;
        cluster.query(client, &[])?;
    }
    Ok(())
}

#[test]
fn a_sound_machine_passes() {
    try_out::<NONE>().unwrap();
}

#[test]
fn a_machine_that_depends_on_the_order_of_a_hash_set_is_reported() {
    assert!(matches!(try_out::<HASH_ORDER>(), Err(Failure::NotDeterministic { .. })));
}

#[test]
fn state_that_a_snapshot_leaves_out_is_reported_even_if_only_a_query_shows_it() {
    assert!(matches!(try_out::<UNSAVED_COUNT>(), Err(Failure::BadSnapshot { .. })));
    assert!(matches!(try_out::<UNSAVED_WORDS>(), Err(Failure::BadSnapshot { .. })));
}

#[test]
fn a_panic_and_a_second_reply_are_reported() {
    assert!(matches!(try_out::<PANIC>(), Err(Failure::Halted(Halt::Panicked { message, .. })) if message == "three"));
    assert!(matches!(try_out::<TWO_REPLIES>(), Err(Failure::Misuse(_))));
}

#[test]
fn a_call_without_a_majority_times_out_and_is_done_later() -> Outcome {
    let (mut cluster, client, _) = ledger(plan())?;
    cluster.kill(0);
    cluster.kill(1);
    let pending = cluster.send(client, &append(2));
    assert!(matches!(cluster.wait(pending), Err(Failure::TimedOut(_))));
    cluster.start(0);
    cluster.wait(pending)?;
    cluster.judge()
}
