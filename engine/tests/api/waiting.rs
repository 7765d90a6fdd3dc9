use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use vcast::{Error, Event, Founders, Order};

use crate::support::{Member, PATIENCE, builder, found, group_name, repeat_until, until};

const SMALL: [(&str, &str); 1] = [("ring_size", "64 KiB")];
/// How long a waiting send counts on a thread that does not look for events.
const RECEIVER_PATIENCE: Duration = Duration::from_millis(250);

#[test]
fn a_waiting_send_does_not_wait_for_its_own_thread_and_writable_follows() {
    for started in [builder("a", &SMALL).spawn(), builder("b", &SMALL).inline()] {
        let (mut member, start) = (Member::new(started, &group_name(), Founders(1)), Instant::now());
        member.view();
        let sent = member.fill().sequence;
        assert!(start.elapsed() < PATIENCE && sent >= 60);
        member.until(|event| matches!(event, Event::Writable { .. }).then_some(()));
        member.group.send(Order::Total, &[7; 1000]).unwrap();
    }
}

#[test]
fn a_waiting_send_waits_for_another_thread_that_reads() {
    let [Member { mut group, mut events, .. }] = found(&SMALL);
    let (tell, started) = std::sync::mpsc::channel();
    let reader = std::thread::spawn(move || {
        tell.send(events.try_recv().unwrap().is_none()).unwrap();
        let mut numbers = Vec::new();
        until(&mut events, |event| {
            if let Event::Message(message) = event {
                numbers.push(u32::from_le_bytes(*message.bytes().first_chunk().unwrap()));
            }
            matches!(event, Event::Left(_) | Event::Excluded(_)).then_some(())
        });
        numbers
    });
    assert!(started.recv().unwrap());
    // These fill the ring thirty times over.
    for number in 0..2000u32 {
        let message = [number.to_le_bytes(); 250].concat();
        repeat_until(|| {
            let start = Instant::now();
            match group.send_wait(Order::Total, &message, PATIENCE) {
                Ok(_) => true,
                // A busy machine has kept the reader from running for so long that the sender no longer counts on it.
                Err(Error::Full) if (RECEIVER_PATIENCE..PATIENCE).contains(&start.elapsed()) => false,
                Err(error) => panic!("message {number} failed after {:?}: {error}", start.elapsed()),
            }
        });
    }
    group.leave();
    assert!(reader.join().unwrap().into_iter().eq(0..2000));
}

#[test]
fn a_message_is_stable_only_once_every_member_holds_it() {
    let (group, settings) = (group_name(), [("failure_timeout", "5s")]);
    let mut a = Member::new(builder("a", &settings).spawn(), &group, Founders(2));
    let mut b = Member::new(builder("b", &settings).inline(), &group, Founders(2));
    b.view();
    // An inline engine does nothing between calls.
    let ticket = a.group.send(Order::Total, b"x").unwrap();
    assert!(matches!(a.group.wait_stable(ticket, Duration::from_millis(50)), Err(Error::TimedOut)));
    repeat_until(|| {
        b.node.poll(Duration::from_millis(1)).unwrap();
        a.group.is_stable(ticket).unwrap()
    });
    a.group.wait_stable(ticket, Duration::ZERO).unwrap();
}

fn is_readable(fd: &OwnedFd, timeout: Duration) -> bool {
    poll(&mut [PollFd::new(fd.as_fd(), PollFlags::POLLIN)], PollTimeout::try_from(timeout).unwrap()).unwrap() > 0
}

/// Waits only on the descriptor.
fn message_by_fd(member: &mut Member, fd: &OwnedFd) -> Vec<u8> {
    let start = Instant::now();
    loop {
        assert!(is_readable(fd, PATIENCE) && start.elapsed() < PATIENCE);
        while let Some(event) = member.events.try_recv().unwrap() {
            if let Event::Message(message) = event {
                return message.bytes().to_vec();
            }
        }
    }
}

#[test]
fn the_descriptor_is_readable_for_each_event_and_not_always() {
    for inline in [false, true] {
        let (group, builder_a) = (group_name(), builder("a", &[]));
        let mut a = Member::new(if inline { builder_a.inline() } else { builder_a.spawn() }, &group, Founders(2));
        let mut b = Member::new(builder("b", &[]).spawn(), &group, Founders(2));
        let fd = a.events.fd().unwrap();
        for number in 0..50 {
            let sender = if number % 2 == 0 { &mut a } else { &mut b };
            let ticket = sender.group.send(Order::Safe, &[number]).unwrap();
            if number % 10 == 2 {
                a.group.wait_stable(ticket, PATIENCE).unwrap();
            }
            assert_eq!(message_by_fd(&mut a, &fd), [number]);
        }
        assert!((0..1000).any(|_| a.events.try_recv().unwrap().is_none() && !is_readable(&fd, Duration::ZERO)));
        // An inline member would not answer the other's leave.
        drop(a);
    }
}

#[test]
fn an_inline_sender_sleeps_while_it_waits_for_room() {
    let group = group_name();
    let _reader = Member::new(builder("a", &SMALL).spawn(), &group, Founders(2));
    let mut sender = Member::new(builder("b", &SMALL).inline(), &group, Founders(2).send_only());
    sender.view();
    repeat_until(|| sender.group.send_wait(Order::Total, &[0; 1000], Duration::from_millis(100)).is_err());
    let before = sender.node.counters().sleeps;
    assert!(matches!(sender.group.send_wait(Order::Total, &[0; 1000], Duration::from_millis(200)), Err(Error::Full)));
    assert!(sender.node.counters().sleeps > before);
    assert!(sender.node.counters().cycles < 20_000);
}

#[test]
fn an_idle_member_sleeps() {
    let [a, _b] = found(&[]);
    let (before, start) = (a.node.counters().cycles, std::time::Instant::now());
    std::thread::sleep(Duration::from_millis(500));
    let cycles = a.node.counters().cycles - before;
    // Heartbeats take a few cycles in 25 ms, and spinning would take thousands.
    assert!(u128::from(cycles) < 2 * start.elapsed().as_millis(), "{cycles} cycles");
}

#[test]
fn closing_ends_a_wait_in_another_thread() {
    let [Member { mut events, node, mut group }] = found(&[]);
    let (tell, ended) = std::sync::mpsc::channel();
    std::thread::spawn(move || tell.send(std::iter::repeat_with(|| events.recv().err()).flatten().next()));
    node.try_close().unwrap();
    assert!(matches!(ended.recv_timeout(PATIENCE), Ok(Some(Error::Closed))));
    assert!(matches!(group.send(Order::Fifo, b""), Err(Error::Closed)));
    assert!(matches!(node.join("late", Founders(1)), Err(Error::Closed)));
}
