use super::*;
use crate::replay::WIDTH;
use crate::seal::EPOCH_BITS;
use crate::transmitters::CAPACITY;

const BODY: &[u8] = b"buy 100 at 17.25";

fn keys(bytes: &[u8]) -> Keyring {
    Keyring::from_bytes(&bytes.iter().map(|&byte| [byte; 32]).collect::<Vec<_>>()).unwrap()
}

fn id(n: usize) -> [u8; 16] {
    (n as u128).to_le_bytes()
}

fn member(n: usize) -> Sealer {
    Sealer::new(Some(&keys(&[1])), id(n))
}

fn datagram_of(from: &mut Sealer, body: &[u8]) -> Vec<u8> {
    let mut datagram = [&[0; HEADER_LEN], body, &vec![0; from.trailer_len()]].concat();
    Header::mut_from_prefix(&mut datagram).unwrap().0.group = 7.into();
    from.seal(&mut datagram);
    datagram
}

fn datagram(from: &mut Sealer) -> Vec<u8> {
    datagram_of(from, BODY)
}

fn open(at: &mut Sealer, datagram: &[u8]) -> Result<Vec<u8>, Reject> {
    at.open(&mut datagram.to_vec()).map(|(_, body)| body.to_vec())
}

fn header(datagram: &[u8]) -> &Header {
    Header::ref_from_prefix(datagram).unwrap().0
}

fn body(datagram: &[u8]) -> &[u8] {
    &datagram[HEADER_LEN..][..BODY.len()]
}

#[test]
fn bodies_of_any_size_arrive_whole() {
    for keys in [None, Some(&keys(&[1]))] {
        let (mut a, mut b) = (Sealer::new(keys, id(1)), Sealer::new(keys, id(2)));
        for (counter, len) in (1..).zip([0, 1, 1400, 65_000]) {
            let sent = vec![0x5a; len];
            let mut datagram = datagram_of(&mut a, &sent);
            assert_eq!(peek_group(&datagram), Some(7));
            let (header, body) = b.open(&mut datagram).unwrap();
            assert_eq!((header.sender, header.counter.get(), body), (id(1), counter, &sent[..]));
        }
    }
}

#[test]
fn the_checksum_is_crc_32c() {
    assert_eq!(checksum(b"123456789"), 0xe306_9283_u32.to_le_bytes());
}

#[test]
fn every_flipped_bit_and_every_truncation_is_rejected() {
    for keys in [None, Some(&keys(&[1]))] {
        let good = datagram(&mut Sealer::new(keys, id(1)));
        let mut b = Sealer::new(keys, id(2));
        for bit in 0..good.len() * 8 {
            let mut bad = good.clone();
            bad[bit / 8] ^= 1 << (bit % 8);
            assert!(open(&mut b, &bad).is_err(), "bit {bit}");
            assert!(open(&mut b, &good[..bit / 8]).is_err(), "length {}", bit / 8);
        }
        assert_eq!(b.transmitters.len(), 0);
        assert_eq!(open(&mut b, &good).unwrap(), BODY);
    }
}

#[test]
fn each_mismatch_has_its_own_reason() {
    let (mut plain, mut keyed) = (Sealer::new(None, id(1)), member(2));
    let mut stranger = Sealer::new(Some(&keys(&[9])), id(3));
    assert_eq!(open(&mut keyed, &datagram(&mut plain)), Err(Reject::Unsealed));
    assert_eq!(open(&mut plain, &datagram(&mut keyed)), Err(Reject::Sealed));
    assert_eq!(open(&mut keyed, &datagram(&mut stranger)), Err(Reject::UnknownKey));
    assert_eq!(open(&mut keyed, b"vc\xa5\x01"), Err(Reject::Version(1)));
    assert_eq!(open(&mut keyed, &[0; 100]), Err(Reject::Malformed));
    assert_eq!((peek_group(&[0; 100]), peek_group(&MAGIC)), (None, None));
}

#[test]
fn the_nonce_is_the_datagram_counter_so_the_same_bytes_are_sealed_afresh() {
    let mut a = member(1);
    let (first, repair) = (datagram(&mut a), datagram(&mut a));
    let repair_by_another = datagram(&mut member(2));
    assert_eq!(header(&first).counter, header(&repair_by_another).counter);
    assert_ne!(body(&first), BODY);
    assert_ne!(body(&first), body(&repair));
    assert_ne!(body(&first), body(&repair_by_another));
}

