//! State transfers that go wrong at either end, and members whose events nobody reads.

use std::io::Write;
use std::thread;
use std::time::Duration;

use vcast::{Collect, Error, Event, Events, Founders, Listen, Order, Outcome, Reason, StateWriter, Warning};

use crate::support::*;

const SMALL: [(&str, &str); 1] = [("ring_size", "64 KiB")];

fn writer(events: &mut Events) -> StateWriter {
    until(events, |event| if let Event::StateRequest(writer) = event { Some(writer) } else { None })
}

fn warning(events: &mut Events, wanted: fn(&Warning) -> bool) -> Warning {
    until(events, |event| if let Event::Warning { warning, .. } = event { Some(warning).filter(wanted) } else { None })
}

/// Reads the rest of a state, and returns its length, or why it will never be whole.
fn state(events: &mut Events) -> Result<usize, Option<Reason>> {
    let mut len = 0;
    until(events, |event| match event {
        Event::State(piece) => {
            len += piece.bytes().len();
            piece.is_last().then_some(Ok(len))
        }
        Event::Excluded(departure) => Some(Err(departure.reason)),
        _ => None,
    })
}

fn pair(how: vcast::Join) -> [Member; 2] {
    let group = group_name();
    let mut members = ["a", "b"].map(|name| Member::new(builder(name, &[]).spawn(), &group, how));
    members.iter_mut().for_each(|member| drop(member.view()));
    members
}

#[test]
fn a_replica_that_drops_its_events_leaves() {
    let [mut a, mut b] = pair(Founders(2).with_state());
    drop(b.events);
    assert_eq!(names(a.view().left()), ["b"]);
    let error = b.group.send(Order::Total, b"unread").unwrap_err();
    assert!(matches!(error, Error::Closed) && error.to_string().contains("Events"), "{error}");
}

#[test]
fn a_plain_member_leaves_if_its_receiving_thread_panics() {
    let [mut a, b] = pair(Founders(2).into());
    let receiver = thread::spawn(move || {
        let _events = b.events;
        panic!("this application has a bug");
    });
    receiver.join().unwrap_err();
    assert_eq!(names(a.view().left()), ["b"]);
}

#[test]
fn panics_that_drop_whole_nodes_leave_the_last_of_three_blocked() {
    let group = group_name();
    let [mut a, b, c] = ["a", "b", "c"].map(|name| Member::new(builder(name, &[]).spawn(), &group, Founders(3)));
    a.view();
    for Member { group, mut events, node } in [b, c] {
        until(&mut events, |event| matches!(event, Event::View(_)).then_some(()));
        drop(events);
        let sender = thread::spawn(move || {
            let _handles = (group, node);
            panic!("this application has a bug");
        });
        sender.join().unwrap_err();
    }
    a.until(|event| match event {
        Event::View(view) if view.members().len() == 1 => panic!("one member goes on by itself"),
        event => matches!(event, Event::Blocked(_)).then_some(()),
    });
}

#[test]
fn a_plain_member_that_drops_its_events_on_purpose_goes_on_sending() {
    let [mut a, mut b] = pair(Founders(2).into());
    drop(b.events);
    // The join is a command like the drop, so the engine has seen the drop when it returns.
    b.node.join(&group_name(), Founders(1)).unwrap();
    b.group.send(Order::Safe, b"still here").unwrap();
    assert_eq!(a.message(), b"still here");
}

#[test]
fn a_node_without_events_refuses_the_parts_that_need_them() {
    let (node, _) = builder("a", &[]).spawn().unwrap();
    let errors = [
        node.join(&group_name(), Founders(1).with_state()).map(drop),
        node.serve(&group_name(), Founders(1)).map(drop),
        node.listen(&group_name(), Listen::Messages).map(drop),
    ];
    for error in errors {
        assert!(error.unwrap_err().to_string().contains("Events were dropped"));
    }
}

#[test]
fn the_jobs_of_a_worker_that_drops_its_events_are_taken_over() {
    let group = group_name();
    let [(a, mut events), (b, dropped)] = ["a", "b"].map(|name| builder(name, &[]).spawn().unwrap());
    let [service, _idle] = [&a, &b].map(|node| node.serve(&group, Founders(2)).unwrap());
    for _ in 0..4 {
        service.call(Order::Total, b"job", Collect::Responsible, PATIENCE / 2).unwrap();
    }
    until(&mut events, |event| matches!(event, Event::Request(request) if !request.is_mine()).then_some(()));
    drop(dropped);
    until(&mut events, |event| match event {
        Event::Request(request) => request.is_takeover().then_some(()),
        Event::Answer(answer) => panic!("a job was {:?} and never taken over", answer.outcome),
        _ => None,
    });
}

