//! Requests and replies, clients and listeners.

use std::io::Write;
use std::time::Duration;

use vcast::{
    Answer, Collect, Error, Event, Events, Founders, Listen, Node, Order, Outcome, Reason, Refusal, Request, Service,
};

use crate::support::*;

struct Server {
    service: Service,
    events: Events,
    node: Node,
}

fn servers<const N: usize>(group: &str) -> [Server; N] {
    std::array::from_fn(|index| {
        let (node, events) = builder(&format!("s{index}"), &[]).spawn().unwrap();
        Server { service: node.serve(group, Founders(N)).unwrap(), events, node }
    })
}

fn request(events: &mut Events) -> Request {
    until(events, |event| if let Event::Request(request) = event { Some(request) } else { None })
}

fn answer(events: &mut Events) -> Answer {
    until(events, |event| if let Event::Answer(answer) = event { Some(answer) } else { None })
}

#[test]
fn a_call_ends_with_the_replies_that_it_asked_for() {
    let mut all = servers::<3>(&group_name());
    for (collect, needed) in [(Collect::First, 1), (Collect::Majority, 2), (Collect::All, 3)] {
        let call = all[0].service.call(Order::Causal, b"size?", collect, PATIENCE).unwrap();
        let requests = all.each_mut().map(|server| request(&mut server.events));
        let large = vec![7; all[0].service.max_message()];
        for (server, request) in all.iter().zip(&requests).rev().take(needed) {
            assert_eq!((request.bytes(), request.caller().name(), request.is_mine()), (&b"size?"[..], "s0", true));
            server.service.reply(request.token(), &large).unwrap();
        }
        let answer = answer(&mut all[0].events);
        assert_eq!((answer.call, answer.outcome, answer.replies.len()), (call, Outcome::Answered, needed));
        assert!(answer.replies.iter().all(|reply| reply.bytes == large));
    }
    // Six replies of a megabyte went to the caller alone.
    assert!(all[1].service.counters().bytes_received < 500_000);
    all[0].service.call(Order::Causal, b"more?", Collect::First, PATIENCE).unwrap();
    let token = request(&mut all[0].events).token();
    assert!(matches!(all[0].service.reply(token, &[0; 1 << 20]), Err(Error::TooLarge { .. })));
}

#[test]
fn a_member_that_departs_is_reported_and_one_that_is_silent_times_the_call_out() {
    let [mut a, mut b] = servers(&group_name());
    a.service.call(Order::Total, b"", Collect::All, PATIENCE).unwrap();
    a.service.reply(request(&mut a.events).token(), b"here").unwrap();
    request(&mut b.events);
    b.node.try_close().unwrap();
    let ended = answer(&mut a.events);
    assert_eq!((ended.outcome, ended.replies.len(), names(ended.failed.iter())), (Outcome::Answered, 1, vec!["s1"]));

    a.service.call(Order::Total, b"", Collect::First, Duration::from_millis(20)).unwrap();
    assert_eq!(answer(&mut a.events).outcome, Outcome::TimedOut);
    a.service.call(Order::Total, b"", Collect::First, PATIENCE).unwrap();
    a.service.leave();
    assert_eq!(answer(&mut a.events).outcome, Outcome::InDoubt);
}

#[test]
fn open_calls_are_bounded_and_an_answer_makes_room() {
    let [mut a] = servers(&group_name());
    let call = |server: &Server| server.service.call(Order::Fifo, b"", Collect::First, PATIENCE);
    assert_eq!(std::iter::repeat_with(|| call(&a)).take_while(Result::is_ok).count(), 4096);
    a.service.reply(request(&mut a.events).token(), b"").unwrap();
    until(&mut a.events, |event| matches!(event, Event::Writable { .. }).then_some(()));
    call(&a).unwrap();
}

