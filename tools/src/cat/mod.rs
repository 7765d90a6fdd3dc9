//! `vcast cat`: lines in, messages out.

mod input;
mod output;
mod relay;
mod sender;

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{process, thread};

use anyhow::Result;
use vcast::{Builder, Founders, Join, Node};

use self::input::Input;
use self::output::Output;
use self::relay::Relay;
use self::sender::Sender;
use crate::json::Order;
use crate::options::NodeOptions;
use crate::signals::Signals;
use crate::text::note;

/// After a signal and the leave, how long standard output has to take what is left.
const LAST_OUTPUT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Options {
    /// The group's name
    group: String,
    /// How many processes must meet to found the group: its full size, or 1 to create it
    #[arg(long, value_name = "N")]
    founders: usize,
    /// The ordering of this member's messages
    #[arg(long, value_enum, default_value = "total")]
    order: Order,
    /// Keep receiving after the end of input
    #[arg(long)]
    stay: bool,
    /// Go on without a quorum, at the price of discarded history; all members must agree
    #[arg(long)]
    available: bool,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Also print each line as it is sent, so that `vcast check` can judge causal order
    #[arg(long, requires = "json")]
    record_sends: bool,
    /// Print the counters at the end
    #[arg(long, requires = "json")]
    counters: bool,
    #[command(flatten)]
    node: NodeOptions,
}

pub fn run(options: &Options) -> Result<()> {
    let config = options.node.config()?;
    let signals = Signals::hold()?;
    let (node, events) = Builder::from(config).spawn()?;
    let join = Join::from(Founders(options.founders));
    let group = node.join(&options.group, if options.available { join.available() } else { join })?;

    let input = Input::new(group.max_message())?;
    let output = Output::new(options.json, options.record_sends.then_some(options.order))?;
    let sender = SharedSender(Arc::new(Mutex::new(Sender::new(group, options.order.into()))));
    let leaving = (node.clone(), sender.clone());
    signals.on_first(move || leave_and_exit(&leaving.0, &leaving.1));
    announce(&node, &options.group);

    let mut relay = Relay { input, output, sender: sender.clone() };
    let outcome = relay.run(events, options.stay);
    node.close();
    let reported = if options.counters { relay.counters(&node) } else { Ok(()) };
    match outcome.and(reported) {
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(ErrorKind::BrokenPipe) => Ok(()),
        outcome => outcome.and_then(|()| sender.lock().verdict()),
    }
}

/// Never locked across a call that can block, so that a signal's thread can always reach it.
#[derive(Clone)]
struct SharedSender(Arc<Mutex<Sender>>);

impl SharedSender {
    fn lock(&self) -> MutexGuard<'_, Sender> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The main thread normally sees the leave and ends the process first, unless it is stuck in a write.
fn leave_and_exit(node: &Node, sender: &SharedSender) {
    sender.lock().group.leave();
    node.close();
    thread::sleep(LAST_OUTPUT);
    let verdict = sender.lock().verdict();
    let status = verdict.is_err().into();
    // Standard error may be just as stuck.
    thread::spawn(move || process::exit(crate::status(verdict).into()));
    thread::sleep(LAST_OUTPUT);
    process::exit(status);
}

fn announce(node: &Node, group: &str) {
    let info = node.info();
    note(format_args!(
        "{} is joining {group} on interface {} at {}, by {}, with transport {}",
        info.name,
        info.interface,
        info.address,
        if info.multicast { "multicast" } else { "unicast" },
        info.transport
    ));
}
