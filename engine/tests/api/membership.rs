use std::io::Write;
use std::time::{Duration, Instant};

use vcast::{Error, Event, Founders, Order, Reason, Warning};

use crate::support::{Member, PATIENCE, builder, found, group_name, names};

const IMPATIENT: [(&str, &str); 2] = [("ring_size", "64 KiB"), ("slow_timeout", "1s")];

#[test]
fn a_leaver_s_messages_come_before_the_view_without_it() {
    let [mut a, mut b] = found(&[]);
    (0..100).for_each(|number| _ = a.group.send(Order::Total, &[number]).unwrap());
    a.group.leave();
    for member in [&mut a, &mut b] {
        (0..100).for_each(|number| assert_eq!(member.message(), [number]));
    }
    let departure = a.until(|event| if let Event::Left(departure) = event { Some(departure) } else { None });
    assert_eq!((departure.reason, departure.last_stable.sequence), (None, 100));
    let view = b.view();
    assert_eq!((view.number(), names(view.members()), names(view.left())), (2, vec!["b"], vec!["a"]));

    let _again = a.node.join(b.group.name(), Founders(2)).unwrap();
    assert_eq!(names(b.view().joined()), ["a"]);
}

#[test]
fn a_joiner_gets_the_state_and_then_only_later_messages() {
    let (group, state) = (group_name(), (0..5_000_000u32).map(|n| (n % 251) as u8).collect::<Vec<_>>());
    let mut a = Member::new(builder("a", &[]).spawn(), &group, Founders(1).with_state());
    a.group.send(Order::Total, b"before").unwrap();
    assert_eq!(a.message(), b"before");
    let mut b = Member::new(builder("b", &[]).spawn(), &group, Founders(1).with_state());
    let mut writer = a.until(|event| if let Event::StateRequest(writer) = event { Some(writer) } else { None });
    a.group.send(Order::Total, b"after").unwrap();
    assert!(b.view().state_follows() && writer.joiner().name() == "b");

    let mut received = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| writer.write_all(&state).map(|()| writer.finish()).unwrap());
        b.until(|event| {
            let Event::State(piece) = event else { panic!("{event:?} came before the state") };
            received.extend_from_slice(piece.bytes());
            piece.is_last().then_some(())
        });
    });
    assert!(received == state);
    assert_eq!(b.message(), b"after");
}

#[test]
fn a_member_that_reads_nothing_is_named_excluded_and_let_back() {
    let [mut a, mut b] = found(&IMPATIENT);
    let mut named = Vec::new();
    let view = loop {
        while a.group.send(Order::Total, &[0; 1000]).is_ok() {}
        match a.events.recv_timeout(PATIENCE).unwrap().unwrap() {
            Event::Warning { warning: Warning::SlowMember(member), .. } => named.push(member.to_string()),
            Event::View(view) => break view,
            _ => {}
        }
    };
    assert_eq!((named, names(view.left())), (vec!["b".to_owned()], vec!["b"]));
    let reason = b.until(|event| if let Event::Excluded(departure) = event { departure.reason } else { None });
    assert_eq!(reason, Reason::Slow);
    assert_eq!(names(b.view().members()), ["a", "b"]);
}

#[test]
fn a_member_that_is_slow_over_each_message_stays() {
    for inline in [false, true] {
        let (group, slow) = (group_name(), builder("b", &IMPATIENT));
        let mut a = Member::new(builder("a", &IMPATIENT).spawn(), &group, Founders(2).send_only());
        let mut b = Member::new(if inline { slow.inline() } else { slow.spawn() }, &group, Founders(2));
        while a.group.send(Order::Total, &[0; 100]).is_ok() {}
        b.view();
        let start = Instant::now();
        while start.elapsed() < Duration::from_millis(1600) {
            while a.group.send(Order::Total, &[0; 100]).is_ok() {}
            b.message();
            std::thread::sleep(Duration::from_millis(60));
        }
        assert_eq!((a.group.counters().views, b.group.counters().exclusions), (1, 0));
    }
}

#[test]
fn a_member_without_a_quorum_is_blocked_until_it_is_forced() {
    let group = group_name();
    let a = Member::new(builder("a", &[]).inline(), &group, Founders(2));
    let mut b = Member::new(builder("b", &[]).spawn(), &group, Founders(2));
    while b.group.counters().views == 0 {
        a.node.poll(Duration::from_millis(1)).unwrap();
    }
    let first = b.view();
    assert!(matches!(b.group.force(), Err(Error::NotBlocked)));
    // The inline member is not called again, and so falls silent.
    let blocked = b.until(|event| if let Event::Blocked(blocked) = event { Some(blocked) } else { None });
    assert_eq!(names(blocked.unreachable.iter()), ["a"]);
    b.group.send(Order::Safe, b"waited").unwrap();
    b.group.force().unwrap();
    let next = b.view();
    assert!(next.lineage() != first.lineage() && names(next.members()) == ["b"]);
    assert_eq!(b.message(), b"waited");
}
