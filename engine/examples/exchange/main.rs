//! An exchange: `cargo run -p vcast --example exchange`, and `cargo test -p vcast --example exchange`.
//!
//! Two gateways trade through three replicas of the order book in `book.rs`. All replicas are killed on the way. The
//! gateways still get each fill once, and a subscriber that comes late still knows the whole volume.

mod book;
#[path = "../support/mod.rs"]
mod support;
#[cfg(test)]
mod tests;

use std::time::Duration;

use book::{Book, Command, Report, Side, Traded, encode};
use support::{Replicas, Result};
use vcast::{Node, Session};

const TRADES: u32 = 200;
const PATIENCE: Duration = Duration::from_secs(60);

fn place(gateway: &Session, side: Side, price: u32, lifetime: Option<Duration>) -> Result<u64> {
    let reply = gateway.call(&encode(&Command::Place { side, price, quantity: 10, lifetime })).wait()?;
    match postcard::from_bytes(&reply)? {
        Report::Accepted { order } => Ok(order),
        other => Err(format!("the order was not accepted: {other:?}").into()),
    }
}

fn next_report(gateway: &Session) -> Result<Report> {
    Ok(postcard::from_bytes(&gateway.next_push(PATIENCE)?.bytes)?)
}

fn trade(seller: &Session, buyer: &Session, prices: std::ops::Range<u32>) -> Result<()> {
    for price in prices {
        let (offer, bid) = (place(seller, Side::Sell, price, None)?, place(buyer, Side::Buy, price + 1, None)?);
        assert_eq!(next_report(seller)?, Report::Filled { order: offer, price, quantity: 10 });
        assert_eq!(next_report(buyer)?, Report::Filled { order: bid, price, quantity: 10 });
    }
    Ok(())
}

fn main() -> Result<()> {
    let mut replicas = Replicas::start("exchange", Book::default())?;
    let (node, _events) = Node::builder().spawn()?;
    let (seller, buyer) = (node.session(&replicas.group)?, node.session(&replicas.group)?);
    trade(&seller, &buyer, 0..TRADES / 2)?;

    let market = node.session(&replicas.group)?;
    let mut volume = postcard::from_bytes::<Traded>(&market.subscribe()?.snapshot)?.quantity;
    let order = place(&seller, Side::Sell, 1000, Some(Duration::from_millis(50)))?;
    replicas.kill_and_restart_all()?;
    assert_eq!(next_report(&seller)?, Report::Expired { order });
    println!("order {order} expired, though all replicas were killed");

    replicas.kill_one()?;
    trade(&seller, &buyer, TRADES / 2..TRADES)?;
    for _ in TRADES / 2..TRADES {
        volume += postcard::from_bytes::<Traded>(&market.next_push(PATIENCE)?.bytes)?.quantity;
    }
    assert_eq!(volume, 10 * u64::from(TRADES));
    println!("each of {TRADES} trades was reported once to each side, and the market data adds up to {volume}");

    place(&seller, Side::Sell, 1000, None)?;
    seller.close()?;
    assert_eq!(buyer.query(b"").wait()?, encode(&[0_u64; 2]));
    println!("the seller's last order was cancelled when it disconnected");
    Ok(node.try_close()?)
}
