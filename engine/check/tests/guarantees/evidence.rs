//! Partial and senseless input, and the wording of the verdict.

use vcast_check::Guarantee::{self, *};
use vcast_check::{Options, Record, check, number_messages};

use crate::script::{breaks, judge, legal, member, run};

#[test]
fn where_no_history_shows_the_start_members_must_still_agree_on_it() {
    legal(&["7:cab Fc40 Fc41", "7:cab Fc40"]);
    breaks(&[Fifo], &["7:cab Fc40 Fc41", "7:cab Fc41"]);
    legal(&["1:ca Fc1", "5:cb Fc9"]);
    legal(&["mute 1:a >F1 2:ab >F2", "2:ab Fa2"]);
}

#[test]
fn at_a_quiet_end_the_last_view_has_one_order() {
    let options = Options { quiet_end: true, ..Options::default() };
    judge(&run(&["1:ab Ta1", "1:ab Ta1 Tb1"]), &options, &[]);
    judge(&run(&["1:ab Ta1", "1:ab Tb1 Ta1"]), &options, &[Total]);
    judge(&run(&["1:ab Ta1 blocked", "1:ab Tb1 Ta1"]), &options, &[]);
    judge(&run(&["1:abc Ta1", "1:abc Tb1", "1:abc Tb1 2:bc"]), &options, &[]);
}

#[track_caller]
fn unnumbered(expected: &[Guarantee], scripts: &[&str]) {
    let mut histories = run(scripts);
    for record in histories.iter_mut().flat_map(|history| &mut history.records) {
        if let Record::Delivered { id, .. } = record {
            id.seq = 0;
        }
    }
    number_messages(&mut histories);
    judge(&histories, &Options::default(), expected);
}

#[test]
fn messages_without_numbers_are_known_by_their_place() {
    unnumbered(&[], &["1:ac Ta1 Tc1 2:ab Ta2 Ta3", "2:ab Ta2", "1:ac Ta1 Tc1 Tc2"]);
    unnumbered(&[Integrity], &["1:ab Fa1 Fa2 Fa3", "1:ab Fa1 Fa3"]);
    unnumbered(&[Integrity], &["1:ab Fa1 Fa2", "1:ab Fa1 Fa1"]);
    unnumbered(&[Total], &["1:ab Ta1 Tb1 2:ab", "1:ab Tb1 Ta1 2:ab"]);
    unnumbered(&[VirtualSynchrony], &["1:ab Ta1 2:ab", "1:ab 2:ab"]);
}

#[test]
fn a_violation_is_one_sentence_with_names_as_plain_text() {
    let names = [(member(b'a'), "al\x1bice".into())].into();
    let violations = check(&run(&["1:ab Fb2 Fb4"]), &Options { names, ..Options::default() });
    assert_eq!(
        violations.iter().map(ToString::to_string).collect::<Vec<_>>(),
        ["Fifo: al\\u{1b}ice delivered message 2 of member 1 in view 1 of lineage 1, \
          when message 1 was due."]
    );
}

#[test]
fn senseless_histories_get_a_repeatable_verdict() {
    let words: Vec<_> = "0:a 1: 1:ab 1:abc 2:ab 2:cb 2':ab 3:a 3':abc 4294967295:ab >C1 >S2 Fa0 Ca1 \
        Sa2 Tb1 Sc1 Tb18446744073709551615 stable=18446744073709551615 snapshot=b awaits state \
        blocked left excluded=1 complete mute running"
        .split_whitespace()
        .collect();
    let mut seed = 1u64;
    let mut word = || {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
        words[(seed >> 33) as usize % words.len()]
    };
    let options = Options { settled: true, quiet_end: true, ..Options::default() };
    for round in 0..10_000 {
        let scripts = [(); 3].map(|()| (0..round % 9).map(|_| word()).collect::<Vec<_>>().join(" "));
        let histories = run(&scripts.each_ref().map(String::as_str));
        assert_eq!(check(&histories, &options), check(&histories, &options), "{scripts:?}");
    }
}
