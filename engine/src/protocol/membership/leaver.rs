//! A member that is not in the next view. It serves the decision and the old bytes until that
//! view is installed.

use std::net::SocketAddr;
use std::sync::Arc;

use super::retired::Retired;
use crate::protocol::endpoint::Endpoint;
use crate::protocol::link::Route;
use crate::protocol::report::Reason;
use crate::protocol::settings::TICKS_TO_SUSPECT;
use vcast_wire::control::{Control, Decision, Profile};
use vcast_wire::ids::Incarnation;

/// Others that depart too are waited for only this many ticks: they may have gone already.
const TICKS_FOR_LEAVERS: u32 = 5;

pub struct Leaver {
    pub retired: Retired,
    pub decision: Arc<Decision>,
    /// None for a graceful leave.
    reason: Option<Reason>,
    /// The members that are to finish the view, and have not said that they did.
    unconfirmed: Vec<Profile>,
    installed: bool,
    ticks: u32,
}

impl Leaver {
    pub fn new(endpoint: &mut Endpoint, retired: Retired, decision: Arc<Decision>, reason: Option<Reason>) -> Self {
        let finishing =
            (decision.reporters & retired.view.ranks()).iter().map(|rank| &retired.view.members[rank].profile);
        let unconfirmed = finishing.filter(|profile| profile.member.incarnation() != endpoint.id).cloned().collect();
        let leaver = Self { installed: decision.members.is_empty(), retired, decision, reason, unconfirmed, ticks: 0 };
        leaver.remind(endpoint, &Control::Installed(leaver.decision.id()));
        leaver.remind(endpoint, &Control::Commit(leaver.decision.clone()));
        leaver
    }

    fn remind(&self, endpoint: &mut Endpoint, message: &Control) {
        let to: Vec<_> = self.unconfirmed.iter().map(|profile| profile.address).collect();
        endpoint.link.post(Route { to: &to, local: true }, message);
    }

    pub fn confirm(&mut self, member: Incarnation) {
        self.installed |= self.decision.rank_of(member).is_some();
        self.unconfirmed.retain(|profile| profile.member.incarnation() != member);
    }

    pub fn on_port_closed(&mut self, address: SocketAddr) {
        self.unconfirmed.retain(|profile| profile.address != address);
    }

    pub fn tick(&mut self, endpoint: &mut Endpoint) {
        self.ticks += 1;
        if self.ticks > TICKS_FOR_LEAVERS {
            self.unconfirmed.retain(|profile| self.decision.rank_of(profile.member.incarnation()).is_some());
        }
        self.remind(endpoint, &Control::Commit(self.decision.clone()));
    }

    /// Why the member is out, once it need not stay any longer.
    pub fn outcome(&self) -> Option<Option<Reason>> {
        let done = self.unconfirmed.is_empty() || (self.installed && self.reason.is_some());
        let timed_out = self.ticks >= TICKS_TO_SUSPECT;
        (done || timed_out).then(|| self.reason.or((!done && !self.installed).then_some(Reason::Unconfirmed)))
    }
}
