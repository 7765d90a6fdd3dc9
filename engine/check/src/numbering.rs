//! Identifies messages in histories that show only their senders and bytes.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::history::ViewId;
use crate::{History, MemberId, Record};

/// Overwrites the `seq` of every delivery, for histories that recorded neither those nor sends.
///
/// All members of a view deliver each sender's messages from the same point and in the same order,
/// so a message is known by its view and its place there. One that is lost, repeated or moved at
/// one member then shows as a message with other bytes: a violation of
/// [`Integrity`](crate::Guarantee::Integrity).
pub fn number_messages(histories: &mut [History]) {
    let mut stays = BTreeMap::<ViewId, Vec<&mut [Record]>>::new();
    for history in histories {
        for piece in history.records.chunk_by_mut(|_, next| !matches!(next, Record::View(_))) {
            if let [Record::View(view), records @ ..] = piece {
                stays.entry(view.id()).or_default().push(records);
            }
        }
    }

    let mut before = FxHashMap::<MemberId, u64>::default();
    for stays in stays.into_values() {
        let mut after = FxHashMap::<MemberId, u64>::default();
        for records in stays {
            let mut reach = FxHashMap::default();
            for record in records {
                if let Record::Delivered { id, .. } = record {
                    let start = || before.get(&id.sender).copied().unwrap_or(0);
                    let last = reach.entry(id.sender).or_insert_with(start);
                    *last += 1;
                    id.seq = *last;
                }
            }
            for (sender, last) in reach {
                let furthest = after.entry(sender).or_default();
                *furthest = last.max(*furthest);
            }
        }
        before.extend(after);
    }
}
