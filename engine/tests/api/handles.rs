//! What threads may do with each handle, and how events name the handle's group.

use vcast::{
    Answer, Builder, Claim, Client, Config, Error, Event, Events, Founders, Group, GroupId, Listener, Member, Message,
    Node, Order, Request, Service, Start, StateWriter, Ticket, Token, Topic, View,
};

use crate::support::{PATIENCE, builder, group_name, until};

fn is_send_and_sync<T: Send + Sync>() {}
fn is_send<T: Send>() {}

/// The compiler does the checking. To lose one of these bounds would break programs.
#[test]
fn handles_and_values_cross_threads() {
    is_send_and_sync::<(Node, Group, Topic, Service, Client, Listener, StateWriter, Builder, Config)>();
    is_send_and_sync::<(View, Member, Message<'_>, Request, Answer, Ticket, Token, GroupId, Error)>();
    is_send_and_sync::<Event<'_>>();
    is_send::<(Events, Claim<'_>)>();
}

#[test]
fn events_have_the_id_of_their_handle() {
    let (node, mut events) = builder("a", &[]).spawn().unwrap();
    let mut group = node.join(&group_name(), Founders(1)).unwrap();
    let service = node.serve(&group_name(), Founders(1)).unwrap();
    let mut topic = node.subscribe(&group_name(), Start::Live).unwrap();
    let mut waiting = vec![(group.id(), "group"), (service.id(), "service"), (topic.id(), "topic")];
    assert!(group.id() != service.id() && service.id() != topic.id() && topic.id() != group.id());

    group.send(Order::Total, b"group").unwrap();
    service.send(Order::Total, b"service").unwrap();
    topic.send(b"topic").unwrap();
    until(&mut events, |event| {
        assert_eq!(event.group_id(), GroupId::of(event.group()));
        if let Event::Message(message) = event {
            let index = waiting.iter().position(|(id, _)| *id == message.group_id()).unwrap();
            assert_eq!(message.text(), waiting.remove(index).1);
        }
        waiting.is_empty().then_some(())
    });
    service.leave();
    let left = until(&mut events, |event| matches!(event, Event::Left(_)).then(|| event.group_id()));
    assert_eq!(left, service.id());
}

#[test]
fn a_service_waits_on_its_own_tickets() {
    let (name, settings) = (group_name(), [("failure_timeout", "5s")]);
    let (a, _events) = builder("a", &settings).spawn().unwrap();
    let (b, mut events) = builder("b", &settings).inline().unwrap();
    let (service, other) = (a.serve(&name, Founders(2)).unwrap(), b.serve(&name, Founders(2)).unwrap());
    until(&mut events, |event| matches!(event, Event::View(_)).then_some(()));

    // An inline engine does nothing between calls, so the message cannot reach it yet.
    let ticket = service.send(Order::Total, b"x").unwrap();
    assert!(matches!(service.wait_stable(ticket, PATIENCE / 1000), Err(Error::TimedOut)));
    assert!(matches!(other.is_stable(ticket), Err(Error::ForeignTicket)));
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| service.wait_stable(ticket, PATIENCE));
        while !waiter.is_finished() {
            b.poll(PATIENCE / 10_000).unwrap();
        }
        waiter.join().unwrap().unwrap();
    });
    assert!(service.is_stable(ticket).unwrap());
}
