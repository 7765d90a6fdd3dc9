//! `vcast cat`: lines in, messages out.

mod endpoint;
pub mod input;
pub mod output;
mod relay;
mod sender;
pub mod topic;

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{process, thread};

use anyhow::Result;
use vcast::{Builder, Error, Founders, Join, Journaled, Listen, Node};

use self::endpoint::Endpoint;
use self::input::Input;
pub use self::output::Output;
pub use self::relay::wait;
use self::relay::{Phase, Relay};
use self::sender::Sender;
use crate::json::Order;
use crate::options::NodeOptions;
use crate::signals::Signals;
use crate::text::note;
use crate::threads;

/// After a signal and the leave, how long standard output has to take what is left.
const LAST_OUTPUT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vcast cat chat --founders 2 --name ada
  vcast cat chat --listen
  vcast cat ledger --founders 3 --journal /var/lib/ledger --from 1000
  tail -f orders.log | vcast cat orders --founders 3 --interface eth0 --key-file cluster.key")]
#[command(group = clap::ArgGroup::new("history").args(["journal", "listen"]))]
pub struct Options {
    /// The group's name
    group: String,
    /// How many processes must meet to found the group: its full size, or 1 to create it
    #[arg(long, value_name = "N", required_unless_present = "listen")]
    founders: Option<usize>,
    /// Print the group's traffic from outside until a signal, without joining it or reading input
    #[arg(long)]
    listen: bool,
    /// Be a member of a journaled group, with its copy of the journal in this directory
    #[arg(long, value_name = "DIR", conflicts_with = "available")]
    journal: Option<PathBuf>,
    /// Print a journaled group's history from this entry on
    #[arg(long, value_name = "INDEX", requires = "history")]
    from: Option<u64>,
    /// Keep a copy of the journal, but take no vote
    #[arg(long, requires = "journal", conflicts_with = "listen")]
    standby: bool,
    /// Delete the journal's oldest entries once the newer ones take this much
    #[arg(long, value_name = "SIZE", requires = "journal", conflicts_with = "listen")]
    retain_bytes: Option<bytesize::ByteSize>,
    /// Delete the journal's entries once they are this old
    #[arg(long, value_name = "DURATION", requires = "journal", conflicts_with = "listen", value_parser = humantime::parse_duration)]
    retain_for: Option<Duration>,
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

/// What `cat`, `pub` and `sub` differ in.
struct Plan {
    phase: Phase,
    order: Order,
    /// Whether standard input is sent.
    reads: bool,
    stay: bool,
    json: bool,
    record_sends: bool,
    counters: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let &Options { order, stay, json, record_sends, counters, .. } = options;
    let plan = Plan { phase: Phase::Joining, order, reads: true, stay, json, record_sends, counters };
    let Some(founders) = options.founders.filter(|_| !options.listen) else {
        let plan = Plan { reads: false, stay: true, ..plan };
        return relay(&options.node, &plan, |node| {
            node.listen(&options.group, options.from.map_or(Listen::Messages, Listen::From)).map(Endpoint::Listener)
        });
    };
    if let Some(directory) = &options.journal {
        let journaled = journaled(options, Founders(founders), directory);
        return relay(&options.node, &plan, |node| node.join(&options.group, journaled).map(Endpoint::from));
    }
    let join = Join::from(Founders(founders));
    let join = if options.available { join.available() } else { join };
    relay(&options.node, &plan, |node| node.join(&options.group, join).map(Endpoint::from))
}

fn journaled(options: &Options, founders: Founders, directory: &Path) -> Journaled {
    let mut journaled = founders.journal(directory);
    if let Some(index) = options.from {
        journaled = journaled.from(index);
    }
    if let Some(size) = options.retain_bytes {
        journaled = journaled.retain_bytes(size.as_u64());
    }
    if let Some(age) = options.retain_for {
        journaled = journaled.retain_for(age);
    }
    if options.standby { journaled.standby() } else { journaled }
}

fn relay(node: &NodeOptions, plan: &Plan, open: impl FnOnce(&Node) -> Result<Endpoint, Error>) -> Result<()> {
    let config = node.config()?;
    let signals = Signals::hold()?;
    let (node, events) = Builder::from(config).spawn()?;
    let group = open(&node)?;
    let doing = if matches!(group, Endpoint::Listener(_)) { "listening to" } else { "joining" };
    let activity = format!("{doing} {}", group.name());

    let input = if plan.reads { Input::new(group.max_message()) } else { Input::none() }?;
    let output = Output::new(plan.json, plan.record_sends.then_some(plan.order))?;
    let sender = SharedSender(Arc::new(Mutex::new(Sender::new(group, plan.order.into()))));
    let (leaving_node, leaving_sender) = (node.clone(), sender.clone());
    signals.on_first(move || leave_and_exit(&leaving_node, &leaving_sender))?;
    announce(&node, &activity);

    let mut relay = Relay { input, output, sender: sender.clone() };
    let outcome = relay.run(events, plan.phase, plan.stay);
    let closed = node.try_close().map_err(anyhow::Error::from);
    let reported = if plan.counters { relay.counters(&node) } else { Ok(()) };
    match outcome.and(reported) {
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(ErrorKind::BrokenPipe) => {
            sender.lock().check_doubts().and(closed)
        }
        outcome => outcome.and_then(|()| sender.lock().verdict()).and(closed),
    }
}

/// The sender is never locked across a call that can block, so that a signal's thread can always reach it.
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
    // A failed close is not reported here, since the verdict says which lines it cost.
    node.close();
    thread::sleep(LAST_OUTPUT);
    let verdict = sender.lock().verdict();
    let status = verdict.is_err().into();
    // Standard error may be just as stuck.
    threads::spawn(move || process::exit(crate::status(verdict).into())).ok();
    thread::sleep(LAST_OUTPUT);
    process::exit(status);
}

fn announce(node: &Node, activity: &str) {
    let info = node.info();
    note(format_args!(
        "{} is {activity} on interface {} at {}, by {}, with transport {}",
        info.name,
        info.interface,
        info.address,
        if info.multicast { "multicast" } else { "unicast" },
        info.transport
    ));
}
