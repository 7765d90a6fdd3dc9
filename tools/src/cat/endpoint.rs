//! The handle through which `cat`, `pub` and `sub` take part.

use vcast::{Counters, Error, Group, Listener, Order, Ticket};

pub enum Endpoint {
    /// A member of a group, or a topic's publisher or subscriber.
    Group(Box<Group>),
    /// A listener, which can send nothing.
    Listener(Listener),
}

impl From<Group> for Endpoint {
    fn from(group: Group) -> Self {
        Self::Group(Box::new(group))
    }
}

impl Endpoint {
    pub fn name(&self) -> &str {
        match self {
            Self::Group(group) => group.name(),
            Self::Listener(listener) => listener.name(),
        }
    }

    pub fn max_message(&self) -> usize {
        match self {
            Self::Group(group) => group.max_message(),
            Self::Listener(_) => 0,
        }
    }

    pub fn send(&mut self, order: Order, message: &[u8]) -> Result<Ticket, Error> {
        match self {
            Self::Group(group) => group.send(order, message),
            Self::Listener(_) => Err(Error::Closed),
        }
    }

    pub fn is_stable(&self, ticket: Ticket) -> bool {
        matches!(self, Self::Group(group) if matches!(group.is_stable(ticket), Ok(true)))
    }

    pub fn leave(&mut self) {
        match self {
            Self::Group(group) => group.leave(),
            Self::Listener(listener) => listener.leave(),
        }
    }

    pub fn counters(&self) -> Counters {
        match self {
            Self::Group(group) => group.counters(),
            Self::Listener(listener) => listener.counters(),
        }
    }
}
