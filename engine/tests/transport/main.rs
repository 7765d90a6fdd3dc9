//! One conformance suite for every transport.

mod bed;
mod buffers;
mod hosts;
mod node;
mod shared;
mod stacked;
mod xdp;

use std::net::{Ipv4Addr, SocketAddr};
use std::thread;
use std::time::Duration;

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use socket2::{Domain, Socket, Type};
use vcast_transport::{BURST_BYTES, Interface, Options, TransportError, TransportKind};

use bed::Bed;
use node::{Heard, Node, PATIENCE, options};

fn bursts_arrive_whole_and_in_order(bed: Bed) {
    let (mut a, mut b, group) = bed.pair();
    assert!(a.transport.info().kind == bed.kind || bed.shares_memory());
    let most = a.transport.info().max_datagram;
    assert_eq!(most, if bed.network.is_some() { 1472 } else { 8952 });
    for (len, segment) in [(1, 1), (5, 1400), (64, 1), (2801, 1400), (BURST_BYTES, 1472), (BURST_BYTES, most)] {
        let bytes: Vec<u8> = (0..len).map(|i| (i % 251) as u8).collect();
        a.queue(&bytes, segment, &[group, b.address]);
        a.transport.flush().unwrap();
        let expected: Vec<_> = [Heard::Multicast, Heard::Unicast]
            .iter()
            .flat_map(|kind| bytes.chunks(segment).map(|d| kind(a.address, d.to_vec())))
            .collect();
        assert_eq!(b.hear(expected.len()), expected);
    }
    assert_eq!(a.transport.send_errors(), 0);
    assert_eq!(a.transport.sharing().map(|sharing| sharing.sent), bed.shares_memory().then_some(12));
}

fn long_queues_and_wide_fan_out_lose_nothing(bed: Bed) {
    let (mut a, mut b, _) = bed.pair();
    (0..150).for_each(|i| a.queue(&[i], 1, &[b.address]));
    a.queue(&[150], 1, &[b.address; 129]);
    a.receive();
    let expected: Vec<_> = (0..150).chain([150; 129]).map(|i| Heard::Unicast(a.address, vec![i])).collect();
    // A NIC's ring may be shorter than the queue, so the sender keeps running.
    let (mut heard, start) = (b.receive(), std::time::Instant::now());
    while heard.len() < expected.len() && start.elapsed() < PATIENCE {
        a.transport.wait(Duration::from_millis(1)).unwrap();
        heard.extend(b.receive());
    }
    assert_eq!(heard, expected);
}

fn the_multicast_socket_hears_only_joined_groups_from_others(bed: Bed) {
    let (mut a, mut b, group) = bed.pair();
    let other = b.own_group();
    b.transport.join(group.ip()).unwrap();
    a.transport.join(other).unwrap();
    a.say(b"not joined", (other, group.port()).into());
    a.say(b"unicast", (b.address.ip(), group.port()).into());
    a.say(b"joined", group);
    assert_eq!(b.hear(1), [Heard::Multicast(a.address, b"joined".to_vec())]);
    assert_eq!(a.receive(), []);
    assert!(a.transport.join(a.address.ip()).is_err());
    assert!(a.transport.join("ff02::77".parse().unwrap()).is_err());
}

fn far_more_addresses_than_one_socket_takes_are_heard_until_they_are_left(bed: Bed) {
    let (mut a, mut b, group) = bed.pair();
    // The port is in the addresses, so that no other test uses them.
    let [high, low] = a.address.port().to_be_bytes();
    let groups: Vec<SocketAddr> = (1..=250).map(|n| ([239, n, high, low], group.port()).into()).collect();
    let (joined, elsewhere) = groups.split_at(240);
    bed.on(1, |_| joined.iter().for_each(|group| b.transport.join(group.ip()).unwrap()));
    bed.on(0, |_| elsewhere.iter().for_each(|group| a.transport.join(group.ip()).unwrap()));
    for (index, &group) in joined.iter().enumerate() {
        a.say(&[index as u8], group);
        assert_eq!(b.hear(1), [Heard::Multicast(a.address, vec![index as u8])]);
    }

    let (&kept, left) = joined.split_last().unwrap();
    left.iter().for_each(|group| b.transport.leave(group.ip()));
    left.iter().chain(elsewhere).for_each(|&group| a.say(b"unwanted", group));
    a.say(b"kept", kept);
    assert_eq!(b.hear(1), [Heard::Multicast(a.address, b"kept".to_vec())]);
    assert_eq!(b.receive(), []);
}

