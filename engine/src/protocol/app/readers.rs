//! The application's readers of the rings in which runs lie.

use vcast_ringbuf::Reader;

use crate::protocol::report::View;
use vcast_wire::ids::Rank;

/// In a notice, only the readers of new rings are present. The inbox adds those that it already has.
pub enum Readers {
    /// At a member or a subscriber, each sender's log has a ring. They are listed by rank.
    Logs(Vec<Option<Reader>>),
    /// At a listener, all messages lie in the ring of the channel from its host. A client is sent none.
    Channel(Option<Reader>),
}

impl Default for Readers {
    fn default() -> Self {
        Self::Logs(Vec::new())
    }
}

impl Readers {
    /// The reader of the ring that holds the messages of `sender`.
    #[inline]
    pub(super) fn get(&self, sender: Rank) -> Option<&Reader> {
        match self {
            Self::Logs(readers) => readers.get(sender.index())?.as_ref(),
            Self::Channel(reader) => reader.as_ref(),
        }
    }

    #[inline]
    pub(super) fn get_mut(&mut self, sender: Rank) -> Option<&mut Reader> {
        match self {
            Self::Logs(readers) => readers.get_mut(sender.index())?.as_mut(),
            Self::Channel(reader) => reader.as_mut(),
        }
    }

    /// Takes over those of the `old` readers whose rings go on from `old_view` into `view`.
    pub(super) fn inherit(&mut self, view: &View, old: Self, old_view: &View) {
        match (self, old) {
            (Self::Logs(readers), Self::Logs(old)) => {
                for (sender, reader) in old_view.members().zip(old) {
                    if let Some(rank) = view.members().position(|member| member.incarnation() == sender.incarnation()) {
                        readers[rank] = reader;
                    }
                }
            }
            (Self::Channel(reader @ None), Self::Channel(old)) => *reader = old,
            _ => {}
        }
    }
}