#[test]
fn a_datagram_that_fails_its_tag_changes_nothing() {
    let (mut a, mut b) = (member(1), member(2));
    open(&mut b, &datagram(&mut a)).unwrap();
    let next = datagram(&mut a);
    for (sender, counter) in [(1, 2), (1, u64::MAX), (3, 1)] {
        let mut forged = next.clone();
        let (header, rest) = Header::mut_from_prefix(&mut forged).unwrap();
        (header.sender, header.counter) = (id(sender), counter.into());
        rest[0] ^= 1;
        assert_eq!(open(&mut b, &forged), Err(Reject::Corrupt));
    }
    assert_eq!(b.transmitters.len(), 1);
    assert_eq!(open(&mut b, &next).unwrap(), BODY);
}

#[test]
fn overtaken_datagrams_open_exactly_once() {
    let (mut a, mut b) = (member(1), member(2));
    let sent: Vec<_> = (0..WIDTH + 2).map(|_| datagram(&mut a)).collect();
    for datagram in sent[1..].iter().rev() {
        assert_eq!(open(&mut b, datagram).unwrap(), BODY);
    }
    for datagram in &sent {
        assert_eq!(open(&mut b, datagram), Err(Reject::Replayed));
    }
}

#[test]
fn duplicates_pass_without_a_key() {
    let (sent, mut b) = (datagram(&mut Sealer::new(None, id(1))), Sealer::new(None, id(2)));
    assert!(open(&mut b, &sent).is_ok() && open(&mut b, &sent).is_ok());
}

#[test]
fn rotation_keeps_the_counter_and_the_windows() {
    let (mut a, mut b) = (member(1), member(2));
    let (seen, delayed, too_late) = (datagram(&mut a), datagram(&mut a), datagram(&mut a));
    open(&mut b, &seen).unwrap();
    b.set_keys(&keys(&[1, 2]));
    a.set_keys(&keys(&[2, 1]));
    let new = datagram(&mut a);
    assert_eq!(header(&new).counter, 4);
    assert_ne!(header(&new).key, header(&seen).key);
    assert_eq!(open(&mut b, &new).unwrap(), BODY);
    assert_eq!(open(&mut b, &delayed).unwrap(), BODY);
    assert_eq!(open(&mut b, &seen), Err(Reject::Replayed));
    b.set_keys(&keys(&[2]));
    assert_eq!(open(&mut b, &too_late), Err(Reject::UnknownKey));
}

#[test]
fn each_epoch_has_its_own_key() {
    let (mut a, mut b) = (member(1), member(2));
    a.counter = (1 << EPOCH_BITS) - 3;
    let mut sent: Vec<_> = (0..4).map(|_| datagram(&mut a)).collect();
    for index in [0, 2, 1, 3] {
        assert_eq!(open(&mut b, &sent[index]).unwrap(), BODY);
    }
    let old_key = a.keys[0].derive(header(&sent[1]));
    let (header, rest) = Header::mut_from_prefix(&mut sent[2]).unwrap();
    assert_eq!(old_key.open(header, rest), None);
}

#[test]
fn old_captures_evict_only_unpinned_idle_transmitters() {
    let mut b = member(0);
    let [pinned_after, pinned_before, idle] = [1, 2, 3].map(|n| datagram(&mut member(n)));
    let mut busy = member(4);
    let busy_first = datagram(&mut busy);
    open(&mut b, &pinned_after).unwrap();
    b.keep(&[id(3)]);
    open(&mut b, &idle).unwrap();
    b.keep(&[id(1), id(2)]);
    open(&mut b, &pinned_before).unwrap();
    open(&mut b, &busy_first).unwrap();
    for n in 10..2 * CAPACITY {
        open(&mut b, &datagram(&mut member(n))).unwrap();
        open(&mut b, &datagram(&mut busy)).unwrap();
    }
    assert_eq!(b.transmitters.len(), CAPACITY + 2);
    for seen in [pinned_after, pinned_before, busy_first] {
        assert_eq!(open(&mut b, &seen), Err(Reject::Replayed));
    }
    assert_eq!(open(&mut b, &idle).unwrap(), BODY);
}

/// The expected bytes were computed from `docs/security.md` with Python's `cryptography`.
#[test]
fn sealing_matches_the_documented_construction() {
    let expected = "d7b819fa6213b1dff927f7dc663dc6e41a3497232ed7e69423327a3a36c0a49f";
    let mut a = member(1);
    a.counter = 3 << 22;
    assert_eq!(datagram(&mut a)[HEADER_LEN..], *base16ct::lower::decode(expected, &mut [0; 32]).unwrap());
}
