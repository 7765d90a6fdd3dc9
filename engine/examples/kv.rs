//! A replicated key-value store: `cargo run -p vcast --example kv`.
//!
//! It starts three replicas on loopback, writes while it kills one and then all, and checks that no write is lost or
//! doubled.

mod support;

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};

use support::{Replicas, Result};
use vcast::{Context, Input, Machine, Node};

/// A command is a line `KEY TEXT`, which appends the text to the key's value. A query is a key.
#[derive(Default)]
struct Store(BTreeMap<String, String>);

impl Store {
    fn append(&mut self, command: &str) -> Option<()> {
        let (key, text) = command.split_once(' ').filter(|_| !command.contains(['\n', '\r']))?;
        self.0.entry(key.to_owned()).or_default().push_str(text);
        Some(())
    }
}

impl Machine for Store {
    fn apply(&mut self, cx: &mut Context, input: Input<'_>) {
        if let Input::Command { bytes, .. } = input {
            let done = str::from_utf8(bytes).ok().and_then(|command| self.append(command));
            cx.reply(if done.is_some() { b"ok" } else { b"expected KEY TEXT" });
        }
    }

    fn query(&self, key: &[u8], reply: &mut Vec<u8>) {
        if let Some(value) = str::from_utf8(key).ok().and_then(|key| self.0.get(key)) {
            reply.extend(value.bytes());
        }
    }

    fn save(&self, to: &mut dyn Write) -> io::Result<()> {
        self.0.iter().try_for_each(|(key, value)| writeln!(to, "{key} {value}"))
    }

    fn load(from: &mut dyn Read) -> io::Result<Self> {
        let mut store = Self::default();
        for line in BufReader::new(from).lines() {
            store.append(&line?).ok_or(io::ErrorKind::InvalidData)?;
        }
        Ok(store)
    }
}

fn main() -> Result<()> {
    let mut replicas = Replicas::start("kv", Store::default())?;
    let (node, _events) = Node::builder().spawn()?;
    let store = node.session(&replicas.group)?;
    let mut calls = Vec::new();
    for write in 0..3000 {
        calls.push(store.send(format!("key-{} {write},", write % 10).as_bytes())?);
        if write % 1000 == 500 {
            calls.drain(..400).try_for_each(|call| call.wait().map(drop))?;
        }
        match write {
            1000 => replicas.kill_one()?,
            2000 => replicas.kill_and_restart_all()?,
            _ => {}
        }
    }
    calls.into_iter().try_for_each(|call| call.wait().map(drop))?;
    for key in 0..10 {
        let expected: String = (key..3000).step_by(10).map(|write| format!("{write},")).collect();
        assert_eq!(store.query(format!("key-{key}").as_bytes()).wait()?, expected.as_bytes());
    }
    println!("all 3000 writes are there, once each and in order, after a kill of one replica and then of all");
    Ok(node.try_close()?)
}
