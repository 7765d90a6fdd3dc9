//! A participant, as an operator sees it.

use super::{Participant, Phase};
use crate::protocol::membership::seeker::Seeker;
use crate::protocol::report::Warning;
use crate::protocol::snapshot::{Seat, State};
use crate::protocol::time::Time;

impl Participant {
    pub(super) fn describe(&self, now: Time, seat: &mut Seat) {
        seat.group.refusing = self.cx.refusing(now);
        seat.group.state = match &self.phase {
            Phase::Seeking(_) if Seeker::is_dormant(&self.cx) => State::Excluded,
            Phase::Seeking(_) => {
                let obstacle = Seeker::obstacle(&self.cx, &self.contacts);
                seat.group.obstacle = obstacle.map(|warning| (cause(&warning).into(), warning.to_string()));
                seat.group.contacts = self.contacts.len();
                State::Joining
            }
            Phase::Running(session) => session.show(&self.cx, seat),
            Phase::Parting(_) | Phase::Done => State::Leaving,
        };
    }

    /// The operator's force, unless the view that it was meant for has ended.
    pub fn force_view(&mut self, number: u32) -> bool {
        matches!(&self.phase, Phase::Running(session) if session.view.id().number.0 == number) && self.force()
    }
}

fn cause(obstacle: &Warning) -> &'static str {
    match obstacle {
        Warning::TooFewFounders { .. } => "founders",
        Warning::GroupBlocked => "quorum",
        Warning::Differs(..) => "config",
        Warning::NoMemoryAt(_) => "memory",
        _ => "contact",
    }
}
