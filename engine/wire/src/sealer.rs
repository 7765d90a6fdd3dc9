//! What surrounds the body of every datagram: `Header | body | trailer`.
//!
//! The trailer is a CRC-32C without a key, and an AES-256-GCM tag with one. A *private* datagram, which only
//! crosses memory that is shared with holders of the key, has no trailer and is not encrypted.

use zerocopy::FromBytes;

use super::header::{HEADER_LEN, Header, MAGIC, VERSION};
use super::seal::{ClusterKey, DatagramKey, TAG_LEN};
use super::transmitters::Transmitters;
use crate::key::Keyring;

const CHECKSUM_LEN: usize = 4;
/// The most that [`Sealer::trailer_len`] returns.
pub const MAX_TRAILER_LEN: usize = TAG_LEN;

/// Why a datagram was dropped. Its header is unauthenticated, so this is only a hint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reject {
    /// It is too short, or lacks the magic.
    Malformed,
    /// It has this other wire version.
    Version(u8),
    /// Its checksum or tag is wrong.
    Corrupt,
    /// We have a key and it has none.
    Unsealed,
    /// It has a key and we have none.
    Sealed,
    /// It names a key that we do not hold.
    UnknownKey,
    /// Its counter was seen before, or is too old to tell.
    Replayed,
}

/// The group that a datagram claims to be for, or `None` if it is short or not vcast's.
#[inline]
pub fn peek_group(datagram: &[u8]) -> Option<u32> {
    let (header, _) = Header::ref_from_prefix(datagram).ok()?;
    (header.magic == MAGIC).then(|| header.group.get())
}

/// Seals and opens the datagrams of one incarnation in one group.
///
/// Deliberately not `Clone`: two copies of the counter would repeat nonces.
pub struct Sealer {
    me: [u8; 16],
    counter: u64,
    /// Empty when datagrams carry only a checksum. The first one seals.
    keys: Vec<ClusterKey>,
    sealing: Option<DatagramKey>,
    transmitters: Transmitters,
}

impl Sealer {
    /// `me` must be random, and never given to another envelope: keys are derived from it.
    pub fn new(keys: Option<&Keyring>, me: [u8; 16]) -> Self {
        let mut sealer =
            Self { me, counter: 0, keys: Vec::new(), sealing: None, transmitters: Transmitters::default() };
        if let Some(keys) = keys {
            sealer.set_keys(keys);
        }
        sealer
    }

    /// Replaces the keys. The counter runs on and replay windows survive.
    pub fn set_keys(&mut self, keys: &Keyring) {
        self.keys = keys.secrets().iter().map(ClusterKey::new).collect();
        self.sealing = None;
        self.transmitters.forget_keys();
    }

    /// Pins the replay windows of `members`, heard yet or not, in place of those pinned before.
    pub fn keep(&mut self, members: &[[u8; 16]]) {
        self.transmitters.keep(members);
    }

    /// How many bytes must follow the body.
    pub fn trailer_len(&self) -> usize {
        if self.keys.is_empty() { CHECKSUM_LEN } else { TAG_LEN }
    }

    /// Completes the header, encrypts the body in place and writes the trailer.
    ///
    /// `datagram` includes room for the trailer, and has its group, view and lineage filled in.
    pub fn seal(&mut self, datagram: &mut [u8]) {
        let sealed = self.try_seal(datagram).is_some();
        debug_assert!(sealed, "no room for a header and a trailer");
        if !sealed {
            // The caller is about to transmit this, and it must not leave in the clear.
            datagram.fill(0);
        }
    }

    /// Completes the header of a private datagram. [`open`](Self::open) refuses such a one.
    #[inline]
    pub fn number(&mut self, header: &mut Header) {
        self.counter = self.counter.saturating_add(1);
        header.magic = MAGIC;
        header.version = VERSION;
        header.counter = self.counter.into();
        header.sender = self.me;
    }

