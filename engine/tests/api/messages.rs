use std::net::UdpSocket;
use std::time::{Duration, Instant};

use vcast::{Batch, Error, Event, Founders, Order};
use vcast_wire::burst::Burst;
use vcast_wire::chunk::{Fragment, Tag};
use vcast_wire::control::NameHash;
use vcast_wire::header::HEADER_LEN;
use vcast_wire::ids::ViewId;
use vcast_wire::sealer::{Sealer, checksum};

use crate::support::{Member, PATIENCE, builder, found, group_name};

const ORDERS: [Order; 4] = [Order::Fifo, Order::Causal, Order::Total, Order::Safe];

#[test]
fn every_size_up_to_half_a_ring_arrives_whole_on_each_transport() {
    for transport in ["auto", "socket"] {
        let [mut a, mut b] = found(&[("transport", transport)]);
        let most = b.group.max_message();
        assert_eq!(most, 1 << 20);
        for (len, order) in
            [0, 1, 1400, 8950, 65_000, most - 1, most, most, most, 0].into_iter().zip(ORDERS.iter().cycle())
        {
            let bytes: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(len).collect();
            b.group.send_wait(*order, &bytes, PATIENCE).unwrap();
            assert!(a.message() == bytes && b.message() == bytes, "{len} bytes");
            // Asking again frees the message.
            assert!(a.events.try_recv().unwrap().is_none() && b.events.try_recv().unwrap().is_none());
        }
        let refusal = b.group.send(Order::Total, &vec![0; most + 1]).unwrap_err();
        assert!(matches!(refusal, Error::TooLarge { .. }) && refusal.to_string().contains("ring_size"));
    }
}

#[test]
fn members_that_all_send_through_small_rings_agree_on_one_order() {
    const EACH: u32 = 20_000;
    let converse = |mut member: Member| {
        let (mut sent, mut seen) = (0, Vec::new());
        while seen.len() < 3 * EACH as usize {
            while sent < EACH && member.group.send(Order::Total, &sent.to_le_bytes()).is_ok() {
                sent += 1;
            }
            if let Batch::Messages(run) = member.events.recv_batch(PATIENCE).unwrap().unwrap() {
                seen.extend(
                    run.map(|message| (message.rank(), u32::from_le_bytes(message.bytes().try_into().unwrap()))),
                );
            }
        }
        seen
    };
    let threads = found::<3>(&[("ring_size", "64 KiB")]).map(|member| std::thread::spawn(move || converse(member)));
    let [a, b, c] = threads.map(|thread| thread.join().unwrap());
    assert!(a == b && b == c);
    for rank in 0..3 {
        assert!(a.iter().filter(|(from, _)| *from == rank).map(|(_, number)| *number).eq(0..EACH));
    }
}

#[test]
fn a_claim_that_is_dropped_sends_nothing() {
    let [mut a] = found(&[]);
    a.group.claim(Order::Causal, 4).unwrap().copy_from_slice(b"lost");
    assert_eq!(a.group.send(Order::Causal, b"kept").unwrap().sequence, 1);
    assert_eq!(a.message(), b"kept");
}

#[test]
fn batches_of_mixed_sizes_arrive_as_single_messages_with_consecutive_tickets() {
    const COUNT: usize = 3000;
    let message = |number: usize| vec![number as u8; if number % 500 == 499 { 32 << 10 } else { number % 200 }];
    let (group, settings) = (group_name(), [("ring_size", "64 KiB")]);
    let mut sender = Member::new(builder("a", &settings).spawn(), &group, Founders(2).send_only());
    let mut reader = Member::new(builder("b", &settings).spawn(), &group, Founders(2));
    std::thread::scope(|scope| {
        scope.spawn(|| (0..COUNT).for_each(|number| assert!(reader.message() == message(number), "{number}")));
        let (mut next, mut batches) = (0, 0);
        while next < COUNT {
            let mut batch = sender.group.claim_batch_wait(ORDERS[batches % 4], message(next).len(), PATIENCE).unwrap();
            while next < COUNT
                && let Some(room) = batch.push(message(next).len())
            {
                room.copy_from_slice(&message(next));
                next += 1;
            }
            let ticket = batch.commit().expect("the first message always fits");
            assert_eq!(ticket.sequence, next as u64);
            sender.group.wait_stable(ticket, PATIENCE).unwrap();
            batches += 1;
        }
        assert!(batches < COUNT / 10);
    });
}

#[test]
fn a_batch_that_is_dropped_or_empty_sends_nothing_and_takes_no_message_that_is_too_large() {
    let [mut a] = found(&[("ring_size", "64 KiB")]);
    let most = a.group.max_message();
    assert!(matches!(a.group.claim_batch(Order::Causal, most + 1), Err(Error::TooLarge { .. })));
    let mut batch = a.group.claim_batch(Order::Causal, 4).unwrap();
    assert!(batch.push(most + 1).is_none() && batch.push(usize::MAX).is_none());
    assert_eq!(batch.commit(), None);
    a.group.claim_batch(Order::Causal, 4).unwrap().push(4).unwrap().copy_from_slice(b"lost");
    assert_eq!(a.group.send(Order::Causal, b"kept").unwrap().sequence, 1);
    assert_eq!(a.message(), b"kept");
}

