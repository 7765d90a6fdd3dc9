//! Bimodality and scale, in the simulator. A seed always gives the same figures.

use std::path::Path;

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use vcast::sim::topic as topic_sim;

use super::Table;
use crate::plot::{self, Axis, Plot};

#[derive(Args)]
pub struct Bimodal {
    /// How many subscribers
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u16).range(1..=5000))]
    subscribers: u16,
    /// The share of datagrams that are lost
    #[arg(long, value_name = "PERCENT", default_value_t = 5, value_parser = value_parser!(u8).range(..100))]
    loss: u8,
    /// How many publishers die, each before an audience of its own
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    trials: u32,
    /// The seed of the first trial
    #[arg(long, default_value_t = 1)]
    seed: u32,
}

pub fn bimodal(options: &Bimodal, plot: Option<&Path>) -> Result<Table> {
    let mut rows: Vec<_> = (0..=options.subscribers).map(|reached| [reached.into(), 0.0, 0.0]).collect();
    for seed in (options.seed.into()..).take(options.trials as usize) {
        let reach = topic_sim::publisher_dies(seed, options.subscribers.into(), f64::from(options.loss) / 100.0)?;
        rows[reach.at_first][1] += 1.0;
        rows[reach.in_the_end][2] += 1.0;
    }
    let table = Table::new([("subscribers_reached", 0), ("trials_at_first", 0), ("trials_after_gossip", 0)], rows);
    if let Some(path) = plot {
        let title = format!("The publisher dies during its multicast, at {}% loss", options.loss);
        let x = Axis { label: "subscribers that get the message", scale: plot::Scale::Linear };
        let y = Axis { label: "trials", scale: plot::Scale::Log10 };
        let series =
            [table.series("trials_after_gossip", "after gossip"), table.series("trials_at_first", "multicast alone")];
        Plot { title: &title, x, y }.histogram(&series, path)?;
    }
    Ok(table)
}

#[derive(Args)]
pub struct Scale {
    /// The sizes of the audiences
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_value = "50,100,250,500,1000", value_parser = value_parser!(u16).range(1..=10_000))]
    subscribers: Vec<u16>,
    /// The share of datagrams that are lost
    #[arg(long, value_name = "PERCENT", default_value_t = 20, value_parser = value_parser!(u8).range(..100))]
    loss: u8,
    /// How many messages of 1,000 bytes are published, at 200 a second
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    messages: u32,
    /// Without multicast
    #[arg(long)]
    unicast: bool,
    /// The simulator's seed
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub fn scale(options: &Scale, plot: Option<&Path>) -> Result<Table> {
    let row = |&subscribers: &u16| {
        let loss = f64::from(options.loss) / 100.0;
        let found = topic_sim::scale(options.seed, subscribers.into(), options.messages, loss, !options.unicast)?;
        ensure!(found.unreported == 0, "{} messages were neither delivered nor reported missed", found.unreported);
        let delivered = 100.0 * found.delivered as f64 / (found.delivered + found.missed) as f64;
        let [mean, busiest, publisher] = [found.mean, found.busiest, found.publisher].map(|load| load.bytes / 1000.0);
        Ok([subscribers.into(), delivered, found.missed as f64, found.mean.datagrams, mean, busiest, publisher])
    };
    let columns = [
        ("subscribers", 0),
        ("delivered_percent", 4),
        ("missed", 0),
        ("mean_datagrams_per_s", 0),
        ("mean_kb_per_s", 1),
        ("busiest_kb_per_s", 1),
        ("publisher_kb_per_s", 1),
    ];
    let table = Table::new(columns, options.subscribers.iter().map(row).collect::<Result<_>>()?);
    let title = format!("Repair and gossip for a feed of 200 kB/s, at {}% loss", options.loss);
    let x = Axis { label: "subscribers", scale: plot::Scale::Linear };
    let y = Axis { label: "sent and received, kB/s", scale: plot::Scale::Linear };
    let series = [
        ("mean_kb_per_s", "mean subscriber"),
        ("busiest_kb_per_s", "busiest subscriber"),
        ("publisher_kb_per_s", "publisher"),
    ];
    table.with_lines(&series, Plot { title: &title, x, y }, plot)
}