#[test]
fn a_client_that_drops_its_events_is_not_full_for_ever() {
    let group = group_name();
    let (server, mut requests) = builder("server", &[]).spawn().unwrap();
    let service = server.serve(&group, Founders(1)).unwrap();
    let (node, mut events) = builder("client", &[]).spawn().unwrap();
    let client = node.connect(&group).unwrap();
    let call = || client.call(Order::Total, b"", Collect::First, PATIENCE);
    let open = std::iter::repeat_with(call).take_while(Result::is_ok).count();
    for _ in 0..open {
        let token = until(&mut requests, |event| if let Event::Request(it) = event { Some(it.token()) } else { None });
        service.reply(token, b"").unwrap();
    }
    let first = until(&mut events, |event| if let Event::Answer(it) = event { Some(it.outcome) } else { None });
    assert_eq!(first, Outcome::Answered);
    drop(events);
    let start = std::time::Instant::now();
    for _ in 0..open {
        while call().is_err() {
            assert!(start.elapsed() < PATIENCE / 2, "answers that nobody read still count as open calls");
            thread::sleep(Duration::from_millis(1));
        }
    }
}

#[test]
fn a_donor_that_never_writes_is_named_at_both_ends_and_its_writer_is_cancelled() {
    let (group, settings) = (group_name(), [("slow_timeout", "1s")]);
    let mut a = Member::new(builder("a", &settings).spawn(), &group, Founders(1).with_state());
    a.view();
    let mut b = Member::new(builder("b", &settings).spawn(), &group, Founders(1).with_state());
    let mut kept = writer(&mut a.events);
    for events in [&mut a.events, &mut b.events] {
        let warning = warning(events, |warning| matches!(warning, Warning::SlowDonor { .. }));
        assert!(warning.to_string().starts_with("a is writing no state for b"), "{warning}");
    }
    assert_eq!(state(&mut b.events), Err(Some(Reason::DonorLost)));
    writer(&mut a.events).finish();
    assert!(matches!(kept.try_write(b"late"), Err(Error::Cancelled)));
    assert_eq!(state(&mut b.events), Ok(0));
}

#[test]
fn a_donor_that_writes_between_events_does_not_hold_the_group_up_for_a_slow_joiner() {
    write_for_a_slow_joiner_while_a_sender_waits(true);
}

#[test]
fn a_donor_that_writes_between_events_does_not_hold_its_other_groups_up() {
    write_for_a_slow_joiner_while_a_sender_waits(false);
}

fn write_for_a_slow_joiner_while_a_sender_waits(in_same_group: bool) {
    let (group, other, settings) = (group_name(), group_name(), [SMALL[0], ("slow_timeout", "5m")]);
    let mut donor = Member::new(builder("donor", &settings).spawn(), &group, Founders(1).with_state());
    donor.view();
    donor.node.join(&other, Founders(1)).unwrap();
    donor.view();
    let senders_group = if in_same_group { &group } else { &other };
    let mut sender = Member::new(builder("sender", &settings).spawn(), senders_group, Founders(1).send_only());
    sender.view();
    let mut joiner = Member::new(builder("joiner", &settings).spawn(), &group, Founders(1).with_state());
    let mut writer = writer(&mut donor.events);
    while sender.group.send(Order::Total, &[0; 1000]).is_ok() {}
    // The joiner reads nothing yet, and the write returns all the same once the sender waits for the donor.
    thread::scope(|scope| {
        scope.spawn(|| {
            for _ in 0..100 {
                sender.group.send_wait(Order::Total, &[0; 1000], PATIENCE).unwrap();
            }
            sender.group.send_wait(Order::Total, b"end", PATIENCE).unwrap();
        });
        let mut left = 1 << 20;
        while left > 0 {
            left -= writer.write_wait(&vec![1; left], PATIENCE / 2).unwrap();
        }
        writer.finish();
        scope.spawn(|| while donor.message() != b"end" {});
        assert_eq!(state(&mut joiner.events), Ok(1 << 20));
        while in_same_group && joiner.message() != b"end" {}
    });
}

#[test]
fn the_listeners_of_all_a_nodes_groups_share_one_backlog() {
    let settings = [SMALL[0], ("backlog", "4 MiB"), ("slow_timeout", "5m")];
    let (host, mut requests) = builder("host", &settings).spawn().unwrap();
    let mut listen = |name| {
        let group = group_name();
        host.join(&group, Founders(1).with_state()).unwrap();
        let (node, events) = builder(name, &settings).spawn().unwrap();
        node.listen(&group, Listen::WithState).unwrap();
        (events, writer(&mut requests))
    };
    let ((mut first, mut to_first), (mut second, mut to_second)) = (listen("first"), listen("second"));
    let bytes = vec![1; 3 << 20];
    to_first.write_all(&bytes).unwrap();
    to_first.finish();
    to_second.write_all(&bytes).unwrap_err();
    drop(to_second);
    assert_eq!(state(&mut first), Ok(bytes.len()));

    // What the first listener has read is free for the second one's next attempt.
    assert_eq!(state(&mut second), Err(Some(Reason::DonorLost)));
    let mut again = writer(&mut requests);
    again.write_all(&bytes).unwrap();
    again.finish();
    assert_eq!(state(&mut second), Ok(bytes.len()));
}

#[test]
fn a_member_that_forgot_its_state_is_told() {
    let group = group_name();
    let mut a = Member::new(builder("a", &[]).spawn(), &group, Founders(1).with_state());
    a.view();
    let mut b = Member::new(builder("b", &[]).spawn(), &group, Founders(1));
    let warning = warning(&mut b.events, |warning| matches!(warning, Warning::JoinedWithoutState(_)));
    assert!(warning.to_string().starts_with("a keeps state"), "{warning}");
}
