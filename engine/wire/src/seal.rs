//! Key derivation and AES-256-GCM. `docs/security.md` gives the construction.

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, Tag, UnboundKey};
use ring::{hkdf, hmac};
use zerocopy::IntoBytes;

use super::header::Header;
use crate::key::Secret;

/// The size of a GCM tag.
pub const TAG_LEN: usize = 16;

/// A derived key seals 2^22 datagrams. Even at 64 KiB each that is 2^34 blocks, under the 2^34.5
/// that TLS 1.3 allows one AES-GCM key.
pub const EPOCH_BITS: u32 = 22;

/// A cluster key, ready to derive from.
pub struct ClusterKey {
    fingerprint: u32,
    prk: hkdf::Prk,
}

impl ClusterKey {
    pub fn new(secret: &Secret) -> Self {
        Self {
            fingerprint: fingerprint(secret),
            prk: hkdf::Salt::new(hkdf::HKDF_SHA256, b"vcast 1 datagram").extract(secret),
        }
    }

    pub fn fingerprint(&self) -> u32 {
        self.fingerprint
    }

    /// The key of the header's transmitter, for the epoch of the header's counter.
    pub fn derive(&self, header: &Header) -> DatagramKey {
        let epoch = epoch(header);
        let info = [&header.sender[..], &epoch.to_le_bytes()];
        let okm = self.prk.expand(&info, &AES_256_GCM);
        let okm = okm.expect("HKDF fails only when asked for over 255 blocks, and this is one");
        DatagramKey { fingerprint: self.fingerprint, epoch, aead: LessSafeKey::new(UnboundKey::from(okm)) }
    }
}

/// The public name of a cluster key. Never 0, which in a header means no key.
pub fn fingerprint(secret: &Secret) -> u32 {
    let mac = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"vcast 1 fingerprint"), secret);
    let mac = mac.as_ref();
    u32::from_le_bytes([mac[0], mac[1], mac[2], mac[3]]).max(1)
}

/// What one transmitter seals with during one epoch of its counter.
pub struct DatagramKey {
    fingerprint: u32,
    epoch: u64,
    aead: LessSafeKey,
}

impl DatagramKey {
    /// Whether this key also serves `header`, which must be from the same transmitter.
    pub fn fits(&self, header: &Header) -> bool {
        header.key == self.fingerprint && epoch(header) == self.epoch
    }

    /// Encrypts `body` in place. Fails only beyond GCM's limit of 64 GiB.
    pub fn seal(&self, header: &Header, body: &mut [u8]) -> Option<Tag> {
        let aad = Aad::from(header.as_bytes());
        self.aead.seal_in_place_separate_tag(nonce(header), aad, body).ok()
    }

    /// Decrypts in place, and gives the body if the tag verifies.
    pub fn open<'a>(&self, header: &Header, body_and_tag: &'a mut [u8]) -> Option<&'a [u8]> {
        let aad = Aad::from(header.as_bytes());
        Some(self.aead.open_in_place(nonce(header), aad, body_and_tag).ok()?)
    }
}

fn epoch(header: &Header) -> u64 {
    header.counter.get() >> EPOCH_BITS
}

/// The counter alone makes it unique. The group is a second guard, should one incarnation ever be
/// used in two groups.
fn nonce(header: &Header) -> Nonce {
    let mut nonce = [0; NONCE_LEN];
    nonce[..4].copy_from_slice(header.group.as_bytes());
    nonce[4..].copy_from_slice(header.counter.as_bytes());
    Nonce::assume_unique_for_key(nonce)
}
