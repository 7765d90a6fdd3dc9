//! Long paths and thin links, in the simulator. A seed always gives the same figures.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, value_parser};
use vcast::sim::topic::{self as topic_sim, Stream, ThinLink};

use super::Table;
use crate::options::parse_size;
use crate::plot::{Axis, Plot, Scale};

#[derive(Args)]
pub struct Distant {
    /// The round trips between any two nodes
    #[arg(long, value_name = "MILLISECONDS,...", value_delimiter = ',', default_value = "1,30,120,250,500", value_parser = value_parser!(u16).range(1..=2000))]
    round_trip: Vec<u16>,
    /// How many subscribers
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u16).range(1..=1000))]
    subscribers: u16,
    /// The share of datagrams that are lost
    #[arg(long, value_name = "PERCENT", default_value_t = 1, value_parser = value_parser!(u8).range(..100))]
    loss: u8,
    /// Messages of 1,000 bytes a second, which are published for 20 seconds
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..=50_000))]
    rate: u32,
    /// Without multicast
    #[arg(long)]
    unicast: bool,
    /// The simulator's seed
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub fn distant(options: &Distant, plot: Option<&Path>) -> Result<Table> {
    let stream = Stream { count: 20 * options.rate, len: 1000, interval: Duration::from_secs(1) / options.rate };
    let (subscribers, loss) = (options.subscribers.into(), f64::from(options.loss) / 100.0);
    let row = |&milliseconds: &u16| {
        let round_trip = Duration::from_millis(milliseconds.into());
        let found = topic_sim::long_path(options.seed, subscribers, round_trip, loss, !options.unicast, stream)?;
        Ok([
            milliseconds.into(),
            100.0 * found.delivered,
            1000.0 * found.longest_delay.as_secs_f64(),
            found.amplification,
        ])
    };
    let columns = [("round_trip_ms", 0), ("delivered_percent", 3), ("longest_delay_ms", 0), ("sent_ratio", 2)];
    let table = Table::new(columns, options.round_trip.iter().map(row).collect::<Result<_>>()?);
    let title = format!("The longest wait for a message, at {}% loss", options.loss);
    let x = Axis { label: "round trip, ms", scale: Scale::Linear };
    let y = Axis { label: "delay, ms", scale: Scale::Linear };
    let series = [("longest_delay_ms", "longest delay")];
    table.with_lines(&series, Plot { title: &title, x, y }, plot)
}

#[derive(Args)]
pub struct Thin {
    /// The bytes that can wait at each slow port
    #[arg(long, value_name = "SIZE,...", value_delimiter = ',', default_value = "32KiB,128KiB,512KiB", value_parser = parse_size)]
    queue: Vec<usize>,
    /// The speed of those ports
    #[arg(long, value_name = "MBIT/S", default_value_t = 100, value_parser = value_parser!(u16).range(1..))]
    link: u16,
    /// Slow the publisher's port, and not the subscribers'
    #[arg(long)]
    at_publisher: bool,
    /// How many subscribers
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u16).range(1..=100))]
    subscribers: u16,
    /// The simulator's seed
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub fn thin(options: &Thin, plot: Option<&Path>) -> Result<Table> {
    const FRAMES: Stream = Stream { count: 50, len: 1_000_000, interval: Duration::from_millis(200) };
    let row = |&queue: &usize| {
        let link = ThinLink { rate: u64::from(options.link) * 1_000_000, queue, at_publisher: options.at_publisher };
        let live = topic_sim::thin_link(options.seed, options.subscribers.into(), link, FRAMES)?;
        let replay = topic_sim::thin_replay(options.seed, link)?;
        Ok([
            queue as f64 / 1024.0,
            100.0 * live.delivered,
            live.amplification,
            1000.0 * live.longest_delay.as_secs_f64(),
            100.0 * replay.delivered,
            replay.amplification,
            replay.longest_delay.as_secs_f64(),
        ])
    };
    let columns = [
        ("queue_kib", 0),
        ("delivered_percent", 1),
        ("sent_ratio", 2),
        ("longest_delay_ms", 0),
        ("replayed_percent", 1),
        ("replay_sent_ratio", 2),
        ("replay_seconds", 2),
    ];
    let table = Table::new(columns, options.queue.iter().map(row).collect::<Result<_>>()?);
    let title = format!("What the publisher sends, over ports of {} Mbit/s", options.link);
    let x = Axis { label: "queue, KiB", scale: Scale::Log2 };
    let y = Axis { label: "bytes sent for each byte of a message", scale: Scale::Linear };
    let series = [("sent_ratio", "frames of 1 MB"), ("replay_sent_ratio", "history")];
    table.with_lines(&series, Plot { title: &title, x, y }, plot)
}
