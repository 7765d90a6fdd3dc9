//! One node in several groups.

use std::io::Write;

use vcast::{Error, Event, Events, Founders, Order};

use crate::support::*;

#[test]
fn a_causal_message_waits_for_the_nodes_other_groups_unless_it_opts_out() {
    let [mut a] = found(&[]);
    let unfounded = group_name();
    a.node.join(&unfounded, Founders(2)).unwrap().send(Order::Fifo, b"cause").unwrap();
    a.group.send(Order::Causal, b"effect").unwrap();
    a.node.join(&group_name(), Founders(1).independent()).unwrap().send(Order::Total, b"free").unwrap();
    assert_eq!(a.message(), b"free");
    let _b = Member::new(builder("b", &[]).spawn(), &unfounded, Founders(2));
    assert_eq!([a.message(), a.message()], [&b"cause"[..], b"effect"]);
}

#[test]
fn each_of_200_groups_is_heard_while_one_is_flooded() {
    let (node, mut events) = builder("a", &[]).spawn().unwrap();
    let mut groups: Vec<_> = (0..200).map(|_| node.join(&group_name(), Founders(1)).unwrap()).collect();
    let mut busy = node.join(&group_name(), Founders(1).independent()).unwrap();
    groups.iter_mut().for_each(|group| _ = group.send(Order::Total, group.name().to_owned().as_bytes()).unwrap());
    // They are in one causal domain, so they come in the order in which they were sent.
    for group in &groups {
        let heard = until(&mut events, |event| {
            while busy.send(Order::Total, &[0; 4000]).is_ok() {}
            let Event::Message(message) = event else { return None };
            (message.view().group() != busy.name()).then(|| message.bytes().to_vec())
        });
        assert_eq!(heard, group.name().as_bytes());
    }
}

#[test]
fn a_ticket_counts_only_with_the_handle_that_gave_it() {
    // The drop waits for the unsent message, four times this long.
    let [mut a] = found(&[("failure_timeout", "200ms")]);
    let mut other = a.node.join(&group_name(), Founders(2)).unwrap();
    let (stable, unsent) = (a.group.send(Order::Total, b"").unwrap(), other.send(Order::Fifo, b"").unwrap());
    a.group.wait_stable(stable, PATIENCE).unwrap();
    assert!(matches!(a.group.is_stable(unsent), Err(Error::ForeignTicket)));
    assert!(matches!(other.wait_stable(stable, PATIENCE), Err(Error::ForeignTicket)));
}

/// Reads the events of a closed node, and lists its views and leaves.
fn views_and_leaves(events: &mut Events) -> Vec<&'static str> {
    let mut seen = Vec::new();
    while let Ok(event) = events.recv() {
        match event {
            Event::View(_) => seen.push("view"),
            Event::Left(_) => seen.push("left"),
            _ => {}
        }
    }
    seen
}

#[test]
fn a_rejoin_comes_after_the_old_events_for_which_the_queue_had_no_room() {
    let (node, mut events) = builder("a", &[]).spawn().unwrap();
    let name = group_name();
    let mut old = node.join(&name, Founders(1)).unwrap();
    // Each change of order starts a new run, which takes a place in the queue.
    for order in [Order::Fifo, Order::Total].repeat(3000) {
        old.send_wait(order, b"", PATIENCE).unwrap();
    }
    old.leave();
    let mut new = node.join(&name, Founders(1)).unwrap();
    let ticket = new.send(Order::Total, b"").unwrap();
    new.wait_stable(ticket, PATIENCE).unwrap();
    node.try_close().unwrap();
    assert_eq!(views_and_leaves(&mut events), ["view", "left", "view", "left"]);
}

#[test]
fn a_rejoin_comes_after_the_old_events_that_wait_behind_a_state() {
    let name = group_name();
    let mut donor = Member::new(builder("a", &[]).spawn(), &name, Founders(1).with_state());
    donor.view();
    let (node, mut events) = builder("b", &[]).spawn().unwrap();
    for _life in 0..2 {
        let mut group = node.join(&name, Founders(2).with_state()).unwrap();
        let mut writer = donor.until(|event| if let Event::StateRequest(writer) = event { Some(writer) } else { None });
        writer.write_all(b"state").unwrap();
        writer.finish();
        let ticket = group.send(Order::Total, b"").unwrap();
        group.wait_stable(ticket, PATIENCE).unwrap();
        group.leave();
    }
    node.try_close().unwrap();
    let mut seen = views_and_leaves(&mut events);
    seen.dedup();
    assert_eq!(seen, ["view", "left", "view", "left"]);
}
