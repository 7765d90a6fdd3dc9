//! What the operator's tools need of the library. It needs the feature `internals`, and none of it is stable.

pub use crate::config::{setting_variables, split_peer};
pub use crate::protocol::link::MIN_DATAGRAM;
pub use crate::protocol::status::{
    CopyStatus, GroupStatus, GroupSummary, JournalStatus, MemberStatus, PeerTally, State, Totals, ViewStatus, Way,
};
pub use crate::runtime::network::{choose_interface, load_keys, open};
pub use crate::stats::{DIRECTORY_VARIABLE, Directory, NodeStatus, NodeSummary, StatsFile, clock};
pub use crate::user_key::UserKey;
