//! This release reads what a later one may send. The later release's bytes are written out here by hand.

use std::net::SocketAddr;

use serde::Serialize;
use vcast_wire::channel_message::{self, CallHeader, ChannelMessage};
use vcast_wire::chunk::{Chunk, Chunks, Tag};
use vcast_wire::control::{Control, MAX_LATER_IN_DECISION, MAX_LATER_IN_PROFILE, Standing};
use vcast_wire::frame::{self, Kind, Order};
use vcast_wire::gossip::Gossip;

const NEW_FIELD: &[u8] = &[7, 8, 9];
const NEW_VARIANT: u8 = 100;

fn bytes(fields: impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(&fields).unwrap()
}

/// A record is a string of bytes: the known fields, and then `later`.
fn record(fields: impl Serialize, later: &[u8]) -> Vec<u8> {
    [&bytes(fields), later].concat()
}

fn profile(later: &[u8]) -> Vec<u8> {
    let (member, address) = (([1u8; 16], "a"), SocketAddr::from(([127, 0, 0, 1], 27401)));
    record((member, address, 4096u32, true, false, 3u8, 25_000u32, 5000u32, 0u32, 0u8), later)
}

/// A `Commit` of a view with one member.
fn commit(in_profile: &[u8], in_decision: &[u8]) -> Vec<u8> {
    let (from, cut, reporters, lineage) = ((5u64, 1u32), vec![0u64, 0], 1u128, (1u64, 0u32, 5u64));
    let members = vec![(profile(in_profile), 64u64, 1u32, false, None::<()>)];
    let (left, sizing, evicted) = (Vec::<()>::new(), [3u8, 3, 2], vec![[2u8; 16]]);
    bytes((8u8, record((from, cut, reporters, lineage, members, left, sizing, true, evicted), in_decision)))
}

#[test]
fn new_fields_of_a_decision_and_its_profiles_are_passed_on_unread() {
    let sent = commit(NEW_FIELD, &[1, 2]);
    let message = Control::decode(&[&sent, NEW_FIELD].concat()).unwrap();
    let Control::Commit(decision) = &message else { panic!("{message:?}") };
    let member = &decision.members[0];
    assert_eq!((member.profile.member.name(), member.start.0, decision.sizing.floor), ("a", 64, 2));
    assert_eq!(message.encode(), sent);
}

#[test]
fn the_fields_that_are_passed_on_are_bounded() {
    assert!(Control::decode(&commit(&[0; MAX_LATER_IN_PROFILE], &[0; MAX_LATER_IN_DECISION])).is_some());
    assert!(Control::decode(&commit(&[0; MAX_LATER_IN_PROFILE + 1], &[])).is_none());
    assert!(Control::decode(&commit(&[], &[0; MAX_LATER_IN_DECISION + 1])).is_none());
}

#[test]
fn new_fields_in_every_record_of_a_hello_are_skipped() {
    let (none, empty) = (None::<()>, Vec::<()>::new());
    let params = record((65_536u32, false, true, Some(2u8)), NEW_FIELD);
    let standing = (0u8, record((3u8, 0u8, 9u64, true, none), NEW_FIELD));
    let hello = ("g", profile(NEW_FIELD), none, none, params, standing, 77u64, none, true, false, [&empty; 3]);
    let Some(Control::Hello(hello)) = Control::decode(&record((0u8, hello), NEW_FIELD)) else { panic!() };
    assert_eq!((hello.params.min_members, hello.challenge, hello.asks), (Some(2), 77, true));
    assert!(matches!(hello.standing, Standing::Joining(joining) if joining.started == 9));
}

#[test]
fn a_new_message_is_unknown_and_not_malformed() {
    let message = record(NEW_VARIANT, NEW_FIELD);
    assert!(matches!(Control::decode(&message), Some(Control::Unknown)));
    assert!(matches!(Gossip::decode(&message), Some(Gossip::Unknown)));
    let body = bytes(message);
    assert!(matches!(channel_message::decode(&body), Some((ChannelMessage::Unknown, []))));
    assert!(matches!(channel_message::decode(&body), Some((CallHeader::Unknown, []))));
}

#[test]
fn new_fields_of_a_head_do_not_pass_for_the_users_bytes() {
    let body = record(record((1u8, [1u8; 16], 42u64), NEW_FIELD), b"reply");
    assert!(matches!(channel_message::decode(&body), Some((CallHeader::Done(key), b"reply")) if key.id == 42));
}

#[test]
fn a_new_chunk_and_new_fields_of_a_chunk_are_skipped() {
    let chunk = |tag: u8, body: &[u8]| [&[tag, 0, body.len() as u8, 0], body].concat();
    let known = [Tag::Status, Tag::Ping, Tag::Pong, Tag::Probe].map(|tag| chunk(tag as u8, &[1; 200]));
    let body = [chunk(NEW_VARIANT, NEW_FIELD), known.join(&chunk(255, &[])[..]), chunk(64, NEW_FIELD)].concat();
    let chunks: Vec<_> = Chunks(&body).map(Result::unwrap).collect();
    assert!(matches!(
        chunks[..],
        [Chunk::Status(_), Chunk::Ping(0x0101_0101_0101_0101), Chunk::Pong(_), Chunk::Probe(_)]
    ));
}

#[test]
fn a_frame_of_a_new_kind_is_passed_over() {
    for code in 12..16 {
        let log = [3 << 4 | code, 0, 0, 0, 7, 8, 9, 1 << 4, 0, 0, 0, b'm'];
        let (kind, _, rest) = frame::split(&log).unwrap();
        assert_eq!(kind, Kind::Unknown);
        assert_eq!(frame::split(rest), Some((Kind::Message(Order::Fifo), &b"m"[..], &[][..])));
    }
}
