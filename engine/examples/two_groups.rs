//! A shop multicasts orders in one group, and a clerk answers each with an invoice in another. An auditor is in both,
//! behind a link that loses a fifth of its datagrams, and still never sees an invoice before its order.
//!
//! `cargo run --example two_groups`

use std::error::Error;
use std::net::UdpSocket;
use std::time::Duration;
use std::{process, thread};

use vcast::{Builder, Config, Event, Events, Founders, Node, Order};

const ORDERS: u8 = 200;

fn main() -> Result<(), Box<dyn Error>> {
    let [orders, invoices] = ["orders", "invoices"].map(|name| format!("{name}-{}", process::id()));

    // The auditor advertises the lossy link's address, so that all its traffic comes through there.
    let link = UdpSocket::bind("127.0.0.1:0")?;
    let entrance = link.local_addr()?;
    let start = |name: &str, peer: Option<_>| {
        let mut config = Config::default();
        (config.multicast, config.advertise) = (false, peer.is_none().then_some(entrance));
        (config.port, config.failure_timeout) = (Some(0), Duration::from_secs(3));
        Builder::from(config).name(name).peers(peer).spawn()
    };
    let (auditor, audited) = start("auditor", None)?;
    let (shop, _) = start("shop", Some(entrance.to_string()))?;
    let (clerk, mut clerical) = start("clerk", Some(entrance.to_string()))?;
    let exit = auditor.info().local_address;
    thread::spawn(move || {
        let mut datagram = [0; 1 << 16];
        while let Ok(len) = link.recv(&mut datagram) {
            if fastrand::u8(..5) > 0 {
                link.send_to(&datagram[..len], exit).ok();
            }
        }
    });

    let mut selling = shop.join(&orders, Founders(3))?;
    let mut billing = join_both(&clerk, &orders, &invoices)?;
    join_both(&auditor, &orders, &invoices)?;
    thread::spawn(move || -> Result<(), vcast::Error> {
        loop {
            if let Event::Message(order) = clerical.recv()?
                && order.group_id() != billing.id()
            {
                // It is causal, so it leaves only once every member of the other group has the order.
                billing.send(Order::Causal, order.bytes())?;
            }
        }
    });
    for number in 1..=ORDERS {
        let ticket = selling.send(Order::Fifo, &[number])?;
        selling.wait_stable(ticket, Duration::from_secs(60))?;
    }
    audit(audited, &orders)?;
    [shop, clerk, auditor].iter().try_for_each(Node::try_close)?;
    Ok(())
}

fn join_both(node: &Node, orders: &str, invoices: &str) -> Result<vcast::Group, vcast::Error> {
    node.join(orders, Founders(3))?;
    node.join(invoices, Founders(2))
}

fn audit(mut events: Events, orders: &str) -> Result<(), vcast::Error> {
    let (mut ordered, mut invoiced) = (0, 0);
    while invoiced < ORDERS {
        if let Event::Message(message) = events.recv()? {
            *(if message.view().group() == orders { &mut ordered } else { &mut invoiced }) = message.bytes()[0];
            assert!(invoiced <= ordered, "invoice {invoiced} came before its order");
        }
    }
    println!("each of {ORDERS} invoices came after its order");
    Ok(())
}