#[test]
fn single_messages_and_batches_can_be_taken_in_turns_from_one_run() {
    let mut a = Member::new(builder("a", &[]).inline(), &group_name(), Founders(1));
    (0..1000u16).for_each(|number| _ = a.group.send(Order::Fifo, &number.to_le_bytes()).unwrap());
    a.view();
    let mut seen = Vec::new();
    for singles in [1, 300, 0, 129] {
        seen.extend((0..singles).map(|_| a.message()));
        // The handle may move while it is in the middle of a run.
        a = *std::hint::black_box(Box::new(a));
        seen.push(a.message());
        let Some(Batch::Messages(run)) = a.events.recv_batch(PATIENCE).unwrap() else { panic!("no messages") };
        seen.extend(run.take(3).map(|message| message.bytes().to_vec()));
    }
    assert!(seen.iter().zip(0u16..).all(|(bytes, number)| *bytes == number.to_le_bytes()));
}

#[test]
fn messages_left_in_a_batch_come_again() {
    let mut a = Member::new(builder("a", &[]).inline(), &group_name(), Founders(1));
    (0..3).for_each(|number| _ = a.group.send(Order::Fifo, &[number]).unwrap());
    a.view();
    let Some(Batch::Messages(mut run)) = a.events.recv_batch(PATIENCE).unwrap() else { panic!("no messages") };
    assert_eq!(run.next().unwrap().bytes(), [0]);
    assert_eq!([a.message(), a.message()], [[1], [2]]);
}

#[test]
fn a_send_only_member_needs_to_read_nothing() {
    let (group, settings) = (group_name(), [("ring_size", "64 KiB")]);
    let mut sender = Member::new(builder("a", &settings).spawn(), &group, Founders(2).send_only());
    let mut reader = Member::new(builder("b", &settings).spawn(), &group, Founders(2));
    std::thread::scope(|scope| {
        scope.spawn(|| (0..1000).for_each(|_| assert_eq!(reader.message().len(), 1000)));
        (0..1000).for_each(|_| _ = sender.group.send_wait(Order::Safe, &[1; 1000], PATIENCE).unwrap());
    });
    sender.group.leave();
    sender.until(|event| {
        assert!(!matches!(event, Event::Message(_)));
        matches!(event, Event::Left(_)).then_some(())
    });
}

#[test]
fn unrelated_groups_share_a_host_and_junk_is_counted() {
    let ([mut a], [mut b]) = (found(&[]), found(&[]));
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    for junk in [&b"x"[..], &[0; 100], &[b"vc\xa5\x02", &[9; 96][..]].concat()] {
        socket.send_to(junk, a.node.info().address).unwrap();
    }
    a.group.send(Order::Total, b"one").unwrap();
    b.group.send(Order::Total, b"two").unwrap();
    assert_eq!([a.message(), b.message()], [b"one", b"two"]);
    let start = Instant::now();
    while a.node.counters().malformed < 2 || a.node.counters().foreign < 1 {
        assert!(start.elapsed() < PATIENCE && a.events.recv_timeout(Duration::from_millis(5)).unwrap().is_none());
    }
}

#[test]
fn chunks_and_control_messages_of_a_later_release_are_no_junk() {
    const UNKNOWN: u8 = 100;
    let [mut a] = found(&[("insecure", "true")]);
    let (mut buffer, mut sealer) = ([0; 548], Sealer::new(None, [9; 16]));
    let mut burst = Burst::new(&mut buffer, &mut sealer, NameHash::of(a.group.name()).0, ViewId::default(), 548);
    let whole = Fragment { message: 1.into(), index: 0, count: 1 };
    burst.put(Tag::Ping, &[0u8; 3], &[]);
    burst.put(Tag::Control, &whole, &[UNKNOWN, 1, 2, 3]);
    // These two are junk, so their count shows that the member has read to the end.
    burst.put(Tag::Control, &whole, &[]);
    burst.put(Tag::Ping, &[0u8; 3], &[]);
    let len = burst.finish();

    let mut datagram = buffer[..len - checksum(&[]).len()].to_vec();
    datagram[HEADER_LEN] = UNKNOWN;
    datagram.extend(checksum(&datagram));
    UdpSocket::bind("127.0.0.1:0").unwrap().send_to(&datagram, a.node.info().address).unwrap();
    let start = Instant::now();
    while a.group.counters().malformed < 2 {
        assert!(start.elapsed() < PATIENCE && a.events.recv_timeout(Duration::from_millis(5)).unwrap().is_none());
    }
    a.group.send(Order::Total, b"after").unwrap();
    assert_eq!(a.message(), b"after");
    assert_eq!(a.group.counters().malformed, 2);
}
