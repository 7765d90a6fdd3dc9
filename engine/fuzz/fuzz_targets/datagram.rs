//! The parsers of envelopes, chunks, control and gossip messages, frames and the heads of calls.
#![no_main]

use std::sync::LazyLock;

use vcast::Keyring;
use vcast_wire::chunk::{Chunk, Chunks};
use vcast_wire::control::Control;
use vcast_wire::gossip::Gossip;
use vcast_wire::header::HEADER_LEN;
use vcast_wire::sealer::{Sealer, peek_group};
use vcast_wire::{channel_message, frame, runs};

static KEYS: LazyLock<Keyring> = LazyLock::new(|| Keyring::from_bytes(&[[7; 32]]).unwrap());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match input.split_first() {
        Some((0, bytes)) => open_datagram(bytes, None),
        Some((1, bytes)) => open_datagram(bytes, Some(&KEYS)),
        Some((2..=63, bytes)) => chunks(bytes),
        Some((64..=95, bytes)) => frames(bytes),
        Some((96..=127, bytes)) => gossip(bytes),
        Some((128..=159, bytes)) => heads(bytes),
        Some((_, bytes)) => control(bytes),
        None => {}
    }
});

/// A key admits nothing made up. What is sealed opens, unless one bit of it changes.
fn open_datagram(bytes: &[u8], keys: Option<&Keyring>) {
    let (mut sender, mut receiver) = (Sealer::new(keys, [1; 16]), Sealer::new(keys, [2; 16]));
    peek_group(bytes);
    assert!(receiver.open(&mut bytes.to_vec()).is_err() || keys.is_none());
    let Some(body) = bytes.get(HEADER_LEN..) else { return };
    let mut sealed = [bytes, &vec![0; sender.trailer_len()]].concat();
    sender.seal(&mut sealed);
    let mut damaged = sealed.clone();
    damaged[usize::from(bytes[0]) % sealed.len()] ^= 1 << (bytes[1] % 8);
    assert!(receiver.open(&mut damaged).is_err());
    assert_eq!(receiver.open(&mut sealed).unwrap().1, body);
}

fn chunks(body: &[u8]) {
    for chunk in Chunks(body) {
        match chunk {
            Ok(Chunk::Control(_, bytes)) => control(bytes),
            Ok(Chunk::Data { bytes, .. }) => frames(bytes),
            Ok(Chunk::Gossip(bytes)) => gossip(bytes),
            Ok(Chunk::Announce(head, name)) => drop(head.check(name)),
            _ => {}
        }
    }
}

/// What decodes comes back the same from its own encoding.
fn control(bytes: &[u8]) {
    if let Some(encoded) = Control::decode(bytes).map(|message| message.encode()) {
        assert_eq!(Control::decode(&encoded).unwrap().encode(), encoded);
    }
}

fn gossip(bytes: &[u8]) {
    if let Some(encoded) = Gossip::decode(bytes).map(|message| message.encode()) {
        assert_eq!(Gossip::decode(&encoded).unwrap().encode(), encoded);
    }
}

fn heads(body: &[u8]) {
    channel_message::decode::<channel_message::CallHeader>(body);
    channel_message::decode::<channel_message::ChannelMessage>(body);
    runs::read_requests(body).for_each(drop);
    runs::read_collected(u64::MAX - 1000, body).for_each(drop);
}

/// A run is as long as its frames, taken one by one.
fn frames(log: &[u8]) {
    let Some((first, ..)) = frame::split(log) else { return };
    let (mut rest, mut count) = (log, 0);
    while let Some((_, body, after)) = frame::split(rest).filter(|&(kind, ..)| kind == first) {
        frame::read_stamp(body);
        (rest, count) = (after, count + 1);
    }
    assert_eq!(frame::measure_run(log), (log.len() - rest.len(), count));
}
