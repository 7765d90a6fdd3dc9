//! The groups that a node left with messages that were not stable, for its close to report.

use std::sync::{Arc, Mutex, Weak};

use vcast_sync::lock;

use super::shared::Shared;

/// A close reports only the first loss, so later ones matter only if the application reads of the earlier.
const MAX_LOSSES: usize = 1024;

/// Some of what was sent may not have reached a group.
#[derive(Clone, Debug)]
pub struct Loss {
    pub group: Arc<str>,
    /// Why, with the remedy.
    pub cause: String,
}

struct Entry {
    member: Weak<Shared>,
    loss: Loss,
    /// How many of a client's answers the entry stands for, or 0 if it is about the end of a membership.
    answers: usize,
}

impl Entry {
    fn is_about(&self, member: &Arc<Shared>) -> bool {
        self.member.as_ptr() == Arc::as_ptr(member)
    }
}

#[derive(Default)]
struct Unreported {
    losses: Vec<Entry>,
    closing: bool,
}

impl Unreported {
    fn add(&mut self, member: &Arc<Shared>, loss: Loss, answers: usize) {
        if self.losses.len() < MAX_LOSSES {
            self.losses.push(Entry { member: Arc::downgrade(member), loss, answers });
        }
    }

    fn answers_of(&self, client: &Arc<Shared>) -> Option<usize> {
        self.losses.iter().position(|entry| entry.is_about(client) && entry.answers > 0)
    }
}

/// The losses that no event had told the application of when it began to close the node.
#[derive(Default)]
pub struct Losses(Mutex<Unreported>);

impl Losses {
    pub fn record(&self, member: &Arc<Shared>, loss: Loss) {
        lock(&self.0).add(member, loss, 0);
    }

    /// Records an answer which says that a request of `client` may not have reached `group`.
    pub fn record_answer(&self, client: &Arc<Shared>, group: &Arc<str>) {
        let mut unreported = lock(&self.0);
        if let Some(index) = unreported.answers_of(client) {
            unreported.losses[index].answers += 1;
        } else {
            let cause = "a call timed out or ended in doubt, and that answer was not read; check that the service runs";
            unreported.add(client, Loss { group: group.clone(), cause: cause.to_owned() }, 1);
        }
    }

    /// Notes that the application is being handed such an answer.
    pub fn note_answer_told(&self, client: &Arc<Shared>) {
        let mut unreported = lock(&self.0);
        if !unreported.closing
            && let Some(index) = unreported.answers_of(client)
        {
            unreported.losses[index].answers -= 1;
            if unreported.losses[index].answers == 0 {
                unreported.losses.remove(index);
            }
        }
    }

    /// Notes that the application is being handed the last event of `member`.
    pub(super) fn note_told(&self, member: &Arc<Shared>) {
        let mut unreported = lock(&self.0);
        if !unreported.closing {
            unreported.losses.retain(|entry| !entry.is_about(member));
        }
    }

    /// From now on the result of the close does not depend on what another thread reads meanwhile. Returns whether
    /// this is the first close.
    pub fn begin_close(&self) -> bool {
        !std::mem::replace(&mut lock(&self.0).closing, true)
    }

    pub fn is_closing(&self) -> bool {
        lock(&self.0).closing
    }

    /// Returns the first loss, and forgets them all.
    pub fn take(&self) -> Option<Loss> {
        lock(&self.0).losses.drain(..).next().map(|entry| entry.loss)
    }
}