    fn try_seal(&mut self, datagram: &mut [u8]) -> Option<()> {
        let covered_len = datagram.len().checked_sub(self.trailer_len())?;
        let (covered, trailer) = datagram.split_at_mut(covered_len);
        let (header, body) = Header::mut_from_prefix(covered).ok()?;
        self.counter = self.counter.checked_add(1)?;
        header.magic = MAGIC;
        header.version = VERSION;
        header.key = self.keys.first().map_or(0, ClusterKey::fingerprint).into();
        header.counter = self.counter.into();
        header.sender = self.me;

        let Some(cluster_key) = self.keys.first() else {
            trailer.copy_from_slice(&checksum(covered));
            return Some(());
        };
        let key = match &self.sealing {
            Some(key) if key.fits(header) => key,
            _ => self.sealing.insert(cluster_key.derive(header)),
        };
        trailer.copy_from_slice(key.seal(header, body)?.as_ref());
        Some(())
    }

    /// Verifies a datagram and decrypts it in place, giving its header and body.
    ///
    /// After an error the envelope is unchanged, but the datagram's body may be overwritten.
    #[inline]
    pub fn open<'a>(&mut self, datagram: &'a mut [u8]) -> Result<(&'a Header, &'a [u8]), Reject> {
        // Other versions may have other headers, so this comes before any check of length.
        match datagram.strip_prefix(&MAGIC) {
            Some([VERSION, ..]) => {}
            Some([other, ..]) => return Err(Reject::Version(*other)),
            _ => return Err(Reject::Malformed),
        }
        let (header, _) = Header::ref_from_prefix(datagram).map_err(|_| Reject::Malformed)?;
        match (header.key != 0, !self.keys.is_empty()) {
            (true, true) => self.open_sealed(datagram),
            (false, false) => open_plain(datagram),
            (true, false) => Err(Reject::Sealed),
            (false, true) => open_plain(datagram).and(Err(Reject::Unsealed)),
        }
    }

    fn open_sealed<'a>(&mut self, datagram: &'a mut [u8]) -> Result<(&'a Header, &'a [u8]), Reject> {
        if datagram.len() < HEADER_LEN + TAG_LEN {
            return Err(Reject::Malformed);
        }
        let (header, rest) = Header::mut_from_prefix(datagram).map_err(|_| Reject::Malformed)?;
        let cluster_key = self.keys.iter().find(|key| header.key == key.fingerprint());
        let cluster_key = cluster_key.ok_or(Reject::UnknownKey)?;
        let counter = header.counter.get();

        let slot = self.transmitters.find(&header.sender);
        let known = slot.map(|slot| self.transmitters.get(slot));
        if known.is_some_and(|known| !known.window.is_fresh(counter)) {
            return Err(Reject::Replayed);
        }
        let mut derived = None;
        let key = match known.and_then(|known| known.key.as_ref()) {
            Some(key) if key.fits(header) => key,
            _ => derived.insert(cluster_key.derive(header)),
        };
        let body = key.open(header, rest).ok_or(Reject::Corrupt)?;

        // The tag has verified: only now may anything change.
        let slot = slot.unwrap_or_else(|| self.transmitters.insert(header.sender));
        let transmitter = self.transmitters.touch(slot);
        transmitter.window.mark(counter);
        if derived.is_some() {
            transmitter.key = derived;
        }
        Ok((header, body))
    }
}

/// The header and body of a private datagram. The caller answers for where it came from.
#[inline]
pub fn open_private(datagram: &[u8]) -> Result<(&Header, &[u8]), Reject> {
    match Header::ref_from_prefix(datagram) {
        Ok((header, body)) if header.magic == MAGIC && header.version == VERSION => Ok((header, body)),
        _ => Err(Reject::Malformed),
    }
}

#[inline]
fn open_plain(datagram: &[u8]) -> Result<(&Header, &[u8]), Reject> {
    let (covered, trailer) = datagram.split_last_chunk().ok_or(Reject::Malformed)?;
    let parts = Header::ref_from_prefix(covered).map_err(|_| Reject::Malformed)?;
    if *trailer == checksum(covered) { Ok(parts) } else { Err(Reject::Corrupt) }
}

#[inline]
/// The trailer of a datagram that is not sealed.
pub fn checksum(bytes: &[u8]) -> [u8; CHECKSUM_LEN] {
    vcast_checksum::crc32c(bytes).to_le_bytes()
}

#[cfg(test)]
mod tests;
