//! The first program of the README. Run it twice, and stop or restart either copy.

use vcast::{Event, Founders, Node, Order};

fn main() -> Result<(), vcast::Error> {
    let (node, mut events) = Node::builder().spawn()?;
    let mut orders = node.join("orders", Founders(2))?; // run this twice
    orders.send(Order::Total, b"buy 100")?;
    loop {
        match events.recv()? {
            Event::View(view) => println!("{view}"),
            Event::Message(message) => println!("{}: {}", message.sender(), message.text()),
            _ => {}
        }
    }
}
