//! What shared memory must do beyond the conformance suite.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use vcast_transport::{BURST_BYTES, TransportKind};

use crate::bed::Bed;
use crate::hosts::FORKS;
use crate::node::{Heard, Node, PATIENCE, Password};

/// Sends one private datagram. Returns false if there is no way for that. For a group that can be so for a moment,
/// since a reading of the kernel's list of listeners may skip a line while other tests leave their groups.
fn whisper(node: &mut Node, bytes: &[u8], to: SocketAddr) -> bool {
    let Some(buffer) = node.transport.private_buffer(&[to]) else { return false };
    buffer[..bytes.len()].copy_from_slice(bytes);
    node.transport.send_private(bytes.len(), bytes.len());
    node.transport.flush().unwrap();
    true
}

#[track_caller]
fn until(mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Lets a handshake between the nodes run to its end, and returns what they heard meanwhile.
fn settle(a: &mut Node, b: &mut Node) -> Vec<Heard> {
    (0..10).flat_map(|_| [a.receive(), b.receive()]).flatten().collect()
}

/// Three nodes in one group, of which the first shares memory with the others.
fn trio() -> ([Node; 3], SocketAddr) {
    let (mut a, b, group) = Bed::shared().pair();
    let mut c = Bed::shared().listener(0, TransportKind::Auto, group);
    a.meet(&mut c);
    ([a, b, c], group)
}

#[test]
fn only_a_sleeping_reader_is_rung() {
    let (mut a, mut b, _) = Bed::shared().pair();
    let is_rung = |node: &Node| {
        let mut fds: Vec<_> = node.transport.fds().into_iter().map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        poll(&mut fds, 0u8).unwrap() > 0
    };
    b.receive();
    b.transport.receive(&mut |_| {}).unwrap();
    assert!(whisper(&mut a, b"x", b.address) && !is_rung(&b));
    b.transport.arm();
    assert!(is_rung(&b));
    assert_eq!(b.receive(), [Heard::Private(a.address, b"x".to_vec())]);
    assert!(!is_rung(&b));
    assert!(whisper(&mut a, b"x", b.address) && is_rung(&b));
}

#[test]
fn a_listener_that_does_not_share_hears_multicast_and_nobody_hears_it_twice() {
    let (mut a, mut b, group) = Bed::shared().pair();
    until(|| whisper(&mut a, b"private", group));
    assert_eq!(b.hear(1), [Heard::Private(a.address, b"private".to_vec())]);
    for speaks in [true, false] {
        let mut stranger = Bed::shared().listener(0, TransportKind::Socket, group);
        if speaks {
            stranger.say(b"hello", group);
            assert_eq!([a.hear(1).len(), b.hear(1).len()], [1, 1]);
        } else {
            until(|| a.transport.private_buffer(&[group]).is_none());
        }
        assert!(!whisper(&mut a, b"private", group));
        a.say(b"to all", group);
        let expected = [Heard::Multicast(a.address, b"to all".to_vec())];
        assert_eq!(stranger.hear(1), expected);
        assert_eq!(b.hear(1), expected);
        assert_eq!(b.receive(), []);
        drop(stranger);
        until(|| a.transport.private_buffer(&[group]).is_some());
    }
}

#[test]
fn nodes_that_dial_each_other_meet_once() {
    let (mut a, mut b) = (Bed::shared().node(0), Bed::shared().node(0));
    a.say(b"x", b.address);
    b.say(b"x", a.address);
    assert_eq!(settle(&mut a, &mut b).len(), 2);
    assert_eq!(a.transport.sharing().unwrap().peers, [b.address]);
    assert_eq!(b.transport.sharing().unwrap().peers, [a.address]);
}

#[test]
fn a_change_of_key_is_no_death_and_leaves_only_udp_until_the_keys_agree() {
    let (mut a, mut b, _) = Bed::shared().pair();
    assert!(whisper(&mut a, b"before", b.address));
    a.transport.set_credentials(Box::new(Password(1)));
    assert_eq!(settle(&mut a, &mut b), [Heard::Private(a.address, b"before".to_vec())]);
    a.say(b"after", b.address);
    assert_eq!(settle(&mut a, &mut b), [Heard::Unicast(a.address, b"after".to_vec())]);
    assert!(!a.shares_with(&b) && !b.shares_with(&a) && !whisper(&mut a, b"x", b.address));
    b.transport.set_credentials(Box::new(Password(1)));
    b.meet(&mut a);
}

#[test]
fn a_closing_is_reported_after_the_last_datagram_and_its_lane_serves_the_next_node() {
    let mut a = Bed::shared().node(0);
    for _ in 0..3 {
        let mut b = Bed::shared().node(0);
        b.meet(&mut a);
        assert!(whisper(&mut a, b"first", b.address));
        assert_eq!(b.hear(1), [Heard::Private(a.address, b"first".to_vec())]);
        (0..100).for_each(|_| assert!(whisper(&mut b, b"last", a.address)));
        let address = b.address;
        drop(b);
        let heard = a.hear(101);
        assert_eq!((heard.len(), heard.last()), (101, Some(&Heard::Gone(address))));
    }
}

#[test]
fn a_reader_that_has_stopped_holds_up_nobody_and_finds_its_oldest_bursts_intact() {
    for (len, bursts) in [(BURST_BYTES, 400), (8, 5000)] {
        let ([mut a, mut b, mut stopped], group) = trio();
        let (from, payload) = (a.address, |number: u64| number.to_ne_bytes().repeat(len / 8));
        for number in 0..bursts {
            until(|| whisper(&mut a, &payload(number), group));
            assert!(b.receive() == [Heard::Private(from, payload(number))]);
        }
        let kept = bursts - a.transport.sharing().unwrap().dropped;
        assert!((128..bursts).contains(&kept), "{kept}");
        let expected: Vec<_> = (0..kept).map(|number| Heard::Private(from, payload(number))).collect();
        assert!(stopped.hear(expected.len()) == expected);
        until(|| whisper(&mut a, b"again", group));
        assert_eq!(stopped.hear(1), [Heard::Private(from, b"again".to_vec())]);
    }
}

#[test]
fn readers_that_stop_one_after_another_take_no_room_from_one_that_only_lags() {
    let (mut a, mut lagging, _) = Bed::shared().pair();
    let (from, payload) = (a.address, |number: u64| number.to_ne_bytes().repeat(BURST_BYTES / 8));
    let bursts = |count| (0..count).map(|number| Heard::Private(from, payload(number))).collect::<Vec<_>>();
    let mut stopped = [(); 5].map(|()| Bed::shared().node(0));
    for node in &mut stopped {
        a.meet(node);
        (0..128).for_each(|number| assert!(whisper(&mut a, &payload(number), node.address)));
    }
    let dropped = a.transport.sharing().unwrap().dropped;
    (0..100).for_each(|number| assert!(whisper(&mut a, &payload(number), lagging.address)));
    assert_eq!(a.transport.sharing().unwrap().dropped, dropped);
    assert!(lagging.hear(100) == bursts(100));

    // The first to stop has lost its bursts, and is given none of what has taken their place.
    assert!((0..3).all(|_| stopped[0].receive().is_empty()));
    assert!(whisper(&mut a, &payload(0), stopped[0].address));
    assert!(stopped[0].hear(1) == bursts(1));
    assert!(stopped[4].hear(128) == bursts(128));
}

#[test]
fn no_burst_overtakes_multicast_that_went_by_udp() {
    let (mut a, mut b, group) = Bed::shared().pair();
    let _stranger = Bed::shared().listener(0, TransportKind::Socket, group);
    until(|| a.transport.private_buffer(&[group]).is_none());
    for _ in 0..20 {
        // It now looks at its UDP sockets only now and then.
        (0..1000).for_each(|_| assert_eq!(b.transport.receive(&mut |_| {}).unwrap(), 0));
        a.queue(b"first", 5, &[group]);
        assert!(whisper(&mut a, b"second", b.address));
        let expected = [Heard::Multicast(a.address, b"first".to_vec()), Heard::Private(a.address, b"second".to_vec())];
        assert_eq!(b.hear(2), expected);
    }
}

#[test]
fn a_closing_is_reported_before_a_successor_at_that_address_is_heard() {
    let _no_forks = FORKS.write();
    let open = |port| {
        Bed::shared().open(0, |options| {
            // An address of its own, so that no other test can take the port in between.
            options.interface.address = [127, 77, 1, 1].into();
            (options.port, options.port_required) = (port, true);
        })
    };
    let (mut a, mut b) = (Bed::shared().node(0), open(0).unwrap());
    a.meet(&mut b);
    let address = b.address;
    drop(b);
    let mut successor = open(address.port()).unwrap();
    successor.say(b"back", a.address);
    assert_eq!(a.hear(2), [Heard::Gone(address), Heard::Unicast(address, b"back".to_vec())]);
}

#[test]
fn a_doorbell_that_is_closed_while_it_rings_wakes_nobody_any_more() {
    let (mut a, mut b, _) = Bed::shared().pair();
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).unwrap();
    for fd in b.transport.fds() {
        epoll.add(fd, EpollEvent::new(EpollFlags::EPOLLIN, 0)).unwrap();
    }
    let ready = || epoll.wait(&mut [EpollEvent::empty()], 0u8).unwrap();
    b.receive();
    assert!(whisper(&mut a, b"x", b.address) && ready() == 1);
    b.transport.stop_sharing();
    until(|| ready() == 0);
}