#[test]
fn a_client_outlives_its_member_and_its_request_is_delivered_once() {
    let group = group_name();
    let mut all = Vec::from(servers::<3>(&group));
    let (node, mut events) = builder("client", &[]).spawn().unwrap();
    let client = node.connect(&group).unwrap();
    client.call(Order::Total, b"once", Collect::All, PATIENCE).unwrap();
    let mut requests: Vec<_> = all.iter_mut().map(|server| request(&mut server.events)).collect();
    let host = all.iter().position(|server| server.service.counters().direct_bytes > 0).unwrap();
    requests.remove(host);
    all.remove(host).node.try_close().unwrap();
    all.iter().zip(&requests).for_each(|(server, request)| server.service.reply(request.token(), b"done").unwrap());
    let answer = answer(&mut events);
    assert_eq!((answer.outcome, answer.replies.len(), answer.failed.len()), (Outcome::Answered, 2, 1));

    client.call(Order::Total, b"next", Collect::First, PATIENCE).unwrap();
    all.iter_mut().for_each(|server| assert_eq!(request(&mut server.events).bytes(), b"next"));
}

#[test]
fn a_plain_group_refuses_a_client_and_a_server() {
    let [a] = found(&[]);
    let refusal = |open: &dyn Fn(&Node)| {
        let (node, mut events) = builder("b", &[]).spawn().unwrap();
        open(&node);
        match events.recv_timeout(PATIENCE) {
            Err(Error::Refused { refusal, .. }) => refusal,
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(refusal(&|node| drop(node.connect(a.group.name()))), Refusal::NotAService);
    let differs = refusal(&|node| drop(node.serve(a.group.name(), Founders(2)))).to_string();
    assert!(differs.contains("is `serve` here but `join` in the running group"), "{differs}");
}

#[test]
fn a_listener_that_stops_reading_holds_nobody_up_and_catches_up_by_state() {
    let (group, settings) = (group_name(), [("ring_size", "64KiB")]);
    let mut host = Member::new(builder("host", &settings).spawn(), &group, Founders(1).with_state());
    let (node, mut events) = builder("listener", &settings).spawn().unwrap();
    node.listen(&group, Listen::WithState).unwrap();
    let give = |host: &mut Member, state: &[u8]| {
        let mut writer = host.until(|event| if let Event::StateRequest(writer) = event { Some(writer) } else { None });
        writer.write_all(state).unwrap();
        writer.finish();
    };
    let take = |events: &mut Events| {
        let mut state = Vec::<u8>::new();
        until(events, |event| {
            matches!(event, Event::State(piece) if (state.extend(piece.bytes()), piece.is_last()).1).then_some(())
        });
        state
    };
    // Far more than the rings hold, and the host does not wait for the listener to read it.
    give(&mut host, &[1; 1 << 20]);
    assert_eq!(take(&mut events), [1; 1 << 20]);
    // Until it asks for more, the listener counts as loading, and its backlog would take all that follows.
    assert!(events.try_recv().unwrap().is_none());
    for _ in 0..2000 {
        host.group.send_wait(Order::Total, &[0; 1000], PATIENCE).unwrap();
        host.message();
    }
    let departure =
        until(&mut events, |event| if let Event::Excluded(departure) = event { Some(departure) } else { None });
    assert_eq!(departure.reason, Some(Reason::FellBehind));
    give(&mut host, b"later");
    host.group.send(Order::Safe, b"news").unwrap();
    assert_eq!(take(&mut events), b"later");
    assert!(matches!(events.recv().unwrap(), Event::Message(message) if message.bytes() == b"news"));
}

#[test]
fn a_listeners_state_that_does_not_fit_is_never_passed_off_as_whole() {
    let (group, settings) = (group_name(), [("ring_size", "64KiB"), ("backlog", "64KiB")]);
    let mut host = Member::new(builder("host", &settings).spawn(), &group, Founders(1).with_state());
    let (node, mut events) = builder("listener", &settings).spawn().unwrap();
    node.listen(&group, Listen::WithState).unwrap();
    let mut writer = host.until(|event| if let Event::StateRequest(writer) = event { Some(writer) } else { None });
    writer.write_all(&[1; 1 << 20]).unwrap_err();
    writer.finish();
    let whole = until(&mut events, |event| match event {
        Event::State(piece) => piece.is_last().then_some(true),
        event => matches!(event, Event::Excluded(_)).then_some(false),
    });
    assert!(!whole);
}

#[test]
fn a_second_reply_and_a_reply_through_another_service_are_refused() {
    let ([mut a], [mut b]) = (servers(&group_name()), servers(&group_name()));
    for collect in [Collect::All, Collect::Responsible] {
        let [token, other] = [&mut a, &mut b].map(|server| {
            server.service.call(Order::Safe, b"", collect, PATIENCE).unwrap();
            request(&mut server.events).token()
        });
        assert!(matches!(a.service.reply(other, b"astray"), Err(Error::ForeignToken)));
        a.service.reply(token, b"first").unwrap();
        assert!(matches!(a.service.reply(token, b"second"), Err(Error::AlreadyReplied)));
        assert_eq!(answer(&mut a.events).replies[0].bytes, b"first");
    }
}

#[test]
fn a_request_that_never_left_says_so() {
    let (node, mut events) = builder("client", &[]).spawn().unwrap();
    let client = node.connect(&group_name()).unwrap();
    client.call(Order::Safe, b"anybody?", Collect::First, Duration::from_millis(5)).unwrap();
    assert_eq!(answer(&mut events).outcome, Outcome::NotSent);
    let asked = client.ask(Order::Safe, b"anybody?", Collect::First, Duration::from_millis(5)).unwrap();
    assert_eq!(asked.wait().unwrap().outcome, Outcome::NotSent);
    node.try_close().expect("the application has been told of both calls");
}

#[test]
fn awaited_answers_reach_their_own_calls_and_are_no_events() {
    const CALLS: usize = 500;
    let group = group_name();
    let serving = servers::<2>(&group).map(|mut server| {
        std::thread::spawn(move || {
            for _ in 0..CALLS {
                let request = request(&mut server.events);
                server.service.reply(request.token(), &request.bytes().repeat(2)).unwrap();
            }
            server
        })
    });
    let (node, mut events) = builder("client", &[]).spawn().unwrap();
    let client = node.connect(&group).unwrap();
    // The orders and sizes differ, so that the host must cut the requests into several runs.
    let question = |number: usize| number.to_string().repeat(number % 7 * 100).into_bytes();
    let order = |number: usize| if number % 50 < 40 { Order::Safe } else { Order::Total };
    let asked: Vec<_> = (0..CALLS)
        .map(|number| client.ask(order(number), &question(number), Collect::All, PATIENCE).unwrap())
        .collect();
    for (number, pending) in asked.into_iter().enumerate().rev() {
        let answer = if number % 2 == 0 { pending.wait() } else { block_on(pending) }.unwrap();
        assert_eq!((answer.outcome, answer.replies.len()), (Outcome::Answered, 2));
        assert!(answer.replies.iter().all(|reply| reply.bytes == question(number).repeat(2)));
        assert_ne!(answer.replies[0].from, answer.replies[1].from);
    }
    while let Some(event) = events.try_recv().unwrap() {
        assert!(!matches!(event, Event::Answer(_)));
    }
    drop(serving.map(|thread| thread.join().unwrap()));
}

#[test]
fn responsible_replies_that_were_accepted_before_a_close_are_not_taken_over() {
    const CALLS: usize = 2000;
    let group = group_name();
    let (node, mut events) = builder("leaver", &[]).inline().unwrap();
    let leaver = node.serve(&group, Founders(2)).unwrap();
    let (other, mut other_events) = builder("stayer", &[]).spawn().unwrap();
    let stayer = other.serve(&group, Founders(2)).unwrap();
    for _ in 0..CALLS {
        stayer.call(Order::Safe, b"job", Collect::Responsible, PATIENCE).unwrap();
    }
    let jobs: Vec<_> = (0..CALLS).map(|_| request(&mut events)).filter(Request::is_mine).collect();
    // An inline engine has taken none of these when the close begins, and they are more than it writes at once.
    jobs.iter().for_each(|job| leaver.reply(job.token(), &[7; 1000]).unwrap());
    node.try_close().unwrap();
    assert!(matches!(leaver.send(Order::Fifo, b"late"), Err(Error::Closed)));
    let mut answered = 0;
    while answered < jobs.len() {
        match other_events.recv_timeout(PATIENCE).unwrap().unwrap() {
            Event::Request(request) => assert!(!request.is_takeover()),
            Event::Answer(answer) => answered += answer.replies.len(),
            _ => {}
        }
    }
}

#[test]
fn threads_that_share_a_client_have_their_requests_delivered_in_the_order_of_their_numbers() {
    const CALLS: u64 = 1000;
    let group = group_name();
    let [mut server] = servers(&group);
    let (node, mut events) = builder("client", &[]).spawn().unwrap();
    let client = node.connect(&group).unwrap();
    let call = |text: String| (client.call(Order::Safe, text.as_bytes(), Collect::First, PATIENCE).unwrap(), text);
    let make_calls = |thread| (0..CALLS).map(|number| call(format!("{thread} {number}"))).collect::<Vec<_>>();
    let mut made = std::thread::scope(|scope| {
        let threads = [0, 1, 2].map(|thread| scope.spawn(move || make_calls(thread)));
        threads.map(|thread| thread.join().unwrap()).concat()
    });
    made.sort();
    let requests: Vec<_> = made.iter().map(|_| request(&mut server.events)).collect();
    assert!(
        requests.iter().map(|r| (r.call(), r.bytes())).eq(made.iter().map(|(call, text)| (*call, text.as_bytes())))
    );
    // Replies in any order reach their own calls.
    requests.iter().rev().for_each(|request| server.service.reply(request.token(), request.bytes()).unwrap());
    for (call, text) in made.iter().rev() {
        let answer = answer(&mut events);
        assert_eq!((answer.call, &answer.replies[0].bytes[..], answer.replies.len()), (*call, text.as_bytes(), 1));
        events.recycle(answer);
    }
}

/// A lone member on an inline node, and the requests of the `count` jobs that it has given itself.
fn lone_worker(settings: &[(&str, &str)], count: usize) -> (Server, Vec<Request>) {
    let (node, mut events) = builder("worker", settings).inline().unwrap();
    let service = node.serve(&group_name(), Founders(1)).unwrap();
    for _ in 0..count {
        service.call(Order::Safe, b"job", Collect::Responsible, PATIENCE).unwrap();
    }
    let jobs = (0..count).map(|_| request(&mut events)).collect();
    (Server { service, events, node }, jobs)
}

#[test]
fn a_message_does_not_overtake_the_responsible_replies_before_it() {
    let (mut worker, jobs) = lone_worker(&[("ring_size", "64KiB")], 4);
    // The log has room for two of these, and would have it for the message.
    jobs.iter().for_each(|job| worker.service.reply(job.token(), &[7; 25_000]).unwrap());
    assert!(matches!(worker.service.send(Order::Causal, b"all done"), Err(Error::Full)));
    for _ in &jobs {
        assert_eq!(answer(&mut worker.events).outcome, Outcome::Answered);
    }
    worker.service.send(Order::Causal, b"all done").unwrap();
}

#[test]
fn a_close_fails_if_a_responsible_reply_that_was_accepted_finds_no_room() {
    let (worker, jobs) = lone_worker(&[("ring_size", "64KiB"), ("failure_timeout", "200ms")], 4);
    jobs.iter().for_each(|job| worker.service.reply(job.token(), &[7; 25_000]).unwrap());
    // Nobody reads the first two, so they keep the log full.
    assert!(matches!(worker.node.try_close(), Err(Error::Undelivered { .. })));
}
