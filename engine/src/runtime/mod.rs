//! Runs the protocol over a transport: on a thread of its own, or inline on the application's.

mod attendance;
mod core;
mod credentials;
mod engine;
mod hub;
mod name;
pub(crate) mod network;
mod poller;
mod queue;
mod resolver;
mod stand_in;
mod storage;
mod timer;
mod upkeep;
mod watch;
mod watchlist;
mod yielding;

pub(crate) use self::core::{Core, Mode};
pub use engine::NewStore;
pub(crate) use hub::Hub;
pub use hub::NodeCounters;
pub use network::NodeInfo;
pub(crate) use poller::Poller;
pub(crate) use queue::Receiver;
