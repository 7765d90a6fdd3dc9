//! The application's readers of the rings in which runs lie.

use vcast_ringbuf::Reader;

use super::notice::Notice;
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
    fn get(&self, sender: Rank) -> Option<&Reader> {
        match self {
            Self::Logs(readers) => readers.get(sender.index())?.as_ref(),
            Self::Channel(reader) => reader.as_ref(),
        }
    }

    #[inline]
    fn get_mut(&mut self, sender: Rank) -> Option<&mut Reader> {
        match self {
            Self::Logs(readers) => readers.get_mut(sender.index())?.as_mut(),
            Self::Channel(reader) => reader.as_mut(),
        }
    }

    /// Takes over those of the `old` readers whose rings go on from `old_view` into `view`.
    fn inherit(&mut self, view: &View, old: Self, old_view: &View) {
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

/// The readers of the logs of one view, which move on as the notices go by.
#[derive(Default)]
pub struct ViewReaders {
    readers: Readers,
    view: Option<View>,
}

impl ViewReaders {
    #[inline]
    pub(super) fn get(&self, sender: Rank) -> Option<&Reader> {
        self.readers.get(sender)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, sender: Rank) -> Option<&mut Reader> {
        self.readers.get_mut(sender)
    }

    /// Takes the readers that `notice` brings, and drops those of the logs that it ends.
    #[inline]
    pub(super) fn follow(&mut self, notice: &mut Notice) {
        match notice {
            Notice::View(installed) => self.adopt(&installed.view, &mut installed.readers),
            Notice::Following(following) => self.adopt(&following.publishers, &mut following.readers),
            Notice::Live(readers) => *self = std::mem::take(readers),
            Notice::Excluded(_) | Notice::Left(_) => *self = Self::default(),
            _ => {}
        }
    }

    fn adopt(&mut self, view: &View, readers: &mut Readers) {
        let old = std::mem::replace(&mut self.readers, std::mem::take(readers));
        if let Some(old_view) = self.view.replace(view.clone()) {
            self.readers.inherit(view, old, &old_view);
        }
    }
}
