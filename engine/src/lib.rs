//! Virtually synchronous group multicast, at close to the speed of raw UDP.
//!
//! Processes join a named group, multicast messages to it in FIFO, causal or total [`Order`], and
//! are handed the same [`View`]s of its membership at the same points among those messages.
//!
//! ```
//! use vcast::{Event, Founders, Node, Order};
//!
//! let (node, mut events) = Node::builder().name("pricer-1").spawn()?;
//! # let name = format!("orders-{}", std::process::id());
//! # let name = name.as_str();
//! # /*
//! let name = "orders";
//! # */
//! let mut orders = node.join(name, Founders(1))?;
//! orders.send(Order::Total, b"buy 100")?;
//! loop {
//!     match events.recv()? {
//!         Event::View(view) => println!("{view}"),
//!         Event::Message(message) => {
//!             assert_eq!((message.sender().name(), message.bytes()), ("pricer-1", &b"buy 100"[..]));
//!             break;
//!         }
//!         _ => {}
//!     }
//! }
//! node.try_close()?;
//! # Ok::<(), vcast::Error>(())
//! ```
//!
//! End with [`Node::try_close`], which fails if a message may not have reached its group. Dropping a node closes it too,
//! but can only log that failure through `tracing`.
//!
//! A [`Node`] owns the sockets and the engine, a [`Group`] sends, and [`Events`] receives.
//! A [`Service`] answers its members and [`Client`]s, and a [`Listener`] follows a group from outside.
//! A [`Replica`] runs a [`Machine`] on a journal, a [`Session`] calls it, and [`testing`] tries it under faults.
//! A [`Topic`] serves an audience that is too large or too unsteady for a group.
//! By default a node uses only loopback, and admits only its own user: see [`Builder`] and [`Config`] for real networks.
//! The feature `tokio` adds `_async` forms of the calls that wait.
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "tokio")]
mod asynchronous;
mod claims;
mod config;
mod error;
mod event;
mod events;
mod group;
#[cfg(feature = "internals")]
pub mod inspect;
mod join;
mod journal_reader;
mod journaled;
mod node;
mod pipeline;
mod protocol;
mod reading;
mod replay;
mod replica;
mod runtime;
mod service;
mod session;
#[cfg(any(test, feature = "sim"))]
pub mod sim;
#[cfg(not(any(test, feature = "sim")))]
mod sim;
mod state;
#[cfg_attr(not(feature = "internals"), allow(dead_code, unused_imports, reason = "only the tools read the file"))]
mod stats;
pub mod testing;
mod topic;
mod user_key;

pub use claims::{BatchClaim, Claim};
pub use config::{Config, ConfigError, DEFAULT_PORT, PEER_PORTS};
pub use error::Error;
pub use event::{Batch, Event, Message, Messages, StatePiece};
pub use events::Events;
pub use group::Group;
pub use join::{Founders, Join, Listen};
pub use journal_reader::JournalReader;
pub use journaled::{HowToJoin, Journaled, SnapshotWriter};
pub use node::{Builder, Node};
pub use pipeline::{CommandClaim, Pipeline};
pub use protocol::app::{Push, Subscription};
pub use protocol::counters::Counters;
pub use protocol::replica::{Context, Divergence, Halt, Input, Machine, SessionId, TooManyTimers};
pub use protocol::report::{
    Answer, Blocked, CallId, Departure, Difference, Fate, Gap, GroupId, InquiryError, MemberInfo, Membership, NoReply,
    Reason, Received, Refusal, Reply, Request, Ticket, Token, View, Warning,
};
pub use protocol::topic::Start;
pub use replay::{Replayed, replay};
pub use replica::{Replica, Stopper};
pub use runtime::{NodeCounters, NodeInfo};
pub use service::{Client, Listener, PendingAnswer, Service};
pub use session::{Call, Session};
pub use state::StateWriter;
pub use topic::Topic;
pub use vcast_journal::Error as JournalError;
pub use vcast_transport::{TransportError, TransportKind};
pub use vcast_wire::channel_message::{Collect, Outcome};
pub use vcast_wire::control::Member;
pub use vcast_wire::frame::Order;
pub use vcast_wire::ids::{Incarnation, LineageId, MAX_MEMBERS};
pub use vcast_wire::key::{KeyError, Keyring};
