use vcast::{Batch, Error, Event, Events, Founders, Order, Start};

use crate::support::*;

const SMALL: &[(&str, &str)] = &[("ring_size", "64 KiB"), ("retention", "48 KiB"), ("topic_rate", "4 MB/s")];

fn message(events: &mut Events) -> (String, Vec<u8>) {
    loop {
        match events.recv_timeout(PATIENCE).unwrap().expect("no event came") {
            Event::Message(message) => return (message.sender().to_string(), message.bytes().to_vec()),
            Event::Gap(gap) => panic!("{gap}"),
            _ => {}
        }
    }
}

#[test]
fn subscribers_get_every_publisher_in_order_themselves_included() {
    let name = group_name();
    let mut nodes = ["a", "b"].map(|node| builder(node, &[]).spawn().unwrap());
    let mut topics = nodes.each_ref().map(|(node, _)| node.subscribe(&name, Start::Live).unwrap());
    let large = vec![7; topics[0].max_message()];
    let sent: [&[u8]; 3] = [b"", &large, b"last"];
    for topic in &mut topics {
        sent.iter().for_each(|bytes| _ = send(topic, bytes).unwrap());
    }
    for (_, events) in &mut nodes {
        let mut got: Vec<_> = (0..6).map(|_| message(events)).collect();
        got.sort_by(|one, other| one.0.cmp(&other.0));
        assert!(got.iter().map(|(_, bytes)| bytes).eq(sent.iter().chain(&sent)));
    }
}

/// Pending events end a wait early, though here it is only the rate that leaves no room.
fn send(topic: &mut vcast::Topic, bytes: &[u8]) -> Result<vcast::Ticket, Error> {
    std::iter::repeat_with(|| topic.send_wait(bytes, PATIENCE)).find(|sent| !matches!(sent, Err(Error::Full))).unwrap()
}

#[test]
fn a_lent_message_keeps_its_bytes_while_the_publisher_runs_on() {
    let name = group_name();
    let (reader, mut events) = builder("reader", SMALL).spawn().unwrap();
    let (writer, _) = builder("writer", SMALL).spawn().unwrap();
    let subscription = reader.subscribe(&name, Start::Live).unwrap();
    let mut topic = writer.publish(&name).unwrap();
    topic.send(&[1; 1000]).unwrap();
    let Some(Event::Message(lent)) = events.recv_timeout(PATIENCE).unwrap() else { panic!("no message came") };
    (2..=1000).for_each(|number| _ = topic.send_wait(&[number as u8; 1000], PATIENCE).unwrap());
    assert_eq!(lent.bytes(), [1; 1000]);

    let mut next = 2;
    while next <= 1000 {
        match events.recv_batch(PATIENCE).unwrap().expect("no event came") {
            Batch::Messages(run) => run.for_each(|message| {
                assert_eq!(message.bytes(), [next as u8; 1000]);
                next += 1;
            }),
            Batch::Event(Event::Gap(gap)) => {
                assert_eq!((&*gap.topic, gap.publisher.name(), gap.first), (&*name, "writer", next));
                next += gap.count;
            }
            Batch::Event(other) => panic!("{other:?}"),
        }
    }
    assert!(next == 1001 && subscription.counters().messages_missed > 0);
}

#[test]
fn a_group_and_a_topic_may_share_a_name_and_a_topic_can_be_opened_again() {
    let name = group_name();
    let mut member = Member::new(builder("a", &[]).inline(), &name, Founders(1));
    member.view();
    let mut topic = member.node.subscribe(&name, Start::Live).unwrap();
    assert!(matches!(member.node.publish(&name), Err(Error::AlreadyJoined(_))));
    assert!(matches!(member.node.publish(""), Err(Error::Config(_))));
    assert!(matches!(topic.claim(topic.max_message() + 1), Err(Error::TooLarge { .. })));
    member.group.send(Order::Fifo, b"group").unwrap();
    topic.send(b"topic").unwrap();
    for _ in 0..2 {
        assert!(member.until(|event| match event {
            Event::Message(message) => Some(message.view().is_topic() == (message.bytes() == b"topic")),
            _ => None,
        }));
    }

    topic.leave();
    let left = member.until(|event| if let Event::Left(left) = event { Some(left) } else { None });
    assert_eq!((left.reason, left.last_stable.sequence), (None, 1));
    assert!(matches!(topic.send(b"late"), Err(Error::Closed)));
    member.node.subscribe(&name, Start::Live).unwrap().send(b"again").unwrap();
    assert_eq!(member.message(), b"again");
}