fn multicast_goes_first_and_starves_nothing(bed: Bed) {
    let (mut a, mut b, group) = bed.pair();
    let unicast = Heard::Unicast(a.address, b"u".to_vec());
    for (flood, whole) in [(20, true), (200, false)] {
        b.receive();
        a.say(b"u", b.address);
        (0..flood).for_each(|_| a.say(b"m", group));
        let heard = b.receive();
        // Shared memory keeps the order of sending.
        assert_eq!(if bed.shares_memory() { heard.first() } else { heard.last() }, Some(&unicast));
        assert_eq!(heard.len() == flood + 1, whole);
    }
}

fn closed_ports_are_reported_and_cost_no_other_send(mut bed: Bed) {
    for ipv6 in [false, true] {
        bed.ipv6 = ipv6;
        if ipv6 && bed.on(0, |interface| interface.address.is_ipv4()) {
            continue;
        }
        let (mut a, mut b) = (bed.node(0), bed.node(1));
        let (closed, _held) = bed.closed_port(1);
        a.receive();
        a.say(b"x", closed);
        assert_eq!(a.hear(1), [Heard::Closed(closed, b"x".to_vec())]);

        a.queue(b"x", 1, &[closed, b.address, closed, closed, b.address]);
        assert_eq!(a.hear(3), [closed; 3].map(|to| Heard::Closed(to, b"x".to_vec())));
        assert_eq!(b.hear(2).len(), 2);
        assert_eq!(a.transport.send_errors(), 0);
        b.say(b"y", a.address);
        assert_eq!(a.hear(1), [Heard::Unicast(b.address, b"y".to_vec())]);
    }
}

fn bad_sends_count_as_loss(bed: Bed) {
    let (mut a, mut b, _) = bed.pair();
    for (len, segment) in [(0, 1), (1, 0), (65, 1), (usize::MAX, usize::MAX)] {
        a.transport.send(len, segment, &[b.address], true);
    }
    a.say(b"x", (b.address.ip(), 0).into());
    a.say(b"fine", b.address);
    assert_eq!(a.transport.send_errors(), 5);
    assert_eq!(b.hear(1), [Heard::Unicast(a.address, b"fine".to_vec())]);
}

fn wait_ends_on_time_out_wake_or_arrival(bed: Bed) {
    let (mut a, mut b, group) = bed.pair();
    let short = Duration::from_millis(5);
    a.receive();
    a.queue(b"x", 1, &[b.address]);
    assert!(a.time_wait(short) >= short);
    assert_eq!(b.hear(1).len(), 1);

    a.wake.write(1).unwrap();
    assert!(a.time_wait(PATIENCE) + a.time_wait(Duration::MAX) < PATIENCE);
    assert_eq!(a.wake.read(), Ok(1));
    assert!(a.time_wait(short) >= short);

    b.say(b"x", group);
    assert!(a.time_wait(PATIENCE) < PATIENCE);
}

fn descriptors_are_ready_while_there_is_something_to_receive(bed: Bed) {
    let (mut a, mut b, group) = bed.pair();
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).unwrap();
    for fd in b.transport.fds() {
        epoll.add(fd, EpollEvent::new(EpollFlags::EPOLLIN, 0)).unwrap();
    }
    let ready = |millis: u16| epoll.wait(&mut [EpollEvent::empty()], millis).unwrap() > 0;
    let (closed, _held) = bed.closed_port(0);
    b.receive();
    for (to, count) in [(group, 1), (b.address, 1), (group, 150), (b.address, 150)] {
        assert!(!ready(0));
        (0..count).for_each(|_| a.say(b"x", to));
        // Neither sending nor waiting may take a datagram out of sight.
        b.say(b"x", closed);
        b.say(b"x", a.address);
        b.transport.wait(Duration::ZERO).unwrap();
        let mut heard = 0;
        while heard <= count {
            assert!(ready(10_000));
            heard += b.receive().len();
        }
    }
}

