//! One replica. It multicasts the commands on its standard input, and applies those delivered.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;
use std::time::Duration;

use vcast::{Error, Event, Founders, Group, Node, Order};

use crate::Result;

#[derive(Default)]
struct Store(BTreeMap<String, String>);

impl Store {
    fn apply(&mut self, command: &str) {
        match command.split(' ').collect::<Vec<_>>()[..] {
            ["append", key, text] => self.0.entry(key.to_owned()).or_default().push_str(text),
            ["report"] => {
                let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&self.0);
                println!("{} writes, hash {hash:016x}", self.writes());
            }
            _ => {}
        }
    }

    fn writes(&self) -> usize {
        self.0.values().map(String::len).sum()
    }

    /// The commands that rebuild the store.
    fn snapshot(&self) -> String {
        self.0.iter().map(|(key, value)| format!("append {key} {value}\n")).collect()
    }
}

fn forward_input(mut group: Group) -> Result<()> {
    for line in std::io::stdin().lines() {
        let line = line?;
        loop {
            match group.send_wait(Order::Safe, line.as_bytes(), Duration::MAX) {
                Err(Error::Full) => {}
                sent => break sent.map(drop)?,
            }
        }
    }
    group.leave();
    Ok(())
}

pub fn serve(group: &str, name: &str) -> Result<()> {
    let (node, mut events) = Node::builder().name(name).spawn()?;
    let group = node.join(group, Founders(3).with_state())?;
    let sender = std::thread::spawn(move || forward_input(group));
    let (mut store, mut state) = (Store::default(), Vec::new());
    loop {
        match events.recv()? {
            Event::Message(message) => store.apply(str::from_utf8(message.bytes())?),
            Event::View(view) if view.number() == 1 => println!("{name} is in {view}"),
            Event::StateRequest(mut joiner) => {
                // The snapshot is taken here, exactly at the view, and written while the store runs on.
                let snapshot = store.snapshot();
                std::thread::spawn(move || joiner.write_all(snapshot.as_bytes()).map(|()| joiner.finish()));
            }
            Event::State(piece) => {
                state.extend_from_slice(piece.bytes());
                if piece.is_last() {
                    str::from_utf8(&std::mem::take(&mut state))?.lines().for_each(|command| store.apply(command));
                    println!("{name} has joined, with a state of {} writes", store.writes());
                }
            }
            // The node joins again by itself, and is given the state afresh.
            Event::Excluded(_) => (store, state) = Default::default(),
            // A close does not report again what this event has told.
            Event::Left(departure) if departure.reason.is_some() => return Err(departure.to_string().into()),
            Event::Left(_) => break,
            _ => {}
        }
    }
    sender.join().map_err(|_| "the sender panicked")??;
    Ok(node.try_close()?)
}
