//! One node in several groups.

use vcast::{Event, Founders, Order};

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
    let [mut a] = found(&[]);
    let mut other = a.node.join(&group_name(), Founders(2)).unwrap();
    let (stable, unsent) = (a.group.send(Order::Total, b"").unwrap(), other.send(Order::Fifo, b"").unwrap());
    a.group.wait_stable(stable, PATIENCE).unwrap();
    assert!(matches!(a.group.is_stable(unsent), Err(vcast::Error::ForeignTicket)));
    assert!(matches!(other.wait_stable(stable, PATIENCE), Err(vcast::Error::ForeignTicket)));
}
