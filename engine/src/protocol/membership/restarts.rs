//! Recognises the restart of a member that had a default name, which no later process has again.
//!
//! Only a process on the same host can know that such a member has ended. So a blocked member lists
//! its absent members to the joiners that share their IP address, each joiner has its runtime check
//! them, and its greetings name those that have ended.

use vcast_wire::control::{Hello, Member, Profile};
use vcast_wire::ids::{Incarnation, MAX_MEMBERS};

#[derive(Default)]
pub struct Restarts {
    /// At a blocked member: the members that it does not hear.
    pub absent: Vec<Profile>,
    /// At a joiner: the members of its host that it was asked about, and has not checked yet.
    unchecked: Vec<Member>,
    /// At a joiner: the members that its host has shown to have ended.
    pub ended: Vec<Incarnation>,
}

impl Restarts {
    /// The absent members that had the IP address of `other`.
    pub fn absent_beside(&self, other: &Profile) -> Vec<Member> {
        let beside = self.absent.iter().filter(|absent| absent.address.ip() == other.address.ip());
        beside.map(|absent| absent.member.clone()).collect()
    }

    /// Notes whom an answer to this process asks about.
    pub fn on_answer(&mut self, hello: &Hello) {
        for member in &hello.absent {
            let known = self.ended.contains(&member.incarnation()) || self.unchecked.contains(member);
            if !known && self.unchecked.len() < MAX_MEMBERS {
                self.unchecked.push(member.clone());
            }
        }
    }

    /// `has_ended` says whether the process that had a name is known to have ended on this host.
    pub fn check(&mut self, has_ended: impl Fn(&str) -> bool) {
        for member in self.unchecked.drain(..) {
            if has_ended(member.name()) {
                self.ended.truncate(MAX_MEMBERS - 1);
                self.ended.insert(0, member.incarnation());
            }
        }
    }
}
