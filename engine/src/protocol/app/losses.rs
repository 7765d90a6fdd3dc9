//! The groups that a node left with messages that were not stable, for its close to report.

use std::sync::{Arc, Mutex, Weak};

use vcast_sync::lock;

use super::shared::Shared;

/// A close reports only the first loss, so later ones matter only if the application reads of the earlier.
const MAX_LOSSES: usize = 1024;

/// A membership has ended, and some of its messages may not have reached the group.
#[derive(Clone, Debug)]
pub struct Loss {
    pub group: Arc<str>,
    /// Why, with the remedy.
    pub cause: String,
}

#[derive(Default)]
struct Unreported {
    losses: Vec<(Weak<Shared>, Loss)>,
    closing: bool,
}

/// The losses that no event had told the application of when it began to close the node.
#[derive(Default)]
pub struct Losses(Mutex<Unreported>);

impl Losses {
    pub fn record(&self, member: &Arc<Shared>, loss: Loss) {
        let mut unreported = lock(&self.0);
        if unreported.losses.len() < MAX_LOSSES {
            unreported.losses.push((Arc::downgrade(member), loss));
        }
    }

    /// Notes that the application is being handed the last event of `member`.
    pub(super) fn note_told(&self, member: &Arc<Shared>) {
        let mut unreported = lock(&self.0);
        if !unreported.closing {
            unreported.losses.retain(|(other, _)| other.as_ptr() != Arc::as_ptr(member));
        }
    }

    /// From now on the result of the close does not depend on what another thread reads meanwhile. Returns whether
    /// this is the first close.
    pub fn begin_close(&self) -> bool {
        !std::mem::replace(&mut lock(&self.0).closing, true)
    }

    /// Returns the first loss, and forgets them all.
    pub fn take(&self) -> Option<Loss> {
        lock(&self.0).losses.drain(..).next().map(|(_, loss)| loss)
    }
}
