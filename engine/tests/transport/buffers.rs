//! A small send buffer: behind a queue, and beside hosts that are switched off.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use vcast::{Event, Founders, Order};
use vcast_testnet::{INTERFACE, Network, Profile, sandboxed};
use vcast_transport::TransportKind;

use crate::bed::Bed;
use crate::hosts::FORKS;
use crate::node::{Heard, Node, PATIENCE};

const FAILURE_TIMEOUT: Duration = Duration::from_secs(3);

/// Runs a test on sockets and io_uring in both families, with a small buffer at host 0's node.
fn each(test: impl Fn(&Bed, Node)) {
    let _forking = FORKS.read();
    sandboxed(|| {
        for kind in [TransportKind::Socket, TransportKind::Uring] {
            for ipv6 in [false, true] {
                eprintln!("{kind}, IPv6: {ipv6}");
                let bed = Bed { kind, network: Some(Network::new(2, Profile::Wire).unwrap()), ipv6 };
                test(&bed, bed.open(0, |options| options.socket_buffer = 64 << 10).unwrap());
            }
        }
    });
}

/// Gives host 0 a queue that holds far more than a send buffer, as a NIC's does.
pub fn slow_down(bed: &Bed, device: &str, rate: &str) {
    bed.shell(0, &format!("tc qdisc replace dev {device} root tbf rate {rate} burst 16k limit 20m"));
}

/// Has `from` learn that `to` is on. Until then it drops a burst of more than a quarter of its send buffer.
fn meet(from: &mut Node, to: &mut Node) {
    let start = Instant::now();
    while to.receive().is_empty() {
        from.queue(&[0; 44 * 1400], 1400, &[to.address]);
        from.transport.flush().unwrap();
        to.transport.wait(Duration::from_millis(10)).unwrap();
        assert!(start.elapsed() < PATIENCE);
    }
    from.say(b"last", to.address);
    while !to.hear(1).contains(&Heard::Unicast(from.address, b"last".to_vec())) {}
}

/// Sends numbered bursts as fast as `from` takes them. Each must arrive in order, once for each entry of `to`.
/// Returns whether `from` ever had to wait.
pub fn stream(from: &mut Node, receiver: &mut Node, to: &[SocketAddr], bursts: u8) -> bool {
    const DATAGRAMS: usize = 44;
    let (mut next, mut heard, mut waited, mut progress) = (0, 0, false, Instant::now());
    while heard < usize::from(bursts) * DATAGRAMS * to.len() {
        if next < bursts && from.transport.buffer().is_some() {
            let burst: Vec<u8> = (0..DATAGRAMS as u8).flat_map(|datagram| [next, datagram].repeat(700)).collect();
            from.queue(&burst, 1400, to);
            next += 1;
        } else {
            waited |= next < bursts;
            from.transport.wait(Duration::from_millis(1)).unwrap();
        }
        for arrival in receiver.receive() {
            let (Heard::Unicast(_, bytes) | Heard::Multicast(_, bytes)) = arrival else { continue };
            assert_eq!(bytes, [(heard / DATAGRAMS / to.len()) as u8, (heard % DATAGRAMS) as u8].repeat(700));
            (heard, progress) = (heard + 1, Instant::now());
        }
        assert_eq!(from.transport.send_errors(), 0);
        assert!(progress.elapsed() < PATIENCE, "heard only {heard}");
    }
    waited
}

#[test]
#[ignore = "needs user namespaces, ip, tc and ethtool"]
fn a_full_send_buffer_slows_the_sender_and_loses_nothing() {
    each(|bed, mut a| {
        let mut b = bed.node(1);
        let group = SocketAddr::new(b.own_group(), b.transport.info().multicast_port);
        b.transport.join(group.ip()).unwrap();
        meet(&mut a, &mut b);
        slow_down(bed, "eth0", "20mbit");
        let waited = [group, b.address].map(|to| stream(&mut a, &mut b, &[to], 12));
        assert!(waited.contains(&true));
    });
}

#[test]
#[ignore = "needs user namespaces, ip, tc and ethtool"]
fn a_datagram_that_was_too_large_does_not_keep_a_full_sender_awake() {
    each(|bed, mut a| {
        let (group, short) = (SocketAddr::new(a.own_group(), 7000), Duration::from_millis(5));
        slow_down(bed, "eth0", "8bit");
        a.say(&[0; 2000], group);
        assert_eq!(a.transport.send_errors(), 1);
        while a.transport.buffer().is_some() {
            a.say(&[0; 1400], group);
        }
        assert!(a.time_wait(short) >= short);
    });
}

#[test]
#[ignore = "needs user namespaces, ip, tc and ethtool"]
fn a_device_that_takes_nothing_does_not_block_the_sender_for_ever() {
    each(|bed, mut a| {
        let (group, start) = (SocketAddr::new(a.own_group(), 7000), Instant::now());
        slow_down(bed, "eth0", "8bit");
        while a.transport.send_errors() < 100 {
            if a.transport.buffer().is_some() {
                a.say(&[0; 1400], group);
            } else {
                a.transport.wait(Duration::from_millis(50)).unwrap();
            }
            assert!(start.elapsed() < PATIENCE);
        }
    });
}

