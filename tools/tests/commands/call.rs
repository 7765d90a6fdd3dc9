//! `vcast call`, to replicas and to a service that run in the test's own process.

use std::io::{self, Read, Write};
use std::process::Output;
use std::thread;

use vcast::{Context, Event, Founders, Input, Machine, Node};

use crate::support::*;

/// Numbers its commands, and pushes each back.
#[derive(Default)]
struct Counter(u8);

impl Machine for Counter {
    fn apply(&mut self, cx: &mut Context, input: Input<'_>) {
        match input {
            Input::Command { session, bytes: b"quit" } => cx.close(session),
            Input::Command { session, bytes } => {
                self.0 += 1;
                cx.push(session, bytes);
                cx.reply(self.0.to_string().as_bytes());
            }
            _ => {}
        }
    }

    fn query(&self, question: &[u8], reply: &mut Vec<u8>) {
        reply.extend([question, self.0.to_string().as_bytes()].concat());
    }

    fn save(&self, to: &mut dyn Write) -> io::Result<()> {
        to.write_all(&[self.0])
    }

    fn load(from: &mut dyn Read) -> io::Result<Self> {
        let mut count = [0];
        from.read_exact(&mut count).map(|()| Self(count[0]))
    }
}

fn call(group: &str, flags: &str, input: &str) -> Output {
    run(&mut vcast(&format!("call {group} {flags}")), input.as_bytes())
}

#[track_caller]
fn replies(group: &str, flags: &str, input: &str) -> String {
    let output = call(group, flags, input);
    assert!(output.status.success() && output.stderr.is_empty(), "{}", said(&output));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn replicas_reply_to_commands_and_queries_and_top_counts_them() {
    let (group, (node, _)) = (unique_group(), Node::builder().spawn().unwrap());
    let mut replica = node.replicate(&group, Founders(1).journal_in_memory(), Counter::default()).unwrap();
    let (stopper, running) = (replica.stopper(), thread::spawn(move || replica.run()));
    assert_eq!(replies(&group, "", "a\n\nc"), "1\n2\n3\n");
    assert_eq!(replies(&group, "--query", "count=\n"), "count=3\n");
    let json = "{\"event\":\"push\",\"text\":\"d\"}\n{\"event\":\"reply\",\"line\":1,\"text\":\"4\"}\n";
    assert_eq!(replies(&group, "--json", "d\n"), json);

    let dismissed = call(&group, "", "e\nquit\nf\n");
    assert_eq!((dismissed.status.code(), &dismissed.stdout[..]), (Some(1), &b"5\n\n"[..]));
    assert!(said(&dismissed).contains("line 3 was not done"), "{}", said(&dismissed));

    let _session = node.session(&group).unwrap();
    until("top shows the session", || {
        let report = said(&run(&mut vcast("top --once --interval 100ms"), b""));
        report.split(&group).skip(1).any(|after| after.lines().nth(1).is_some_and(|line| line.contains("1 session, ")))
    });
    stopper.stop();
    running.join().unwrap().unwrap();
}

#[test]
fn a_service_that_replies_out_of_order_has_its_replies_printed_in_order() {
    let (group, (node, mut events)) = (unique_group(), Node::builder().spawn().unwrap());
    let service = node.serve(&group, Founders(1)).unwrap();
    let serving = thread::spawn(move || {
        let mut requests = Vec::new();
        while requests.len() < 3 {
            if let Event::Request(request) = events.recv().unwrap() {
                requests.push(request);
            }
        }
        for request in requests.iter().rev() {
            service.reply(request.token(), &request.bytes().to_ascii_uppercase()).unwrap();
        }
        events
    });
    assert_eq!(replies(&group, "", "a\nb\nc\n"), "A\nB\nC\n");
    serving.join().unwrap();
}

#[test]
fn a_group_that_is_missing_or_answers_no_calls_is_refused() {
    let (group, (node, _events)) = (unique_group(), Node::builder().spawn().unwrap());
    assert_refused(&call(&group, "--timeout 50ms", ""), &["neither a service nor"]);
    let _member = node.join(&group, Founders(1)).unwrap();
    assert_refused(&call(&group, "", ""), &["answer no calls"]);
}
