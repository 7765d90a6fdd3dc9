//! A participant, as an operator sees it.

use super::joiner::Joiner;
use super::{Participant, Phase};
use crate::protocol::report::Warning;
use crate::protocol::status::{GroupStatus, State};
use crate::protocol::time::Time;

impl Participant {
    pub(super) fn describe(&self, now: Time, status: &mut GroupStatus) {
        status.group.refusing = self.cx.endpoint.link.refusing(now);
        status.group.state = match &self.phase {
            Phase::Joining(_) if self.cx.app.is_dormant() => State::Excluded,
            Phase::Joining(_) => {
                let obstacle = Joiner::obstacle(&self.cx, &self.contacts);
                status.group.obstacle = obstacle.map(|warning| (cause(&warning).into(), warning.to_string()));
                status.group.contacts = self.contacts.len();
                State::Joining
            }
            Phase::Running(view_state) => view_state.show(&self.cx, status),
            Phase::Leaver(_) | Phase::Done => State::Leaving,
        };
    }
}

fn cause(obstacle: &Warning) -> &'static str {
    match obstacle {
        Warning::TooFewFounders { .. } => "founders",
        Warning::GroupBlocked => "quorum",
        Warning::Differs(..) => "config",
        Warning::NoMemoryAt(_) => "memory",
        Warning::Flapping { .. } => "flapping",
        _ => "contact",
    }
}
