//! `vcast pub` and `vcast sub`: the two halves of `cat`, for topics.

use anyhow::{Result, ensure};
use vcast::{Error, Node, Start, Topic};

use super::relay::Phase;
use super::{Plan, relay};
use crate::json::Order;
use crate::options::NodeOptions;

#[derive(clap::Args)]
struct Common {
    /// The topic's name
    topic: String,
    /// A topic keeps only each publisher's own order
    #[arg(long, value_enum, default_value = "fifo", hide = true)]
    order: Order,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Print the counters at the end
    #[arg(long, requires = "json")]
    counters: bool,
    #[command(flatten)]
    node: NodeOptions,
}

#[derive(clap::Args)]
pub struct PubOptions {
    /// Keep serving repairs and history after the end of input
    #[arg(long)]
    stay: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct SubOptions {
    /// Start with the oldest messages that are still retained
    #[arg(long)]
    history: bool,
    /// A subscriber reads no input, so it always stays
    #[arg(long, hide = true)]
    stay: bool,
    #[command(flatten)]
    common: Common,
}

pub fn publish(options: &PubOptions) -> Result<()> {
    run(&options.common, true, options.stay, Node::publish)
}

pub fn subscribe(options: &SubOptions) -> Result<()> {
    let start = if options.history { Start::History } else { Start::Live };
    run(&options.common, false, true, |node, name| node.subscribe(name, start))
}

fn run(common: &Common, reads: bool, stay: bool, open: impl FnOnce(&Node, &str) -> Result<Topic, Error>) -> Result<()> {
    let &Common { order, json, counters, .. } = common;
    ensure!(
        matches!(order, Order::Fifo),
        "a topic keeps only each publisher's own order; leave out --order, or use a group with `vcast cat`"
    );
    let plan = Plan { phase: Phase::Joined, order, reads, stay, json, record_sends: false, counters };
    relay(&common.node, &plan, |node| open(node, &common.topic).map(|topic| topic.into_group().into()))
}
