//! `dump`, on what real members send to a socket of the test's.

use std::process::Output;

use etherparse::PacketBuilder;
use vcast_wire::burst::Burst;
use vcast_wire::chunk::Tag;
use vcast_wire::ids::{Position, Rank, ViewId};
use vcast_wire::journal::{Follow, Lead};
use vcast_wire::sealer::Sealer;
use zerocopy::FromZeros;

use crate::support::*;

const ETHERNET: u32 = 1;
const COOKED_2: u32 = 276;

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn frame(link: u32, payload: &[u8]) -> Vec<u8> {
    let mut frame = Vec::new();
    if link == ETHERNET {
        let builder = PacketBuilder::ethernet2([2; 6], [4; 6]).single_vlan(7.try_into().unwrap());
        builder.ipv4([192, 0, 2, 1], [192, 0, 2, 2], 1).udp(1, 2).write(&mut frame, payload).unwrap();
    } else {
        frame.extend([0x86, 0xdd].into_iter().chain([0; 18]));
        PacketBuilder::ipv6([1; 16], [2; 16], 1).udp(1, 2).write(&mut frame, payload).unwrap();
    }
    frame
}

/// Packets come half a second apart.
fn pcap(link: u32, snap: usize, payloads: &[&[u8]]) -> Vec<u8> {
    let mut file = words(&[0xa1b2_c3d4, 0x0004_0002, 0, 0, snap as u32, link]);
    for (index, frame) in (0..).zip(payloads.iter().map(|payload| frame(link, payload))) {
        let kept = &frame[..frame.len().min(snap)];
        file.extend(words(&[index / 2, index % 2 * 500_000, kept.len() as u32, frame.len() as u32]));
        file.extend(kept);
    }
    file
}

/// The same, with times in nanoseconds.
fn pcapng(link: u32, payloads: &[&[u8]]) -> Vec<u8> {
    let block = |kind: u32, mut body: Vec<u8>| {
        body.resize(body.len().next_multiple_of(4), 0);
        let len = body.len() as u32 + 12;
        [words(&[kind, len]), body, words(&[len])].concat()
    };
    let mut file = block(0x0a0d_0d0a, words(&[0x1a2b_3c4d, 1, u32::MAX, u32::MAX]));
    file.extend(block(1, words(&[link, 0, 0x0001_0009, 9, 0])));
    for (index, frame) in (0..).zip(payloads.iter().map(|payload| frame(link, payload))) {
        let len = frame.len() as u32;
        file.extend(block(6, [words(&[0, 0, index * 500_000_000, len, len]), frame].concat()));
    }
    file
}

fn dump(flags: &str, capture: &[u8]) -> Output {
    run(&mut vcast(&format!("dump - {flags}")), capture)
}

/// Three datagrams in one packet, as GSO leaves them.
fn burst() -> Vec<u8> {
    let (mut buffer, mut sealer) = (vec![0; 4000], Sealer::new(None, [0xab; 16]));
    let mut burst = Burst::new(&mut buffer, &mut sealer, 7, ViewId::default(), 600);
    burst.put_data(Rank(2), Position(0), &b"\x1b[2Jhello!".repeat(120));
    let len = burst.finish();
    buffer[..len].to_vec()
}

#[test]
fn a_sealed_hello_is_opened_only_with_its_key() {
    let directory = tempfile::tempdir().unwrap();
    let [right, wrong] = ["right.key", "wrong.key"].map(|name| directory.path().join(name).display().to_string());
    [&right, &wrong].iter().for_each(|file| _ = vcast::Keyring::create(file).unwrap());
    let group = unique_group();
    let capture = pcap(ETHERNET, 65535, &[&first_datagram(&group, &format!("--key-file {right}"))]);

    let opened = said(&dump(&format!("--key-file {right}"), &capture));
    assert!(opened.contains(&format!("192.0.2.1:1 > 192.0.2.2:2 {group}/0 ada hello")), "{opened}");
    assert!(opened.contains("founders=2"), "{opened}");
    for (flags, phrase) in [("", "give --key-file"), (&*format!("--key-file {wrong}"), "not in --key-file")] {
        let closed = said(&dump(flags, &capture));
        assert!(closed.contains(" sealed ") && closed.contains(phrase) && !closed.contains("ada "), "{closed}");
    }
}

