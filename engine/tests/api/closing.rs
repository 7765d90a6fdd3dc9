//! A close delivers what was sent, or fails.

use std::io::Write;
use std::thread;
use std::time::Duration;

use vcast::{Collect, Departure, Error, Event, Events, Founders, HowToJoin, Node, Order, Reason, Start};

use crate::support::*;

/// Makes a leave wait long enough for a machine that is busy with other things.
const PATIENT: &[(&str, &str)] = &[("failure_timeout", "5s")];
/// Makes a leave give up soon.
const HASTY: &[(&str, &str)] = &[("failure_timeout", "50ms")];

fn left(events: &mut Events) -> Departure {
    until(events, |event| if let Event::Left(departure) = event { Some(departure) } else { None })
}

#[test]
fn a_message_sent_just_before_a_close_or_a_drop_arrives() {
    let [mut resident] = found(PATIENT);
    for (number, (inline, closes)) in
        [(false, true), (false, false), (true, true), (true, false)].into_iter().enumerate()
    {
        let builder = builder(&format!("once-{number}"), PATIENT);
        let started = if inline { builder.inline() } else { builder.spawn() };
        let mut once = Member::new(started, resident.group.name(), Founders(2));
        once.group.send(Order::Total, &[number as u8]).unwrap();
        if closes {
            once.node.try_close().unwrap();
            assert_eq!(left(&mut once.events).reason, None);
        }
        drop(once);
        assert_eq!(resident.message(), [number as u8]);
    }
}

#[test]
fn a_close_fails_once_if_the_group_never_forms() {
    let mut lonely = Member::new(builder("a", HASTY).spawn(), &group_name(), Founders(2));
    lonely.group.send(Order::Total, b"unheard").unwrap();
    let error = lonely.node.try_close().unwrap_err();
    assert!(matches!(&error, Error::Undelivered { group, .. } if **group == *lonely.group.name()), "{error}");
    assert_eq!(left(&mut lonely.events).reason, Some(Reason::NotJoined));
    lonely.node.try_close().unwrap();
}

#[test]
fn a_close_does_not_repeat_what_an_event_has_told() {
    let mut lonely = Member::new(builder("a", HASTY).spawn(), &group_name(), Founders(2));
    lonely.group.send(Order::Total, b"unheard").unwrap();
    lonely.group.leave();
    assert_eq!(left(&mut lonely.events).reason, Some(Reason::NotJoined));
    lonely.node.try_close().unwrap();
}

#[test]
fn a_close_fails_if_the_group_refuses_a_node_that_has_sent() {
    let [resident] = found(PATIENT);
    // Inline, the node cannot be refused before it has sent.
    let settings = [PATIENT[0], ("ring_size", "64KiB")];
    let mut stranger = Member::new(builder("b", &settings).inline(), resident.group.name(), Founders(2));
    stranger.group.send(Order::Total, b"unheard").unwrap();
    assert!(stranger.node.try_close().unwrap_err().to_string().contains("ring_size"));
}

#[test]
fn a_close_waits_for_a_claim_that_is_open() {
    let [mut a, mut b] = found(PATIENT);
    let mut claim = b.group.claim(Order::Total, 4).unwrap();
    thread::scope(|scope| {
        let closing = scope.spawn(|| b.node.try_close());
        thread::sleep(Duration::from_millis(200));
        claim.copy_from_slice(b"late");
        claim.commit();
        closing.join().unwrap().unwrap();
    });
    assert_eq!(a.message(), b"late");
}

#[test]
fn a_close_fails_if_a_claim_stays_open_but_not_if_it_was_dropped() {
    let [mut a] = found(HASTY);
    let mut topic = a.node.publish(&group_name()).unwrap();
    drop(topic.claim(4).unwrap());
    drop(a.group.claim(Order::Total, 4).unwrap());
    a.node.try_close().unwrap();

    let [mut a] = found(HASTY);
    let claim = a.group.claim(Order::Total, 4).unwrap();
    assert!(matches!(a.node.try_close(), Err(Error::Undelivered { .. })));
    let ticket = claim.commit();
    assert!(matches!(a.group.is_stable(ticket), Err(Error::InDoubt)));
    assert_eq!(left(&mut a.events).reason, Some(Reason::OpenClaim));

    let (node, mut events) = builder("a", HASTY).spawn().unwrap();
    let mut topic = node.subscribe(&group_name(), Start::Live).unwrap();
    let _claim = topic.claim(4).unwrap();
    assert!(matches!(node.try_close(), Err(Error::Undelivered { .. })));
    assert_eq!(left(&mut events).reason, Some(Reason::OpenClaim));
}

#[test]
fn every_send_that_succeeds_while_another_thread_closes_is_delivered() {
    let start = |()| Member::new(builder("a", PATIENT).spawn(), &group_name(), Founders(1).send_only());
    for Member { mut group, mut events, node } in [(); 20].map(start) {
        until(&mut events, |event| matches!(event, Event::View(_)).then_some(()));
        let (tell, told) = std::sync::mpsc::sync_channel(1);
        let sender = thread::spawn(move || {
            // Copying a long message keeps the claim open for most of the time.
            let (message, mut sent) = (vec![7; 100_000], 0);
            while let Ok(ticket) = group.send_wait(Order::Fifo, &message, PATIENCE) {
                sent = ticket.sequence;
                tell.try_send(()).ok();
            }
            sent
        });
        told.recv().unwrap();
        node.try_close().unwrap();
        assert_eq!(left(&mut events).last_stable.sequence, sender.join().unwrap());
    }
}

