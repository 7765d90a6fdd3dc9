//! What a member of a journaled group shows to an operator.

use super::JournalMember;
use crate::protocol::status::{GroupStatus, State};
use crate::protocol::time::Time;

impl JournalMember {
    pub(super) fn describe(&self, now: Time, status: &mut GroupStatus) {
        let (parts, group) = (&self.parts, &mut status.group);
        group.state = match () {
            () if self.leave.is_some() => State::Leaving,
            () if self.is_blocked() => State::Blocked,
            () if parts.options.is_listener() => State::Listener,
            () if parts.own.is_admitted => State::Running,
            () => State::Joining,
        };
        group.obstacle = self.obstacle().map(|warning| ("founders".into(), warning.to_string()));
        (group.refusing, group.contacts) = (parts.endpoint.link.refusing(now), parts.peers.all().count());
        if let Some(extension) = &self.extension {
            extension.show(now, status);
        }
    }
}
