//! A member that joins is given the group's state: `cargo run -p vcast --example state_transfer`.
//!
//! The state is the sum of the numbers that have been sent. A `Machine` does all this by itself, on a journal: see `kv`.

use std::io::Write;

use vcast::{Event, Events, Founders, Node, Order};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Adds up the messages, until a zero.
fn add_up(mut events: Events) -> Result<u64> {
    let (mut sum, mut state) = (0, Vec::new());
    loop {
        match events.recv()? {
            Event::Message(message) if message.bytes() == [0] => return Ok(sum),
            Event::Message(message) => sum += u64::from(message.bytes()[0]),
            // This comes exactly at the joiner's first view. Hand a large state to another thread to write.
            Event::StateRequest(mut joiner) => {
                joiner.write_all(&sum.to_le_bytes())?;
                joiner.finish();
            }
            // The joiner gets the whole state before any message.
            Event::State(piece) => {
                state.extend_from_slice(piece.bytes());
                if piece.is_last() {
                    sum = u64::from_le_bytes(state[..].try_into()?);
                }
            }
            // The node joins again by itself, and is given the state afresh.
            Event::Excluded(_) => (sum, state) = (0, Vec::new()),
            _ => {}
        }
    }
}

fn main() -> Result<()> {
    let name = format!("sum-{}", std::process::id());
    let (founder, events) = Node::builder().name("founder").spawn()?;
    let mut group = founder.join(&name, Founders(1).with_state())?;
    let founder_sum = std::thread::spawn(|| add_up(events));
    for number in 1..=100 {
        let ticket = group.send(Order::Total, &[number])?;
        group.wait_stable(ticket, std::time::Duration::MAX)?;
    }

    let (joiner, events) = Node::builder().name("joiner").spawn()?;
    let mut group = joiner.join(&name, Founders(2).with_state())?;
    group.send(Order::Total, &[50])?;
    group.send(Order::Total, &[0])?;
    let sums = [add_up(events)?, founder_sum.join().map_err(|_| "the founder panicked")??];
    assert_eq!(sums, [5100, 5100]);
    println!("both have the sum 5100, of which the joiner was given 5050 as state");
    Ok(())
}