#[test]
fn a_close_on_another_thread_fails_if_an_inline_node_is_not_run() {
    let mut a = Member::new(builder("a", HASTY).inline(), &group_name(), Founders(1));
    a.group.send(Order::Total, b"waiting").unwrap();
    let closed = thread::scope(|scope| scope.spawn(|| a.node.try_close()).join().unwrap());
    assert!(matches!(closed, Err(Error::TimedOut)));
    a.node.try_close().unwrap();
    assert_eq!(a.message(), b"waiting");
}

#[test]
fn a_request_made_just_before_a_clients_close_arrives_or_the_close_fails() {
    let (group, (server, mut events)) = (group_name(), builder("server", PATIENT).spawn().unwrap());
    let (node, _) = builder("early", HASTY).spawn().unwrap();
    node.connect(&group).unwrap().call(Order::Safe, b"unheard", Collect::First, PATIENCE).unwrap();
    assert!(matches!(node.try_close(), Err(Error::Undelivered { .. })));

    server.serve(&group, Founders(1)).unwrap();
    let (node, _) = builder("client", PATIENT).spawn().unwrap();
    node.connect(&group).unwrap().call(Order::Safe, b"heard", Collect::First, PATIENCE).unwrap();
    node.try_close().unwrap();
    let request = until(&mut events, |event| if let Event::Request(request) = event { Some(request) } else { None });
    assert_eq!(request.bytes(), b"heard");
}

#[test]
fn a_clients_close_fails_for_a_call_that_timed_out_unless_the_answer_was_read() {
    for answers_read in 0..=2 {
        let (node, mut events) = builder("client", HASTY).inline().unwrap();
        let client = node.connect(&group_name()).unwrap();
        for _ in 0..2 {
            client.call(Order::Safe, b"unheard", Collect::First, Duration::ZERO).unwrap();
        }
        // A wait for another group runs the engine, which ends both calls, and reads no event.
        let mut other = node.join(&group_name(), Founders(1)).unwrap();
        let ticket = other.send(Order::Total, b"").unwrap();
        other.wait_stable(ticket, PATIENCE).unwrap();
        for _ in 0..answers_read {
            until(&mut events, |event| matches!(event, Event::Answer(_)).then_some(()));
        }
        assert_eq!(matches!(node.try_close(), Err(Error::Undelivered { .. })), answers_read < 2);
    }
}

#[test]
fn a_close_on_another_thread_waits_for_calls_and_for_groups_that_are_being_left() {
    let close_from_afar = |node: &Node| thread::scope(|scope| scope.spawn(|| node.try_close()).join().unwrap());
    let (node, _events) = builder("client", HASTY).inline().unwrap();
    node.connect(&group_name()).unwrap().call(Order::Safe, b"waiting", Collect::First, PATIENCE).unwrap();
    assert!(matches!(close_from_afar(&node), Err(Error::TimedOut)));

    let mut a = Member::new(builder("a", HASTY).inline(), &group_name(), Founders(1));
    a.group.send(Order::Total, b"waiting").unwrap();
    a.group.leave();
    assert!(matches!(close_from_afar(&a.node), Err(Error::TimedOut)));
    assert_eq!(left(&mut a.events).reason, None);
    close_from_afar(&a.node).unwrap();
}

#[test]
fn the_last_holders_close_fails_if_its_joiner_does_not_get_the_state() {
    let (group, settings) = (group_name(), [("slow_timeout", "2s")]);
    let mut a = Member::new(builder("a", &settings).spawn(), &group, Founders(1).with_state());
    a.view();
    let _b = Member::new(builder("b", &settings).spawn(), &group, Founders(1).with_state());
    let _unwritten = a.until(|event| if let Event::StateRequest(writer) = event { Some(writer) } else { None });
    assert!(matches!(a.node.try_close(), Err(Error::Undelivered { .. })));
    assert_eq!(left(&mut a.events).reason, Some(Reason::StateNotGiven));
}

#[test]
fn a_joiner_that_sends_and_closes_need_not_read_a_large_state() {
    let (group, settings) = (group_name(), [("ring_size", "64 KiB"), ("failure_timeout", "2s")]);
    let mut a = Member::new(builder("a", &settings).spawn(), &group, Founders(1).with_state());
    a.view();
    let mut once = Member::new(builder("once", &settings).spawn(), &group, Founders(1).with_state());
    once.group.send(Order::Safe, b"heard").unwrap();
    let mut writer = a.until(|event| if let Event::StateRequest(writer) = event { Some(writer) } else { None });
    thread::scope(|scope| {
        scope.spawn(move || writer.write_all(&vec![0; 1 << 20]).unwrap_err());
        once.node.try_close().unwrap();
    });
    let departure = left(&mut once.events);
    assert_eq!((departure.reason, departure.last_stable.sequence), (Some(Reason::StateUnread), 1));
    assert_eq!(a.message(), b"heard");
}

#[test]
fn a_join_straight_after_a_leave_waits_for_that_leave() {
    let directory = tempfile::tempdir().unwrap();
    let [resident] = found(PATIENT);
    let plain = (resident.group.name().to_owned(), HowToJoin::from(Founders(2)));
    let journaled = (group_name(), Founders(1).journal(&directory).into());
    for ((name, how), inline) in [(plain.clone(), false), (plain, true), (journaled, false)] {
        let builder = builder("twice", PATIENT);
        let mut member = Member::new(if inline { builder.inline() } else { builder.spawn() }, &name, how.clone());
        assert!(member.node.join(&name, how.clone()).is_err());
        member.group.send(Order::Total, b"before").unwrap();
        member.group.leave();
        member.node.join(&name, how).unwrap().send(Order::Total, b"after").unwrap();
        assert_eq!(member.message(), b"before");
        assert_eq!(left(&mut member.events).reason, None);
        while member.message() != b"after" {}
    }
}
