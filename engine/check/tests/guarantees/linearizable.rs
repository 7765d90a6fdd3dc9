//! The checker of clients' calls accepts what one order explains, and names each kind of anomaly.

use vcast_check::linearizable::Appended::{Done, NotDone, Unknown};
use vcast_check::linearizable::{Anomaly, Appended, Call, Operation, check_list};

fn append(session: u64, (start, end): (u64, u64), value: u64, outcome: Appended) -> Call {
    Call { session, start, end, operation: Operation::Append { value, outcome } }
}

fn read((start, end): (u64, u64), len: usize, last: Option<u64>) -> Call {
    Call { session: 9, start, end, operation: Operation::Read { len, last } }
}

#[test]
fn calls_that_overlap_may_take_effect_in_either_order() {
    let calls = [append(1, (0, 9), 10, Done(2)), append(2, (1, 8), 20, Done(1)), read((7, 12), 0, None)];
    assert_eq!(check_list(&calls, &[20, 10]), Ok(()));
}

#[test]
fn an_unknown_append_may_be_done_late_or_never() {
    let calls = [append(1, (0, 1), 10, Unknown), read((2, 3), 0, None)];
    assert_eq!((check_list(&calls, &[10]), check_list(&calls, &[])), (Ok(()), Ok(())));
}

#[test]
fn a_stale_read_is_caught() {
    let (write, stale) = (append(1, (0, 1), 10, Done(1)), read((2, 3), 0, None));
    assert_eq!(check_list(&[write, stale], &[10]), Err(Anomaly::Stale(stale, write)));
    let (slow_write, fresh) = (append(1, (0, 9), 10, Done(1)), read((0, 1), 1, Some(10)));
    assert_eq!(check_list(&[slow_write, fresh, stale], &[10]), Err(Anomaly::Stale(stale, fresh)));
}

#[test]
fn a_read_of_a_later_append_is_caught() {
    let (early, write) = (read((0, 1), 1, Some(10)), append(1, (2, 3), 10, Done(1)));
    assert_eq!(check_list(&[early, write], &[10]), Err(Anomaly::Stale(write, early)));
}

#[test]
fn a_doubled_or_invented_command_is_caught() {
    let calls = [append(1, (0, 1), 10, Done(1))];
    assert_eq!(check_list(&calls, &[10, 10]), Err(Anomaly::Doubled(10)));
    assert_eq!(check_list(&calls, &[10, 11]), Err(Anomaly::Invented(11)));
}

#[test]
fn a_false_outcome_is_caught() {
    let (done, not_done) = (append(1, (0, 1), 10, Done(2)), append(1, (0, 1), 10, NotDone));
    assert_eq!(check_list(&[done], &[]), Err(Anomaly::Lost(done)));
    assert_eq!(check_list(&[done], &[10]), Err(Anomaly::WrongAnswer(done)));
    assert_eq!(check_list(&[not_done], &[10]), Err(Anomaly::DoneAfterAll(not_done)));
    let misread = read((0, 1), 1, Some(11));
    assert_eq!(check_list(&[append(1, (0, 1), 10, Done(1)), misread], &[10]), Err(Anomaly::WrongAnswer(misread)));
}

#[test]
fn a_command_that_overtakes_another_of_its_session_is_caught() {
    let (first, second) = (append(1, (0, 5), 10, Unknown), append(1, (0, 5), 11, Done(1)));
    assert_eq!(check_list(&[first, second], &[11, 10]), Err(Anomaly::OutOfOrder(second)));
    assert_eq!(check_list(&[first, second], &[11]), Err(Anomaly::OutOfOrder(second)));
}
