//! Run this in two terminals: each greets the other, and both see the greetings in one order.

use vcast::{Event, Founders, Node, Order};

fn main() -> Result<(), vcast::Error> {
    let (node, mut events) = Node::builder().spawn()?;
    let mut group = node.join("hello", Founders(2))?;
    group.send(Order::Total, b"hello")?;
    let mut greetings = 0;
    while greetings < 2 {
        match events.recv()? {
            Event::View(view) => println!("{view}"),
            Event::Message(message) => {
                println!("{}: {}", message.sender(), message.text());
                greetings += 1;
            }
            _ => {}
        }
    }
    node.try_close()
}
