//! What only AF_XDP has to show. Programs are attached on test hosts alone.

use std::io::{Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::ifaddrs::getifaddrs;
use nix::sys::socket::{MsgFlags, sendto};
use socket2::{Domain, Socket, Type};
use vcast_testnet::{Network, Profile, sandboxed};
use vcast_transport::{Interface, TransportError, TransportKind};

use crate::bed::Bed;
use crate::buffers::{slow_down, stream};
use crate::hosts::FORKS;
use crate::node::{Heard, Node, PATIENCE, options};

/// How many datagrams a host's UDP stack has sent and received.
fn through_kernel(bed: &Bed, host: usize) -> u64 {
    let read = |file| bed.on(host, |_| fs::read_to_string(format!("/proc/thread-self/net/{file}")).unwrap());
    let (v4, v6) = (read("snmp"), read("snmp6"));
    let v4: Vec<_> = v4.lines().filter(|line| line.starts_with("Udp:")).nth(1).unwrap().split(' ').collect();
    let v6 = v6.lines().filter(|line| line.starts_with("Udp6") && line.contains("Datagrams"));
    let counts = v6.map(|line| line.split_whitespace().nth(1).unwrap()).chain([v4[1], v4[4]]);
    counts.map(|count| count.parse::<u64>().unwrap()).sum()
}

/// Sends until a datagram leaves host 0 as a raw frame, and arrives.
fn await_bypass(bed: &Bed, from: &mut Node, to: &mut Node) {
    let start = Instant::now();
    loop {
        let before = through_kernel(bed, 0);
        to.receive();
        from.say(b"x", to.address);
        to.transport.wait(Duration::from_millis(50)).unwrap();
        if !to.receive().is_empty() && through_kernel(bed, 0) == before {
            return;
        }
        assert!(start.elapsed() < PATIENCE, "the next hop stays unknown");
        thread::sleep(Duration::from_millis(5));
    }
}

/// Sends until a datagram reaches host 1 past its kernel. The receiver looks a new sender up in the background.
fn await_redirect(bed: &Bed, from: &mut Node, to: &mut Node) {
    let start = Instant::now();
    loop {
        let before = through_kernel(bed, 1);
        from.say(b"x", to.address);
        assert_eq!(to.hear(1).len(), 1);
        if through_kernel(bed, 1) == before {
            return;
        }
        assert!(start.elapsed() < PATIENCE, "the sender stays unlisted");
    }
}

/// Sends a datagram of each size by multicast and by unicast.
fn carry(from: &mut Node, to: &mut Node, group: SocketAddr, sizes: &[usize]) {
    for &size in sizes {
        let bytes: Vec<u8> = (0..size).map(|_| fastrand::u8(..)).collect();
        from.queue(&bytes, size, &[group, to.address]);
        from.transport.flush().unwrap();
        // The two may come in on different queues, and so in either order.
        let mut heard = to.hear(2);
        heard.sort_by_key(|heard| matches!(heard, Heard::Unicast(..)));
        assert_eq!(heard, [Heard::Multicast, Heard::Unicast].map(|kind| kind(from.address, bytes.clone())));
    }
}

#[test]
#[ignore = "needs root, ip, ethtool, nft and ping"]
fn raw_frames_are_ordinary_udp() {
    let mut bed = Bed::xdp();
    let unmarked = "ip dscp != 46 drop; ip6 dscp != 46 drop; ip daddr 224.0.0.0/4 ip ttl != 1 drop;";
    let chain = format!("type filter hook input priority 0; meta l4proto != udp accept; {unmarked}");
    bed.shell(1, &format!("nft 'table inet marks {{ chain in {{ {chain} }}; }}'"));
    for ipv6 in [false, true] {
        bed.ipv6 = ipv6;
        let (mut a, _, group) = bed.pair();
        for kind in [TransportKind::Socket, TransportKind::Uring, TransportKind::Xdp] {
            let mut b = bed.listener(1, kind, group);
            let sizes = [1, 2, 3, 4, 17, 64, 1001, a.transport.info().max_datagram];
            let before = [0, 1].map(|host| through_kernel(&bed, host));
            carry(&mut a, &mut b, group, &sizes);
            carry(&mut b, &mut a, group, &sizes);
            let bypassed = [0, 1].map(|host| through_kernel(&bed, host) == before[host]);
            assert_eq!(bypassed, [true, kind == TransportKind::Xdp], "{kind}, IPv6: {ipv6}");
        }
    }
}

#[test]
#[ignore = "needs root, ip and ethtool"]
fn next_hops_are_found_and_followed() {
    let bed = Bed::strangers();
    bed.shell(1, "ip address add 10.88.0.1/32 dev eth0\nip address add fd88::1/128 dev eth0 nodad");
    bed.shell(0, "ip route add 10.88.0.1 via 10.77.0.2\nip route add fd88::1 via fd77::2");
    let open = |host, subnet| {
        bed.open(host, |options| options.interface = Interface::find(Some(subnet), false).unwrap()).unwrap()
    };
    let direct = ["10.77.0.0/24", "fd77::/64", "fe80::/64"].map(|subnet| (subnet, subnet));
    for (near, far) in direct.into_iter().chain([("10.77.0.1", "10.88.0.1"), ("fd77::1", "fd88::1")]) {
        eprintln!("{near} to {far}");
        await_bypass(&bed, &mut open(0, near), &mut open(1, far));
    }

    // A socket, since only the kernel minds whom a frame is addressed to.
    let mut b = bed.open(1, |options| options.kind = TransportKind::Socket).unwrap();
    let mut a = bed.node(0);
    await_bypass(&bed, &mut a, &mut b);
    bed.shell(1, "echo 1 > /proc/sys/net/ipv4/conf/eth0/arp_notify\nip link set eth0 address 02:00:00:00:00:77");
    await_bypass(&bed, &mut a, &mut b);
}

#[test]
#[ignore = "needs root, ip, ethtool and ping"]
fn all_other_traffic_reaches_the_kernel() {
    let mut bed = Bed::xdp();
    for ipv6 in [false, true] {
        bed.ipv6 = ipv6;
        let (mut a, mut b, _) = bed.pair();
        bed.shell(0, &format!("ip neighbour flush all\nping -c1 {0}\nping -c1 -s 4000 {0}", b.address.ip()));

        let listener = bed.on(1, |_| TcpListener::bind(b.address).unwrap());
        bed.on(0, |_| TcpStream::connect(b.address).unwrap()).write_all(b"same port").unwrap();
        let mut text = String::new();
        listener.accept().unwrap().0.read_to_string(&mut text).unwrap();
        assert_eq!(text, "same port");

        let [from, to] = [0, 1].map(|host| bed.on(host, |interface| UdpSocket::bind((interface.address, 0)).unwrap()));
        to.set_read_timeout(Some(PATIENCE)).unwrap();
        from.send_to(b"another port", to.local_addr().unwrap()).unwrap();
        assert_eq!(to.recv(&mut [0; 20]).unwrap(), 12);

        from.send_to(&[7; 4000], b.address).unwrap();
        assert_eq!(b.hear(1), [Heard::Unicast(from.local_addr().unwrap(), vec![7; 4000])], "fragments");
        assert_eq!(a.receive(), []);
    }
}

#[test]
#[ignore = "needs root, ip, ethtool and ping"]
fn a_program_is_never_displaced_and_ends_with_its_node() {
    let bed = Bed::xdp();
    let (mut a, mut b, group) = bed.pair();
    let error = bed.open(1, |_| {}).err().unwrap().to_string();
    assert!(error.contains("eth0") && error.contains("never displaced"), "{error}");
    carry(&mut a, &mut b, group, &[10]);
    assert_eq!(through_kernel(&bed, 1), 0);
    bed.shell(1, "ip link show eth0 | grep -q prog/xdp");
    drop(b);
    bed.shell(1, "if ip link show eth0 | grep -q xdp; then exit 1; fi");
}

#[test]
#[ignore = "needs root, ip, ethtool and ping"]
fn every_queue_is_served() {
    let (bed, queues) = (Bed::xdp(), thread::available_parallelism().unwrap().get().min(4));
    let forking = FORKS.read();
    (0..2).for_each(|host| bed.hosts().set_queues(host, queues).unwrap());
    drop(forking);
    let mut b = bed.node(1);
    // The sender's port picks the queue.
    for _ in 0..100 {
        bed.on(0, |interface| UdpSocket::bind((interface.address, 0)).unwrap()).send_to(b"x", b.address).unwrap();
    }
    assert_eq!((b.hear(100).len(), through_kernel(&bed, 1)), (100, 0));
    bed.shell(1, &format!("[ $(ethtool -S eth0 | grep -c 'rx_queue_.*_xdp_redirect: [1-9]') = {queues} ]"));
}

#[test]
#[ignore = "needs root, ip, ethtool and ping"]
fn multicast_is_shared_with_other_nodes_of_the_host() {
    let mut bed = Bed::xdp();
    for ipv6 in [false, true] {
        bed.ipv6 = ipv6;
        let (mut a, mut b, group) = bed.pair();
        let review = |node: &mut Node| {
            thread::sleep(Duration::from_millis(120));
            node.receive()
        };
        let mut neighbour = bed.listener(1, TransportKind::Socket, group);
        review(&mut b);
        a.say(b"both", group);
        let both = [Heard::Multicast(a.address, b"both".to_vec())];
        assert_eq!([b.hear(1), neighbour.hear(1)], [&both[..]; 2]);
        b.local = true;
        carry(&mut b, &mut neighbour, group, &[10]);

        let no_forks = FORKS.write();
        drop((neighbour, no_forks));
        review(&mut b);
        let before = through_kernel(&bed, 1);
        a.say(b"both", group);
        assert_eq!(b.hear(1), both);
        assert_eq!(through_kernel(&bed, 1), before);
    }
}

#[test]
#[ignore = "needs root, ip, ethtool and ping"]
fn membership_outlasts_a_snooping_switch() {
    let bed = Bed::xdp();
    let forking = FORKS.read();
    bed.hosts().snoop_multicast().unwrap();
    drop(forking);
    let (mut a, mut b, group) = bed.pair();
    // The reports that follow a join have expired by then.
    thread::sleep(Duration::from_secs(3));
    carry(&mut a, &mut b, group, &[10]);
    assert_eq!(through_kernel(&bed, 1), 0);
}

#[test]
#[ignore = "needs root, ip, ethtool and ping"]
fn datagrams_too_large_for_a_frame_go_through_the_kernel() {
    let bed = Bed::xdp();
    let forking = FORKS.read();
    (0..2).for_each(|host| bed.hosts().set_mtu(host, 9000).unwrap());
    drop(forking);
    let (mut a, mut b, group) = bed.pair();
    carry(&mut a, &mut b, group, &[1750]);
    assert_eq!(through_kernel(&bed, 1), 0);
    carry(&mut a, &mut b, group, &[1751, 8952]);
    a.say(&[0; 9000], b.address);
    assert_eq!(a.transport.send_errors(), 1);
}

#[test]
#[ignore = "needs root, ip and ethtool"]
fn a_device_without_xdp_works_and_its_bursts_are_cut_right() {
    let mut bed = Bed::strangers();
    bed.shell(0, "ethtool -K eth0 tx-udp-segmentation on");
    bed.put_on_a_bridge(1);
    for ipv6 in [false, true] {
        bed.ipv6 = ipv6;
        let (mut a, mut b, group) = bed.pair();
        bed.shell(1, "ip link show eth0 | grep -q xdpgeneric");
        await_bypass(&bed, &mut a, &mut b);
        await_redirect(&bed, &mut a, &mut b);
        let before = through_kernel(&bed, 1);
        a.say(b"raw", group);
        assert_eq!((b.hear(1).len(), through_kernel(&bed, 1)), (1, before));
        carry(&mut b, &mut a, group, &[100]);

        let mut socket = bed.listener(0, TransportKind::Socket, group);
        socket.queue(b"aabbc", 2, &[group]);
        assert_eq!(b.hear(3), ["aa", "bb", "c"].map(|text| Heard::Multicast(socket.address, text.into())));
    }
}

#[test]
#[ignore = "needs root, ip, ethtool and ping"]
fn frames_are_used_again_and_an_overrun_is_only_loss() {
    let bed = Bed::xdp();
    let (mut a, mut b, group) = bed.pair();
    (0..200).for_each(|_| a.queue(&[0; 64], 1, &[group]));
    a.transport.flush().unwrap();
    while !b.receive().is_empty() {}
    for round in 0..100 {
        a.queue(&[round; 64], 1, &[group]);
        a.transport.flush().unwrap();
        assert!(b.hear(64).iter().all(|heard| *heard == Heard::Multicast(a.address, vec![round])));
    }
}

#[test]
#[ignore = "needs user namespaces, ip and ethtool"]
fn missing_privileges_are_named() {
    let _forking = FORKS.read();
    sandboxed(|| {
        let bed = Bed { kind: TransportKind::Xdp, network: Network::new(1, Profile::Wire).ok(), ipv6: false };
        let error = bed.open(0, |_| {}).err().unwrap().to_string();
        assert!(error.contains("CAP_BPF") && error.contains("transport auto"), "{error}");
    });
}

#[test]
fn loopback_is_refused() {
    assert!(matches!(Node::open(&options(TransportKind::Xdp)), Err(TransportError::NotEthernet(_))));
}

#[test]
#[ignore = "needs root, ip, ethtool and ping"]
fn a_node_that_stops_reading_leaves_the_driver_frames_to_receive_in() {
    let bed = Bed::xdp();
    let (mut a, b, group) = bed.pair();
    for _ in 0..200 {
        a.queue(&[0; 64], 1, &[group]);
        a.transport.flush().unwrap();
    }
    let (mut ring_full, mut no_frame) = (0, 0);
    for fd in b.transport.fds() {
        // The fields of `xdp_statistics`. They stay zero for a descriptor that is no AF_XDP socket.
        let (mut statistics, mut size) = ([0u64; 6], 48);
        let place = statistics.as_mut_ptr().cast();
        // SAFETY: the kernel writes at most `size` bytes, which is all of `statistics`.
        unsafe { libc::getsockopt(fd.as_raw_fd(), libc::SOL_XDP, libc::XDP_STATISTICS, place, &raw mut size) };
        let [rx_dropped, _, _, rx_ring_full, ..] = statistics;
        (ring_full, no_frame) = (ring_full + rx_ring_full, no_frame + rx_dropped);
    }
    assert!(ring_full > 0 && no_frame == 0, "dropped {ring_full} at a full ring, and {no_frame} for want of a frame");
}

#[test]
#[ignore = "needs root, ip, tc, ethtool and ping"]
fn a_burst_to_many_peers_waits_for_frames() {
    let bed = Bed::xdp();
    // Raw frames pass by their own device's queue, but wait in that of a device below.
    bed.put_on_a_bridge(0);
    slow_down(&bed, "port0", "50mbit");
    let (mut a, mut b) = (bed.node(0), bed.node(1));
    await_bypass(&bed, &mut a, &mut b);
    let to = [b.address; 30];
    stream(&mut a, &mut b, &to, 2);
}

#[test]
#[ignore = "needs root, ip, ethtool and ping"]
fn a_driver_that_refuses_for_its_own_reasons_gets_the_generic_hook() {
    let bed = Bed::strangers();
    // A veth answers ENOSPC if it has fewer queues to receive on than its peer has to send on.
    bed.shell(
        0,
        "ip link add near up type veth peer name far numtxqueues 2 numrxqueues 2
        ethtool -L near rx 1 tx 1
        ethtool -L far rx 2 tx 2
        ip link set far up
        ip address add 10.78.0.1/24 dev near",
    );
    let _node = bed.open(0, |options| options.interface = Interface::find(Some("near"), false).unwrap()).unwrap();
    bed.shell(0, "ip link show near | grep -q xdpgeneric");
}

#[test]
#[ignore = "needs root, ip, ethtool and ping"]
fn other_vlans_are_not_heard() {
    let bed = Bed::xdp();
    let (a, mut b, group) = bed.pair();
    let IpAddr::V4(group_ip) = group.ip() else { unreachable!("the bed uses IPv4") };
    let (socket, link) = bed.on(0, |interface| {
        let mut links = getifaddrs().unwrap().filter_map(|entry| entry.address?.as_link_addr().copied());
        let link = links.find(|link| link.ifindex() == interface.index as usize).unwrap();
        (Socket::new(Domain::PACKET, Type::RAW, None).unwrap(), link)
    });
    // The switch moves a tag out of the frame, as a device that strips tags does.
    let send = |mac: [u8; 6], tag: &[u8], source: [u8; 4], payload: u8| {
        let [_, _, high, low] = group_ip.octets();
        let ethernet = [&[1, 0, 0x5e, 0x7e, high, low], &mac[..], tag, &[8, 0]].concat();
        let ip = [&[0x45, 0, 0, 29, 0, 0, 0x40, 0, 1, 17, 0, 0], &source[..], &group_ip.octets()].concat();
        let udp = [a.address.port(), group.port(), 9, 0].map(u16::to_be_bytes).concat();
        sendto(socket.as_raw_fd(), &[ethernet, ip, udp, vec![payload]].concat(), &link, MsgFlags::empty()).unwrap();
    };
    let (mac, ip, vlan) = (link.addr().unwrap(), bed.hosts().ipv4(0).octets(), [0x81, 0, 0, 99]);
    // The same host on another VLAN, and then another host that has the same address there.
    send(mac, &vlan, [10, 99, 0, 1], 1);
    send([2, 0, 0, 0, 0, 99], &vlan, ip, 2);
    send(mac, &[], ip, 3);
    assert_eq!(b.hear(1), [Heard::Multicast(a.address, vec![3])]);
}

#[test]
#[ignore = "needs root, ip, ethtool and ping"]
fn a_new_sender_is_heard_through_the_kernel_and_then_past_it() {
    let bed = Bed::strangers();
    let (mut b, mut a) = (bed.node(1), bed.node(0));
    a.say(b"first", b.address);
    assert_eq!((b.hear(1).len(), through_kernel(&bed, 1)), (1, 1));
    await_redirect(&bed, &mut a, &mut b);
}