fn a_port_is_exclusive_until_dropped(bed: Bed) {
    let _no_forks = hosts::FORKS.write();
    let open = |kind, port, port_required| {
        bed.open(0, |options| {
            (options.kind, options.port, options.port_required) = (kind, port, port_required);
            if options.interface.loopback {
                // An address of its own, so that no other test can take the port in between.
                options.interface.address = Ipv4Addr::new(127, 77, 0, 1 + bed.kind as u8).into();
            }
        })
    };
    let mut holder = open(bed.kind, 0, false).unwrap();
    let port = holder.address.port();
    assert_ne!(open(TransportKind::Auto, port, false).unwrap().address, holder.address);
    assert!(matches!(open(bed.kind, port, true), Err(TransportError::Bind { .. })));
    bed.on(0, |_| {
        let intruder = Socket::new(Domain::for_address(holder.address), Type::DGRAM, None).unwrap();
        intruder.set_reuse_address(true).unwrap();
        assert_eq!(intruder.bind(&holder.address.into()).unwrap_err().kind(), std::io::ErrorKind::AddrInUse);
    });
    for _ in 0..20 {
        holder.receive();
        drop(holder);
        holder = open(bed.kind, port, true).unwrap();
    }
}

fn another_thread_can_take_a_turn(bed: Bed) {
    let (mut a, mut b, _) = bed.pair();
    a.receive();
    for _ in 0..2 {
        thread::scope(|scope| {
            scope.spawn(|| {
                b.say(b"to another thread", a.address);
                assert_eq!(a.hear(1), [Heard::Unicast(b.address, b"to another thread".to_vec())]);
                a.say(b"from another thread", b.address);
                assert_eq!(b.hear(1), [Heard::Unicast(a.address, b"from another thread".to_vec())]);
            });
        });
        b.say(b"to its own", a.address);
        assert_eq!(a.hear(1), [Heard::Unicast(b.address, b"to its own".to_vec())]);
    }
}

macro_rules! conformance {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use super::{Bed, TransportKind};

            #[test]
            fn socket() {
                super::$test(Bed::loopback(TransportKind::Socket).unwrap());
            }

            #[test]
            fn uring() {
                if let Some(bed) = Bed::loopback(TransportKind::Uring) {
                    super::$test(bed);
                }
            }

            #[test]
            fn shared() {
                super::$test(Bed::shared());
            }

            #[test]
            #[ignore = "needs root, ip, ethtool and ping"]
            fn xdp() {
                super::$test(Bed::xdp());
            }
        }
    )*};
}

conformance!(
    bursts_arrive_whole_and_in_order,
    long_queues_and_wide_fan_out_lose_nothing,
    the_multicast_socket_hears_only_joined_groups_from_others,
    far_more_addresses_than_one_socket_takes_are_heard_until_they_are_left,
    multicast_goes_first_and_starves_nothing,
    closed_ports_are_reported_and_cost_no_other_send,
    bad_sends_count_as_loss,
    wait_ends_on_time_out_wake_or_arrival,
    descriptors_are_ready_while_there_is_something_to_receive,
    a_port_is_exclusive_until_dropped,
    another_thread_can_take_a_turn,
);

#[test]
fn interfaces_are_found_by_name_address_or_subnet() {
    let loopback = Interface::find(None, false).unwrap();
    assert!(loopback.loopback && loopback.multicast);
    for spec in ["lo", "127.0.0.1", "127.0.0.0/8"] {
        assert_eq!(Interface::find(Some(spec), false).unwrap(), loopback);
    }
    let error = Interface::find(Some("nowhere0"), false).unwrap_err().to_string();
    assert!(error.contains("nowhere0") && error.contains("lo (127.0.0.1)"), "{error}");
}

#[test]
fn bad_settings_are_refused() {
    assert_eq!("uring".parse::<TransportKind>().unwrap().to_string(), "uring");
    assert!("pigeon".parse::<TransportKind>().is_err());
    let options = Options { dscp: 64, ..options(TransportKind::Socket) };
    assert!(matches!(Node::open(&options), Err(TransportError::Dscp(64))));
}
