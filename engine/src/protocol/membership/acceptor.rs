//! One member's votes on the end of its view.

use std::sync::Arc;

use vcast_wire::control::{Ballot, Decision};

#[derive(Default)]
pub struct Acceptor {
    pub promised: Option<Ballot>,
    pub accepted: Option<(Ballot, Arc<Decision>)>,
    /// A proposal that is accepted as soon as its bytes are here.
    pub pending: Option<(Ballot, Arc<Decision>)>,
}

impl Acceptor {
    /// Promises `ballot`, or returns the higher one that was promised.
    pub fn promise(&mut self, ballot: Ballot) -> Result<(), Ballot> {
        match self.promised {
            Some(promised) if promised > ballot => return Err(promised),
            Some(promised) if promised == ballot => {}
            _ => (self.promised, self.pending) = (Some(ballot), None),
        }
        Ok(())
    }

    /// Accepts the pending proposal if `holds` its bytes, and returns its ballot.
    pub fn accept_if(&mut self, holds: impl Fn(&Decision) -> bool) -> Option<Ballot> {
        let (ballot, decision) = self.pending.take_if(|(_, decision)| holds(decision))?;
        // A refounding has no quorum, so it must not hide a proposal that a quorum may have chosen.
        if !decision.refounds() {
            self.accepted = Some((ballot, decision));
        }
        Some(ballot)
    }
}
