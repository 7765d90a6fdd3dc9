//! Lets a leave wait for the message that the application is still writing.

use std::sync::Arc;

use super::shared::Shared;

/// Lowers the flag of the [claim gate](vcast_sync::ClaimGate) when a claim is dropped.
///
/// The outbox lends its guard to each claim, and a commit gives it back. The guard borrows nothing, because a claim
/// with a destructor that did would keep its group borrowed to the end of its scope. So a guard can outlive its claim's
/// last use, and has a number in order not to lower the flag of a later claim.
pub(super) struct ClaimGuard {
    pub shared: Arc<Shared>,
    pub number: u64,
}

impl Drop for ClaimGuard {
    fn drop(&mut self) {
        self.shared.claim.abandon(self.number);
    }
}
