//! How a node takes part in a group.

use crate::config::check_name;
use crate::{Config, Error, MAX_MEMBERS};

/// How many processes must meet before they found a group that does not exist yet.
///
/// Silence does not prove that no group exists, so there is no default. Give the group's full
/// size, or 1 to say "create it". A process that finds the group running joins it either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Founders(pub usize);

impl Founders {
    /// See [`Join::with_state`].
    pub fn with_state(self) -> Join {
        Join::from(self).with_state()
    }

    /// See [`Join::send_only`].
    pub fn send_only(self) -> Join {
        Join::from(self).send_only()
    }

    /// See [`Join::available`].
    pub fn available(self) -> Join {
        Join::from(self).available()
    }

    /// See [`Join::min_members`].
    pub fn min_members(self, floor: usize) -> Join {
        Join::from(self).min_members(floor)
    }

    /// See [`Join::independent`].
    pub fn independent(self) -> Join {
        Join::from(self).independent()
    }
}

/// How a node takes part in a group. Start from [`Founders`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Join {
    pub(crate) founders: usize,
    pub(crate) min_members: Option<usize>,
    pub(crate) stateful: bool,
    pub(crate) send_only: bool,
    pub(crate) available: bool,
    pub(crate) independent: bool,
    pub(crate) service: bool,
}

impl From<Founders> for Join {
    fn from(Founders(founders): Founders) -> Self {
        Self {
            founders,
            min_members: None,
            stateful: false,
            send_only: false,
            available: false,
            independent: false,
            service: false,
        }
    }
}

/// What a listener is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Listen {
    /// Views and messages.
    Messages,
    /// Also the state that they start from.
    WithState,
    /// In a journaled group, the views and messages from the entry with this index on.
    From(u64),
}

impl Join {
    pub(crate) fn check(self, group: &str) -> Result<(String, Self), Error> {
        check_name("group", group)?;
        if !(1..=MAX_MEMBERS).contains(&self.founders) {
            return Err(Error::Founders(self.founders));
        }
        if let Some(floor) = self.min_members {
            Config::default().set("min_members", &floor.to_string())?;
        }
        if self.send_only && (self.stateful || self.service) {
            return Err(Error::SendOnly);
        }
        Ok((group.to_owned(), self))
    }

    /// Gets the group's state on joining, in [`Event::State`](crate::Event::State), and gives it to
    /// later joiners on [`Event::StateRequest`](crate::Event::StateRequest).
    pub fn with_state(self) -> Self {
        Self { stateful: true, ..self }
    }

    /// Is handed views but no messages, not even its own, so it has none to drain.
    pub fn send_only(self) -> Self {
        Self { send_only: true, ..self }
    }

    /// Goes on without a quorum instead of blocking. Both sides of a partition then make
    /// history, and one side's is discarded when they meet. All members must agree on this.
    pub fn available(self) -> Self {
        Self { available: true, ..self }
    }

    /// Sets the group's [floor](crate::View::floor), in place of [`Config::min_members`]. All members must agree on it.
    pub fn min_members(self, floor: usize) -> Self {
        Self { min_members: Some(floor), ..self }
    }

    /// Keeps the group out of the node's causal domain: nothing that this node sends in it waits for
    /// another group, or makes one wait, and causal order does not pass through this node between them.
    pub fn independent(self) -> Self {
        Self { independent: true, ..self }
    }
}
