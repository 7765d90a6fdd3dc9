//! Views, state transfer and liveness.

use vcast_check::Guarantee::{self, *};
use vcast_check::{Options, Record};

use crate::script::{breaks, judge, legal, member, run};

#[test]
fn members_agree_on_each_list() {
    breaks(&[Views], &["1:ab", "1:ba"]);
    breaks(&[Views], &["1:ab 2:a", "1:ab 2:b"]);
    breaks(&[Views], &["1:b"]);
    breaks(&[Views], &["1:aa"]);
    legal(&["1:a", "1':b"]);
}

#[test]
fn views_form_one_sequence() {
    breaks(&[Views], &["1:a 3:a"]);
    breaks(&[Views], &["1:a 1:a"]);
    breaks(&[Views], &["1:ab 2:ab", "2:ab"]);
    breaks(&[Views], &["1:a 2:ab", "1':b 2:ab"]);
    breaks(&[Views], &["1:ab 2:a 3:ab"]);
    breaks(&[Views], &["1:a 2:ba"]);
    breaks(&[Views], &["1:a excluded=0 2:a"]);
    breaks(&[Views], &["1:ab excluded=0 Fb1"]);
    legal(&["1:abc 2:abc blocked 3':ade", "1:abc 2:abc 3:bc"]);
}

#[test]
fn a_view_names_who_joined_and_who_left() {
    for (joined, left, expected) in [("dc", "b", &[][..]), ("c", "b", &[Views]), ("cd", "", &[Views])] {
        let mut histories = run(&["1:ab 2:acd"]);
        let Record::View(view) = &mut histories[0].records[1] else { panic!("not a view") };
        view.joined = Some(joined.bytes().map(member).collect());
        view.left = Some(left.bytes().map(member).collect());
        judge(&histories, &Options::default(), expected);
    }
}

#[test]
fn a_snapshot_is_taken_exactly_at_the_admitting_view() {
    legal(&["1:a Fa1 2:ab snapshot=b Fa2", "2:ab awaits state Fa2"]);
    breaks(&[State], &["1:a 2:ab Fa1 snapshot=b"]);
    breaks(&[State], &["1:a 2:ab 3:ab snapshot=b"]);
    breaks(&[State], &["1:a snapshot=b"]);
}

#[test]
fn a_joiner_gets_that_snapshot_once_before_any_message() {
    let donor = "complete 1:a 2:ab snapshot=b >F1 Fa1";
    breaks(&[State], &[donor, "2:ab Fa1 state"]);
    breaks(&[State], &[donor, "2:ab awaits Fa1"]);
    breaks(&[State], &[donor, "2:ab state state"]);
    breaks(&[State], &[donor, "state 2:ab"]);
    breaks(&[State], &["complete 1:a 2:ab", "complete 2:ab state"]);
    legal(&["1:a 2:ab", "complete 2:ab state"]);

    let mut histories = run(&[donor, "2:ab"]);
    histories[1].records.push(Record::State { digest: 9 });
    judge(&histories, &Options::default(), &[State]);
}

#[test]
fn a_joiner_whose_donor_fails_is_owed_nothing() {
    legal(&["1:ab 2:abc", "1:ab 2:abc Fb1 3:bc 4:b", "2:abc awaits 3:bc excluded=0"]);
}

#[track_caller]
fn settled(expected: &[Guarantee], scripts: &[&str]) {
    judge(&run(scripts), &Options { settled: true, ..Options::default() }, expected);
    legal(scripts);
}

#[test]
fn a_settled_run_ends_in_one_view_of_those_running() {
    settled(&[], &["running 1:abc 2:ab", "running 1:abc 2:ab", "running 1:abc excluded=0"]);
    settled(&[Liveness], &["running 1:ab", "1:ab"]);
    settled(&[Liveness], &["running 1:a", "running"]);
    settled(&[Liveness], &["running 1:ab 2:ab", "running 1:ab"]);
    settled(&[Liveness], &["running 1:ab 2:a", "running 1:ab blocked"]);
    settled(&[NoSilence], &["running 1:ab 2:a", "running 1:ab"]);
    settled(&[Liveness], &["running 1:a 2:ab", "running 2:ab awaits"]);
}

#[test]
fn a_settled_run_has_delivered_everything_in_one_order() {
    settled(&[], &["running 1:ab Fb1", "running mute 1:ab >F1"]);
    settled(&[Liveness], &["running 1:ab", "running mute 1:ab >F1"]);
    settled(&[Liveness], &["running 1:ab >F1 Fa1", "running 1:ab"]);
    settled(&[SelfDelivery], &["running 1:a >F1"]);
    settled(&[Total], &["running 1:ab Ta1 Tb1", "running 1:ab Tb1 Ta1"]);
}
