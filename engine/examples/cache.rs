//! Cache invalidation through a topic: `cargo run -p vcast --example cache`.
//!
//! A writer publishes the key that it has changed, and a cache forgets that key.

use std::collections::BTreeMap;

use vcast::{Event, Node, Start};

fn main() -> Result<(), vcast::Error> {
    let topic = &format!("changed-{}", std::process::id());
    let mut cache = BTreeMap::from([(b"ACME".to_vec(), 101), (b"INITECH".to_vec(), 7)]);
    let (node, mut events) = Node::builder().spawn()?;
    let _subscription = node.subscribe(topic, Start::History)?;

    let (writer, _events) = Node::builder().spawn()?;
    let mut changes = writer.publish(topic)?;
    changes.send(b"ACME")?;

    while cache.contains_key(b"ACME".as_slice()) {
        match events.recv()? {
            Event::Message(changed) => {
                cache.remove(changed.bytes());
            }
            Event::Gap(_) => cache.clear(), // Some keys were missed, and nobody can say which.
            _ => {}
        }
    }
    println!("the cache has forgotten ACME, and keeps {} other key", cache.len());
    writer.try_close()?;
    node.try_close()
}
