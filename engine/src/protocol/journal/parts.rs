//! What a process keeps in a journaled group, whether it leads or follows.

use std::net::SocketAddr;
use std::time::Duration;

use vcast_journal::job::Start;
use vcast_wire::control::Profile;
use vcast_wire::ids::{Incarnation, LineageId, MAX_MEMBERS, ViewId, ViewNumber};
use vcast_wire::journal::{Greeting, JournalMessage, JournalParams};

use super::local::LocalJournal;
use super::own::OwnMessages;
use super::peers::Peers;
use crate::protocol::app::AppPort;
use crate::protocol::endpoint::Endpoint;
use crate::protocol::membership::identity::Identity;

/// How a process takes part in a journaled group.
#[derive(Clone, Copy, Debug, Default)]
pub struct JournalOptions {
    /// How many voters it would found the group with. A listener says 0.
    pub founders: u8,
    /// Whether the journal is on disk.
    pub durable: bool,
    /// Where its application starts.
    pub start: Start,
    /// Whether its application can be handed a snapshot.
    pub stateful: bool,
    pub send_only: bool,
    /// Whether it takes a vote only from an operator.
    pub standby: bool,
    /// The version of its application.
    pub version: u32,
}

impl JournalOptions {
    pub fn is_listener(&self) -> bool {
        self.founders == 0
    }
}

pub struct Parts {
    pub endpoint: Endpoint,
    pub app: AppPort,
    pub journal: LocalJournal,
    pub peers: Peers,
    pub own: OwnMessages,
    pub options: JournalOptions,
    pub params: JournalParams,
    /// When it started, in microseconds of the Unix epoch.
    pub started: u64,
    pub beat: Duration,
    /// How many beats have run.
    pub beats: u32,
    /// Whether it follows a leader, or is one.
    pub is_led: bool,
}

impl Parts {
    /// What its datagrams name: the founding and the epoch.
    #[inline]
    pub fn label(&self) -> ViewId {
        ViewId { lineage: LineageId(self.journal.founding().unwrap_or(0)), number: ViewNumber(self.journal.epoch()) }
    }

    /// Sends `message` to the peer with `id`, if that is known.
    pub fn tell(&mut self, id: Incarnation, message: JournalMessage) {
        let label = self.label();
        if let Some(peer) = self.peers.get(id) {
            peer.tell(&mut self.endpoint.link, label, message);
        }
    }

    pub fn profile(&self) -> Profile {
        let outsider = Identity::of_outsider(&self.endpoint.settings, false, self.options.stateful);
        Profile { founders: self.options.founders, ..outsider.profile(&self.endpoint) }
    }

    /// A greeting that answers nobody and asks nothing.
    pub fn greeting(&self) -> Greeting {
        let is_established = self.journal.is_established();
        Greeting {
            group: self.endpoint.settings.group.clone(),
            profile: self.profile(),
            identity: (!self.options.is_listener()).then_some(self.journal.identity),
            founding: self.journal.founding().filter(|_| is_established || self.journal.is_founding_saved()),
            established: is_established,
            params: self.params,
            standby: self.options.standby,
            version: self.options.version,
            started: self.started,
            is_led: self.is_led,
            echo: None,
            asks: false,
            addresses: Vec::new(),
        }
    }

    /// Where the members that it hears are, and where the other voters were.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        let voters = self.journal.voters().voters.iter().filter(|voter| voter.identity != self.journal.identity);
        let voters = voters.map(|voter| self.peers.holder(voter.identity).map_or(voter.address, |peer| peer.address()));
        let mut addresses: Vec<_> =
            voters.chain(self.peers.members().map(|peer| peer.address())).take(MAX_MEMBERS).collect();
        addresses.sort();
        addresses.dedup();
        addresses
    }
}
