//! What a member counts.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A number that one thread adds to and any thread reads.
#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub fn add(&self, amount: usize) {
        self.0.store(self.get().wrapping_add(amount as u64), Relaxed);
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

macro_rules! counters {
    ($($(#[doc = $doc:literal])* $name:ident,)*) => {
        /// A group's counters at this node, since it joined.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Counters { $($(#[doc = $doc])* pub $name: u64,)* }

        impl Counters {
            /// Every counter's name and value.
            pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
                [$((stringify!($name), self.$name),)*].into_iter()
            }
        }

        /// The live form of [`Counters`].
        ///
        /// It has cache lines of its own, because the engine writes it all the time.
        #[derive(Debug, Default)]
        #[repr(align(128))]
        pub struct Tally { $(pub $name: Counter,)* }

        impl Tally {
            pub fn totals(&self) -> Counters {
                Counters { $($name: self.$name.get(),)* }
            }
        }
    };
}

counters! {
    /// Datagrams sent, once for each destination.
    datagrams_sent,
    /// Their bytes, without UDP and IP headers.
    bytes_sent,
    /// Datagrams received intact.
    datagrams_received,
    /// Their bytes.
    bytes_received,
    /// Bytes of this member's log transmitted for the first time, stamps included.
    log_bytes,
    /// Bytes of stamps among them.
    stamp_bytes,
    /// Bytes of sets-order transmitted as the token holder.
    order_bytes,
    /// Bytes sent again on request.
    repair_bytes,
    /// Bytes of state transmitted as a donor.
    state_bytes,
    /// Bytes sent to one process alone: replies, and all that passes between a member and its clients and listeners.
    direct_bytes,
    /// Missing ranges that this member asked for.
    ranges_requested,
    /// Times that this member probed for acknowledgements that were overdue.
    tail_probes,
    /// Times that a full queue on the path made this member slow down.
    congestion_events,
    /// Views installed.
    views,
    /// Times that this member was excluded.
    exclusions,
    /// Messages of a topic that were reported in gaps.
    messages_missed,
    /// Datagrams dropped as truncated, corrupt or unreadable.
    malformed,
    /// Datagrams dropped as belonging to another group, view or incarnation.
    foreign,
    /// Datagrams dropped for a wrong or missing key, or another wire version.
    refused,
    /// Sealed datagrams dropped as seen before.
    replayed,
}
