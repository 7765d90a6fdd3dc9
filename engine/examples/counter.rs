//! The program of `docs/tutorial.md`. `counter NAME` runs one of three replicas, and `counter` takes the next number.

use std::io::{self, Read, Write};
use vcast::{Context, Founders, Input, Machine, Node};

struct Counter(u64);

impl Machine for Counter {
    fn apply(&mut self, cx: &mut Context, input: Input) {
        if let Input::Command { .. } = input {
            self.0 += 1;
            cx.reply(self.0.to_string().as_bytes());
        }
    }
    fn save(&self, to: &mut dyn Write) -> io::Result<()> {
        write!(to, "{}", self.0)
    }
    fn load(from: &mut dyn Read) -> io::Result<Self> {
        io::read_to_string(from)?.parse().map(Self).map_err(io::Error::other)
    }
}

fn replica(name: &str) -> Result<(), vcast::Error> {
    let (node, _events) = Node::builder().name(name).spawn()?;
    node.replicate("counter", Founders(3).journal(format!("journal-{name}")), Counter(0))?.run()
}

fn client() -> Result<(), vcast::Error> {
    let (node, _events) = Node::builder().spawn()?;
    let reply = node.session("counter")?.call(b"next").wait()?; // or .await
    println!("{}", String::from_utf8_lossy(&reply));
    node.try_close()
}

fn main() -> Result<(), vcast::Error> {
    match std::env::args().nth(1) {
        Some(name) => replica(&name),
        None => client(),
    }
}

#[test]
fn counts_once_whatever_fails() -> Result<(), vcast::testing::Failure> {
    let mut cluster = vcast::testing::Cluster::new(3, /* seed */ 1, || Counter(0));
    let client = cluster.client();
    let leader = cluster.leader()?;
    let first = cluster.send(client, b"next");
    cluster.cut_power(leader);
    assert_eq!(cluster.wait(first)?, b"1");

    cluster.start(leader);
    cluster.random_faults();
    for count in 2..20 {
        cluster.advance(std::time::Duration::from_millis(100))?;
        assert_eq!(cluster.call(client, b"next")?, count.to_string().as_bytes());
    }
    Ok(())
}
