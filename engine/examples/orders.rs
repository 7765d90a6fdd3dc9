//! The first program of `docs/rust.md`. Run it twice, and stop or restart either copy.

use std::time::Duration;
use vcast::{Event, Founders, Node, Order};

fn main() -> Result<(), vcast::Error> {
    let (node, mut events) = Node::builder().spawn()?;
    let mut orders = node.join("orders", Founders(2))?; // run this twice
    orders.send(Order::Total, b"buy 100")?;
    while let Some(event) = events.recv_timeout(Duration::from_secs(60))? {
        match event {
            Event::View(view) => println!("{view}"),
            Event::Message(message) => println!("{}: {}", message.sender(), message.text()),
            _ => {}
        }
    }
    node.try_close() // fails if the order may not have reached the group
}
