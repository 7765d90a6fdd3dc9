//! What a process tells the others of its group about itself.

use vcast_wire::control::{GroupParams, Profile};
use vcast_wire::ids::Incarnation;

use super::probation::Probation;
use crate::protocol::endpoint::Endpoint;
use crate::protocol::settings::{MemberOptions, Settings};

pub struct Identity {
    /// How many it would found the group with. A client or a listener founds nothing, and says 0.
    pub founders: u8,
    /// Whether it takes part in state transfer.
    pub stateful: bool,
    pub params: GroupParams,
    /// The incarnation of the life before this one.
    pub previous: Option<Incarnation>,
    /// How many state transfers to this process have failed since one was last complete.
    pub failed_transfers: u32,
    /// How many members the group had when this process was last in it, or 0.
    pub former_size: u8,
    pub probation: Probation,
}

impl Identity {
    pub fn of_member(settings: &Settings, options: MemberOptions) -> Self {
        let MemberOptions { founders, stateful, available, service, min_members, .. } = options;
        let outsider = Self::of_outsider(settings, service, stateful);
        Self { founders, params: GroupParams { available, min_members, ..outsider.params }, ..outsider }
    }

    /// A client needs a `service`, and a listener may want state.
    pub fn of_outsider(settings: &Settings, service: bool, stateful: bool) -> Self {
        let params = GroupParams { ring_size: settings.ring_size as u32, available: false, service, min_members: None };
        let probation = Probation::default();
        Self { founders: 0, stateful, params, previous: None, failed_transfers: 0, former_size: 0, probation }
    }

    pub fn profile(&self, endpoint: &Endpoint) -> Profile {
        let settings = &endpoint.settings;
        Profile {
            member: endpoint.member(),
            address: settings.address,
            buffer: u32::try_from(settings.buffer).unwrap_or(u32::MAX),
            multicast: settings.multicast.is_some(),
            stateful: self.stateful,
            founders: self.founders,
            tick: settings.tick().as_micros() as u32,
            slow_timeout_ms: settings.slow_timeout.as_micros().div_ceil(1000) as u32,
            failed_transfers: self.failed_transfers,
            token_priority: settings.token_priority,
            later: Default::default(),
        }
    }

    /// For how many ticks a new life waits before it asks for state. Each attempt costs a donor a snapshot, and a
    /// joiner's costs the group two views, so the wait doubles from the second failure on.
    pub fn transfer_backoff(&self) -> u32 {
        match self.failed_transfers {
            0 | 1 => 0,
            failures => 2 << failures.min(7),
        }
    }
}