/// The line of `/proc/self/maps` for the shared memory of `node`, which has a peer at `peer`.
fn own_mapping(node: &mut Node, peer: SocketAddr) -> (u64, String) {
    let inside = node.transport.private_buffer(&[peer]).unwrap().as_ptr() as u64;
    let parse = |hex: &str| u64::from_str_radix(hex, 16).unwrap();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let found = maps.lines().find_map(|line| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        (parse(start)..parse(end)).contains(&inside).then(|| (parse(start), line.to_owned()))
    });
    found.unwrap()
}

#[test]
fn a_peer_maps_memory_read_only() {
    let (mut a, b, _) = Bed::shared().pair();
    let (_, line) = own_mapping(&mut a, b.address);
    let field = |line: &str, index| line.split_whitespace().nth(index).unwrap().to_owned();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let of_this_file =
        maps.lines().filter(|other| other.contains("vcast-shared") && field(other, 4) == field(&line, 4));
    let mut modes: Vec<_> = of_this_file.map(|line| field(line, 1)).collect();
    modes.sort();
    modes.dedup();
    assert_eq!(modes, ["r--s", "rw-s"]);
}

#[test]
fn a_peer_that_scribbles_on_its_memory_is_left_to_udp_and_harms_no_other() {
    let memory = File::options().write(true).open("/proc/self/mem").unwrap();
    for seed in 0..20 {
        let ([mut a, mut b, mut scribbler], _) = trio();
        let (start, mut rng) = (own_mapping(&mut scribbler, a.address).0, fastrand::Rng::with_seed(seed));
        // Most words look like entries of the first lap, and many of those have a length and a place that could be.
        let mut word = || match rng.u32(..200) {
            0 => rng.u64(..),
            1..4 => 1 << 56 | rng.u64(..1 << 56),
            _ => 1 << 56 | rng.u64(..1 << 21) << 32 | rng.u64(1100..1 << 16) << 16 | rng.u64(1..65_000),
        };
        let junk: Vec<u8> = (0..16 << 10).flat_map(|_| word().to_ne_bytes()).collect();
        memory.write_all_at(&junk, start).unwrap();
        until(|| {
            assert!(!a.receive().contains(&Heard::Gone(scribbler.address)));
            !a.shares_with(&scribbler)
        });
        assert!(whisper(&mut a, b"unharmed", b.address));
        assert_eq!(b.hear(1), [Heard::Private(a.address, b"unharmed".to_vec())]);
        assert_eq!(settle(&mut a, &mut scribbler), []);
        scribbler.say(b"by UDP", a.address);
        assert_eq!(a.hear(1), [Heard::Unicast(scribbler.address, b"by UDP".to_vec())]);
    }
}