#[test]
fn this_users_traffic_on_loopback_is_opened_with_no_option() {
    let opened = said(&dump("", &pcap(ETHERNET, 65535, &[&first_datagram(&unique_group(), "")])));
    assert!(opened.contains("ada hello"), "{opened}");
}

#[test]
fn every_format_gives_the_same_events_and_bursts_are_split() {
    let payloads = [&b"not vcast's"[..], &burst(), &burst()];
    for link in [ETHERNET, COOKED_2] {
        for capture in [pcap(link, 65535, &payloads), pcapng(link, &payloads)] {
            let events = json_lines(&dump("--json --only data", &capture));
            let places: Vec<_> =
                events.iter().map(|event| format!("{} {}", event["time"], event["details"]["from"])).collect();
            assert_eq!(places, ["0.5 0", "0.5 536", "0.5 1072", "1.0 0", "1.0 536", "1.0 1072"]);
        }
    }
    let text = said(&dump("--payload", &pcap(ETHERNET, 65535, &payloads)));
    assert!(text.contains("[2Jhello!") && !text.contains('\x1b'), "{text}");
}

#[test]
fn frames_may_end_in_a_check_sequence() {
    const FOUR_BYTES_OF_FCS: u32 = 0x2400_0000;
    let frame = [frame(ETHERNET, &burst()), vec![0xfc; 4]].concat();
    let record = [words(&[0, 0, frame.len() as u32, frame.len() as u32]), frame].concat();
    let with_fcs = dump("", &[pcap(ETHERNET | FOUR_BYTES_OF_FCS, 65535, &[]), record].concat());
    assert_eq!(said(&with_fcs), said(&dump("", &pcap(ETHERNET, 65535, &[&burst()]))));
}

#[test]
fn only_takes_the_kinds_that_exist() {
    let capture = pcap(ETHERNET, 65535, &[&burst()]);
    assert_refused(&dump("--only data,bogus", &capture), &["bogus", "commit", "digest", "nak", "sealed"]);
    assert_eq!(json_lines(&dump("--json --only Hello,DATA", &capture)).len(), 3);
}

#[test]
fn bad_captures_are_explained_and_what_is_good_in_them_is_shown() {
    let whole = pcapng(ETHERNET, &[&burst(), &burst()]);
    assert_refused(&dump("", b""), &["empty"]);
    assert_refused(&dump("", &[b'x'; 100]), &["neither pcap nor pcapng"]);
    assert_refused(&dump("", &whole[..whole.len() - 9]), &["from=1072", "middle of a packet"]);
    assert_refused(&dump("", &pcap(105, 65535, &[b"x"])), &["link type"]);
    assert!(said(&dump("", &pcap(ETHERNET, 200, &[&burst()]))).contains("tcpdump -s 0"));
    assert!(said(&dump("", &pcap(ETHERNET, 200, &[b"x"]))).contains("no vcast datagram"));

    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let mut damaged = whole.clone();
        (0..3).for_each(|_| damaged[rng.usize(..200)] = rng.u8(..));
        let output = dump("", &damaged);
        assert!(matches!(output.status.code(), Some(0 | 1)), "{}", said(&output));
    }
}

#[test]
fn the_messages_and_chunks_of_a_journal_are_decoded() {
    let (group, directory) = (unique_group(), tempfile::tempdir().unwrap());
    let greeting = first_datagram(&group, &format!("--journal {}", directory.path().join("journal").display()));
    let (mut buffer, mut sealer) = ([0; 1000], Sealer::new(None, [1; 16]));
    let mut burst = Burst::new(&mut buffer, &mut sealer, 1, ViewId::default(), 1000);
    burst.put(Tag::Lead, &Lead { committed: 77.into(), ..Lead::new_zeroed() }, &[]);
    burst.put(Tag::Follow, &Follow { flags: Follow::MATCHED, synced: 88.into(), ..Follow::new_zeroed() }, &[]);
    let len = burst.finish();
    let text = said(&dump("--only greeting,lead,follow", &pcap(ETHERNET, 65535, &[&greeting, &buffer[..len]])));
    for phrase in [&*format!("{group}/0 ada greeting"), "committed=77", "matched", "synced=88"] {
        assert!(text.contains(phrase), "no {phrase:?} in {text}");
    }
}
