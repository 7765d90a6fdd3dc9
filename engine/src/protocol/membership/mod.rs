//! Who is in the view: failure detection, discovery, founding, and the parts of the flush.

pub mod acceptor;
pub mod backoff;
pub mod contacts;
pub mod detector;
pub mod identity;
pub mod leaver;
pub mod port_check;
pub mod precedence;
pub mod probation;
pub mod proposal;
mod proposer;
pub mod quorum;
pub mod refounding;
pub mod restarts;
pub mod retired;
pub mod view_change;