#[test]
#[ignore = "needs user namespaces, ip and ethtool"]
fn hosts_that_are_switched_off_leave_room_for_one_that_is_on() {
    each(|bed, mut a| {
        let mut b = bed.node(1);
        let address = |host| if bed.ipv6 { format!("[fd77::{host}]:7000") } else { format!("10.77.0.{host}:7000") };
        let off: Vec<SocketAddr> = (100..106).map(|host| address(host).parse().unwrap()).collect();
        for _ in 0..100 {
            a.queue(&[0; 500], 500, &off);
            a.transport.flush().unwrap();
        }
        meet(&mut a, &mut b);
        let to = [b.address];
        stream(&mut a, &mut b, &to, 4);
    });
}

/// A node on each of two hosts, with the buffers that most kernels grant at host 0, and `peers` beside.
fn nodes(network: &Network, peers: &[String]) -> [(vcast::Node, vcast::Events); 2] {
    [0, 1].map(|host| {
        let mut config = vcast::Config::default();
        (config.interface, config.insecure) = (Some(INTERFACE.to_owned()), true);
        config.failure_timeout = FAILURE_TIMEOUT;
        if host == 0 {
            (config.socket_buffer, config.peers) = (208 << 10, peers.to_vec());
        }
        network.on(host, || vcast::Builder::from(config).name(format!("h{host}")).spawn().unwrap())
    })
}

/// Reads events for two failure time-outs from the time when each node has had `views` views, and calls
/// `meanwhile` all that while. The membership must not change after those views.
fn stay_undisturbed(nodes: &mut [(vcast::Node, vcast::Events); 2], views: usize, mut meanwhile: impl FnMut()) {
    let (mut seen, mut end) = ([0; 2], Instant::now() + 6 * PATIENCE);
    while Instant::now() < end {
        for (host, (_, events)) in nodes.iter_mut().enumerate() {
            match events.recv_timeout(Duration::from_millis(1)).unwrap() {
                None | Some(Event::Message(_) | Event::Writable { .. } | Event::Warning { .. }) => {}
                Some(Event::View(_)) if seen[host] < views => seen[host] += 1,
                Some(other) => panic!("host {host} was told {other:?}"),
            }
        }
        if seen == [views; 2] {
            end = end.min(Instant::now() + 2 * FAILURE_TIMEOUT);
            meanwhile();
        }
    }
    assert_eq!(seen, [views; 2]);
}

#[test]
#[ignore = "needs user namespaces, ip and ethtool"]
fn groups_that_greet_switched_off_peers_do_not_mute_another() {
    let _forking = FORKS.read();
    sandboxed(|| {
        let network = Network::new(2, Profile::Wire).unwrap();
        let mut nodes = nodes(&network, &Vec::from_iter((100..130).map(|host| format!("10.77.0.{host}"))));
        let _healthy = nodes.each_ref().map(|(node, _)| node.join("healthy", Founders(2)).unwrap());
        let _seeking = [0, 1, 2, 3].map(|index| nodes[0].0.join(&format!("seeking{index}"), Founders(3)).unwrap());
        stay_undisturbed(&mut nodes, 1, || {});
        assert_eq!(nodes[0].0.counters().send_errors, 0);
    });
}

#[test]
#[ignore = "needs user namespaces, ip, tc and ethtool"]
fn a_flood_behind_a_queue_is_not_sent_again_and_mutes_no_other_group() {
    let _forking = FORKS.read();
    sandboxed(|| {
        let bed = Bed { kind: TransportKind::Auto, network: Network::new(2, Profile::Wire).ok(), ipv6: false };
        slow_down(&bed, "eth0", "50mbit");
        let mut nodes = nodes(bed.hosts(), &[]);
        let names = Vec::from_iter((0..12).map(|index| format!("group{index}")));
        let mut groups = nodes
            .each_ref()
            .map(|(node, _)| Vec::from_iter(names.iter().map(|name| node.join(name, Founders(2)).unwrap())));
        let flood = &mut groups[0][0];
        stay_undisturbed(&mut nodes, names.len(), || {
            while flood.send_wait(Order::Fifo, &[0; 60_000], Duration::ZERO).is_ok() {}
        });
        let counters = flood.counters();
        assert_eq!(nodes[0].0.counters().send_errors, 0);
        assert!(counters.repair_bytes < counters.log_bytes / 10, "{counters:?}");
    });
}

#[test]
#[ignore = "needs user namespaces, ip, tc and ethtool"]
fn a_send_to_the_discard_port_of_its_own_host_costs_a_node_no_other() {
    each(|bed, mut a| {
        let mut b = bed.node(1);
        meet(&mut a, &mut b);
        let errors = a.transport.send_errors();
        a.say(b"x", SocketAddr::new(a.address.ip(), 9));
        a.say(b"y", b.address);
        while !b.hear(1).contains(&Heard::Unicast(a.address, b"y".to_vec())) {}
        assert_eq!(a.transport.send_errors(), errors);
    });
}
