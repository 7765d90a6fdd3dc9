//! The order book in the test kit. These need no network, and take no real time to wait.

use std::time::Duration;

use vcast::testing::{Client, Cluster, Failure};

use crate::book::{Book, Command, Report, Side, encode};

fn order(side: Side, price: u32, quantity: u32, lifetime: Option<Duration>) -> Vec<u8> {
    encode(&Command::Place { side, price, quantity, lifetime })
}

fn reports(cluster: &Cluster<Book>, gateway: Client) -> Vec<Report> {
    cluster.pushes(gateway).iter().map(|push| postcard::from_bytes(&push.bytes).unwrap()).collect()
}

fn filled(cluster: &Cluster<Book>, gateway: Client) -> u64 {
    let quantity = |report| if let Report::Filled { quantity, .. } = report { u64::from(quantity) } else { 0 };
    reports(cluster, gateway).into_iter().map(quantity).sum()
}

/// The quantities that rest on the buying and on the selling side.
fn resting(cluster: &mut Cluster<Book>, gateway: Client) -> Result<[u64; 2], Failure> {
    Ok(postcard::from_bytes(&cluster.query(gateway, b"")?).unwrap())
}

#[test]
fn a_fill_is_reported_once_though_the_leader_dies() -> Result<(), Failure> {
    let mut cluster = Cluster::new(3, 1, Book::default);
    let (seller, buyer) = (cluster.client(), cluster.client());
    cluster.call(seller, &order(Side::Sell, 100, 5, None))?;
    let leader = cluster.leader()?;
    cluster.partition(&[], &[seller]);
    cluster.call(buyer, &order(Side::Buy, 101, 3, None))?;
    cluster.cut_power(leader);
    cluster.heal();
    assert_eq!(resting(&mut cluster, seller)?, [0, 2]);
    cluster.settle()?;
    assert!(matches!(reports(&cluster, seller)[..], [Report::Filled { price: 100, quantity: 3, .. }]));
    Ok(())
}

#[test]
fn an_order_expires_after_a_day() -> Result<(), Failure> {
    let hour = Duration::from_secs(3600);
    let mut cluster = Cluster::new(3, 1, Book::default);
    let gateway = cluster.client();
    cluster.call(gateway, &order(Side::Buy, 100, 5, Some(24 * hour)))?;
    cluster.skip(23 * hour)?;
    assert_eq!(reports(&cluster, gateway), []);
    cluster.skip(hour)?;
    assert!(matches!(reports(&cluster, gateway)[..], [Report::Expired { .. }]));
    Ok(())
}

#[test]
fn the_orders_of_a_gateway_that_dies_are_cancelled() -> Result<(), Failure> {
    let mut cluster = Cluster::new(3, 1, Book::default);
    let (gateway, other) = (cluster.client(), cluster.client());
    cluster.call(gateway, &order(Side::Buy, 100, 5, None))?;
    cluster.kill_client(gateway);
    assert_eq!(resting(&mut cluster, other)?, [5, 0]);
    cluster.advance(Duration::from_secs(12))?;
    assert_eq!(resting(&mut cluster, other)?, [0, 0]);
    Ok(())
}

#[test]
fn every_share_is_filled_or_rests_whatever_fails() -> Result<(), Failure> {
    for seed in 0..10 {
        let mut cluster = Cluster::new(3, seed, Book::default);
        let (seller, buyer) = (cluster.client(), cluster.client());
        cluster.random_faults();
        for round in 0..40 {
            let offer = cluster.send(seller, &order(Side::Sell, 100 + round % 7, 3, None));
            cluster.call(buyer, &order(Side::Buy, 100 + round % 5, 4, None))?;
            cluster.wait(offer)?;
            cluster.advance(Duration::from_millis(30))?;
        }
        cluster.heal();
        let [bids, offers] = resting(&mut cluster, buyer)?;
        cluster.settle()?;
        assert_eq!((filled(&cluster, buyer) + bids, filled(&cluster, seller) + offers), (160, 120), "seed {seed}");
    }
    Ok(())
}
